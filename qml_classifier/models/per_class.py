"""What estimators with one circuit for each class share."""

from typing import Any

from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from qml_classifier.models.base import TrainableClassifier


class PerClassCircuits(TrainableClassifier):
    """Its module has `circuits`: one for two classes, and otherwise one for each class."""

    @property
    def circuits_(self) -> list[Any]:
        return list(self.module_.circuits)  # type: ignore[arg-type]

    def draw(self, **options: Any) -> str:
        """The circuit as text: with its angles if there is one circuit. `options` go to `qml.draw`."""
        check_is_fitted(self)
        first, *others = self.circuits_
        return first.draw(**{"decimals": None if others else 2, **options})

    def _n_circuits(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _encode(self, X: NDArray) -> NDArray:
        return X if self.scaler_ is None else self.scaler_.transform(X)
