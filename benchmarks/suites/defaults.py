"""`VariationalClassifier` with default settings against an RBF SVC, and the QCNN preset on MNIST 0 v 1."""

from time import perf_counter

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import qml_classifier as qc
from benchmarks import report
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection
from benchmarks.suites.accuracy import SLACK, reference_data, verdict
from qml_classifier.data.named import open_dataset

FIT_SECONDS = {"iris": 5, "wine": 5, "breast-cancer": 5, "digits": 60}  # The targets.
QCNN_TARGET = 99


def cross_validated(backends: list[str]) -> list[str]:
    models = {"standardised RBF SVC": make_pipeline(StandardScaler(), SVC())}
    models |= {backend: qc.VariationalClassifier(backend=backend, random_state=0) for backend in backends}
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    accuracies, times, baseline = [], [], 0.0
    for name, model in models.items():
        runs = [
            cross_validate(model, *qc.load_dataset(d), cv=folds, error_score="raise") for d in FIT_SECONDS
        ]
        scores = [100 * run["test_score"].mean() for run in runs]
        mean = f"{np.mean(scores):.1f}"
        if name in backends:
            mean += f" ({verdict(np.mean(scores) >= baseline - SLACK)} {baseline - SLACK:.1f})"
            slowest = zip((run["fit_time"].max() for run in runs), FIT_SECONDS.values(), strict=True)
            times.append([name, *(f"{report.number(s)} ({verdict(s < most)} {most})" for s, most in slowest)])
        else:
            baseline = float(np.mean(scores))
        accuracies.append([name, *(f"{score:.1f}" for score in scores), mean])
    return [
        report.table("Accuracy in 5-fold cross-validation, %", ["", *FIT_SECONDS, "Mean"], accuracies),
        report.table("Slowest of the five fits, s", ["", *FIT_SECONDS], times),
    ]


def qcnn_on_mnist(backends: list[str]) -> str:
    split, lines = open_dataset("mnist", reference_data("mnist.npz"), [0, 1]).split(None, 0), []
    for backend in backends:
        start = perf_counter()
        model = qc.make_classifier("qcnn", backend=backend, random_state=0).fit(split.X_train, split.y_train)
        seconds, score = perf_counter() - start, 100 * model.score(split.X_test, split.y_test)
        lines.append(
            [backend, f"{score:.2f} ({verdict(score >= QCNN_TARGET)} {QCNN_TARGET})", f"{seconds:.1f}"]
        )
    return report.table("QCNN on MNIST 0 v 1", ["", "Test accuracy, %", "Fit, s"], lines)


def run(runner: Runner, selection: Selection) -> Report:
    backends = list(selection.backends)
    return Report({}, [*cross_validated(backends), qcnn_on_mnist(backends)])
