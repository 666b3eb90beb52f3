import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import qml_classifier as qc
from qml_classifier.training.rows import Rows

Options = qc.TrainingOptions
SQUARED = nn.MSELoss(reduction="none")


@pytest.fixture
def problem():
    x = torch.randn(40, 3, dtype=torch.float64)
    y = x @ x.new_tensor([[1.0], [-2.0], [0.5]]) + 0.3 * torch.randn(40, 1, dtype=torch.float64)
    return nn.Linear(3, 1, bias=False).double(), x, y


class Scalar(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return self.w * x


def test_it_takes_the_steps_of_a_bare_loop(problem):
    model, x, y = problem
    bare = copy.deepcopy(model)
    optimizer = torch.optim.Adam(bare.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 7)
    losses = []
    for _ in range(7):
        optimizer.zero_grad()
        loss = SQUARED(bare(x), y).mean()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    result = qc.train(model, SQUARED, x, y, Options(learning_rate=0.1, epochs=7))
    assert_close(model.weight, bare.weight)
    assert [record["loss"] for record in result.history] == pytest.approx(losses)


@pytest.mark.parametrize(
    "options",
    [
        Options("L-BFGS"),
        Options(torch.optim.LBFGS),
        Options("sgd", {"momentum": 0.5}),
        Options(torch.optim.Adam, batch_size=20),
        Options(lambda params, lr: torch.optim.SGD(params, lr=lr), schedule=lambda done: 1 - done),
    ],
)
def test_optimizers_reach_weighted_least_squares(problem, options):
    model, x, y = problem
    weight = torch.rand(40, dtype=torch.float64) ** 4
    qc.train(model, SQUARED, x, y, options, sample_weight=weight)
    root = weight.sqrt()[:, None]
    assert_close(model.weight.T, torch.linalg.lstsq(root * x, root * y).solution, atol=0.01, rtol=0)


def test_each_epoch_sees_every_row_once_in_a_new_order():
    seen = []

    def loss(output, y):
        seen.append(y.tolist())
        return output

    qc.train(Scalar(), loss, torch.ones(10), torch.arange(10), Options(epochs=2, batch_size=4))
    first, second = np.concatenate(seen).reshape(2, 10).tolist()
    assert [len(batch) for batch in seen] == [4, 3, 3] * 2
    assert sorted(first) == sorted(second) == list(range(10))
    assert first != second


def test_a_seed_repeats_the_run_and_leaves_the_global_generator_alone(problem):
    linear, x, y = problem
    models = [nn.Sequential(nn.Dropout(0.2), copy.deepcopy(linear)) for _ in range(3)]
    before = torch.get_rng_state()
    for model, seed in zip(models, (1, 1, 2), strict=True):
        qc.train(model, SQUARED, x, y, Options(epochs=2, batch_size=8), seed=seed)
    assert torch.equal(before, torch.get_rng_state())
    assert torch.equal(models[0][1].weight, models[1][1].weight)
    assert not torch.equal(models[0][1].weight, models[2][1].weight)


def test_early_stopping_restores_the_best_weights():
    # Each step takes w a tenth of the way to 1, and the validation loss is lowest after the third.
    model, one = Scalar(), torch.ones(1)
    options = Options("sgd", learning_rate=0.05, schedule="constant", epochs=50, patience=4)
    result = qc.train(model, SQUARED, one, one, options, validation=(one, 0.27 * one))
    assert len(result.history) == 3 + 4
    assert model.w.item() == pytest.approx(1 - 0.9**3)


def test_the_validation_split_is_stratified_and_disjoint():
    rows = Rows.checked(torch.arange(50), torch.arange(50) // 40)
    kept, held = rows.split(0.2, torch.Generator().manual_seed(0))
    assert held.y.bincount().tolist() == [8, 2]
    assert sorted(kept.x.tolist() + held.x.tolist()) == list(range(50))


def test_the_restart_with_the_lowest_loss_wins():
    def two_wells(w, _):
        return (w**2 - 1) ** 2 + 0.3 * w

    model, one = Scalar(), torch.ones(1)
    starts = [{"w": torch.tensor(w)} for w in (1.2, -1.2, 0.8)]
    result = qc.train(model, two_wells, one, one, Options("sgd", epochs=50), starts=starts)
    assert result.best_restart == 1
    assert model.w.item() == pytest.approx(min(np.roots([4, 0, -4, 0.3])), abs=1e-4)


def test_a_callback_can_stop_the_run_and_progress_goes_to_stderr(problem, capsys):
    class StopAtThree(qc.Callback):
        def on_epoch_end(self, run):
            run.stop = len(run.history) == 3

    model, x, y = problem
    result = qc.train(model, SQUARED, x, y, Options(epochs=50, verbose=True), callbacks=[StopAtThree()])
    out, err = capsys.readouterr()
    assert (len(result.history), out) == (3, "")
    assert "3/50" in err


@pytest.mark.parametrize(
    "loss", [lambda output, y: (output - y).log(), lambda output, y: output.abs().sqrt()]
)
def test_a_nan_loss_or_gradient_stops_the_fit(loss):
    with pytest.raises(FloatingPointError, match="Lower the learning rate"):
        qc.train(Scalar(), loss, torch.ones(2), torch.ones(2), Options(epochs=1))


@pytest.mark.parametrize(
    ("options", "keywords", "message"),
    [
        ({"optimizer": "adma"}, {}, "Did you mean 'adam"),
        ({"optimizer_options": {"beta": 1}}, {}, "Did you mean 'betas'"),
        ({"learning_rate": 0}, {}, "above 0"),
        ({"epochs": 2.5}, {}, "whole number"),
        ({"schedule": "cosin"}, {}, "cosine"),
        ({"validation_fraction": 0.1}, {}, "holds out none"),
        ({}, {"sample_weight": [1, -1]}, "row 1"),
        ({}, {"sample_weight": [1, 1]}, "reduction"),
        ({}, {"callbacks": [print]}, "Callback"),
    ],
)
def test_bad_settings_are_named(options, keywords, message):
    with pytest.raises(ValueError, match=message):
        qc.train(Scalar(), nn.MSELoss(), torch.ones(2), torch.ones(2), Options(**options), **keywords)


def test_the_default_adam_steps_as_torchs_does_without_importing_the_compiler():
    code = """
import sys, torch, qml_classifier as qc
def weights(optimizer):
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 1)
    options = qc.TrainingOptions(optimizer, epochs=20)
    qc.train(model, torch.nn.functional.mse_loss, torch.randn(9, 3), torch.randn(9, 1), options)
    return model.state_dict()
ours = weights("adam")
assert "torch._dynamo" not in sys.modules
torch.testing.assert_close(ours, weights(torch.optim.Adam))
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
