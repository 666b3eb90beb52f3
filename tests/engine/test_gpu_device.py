"""What only a real GPU can show: streams, waits, races, wide states and memory."""

import copy
import warnings

import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

from benchmarks.simulators._pennylane import quantum_function
from benchmarks.workloads import WORKLOADS
from tests.engine.oracle import build, untraceable
from tests.engine.test_hard_cases import W, circuit_a, closed_form_a

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def from_workload(name, n_rows, device="cuda", **options):
    workload = WORKLOADS[name].with_rows(n_rows)
    data = workload.data()
    weights = {"weights": data.weights}
    layer = build(quantum_function(workload), weights, dtype=torch.float32, **{"backend": "fused"} | options)
    return layer.to(device), torch.from_numpy(data.inputs).to(device)


def step(layer, rows):
    rows = rows.detach().requires_grad_()
    outputs = layer(rows)
    return outputs, *torch.autograd.grad(outputs.square().mean(), (rows, *layer.parameters()))


@pytest.mark.parametrize(
    ("name", "n_rows"),
    [
        ("reup4", 4096),
        ("ladder6", 1001),
        ("hybrid8", 4096),
        ("mnist10", 4096),
        ("angle12", 300),
        ("wide16", 20),
    ],
)
def test_many_instances_at_once_match_the_cpu_and_repeat_exactly(name, n_rows):
    layer, rows = from_workload(name, n_rows)
    first = step(layer, rows)
    assert "Triton kernels on cuda" in layer.explain()
    for got, want in zip(first, step(*from_workload(name, n_rows, "cpu", backend=None)), strict=True):
        assert got.is_cuda
        assert_close(got.cpu(), want, atol=1e-3 * want.abs().max().item(), rtol=0)
    for _ in range(10):
        assert_close(step(layer, rows), first, atol=0, rtol=0)


def test_work_is_ordered_on_the_current_stream():
    layer, rows = from_workload("hybrid8", 512)
    want, late = step(layer, rows), torch.zeros_like(rows)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        outputs = layer(late.copy_(rows))
        cotangent = torch.zeros_like(outputs)
        torch.cuda._sleep(10**8)  # A backward kernel on any other stream would read the zeros.
        (got,) = torch.autograd.grad(
            outputs, layer.weights, cotangent.copy_(2 * outputs.detach() / outputs.numel())
        )
    stream.synchronize()
    assert_close((outputs, got), (want[0], want[2]))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_the_tensor_s_own_device_is_used():
    got, want = (step(*from_workload("reup4", 64, device)) for device in ("cuda:1", "cuda:0"))
    assert {value.device.index for value in got} == {1}
    assert torch.cuda.current_device() == 0
    assert_close(got, want, check_device=False)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hybrid8", {}),
        ("mnist10", {}),
        ("qaoa13", {}),
        ("reup4", {"diff_method": "parameter-shift"}),
        ("moons2", {"shots": 100}),
    ],
)
def test_a_step_does_not_wait_for_the_device(name, options):
    layer, rows = from_workload(name, 8, **options)
    step(layer, rows)
    with warnings.catch_warnings(record=True) as waits:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step(layer, rows)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert sum("called a synchronizing" in str(wait.message) for wait in waits) == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_simulates_in_float32(dtype):
    (layer, rows), linear = from_workload("reup4", 32), torch.nn.Linear(4, 4).cuda()
    with torch.autocast("cuda", dtype):
        angles = linear(rows)
        outputs = layer(angles)
    outputs.sum().backward()
    assert (angles.dtype, outputs.dtype, linear.weight.grad.dtype) == (dtype, torch.float32, torch.float32)
    assert_close(outputs, layer(angles.float()), atol=0, rtol=0)


def test_24_qubits_match_the_closed_form_in_bounded_memory():
    def chain(inputs, w):
        qml.AngleEmbedding(inputs + w, range(24), rotation="Y")
        for wire in range(23):
            qml.CNOT([wire, wire + 1])
        return [qml.expval(qml.Z(wire)) for wire in range(24)]

    layer = build(chain, {"w": 0.2 * torch.randn(24)}, dtype=torch.float32, backend="fused").cuda()
    rows = 0.2 * torch.randn(24, 24, device="cuda", requires_grad=True)
    torch.cuda.reset_peak_memory_stats()
    before, got = torch.cuda.memory_allocated(), step(layer, rows)
    assert torch.cuda.max_memory_allocated() - before < 2**30  # All 24 states would take three times that.
    want = closed_form_a(rows, layer.w)
    assert_close(
        got, (want, *torch.autograd.grad(want.square().mean(), (rows, layer.w))), atol=2e-5, rtol=1e-4
    )


def test_a_circuit_too_wide_for_any_gpu_is_refused():
    with pytest.raises(MemoryError, match="40 qubits needs 56 TiB of memory on cuda"):
        build(lambda inputs: qml.probs(range(40)), backend="fused")(torch.ones(1, 1, device="cuda"))


def test_the_first_step_of_another_circuit_of_the_same_width_compiles_nothing(monkeypatch):
    import triton

    step(*from_workload("reup4", 100))
    compiled = []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_post_compile_hook", lambda **details: compiled.append(details)
    )
    layer = build(
        lambda inputs, w: (qml.RX(w * inputs[0], 3), qml.probs(range(4)))[1], {"w": 0.5}, backend="fused"
    )
    step(layer.cuda(), torch.ones(16, 1, device="cuda"))
    assert not compiled


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_function_may_hold_tensors_from_either_device(device):
    mixing = torch.tensor([[0.5, 1.0], [-1.0, 2.0]], dtype=torch.float64, device=device)
    layer = build(lambda inputs, w: circuit_a(mixing @ inputs, w), W, backend="fused").cuda()
    rows = torch.randn(5, 2, dtype=torch.float64, device="cuda")
    assert_close(layer(rows), closed_form_a(rows @ mixing.cuda().T, layer.w))
    assert "Triton kernels" in layer.explain()


@pytest.mark.parametrize("backend", ["fused", "default.qubit"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_circuits_that_go_through_pennylane_take_cuda_tensors(device, backend):
    scales = torch.tensor([0.5, 2.0], dtype=torch.float64).to(device)
    layer = build(untraceable(lambda inputs, w: circuit_a(scales * inputs, w)), W, backend=backend).cuda()
    rows = torch.randn(3, 2, dtype=torch.float64, device="cuda")
    got, want = layer(rows), closed_form_a(rows * scales.cuda(), layer.w)
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(y.sum(), layer.w) for y in (got, want)))


def test_a_copy_of_a_used_layer_runs_on_the_cpu():
    layer, rows = from_workload("reup4", 8)
    want = step(layer, rows)
    assert_close(step(copy.deepcopy(layer).cpu(), rows.cpu()), want, atol=1e-5, rtol=1e-4, check_device=False)


def test_lightning_says_that_it_copies():
    layer, rows = from_workload("reup4", 8, backend=None)
    assert layer(rows).is_cuda
    assert "copied from cuda" in layer.explain()
