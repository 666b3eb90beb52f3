"""A baseline that tosses a biased coin."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from qml_classifier._checks import number


class HypocriteClassifier(ClassifierMixin, BaseEstimator):
    """Ignores its input, and predicts the second of two classes with probability (1 + weight) / 2.

    Args:
        weight: From -1 (always the first class) to 1 (always the second). By default each class, of any
            number, is predicted as often as it occurs in training.
        random_state: Fixes the tosses.
    """

    def __init__(self, weight: float | None = None, *, random_state: Any = None) -> None:
        self.weight = weight
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the labels, and without a `weight` their shares."""
        prior = DummyClassifier().fit(X, column_or_1d(y, warn=True))
        chances = prior.class_prior_
        if self.weight is not None:
            if abs(number("weight", self.weight)) > 1:
                raise ValueError(f"`weight` must lie from -1 to 1, but is {self.weight}.")
            if len(chances) != 2:
                raise ValueError(f"A `weight` needs two classes, but `y` has {len(chances)}.")
            chances = np.array([1 - self.weight, 1 + self.weight]) / 2
        self.classes_, self.chances_ = prior.classes_, chances
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """The coin's chances, the same for every row."""
        check_is_fitted(self)
        return np.tile(self.chances_, (X.shape[0] if hasattr(X, "shape") else len(X), 1))

    def predict(self, X: Any) -> NDArray:
        """One toss for each row."""
        n_rows = len(self.predict_proba(X))
        return check_random_state(self.random_state).choice(self.classes_, n_rows, p=self.chances_)
