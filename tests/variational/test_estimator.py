import pickle

import numpy as np
import pennylane as qml
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import qml_classifier as qc
from qml_classifier.circuits.encodings import ENCODINGS
from tests.classifier.test_estimator import blobs


def quick(*parts, **settings):
    return qc.VariationalClassifier(*parts, **{"epochs": 40, "n_layers": 2, "random_state": 0, **settings})


def own_ansatz(weights, wires):
    qml.StronglyEntanglingLayers(weights, wires)


@parametrize_with_checks([qc.VariationalClassifier(n_qubits=2, n_layers=1, epochs=8, learning_rate=0.1)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_defaults_keep_up_with_an_rbf_svc():
    X, y = qc.load_dataset("wine")
    ours = cross_val_predict(qc.VariationalClassifier(random_state=0), X, y, cv=3)
    theirs = cross_val_predict(make_pipeline(StandardScaler(), SVC()), X, y, cv=3)
    assert (ours == y).mean() >= (theirs == y).mean() - 0.02


def test_defaults_learn_xor_from_its_four_rows():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert qc.VariationalClassifier(random_state=0).fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("encoding", [*ENCODINGS, qml.AngleEmbedding])
def test_sixty_unscaled_features_take_few_qubits(encoding):
    X, y = make_classification(200, 60, n_redundant=40, n_clusters_per_class=1, class_sep=2, random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(X * np.logspace(-6, 6, 60) + 1e3, y, random_state=0)
    model = quick(encoding, epochs=20).fit(X_train, y_train)
    assert model.n_qubits_ <= 8
    assert model.score(X_test, y_test) >= 0.88


@pytest.mark.parametrize(("encoding", "width"), [("angle", 2), ("amplitude", 3)])
def test_rows_too_wide_for_the_qubits_become_principal_components(encoding, width):
    X, y = qc.load_dataset("wine")
    model = quick(encoding, n_qubits=2, epochs=1).fit(X, y)
    axes = model.projection_ / np.linalg.norm(model.projection_, axis=0)
    assert_allclose(axes.T, PCA(width).fit(StandardScaler().fit_transform(X)).components_, atol=1e-9)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_far_rows_do_not_wrap_into_the_other_class(encoding):
    model = quick(encoding, epochs=150).fit(*blobs(["near", "over"]))
    far = np.c_[np.geomspace(2, 1e9, 30), np.zeros(30)]
    assert set(model.predict(far)) == {"over"}
    assert set(model.predict(-far)) == {"near"}


def test_raw_amplitudes_are_the_rows_themselves_in_their_own_precision():
    X = np.random.default_rng(0).random((12, 8), np.float32)
    model = quick("amplitude", "brick-wall-ry", "log-probs", features="raw", epochs=1).fit(
        X, np.arange(12) % 3
    )
    seen = []
    model.module_.layer().register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numpy()))
    model.predict(X)
    assert_array_equal(seen[0], X, strict=True)
    assert model.n_qubits_ == 3
    with pytest.raises(ValueError, match="Row 1 is all zeros"):
        model.predict(X[:2] * [[1], [0]])


def test_probabilities_are_the_weighted_class_shares_where_features_say_nothing():
    model = quick(epochs=150, class_weight={0: 2, 1: 1})
    model.fit(np.ones((4, 2)), [0, 1, 1, 1], sample_weight=[1, 1, 2, 3])
    assert_allclose(model.predict_proba([[1, 1]]), [[0.25, 0.75]], atol=0.01)


def test_partial_fit_learns_from_batches_of_one_class():
    X, y = blobs(["a", "b"])
    model = quick().partial_fit(X, y, classes=["a", "b"])
    for label in "ab" * 15:
        model.partial_fit(X[y == label], y[y == label])
    assert model.score(X, y) == 1


def test_a_warm_start_goes_on_after_pickling_but_not_into_another_circuit():
    X, y = blobs()
    model = quick("angle", own_ansatz, warm_start=True, epochs=10).fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    losses = [record["loss"] for record in copy.fit(X, y).history_]
    assert losses[10] <= losses[9] < losses[0]
    with pytest.raises(ValueError, match="`ansatz` has changed"):
        copy.set_params(ansatz="basic").fit(X, y)


def test_a_warm_start_tells_two_lambdas_apart():
    X, y = blobs()
    model = quick(readout=lambda wires: qml.expval(qml.Z(0)), warm_start=True, epochs=1).fit(X, y).fit(X, y)
    with pytest.raises(ValueError, match="`readout` has changed"):
        model.set_params(readout=lambda wires: qml.expval(qml.X(0))).fit(X, y)


def test_restarts_begin_at_different_points():
    model = quick(restarts=3, epochs=1).fit(*blobs())
    assert len({record["loss"] for record in model.history_}) == 3


@pytest.mark.parametrize("readout", ["z-linear", "log-probs"])
def test_it_trains_and_predicts_with_shots(readout):
    X, y = blobs()
    model = quick("angle", "brick-wall-ry", readout, n_layers=1, shots=100, epochs=100).fit(X, y)
    assert model.score(X, y) >= 0.95
    assert model.training_cost_.shots == 100 * model.training_cost_.executions > 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"alpha": -1}, "alpha"),
        ({"features": "scaled"}, "features"),
        ({"encoding": "angle", "features": "raw", "n_qubits": 1}, "needs 2 qubits for 2 features"),
        ({"encoding": "angle", "copies": 3, "n_qubits": 2}, "in 3 copies"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        quick(**settings).fit(*blobs())
