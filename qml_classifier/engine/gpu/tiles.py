"""What both sweeps do to a tile. See `layout`.

Loops are `while` loops, because Triton's interpreter cannot make a `range` of a tensor under NumPy 2.4.
"""

import triton
import triton.language as tl

from qml_classifier.engine.gpu.layout import CONTROLS, FIRST, M00, M11, MATRIX_SIZE, SECOND, THIRD, VALUE


@triton.jit
def locate(
    weights: tl.tensor,
    n_rows: tl.tensor,
    n_bits: tl.tensor,
    ROWS: tl.constexpr,
    BITS: tl.constexpr,
    WIDE: tl.constexpr,
) -> tl.tuple:
    """This instance's rows, which of them exist, its block, and its places.

    Rows past the end repeat the last one, so that only stores need a mask.
    """
    tile, block = tl.program_id(0), 0
    place = tl.arange(0, 1 << BITS)[:, None]
    if WIDE:
        block = tile & ((1 << (n_bits - BITS)) - 1)
        tile = tile >> (n_bits - BITS)
        place = weigh_bits(place | block << BITS, weights, n_bits)
    row = tile * ROWS + tl.arange(0, ROWS)[None, :]
    return tl.minimum(row, n_rows - 1).to(tl.int64), row < n_rows, block, place


@triton.jit
def cells(SIZE: tl.constexpr, ROWS: tl.constexpr) -> tl.tensor:
    """Each entry's index in a tile that is laid out row after row."""
    return tl.arange(0, SIZE)[:, None] + tl.arange(0, ROWS)[None, :] * SIZE


@triton.jit
def weigh_bits(index: tl.tensor, weights: tl.tensor, n_bits: tl.tensor) -> tl.tensor:
    """The sum of `weights[bit]` over the bits that are set in `index`."""
    total, bit = index * 0, 0
    while bit < n_bits:
        total += (index >> bit & 1) * tl.load(weights + bit)
        bit += 1
    return total


@triton.jit
def is_odd(bits: tl.tensor) -> tl.tensor:
    bits ^= bits >> 16
    bits ^= bits >> 8
    bits ^= bits >> 4
    return (0x6996 >> (bits & 15) & 1) != 0  # The constant lists the parities of 0 to 15.


@triton.jit
def is_active(op: tl.tensor, place: tl.tensor) -> tl.tensor:
    return (place & tl.load(op + CONTROLS)) == tl.load(op + VALUE)


@triton.jit
def outcome(
    op: tl.tensor, weights: tl.tensor, place: tl.tensor, n_bits: tl.tensor, IN_SLOTS: tl.constexpr
) -> tl.tensor:
    """The slot or else the column that each place counts towards, for MARGINAL and STATE."""
    table = weights + tl.load(op + THIRD)
    if IN_SLOTS:
        found = tl.load(op + FIRST) + weigh_bits(place, table, n_bits)
    else:
        found = tl.load(op + SECOND) + weigh_bits(place, table + n_bits, n_bits)
    return found


@triton.jit
def fetch(values: tl.tensor, index: tl.tensor) -> tl.tensor:
    """The tile's values at `index`, which counts as `cells` does.

    Across several warps, a flat gather is one trip through shared memory, with the barriers that it needs. One along
    an axis would become warp shuffles, whose number grows as the square of the values that a thread holds.
    """
    flat = tl.gather(
        tl.reshape(tl.trans(values), [values.numel]), tl.reshape(tl.trans(index), [values.numel]), 0
    )
    return tl.trans(tl.reshape(flat, [values.shape[1], values.shape[0]]))


@triton.jit
def matrix_of(op: tl.tensor, matrices: tl.tensor, row: tl.tensor) -> tl.tensor:
    return matrices + tl.load(op + FIRST) * MATRIX_SIZE + row * tl.load(op + SECOND)


@triton.jit
def phase_of(matrix: tl.tensor, odd: tl.tensor) -> tl.tuple:
    """For each cell, one of the two entries of its row's diagonal matrix."""
    re = tl.where(odd, tl.load(matrix + M11), tl.load(matrix + M00))
    return re, tl.where(odd, tl.load(matrix + M11 + 1), tl.load(matrix + M00 + 1))


@triton.jit
def scaled(re: tl.tensor, im: tl.tensor, a_re: tl.tensor, a_im: tl.tensor, active: tl.tensor) -> tl.tuple:
    """Each active amplitude times `a`."""
    return tl.where(active, a_re * re - a_im * im, re), tl.where(active, a_re * im + a_im * re, im)


@triton.jit
def sparse(
    op: tl.tensor,
    sources: tl.tensor,
    factors: tl.tensor,
    re: tl.tensor,
    im: tl.tensor,
    place: tl.tensor,
    BITS: tl.constexpr,
    ADJOINT: tl.constexpr,
) -> tl.tuple:
    """Apply a SPARSE op or its adjoint."""
    local, lane = tl.arange(0, 1 << BITS)[:, None], tl.arange(0, re.shape[1])[None, :]
    n_terms = tl.load(op + SECOND)
    term = tl.load(op + FIRST).to(tl.int64) + ADJOINT * n_terms
    end = term + n_terms
    new_re, new_im = tl.full(re.shape, 0, re.dtype), tl.full(re.shape, 0, re.dtype)
    while term < end:
        source = tl.load(sources + (term << BITS) + local) + (lane << BITS)
        factor = factors + (2 * term << BITS) + local
        a_re, a_im = tl.load(factor), tl.load(factor + (1 << BITS))
        other_re, other_im = fetch(re, source), fetch(im, source)
        new_re = new_re + a_re * other_re - a_im * other_im
        new_im = new_im + a_re * other_im + a_im * other_re
        term += 1
    active = is_active(op, place)
    return tl.where(active, new_re, re), tl.where(active, new_im, im)


@triton.jit
def load_state(states: tl.tensor, row: tl.tensor, place: tl.tensor, n_bits: tl.tensor) -> tl.tuple:
    real = states + (2 * row << n_bits) + place
    return tl.load(real), tl.load(real + (1 << n_bits))


@triton.jit
def store_state(
    states: tl.tensor,
    row: tl.tensor,
    place: tl.tensor,
    n_bits: tl.tensor,
    re: tl.tensor,
    im: tl.tensor,
    exists: tl.tensor,
) -> None:
    # A pass works in place, and the compiler may give an address to one thread to load and to another to store.
    tl.debug_barrier()
    real = states + (2 * row << n_bits) + place
    tl.store(real, re, exists)
    tl.store(real + (1 << n_bits), im, exists)


@triton.jit
def prepared(place: tl.tensor, n_idle: tl.tensor) -> tl.tuple:
    """Each place's index among the encoded amplitudes, and whether it has one: the last wires start at 0."""
    return place >> n_idle, (place & ((1 << n_idle) - 1)) == 0
