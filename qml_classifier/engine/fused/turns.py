r"""From angles to each op's quaternion, and from its three sums to the angles' gradients.

An op's turns are multiplied from the last to the first. The product so far carries each turn's axis to the end
of the op, where the gradient of its angle is the dot product of that axis with the op's sums.
"""

import math
from typing import Any

from qml_classifier.engine.fused.gates import Vectors, add_to
from qml_classifier.engine.fused.jit import inlined
from qml_classifier.engine.fused.layout import NO_COLUMN, Plan
from qml_classifier.engine.fused.vector import lanes_of, load, splat, store
from qml_classifier.engine.program import Array


@inlined
def get_quaternion(array: Array, op: int) -> Vectors:
    return load(array, 4 * op), load(array, 4 * op + 1), load(array, 4 * op + 2), load(array, 4 * op + 3)


@inlined
def _put_quaternion(array: Array, op: int, q: Vectors) -> None:
    store(array, 4 * op, q[0])
    store(array, 4 * op + 1, q[1])
    store(array, 4 * op + 2, q[2])
    store(array, 4 * op + 3, q[3])


@inlined
def _cross(a: Vectors, b: Vectors) -> Vectors:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _extended(
    q: Vectors, turn: Any, index: int, cosine: Vectors, sine: Vectors, axes: Array, backward: bool
) -> Vectors:
    """`q` times a turn. Going backwards, also note the turn's axis as `q` carries it."""
    w, u, n = q[0], q[1:], (splat(axes, turn.x), splat(axes, turn.y), splat(axes, turn.z))
    across = _cross(u, n)
    tx, ty, tz = w * n[0] + across[0], w * n[1] + across[1], w * n[2] + across[2]
    if backward:
        two, bent = splat(axes, 2), _cross(u, (tx, ty, tz))
        store(axes, 3 * index, n[0] + two * bent[0])
        store(axes, 3 * index + 1, n[1] + two * bent[1])
        store(axes, 3 * index + 2, n[2] + two * bent[2])
    along = u[0] * n[0] + u[1] * n[1] + u[2] * n[2]
    return (
        cosine * w - sine * along,
        cosine * u[0] + sine * tx,
        cosine * u[1] + sine * ty,
        cosine * u[2] + sine * tz,
    )


@inlined
def compose_shared(plan: Plan, space: Any, shared: Array, backward: bool) -> None:
    """The part that is the same for all rows: shared sines and cosines, and the product of each op's last turns."""
    zero = splat(shared, 0)
    for number in range(len(plan.ops)):
        op = plan.ops[number]
        q = splat(shared, 1), zero, zero, zero
        for index in range(op.end_turn - 1, op.first_turn - 1, -1):
            turn = plan.turns[index]
            store(space.totals, index, zero)
            if turn.trig == NO_COLUMN:
                angle = turn.offset if turn.column == NO_COLUMN else turn.scale * shared[turn.column]
                half = shared.dtype.type(angle / 2)
                cosine, sine = math.cos(half), math.sin(half)
                space.shared_trig[2 * index], space.shared_trig[2 * index + 1] = cosine, sine
                if index >= op.first_shared:
                    q = _extended(
                        q, turn, index, splat(shared, cosine), splat(shared, sine), space.axes, backward
                    )
        _put_quaternion(space.tails, number, q)
        _put_quaternion(space.quaternions, number, q)


@inlined
def compose_rows(
    plan: Plan, space: Any, trig: Array, tile: int, first_op: int, end_op: int, backward: bool
) -> None:
    """Finish the quaternions for one tile. `trig` has the shape `(2, n_angles, n_tiles * lanes)`."""
    n_tiles = trig.shape[2] // lanes_of(trig)
    for number in range(first_op, end_op):
        op = plan.ops[number]
        if op.first_shared == op.first_turn:
            continue
        q = get_quaternion(space.tails, number)
        for index in range(op.first_shared - 1, op.first_turn - 1, -1):
            turn = plan.turns[index]
            if turn.trig == NO_COLUMN:
                cosine, sine = (
                    splat(trig, space.shared_trig[2 * index]),
                    splat(trig, space.shared_trig[2 * index + 1]),
                )
            else:
                cosine = load(trig, turn.trig * n_tiles + tile)
                sine = load(trig, (trig.shape[1] + turn.trig) * n_tiles + tile)
            q = _extended(q, turn, index, cosine, sine, space.axes, backward)
        _put_quaternion(space.quaternions, number, q)


@inlined
def settle_tile(
    plan: Plan, space: Any, d_rows: Array, first_row: int, n_lanes: int, first_op: int, end_op: int
) -> None:
    """Turn one tile's sums into gradients: at once for its rows, and as running totals for shared angles."""
    for number in range(first_op, end_op):
        op = plan.ops[number]
        x, y, z = (
            load(space.sums, 3 * number),
            load(space.sums, 3 * number + 1),
            load(space.sums, 3 * number + 2),
        )
        for index in range(op.first_turn, op.end_turn):
            turn, axes = plan.turns[index], space.axes
            gradient = (
                x * load(axes, 3 * index) + y * load(axes, 3 * index + 1) + z * load(axes, 3 * index + 2)
            )
            if turn.trig == NO_COLUMN:
                add_to(space.totals, index, gradient)
            elif d_rows.shape[1]:
                store(space.spare, 0, gradient * splat(axes, turn.scale))
                for lane in range(n_lanes):
                    d_rows[first_row + (lane >> plan.lane_wires), turn.column] += space.spare[lane]


@inlined
def settle_shared(plan: Plan, space: Any, d_shared: Array) -> None:
    lanes = lanes_of(d_shared)
    for column in range(len(d_shared)):
        d_shared[column] = 0
    for index in range(len(plan.turns)):
        turn = plan.turns[index]
        if turn.trig == NO_COLUMN and turn.column != NO_COLUMN:
            total = 0.0
            for lane in range(lanes):
                total += space.totals[index * lanes + lane]
            d_shared[turn.column] += turn.scale * total
