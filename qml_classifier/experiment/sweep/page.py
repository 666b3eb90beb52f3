"""The leaderboard as one offline HTML page."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from qml_classifier._text import counted
from qml_classifier.analysis.plots import literal, new_axes
from qml_classifier.experiment.report import inline_image, template
from qml_classifier.experiment.sweep import wording
from qml_classifier.experiment.sweep.config import SweepConfig
from qml_classifier.experiment.sweep.tables import PREFIX

_COLOURS = {"quantum": "C0", "classical": "0.45"}


def render_page(
    config: SweepConfig,
    tables: Mapping[str, pd.DataFrame],
    conclusions: list[str],
    notes: list[str],
    provenance: Mapping[str, Any],
) -> str:
    return template("sweep/page.html.j2", counted=counted).render(
        config=config,
        n_trials=len(tables["trials"]),
        conclusions=conclusions,
        notes=notes,
        provenance=provenance,
        compared=wording.comparison_rows(tables["comparisons"], "compare"),
        boards=[_board(config, label, tables) for label in config.data],
    )


def _board(config: SweepConfig, label: str, tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    leaders, results, comparisons = (
        tables[name][tables[name].data == label] for name in ("leaderboard", "results", "comparisons")
    )
    scored = leaders[leaders.seeds > 0]
    return {
        "label": label,
        "leaders": wording.leader_rows(config, leaders),
        "plot": len(scored) and inline_image(_plot, scored, results, size=(10, 0.7 + 0.3 * len(scored))),
        "against": wording.comparison_rows(comparisons, "baselines"),
        "chosen": [
            {
                "Model": row["model"],
                "Seed": row["seed"],
                "Setting": ", ".join(_setting(key, row[PREFIX + key]) for key in config.grid(row["model"])),
                "Validation": "" if pd.isna(row["validation_score"]) else f"{row['validation_score']:.1%}",
                "Test accuracy": f"{row['accuracy']:.1%}",
            }
            for row in results[results.error.isna()].to_dict("records")
        ],
    }


def _setting(key: str, value: Any) -> str:
    return f"{key}: {value:.4g}" if isinstance(value, float) else f"{key}: {value}"


def _plot(leaders: pd.DataFrame, results: pd.DataFrame, *, ax: Axes) -> None:
    ax = new_axes(ax)
    for place, row in enumerate(leaders.itertuples()):
        colour, seeds = _COLOURS[row.kind], results[results.model == row.model].accuracy
        ax.plot([row.low, row.high], [place, place], color=colour, linewidth=2)
        ax.plot(seeds, [place] * len(seeds), "|", color=colour, markersize=11, alpha=0.6)
        ax.plot(row.accuracy, place, "o", color=colour)
    ax.set_yticks(range(len(leaders)), [literal(name) for name in leaders.model])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(len(leaders) - 0.5, -0.5)
    ax.set_xlabel("Test accuracy: the mean, its 95% interval, and a tick for each seed")
