"""Exact Gram matrices of 1,000 by 1,000 rows on 10 qubits, checked against PennyLane's overlap circuit."""

from statistics import median
from time import perf_counter

import numpy as np
import pennylane as qml

import qml_classifier as qc
from benchmarks import report
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection

ROWS, QUBITS, TARGET_SECONDS = 1000, 10, 1
CHECKED_PAIRS = 20


@qml.qnode(qml.device("lightning.qubit", wires=QUBITS), diff_method=None)
def overlap(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    qml.IQPEmbedding(x, range(QUBITS), n_repeats=2)
    qml.adjoint(qml.IQPEmbedding(y, range(QUBITS), n_repeats=2))
    return qml.probs()


def run(runner: Runner, selection: Selection) -> Report:
    X, Y = np.random.default_rng(0).normal(0, 0.3, (2, ROWS, QUBITS))
    expected = [overlap(x, y)[0] for x, y in zip(X[:CHECKED_PAIRS], Y, strict=False)]
    lines = []
    for backend in selection.backends:
        for name, other in ("two sets of rows", Y), ("one set with itself", None):
            kernel, seconds = qc.QuantumKernel("fidelity", "iqp", repeats=2, backend=backend), []
            for _ in range(2 if runner.quick else 6):
                start = perf_counter()
                gram = kernel(X, other)
                seconds.append(perf_counter() - start)
            np.testing.assert_allclose(gram.diagonal()[:CHECKED_PAIRS], 1 if other is None else expected)
            later = median(seconds[1:])
            verdict = f" ({'meets' if later < TARGET_SECONDS else 'MISSES'} {TARGET_SECONDS} s)"
            lines.append([f"{backend}, {name}", report.number(seconds[0]), report.number(later) + verdict])
    title = f"Fidelities of {ROWS:,} by {ROWS:,} rows, IQP encoding twice on {QUBITS} qubits, s"
    return Report({}, [report.table(title, ["", "First call, with the trace", "Median later call"], lines)])
