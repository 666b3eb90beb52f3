import copy

import numpy as np
import pennylane as qml
import pytest
import scipy.optimize
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.testing import assert_close

import qml_classifier as qc

X, Y = qc.load_dataset("angle-threshold")
NEW = ["cobyla", "spsa", "qng"]


def vector(*values):
    return nn.Parameter(torch.tensor(values, dtype=torch.float64))


def circuit(inputs, a, b):
    qml.RY(inputs[0], 0)
    qml.RX(a[0], 0)
    qml.RY(a[1], 1)
    qml.CNOT([0, 1])
    qml.RY(b, 0)
    return qml.expval(qml.Z(0) @ qml.X(1))


def test_a_cobyla_step_is_scipys_search():
    w, tried = vector(-1.0, 0.5), []
    optimizer = qc.COBYLA([w], lr=1.0, max_evaluations=40)

    def closure():
        tried.append(torch.is_grad_enabled())
        return scipy.optimize.rosen(w.numpy(force=True))

    loss = optimizer.step(closure)
    want = scipy.optimize.minimize(
        lambda shift: scipy.optimize.rosen(shift + np.array([-1.0, 0.5])),
        [0, 0],
        method="COBYLA",
        options={"maxiter": 40, "tol": 1e-3},
    )
    assert_allclose(w.detach(), want.x + np.array([-1.0, 0.5]))
    assert (loss, tried) == (want.fun, [False] * want.nfev)


def test_spsa_estimates_the_gradient_without_bias():
    w, slope = vector(0.0, 0.0, 0.0), torch.tensor([1.0, -2.0, 0.0], dtype=torch.float64)
    qc.SPSA([w], lr=1.0, directions=2000, normalize=False).step(lambda: w @ slope + (w**2).sum())
    assert_close(w.detach(), -slope, atol=0.2, rtol=0)  # Four standard errors.


@pytest.mark.parametrize("kind", [qc.COBYLA, qc.SPSA])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_plain_loop_with_groups_any_loss_scale_and_a_frozen_weight(kind, unit):
    a, b, frozen = vector(2.0, -1.0), nn.Parameter(torch.tensor(0.5)), vector(3.0).requires_grad_(False)
    optimizer = kind([{"params": [a, frozen]}, {"params": [b], "lr": 0.03 if kind is qc.SPSA else 0.5}])
    for _ in range(300 if kind is qc.SPSA else 5):
        optimizer.step(lambda: unit * (((a - 1) ** 2).sum() + b**2 + frozen.sum() * 0))
    assert_allclose([*a.tolist(), b.item()], [1, 1, 0], atol=0.08)
    assert (frozen.item(), b.dtype) == (3, torch.float32)


@pytest.mark.parametrize("kind", [qc.COBYLA, qc.SPSA])
def test_misuse_is_named_and_leaves_the_weights(kind):
    w = vector(1.0)
    with pytest.raises(TypeError, match=r"step\(closure\)"):
        kind([w]).step()
    with pytest.raises(RuntimeError, match=r"Remove `backward\(\)`"):
        kind([w]).step(lambda: (w * w).sum().backward())
    with pytest.raises(FloatingPointError, match="nan"):
        kind([w]).step(lambda: (1 - w).sqrt().sum())
    assert w.item() == 1


@pytest.mark.parametrize("frozen", [False, True])
def test_natural_gradient_matches_pennylanes_metric_and_steps_plainly_outside(frozen):
    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=3))
    layer, gain = qc.QuantumLayer(qnode, {"a": 2, "b": 1}).double(), vector(0.7)
    layer.a.requires_grad_(not frozen)
    x = torch.tensor([[0.3], [1.1], [2.0]], dtype=torch.float64)
    start = np.array([*layer.a.tolist(), layer.b.item()])
    flat = qml.QNode(lambda w, row: circuit(row, w[:2], w[2]), qnode.device)
    metric = np.mean([qml.metric_tensor(flat)(qml.numpy.array(start), row.tolist()) for row in x], axis=0)
    w = torch.tensor(start, requires_grad=True)
    total = sum(flat(w, row) for row in x)
    gradient = torch.autograd.grad(0.7 * total, w)[0].numpy()

    def closure():
        loss = gain[0] * (layer(x[:1]).sum() + layer(x[1:]).sum())
        loss.backward()
        return loss

    qc.NaturalGradient([gain, layer.b, layer.a], lr=0.1, damping=0.01).step(closure)
    free = slice(2 * frozen, 3)
    start[free] -= 0.1 * np.linalg.solve((metric + 0.01 * np.eye(3))[free, free], gradient[free])
    assert_allclose([*layer.a.tolist(), layer.b.item()], start, atol=1e-7)
    assert gain.item() == pytest.approx(0.7 - 0.1 * total.item())


def test_natural_gradient_without_damping_survives_a_singular_metric():
    model = qc.SequentialModel([(0, [], "Y", 0), (0, [], "Y", 1)], [0.2, 0.3])
    optimizer = qc.NaturalGradient(model.parameters(), lr=0.1, damping=0)
    optimizer.step(lambda: model([1.0, 0.0]).backward())
    # Both angles turn one Bloch vector, so g = [[1, 1], [1, 1]] / 4 and each slope is sin(0.5) / 2.
    assert_allclose(model.angles.detach(), np.array([0.2, 0.3]) - 0.1 * np.sin(0.5), atol=1e-7)


@pytest.mark.parametrize("optimizer", NEW)
def test_train_takes_a_hybrid_model_and_is_seeded(optimizer):
    layer = qc.QuantumLayer(qml.QNode(circuit, qml.device("default.qubit")), {"a": 2, "b": 1}, shots=500)
    model = nn.Sequential(layer, nn.Unflatten(0, (-1, 1)), nn.Linear(1, 2)).double()
    twin, options = copy.deepcopy(model), qc.TrainingOptions(optimizer, epochs=5, batch_size=50)
    first, second = (qc.train(each, nn.CrossEntropyLoss(), X, Y, options, seed=1) for each in (model, twin))
    assert first.history == second.history
    assert first.history[-1]["loss"] < first.history[0]["loss"]
    assert first.cost == layer.cost == qc.hardware_cost(model)
    assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("optimizer", [*NEW, "lbfgs"])
def test_the_circuit_centric_classifier_learns_with_each(optimizer):
    model = qc.CircuitCentricClassifier(copies=1, optimizer=optimizer, refit_bias=False, random_state=0)
    assert model.fit(X, Y).score(X, Y) >= 0.95


@pytest.mark.parametrize("optimizer", NEW)
def test_early_stopping_callbacks_and_partial_fit(optimizer):
    class Mark(qc.Callback):
        def on_epoch_end(self, run):
            run.history[-1]["theta"] = run.model.circuits[0].theta.item()

    settings = {"optimizer": optimizer, "learn_boundary": False, "callbacks": [Mark()], "random_state": 0}
    model = qc.LabelQubitClassifier(epochs=500, patience=3, validation_fraction=0.2, **settings).fit(X, Y)
    assert model.n_iter_ < 500
    assert model.theta_ == min(model.history_, key=lambda record: record["validation_loss"])["theta"]
    stepwise = qc.LabelQubitClassifier(**settings)
    for _ in range(3):
        stepwise.partial_fit(X, Y, classes=[0, 1])
    assert abs(stepwise.theta_[0]) < 0.7
