"""The parts and the torch module, against PennyLane's own templates and closed forms."""

import math
from functools import partial, reduce

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from qml_classifier.circuits.ansatzes import ANSATZES
from qml_classifier.circuits.encodings import ENCODINGS
from qml_classifier.circuits.readouts import READOUTS


def build(n_features=3, n_classes=2, **settings):
    return qc.VariationalModel(n_features, n_classes, **{"init_spread": 1, **settings}).double()


def rows(width, count=3):
    return torch.randn(count, width, dtype=torch.float64)


def z_values(gates, x, n_qubits):
    """Row by row on default.qubit, with torch's own backpropagation."""

    @qml.qnode(qml.device("default.qubit", wires=n_qubits))
    def circuit(row):
        gates(row)
        return [qml.expval(qml.Z(wire)) for wire in range(n_qubits)]

    return torch.stack([torch.stack(circuit(row)) for row in x])


def assert_same_with_gradients(got, want, weights):
    assert_close(got, want)
    mix = torch.randn_like(got)
    assert_close(*(torch.autograd.grad((mix * each).sum(), weights) for each in (got, want)))


@pytest.mark.parametrize(
    ("encoding", "embed", "ansatz", "template"),
    [
        (
            "angle",
            partial(qml.AngleEmbedding, rotation="Y"),
            "strongly-entangling",
            qml.StronglyEntanglingLayers,
        ),
        ("iqp", qml.IQPEmbedding, "basic", partial(qml.BasicEntanglerLayers, rotation=qml.RY)),
    ],
)
@pytest.mark.parametrize("n", [1, 2, 4])
def test_named_parts_are_pennylanes_templates(encoding, embed, ansatz, template, n):
    model, x = build(n, encoding=encoding, ansatz=ansatz), rows(n)
    want = z_values(lambda row: (embed(row, range(n)), template(model.weights, range(n))), x, n)
    assert_same_with_gradients(model.measure(x), want, model.weights)


def test_reuploading_scales_the_features_before_every_layer():
    model, x = build(3, encoding="reuploading", ansatz="brick-wall", n_qubits=3, n_layers=2), rows(3)
    w, b = model.encoder.weight, torch.nn.init.normal_(model.encoder.bias)

    def gates(row):
        for layer, pair in enumerate([(0, 1), (1, 2)]):
            for k in range(3):
                qml.RY(w[layer, k] * row[k] + b[layer, k], k)
                qml.RX(w[layer, 3 + k] * row[k] + b[layer, 3 + k], k)
                qml.Rot(*model.weights[layer, k], k)
            qml.CZ(pair)

    assert_same_with_gradients(model.measure(x), z_values(gates, x, 3), [model.weights, w, b])


def test_reuploading_adds_up_features_that_share_an_angle():
    model, x = build(5, encoding="reuploading", n_qubits=1, n_layers=1), rows(5)
    terms = x * model.encoder.weight[0]
    assert_close(model.circuit_inputs(x), torch.stack([terms[:, ::2].sum(1), terms[:, 1::2].sum(1)], 1))


def test_a_dressed_circuit_at_zero_angles_has_a_closed_form():
    model, x = build(7, 3, n_qubits=2, init_spread=0), rows(7)
    cosines = (math.pi / 2 * (x @ model.encoder.weight.T).tanh()).cos()
    assert_close(model(x), 4 * (cosines[:, :2] * cosines[:, 2:]) @ model.head.weight.T)


def test_amplitude_copies_are_a_tensor_power():
    model = build(3, encoding="amplitude", readout="probs-linear", copies=3, init_spread=0)
    padded = np.array([1.0, -2, 2, 0]) / 3
    assert_close(model.measure([1, -2, 2]).detach().numpy(), reduce(np.kron, [padded**2] * 3))


@pytest.mark.parametrize(("n_measured", "share"), [(None, 1), (3, 2)])
def test_log_probs_are_those_of_the_first_basis_states(n_measured, share):
    settings = {"encoding": "amplitude", "readout": "log-probs", "n_measured": n_measured}
    model, x = build(16, 3, init_spread=0, **settings), rows(16)
    states = (x**2).reshape(len(x), 4 * share, -1).sum(2)
    want = states[:, : 3 * share].reshape(len(x), 3, share).sum(2)
    assert_close(model(x).softmax(1), want / want.sum(1, keepdim=True), atol=1e-5, rtol=0)
    assert [tuple(p.shape) for p in model.head.parameters()] == [(3,), (3,)]


def test_the_z_readout_gives_each_class_a_qubit():
    model, x = build(4, 3, encoding="angle", ansatz="separable", readout="z", init_spread=0), rows(4)
    assert_close(model(x), 4 * x[:, :3].cos())


def test_a_tree_is_the_published_one():
    model, x = build(16, encoding="amplitude", ansatz="tree", readout="z"), rows(16)
    a = model.weights[0]

    def gates(row):
        qml.AmplitudeEmbedding(row, range(4), normalize=True)
        qml.AngleEmbedding(a[:4], range(4), rotation="Y")
        qml.CNOT([1, 0]), qml.CNOT([3, 2])
        qml.RY(a[4], 0), qml.RY(a[5], 2), qml.CNOT([2, 0]), qml.RY(a[6], 0)

    assert_same_with_gradients(model.measure(x), z_values(gates, x, 4)[:, :1], model.weights)


def test_a_qcnn_on_eight_qubits_has_51_angles_and_reads_the_wires_it_keeps():
    model = build(8, 4, encoding="angle", ansatz="qcnn", readout="log-probs")
    assert model.weights.numel() == 51
    assert model.qnode.construct((rows(8)[0], model.weights), {}).measurements[0].wires.tolist() == [0, 4]


@pytest.mark.parametrize("ansatz", ANSATZES)
def test_only_the_separable_ansatz_lets_no_qubit_see_another(ansatz):
    x = rows(5, 1).requires_grad_()
    [gradient] = torch.autograd.grad(build(5, encoding="angle", ansatz=ansatz).measure(x)[0, 0], x)
    assert (gradient[0, 1:].abs().max() < 1e-12) == (ansatz == "separable")


COMBINATIONS = [
    (list(ENCODINGS)[k % len(ENCODINGS)], ansatz, list(READOUTS)[k % len(READOUTS)])
    for k, ansatz in enumerate(ANSATZES)
]


@pytest.mark.parametrize(("encoding", "ansatz", "readout"), COMBINATIONS)
@pytest.mark.parametrize("width", [1, 3])
def test_parts_combine_trace_and_match_their_qnode(encoding, ansatz, readout, width):
    settings = {"encoding": encoding, "ansatz": ansatz, "readout": readout}
    model, x = build(width, n_qubits=width, n_layers=2, **settings), rows(width, 2)
    qnode = qml.QNode(model.qnode.func, qml.device("default.qubit", wires=width))
    results = [qnode(row, model.weights) for row in model.circuit_inputs(x)]
    want = torch.stack([each if torch.is_tensor(each) else torch.stack(each) for each in results])
    assert_close(model.measure(x), want)
    assert model.explain().startswith("Traced")
    assert model(x.float()).dtype == torch.float32
    assert model(x[0]).shape == (2,)
    assert model(x[:0]).shape == (0, 2)


def test_parts_may_be_functions_of_your_own():
    def ansatz(weights, wires):
        qml.RY(weights[0], wires[0])
        qml.CNOT(wires)

    model = build(
        2,
        encoding=partial(qml.AngleEmbedding, rotation="Y"),
        ansatz=ansatz,
        readout=lambda wires: qml.expval(qml.Z(wires[1])),
        weight_shape=1,
    )
    x = rows(2)
    want = (x[:, :1] + model.weights).cos() * x[:, 1:].cos()
    assert_same_with_gradients(model.measure(x), want, model.weights)


def test_a_template_brings_its_own_weight_shape():
    assert build(ansatz=qml.BasicEntanglerLayers, n_qubits=3, n_layers=2).weights.shape == (2, 3)


@pytest.mark.parametrize("encoding", ["dressed", "reuploading"])
def test_a_deep_circuit_starts_off_the_barren_plateau(encoding):
    def gradient_size(model):
        squares = []
        for _ in range(10):
            model.reset_parameters()
            [gradient] = torch.autograd.grad(model.measure(rows(8, 1))[0, 0], model.weights)
            squares.append(gradient[:, 0].square().mean())
        return torch.stack(squares).mean()

    model = build(8, encoding=encoding, n_qubits=8, n_layers=50, init_spread=None)
    by_default = gradient_size(model)
    model.init_spread = 10
    assert by_default > 10 * gradient_size(model)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"encoding": "angel"}, ValueError, "Did you mean 'angle'"),
        ({"ansatz": "strongly_entangling"}, ValueError, "Did you mean 'strongly-entangling'"),
        ({"readout": 3}, ValueError, "Unknown readout"),
        ({"encoding": "angle", "n_qubits": 2}, ValueError, "needs 3 qubits for 3 features"),
        ({"n_classes": 5, "readout": "z", "n_qubits": 4}, ValueError, "needs 5 qubits for 5 classes"),
        ({"n_measured": 9, "n_qubits": 4}, ValueError, "from 1 to 4"),
        ({"copies": 2}, ValueError, "`copies` is for"),
        ({"weight_shape": (2, 2)}, ValueError, "ansatz of your own"),
        ({"ansatz": qml.SimplifiedTwoDesign}, ValueError, "no single `shape"),
        ({"init_spread": -1}, ValueError, "init_spread"),
        ({"readout": lambda wires: qml.sample(wires=wires)}, ValueError, "A readout returns"),
        ({"n_qubits": 60}, MemoryError, "60 qubits"),
        ({"n_layers": 10**12}, MemoryError, "angles"),
        ({"n_layers": 10**12, "ansatz": print, "weight_shape": 1, "n_qubits": 10**9}, MemoryError, "qubits"),
    ],
)
def test_bad_settings_are_refused(settings, error, words):
    with pytest.raises(error, match=words):
        build(**settings)


def test_an_ansatz_that_rejects_its_weights_is_told_the_way_out():
    model = build(ansatz=lambda weights, wires: qml.BasicEntanglerLayers(weights, wires))
    with pytest.raises(ValueError, match=r"shape \(4, 4, 3\)\. `weight_shape`"):
        model(rows(3))


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match=r"\(\.\.\., 3\), but got \(3, 4\)"):
        build()(rows(4))
