"""One trial: what it needs, how it is carried out, and what is kept of it."""

import hashlib
import json
import time
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qml_classifier.analysis.baselines import BASELINES, MAX_BASELINE_ROWS, make_baseline
from qml_classifier.analysis.metrics import prediction_metrics
from qml_classifier.data.dataset import Dataset, Split, take_rows
from qml_classifier.experiment.config import ModelConfig
from qml_classifier.experiment.data_config import NamedData, TableData
from qml_classifier.experiment.trials import Trial, whole_model


@dataclass(frozen=True)
class Record:
    """The scores of a trial, or its `error`.

    Attributes:
        misses: The positions among the test rows of those that got the wrong label.
        retry: Whether the error may be the machine's, so that the next run should try again.
    """

    accuracy: float | None = None
    balanced_accuracy: float | None = None
    misses: list[int] = field(default_factory=list)
    seconds: float | None = None
    warning: str | None = None
    error: str | None = None
    retry: bool = False


@dataclass(frozen=True)
class Job:
    """A `model` section to score on `folds` of the training rows, or with no folds on the test rows."""

    data: NamedData | TableData
    data_hash: str
    versions: dict[str, str]
    seed: int
    model: dict[str, Any]
    folds: int | None = None

    @cached_property
    def key(self) -> str:
        """A hash of all that the result depends on. Labels, and where the data's file lies, are not part of it."""
        data = self.data.model_dump(mode="json", exclude={"path"})
        # Sorted as text, because the keys of a mapping such as `class_weight` may be of mixed types.
        model = sorted((key, repr(value)) for key, value in self.model.items())
        parts = [data, self.data_hash, self.versions, self.seed, model, self.folds]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def positions(rows: Dataset, data: NamedData | TableData, seed: int) -> Split:
    """The split that `qmlc run` makes with this seed, with the rows' positions in place of their features."""
    return rows._replace(X=np.arange(len(rows.y))).split(data.test_fraction, seed)


def validation_folds(rows: Dataset, data: NamedData | TableData, seed: int, k: int) -> list[Split]:
    """`k` splits of the training rows, which hold none of the test rows."""
    kept = positions(rows, data, seed).X_train
    groups = None if rows.groups is None else rows.groups[kept]
    return Dataset.undivided(take_rows(rows.X, kept), rows.y[kept], groups=groups).folds(k, seed)


def perform(job: Job, rows: Dataset) -> Record:
    """Fit and score. Whatever goes wrong, and the first warning, go into the record."""
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            result = _scores(job, rows)
        except Exception as error:
            result = {"error": _line(error), "retry": isinstance(error, MemoryError | OSError)}
    warning = _line(caught[0].message) if caught else None
    return Record(**result, seconds=round(time.perf_counter() - start, 3), warning=warning)


def _scores(job: Job, rows: Dataset) -> dict[str, Any]:
    if job.folds:
        splits = validation_folds(rows, job.data, job.seed, job.folds)
    else:
        splits = [rows.split(job.data.test_fraction, job.seed)]
    actual = np.concatenate([split.y_test for split in splits])
    predicted = np.concatenate([_trial(job, rows, split).predicted for split in splits])
    metrics = prediction_metrics(actual, predicted, np.unique(rows.y))
    misses = [] if job.folds else np.flatnonzero(actual != predicted).tolist()
    return {name: metrics[name] for name in ("accuracy", "balanced_accuracy")} | {"misses": misses}


def _trial(job: Job, rows: Dataset, split: Split) -> Trial:
    """A new model, preprocessing included, fitted to the split's training rows as `qmlc run` would."""
    setting = dict(job.model)
    if (name := setting.pop("name")) in BASELINES:
        model = make_baseline(name, setting, **job.data.encoding_options())
        return Trial(model, split.at_most(MAX_BASELINE_ROWS.get(name), job.seed)).fit()
    estimator = ModelConfig.model_validate(job.model).build(random_state=job.seed)
    return Trial(whole_model(estimator, job.data, rows), split).fit(rows.target)


def _line(problem: object) -> str:
    return " ".join(f"{type(problem).__name__}: {problem}".split())
