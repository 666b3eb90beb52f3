"""The data sets that have a name."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets

from qml_classifier._checks import choice
from qml_classifier._shipped_files import shipped_folder
from qml_classifier.data.dataset import Dataset
from qml_classifier.data.mnist import fetch_mnist, read_mnist
from qml_classifier.data.table import read_table
from qml_classifier.data.titanic import read_titanic


def _from_sklearn(loader: Callable[..., tuple[NDArray, NDArray]], **options: Any) -> Dataset:
    return Dataset.undivided(*loader(**options))


def _angle_threshold() -> Dataset:
    """200 evenly spaced angles from 0 to π, of class 1 above π/2."""
    X = np.linspace(0, np.pi, 200)[:, None]
    return Dataset.undivided(X, (X[:, 0] > np.pi / 2).astype(int))


def _penguins() -> Dataset:
    X = read_table(shipped_folder("datasets") / "penguins.csv")
    species = X.pop("species").to_numpy(str)
    return Dataset.undivided(X, species, "species")


DATASETS: dict[str, Callable[[], Dataset]] = {
    "angle-threshold": _angle_threshold,
    "half-moons": partial(_from_sklearn, datasets.make_moons, n_samples=400, noise=0.1, random_state=0),
    "iris": partial(_from_sklearn, datasets.load_iris, return_X_y=True),
    "wine": partial(_from_sklearn, datasets.load_wine, return_X_y=True),
    "breast-cancer": partial(_from_sklearn, datasets.load_breast_cancer, return_X_y=True),
    "digits": partial(_from_sklearn, datasets.load_digits, return_X_y=True),
    "penguins": _penguins,
    "titanic": read_titanic,
    "mnist": fetch_mnist,
}
_READERS: dict[str, Callable[[Path], Dataset]] = {"mnist": read_mnist}


def dataset_name(name: str) -> str:
    """The name as `DATASETS` spells it: letter case and the choice of `-` or `_` do not matter."""
    return choice("data set", str(name).lower().replace("_", "-"), DATASETS)


def open_dataset(name: str, path: str | Path | None = None, classes: Sequence[Any] | None = None) -> Dataset:
    """Like `load_dataset`, but the result also knows how to split itself."""
    name = dataset_name(name)
    if path is not None and name not in _READERS:
        raise ValueError(f"{name!r} is built in and takes no path. Only {', '.join(_READERS)} does.")
    return (DATASETS[name]() if path is None else _READERS[name](Path(path).expanduser())).only(classes)


def load_dataset(
    name: str, *, path: str | Path | None = None, classes: Sequence[Any] | None = None
) -> tuple[Any, NDArray]:
    """Features `(rows, d)` and labels `(rows,)` of a named data set.

    Args:
        name: "angle-threshold", "half-moons", "iris", "wine", "breast-cancer", "digits", "penguins",
            "titanic" or "mnist". Only MNIST is downloaded, once, from OpenML. The features of penguins and
            Titanic are a DataFrame with text and missing values.
        path: For MNIST, a local `.npz` file, IDX images file or folder of IDX files to read instead.
        classes: Keep only the rows with these labels.
    """
    rows = open_dataset(name, path, classes)
    return rows.X, rows.y
