"""`qc.train` with a module on a device."""

import sys
import warnings

import pytest
import torch
from torch import nn

import qml_classifier as qc

X = torch.linspace(-1, 1, 64, dtype=torch.float64).view(32, 2)
y = (X[:, 0] > 0).long()
LOSS = nn.CrossEntropyLoss(reduction="none")


def network(device, dropout=0.0):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 8), nn.Dropout(dropout), nn.Linear(8, 2)).double().to(device)


def waits_in(work, device):
    """How often the host waits for the device."""
    if device != "cuda":
        traffic = sys.modules["tests.devices.stand_in"].traffic
        traffic.clear()
        work()
        return traffic.total()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(each.message) for each in caught)


def test_the_device_refuses_to_mix_with_the_cpu(device):
    there = X.to(device)
    with pytest.raises(RuntimeError, match="same device"):
        there + X
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()
    assert waits_in(there.sum().item, device) == 1


def test_more_steps_do_not_wait_more_often(device):
    def waits(batch_size):
        model, options = network(device), qc.TrainingOptions(epochs=2, batch_size=batch_size)
        return waits_in(lambda: qc.train(model, LOSS, X, y, options, sample_weight=y + 1, seed=0), device)

    waits(16)  # The first use of a GPU's libraries may wait.
    assert waits(4) == waits(16)


def test_rows_and_optimizer_state_follow_the_model(device):
    options = qc.TrainingOptions(epochs=2, batch_size=8)
    got, want = (
        qc.train(network(each), LOSS, X.numpy(), y.tolist(), options, validation=(X, y), seed=0)
        for each in (device, "cpu")
    )
    assert got.history == [pytest.approx(record) for record in want.history]
    assert {state["exp_avg"].device.type for state in got.optimizer_state.values()} == {device}


class _Pause(qc.Callback):
    def on_epoch_end(self, run):
        run.pause = True


def test_dropout_follows_the_seed_through_a_checkpoint(device, tmp_path):
    generators = torch.get_device_module(device)

    def history(global_seed, *callbacks, seed=0):
        model, options = network(device, 0.5), qc.TrainingOptions(epochs=3)
        generators.manual_seed(global_seed)
        before = generators.get_rng_state()
        result = qc.train(model, LOSS, X, y, options, callbacks=callbacks, seed=seed)
        assert torch.equal(generators.get_rng_state(), before)
        return result.history

    assert len(history(1, _Pause(), qc.Checkpoint(tmp_path / "state.pt"))) == 1
    assert history(2, qc.Checkpoint(tmp_path / "state.pt")) == history(3) != history(3, seed=1)


@pytest.mark.parametrize("is_quantum", [False, True])
def test_a_loss_that_is_not_finite_is_reported_and_not_checkpointed(is_quantum, device, tmp_path):
    def train(*callbacks):
        model = qc.LabelQubitModel(2, backend="fused").to(device) if is_quantum else network(device)
        options = qc.TrainingOptions(batch_size=8)
        with pytest.raises(FloatingPointError, match="became nan in epoch 1"):
            qc.train(model, lambda out, _: out.sum() * torch.nan, X, y, options, callbacks=callbacks)

    train()
    train(qc.Checkpoint(tmp_path / "state.pt", interval=0))
    assert not (tmp_path / "state.pt").exists()


def test_the_bias_search_takes_rows_from_either_device(device):
    def searched(where, rows):
        model = qc.SequentialModel(qc.local_rotations_layer(1, "Y"), [0.3], backend="fused").to(where)
        return model.fit_bias(rows, y.to(where), sample_weight=y + 1), model.validate(rows, y).misclassified

    bias, missed = searched("cpu", X)
    for rows in X, X.to(device):
        assert searched(device, rows) == (pytest.approx(bias), missed)
