r"""Many gates on the same two wires, applied as one 4x4 matrix for each lane.

The matrix $U$ is 16 amplitudes, row by row, made by running those gates on the identity. Its cotangent
$\sum \lambda \psi^\dagger$, with $\psi$ from before the gates, then takes the bra's place as they are undone.
"""

from qml_classifier.engine.fused.gates import Vectors, get, put
from qml_classifier.engine.fused.jit import inlined
from qml_classifier.engine.program import Array


@inlined
def _plus(total: Vectors, entry: Vectors, amplitude: Vectors, conjugate: bool) -> Vectors:
    """`total` plus `entry`, or its conjugate, times `amplitude`."""
    (mr, mi), (ar, ai) = entry, amplitude
    real, imaginary = total[0] + mr * ar, total[1] + mr * ai
    return (real + mi * ai, imaginary - mi * ar) if conjugate else (real - mi * ai, imaginary + mi * ar)


@inlined
def _dot(matrices: Array, start: int, quad: Vectors, adjoint: bool) -> Vectors:
    """The row of $U$ that begins at `start`, or with `adjoint` that conjugated column, times four amplitudes."""
    (mr, mi), (ar, ai), step = get(matrices, start), quad[0], 4 if adjoint else 1
    total = (mr * ar + mi * ai, mr * ai - mi * ar) if adjoint else (mr * ar - mi * ai, mr * ai + mi * ar)
    total = _plus(total, get(matrices, start + step), quad[1], adjoint)
    total = _plus(total, get(matrices, start + 2 * step), quad[2], adjoint)
    return _plus(total, get(matrices, start + 3 * step), quad[3], adjoint)


@inlined
def _quad(block: Array, table: Array, at: int) -> Vectors:
    return (
        get(block, table[at]),
        get(block, table[at + 1]),
        get(block, table[at + 2]),
        get(block, table[at + 3]),
    )


@inlined
def apply(matrices: Array, start: int, ket: Array, table: Array) -> None:
    for at in range(0, len(table), 4):
        quad = _quad(ket, table, at)
        for row in range(4):
            put(ket, table[at + row], _dot(matrices, start + 4 * row, quad, False))


@inlined
def undo(matrices: Array, cotangents: Array, start: int, ket: Array, bra: Array, table: Array) -> None:
    for at in range(0, len(table), 4):
        kets, bras = _quad(ket, table, at), _quad(bra, table, at)
        for column in range(4):
            entry = start + column
            before, pulled = _dot(matrices, entry, kets, True), _dot(matrices, entry, bras, True)
            put(ket, table[at + column], before)
            put(bra, table[at + column], pulled)
            put(cotangents, entry, _plus(get(cotangents, entry), before, bras[0], True))
            put(cotangents, entry + 4, _plus(get(cotangents, entry + 4), before, bras[1], True))
            put(cotangents, entry + 8, _plus(get(cotangents, entry + 8), before, bras[2], True))
            put(cotangents, entry + 12, _plus(get(cotangents, entry + 12), before, bras[3], True))
