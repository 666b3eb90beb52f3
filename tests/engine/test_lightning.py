"""The default back end's rewrites against default.qubit. Each is forced, whether or not it would pay."""

import functools
import itertools
from unittest import mock

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import unitary_group
from torch.testing import assert_close

from qml_classifier.engine.diagonals import Parities, Parity
from qml_classifier.engine.lightning import costs, plan
from qml_classifier.engine.lightning.blocks import Block
from qml_classifier.engine.memory import HOST
from qml_classifier.engine.program import Rotation
from tests.engine.oracle import assert_matches, build
from tests.engine.test_random_circuits import N_FEATURES, N_WEIGHTS, circuits

DTYPES = [torch.float64, torch.float32]
ISING = qml.IsingXX, qml.IsingYY, qml.IsingZZ


class Forced:
    """Takes the last form of the program, with every block there is or with none, and with checkpoints."""

    def __init__(self, blocks):
        def last(plans):
            self.groups, self.checkpoints = plans[-1].groups, plans[-1].checkpoints
            return plans[-1]

        self._patches = [
            mock.patch.object(costs, "min_gain", return_value=0 if blocks else np.inf),
            mock.patch.object(plan, "_MIN_SAVING", -np.inf),
            mock.patch.object(plan, "_cheapest", last),
        ]

    def __enter__(self):
        for patch in self._patches:
            patch.start()
        return self

    def __exit__(self, *error):
        for patch in self._patches:
            patch.stop()

    def count(self, kind):
        return sum(isinstance(group[0], kind) for group in self.groups)


def stir(n_wires):
    for wire in range(n_wires):
        qml.Rot(0.3 + wire, 0.9 + wire, 0.2, wire)


def read_all(n_wires):
    return [qml.expval(pauli(wire)) for wire in range(n_wires) for pauli in (qml.X, qml.Z)]


def check(circuit, n_rows, dtype, input_gradient=True):
    layer = build(circuit, {"w": np.random.default_rng(0).uniform(-4, 4, N_WEIGHTS)}, dtype=dtype)
    assert_matches(layer, torch.randn(n_rows, N_FEATURES, dtype=dtype), input_gradient=input_gradient)


@pytest.mark.parametrize("blocks", [False, True])
@settings(max_examples=100)
@given(
    circuit=circuits(st.integers(2, 7)),
    n_rows=st.integers(1, 5),
    dtype=st.sampled_from(DTYPES),
    inputs=st.booleans(),
)
def test_random_circuit(blocks, circuit, n_rows, dtype, inputs):
    with Forced(blocks):
        check(circuit, n_rows, dtype, inputs)


@st.composite
def coupled(draw):
    """Mostly couplings on few pairs, with gates between them that do or do not let them merge."""
    turns = [*ISING, *(functools.partial(qml.PauliRot, pauli_word=word) for word in ("XY", "YX", "ZX", "YZ"))]
    turns += [qml.IsingXY, qml.CRZ, lambda angle, wires: qml.ctrl(qml.IsingXX(angle, wires), 3)]
    turns += [lambda angle, wires, gate=gate: gate(angle, wires[1]) for gate in (qml.RX, qml.RY, qml.RZ)]
    constants = [qml.CNOT, qml.CZ, qml.CY, qml.SWAP]
    constants += [lambda wires, gate=gate: gate(wires[0]) for gate in (qml.H, qml.S, qml.T, qml.X)]
    constants.append(lambda wires: qml.RY(1e-6, wires[0]))
    pairs = st.sampled_from([(0, 1), (0, 1), (1, 0), (1, 2), (2, 0)])
    choice = st.tuples(st.sampled_from(turns), st.booleans(), st.integers(0, 2))
    wraps = st.lists(st.sampled_from(constants), max_size=2)
    body = draw(st.lists(st.tuples(pairs, wraps, st.lists(choice, max_size=3), st.booleans()), max_size=6))

    def circuit(inputs, w):
        stir(4)
        qml.RY(inputs[0] * w[0], 0)
        for pair, before, inside, is_mirrored in body:
            for gate in before:
                gate(pair)
            for gate, per_row, index in inside:
                gate((inputs if per_row else w)[index], wires=pair)
            for gate in reversed(before * is_mirrored):
                gate(pair)
        return read_all(4)

    return circuit


@pytest.mark.parametrize("blocks", [False, True])
@settings(max_examples=100)
@given(circuit=coupled(), n_rows=st.integers(1, 3), dtype=st.sampled_from(DTYPES), inputs=st.booleans())
def test_random_couplings(blocks, circuit, n_rows, dtype, inputs):
    with Forced(blocks):
        check(circuit, n_rows, dtype, inputs)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("gates", list(itertools.permutations(ISING)))
def test_commuting_couplings_take_one_table_for_each_pair(gates, dtype):
    def circuit(inputs, w):
        stir(4)
        for wire in range(3):
            for gate, angle in zip(gates, (inputs[wire], w[0], -2 * inputs[0]), strict=True):
                gate(angle, [wire, wire + 1])
        return read_all(4)

    with Forced(blocks=False) as forced:
        check(circuit, 3, dtype)
    assert forced.count(Rotation) == 3


@pytest.mark.parametrize("gate", ISING)
def test_a_ring_of_one_coupling_takes_one_table(gate):
    def circuit(inputs, w):
        stir(5)
        for wire in range(5):
            gate(inputs[wire % 3] * w[wire], [wire, (wire + 1) % 5])
        return read_all(5)

    with Forced(blocks=False) as forced:
        check(circuit, 3, torch.float64)
    assert forced.count(Rotation) == 1


def test_a_long_stretch_is_cut_into_blocks():
    def circuit(inputs, w):
        qml.RY(inputs[0], 0)
        for index in range(70):
            qml.CRX(w[index % 5], [index % 2, 1 - index % 2])
        return read_all(2)

    with Forced(blocks=True) as forced:
        check(circuit, 2, torch.float64)
    assert forced.count(Block) > 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize(("n_wires", "n_rows"), [(5, 1100), (10, 33), (11, 19), (12, 3), (13, 2)])
def test_wide_and_partial_tiles(n_wires, n_rows, blocks, dtype):
    last, unitary = n_wires - 1, unitary_group.rvs(4, random_state=0)

    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs, [0, 1], pad_with=0.5, normalize=True)
        stir(n_wires)
        for wire in [*range(0, last, 2), *range(1, last, 2)]:
            for index, gate in enumerate(ISING):
                gate(w[index] if wire % 4 else inputs[..., index], [wire, wire + 1])
            qml.RY(w[3], wire)
        qml.CRot(w[0], w[4], w[2], [last, 0])
        qml.QubitUnitary(unitary, [2, last])
        qml.ctrl(qml.RY(w[1], 2), [0, last], [False, True])
        qml.SWAP([1, last - 1])
        for wire in range(n_wires):
            qml.IsingZZ(w[wire % 5], [wire, (wire + 2) % n_wires])
            qml.CRZ(inputs[..., wire % 3], [wire, (wire + 1) % n_wires])
        for wire in range(n_wires):
            (qml.RX, qml.RY)[wire % 2](w[wire % 5], wire)
        return read_all(n_wires)

    layer = build(circuit, {"w": np.random.default_rng(0).uniform(-4, 4, 5)}, dtype=dtype)
    rows = torch.randn(n_rows, 3, dtype=dtype, requires_grad=True)
    with Forced(blocks) as forced:
        got = layer(rows)
    assert bool(forced.count(Block)) == blocks
    want = torch.column_stack(layer.qnode(rows.double(), layer.w.double())).to(dtype)
    cotangent, leaves = torch.randn_like(want), (rows, layer.w)
    tolerance = dict.fromkeys(["atol", "rtol"], 1e-9 if dtype == torch.float64 else 2e-4)
    assert_close(got, want, **tolerance)
    assert_close(
        torch.autograd.grad(got, leaves, cotangent), torch.autograd.grad(want, leaves, cotangent), **tolerance
    )


@pytest.mark.parametrize("n_states", [0.5, 1, 2.5, 20])
@pytest.mark.parametrize("inputs", [False, True])
@pytest.mark.parametrize(("n_wires", "n_rows"), [(9, 150), (13, 19)])
def test_checkpoints_for_all_some_or_no_tiles(n_wires, n_rows, inputs, n_states):
    """There is room for `n_states` states of each row."""

    def circuit(inputs, w):
        for layer in range(2):
            for wire in range(n_wires):
                qml.RX(inputs[..., wire % 3], wire)
            for wire in range(n_wires):
                qml.IsingZZ(w[layer, wire], [wire, (wire + 1) % n_wires])
            for wire in range(n_wires):
                qml.RY(w[2 + layer, wire], wire)
        return [qml.expval(qml.Z(wire)) for wire in range(n_wires)]

    layer = build(circuit, {"w": np.random.default_rng(0).uniform(-4, 4, (4, n_wires))})
    rows = torch.randn(n_rows, 3, dtype=torch.float64, requires_grad=inputs)
    with (
        mock.patch.object(HOST, "kept_bytes", int(n_states * 16 * n_rows) << n_wires),
        Forced(False) as forced,
    ):
        got, want = layer(rows), torch.column_stack(layer.qnode(rows, layer.w))
    assert forced.checkpoints
    cotangent, leaves = torch.randn_like(want), (rows, layer.w) if inputs else (layer.w,)
    assert_close(got, want)
    assert_close(torch.autograd.grad(got, leaves, cotangent), torch.autograd.grad(want, leaves, cotangent))


@pytest.mark.parametrize("lanes", [1, 64, 2**12])
@pytest.mark.parametrize("seed", range(6))
def test_parities_equal_their_matrix(seed, lanes):
    n_wires, rng = 8, np.random.default_rng(seed)
    bits = np.array(list(itertools.product([0, 1], repeat=n_wires)))
    parities, matrix = [], np.zeros((20, 2**n_wires))
    for index in range(1 + 3 * seed):
        order, is_plain = rng.permutation(n_wires).tolist(), seed % 2 == 0
        wires, controls = (
            order[: rng.integers(3)],
            [(wire, bool(wire % 2)) for wire in order[6 + index % 3 :]],
        )
        column, scale = (index, 1.0) if is_plain else (index % 4, rng.normal())
        parities.append(Parity(column, tuple(wires), tuple(controls), scale))
        holds = np.all([bits[:, wire] == value for wire, value in controls], axis=0)
        matrix[column] += scale * holds * (-1.0) ** bits[:, wires].sum(1)
    sums = Parities(n_wires, lanes, parities, np.dtype(float))
    matrix, values = matrix[sums.columns], rng.normal(size=(2**n_wires, lanes))
    weights = sums.read(values)
    np.testing.assert_allclose(weights, matrix @ values, atol=1e-10)
    sums.spread(weights, values)
    np.testing.assert_allclose(values, matrix.T @ weights, atol=1e-10)
