"""Every preset through the module, the estimator and the command, on small and large tables."""

import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks import report
from benchmarks.contenders import OUR_PYTHON, ROOT
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection
from qml_classifier.experiment.config import TABLE_MODEL
from qml_classifier.models.registry import MODELS

SIZES, QUICK_SIZES, COLUMNS = [100, 10_000, 100_000], [100, 200, 2000], (4, 40)
MOST_GROWTH, MOST_OVER_LOOP, MOST_ADDED_SECONDS = 12, 1.3, 4

# "variational" is "dressed" under another name.
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    name: (name, {}) for name in MODELS if name != "variational"
} | {
    "bayesian-network": ("bayesian-network", {"edges": [["label", "x0"], ["label", "x2"], ["x0", "x3"]]}),
    "command-default": (str(TABLE_MODEL["name"]), {k: v for k, v in TABLE_MODEL.items() if k != "name"}),
    "label-qubit-shots": ("label-qubit", {"shots": 1000}),
}


def _cell(preset: str, settings: dict[str, Any], n_columns: int, sizes: list[int]) -> list[Any] | str:
    """The times for each size, or why there are none."""
    command = [OUR_PYTHON, "-m", "benchmarks.product_cell", json.dumps([preset, settings, n_columns, sizes])]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    lines = done.stderr.strip().splitlines()
    if done.returncode:
        return next((line for line in lines if line.startswith("Error")), lines[-1])
    return [json.loads(line) for line in done.stdout.splitlines()]


def _within(value: float, most: float, unit: str) -> str:
    return f"{report.number(value)}{unit}" + f" (MISSES {most:g}{unit})" * (value > most)


def _line(times: dict[str, Any], tenth: dict[str, Any] | None) -> Iterator[str]:
    """`tenth` has the times for a tenth of the rows."""
    for key in ("loop", "forward"):
        yield report.number(times[key][0]) if key in times else "–"
    for key in ("fit", "predict"):
        yield f"{report.number(times[key][0])} ({times[key][1]:.0%})"
    seconds, _, encoding = times["fit"]  # The loop is given encoded rows.
    yield _within((seconds - encoding) / times["loop"][0], MOST_OVER_LOOP, "x") if "loop" in times else "–"
    yield from (report.number(times[key][0]) for key in ("save", "load"))
    command = times["command"]
    yield from (report.number(command["train"]), _within(command["added"], MOST_ADDED_SECONDS, ""))
    yield from (report.number(command[key]) for key in ("report", "predict"))
    if tenth:
        ratios = [times[key][0] / tenth[key][0] for key in times if key != "command"]
        ratios += [command[key] / tenth["command"][key] for key in ("train", "predict")]
        yield _within(max(ratios), MOST_GROWTH, "x")


def run(runner: Runner, selection: Selection) -> Report:
    sizes = QUICK_SIZES if runner.quick else SIZES
    names = selection.models or (["dressed"] if runner.quick else CASES)
    small, large, refusals = [], [], []
    for name, n_columns, backend in itertools.product(names, COLUMNS, selection.backends):
        (preset, settings), label = CASES[name], f"{name}, {n_columns}, {backend}"
        print(label, file=sys.stderr)
        # A kernel is exact on the middle size, which says nothing about the growth past it.
        is_exact = name.endswith("kernel")
        times = _cell(preset, settings | {"backend": backend}, n_columns, sizes[::2] if is_exact else sizes)
        print(times, file=sys.stderr)
        if isinstance(times, str):
            refusals.append(f"- {label}: {times}")
        else:
            small.append([label, *_line(times[0], None)])
            large.append(
                [label, *([*_line(times[-1], None), "–"] if is_exact else _line(times[2], times[1]))]
            )
    header = [
        "Model, columns, back end",
        "Module: loop",
        "forward",
        "Estimator: fit",
        "predict",
        "fit ÷ loop",
    ]
    header += ["save", "load", "Command: train", "beyond fits", "report", "predict"]
    title = "Seconds for {:,} rows, and the share outside the simulator".format
    tables = [
        report.table(title(sizes[0]), header, small),
        report.table(title(sizes[2]), [*header, "Worst against a tenth of the rows"], large),
    ]
    return Report({}, [*tables, "\n".join(refusals)])
