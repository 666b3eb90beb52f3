"""What is past a limit is refused before memory is taken, and what is below one works."""

import resource
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from sklearn.svm import SVC

import qml_classifier as qc
from qml_classifier.analysis import svm
from qml_classifier.analysis.svm import RbfSvm
from qml_classifier.experiment.config import load_config

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap")


@contextmanager
def capped(n_bytes=2**29):
    """As `ulimit -v`, with this much to spare."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def rows(n_rows, n_features, n_classes=2):
    y = np.arange(n_rows) % n_classes
    random = np.random.default_rng(0)
    return random.normal(size=(n_classes, n_features))[y] + random.normal(0, 0.05, (n_rows, n_features)), y


@on_linux
@pytest.mark.parametrize(
    ("name", "settings", "n_rows", "cause"),
    [
        ("dressed", {"n_qubits": 24}, 20, "24 qubits"),
        ("dressed", {"n_layers": 50_000}, 20, "angles"),
        ("circuit-centric", {"n_layers": 50_000}, 20, "gates"),
        ("circuit-centric", {"restarts": 10**6}, 20, "restarts"),
        ("projected-kernel", {"repeats": 50_000}, 20, "repeats"),
        ("fidelity-kernel", {"n_landmarks": None}, 8000, "Gram matrix of 8,000 rows"),
        ("fidelity-kernel", {"n_landmarks": 5000}, 8000, "landmarks"),
    ],
)
def test_the_process_limit_counts(name, settings, n_rows, cause):
    model, data = qc.make_classifier(name, **settings), rows(n_rows, 2)
    with pytest.raises(MemoryError, match=rf"{cause} needs .* of memory, but .* MiB is free"), capped():
        model.fit(*data)


@on_linux
def test_a_table_too_large_for_the_cap_is_not_read(tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.write(b"a,b\n" + b"1,2\n" * 1000)
        file.truncate(2**26)  # An eighth of the cap, but in cells of two bytes.
    with pytest.raises(MemoryError, match=r"Reading .*large\.csv needs"), capped():
        qc.read_table(tmp_path / "large.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(60)),
            "over 1,000,000",
        ),
        ("data: &a {name: iris, classes: *a}", "line 1: an alias stands for something that holds it"),
        ("data: " + "[" * 5000, "nested more than 32 deep"),
        ("a,b\n" * 2**22, "a config may have 8,388,608"),
        ("data: iris\nname: 2024-13-45", "line 2: '2024-13-45' is not a valid timestamp"),
        ("data: iris\nmodel: {shots: 1" + "0" * 400 + "}", "`shots` must be below"),
    ],
    ids=["aliases", "cycle", "depth", "size", "date", "number"],
)
def test_config_limits(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_config(tmp_path / "run.yaml")


def test_a_kernel_of_the_most_classes_is_calibrated():
    X, y = rows(1000, 6, 100)
    model = qc.QuantumKernelClassifier(random_state=0).fit(X[:900], y[:900])
    probabilities = model.predict_proba(X[900:])
    assert (probabilities.argmax(axis=1) == y[900:]).mean() > 0.95
    assert probabilities.max(axis=1).mean() > 0.7


@pytest.mark.parametrize(("n_classes", "gamma"), [(2, "scale"), (3, 1.0), (30, "scale")])
def test_the_svm_baseline_votes_as_libsvm_does(n_classes, gamma):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(5300, 4)), np.arange(300) % n_classes + 5
    ours, theirs = (kind(gamma=gamma).fit(X[:300], y).predict(X) for kind in (RbfSvm, SVC))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(("n_classes", "gamma"), [(2, "scale"), (3, 5.0), (7, "scale")])
def test_in_single_precision_the_svm_baseline_differs_only_on_a_boundary(monkeypatch, n_classes, gamma):
    monkeypatch.setattr(svm, "_MOST_IN_DOUBLE", 0)
    monkeypatch.setattr(svm, "_TILE_VECTORS", 32)
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3600, 6)), np.arange(600) % n_classes
    X[-3:] *= [[30], [1e10], [1e100]]
    libsvm = SVC(gamma=gamma, decision_function_shape="ovo").fit(X[:600], y)
    is_clear = np.abs(libsvm.decision_function(X)).reshape(len(X), -1).min(axis=1) > 1e-4
    ours = RbfSvm(gamma=gamma).fit(X[:600], y).predict(X)
    assert is_clear.mean() > 0.95
    assert is_clear[-3:].all()
    np.testing.assert_array_equal(ours[is_clear], libsvm.predict(X)[is_clear])
