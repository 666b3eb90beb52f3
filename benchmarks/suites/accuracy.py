"""The presets on the four qml-benchmarks instances, beside their published namesakes.

Settings are chosen by 5-fold cross-validation on the training rows. The test rows score five seeds of the winner.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from benchmarks import report
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection
from qml_classifier.models.registry import MODELS

SEEDS = range(5)
SLACK, BEST_TARGET = 1.0, 87.5  # In percentage points.


class Entry(NamedTuple):
    namesake: str  # In the published results.
    grid: dict[str, list[Any]]


_KERNEL_GRID = {"C": [1, 10, 100], "bandwidth": [0.3, 0.5, 1]}
ENTRIES = {
    "circuit-centric": Entry("CircuitCentricClassifier", {"alpha": [0.005, 0.0005]}),
    "reuploading": Entry(
        "DataReuploadingClassifier", {"alpha": [2, 0.1], "n_layers": [2, 4], "epochs": [200]}
    ),
    "dressed": Entry("DressedQuantumCircuitClassifier", {"alpha": [2, 0.4, 0.1, 0.02], "epochs": [300]}),
    "iqp": Entry("IQPVariationalClassifier", {"alpha": [2, 0.4]}),
    "tree": Entry("TreeTensorClassifier", {"copies": [1, 2]}),
    "separable": Entry("SeparableVariationalClassifier", {"alpha": [2, 0.05]}),
    "fidelity-kernel": Entry("IQPKernelClassifier", _KERNEL_GRID),
    "projected-kernel": Entry("ProjectedQuantumKernel", _KERNEL_GRID),
}


def reference_data(name: str) -> Path:
    """A file or folder of other people's data, which is not part of this repository."""
    path = Path(os.environ.get("QMLC_REFERENCE_DATA", ""), name)
    if not path.exists():
        sys.exit(f"{path} does not exist. Set QMLC_REFERENCE_DATA to the folder that holds {name}.")
    return path


def read_rows(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(path)
    labels = table.pop("label").to_numpy()
    return table.to_numpy(np.float32), labels


def tuned_score(
    model: Any, grid: dict[str, list[Any]], train: Any, test: Any
) -> tuple[float, dict[str, Any]]:
    """The mean test accuracy in percent, and the settings that cross-validation on `train` chose."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    chosen = GridSearchCV(model, grid, cv=folds, refit=False, error_score="raise").fit(*train).best_params_
    models = (clone(model).set_params(random_state=seed, **chosen) for seed in SEEDS)
    return 100 * float(np.mean([each.fit(*train).score(*test) for each in models])), chosen


def run(runner: Runner, selection: Selection) -> Report:
    folder = reference_data("qml-benchmarks")
    published = json.loads((folder / "results.json").read_text())
    splits = [[read_rows(folder / f"{name}_{part}.csv") for part in ("train", "test")] for name in published]
    backend = "fused" if "fused" in selection.backends else None

    def theirs(model: str) -> list[float]:
        return [100 * instance["models"][model]["test_mean"] for instance in published.values()]

    def cells(scores: Any) -> list[str]:
        return [f"{score:.1f}" for score in (*scores, np.mean(scores))]

    lines, settings, best = [], [], 0.0
    for preset, (namesake, grid) in ENTRIES.items():
        print(f"accuracy: {preset}", file=sys.stderr)
        model = MODELS[preset](backend=backend, random_state=0)
        grid = {name: values[: 1 if runner.quick else None] for name, values in grid.items()}
        scores, chosen = zip(*(tuned_score(model, grid, *split) for split in splits), strict=True)
        target, best = np.mean(theirs(namesake)), max(best, np.mean(scores))
        lines.append([preset, *cells(scores), f"{target:.1f} ({verdict(np.mean(scores) >= target - SLACK)})"])
        settings.append([preset, *(", ".join(f"{k}={v}" for k, v in each.items()) for each in chosen)])
    lines += [[f"{name}, as published", *cells(theirs(name)), "–"] for name in ("SVC", "MLPClassifier")]
    header = ["", *published, "Mean", f"Published namesake (target: at most {SLACK:g} below)"]
    return Report(
        {},
        [
            report.table("Test accuracy, %, mean of five seeds", header, lines),
            f"The best preset has {best:.2f}% ({verdict(best >= BEST_TARGET)} {BEST_TARGET}%).",
            report.table("Settings chosen on the training rows", ["", *published], settings),
        ],
    )


def verdict(met: Any) -> str:
    return "meets" if met else "MISSES"
