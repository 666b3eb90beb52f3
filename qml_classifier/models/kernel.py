"""A support vector machine on a quantum kernel, as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from qml_classifier._checks import choice, number, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier._ties import most_probable
from qml_classifier.circuits.encodings import Gates
from qml_classifier.circuits.kernels import kernel_encoding, qubits_for
from qml_classifier.engine.options import OWN_SIMULATORS
from qml_classifier.engine.traced import Cost
from qml_classifier.models.gram import QuantumKernel
from qml_classifier.models.kernel_inputs import KernelInputs
from qml_classifier.models.logits import LogitClassifier
from qml_classifier.models.machine import (
    Machine,
    Margins,
    class_logits,
    fit_sharpness,
    kernel_solver,
    linear_solver,
)
from qml_classifier.models.targets import indexed_labels
from qml_classifier.nn.devices import seeded, usable_device
from qml_classifier.nn.plain import PlainCircuit

_DEFAULT_QUBITS = 10
_MAX_COPIES = 3
_MAX_EXACT_ROWS = 10_000
_LANDMARKS = 500
_BLOCK_ENTRIES = 2**21
_LEAST_EIGENVALUE = 1e-10  # As a share of the largest. Smaller ones are rounding errors.
_LEAST_VARIANCE = 1e-12


class QuantumKernelClassifier(LogitClassifier):
    r"""scikit-learn's SVC on a `QuantumKernel`, with one machine for each pair of classes.

    Probabilities come from the margins, times one factor that is fitted on held-out folds. With two classes
    `predict` is the SVC's own. Everything is fixed by `fit`, so a row's prediction does not depend on its batch.

    Args:
        kernel: "fidelity" or "projected".
        encoding: "iqp", "angle", "amplitude", "heisenberg", or a quantum function `(inputs, wires)`. For
            fidelity "auto" is IQP if there is a qubit for each feature, else amplitude; for projected, Heisenberg.
        n_qubits: By default what the features need, up to 10; for fidelity, up to 3 copies within that. Rows
            that need more are projected onto their principal axes. A function of your own gets every feature.
        repeats: How often the encoding is applied; for "heisenberg", its Trotter steps.
        bandwidth: Multiplies the scaled features. Lower gives a smoother boundary.
        features: "standardize" clips and scales the features to suit the encoding, "raw" encodes them as given.
        C: The SVC's penalty on rows inside the margin.
        gamma_factor: The projected kernel's $\gamma$ is this over the projections' total variance in training.
        n_landmarks: Approximate the kernel from this many random rows (Nyström's method). "auto" takes 500 if
            there are over 10,000 distinct rows, and None never approximates.
        class_weight: "balanced", or a weight for each label.
        random_state: Fixes the landmarks, the folds and the shots.
        device: "cpu", or a GPU such as "cuda" or "cuda:1", where the default `backend` is "fused".
        backend, shots: As for `QuantumLayer`. They may be changed after `fit`.

    Attributes:
        classes_: The labels, sorted. Probability columns follow this order.
        kernel_: The `QuantumKernel`. It takes the rows that `encode` gives.
        n_qubits_: The width of the encoding.
        support_: The indices of the training rows that a prediction compares with.
        n_landmarks_: The number of landmarks, or None if the kernel was not approximated.
        training_cost_: The circuit `executions` and `shots` that training would have cost on hardware.
        history_: Empty, because no circuit is trained.
    """

    inputs_: KernelInputs | None

    def __init__(
        self,
        kernel: str = "fidelity",
        *,
        encoding: str | Gates = "auto",
        n_qubits: int | None = None,
        repeats: int = 1,
        bandwidth: float = 1.0,
        features: str = "standardize",
        C: float = 1.0,
        gamma_factor: float = 1.0,
        n_landmarks: int | str | None = "auto",
        class_weight: Any = None,
        random_state: int | np.random.RandomState | None = None,
        device: str | torch.device = "cpu",
        backend: Any = None,
        shots: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Measure the kernel between the rows, and solve for the machines."""
        self._fit(X, y, sample_weight)
        return self

    def fit_predict(self, X: Any, y: Any, sample_weight: Any = None) -> NDArray:
        """`fit`, and then `predict` of the same rows. If the kernel `is_exact`, no row is simulated again."""
        places, margins = self._fit(X, y, sample_weight)
        if not self.is_exact or (places < 0).any():
            return self.predict(X)
        logits = self._joined(margins, places.max() + 1)
        return self.classes_[most_probable(softmax(logits, axis=1))[places]]

    @property
    def is_exact(self) -> bool:
        """Whether a simulator gives the kernel, without shots or noise."""
        return self.shots is None and self.backend in OWN_SIMULATORS

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[NDArray, Margins]:
        """Returns each row's place among the distinct ones, or -1 without weight, and the log-odds of those."""
        usable_device(self.device)
        self.__dict__.pop("history_", None)  # A fit that fails must not pass for the one before it.
        X, y = validate_data(self, X, y, dtype=np.float64)
        labels, index = indexed_labels(y)
        self._fix_classes(labels, resume=False)
        rows, places, weight = _distinct(X, index, self._weights(y, sample_weight))
        weighted, index = np.unique(index[rows], return_inverse=True)
        self._fix_classes(labels[weighted], resume=False)
        number("C", self.C, above=0)
        random, gamma = (
            check_random_state(self.random_state),
            number("gamma_factor", self.gamma_factor, above=0),
        )
        self._seed, self.n_landmarks_ = int(random.randint(2**31)), self._count_landmarks(len(rows))
        self._fit_encoding(X[rows], weight)
        if self.inputs_ is None:  # While the rows still have the user's numbers.
            self.kernel_.check_rows(X)

        with seeded(self._seed):
            points = self.kernel_.points(self._encode(X[rows]))
            if self.kernel == "projected":
                variance = np.average((points - np.average(points, 0, weight)) ** 2, 0, weight).sum()
                self.kernel_.gamma = gamma / max(float(variance), _LEAST_VARIANCE)
            support, self.machine_, margins = self._solve(points, index, weight, random)
        self.support_, self.support_points_ = rows[support], points[support]
        self.training_cost_ = replace(self.kernel_.cost)
        self.history_: list[dict[str, float]] = []
        return places, margins

    def encode(self, X: Any) -> NDArray:
        """The angles or amplitudes that the circuit gets for these rows."""
        check_is_fitted(self)
        return self._encode(validate_data(self, X, reset=False, dtype=np.float64))

    def gram(self, X: Any, Y: Any = None) -> NDArray:
        """The fitted kernel between unscaled rows, shape `(len(X), len(Y))`. `Y` defaults to `X`."""
        rows = self.encode(X)
        with seeded(self._prediction_seed(rows)):
            return self._current_kernel()(rows, None if Y is None else self.encode(Y))

    def draw(self, **options: Any) -> str:
        """The circuit that hardware would run, as text. `options` go to `qml.draw`."""
        check_is_fitted(self)
        return self._plain_circuits()[0].draw(**{"decimals": None, **options})

    @property
    def n_qubits_(self) -> int | None:
        return self.kernel_.n_qubits

    @property
    def cost_(self) -> Cost:
        """The circuit `executions` and `shots` of training and of every prediction since."""
        check_is_fitted(self)
        return replace(self.kernel_.cost)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. After `fit`, `device`, `backend` and `shots` take effect at once, and the rest do not."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            self._current_kernel()
        return self

    def _count_landmarks(self, n_rows: int) -> int | None:
        if isinstance(self.n_landmarks, str):
            choice("`n_landmarks` value", self.n_landmarks, ["auto"])
            return _LANDMARKS if n_rows > _MAX_EXACT_ROWS else None
        if self.n_landmarks is None or whole("n_landmarks", self.n_landmarks) >= n_rows:
            return None
        return int(self.n_landmarks)

    def _fit_encoding(self, X: NDArray, weight: NDArray) -> None:
        limit = _DEFAULT_QUBITS if self.n_qubits is None else whole("n_qubits", self.n_qubits)
        fidelity, name = self.kernel == "fidelity", self.encoding
        if name == "auto":
            name = "amplitude" if fidelity and X.shape[1] > limit else "iqp" if fidelity else "heisenberg"
        encoding, bandwidth = kernel_encoding(name), number("bandwidth", self.bandwidth, above=0)
        amplitudes, own, width = encoding.takes == "amplitudes", encoding.takes == "features", X.shape[1]
        raw = choice("`features` value", self.features, ("standardize", "raw")) == "raw"
        if raw and bandwidth != 1:
            raise ValueError('`bandwidth` scales the features, so it does not go with `features="raw"`.')
        if not (raw or own):
            room = 2 ** min(limit, 64) - 1 if amplitudes else limit - qubits_for(encoding, 0)
            width = max(min(width, room), 1)
        n_qubits = needed = qubits_for(encoding, width + (amplitudes and not raw))
        if self.n_qubits is not None:
            n_qubits = limit
        elif fidelity and not (raw or own):  # One qubit alone only spans 1, cos x and sin x.
            n_qubits *= min(limit // needed, _MAX_COPIES)
        copies = max(n_qubits / needed, 1) if fidelity and not own else 1
        self.inputs_ = None if raw else KernelInputs.fit(X, weight, width, copies, bandwidth, amplitudes)
        self.kernel_ = QuantumKernel(self.kernel, name, n_qubits=n_qubits, repeats=self.repeats)
        self._current_kernel()

    def _solve(
        self, points: NDArray, y: NDArray, weight: NDArray, random: np.random.RandomState
    ) -> tuple[NDArray, Machine, Margins]:
        """Which of `points` a prediction needs, the machine from their kernel values to log-odds, and their own."""
        if self.n_landmarks_ is None:
            # With the part of it that each fold of the calibration copies.
            fits_in_memory(
                f"A Gram matrix of {len(y):,} rows",
                14 * len(y) ** 2,
                advice="Set `n_landmarks` to 500 or so.",
            )
            gram = self.kernel_.between(points)
            if self.kernel == "fidelity" and not self.kernel_.uses_states:
                values, vectors = np.linalg.eigh(gram)  # A measured matrix need not be positive.
                gram = (vectors * values.clip(min=0)) @ vectors.T
            solve = kernel_solver(gram, y, weight, self.C)
            machine, margins = solve(np.arange(len(y)))
            support = np.flatnonzero(machine.weights.any(axis=1))
            weights = machine.weights[support]
        else:
            # The features, a copy for the solver, and its own copy at twice the size.
            fits_in_memory(
                f"A kernel of {len(y):,} rows and {self.n_landmarks_:,} landmarks",
                32 * len(y) * self.n_landmarks_,
                advice="Use fewer `n_landmarks`, or a model that trains in batches, such as circuit-centric.",
            )
            support = np.sort(random.choice(len(y), self.n_landmarks_, replace=False))
            values, vectors = np.linalg.eigh(self.kernel_.between(points[support]))
            # Shot noise spreads the eigenvalues as far above zero as below it.
            kept = values > max(-values[0], _LEAST_EIGENVALUE * values[-1])
            whitening = vectors[:, kept] / np.sqrt(values[kept])
            solve = linear_solver(self.kernel_.times(points, points[support], whitening), y, weight, self.C)
            machine, margins = solve(np.arange(len(y)))
            weights = whitening @ machine.weights
        sharpness = fit_sharpness(solve, y, weight, random)
        machine = Machine(sharpness * weights, sharpness * machine.intercepts)
        return support, machine, lambda rows: sharpness * margins(rows)

    def _encode(self, X: NDArray) -> NDArray:
        return X if self.inputs_ is None else self.inputs_.transform(X)

    def _plain_circuits(self) -> list[PlainCircuit]:
        width = self._encode(np.ones((1, self.n_features_in_))).shape[1]
        return self.kernel_.plain(width, self.support_points_, self.encode)

    def _current_kernel(self) -> QuantumKernel:
        self.kernel_.device, self.kernel_.backend, self.kernel_.shots = self.device, self.backend, self.shots
        return self.kernel_

    def _logits(self, X: Any) -> NDArray:
        inputs, kernel, machine = self.encode(X), self._current_kernel(), self.machine_
        with seeded(self._prediction_seed(inputs)):
            points = kernel.points(inputs)

            def margins(rows: slice) -> NDArray:
                return kernel.times(points[rows], self.support_points_, machine.weights) + machine.intercepts

            return self._joined(margins, len(points))

    def _joined(self, margins: Callable[[slice], NDArray], n_rows: int) -> NDArray:
        """Logits from the log-odds of pairs, in blocks of rows, since many classes have very many pairs."""
        n_classes = len(self.classes_)
        blocks = gen_batches(n_rows, max(_BLOCK_ENTRIES // n_classes**2, 1))
        return np.concatenate([class_logits(margins(rows), n_classes) for rows in blocks])


def _distinct(X: NDArray, y: NDArray, weight: NDArray | None) -> tuple[NDArray, NDArray, NDArray]:
    """The sorted distinct labelled rows that have weight: their indices, each row's place or -1, their weights.

    A repeated row then costs no circuits, equals a weighted one, and cannot be held out from itself.
    """
    _, first, group = np.unique(np.column_stack([y, X]), axis=0, return_index=True, return_inverse=True)
    total = np.bincount(group.ravel(), weight).astype(np.float64)
    kept = total > 0
    return first[kept], np.where(kept, kept.cumsum() - 1, -1)[group.ravel()], total[kept]
