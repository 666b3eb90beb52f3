"""Chooses a layout and a thread count for each chunk of rows, and calls the kernel."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from qml_classifier.engine import memory
from qml_classifier.engine.fused.kernel import Batch
from qml_classifier.engine.fused.launch import Launcher, usable_threads
from qml_classifier.engine.fused.layout import VECTOR_BYTES, Plan
from qml_classifier.engine.fused.planner import make_plan
from qml_classifier.engine.fused.steps import to_steps, widest_gate
from qml_classifier.engine.program import Array, Needs, Program
from qml_classifier.engine.simulator import Chunk
from qml_classifier.engine.trigonometry import cos_sin

_TILE_BITS = 16
"""Wider circuits move wires into the lanes, which keeps a tile within 8 MiB for as long as it can."""
_MIN_BITS = 4
"""With fewer wires outside the lanes, swapping costs more than idle lanes do."""
_CHUNK_ENTRIES = 2**19
_WORK_PER_THREAD = 1500
"""Pairs of amplitudes turned. Less work than this does not pay for waking a thread."""


class _Layout(NamedTuple):
    plan: Plan
    columns: Array
    half_scales: Array
    work: int
    first_wanted: dict[Needs, int]


class _Job(NamedTuple):
    """How a number of rows is run. `lane_rows` has the row in each lane, unless that is the lane's own number."""

    layout: _Layout
    lane_rows: Array | None
    state_size: int
    launcher: Launcher


class FusedSimulator:
    """See `qml_classifier.engine.simulator.Simulator`."""

    def __init__(self, program: Program, dtype: np.dtype) -> None:
        self._program, self._dtype, self._lanes = program, dtype, VECTOR_BYTES // dtype.itemsize
        self._steps = to_steps(program)
        spare_wires = program.n_wires - max(widest_gate(self._steps), _MIN_BITS)
        self._max_lane_wires = max(min(self._lanes.bit_length() - 1, spare_wires), 0)
        n_row_angles = sum(angle.per_row for angle in program.angles)
        fitting = _CHUNK_ENTRIES >> max(program.n_wires, n_row_angles.bit_length() + 1)
        self._chunk_rows = max(fitting, self._lanes >> self._lane_wires(self._lanes))
        self._layouts: dict[int, _Layout] = {}
        self._jobs: dict[tuple[int, int], _Job] = {}
        self._none = [np.empty((0,) * n_axes, dtype) for n_axes in range(4)]

    def chunk_rows(self, n_rows: int) -> int:
        return self._chunk_rows

    def bind(self, shared: Array, n_rows: int) -> Array:
        return shared

    def forward(
        self, shared: Array, chunk: Chunk, columns: Array, keep: bool
    ) -> tuple[_Job, Array, Array] | None:
        n_rows, none = len(columns), self._none
        job = self._job(n_rows)
        launcher = job.launcher
        trig, states = self._trig(job, chunk.rows), np.empty(job.state_size, self._dtype) if keep else none[1]
        parts = (
            np.zeros((launcher.n_threads, *columns.shape), self._dtype) if launcher.split else columns[None]
        )
        launcher.run(
            Batch(n_rows, 0, shared, trig, self._amplitudes(chunk), states, parts, none[3], none[1], none[2]),
            True,
            False,
        )
        if launcher.split:
            columns += parts.sum(0)
        return (job, trig, states) if keep else None

    def backward(
        self,
        shared: Array,
        chunk: Chunk,
        kept: Any,
        cotangent: Array,
        needs: Needs,
        d_rows: Array,
        d_shared: Array,
    ) -> Array | None:
        n_rows, none = len(cotangent), self._none
        job, trig, states = kept or (job := self._job(n_rows), self._trig(job, chunk.rows), none[1])
        launcher, amplitudes = job.launcher, self._amplitudes(chunk)
        first = job.layout.first_wanted[needs]
        d_amplitudes = np.empty_like(amplitudes) if first < 0 else none[2]
        parts = np.zeros((launcher.n_threads, *d_rows.shape), self._dtype) if launcher.split else d_rows[None]
        batch = Batch(
            n_rows,
            first,
            shared,
            trig,
            amplitudes,
            states,
            _plain(cotangent)[None],
            parts,
            d_shared,
            d_amplitudes,
        )
        launcher.run(batch, not kept, True)
        if launcher.split:
            d_rows += parts.sum(0)
        return d_amplitudes if first < 0 else None

    def _amplitudes(self, chunk: Chunk) -> Array:
        return self._none[2] if chunk.amplitudes is None else _plain(chunk.amplitudes)

    def _trig(self, job: _Job, rows: Array) -> Array:
        layout = job.layout
        if not len(layout.columns):
            return self._none[3]
        halves = rows.T.take(layout.columns, 0)
        halves *= layout.half_scales
        trig = cos_sin(halves)
        return trig if job.lane_rows is None else trig.take(job.lane_rows, 2)

    def _job(self, n_rows: int) -> _Job:
        key = n_rows, usable_threads()
        if key not in self._jobs:
            if len(self._jobs) > 64:
                self._jobs.clear()
            self._jobs[key] = self._new_job(*key)
        return self._jobs[key]

    def _lane_wires(self, n_rows: int) -> int:
        idle_lane_bits = (self._lanes // n_rows).bit_length() - 1
        return min(max(self._program.n_wires - _TILE_BITS, idle_lane_bits, 0), self._max_lane_wires)

    def _new_job(self, n_rows: int, usable: int) -> _Job:
        lane_wires = self._lane_wires(n_rows)
        if lane_wires not in self._layouts:
            self._layouts[lane_wires] = self._layout(lane_wires)
        layout, n_tiles = self._layouts[lane_wires], -(-(n_rows << lane_wires) // self._lanes)
        plan = layout.plan
        n_threads = max(min(usable, n_tiles * layout.work // _WORK_PER_THREAD), 1)
        n_blocks = 2 ** (plan.n_bits - plan.local_bits)
        split = n_tiles < min(n_threads, n_blocks) and layout.work >= 2 * len(plan.passes) * _WORK_PER_THREAD
        # A gate on nearly all wires keeps them out of the lanes, so that a tile holds several rows.
        memory.require_states(self._program.n_wires, VECTOR_BYTES >> lane_wires)
        lane_rows = np.minimum(np.arange(n_tiles * self._lanes) >> lane_wires, n_rows - 1)
        return _Job(
            layout,
            lane_rows if lane_wires or len(lane_rows) > n_rows else None,
            ((2 * n_tiles << plan.n_bits) + 1) * self._lanes,
            Launcher(plan, min(n_threads, n_blocks if split else n_tiles), split),
        )

    def _layout(self, lane_wires: int) -> _Layout:
        plan, tables = make_plan(self._program, self._steps, lane_wires, self._dtype)
        row_angles = tables.row_angles
        columns = np.array([column for column, _ in row_angles], np.intp)
        half_scales = np.array([scale / 2 for _, scale in row_angles], self._dtype)[:, None]
        counts = plan.ops["count"] * np.maximum(plan.ops["size"] // 2, 1)
        work = sum(at["n_blocks"] * counts[at["first_block_op"] : at["end_op"]].sum() for at in plan.passes)
        is_uniform = len(set(half_scales.flat)) == 1  # Multiplying by one number is quicker.
        starts: list[tuple[Any, int]] = [
            *tables.first_ops.items(),
            *((block, -1) for block in self._program.amplitudes),
        ]
        first_wanted = {
            needs: min((op for source, op in starts if needs.wants(source)), default=len(plan.ops))
            for needs in itertools.starmap(Needs, itertools.product((False, True), repeat=2))
        }
        return _Layout(
            plan, columns, half_scales[0, 0] if is_uniform else half_scales, int(work), first_wanted
        )


def _plain(array: Array) -> Array:
    """The one kind of array that the kernel is compiled for."""
    return array if array.flags.carray else array.copy()
