r"""The kernels that go from angles to each gate's matrix, and from its sums to the angles' gradients.

The sums are a vector $s$ at the end of the gate, and the last turn's angle has the gradient $n \cdot s / 2$,
with $n$ its axis. Turning $s$ back by that angle gives the same for the turn before.
"""

import triton
import triton.language as tl

from qml_classifier.engine.gpu.launch import Kernel
from qml_classifier.engine.gpu.layout import (
    AXIS_X,
    AXIS_Y,
    AXIS_Z,
    COLUMN,
    GATE,
    M00,
    M01,
    M10,
    M11,
    MATRIX_SIZE,
    PER_ROW,
    SCALE,
    TURN_LINKS,
    TURN_REALS,
)


@Kernel
def compose(
    links: tl.tensor,
    reals: tl.tensor,
    starts: tl.tensor,
    constants: tl.tensor,
    n_shared_gates: tl.tensor,
    n_row_gates: tl.tensor,
    most_turns: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    shared: tl.tensor,
    matrices: tl.tensor,
    n_matrices: tl.tensor,
    LANES: tl.constexpr,
) -> None:
    """Fill `matrices`, one for each lane: its gate's turns times its gate's entry of `constants`."""
    number = tl.program_id(0) * LANES + tl.arange(0, LANES)
    exists = number < n_matrices
    among_rows, divisor = tl.maximum(number - n_shared_gates, 0), tl.maximum(n_row_gates, 1)
    gate = tl.where(number < n_shared_gates, number, n_shared_gates + among_rows % divisor)
    row = rows + (among_rows // divisor).to(tl.int64) * width
    start, end = tl.load(starts + gate, exists, 0), tl.load(starts + gate + 1, exists, 0)

    # The product so far is w - i (x X + y Y + z Z).
    x = tl.full([LANES], 0, matrices.dtype.element_ty)
    w, y, z, step = x + 1, x, x, 0
    while step < most_turns:
        angle, nx, ny, nz = _turn(links, reals, start + step, row, shared, start + step < end)
        cosine, sine = tl.cos(angle * 0.5), tl.sin(angle * 0.5)
        w, x, y, z = (
            cosine * w - sine * (nx * x + ny * y + nz * z),
            cosine * x + sine * (nx * w + ny * z - nz * y),
            cosine * y + sine * (ny * w + nz * x - nx * z),
            cosine * z + sine * (nz * w + nx * y - ny * x),
        )
        step += 1

    constant, matrix = constants + gate * MATRIX_SIZE, matrices + number.to(tl.int64) * MATRIX_SIZE
    _turn_column(constant, matrix, w, x, y, z, exists, M00, M10)
    _turn_column(constant, matrix, w, x, y, z, exists, M01, M11)


@Kernel
def settle(
    links: tl.tensor,
    reals: tl.tensor,
    starts: tl.tensor,
    readers: tl.tensor,
    reader_starts: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    shared: tl.tensor,
    n_rows: tl.tensor,
    sums: tl.tensor,
    d_rows: tl.tensor,
    d_shared: tl.tensor,
    LANES: tl.constexpr,
) -> None:
    """Add to the gradient of one column of a table. Its `readers` are the turns that take their angle from it."""
    first, end = tl.load(reader_starts + tl.program_id(0)), tl.load(reader_starts + tl.program_id(0) + 1)
    link = links + tl.load(readers + first) * TURN_LINKS
    column, per_row = tl.load(link + COLUMN), tl.load(link + PER_ROW) != 0
    total, first_row = tl.full([LANES], 0, sums.dtype.element_ty), 0
    while first_row < n_rows:
        row = first_row + tl.arange(0, LANES).to(tl.int64)
        exists, gradient, reader = row < n_rows, tl.full([LANES], 0, total.dtype), first
        while reader < end:
            turn = tl.load(readers + reader)
            gradient += _slope(
                links, reals, starts, turn, rows + row * width, shared, sums + row, n_rows, exists
            )
            reader += 1
        if per_row:
            _add(d_rows + row * width + column, gradient, exists)
        total += gradient
        first_row += LANES
    _add(d_shared + column, tl.sum(total, 0), ~per_row)


@triton.jit
def _turn(
    links: tl.tensor, reals: tl.tensor, turn: tl.tensor, row: tl.tensor, shared: tl.tensor, exists: tl.tensor
) -> tl.tuple:
    """The angle and the axis of each lane's turn, or zeros where there is none. `row` points into the table."""
    link, real = links + turn * TURN_LINKS, reals + turn * TURN_REALS
    column, per_row = tl.load(link + COLUMN, exists, 0), tl.load(link + PER_ROW, exists, 0) != 0
    value = tl.load(row + column, exists & per_row, 0) + tl.load(shared + column, exists & ~per_row, 0)
    return (
        value * tl.load(real + SCALE, exists, 0),
        tl.load(real + AXIS_X, exists, 0),
        tl.load(real + AXIS_Y, exists, 0),
        tl.load(real + AXIS_Z, exists, 0),
    )


@triton.jit
def _turn_column(
    constant: tl.tensor,
    matrix: tl.tensor,
    w: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    z: tl.tensor,
    exists: tl.tensor,
    TOP: tl.constexpr,
    BOTTOM: tl.constexpr,
) -> None:
    """Store the rotation times one column of `constant` in that column of `matrix`."""
    a_re, a_im = tl.load(constant + TOP, exists, 0), tl.load(constant + TOP + 1, exists, 0)
    b_re, b_im = tl.load(constant + BOTTOM, exists, 0), tl.load(constant + BOTTOM + 1, exists, 0)
    tl.store(matrix + TOP, w * a_re + z * a_im - y * b_re + x * b_im, exists)
    tl.store(matrix + TOP + 1, w * a_im - z * a_re - y * b_im - x * b_re, exists)
    tl.store(matrix + BOTTOM, w * b_re - z * b_im + y * a_re + x * a_im, exists)
    tl.store(matrix + BOTTOM + 1, w * b_im + z * b_re + y * a_im - x * a_re, exists)


@triton.jit
def _slope(
    links: tl.tensor,
    reals: tl.tensor,
    starts: tl.tensor,
    turn: tl.tensor,
    row: tl.tensor,
    shared: tl.tensor,
    row_sums: tl.tensor,
    n_rows: tl.tensor,
    exists: tl.tensor,
) -> tl.tensor:
    """Each row's gradient of the table entry that `turn` reads, through that turn alone."""
    gate = tl.load(links + turn * TURN_LINKS + GATE)
    at = row_sums + 3 * gate.to(tl.int64) * n_rows
    x, y, z = (
        tl.load(at, exists, 0),
        tl.load(at + n_rows, exists, 0),
        tl.load(at + n_rows + n_rows, exists, 0),
    )
    later = tl.load(starts + gate + 1) - 1
    while later > turn:
        angle, nx, ny, nz = _turn(links, reals, tl.full(exists.shape, later, tl.int32), row, shared, exists)
        cosine, sine = tl.cos(angle), tl.sin(angle)
        along = (1 - cosine) * (nx * x + ny * y + nz * z)
        x, y, z = (
            cosine * x - sine * (ny * z - nz * y) + along * nx,
            cosine * y - sine * (nz * x - nx * z) + along * ny,
            cosine * z - sine * (nx * y - ny * x) + along * nz,
        )
        later -= 1
    real = reals + turn * TURN_REALS
    along_axis = tl.load(real + AXIS_X) * x + tl.load(real + AXIS_Y) * y + tl.load(real + AXIS_Z) * z
    return 0.5 * tl.load(real + SCALE) * along_axis


@triton.jit
def _add(address: tl.tensor, value: tl.tensor, exists: tl.tensor) -> None:
    before = tl.load(address, exists, 0)
    tl.debug_barrier()  # Every thread loads a scalar, and one stores it.
    tl.store(address, before + value, exists)
