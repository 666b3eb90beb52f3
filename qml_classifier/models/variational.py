"""An encoding, an ansatz and a readout as a scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from qml_classifier._checks import choice, number, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.circuits.encodings import amplitude_qubits, as_encoding
from qml_classifier.engine import blas
from qml_classifier.models.base import TrainableClassifier
from qml_classifier.models.blocks import by_blocks
from qml_classifier.models.scaling import (
    ClippedScaler,
    as_amplitudes,
    as_angles,
    principal_axes,
    refuse_zero_rows,
)
from qml_classifier.nn.devices import seeded
from qml_classifier.nn.variational import Part, VariationalModel
from qml_classifier.training import Callback

MAX_DEFAULT_QUBITS = 8  # For encodings with a qubit for each feature. Each further one doubles the time.

_PARTS = ("encoding", "ansatz", "readout")
_MODULE_SETTINGS = (*_PARTS, "n_qubits", "n_layers", "copies", "n_measured", "weight_shape")


class VariationalClassifier(TrainableClassifier):
    r"""Scales the features, and trains a `VariationalModel` on them by cross-entropy.

    Float32 rows are simulated in single precision.

    Args:
        encoding, ansatz, readout: Names or PennyLane functions; see `VariationalModel`.
        n_qubits, n_layers, copies, n_measured, weight_shape, init_spread: As for `VariationalModel`.
        features: "standardize" clips each feature to its training range and standardises it. Amplitudes then
            gain a constant, and "angle", "iqp" and your own encoding get angles in (-π/2, π/2). Rows too wide
            for `n_qubits` (by default 8, with a qubit for each feature) become their leading principal
            components. "raw" passes the rows on as they are.
        alpha: The loss, summed over the rows, gains `alpha` times `VariationalModel.penalty`, a weight decay.
        restarts: How many start points to train from. The lowest loss wins.
        optimizer, optimizer_options, learning_rate, schedule, epochs, batch_size, validation_fraction,
            patience, verbose: See `TrainingOptions`.
        class_weight, callbacks, warm_start, random_state: As for `CircuitCentricClassifier`.
        device: "cpu", or a GPU such as "cuda" or "cuda:1", where the default `backend` is "fused".
        backend, diff_method, shots: As for `QuantumLayer`. They may be changed after `fit`.

    Attributes:
        module_: The trained `VariationalModel`.
        n_qubits_: The width of the circuit.
        scaler_: The standardisation, or None for raw features.
        projection_: The matrix `(features, components)` that narrows standardised rows, or None.
    """

    module_: VariationalModel
    _architecture = (*_MODULE_SETTINGS, "features")

    def __init__(
        self,
        encoding: Part = "dressed",
        ansatz: Part = "brick-wall",
        readout: Part = "z-linear",
        *,
        n_qubits: int | None = None,
        n_layers: int | None = None,
        copies: int | None = None,
        n_measured: int | None = None,
        weight_shape: int | Sequence[int] | None = None,
        init_spread: float | None = None,
        features: str = "standardize",
        alpha: float = 0.4,
        restarts: int = 1,
        optimizer: str | Callable[..., torch.optim.Optimizer] = "adam",
        optimizer_options: Mapping[str, Any] | None = None,
        learning_rate: float | None = None,
        schedule: str | Callable[[float], float] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_fraction: float | None = None,
        patience: int | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        callbacks: Sequence[Callback] | None = None,
        warm_start: bool = False,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
        device: str | torch.device = "cpu",
        backend: Any = None,
        diff_method: str = "best",
        shots: int | None = None,
    ) -> None:
        self._store(locals())

    @property
    def n_qubits_(self) -> int:
        return self.module_.n_qubits

    def draw(self, **options: Any) -> str:
        """The circuit as text. `options` go to `qml.draw`."""
        check_is_fitted(self)
        return self.module_.draw(**options)

    def explain(self) -> str:
        """Say how the circuit runs and why."""
        check_is_fitted(self)
        return self.module_.explain()

    def _build(self, X: NDArray, weight: NDArray | None) -> VariationalModel:
        if self.alpha != 0:
            number("alpha", self.alpha, above=0)
        takes, width = as_encoding(self.encoding).takes, X.shape[1]
        self.scaler_, self.projection_ = None, None
        if choice("`features` value", self.features, ("standardize", "raw")) == "standardize":
            self.scaler_ = ClippedScaler.fit(X, weight)
            if (room := self._room(takes, width)) < width:
                standardised = by_blocks(self.scaler_.transform, X)
                self.projection_, width = principal_axes(standardised, weight, room), room
            width += takes == "amplitudes"
        settings = {name: getattr(self, name) for name in (*_MODULE_SETTINGS, "init_spread")}
        with seeded(self._seed):
            module = VariationalModel(width, len(self.classes_), **settings).double()
        shape = tuple(module.weights.shape)
        if self.weight_shape is not None and self.n_layers is not None and shape[:1] != (self.n_layers,):
            raise ValueError(
                f"`n_layers` is {self.n_layers}, but `weight_shape` is {shape}, whose first axis counts the layers. "
                "Leave out `n_layers`, or make them agree."
            )
        return module

    def _room(self, takes: str, width: int) -> int:
        """How many of `width` features the encoding has room for."""
        copies = 1 if self.copies is None else whole("copies", self.copies)
        if self.n_qubits is None:
            return max(MAX_DEFAULT_QUBITS // copies, 1) if takes in ("angles", "features") else width
        register = max(whole("n_qubits", self.n_qubits) // copies, 1)
        if takes == "amplitudes" and register < amplitude_qubits(width + 1):
            return 2**register - 1
        return register if takes == "angles" else width

    def _check_rows(self, X: NDArray) -> None:
        if self.scaler_ is None and self._takes() == "amplitudes":
            refuse_zero_rows(X)

    def _encode(self, X: NDArray) -> NDArray:
        if self.scaler_ is None:
            return X
        rows = self.scaler_.transform(X)
        if self.projection_ is not None:
            with blas.one_thread:
                rows = rows @ self.projection_.astype(rows.dtype)
        if self._takes() == "trained":
            return rows
        return as_amplitudes(rows) if self._takes() == "amplitudes" else as_angles(rows)

    def _takes(self) -> str:
        return as_encoding(self.module_.encoding).takes

    def _start_points(self, random: np.random.RandomState) -> list[dict[str, Tensor]]:
        restarts, size = whole("restarts", self.restarts), sum(p.nbytes for p in self.module_.parameters())
        fits_in_memory(f"Training from {restarts:,} restarts", restarts * (size + 4096))
        starts = []
        with seeded(random.randint(2**31)):
            for _ in range(restarts):
                self.module_.reset_parameters()
                starts.append(deepcopy(self.module_.state_dict()))
        return starts

    def _penalty(self) -> Tensor | float:
        return self.alpha * self.module_.penalty() if self.alpha else 0.0

    def _current_architecture(self) -> dict[str, str]:
        # A function's `repr` holds its address, which pickling changes, so it is compared with the module's.
        return super()._current_architecture() | {
            name: "the module's own"
            for name in _PARTS
            if callable(part := getattr(self, name)) and part == getattr(self.module_, name)
        }
