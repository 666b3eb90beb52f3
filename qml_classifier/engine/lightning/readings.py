"""The stages that measure."""

import numpy as np

from qml_classifier.engine.diagonals import Reader
from qml_classifier.engine.lightning.tile import Layout, Tile, Undo
from qml_classifier.engine.program import Angle, Measure


class Reading:
    """A measurement. Backwards, it adds its share to the bra."""

    def __init__(self, layout: Layout, measure: Measure) -> None:
        self.angles: list[Angle] = []
        self._reader = Reader(layout.program.n_wires, 2 * layout.lanes, measure, layout.real)

    def forward(self, tile: Tile) -> None:
        tile.ket.pull()
        self._reader.read(np.square(tile.ket.parts), tile.columns)

    def backward(self, tile: Tile, wanted: bool, undo: Undo) -> None:
        tile.ket.pull()
        if tile.bra_is_set:
            tile.bra.pull()
        self._reader.weigh(tile.ket.parts, tile.columns, tile.bra.parts, add=tile.bra_is_set)
        tile.bra.push()
        tile.bra_is_set = True


class StateReading:
    """The amplitudes themselves, as the program's only measurement."""

    def __init__(self, layout: Layout, measure: Measure) -> None:
        assert measure.state is not None
        self.angles: list[Angle] = []
        self._order = np.arange(2 ** len(measure.state)).reshape((2,) * len(measure.state))
        self._order = self._order.transpose(measure.state).ravel()

    def forward(self, tile: Tile) -> None:
        state = tile.ket.pull()[self._order]
        tile.columns[::2, ::2], tile.columns[1::2, ::2] = state.real, state.imag

    def backward(self, tile: Tile, wanted: bool, undo: Undo) -> None:
        tile.bra.array[self._order] = (tile.columns[::2, ::2] + 1j * tile.columns[1::2, ::2]) / 2
        tile.bra.push()
