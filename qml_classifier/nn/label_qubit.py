"""The label-qubit classifier as torch modules."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from qml_classifier._checks import flag, number, whole
from qml_classifier.circuits.label_qubit import label_qubit
from qml_classifier.nn.circuit_module import CircuitModule, class_scores

MAX_FEATURES = 16
START_THETA = math.pi / 4  # Not 0, where the gradient by theta vanishes.
_ROUNDING = 8  # In units of the dtype's epsilon: how far from 0 a simulated 0 may come out.


class LabelQubitModel(CircuitModule):
    r"""A data qubit for each feature, and a label qubit whose probability of reading 1 is `model(x)`.

    With one feature that is $(1 - \cos a \cos\theta) / 2$ for the angle $a = x$. With more, each data qubit
    turns the label by a trained angle in `couplings`; see `circuits.label_qubit`. Angles are clamped to
    $[0, \pi]$, so a feature that grows never wraps round into the other class.

    Args:
        n_features: The number of data qubits, at most 16.
        theta: The label qubit's start angle in radians.
        learn_boundary: Train a `scale` and an `offset` for each feature, so that
            $a = \pi / 2 + s (x - b)$ and the boundary is at $b$. They start where $a = x$.
        backend, diff_method, shots: As for `QuantumLayer`. They may be reassigned later.
    """

    def __init__(
        self,
        n_features: int = 1,
        theta: float = START_THETA,
        *,
        learn_boundary: bool = False,
        backend: Any = None,
        diff_method: str = "best",
        shots: int | None = None,
    ) -> None:
        n_features = whole("n_features", n_features)
        if n_features > MAX_FEATURES:
            raise ValueError(
                f"{n_features} features need {n_features + 1} qubits, one each and one for the label, but "
                f"the limit is {MAX_FEATURES} features, as each one doubles the time. Select or project them "
                "first (SelectKBest, PCA), or use CircuitCentricClassifier."
            )
        super().__init__(
            ("theta", "couplings") if n_features > 1 else ("theta",), backend, diff_method, shots
        )
        self.n_features, self.learn_boundary = n_features, flag("learn_boundary", learn_boundary)
        self.theta = nn.Parameter(torch.tensor(number("theta", theta), dtype=torch.float64))
        if n_features > 1:
            self.couplings = nn.Parameter(self.theta.new_full((n_features,), math.pi / n_features))
        if self.learn_boundary:
            self.scale = nn.Parameter(self.theta.new_ones(n_features))
            self.offset = nn.Parameter(self.theta.new_full((n_features,), math.pi / 2))
        self.layer()

    def forward(self, x: Any) -> Tensor:
        """The probability of class 1, shape `(...)`, for features of shape `(..., n_features)`."""
        return (1 - self._expectation(x)) / 2

    def log_odds(self, x: Any) -> Tensor:
        """`log(p / (1 - p))`, kept finite: `p` stays half a shot, or a rounding error, away from 0 and 1."""
        z = self._expectation(x)
        limit = 1 - max(1 / (self.shots + 1) if self.shots else 0, torch.finfo(z.dtype).eps)
        return -2 * z.clamp(-limit, limit).atanh()

    @torch.no_grad()
    def predict(self, x: Any) -> Tensor:
        """1 where the probability is above 1/2, and otherwise 0. Shape `(...)`."""
        return (self._expectation(x) < 0).long()

    def circuit_inputs(self, x: Any) -> Tensor:
        """The angles that `qnode` takes as `inputs` for these features."""
        x = self._rows(x)
        if self.learn_boundary:
            x = math.pi / 2 + self.scale.to(x) * (x - self.offset.to(x))
        # The cosine is flat at both ends, so the clamp leaves the output smooth.
        return x.clamp(0, math.pi)

    def extra_repr(self) -> str:
        return f"n_features={self.n_features}, learn_boundary={self.learn_boundary}"

    def _circuit(self, n_features: int) -> tuple[Any, int]:
        return label_qubit, n_features + 1

    def _expectation(self, x: Any) -> Tensor:
        z = self._run(self.layer(), self.circuit_inputs(x))
        # At π/2 the exact value is 0, and the sign of the rounding error must not choose the class.
        return z - z.detach() * (z.abs() <= _ROUNDING * torch.finfo(z.dtype).eps)


class LabelQubitNetwork(nn.Module):
    """Logits, shape `(rows, classes)`: the log-odds of each class's label qubit.

    One circuit separates two classes, and class 0 then has the logit 0. With `sharpen` the log-odds are
    multiplied by a trained, positive factor.
    """

    def __init__(self, circuits: Sequence[LabelQubitModel], *, sharpen: bool = False) -> None:
        super().__init__()
        self.circuits = nn.ModuleList(circuits)
        self.log_sharpness = nn.Parameter(circuits[0].theta.new_zeros(())) if sharpen else None

    def forward(self, x: Tensor) -> Tensor:
        logits = class_scores([circuit.log_odds(x) for circuit in self.circuits])  # type: ignore[operator]
        return logits if self.log_sharpness is None else logits * self.log_sharpness.exp()
