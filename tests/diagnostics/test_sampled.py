"""Each sampled diagnostic against a closed form, or against NumPy and plain PennyLane."""

import itertools
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import jv
from sklearn.metrics.pairwise import rbf_kernel

import qml_classifier as qc
from qml_classifier import diagnostics as dx

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(18, 2))
TWO, THREE = (X[:, 0] > 0).astype(int), np.arange(18) % 3


def layer(function, width, wires=None, **shapes):
    made = qc.QuantumLayer(qml.QNode(function, qml.device("default.qubit", wires=wires)), shapes).double()
    made.in_features = width
    return made


def turns(weights, wires):
    for row in weights:
        for wire in wires:
            qml.RY(row[wire], wire)


def parity(wires):
    return qml.expval(qml.prod(*map(qml.Z, wires)))


def grid(n_layers, n_qubits):
    return n_layers, n_qubits


@pytest.mark.parametrize("backend", ["lightning.qubit", "fused"])
def test_a_global_cost_halves_the_variance_with_each_qubit(backend):
    """The cost is a product of n cosines, and each has a mean square of 1/2."""
    options = {"weight_shape": grid, "readout": parity, "samples": 4000, "backend": backend}
    table = dx.gradient_variance(turns, n_qubits=[1, 2, 4], n_layers=[1, 2], **options).table
    assert list(zip(table.qubits, table.layers, strict=True)) == list(itertools.product([1, 2, 4], [1, 2]))
    assert_allclose(table["mean"], 0.5**table.qubits, rtol=0.08)


def test_the_variance_for_normal_weights_and_a_chosen_output():
    options = {"n_qubits": 2, "weight_shape": (1, 2), "readout": "z-linear", "samples": 8000}
    found = dx.gradient_variance(turns, output=1, spread=0.4, **options)
    assert_allclose(found.variances, [0, (1 - np.exp(-2 * 0.4**2)) / 2], rtol=0.05, atol=1e-20)


def test_a_circuit_that_does_nothing_has_the_highest_divergence():
    def phases(weights, wires):
        qml.RZ(weights[0], 0)

    for n in 1, 9:  # At 9 qubits the last bin's probability is below the smallest float.
        found = dx.expressibility(phases, n_qubits=n, weight_shape=1, samples=20)
        assert found.divergence == pytest.approx((2**n - 1) * np.log(75))


def test_real_states_of_one_qubit_follow_the_arcsine_law():
    shares = np.diff(np.arcsin(np.sqrt(np.linspace(0, 1, 21)))) * 2 / np.pi
    found = dx.expressibility(turns, n_qubits=1, n_layers=1, weight_shape=(1, 1), samples=20_000, bins=20)
    assert found.divergence == pytest.approx(shares @ np.log(20 * shares), abs=0.015)


def test_deep_circuits_look_like_random_states():
    design = {"n_qubits": 3, "n_layers": 8}
    assert dx.expressibility("strongly-entangling", **design).divergence < 0.01
    found = dx.entanglement("strongly-entangling", **design)
    assert found.haar == pytest.approx(2 / 3)
    assert abs(found.mean - 2 / 3) < 4 * found.error < 0.015


def test_an_encoding_is_measured_over_pairs_of_rows():
    found = dx.expressibility(qc.QuantumKernel(encoding="angle"), [[0.0], [1.0], [3.0]], samples=50)
    assert_allclose(np.unique(found.fidelities.round(9)), np.cos([1.5, 1, 0.5]) ** 2, atol=1e-8)


def test_meyer_wallach_of_known_states():
    def pair(inputs, theta):
        qml.RY(inputs[0] + theta, "b")
        qml.CNOT(["b", "a"])
        qml.H("c")
        return qml.expval(qml.Z("a"))

    subject = layer(pair, 1, theta=1)
    found = dx.entanglement(subject, X[:, :1], random_weights=False, samples=len(X))
    assert_allclose(
        np.sort(found.values), np.sort(2 / 3 * np.sin(X[:, 0] + subject.theta.item()) ** 2), atol=1e-12
    )
    assert dx.entanglement(subject).mean == pytest.approx(1 / 3, abs=0.02)
    assert dx.entanglement("separable", n_qubits=3, samples=20).mean < 1e-12


def abbas(spectra, n):
    kappa = n / (2 * np.pi * np.log(n))
    return 2 * np.log(np.mean([np.sqrt(np.prod(1 + kappa * each)) for each in spectra])) / np.log(kappa)


@pytest.mark.parametrize("readout", ["z-linear", "probs-linear"])
def test_effective_dimension_of_angles_that_only_add_up(readout):
    """Each qubit's three angles share one direction, with Fisher information 1 for each of them."""
    found = dx.effective_dimension(
        turns, n_qubits=2, weight_shape=(3, 2), readout=readout, samples=5, rows=1000
    )
    assert_allclose(found.eigenvalues.mean(0), [3, 3, 0, 0, 0, 0], atol=0.15)
    for n in 1000, 10**5:
        assert found.at(n) == pytest.approx(abbas([np.array([3, 3])], n), rel=1e-3)
    assert found.dimension == found.at(10**5)
    with pytest.raises(ValueError, match=r"`n_data` must be .* above 99"):
        found.at(10)


def test_effective_dimension_of_a_classifier_by_finite_differences(monkeypatch):
    model = qc.VariationalClassifier("angle", "brick-wall-ry", n_layers=2, epochs=2, random_state=0).fit(
        X, THREE
    )
    points = RANDOM.uniform(0, 2 * np.pi, (3, 4))
    monkeypatch.setattr(dx.batch.Batch, "weights", lambda self, n, spread=None: torch.tensor(points[:n]))
    found = dx.effective_dimension(model, X, samples=3, rows=len(X), n_data=5000)

    def p(weights):
        model.module_.weights.data = torch.tensor(weights).reshape(2, 2)
        return model.predict_proba(X)

    fishers = []
    for point in points:
        slopes = np.array([p(point + step) - p(point - step) for step in 1e-5 * np.eye(4)]) / 2e-5
        fishers.append(np.einsum("irk,jrk->ij", slopes, slopes / p(point)) / len(X))
    fishers = 4 * np.array(fishers) / np.mean([np.trace(each) for each in fishers])
    assert found.dimension == pytest.approx(abbas(np.linalg.eigvalsh(fishers), 5000), rel=1e-6)


def spectrum_of(gates, **options):
    def circuit(inputs):
        gates(inputs[1])
        return qml.expval(qml.Z(0))

    return dx.fourier_spectrum(layer(circuit, 2), feature=1, samples=2, **options)


def test_spectra_in_closed_form():
    cubed = spectrum_of(
        lambda x: [*(qml.RY(x, wire) for wire in range(3)), qml.CNOT([1, 0]), qml.CNOT([2, 0])]
    )
    assert_allclose([cubed.frequencies, cubed.amplitudes], [[1, 3], [3 / 8, 1 / 8]])
    high = spectrum_of(lambda x: qml.RY(72 * x, 0))  # On a coarse grid it looks like a constant.
    assert_allclose([high.frequencies, high.amplitudes], [[72], [0.5]])
    half = spectrum_of(lambda x: [qml.H(0), qml.CRX(x, [0, 1]), qml.H(0)])
    assert_allclose([half.frequencies, half.amplitudes, [half.period]], [[0.5], [0.5], [4 * np.pi]])
    bessel = spectrum_of(lambda x: qml.RY(2 * torch.sin(x), 0))
    assert_allclose(bessel.amplitudes[:4], jv([0, 2, 4, 6], 2), atol=1e-9)


def test_a_trained_scale_is_a_frequency():
    module = qc.VariationalModel(
        2, encoding="reuploading", ansatz="separable", n_qubits=1, n_layers=1
    ).double()
    module.weights.data.zero_()
    module.encoder.weight.data[:] = torch.tensor([2.37, 0])
    found = dx.fourier_spectrum(module, random_weights=False)
    assert found.period is None
    assert found.frequencies[found.amplitudes.argmax()] == pytest.approx(2.37, abs=0.07)
    assert found.amplitudes.max() == pytest.approx(0.5, abs=0.02)
    assert "do not depend" in str(dx.fourier_spectrum(module, feature=1))


def test_uploads_and_copies_raise_the_degree():
    assert dx.fourier_spectrum("angle", uploads=3).frequencies.round(9).tolist() == [0, 1, 2, 3]
    assert dx.fourier_spectrum(
        "angle", n_qubits=2, n_features=1, uploads=2
    ).frequencies.max() == pytest.approx(4)


def test_many_outputs_keep_every_frequency():
    def circuit(inputs):
        qml.X(0)  # So that the first half of the outputs is 0.
        qml.RY(inputs[0], 1)
        return qml.probs()

    found = dx.fourier_spectrum(layer(circuit, 1, wires=7), samples=1)
    assert_allclose(found.frequencies, [0, 1])
    assert_allclose(found.amplitudes, np.sqrt(2 / 128) * np.array([0.5, 0.25]), rtol=0.4)


def cosine(left, right):
    return np.trace(left @ right) / np.sqrt(np.trace(left @ left) * np.trace(right @ right))


def angle_kernel(one, other):
    return np.prod(np.cos((one - other) / 2) ** 2)


def test_alignment_of_two_classes_is_pennylanes():
    wanted = qml.kernels.target_alignment(X, 2 * TWO - 1, angle_kernel, rescale_class_labels=False)
    fitted = qc.VariationalClassifier("angle", features="raw", epochs=1).fit(X, TWO)  # Its ansatz cancels.
    for subject in "angle", fitted, fitted.module_.layer():
        assert dx.kernel_alignment(subject, X, np.array(["no", "yes"])[TWO]).alignment == pytest.approx(
            wanted
        )


def test_centered_alignment_of_a_projected_kernel_with_three_classes():
    model = qc.QuantumKernelClassifier("projected", encoding="angle", features="raw", shots=5).fit(X, THREE)
    spent = model.cost_
    gram, centre = (
        rbf_kernel(np.hstack([np.sin(X), np.cos(X)]), gamma=model.kernel_.gamma),
        np.eye(18) - 1 / 18,
    )
    same = np.equal.outer(THREE, THREE)
    found = dx.kernel_alignment(model, X, THREE)
    assert found.alignment == pytest.approx(cosine(gram, 1.5 * same - 0.5))
    assert found.centered == pytest.approx(cosine(centre @ gram @ centre, centre @ same @ centre))
    assert model.cost_ == spent


def test_results_follow_the_seed_and_leave_global_generators_alone():
    def states():
        return pickle.dumps((np.random.get_state(), torch.get_rng_state().numpy()))  # noqa: NPY002

    design, before = {"n_qubits": 2, "encoding": "dressed"}, states()
    for function in dx.gradient_variance, dx.expressibility, dx.entanglement, dx.effective_dimension:
        first, again, other = (
            function("basic", samples=9, seed=seed, n_layers=2, **design).as_json() for seed in (1, 1, 2)
        )
        assert first == again != other
    dx.fourier_spectrum("iqp"), dx.kernel_alignment("iqp", X, TWO), dx.design_slips("basic", **design)
    assert states() == before


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dx.expressibility("basic", n_qubits=60), MemoryError, "60 qubits"),
        (lambda: dx.gradient_variance("basic", n_qubits=[2, 60]), MemoryError, "60 qubits"),
        (lambda: dx.entanglement("basic", n_qubits=2, samples=10**14), MemoryError, "samples"),
        (lambda: dx.expressibility("basic"), ValueError, "Give `n_qubits`"),
        (lambda: dx.expressibility("brickwall", n_qubits=2), ValueError, "Did you mean 'brick-wall'"),
        (lambda: dx.entanglement("basic", qubits=2), ValueError, "Did you mean 'n_qubits'"),
        (lambda: dx.entanglement("basic", n_qubits=2, backend="default.mixed"), ValueError, "backend"),
        (lambda: dx.entanglement(qc.LabelQubitModel(), n_qubits=3), ValueError, "is for an ansatz"),
        (lambda: dx.entanglement(torch.nn.Linear(1, 1)), TypeError, "Cannot examine a Linear"),
        (lambda: dx.entanglement(qc.LabelQubitClassifier()), ValueError, "not fitted"),
        (lambda: dx.gradient_variance(turns, weight_shape=(1, 2)), ValueError, "fits one circuit"),
        (lambda: dx.gradient_variance(qc.QuantumKernel(n_qubits=2)), ValueError, "no weights"),
        (
            lambda: dx.entanglement(lambda weights, wires: qml.measure(0), n_qubits=2),
            ValueError,
            "pure state",
        ),
        (lambda: dx.fourier_spectrum("amplitude", n_features=2), ValueError, "amplitudes, not angles"),
        (lambda: dx.fourier_spectrum("angle", feature=1), ValueError, "has 1 input"),
        (lambda: dx.kernel_alignment("angle", X, TWO[:3]), ValueError, "each of the 18 rows"),
        (lambda: dx.kernel_alignment("angle", X, 0 * TWO), ValueError, "two or more classes"),
    ],
)
def test_bad_requests_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_alignment_needs_rows():
    with pytest.raises(ValueError, match="`X` is None"):
        dx.kernel_alignment("angle", None, [0, 1], n_qubits=2)
