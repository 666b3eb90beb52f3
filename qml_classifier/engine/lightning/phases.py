"""The stage that applies diagonal rotations, whose angles may differ by row, as tables of phases."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qml_classifier.engine.diagonals import Parities, Parity, Window, cover
from qml_classifier.engine.lightning.tile import KEPT_SHARE, Layout, Tile, Undo
from qml_classifier.engine.program import Array, Rotation, touched
from qml_classifier.engine.trigonometry import cos_sin


class _Form:
    """Parities whose columns count from 0, and for each window the exponents of its phases."""

    def __init__(self, layout: Layout, parities: Sequence[Parity], per_row: bool) -> None:
        n_wires = layout.program.n_wires
        self.parities = Parities(n_wires, 2 * layout.lanes, parities, layout.real)
        self.windows: list[tuple[Window, Parities]] = []
        for window, members in cover(n_wires, layout.lanes, list(map(touched, parities)), not per_row):
            place = window.wires.index
            terms = [
                Parity(
                    column, tuple(map(place, wires)), tuple((place(w), v) for w, v in controls), -scale / 2
                )
                for column, wires, controls, scale in map(parities.__getitem__, members)
            ]
            self.windows.append((window, Parities(len(window.wires), layout.lanes, terms, layout.real)))


class _Part(NamedTuple):
    """One table. `keys` name it and its inverse, and are equal where tables are."""

    window: Window
    per_row: bool
    columns: Array
    exponents: Parities
    keys: list[tuple[Window, bytes, bool]]


class Phases:
    """Diagonal rotations. One product of the bra and the ket gives all their gradients."""

    def __init__(self, layout: Layout, gates: Sequence[Rotation]) -> None:
        self.angles = [layout.program.angles[gate.slot] for gate in gates]
        self._dtype = layout.complex
        self._uses = layout.built.setdefault(_Part, Counter())
        self._parts: list[_Part] = []
        self._gradients: list[tuple[Parities, bool, Array]] = []
        for per_row in True, False:
            chosen = [(g, a) for g, a in zip(gates, self.angles, strict=True) if a.per_row == per_row]
            if not chosen:
                continue
            numbers = list(dict.fromkeys(angle.column for _, angle in chosen))
            parities = tuple(Parity(numbers.index(a.column), g.wires, g.controls, a.scale) for g, a in chosen)
            if (parities, per_row) not in layout.built:
                layout.built[parities, per_row] = _Form(layout, parities, per_row)
            form, columns = layout.built[parities, per_row], np.array(numbers)
            self._gradients.append((form.parities, per_row, columns))
            for window, exponents in form.windows:
                own = columns[exponents.columns]
                keys = [(window, own.tobytes(), inverse) for inverse in (False, True)]
                self._uses[keys[0]] += 1
                self._parts.append(_Part(window, per_row, own, exponents, keys))

    def forward(self, tile: Tile) -> None:
        self._multiply(tile, (tile.ket,), inverse=False)

    def backward(self, tile: Tile, wanted: bool, undo: Undo) -> None:
        if undo:  # Phases cancel in the product below, so they can be undone first.
            self._multiply(tile, undo, inverse=True)
        if wanted:
            ket, bra = tile.ket.pull(), tile.bra.spare()
            np.conjugate(bra, bra)
            bra *= ket
            for parities, per_row, columns in self._gradients:
                gradient = parities.read(tile.bra.parts)[:, 1::2]
                if per_row:
                    tile.d_rows[columns] += gradient
                else:
                    tile.d_shared[columns] += gradient.sum(1)

    def _multiply(self, tile: Tile, registers: Undo, inverse: bool) -> None:
        for part in self._parts:
            known = tile.row_tables if part.per_row else tile.shared_tables
            table = known.get(part.keys[inverse])
            if table is None:
                table = known.get(part.keys[not inverse])
                table = self._table(tile, part, inverse) if table is None else table.conj()
                # Many tables that serve a tile only once would just push the state out of the cache.
                is_little = KEPT_SHARE * (known.n_bytes + table.nbytes) <= tile.ket.array.nbytes
                if not part.per_row or is_little or self._uses[part.keys[0]] > 1:
                    known.offer(part.keys[inverse], table)
            for register in registers:
                state = register.pull()
                part.window.multiply(state, table, state)
                register.push()

    def _table(self, tile: Tile, part: _Part, inverse: bool) -> Array:
        angles = tile.rows.take(part.columns, 0) if part.per_row else tile.shared[part.columns, None]
        phases = np.empty((part.window.size, angles.shape[1]), angles.dtype)
        part.exponents.spread(-angles if inverse else angles, phases)
        table, parts = np.empty(phases.shape, self._dtype), cos_sin(phases)
        table.real, table.imag = parts[0], parts[1]
        return table
