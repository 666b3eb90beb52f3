"""The circuit-centric classifier as a scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qml_classifier._checks import choice, flag, number, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.circuits.encodings import amplitude_qubits
from qml_classifier.circuits.features import tensor_copies
from qml_classifier.circuits.structure import (
    GateLike,
    as_structure,
    layered_structure,
    parameters_required,
    qubits_required,
)
from qml_classifier.models.per_class import PerClassCircuits
from qml_classifier.models.scaling import AmplitudeScaler, refuse_zero_rows
from qml_classifier.nn.bias import best_bias, inferred_labels
from qml_classifier.nn.circuit_centric import CircuitCentricNetwork
from qml_classifier.nn.sequential import SequentialModel
from qml_classifier.training import Callback

# By default narrow rows are copied, to allow boundaries of a higher degree, as far as these limits.
_MAX_COPIES = 3
_QUBITS_FOR_COPIES = 6
_START_SPREAD = 1.0  # The standard deviation of random start angles, in radians.


class CircuitCentricClassifier(PerClassCircuits):
    r"""Amplitude encoding, controlled rotations, and a measurement of the last qubit.

    With two classes, one `SequentialModel` gives $p$, and the log-odds are $s \, (p + b - 1/2)$ with a
    trained scale $s$ and bias $b$. With more, each class has a circuit of the same structure and angles of
    its own, and a softmax joins them. Float32 rows are simulated in single precision.

    Args:
        structure: The gates. By default `layered_structure`, as wide as the data needs.
        n_layers: The depth of the default structure. By default the number of qubits.
        features: "raw" takes the rows as the amplitudes. "standardize" clips and standardises them and
            appends a constant, so that `x`, `-x` and `2 * x` differ. "auto" is raw if you give a structure
            and the rows need its whole register, and otherwise standardises.
        copies: How many registers hold the row. By default 1, but with the default structure and
            standardised rows, up to 3 as far as 6 qubits allow.
        initial_angles: One start point, shape `(n_parameters,)`, or several, `(starts, n_parameters)`.
        restarts: How many start points to train from; random ones follow `initial_angles`. The lowest
            loss wins.
        alpha: The loss, summed over the rows, gains $\alpha s^2$. A larger value asks for a wider margin in
            $p$, and gives less confident probabilities.
        refit_bias: With two classes, finish with the exact search for the bias with the fewest misses.
        optimizer, optimizer_options, learning_rate, schedule, epochs, batch_size, validation_fraction,
            patience, verbose: See `TrainingOptions`.
        class_weight: "balanced", or a weight for each label.
        callbacks: `Callback` instances for the training loop.
        warm_start: Let `fit` go on from the current weights and scaling.
        random_state: Fixes the start points, the shuffling and the shots.
        device: "cpu", or a GPU such as "cuda" or "cuda:1", where the default `backend` is "fused".
        backend, diff_method, shots: As for `QuantumLayer`.

    Attributes:
        structure_: The gates that were trained.
        circuits_: The `SequentialModel`s: one for two classes, and otherwise one for each class.
        n_qubits_: The width of each circuit.
    """

    module_: CircuitCentricNetwork
    _architecture = ("structure", "n_layers", "features", "copies")

    def __init__(
        self,
        structure: Sequence[GateLike] | None = None,
        *,
        n_layers: int | None = None,
        features: str = "auto",
        copies: int | None = None,
        initial_angles: Any = None,
        restarts: int = 1,
        alpha: float = 0.005,
        refit_bias: bool = True,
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

    def _build(self, X: NDArray, weight: NDArray | None) -> CircuitCentricNetwork:
        flag("refit_bias", self.refit_bias)
        if self.alpha != 0:
            number("alpha", self.alpha, above=0)
        given = None if self.structure is None else as_structure(self.structure)
        if given is not None and self.n_layers is not None:
            raise ValueError("`n_layers` sets the depth of the default structure. Give it or `structure`.")
        copies = 1 if self.copies is None else whole("copies", self.copies)
        raw = choice("`features` value", self.features, ("auto", "raw", "standardize")) == "raw"
        if self.features == "auto" and given is not None:
            raw = amplitude_qubits(X.shape[1]) * copies >= qubits_required(given)
        width = X.shape[1] + (not raw)
        if self.copies is None and given is None and not raw:
            copies = min(max(_QUBITS_FOR_COPIES // amplitude_qubits(width), 1), _MAX_COPIES)
        needed = amplitude_qubits(width) * copies
        fits_in_memory(f"Encoding {len(X):,} rows on {needed} qubits", len(X) * X.itemsize, needed)

        if given is None:
            given = layered_structure(needed, needed if self.n_layers is None else self.n_layers)
        elif 0 < qubits_required(given) < needed:
            raise ValueError(
                f"{X.shape[1]} features{'' if raw else ' and a constant'} need {needed} qubits, but the "
                f"structure acts on {qubits_required(given)}, so it cannot reach the measured qubit. "
                f"Use a structure on {needed} qubits, or leave `structure` out."
            )
        self.structure_, self.copies_ = given, copies
        self.n_qubits_ = max(needed, qubits_required(given))
        self.scaler_ = None if raw else AmplitudeScaler.fit(X, weight)
        angles = np.zeros(parameters_required(given))
        return CircuitCentricNetwork(
            [
                SequentialModel(given, angles, n_features=width if copies == 1 else 2**needed)
                for _ in range(self._n_circuits())
            ]
        )

    def _check_rows(self, X: NDArray) -> None:
        if self.scaler_ is None:
            refuse_zero_rows(X)

    def _encode(self, X: NDArray) -> NDArray:
        return tensor_copies(super()._encode(X), self.copies_)

    def _start_points(self, random: np.random.RandomState) -> list[dict[str, Tensor]]:
        shape = (len(self.circuits_), parameters_required(self.structure_))
        starts = []
        if self.initial_angles is not None:
            try:
                given = np.atleast_2d(np.asarray(self.initial_angles, dtype=np.float64))
            except (TypeError, ValueError) as error:
                raise ValueError(f"`initial_angles` must be lists of numbers, all as long: {error}") from None
            if given.shape[1:] != shape[1:] or not np.isfinite(given).all():
                raise ValueError(
                    f"Each start point in `initial_angles` must be {shape[1]} finite angles, "
                    f"but it has shape {np.shape(self.initial_angles)}."
                )
            starts = [np.broadcast_to(angles, shape) for angles in given]
        n_random = max(whole("restarts", self.restarts) - len(starts), 0)
        fits_in_memory(
            f"Training from {self.restarts:,} restarts", n_random * shape[0] * (8 * shape[1] + 1024)
        )
        starts += list(random.normal(0, _START_SPREAD, (n_random, *shape)))
        return [
            {f"circuits.{k}.angles": torch.tensor(angles) for k, angles in enumerate(start)}
            for start in starts
        ]

    def _penalty(self) -> Tensor:
        return self.alpha * (2 * self.module_.log_scale).exp()

    def _finish(self, x: Tensor, y: Tensor, weight: NDArray | None) -> None:
        if not self.refit_bias or len(self.circuits_) > 1:
            return
        circuit = self.circuits_[0]
        p = circuit(x).cpu()

        def miss_rate(bias: float) -> float:
            return float(np.average((inferred_labels(p, bias) != y).numpy(), weights=weight))

        # The trained bias is the better calibrated, so it wins a tie.
        circuit.bias.fill_(min(circuit.bias.item(), best_bias(p, y, weight), key=miss_rate))
