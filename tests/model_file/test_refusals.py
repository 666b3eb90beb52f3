import json
import os
import pickle
import tracemalloc
import zipfile

import numpy as np
import pennylane as qml
import pytest
import torch
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, QuantileTransformer

import qml_classifier as qc
from tests.model_file.examples import BRIEF, SAMPLES, array, fitted, table

X, y = array(table()[0]), table()[1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.qmlc"


def rewrite(path, name, where=None, value=None, compression=zipfile.ZIP_STORED):
    """Copy a sample, with `value` at the /-separated place in its JSON. `...` deletes what is there."""
    with zipfile.ZipFile(SAMPLES / f"{name}-v1.qmlc") as sample:
        members = {member: sample.read(member) for member in sample.namelist()}
    if where:
        part = document = json.loads(members["model.json"])
        *keys, last = (int(key) if key.isdigit() else key for key in where.split("/"))
        for key in keys:
            part = part[key]
        part[last] = value
        if value is ...:
            del part[last]
        members["model.json"] = json.dumps(document)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for member, data in members.items():
            archive.writestr(member, data)


def test_a_file_cut_anywhere_is_called_truncated(path):
    whole = (SAMPLES / "naive-bayes-v1.qmlc").read_bytes()
    for size in [*range(0, len(whole), 41), 1, len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(qc.ModelFileError, match="truncated" if size else "is empty"):
            qc.load(path)


def test_a_flipped_bit_never_changes_a_prediction(path):
    whole, rows = (SAMPLES / "naive-bayes-v1.qmlc").read_bytes(), table()[0]
    expected, refused = qc.load(SAMPLES / "naive-bayes-v1.qmlc").predict_proba(rows), 0
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        try:
            assert (qc.load(path).predict_proba(rows) == expected).all()
        except qc.ModelFileError:
            refused += 1
    assert refused > len(whole) / 13 / 2


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: file.write(b"a,b\n1,2\n"), "not a qml-classifier model file"),
        (lambda file: pickle.dump({}, file), "looks like a pickle"),
        (lambda file: np.savez(file, a=X), "not a qml-classifier model file"),
        (lambda file: torch.save({}, file), "not a qml-classifier model file"),
    ],
)
def test_foreign_files(path, write, message):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(qc.ModelFileError, match=message):
        qc.load(path)


def test_compressed_contents_are_not_unpacked(path):
    rewrite(path, "naive-bayes", compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(qc.ModelFileError, match="compressed"):
        qc.load(path)


@pytest.mark.parametrize(
    ("name", "where", "value", "message"),
    [
        ("naive-bayes", "version", 2, "format version 2.*Upgrade"),
        ("naive-bayes", "version", "1", "lacks a valid `version`"),
        ("naive-bayes", "format", "other", "not a qml-classifier model file"),
        ("naive-bayes", "model", [1], "no estimator"),
        ("naive-bayes", "model/type", "sklearn.svm.SVC", "type 'sklearn.svm.SVC' is unknown"),
        ("naive-bayes", "model/settings/beta", 1, "beta"),
        ("naive-bayes", "model/surplus", 1, "surplus"),
        ("naive-bayes", "model/prior", ..., "'prior' is missing"),
        ("naive-bayes", "model/prior/shape", [10**9], "has 24 bytes"),
        ("naive-bayes", "model/prior/dtype", "void", "Unknown dtype"),
        ("naive-bayes", "model/prior/member", "arrays/99", "'arrays/99' is missing"),
        ("naive-bayes", "model/variables/3/levels/value", ["S"], r"`table` has shape \(3, 3\)"),
        ("bayesian-network", "model/parents/value/1/1/value", [], "`tables` has shape"),
        ("variational", "model/circuit/value/2/1", "strongly-entangling", "belong to another circuit"),
        ("variational", "model/circuit/value/5/1", 2, r"`weights` has shape \(1, 4, 3\)"),
        ("variational", "model/circuit/value/0/1", 10**8, "has shape"),
        ("variational", "model/check_probabilities", None, "`check_probabilities` is not an array"),
        ("variational", "model/n_features", 10**9, "wrong length"),
        ("variational-iqp", "model/circuit/value/1/1", "angle", "belong to another circuit"),
        (
            "variational-iqp",
            "model/circuit/value/1/1",
            {"type": "function", "value": "print"},
            "Unknown function",
        ),
        ("circuit-centric", "model/structure/0/axis", "X", "belong to another circuit"),
        ("circuit-centric", "model/structure/0/parameter_index", 10**9, "1000000001 angles"),
        ("circuit-centric", "model/structure/0/target", 80, "81 qubits"),
        ("circuit-centric", "model/copies", 10**9, "more `copies` than qubits"),
        ("label-qubit", "model/scaler", None, "the weights are"),
        ("fidelity-kernel", "model/kernel/encoding", "angle", "belong to another circuit"),
        ("projected-kernel", "model/kernel/gamma", 7.0, "belong to another circuit"),
        ("projected-kernel", "model/kernel/n_qubits", 4, "`support_points` has shape"),
        ("table-encoder", "model/settings/steps/0/value/1/columns/0/kind", "left out", "features, but gets"),
    ],
)
def test_newer_and_inconsistent_files_take_little_memory(path, name, where, value, message):
    qc.load(SAMPLES / f"{name}-v1.qmlc")  # Imports are not counted.
    rewrite(path, name, where, value)
    tracemalloc.start()
    try:
        with pytest.raises(qc.ModelFileError, match=message):
            qc.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def my_encoding(inputs, wires):
    qml.AngleEmbedding(inputs, wires)


class Mine(qc.QuantumNaiveBayes):
    pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (qc.QuantumNaiveBayes, "not fitted"),
        (lambda: qc.make_classifier("dressed"), "not fitted"),
        (qc.LabelQubitModel, "For a torch module"),
        (lambda: Mine().fit(X, y), "no form for Mine"),
        (
            lambda: qc.QuantumKernelClassifier(encoding=my_encoding).fit(X, y),
            "`encoding`.*function `my_encoding`",
        ),
        (lambda: qc.VariationalClassifier(my_encoding, **BRIEF).fit(X, y), "holds data and no code"),
        (lambda: qc.QuantumNaiveBayes(backend=qml.device("default.qubit")).fit(X, y), "Name the device"),
        (lambda: fitted("variational")[0].set_params(n_layers=3), "`n_layers` has changed"),
        (lambda: GridSearchCV(qc.QuantumNaiveBayes(), {}, cv=2).fit(X, y), "Save its `best_estimator_`"),
        (lambda: make_pipeline(FunctionTransformer(np.sin), qc.QuantumNaiveBayes()).fit(X, y), "`sin`"),
        (
            lambda: make_pipeline(QuantileTransformer(n_quantiles=5), qc.QuantumNaiveBayes()).fit(X, y),
            "no form for QuantileTransformer.*StandardScaler",
        ),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(path, make, message):
    path.write_text("old")
    with pytest.raises(qc.ModelFileError, match=message):
        qc.save(make(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    model = fitted("label-qubit")[0]
    path.write_text("old")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", disk_full)
        with pytest.raises(OSError, match="No space"):
            qc.save(model, path)
    model.module_.circuits[0].theta.data.fill_(np.nan)
    with pytest.raises(qc.ModelFileError, match="NaN"):
        qc.save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_paths(path):
    model, link = fitted("naive-bayes")[0], path.with_name("latest")
    with pytest.raises(FileNotFoundError, match=r"model\.qmlc"):
        qc.load(path.parent)
    with pytest.raises(IsADirectoryError, match="Name a file"):
        qc.save(model, path.parent)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        qc.save(model, path / "below")
    path.touch(0o600)
    link.symlink_to(path)
    qc.save(model, str(link))
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert qc.load(path.parent).classes_.tolist() == ["cat", "dog", "eel"]
