"""A sweep's tables as the sentences and rows that the terminal and the page share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from qml_classifier._text import counted
from qml_classifier.experiment.sweep.config import SweepConfig

_MAX_PROBLEMS = 5
_VERDICTS = {"better": "better", "worse": "worse", "unclear": "may be chance"}


def conclusions(config: SweepConfig, comparisons: pd.DataFrame) -> list[str]:
    """A sentence for each pair in `compare`, and for the models against the baselines."""
    sentences = []
    for (model, other), rows in _family(comparisons, "compare").groupby(["model", "other"], sort=False):
        found = [
            f"{word} on {', '.join(names)}"
            for word in ("better", "worse")
            if (names := rows[rows.verdict == word].data.tolist())
        ]
        rest = " Elsewhere the gap may be chance." if (rows.verdict == "unclear").any() else ""
        sentences.append(
            f"Against {other}, {model} is {' and '.join(found)}.{rest}"
            if found
            else f"No data set shows a real difference between {model} and {other}: the gaps may be chance."
        )
    if len(against := _family(comparisons, "baselines")):
        pairs = against.groupby(["data", "model"], sort=False).verdict
        wins = [
            f"{model} on {data}"
            for (data, model), verdicts in pairs
            if (verdicts == "better").sum() == len(config.baselines)
        ]
        losses = [f"{model} on {data}" for (data, model), verdicts in pairs if (verdicts == "worse").any()]
        beats = "every classical baseline by more than chance would explain"
        text = f"Better than {beats}: {', '.join(wins)}." if wins else f"No quantum model beats {beats}."
        sentences.append(text + f" Worse than a baseline: {', '.join(losses)}." * bool(losses))
    return sentences


def problems(trials: pd.DataFrame) -> list[str]:
    """The commonest errors and warnings, with the first trial that met each."""
    sentences = []
    for column, verb in ("error", "failed"), ("warning", "gave a warning"):
        counts = trials[column].value_counts()
        for text, count in counts.head(_MAX_PROBLEMS).items():
            first = trials[trials[column] == text].iloc[0]
            where = f"{', first' * (count > 1)} with {first.model} on {first.data}"
            sentences.append(f"{counted(count, 'trial')} {verb}{where}. {text}")
        if rest := counts.iloc[_MAX_PROBLEMS:].sum():
            sentences.append(f"{counted(rest, 'more trial')} {verb}; see trials.csv.")
    return sentences


def leader_rows(config: SweepConfig, leaders: pd.DataFrame) -> list[dict[str, str]]:
    """For the leaderboard of one data set. Seeds are listed only if some model lacks one."""
    lacks_seeds = (leaders.seeds < len(config.seeds)).any()
    return [
        {
            "Model": row.model,
            "Kind": row.kind,
            "Test accuracy": f"{row.accuracy:.1%}" if row.seeds else "failed",
            "95% interval": f"{row.low:.1%} to {row.high:.1%}" if row.seeds else "",
            "Balanced": f"{row.balanced_accuracy:.1%}" if row.seeds else "",
        }
        | ({"Seeds": f"{row.seeds} of {len(config.seeds)}"} if lacks_seeds else {})
        for row in leaders.itertuples()
    ]


def comparison_rows(comparisons: pd.DataFrame, family: str) -> list[dict[str, str]]:
    return [
        {
            "Data": row.data,
            "Models": f"{row.model} - {row.other}",
            "Points": f"{100 * row.difference:+.1f}",
            "95% interval": f"{100 * row.low:+.1f} to {100 * row.high:+.1f}",
            "Adjusted p": "< 0.001" if row.adjusted_p_value < 0.001 else f"{row.adjusted_p_value:.3f}",
            "Verdict": _VERDICTS[row.verdict],
        }
        for row in _family(comparisons, family).itertuples()
    ]


def _family(comparisons: pd.DataFrame, family: str) -> Any:
    return comparisons[comparisons.family == family]


def format_version_note(earlier_versions: Mapping[str, str], current_versions: Mapping[str, str]) -> str:
    """Return the note for trials that ran with `earlier_versions`. It lists the versions that differ."""
    changed = [
        f"{name} {version}"
        for name, version in earlier_versions.items()
        if current_versions.get(name) != version
    ]
    return (
        f"Trials that ran with other versions ({', '.join(changed)}) are reused, and their scores can differ from "
        "those of the installed versions. To run every trial again, choose a new directory with --out."
    )
