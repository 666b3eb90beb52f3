"""Conditions a joint distribution on partly observed rows, and learns a network's tables from them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qml_classifier.data.variables import MISSING
from qml_classifier.models.bayes_base import conditional


class Evidence:
    """Distinct rows of codes, shape `(rows, variables)`, grouped by the variables that they observe.

    Attributes:
        inverse: The distinct row that each given row equals.
    """

    def __init__(self, codes: NDArray) -> None:
        # A query has at most 24 qubits, so a row fits one number. Sorting whole rows takes ten times as long.
        shifted = codes - MISSING
        numbers = np.ravel_multi_index(tuple(shifted.T), shifted.max(axis=0) + 1)
        _, first, self.inverse = np.unique(numbers, return_index=True, return_inverse=True)
        distinct = codes[first]
        self.n_rows = len(distinct)
        patterns, which, sizes = np.unique(
            distinct != MISSING, axis=0, return_inverse=True, return_counts=True
        )
        self._groups: list[tuple[NDArray, NDArray, Any]] = []
        for seen, rows in zip(patterns, np.split(which.argsort(), sizes.cumsum()[:-1]), strict=True):
            # With the observed axes first, `index` picks a block for each row, even if nothing is observed.
            index = tuple(distinct[rows][:, seen].T) or None
            self._groups.append((rows, np.argsort(~seen, kind="stable"), index))

    def weights(self, joint: NDArray, wanted: Sequence[int]) -> NDArray:
        """P(wanted, row), shape `(distinct rows, *sizes of wanted)`. No row may observe a wanted variable."""
        result = np.empty((self.n_rows, *(joint.shape[axis] for axis in wanted)))
        for rows, order, index in self._groups:
            blocks = joint.transpose(order)[index]
            result[rows] = marginal(blocks, [0, *(_axis(order, v, blocks.ndim) for v in wanted)])
        return result

    def expected(self, joint: NDArray, weight: NDArray) -> tuple[NDArray, float]:
        """The expected count of every cell of `joint`, and the log-likelihood, for these row weights."""
        counts, total = np.zeros(joint.shape), 0.0
        for rows, order, index in self._groups:
            blocks = joint.transpose(order)[index]
            chance = blocks.sum(axis=tuple(range(1, blocks.ndim)), keepdims=True)
            counts.transpose(order)[index] += blocks * (weight[rows].reshape(chance.shape) / chance)
            total += weight[rows] @ np.log(chance.ravel())
        return counts, float(total)


def _axis(order: NDArray, variable: int, n_axes: int) -> int:
    """Where an unobserved variable lies in a group's blocks, which end with the unobserved axes."""
    return order.tolist().index(variable) - len(order) + n_axes


def marginal(array: NDArray, axes: Sequence[int]) -> NDArray:
    """The sum over all other axes, with `axes` in the order given."""
    result: NDArray = np.einsum(array, range(array.ndim), axes)
    return result


class Climb(NamedTuple):
    """One run of expectation-maximisation: each family's expected counts, and every log-likelihood."""

    counts: list[NDArray]
    log_likelihoods: list[float]
    converged: bool


def maximise(
    joint_of: Callable[[list[NDArray]], NDArray],
    tables: list[NDArray],
    families: Sequence[Sequence[int]],
    evidence: Evidence,
    weight: NDArray,
    max_iter: int,
    tol: float,
) -> Climb:
    """Alternate expected counts and their tables, until the log-likelihood of a row gains under `tol`.

    The tables are not smoothed here, so the log-likelihood itself never falls.
    """
    weight = np.bincount(evidence.inverse, weight)
    history: list[float] = []
    for _ in range(max_iter):
        expected, log_likelihood = evidence.expected(joint_of(tables), weight)
        counts = [marginal(expected, family) for family in families]
        history.append(log_likelihood)
        if len(history) > 1 and history[-1] - history[-2] < tol * weight.sum():
            return Climb(counts, history, True)
        tables = [conditional(each, 0.0) for each in counts]
    return Climb(counts, history, False)
