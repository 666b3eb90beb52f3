r"""The kernels that take a tile through one pass of a program, forwards and backwards. See `layout`.

The backward sweep undoes each gate on the state $\psi$ and on its cotangent $\lambda$. Just before that it notes
the gate's sums, $\Im\langle\lambda|\sigma|\psi\rangle$ for each Pauli matrix $\sigma$ where the controls hold.
"""

import triton
import triton.language as tl

from qml_classifier.engine.gpu.launch import Kernel
from qml_classifier.engine.gpu.layout import (
    CODE,
    FIRST,
    LOCAL,
    MARGINAL,
    OP_SIZE,
    PARITY,
    PHASE,
    SECOND,
    SPARSE,
    TURN,
    WIRES,
)
from qml_classifier.engine.gpu.pairs import (
    from_pairs,
    halves,
    load_matrix,
    pauli_terms,
    swapped,
    to_pairs,
    turned,
)
from qml_classifier.engine.gpu.tiles import (
    cells,
    fetch,
    is_active,
    is_odd,
    load_state,
    locate,
    matrix_of,
    outcome,
    phase_of,
    prepared,
    scaled,
    sparse,
    store_state,
)


@Kernel
def forward(
    ops: tl.tensor,
    weights: tl.tensor,
    sources: tl.tensor,
    factors: tl.tensor,
    n_bits: tl.tensor,
    n_idle: tl.tensor,
    first_op: tl.tensor,
    end_op: tl.tensor,
    bit_order: tl.tensor,
    n_rows: tl.tensor,
    matrices: tl.tensor,
    amplitudes: tl.tensor,
    amplitude_stride: tl.tensor,
    states: tl.tensor,
    stores: tl.tensor,
    slots: tl.tensor,
    n_slots: tl.tensor,
    ROWS: tl.constexpr,
    BITS: tl.constexpr,
    WIDE: tl.constexpr,
) -> None:
    """The first pass starts from `amplitudes`, and others from `states`, which get the result if it `stores`."""
    row, exists, block, place = locate(weights + bit_order, n_rows, n_bits, ROWS, BITS, WIDE)
    if first_op == 0:
        index, is_given = prepared(place, n_idle)
        re = tl.load(amplitudes + row * amplitude_stride + index, is_given, 0)
        im = tl.full(re.shape, 0, re.dtype)
    else:
        re, im = load_state(states, row, place, n_bits)

    pair_place, _ = halves(place)
    row_slots, number = slots + row * n_slots, first_op
    while number < end_op:
        op = ops + number * OP_SIZE
        code, wires = tl.load(op + CODE), tl.load(op + WIRES)
        if code == TURN:
            low, high = to_pairs(re, im)
            low, high = swapped(op, low, high)
            matrix = load_matrix(matrix_of(op, matrices, row), False)
            low, high = turned(matrix, low, high, is_active(op, pair_place))
            re, im = from_pairs(low, high)
        elif code == PHASE:
            a_re, a_im = phase_of(matrix_of(op, matrices, row), is_odd(place & wires))
            re, im = scaled(re, im, a_re, a_im, is_active(op, place))
        elif code == SPARSE:
            re, im = sparse(op, sources, factors, re, im, place, BITS, 0)
        elif code == PARITY:
            chances = re * re + im * im
            total = tl.sum(tl.where(is_odd(place & wires), -chances, chances), 0, keep_dims=True)
            tl.store(row_slots + tl.load(op + FIRST) + block, total, exists)
        elif code == MARGINAL:
            cell, summed = cells(1 << BITS, ROWS), tl.load(op + LOCAL)
            totals = _sum_over(re * re + im * im, cell, summed)
            slot = outcome(op, weights, place, n_bits, True)
            tl.store(row_slots + slot, totals, exists & ((cell & summed) == 0))
        else:
            slot = outcome(op, weights, place, n_bits, True)
            tl.store(row_slots + slot, re, exists)
            tl.store(row_slots + slot + 1, im, exists)
        number += 1

    if stores != 0:
        store_state(states, row, place, n_bits, re, im, exists)


@Kernel
def backward(
    ops: tl.tensor,
    weights: tl.tensor,
    sources: tl.tensor,
    factors: tl.tensor,
    n_bits: tl.tensor,
    n_idle: tl.tensor,
    first_op: tl.tensor,
    end_op: tl.tensor,
    bit_order: tl.tensor,
    n_rows: tl.tensor,
    matrices: tl.tensor,
    ends: tl.tensor,
    is_last: tl.tensor,
    states: tl.tensor,
    d_states: tl.tensor,
    d_columns: tl.tensor,
    n_columns: tl.tensor,
    sums: tl.tensor,
    d_amplitudes: tl.tensor,
    n_amplitudes: tl.tensor,
    ROWS: tl.constexpr,
    BITS: tl.constexpr,
    WIDE: tl.constexpr,
) -> None:
    """Undo a pass that gave the states `ends`, into `states`. The first pass fills `d_amplitudes` instead."""
    row, exists, block, place = locate(weights + bit_order, n_rows, n_bits, ROWS, BITS, WIDE)
    re, im = load_state(ends, row, place, n_bits)
    d_re, d_im = tl.full(re.shape, 0, re.dtype), tl.full(re.shape, 0, re.dtype)
    if WIDE and is_last == 0:
        d_re, d_im = load_state(d_states, row, place, n_bits)

    pair_place, _ = halves(place)
    row_columns = d_columns + row * n_columns
    row_sums, stride = sums + (row << (n_bits - BITS)) + block, n_rows.to(tl.int64) << (n_bits - BITS)
    number = end_op - 1
    while number >= first_op:
        op = ops + number * OP_SIZE
        code, wires = tl.load(op + CODE), tl.load(op + WIRES)
        if code == TURN:
            low, high = to_pairs(re, im)
            d_low, d_high = to_pairs(d_re, d_im)
            acts, gate_sums = is_active(op, pair_place), row_sums + 3 * tl.load(op + FIRST) * stride
            terms = pauli_terms(d_low, d_high, low, high)
            for axis in tl.static_range(3):
                _note(gate_sums + axis * stride, terms[axis], acts, exists)
            matrix = load_matrix(matrix_of(op, matrices, row), True)
            low, high = turned(matrix, low, high, acts)
            d_low, d_high = turned(matrix, d_low, d_high, acts)
            low, high = swapped(op, low, high)
            d_low, d_high = swapped(op, d_low, d_high)
            re, im = from_pairs(low, high)
            d_re, d_im = from_pairs(d_low, d_high)
        elif code == PHASE:
            odd, active = is_odd(place & wires), is_active(op, place)
            gate_sums = row_sums + 3 * tl.load(op + FIRST) * stride
            tl.store(gate_sums, 0, exists)
            tl.store(gate_sums + stride, 0, exists)
            overlap = d_re * im - d_im * re
            _note(gate_sums + 2 * stride, tl.where(odd, -overlap, overlap), active, exists)
            a_re, a_im = phase_of(matrix_of(op, matrices, row), odd)
            re, im = scaled(re, im, a_re, -a_im, active)
            d_re, d_im = scaled(d_re, d_im, a_re, -a_im, active)
        elif code == SPARSE:
            re, im = sparse(op, sources, factors, re, im, place, BITS, 1)
            d_re, d_im = sparse(op, sources, factors, d_re, d_im, place, BITS, 1)
        elif code == PARITY:
            twice = 2 * tl.load(row_columns + tl.load(op + SECOND))
            slope = tl.where(is_odd(place & wires), -twice, twice)
            d_re, d_im = d_re + slope * re, d_im + slope * im
        elif code == MARGINAL:
            slope = 2 * tl.load(row_columns + outcome(op, weights, place, n_bits, False))
            d_re, d_im = d_re + slope * re, d_im + slope * im
        else:
            column = row_columns + outcome(op, weights, place, n_bits, False)
            d_re, d_im = d_re + tl.load(column), d_im + tl.load(column + 1)
        number -= 1

    if WIDE and first_op != 0:
        store_state(states, row, place, n_bits, re, im, exists)
        store_state(d_states, row, place, n_bits, d_re, d_im, exists)
    elif n_amplitudes != 0:
        index, is_given = prepared(place, n_idle)
        tl.store(d_amplitudes + row * n_amplitudes + index, d_re, exists & is_given)


@triton.jit
def _sum_over(values: tl.tensor, cell: tl.tensor, bits: tl.tensor) -> tl.tensor:
    """Give each cell the sum over all cells that differ from it only under the mask `bits`."""
    while bits != 0:
        lowest = bits & -bits
        values += fetch(values, cell ^ lowest)
        bits ^= lowest
    return values


@triton.jit
def _note(address: tl.tensor, terms: tl.tensor, active: tl.tensor, exists: tl.tensor) -> None:
    """Store each row's sum of its active terms."""
    tl.store(address, tl.sum(tl.where(active, terms, 0), 0, keep_dims=True), exists)
