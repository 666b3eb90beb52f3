r"""Many diagonal gates in one sweep.

A few gates give each amplitude one of only a few phases. These are the leaves of a tree with a level for each gate,
whose *nodes* are their parent's phase times $e^{-i s \theta / 2}$, with $s$ one of -1, 0 and 1. An amplitude is
multiplied by one leaf of each tree. Going backwards, $\Im\langle\lambda|\psi\rangle$ is summed in the leaves and
handed up, so that each level can read off its gate's gradient.
"""

from typing import Any

from qml_classifier.engine.fused.gates import Vectors, add_to, entries, get, put
from qml_classifier.engine.fused.jit import inlined
from qml_classifier.engine.fused.layout import Plan
from qml_classifier.engine.fused.turns import get_quaternion
from qml_classifier.engine.fused.vector import load, splat, store
from qml_classifier.engine.program import Array


@inlined
def _times(a: Vectors, b: Vectors) -> Vectors:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inlined
def _grow(plan: Plan, space: Any, diagonal: int, base: int) -> None:
    """Make the trees of the op `diagonal`, with sums of zero. Node 0 is the root of all."""
    nodes, zero = space.nodes, splat(space.nodes, 0)
    put(nodes, 0, (splat(nodes, 1), zero))
    for number in range(diagonal - plan.ops[diagonal].argument, diagonal):
        level, q = plan.ops[number], get_quaternion(space.quaternions, number)
        table, acts, first = entries(plan, level), base & level.mask == level.value, level.argument
        for entry in range(level.count):
            phase, sign = get(nodes, table[2 * entry]), table[2 * entry + 1]
            if acts and sign:
                phase = _times(phase, (q[0], -q[3] if sign > 0 else q[3]))
            put(nodes, first + entry, phase)
            store(space.node_sums, first + entry, zero)


@inlined
def hand_up(plan: Plan, node_sums: Array, level: Any) -> Vectors:
    """Add a level's sums to their parents', and return their total, each with its sign."""
    table, first, total = entries(plan, level), level.argument, splat(node_sums, 0)
    for entry in range(level.count):
        value = load(node_sums, first + entry)
        add_to(node_sums, table[2 * entry], value)
        total = total + value * splat(node_sums, table[2 * entry + 1])
    return total


@inlined
def apply(plan: Plan, space: Any, number: int, base: int) -> None:
    _grow(plan, space, number, base)
    op, ket, nodes = plan.ops[number], space.ket, space.nodes
    table, size = entries(plan, op), op.size
    for at in range(0, len(table), size):
        amplitude = get(ket, table[at])
        for tree in range(1, size):
            amplitude = _times(amplitude, get(nodes, table[at + tree]))
        put(ket, table[at], amplitude)


@inlined
def undo(plan: Plan, space: Any, number: int, base: int) -> None:
    _grow(plan, space, number, base)
    op, ket, bra, nodes, node_sums = plan.ops[number], space.ket, space.bra, space.nodes, space.node_sums
    table, size = entries(plan, op), op.size
    for at in range(0, len(table), size):
        address, leaf = table[at], table[at + 1]
        a, c = get(ket, address), get(bra, address)
        overlap, phase = c[0] * a[1] - c[1] * a[0], get(nodes, leaf)
        add_to(node_sums, leaf, overlap)
        for tree in range(2, size):
            leaf = table[at + tree]
            phase = _times(phase, get(nodes, leaf))
            add_to(node_sums, leaf, overlap)
        inverse = phase[0], -phase[1]
        put(ket, address, _times(a, inverse))
        put(bra, address, _times(c, inverse))
    for before in range(number - 1, number - op.argument - 1, -1):
        level = plan.ops[before]
        total = hand_up(plan, node_sums, level)
        if base & level.mask == level.value:
            add_to(space.sums, 3 * before + 2, total)
