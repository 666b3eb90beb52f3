"""Finished studies as tidy tables."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qml_classifier.analysis.comparison import RepeatedSplits, holm, verdict
from qml_classifier.data.dataset import Dataset
from qml_classifier.experiment.sweep.config import SweepConfig
from qml_classifier.experiment.sweep.folder import winner_file
from qml_classifier.experiment.sweep.jobs import Record, positions
from qml_classifier.experiment.sweep.search import Setting
from qml_classifier.experiment.sweep.study import Study

Row = dict[str, Any]
PREFIX = "param_"
_LEADERBOARD = ["data", "model", "kind", "seeds", "accuracy", "low", "high", "balanced_accuracy"]
_COMPARISONS = ["data", "model", "other", "family", "seeds", "difference", "low", "high", "p_value"]


def tabulate(
    config: SweepConfig, studies: Sequence[Study], rows: Mapping[str, Dataset]
) -> dict[str, pd.DataFrame]:
    """`trials`, `results`, `leaderboard` and `comparisons`, by the names of their files."""
    by_data, leaders, comparisons = defaultdict(list), list[Row](), list[Row]()
    for study in studies:
        by_data[study.data].append(study)
    for label, own in by_data.items():
        board = _Board(config, label, own, rows[label])
        leaders += sorted(board.leaders(), key=lambda row: -round(row.get("accuracy", -1), 12))
        comparisons += board.comparisons()
    ordered = [study for own in by_data.values() for study in own]
    return {
        "trials": _with_settings([row for study in ordered for row in _trials(study)]),
        "results": _with_settings([_result(study) for study in ordered]),
        "leaderboard": pd.DataFrame(leaders, columns=_LEADERBOARD),
        "comparisons": _judged(pd.DataFrame(comparisons, columns=_COMPARISONS)),
    }


class _Board:
    """The tests of all models on one data set."""

    def __init__(self, config: SweepConfig, label: str, studies: Sequence[Study], rows: Dataset) -> None:
        self._config, self._label, self._n_rows = config, label, len(rows.y)
        self._tested = {seed: positions(rows, config.data[label], seed).X_test for seed in config.seeds}
        self._tests: dict[str, dict[int, Record]] = {study.model: {} for study in studies}
        for study in studies:
            if not study.test.error:
                self._tests[study.model][study.base.seed] = study.test

    def leaders(self) -> Iterator[Row]:
        for model, tests in self._tests.items():
            kind = "quantum" if model in self._config.models else "classical"
            row = {"data": self._label, "model": model, "kind": kind, "seeds": len(tests)}
            if seeds := list(tests):
                row |= self._splits(seeds).accuracy(self._right(model, seeds))
                row["balanced_accuracy"] = np.array(
                    [test.balanced_accuracy for test in tests.values()]
                ).mean()
            yield row

    def comparisons(self) -> Iterator[Row]:
        config = self._config
        for family, pairs in (
            ("compare", config.compare),
            ("baselines", product(config.models, config.baselines)),
        ):
            for model, other in pairs:
                if seeds := [seed for seed in self._tests[model] if seed in self._tests[other]]:
                    gap = self._splits(seeds).difference(self._right(model, seeds), self._right(other, seeds))
                    names = {"data": self._label, "model": model, "other": other, "family": family}
                    yield names | {"seeds": len(seeds)} | gap

    def _splits(self, seeds: list[int]) -> RepeatedSplits:
        return RepeatedSplits([self._tested[seed] for seed in seeds], self._n_rows)

    def _right(self, model: str, seeds: list[int]) -> list[NDArray]:
        tests = self._tests[model]
        return [~np.isin(np.arange(len(self._tested[seed])), tests[seed].misses) for seed in seeds]


def _judged(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Among many comparisons some look real by chance, so each family is corrected as a whole."""
    adjusted = comparisons.groupby("family").p_value.transform(holm)
    return comparisons.assign(
        adjusted_p_value=adjusted, verdict=list(map(verdict, comparisons["difference"], adjusted))
    )


def _trials(study: Study) -> Iterator[Row]:
    def row(stage: str, number: int | None, setting: Setting, record: Record) -> Row:
        scores = {"accuracy": record.accuracy, "balanced_accuracy": record.balanced_accuracy}
        rest = {"seconds": record.seconds, "error": record.error, "warning": record.warning}
        return _names(study) | {"stage": stage, "trial": number} | scores | rest | _columns(setting)

    for number, (setting, record) in enumerate(study.trials):
        yield row("validation", number, setting, record)
    if study.selected is not None or not study.trials:
        yield row("test", study.selected or 0, study.setting, study.test)


def _result(study: Study) -> Row:
    validation = None if study.selected is None else study.score(study.trials[study.selected][1])
    return _names(study) | {
        "accuracy": study.test.accuracy,
        "balanced_accuracy": study.test.balanced_accuracy,
        "validation_score": validation,
        "error": study.test.error,
        "config": winner_file(study),
        **_columns(study.setting),
    }


def _names(study: Study) -> Row:
    return {"data": study.data, "model": study.model, "seed": study.base.seed}


def _columns(setting: Setting) -> Row:
    """None becomes "null", so that an empty cell means that the setting was not searched."""
    return {
        PREFIX + key: value if isinstance(value, str | int | float) else json.dumps(value, default=str)
        for key, value in setting.items()
    }


def _with_settings(rows: list[Row]) -> pd.DataFrame:
    """The settings keep their own types, where pandas would turn whole numbers among gaps into floats."""
    table = pd.DataFrame(rows, dtype=object)
    kinds = dict.fromkeys(["accuracy", "balanced_accuracy", "validation_score", "seconds"], "float")
    kinds |= {"seed": "int64", "trial": "int64"}
    return table.astype({name: kinds.get(name, "str") for name in table if not name.startswith(PREFIX)})
