"""Holds a plan's tables on the device, and launches the kernels for each chunk of rows."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from qml_classifier.engine.gpu import angles, sweeps
from qml_classifier.engine.gpu.arrays import Device
from qml_classifier.engine.gpu.launch import Launcher
from qml_classifier.engine.gpu.layout import MATRIX_SIZE, MAX_WIRES
from qml_classifier.engine.gpu.planner import Plan
from qml_classifier.engine.program import Needs, Program
from qml_classifier.engine.simulator import Chunk

ON_CHIP_BITS = {4: 12, 8: 11}
"""By the size of a real number, the widest state that stays in registers together with its cotangent."""
PASS_BITS = {4: 11, 8: 10}
"""The local bits of wider states. Smaller tiles let several instances share a multiprocessor."""
CHUNK_BYTES = 2**29
KEPT_MATRIX_BYTES = 2**24
_LANES = 512


class _Kept(NamedTuple):
    matrices: Tensor | None
    states: Tensor


class GpuSimulator:
    """See `qml_classifier.engine.simulator.Simulator`. Its arrays are tensors, and nothing here waits for them."""

    def __init__(self, program: Program, dtype: np.dtype, arrays: Device) -> None:
        if program.n_wires > MAX_WIRES:
            raise MemoryError(
                f"The circuit has {program.n_wires} qubits, but the GPU kernels take {MAX_WIRES}."
            )
        fits = program.n_wires <= ON_CHIP_BITS[dtype.itemsize]
        plan = self._plan = Plan(program, (ON_CHIP_BITS if fits else PASS_BITS)[dtype.itemsize])
        self._program, gates = program, plan.gates

        def upload(*tables: np.ndarray) -> tuple[Tensor, ...]:
            return tuple(arrays.constant(t.astype(dtype) if t.dtype == float else t) for t in tables)

        self._tables = *upload(plan.ops, plan.weights, plan.sources, plan.factors), plan.n_bits, plan.n_idle
        turns = upload(gates.links, gates.reals, gates.starts)
        self._gates = *turns, *upload(gates.constants), gates.n_shared, gates.n_per_row, gates.most_turns
        self._readers = *turns, *upload(gates.readers, gates.reader_starts)
        # The amplitudes of no wires. It also stands in for the buffers that a launch does not use.
        (self._one,) = upload(np.ones((1, 1)))

        self._tile_rows, n_warps = _tile_shape(plan.local_bits, dtype.itemsize)
        self._forward, self._backward = (
            Launcher(kernel, arrays.device, n_warps, self._tile_rows, plan.local_bits, plan.n_blocks > 1)
            for kernel in (sweeps.forward, sweeps.backward)
        )
        self._compose = Launcher(angles.compose, arrays.device, _LANES // 32, _LANES)
        self._settle = Launcher(angles.settle, arrays.device, _LANES // 32, _LANES)

        # Three states and the encoding's copies, then matrices, sums and slots.
        reals = (8 << plan.n_bits) + gates.n_per_row * MATRIX_SIZE.value
        reals += 3 * gates.count * plan.n_blocks + max(plan.n_slots, program.n_columns)
        self._chunk_rows = max(CHUNK_BYTES // (reals * dtype.itemsize), 1)

    def chunk_rows(self, n_rows: int) -> int:
        return self._chunk_rows

    def bind(self, shared: Tensor, n_rows: int) -> Tensor:
        return shared

    def forward(self, shared: Tensor, chunk: Chunk, columns: Any, keep: bool) -> _Kept | None:
        plan, matrices = self._plan, self._matrices(chunk.rows, shared)
        slots = self._slots(len(columns)) if plan.totals else columns
        states = self._sweep(chunk, matrices, slots, keep)
        for column, n_columns, slot, n_parts in plan.totals:
            parts = slots.narrow(1, slot, n_columns * n_parts).unflatten(1, (n_columns, n_parts))
            columns[:, column : column + n_columns] = parts.sum(2)
        return _Kept(matrices if matrices.nbytes <= KEPT_MATRIX_BYTES else None, states) if keep else None

    def backward(
        self,
        shared: Tensor,
        chunk: Chunk,
        kept: _Kept | None,
        cotangent: Any,
        needs: Needs,
        d_rows: Any,
        d_shared: Any,
    ) -> Any:
        plan, gates, one = self._plan, self._plan.gates, self._one
        rows, (n_rows, n_columns) = chunk.rows, cotangent.shape
        matrices = self._matrices(rows, shared) if kept is None or kept.matrices is None else kept.matrices
        ends = kept.states if kept else self._sweep(chunk, matrices, self._slots(n_rows), True)
        states = d_states = one
        if len(plan.passes) > 1:
            states, d_states = one.new_empty(ends.shape) if kept else ends, one.new_empty(ends.shape)
        wanted = any(map(needs.wants, self._program.amplitudes))
        n_amplitudes = 2**self._program.n_prepared if wanted else 0
        d_amplitudes = one.new_empty((n_rows, n_amplitudes)) if wanted else one
        sums = one.new_empty((gates.count, 3, n_rows, plan.n_blocks))
        outputs = cotangent.contiguous(), n_columns, sums, d_amplitudes, n_amplitudes
        for at in reversed(plan.passes):
            buffers = matrices, ends, int(at is plan.passes[-1]), states, d_states
            self._backward(self._n_tiles(n_rows), *self._tables, *at, n_rows, *buffers, *outputs)
            ends = states

        if n_read := gates.n_columns if d_rows.shape[1] else gates.n_shared_columns:
            sums = sums.sum(3) if plan.n_blocks > 1 else sums
            self._settle(n_read, *self._readers, rows, rows.shape[1], shared, n_rows, sums, d_rows, d_shared)
        return d_amplitudes if wanted else None

    def _matrices(self, rows: Any, shared: Tensor) -> Tensor:
        gates, (n_rows, width) = self._plan.gates, rows.shape
        count = gates.n_shared + n_rows * gates.n_per_row
        matrices = self._one.new_empty((count, MATRIX_SIZE.value))
        if count:
            self._compose(-(-count // _LANES), *self._gates, rows, width, shared, matrices, count)
        return matrices

    def _sweep(self, chunk: Chunk, matrices: Tensor, slots: Tensor, keep: bool) -> Tensor:
        """Fill `slots` and, with `keep`, return the final states."""
        plan, (n_rows, n_slots) = self._plan, slots.shape
        given: Any = chunk.amplitudes
        if given is not None and given.stride(1) != 1:
            given = given.contiguous()
        start = (self._one, 0) if given is None else (given, given.stride(0))
        in_memory = keep or len(plan.passes) > 1
        states = self._one.new_empty((n_rows, 2, 2**plan.n_bits)) if in_memory else self._one
        for at in plan.passes:
            buffers = matrices, *start, states, int(keep or at is not plan.passes[-1]), slots, n_slots
            self._forward(self._n_tiles(n_rows), *self._tables, *at, n_rows, *buffers)
        return states

    def _slots(self, n_rows: int) -> Tensor:
        return self._one.new_empty((n_rows, self._plan.n_slots or self._program.n_columns))

    def _n_tiles(self, n_rows: int) -> int:
        return -(-n_rows // self._tile_rows) * self._plan.n_blocks


def _tile_shape(local_bits: int, itemsize: int) -> tuple[int, int]:
    """The rows and the warps of a tile, chosen by the instructions and registers of the compiled sweeps.

    A warp holds up to 1 KiB of real parts. Narrow states share a tile, and never have more threads than pairs in one
    row, because the compiler would then hold each pair in several threads.
    """
    n_bytes = max(itemsize << local_bits, min(max(16 << local_bits, 2**9), 2**11))
    return n_bytes // itemsize >> local_bits, min(max(n_bytes // 2**10, 1), 16)
