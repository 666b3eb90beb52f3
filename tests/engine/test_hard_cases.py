"""Inputs that stock PennyLane gets wrong or refuses, on every route. The values are worked out by hand."""

import copy
import gc
import math
import pickle
import tracemalloc

import numpy as np
import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from tests.engine.oracle import assert_matches, build

W = {"w": [0.3, 0.7]}


def tensor(values, **options):
    return torch.tensor(values, **{"dtype": torch.float64, **options})


def close(got, want, atol=1e-5):
    assert_close(got.detach().double(), torch.as_tensor(want).detach().double(), atol=atol, rtol=0)


def tail(w):
    qml.RY(w[0], 0)
    qml.RY(w[1], 1)
    qml.CNOT([0, 1])
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


def circuit_a(inputs, w):
    qml.RY(inputs[0], 0)
    qml.RY(inputs[1], 1)
    return tail(w)


def closed_form_a(x, w):
    return (x + w).cos().cumprod(-1)


def circuit_b(inputs, w):
    qml.AmplitudeEmbedding(inputs, [0, 1], normalize=True)
    return tail(w)


def one_qubit(*gates):
    def circuit(inputs, t):
        for gate in gates:
            gate(t)
        return qml.expval(qml.Z(0))

    return circuit


def ry(t):
    qml.RY(t, 0)


@qml.qnode(qml.device("lightning.qubit", wires=2))
def decorated(inputs, w):
    return circuit_a(inputs, w)


def test_long_amplitude_rows_do_not_collide(make):
    def circuit(inputs, t):
        qml.AmplitudeEmbedding(inputs, range(10))
        qml.RY(t, 0)
        return qml.expval(qml.Z(0))

    rows = torch.eye(1024, dtype=torch.float64)[[10, 522]]
    close(make(circuit, {"t": 0.0})(rows), [1, -1])
    layer = make(circuit, {"t": 0.3})
    layer(rows).sum().backward()
    close(layer.t.grad, 0)


@pytest.mark.parametrize(
    ("gates", "expected"),
    [
        ((lambda t: qml.DiagonalQubitUnitary(np.array([1, 1j]), 0), ry), -0.29552),
        ((ry, lambda t: qml.Rot(0, 0.5, 0, 0)), -0.71736),
    ],
)
def test_constant_gates_with_data_keep_the_gradient(make, gates, expected):
    layer = make(one_qubit(*gates), {"t": 0.3})
    layer(tensor([0.0])).backward()
    close(layer.t.grad, expected)


def test_trainable_observable(make):
    def circuit(inputs, w):
        qml.RY(0.1 + w[0], 0)
        return qml.expval(w[1] * qml.Z(0))

    layer = make(circuit, W)
    layer(tensor([0.0])).backward()
    close(layer.w.grad, [-0.7 * math.sin(0.4), math.cos(0.4)])


def test_float64_stays_float64(make):
    assert_close(make(one_qubit(ry), {"t": 0.4})(tensor([0.0])), tensor(math.cos(0.4)), atol=1e-15, rtol=0)
    layer = make(circuit_a, W)
    arguments = tensor([[0.1, 0.2], [0.5, 0.9]], requires_grad=True), tensor(W["w"], requires_grad=True)
    assert torch.autograd.gradcheck(lambda x, w: torch.func.functional_call(layer, {"w": w}, x), arguments)


def test_amplitude_gradient_with_an_exact_zero(make):
    x = tensor([1.0, 0, 3, 4], requires_grad=True)
    make(circuit_b, W)(x)[0].backward()
    close(x.grad, [0.07837, -0.09093, -0.02395, -0.00163])


def test_normalisation_has_a_gradient_at_unit_norm(make):
    def circuit(inputs):
        qml.AmplitudeEmbedding(inputs, [0], normalize=True)
        return qml.expval(qml.Z(0))

    x = tensor([0.6, 0.8], requires_grad=True)
    make(circuit)(x).backward()
    close(x.grad, [1.536, -1.152])


def test_integer_inputs(make):
    close(make(circuit_a, W)(torch.tensor([[1, 2]])), [[0.2675, -0.24184]])


def test_replaced_weights_are_used_and_get_gradients(make):
    layer, x = make(circuit_a, W), tensor([[0.1, 0.2]])
    layer(x)

    def check(outputs, w):
        close(outputs, closed_form_a(x, w))
        close(*(torch.autograd.grad(y.sum(), w)[0] for y in (outputs, closed_form_a(x, w))))

    layer.load_state_dict({"w": tensor([1.0, 2.0])}, assign=True)
    check(layer(x), layer.w)
    layer.w = torch.nn.Parameter(tensor([-1.0, 0.5]))
    check(layer(x), layer.w)
    given = tensor([0.9, -0.4], requires_grad=True)
    check(torch.func.functional_call(layer, {"w": given}, x), given)


def test_an_index_means_a_feature_even_in_a_square_batch(make):
    close(make(circuit_a, W)(tensor([[0.1, 0.2], [0.5, 0.9]])), [[0.9211, 0.5725], [0.6967, -0.0203]], 1e-4)


@pytest.mark.parametrize("change", [lambda x: x / x.norm(), lambda x: x / 2 if x.sum() > 1 else x])
def test_rows_do_not_affect_each_other(make, change):
    rows = tensor([[0.1, 0.2], [0.5, 0.9], [0.3, -0.4]])
    layer = make(lambda inputs, w: circuit_a(change(inputs), w), W)
    close(layer(rows), closed_form_a(torch.stack([change(row) for row in rows]), layer.w))


@pytest.mark.parametrize("square", [True, False])
def test_second_derivative_is_right_or_refused(make, square):
    layer = make(one_qubit(ry), {"t": 0.3})
    (first,) = torch.autograd.grad(layer(tensor([0.0])) ** (1 + square), layer.t, create_graph=True)
    if layer.explain().startswith("Traced"):
        with pytest.raises(RuntimeError, match=r"Second derivatives.*backprop"):
            first.backward()
    else:
        close(torch.autograd.grad(first, layer.t)[0], -1.65067 if square else -math.cos(0.3))


def test_backprop_gives_the_second_derivative():
    layer = build(one_qubit(ry), {"t": 0.3}, diff_method="backprop")
    (first,) = torch.autograd.grad(layer(tensor([0.0])) ** 2, layer.t, create_graph=True)
    close(torch.autograd.grad(first, layer.t)[0], -1.65067)


@pytest.mark.parametrize(("value", "problem"), [(0.0, "all-zero"), (math.nan, "nan"), (math.inf, "inf")])
def test_a_bad_row_is_named(make, value, problem):
    rows = torch.ones(3, 4, dtype=torch.float64)
    rows[2] = value
    with pytest.raises(ValueError, match=f"Row 2 .*{problem}"):
        make(circuit_b, W)(rows)


def test_a_bad_row_is_named_far_into_a_batch(backend):
    rows = torch.ones(300_000, 4)
    rows[299_990] = 0
    with pytest.raises(ValueError, match="Row 299990 "):
        build(circuit_b, W, backend=backend)(rows)


@pytest.mark.parametrize("scale", [1e20, 1e-30])
def test_extreme_amplitudes(make, scale):
    layer = make(circuit_b, W, dtype=torch.float32)
    close(layer(torch.tensor([1.0, 2, 3, 4]) * scale), [-0.85361, 0.70998])


@pytest.mark.parametrize("diff_method", ["best", "parameter-shift"])
def test_a_tiny_loss_has_a_tiny_gradient(make, diff_method):
    layer, x = make(circuit_a, W, diff_method=diff_method), tensor([[0.1, 0.2]])
    (1e-9 * layer(x).sum()).backward()
    close(layer.w.grad * 1e9, torch.autograd.grad(closed_form_a(x, layer.w).sum(), layer.w)[0])


def test_a_tuple_gives_columns(make):
    layer, x = make(lambda inputs, w: tuple(circuit_a(inputs, w)), W), torch.randn(3, 2).double()
    close(layer(x), closed_form_a(x, layer.w))


def test_fewer_features_than_before_are_refused(make):
    layer = make(lambda inputs, w: (qml.AngleEmbedding(inputs, [0, 1]), tail(w))[1], W)
    layer(torch.ones(3, 2))
    with pytest.raises(ValueError, match=r"1 features.*first called with 2"):
        layer(torch.ones(3, 1))


def test_a_linear_layer_in_front_and_scaled_inputs(make):
    linear, x = torch.nn.Linear(3, 2).double(), torch.randn(4, 3).double()
    layer = make(lambda inputs, w, b: circuit_a(inputs * w + b, w), {**W, "b": [0.1, -0.2]})
    leaves = [*linear.parameters(), layer.w, layer.b]
    got, want = layer(linear(x)), closed_form_a(linear(x) * layer.w + layer.b, layer.w)
    assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in (got, want)))


def test_awkward_gates_between_trainable_ones(make):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, ["a", "b", "c"])
        qml.RY(w[0], "a")
        qml.CRot(0.1, 0.2, 0.3, ["a", "b"])
        qml.adjoint(qml.Rot(0.4, 0.5, 0.6, "b"))
        qml.ControlledQubitUnitary(np.array([[0.6, 0.8], [-0.8, 0.6]]), ["b", "c"])
        qml.ctrl(qml.Rot, ["a", "b"], [1, 0])(w[0], w[1], w[0], "c")
        for gate in qml.CRX, qml.CRY, qml.CRZ:
            gate(w[1], ["c", "a"])
            qml.H("c")
        return qml.probs(["c", "a"])

    layer = make(circuit, W)
    assert_matches(layer, torch.randn(3, 3).double(), traced=None)


def test_copies_of_a_used_layer(make):
    x = tensor([[0.1, 0.2]])
    decorated(x[0], tensor(W["w"], requires_grad=True))
    for layer in make(circuit_a, W), qc.QuantumLayer(decorated, {"w": 2}):
        layer(x).sum().backward()
        for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
            twin.w.data += 1
            close(twin(x), closed_form_a(x, layer.w + 1))


@pytest.mark.parametrize("shape", [(0, 2), (2,), (3, 4, 2), (2, 0, 2)])
def test_leading_axes(make, shape):
    layer, x = make(circuit_a, W), torch.randn(shape, dtype=torch.float64, requires_grad=True)
    outputs = layer(x)
    close(outputs, closed_form_a(x, layer.w))
    outputs.sum().backward()
    assert x.grad.shape == shape


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*grad attribute of a Tensor")
def test_torch_compile(make):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2).double(), make(circuit_a, W), torch.nn.Tanh())
    x, leaves = torch.randn(3, 2).double(), list(model.parameters())
    got, want = torch.compile(model, backend="aot_eager")(x), closed_form_a(model[0](x), model[1].w).tanh()
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(y.sum(), leaves) for y in (got, want)))


def test_torch_func(backend):
    layer = build(lambda inputs, w: circuit_a(inputs * w, w), W, backend=backend)
    x, w, ws = torch.randn(3, 2).double(), tensor(W["w"]), torch.randn(4, 2).double()

    def ours(w, x):
        return torch.func.functional_call(layer, {"w": w}, x).sum()

    def exact(w, x):
        return closed_form_a(x * w, w).sum()

    for apply in (
        lambda f: torch.func.grad(f, (0, 1))(w, x),
        lambda f: torch.vmap(f, (None, 0))(w, x),
        lambda f: torch.vmap(f, (0, None))(ws, x),
        lambda f: torch.vmap(torch.func.grad(f), (None, 0))(w, x),
        lambda f: torch.func.grad(lambda w: torch.vmap(f, (None, 0))(w, x).prod())(w),
        lambda f: torch.func.jacrev(f, 1)(w, x),
    ):
        assert_close(apply(ours), apply(exact))


def test_torch_func_grad_row_by_row():
    layer = build(lambda inputs, w: circuit_a(inputs if inputs[0] > 0 else -inputs, w), W)
    x, w = tensor([[-0.1, 0.2]]), tensor(W["w"])
    got = torch.func.grad(lambda w: torch.func.functional_call(layer, {"w": w}, x).sum())(w)
    assert_close(got, torch.func.grad(lambda w: closed_form_a(-x, w).sum())(w))


def test_memory_is_flat_over_many_steps(backend):
    layer, x = build(circuit_a, W, backend=backend), torch.randn(500, 2).double()

    def held_after(steps):
        for _ in range(steps):
            layer(x).sum().backward()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    tracemalloc.start()
    try:
        assert -held_after(5) + held_after(300) < 100_000  # One step holds 50 kB.
    finally:
        tracemalloc.stop()
