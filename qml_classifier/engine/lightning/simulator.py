"""Sweeps a program's stages over tiles of rows. A chunk is one tile, or on many wires a few tiles of one row each."""

import functools
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from qml_classifier.engine.lightning.bindings import Register
from qml_classifier.engine.lightning.plan import Planner
from qml_classifier.engine.lightning.schedule import Schedule
from qml_classifier.engine.lightning.tile import KEPT_SHARE, Tables, Tile
from qml_classifier.engine.memory import HOST
from qml_classifier.engine.program import Array, Needs, Program
from qml_classifier.engine.simulator import Chunk

_TILE_BITS = 15
"""Tiles of this size stay in cache and spread the cost of each call over enough amplitudes."""
_MIN_LANE_BITS, _MAX_TILE_BITS = 4, 16
"""Fewer lanes than this make short stretches, so past the larger tile size rows go one at a time."""
_CHUNK_BITS, _CHUNK_ANGLES = 17, 2**11
"""Rows that go one at a time get their matrices together, up to these totals of amplitudes and of angles."""
_ONES = np.broadcast_to(np.float32(1), (2**_CHUNK_BITS, 1))


class _Kept(NamedTuple):
    """From a tile's forward pass. Without `row_tables`, those are worked out again."""

    state: Array
    checkpoints: dict[int, Array]
    row_tables: Tables | None


class _Bound:
    """The shared angles, and what is worked out from them alone. The first chunk's size picks the schedule.

    Attributes:
        room: The bytes that the final states leave for checkpoints.
    """

    __slots__ = "by_row", "matrices", "products", "room", "runs", "schedule", "shared", "tables"
    by_row: bool
    products: list[Array]

    def __init__(self, shared: Array, room: int) -> None:
        self.shared, self.room, self.tables = shared, room, Tables()
        self.schedule: Any = None
        self.runs: Any = None
        self.matrices: Any = None


class LightningSimulator:
    """See `qml_classifier.engine.simulator.Simulator`."""

    def __init__(self, program: Program, dtype: np.dtype) -> None:
        self._program, self._real, self._complex = program, dtype, np.result_type(dtype, np.complex64)
        self._stride = 2 ** (program.n_wires - program.n_prepared)
        self._n_angles = max((angle.column for angle in program.angles if angle.per_row), default=-1) + 1
        self._state_bytes = self._complex.itemsize << program.n_wires
        self._planners: dict[bool, Planner] = {}
        self._schedules: dict[int, Schedule] = {}

    def chunk_rows(self, n_rows: int) -> int:
        program = self._program
        if self._goes_by_row(n_rows):
            return max(min(2**_CHUNK_BITS >> program.n_wires, _CHUNK_ANGLES // (len(program.angles) + 1)), 1)
        return 1 << max(_TILE_BITS - program.n_wires, _MIN_LANE_BITS)

    def bind(self, shared: Array, n_rows: int) -> _Bound:
        return _Bound(shared, HOST.kept_bytes - n_rows * self._state_bytes)

    def forward(self, bound: _Bound, chunk: Chunk, columns: Array, keep: bool) -> Any:
        tile, used, kept = self._tile(bound, chunk, None), 2 * len(columns), []
        parts, n_bytes = tile.columns, tile.ket.array.nbytes
        with bound.schedule.threads:
            for amplitudes in _each(bound, tile, chunk):
                bound.room -= n_bytes * len(bound.schedule.checkpoints)
                checkpoints = self._simulate(bound.schedule, tile, amplitudes, keep and bound.room >= 0)
                if keep:
                    tables = tile.row_tables if KEPT_SHARE * tile.row_tables.n_bytes <= n_bytes else None
                    kept.append(_Kept(tile.ket.pull().copy(), checkpoints, tables))
        np.add(parts[:, :used:2], parts[:, 1:used:2], columns.T)
        if not keep:
            return None
        keeps_runs = bound.runs and KEPT_SHARE * bound.runs[1].nbytes <= n_bytes * len(kept)
        return kept, bound.runs if keeps_runs else None

    def backward(
        self,
        bound: _Bound,
        chunk: Chunk,
        kept: Any,
        cotangent: Array,
        needs: Needs,
        d_rows: Array,
        d_shared: Array,
    ) -> Array | None:
        tiles, runs = kept or (None, None)
        tile, n_rows, d_states = self._tile(bound, chunk, runs), len(cotangent), []
        schedule, lanes = bound.schedule, tile.ket.array.shape[1]
        tile.bra = _register(self._program.n_wires, lanes, self._complex, "bra")
        tile.d_rows = d_angles = np.zeros(tile.rows.shape, self._real)
        tile.d_shared, registers = d_shared, (tile.bra, tile.ket)
        tile.columns[:, : 2 * n_rows] = cotangent.T.repeat(2, axis=1)
        if schedule.runs:
            crosses = np.zeros((n_rows if bound.by_row else 1, 4 * schedule.runs.n_runs), self._complex)
        with bound.schedule.threads:
            for index, amplitudes in enumerate(_each(bound, tile, chunk)):
                if tiles:
                    state, checkpoints, tables = tiles[index]
                    tile.ket.load(state)
                    tile.row_tables = tables or tile.row_tables
                else:
                    weights, tile.columns = tile.columns, np.empty_like(tile.columns)
                    checkpoints = self._simulate(schedule, tile, amplitudes, _is_small(tile))
                    tile.columns = weights
                tile.crosses, tile.bra_is_set = schedule.runs and crosses[index], False
                steps, to_start = schedule.sweep(lanes, needs, bool(checkpoints))
                for backward, wanted, n_undone, checkpoint in steps:
                    if checkpoint is not None:
                        tile.ket.load(checkpoints[checkpoint])
                    backward(tile, wanted, registers[:n_undone])
                if to_start:
                    d_states.append(2 * tile.bra.pull()[:: self._stride, :n_rows].real.T)
        if schedule.runs and (needs.weights or schedule.runs.reads_row):
            schedule.runs.add_gradient(bound.runs[1], crosses, d_shared, d_angles)
        if self._n_angles and d_rows.size:
            d_rows[:, : self._n_angles] += d_angles[:, :n_rows].T
        return np.concatenate(d_states) if d_states else None

    def _goes_by_row(self, n_rows: int) -> bool:
        spare_bits = _MAX_TILE_BITS - _MIN_LANE_BITS - self._program.n_wires
        return spare_bits < 0 or n_rows < (2 if spare_bits else 2**_MIN_LANE_BITS)

    def _schedule(self, lanes: int) -> Schedule:
        if lanes not in self._schedules:
            one_row = lanes == 1
            if one_row not in self._planners:
                self._planners[one_row] = Planner(self._program, one_row)
            plan = self._planners[one_row].plan(lanes << self._program.n_wires)
            self._schedules[lanes] = Schedule(plan, self._real, lanes)
        return self._schedules[lanes]

    def _tile(self, bound: _Bound, chunk: Chunk, known_runs: Any) -> Tile:
        """Its tables hold the whole chunk, until `_each` narrows them."""
        n_rows, shared, is_first = len(chunk.rows), bound.shared, bound.schedule is None
        if is_first:
            bound.by_row = self._goes_by_row(n_rows)
        lanes = 1 if bound.by_row else 1 << (n_rows - 1).bit_length()
        if is_first:
            bound.schedule = self._schedule(lanes)
            bound.products = [block.evaluate(shared) for block in bound.schedule.blocks]
        width = max(lanes, n_rows)
        rows = np.zeros((self._n_angles, width), self._real)
        if self._n_angles:
            rows[:, :n_rows] = chunk.rows[:, : self._n_angles].T
        runs = bound.schedule.runs
        if runs and (is_first or runs.reads_row):
            bound.runs = known_runs or runs.evaluate(shared, rows)
            bound.matrices = list(bound.runs[0][0])
        columns = np.zeros((self._program.n_columns, 2 * width), self._real)
        ket = _register(self._program.n_wires, lanes, self._complex, "ket")
        return Tile(ket, shared, rows, columns, bound.matrices, bound.products, bound.tables, Tables())

    def _simulate(self, schedule: Schedule, tile: Tile, start: Array, keep: bool) -> dict[int, Array]:
        """Runs from the amplitudes `start`, one row of them for each lane. With `keep`, returns the checkpoints."""
        state = tile.ket.array
        state.fill(0)
        state[:: self._stride, : len(start)] = start.T
        tile.ket.push()
        checkpoints, places = {}, schedule.checkpoints if keep else ()
        for index, stage in enumerate(schedule.staged(state.shape[1])):
            if index in places:
                checkpoints[index] = tile.ket.pull().copy()
            stage.forward(tile)
        return checkpoints


def _each(bound: _Bound, tile: Tile, chunk: Chunk) -> Iterable[Array]:
    """The starting amplitudes of each tile in `chunk`, with `tile` set to it."""
    start = _ONES[: len(chunk.rows)] if chunk.amplitudes is None else chunk.amplitudes
    return _row_by_row(bound, tile, start) if bound.by_row and len(start) > 1 else (start,)


def _row_by_row(bound: _Bound, tile: Tile, start: Array) -> Iterator[Array]:
    rows, columns, d_rows = tile.rows, tile.columns, tile.d_rows
    for row in range(len(start)):
        own = slice(row, row + 1)
        tile.rows, tile.columns, tile.row_tables = rows[:, own], columns[:, 2 * row : 2 * row + 2], Tables()
        if d_rows is not None:
            tile.d_rows = d_rows[:, own]
        if row and bound.runs and bound.schedule.runs.reads_row:
            tile.matrices = list(bound.runs[0][row])
        yield start[own]


def _is_small(tile: Tile) -> bool:
    return bool(tile.ket.array.size <= 2**_MAX_TILE_BITS)


def _register(n_wires: int, lanes: int, dtype: np.dtype, role: str) -> Register:
    if lanes << n_wires > 2**_MAX_TILE_BITS:
        return Register(n_wires, lanes, dtype)
    return _reused_register(n_wires, lanes, dtype, role, threading.get_ident())


@functools.lru_cache(maxsize=16)
def _reused_register(n_wires: int, lanes: int, dtype: np.dtype, role: str, thread: int) -> Register:
    return Register(n_wires, lanes, dtype)
