"""One fit of one model on one split, and the scores of several such fits."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import resample

from qml_classifier._ties import most_probable
from qml_classifier.analysis.metrics import prediction_metrics
from qml_classifier.data.dataset import Dataset, Split
from qml_classifier.data.encoder import TableEncoder
from qml_classifier.experiment.data_config import NamedData, TableData
from qml_classifier.experiment.parts import parts
from qml_classifier.models.bayes_base import BayesClassifier
from qml_classifier.models.kernel import QuantumKernelClassifier
from qml_classifier.models.logits import LogitClassifier
from qml_classifier.models.registry import with_encoder

_MAX_GROWTH_ROWS, _MAX_GROWTH_TESTED = 2000, 1000


@dataclass
class Trial:
    """A `model` and the `split` that it is for."""

    model: Any
    split: Split
    seconds: float = 0.0

    def fit(self, target: str | None = None) -> "Trial":
        X, y = self.split.X_train, self.split.y_train
        labels = y if target is None else pd.Series(y, X.index, name=target)
        start = time.perf_counter()
        if isinstance(self.estimator, QuantumKernelClassifier) and self.estimator.is_exact:
            self.predicted_train = self.model.fit_predict(X, labels)  # They fall out of the solver.
        else:
            self.model.fit(X, labels)
        self.seconds = time.perf_counter() - start
        return self

    @property
    def encoder(self) -> TableEncoder | None:
        return parts(self.model)[0]

    @property
    def estimator(self) -> Any:
        return parts(self.model)[1]

    @cached_property
    def probabilities(self) -> NDArray:
        """Of the test rows."""
        return self.model.predict_proba(self.split.X_test)

    @cached_property
    def predicted(self) -> NDArray:
        """The labels given to the test rows. A circuit runs once for these and the probabilities."""
        if isinstance(self.estimator, LogitClassifier | BayesClassifier):
            return self.model.classes_[most_probable(self.probabilities)]
        return self.model.predict(self.split.X_test)

    @cached_property
    def predicted_train(self) -> NDArray:
        """The labels given to the training rows."""
        return self.model.predict(self.split.X_train)


def whole_model(estimator: Any, data: NamedData | TableData, rows: Dataset) -> Any:
    """The estimator behind what it needs to take the rows as they are."""
    if isinstance(data, TableData):
        return with_encoder(estimator, **data.encoding_options())
    maps = [feature_map.transformer() for feature_map in data.feature_maps]
    if isinstance(rows.X, pd.DataFrame) and not isinstance(estimator, BayesClassifier):
        return make_pipeline(with_encoder(estimator)[0], *maps, estimator)
    return make_pipeline(*maps, estimator) if maps else estimator


def pooled(trials: Sequence[Trial]) -> tuple[NDArray, NDArray]:
    """The true and the predicted labels of all test rows."""
    return np.concatenate([t.split.y_test for t in trials]), np.concatenate([t.predicted for t in trials])


def growth(trial: Trial, seed: int) -> list[dict[str, float]]:
    """The accuracy of models like this one as their training rows double, and of this one, on some test rows."""
    curve, (_, X_test, y_train, y_test) = [], trial.split
    n_rows, n_tested = len(y_train), min(len(y_test), _MAX_GROWTH_TESTED)
    X_test, y_test, own = resample(
        X_test, y_test, trial.predicted, replace=False, n_samples=n_tested, random_state=seed
    )
    for size in sorted({n_rows, *(min(n_rows // 2, _MAX_GROWTH_ROWS) >> halvings for halvings in range(3))}):
        with suppress(ValueError):  # So few rows may have one class, or no column that varies.
            fitted = (
                trial if size == n_rows else Trial(clone(trial.model), trial.split.at_most(size, seed)).fit()
            )
            train = np.mean(fitted.predicted_train == fitted.split.y_train)
            test = np.mean((own if fitted is trial else fitted.model.predict(X_test)) == y_test)
            curve.append({"rows": size, "training_accuracy": float(train), "test_accuracy": float(test)})
    return curve


def scores(kept: Trial, trials: Sequence[Trial]) -> dict[str, Any]:
    """`kept` on its training rows, and `trials` on their test rows."""
    return {
        "train": prediction_metrics(kept.split.y_train, kept.predicted_train, kept.model.classes_),
        "test": prediction_metrics(*pooled(trials), kept.model.classes_),
        "fit_seconds": round(kept.seconds, 3),
    }
