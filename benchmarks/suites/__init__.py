"""Each suite is a module with `run(runner, selection) -> Report`, listed in `benchmarks.__main__`."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.runner import Results
from benchmarks.workloads import WORKLOADS, Workload


class Selection(NamedTuple):
    """The names chosen on the command line."""

    workloads: Sequence[str] | None  # None leaves the choice to the suite.
    peers: Sequence[str]
    backends: Sequence[str]
    models: Sequence[str] | None = None

    def workloads_or(self, default: Sequence[str]) -> list[Workload]:
        return [WORKLOADS[name] for name in self.workloads or default]


class Report(NamedTuple):
    results: Results
    tables: list[str]
