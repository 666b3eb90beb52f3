"""A parameter-shift step, against the same on stock PennyLane's two devices."""

from benchmarks import compare, report
from benchmarks.contenders import SHIFT_PEERS, ours
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection

TARGET = 10
DEFAULT_WORKLOADS = ("reup4", "hybrid8")
# Stock lightning.qubit runs each row and shift by itself, so it finishes only a small batch. A small batch
# alone would be unfair to default.qubit, which broadcasts, so the full one is timed too.
FEW_ROWS = 4


def run(runner: Runner, selection: Selection) -> Report:
    full = selection.workloads_or(DEFAULT_WORKLOADS)
    workloads = [workload.with_rows(FEW_ROWS) for workload in full] + ([] if runner.quick else full)
    peers = [peer for name, peer in SHIFT_PEERS.items() if name in selection.peers]
    backends = [ours(backend, diff_method="parameter-shift") for backend in selection.backends]
    results = runner.run(workloads, peers + backends)
    tables = report.measurement_tables(results, SHIFT_PEERS)
    if peers and backends:
        ratios = {
            c.name: [compare.speedup(row, c.name, SHIFT_PEERS) for row in results.values()] for c in backends
        }
        lines = [[name, *(report.against_target(r, TARGET) for r in line)] for name, line in ratios.items()]
        tables.append(report.table("Speed-up over the faster stock device", ["", *results], lines))
    return Report(results, tables)
