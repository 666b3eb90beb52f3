"""Input validation on a GPU, without a host synchronisation.

A kernel checks each call's tables. On a failure it saves the invalid row on the device and sets a flag in pinned host
memory, which the host polls. The host's own checks then raise their error for that row. Until they do, results are
NaN and gradients are zero, so the failure is visible and the circuit's weights stay finite.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from qml_classifier.engine.encoding import NORM_TOLERANCE, BadRow, Encoder, padding_of, rows_from
from qml_classifier.engine.gpu import checks
from qml_classifier.engine.gpu.arrays import Device
from qml_classifier.engine.gpu.launch import Launcher
from qml_classifier.engine.validation import TableValidator

_FLAGS_PER_PAGE = 1024
_MAX_NARROW_WIDTH = 4096
_NARROW_TILE, _WIDE_TILE = (4, 8, 128), (16, 1, 8192)
"""The warps, rows and lanes of a kernel instance."""

_flag_indices = itertools.count()


class _Check(NamedTuple):
    """See `checks`. `columns` are of the `rows` table if `per_row`, and otherwise of `shared`."""

    per_row: bool
    kind: int
    columns: list[int]
    low: float
    high: float


class DeviceValidator:
    """Applies the rules of `host` to tables of `width` and `shared_count` columns on the device of `arrays`."""

    def __init__(
        self, host: TableValidator, width: int, shared_count: int, dtype: np.dtype, arrays: Device
    ) -> None:
        self._host, self._width, self._arrays = host, width, arrays
        ordered = sorted(_iterate_checks(host), key=lambda check: not check.per_row)
        offsets = itertools.pairwise(np.cumsum([0, *(len(check.columns) for check in ordered)]))
        tables = (
            np.array([(check.kind, *span) for check, span in zip(ordered, offsets, strict=True)], np.int32),
            np.array([(check.low, check.high) for check in ordered], dtype),
            np.concatenate([check.columns for check in ordered]).astype(np.int32),
        )
        self._failed = arrays.constant(np.zeros(1, np.int8))
        self._has_failed = self._failed.view(torch.bool)
        self._report = arrays.constant(np.zeros(checks.REPORT_SIZE.value, np.int32))
        self._rejected = arrays.constant(np.zeros(width + shared_count, dtype))
        with arrays.outside_transforms():
            host_flag = _allocate_host_flag(is_pinned=arrays.device.type == "cuda")
            self._host_flag = host_flag.numpy().data
        self._arguments = (
            *map(arrays.constant, tables),
            sum(check.per_row for check in ordered),
            len(ordered),
            self._failed,
            host_flag,
            self._report,
            self._rejected,
        )
        warp_count, self._tile_rows, lanes = _NARROW_TILE if width <= _MAX_NARROW_WIDTH else _WIDE_TILE
        self._launch = Launcher(checks.validate_tables, arrays.device, warp_count, self._tile_rows, lanes)
        self._call_index = 0

    def validate(self, rows: Tensor, shared: Tensor) -> None:
        """Queue the checks of contiguous tables. The first call, which compiles anyway, waits for them."""
        row_count = rows.shape[0]
        if not row_count:
            return
        self._call_index = self._call_index % (2**31 - 1) + 1
        tables = rows, row_count, self._width, shared, shared.shape[0]
        self._launch(-(-row_count // self._tile_rows), *self._arguments, self._call_index, *tables)
        self.raise_pending(wait=self._call_index == 1, is_in_call=True)

    def fill_if_failed(self, values: Tensor, fill_value: float) -> None:
        """Queue an overwrite of `values` that takes effect while an error is pending."""
        values.masked_fill_(self._has_failed, fill_value)

    def raise_pending(self, *, wait: bool, is_in_call: bool = False) -> None:
        """Raise the error of the first failed call, if it has run or `wait` is set. A graph capture raises nothing.

        Args:
            wait: Whether to wait for the work on the current stream first.
            is_in_call: Whether the caller is still in the latest call, and so may renumber its rows.
        """
        if not (wait or self._host_flag[0]) or self._arrays.is_capturing():
            return
        self._arrays.synchronize()
        if not self._host_flag[0]:
            return
        with self._arrays.outside_transforms():
            self._arrays.synchronize(all_streams=True)
            (call_index, row_index), values = self._report.tolist(), self._rejected.numpy(force=True).copy()
            self._failed.zero_()
        self._host_flag[0] = 0
        try:
            self._raise_for_row(row_index, values)
        except ValueError as error:
            if is_in_call and call_index == self._call_index:
                raise
            raise ValueError(
                f"{error} That was in an earlier call of this circuit on {self._arrays.device}, "
                "whose outputs have been NaN since."
            ) from None

    def _raise_for_row(self, row_index: int, values: np.ndarray) -> NoReturn:
        tables = values[None, : self._width], values[self._width :]
        with rows_from(row_index):
            self._host.validate(*tables)
            Encoder(self._host.program.amplitudes).units(*tables)
        # The device and the host round a sum of squares differently.
        raise BadRow(
            row_index, f"gives amplitudes whose norm is {NORM_TOLERANCE} from 1. Pass normalize=True."
        )


def _iterate_checks(host: TableValidator) -> Iterator[_Check]:
    finite_columns = {
        True: [*range(host.feature_count), *host.read_columns[True]],
        False: host.read_columns[False],
    }
    for per_row, columns in finite_columns.items():
        yield _Check(per_row, checks.NONFINITE.value, sorted(set(columns)), 0, 0)
    if bits := host.program.bits:
        yield _Check(True, checks.NONBINARY.value, list(bits), 0, 0)
    for block in host.program.amplitudes:
        remainder, margin = 1 - padding_of(block), 2 * NORM_TOLERANCE
        columns = block.columns.tolist()
        if not block.normalize and block.validate:
            yield _Check(block.per_row, checks.SQUARE.value, columns, remainder - margin, remainder + margin)
        elif block.normalize and not padding_of(block):
            yield _Check(block.per_row, checks.NONZERO.value, columns, 1, math.inf)


def _allocate_host_flag(is_pinned: bool) -> Tensor:
    """One zero byte that is never reused, since a queued kernel may set it after its validator is deleted."""
    page_index, offset = divmod(next(_flag_indices), _FLAGS_PER_PAGE)
    return _get_flag_page(page_index, is_pinned)[offset : offset + 1]


@functools.cache
def _get_flag_page(page_index: int, is_pinned: bool) -> Tensor:
    return torch.zeros(_FLAGS_PER_PAGE, dtype=torch.int8, device="cpu", pin_memory=is_pinned)
