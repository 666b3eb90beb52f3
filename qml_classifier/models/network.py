"""A Bayesian network whose queries are read from a circuit."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pennylane as qml
import torch
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from qml_classifier._checks import unknown, whole
from qml_classifier.circuits.bayes import NetworkCircuit
from qml_classifier.data.variables import MISSING, Variable, find_variables
from qml_classifier.models.bayes_base import BayesClassifier, CircuitRunner, conditional, not_negative
from qml_classifier.models.expectation import Climb, Evidence, maximise
from qml_classifier.models.graph import parents_from_edges, with_ancestors
from qml_classifier.models.queries import Query, check_tables, check_width
from qml_classifier.nn.devices import seeded


class QuantumBayesianNetwork(BayesClassifier):
    r"""A Bayesian network, $P(x) = \prod_i P(x_i \mid \text{parents of } x_i)$, as a circuit.

    Each variable has a register, and each row of its table is a rotation controlled by its parents. A query
    keeps the shots that agree with the evidence. A circuit holds the variables of its query and their
    ancestors, on at most 24 qubits; a variable and its parents may take 12. A prediction may take every
    variable, so only a network without a target can be wider. There is no quantum advantage.

    Args:
        edges: (parent, child) pairs. A node is a column (by position in an array), the label, or hidden.
        target: The node that `predict` gives. By default the one node that is neither a column nor hidden.
        hidden: The number of values of each node that is never observed, such as `{"norm": 2}`.
        alpha: Added to every count, or expected count, when the final tables are made.
        categorical: Which numeric columns are categories, as for `QuantumNaiveBayes`.
        n_bins: The other numeric columns are cut at their quantiles into at most this many bins.
        n_init: With hidden nodes, the random starts of expectation-maximisation. The likeliest is kept.
        max_iter: The most iterations of each start.
        tol: A start ends when the log-likelihood gains less than this for each row.
        device: "cpu", or a GPU such as "cuda" or "cuda:1", where the default `backend` is "fused".
        backend: As for `QuantumLayer`.
        shots: Samples in each run of a query's circuit. None is exact. `fit` is always exact and simulated.
        random_state: Fixes the starts and the shots.

    Attributes:
        parents_: The parents of each node. Nodes come after their parents, here and in `variables_`.
        tables_: For each node, P(node | parents) with shape `(*parents' values, values)`.
        target_: The node that `predict` gives, or None.
        features_: The nodes that are columns, but for the target.
        history_: The `iteration` and `log_likelihood` of each step of the kept start.
        n_iter_: The length of `history_`, which is 1 for complete rows.
    """

    def __init__(
        self,
        edges: Any = (),
        *,
        target: Hashable = None,
        hidden: Mapping[Hashable, int] | None = None,
        alpha: float = 1.0,
        categorical: Any = "auto",
        n_bins: int = 4,
        n_init: int = 5,
        max_iter: int = 1000,
        tol: float = 1e-6,
        device: str | torch.device = "cpu",
        backend: Any = None,
        shots: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.edges = edges
        self.target = target
        self.hidden = hidden
        self.alpha = alpha
        self.categorical = categorical
        self.n_bins = n_bins
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.backend = backend
        self.shots = shots
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the tables: by counting, or with missing values or hidden nodes by expectation-maximisation.

        Without `y`, every node that is not hidden is a column of `X`, and the target may have missing values.
        """
        table, labels, weight = self._start_fit(X, y, sample_weight)
        alpha, n_bins = not_negative("alpha", self.alpha), whole("n_bins", self.n_bins, 2)
        self.parents_ = parents_from_edges(self.edges)
        known = {name: Variable(name, tuple(range(size))) for name, size in self._hidden_sizes().items()}
        codes = {name: np.full(len(table), MISSING) for name in known}
        self.target_ = self._find_target([*self._columns, *known], has_labels=y is not None)
        if y is not None:
            known[self.target_] = Variable(self.target_, tuple(self.classes_.tolist()))
            codes[self.target_] = labels
        observed = [node for node in self.parents_ if node not in known]
        for variable in find_variables(table, weight, self.categorical, observed):
            column = table[variable.name]
            if variable.name == self.target_:
                (variable,) = find_variables(column.to_frame(), weight, "all")
                self.classes_ = np.array(variable.levels)
                check_classification_targets(self.classes_.repeat(2))  # Once each, they would look like ids.
            variable = known[variable.name] = variable.binned(column, weight, n_bins)
            if not len(variable.index):
                raise ValueError(f"The column {variable.name!r} is empty. Drop it, and name it in `hidden`.")
            codes[variable.name] = variable.encode(column)
        self.variables_ = [known[node] for node in self.parents_]
        self.features_ = [node for node in observed if node != self.target_]
        climb = self._learn(np.column_stack([codes[node] for node in self.parents_]), weight)
        self.tables_ = {n: conditional(c, alpha) for n, c in zip(self.parents_, climb.counts, strict=True)}
        self.n_iter_ = len(climb.log_likelihoods)
        self.history_ = [
            {"iteration": step, "log_likelihood": value}
            for step, value in enumerate(climb.log_likelihoods, 1)
        ]
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """P(target | row), shape `(rows, classes)`. Missing and unseen values are summed over."""
        return self._posterior(self.prediction_query(X))

    def prediction_query(self, X: Any) -> Query:
        """The circuit and the evidence that `predict_proba` has for these rows."""
        check_is_fitted(self)
        if self.target_ is None:
            raise ValueError("The network has no node to predict. Set `target`, or use `query`.")
        table = self._table(X, self.features_)
        codes = {name: self._variable(name).encode(table[name]) for name in self.features_}
        return self._query([self.target_], codes, len(table))

    def joint_query(self) -> Query:
        """The circuit of all nodes, without evidence."""
        check_is_fitted(self)
        return self._query(list(self.parents_), {}, 1)

    def query(self, variables: Any, evidence: Mapping[Hashable, Any] | None = None) -> pd.Series:
        """P(variables | evidence), indexed by the values of one node or of a list of nodes."""
        if not isinstance(evidence, Mapping | pd.Series | None):
            raise ValueError(f'`evidence` must look like {{"Sex": "male"}}, but is {evidence!r}.')
        wanted = [
            self._variable(name) for name in ([variables] if isinstance(variables, Hashable) else variables)
        ]
        names, codes = [variable.name for variable in wanted], {}
        for name, value in ({} if evidence is None else evidence).items():
            variable = self._variable(name)
            codes[name] = variable.encode(pd.Series([value], name=name))
            if codes[name][0] == MISSING and not pd.isna(value):
                raise ValueError(f"{name!r} has no value {value!r}. It takes {variable.index.tolist()}.")
        if not names or len({*names, *codes}) < len(names) + len(codes):
            raise ValueError(f"Ask for distinct nodes that are not in the evidence, but got {variables!r}.")
        posterior = self._posterior(self._query(names, codes, 1))
        return pd.Series(posterior.ravel(), _index(wanted), name="probability")

    def table(self, node: Hashable) -> pd.DataFrame:
        """P(node | parents), with a row for each combination of the parents' values."""
        values = self._variable(node).index
        rows = _index([self._variable(parent) for parent in self.parents_[node]])
        return pd.DataFrame(self.tables_[node].reshape(-1, len(values)), rows, values)

    @property
    def unused_columns_(self) -> list[Hashable]:
        """The columns of training that are not nodes."""
        check_is_fitted(self)
        return [name for name in self._columns if name not in self.parents_]

    @property
    def wires_(self) -> dict[Hashable, list[int]]:
        """The wires of each node in `qnode`. They spell the position of its value, highest bit first."""
        registers = self.joint_query().circuit.registers
        return dict(zip(self.parents_, map(list, registers), strict=True))

    def qnode(self, measure: Callable[..., Any] = qml.probs) -> Any:
        """The whole network as a QNode without arguments. `measure` may be `qml.sample` or `qml.counts`."""
        whole_network = self.joint_query()
        check_width(whole_network.circuit, "The whole network")
        return self._bound(whole_network.circuit, whole_network.angles, measure)

    def draw(self, *, max_length: int = 100) -> str:
        """The circuit of `qnode` as text, under a line that names the wires."""
        legend = ", ".join(f"{node}: {wires}" for node, wires in self.wires_.items())
        whole_network = self.joint_query()  # Of any width, since a drawing simulates nothing.
        qnode = self._bound(whole_network.circuit, whole_network.angles, qml.probs)
        return f"Wires: {legend}\n{qml.draw(qnode, max_length=max_length, show_matrices=False)()}"

    def _hidden_sizes(self) -> dict[Hashable, int]:
        if self.hidden is not None and not isinstance(self.hidden, Mapping):
            raise ValueError(f'`hidden` must look like {{"norm": 2}}, but is {self.hidden!r}.')
        sizes = {name: whole(f"hidden[{name!r}]", size, 2) for name, size in (self.hidden or {}).items()}
        for name, size in sizes.items():
            if name not in self.parents_:
                raise ValueError(f"In `hidden`: {unknown('node', name, map(str, self.parents_))}")
            if name in self._columns or name == self.target:
                raise ValueError(f"{name!r} is in `hidden`, so it cannot also be a column or the target.")
            check_tables(NetworkCircuit((size,), ((),)), [name])
        return sizes

    def _find_target(self, known: list[Hashable], *, has_labels: bool) -> Hashable:
        target, free = self.target, [node for node in self.parents_ if node not in known]
        if target is not None and target not in list(self.parents_):
            raise ValueError(f"In `target`: {unknown('node', target, map(str, self.parents_))}")
        if has_labels and target is None and len(free) == 1:
            target = free[0]
        if strays := [node for node in free if node != target or not has_labels]:
            hints = " ".join(unknown("column", node, map(str, self._columns)) for node in strays)
            cause = "" if has_labels else "A label node requires y to be passed, but the target y is None. "
            raise ValueError(
                f"`edges` has nodes that are not columns. {hints} {cause}"
                "Name the label's node in `target`, and nodes that are never observed in `hidden`."
            )
        if has_labels and target is None:
            raise ValueError("No node is left for `y`. Add an edge to its node, or name that in `target`.")
        return target

    def _variable(self, name: Hashable) -> Variable:
        check_is_fitted(self)
        if name not in self.parents_:
            raise ValueError(unknown("node", name, map(str, self.parents_)))
        return self.variables_[list(self.parents_).index(name)]

    def _circuit(self, nodes: Sequence[Hashable]) -> NetworkCircuit:
        position = {node: place for place, node in enumerate(nodes)}
        return NetworkCircuit(
            tuple(len(variable.index) for variable in self.variables_ if variable.name in position),
            tuple(tuple(position[parent] for parent in self.parents_[node]) for node in nodes),
        )

    def _learn(self, codes: NDArray, weight: NDArray) -> Climb:
        n_init, max_iter = whole("n_init", self.n_init), whole("max_iter", self.max_iter)
        tol, circuit = not_negative("tol", self.tol), self._circuit(list(self.parents_))
        check_tables(circuit, list(self.parents_))
        if self.target_ is not None:
            check_width(circuit, f"Predicting {self.target_!r}")
        families = [[*parents, child] for child, parents in enumerate(circuit.parents)]
        counts = [np.zeros([circuit.sizes[member] for member in family]) for family in families]
        for table, family in zip(counts, families, strict=True):
            whole_rows = (codes[:, family] != MISSING).all(axis=1)
            np.add.at(table, tuple(codes[:, family][whole_rows].T), weight[whole_rows])
        if (codes != MISSING).all():
            return Climb(counts, [float(sum(xlogy(c, conditional(c, 0.0)).sum() for c in counts))], True)

        check_width(circuit, "Learning with missing values or hidden nodes")
        run, evidence, random = CircuitRunner(), Evidence(codes), np.random.default_rng(self._seed)

        def joint_of(tables: list[NDArray]) -> NDArray:
            return circuit.joint(run(circuit, circuit.angles(tables)[None], self.device)[0])

        def start() -> list[NDArray]:
            # The values of a hidden node are alike until chance sets them apart.
            noise = [random.exponential(size=c.shape) if self.hidden else 1.0 for c in counts]
            return [conditional(c + extra, 0.0) for c, extra in zip(counts, noise, strict=True)]

        climbs = (
            maximise(joint_of, start(), families, evidence, weight, max_iter, tol)
            for _ in range(n_init if self.hidden else 1)
        )
        best = max(climbs, key=lambda climb: climb.log_likelihoods[-1])
        if not best.converged:
            message = f"The log-likelihood was still rising after {max_iter} iterations. Raise `max_iter`."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return best

    def _query(self, wanted: list[Hashable], codes: dict[Hashable, NDArray], n_rows: int) -> Query:
        observed = [name for name, column in codes.items() if (column != MISSING).any()]
        nodes = with_ancestors(self.parents_, [*wanted, *observed])
        return Query(
            self._circuit(nodes),
            [self.tables_[node] for node in nodes],
            np.column_stack([codes.get(node, np.full(n_rows, MISSING)) for node in nodes]),
            [nodes.index(name) for name in wanted],
        )

    def _posterior(self, query: Query) -> NDArray:
        with seeded(self._seed):
            return query.posterior(self._run, self.device, self.backend, self.shots)


def _index(variables: Sequence[Variable]) -> pd.Index | None:
    if len(variables) > 1:
        return pd.MultiIndex.from_product([variable.index for variable in variables])
    return variables[0].index if variables else None
