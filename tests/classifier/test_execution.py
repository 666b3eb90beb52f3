"""Shots, noise, other devices and their cost, from estimators and configs."""

import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import qml_classifier as qc

X, Y = qc.load_dataset("angle-threshold")


def bare(**settings):
    return qc.LabelQubitClassifier(**{"learn_boundary": False, "epochs": 2, "random_state": 0, **settings})


@pytest.fixture(params=[bare(), qc.CircuitCentricClassifier(copies=1, epochs=2, random_state=0)], ids=type)
def estimator(request):
    return clone(request.param)


@pytest.mark.parametrize("backend", [None, "default.qubit", qc.Noise(0.01)], ids=str)
def test_random_state_fixes_the_shots_and_leaves_torchs_generator_alone(estimator, backend):
    estimator.set_params(shots=100, backend=backend, epochs=1)
    before = torch.get_rng_state()
    first, again = (clone(estimator).fit(X[::40], Y[::40]).predict_proba(X[::20]) for _ in range(2))
    other = estimator.set_params(random_state=1).fit(X[::40], Y[::40]).predict_proba(X[::20])
    assert_array_equal(first, again)
    assert (first != other).any()
    assert torch.equal(before, torch.get_rng_state())


def test_identical_rows_get_independent_binomial_noise_across_blocks():
    model, rows = bare().fit(X, Y), np.ones((2 * 4096, 1))
    p = model.predict_proba(rows[:1])[0, 1]
    sampled = model.set_params(shots=100).predict_proba(rows)[:, 1]
    assert_allclose([sampled.mean(), sampled.var()], [p, p * (1 - p) / 100], rtol=0.06)
    assert abs(np.corrcoef(sampled.reshape(2, -1))[0, 1]) < 0.06
    assert_array_equal(model.predict(rows), sampled > 0.5)
    assert (model.set_params(random_state=1).predict_proba(rows)[:, 1] != sampled).any()


def test_a_fitted_model_moves_to_shots_or_a_device_and_back(estimator):
    exact = estimator.set_params(diff_method="adjoint").fit(X, Y).predict_proba(X[::20])
    assert 0 < abs(estimator.set_params(shots=10_000).predict_proba(X[::20]) - exact).max() < 0.1
    device = qml.device("default.mixed")
    with qml.Tracker(device) as tracker:
        assert_allclose(estimator.set_params(shots=None, backend=device).predict_proba(X[::20]), exact)
    assert tracker.totals["executions"] == 10
    assert_array_equal(estimator.set_params(backend=None).predict_proba(X[::20]), exact)
    with pytest.raises(ValueError, match="shots"):
        estimator.set_params(shots=0).predict(X)


def test_readout_error_mixes_the_probabilities():
    model, module = bare().fit(X, Y), qc.SequentialModel([(0, [], "Y", 0)], [1.0])
    before = model.predict_proba(X[::20]), module([0.6, 0.8]).item()
    model.set_params(backend=qc.Noise(readout_error=0.1))
    module.backend = qc.Noise(readout_error=0.1)
    assert_allclose(model.predict_proba(X[::20]), 0.1 + 0.8 * before[0])
    assert module([0.6, 0.8]).item() == pytest.approx(0.1 + 0.8 * before[1])


@pytest.mark.parametrize(
    ("settings", "each_row"),
    [
        ({}, 3),  # The circuit and two shifts, also when the simulator uses the adjoint method.
        ({"shots": 10}, 3),
        ({"optimizer": "spsa", "shots": 10}, 2),
        ({"optimizer": "qng", "shots": 10}, 4),  # And the metric's one entry.
        ({"optimizer": "cobyla", "optimizer_options": {"max_evaluations": 4}}, 4),
    ],
)
def test_the_cost_is_as_counted_by_hand(settings, each_row):
    model, shots = bare(**settings).fit(X, Y).fit(X, Y), settings.get("shots", 0)
    executions = 2 * len(X) * each_row
    model.set_params(shots=7).predict(X[:5])
    assert astuple(model.training_cost_) == (executions, executions * shots)
    assert astuple(model.cost_) == (executions + 5, executions * shots + 35)


def test_the_label_qubit_experiment_reports_cost_and_evaluations(qmlc):
    result = qmlc(
        "run", "label_qubit", "--set", "evaluate.flipped={shots: null, backend: {readout_error: 1}}"
    )
    metrics = json.loads(Path("runs/label_qubit/metrics.json").read_text())
    fit, evaluations = 134 * 150 * 3, metrics["evaluations"]
    assert metrics["cost"] == {
        "executions": fit + 200,
        "shots": 1000 * (fit + 200),
        "fit": {"executions": fit, "shots": 1000 * fit},
    }
    assert [evaluations[name]["test"]["accuracy"] for name in ("exact", "flipped")] == [1, 0]
    assert [evaluations[name]["cost"]["shots"] for name in ("exact", "10-shots", "noisy")] == [0, 500, 50_000]
    assert all(part in result.out for part in ("60,500 circuit executions", "60,500,000 shots", "10-shots"))
    again = json.loads(qmlc("run", "runs/label_qubit", "--json").out)
    assert (again["evaluations"], again["test"]) == (evaluations, metrics["test"])


def test_training_under_noise_from_a_config(qmlc):
    changes = ("model.backend.readout_error=1", "model.shots=null", "model.initial_theta=2", "model.epochs=1")
    changes += ("model.optimizer=spsa", "data.test_fraction=0.9", "evaluate={clean: {backend: null}}")
    arguments = [part for change in changes for part in ("--set", change)]
    metrics = json.loads(qmlc("run", "label_qubit", "--json", *arguments).out)
    assert (metrics["test"]["accuracy"], metrics["evaluations"]["clean"]["test"]["accuracy"]) == (1, 0)


def test_a_bayesian_model_is_costed_and_evaluated_too(qmlc):
    metrics = json.loads(qmlc("run", "titanic", "--json", "--set", "evaluate.few.shots=50").out)
    assert metrics["cost"]["executions"] > metrics["cost"]["shots"] == 0
    assert metrics["evaluations"]["few"]["cost"]["shots"] >= 50 * metrics["test"]["rows"]
