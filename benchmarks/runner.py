"""Run cells one at a time, each in a fresh process with a time limit and a memory guard."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep

import psutil

from benchmarks.contenders import ROOT, Contender, Settings
from benchmarks.worker import Job, Measurement
from benchmarks.workloads import Workload

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Missing:
    """A cell with no measurement: a word for the table, and the reason."""

    label: str
    reason: str


Cell = Measurement | Missing
Row = dict[str, Cell]  # One workload's cells, by contender.
Results = dict[str, Row]  # By workload.


@dataclass(frozen=True)
class Runner:
    seconds: float  # How long each cell repeats its step.
    time_limit: float  # Seconds for each process.
    memory_limit: float  # Resident bytes for each process.
    quick: bool = False  # Try only the first of a contender's settings.
    everything: bool = False  # Run the hopeless cells too.
    environment: Mapping[str, str] = field(default_factory=dict)  # More variables for each process.

    def run(self, workloads: Sequence[Workload], contenders: Sequence[Contender]) -> Results:
        return {w.name: {c.name: self.cell(c, w) for c in contenders} for w in workloads}

    def cell(self, contender: Contender, workload: Workload) -> Cell:
        """Try each of the contender's settings and keep the fastest."""
        if contender.hopeless(workload) and not self.everything:
            return Missing("skipped", "slow to run and far behind the fastest peer; `--all` runs it")
        candidates = contender.settings(workload)[: 1 if self.quick else None]
        tries = [self._attempt(contender, workload, settings) for settings in candidates]
        measured = [cell for cell in tries if isinstance(cell, Measurement)]
        return min(measured, key=lambda cell: cell.step_seconds, default=tries[0])

    def _attempt(self, contender: Contender, workload: Workload, settings: Settings) -> Cell:
        cell = self._spawn(contender.python, Job(contender.simulator, settings, workload, self.seconds))
        outcome = cell.reason if isinstance(cell, Missing) else f"{1e3 * cell.step_seconds:.3f} ms"
        print(f"{workload.name}: {contender.name} {settings}: {outcome}", file=sys.stderr)
        return cell

    def _spawn(self, python: Path, job: Job) -> Cell:
        if not python.exists():
            return Missing("failed", f"{python} does not exist; `make bench` or `make gpu` builds it")
        with TemporaryDirectory() as folder:
            job_file, result_file, log_file = (Path(folder, name) for name in ("job", "result", "log"))
            job_file.write_bytes(pickle.dumps(job))
            command = [python, "-m", "benchmarks.worker", job_file, result_file]
            with log_file.open("w") as log:
                environment = {**os.environ, **self.environment}
                process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log)
            try:
                if overrun := self._watch(process):
                    return overrun
            finally:
                process.kill()
                process.wait()
            if process.returncode == 0:
                return Measurement(**json.loads(result_file.read_text()))
            lines = log_file.read_text(errors="replace").strip().splitlines()
            if process.returncode < 0 or not lines:
                return Missing("failed", f"the process ended with status {process.returncode}")
            return Missing("failed", lines[-1])

    def _watch(self, process: subprocess.Popen) -> Missing | None:
        """Wait until the process ends, or return the limit that it passed."""
        deadline = monotonic() + self.time_limit
        while process.poll() is None:
            if monotonic() > deadline:
                return Missing("too slow", f"not finished after {self.time_limit:g} s")
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(process.pid).memory_info().rss > self.memory_limit:
                    return Missing("too big", f"needs more than {self.memory_limit / 2**30:.3g} GiB")
            sleep(_POLL_SECONDS)
        return None
