"""Naive Bayes predictions on a raw table with the seven usual Titanic features."""

from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import qml_classifier as qc
from benchmarks import report
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection

ROWS, TARGET_SECONDS = 100_000, 2
TRAINING_ROWS = 891


def passengers(n_rows: int, seed: int) -> tuple[Any, np.ndarray]:
    """Resample the built-in passengers, and add made-up ages, fares, relatives and ports."""
    random = np.random.default_rng(seed)
    X, y = qc.load_dataset("titanic")
    rows = random.integers(len(y), size=n_rows)
    X, y = X.iloc[rows].reset_index(drop=True), y[rows]
    return X.assign(
        Age=X.pop("AgeGroup").map({"child": 4, "adult": 32}) * random.uniform(0.3, 1.7, n_rows),
        SibSp=random.poisson(0.5, n_rows),
        Parch=random.poisson(0.3 + 0.2 * y),
        Fare=random.lognormal(5 - X.Pclass, 0.6),
        Embarked=random.choice(["S", "C", "Q"], n_rows, p=[0.72, 0.19, 0.09]),
    ), y


def run(runner: Runner, selection: Selection) -> Report:
    training, (X, _) = passengers(TRAINING_ROWS, seed=0), passengers(ROWS, seed=1)
    lines = []
    for backend in selection.backends:
        for shots in None, 1000:
            model = qc.QuantumNaiveBayes(backend=backend, shots=shots, random_state=0).fit(*training)
            seconds = []
            for _ in range(2 if runner.quick else 6):
                start = perf_counter()
                model.predict(X)
                seconds.append(perf_counter() - start)
            first, later = seconds[0], median(seconds[1:])
            verdict = f" ({'meets' if later < TARGET_SECONDS else 'MISSES'} {TARGET_SECONDS} s)"
            name = f"{backend}, {f'{shots:,} shots' if shots else 'exact'}"
            lines.append([name, report.number(first), report.number(later) + ("" if shots else verdict)])
    title = f"Predicting {ROWS:,} rows of {X.shape[1]} features, s"
    return Report({}, [report.table(title, ["", "First call, with the trace", "Median later call"], lines)])
