"""Runs the ops of one pass on one block, forwards or backwards."""

from typing import Any

from qml_classifier.engine.fused import gates, measures, pairs, phases, triples
from qml_classifier.engine.fused.gates import add_to, entries, put
from qml_classifier.engine.fused.jit import inlined
from qml_classifier.engine.fused.layout import (
    DENSE,
    DIAGONAL,
    FLIP,
    LANE_SWAP,
    LEVEL,
    MEMBER,
    PAIR,
    PARITY,
    PHASE,
    TRIPLE_Y,
    Plan,
)
from qml_classifier.engine.fused.turns import get_quaternion
from qml_classifier.engine.fused.vector import splat
from qml_classifier.engine.program import Array


@inlined
def _move(plan: Plan, op: Any, block: Array, spare: Array, inverse: bool) -> None:
    """The ops without angles."""
    table = entries(plan, op)
    if op.code == FLIP:
        gates.flip(block, table)
    elif op.code == LANE_SWAP:
        gates.swap_lanes(block, table, op.argument)
    else:
        gates.multiply(
            block, table, plan.matrices[op.argument + inverse * 2 * op.size * op.size :], op.size, spare
        )


@inlined
def _unturn(space: Any, code: int, number: int, ket: Array, bra: Array, table: Array) -> None:
    x, y, z = gates.unturn(code, get_quaternion(space.quaternions, number), ket, bra, table)
    add_to(space.sums, 3 * number, x)
    add_to(space.sums, 3 * number + 1, y)
    add_to(space.sums, 3 * number + 2, z)


@inlined
def _is_skipped(op: Any, base: int) -> bool:
    return op.code in (MEMBER, LEVEL) or base & op.mask != op.value


@inlined
def build_matrices(plan: Plan, space: Any, at: Any) -> None:
    """Make the matrices of the pass `at` from the identity, with cotangents of zero."""
    matrices, zero = space.matrices, splat(space.matrices, 0)
    for entry in range(16 * plan.n_pairs if at.first_block_op > at.first_op else 0):
        put(matrices, entry, (splat(matrices, entry % 16 % 5 == 0), zero))
        put(space.d_matrices, entry, (zero, zero))
    for number in range(at.first_op, at.first_block_op):
        op = plan.ops[number]
        if op.code == FLIP:
            gates.flip(matrices, entries(plan, op))
        else:
            gates.turn(op.code, get_quaternion(space.quaternions, number), matrices, entries(plan, op))


@inlined
def undo_matrices(plan: Plan, space: Any, at: Any) -> None:
    for number in range(at.first_block_op - 1, at.first_op - 1, -1):
        op = plan.ops[number]
        table = entries(plan, op)
        if op.code == FLIP:
            gates.flip(space.matrices, table)
            gates.flip(space.d_matrices, table)
        else:
            _unturn(space, op.code, number, space.matrices, space.d_matrices, table)


@inlined
def forward(plan: Plan, space: Any, first_op: int, end_op: int, base: int) -> None:
    """`base` is the block's index in the state. Measurements add to their slots."""
    ket = space.ket
    for number in range(first_op, end_op):
        op = plan.ops[number]
        if _is_skipped(op, base):
            continue
        table = entries(plan, op)
        if op.code <= PHASE:
            gates.turn(op.code, get_quaternion(space.quaternions, number), ket, table)
        elif op.code <= DENSE:
            _move(plan, op, ket, space.spare, False)
        elif op.code == PAIR:
            pairs.apply(space.matrices, op.argument, ket, table)
        elif op.code <= TRIPLE_Y:
            triples.apply(op.code, number, space, table)
        elif op.code == DIAGONAL:
            phases.apply(plan, space, number, base)
        elif op.code == PARITY:
            measures.read_parities(plan, space, number, base)
        else:
            measures.read_distribution(plan, space, op, base)


@inlined
def backward(plan: Plan, space: Any, first_op: int, end_op: int, base: int) -> None:
    """The slots hold their cotangents."""
    ket, bra = space.ket, space.bra
    for number in range(end_op - 1, first_op - 1, -1):
        op = plan.ops[number]
        if _is_skipped(op, base):
            continue
        table = entries(plan, op)
        if op.code <= PHASE:
            _unturn(space, op.code, number, ket, bra, table)
        elif op.code <= DENSE:
            _move(plan, op, ket, space.spare, True)
            _move(plan, op, bra, space.spare, True)
        elif op.code == PAIR:
            pairs.undo(space.matrices, space.d_matrices, op.argument, ket, bra, table)
        elif op.code <= TRIPLE_Y:
            triples.undo(op.code, number, space, table)
        elif op.code == DIAGONAL:
            phases.undo(plan, space, number, base)
        elif op.code == PARITY:
            measures.pull_parities(plan, space, number, base)
        else:
            measures.pull_distribution(plan, space, op, base)
