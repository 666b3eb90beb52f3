"""Lowers the tape of every call, for a quantum function that guards cannot prove unchanged.

Every angle becomes an entry of a table, constants too. So new values give the same program, which is cached.
"""

import functools
from collections.abc import Callable, Hashable
from dataclasses import astuple
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from qml_classifier.engine.assembly import LoweredTape, Target, Trace
from qml_classifier.engine.formula import Gather
from qml_classifier.engine.frontend.patches import building
from qml_classifier.engine.program import Array, Fixed, Untraceable
from qml_classifier.engine.row_function import RowAxis, RowFunction, map_rows
from qml_classifier.engine.traced import Traced

_MAX_CACHED_PROGRAMS = 32


class Relowering:
    """Runs `function` as the program that its latest tape lowers to. `build` makes the simulator of a new program."""

    def __init__(self, function: RowFunction, target: Target, build: Callable[[Trace], Traced]) -> None:
        self._function, self._target, self._build = function, target, build
        self.programs: LRUCache[Hashable, Traced] = LRUCache(_MAX_CACHED_PROGRAMS)

    def prepare(self, inputs: Tensor, weights: list[Tensor]) -> Callable[[], Tensor]:
        """Call the quantum function once. Returns the simulation of its tape.

        Raises:
            Untraceable: If the tape is no program.
        """
        like = self._target.like

        def lower(row: Tensor, axis: RowAxis) -> tuple[tuple[Trace, Tensor], list[Tensor]]:
            table = _ValueTable(row, axis)
            with building(is_symbolic=axis.varies):
                tape, is_single = self._function.build_tape(row, weights)
                lowered = LoweredTape(self._function.qnode, tape, table, self._target)
            trace = lowered.assemble(is_single, table.lay_out)
            return (trace, table.join_values(per_row=False)), [table.join_values(per_row=True)]

        (trace, shared), (rows,) = map_rows(lower, inputs)

        def simulate() -> Tensor:
            key = _compute_key(trace), rows.shape[1], len(shared)
            traced = self.programs.get(key)
            if traced is None:
                traced = self.programs[key] = self._build(trace)
            table, parts = rows.to(like.device), shared.to(like.device)
            # An empty part that requires a gradient if `rows` does tells the job that learned angles need one.
            return traced.evaluate(trace, inputs, table, [parts, table[:0].flatten()])

        return simulate


class _ValueTable:
    """A `NodeSource` and a `TableLayout` that puts each value which a gate reads in new columns."""

    folds_constants = False

    def __init__(self, row: Tensor, axis: RowAxis) -> None:
        self._row, self._axis = row, axis
        self._values: dict[bool, list[Tensor]] = {
            True: [row],
            False: [torch.empty(0, dtype=row.dtype, device=row.device)],
        }
        self._widths = {True: len(row), False: 0}
        self._entries: list[tuple[bool, bool, int]] = []

    def follows(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return any(map(self.follows, value))
        return self._axis.varies(value) or self._axis.may_require_grad(value)

    def nodes(self, value: Any) -> Array:
        per_row, learned = self._axis.varies(value), self._axis.may_require_grad(value)
        tensor = value if isinstance(value, Tensor) else torch.tensor(np.asarray(value))
        if tensor.is_complex():
            raise Untraceable("it computes with complex numbers that depend on the inputs or weights")
        self._values[per_row].append(tensor.reshape(-1).to(self._row.device, self._row.dtype))
        first_node, first_column = len(self._entries), self._widths[per_row]
        self._widths[per_row] += tensor.numel()
        self._entries += [(per_row, learned, column) for column in range(first_column, self._widths[per_row])]
        return np.arange(first_node, len(self._entries))

    def lay_out(self, read_nodes: Array) -> "_ValueTable":
        self.per_row, self.learned, self.column = np.array(self._entries, np.intp).reshape(-1, 3).T
        return self

    def together(self, nodes: Array) -> tuple[bool, Array]:
        return bool(self.per_row[nodes[0]]), self.column[nodes]

    def gather(self, nodes: Array) -> Gather:
        columns = self.column[nodes] + np.where(self.per_row[nodes], 0, self._widths[True])
        return functools.partial(_gather_columns, columns.tolist())

    def join_values(self, *, per_row: bool) -> Tensor:
        return torch.cat(self._values[per_row])


def _gather_columns(columns: list[int], rows: Tensor, shared: Tensor) -> Tensor:
    return torch.cat([rows, shared.expand(len(rows), -1)], dim=1)[:, columns]


def _compute_key(trace: Trace) -> Hashable:
    program = trace.program
    ops = [
        (op.matrix.tobytes(), op.wires, op.controls) if isinstance(op, Fixed) else op for op in program.ops
    ]
    blocks = [
        tuple(field.tobytes() if isinstance(field, np.ndarray) else field for field in astuple(block))
        for block in program.amplitudes
    ]
    outputs = program.n_columns, trace.readout.is_identity, trace.output_shape
    return program.n_wires, tuple(ops), tuple(blocks), program.angles, program.bits, outputs
