"""Restarts on the fused back end train side by side, and end where they would have alone."""

import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from qml_classifier.engine.fused.launch import Launcher


def fit(backend, front=None, **settings):
    torch.manual_seed(0)
    x, y = torch.randn(30, 4).double(), torch.rand(30).double()
    circuit = qc.SequentialModel(qc.layered_structure(2, 2), backend=backend)
    model = torch.nn.Sequential(front or torch.nn.Identity(), circuit).double()
    starts = [{"1.angles": torch.randn_like(circuit.angles)} for _ in range(5)]
    options = qc.TrainingOptions(epochs=6, validation_fraction=0.2, **settings)
    result = qc.train(model, torch.nn.functional.mse_loss, x, y, options, starts=starts, seed=1)
    return result.history, result.best_restart, model.state_dict()


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, run = [], Launcher.run
    monkeypatch.setattr(
        Launcher, "run", lambda self, batch, *legs: (sizes.append(batch.n_rows), run(self, batch, *legs))
    )
    return sizes


def test_restarts_are_rows_and_match_separate_runs(batch_sizes):
    assert_close(fit("fused"), fit("lightning.qubit"), atol=1e-6, rtol=0)
    assert batch_sizes.count(5 * 24) == 2 * 6


@pytest.mark.parametrize(
    "settings", [{"optimizer": "lbfgs"}, {"patience": 2}, {"front": torch.nn.Dropout(0.01)}]
)
def test_restarts_that_would_affect_each_other_run_apart(batch_sizes, settings):
    history, _, _ = fit("fused", **settings)
    assert {record["restart"] for record in history} == set(range(5))
    assert max(batch_sizes) == 24
