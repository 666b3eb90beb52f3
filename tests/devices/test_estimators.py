"""Every family on a device, against the same model on the CPU's default back end."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone
from torch.nn.modules.module import register_module_forward_hook

import qml_classifier as qc
from qml_classifier.analysis.diagnostics.survey import as_json, survey

X = np.random.default_rng(0).normal(size=(24, 2))
y = (X[:, 0] + 0.5 * X[:, 1] > 0).astype(int)
WEIGHT = np.linspace(0.5, 2, len(y))
SHORT = {"epochs": 2, "batch_size": 8, "random_state": 0}
SMALL = {"n_qubits": 2, "n_layers": 1, **SHORT}
TRAINED = {
    "circuit-centric": qc.CircuitCentricClassifier(copies=1, n_layers=1, **SHORT),
    "label-qubit": qc.LabelQubitClassifier(**SHORT),
    "dressed": qc.VariationalClassifier(**SMALL),
    "reuploading": qc.VariationalClassifier("reuploading", readout="log-probs", **SMALL),
}
MODELS = TRAINED | {
    "fidelity": qc.QuantumKernelClassifier(n_qubits=2, random_state=0),
    "projected": qc.QuantumKernelClassifier("projected", encoding="angle", n_landmarks=8, random_state=0),
    "naive-bayes": qc.QuantumNaiveBayes(),
    "network": qc.QuantumBayesianNetwork(
        [("y", 0), ("h", 0), ("y", 1)], hidden={"h": 2}, n_bins=2, n_init=1, tol=0.01, random_state=0
    ),
}


def made(name, **settings):
    return clone(MODELS[name]).set_params(**settings)


def assert_alike(model, other):
    assert_allclose(model.predict_proba(X), other.predict_proba(X), atol=1e-6)


@pytest.fixture
def calls():
    """The device type and back end of each call of a circuit."""
    seen = set()

    def record(module, arguments, _):
        if isinstance(module, qc.QuantumLayer):
            seen.add((arguments[0].device.type, module.backend))

    with register_module_forward_hook(record):
        yield seen


@pytest.mark.parametrize("name", MODELS)
def test_fits_predicts_saves_and_moves(name, device, calls, tmp_path):
    model = made(name, device=device).fit(X, y, WEIGHT)
    probabilities = model.predict_proba(X)
    assert calls == {(device, "fused")}
    reference = made(name).fit(X, y, WEIGHT)
    # The SVC stops within 1e-3 of its optimum, at a point that rounding errors move.
    assert_allclose(probabilities, reference.predict_proba(X), atol=1e-3 if name == "fidelity" else 1e-6)
    assert model.cost_ == reference.cost_
    assert model.draw() == reference.draw()
    assert (
        qc.export_qasm(model, X[0]).recipe["readings"] == qc.export_qasm(reference, X[0]).recipe["readings"]
    )

    qc.save(model, tmp_path / "model.qmlc")
    for moved, where in [
        (qc.load(tmp_path / "model.qmlc"), ("cpu", None)),
        (qc.load(tmp_path / "model.qmlc", device=device), (device, "fused")),
        (pickle.loads(pickle.dumps(model)), (device, "fused")),
        (model.set_params(device="cpu"), ("cpu", None)),
        (copy.deepcopy(model).set_params(device=torch.device(device, 0)), (device, "fused")),
    ]:
        calls.clear()
        assert_allclose(moved.predict_proba(X), probabilities, atol=1e-6)
        assert calls == {where}


def test_weights_move_at_once_and_pickling_leaves_them_there(device):
    model = made("dressed").fit(X, y).set_params(device=device)
    twin = pickle.loads(pickle.dumps(model))
    assert {weight.device.type for weight in model.module_.parameters()} == {device}
    assert all(weight.is_cpu for weight in twin.module_.parameters())


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "lbfgs", "optimizer_options": {"max_iter": 2}},
        {"optimizer": "cobyla", "epochs": 1, "batch_size": 24, "optimizer_options": {"max_evaluations": 12}},
        {"optimizer": "spsa"},
        {"optimizer": "qng", "epochs": 1, "batch_size": 24},
        {"validation_fraction": 0.25, "patience": 1, "class_weight": "balanced", "restarts": 2},
        {"backend": "lightning.qubit"},
    ],
    ids=lambda settings: str(next(iter(settings.values()))),
)
def test_training_options(settings, device):
    assert_alike(*(made("label-qubit", device=each, **settings).fit(X, y) for each in (device, "cpu")))


# The stand-in cannot run this: PennyLane takes every tensor that is not on the CPU for a CUDA one.
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(
    "backend", [qc.Noise(depolarizing=0.01), "default.qubit"], ids=["noise", "default.qubit"]
)
@pytest.mark.parametrize("name", ["circuit-centric", "label-qubit", "dressed", "naive-bayes"])
def test_pennylanes_devices_with_cuda_tensors(name, backend):
    assert_alike(*(made(name, device=each, backend=backend).fit(X, y) for each in ("cuda", "cpu")))


def test_three_classes_in_single_precision(device):
    rows, labels = X.astype(np.float32), np.arange(len(X)) % 3
    got, want = (made("circuit-centric", device=each).fit(rows, labels) for each in (device, "cpu"))
    assert_allclose(got.predict_proba(rows), want.predict_proba(rows), atol=1e-3)


@pytest.mark.parametrize("name", ["label-qubit", "fidelity", "naive-bayes"])
def test_shots_repeat_and_are_near_the_exact_result(name, device):
    model = made(name, device=device).fit(X, y)
    exact = model.predict_proba(X[:4])
    sampled = model.set_params(shots=100_000).predict_proba(X[:4])
    assert 0 < np.abs(sampled - exact).max() < 0.05
    assert (model.predict_proba(X[:4]) == sampled).all()


def test_partial_fit_keeps_its_momenta_through_a_pickle_and_a_move(device):
    model, reference = (made("dressed", device=each).partial_fit(X, y, [0, 1]) for each in (device, "cpu"))
    model = pickle.loads(pickle.dumps(model)).partial_fit(X, y).set_params(device="cpu").partial_fit(X, y)
    assert_alike(model, reference.partial_fit(X, y).partial_fit(X, y))


class _Killed(Exception):
    pass


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in TRAINED),
        ("label-qubit", {"restarts": 4}),  # Side by side.
        ("label-qubit", {"optimizer": "nadam", "patience": 2}),
        ("label-qubit", {"optimizer": "lbfgs", "optimizer_options": {"max_iter": 2}}),
    ],
)
def test_resumes_within_an_epoch(name, settings, device, tmp_path):
    kills = [True]

    def schedule(done):
        if done > 0.6 and kills and kills.pop():
            raise _Killed
        return 1.0

    def fit(where, *callbacks):
        return made(name, device=where, schedule=schedule, callbacks=callbacks, **settings).fit(X, y)

    with pytest.raises(_Killed):
        fit(device, qc.Checkpoint(tmp_path / "state.pt", interval=0))
    saved = torch.load(tmp_path / "state.pt")["state"]["run"]
    assert saved["side_by_side"] == ("restarts" in settings)
    assert all(weight.is_cpu for weight in saved["weights"].values())
    with pytest.raises(ValueError, match=f"`device` was '{device}' and is now 'cpu'"):
        fit("cpu", qc.Checkpoint(tmp_path / "state.pt"))
    resumed = fit(f"{device}:0", qc.Checkpoint(tmp_path / "state.pt"))
    assert resumed.history_ == fit(device).history_
    assert_alike(resumed, fit("cpu"))


def test_diagnostics_and_export_equal_the_cpus(device):
    model = made("reuploading", readout="z-linear").fit(X, y)
    names = ["gradients", "entanglement", "dimension", "spectrum", "alignment"]

    def findings():
        return as_json(survey(model, names, X, y, 0, samples=4)), qc.export_qasm(model, X[0]).programs

    want = findings()
    model.set_params(device=device)
    assert findings() == want


def test_the_command_trains_there_and_its_model_predicts_anywhere(device, qmlc, calls, tmp_path):
    np.savetxt("rows.csv", np.column_stack([X, y]), "%g", ",", header="a,b,label", comments="")
    settings = ["--model", "label-qubit", "--set", "model.epochs=2", "--set", "baselines=[]", "--out", "run"]
    trained = qmlc("train", "rows.csv", "--target", "label", *settings, "--device", device)
    assert trained.status == 0, trained.err
    assert (device, "fused") in calls
    assert f"device: {device}" in (tmp_path / "run/config.yaml").read_text()
    assert (tmp_path / "run/report.html").is_file()
    for command in "predict", "evaluate":
        calls.clear()
        here = qmlc(command, "run", "rows.csv")
        assert calls == {("cpu", None)}
        there = qmlc(command, "run", "rows.csv", "--device", device)
        assert (device, "fused") in calls
        assert here.status == there.status == 0
        assert [line[:6] for line in here.out.splitlines()] == [line[:6] for line in there.out.splitlines()]
