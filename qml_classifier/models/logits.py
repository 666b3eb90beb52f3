"""What classifiers with one logit for each class share: labels, weights and every kind of prediction."""

import zlib
from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight

from qml_classifier._checks import number
from qml_classifier._ties import most_probable
from qml_classifier.models.placed import PlacedEstimator
from qml_classifier.nn.tensors import checked_weights


class LogitClassifier(ClassifierMixin, PlacedEstimator, metaclass=ABCMeta):
    """A subclass's `__init__` stores `class_weight`, `random_state` and `shots`, and its `fit` draws `_seed`."""

    _seed: int

    @abstractmethod
    def _logits(self, X: Any) -> NDArray:
        """Shape `(rows, classes)`, for rows that are not checked yet."""

    def decision_function(self, X: Any) -> NDArray:
        """Logits, shape `(rows, classes)`; with two classes, the log-odds of the second, shape `(rows,)`."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_log_proba(self, X: Any) -> NDArray:
        """The logarithm of `predict_proba`."""
        return log_softmax(self._logits(X), axis=1)

    def predict_proba(self, X: Any) -> NDArray:
        """Probabilities, shape `(rows, classes)`, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray:
        """The most probable label of each row. A tie goes to the first of `classes_`."""
        best = most_probable(self.predict_proba(X))
        return self.classes_[best]

    def _store(self, arguments: Mapping[str, Any]) -> None:
        """Keep the arguments of `__init__` as attributes, given its `locals()`."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fix_classes(self, classes: NDArray, *, resume: bool) -> None:
        if not resume:
            if len(classes) < 2:
                raise ValueError(
                    f"Training needs two or more classes, but got one class: {classes.tolist()}."
                )
            self.classes_ = classes
        elif classes.tolist() != self.classes_.tolist():
            raise ValueError(
                f"The weights were trained on classes {self.classes_.tolist()}, but now the classes are "
                f"{classes.tolist()}. Start again with `fit` and `warm_start=False`."
            )

    def _weights(self, y: NDArray, sample_weight: Any) -> NDArray | None:
        """Each row's sample weight times its class's weight, or None if neither is given."""
        if sample_weight is None and self.class_weight is None:
            return None
        weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        weight, index = checked_weights(weight, len(y)).numpy(), np.searchsorted(self.classes_, y)
        if self.class_weight == "balanced":
            totals = np.bincount(index, weight)
            return weight * totals[totals > 0].mean() / np.where(totals > 0, totals, 1)[index]
        if self.class_weight is not None:
            if not isinstance(self.class_weight, dict):
                raise ValueError(
                    f'`class_weight` must be "balanced" or a weight for each label, but is {self.class_weight!r}.'
                )
            for label, value in self.class_weight.items():
                number(f"class_weight[{label!r}]", value)
        per_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        return checked_weights(weight * per_class[index], len(y)).numpy()

    def _prediction_seed(self, X: NDArray) -> int:
        """The same for the same call, so `predict` agrees with `predict_proba`, but not for other rows."""
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else self._seed
        return zlib.crc32(X.tobytes(), seed) if self.shots else seed
