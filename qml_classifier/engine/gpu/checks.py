"""The kernel that validates a program's two tables on the device. See `validation`.

A *check* sums one term over some columns of a row, and passes if the sum lies within its two bounds. Its row in
the table `checks` gives the kind of term and the range of `indices` that lists the columns.
"""

import triton
import triton.language as tl

from qml_classifier.engine.gpu.launch import Kernel

NONFINITE, NONBINARY, NONZERO, SQUARE = map(tl.constexpr, range(4))
KIND, START, STOP, CHECK_SIZE = map(tl.constexpr, range(4))
CALL_INDEX, ROW_INDEX, REPORT_SIZE = map(tl.constexpr, range(3))


@Kernel
def validate_tables(
    checks: tl.tensor,
    bounds: tl.tensor,
    indices: tl.tensor,
    row_check_count: tl.tensor,
    check_count: tl.tensor,
    failed: tl.tensor,
    host_flag: tl.tensor,
    report: tl.tensor,
    rejected: tl.tensor,
    call_index: tl.tensor,
    rows: tl.tensor,
    row_count: tl.tensor,
    width: tl.tensor,
    shared: tl.tensor,
    shared_count: tl.tensor,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Apply the first `row_check_count` checks to `ROWS` rows in each instance, and the others to `shared`.

    Unless `failed` is set already, the instance with the first invalid row sets it and `host_flag`, fills `report`,
    and copies that row and then `shared` to `rejected`. An invalid `shared` counts against row 0.
    """
    tile, invalid_row, is_first = tl.program_id(0), row_count, True
    # After its own tile, an instance that found an invalid row searches the earlier tiles for another.
    while tile >= 0:
        row = tl.minimum(tile * ROWS + tl.arange(0, ROWS), row_count - 1)
        addresses = rows + row.to(tl.int64) * width
        found = _find_invalid(checks, bounds, indices, 0, row_check_count, addresses, row, row_count, LANES)
        if tile == 0:
            zero = tl.full([1], 0, tl.int32)
            in_shared = _find_invalid(
                checks,
                bounds,
                indices,
                row_check_count,
                check_count,
                shared + zero,
                zero,
                row_count,
                ROWS * LANES,
            )
            found = tl.minimum(found, in_shared)
        is_own = tile == tl.program_id(0)
        invalid_row = tl.where(is_own, found, invalid_row)
        is_first = (found < row_count) == is_own
        tile = tl.where(is_first, tile - 1, -1)

    if is_first:
        has_failed = tl.load(failed) != 0
        tl.debug_barrier()  # Every thread loads `failed`, and one stores it.
        if not has_failed:
            _copy_values(rejected, rows + invalid_row.to(tl.int64) * width, width, ROWS * LANES)
            _copy_values(rejected + width, shared, shared_count, ROWS * LANES)
            tl.store(report + CALL_INDEX, call_index)
            tl.store(report + ROW_INDEX, invalid_row)
            tl.store(failed, 1)
            tl.store(host_flag, 1)


@triton.jit
def _find_invalid(
    checks: tl.tensor,
    bounds: tl.tensor,
    indices: tl.tensor,
    first_check: tl.tensor,
    end_check: tl.tensor,
    addresses: tl.tensor,
    row: tl.tensor,
    row_count: tl.tensor,
    LANES: tl.constexpr,
) -> tl.tensor:
    """The lowest of `row` whose values at `addresses` fail a check, or `row_count` if all pass."""
    is_valid, index = row >= 0, first_check
    while index < end_check:
        check = checks + index * CHECK_SIZE
        kind, start, stop = tl.load(check + KIND), tl.load(check + START), tl.load(check + STOP)
        terms = tl.full([row.shape[0], LANES], 0, addresses.dtype.element_ty)
        while start < stop:
            lane = start + tl.arange(0, LANES)[None, :]
            value = tl.load(addresses[:, None] + tl.load(indices + lane, lane < stop, 0), lane < stop, 0)
            if kind == SQUARE:
                terms += value * value
            else:
                is_finite, is_nonzero = tl.abs(value) < float("inf"), value != 0
                is_counted = tl.where(
                    kind == NONFINITE, ~is_finite, is_nonzero & ((kind == NONZERO) | (value != 1))
                )
                terms += is_counted.to(terms.dtype)
            start += LANES
        total = tl.sum(terms, 1)
        is_valid &= (total >= tl.load(bounds + 2 * index)) & (total <= tl.load(bounds + 2 * index + 1))
        index += 1
    return tl.min(tl.where(is_valid, row_count, row), 0)


@triton.jit
def _copy_values(target: tl.tensor, source: tl.tensor, count: tl.tensor, LANES: tl.constexpr) -> None:
    start = 0
    while start < count:
        lane = start + tl.arange(0, LANES)
        tl.store(target + lane, tl.load(source + lane, lane < count), lane < count)
        start += LANES
