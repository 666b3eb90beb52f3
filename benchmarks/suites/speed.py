"""A training step on every workload, against the fastest peer of each."""

from statistics import geometric_mean

from benchmarks import compare, report
from benchmarks.contenders import PEERS, ours
from benchmarks.runner import Results, Runner
from benchmarks.suites import Report, Selection
from benchmarks.workloads import WORKLOADS

# Speed-ups over the fastest peer. The geometric mean is taken over the CORE workloads.
CORE = ("reup4", "hybrid8", "mnist10", "angle12", "wide16")
TARGETS = {"lightning.qubit": 2, "fused": 10}
SPECIAL_TARGETS = {"lightning.qubit": {"moons2": 0.75, "wide20": 1.1}, "fused": {"moons2": 1, "wide20": 3}}
MEAN_TARGETS = {"fused": 25}


def speedups(results: Results, backend: str) -> list[str]:
    """Give a back end's line of the table: each workload, then the mean if all of CORE was measured."""
    name = ours(backend).name
    ratios = {workload: compare.speedup(row, name, PEERS) for workload, row in results.items()}
    core = [ratios.get(workload) for workload in CORE]
    return [
        name,
        *(
            report.against_target(r, SPECIAL_TARGETS[backend].get(w, TARGETS[backend]))
            for w, r in ratios.items()
        ),
        report.against_target(geometric_mean(core) if all(core) else None, MEAN_TARGETS.get(backend)),
    ]


def run(runner: Runner, selection: Selection) -> Report:
    contenders = [*(PEERS[name] for name in selection.peers), *map(ours, selection.backends)]
    results = runner.run(selection.workloads_or(CORE[:2] if runner.quick else list(WORKLOADS)), contenders)
    tables = report.measurement_tables(results, PEERS)
    if selection.peers and selection.backends:
        header = ["", *results, f"Geometric mean, {CORE[0]} to {CORE[-1]}"]
        lines = [speedups(results, backend) for backend in selection.backends]
        tables.append(report.table("Speed-up over the fastest peer", header, lines))
    return Report(results, tables)
