"""The GPU kernels and their host code against the default back end: on CUDA, or else in Triton's interpreter."""

import subprocess
import sys

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import unitary_group
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from qml_classifier.engine import options
from qml_classifier.engine.gpu.arrays import Device
from qml_classifier.engine.gpu.shots import multinomial
from tests.engine.oracle import DEVICE, KERNELS, build
from tests.engine.test_hard_cases import W, circuit_a, circuit_b, closed_form_a
from tests.engine.test_random_circuits import N_FEATURES, N_WEIGHTS, circuits

simulator = pytest.importorskip("qml_classifier.engine.gpu.simulator", reason="needs Triton")


def step(layer, rows, input_gradient=True):
    rows = rows.detach().requires_grad_(input_gradient)
    outputs = layer(rows)
    cotangent = torch.randn(outputs.shape, dtype=outputs.dtype, generator=torch.Generator().manual_seed(1))
    leaves = [leaf for leaf in (rows, *layer.parameters()) if leaf.requires_grad]
    return outputs, *torch.autograd.grad(
        outputs, leaves, cotangent.to(outputs.device), materialize_grads=True
    )


def assert_agrees(circuit, weights, rows, input_gradient=True, **settings):
    layer, default = (
        build(circuit, weights, dtype=rows.dtype, **chosen)
        for chosen in ({"backend": KERNELS, **settings}, {})
    )
    tolerance = 1e-10 if rows.dtype == torch.float64 else 1e-4
    got, want = (step(one, rows, input_gradient) for one in (layer, default))
    assert "Triton kernels" in layer.explain()
    assert_close(got, want, atol=tolerance, rtol=tolerance)


def use_tiles_of(patch, n_bits):
    for name in "ON_CHIP_BITS", "PASS_BITS":
        patch.setattr(simulator, name, {4: n_bits, 8: n_bits})


@settings(max_examples=20)
@given(
    circuit=circuits(),
    n_rows=st.integers(1, 5),
    dtype=st.sampled_from([torch.float64, torch.float32]),
    input_gradient=st.booleans(),
    outer_bits=st.booleans(),
)
def test_random_circuits(circuit, n_rows, dtype, input_gradient, outer_bits):
    weights = {"w": np.random.default_rng(n_rows).uniform(-4, 4, N_WEIGHTS)}
    with pytest.MonkeyPatch.context() as patch:
        if outer_bits:
            use_tiles_of(patch, 3)
        assert_agrees(circuit, weights, torch.randn(n_rows, N_FEATURES, dtype=dtype), input_gradient)


def every_op(n_wires, ending):
    last = n_wires - 1

    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs, [1, last], pad_with=0.3)
        qml.AmplitudeEmbedding(w[:2], [2], normalize=True)
        for wire in range(n_wires):
            qml.H(wire)
            qml.RY(w[wire % 4], wire)
        qml.RX(inputs[0], 0)
        qml.CNOT([0, last])
        qml.CY([last, 1])
        qml.ctrl(qml.RY(inputs[1], 1), [0, last], [0, 1])
        qml.MultiRZ(w[1], [0, 2, last])
        qml.ControlledPhaseShift(w[2], [1, 0])
        qml.ctrl(qml.QubitUnitary(unitary_group.rvs(4, random_state=0), [last, 2]), 0)
        qml.Rot(w[3], inputs[2], w[0], 2)
        qml.CRX(w[3], [2, 0])
        return ending(last)

    return circuit


ENDINGS = {
    "columns": lambda last: [
        qml.expval(qml.Z(0) @ qml.Z(2)),
        qml.probs([last, 0]),
        qml.var(qml.X(1) + 0.5 * qml.Z(last)),
    ],
    "state": lambda last: qml.state(),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("tile_bits", [4, 3])
def test_every_op_on_chip_and_in_passes(monkeypatch, tile_bits, ending):
    use_tiles_of(monkeypatch, tile_bits)
    assert_agrees(every_op(4, ENDINGS[ending]), {"w": torch.randn(4)}, torch.randn(3, 3).double())


@pytest.mark.parametrize(("n_wires", "dtype"), [(10, torch.float32), (12, torch.float64)])
def test_tiles_of_their_real_size(n_wires, dtype):
    circuit = every_op(n_wires, lambda last: qml.probs([last, 4, 0]))
    assert_agrees(circuit, {"w": torch.randn(4)}, torch.randn(1, 3, dtype=dtype))


@pytest.mark.parametrize("n_rows", [0, 1, 600])
def test_any_number_of_rows(n_rows):
    assert_agrees(circuit_a, W, torch.randn(2, n_rows).T)


@pytest.mark.parametrize("tile_bits", [2, 1])
def test_chunks_whose_states_and_matrices_are_not_all_kept(monkeypatch, tile_bits):
    use_tiles_of(monkeypatch, tile_bits)
    monkeypatch.setattr(simulator, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(simulator, "KEPT_MATRIX_BYTES", 0)
    monkeypatch.setattr(Device, "kept_bytes", 128)
    assert_agrees(circuit_a, W, torch.randn(3, 2).double())


def test_a_second_backward_pass_finds_the_kept_states_unchanged(monkeypatch):
    use_tiles_of(monkeypatch, 1)
    layer, x = build(circuit_a, W, backend=KERNELS), torch.randn(3, 2).double()
    total, exact = layer(x).sum(), closed_form_a(x, layer.w).sum()
    first, second = (torch.autograd.grad(total, layer.w, retain_graph=True) for _ in range(2))
    assert_close(first, torch.autograd.grad(exact, layer.w))
    assert_close(first, second)


def shifted(inputs, w):
    qml.AmplitudeEmbedding(inputs[[0, 0, 1]], [0, 1], pad_with=0.2)
    qml.RY(w[0] * inputs[1], 0)
    qml.CRX(w[1], [0, 1])
    qml.RY(w[1], 1)
    return [qml.expval(qml.X(0)), qml.probs(1), qml.expval(qml.Z(0))]


def test_parameter_shift():
    assert_agrees(shifted, W, torch.randn(2, 2).double(), diff_method="parameter-shift")


def test_shots_estimate_values_and_gradients_and_follow_the_seed():
    layer, x = build(shifted, W, backend=KERNELS, shots=10**6), torch.tensor([[0.5, -1.0]]).double()
    assert_close(step(layer, x), step(build(shifted, W), x), atol=0.02, rtol=0)
    runs = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        runs.append(layer(x))
    assert torch.equal(runs[0], runs[1])
    assert not torch.equal(runs[0], runs[2])


def test_counts_are_multinomial():
    chances = torch.tensor([0.1, 0.4, 0, 0, 0.2, 0, 0.05, 0.25], dtype=torch.float64, device=DEVICE)
    counts = multinomial(3 * chances.expand(20_000, 8), 10, torch.Generator(DEVICE).manual_seed(0))
    assert (counts.sum(1) == 10).all()
    assert not counts[:, chances == 0].any()
    assert_close(counts.mean(0), 10 * chances, atol=0.05, rtol=0)
    assert_close(counts.T.cov(), 10 * (chances.diag() - chances.outer(chances)), atol=0.1, rtol=0)


def test_torch_func_as_the_first_call():
    layer = build(lambda inputs, w: circuit_a(inputs * w, w), W, backend=KERNELS)
    x, ws = torch.randn(3, 2).double(), torch.randn(2, 2).double()
    ours, exact = (
        torch.vmap(torch.func.grad(lambda w, f=f: f(w).sum()))(ws)
        for f in (lambda w: torch.func.functional_call(layer, {"w": w}, x), lambda w: closed_form_a(x * w, w))
    )
    assert_close(ours, exact)


@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_extreme_amplitudes_are_no_error(scale):
    layer, x = build(circuit_b, W, backend=KERNELS, dtype=torch.float32), torch.tensor([[1.0, 2, 3, 4]])
    assert_close(layer(scale * x), torch.tensor([[-0.85361, 0.70998]]), atol=1e-5, rtol=0)


def test_a_circuit_too_wide_for_the_device_is_refused(monkeypatch):
    def wide(inputs):
        return qml.probs(range(28))

    monkeypatch.setattr(Device, "available", lambda self: 2**30)
    with pytest.raises(
        MemoryError, match=f"28 qubits needs 14 GiB of memory on {DEVICE.type}.*1 GiB is free"
    ):
        build(wide, backend=KERNELS)(torch.ones(1, 1))


def test_without_triton_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ImportError, match=r"Triton, which is not installed.*lightning\.qubit"):
        build(circuit_a, W, backend=KERNELS)(torch.ones(1, 2))
    assert build(circuit_a, W)(torch.ones(1, 2)).shape == (1, 2)


def test_autocast_changes_nothing():
    layer = build(
        every_op(4, lambda last: qml.probs(0)), {"w": torch.randn(4)}, None, torch.float32, backend=KERNELS
    )
    rows = torch.randn(2, 3)
    with torch.autocast(DEVICE.type):
        got = step(layer, rows)
    assert_close(got, step(layer, rows), atol=0, rtol=0)


class Transfers(TorchDispatchMode):
    """Notes the operations that would make the host wait for a GPU, or sum with atomics."""

    NAMES = ("_local_scalar_dense", "lift_fresh", "nonzero", "index_add", "is_nonzero", "equal")

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__.rstrip("_")
        repeats = name != "index_add" or len(args[2].unique()) < len(args[2])
        self.seen += [name] * (name in self.NAMES and repeats)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("settings", [{}, {"diff_method": "parameter-shift"}, {"shots": 10}])
def test_a_step_reads_nothing_back_and_uploads_nothing(monkeypatch, settings):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs * w[[0, 0]], [0, 1])
        return qml.expval(qml.Z(0) + 2 * qml.Z(1)), qml.var(qml.Z(1))

    monkeypatch.setattr(options, "KERNEL_DEVICES", (DEVICE.type,))
    layer = build(circuit, W, backend="fused", **settings).to(DEVICE)
    rows = torch.randn(2, 2, dtype=torch.float64, device=DEVICE, requires_grad=True)
    layer(rows).sum().backward()
    monkeypatch.setattr("qml_classifier.engine.sampling.draw_seed", lambda: 0)  # That reads a CPU tensor.
    with Transfers() as transfers:
        layer(rows).sum().backward()
    assert transfers.seen == []


def test_the_cpu_path_does_not_import_triton():
    code = """
import sys, pennylane as qml, torch, qml_classifier as qc
circuit = lambda inputs, w: (qml.RX(w * inputs[0], 0), qml.expval(qml.Z(0)))[1]
qc.QuantumLayer(qml.QNode(circuit, qml.device("default.qubit")), {"w": 1})(torch.ones(1)).backward()
assert "triton" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
