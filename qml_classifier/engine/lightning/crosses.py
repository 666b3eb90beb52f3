"""Reads the cross matrices of runs (see `matrices`) from the ket and the bra."""

import functools
from collections.abc import Sequence

import numpy as np

from qml_classifier.engine.fusion import Run
from qml_classifier.engine.lightning import costs
from qml_classifier.engine.lightning.bindings import Register
from qml_classifier.engine.lightning.tile import Layout
from qml_classifier.engine.program import Array, touched

_CROSS_BITS = 3
"""Wires whose cross matrices come from one matrix product."""
_LOW_BITS = 4
"""Among the lowest bits of the register, stretches are too short for many small matrix products."""
_TOLERANCE = 1e-14


class Cross:
    """The cross matrix of the run with the number `index`, by dot products."""

    def __init__(self, layout: Layout, run: Run, index: int) -> None:
        # Give each touched wire an axis and fix the controls. Then put the target first and the longest
        # contiguous stretch last, or the longest of all if that one is short.
        wires, values = sorted(touched(run)), dict(run.controls)
        gaps = [2 ** int(gap - 1) for gap in np.diff([-1, *wires])]
        sizes = [*gaps, layout.lanes << layout.program.n_wires - 1 - wires[-1]]
        self._shape = (*(size for gap in gaps for size in (gap, 2)), sizes[-1])
        self._pick = tuple(
            i for w in wires for i in (slice(None), int(values[w]) if w in values else slice(None))
        )
        target = wires.index(run.wires[0]) + 1
        sizes.insert(target, 0)
        along = len(sizes) - 1 if sizes[-1] >= 2**_LOW_BITS else int(np.argmax(sizes))
        self._order = (target, *(axis for axis in range(len(sizes)) if axis not in (target, along)), along)
        # A lone turn's gradient needs only the entries where its generator is not zero.
        is_zero = (np.abs(run.turns[0].axis) < _TOLERANCE) & (len(run.turns) == 1)
        self._flip: slice | None = None
        self._place = slice(4 * index, 4 * index + 4)
        if is_zero[2]:
            self._flip, self._place = slice(None, None, -1), slice(4 * index + 1, 4 * index + 3)
        elif is_zero[:2].all():
            self._flip, self._place = slice(None), slice(4 * index, 4 * index + 4, 3)
        size = layout.lanes << layout.program.n_wires
        self.cost = costs.of_dots(1 if self._flip else 2, self._shape[-1], size)

    def read(self, ket: Array, bra: Array, crosses: Array) -> None:
        ket = ket.reshape(self._shape)[self._pick].transpose(self._order)
        bra = bra.reshape(self._shape)[self._pick].transpose(self._order)
        if self._flip:
            entries = np.vecdot(bra[self._flip], ket).reshape(2, -1)
        else:
            entries = np.vecdot(bra, ket[:, None]).reshape(4, -1)
        np.add.reduce(entries, 1, out=crosses[self._place])


class LayerCrosses:
    """Those of a layer's runs, numbered from `start`. Neighbouring wires share a matrix product where that pays."""

    def __init__(self, layout: Layout, runs: Sequence[Run], start: int) -> None:
        n_bits = layout.program.n_wires + layout.lanes.bit_length() - 1
        low = max(n_bits - _LOW_BITS, 0)
        wires = [run.wires[0] for run in runs]
        self._singles: list[Cross] = []
        self._bands: list[tuple[tuple[int, int, int], Array, slice]] = []
        while wires:  # From the bottom up, since low bands have short stretches and gain most from width.
            bottom = wires[-1]
            reach = _CROSS_BITS + (bottom - wires[0] == _CROSS_BITS)
            inside = [wire for wire in wires if wire >= (low if bottom >= low else bottom + 1 - reach)]
            wires, top = wires[: -len(inside)], inside[0]
            # The product sums over the bits below the band or, for the lowest band, over those above it.
            width = (n_bits if top >= low else bottom + 1) - top
            singles = [Cross(layout, runs[i], start + i) for i in range(len(wires), len(wires) + len(inside))]
            stretch = 2 ** (n_bits - (top + width if top < low else width))
            if sum(single.cost for single in singles) < costs.of_cross(width, stretch, 2**n_bits):
                self._singles += singles
                continue
            shape = 2**top, 2**width, 2 ** (n_bits - top - width)
            trace = _partial_traces(width, tuple(wire - top for wire in inside), layout.complex)
            first = start + len(wires)
            self._bands.append((shape, trace, slice(4 * first, 4 * (first + len(inside)))))

    def read(self, ket: Array, register: Register, crosses: Array) -> None:
        """`register` holds the bra."""
        bra = register.spare() if self._bands else register.pull()
        for single in self._singles:
            single.read(ket, bra, crosses)
        if self._bands:
            np.conjugate(bra, bra)
        for shape, trace, place in self._bands:
            trace.dot(joint(ket, bra, shape).ravel(), crosses[place])


def joint(ket: Array, conjugate_bra: Array, shape: tuple[int, int, int]) -> Array:
    """The cross matrix of the middle axis of `shape`."""
    above, size, below = shape
    if above == 1:
        return ket.reshape(size, below).dot(conjugate_bra.reshape(size, below).T)
    if below == 1:
        return ket.reshape(above, size).T.dot(conjugate_bra.reshape(above, size))
    return np.add.reduce(ket.reshape(shape) @ conjugate_bra.reshape(shape).mT)


@functools.cache
def _partial_traces(n_bits: int, positions: tuple[int, ...], dtype: np.dtype) -> Array:
    """The map from a flattened matrix on `n_bits` bits to the flattened 2x2 matrix of each position."""
    row, column = np.divmod(np.arange(4**n_bits), 2**n_bits)
    maps = []
    for position in positions:
        bit = 1 << (n_bits - 1 - position)
        entry = 2 * (row & bit > 0) + (column & bit > 0)
        maps += [((row ^ column) & ~bit == 0) & (entry == wanted) for wanted in range(4)]
    return np.array(maps, dtype)
