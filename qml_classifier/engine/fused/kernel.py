"""The kernel's entry point: shares tiles or blocks among threads, and moves data between rows and lanes.

A run is a span of *legs*. With P passes, legs 0 to P - 1 go forwards and legs P to 2P - 1 go back again.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from qml_classifier.engine.fused import blocks, turns
from qml_classifier.engine.fused.gates import clear, get, put
from qml_classifier.engine.fused.jit import expanded, inlined, routine
from qml_classifier.engine.fused.layout import VECTOR_BYTES, Plan
from qml_classifier.engine.fused.vector import lanes_of
from qml_classifier.engine.program import Array

_STAGGER = 22
"""Vectors between the ket and the bra, so that their amplitudes fall in different sets of the cache."""


class Space(NamedTuple):
    """One thread's working memory. All but `shared_trig` are arrays of vectors."""

    ket: Array
    bra: Array
    spare: Array
    quaternions: Array
    tails: Array
    sums: Array
    axes: Array
    totals: Array
    slots: Array
    shared_trig: Array
    matrices: Array
    d_matrices: Array
    nodes: Array
    node_sums: Array


class Batch(NamedTuple):
    """The rows of one run. Arrays that the run does not use are empty.

    Attributes:
        first_wanted: The earliest op with a gradient to give, or -1 to go back to the amplitudes.
        columns: Read as the cotangent if the run goes backwards, and else added to.
        states: Where to keep the states, from a forward run until the backward one undoes them.
    """

    n_rows: int
    first_wanted: int
    shared: Array
    trig: Array
    amplitudes: Array
    states: Array
    columns: Array
    d_rows: Array
    d_shared: Array
    d_amplitudes: Array


@expanded
def _aligned(array: Array) -> Array:
    return array[(-np.intp(array.ctypes.data) % VECTOR_BYTES) // array.itemsize :]


@inlined
def _space_ends(plan: Plan) -> Any:
    """Where each array of a `Space` ends, in vectors."""
    block, n_ops, n_turns = 1 << plan.local_bits, len(plan.ops), len(plan.turns)
    ket = 2 * block + _STAGGER
    of_blocks = ket + 4 * block
    of_ops = of_blocks + 11 * n_ops
    of_slots = of_ops + 4 * n_turns + len(plan.slot_columns)
    of_pairs = of_slots + n_turns + 64 * plan.n_pairs
    return (
        *(ket, ket + 2 * block, of_blocks),
        *(of_blocks + 4 * n_ops, of_blocks + 8 * n_ops, of_ops),
        *(of_ops + 3 * n_turns, of_ops + 4 * n_turns, of_slots, of_slots + n_turns),
        *(of_pairs - 32 * plan.n_pairs, of_pairs, of_pairs + 2 * plan.n_nodes, of_pairs + 3 * plan.n_nodes),
    )


@expanded
def _space(plan: Plan, memory: Array) -> Space:
    m, n = _aligned(memory), lanes_of(memory)
    a, b, c, d, e, f, g, h, i, j, k, p, q, end = _space_ends(plan)
    return Space(
        *(m[: a * n], m[a * n : b * n], m[b * n : c * n], m[c * n : d * n], m[d * n : e * n]),
        *(m[e * n : f * n], m[f * n : g * n], m[g * n : h * n], m[h * n : i * n], m[i * n : j * n]),
        *(m[j * n : k * n], m[k * n : p * n], m[p * n : q * n], m[q * n : end * n]),
    )


@inlined
def _fetch(plan: Plan, block: Array, state: Array, base: int, pairs: Array) -> None:
    size = 2 << plan.local_bits
    if len(pairs) < size:
        clear(block, 0, size)
    for entry in range(len(pairs) // 2):
        put(block, pairs[2 * entry], get(state, base + pairs[2 * entry + 1]))


@inlined
def _return(block: Array, state: Array, base: int, pairs: Array) -> None:
    for entry in range(len(pairs) // 2):
        put(state, base + pairs[2 * entry + 1], get(block, pairs[2 * entry]))


@inlined
def _trade_amplitudes(
    plan: Plan,
    block: Array,
    base: int,
    pairs: Array,
    rows: Array,
    first_row: int,
    n_lanes: int,
    outwards: bool,
) -> None:
    """Fill the ket with the rows' amplitudes or else with |0>, or read their gradient from the bra."""
    stride, idle = 2 * lanes_of(block), plan.idle_wires
    for lane in range(n_lanes):
        row, low = first_row + (lane >> plan.lane_wires), lane & ((1 << plan.lane_wires) - 1)
        if low & ((1 << idle) - 1):
            continue
        if rows.size == 0:
            block[lane] = 1
            continue
        for entry in range(len(pairs) // 2):
            place = np.uintp(stride * pairs[2 * entry] + lane)
            column = np.uintp(((base + pairs[2 * entry + 1]) << plan.lane_wires | low) >> idle)
            if outwards:
                rows[row, column] = 2 * block[place]
            else:
                block[place] = rows[row, column]


@inlined
def _trade_columns(
    plan: Plan, slots: Array, at: Any, columns: Array, first_row: int, n_lanes: int, outwards: bool
) -> None:
    """Add a pass's slots to the rows' columns, or fill them from the columns' cotangent."""
    for slot in range(at.first_slot, at.end_slot):
        for lane in range(n_lanes):
            row, low = first_row + (lane >> plan.lane_wires), lane & ((1 << plan.lane_wires) - 1)
            place, column, sign = (
                slot * lanes_of(slots) + lane,
                plan.slot_columns[slot, low],
                plan.slot_signs[slot, low],
            )
            if outwards:
                columns[row, column] += sign * slots[place]
            else:
                slots[place] = sign * columns[row, column]


@inlined
def _leg(
    plan: Plan,
    space: Space,
    batch: Batch,
    tile: int,
    leg: int,
    both: bool,
    part: int,
    n_parts: int,
    kets: Array,
    bras: Array,
) -> None:
    """One thread's `part` of the blocks of one pass over one tile. `both` if the run comes back as well."""
    n_passes, lanes = len(plan.passes), lanes_of(kets)
    backward, wanted = leg >= n_passes, batch.first_wanted
    at = plan.passes[2 * n_passes - 1 - leg if backward else leg]
    if backward and at.end_op <= wanted:
        return
    last = leg in (n_passes - 1, 2 * n_passes - 1) or (backward and at.first_op <= wanted)
    enter = plan.tables[at.enter : at.enter + 2 * at.n_enter]
    leave = plan.tables[at.leave : at.leave + 2 * at.n_leave]
    first_row = tile * (lanes >> plan.lane_wires)
    n_lanes = min(lanes, (batch.n_rows - first_row) << plan.lane_wires)
    if batch.states.size:
        kets = _aligned(batch.states)[tile * (2 * lanes << plan.n_bits) :]

    turns.compose_rows(plan, space, batch.trig, tile, at.first_op, at.end_op, backward)
    blocks.build_matrices(plan, space, at)
    clear(space.slots, at.first_slot, at.end_slot)
    if backward:
        clear(space.sums, 3 * at.first_op, 3 * at.end_op)
        _trade_columns(plan, space.slots, at, batch.columns[0], first_row, n_lanes, False)
    base = 0
    for block in range((part + 1) * at.n_blocks // n_parts):
        if block >= part * at.n_blocks // n_parts and backward:
            _fetch(plan, space.ket, kets, base, leave)
            _fetch(plan, space.bra, bras, base, leave[: 0 if leg == n_passes else len(leave)])
            blocks.backward(plan, space, max(at.first_block_op, wanted), at.end_op, base)
            if not last:
                _return(space.ket, kets, base, enter)
                _return(space.bra, bras, base, enter)
            elif batch.d_amplitudes.size:
                _trade_amplitudes(plan, space.bra, base, enter, batch.d_amplitudes, first_row, n_lanes, True)
        elif block >= part * at.n_blocks // n_parts:
            _fetch(plan, space.ket, kets, base, enter[: len(enter) if leg else 0])
            if leg == 0:
                _trade_amplitudes(plan, space.ket, base, enter, batch.amplitudes, first_row, n_lanes, False)
            blocks.forward(plan, space, at.first_block_op, at.end_op, base)
            if not last or both or batch.states.size:
                _return(space.ket, kets, base, leave)
        base = (base - at.outer_bits) & at.outer_bits  # The next number made of these bits.
    if backward:
        blocks.undo_matrices(plan, space, at)
        turns.settle_tile(plan, space, batch.d_rows[part], first_row, n_lanes, at.first_op, at.end_op)
    elif not both:
        _trade_columns(plan, space.slots, at, batch.columns[part], first_row, n_lanes, True)


@routine
def _work(
    plan: Plan,
    batch: Batch,
    legs: Any,
    stage: int,
    thread: int,
    n_threads: int,
    split: bool,
    memory: Array,
    states: Array,
    d_shared: Array,
) -> None:
    """Whole tiles for this thread or, with `split`, its part of one leg of one tile."""
    space, lanes, n_legs = _space(plan, memory[thread]), lanes_of(memory), legs[1] - legs[0]
    both = legs[1] > len(plan.passes)
    n_tiles = -(-(batch.n_rows << plan.lane_wires) // lanes)
    n_stages = n_tiles * n_legs if split else 1
    if split:
        tiles, legs = (
            (stage // n_legs, stage // n_legs + 1),
            (legs[0] + stage % n_legs, legs[0] + stage % n_legs + 1),
        )
        owner, part, n_parts = 0, thread, n_threads
    else:
        tiles = thread * n_tiles // n_threads, (thread + 1) * n_tiles // n_threads
        owner, part, n_parts = thread, 0, 1
    if stage == 0:
        turns.compose_shared(plan, space, batch.shared, both)
    kets = _aligned(states[owner])
    for tile in range(*tiles):
        for leg in range(*legs):
            _leg(plan, space, batch, tile, leg, both, part, n_parts, kets, kets[2 * lanes << plan.n_bits :])
    if both and stage == n_stages - 1:
        turns.settle_shared(plan, space, d_shared[thread])


def memory_shapes(plan: Plan, lanes: int, n_threads: int, split: bool) -> tuple[tuple[int, int], ...]:
    """The shapes of the arguments `memory` and `states` of `run`, with room to align them."""
    space, states = _space_ends.py_func(plan)[-1], 4 << plan.n_bits
    return (n_threads, (space + 1) * lanes), (1 if split else n_threads, (states + 1) * lanes)


def run(
    plan: Plan,
    batch: Batch,
    first_leg: int,
    end_leg: int,
    n_threads: int,
    split: bool,
    memory: Array,
    states: Array,
    parallel: bool,
) -> None:
    """Run the legs for all rows. With `split`, threads share each tile and add to their own `columns` and `d_rows`."""
    dtype, lanes, legs = batch.shared.dtype, lanes_of(batch.shared), (first_leg, end_leg)
    # Here Numba would make `np.zeros` or any array expression a parallel loop, which a forked process dies of.
    d_shared = np.empty((n_threads, len(batch.d_shared)), dtype)
    n_tiles = -(-(batch.n_rows << plan.lane_wires) // lanes)
    for stage in range(n_tiles * (end_leg - first_leg) if split else 1):
        if not parallel:
            for thread in range(n_threads):
                _work(plan, batch, legs, stage, thread, n_threads, split, memory, states, d_shared)
        else:
            for thread in numba.prange(n_threads):
                _work(plan, batch, legs, stage, np.intp(thread), n_threads, split, memory, states, d_shared)
    for thread in range(n_threads):
        for column in range(len(batch.d_shared)):
            batch.d_shared[column] += d_shared[thread, column]
