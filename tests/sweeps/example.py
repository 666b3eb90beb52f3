"""A small sweep with every kind of search, and workers that cost no start-up."""

import pickle
import random

import numpy as np
import pandas as pd

from qml_classifier.experiment.sweep.worker import work

# Optuna's first ten trials are random, so only further ones depend on the scores.
CONFIG = """
seeds: [3]
folds: 2
data: [iris, {path: table.csv, target: label}]
models:
  kernel:
    name: fidelity-kernel
    trials: 13
    parallel: 3
    search:
      C: {low: 1, high: 100, log: true}
      repeats: {low: 1, high: 2}
      class_weight: [null, balanced]
  dressed:
    epochs: 2
    n_qubits: 4
    search: {n_measured: [1, 9, 2]}  # 9 is more than its qubits, so those trials fail.
compare: [[dressed, kernel]]
baselines: [majority, logistic-regression]
"""
N_TRIALS = 2 * (14 + 4 + 1 + 5)


def write_table(path, change=lambda table: table):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": rng.normal(size=80), "b": rng.normal(size=80), "c": rng.choice(["u", "v"], 80)}
    )
    table["label"] = np.where(table.a + table.b**2 + rng.normal(0, 0.5, 80) > 1, "high", "low")
    change(table).to_csv(path, index=False)


def results(folder):
    """Every file that must not depend on how a sweep was run. Only the times of the trials may."""
    files = {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name not in ("journal.jsonl", "trials.csv", ".lock")
    }
    return files | {"trials": pd.read_csv(folder / "trials.csv", dtype=str).drop(columns="seconds").to_csv()}


class InProcess:
    """Ends one of its jobs at a time, chosen at random."""

    def __init__(self, count, rows):
        self.count, self.rows, self.jobs, self.random = count, rows, [], random.Random(count)

    def has_room(self):
        return len(self.jobs) < self.count

    def start(self, job):
        self.jobs.append(job)

    def wait(self):
        job = self.jobs.pop(self.random.randrange(len(self.jobs)))
        return [(job, work(pickle.dumps(job), self.rows[job.data_hash]))]

    def close(self):
        pass
