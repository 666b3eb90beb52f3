"""Splits a fused program into passes, and writes the tables that `layout` describes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qml_classifier.engine.fusion import Fused, Run, Turn, fuse
from qml_classifier.engine.gpu import layout
from qml_classifier.engine.gpu.gates import Gates, is_per_row
from qml_classifier.engine.gpu.layout import Instruction
from qml_classifier.engine.gpu.terms import NEGLIGIBLE, Terms, is_monomial
from qml_classifier.engine.program import Array, Controls, Fixed, Measure, Program, Rotation, Wires, touched

_ADJACENT_BITS = 4
"""The lowest bits are local if they can be, so that a pass reads and writes whole sectors of memory."""
_Z_AXIS = np.array([0.0, 0.0, 1.0])


class Pass(NamedTuple):
    """A span of ops. `bit_order` locates the weight in the place of each local bit, then of each block bit."""

    first_op: int
    end_op: int
    bit_order: int


class Total(NamedTuple):
    """`n_columns` columns from `column` on, each the sum of `n_parts` consecutive slots, from `slot` on."""

    column: int
    n_columns: int
    slot: int
    n_parts: int


class Plan:
    """A program as the kernels take it, for tiles of `most_bits` bits, or as many as its widest matrix needs.

    Attributes:
        n_bits: The bits of a place.
        local_bits: The bits of a row's part of a tile.
        n_idle: The number of last bits that no amplitudes are given for.
        totals: How slots add up to columns. If there are none, the slots are the columns.
    """

    def __init__(self, program: Program, most_bits: int) -> None:
        fused = [_as_run(op) if isinstance(op, Rotation) else op for op in fuse(program.ops)]
        self.n_bits = max(program.n_wires, 1)
        self.local_bits = min(self.n_bits, max(most_bits, *(len(_flipped(op)) for op in fused)))
        self.n_idle = self.n_bits - program.n_prepared
        self.n_blocks = 2 ** (self.n_bits - self.local_bits)
        self.passes: list[Pass] = []
        self.totals: list[Total] = []
        self.n_slots = 0
        self._has_totals = self.n_blocks > 1 and not program.reads_state
        self._weights: list[int] = []
        self._runs: list[Run] = []
        self._terms = Terms(self.local_bits)
        self._wires = list(reversed(range(self.n_bits)))  # The wire that each bit of a place holds by now.
        self._local: set[int] = set()

        ops: list[Instruction] = []
        for local, members in _passes(fused, self._wires, self.local_bits):
            self._local, start = local, len(ops)
            order = self._add_weights(self._mask([wire]) for wire in [*self._inner(), *self._outer()])
            ops += self._instructions(members)
            self.passes.append(Pass(start, len(ops), order))

        self.gates = Gates(self._runs, program.angles)
        for index, op in enumerate(ops):
            if op.code in (layout.TURN.value, layout.PHASE.value):
                own = is_per_row(self._runs[op.first], program.angles)
                stride = own * self.gates.n_per_row * layout.MATRIX_SIZE.value
                ops[index] = op._replace(first=self.gates.numbers[op.first], second=stride)
        self.ops, self.weights = np.array(ops, np.int32), np.array(self._weights, np.int32)
        self.sources, self.factors = self._terms.tables()

    def _instructions(self, members: list[Fused]) -> Iterator[Instruction]:
        """Consecutive gates that only move amplitudes and change their phases, as a ring of CNOTs, become one op."""
        moves: list[Fixed] = []
        for op in members:
            if move := self._as_move(op):
                moves.append(move)
                continue
            if moves:
                yield self._sparse(moves, ())
                moves = []
            if isinstance(op, Measure):
                yield from self._measure(op)
            elif isinstance(op, Fixed):
                yield self._sparse([Fixed(op.matrix, op.wires)], op.controls)
            elif isinstance(op, Run):
                yield self._gate(op)
        if moves:
            yield self._sparse(moves, ())

    def _gate(self, run: Run) -> Instruction:
        number = len(self._runs)
        self._runs.append(run)
        if not _flipped(run):
            return Instruction(
                layout.PHASE.value, *self._condition(run.controls), self._mask(run.wires), first=number
            )
        (target,), top = run.wires, self._inner()[-1]
        swap = 0 if target == top else self._cell_mask([target])
        self._wires[:] = ({target: top, top: target}.get(wire, wire) for wire in self._wires)
        return Instruction(layout.TURN.value, *self._condition(run.controls), local=swap, first=number)

    def _as_move(self, op: Fused) -> Fixed | None:
        if isinstance(op, Run) and not op.turns:
            op = Fixed(op.first, op.wires, op.controls)
        if isinstance(op, Fixed) and is_monomial(op.matrix) and set(touched(op)) <= self._local:
            return op
        return None

    def _sparse(self, gates: list[Fixed], controls: Controls) -> Instruction:
        first, count = self._terms.add(gates, self._inner())
        return Instruction(layout.SPARSE.value, *self._condition(controls), first=first, second=count)

    def _measure(self, measure: Measure) -> Iterator[Instruction]:
        for column, wires in measure.parities:
            slot = self._add_slots(column, 1, self.n_blocks)
            yield Instruction(layout.PARITY.value, wires=self._mask(wires), first=slot, second=column)
        for column, wires in measure.marginals:
            parts = [wire for wire in self._outer() if wire not in wires]
            yield Instruction(
                layout.MARGINAL.value,
                local=self._cell_mask(wire for wire in self._local if wire not in wires),
                first=self._add_slots(column, 2 ** len(wires), 2 ** len(parts)),
                second=column,
                third=self._add_weights([*self._digits([*wires, *parts]), *self._digits(wires)]),
            )
        if measure.state is not None:
            weights = [2 * weight for weight in self._digits(measure.state)]
            yield Instruction(layout.STATE.value, third=self._add_weights(weights + weights))

    def _add_slots(self, column: int, n_columns: int, n_parts: int) -> int:
        if not self._has_totals:
            return column
        last, slot = self.totals[-1] if self.totals else None, self.n_slots
        if last and (last.column + last.n_columns, last.n_parts) == (column, n_parts):
            self.totals[-1] = last._replace(n_columns=last.n_columns + n_columns)
        else:
            self.totals.append(Total(column, n_columns, slot, n_parts))
        self.n_slots += n_columns * n_parts
        return slot

    def _add_weights(self, weights: Iterable[int]) -> int:
        start = len(self._weights)
        self._weights += weights
        return start

    def _digits(self, wires: Sequence[int]) -> list[int]:
        """For each bit of a place, its weight in the binary number that `wires` spell."""
        weights = {wire: 1 << power for power, wire in enumerate(reversed(wires))}
        return [weights.get(wire, 0) for wire in self._wires]

    def _inner(self) -> list[int]:
        """The wire in each bit of a cell."""
        return [wire for wire in self._wires if wire in self._local]

    def _outer(self) -> list[int]:
        return [wire for wire in self._wires if wire not in self._local]

    def _condition(self, controls: Controls) -> tuple[int, int]:
        return self._mask(wire for wire, _ in controls), self._mask(wire for wire, value in controls if value)

    def _mask(self, wires: Iterable[int]) -> int:
        return sum(1 << self._wires.index(wire) for wire in wires)

    def _cell_mask(self, wires: Iterable[int]) -> int:
        return sum(1 << self._inner().index(wire) for wire in wires)


def _as_run(rotation: Rotation) -> Run:
    """A rotation about the parity of several wires, or of none, has the matrix of one about Z."""
    return Run(rotation.wires, rotation.controls, turns=[Turn(rotation.slot, _Z_AXIS)])


def _flipped(op: Fused) -> Wires:
    """The wires that have to be local."""
    if isinstance(op, Run):
        across: list[Array] = [op.first[0, 1], *(turn.axis[:2] for turn in op.turns)]
        return op.wires if np.abs(np.hstack(across)).max() > NEGLIGIBLE else ()
    return op.wires if isinstance(op, Fixed) else ()


def _passes(ops: Sequence[Fused], order: list[int], size: int) -> Iterator[tuple[set[int], list[Fused]]]:
    """Sets of `size` local wires, each with all the ops that can run next on them.

    `order` has the wire in each bit of a place, and may change between passes.
    """
    waiting = [(op, set(_flipped(op)), set(touched(op))) for op in ops]
    while waiting:
        local, blocked, members, left = set(waiting[0][1]), set[int](), [], []
        _fill(local, order, min(size, len(local) + min(_ADJACENT_BITS, size // 2)))
        for item in waiting:
            op, flipped, wires = item
            if blocked.isdisjoint(wires) and len(local | flipped) <= size:
                local |= flipped
                members.append(op)
            else:
                blocked |= wires
                left.append(item)
        _fill(local, order, size)
        yield local, members
        waiting = left


def _fill(local: set[int], order: list[int], size: int) -> None:
    """Add the wires of the lowest bits until there are `size`."""
    local.update([wire for wire in order if wire not in local][: size - len(local)])
