"""The label-qubit classifier as a scikit-learn estimator."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qml_classifier._checks import flag, number, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.models.per_class import PerClassCircuits
from qml_classifier.models.scaling import ClippedScaler
from qml_classifier.nn.label_qubit import START_THETA, LabelQubitModel, LabelQubitNetwork
from qml_classifier.training import Callback

_START_SCALE = 0.1  # The spread of the first start's scales: no feature has a direction yet.
# Keeps the margins in P wide enough to be read with shots, and the factor finite on separable rows.
_SHARPNESS_PENALTY = 0.05
_SLACK = 0.01  # So that 3.15 passes for π.


class LabelQubitClassifier(PerClassCircuits):
    r"""One data qubit for each feature, and a label qubit that is measured.

    With two classes, `predict_proba` is the label qubit's distribution: for one feature,
    $P(1) = (1 - \cos a \cos\theta) / 2$. A tie goes to the first class. With more classes each has a circuit,
    and a softmax joins their log-odds. It takes up to 16 features; see `LabelQubitModel`. Several features
    share the label qubit's range, so with `learn_boundary` their log-odds are multiplied by a trained factor.

    Args:
        learn_boundary: Clip each feature to its training range, standardise it, and train a scale and an
            offset that turn it into the angle $a$. If false, features are the angles as they are, in
            $[0, \pi]$: one feature then gives the model with the one parameter $\theta$ and its boundary at
            $\pi / 2$.
        initial_theta: Where $\theta$ starts. By default $\pi / 4$ for one feature. For more it is 0, which
            starts every row near $P = 1/2$.
        restarts: How many start points to train from; all but the first are random. The lowest loss wins.
        optimizer, optimizer_options, learning_rate, schedule, epochs, batch_size, validation_fraction,
            patience, verbose: See `TrainingOptions`.
        class_weight, callbacks, warm_start, random_state: As for `CircuitCentricClassifier`.
        device: "cpu", or a GPU such as "cuda" or "cuda:1", where the default `backend` is "fused".
        backend, diff_method, shots: As for `QuantumLayer`. They may be changed after `fit`.

    Attributes:
        circuits_: The `LabelQubitModel`s: one for two classes, and otherwise one for each class.
        theta_: Their label angles, shape `(circuits,)`.
        n_qubits_: The width of each circuit.
    """

    module_: LabelQubitNetwork
    _architecture = ("learn_boundary",)

    def __init__(
        self,
        *,
        learn_boundary: bool = True,
        initial_theta: float | None = None,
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
    def theta_(self) -> NDArray:
        return np.array([circuit.theta.item() for circuit in self.circuits_])

    def _build(self, X: NDArray, weight: NDArray | None) -> LabelQubitNetwork:
        learns, width = flag("learn_boundary", self.learn_boundary), X.shape[1]
        theta = START_THETA if width == 1 else 0.0
        if self.initial_theta is not None:
            theta = number("initial_theta", self.initial_theta)
        circuits = [LabelQubitModel(width, theta, learn_boundary=learns) for _ in range(self._n_circuits())]
        self.n_qubits_ = width + 1
        self.scaler_ = ClippedScaler.fit(X, weight) if learns else None
        return LabelQubitNetwork(circuits, sharpen=learns and width > 1)

    def _admit(self, X: NDArray) -> None:
        if self.scaler_ is None and (outside := np.abs(X - math.pi / 2) > math.pi / 2 + _SLACK).any():
            raise ValueError(
                f"With `learn_boundary=False` features are angles in [0, π], but one is {X[outside][0]:g}. "
                "Scale them to that range, or leave `learn_boundary` on."
            )

    def _penalty(self) -> Tensor | float:
        sharpness = self.module_.log_sharpness
        return 0.0 if sharpness is None else _SHARPNESS_PENALTY * (2 * sharpness).exp()

    def _start_points(self, random: np.random.RandomState) -> list[dict[str, Tensor]]:
        restarts, width = whole("restarts", self.restarts), self.n_features_in_
        fits_in_memory(f"Training from {restarts:,} restarts", restarts * len(self.circuits_) * 2048)

        def start(first: bool) -> dict[str, Any]:
            values: dict[str, Any] = {}
            if self.scaler_ is not None:
                values["scale"] = random.normal(0, _START_SCALE if first else 1, width)
                values["offset"] = np.zeros(width) if first else random.normal(0, 1, width)
            if not first:
                values["theta"] = np.float64(random.uniform(0, math.pi))
                if width > 1:
                    values["couplings"] = random.uniform(0, math.pi, width)
            return values

        return [
            {
                f"circuits.{k}.{name}": torch.tensor(value)
                for k in range(len(self.circuits_))
                for name, value in start(first=restart == 0).items()
            }
            for restart in range(restarts)
        ]
