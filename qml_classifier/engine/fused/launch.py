"""Compiles the kernel once for each machine, and decides how many threads a run may use."""

import contextlib
import functools
import math
import os
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.core import event

from qml_classifier.engine.fused import kernel
from qml_classifier.engine.fused.kernel import Batch
from qml_classifier.engine.fused.layout import OP, PASS, TURN_RECORD, VECTOR_BYTES, Plan
from qml_classifier.engine.program import Array

_POOL = threading.Lock()
"""Held while a run uses Numba's threads. Not every threading layer takes two callers at once."""
_POOL_SIZE: int = numba.config.NUMBA_NUM_THREADS
_REUSED_BYTES = 2**25
_IMPORTED_BY = os.getpid()
_STALL, _PATIENCE, _REST = 1e-3, 0.2, 2.0
"""Seconds. A few stalls are normal while the system moves a woken thread to a core of its own."""


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is kernel.run:
            print(
                "Compiling the fused back end. This happens once for each precision.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, ended: Any) -> None:
        pass


@functools.cache
def _dispatcher() -> Any:
    event.register("numba:compile", _Announcer())
    # Starting Numba's OpenMP pool overwrites the thread count that it shares with torch.
    before = torch.get_num_threads()
    numba.get_num_threads()
    if torch.get_num_threads() != before:
        torch.set_num_threads(before)
    # Numba names its cache after the function, and notices changes only in that function's own file.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    kernel.run.__qualname__ = f"run_{zlib.crc32(sources):08x}"
    dispatcher = numba.njit(parallel=True, nogil=True, error_model="numpy")(kernel.run)
    with contextlib.suppress(RuntimeError):  # Neither the installation nor the user's cache is writable.
        dispatcher.enable_caching()
    return dispatcher


@functools.cache
def _entry_point(dtype: np.dtype) -> Any:
    """The compiled kernel itself, since Numba takes longer to check its arguments' types than a small run does.

    So every array must be C-contiguous, with the dtype and the number of axes that it has here.
    """
    real = [np.empty((0,) * n_axes, dtype) for n_axes in range(4)]
    passes, ops, turns, tables = (np.empty(0, kind) for kind in (PASS, OP, TURN_RECORD, np.int32))
    plan = Plan(passes, ops, turns, tables, real[1], np.empty((0, 0), np.int64), real[2], 0, 0, 0, 0, 0, 0)
    batch = Batch(0, 0, real[1], real[3], real[2], real[1], real[3], real[3], real[1], real[2])
    return _dispatcher().compile(
        tuple(map(numba.typeof, (plan, batch, 0, 0, 0, False, real[2], real[2], False)))
    )


def usable_threads() -> int:
    """As many as torch uses. A forked process gets one, because OpenMP's pool does not survive a fork."""
    return min(torch.get_num_threads(), _POOL_SIZE) if os.getpid() == _IMPORTED_BY else 1


class Launcher:
    """Runs a plan in `n_threads` shares, which with `split` are parts of each tile.

    When other programs keep the cores busy, waiting for a thread can take a hundred times as long as the work.
    After a series of such stalls the shares run one after another for a while. The result is the same to the last bit.
    """

    _lost = _rest_until = 0.0

    def __init__(self, plan: Plan, n_threads: int, split: bool) -> None:
        self.n_threads, self.split, self._plan = n_threads, split, plan
        self._entry_point = _entry_point(plan.matrices.dtype)
        self._shapes = kernel.memory_shapes(plan, VECTOR_BYTES // plan.matrices.itemsize, n_threads, split)
        is_small = sum(map(math.prod, self._shapes)) * plan.matrices.itemsize <= _REUSED_BYTES
        self._allocate = _working_memory if is_small else _working_memory.__wrapped__
        self._serial_times: dict[tuple[int, int], float] = {}

    def run(self, batch: Batch, forwards: bool, backwards: bool) -> None:
        n_passes = len(self._plan.passes)
        legs = 0 if forwards else n_passes, n_passes * (1 + backwards)
        memory = self._allocate(self._shapes, self._plan.matrices.dtype, threading.get_ident())
        arguments = self._plan, batch, *legs, self.n_threads, self.split, *memory
        if self.n_threads == 1:
            self._entry_point(*arguments, False)
            return
        start, serial_time = time.perf_counter(), self._serial_times.get(legs)
        if serial_time is None or start < Launcher._rest_until or not _POOL.acquire(blocking=False):
            self._entry_point(*arguments, False)
            self._serial_times[legs] = min(time.perf_counter() - start, serial_time or math.inf)
            return
        try:
            if self.n_threads == _POOL_SIZE:
                self._entry_point(*arguments, True)
            else:
                with _pool_of(self.n_threads):
                    self._entry_point(*arguments, True)
        finally:
            _POOL.release()
        end = time.perf_counter()
        lost = end - start - serial_time
        Launcher._lost = Launcher._lost + lost if lost > _STALL else 0.0
        if Launcher._lost > _PATIENCE:
            Launcher._lost, Launcher._rest_until = 0.0, end + _REST


@functools.lru_cache(maxsize=4)
def _working_memory(shapes: tuple[tuple[int, int], ...], dtype: np.dtype, caller: int) -> tuple[Array, ...]:
    """Reusing it saves page faults, and keeps each thread's part in that core's cache from one run to the next."""
    return tuple(np.empty(shape, dtype) for shape in shapes)


@contextlib.contextmanager
def _pool_of(n_threads: int) -> Iterator[None]:
    before = numba.get_num_threads()
    numba.set_num_threads(n_threads)
    try:
        yield
    finally:
        numba.set_num_threads(before)
