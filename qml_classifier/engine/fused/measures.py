"""Measurements on one block: forwards they add to their slots, and backwards their slots add to the bra.

Parities use the trees of `phases`, with a level for each: probabilities are summed in the leaves and handed up.
"""

from typing import Any

from qml_classifier.engine.fused.gates import Vectors, add_to, clear, entries, get, put
from qml_classifier.engine.fused.jit import inlined
from qml_classifier.engine.fused.layout import MARGINAL, Plan
from qml_classifier.engine.fused.phases import hand_up
from qml_classifier.engine.fused.vector import load, splat, store


@inlined
def _sign(bits: int) -> int:
    sign = 1
    while bits:
        sign, bits = -sign, bits & (bits - 1)
    return sign


@inlined
def _first_slot(plan: Plan, op: Any, base: int) -> int:
    slot = 0
    for bit in range(plan.n_bits):
        slot += plan.tables[op.argument + bit] * (base >> bit & 1)
    return slot


@inlined
def _pull(space: Any, address: int, cotangent: Vectors) -> None:
    """Give the bra its share of a probability's cotangent."""
    (ar, ai), (cr, ci) = get(space.ket, address), get(space.bra, address)
    put(space.bra, address, (cr + cotangent * ar, ci + cotangent * ai))


@inlined
def read_parities(plan: Plan, space: Any, number: int, base: int) -> None:
    op, deepest, sums = plan.ops[number], plan.ops[number - 1], space.node_sums
    table, size = entries(plan, op), op.size
    clear(sums, 0, deepest.argument + deepest.count)
    for at in range(0, len(table), size):
        real, imaginary = get(space.ket, table[at])
        for tree in range(1, size):
            add_to(sums, table[at + tree], real * real + imaginary * imaginary)
    for before in range(number - 1, number - op.argument - 1, -1):
        level = plan.ops[before]
        add_to(space.slots, level.slot, hand_up(plan, sums, level) * splat(sums, _sign(base & level.mask)))


@inlined
def pull_parities(plan: Plan, space: Any, number: int, base: int) -> None:
    op, sums = plan.ops[number], space.node_sums
    clear(sums, 0, 1)
    for before in range(number - op.argument, number):
        level = plan.ops[before]
        table, first = entries(plan, level), level.argument
        cotangent = load(space.slots, level.slot) * splat(sums, _sign(base & level.mask))
        for entry in range(level.count):
            share = cotangent * splat(sums, table[2 * entry + 1])
            store(sums, first + entry, load(sums, table[2 * entry]) + share)
    table, size = entries(plan, op), op.size
    for at in range(0, len(table), size):
        cotangent = load(sums, table[at + 1])
        for tree in range(2, size):
            cotangent = cotangent + load(sums, table[at + tree])
        _pull(space, table[at], cotangent)


@inlined
def read_distribution(plan: Plan, space: Any, op: Any, base: int) -> None:
    table, first = entries(plan, op), _first_slot(plan, op, base)
    for entry in range(op.count):
        (real, imaginary), slot = get(space.ket, table[2 * entry]), first + table[2 * entry + 1]
        if op.code == MARGINAL:
            add_to(space.slots, slot, real * real + imaginary * imaginary)
        else:
            store(space.slots, slot, real)
            store(space.slots, slot + 1, imaginary)


@inlined
def pull_distribution(plan: Plan, space: Any, op: Any, base: int) -> None:
    table, first, half = entries(plan, op), _first_slot(plan, op, base), splat(space.slots, 0.5)
    for entry in range(op.count):
        address, slot = table[2 * entry], first + table[2 * entry + 1]
        if op.code == MARGINAL:
            _pull(space, address, load(space.slots, slot))
        else:
            put(space.bra, address, (half * load(space.slots, slot), half * load(space.slots, slot + 1)))
