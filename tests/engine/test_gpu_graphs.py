"""Training steps that do not wait for the GPU: CUDA graphs, and errors that are raised by a later call."""

import copy
import math

import pytest
import torch
from torch.nn.functional import mse_loss
from torch.testing import assert_close

import qml_classifier as qc
from tests.engine.oracle import build
from tests.engine.test_gpu import shifted
from tests.engine.test_gpu_device import from_workload
from tests.engine.test_hard_cases import W

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

DELAY_CYCLES = 2 * 10**9  # About a second.


def build_training_step(model, inputs):
    optimizer = torch.optim.Adam(model.parameters(), 0.05, capturable=True)

    def run_step():
        optimizer.zero_grad()
        outputs = model(inputs)
        loss = mse_loss(outputs, torch.ones_like(outputs))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return run_step


def capture_graph(function):
    """Calls `function` once, then records it. Returns the graph and its output."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = function()
    return graph, output


def build_module(**parts):
    return qc.VariationalModel(5, 3, backend="fused", **parts).cuda(), torch.randn(16, 5, device="cuda")


MODELS = {
    "on-chip": lambda: from_workload("hybrid8", 64),
    "in-passes": lambda: from_workload("qaoa13", 4),
    "parameter-shift": lambda: from_workload("reup4", 8, diff_method="parameter-shift"),
    "formula-and-readout": lambda: (
        build(shifted, W, backend="fused").cuda(),
        torch.randn(8, 2, dtype=torch.float64, device="cuda"),
    ),
    "dressed": build_module,
    "reuploading": lambda: build_module(encoding="reuploading"),
    "amplitude": lambda: build_module(encoding="amplitude", readout="log-probs"),
}


@pytest.mark.filterwarnings("ignore:This instance was constructed with capturable=True")
@pytest.mark.parametrize("name", MODELS)
def test_graph_replays_train_as_eager_steps_do(name):
    model, inputs = MODELS[name]()
    eager_model = copy.deepcopy(model)
    graph, loss = capture_graph(build_training_step(model, inputs))
    run_eager_step = build_training_step(eager_model, inputs)
    run_eager_step()
    for _ in range(3):
        inputs.normal_()
        graph.replay()
        assert_close(loss, run_eager_step())
    assert_close(model.state_dict(), eager_model.state_dict())


def test_each_graph_replay_draws_new_shots():
    layer, inputs = from_workload("reup4", 8, shots=10**6)
    with torch.no_grad():
        graph, outputs = capture_graph(lambda: layer(inputs))
        expected = from_workload("reup4", 8)[0](inputs)
    samples = []
    for _ in range(2):
        graph.replay()
        samples.append(outputs.clone())
        assert_close(outputs, expected, atol=0.01, rtol=0)
    assert not torch.equal(*samples)


def test_make_graphed_callables_gives_the_eager_gradient():
    layer, inputs = from_workload("hybrid8", 64)
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(layer), (inputs.clone(),))
    inputs.normal_()
    actual, expected = (torch.autograd.grad(each(inputs).sum(), each.weights) for each in (graphed, layer))
    assert_close(actual, expected)


@pytest.mark.filterwarnings("ignore:This instance was constructed with capturable=True")
def test_an_invalid_row_in_a_replay_is_reported_and_leaves_the_weights_finite():
    layer, inputs = from_workload("hybrid8", 64)
    graph, loss = capture_graph(build_training_step(layer, inputs))
    inputs[37, 5] = math.inf
    graph.replay()
    inputs.normal_()
    graph.replay()
    assert loss.isnan()
    with pytest.raises(ValueError, match="Row 37 of the inputs has inf in feature 5"):
        qc.check_inputs(layer)
    graph.replay()
    assert loss.isfinite()
    qc.check_inputs(layer)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_capturing_the_first_call_is_refused():
    layer, inputs = from_workload("reup4", 8)
    with (
        pytest.raises(RuntimeError, match="one training step before"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        layer(inputs)


def test_a_step_returns_while_the_gpu_is_busy_and_the_next_call_raises_its_error():
    layer, inputs = from_workload("mnist10", 4096)
    layer(inputs).sum().backward()
    invalid = inputs.clone()
    invalid[[3000, 1234, 4095]] *= 2
    layer.zero_grad()
    torch.cuda._sleep(DELAY_CYCLES)
    outputs = layer(invalid)
    outputs.backward(torch.ones_like(outputs))
    assert not torch.cuda.current_stream().query()
    assert outputs.isnan().all()
    assert not layer.weights.grad.any()
    with pytest.raises(ValueError, match=r"Row 1234 .* norm 2, not 1.* earlier call"):
        layer(inputs)
    assert layer(inputs).isfinite().all()


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_a_prediction_raises_its_own_error(context):
    layer, inputs = from_workload("hybrid8", 64)
    with context():
        layer(inputs)
        inputs[9, 1] = math.nan
        torch.cuda._sleep(DELAY_CYCLES // 10)
        with pytest.raises(ValueError, match=r"Row 9 of the inputs has nan in feature 1\.$"):
            layer(inputs)
