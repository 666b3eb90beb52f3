"""Draws the README's picture from saved results: `python -m benchmarks.picture RESULTS.json docs/speed.svg`."""

import json
import sys
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from benchmarks.contenders import BACKENDS, PEERS, ours

COLOURS = "#8fb8de", "#1f5fa8"


def draw(results: dict[str, dict[str, dict]], file: str) -> None:
    """A bar for each back end and workload: the fastest peer's time over ours."""
    seconds = [
        {name: cell["step_seconds"] for name, cell in row.items() if "step_seconds" in cell}
        for row in results.values()
    ]
    peers = np.array([min(time for name, time in row.items() if name in PEERS) for row in seconds])
    figure = Figure((11, 3.8), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(results))
    for side, backend, colour in zip((-0.21, 0.21), BACKENDS, COLOURS, strict=True):
        ratios = peers / [row[ours(backend).name] for row in seconds]
        bars = ax.bar(places + side, ratios - 1, 0.42, bottom=1, color=colour, label=backend)
        ax.bar_label(bars, [f"{r:.0f}" if r >= 10 else f"{r:#.2g}" for r in ratios], padding=2, fontsize=8)
    ax.axhline(1, color="black", linewidth=0.8)
    ax.set(yscale="log", ylim=(0.12, 200), ylabel="Speed, times the fastest peer's")
    ax.set_xticks(places, results, fontsize=8.5)
    ax.set_yticks([1, 2, 10, 100], ["1x", "2x", "10x", "100x"])
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, ncols=2, loc="lower right")
    with matplotlib.style.context({"svg.fonttype": "none", "svg.hashsalt": "qmlc"}):
        figure.savefig(file, metadata={"Date": None})


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text())["suites"]["speed"], sys.argv[2])
