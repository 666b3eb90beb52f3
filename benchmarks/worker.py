"""Measure one simulator on one workload, in a process of its own.

`python -m benchmarks.worker JOB RESULT` reads a pickled `Job` and writes a `Measurement` as JSON.
"""

import ctypes
import gc
import json
import pickle
import resource
import statistics
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.simulators import Step
from benchmarks.workloads import Workload


class Job(NamedTuple):
    simulator: str  # A module of `benchmarks.simulators`.
    settings: dict[str, Any]  # Arguments of its `build`.
    workload: Workload
    seconds: float  # How long to go on repeating the step.


@dataclass(frozen=True)
class Measurement:
    step_seconds: float  # The median after warm-up.
    steps: int
    first_seconds: float  # Building the circuit and taking the first step, without imports.
    peak_bytes: int  # Peak resident memory above the level after imports and data.
    step_bytes: int | None  # What one warm step adds to resident memory; None where that cannot be read.
    gradient: list[float]
    settings: dict[str, Any]


def _resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux `ru_maxrss` starts from the parent's peak and cannot be reset.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _reset_peak() -> bool:
    """Hand freed memory back, so that reusing it shows, and restart the peak. Needs Linux and glibc."""
    gc.collect()
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return True
    return False


def _repeat(step: Step, seconds: float, at_least: int) -> list[float]:
    times: list[float] = []
    deadline = perf_counter() + seconds
    while len(times) < at_least or perf_counter() < deadline:
        start = perf_counter()
        step()
        times.append(perf_counter() - start)
    return times


def measure(job: Job) -> Measurement:
    simulator = import_module(f"benchmarks.simulators.{job.simulator}")
    data = job.workload.data()
    _reset_peak()
    idle = _resident_bytes()

    start = perf_counter()
    step = simulator.build(job.workload, data, **job.settings)
    step()
    first = perf_counter() - start

    _repeat(step, job.seconds / 5, at_least=0)
    times = _repeat(step, job.seconds, at_least=3)
    peak = _peak_bytes() - idle

    resettable, warm = _reset_peak(), _resident_bytes()
    last: Any = step()
    gradient = np.asarray(last.cpu() if hasattr(last, "cpu") else last).tolist()
    step_bytes = max(_peak_bytes() - warm, 0) if resettable else None
    return Measurement(statistics.median(times), len(times), first, peak, step_bytes, gradient, job.settings)


if __name__ == "__main__":
    job_file, result_file = map(Path, sys.argv[1:])
    result_file.write_text(json.dumps(asdict(measure(pickle.loads(job_file.read_bytes())))))
