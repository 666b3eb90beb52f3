"""A GPU that is asked for and is not there. The tests hide any real one."""

import json
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone

import qml_classifier as qc
from qml_classifier.models.registry import MODELS

X = np.random.default_rng(0).normal(size=(12, 2))
y = np.arange(12) % 2


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    def pretend(*, built, count):
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    pretend(built=False, count=0)
    return pretend


@pytest.mark.parametrize(
    ("built", "count", "name", "cause"),
    [
        (False, 0, "cuda", "built without CUDA"),
        (True, 0, torch.device("cuda"), "finds no GPU"),
        (True, 2, "cuda:2", "finds only 'cuda:0', 'cuda:1'"),
        *(
            (True, 1, name, "must be 'cpu', 'cuda' or")
            for name in ("gpu", "mps", "cuda:-1", "cuda:256", 0, None)
        ),
    ],
)
def test_the_error_names_the_cause(machine, built, count, name, cause):
    machine(built=built, count=count)
    with pytest.raises(ValueError, match=cause):
        qc.LabelQubitClassifier(device=name).fit(X, y)


@pytest.mark.parametrize("name", MODELS)
def test_every_preset_refuses_before_it_looks_at_the_rows(name):
    model = qc.make_classifier(name, device="cuda")
    with pytest.raises(ValueError, match="'cuda' is not available"):
        (model[-1] if hasattr(model, "steps") else model).fit("no rows", y)


@pytest.mark.parametrize(
    "model",
    [qc.LabelQubitClassifier(epochs=1), qc.QuantumKernelClassifier(n_qubits=2), qc.QuantumNaiveBayes()],
)
def test_a_fitted_model_stays_usable_and_its_pickle_falls_back(model):
    model = clone(model).fit(X, y)
    want = model.predict_proba(X)
    with pytest.raises(ValueError, match="not available"):
        model.set_params(device="cuda")
    assert (model.predict_proba(X) == want).all()

    model.device = "cuda"  # The pickle is now that of a model that was trained there.
    with pytest.warns(UserWarning, match="'cuda' is not available, so the model now runs on 'cpu'"):
        copy = pickle.loads(pickle.dumps(model))
    assert (copy.predict_proba(X) == want).all()
    assert pickle.loads(pickle.dumps(clone(model))).device == "cuda"


@pytest.mark.parametrize(
    "command",
    [
        "train rows.csv --target y --device cuda",
        "run wine --device cuda --out run",
        "run wine --set model.device=cuda:1",
        "sweep sweep.yaml",
        "predict run rows.csv --device cuda --out labels.csv",
        "evaluate run rows.csv --device cuda",
    ],
)
def test_commands_refuse_and_leave_nothing(command, qmlc, tmp_path):
    (tmp_path / "sweep.yaml").write_text("data: wine\nmodels:\n  a: {name: dressed, device: cuda}\n")
    result = qmlc(*command.split())
    assert result.status == 1
    assert "built without CUDA" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.yaml"]


def test_a_run_folder_without_the_key_resumes(qmlc, tmp_path):
    (tmp_path / "small.yaml").write_text("data: angle-threshold\nmodel: naive-bayes\nbaselines: []\n")
    first = qmlc("run", "small.yaml", "--out", "run", "--json")
    config, provenance = tmp_path / "run/config.yaml", tmp_path / "run/provenance.json"
    config.write_text(config.read_text().replace("  device: cpu\n", ""))
    record = json.loads(provenance.read_text())
    del record["config"]["model"]["device"]
    provenance.write_text(json.dumps(record))
    again = qmlc("run", "run", "--resume", "--json")
    assert (again.status, again.out) == (0, first.out)
