"""Functions of a few wires' bits, applied to arrays over all basis states without building them in full.

An array over basis states has shape `(2**n_wires, lanes)`. Phases, parities and marginals all come down
to summing it onto a few wires, or to spreading a small table back over it.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qml_classifier.engine.program import Array, Controls, Measure, Wires

_WIDTHS = (2, 4, 6, 8, 12)
_TABLE_COST = 8
"""The work for one entry of a table, in passes over one amplitude."""
_WINDOW_COST = 2**15
"""The calls for one window, likewise."""
_MANY_USES, _MOST_REUSED = 16, 2**13
"""How often a table for all rows is expected to serve, if it has few enough entries to be kept."""
_MIN_STRETCH = 128
"""NumPy is slow when its innermost loop is shorter."""
_FEW_LANES = 4
"""Up to this many, one matrix product over all lanes beats a stack of narrow ones."""
_PRODUCT_COST, _SIGN_COST, _CALLS_COST = 5, 8, 2**17
"""In multiplications: to pass an entry through a matrix product, to hold a sign, and to make a few more calls."""


class Window:
    """Some of `n_wires` wires, in ascending order."""

    def __init__(self, n_wires: int, wires: Sequence[int]) -> None:
        self.wires = tuple(sorted(wires))
        blocks = [
            (inside, 2 ** len(list(same)))
            for inside, same in itertools.groupby(range(n_wires), wires.__contains__)
        ]
        self._shape = (*(size for _, size in blocks), -1)
        self._table_shape = (*(size if inside else 1 for inside, size in blocks), -1)
        self._others = tuple(axis for axis, (inside, _) in enumerate(blocks) if not inside)
        self.size = 2 ** len(self.wires)

    def gather(self, values: Array) -> Array:
        """Sum over the other wires, to `(size, lanes)`."""
        if not self._others:
            return values
        return np.add.reduce(values.reshape(self._shape), self._others).reshape(self.size, -1)

    def multiply(self, values: Array, table: Array, out: Array) -> None:
        """Set `out` to `values` times `table`, which has shape `(size, lanes)` or `(size, 1)`."""
        if not self._others:
            np.multiply(values, table, out)
            return
        np.multiply(values.reshape(self._shape), table.reshape(self._table_shape), out.reshape(self._shape))

    def bit(self, wire: int) -> Array:
        return np.arange(self.size) >> (len(self.wires) - 1 - self.wires.index(wire)) & 1

    def outcomes(self, wires: Wires) -> Array:
        """The number that the bits of `wires` spell, in that order."""
        outcomes = np.zeros(self.size, np.intp)
        for wire in wires:
            outcomes = 2 * outcomes + self.bit(wire)
        return outcomes

    def signs(self, wires: Wires, controls: Controls = ()) -> Array:
        """The diagonal of Z on each of `wires`, with zeros where the controls do not hold."""
        signs = np.ones(self.size)
        for wire in wires:
            signs *= 1 - 2 * self.bit(wire)
        for wire, value in controls:
            signs *= self.bit(wire) == value
        return signs


def cover(
    n_wires: int, lanes: int, supports: Sequence[Wires], is_reused: bool
) -> list[tuple[Window, list[int]]]:
    """Group sets of wires into the windows that cost least, each with the positions of its sets.

    A table that `is_reused` serves all rows, so it may be larger.
    """

    def pack(width: int) -> list[tuple[set[int], list[int]]]:
        groups: list[tuple[set[int], list[int]]] = []
        for position, support in enumerate(supports):
            group = next((group for group in groups if len(group[0].union(support) - low) <= width), None)
            if group is None:
                groups.append(group := (set(), []))
            group[0].update(support)
            group[1].append(position)
        return groups

    def cost(groups: list[tuple[set[int], list[int]]]) -> float:
        sizes = [2 ** len(wires | low) for wires, _ in groups]
        built = sum(size / _MANY_USES if is_reused and size <= _MOST_REUSED else size for size in sizes)
        return len(groups) * (2**n_wires + _WINDOW_COST / lanes) + _TABLE_COST * built

    low = {wire for wire in range(n_wires) if 2 ** (n_wires - wire) * lanes <= _MIN_STRETCH}
    groups = min(map(pack, _WIDTHS), key=cost)
    return [(Window(n_wires, sorted(wires | low)), positions) for wires, positions in groups]


class Parity(NamedTuple):
    """`scale` times the `Window.signs` of `wires` and `controls`, as one term of the sum in `column`."""

    column: int
    wires: Wires
    controls: Controls = ()
    scale: float = 1.0


class Parities:
    """The linear map from an array over basis states to sums of parities, and its transpose.

    Each parity is a sign of the upper wires times a sign of the lower ones. Many share one of the two, so two
    thin matrix products give them all.

    Attributes:
        columns: The column of each sum.
    """

    def __init__(self, n_wires: int, lanes: int, parities: Sequence[Parity], dtype: np.dtype) -> None:
        columns = _numbered([parity.column for parity in parities])
        self.columns = np.array(list(columns))
        split = min(range(n_wires), key=lambda split: _cost(n_wires, lanes, parities, split), default=0)
        uppers, lowers = _halves(parities, split)
        upper, lower = _numbered(uppers), _numbered(lowers)
        self._upper, self._lower = (
            np.array([Window(n_wires, wires).signs(*half) for half in halves], dtype)
            for wires, halves in ((range(split), upper), (range(split, n_wires), lower))
        )
        places = [upper[high] * len(lower) + lower[low] for high, low in zip(uppers, lowers, strict=True)]
        picked = _numbered(places)
        self._picked, self._is_split = np.array(list(picked)), split > 0
        self._lanes = lanes
        self._sums: Array | None = None
        if not len(columns) == len(picked) == len(parities) or any(one.scale != 1 for one in parities):
            self._sums = np.zeros((len(columns), len(picked)), dtype)
            for parity, place in zip(parities, places, strict=True):
                self._sums[columns[parity.column], picked[place]] += parity.scale
            if not split:
                self._lower = self._sums @ self._lower

    @functools.cached_property
    def _by_lane(self) -> Array:
        """The lower signs for wires and lanes together."""
        return np.kron(self._lower, np.eye(self._lanes, dtype=self._lower.dtype))

    def read(self, values: Array) -> Array:
        """From `(2**n_wires, lanes)` to `(len(columns), lanes)`."""
        if not self._is_split:
            return self._lower.dot(values)
        upper, lanes = self._upper, values.shape[1]
        halfway = upper.dot(values.reshape(upper.shape[1], -1)).reshape(len(upper), -1, lanes)
        if lanes == self._lanes <= _FEW_LANES:
            terms = halfway.reshape(len(upper), -1).dot(self._by_lane.T)
        else:
            terms = self._lower @ halfway
        terms = terms.reshape(-1, lanes).take(self._picked, 0)
        return terms if self._sums is None else self._sums.dot(terms)

    def spread(self, weights: Array, out: Array) -> None:
        """The transpose of `read`, into the C-contiguous `out`."""
        if not self._is_split:
            self._lower.T.dot(weights, out)
            return
        upper, lanes = self._upper, weights.shape[1]
        terms = np.zeros((len(upper) * len(self._lower), lanes), weights.dtype)
        terms[self._picked] = weights if self._sums is None else self._sums.T.dot(weights)
        outer = np.multiply if len(self._lower) == 1 else np.matmul  # `matmul` is slow on a single term.
        halfway = outer(self._lower.T, terms.reshape(len(upper), -1, lanes))
        upper.T.dot(halfway.reshape(len(upper), -1), out.reshape(upper.shape[1], -1))


def _numbered[Key](keys: Sequence[Key]) -> dict[Key, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


def _halves(parities: Sequence[Parity], split: int) -> list[list[tuple[Wires, Controls]]]:
    """Each parity's wires and controls before the wire `split`, and those from it on."""
    return [
        [
            (
                tuple(sorted(wire for wire in one.wires if (wire < split) == is_upper)),
                tuple(sorted(control for control in one.controls if (control[0] < split) == is_upper)),
            )
            for one in parities
        ]
        for is_upper in (True, False)
    ]


def _cost(n_wires: int, lanes: int, parities: Sequence[Parity], split: int) -> float:
    """The work of `Parities.read`, in multiplications."""
    n_upper, n_lower = (len(set(halves)) for halves in _halves(parities, split))
    size, n_below = lanes << n_wires, 2 ** (n_wires - split)
    lower = (n_lower + _PRODUCT_COST) * n_upper * lanes * n_below + _SIGN_COST * n_lower * n_below
    upper = (n_upper + _PRODUCT_COST) * size + _SIGN_COST * (n_upper << split) + _CALLS_COST
    return lower + upper * (split > 0)


class Reader:
    """The linear map from probabilities to the columns of one `Measure`."""

    def __init__(self, n_wires: int, lanes: int, measure: Measure, dtype: np.dtype) -> None:
        parities = [Parity(column, wires) for column, wires in measure.parities]
        self._parities = Parities(n_wires, lanes, parities, dtype) if parities else None
        self._marginals: list[tuple[Window, Array]] = []
        for start, wires in measure.marginals:
            window = Window(n_wires, wires)
            self._marginals.append((window, start + window.outcomes(wires)))

    def read(self, probabilities: Array, columns: Array) -> None:
        """Fill this measurement's part of `columns`, which has shape `(n_columns, lanes)`."""
        if self._parities:
            columns[self._parities.columns] = self._parities.read(probabilities)
        for window, places in self._marginals:
            columns[places] = window.gather(probabilities)

    def weigh(self, values: Array, cotangent: Array, out: Array, add: bool) -> None:
        """Set `out` to `values` times the cotangent of the probabilities, or `add` that to it."""
        if self._parities:
            product = np.empty_like(out) if add else out
            self._parities.spread(cotangent.take(self._parities.columns, 0), product)
            product *= values
            if add:
                out += product
            add = True
        for window, places in self._marginals:
            product = np.empty_like(out) if add else out
            window.multiply(values, cotangent.take(places, 0), product)
            if add:
                out += product
            add = True
