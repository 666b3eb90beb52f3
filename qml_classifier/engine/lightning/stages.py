"""The stages that apply gates by lightning's kernels, or a block of them as one matrix."""

from collections.abc import Sequence
from typing import Any

from qml_classifier.engine.fusion import Run
from qml_classifier.engine.lightning.bindings import (
    SWAP,
    Apply,
    Register,
    constant_gate,
    controlled_pauli,
    matrix_gate,
)
from qml_classifier.engine.lightning.blocks import Block
from qml_classifier.engine.lightning.crosses import Cross, LayerCrosses, joint
from qml_classifier.engine.lightning.products import BlockMatrix
from qml_classifier.engine.lightning.tile import Layout, Tile, Undo
from qml_classifier.engine.program import Angle, Fixed

_FEW_ENTRIES = 2**11
"""Up to this many multiplications, lightning's general kernel applies a block sooner than BLAS does."""


class Constants:
    """Gates without angles, in order."""

    def __init__(self, layout: Layout, gates: Sequence[Run | Fixed]) -> None:
        self.angles: list[Angle] = []
        self._calls: list[tuple[Apply, Any]] = []
        for gate in gates:
            if isinstance(gate, Run) and gate.controls and (axis := gate.pauli()):
                self._calls.append(
                    (controlled_pauli(axis, gate.wires, gate.controls, False, layout.complex), [])
                )
            else:
                matrix = gate.first if isinstance(gate, Run) else gate.matrix
                self._calls.append(constant_gate(matrix, gate.wires, gate.controls, layout.complex))

    def forward(self, tile: Tile) -> None:
        vector = tile.ket.vector
        for apply, value in self._calls:
            apply(vector, value, False)

    def backward(self, tile: Tile, wanted: bool, undo: Undo) -> None:
        for register in undo:
            vector = register.vector
            for apply, value in reversed(self._calls):
                apply(vector, value, True)


class Layer:
    """Uncontrolled runs on different wires, in ascending order. Their matrices are numbered from `start`."""

    def __init__(self, layout: Layout, runs: Sequence[Run], start: int) -> None:
        self.angles = [layout.program.angles[turn.slot] for run in runs for turn in run.turns]
        self._calls = [(matrix_gate(run.wires, (), layout.complex), start + i) for i, run in enumerate(runs)]
        self._crosses = LayerCrosses(layout, runs, start)

    def forward(self, tile: Tile) -> None:
        vector = tile.ket.vector
        for apply, index in self._calls:
            apply(vector, tile.matrices[index], False)

    def backward(self, tile: Tile, wanted: bool, undo: Undo) -> None:
        if wanted:
            self._crosses.read(tile.ket.pull(), tile.bra, tile.crosses)
        for register in undo:
            vector = register.vector
            for apply, index in self._calls:
                apply(vector, tile.matrices[index], True)


class ControlledRun:
    """One controlled run, whose matrix has the number `index`."""

    def __init__(self, layout: Layout, run: Run, index: int) -> None:
        self.angles = [layout.program.angles[turn.slot] for turn in run.turns]
        self._index, self._axis = index, run.pauli()
        if self._axis:
            self._apply = controlled_pauli(self._axis, run.wires, run.controls, True, layout.complex)
        else:
            self._apply = matrix_gate(run.wires, run.controls, layout.complex)
        self._cross = Cross(layout, run, index)

    def forward(self, tile: Tile) -> None:
        self._apply(tile.ket.vector, self._value(tile), False)

    def backward(self, tile: Tile, wanted: bool, undo: Undo) -> None:
        if wanted:
            self._cross.read(tile.ket.pull(), tile.bra.pull(), tile.crosses)
        value = self._value(tile)
        for register in undo:
            self._apply(register.vector, value, True)

    def _value(self, tile: Tile) -> Any:
        if not self._axis:
            return tile.matrices[self._index]
        angle = self.angles[0]
        return [angle.scale * (tile.rows if angle.per_row else tile.shared).item(angle.column)]


class Product:
    """A block, whose `matrix` has the number `index`. Its wires are side by side while that is applied."""

    def __init__(self, layout: Layout, block: Block, matrix: BlockMatrix, index: int) -> None:
        self.angles, self._matrix, self._index = matrix.angles, matrix, index
        self._swaps = [constant_gate(SWAP, pair, (), layout.complex) for pair in block.swaps]
        size = 2 ** len(block.wires)
        self._shape = (2**block.top, size, (layout.lanes << layout.program.n_wires - block.top) // size)
        self._kernel: Apply | None = None
        if size * layout.lanes << layout.program.n_wires <= _FEW_ENTRIES:
            places = range(block.top, block.top + len(block.wires))
            self._kernel = matrix_gate(tuple(places), (), layout.complex)

    def forward(self, tile: Tile) -> None:
        ket, inverse = tile.ket, tile.products[self._index][0]
        self._swap(ket)
        if self._kernel:
            self._kernel(ket.vector, inverse, True)
        else:
            ket.load(inverse.conj().T @ ket.pull().reshape(self._shape))
        self._swap(ket)

    def backward(self, tile: Tile, wanted: bool, undo: Undo) -> None:
        products, ket, bra = tile.products[self._index], tile.ket, tile.bra
        for register in (ket, bra) if wanted else undo:
            self._swap(register)
        if wanted:
            cross = joint(ket.pull(), bra.pull().conj(), self._shape)
            self._matrix.add_gradient(products, cross, tile.d_shared)
        for register in undo:
            if self._kernel:
                self._kernel(register.vector, products[0], False)
            else:
                register.load(products[0] @ register.pull().reshape(self._shape))
            self._swap(register)

    def _swap(self, register: Register) -> None:
        for apply, value in self._swaps:
            apply(register.vector, value, False)
