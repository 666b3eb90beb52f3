"""One small fitted model of each kind. `python -m tests.model_file.examples` writes the samples that are missing.

A sample stands for files that users already hold, so it is never written again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler

import qml_classifier as qc

SAMPLES = Path(__file__).parent / "samples"
BRIEF = {"epochs": 2, "random_state": 0}


def table(n_rows=24):
    """A raw table and its labels. It uses no generator, whose numbers could change with NumPy."""
    k = np.arange(n_rows)
    X = pd.DataFrame(
        {
            "length": k % 3 + np.sin(k * k),
            "größe": 1000 * np.cos(7.0 * k),
            "age": np.where(k % 5 == 0, np.nan, 30 + 9 * np.sin(k)),
            "port": np.array(["S", "C", "Q", None])[k % 4],
        }
    )
    return X, pd.Series(np.array(["cat", "dog", "eel"])[k % 3], name="animal")


def numbers(X):
    return X[["length", "größe"]].assign(product=X["length"] * X["größe"])


def raw(X):
    return X


def array(X):
    return numbers(X).to_numpy()


def scalers():
    return make_pipeline(
        RobustScaler(),
        StandardScaler(),
        PCA(2, whiten=True),
        MinMaxScaler((1, 2), clip=True),
        FunctionTransformer(qc.pad_tail, kw_args={"constants": [0.5]}),
        qc.CircuitCentricClassifier(qc.layered_structure(2, 1), **BRIEF),
    )


EXAMPLES = {
    "circuit-centric": (lambda: qc.CircuitCentricClassifier(n_layers=1, copies=2, **BRIEF), numbers),
    "label-qubit": (lambda: qc.LabelQubitClassifier(**BRIEF), array),
    "variational": (lambda: qc.VariationalClassifier(n_layers=1, **BRIEF), numbers),
    "variational-iqp": (
        lambda: qc.VariationalClassifier("iqp", "strongly-entangling", n_qubits=2, n_layers=1, **BRIEF),
        numbers,
    ),
    "fidelity-kernel": (lambda: qc.QuantumKernelClassifier(n_qubits=4, random_state=0), numbers),
    "projected-kernel": (
        lambda: qc.QuantumKernelClassifier("projected", n_qubits=3, n_landmarks=8, random_state=0),
        numbers,
    ),
    "naive-bayes": (lambda: qc.QuantumNaiveBayes(random_state=0), raw),
    "noisy": (lambda: qc.QuantumNaiveBayes(max_filters=1, backend=qc.Noise(0.01), random_state=0), raw),
    "bayesian-network": (
        lambda: qc.QuantumBayesianNetwork([("animal", "length"), ("animal", "port")], random_state=0),
        raw,
    ),
    "table-encoder": (
        lambda: make_pipeline(qc.TableEncoder(), qc.VariationalClassifier(n_layers=1, **BRIEF)),
        raw,
    ),
    "scalers": (scalers, numbers),
}


def fitted(name):
    """The model and rows for it, some of which it was not trained on."""
    make, columns = EXAMPLES[name]
    X, y = table()
    return make().fit(columns(X), y), columns(table(28)[0].iloc[20:])


if __name__ == "__main__":
    for name in EXAMPLES:
        if not (path := SAMPLES / f"{name}-v1.qmlc").exists():
            model, rows = fitted(name)
            qc.save(model, path)
            path.with_suffix(".json").write_text(json.dumps(model.predict_proba(rows).tolist()) + "\n")
