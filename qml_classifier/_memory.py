"""How much memory this process may still take, and the refusal of a job that needs more."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

BYTES_PER_GATE = 4096
"""Mostly the PennyLane operator that is built for it."""
_ALWAYS_FITS = 2**26  # Asking the system takes longer than some small jobs.
_MOST_DOUBLINGS = 2**16
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def available() -> int:
    """The bytes that this process can still take, within the machine, its container and its own limit."""
    process = psutil.Process()
    limits = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - process.memory_info().rss)
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(limit - process.memory_info().vms)
    return max(int(min(limits)), 0)


def fits_in_memory(
    what: str,
    n_bytes: int,
    doublings: int = 0,
    *,
    advice: str = "",
    free: Callable[[], int] = available,
    place: str = "memory",
) -> None:
    """Raise `MemoryError` unless `n_bytes * 2**doublings` are `free` in `place`."""
    n_bytes = int(n_bytes) << min(int(doublings), _MOST_DOUBLINGS)
    if n_bytes > _ALWAYS_FITS and n_bytes > (room := free()):
        raise MemoryError(
            f"{what} needs {_size(n_bytes)} of {place}, but {_size(room)} is free. {advice}".rstrip()
        )


def state_fits(n_qubits: int) -> None:
    """Refuse a width at which not even one state fits, before any of its gates are built."""
    fits_in_memory(f"One state of {n_qubits} qubits", 16, n_qubits)


def _size(n_bytes: int) -> str:
    power = max(n_bytes.bit_length() - 1, 0) // 10
    if power >= len(_UNITS):
        return f"at least 2**{n_bytes.bit_length() - 1} bytes"
    return f"{n_bytes / 1024**power:.4g} {_UNITS[power]}"
