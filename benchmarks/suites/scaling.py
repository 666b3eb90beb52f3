"""Our back ends at ten times the rows and ten times the depth: time should be linear, memory flat."""

from benchmarks import report
from benchmarks.contenders import ours
from benchmarks.runner import Cell, Runner
from benchmarks.suites import Report, Selection
from benchmarks.worker import Measurement

FACTOR = 10
DEFAULT_WORKLOADS = ("reup4", "mnist10", "wide16")


def _times(cells: list[Cell]) -> list[str]:
    base = cells[0]

    def time(cell: Measurement) -> str:
        grown = cell is not base and isinstance(base, Measurement)
        growth = f" ({cell.step_seconds / base.step_seconds:.1f}x)" if grown else ""
        return report.number(1e3 * cell.step_seconds) + growth

    return [report.show(cell, time) for cell in cells]


def _memory(cells: list[Cell]) -> list[str]:
    def sizes(cell: Measurement) -> str:
        return f"{report.mebibytes(cell.step_bytes)} ({report.mebibytes(cell.peak_bytes)})"

    return [report.show(cell, sizes) for cell in cells]


def run(runner: Runner, selection: Selection) -> Report:
    contenders = [ours(backend) for backend in selection.backends]
    results, lines = {}, {}
    for base in selection.workloads_or(DEFAULT_WORKLOADS[:1] if runner.quick else DEFAULT_WORKLOADS):
        sizes = runner.run([base, base.with_rows(FACTOR * base.rows), base.deepened(FACTOR)], contenders)
        results |= sizes
        lines |= {f"{base.name}, {c.name}": [row[c.name] for row in sizes.values()] for c in contenders}
    header = ["", "1x", f"{FACTOR}x rows", f"{FACTOR}x depth"]
    # Buffers kept between steps are not in the first figure; the trace and compiled code are in the second.
    views = {
        f"Median step, ms (target: at most about {FACTOR}x)": _times,
        "A warm step's memory above its inputs, and (the peak since imports), MiB "
        "(target: a few tiles, flat in depth)": _memory,
    }
    tables = [
        report.table(title, header, [[label, *view(cells)] for label, cells in lines.items()])
        for title, view in views.items()
    ]
    return Report(results, tables)
