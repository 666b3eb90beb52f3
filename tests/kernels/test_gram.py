import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import qml_classifier as qc
from qml_classifier.models import gram

X, Y = np.split(np.random.default_rng(0).normal(size=(12, 3)), [7])
ENCODINGS = ["angle", "iqp", "amplitude", "heisenberg"]


def iqp_states(rows):
    @qml.qnode(qml.device("default.qubit"))
    def state(x):
        qml.IQPEmbedding(x, range(3), n_repeats=2)
        return qml.state()

    return np.array([state(x) for x in rows])


@pytest.mark.parametrize("backend", [None, "fused", "default.qubit", "default.mixed"])
def test_fidelities_match_pennylanes_states(backend):
    kernel = qc.QuantumKernel(encoding="iqp", repeats=2, backend=backend)
    assert_allclose(
        kernel(X[:3], Y[:2]), abs(iqp_states(X[:3]).conj() @ iqp_states(Y[:2]).T) ** 2, atol=1e-12
    )


def test_closed_forms():
    angles = (np.cos((X[:, None] - Y) / 2) ** 2).prod(axis=2)
    assert_allclose(qc.QuantumKernel(encoding="angle")(X, Y), angles, atol=1e-12)
    assert_allclose(qc.QuantumKernel(encoding=qml.AngleEmbedding)(X, Y), angles, atol=1e-12)
    assert_allclose(qc.QuantumKernel(encoding="angle", n_qubits=6)(X, Y), angles**2, atol=1e-12)
    cosines = 1 - cdist(X, Y, "cosine")
    assert_allclose(qc.QuantumKernel(encoding="amplitude", n_qubits=4)(X, Y), cosines**4, atol=1e-12)
    distances = (2 - 2 * np.cos(X[:, None] - Y)).sum(axis=2)
    assert_allclose(qc.QuantumKernel("projected", "angle", gamma=0.3)(X, Y), np.exp(-0.3 * distances))


def test_heisenberg_approaches_the_evolution_of_its_hamiltonian():
    def state(x):
        terms = [x[k] / 4 * P(k) @ P(k + 1) for k in range(2) for P in (qml.X, qml.Y, qml.Z)]
        start = np.kron(np.kron([1, 0], [1, 1]), [1, 1j]) / 2
        return expm(-1j * qml.matrix(qml.sum(*terms), wire_order=range(3))) @ start

    got = qc.QuantumKernel(encoding="heisenberg", repeats=50)(X[:1, :2], Y[:, :2])[0]
    assert_allclose(got, [abs(np.vdot(state(X[0]), state(y))) ** 2 for y in Y], atol=3e-3)


@pytest.mark.parametrize("kind", ["fidelity", "projected"])
@pytest.mark.parametrize("shots", [None, 10**6])
def test_blocks_do_not_show(monkeypatch, kind, shots):
    whole = qc.QuantumKernel(kind)(np.vstack([X, Y]), X)
    monkeypatch.setattr(gram, "_BLOCK_ROWS", 2)
    monkeypatch.setattr(gram, "_BLOCK_ENTRIES", 50)
    monkeypatch.setattr(gram, "_HELD_AMPLITUDES", 24)
    kernel, tolerance = qc.QuantumKernel(kind, shots=shots), 0.01 if shots else 1e-12
    assert_allclose(kernel(X), whole[:7], atol=tolerance)
    assert_allclose(kernel(Y, X), whole[7:], atol=tolerance)
    assert_allclose(kernel.times(kernel.points(Y), kernel.points(X), X), whole[7:] @ X, atol=5 * tolerance)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_shots_are_symmetric_seeded_counted_and_within_their_error(encoding):
    kernel, exact = qc.QuantumKernel(encoding=encoding, shots=4000), qc.QuantumKernel(encoding=encoding)(X)
    torch.manual_seed(1)
    measured = kernel(X)
    assert (kernel.cost.executions, kernel.cost.shots) == (28, 28 * 4000)
    assert_array_equal(measured, measured.T)
    assert_allclose(measured * 4000, np.round(measured * 4000), atol=1e-6)
    assert 1e-4 < abs(measured - exact).max() < 4 / np.sqrt(4000)
    torch.manual_seed(1)
    assert_array_equal(pickle.loads(pickle.dumps(kernel))(X), measured)


def test_readout_error_lowers_a_rows_fidelity_with_itself():
    kernel = qc.QuantumKernel(encoding="angle", backend=qc.Noise(readout_error=0.1))
    assert_allclose(kernel(X[:2]).diagonal(), 0.9**3)


def test_it_is_a_kernel_for_scikit_learn():
    y, kernel = X[:, 0] > 0, qc.QuantumKernel()
    expected = SVC(kernel="precomputed").fit(kernel(X), y).decision_function(kernel(Y, X))
    assert_allclose(SVC(kernel=kernel).fit(X, y).decision_function(Y), expected)


@pytest.mark.parametrize(
    ("settings", "rows", "message"),
    [
        ({"kernel": "fidelty"}, [X], "Did you mean 'fidelity'"),
        ({"encoding": "dressed"}, [X], "has weights, which a kernel does not train"),
        ({"n_qubits": 2}, [X], "needs 3 qubits for 3 features"),
        ({"encoding": "amplitude", "repeats": 2}, [X], "cannot be encoded again"),
        ({"encoding": "amplitude"}, [X * (np.arange(7) != 4)[:, None]], "Row 4 is all zeros"),
        ({}, [X, Y[:, :2]], "`X` has 3 features, but `Y` has 2"),
        ({}, [X * np.nan], "NaN"),
        ({"shots": 0}, [X], "`shots` must be at least 1"),
    ],
)
def test_bad_input(settings, rows, message):
    with pytest.raises(ValueError, match=message):
        qc.QuantumKernel(**settings)(*rows)


def test_too_many_qubits_are_refused():
    with pytest.raises(MemoryError, match="60 qubits"):
        qc.QuantumKernel()(np.ones((2, 60)))


@pytest.mark.parametrize(("n_qubits", "n_distinct"), [(3, 8), (6, 27), (7, 36), (9, 64)])
def test_amplitudes_that_copies_repeat_are_multiplied_once(monkeypatch, n_qubits, n_distinct):
    rows, widths, multiply = np.random.default_rng(0).normal(size=(300, 3)), set(), gram._fidelities
    monkeypatch.setattr(gram, "_fidelities", lambda a, b: widths.add(a.shape[1]) or multiply(a, b))

    @qml.qnode(qml.device("default.qubit"))
    def states():
        qml.IQPEmbedding(rows[:, np.arange(n_qubits) % 3], range(n_qubits))
        return qml.state()

    kernel, want = qc.QuantumKernel(n_qubits=n_qubits), abs(states().conj() @ states().T) ** 2
    assert_allclose(kernel(rows), want, atol=1e-12)
    assert_allclose(kernel(rows[20:], rows[:270]), want[20:, :270], atol=1e-12)
    assert n_distinct <= min(widths) <= max(widths) <= n_distinct + 2


def test_states_that_only_one_side_repeats():
    rows = np.random.default_rng(0).normal(size=(600, 4))
    rows[300:] = rows[300:, :1]
    want = (np.cos((rows[:300, None] - rows[300:]) / 2) ** 2).prod(axis=2)
    assert_allclose(qc.QuantumKernel(encoding="angle")(rows[:300], rows[300:]), want, atol=1e-12)
