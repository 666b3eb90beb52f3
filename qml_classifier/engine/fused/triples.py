r"""Rotations about Y on three wires in one sweep, with a third of the arithmetic of three general gates.

$R_Y$ is real, so real and imaginary parts turn apart, and an *octet* of eight vectors stays in registers. A rotation
is its cosine times a shear by its tangent. Two wires get only the shear, and the third makes up for their cosines.
Rotations about X are the same between $S$ and $S^\dagger$, which only choose and negate parts.
"""

from typing import Any

from qml_classifier.engine.fused.gates import Vectors, add_to
from qml_classifier.engine.fused.jit import inlined
from qml_classifier.engine.fused.layout import TRIPLE_X, TRIPLE_Y
from qml_classifier.engine.fused.turns import get_quaternion
from qml_classifier.engine.fused.vector import load, splat, store
from qml_classifier.engine.program import Array


@inlined
def _coefficients(about_x: bool, number: int, quaternions: Array) -> Vectors:
    """From the three ops before op `number`: two tangents, and the scaled cosine and sine of the last rotation."""
    first, second = get_quaternion(quaternions, number - 3), get_quaternion(quaternions, number - 2)
    third = get_quaternion(quaternions, number - 1)
    # Far below rounding, this keeps a half turn's tangent finite and its square from overflowing.
    tiny = splat(quaternions, 1e-10 if quaternions.itemsize == 4 else 1e-30)
    cosines = first[0] + tiny, second[0] + tiny
    sines = (first[1], second[1], third[1]) if about_x else (first[2], second[2], third[2])
    scale = cosines[0] * cosines[1]
    return sines[0] / cosines[0], sines[1] / cosines[1], scale * third[0], scale * sines[2]


@inlined
def _framed(about_x: bool, part: int, v: Vectors) -> Vectors:
    r"""The signs in the real (`part` 0) or imaginary part of $i^k \psi$, where $k$ counts an index's set bits."""
    if not about_x:
        return v
    if part == 0:
        return v[0], -v[1], -v[2], -v[3], -v[4], -v[5], -v[6], v[7]
    return v[0], v[1], v[2], -v[3], v[4], -v[5], -v[6], -v[7]


@inlined
def _places(about_x: bool, part: int, table: Array, at: int) -> Vectors:
    even, odd = part, part ^ about_x
    return (
        *(2 * table[at] + even, 2 * table[at + 1] + odd, 2 * table[at + 2] + odd, 2 * table[at + 3] + even),
        *(
            2 * table[at + 4] + odd,
            2 * table[at + 5] + even,
            2 * table[at + 6] + even,
            2 * table[at + 7] + odd,
        ),
    )


@inlined
def _read(block: Array, p: Vectors) -> Vectors:
    return (
        *(load(block, p[0]), load(block, p[1]), load(block, p[2]), load(block, p[3])),
        *(load(block, p[4]), load(block, p[5]), load(block, p[6]), load(block, p[7])),
    )


@inlined
def _write(block: Array, p: Vectors, v: Vectors) -> None:
    store(block, p[0], v[0])
    store(block, p[1], v[1])
    store(block, p[2], v[2])
    store(block, p[3], v[3])
    store(block, p[4], v[4])
    store(block, p[5], v[5])
    store(block, p[6], v[6])
    store(block, p[7], v[7])


@inlined
def _rolled(v: Vectors) -> Vectors:
    """Make the octet's first wire its last."""
    return v[0], v[4], v[1], v[5], v[2], v[6], v[3], v[7]


@inlined
def _turn_first(c: Vectors, s: Vectors, v: Vectors) -> Vectors:
    return (
        *(c * v[0] - s * v[4], c * v[1] - s * v[5], c * v[2] - s * v[6], c * v[3] - s * v[7]),
        *(c * v[4] + s * v[0], c * v[5] + s * v[1], c * v[6] + s * v[2], c * v[7] + s * v[3]),
    )


@inlined
def _turned(k: Vectors, v: Vectors, one: Vectors) -> Vectors:
    """The compiler drops the products with `one`."""
    v = _rolled(_turn_first(one, k[0], v))
    v = _rolled(_turn_first(one, k[1], v))
    return _rolled(_turn_first(k[2], k[3], v))


@inlined
def _sum_first(a: Vectors, b: Vectors) -> Vectors:
    """The first wire's sum, for the ket `a` and the bra `b`."""
    raised = b[4] * a[0] + b[5] * a[1] + b[6] * a[2] + b[7] * a[3]
    return raised - b[0] * a[4] - b[1] * a[5] - b[2] * a[6] - b[3] * a[7]


@inlined
def _apply_part(about_x: bool, part: int, k: Vectors, ket: Array, table: Array, at: int) -> None:
    places = _places(about_x, part, table, at)
    after = _turned(k, _framed(about_x, part, _read(ket, places)), splat(ket, 1))
    _write(ket, places, _framed(about_x, part, after))


@inlined
def _undo_part(
    about_x: bool, part: int, k: Vectors, ket: Array, bra: Array, table: Array, at: int, sums: Vectors
) -> Vectors:
    places, one = _places(about_x, part, table, at), splat(ket, 1)
    a, b = _framed(about_x, part, _read(ket, places)), _framed(about_x, part, _read(bra, places))
    first, second = _sum_first(a, b), _sum_first(_rolled(a), _rolled(b))
    third = _sum_first(_rolled(_rolled(a)), _rolled(_rolled(b)))
    _write(ket, places, _framed(about_x, part, _turned(k, a, one)))
    _write(bra, places, _framed(about_x, part, _turned(k, b, one)))
    return sums[0] + first, sums[1] + second, sums[2] + third


@inlined
def apply(code: int, number: int, space: Any, table: Array) -> None:
    k, ket = _coefficients(code == TRIPLE_X, number, space.quaternions), space.ket
    for at in range(0, len(table), 8):
        if code == TRIPLE_X:
            _apply_part(True, 0, k, ket, table, at)
            _apply_part(True, 1, k, ket, table, at)
        else:
            _apply_part(False, 0, k, ket, table, at)
            _apply_part(False, 1, k, ket, table, at)


@inlined
def undo(code: int, number: int, space: Any, table: Array) -> None:
    k, ket, bra = _coefficients(code == TRIPLE_X, number, space.quaternions), space.ket, space.bra
    inverse, zero = (-k[0], -k[1], k[2], -k[3]), splat(ket, 0)
    sums = zero, zero, zero
    for at in range(0, len(table), 8):
        if code == TRIPLE_X:
            sums = _undo_part(True, 0, inverse, ket, bra, table, at, sums)
            sums = _undo_part(True, 1, inverse, ket, bra, table, at, sums)
        else:
            sums = _undo_part(False, 0, inverse, ket, bra, table, at, sums)
            sums = _undo_part(False, 1, inverse, ket, bra, table, at, sums)
    for member in range(3):
        add_to(space.sums, 3 * (number - 3 + member) + (code == TRIPLE_Y), sums[member])
