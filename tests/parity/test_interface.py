"""What `TorchLayer` or a plain QNode accepts, the layer accepts."""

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


def create_qnode(function, **settings):
    return qml.QNode(function, qml.device("default.qubit"), **settings)


def test_merge_rotations(exact):
    qnode = qml.transforms.merge_rotations(
        create_qnode(lambda inputs, w: (qml.RY(0.7, 0), rotate_and_measure(inputs, w))[1])
    )
    layer = build_layer(qnode, **exact)
    assert layer(ROWS)[0].item() == pytest.approx(0.36236, abs=1e-5)
    assert_equals_qnode(layer, qnode=create_qnode(lambda inputs, w: rotate_and_measure(inputs, w + 0.7)))
    assert "row by row" not in layer.explain()


def test_evolution_under_a_sum(exact):
    def circuit(inputs, w):
        qml.RY(0.7 + inputs[0], 0)
        qml.evolve(qml.X(0) + 0.5 * qml.Z(0), w)
        return qml.expval(qml.Z(0))

    layer = build_layer(circuit, **exact)
    assert layer(ROWS)[0].item() == pytest.approx(0.5656, abs=1e-4)
    assert_equals_qnode(layer)


def test_batch_input(exact):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, [0, 1], rotation="Y")
        qml.CRX(w, [0, 1])
        return qml.expval(qml.Z(1))

    qnode, rows = qml.batch_input(create_qnode(circuit), argnum=0), torch.randn(3, 2, dtype=torch.float64)
    layer = build_layer(qnode, **exact)
    assert_close(layer(rows), qnode(rows, layer.w))


@pytest.mark.parametrize("prepare", [qml.StatePrep, qml.AmplitudeEmbedding])
def test_amplitudes_that_are_not_validated_keep_their_norm(exact, prepare):
    def circuit(inputs, w):
        prepare(inputs, [0], validate_norm=False)
        qml.RY(w, 0)
        return [qml.expval(qml.Z(0)), qml.probs(0)]

    rows = torch.tensor([[0.6, 0.9], [0.6, 0.8], [2.0, 0.0]], dtype=torch.float64)
    assert_equals_qnode(build_layer(circuit, **exact), rows)


def test_an_amplitude_vector_is_validated_by_default(exact):
    with pytest.raises(ValueError, match=r"Row 1 .* norm 2,"):
        build_layer(lambda inputs, w: (qml.StatePrep(inputs, [0]), qml.probs(0))[1], **exact)(
            torch.tensor([[1.0, 0], [0, 2]])
        )


@pytest.mark.parametrize("row_count", [1, 4])
def test_a_function_that_is_written_for_a_batch_runs_as_one_tape(row_count):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, [0, 1])
        qml.cond(qml.measure(0), qml.RY)(inputs[:, 0] + w, 1)
        qml.MultiRZ(inputs[:, 1], [0, 1])
        return qml.probs(op=qml.X(1))

    device, rows = qml.device("default.qubit"), torch.rand(row_count, 2, dtype=torch.float64)
    layer = build_layer(circuit, backend=device)
    with qml.Tracker(device) as tracker:
        actual = layer(rows)
    assert_close(actual, torch.cat([layer.qnode(row[None], layer.w).reshape(1, 2) for row in rows]))
    assert tracker.totals["simulations"] == 1


def index_two_axes(inputs, w):
    qml.RY(inputs[0, 0] + inputs[1, 2] + w, 0)
    return qml.expval(qml.Z(0))


def loop_over_two_axes(inputs, w):
    for line in inputs:
        for value in line:
            qml.RY(w * value, 0)
    return qml.expval(qml.Z(0))


def branch_on_each_line(inputs, w):
    for line in inputs:
        qml.RY(w if line[0] > 0 else line[1], 0)
    return qml.expval(qml.Z(0))


def embed_each_line(inputs, w):
    for line in inputs:
        qml.AngleEmbedding(line, range(3))
        qml.CRY(w, [0, 1])
    return qml.expval(qml.Z(1))


@pytest.mark.parametrize(
    "circuit", [index_two_axes, loop_over_two_axes, branch_on_each_line, embed_each_line]
)
def test_a_matrix_sample_needs_input_ndim(exact, circuit):
    samples, layer = torch.randn(4, 2, 3, dtype=torch.float64), build_layer(circuit, input_ndim=2, **exact)
    assert_equals_qnode(layer, samples)
    assert_close(layer(samples[0]), layer(samples)[0])
    assert_close(
        layer.using(backend=None, diff_method="best")(samples.expand(5, 4, 2, 3)), layer(samples).expand(5, 4)
    )
    with pytest.raises((IndexError, TypeError, ValueError), match="input_ndim=2"):
        build_layer(circuit, **exact)(samples)
    with pytest.raises(ValueError, match=r"`input_ndim` is 2, but the inputs have shape \(3,\)"):
        layer(samples[0, 0])


def test_a_matrix_layer_has_a_plain_circuit_and_a_metric():
    sample, layer = torch.randn(2, 3, dtype=torch.float64), build_layer(index_two_axes, input_ndim=2)
    expected = layer(sample)
    (plain,) = qc.circuits_of(layer)
    assert_close(plain.qnode(plain.inputs(sample), **plain.weights), expected)
    assert layer.metric_tensor(sample.expand(4, 2, 3)).item() == pytest.approx(0.25)


def test_rows_with_the_same_gates_run_as_one_tape():
    def circuit(inputs, w):
        qml.RY(inputs[0].item(), 0)
        (qml.RX if inputs[0] > 0 else qml.RY)(w[0], 0)
        qml.MultiRZ(w[1] * inputs[0], [0, 1])
        return qml.expval(qml.X(0))

    device, rows = qml.device("default.qubit"), torch.linspace(-1, 1, 10, dtype=torch.float64)[:, None]
    layer = build_layer(circuit, [0.5, 0.7], backend=device)
    assert_equals_qnode(layer, rows)
    with qml.Tracker(device) as tracker:
        layer(rows)
    assert (tracker.totals["simulations"], tracker.totals["executions"]) == (2, 10)


@pytest.mark.parametrize("batch_shape", [(), (3,), (2, 4)])
@pytest.mark.parametrize(
    "measure",
    [lambda: qml.expval(qml.Z(0)), lambda: qml.probs(0), lambda: [qml.expval(qml.Z(0)), qml.probs(0)]],
)
def test_a_shot_vector_gives_a_leading_axis(batch_shape, measure):
    def circuit(inputs, w):
        qml.RY(inputs[..., 0], 0)
        qml.RY(w, 0)
        return measure()

    qnode, rows = (
        qml.set_shots(create_qnode(circuit), [20_000, 30_000]),
        torch.randn(*batch_shape, 1).double(),
    )
    layer, stock = build_layer(qnode), qml.qnn.TorchLayer(qnode, {"w": 1}, {"w": torch.tensor(0.5).double()})
    actual, expected = layer(rows), stock(rows)
    assert_close(actual, expected, atol=0.06, rtol=0)
    gradients = (
        torch.autograd.grad(y[..., 0].mean(), each.w) for y, each in ((actual, layer), (expected, stock))
    )
    assert_close(*gradients, atol=0.06, rtol=0)


def test_set_input_argument():
    qc.QuantumLayer.set_input_argument("x")
    try:
        layer = build_layer(lambda x, w: rotate_and_measure(x, w))
        module = qc.VariationalModel(2)
    finally:
        qc.QuantumLayer.set_input_argument()
    assert layer.input_arg == "x"
    assert_close(layer.using(backend="default.qubit")(ROWS), (ROWS[:, 0] + 0.5).cos())
    assert module(torch.ones(3, 2)).shape == (3, 2)


@pytest.mark.parametrize("level", [None, "top", "device"])
def test_specs(level):
    qnode = qml.set_shots(create_qnode(rotate_and_measure), 10)
    actual, expected = (
        qml.specs(each, level)(ROWS[0]) for each in (build_layer(qnode), qml.qnn.TorchLayer(qnode, {"w": 1}))
    )
    assert (actual.resources, actual.device_name) == (expected.resources, expected.device_name)


class NumPyRotation(qml.operation.Operation):
    grad_method = "A"
    parameter_frequencies = ((1,),)

    @staticmethod
    def compute_matrix(angle):
        return np.array([[np.cos(angle / 2), -np.sin(angle / 2)], [np.sin(angle / 2), np.cos(angle / 2)]])


@pytest.mark.parametrize("is_on_qnode", [True, False])
def test_a_gate_with_a_numpy_matrix_under_parameter_shift(is_on_qnode):
    def circuit(inputs, w):
        qml.RY(inputs[0], 0)
        NumPyRotation(w, 0)
        return qml.expval(qml.Z(0))

    shift = {"diff_method": "parameter-shift"}
    layer = build_layer(create_qnode(circuit, **shift)) if is_on_qnode else build_layer(circuit, **shift)
    assert_close(layer(ROWS), (ROWS[:, 0] + 0.5).cos())
    assert compute_weight_gradient(layer) == pytest.approx(-np.sin(0.5))
