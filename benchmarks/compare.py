"""Arithmetic on results: whether gradients agree, and who is faster by how much."""

from collections.abc import Collection, Iterator

import numpy as np

from benchmarks.runner import Results, Row
from benchmarks.worker import Measurement

# For each element, as a share of the gradient's largest. It allows for float32 sums over 2^20 amplitudes.
GRADIENT_TOLERANCE = 1e-3


def measured(row: Row) -> dict[str, Measurement]:
    return {name: cell for name, cell in row.items() if isinstance(cell, Measurement)}


def gradient_error(got: list[float], want: list[float]) -> float:
    """Return the largest difference in any element, relative to the largest element of `want`."""
    if len(got) != len(want) or not np.isfinite([got, want]).all():
        return np.inf
    return float(np.abs(np.subtract(got, want)).max() / max(np.abs(want).max(), np.finfo(float).tiny))


def gradient_errors(results: Results) -> Iterator[tuple[str, float]]:
    """Compare each gradient with the first of its workload; yield which two they are, and the error."""
    for workload, row in results.items():
        cells = list(measured(row).items())
        for name, cell in cells[1:]:
            first_name, first = cells[0]
            yield f"{workload}: {name} against {first_name}", gradient_error(cell.gradient, first.gradient)


def disagreements(results: Results) -> dict[str, float]:
    return {pair: error for pair, error in gradient_errors(results) if error > GRADIENT_TOLERANCE}


def fastest(row: Row, names: Collection[str]) -> str | None:
    times = {name: cell.step_seconds for name, cell in measured(row).items() if name in names}
    return min(times, key=times.__getitem__, default=None)


def speedup(row: Row, name: str, peers: Collection[str]) -> float | None:
    """Return the fastest peer's time over that of `name`, or None if either is missing."""
    cells, best = measured(row), fastest(row, peers)
    return cells[best].step_seconds / cells[name].step_seconds if best and name in cells else None
