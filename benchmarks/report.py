"""Markdown for the results, and a description of the machine that gave them."""

import math
import os
import platform
import subprocess
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from benchmarks import compare
from benchmarks.runner import Cell, Missing, Results
from benchmarks.worker import Measurement

_PACKAGES = ("qml-classifier", "torch", "pennylane", "pennylane-lightning", "numpy", "numba")
_PACKAGES += ("triton", "jax", "tensorcircuit-ng", "qulacs")
_LIST_VERSIONS = """
import platform, importlib.metadata
print("python", platform.python_version())
for package in importlib.metadata.distributions():
    print(package.name.lower().replace("_", "-"), package.version)
"""


def number(value: float | None) -> str:
    """Give three significant digits, or all those before the point."""
    if value is None:
        return "–"
    decimals = max(2 - math.floor(math.log10(value)), 0) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def mebibytes(size: int | None) -> str:
    return "–" if size is None else f"{size / 2**20:,.1f}"


def against_target(ratio: float | None, target: float | None) -> str:
    if ratio is None:
        return "–"
    verdict = "" if target is None else f" ({'meets' if ratio >= target else 'MISSES'} {target:g}x)"
    return f"{number(ratio)}x{verdict}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def show(cell: Cell, value: Callable[[Measurement], str]) -> str:
    return cell.label if isinstance(cell, Missing) else value(cell)


def measurement_tables(results: Results, peers: Collection[str]) -> list[str]:
    """Tabulate times, first calls and memory, with a column for each workload."""

    def grid(title: str, value: Callable[[Measurement], str], bold: Collection[str] = ()) -> str:
        lines = defaultdict(list)
        for row in results.values():
            for name, cell in row.items():
                text = show(cell, value)
                lines[name].append(f"**{text}**" if name == compare.fastest(row, bold) else text)
        return table(title, ["", *results], [[name, *line] for name, line in lines.items()])

    return [
        grid("Median step, ms (fastest peer in bold)", lambda m: number(1e3 * m.step_seconds), bold=peers),
        grid("First call, s (building the circuit and one step)", lambda m: number(m.first_seconds)),
        grid("Peak memory above imports, MiB", lambda m: mebibytes(m.peak_bytes)),
    ]


def notes(results: Results) -> str:
    """List why cells are missing, and how well the gradients agree."""
    missing = defaultdict(list)
    for workload, row in results.items():
        for name, cell in row.items():
            if isinstance(cell, Missing):
                missing[name, cell].append(workload)
    lines = [f"{name}, {c.label} on {'; '.join(on)}: {c.reason}" for (name, c), on in missing.items()]
    if wrong := compare.disagreements(results):
        lines += [f"**GRADIENTS DISAGREE** on {pair}, by {error:.1e}" for pair, error in wrong.items()]
    elif errors := [error for _, error in compare.gradient_errors(results)]:
        lines.append(f"Gradients agree in every element, to {max(errors):.1e} of the largest.")
    if alone := [workload for workload, row in results.items() if len(compare.measured(row)) == 1]:
        lines.append(f"No second gradient to compare with on {'; '.join(alone)}.")
    return "\n".join(f"- {line}" for line in lines)


def machine(interpreters: dict[str, Path]) -> dict[str, str]:
    """Describe the CPU, and the package versions of each interpreter."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    facts = {"CPU": f"{next(models, platform.machine())}, {cores} cores"}
    for label, python in interpreters.items():
        if python.exists():
            listing = subprocess.check_output([python, "-c", _LIST_VERSIONS], text=True).splitlines()
            facts[label] = ", ".join(
                p for p in sorted(set(listing)) if p.split()[0] in ("python", *_PACKAGES)
            )
    return facts
