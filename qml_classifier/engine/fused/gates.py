r"""The loops over one block: each op forwards on the ket, and backwards on the ket and the bra.

A rotation is the unit quaternion $q = (w, x, y, z)$, for the matrix $w - i(xX + yY + zZ)$. Going backwards, it
also sums the three numbers $\Im\langle\lambda|P|\psi\rangle$ for $P = X, Y, Z$, from which the gradient of
every angle in it follows. An amplitude is a pair of vectors, its real and imaginary parts.
"""

from typing import Any

from qml_classifier.engine.fused.jit import expanded, inlined
from qml_classifier.engine.fused.layout import PHASE, TURN, TURN_X, TURN_Y, TURN_Z, Plan
from qml_classifier.engine.fused.vector import exchange, load, splat, store
from qml_classifier.engine.program import Array

type Vectors = Any
"""A vector or a tuple of them."""


@expanded
def entries(plan: Plan, op: Any) -> Array:
    return plan.tables[op.table : op.table + op.size * op.count]


@inlined
def get(block: Array, address: int) -> Vectors:
    return load(block, 2 * address), load(block, 2 * address + 1)


@inlined
def put(block: Array, address: int, amplitude: Vectors) -> None:
    store(block, 2 * address, amplitude[0])
    store(block, 2 * address + 1, amplitude[1])


@inlined
def add_to(array: Array, index: int, value: Vectors) -> None:
    store(array, index, load(array, index) + value)


@inlined
def clear(array: Array, start: int, stop: int) -> None:
    for index in range(start, stop):
        store(array, index, splat(array, 0))


@inlined
def _rotated(code: int, q: Vectors, low: Vectors, high: Vectors) -> Vectors:
    """The two amplitudes after the rotation. `code` is a constant wherever this is inlined."""
    (w, x, y, z), (ar, ai), (br, bi) = q, low, high
    cr, ci, dr, di = w * ar, w * ai, w * br, w * bi
    if code in (TURN, TURN_X):
        cr, ci, dr, di = cr + x * bi, ci - x * br, dr + x * ai, di - x * ar
    if code in (TURN, TURN_Y):
        cr, ci, dr, di = cr - y * br, ci - y * bi, dr + y * ar, di + y * ai
    if code in (TURN, TURN_Z):
        cr, ci, dr, di = cr + z * ai, ci - z * ar, dr - z * bi, di + z * br
    return (cr, ci), (dr, di)


@inlined
def _turn(code: int, q: Vectors, ket: Array, pairs: Array) -> None:
    for entry in range(len(pairs) // 2):
        low, high = pairs[2 * entry], pairs[2 * entry + 1]
        a, b = _rotated(code, q, get(ket, low), get(ket, high))
        put(ket, low, a)
        put(ket, high, b)


@inlined
def _unturn(code: int, inverse: Vectors, ket: Array, bra: Array, pairs: Array) -> Vectors:
    x = y = z = splat(ket, 0)
    for entry in range(len(pairs) // 2):
        low, high = pairs[2 * entry], pairs[2 * entry + 1]
        a, b, c, d = get(ket, low), get(ket, high), get(bra, low), get(bra, high)
        (ar, ai), (br, bi), (cr, ci), (dr, di) = a, b, c, d
        if code in (TURN, TURN_X):
            x = x + (cr * bi - ci * br + dr * ai - di * ar)
        if code in (TURN, TURN_Y):
            y = y + (dr * ar + di * ai - cr * br - ci * bi)
        if code in (TURN, TURN_Z):
            z = z + (cr * ai - ci * ar - dr * bi + di * br)
        a, b = _rotated(code, inverse, a, b)
        c, d = _rotated(code, inverse, c, d)
        put(ket, low, a)
        put(ket, high, b)
        put(bra, low, c)
        put(bra, high, d)
    return x, y, z


@inlined
def _phased(q: Vectors, amplitude: Vectors) -> Vectors:
    return q[0] * amplitude[0] + q[3] * amplitude[1], q[0] * amplitude[1] - q[3] * amplitude[0]


@inlined
def turn(code: int, q: Vectors, ket: Array, table: Array) -> None:
    if code == TURN:
        _turn(TURN, q, ket, table)
    elif code == TURN_X:
        _turn(TURN_X, q, ket, table)
    elif code == TURN_Y:
        _turn(TURN_Y, q, ket, table)
    elif code == TURN_Z:
        _turn(TURN_Z, q, ket, table)
    elif code == PHASE:
        for entry in range(len(table)):
            put(ket, table[entry], _phased(q, get(ket, table[entry])))


@inlined
def unturn(code: int, q: Vectors, ket: Array, bra: Array, table: Array) -> Vectors:
    """Undo a rotation on both blocks, and return its three sums."""
    zero = splat(ket, 0)
    inverse = q[0], -q[1], -q[2], -q[3]
    if code == TURN:
        return _unturn(TURN, inverse, ket, bra, table)
    if code == TURN_X:
        return _unturn(TURN_X, inverse, ket, bra, table)
    if code == TURN_Y:
        return _unturn(TURN_Y, inverse, ket, bra, table)
    if code == TURN_Z:
        return _unturn(TURN_Z, inverse, ket, bra, table)
    z = zero
    for entry in range(len(table)):
        a, c = get(ket, table[entry]), get(bra, table[entry])
        z = z + (c[0] * a[1] - c[1] * a[0])
        put(ket, table[entry], _phased(inverse, a))
        put(bra, table[entry], _phased(inverse, c))
    return zero, zero, z


@inlined
def flip(block: Array, pairs: Array) -> None:
    for entry in range(len(pairs) // 2):
        low, high = pairs[2 * entry], pairs[2 * entry + 1]
        a, b = get(block, low), get(block, high)
        put(block, low, b)
        put(block, high, a)


@inlined
def swap_lanes(block: Array, pairs: Array, bit: int) -> None:
    for entry in range(len(pairs) // 2):
        low, high = pairs[2 * entry], pairs[2 * entry + 1]
        (ar, ai), (br, bi) = get(block, low), get(block, high)
        (ar, br), (ai, bi) = exchange(ar, br, bit), exchange(ai, bi, bit)
        put(block, low, (ar, ai))
        put(block, high, (br, bi))


@inlined
def multiply(block: Array, groups: Array, matrix: Array, size: int, spare: Array) -> None:
    for start in range(0, len(groups), size):
        for column in range(size):
            put(spare, column, get(block, groups[start + column]))
        for row in range(size):
            real = imaginary = splat(block, 0)
            for column in range(size):
                entry = 2 * (row * size + column)
                mr, mi, (ar, ai) = (
                    splat(block, matrix[entry]),
                    splat(block, matrix[entry + 1]),
                    get(spare, column),
                )
                real, imaginary = real + (mr * ar - mi * ai), imaginary + (mr * ai + mi * ar)
            put(block, groups[start + row], (real, imaginary))
