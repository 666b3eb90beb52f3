"""A one-qubit gate on a tile. Its target is made the top bit of a cell, so each thread holds both halves of a pair.

Complex numbers here are tuples of a real and an imaginary part, and `low` and `high` are a pair's two amplitudes.
"""

import triton
import triton.language as tl

from qml_classifier.engine.gpu.layout import LOCAL, M00, M01, M10, M11
from qml_classifier.engine.gpu.tiles import cells, fetch


@triton.jit
def halves(values: tl.tensor) -> tl.tuple:
    """The cells whose top bit is 0, and those where it is 1. This only renames registers."""
    return tl.split(tl.permute(tl.reshape(values, [2, values.shape[0] // 2, values.shape[1]]), [1, 2, 0]))


@triton.jit
def joined(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.reshape(tl.permute(tl.join(low, high), [2, 0, 1]), [2 * low.shape[0], low.shape[1]])


@triton.jit
def to_pairs(re: tl.tensor, im: tl.tensor) -> tl.tuple:
    low_re, high_re = halves(re)
    low_im, high_im = halves(im)
    return (low_re, low_im), (high_re, high_im)


@triton.jit
def from_pairs(low: tl.tuple, high: tl.tuple) -> tl.tuple:
    return joined(low[0], high[0]), joined(low[1], high[1])


@triton.jit
def swapped(op: tl.tensor, low: tl.tuple, high: tl.tuple) -> tl.tuple:
    """Exchange the top bit with the op's local one, if it has one. Only half of the amplitudes move."""
    flip = tl.load(op + LOCAL)
    if flip != 0:
        cell = cells(low[0].shape[0], low[0].shape[1])
        is_set = (cell & flip) != 0
        moved_re = fetch(tl.where(is_set, low[0], high[0]), cell ^ flip)
        moved_im = fetch(tl.where(is_set, low[1], high[1]), cell ^ flip)
        low = tl.where(is_set, moved_re, low[0]), tl.where(is_set, moved_im, low[1])
        high = tl.where(is_set, high[0], moved_re), tl.where(is_set, high[1], moved_im)
    return low, high


@triton.jit
def load_matrix(matrix: tl.tensor, ADJOINT: tl.constexpr) -> tl.tuple:
    a, b = (
        (tl.load(matrix + M00), tl.load(matrix + M00 + 1)),
        (tl.load(matrix + M01), tl.load(matrix + M01 + 1)),
    )
    c, d = (
        (tl.load(matrix + M10), tl.load(matrix + M10 + 1)),
        (tl.load(matrix + M11), tl.load(matrix + M11 + 1)),
    )
    if ADJOINT:
        a, b, c, d = (a[0], -a[1]), (c[0], -c[1]), (b[0], -b[1]), (d[0], -d[1])
    return a, b, c, d


@triton.jit
def turned(matrix: tl.tuple, low: tl.tuple, high: tl.tuple, active: tl.tensor) -> tl.tuple:
    """The matrix times each active pair."""
    return _mixed(matrix[0], low, matrix[1], high, active), _mixed(matrix[3], high, matrix[2], low, active)


@triton.jit
def pauli_terms(d_low: tl.tuple, d_high: tl.tuple, low: tl.tuple, high: tl.tuple) -> tl.tuple:
    """Each pair's part of the gate's three sums."""
    x = d_low[0] * high[1] - d_low[1] * high[0] + d_high[0] * low[1] - d_high[1] * low[0]
    y = d_high[0] * low[0] + d_high[1] * low[1] - d_low[0] * high[0] - d_low[1] * high[1]
    z = d_low[0] * low[1] - d_low[1] * low[0] - d_high[0] * high[1] + d_high[1] * high[0]
    return x, y, z


@triton.jit
def _mixed(a: tl.tuple, own: tl.tuple, b: tl.tuple, other: tl.tuple, active: tl.tensor) -> tl.tuple:
    re = a[0] * own[0] - a[1] * own[1] + b[0] * other[0] - b[1] * other[1]
    im = a[0] * own[1] + a[1] * own[0] + b[0] * other[1] + b[1] * other[0]
    return tl.where(active, re, own[0]), tl.where(active, im, own[1])
