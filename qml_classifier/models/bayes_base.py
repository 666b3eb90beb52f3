"""What the two Bayesian estimators share: raw tables in, and outcome probabilities out of a circuit."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import pennylane as qml
import torch
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from qml_classifier._checks import number, unknown, whole
from qml_classifier._ties import most_probable
from qml_classifier.circuits.bayes import FilterCircuit, NetworkCircuit
from qml_classifier.data.variables import Variable, as_table
from qml_classifier.engine.availability import LIGHTNING_BACKEND, check_lightning_available
from qml_classifier.engine.noise import Noise, with_noise
from qml_classifier.engine.options import OWN_SIMULATORS, create_simulator_device
from qml_classifier.engine.traced import Cost
from qml_classifier.models.placed import PlacedEstimator
from qml_classifier.models.targets import indexed_labels
from qml_classifier.nn.devices import backend_on, usable_device
from qml_classifier.nn.layer import QuantumLayer
from qml_classifier.nn.tensors import checked_weights

BayesCircuit = FilterCircuit | NetworkCircuit
MIN_KEPT = 0.1
"""The share of `shots` that a posterior should rest on."""
_IN_USE: WeakValueDictionary[Any, QuantumLayer] = WeakValueDictionary()
"""Models share their layers, which have no weights, so that a clone need not trace its circuits again."""


def _layer(circuit: BayesCircuit, backend: Any, shots: int | None) -> QuantumLayer:
    def probabilities(inputs: Any) -> Any:
        circuit.apply(inputs)
        return qml.probs(wires=range(circuit.n_wires))

    qnode = qml.QNode(probabilities, qml.device("default.qubit", wires=circuit.n_wires, seed=None))
    return QuantumLayer(qnode, {}, backend=backend, shots=shots)


class CircuitRunner:
    """Runs circuits in batches, traces each only once, and adds up what they cost."""

    def __init__(self) -> None:
        self.cost = Cost()
        self._layers: dict[Any, QuantumLayer] = {}

    def __call__(
        self,
        circuit: BayesCircuit,
        angles: NDArray,
        device: str | torch.device,
        backend: Any = None,
        shots: int | None = None,
    ) -> NDArray:
        """The probabilities or frequencies of all outcomes, shape `(rows, 2**n_wires)`."""
        device = usable_device(device)
        backend = backend_on(device, backend)
        key = circuit, backend, shots
        if key not in self._layers:
            self._layers[key] = _IN_USE.setdefault(key, _layer(circuit, backend, shots))
        with torch.no_grad():
            outcomes: NDArray = self._layers[key](torch.from_numpy(angles).to(device)).numpy(force=True)
        self.cost.add(len(angles), shots)
        return outcomes.clip(min=0)  # Rounding in a density matrix can go below 0.

    def __getstate__(self) -> dict[str, Any]:
        return {"cost": self.cost, "_layers": {}}


def conditional(counts: NDArray, alpha: float) -> NDArray:
    """Counts plus `alpha`, normalised along the last axis. Where there are none, all values are as likely."""
    counts = counts + alpha
    counts = np.where(counts.any(axis=-1, keepdims=True), counts, 1.0)
    return counts / counts.sum(axis=-1, keepdims=True)


def not_negative(name: str, value: Any) -> float:
    if number(name, value) < 0:
        raise ValueError(f"`{name}` must be 0 or more, but is {value}.")
    return float(value)


class BayesClassifier(ClassifierMixin, PlacedEstimator, metaclass=ABCMeta):
    """A classifier of raw tables whose posterior is the distribution of a circuit's kept shots.

    A subclass's `__init__` stores `device`, `backend`, `shots` and `random_state`.

    Attributes:
        classes_: The labels, sorted. Probability columns follow this order.
        variables_: How each column that the model uses is read.
    """

    classes_: NDArray
    variables_: list[Variable]

    @abstractmethod
    def predict_proba(self, X: Any) -> NDArray:
        """The posterior, shape `(rows, classes)`, in the order of `classes_`."""

    def predict_log_proba(self, X: Any) -> NDArray:
        """The logarithm of `predict_proba`. A circuit does not resolve probabilities below about 1e-30."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray:
        """The most probable label of each row. A tie goes to the first of `classes_`."""
        best = most_probable(self.predict_proba(X))
        return self.classes_[best]

    @property
    def cost_(self) -> Cost:
        """The circuit `executions` and `shots` of all predictions and queries since `fit`."""
        check_is_fitted(self)
        return self._run.cost

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _start_fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, Any, NDArray]:
        """The rows that have weight, their positions in `classes_` (None without `y`), and their weights."""
        usable_device(self.device)
        for stale in "history_", "classes_", "feature_names_in_":
            if hasattr(self, stale):
                delattr(self, stale)
        if self.shots is not None:
            whole("shots", self.shots)
        table = as_table(X)
        self.n_features_in_, self._columns = table.shape[1], table.columns.tolist()
        self._by_name = isinstance(X, pd.DataFrame)
        if all(isinstance(name, str) for name in self._columns):
            self.feature_names_in_ = np.array(self._columns, dtype=object)
        self._seed, self._run = int(check_random_state(self.random_state).randint(2**31)), CircuitRunner()
        weight = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight)
        weight = checked_weights(weight, len(table)).numpy()
        keep = slice(None) if weight.all() else weight > 0
        labels = None
        if y is not None:
            self.classes_, labels = indexed_labels(_checked_labels(y, len(table))[keep])
            if len(self.classes_) < 2:
                raise ValueError(
                    f"Training needs two or more classes, but got one class: {self.classes_.tolist()}."
                )
        return table.iloc[keep], labels, weight[keep]

    def _table(self, X: Any, needed: Sequence[Hashable]) -> pd.DataFrame:
        """`X` under its training names. DataFrames match by name, and arrays by position."""
        table = as_table(X)
        if self._by_name and isinstance(X, pd.DataFrame):
            if absent := [name for name in needed if name not in table.columns]:
                raise ValueError(f"The table lacks the columns {absent}. For unknown values, fill in None.")
            return table
        if table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table.set_axis(self._columns, axis=1)

    def _one_row(self, row: Any) -> pd.DataFrame:
        """A mapping, Series, sequence or table of one row as a table. A mapping may leave columns out."""
        if isinstance(row, pd.Series):
            row = row.to_frame().T if self._by_name else row.tolist()
        if isinstance(row, Mapping):
            for name in row:
                if name not in self._columns:
                    raise ValueError(unknown("column", name, map(str, self._columns)))
            row = [row.get(name) for name in self._columns]
        table = self._table([list(row)] if np.ndim(row) == 1 else row, self._columns)
        if len(table) != 1:
            raise ValueError(f"Expected one row, but got {len(table)}.")
        return table

    def _bound(self, circuit: BayesCircuit, angles: NDArray, measure: Callable[..., Any]) -> Any:
        """A QNode without arguments, on this estimator's back end and with its shots."""

        def bayes() -> Any:
            circuit.apply(angles)
            return measure(wires=range(circuit.n_wires))

        device = self.backend
        if device == LIGHTNING_BACKEND:
            check_lightning_available()
        if device in OWN_SIMULATORS:
            device = create_simulator_device(circuit.n_wires, self._seed)
        elif isinstance(device, str):
            device = qml.device(device, wires=circuit.n_wires)
        elif isinstance(device, Noise):
            device = qml.device("default.mixed", wires=circuit.n_wires)
        qnode = qml.QNode(bayes, device, diff_method=None, shots=self.shots)
        return with_noise(qnode, self.backend, device.wires) if isinstance(self.backend, Noise) else qnode


def _checked_labels(y: Any, n_rows: int) -> NDArray:
    labels: NDArray = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"`X` has {n_rows} rows, but `y` has {len(labels)} labels.")
    lacking = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    if lacking.any():
        raise ValueError(f"`y` contains NaN, None or infinity in row {lacking.argmax()}. Drop such rows.")
    return labels
