"""Labelled rows, and their division into training and test rows."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.utils import _safe_indexing  # Documented, but it may change without notice.

_TEST_FRACTION = 0.25


def take_rows(X: Any, positions: NDArray) -> Any:
    """The rows at these positions of an array, a list or a data frame."""
    return _safe_indexing(X, positions)


class Split(NamedTuple):
    X_train: Any
    X_test: Any
    y_train: NDArray
    y_test: NDArray

    def at_most(self, n_rows: int | None, seed: int) -> "Split":
        """With no more than `n_rows` training rows, drawn at random."""
        if n_rows is None or len(self.y_train) <= n_rows:
            return self
        keep = np.random.default_rng(seed).permutation(len(self.y_train)) < n_rows
        return self._replace(X_train=self.X_train[keep], y_train=self.y_train[keep])


class Dataset(NamedTuple):
    """Features `(rows, d)` and labels `(rows,)`. `is_test` marks the source's own test rows, if any.

    `target` is the name of the labels, if they come from a table. Rows with the same number in `groups` have
    the same label, and stay on one side of every split.
    """

    X: Any
    y: NDArray
    is_test: NDArray
    target: str | None = None
    groups: NDArray | None = None

    @classmethod
    def undivided(
        cls, X: Any, y: NDArray, target: str | None = None, groups: NDArray | None = None
    ) -> "Dataset":
        """Rows whose source has no test rows of its own."""
        return cls(X, y, np.zeros(len(y), dtype=bool), target, groups)

    def only(self, classes: Sequence[Any] | None) -> "Dataset":
        """The rows with one of these labels; every row for None."""
        if classes is None:
            return self
        present = np.unique(self.y).tolist()
        if missing := [label for label in classes if label not in present]:
            raise ValueError(f"The data has no class {missing[0]!r}. Its classes are {present}.")
        keep = np.isin(self.y, classes)
        groups = None if self.groups is None else self.groups[keep]
        return Dataset(self.X[keep], self.y[keep], self.is_test[keep], self.target, groups)

    def split(self, test_fraction: float | None = None, seed: int = 0) -> Split:
        """A stratified random split. With no fraction: the source's own split, or else a quarter."""
        if test_fraction is None and self.is_test.any():
            return self._divided(self.is_test)
        if self.groups is not None:
            return self._divided(
                np.isin(self.groups, self._one_per_group().split(test_fraction, seed).X_test)
            )
        size = _TEST_FRACTION if test_fraction is None else test_fraction
        n_test, n_classes = math.ceil(size * len(self.y)), len(np.unique(self.y))
        if min(n_test, len(self.y) - n_test) < n_classes:
            raise ValueError(
                f"{n_test:,} test rows out of {len(self.y):,} do not leave a row of each of {n_classes} classes "
                "for training and for testing. Add rows, change the test fraction, or cross-validate."
            )
        return Split(*train_test_split(self.X, self.y, test_size=size, stratify=self.y, random_state=seed))

    def folds(self, k: int, seed: int = 0) -> list[Split]:
        """`k` stratified splits, which test every row once."""
        if self.groups is not None:
            return [
                self._divided(np.isin(self.groups, fold.X_test))
                for fold in self._one_per_group().folds(k, seed)
            ]
        if k > (largest := np.unique(self.y, return_counts=True)[1].max()):
            raise ValueError(f"{k} folds need a class with {k} rows, but the largest has {largest}.")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # Its rows are still tested once.
            folds = list(StratifiedKFold(k, shuffle=True, random_state=seed).split(self.X, self.y))
        return [self._divided(np.isin(np.arange(len(self.y)), test)) for _, test in folds]

    def whole(self) -> Split:
        """Every row as a training row."""
        return Split(self.X, self.X[:0], self.y, self.y[:0])

    def _one_per_group(self) -> "Dataset":
        """With the groups' numbers in place of features."""
        numbers, first = np.unique(np.asarray(self.groups), return_index=True)
        return Dataset(numbers, self.y[first], self.is_test[first])

    def _divided(self, is_test: NDArray) -> Split:
        return Split(self.X[~is_test], self.X[is_test], self.y[~is_test], self.y[is_test])
