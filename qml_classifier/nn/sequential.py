"""The circuit-centric classifier as a torch module."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from qml_classifier._checks import number, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.circuits.circuit_centric import circuit_centric, feature_register_size
from qml_classifier.circuits.structure import GateLike, as_structure, parameters_required, qubits_required
from qml_classifier.nn.bias import best_bias, binary_labels, inferred_labels
from qml_classifier.nn.circuit_module import CircuitModule
from qml_classifier.nn.layer import QuantumLayer
from qml_classifier.nn.tensors import as_tensor, checked_weights


@dataclass(frozen=True)
class ValidationResults:
    """How many rows were classified, and the indices in `x` of those that were missed."""

    n_samples: int
    misclassified: list[int]

    @property
    def n_misclassified(self) -> int:
        return len(self.misclassified)

    @property
    def accuracy(self) -> float:
        return 1 - self.n_misclassified / self.n_samples if self.n_samples else math.nan


class SequentialModel(CircuitModule):
    r"""Amplitude encoding, a list of controlled rotations, and a measurement of the last qubit.

    `model(x)` is $p = (1 - \langle Z_{n-1} \rangle) / 2$, the probability of class 1, and `model.predict(x)`
    is 1 where $p + \text{bias} > 0.5$. The register has as many qubits as the structure or the features
    need, whichever is more. Rows are normalised, so `x`, `-x` and `2 * x` all get the same $p$.

    Args:
        structure: The gates, in order. With none, the circuit is the identity.
        angles: Radians, shape `(n_parameters,)`. By default uniform on $[0, 2\pi)$, from torch's generator.
            They are held as float64 unless given as a tensor of another floating type.
        bias: Moves the threshold. It is no part of $p$.
        n_features: If given, rows of any other width are refused.
        backend, diff_method, shots: As for `QuantumLayer`. They may be reassigned later.
    """

    def __init__(
        self,
        structure: Iterable[GateLike],
        angles: Any = None,
        bias: float | Tensor = 0.0,
        *,
        n_features: int | None = None,
        backend: Any = None,
        diff_method: str = "best",
        shots: int | None = None,
    ) -> None:
        super().__init__(("angles",), backend, diff_method, shots)
        self.structure = tuple(as_structure(structure))
        self.n_features = None if n_features is None else whole("n_features", n_features)
        self.angles = nn.Parameter(_checked_angles(angles, parameters_required(self.structure)))
        bias = number("bias", bias.item() if isinstance(bias, Tensor) else bias)
        self.bias = nn.Parameter(self.angles.new_tensor(bias))
        self.layer()

    def forward(self, x: Any) -> Tensor:
        """The probability of class 1, shape `(...)`, for features of shape `(..., n_features)`."""
        x = as_tensor(x)
        if x.ndim == 0:
            raise ValueError("`x` is a single number. Pass a row of features, or a batch of rows.")
        if not (x.is_floating_point() or x.is_complex()):
            x = x.to(self.angles.dtype)
        return (1 - self._run(self.layer(x.shape[-1]), x)) / 2

    def margin(self, x: Any) -> Tensor:
        """`p + bias - 0.5`, which is positive for class 1. A loss on it trains the bias too."""
        p = self(x)
        return p + (self.bias - 0.5).to(p)

    @torch.no_grad()
    def predict(self, x: Any) -> Tensor:
        """Labels, 0 or 1, shape `(...)`."""
        return inferred_labels(self(x), self.bias)

    @torch.no_grad()
    def fit_bias(self, x: Any, y: Any, schedule: Any = None, *, sample_weight: Any = None) -> float:
        """Set the bias to the one with the fewest misses on the scheduled rows, and return it."""
        rows, features, labels = _scheduled(x, y, schedule)
        weights = None if sample_weight is None else checked_weights(sample_weight, len(x))[rows]
        return self.bias.fill_(best_bias(self(features), labels, weights)).item()

    def validate(self, x: Any, y: Any, schedule: Any = None) -> ValidationResults:
        """Classify the scheduled rows with the model's own bias, and list the misses.

        A schedule is an array of row indices, in which repeats are kept. By default it is every row.
        """
        rows, x, y = _scheduled(x, y, schedule)
        return ValidationResults(len(rows), rows[self.predict(x).cpu() != y].tolist())

    def layer(self, n_features: int | None = None) -> QuantumLayer:
        """The `QuantumLayer` that runs rows of this width. Its `explain()` says how."""
        if n_features is None:
            n_features = self.n_features or 1
        elif self.n_features not in (None, n_features):
            raise ValueError(f"`x` has {n_features} features, but the model takes {self.n_features}.")
        return self._layer(n_features)

    def extra_repr(self) -> str:
        return f"gates={len(self.structure)}, angles={len(self.angles)}"

    def _circuit(self, n_features: int) -> tuple[Any, int]:
        n_qubits = max(qubits_required(self.structure), feature_register_size(n_features), 1)
        return circuit_centric(self.structure, n_qubits), n_qubits


def _checked_angles(angles: Any, required: int) -> Tensor:
    if angles is None:
        fits_in_memory(f"A structure of {required:,} angles", required * torch.float64.itemsize)
        return 2 * math.pi * torch.rand(required, dtype=torch.float64)
    keeps_type = isinstance(angles, Tensor) and angles.is_floating_point()
    values = angles.detach().clone() if keeps_type else as_tensor(angles).double()
    if values.ndim != 1 or len(values) < required:
        raise ValueError(
            f"The structure needs a flat list of {required} angles (its highest parameter index plus one), "
            f"but `angles` has shape {tuple(values.shape)}."
        )
    if not values.isfinite().all():
        raise ValueError(f"Angle {int((~values.isfinite()).nonzero()[0])} is not finite.")
    return values


def _scheduled(x: Any, y: Any, schedule: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The row indices that a schedule picks, with their features and labels."""
    x = as_tensor(x)
    if x.ndim != 2:
        raise ValueError(f"Expected `x` of shape (rows, features), but got {tuple(x.shape)}.")
    y, rows = binary_labels(y, len(x)), torch.arange(len(x))
    if schedule is None:
        return rows, x, y
    picks = as_tensor(schedule).cpu()
    try:
        rows = rows[picks].flatten() if picks.numel() else rows[:0]
    except IndexError as error:
        raise ValueError(f"A schedule lists indices of the {len(x)} rows of `x`: {error}") from None
    return rows, x[rows], y[rows]
