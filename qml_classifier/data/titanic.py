"""The 891 Titanic passengers, expanded from a table of counts."""

import pandas as pd

from qml_classifier._shipped_files import shipped_folder
from qml_classifier.data.dataset import Dataset


def read_titanic() -> Dataset:
    """The columns `Pclass`, `Sex` and `AgeGroup`, which may be missing. The label is 1 for a survivor."""
    counts = pd.read_csv(shipped_folder("datasets") / "titanic-counts.csv")
    passengers = counts.loc[counts.index.repeat(counts.pop("Passengers"))]
    # The counts are sorted, which would give unshuffled folds different kinds of passenger.
    passengers = passengers.sample(frac=1, random_state=0, ignore_index=True)
    survived = passengers.pop("Survived").to_numpy(copy=True)
    return Dataset.undivided(passengers, survived)
