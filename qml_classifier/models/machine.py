"""Support vector machines as plain arrays: scikit-learn solves for them, and our own code applies them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, logsumexp
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import gen_batches

_FOLDS = 5
_ENOUGH_HELD_OUT = 2000  # Rows, to fit the one number of the calibration.
# Of one fold. Each row has one for each pair of classes, so many classes hold out fewer rows.
_MOST_MARGINS = 2**21
_MOST_LIBLINEAR_ROWS = 5000
_HESSIAN_ROWS = 2048  # In one product.
_LOG_SHARPNESS = (-3.0, 4.0)


@dataclass(frozen=True)
class Machine:
    """One affine function for each pair of classes `i < j`, which is positive for class `j`.

    Attributes:
        weights: Shape `(inputs, pairs)`, with pairs in the order of `itertools.combinations`.
        intercepts: Shape `(pairs,)`.
    """

    weights: NDArray
    intercepts: NDArray


Margins = Callable[[NDArray | slice], NDArray]
Solver = Callable[[NDArray], tuple[Machine, Margins]]
"""From the rows to train on to a machine, and a function that gives its margins on any of the rows."""


def class_shares(svc: SVC) -> tuple[list[tuple[slice, NDArray, NDArray]], NDArray]:
    """A fitted SVC as the weights of a `Machine` that are not zero, and its intercepts.

    Each class has its support vectors, the pairs that it is in, and weights of shape `(vectors, those pairs)`.
    """
    first, second = np.triu_indices(len(svc.classes_), 1)
    sign = 1 if len(first) == 1 else -1  # libsvm favours class i, which scikit-learn turns round for two.
    weights = sign * svc.dual_coef_.T  # A column for each class but the vector's own.
    shares = [
        (slice(start, end), np.flatnonzero((first == own) | (second == own)), weights[start:end])
        for own, (start, end) in enumerate(pairwise([0, *np.cumsum(svc.n_support_)]))
    ]
    return shares, sign * svc.intercept_


def kernel_solver(gram: NDArray, y: NDArray, weight: NDArray, C: float) -> Solver:
    """The SVC of a Gram matrix. Its inputs are the kernel values with every row."""

    def solve(rows: NDArray) -> tuple[Machine, Margins]:
        part = gram if len(rows) == len(gram) else gram[np.ix_(rows, rows)]
        svc = SVC(C=C, kernel="precomputed").fit(part, y[rows], weight[rows])
        shares, intercepts = class_shares(svc)
        weights = np.zeros((len(gram), len(intercepts)))
        for vectors, pairs, share in shares:
            weights[np.ix_(rows[svc.support_[vectors]], pairs)] = share
        return Machine(weights, intercepts), lambda others: gram[others] @ weights + intercepts

    return solve


def linear_solver(features: NDArray, y: NDArray, weight: NDArray, C: float) -> Solver:
    """Linear machines with the squared hinge loss, whose time grows in proportion to the rows."""
    pairs = list(combinations(range(y.max() + 1), 2))
    latest = np.zeros((len(pairs), features.shape[1] + 1))  # A start near the solution saves steps.

    def solve(rows: NDArray) -> tuple[Machine, Margins]:
        for pair, solution in zip(pairs, latest, strict=True):
            members = rows[np.isin(y[rows], pair)]
            solution[:] = _linear_machine(
                features[members], y[members] == pair[1], weight[members], C, solution
            )
        machine = Machine(latest[:, :-1].T.copy(), latest[:, -1].copy())
        return machine, lambda others: features[others] @ machine.weights + machine.intercepts

    return solve


def _linear_machine(x: NDArray, is_second: NDArray, weight: NDArray, C: float, start: NDArray) -> NDArray:
    """The weights and then the intercept of `LinearSVC`.

    On many rows liblinear's conjugate gradients take minutes, so there its objective gets exact Newton steps.
    """
    if len(x) <= _MOST_LIBLINEAR_ROWS:
        svc = LinearSVC(C=C, dual=False, random_state=0).fit(x, is_second, weight)
        return np.append(svc.coef_, svc.intercept_)
    loss = _SquaredHinge(x, np.where(is_second, 1.0, -1.0), 2 * C * weight)
    # The penalty makes the gradient a bound on the distance to the solution.
    options = {"gtol": 1e-4, "initial_trust_radius": 1e3, "max_trust_radius": 1e9}
    return minimize(loss, start, jac=True, hess=loss.hessian, method="trust-exact", options=options).x


class _SquaredHinge:
    r"""$(\|w\|^2 + \sum_i c_i \max(0, 1 - s_i w \cdot (x_i, 1))^2) / 2$, for `signs` $s$ and `costs` $c$."""

    def __init__(self, x: NDArray, signs: NDArray, costs: NDArray) -> None:
        self._x, self._signs, self._costs = x, signs, costs
        self._at, self._slack = np.zeros(x.shape[1] + 1), np.ones(len(x))
        self._inside, self._hessian = np.zeros(len(x), dtype=bool), np.eye(x.shape[1] + 1)

    def __call__(self, w: NDArray) -> tuple[float, NDArray]:
        """The value and the gradient."""
        slack = self._slack_at(w)
        pull = self._costs * self._signs * slack
        return (w @ w + self._costs @ slack**2) / 2, w - np.append(pull @ self._x, pull.sum())

    def hessian(self, w: NDArray) -> NDArray:
        """A sum over the rows inside the margin. Few cross it in a step, so only their terms are changed."""
        inside = self._slack_at(w) > 0
        changes = [(1, inside & ~self._inside), (-1, self._inside & ~inside)]
        if np.count_nonzero(inside != self._inside) > np.count_nonzero(inside):
            self._hessian, changes = np.eye(len(w)), [(1, inside)]
        for sign, changed in changes:
            rows = np.flatnonzero(changed)
            for part in gen_batches(len(rows), _HESSIAN_ROWS) if len(rows) else ():
                terms = np.column_stack([self._x[rows[part]], np.ones(len(rows[part]))])
                terms *= np.sqrt(self._costs[rows[part], None])
                self._hessian += sign * (terms.T @ terms)
        self._inside = inside
        return self._hessian.copy()

    def _slack_at(self, w: NDArray) -> NDArray:
        if not np.array_equal(w, self._at):
            self._at, self._slack = w.copy(), (1 - self._signs * (self._x @ w[:-1] + w[-1])).clip(min=0)
        return self._slack


def class_logits(margins: NDArray, n_classes: int) -> NDArray:
    r"""Join log-odds $m_{ij}$ of shape `(rows, pairs)` into logits of shape `(rows, classes)`.

    The logit of class $i$ is $-\log(1 + \sum_{j \ne i} e^{m_{ij}})$, with $m_{ji} = -m_{ij}$. If the log-odds
    all come from one distribution, this is its logarithm.
    """
    first, second = np.triu_indices(n_classes, 1)
    against = np.zeros((len(margins), n_classes, n_classes))
    against[:, first, second], against[:, second, first] = margins, -margins
    return -logsumexp(against, axis=2)


def fit_sharpness(solve: Solver, y: NDArray, weight: NDArray, random: np.random.RandomState) -> float:
    """The factor that turns margins into log-odds, by the likelihood of held-out rows.

    It has no offset, so it leaves each pair's boundary where the machine put it.
    """
    counts, order = np.bincount(y), random.permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    order = order[counts[y[order]] > 1]  # The only row of a class is needed in every fold.
    held, margins, most = [], [], max(_MOST_MARGINS // math.comb(len(counts), 2), 2 * len(counts))
    for fold in range(min(_FOLDS, len(order))):
        held.append(order[fold :: _FOLDS * math.ceil(len(order) / _FOLDS / most)])
        margins.append(solve(np.setdiff1d(np.arange(len(y)), held[-1]))[1](held[-1]))
        if sum(map(len, held)) >= min(_ENOUGH_HELD_OUT, most // 2):
            break
    if not held:
        return 1.0
    rows, margin = np.concatenate(held), np.concatenate(margins)
    # As in Platt's scaling, targets stop short of certainty, which keeps the factor finite on separable rows.
    doubt = 1 / (len(rows) + len(counts))
    targets = doubt + (1 - doubt * len(counts)) * np.eye(len(counts))[y[rows]]

    def loss(log_sharpness: float) -> float:
        log_p = log_softmax(class_logits(np.exp(log_sharpness) * margin, len(counts)), axis=1)
        return -np.average((targets * log_p).sum(axis=1), weights=weight[rows])

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_SHARPNESS, method="bounded").x))
