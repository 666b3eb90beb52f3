import datetime
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qml_classifier as qc
from qml_classifier.models.file import KINDS
from qml_classifier.models.registry import MODELS
from tests.model_file.examples import BRIEF, EXAMPLES, SAMPLES, array, fitted, numbers, table

X, y = table()
PREDICT_ALL = """
import sys, pathlib, numpy, qml_classifier as qc
from tests.model_file.examples import table
for path in pathlib.Path(sys.argv[1]).glob("*.qmlc"):
    numpy.save(path.with_suffix(".npy"), qc.load(path).predict_proba(table(40)[0].iloc[:, ::-1]))
"""


@pytest.fixture
def again(tmp_path):
    def save_and_load(model):
        qc.save(model, tmp_path / "model.qmlc")
        return qc.load(tmp_path / "model.qmlc")

    return save_and_load


def test_every_preset_gives_identical_probabilities_in_a_new_process(tmp_path, request):
    expected, offered = {}, BRIEF | {"edges": [("animal", "length"), ("animal", "port")]}
    for name, make in MODELS.items():
        settings = {key: value for key, value in offered.items() if key in make().get_params()}
        model = qc.make_classifier(name, **settings).fit(X, y)
        qc.save(model, tmp_path / f"{name}.qmlc")
        expected[name] = model.predict_proba(table(40)[0])
    subprocess.run([sys.executable, "-c", PREDICT_ALL, tmp_path], check=True, cwd=request.config.rootpath)
    for name, probabilities in expected.items():
        assert_array_equal(np.load(tmp_path / f"{name}.npy"), probabilities, err_msg=name)


@pytest.mark.parametrize("name", EXAMPLES)
def test_version_1_samples_still_predict_the_same(name):
    model, rows = qc.load(SAMPLES / f"{name}-v1.qmlc"), EXAMPLES[name][1](table(28)[0].iloc[20:])
    assert model.classes_.tolist() == ["cat", "dog", "eel"]
    assert_allclose(
        model.predict_proba(rows), json.loads((SAMPLES / f"{name}-v1.json").read_text()), atol=1e-9
    )


def test_every_type_of_record_is_in_a_sample():
    contents = b"".join(path.read_bytes() for path in SAMPLES.glob("*-v1.qmlc"))
    assert [name for name in KINDS if f'"type": "{name}"'.encode() not in contents] == []


def attributes(value):
    """The names of the attributes of all our objects within `value`, short of torch modules and circuits."""
    if isinstance(value, list | tuple):
        return [attributes(item) for item in value]
    if hasattr(value, "steps"):
        return attributes(value.steps)
    if type(value) in [kind.cls for kind in KINDS.values()] and type(value).__module__.startswith("qml_"):
        return {name: attributes(part) for name, part in vars(value).items()}
    return None


@pytest.mark.parametrize("name", EXAMPLES)
def test_nothing_is_lost_or_changed(name, tmp_path):
    model, rows = fitted(name)
    estimator = model[-1] if hasattr(model, "steps") else model
    cost, random_state = estimator.cost_.executions, torch.get_rng_state()
    qc.save(model, tmp_path / "first")
    loaded = qc.load(tmp_path / "first")
    qc.save(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert estimator.cost_.executions == cost
    assert torch.equal(random_state, torch.get_rng_state())
    assert attributes(loaded) == attributes(model)
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert (loaded[-1] if hasattr(model, "steps") else loaded).draw() == estimator.draw()
    clone(loaded)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 7], np.int8),
        np.array([False, True]),
        np.array([-1.0, 2.0]),
        np.array([2**62, 2**62 + 1]),
        np.array(["1", "<b>é\n😀"]),
        np.array(["None", "nan"], object),
    ],
)
def test_labels_come_back_as_given(again, labels):
    for model in qc.QuantumKernelClassifier(n_qubits=3), qc.QuantumNaiveBayes():
        loaded = again(model.fit(numbers(X), labels[np.arange(24) % 2]))
        assert (loaded.classes_.tolist(), loaded.classes_.dtype) == (labels.tolist(), model.classes_.dtype)


def test_unusual_columns_and_categories(again):
    k = np.arange(24)
    odd = pd.DataFrame(
        {
            ("a", 1): pd.cut(k, [-np.inf, 7, np.inf]),
            5: k % 2 == 0,
            "type": pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(k % 3, "D"),
            "day": [datetime.date(2020, 1, 1 + i % 4) for i in k],
            "bytes": [b"\xff", b"a", b"b"] * 8,
        }
    )
    model = qc.QuantumNaiveBayes(categorical="all").fit(odd, y)
    assert again(model).variables_ == model.variables_
    assert_array_equal(again(model).predict_proba(odd), model.predict_proba(odd))


def test_a_network_without_a_target_answers_queries(again):
    model = qc.QuantumBayesianNetwork([("h", "port"), ("h", "age")], hidden={"h": 2}, n_init=1, tol=0.01).fit(
        X
    )
    assert again(model).query("port", {"age": 30}).equals(model.query("port", {"age": 30}))


@pytest.mark.parametrize(
    "model",
    [
        qc.VariationalClassifier(qml.AngleEmbedding, qml.BasicEntanglerLayers, **BRIEF),
        qc.VariationalClassifier("amplitude", "qcnn", "log-probs", copies=2, shots=50, epochs=1),
        qc.VariationalClassifier("angle", readout="z", features="raw", class_weight={"cat": 2}, **BRIEF),
        qc.CircuitCentricClassifier([(0, [1], "Y", 0)], initial_angles=torch.ones(1), **BRIEF),
        qc.LabelQubitClassifier(random_state=np.random.RandomState(0), epochs=1, shots=50),
        qc.QuantumKernelClassifier("projected", shots=50),
        qc.QuantumKernelClassifier(encoding="amplitude", features="raw", backend="fused"),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_other_settings_and_the_same_shots(again, model, dtype):
    rows = array(X).astype(dtype)
    assert_array_equal(again(model.fit(rows, y)).predict_proba(rows), model.predict_proba(rows))


def test_pandas_output_of_a_step_is_kept(again):
    model = make_pipeline(StandardScaler(), "passthrough", qc.QuantumNaiveBayes())
    model.set_output(transform="pandas").fit(numbers(X), y)
    assert list(again(model)[0].transform(numbers(X))) == list(numbers(X))


def test_training_goes_on_from_a_loaded_model(again):
    model = qc.VariationalClassifier(warm_start=True, **BRIEF).fit(array(X), y)
    loaded = again(model)
    assert_array_equal(*(each.fit(array(X), y).predict_proba(array(X)) for each in (model, loaded)))
    with pytest.raises(ValueError, match="belong to another circuit"):
        loaded.set_params(n_layers=1).fit(array(X), y)


@pytest.mark.parametrize("make", [qc.QuantumKernelClassifier, lambda: qc.LabelQubitClassifier(**BRIEF)])
def test_saving_and_loading_never_run_on_the_models_device(again, make, monkeypatch):
    model = make().fit(array(X), y).set_params(backend="default.mixed")
    monkeypatch.delattr(qml.devices.DefaultMixed, "execute")
    assert again(model).backend == "default.mixed"


def test_training_code_is_left_out(again):
    model = qc.LabelQubitClassifier(optimizer=torch.optim.SGD, callbacks=[qc.Callback()], **BRIEF)
    with pytest.warns(UserWarning, match="`optimizer` is code, so it is not saved"):
        loaded = again(model.fit(array(X), y))
    assert (loaded.optimizer, loaded.callbacks) == ("adam", None)
    assert_array_equal(loaded.predict_proba(array(X)), model.predict_proba(array(X)))


def test_a_preset_inside_a_pipeline(tmp_path):
    rows, labels = qc.load_dataset("iris")
    model = make_pipeline(StandardScaler(), qc.make_classifier("dressed", epochs=1)).fit(rows, labels)
    qc.save(model, tmp_path / "model.qmlc")
    assert_array_equal(qc.load(tmp_path / "model.qmlc").predict_proba(rows), model.predict_proba(rows))
