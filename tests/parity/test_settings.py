"""Every setting of a QNode or a device takes effect, or is an error that names it."""

import copy
import math

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from tests.parity.reference import (
    ROWS,
    assert_equals_qnode,
    build_layer,
    compute_weight_gradient,
    rotate_and_measure,
)

NOISE_MODEL = qml.NoiseModel({qml.noise.op_eq(qml.RY): qml.noise.partial_wires(qml.RY, 0.3)})


def subclass_device(name):
    class Rotating(type(qml.device(name, wires=1))):
        def execute(self, circuits, execution_config=None):
            rotated = [tape.copy(operations=[*tape.operations, qml.RY(0.3, 0)]) for tape in circuits]
            return super().execute(rotated, execution_config)

    return Rotating(wires=1)


@pytest.mark.parametrize("name", ["default.qubit", "lightning.qubit"])
@pytest.mark.parametrize("diff_method", ["best", "parameter-shift"])
@pytest.mark.parametrize(
    "transform",
    [lambda device: qml.noise.insert(device, qml.RY, 0.3), lambda device: qml.add_noise(device, NOISE_MODEL)],
    ids=["insert", "add_noise"],
)
def test_a_transformed_device_keeps_its_behaviour(name, diff_method, transform):
    layer = build_layer(
        qml.QNode(rotate_and_measure, transform(qml.device(name, wires=1))), diff_method=diff_method
    )
    for each in layer, copy.deepcopy(layer):
        assert_close(each(ROWS), (ROWS[:, 0] + 0.8).cos())
        assert compute_weight_gradient(each) == pytest.approx(-math.sin(0.8))


@pytest.mark.parametrize("name", ["default.qubit", "lightning.qubit"])
def test_a_subclassed_device_keeps_its_behaviour(name):
    layer = build_layer(qml.QNode(rotate_and_measure, subclass_device(name), diff_method="parameter-shift"))
    assert_close(layer(ROWS), (ROWS[:, 0] + 0.8).cos())


def test_an_inexact_method_of_the_qnode_takes_effect():
    qnode = qml.QNode(
        rotate_and_measure, qml.device("default.qubit"), diff_method="finite-diff", gradient_kwargs={"h": 0.5}
    )
    assert compute_weight_gradient(build_layer(qnode)) == pytest.approx((math.cos(1.0) - math.cos(0.5)) / 0.5)


@pytest.mark.parametrize("diff_method", ["adjoint", "backprop", "parameter-shift"])
def test_an_exact_method_of_the_qnode_is_replaced(diff_method):
    layer = build_layer(qml.QNode(rotate_and_measure, qml.device("default.qubit"), diff_method=diff_method))
    assert_equals_qnode(layer)
    assert layer.explain().startswith("Traced:")


def test_a_qnode_without_a_method_has_no_gradient():
    outputs = build_layer(qml.QNode(rotate_and_measure, qml.device("default.qubit"), diff_method=None))(ROWS)
    with pytest.raises(RuntimeError, match="diff_method=None"):
        outputs.sum().backward()


@pytest.mark.parametrize("backend", ["default.mixed", "reference.qubit", qc.Noise(0.1)])
def test_adjoint_on_a_device_without_it_is_refused(backend):
    with pytest.raises(ValueError, match='diff_method="adjoint" is not available'):
        build_layer(rotate_and_measure, backend=backend, diff_method="adjoint")(ROWS)


@pytest.mark.parametrize(
    "gate", [lambda: qml.RX(0.2, 0), lambda: qml.DiagonalQubitUnitary(np.array([1, 1j]), 0)]
)
def test_adjoint_on_a_lightning_device_gives_every_gradient(gate):
    layer = build_layer(
        lambda inputs, w: (qml.H(0), gate(), rotate_and_measure(inputs, w))[2],
        backend=qml.device("lightning.qubit", wires=1),
        diff_method="adjoint",
    )
    assert_equals_qnode(layer)


@pytest.mark.parametrize("name", ["default.qubit", "lightning.qubit", "default.mixed"])
@pytest.mark.parametrize("is_backend", [False, True])
def test_the_seed_of_a_device_fixes_the_shots(name, is_backend):
    def sample(device_seed, torch_seed):
        device = qml.device(name, wires=1, **device_seed)
        qnode = qml.QNode(rotate_and_measure, qml.device("default.qubit") if is_backend else device)
        layer = build_layer(qnode, backend=device if is_backend else None, shots=1000)
        torch.manual_seed(torch_seed)
        return [layer(ROWS + 1).tolist(), layer(ROWS + 1).tolist(), compute_weight_gradient(layer)]

    first = sample({"seed": 42}, 0)
    assert first == sample({"seed": 42}, 1) != sample({"seed": 43}, 0)
    assert first[0] != first[1]
    for unseeded in {}, {"seed": None}:
        assert sample(unseeded, 0) == sample(unseeded, 0) != sample(unseeded, 1)


def test_a_small_seed_that_pennylane_drew_is_not_the_users(monkeypatch):
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    while (device := qml.device("default.qubit"))._rng.bit_generator.seed_seq.entropy >= 10**5:
        pass
    layer, samples = build_layer(qml.QNode(rotate_and_measure, device), shots=1000), []
    np.random.set_state(state)  # noqa: NPY002
    for _ in range(2):
        torch.manual_seed(0)
        samples.append(layer(ROWS))
    assert torch.equal(*samples)


@pytest.mark.filterwarnings("ignore:Setting shots on device is deprecated")
def test_the_shots_of_a_device_take_effect():
    layer = build_layer(rotate_and_measure, backend=qml.device("default.qubit", shots=1))
    assert layer.shots == 1
    assert set(layer(ROWS).tolist()) <= {-1, 1}


def test_n_layers_beside_another_weight_shape_is_refused():
    model = qc.VariationalClassifier(
        "angle", qml.BasicEntanglerLayers, n_layers=3, weight_shape=(2, 2), epochs=1
    )
    with pytest.raises(ValueError, match=r"`n_layers` is 3, but `weight_shape` is \(2, 2\)"):
        model.fit(np.eye(2), [0, 1])
    assert model.set_params(n_layers=2).fit(np.eye(2), [0, 1]).module_.weights.shape == (2, 2)


def entangle(inputs, w):
    qml.AngleEmbedding(inputs, [0])
    qml.StronglyEntanglingLayers(w, range(3))
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(0)), qml.var(qml.Y(1))]


def extrapolate(qnode):
    return qml.noise.mitigate_with_zne(
        qnode, [1, 3, 5], qml.noise.fold_global, qml.noise.richardson_extrapolate
    )


@pytest.mark.parametrize("transform", [lambda qnode: qnode, extrapolate, qml.transforms.split_non_commuting])
@pytest.mark.parametrize("shots", [None, 20])
@pytest.mark.parametrize("input_gradient", [False, True])
def test_the_cost_is_the_count_of_the_tracker(transform, shots, input_gradient):
    device = qml.device("default.qubit", wires=3)
    qnode = transform(qml.QNode(entangle, device))
    layer = build_layer(
        qnode, torch.rand(1, 3, 3), backend=device, diff_method="parameter-shift", shots=shots
    )
    with qml.Tracker(device) as tracker:
        layer(ROWS.clone().requires_grad_(input_gradient)).sum().backward()
    assert (layer.cost.executions, layer.cost.shots) == (
        tracker.totals["executions"],
        tracker.totals.get("shots", 0),
    )


@pytest.mark.parametrize("transform", [lambda qnode: qnode, extrapolate])
def test_an_empty_batch_submits_no_job(transform):
    device = qml.device("default.qubit", wires=3)
    layer = build_layer(transform(qml.QNode(entangle, device)), torch.rand(1, 3, 3), backend=device, shots=10)
    with qml.Tracker(device) as tracker:
        outputs = layer(ROWS[:0])
        outputs.sum().backward()
    assert (outputs.shape, tracker.totals, layer.cost.executions) == ((0, 3), {}, 0)
    assert not layer.w.grad.any()


@pytest.mark.parametrize(("qubit_count", "backend"), [(11, qc.Noise(0.01)), (22, "default.qubit")])
def test_a_graph_too_large_for_memory_is_refused(qubit_count, backend):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, [0])
        qml.BasicEntanglerLayers(w, range(qubit_count))
        return qml.expval(qml.Z(0))

    with pytest.raises(MemoryError, match=f"{qubit_count} qubits, with .* saved for backpropagation"):
        build_layer(circuit, torch.ones(10, qubit_count), backend=backend)(torch.ones(4096, 1))
