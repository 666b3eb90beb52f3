"""What traces, what does not, and that both give PennyLane's answer."""

import math
import re

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from tests.engine.oracle import assert_matches, build, qnode, reference

WIRES = range(4)
MATRIX = torch.linspace(-1, 1, 16, dtype=torch.float64).reshape(4, 4)
HAMILTONIAN = qml.Hamiltonian([0.4, -0.8], [qml.X(0) @ qml.Y(1), qml.Z(1) @ qml.X(3)])


def block(weights, wires):
    qml.RY(weights[0], wires[0])
    qml.CRX(weights[1], wires)


def angles(values):
    qml.AngleEmbedding(values, WIRES, rotation="Y")


def filled_in(x, w):
    values = torch.zeros(4, dtype=x.dtype)
    for wire in (0, 1, 3):
        values[wire] = x[wire] * w[wire]
    angles(values)


def changed_in_place(x, w):
    values = x * 2
    values[:2] += w[:2]
    values *= 0.5
    angles(values)


class Rounded(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, cotangent: cotangent)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x)
    backward = staticmethod(lambda ctx, cotangent: -cotangent)


INNER = build(lambda inputs: (qml.RY(inputs[0], 0), qml.expval(qml.Z(0)))[1])


def measured_midway(x, w):
    qml.RY(x[0], 0)
    qml.cond(qml.measure(0), qml.RX)(w[0], 1)


TRACEABLE = {
    "iqp": lambda x, w: qml.IQPEmbedding(x, WIRES, n_repeats=2),
    "qaoa": lambda x, w: qml.QAOAEmbedding(x, w[:16].reshape(2, 8), WIRES),
    "basic": lambda x, w: qml.BasicEntanglerLayers(w[:8].reshape(2, 4) * x, WIRES),
    "random": lambda x, w: qml.RandomLayers(w[:12].reshape(2, 6), WIRES, seed=3),
    "two design": lambda x, w: qml.SimplifiedTwoDesign(x, w[:6].reshape(1, 3, 2), WIRES),
    "mps": lambda x, w: qml.MPS(WIRES, 2, block, 2, w[:6].reshape(3, 2)),
    "ttn": lambda x, w: qml.TTN(WIRES, 2, block, 2, w[:6].reshape(3, 2)),
    "arbitrary unitary": lambda x, w: qml.ArbitraryUnitary(w[:15], [2, 0]),
    "arbitrary state": lambda x, w: qml.ArbitraryStatePreparation(w[:6], [1, 3]),
    "double excitation": lambda x, w: qml.DoubleExcitation(w[0] * x[1], WIRES),
    "time evolution": lambda x, w: qml.ApproxTimeEvolution(HAMILTONIAN, x[0], 2),
    "trotter": lambda x, w: qml.TrotterProduct(HAMILTONIAN, w[0], n=2, order=2),
    "evolve": lambda x, w: qml.evolve(0.5 * qml.X(2) @ qml.Z(0), w[0] + x[0]),
    "qft": lambda x, w: (
        qml.adjoint(qml.QFT)(WIRES),
        qml.GroverOperator(WIRES),
        qml.Permute([2, 0, 1], [0, 1, 2]),
    ),
    "select": lambda x, w: qml.Select([qml.RX(w[0], 2), qml.RY(x[0], 3)], [1]),
    "power": lambda x, w: (
        qml.pow(qml.RX(w[0], 0), 3),
        qml.pow(qml.X(1), 0.3),
        qml.pow(qml.CNOT([0, 1]), 0.5),
    ),
    "product": lambda x, w: qml.prod(qml.RX(w[0], 0), qml.RY(x[0], 0)),
    "controlled template": lambda x, w: qml.ctrl(qml.BasicEntanglerLayers, [0, 1], [0, 1])(
        x.reshape(2, 2), [2, 3]
    ),
    "controlled phases": lambda x, w: qml.ctrl(qml.GlobalPhase(w[0]), [0, 2]),
    "many controls": lambda x, w: qml.MultiControlledX(WIRES, [1, 0, 1]),
    "long run": lambda x, w: [(qml.RX(w[i], 0), qml.T(0), qml.RY(x[i % 4], 0)) for i in range(16)],
    "constant product": lambda x, w: qml.prod(qml.S(0), qml.H(0), qml.RX(0.4, 0)),
    "no effect": lambda x, w: (qml.Barrier(WIRES), qml.I(0), qml.GlobalPhase(w[0])),
    "matrix product": lambda x, w: angles(torch.tanh(MATRIX @ x + w[:16].reshape(4, 4) @ x)),
    "softmax": lambda x, w: angles(torch.softmax(x * w[:4], dim=-1)),
    "norm": lambda x, w: angles(x / x.norm() - x.mean()),
    "where": lambda x, w: angles(torch.where(x > 0, x * w[0], 1 - x).clamp(-1, 1)),
    "sorted": lambda x, w: angles(x.sort().values.cumsum(0) + x[x.argmax()]),
    "reflected": lambda x, w: angles(1 / (2 + x**2) + 2**x - (3 - w[:4]) % 2),
    "stacked": lambda x, w: angles(torch.stack([x[0], w[0], torch.tensor(0.3, dtype=x.dtype), x[3]]).sin()),
    "numbers": lambda x, w: angles(x * np.pi + np.float64(2) * w[1]),
    "loop": lambda x, w: [qml.RX(a * b, wire) for wire, (a, b) in enumerate(zip(x, w, strict=False))],
    "detach": lambda x, w: angles(x.detach() * w[:4] + x),
    "pennylane math": lambda x, w: angles(qml.math.arctan(x) * qml.math.sum(w)),
    "filled in": filled_in,
    "in place": changed_in_place,
}
UNTRACEABLE = {
    "branch": (lambda x, w: qml.RX(w[0] if x[0] > 0 else x[1], 0), "branches on a value.*test_tracing.py"),
    "item": (lambda x, w: qml.RX(x[0].item(), 0), "item"),
    "float": (lambda x, w: qml.RX(math.sin(x[0].detach()), 0), "__float__"),
    "numpy": (lambda x, w: angles(np.sin(x.detach().numpy())), "numpy"),
    "mask": (lambda x, w: qml.RX(x[x > 0].sum(), 0), "cannot be batched"),
    "mid-circuit": (measured_midway, "mid-circuit"),
    "custom gradient": (lambda x, w: angles(Rounded.apply(3 * x)), "custom autograd"),
    "reversed gradient": (lambda x, w: angles(Reversed.apply(x)), "custom autograd|trainable tensor"),
    "matrix": (lambda x, w: qml.QubitUnitary(qml.RX.compute_matrix(w[0]), 1), "matrix of its QubitUnitary"),
    "inner layer": (lambda x, w: qml.RX(INNER(x), 0), "because"),
    "exponential": (lambda x, w: qml.exp(qml.X(0) @ qml.Y(1), 1j * w[0]), "because"),
    "special unitary": (lambda x, w: qml.SpecialUnitary(w[:3], 0), "because"),
}


def wrapped(middle):
    def circuit(inputs, w):
        qml.StronglyEntanglingLayers(w[-12:].reshape(1, 4, 3), WIRES)
        middle(inputs, w)
        qml.BasicEntanglerLayers(w[-4:].reshape(1, 4), WIRES)
        return [qml.expval(qml.Z(wire)) for wire in WIRES]

    return circuit


def rows(n_rows=3, width=4):
    return torch.randn(n_rows, width, dtype=torch.float64)


@pytest.mark.parametrize("name", TRACEABLE)
def test_templates_and_arithmetic_trace(backend, name):
    layer = build(wrapped(TRACEABLE[name]), {"w": torch.randn(28)}, backend=backend)
    assert_matches(layer, rows())
    assert layer(rows(0)).shape == (0, 4)


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_the_rest_runs_through_the_qnode_and_says_why(name):
    middle, reason = UNTRACEABLE[name]
    layer = build(wrapped(middle), {"w": torch.randn(28)})
    assert_matches(layer, rows(), traced=False)
    assert re.search(reason, layer.explain()), layer.explain()


def test_an_exponent_follows_the_row(make):
    layer = make(wrapped(lambda x, w: qml.pow(qml.RX(w[0], 1), x[0])), {"w": torch.randn(12)})
    assert_matches(layer, rows(), traced=None, like=wrapped(lambda x, w: qml.RX(w[0] * x[0], 1)))


def test_numpy_works_on_inputs_that_need_no_gradient():
    layer = build(wrapped(lambda x, w: angles(np.sin(x.numpy()))), {"w": torch.randn(12)})
    assert_matches(layer, rows(), traced=False, input_gradient=False)


MEASUREMENTS = {
    "hamiltonian": lambda x, w: qml.expval(HAMILTONIAN),
    "learned hamiltonian": lambda x, w: qml.expval(qml.Hamiltonian(w[:2], [qml.X(0), qml.Z(0) @ qml.Z(1)])),
    "scaled product": lambda x, w: qml.expval((w[0] * qml.Z(0)) @ (x[1] * qml.X(1))),
    "hadamard": lambda x, w: [qml.expval(qml.H(1)), qml.var(qml.H(2))],
    "projectors": lambda x, w: [
        qml.expval(qml.Projector([1, 0], [3, 1])),
        qml.var(qml.Projector([0.6, 0.8], 2)),
    ],
    "hermitian product": lambda x, w: qml.expval(qml.Z(3) @ qml.Hermitian(np.array([[1.0, 2], [2, -1]]), 0)),
    "mixed sum": lambda x, w: qml.expval(qml.Z(0) + 2 * qml.Hermitian(np.array([[1.0, 2], [2, -1]]), 0)),
    "sparse": lambda x, w: qml.expval(qml.SparseHamiltonian(HAMILTONIAN.sparse_matrix(), [0, 1, 3])),
    "identity": lambda x, w: [qml.expval(qml.I(0)), qml.expval(qml.Z(1)), qml.expval(qml.Z(1))],
    "all probabilities": lambda x, w: qml.probs(),
    "probabilities in a basis": lambda x, w: qml.probs(op=qml.X(2) @ qml.Y(0)),
}


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurements_trace(backend, name):
    def circuit(inputs, w):
        angles(inputs)
        qml.StronglyEntanglingLayers(w.reshape(1, 4, 3), WIRES)
        return MEASUREMENTS[name](inputs, w)

    assert_matches(build(circuit, {"w": torch.randn(12)}, backend=backend), rows())


def test_nested_coefficients(backend):
    def circuit(inputs, w):
        angles(inputs)
        return qml.expval(inputs[0] * qml.Z(0) + w[0] * (qml.X(1) + w[1] * qml.Z(2)))

    layer, x = build(circuit, {"w": [0.3, 0.8]}, backend=backend), rows().requires_grad_()
    got, w = layer(x), layer.w
    want = x[:, 0] * x[:, 0].cos() + w[0] * (x[:, 1].sin() + w[1] * x[:, 2].cos())
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(y.square().sum(), (x, w)) for y in (got, want)))


def test_multiplexed_rotation(make):
    def explicit(x, w):
        for index in range(4):
            qml.ctrl(qml.RY(x[index] * w[index], 3), [0, 1], divmod(index, 2))

    layer = make(wrapped(lambda x, w: qml.SelectPauliRot(x * w[:4], [0, 1], 3, "Y")), {"w": torch.randn(16)})
    assert_matches(layer, rows(), traced=None, like=wrapped(explicit))


def test_state_measurements_run_through_the_qnode():
    def circuit(inputs, w):
        angles(inputs * w)
        qml.CNOT([0, 1])
        return qml.purity(0)

    assert_matches(build(circuit, {"w": 0.7}), rows(), traced=False)


def unit(vector, pad=()):
    padded = torch.cat([vector, vector.new_tensor(pad)])
    return padded / padded.norm()


ENCODINGS = {
    "padded": (
        lambda x, w: qml.AmplitudeEmbedding(x, [2, 0], pad_with=0.3),
        lambda x, w: qml.StatePrep(unit(x, [0.3]), [2, 0]),
    ),
    "copies": (
        lambda x, w: [qml.AmplitudeEmbedding(x, wires, pad_with=0) for wires in ([0, 1], [3, 2])],
        lambda x, w: qml.StatePrep(torch.kron(unit(x, [0]), unit(x, [0])), [0, 1, 3, 2]),
    ),
    "weights and inputs": (
        lambda x, w: qml.AmplitudeEmbedding(torch.cat([x[[0, 0, 2]], w[:1]]), [1, 3], normalize=True),
        lambda x, w: qml.StatePrep(unit(torch.cat([x[[0, 0, 2]], w[:1]])), [1, 3]),
    ),
    "weights alone": (
        lambda x, w: (qml.AmplitudeEmbedding(w[:2], [1], normalize=True), qml.RY(x[0], 1)),
        lambda x, w: (qml.StatePrep(unit(w[:2]), [1]), qml.RY(x[0], 1)),
    ),
    "constant": (lambda x, w: (qml.StatePrep([0.6, -0.8], [2]), qml.RY(x[0], 1)),) * 2,
    "constant complex": (lambda x, w: (qml.StatePrep([0.6, 0.8j], [2]), qml.RY(x[0], 1)),) * 2,
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_amplitude_encodings_equal_explicit_states(make, name):
    def after(prepare):
        return lambda inputs, w: (prepare(inputs, w), wrapped(lambda x, w: None)(inputs, w))[1]

    weights, x = {"w": torch.randn(12)}, rows(width=3).requires_grad_()
    layer, explicit = make(after(ENCODINGS[name][0]), weights), build(after(ENCODINGS[name][1]), weights)
    got, want = layer(x), reference(explicit, x)
    assert_close(got, want)
    assert_close(
        torch.autograd.grad(got.square().sum(), (x, layer.w)),
        torch.autograd.grad(want.square().sum(), (x, explicit.w)),
    )


def test_basis_embedding_traces_and_checks_its_bits(backend):
    def circuit(inputs, w):
        qml.BasisEmbedding(inputs, range(2))
        qml.BasicEntanglerLayers(w, range(2))
        return qml.probs()

    layer = build(circuit, {"w": torch.randn(1, 2)}, backend=backend)
    assert_matches(layer, torch.tensor([[0.0, 1], [1, 1], [0, 0]]).double(), input_gradient=False)
    with pytest.raises(ValueError, match=r"Row 1 .* only 0 and 1"):
        layer(torch.tensor([[0.0, 1], [0.5, 1]]).double())


@pytest.mark.parametrize("pick", [lambda x, i: x[:, i], lambda x, i: x.reshape(x.shape[0], 2)[:, i] * 1])
def test_functions_written_for_a_batch(make, pick):
    def circuit(inputs):
        qml.RY(pick(inputs, 0), 0)
        qml.RX(pick(inputs, 1), 1)
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]

    x = rows(width=2)
    assert_close(make(circuit)(x), x.cos())


def test_the_function_is_not_called_again():
    calls = []

    def circuit(inputs):
        calls.append(1)
        qml.RY(inputs[0], 0)
        return qml.expval(qml.Z(0))

    layer = build(circuit)
    layer(rows())
    calls.clear()
    layer(rows(7))
    assert not calls


def test_a_change_outside_the_function_is_seen():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = 1.0
            self.register_buffer("shift", torch.zeros(()))
            self.layer = qc.QuantumLayer(qnode(self.circuit), {})

        def circuit(self, inputs):
            qml.RY(self.scale * inputs[0] + self.shift + offsets[0] + extra + self.training, 0)
            return qml.expval(qml.Z(0))

    model, x, offsets, extra = Model(), rows(), np.zeros(1), 0.0
    assert_close(model.layer(x), (x[:, 0] + 1).cos())
    model.eval()
    assert_close(model.layer(x), x[:, 0].cos())
    model.scale = 2.0
    assert_close(model.layer(x), (2 * x[:, 0]).cos())
    model.shift.data += 0.5
    assert_close(model.layer(x), (2 * x[:, 0] + 0.5).cos())
    offsets[0] = 0.25
    assert_close(model.layer(x), (2 * x[:, 0] + 0.75).cos())
    extra = 0.25
    assert_close(model.layer(x), (2 * x[:, 0] + 1).cos())
    assert model.layer.explain().startswith("Traced")


def test_a_trainable_tensor_from_outside_gets_its_gradient():
    outside = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)

    def circuit(inputs):
        qml.RY(outside, 0)
        return qml.expval(qml.Z(0))

    layer = build(circuit)
    layer(rows(2)).sum().backward()
    assert_close(outside.grad, -2 * outside.detach().sin())
    assert re.match("Traced for each batch, .*weight_shapes", layer.explain())


@pytest.mark.parametrize("draw", [lambda: torch.rand(()), np.random.default_rng(0).random])
def test_random_circuits_stay_random(draw):
    def circuit(inputs):
        qml.RY(inputs[0] + draw(), 0)
        return qml.expval(qml.Z(0))

    assert len(build(circuit)(torch.zeros(4, 1)).unique()) == 4


def test_transforms_are_honoured():
    def circuit(inputs, w):
        qml.RY(inputs[0] * w, 0)
        return qml.expval(qml.Z(0))

    @qml.transform
    def flipped(tape):
        return [tape.copy(operations=[*tape.operations, qml.X(0)])], lambda results: results[0]

    @qml.transform
    def doubled(tape):
        return [tape], lambda results: 2 * results[0]

    x = rows()
    for transform, factor, start in (flipped, -1, "Traced"), (doubled, 2, "Not traced"):
        layer = qc.QuantumLayer(transform(qnode(circuit)), {"w": 1})
        assert_close(layer(x), factor * (x[:, 0] * layer.w).cos())
        assert layer.explain().startswith(start)


def test_tracing_leaves_pennylane_as_it_was():
    before = qml.StatePrep._preprocess, qml.BasisState.__init__
    with pytest.raises(ValueError, match="takes 4 values but got 3"):
        build(lambda inputs: (qml.AmplitudeEmbedding(inputs, [0, 1]), qml.probs())[1])(rows(width=3))
    assert (qml.StatePrep._preprocess, qml.BasisState.__init__) == before
