"""`QuantumLayer` as a replacement for `TorchLayer`."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from tests.engine.oracle import BACKENDS, qnode, untraceable

SHAPES = {"layers": (2, 3, 3), "scale": 1, "offsets": 3}
OUTPUTS = {
    "one": lambda: qml.expval(qml.Z(0)),
    "list of one": lambda: [qml.expval(qml.Z(0))],
    "list": lambda: [qml.expval(qml.Z(0)), qml.var(qml.X(2))],
    "probs": lambda: qml.probs(wires=[0, 2]),
    "mixed": lambda: [qml.probs(wires=1), qml.expval(qml.Y(0))],
}


def circuit(inputs, layers, scale, offsets, end=OUTPUTS["list"]):
    qml.AngleEmbedding(scale * inputs + offsets, range(3))
    qml.StronglyEntanglingLayers(layers, range(3))
    return end()


@pytest.mark.parametrize("batch", [(), (4,), (2, 3)])
@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("wrap", [lambda function: function, untraceable])
def test_same_start_state_dict_and_outputs_as_torch_layer(wrap, name, batch):
    def function(inputs, layers, scale, offsets):
        return circuit(inputs, layers, scale, offsets, OUTPUTS[name])

    layers = []
    for kind, given in (qc.QuantumLayer, wrap(function)), (qml.qnn.TorchLayer, function):
        torch.manual_seed(1)
        layers.append(kind(qnode(given), SHAPES))
    assert_close(*(layer.state_dict() for layer in layers), atol=0, rtol=0)
    x = torch.randn(*batch, 3)
    assert_close(*(layer(x) for layer in layers))


def test_init_methods():
    given = torch.tensor([1.0, 2, 3])
    layer = qc.QuantumLayer(
        qnode(circuit),
        SHAPES,
        {"layers": torch.nn.init.zeros_, "scale": torch.nn.init.ones_, "offsets": given},
    )
    assert (layer.layers.abs().sum(), layer.scale, layer.offsets.tolist()) == (0, 1, [1, 2, 3])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((circuit, SHAPES), TypeError, "Expected a QNode"),
        ((qnode(lambda x: qml.probs()), {}), TypeError, "argument named `inputs`"),
        ((qnode(circuit), {"layers": 3}), ValueError, "missing a required argument: 'scale'"),
        ((qnode(circuit), {**SHAPES, "inputs": 3}), ValueError, "cannot be in weight_shapes"),
        ((qnode(circuit), SHAPES, {}), ValueError, "no entry for the weight 'layers'"),
        ((qnode(circuit), SHAPES, {"layers": torch.ones(2)}), ValueError, r"has shape \(2,\)"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        qc.QuantumLayer(*arguments)


def test_a_failed_call_does_not_fix_the_width():
    layer = qc.QuantumLayer(qnode(circuit), SHAPES)
    with pytest.raises(RuntimeError, match=r"one row, of shape \(5,\)"):
        layer(torch.ones(2, 5))
    assert layer(torch.ones(2, 3)).shape == (2, 2)


def test_bad_weights_are_refused():
    layer = qc.QuantumLayer(qnode(circuit), SHAPES)
    layer.layers.data[0, 0, 1] = torch.nan
    with pytest.raises(ValueError, match="weight of the circuit"):
        layer(torch.ones(3))
    layer.layers = torch.nn.Parameter(torch.ones(18))
    with pytest.raises(ValueError, match=r"'layers' has shape \(18,\)"):
        layer(torch.ones(3))


def test_explain_before_the_first_call():
    assert qc.QuantumLayer(qnode(circuit), SHAPES).explain().startswith("Traced")
    assert "branches on a value" in qc.QuantumLayer(qnode(untraceable(circuit)), SHAPES).explain()


@pytest.mark.parametrize("backend", [*BACKENDS, "default.qubit"])
@pytest.mark.parametrize("wrap", [lambda function: function, untraceable])
@pytest.mark.parametrize(
    "encode", [qml.AngleEmbedding, lambda x, wires: qml.AmplitudeEmbedding(x, wires, pad_with=0)]
)
def test_a_circuit_too_wide_is_refused_with_its_size(backend, wrap, encode):
    def wide(inputs):
        encode(inputs, range(40))
        return qml.probs(range(40))

    with pytest.raises(MemoryError, match=r"40 qubits needs (56|112) TiB"):
        qc.QuantumLayer(qnode(wrap(wide)), {}, backend=backend)(torch.ones(2, 40))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_first_call_may_be_in_any_mode(mode):
    layer, x = qc.QuantumLayer(qnode(circuit), SHAPES), torch.randn(4, 3)
    with mode():
        first = layer(x)
    layer(x).sum().backward()
    assert_close(first, layer(x))
    assert layer.scale.grad != 0


def test_half_precision_is_simulated_in_float32():
    layer, x = qc.QuantumLayer(qnode(circuit), SHAPES), torch.randn(4, 3).bfloat16()
    assert_close(layer(x), layer(x.float()).bfloat16())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_tensors_come_back_on_their_device():
    layer, x = qc.QuantumLayer(qnode(circuit), SHAPES), torch.randn(4, 3)
    on_gpu = copy.deepcopy(layer).cuda()
    got, want = on_gpu(x.cuda()), layer(x)
    (got.sum() + want.sum().cuda()).backward()
    assert_close((got, on_gpu.layers.grad), (want.cuda(), layer.layers.grad.cuda()))


@pytest.mark.parametrize("backend", BACKENDS)
def test_two_calls_one_graph_and_a_second_backward(backend):
    layer, x = qc.QuantumLayer(qnode(circuit), SHAPES, backend=backend), torch.randn(6, 3)
    loss = layer(x[:3]).sum() + layer(x[3:]).sum()
    want = torch.autograd.grad(layer(x).sum(), layer.layers)
    for _ in range(2):
        assert_close(torch.autograd.grad(loss, layer.layers, retain_graph=True), want)


@pytest.mark.parametrize("backend", BACKENDS)
def test_several_python_threads(backend):
    layer, batches = qc.QuantumLayer(qnode(circuit), SHAPES, backend=backend), torch.randn(24, 2000, 3)

    def gradient(x):
        return torch.autograd.grad(layer(x).sum(), layer.layers)

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(gradient, batches)), list(map(gradient, batches)))


class Owner(torch.nn.Module):
    def __init__(self, bound):
        super().__init__()
        self.factor = 1.0

        def closure(inputs):
            return self.method(inputs)

        self.layer = qc.QuantumLayer(qnode(self.method if bound else closure), {})

    def method(self, inputs):
        qml.RY(self.factor * inputs[0], 0)
        return qml.expval(qml.Z(0))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copying_a_model_that_owns_its_quantum_function(duplicate):
    x = torch.randn(3, 1)
    assert_close(duplicate(Owner(bound=False)).layer(x), x[:, 0].cos())
    twin = duplicate(Owner(bound=True))
    twin.factor = 2.0
    assert_close(twin.layer(x), (2 * x[:, 0]).cos())


@pytest.mark.parametrize("backend", BACKENDS)
def test_many_rows_without_a_graph(backend):
    def products(inputs, weight):
        for angle in torch.outer(inputs, inputs).flatten():
            qml.RY(weight * angle, 0)
        return qml.expval(qml.Z(0))

    layer = qc.QuantumLayer(qnode(products), {"weight": 1}, backend=backend).double()
    x = torch.rand(10_000, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        assert_close(layer(x), torch.cos(layer.weight * x.sum(1) ** 2))
        x[9876, 3] = torch.nan
        with pytest.raises(ValueError, match="Row 9876 of the inputs has nan in feature 3"):
            layer(x)


def test_a_diff_method_of_none_is_refused_by_name():
    with pytest.raises(ValueError, match="Unknown diff_method None"):
        qc.QuantumLayer(qnode(circuit), SHAPES, diff_method=None)


def test_draws_as_torch_layer_does():
    torch.manual_seed(0)
    node = qnode(lambda inputs, layers, scale, offsets: circuit(inputs, layers, scale, offsets))
    stock, layer = qml.qnn.TorchLayer(node, SHAPES), qc.QuantumLayer(node, SHAPES)
    layer.load_state_dict(stock.state_dict())
    row = torch.rand(3)
    for level in ("gradient", "top", "device"):
        assert qml.draw(layer, level=level)(row) == qml.draw(stock, level=level)(row) != ""
