"""Running as on hardware: shots, other devices, noise, their cost, and the metric tensor."""

import math

import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qml_classifier as qc
from qml_classifier.engine.noise import Noise
from tests.engine.oracle import BACKENDS, KERNELS, build, cases, qnode, untraceable
from tests.engine.test_hard_cases import W, circuit_a, circuit_b, closed_form_a

X = torch.tensor([[0.1, 0.2], [0.5, 0.9], [1.5, -0.7]], dtype=torch.float64)
SAMPLERS = {
    **{backend: (circuit_a, backend) for backend in [*BACKENDS, KERNELS]},
    "row by row": (untraceable(circuit_a), None),
    "default.qubit": (circuit_a, "default.qubit"),
    "default.mixed": (circuit_a, "default.mixed"),
}


@pytest.fixture(params=cases(SAMPLERS))
def sampler(request):
    circuit, backend = SAMPLERS[request.param]
    return lambda shots: build(circuit, W, backend=backend, shots=shots)


def step(layer, x):
    x = x.clone().requires_grad_()
    outputs = layer(x)
    return outputs.detach(), *torch.autograd.grad(outputs.sum(), (x, layer.w))


def test_shots_estimate_values_and_gradients(sampler):
    assert_close(step(sampler(40_000), X), step(build(circuit_a, W), X), atol=0.05, rtol=0)


def test_manual_seed_fixes_the_shots(sampler):
    layer, runs = sampler(50), []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        runs.append(step(layer, X))
    assert_close(runs[0], runs[1], atol=0, rtol=0)
    assert not torch.equal(runs[0][0], runs[2][0])


def test_identical_rows_get_independent_binomial_noise(sampler):
    with torch.no_grad():
        z = sampler(100)(X[2].expand(400, 2))[:, 0]
    assert z.std() == pytest.approx(math.sin(1.8) / 10, rel=0.15)
    assert_close(z * 50, (z * 50).round())


def test_shots_of_one_basis_are_the_same_shots(backend):
    def bell(inputs):
        qml.H(0)
        qml.CNOT([0, 1])
        return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1)), qml.probs([1, 0]), qml.var(qml.X(0) @ qml.X(1))]

    z0, z1, p00, p01, p10, p11, variance = build(bell, backend=backend, shots=11)(X).T
    assert_close((z0, p00 - p11, p01 + p10, variance), (z1, z0, 0 * z0, 0 * z0))


def test_a_qnode_keeps_its_own_shots():
    layer = qc.QuantumLayer(qml.set_shots(qnode(circuit_a), 1), {"w": 2})
    assert set(layer(X).flatten().tolist()) <= {-1, 1}
    assert "1 shots" in layer.explain()


def test_a_zero_row_is_refused_with_shots(backend):
    with pytest.raises(ValueError, match=r"Row 1 .*all-zero"):
        build(circuit_b, W, backend=backend, shots=10)(torch.tensor([[1.0, 0, 0, 0], [0, 0, 0, 0]]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"shots": 0}, ValueError, "at least 1"),
        ({"shots": 2.5}, ValueError, "whole number"),
        ({"shots": 10, "diff_method": "adjoint"}, ValueError, "needs the exact state"),
        ({"diff_method": "parameter_shift"}, ValueError, "Did you mean 'parameter-shift'"),
        ({"backend": "lightning"}, ValueError, "Did you mean 'lightning.qubit'"),
        ({"backend": 3}, TypeError, "PennyLane device"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        build(circuit_a, W, **options)


def test_a_qnode_on_another_device_keeps_it():
    device = qml.device("reference.qubit", wires=2)
    layer = qc.QuantumLayer(qml.QNode(circuit_a, device), {"w": 2}, {"w": torch.tensor(W["w"]).double()})
    assert_close(step(layer, X), step(build(circuit_a, W), X))
    assert "reference.qubit" in layer.explain()


def test_shifts_on_a_device_run_as_one_batch_and_are_counted():
    device = qml.device("default.qubit")
    layer = build(circuit_a, W, backend=device, shots=10)
    with qml.Tracker(device) as tracker:
        layer(X).sum().backward()
    assert tracker.totals["batches"] == 2
    assert (layer.cost.executions, layer.cost.shots) == (
        tracker.totals["executions"],
        tracker.totals["shots"],
    )


def test_awkward_circuits_shift_on_a_device():
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs * w, [0, 1])
        qml.ctrl(qml.Rot, [0, 1], [1, 0])(w[0], w[1], w[0], 2)
        return qml.probs([2, 0])

    shifted = build(circuit, W, backend="default.qubit", diff_method="parameter-shift")
    assert_close(step(shifted, X), step(build(circuit, W), X))
    (first,) = torch.autograd.grad(1e-9 * shifted(X)[:, 0].sum(), shifted.w)
    assert_close(1e9 * first, torch.autograd.grad(shifted.using(backend=None)(X)[:, 0].sum(), shifted.w)[0])
    with pytest.raises(RuntimeError, match="Second derivatives"):
        torch.autograd.grad(shifted(X).square().sum(), shifted.w, create_graph=True)


def test_cost_counts_rows_bases_and_shifts(backend):
    def circuit(inputs, w):
        qml.RY(inputs[0], 0)
        qml.RY(w[0], 0)
        qml.CRX(w[1], [0, 1])
        return [qml.expval(qml.Z(1)), qml.expval(qml.Z(0)), qml.expval(qml.Y(1))]

    for shots in None, 7:
        layer = build(circuit, W, backend=backend, shots=shots)
        layer(X).sum().backward()
        assert layer.cost.executions == 3 * 2 * (1 + 2 + 4)
        assert layer.cost.shots == layer.cost.executions * (shots or 0)


@pytest.mark.parametrize("shots", [None, 200_000])
def test_noise_matches_the_bloch_vector(shots):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs[..., :1] + w[0], [0], rotation="Y")
        return qml.expval(qml.Z(0))

    exact = build(circuit, W)
    layer = exact.using(
        backend=Noise(depolarizing=0.15, amplitude_damping=0.3, readout_error=0.05), shots=shots
    )
    want = (1 - 2 * 0.05) * (0.3 + 0.7 * (1 - 4 * 0.15 / 3) * (X[:, 0] + exact.w[0]).cos())
    got, tolerance = layer(X), {"atol": 0.02 if shots else 1e-7, "rtol": 0}
    assert_close(got, want, **tolerance)
    assert_close(*(torch.autograd.grad(y.sum(), exact.w) for y in (got, want)), **tolerance)


def test_readout_error_acts_in_every_basis():
    def circuit(inputs):
        qml.H(0)
        qml.RZ(inputs[0], 0)
        return [qml.expval(qml.X(0)), qml.expval(qml.Y(0) @ qml.Z(1)), qml.expval(qml.Y(0)), qml.probs(1)]

    sine, cosine, one = X[:, 0].sin(), X[:, 0].cos(), torch.ones(3).double()
    want = torch.stack([0.8 * cosine, 0.64 * sine, 0.8 * sine, 0.9 * one, 0.1 * one], dim=1)
    assert_close(build(circuit, backend=Noise(readout_error=0.1))(X), want, atol=1e-6, rtol=0)


def test_no_noise_is_the_exact_circuit():
    layer = build(circuit_a, W, backend=Noise())
    assert_close(layer(X), closed_form_a(X, layer.w))
    with pytest.raises(ValueError, match="`readout_error` must be a probability"):
        Noise(readout_error=5)


def entangled(inputs, w, b):
    qml.AngleEmbedding(inputs, ["b", "a"])
    qml.RY(w[0] * inputs[0] + b, "a")
    qml.PhaseShift(w[1], "b")
    qml.CRX(w[0], ["a", "c"])
    qml.S("c")
    qml.GlobalPhase(b)
    for wire in "def":
        qml.IsingXY(w[1], ["c", wire])
    return qml.state()


@pytest.mark.parametrize("wires", [None, list("fabcdeg")])
@pytest.mark.parametrize("n_rows", [1, 3])
def test_the_state_and_its_gradient(backend, wires, n_rows):
    layer = build(entangled, {**W, "b": 0.4}, wires, backend=backend)
    got, want = layer(X[:n_rows]), torch.stack([layer.qnode(row, layer.w, layer.b) for row in X[:n_rows]])
    assert layer.explain().startswith("Traced")
    assert_close(got, want)
    cotangent = torch.randn_like(want)
    assert_close(*(torch.autograd.grad(y, (layer.w, layer.b), cotangent) for y in (got, want)))


def test_metric_tensor_matches_the_jacobian_of_the_state(backend):
    def gates(inputs, w):
        qml.AngleEmbedding(inputs, [0, 1], rotation="Y")
        qml.RX(w[0] * inputs[0], 0)
        qml.CRY(w[1], [0, 1])
        qml.RZ(w[0], 1)

    layer = build(lambda inputs, w: (gates(inputs, w), qml.expval(qml.Z(0)))[1], W, backend=backend)
    state = qnode(lambda row, w: (gates(row, w), qml.state())[1])

    def metric(row):
        parts = torch.autograd.functional.jacobian(lambda w: torch.view_as_real(state(row, w)), layer.w)
        slopes = torch.complex(parts[:, 0], parts[:, 1])
        overlaps = state(row, layer.w).detach().conj() @ slopes
        return (slopes.mH @ slopes - overlaps.conj().outer(overlaps)).real

    assert_close(layer.metric_tensor(X), torch.stack([metric(row) for row in X]).mean(0))
