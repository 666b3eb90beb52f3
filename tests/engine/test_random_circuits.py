"""The contract of every back end and gradient method, on random circuits."""

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import unitary_group

from tests.engine.oracle import assert_matches, build

N_FEATURES, N_WEIGHTS = 3, 5
GATES = [
    *(
        qml.RX,
        qml.RY,
        qml.RZ,
        qml.PhaseShift,
        qml.Rot,
        qml.U2,
        qml.U3,
        qml.H,
        qml.X,
        qml.Y,
        qml.S,
        qml.T,
        qml.SX,
    ),
    *(qml.CNOT, qml.CZ, qml.CY, qml.CH, qml.SWAP, qml.ISWAP, qml.CRX, qml.CRY, qml.CRZ, qml.CRot),
    *(qml.ControlledPhaseShift, qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.IsingXY, qml.SingleExcitation),
    *(qml.Toffoli, qml.CSWAP, qml.PauliRot, qml.QubitUnitary),
]
ANGLES = [
    lambda x, w: w,
    lambda x, w: x,
    lambda x, w: torch.tensor(0.375, dtype=x.dtype),
    lambda x, w: w * x + 0.5,
    lambda x, w: -2 * w,
    lambda x, w: torch.sin(x) / (2 + w**2),
]


@st.composite
def gates(draw, n_wires):
    gate = draw(st.sampled_from([gate for gate in GATES if (gate.num_wires or 1) <= n_wires]))
    order = draw(st.permutations(range(n_wires)))
    width = gate.num_wires or draw(st.integers(1, min(n_wires, 3)))
    wires, spare = order[:width], order[width:]
    values = (
        draw(st.lists(st.booleans(), max_size=min(len(spare), 2))) if draw(st.integers(0, 3)) == 0 else []
    )
    inverse = draw(st.integers(0, 4)) == 0
    choice = st.tuples(st.sampled_from(ANGLES), st.integers(0, N_FEATURES - 1), st.integers(0, N_WEIGHTS - 1))
    angles = [] if gate is qml.QubitUnitary else [draw(choice) for _ in range(gate.num_params)]
    extra = []
    if gate is qml.PauliRot:
        extra = [draw(st.text("XYZ", min_size=width, max_size=width))]
    if gate is qml.QubitUnitary:
        extra = [unitary_group.rvs(2**width, random_state=draw(st.integers(0, 99)))]

    def apply(inputs, w):
        op = gate(*(angle(inputs[i], w[k]) for angle, i, k in angles), *extra, wires=wires)
        op = qml.adjoint(op) if inverse else op
        return qml.ctrl(op, spare[: len(values)], values) if values else op

    return apply


@st.composite
def measurements(draw, n_wires):
    def word():
        wires = draw(st.permutations(range(n_wires)))[: draw(st.integers(1, n_wires))]
        paulis = [(draw(st.sampled_from([qml.X, qml.Y, qml.Z])), wire) for wire in wires]
        return lambda: qml.prod(*(pauli(wire) for pauli, wire in paulis))

    kind = draw(st.sampled_from(["word", "word", "sum", "hermitian", "probs"]))
    measure = draw(st.sampled_from([qml.expval, qml.expval, qml.var]))
    wires = draw(st.permutations(range(n_wires)))[: draw(st.integers(1, min(n_wires, 3)))]
    first, second = word(), word()
    matrix = unitary_group.rvs(2 ** len(wires), random_state=draw(st.integers(0, 99)))
    return {
        "word": lambda: measure(first()),
        "sum": lambda: measure(0.7 * first() - 1.3 * second() + 0.2 * qml.I(0)),
        "hermitian": lambda: measure(qml.Hermitian(matrix + matrix.conj().T, wires)),
        "probs": lambda: qml.probs(wires=wires),
    }[kind]


@st.composite
def circuits(draw, widths=None):
    n_wires = draw(st.integers(1, 5) if widths is None else widths)
    body = draw(st.lists(gates(n_wires), min_size=1, max_size=14))
    ends = draw(st.lists(measurements(n_wires), min_size=1, max_size=3))
    encoded = draw(st.permutations(range(n_wires)))[:2] if n_wires > 1 and draw(st.booleans()) else None
    stirred = [wire for wire in range(n_wires) if draw(st.integers(0, 3)) < 3]

    def circuit(inputs, w):
        if encoded:
            padded = torch.cat([inputs, inputs.new_ones(1)])
            qml.StatePrep(padded / padded.norm(), encoded)
        for wire in stirred:  # Mostly a generic state, so that few gates are without effect.
            qml.Rot(0.3 + wire, 0.9 + wire, 0.2, wire)
        for gate in body:
            gate(inputs, w)
        return [end() for end in ends]

    return circuit


@pytest.mark.parametrize("diff_method", ["adjoint", "parameter-shift"])
@settings(max_examples=100)
@given(
    circuit=circuits(),
    n_rows=st.integers(1, 5),
    dtype=st.sampled_from([torch.float64, torch.float32]),
    input_gradient=st.booleans(),
)
def test_random_circuit_matches_default_qubit(backend, diff_method, circuit, n_rows, dtype, input_gradient):
    weights = {"w": np.random.default_rng(n_rows).uniform(-4, 4, N_WEIGHTS)}
    layer = build(circuit, weights, dtype=dtype, backend=backend, diff_method=diff_method)
    assert_matches(layer, torch.randn(n_rows, N_FEATURES, dtype=dtype), input_gradient=input_gradient)


@pytest.mark.parametrize(("n_wires", "n_rows"), [(2, 20000), (7, 300), (9, 70), (12, 19), (13, 3), (17, 5)])
def test_every_tiling_matches_default_qubit(backend, n_wires, n_rows):
    last = n_wires - 1

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n_wires), rotation="Y")
        qml.StronglyEntanglingLayers(w[:1], range(n_wires))
        qml.CRX(w[0, 0, 0], [last, 0])
        qml.IsingXX(inputs[..., 0] * inputs[..., 1], [0, last])
        qml.CRY(inputs[..., 1], [0, last])
        qml.IsingZZ(w[0, 0, 1], [0, last])
        qml.StronglyEntanglingLayers(w[1:], range(n_wires), imprimitive=qml.CZ)
        singles = [qml.expval(qml.Z(wire)) for wire in range(n_wires)]
        return [*singles, qml.expval(qml.X(0) @ qml.Y(last)), qml.probs(wires=[last, 0])]

    layer = build(circuit, {"w": torch.randn(2, n_wires, 3)}, backend=backend)
    rows = torch.randn(n_rows, n_wires, dtype=torch.float64, requires_grad=True)
    got, want = layer(rows), torch.column_stack(layer.qnode(rows, layer.w))
    cotangent, leaves = torch.randn_like(want), (rows, layer.w)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(
        torch.autograd.grad(got, leaves, cotangent), torch.autograd.grad(want, leaves, cotangent)
    )
