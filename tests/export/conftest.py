import functools

import pytest

import qml_classifier as qc
from qml_classifier.models.registry import MODELS

EDGES = [("species", "island"), ("species", "bill_length_mm"), ("sex", "bill_length_mm"), ("island", "year")]


@pytest.fixture(scope="session")
def penguins():
    """30 rows with text, missing values and three classes."""
    X, y = qc.load_dataset("penguins")
    return X[["island", "bill_length_mm", "sex", "year"]][3::11], y[3::11]


@pytest.fixture(scope="session")
def preset(penguins):
    @functools.cache
    def fitted(name):
        settings = {"epochs": 2} if "epochs" in MODELS[name]().get_params() else {}
        settings |= {"bayesian-network": {"edges": EDGES}, "fidelity-kernel": {"n_landmarks": 4}}.get(
            name, {}
        )
        return qc.make_classifier(name, random_state=0, **settings).fit(*penguins)

    return fitted
