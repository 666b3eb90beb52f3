"""Circuit-centric models joined into one classifier with logits."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from qml_classifier.nn.circuit_module import class_scores, over_rows
from qml_classifier.nn.sequential import SequentialModel
from qml_classifier.nn.tensors import as_tensor

_INITIAL_SCALE = 10.0


class CircuitCentricNetwork(nn.Module):
    r"""Logits $s \, (p_k + b_k - 1/2)$ from circuits $k$, with one trained scale $s > 0$.

    One circuit separates two classes, and class 0 then has the logit 0. More classes have a circuit each.
    The input has shape `(rows, features)` and the output `(rows, classes)`.
    """

    def __init__(self, circuits: Sequence[SequentialModel]) -> None:
        super().__init__()
        self.circuits = nn.ModuleList(circuits)
        self.log_scale = nn.Parameter(circuits[0].angles.new_tensor(math.log(_INITIAL_SCALE)))

    def forward(self, x: Any) -> Tensor:
        return over_rows(self._logits, as_tensor(x))

    def _logits(self, x: Tensor) -> Tensor:
        margins = [circuit.margin(x) for circuit in self.circuits]  # type: ignore[operator]
        return class_scores(margins) * self.log_scale.exp()
