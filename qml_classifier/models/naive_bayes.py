"""Naive Bayes whose posterior is read from a circuit."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pennylane as qml
import torch
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from qml_classifier._checks import number, whole
from qml_classifier.circuits.bayes import FilterCircuit
from qml_classifier.data.variables import find_variables
from qml_classifier.engine.options import OWN_SIMULATORS
from qml_classifier.models.bayes_base import (
    MIN_KEPT,
    BayesClassifier,
    not_negative,
)
from qml_classifier.models.likelihoods import Categorical, Gaussian
from qml_classifier.nn.devices import seeded

_MIN_EXACT_ACCEPTANCE = 1e-8
"""Amplitudes carry rounding errors near 1e-16, so this leaves the posterior good to about 1e-12."""
_CACHED_ENTRIES = 2**18
"""Rows run in blocks whose arrays have about this many entries, and so stay in the cache."""
_MAX_FILTERS = 2**12
_RUNS_PER_CLASS = 200


class QuantumNaiveBayes(BayesClassifier):
    r"""Naive Bayes, $P(c \mid x) \propto P(c) \prod_j P(x_j \mid c)$, by post-selection in a circuit.

    A register is prepared with the prior. Each feature is a filter that class $c$ passes with probability
    $P(x_j \mid c) / \max_{c'} P(x_j \mid c')$, so the shots that pass them all follow the posterior. Where
    too few would pass, neighbouring filters are merged, which leaves the posterior as it is. There is no
    quantum advantage: choosing the filters costs as much as classical naive Bayes.

    A missing value, or a category that training did not see, is no evidence: its filter passes every class.

    Args:
        alpha: Added to the count of every category in every class. 0 means no smoothing.
        categorical: Which numeric columns are categories: `"auto"`, `"all"`, a list of columns, or a mapping
            from some columns to True or False. The others are Gaussian. See `find_variables`.
        var_smoothing: The share of the largest variance of a Gaussian column that is added to all variances.
        max_filters: With more features than this, neighbours share a filter from the start.
        device: "cpu", or a GPU such as "cuda" or "cuda:1", where the default `backend` is "fused".
        backend: As for `QuantumLayer`.
        shots: Samples for each row, or None for exact results. On average a share of at least
            min(0.1, 1 / classes) is kept.
        random_state: Fixes the shots.

    Attributes:
        class_prior_: The share of each class, shape `(classes,)`.
        likelihoods_: A `Categorical` or `Gaussian` for each of `variables_`.
        history_: Empty, because fitting only counts.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        categorical: Any = "auto",
        var_smoothing: float = 1e-9,
        max_filters: int = 32,
        device: str | torch.device = "cpu",
        backend: Any = None,
        shots: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.categorical = categorical
        self.var_smoothing = var_smoothing
        self.max_filters = max_filters
        self.device = device
        self.backend = backend
        self.shots = shots
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the prior and each column's likelihoods. No circuit runs."""
        if y is None:
            raise ValueError("QuantumNaiveBayes requires y to be passed, but the target y is None.")
        table, labels, weight = self._start_fit(X, y, sample_weight)
        alpha, n_classes = not_negative("alpha", self.alpha), len(self.classes_)
        smoothing, widest = number("var_smoothing", self.var_smoothing, above=0), 0.0
        self.variables_ = find_variables(table, weight, self.categorical)
        self._filter_of_feature()
        self.class_prior_ = np.bincount(labels, weight) / weight.sum()
        fitted: list[Categorical | Gaussian] = []
        for variable, values in zip(self.variables_, self._encode(table), strict=True):
            if variable.levels is None:
                fitted.append(Gaussian.fit(values, labels, weight, n_classes))
                spread = Gaussian.fit(values, np.zeros_like(labels), weight, 1).variance[0]
                if not np.isfinite(spread):
                    raise ValueError(f"The variance of the column {variable.name!r} overflows. Rescale it.")
                widest = max(widest, spread)
            else:
                fitted.append(
                    Categorical.fit(values, labels, weight, (n_classes, len(variable.levels)), alpha)
                )
        floor = max(smoothing * widest, np.finfo(float).tiny)
        self.likelihoods_ = [
            replace(each, variance=each.variance + floor) if isinstance(each, Gaussian) else each
            for each in fitted
        ]
        self.history_: list[dict[str, float]] = []
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """The posterior, shape `(rows, classes)`, in the order of `classes_`. Each row runs one circuit."""
        check_is_fitted(self)
        columns = self._encode(self._table(X, self._columns))
        n_filters = self._filter_of_feature()[-1] + 1
        n_rows, step = len(columns[0]), max(_CACHED_ENTRIES // (n_filters * len(self.classes_)), 1)
        with seeded(self._seed):
            blocks = (self._filters(columns, slice(start, start + step)) for start in range(0, n_rows, step))
            return np.concatenate([self._posterior(filters) for filters in blocks])

    def explain(self, row: Any) -> pd.DataFrame:
        """How one row's evidence moves the prior: a line for the prior, and one for each feature.

        The columns are the feature's `value` and, for each class, its `modifier` P(value | class) / P(value)
        and the `posterior` so far, which is read from a circuit with the features up to that line.

        Args:
            row: A table of one row, a Series, a sequence, or a mapping that holds some of the columns.
        """
        check_is_fitted(self)
        table = self._one_row(row)
        columns, owner = self._encode(table), self._filter_of_feature()
        self._filters(columns, slice(0, 1))
        logs = np.array([each.log(x)[:, 0] for each, x in zip(self.likelihoods_, columns, strict=True)])
        steps = np.zeros((owner[-1] + 1, len(self.classes_), len(logs) + 1))
        steps[owner, :, np.arange(len(logs)) + 1] = logs
        with seeded(self._seed):
            posterior = self._posterior(steps.cumsum(axis=2))
        modifier = np.exp(logs - logsumexp(logs, axis=1, b=self.class_prior_, keepdims=True))
        parts = {
            "value": pd.DataFrame({"": ["", *(table[name].iloc[0] for name in self._columns)]}, dtype=object),
            "modifier": pd.DataFrame(np.vstack([np.ones_like(logs[0]), modifier]), columns=self.classes_),
            "posterior": pd.DataFrame(posterior, columns=self.classes_),
        }
        return pd.concat(parts, axis=1, sort=False).set_axis(["prior", *self._columns])

    def qnode(self, row: Any = None, measure: Callable[..., Any] = qml.probs) -> Any:
        """The circuit that predicts one row, as a QNode without arguments.

        Outcome c of all wires, for c below the number of classes, is a kept shot of class c.

        Args:
            row: As for `explain`. None is a row without evidence.
            measure: `qml.probs`, or with shots also `qml.sample` or `qml.counts`.
        """
        check_is_fitted(self)
        columns = self._encode(self._one_row({} if row is None else row))
        ((_, circuit, angles),) = self._circuits(self._filters(columns, slice(0, 1)))
        return self._bound(circuit, angles[0], measure)

    def draw(self, row: Any = None, *, max_length: int = 100) -> str:
        """The circuit of `qnode` as text. From the top, the wires are the counter, the flag and the class."""
        return str(qml.draw(self.qnode(row), max_length=max_length, show_matrices=False)())

    def _encode(self, table: pd.DataFrame) -> list[NDArray]:
        return [variable.encode(table[variable.name]) for variable in self.variables_]

    def _filter_of_feature(self) -> NDArray:
        if whole("max_filters", self.max_filters) > _MAX_FILTERS:
            raise ValueError(f"`max_filters` must be at most {_MAX_FILTERS}, but is {self.max_filters}.")
        n_features = len(self.variables_)
        return np.arange(n_features) * min(self.max_filters, n_features) // n_features

    def _filters(self, columns: list[NDArray], rows: slice) -> NDArray:
        """Each filter's log-likelihoods for these rows, shape `(filters, classes, rows)`."""
        owner = self._filter_of_feature()
        filters = np.zeros((owner[-1] + 1, len(self.classes_), len(columns[0][rows])))
        for position, likelihood, values in zip(owner, self.likelihoods_, columns, strict=True):
            filters[position] += likelihood.log(values[rows])
        if (impossible := np.isneginf(filters.sum(axis=0)).all(axis=0)).any():
            row = rows.start + int(impossible.argmax())
            causes = [
                variable.name
                for variable, likelihood, values in zip(
                    self.variables_, self.likelihoods_, columns, strict=True
                )
                if np.isneginf(likelihood.log(values[row : row + 1])).any()
            ]
            raise ValueError(
                f"Row {row} has no posterior: its values in {causes} make it impossible under every class. "
                + ("Fit with `alpha` above 0." if self.alpha == 0 else "Check them for errors.")
            )
        return filters

    def _hardware_circuit(self, row: Any) -> tuple[FilterCircuit, Callable[[Any], NDArray]]:
        """The circuit in which enough of this row's shots pass, and the map from any rows to its angles."""

        def filters_of(X: Any) -> NDArray:
            return self._filters(self._encode(self._table(X, self._columns)), slice(0, None))

        circuit = FilterCircuit(len(self.classes_), int(self._filter_of_feature()[-1]) + 1)
        if row is not None:
            ((_, circuit, _),) = self._circuits(filters_of(row), MIN_KEPT)

        def angles_of(X: Any) -> NDArray:
            filters = filters_of(X)
            while len(filters) > circuit.n_filters:
                filters = _merged(filters)
            angles = np.empty((filters.shape[-1], circuit.n_angles))
            for rows, _, values in self._circuits(filters, MIN_KEPT if len(filters) == 1 else 0.0):
                angles[rows] = values
            return angles

        return circuit, angles_of

    def _circuits(
        self, filters: NDArray, wanted: float | None = None
    ) -> Iterator[tuple[NDArray, FilterCircuit, NDArray]]:
        """Merge filters in pairs until `wanted` of the shots pass. Yields rows, with their circuit and angles."""
        prior, rows = self.class_prior_, np.arange(filters.shape[-1])
        if wanted is None:
            is_precise = self.shots is None and self.backend in OWN_SIMULATORS  # Others may be noisy.
            wanted = _MIN_EXACT_ACCEPTANCE if is_precise else MIN_KEPT
        while len(rows):
            filters = filters - filters.max(axis=1, keepdims=True)
            ready = prior @ np.exp(filters.sum(axis=0)) >= wanted
            if ready.any():
                circuit = FilterCircuit(len(prior), len(filters))
                yield rows[ready], circuit, circuit.angles(prior, np.exp(filters[..., ready]))
            rows, filters = rows[~ready], filters[..., ~ready]
            if len(filters) > 1:
                filters = _merged(filters)
            else:  # With the prior inside the filter, the best class always passes.
                filters = filters + np.log(prior)[:, None]
                prior, wanted = np.full(len(prior), 1 / len(prior)), 0.0

    def _posterior(self, filters: NDArray) -> NDArray:
        kept = np.zeros((filters.shape[-1], len(self.classes_)))
        for rows, circuit, angles in self._circuits(filters):
            step = max(_CACHED_ENTRIES >> circuit.n_wires, 1)
            for start in range(0, len(rows), step):
                kept[rows[start : start + step]] = self._kept(circuit, angles[start : start + step])
        return kept / kept.sum(axis=1, keepdims=True)

    def _kept(self, circuit: FilterCircuit, angles: NDArray) -> NDArray:
        """The frequency of kept shots of each class. A row that keeps none runs again."""
        kept, empty = np.zeros((len(angles), circuit.n_classes)), np.arange(len(angles))
        for _ in range(_RUNS_PER_CLASS * circuit.n_classes):
            outcomes = self._run(circuit, angles[empty], self.device, self.backend, self.shots)
            kept[empty] = outcomes[:, : circuit.n_classes]
            if not len(empty := np.flatnonzero(~kept.any(axis=1))):
                return kept
        raise RuntimeError(f"No shot passed the filters on the backend {self.backend!r}. Use more shots.")


def _merged(filters: NDArray) -> NDArray:
    return np.add.reduceat(filters, np.arange(0, len(filters), 2))
