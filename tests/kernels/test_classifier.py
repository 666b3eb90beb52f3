from itertools import combinations

import numpy as np
import pennylane as qml
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import qml_classifier as qc
from qml_classifier.models import kernel as kernel_module
from qml_classifier.models.machine import class_logits, kernel_solver

Classifier = qc.QuantumKernelClassifier
KINDS = ["fidelity", "projected"]
MOONS, NEW_MOONS = (make_moons(300, noise=0.2, random_state=seed) for seed in (0, 1))


@parametrize_with_checks([Classifier(n_qubits=4), Classifier("projected", n_qubits=4, n_landmarks=40)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_defaults_on_unscaled_data_are_near_an_rbf_svc(kind, load):
    X, y = load(return_X_y=True)
    classical = cross_val_score(make_pipeline(StandardScaler(), SVC()), X, y, cv=3).mean()
    assert cross_val_score(Classifier(kind, random_state=0), X, y, cv=3).mean() > classical - 0.03


@pytest.mark.parametrize("n_classes", [2, 4])
def test_stored_machines_give_the_margins_of_svc(n_classes):
    X, y = make_blobs(80, centers=n_classes, cluster_std=3, random_state=0)
    gram, weight, rows = (
        np.exp(-((X[:, None] - X) ** 2).sum(2) / 20),
        np.linspace(0.5, 2, 80),
        np.arange(9, 70),
    )
    svc = SVC(gamma=1 / 20, C=3, decision_function_shape="ovo").fit(X[rows], y[rows], weight[rows])
    expected = svc.decision_function(X).reshape(80, -1) * (1 if n_classes == 2 else -1)
    assert_allclose(kernel_solver(gram, y, weight, 3)(rows)[1](np.arange(80)), expected, atol=1e-6)


def test_consistent_log_odds_give_their_distribution_back():
    p = np.random.default_rng(0).dirichlet(np.ones(4), 5)
    margins = np.column_stack([np.log(p[:, j] / p[:, i]) for i, j in combinations(range(4), 2)])
    assert_allclose(softmax(class_logits(margins, 4), axis=1), p)


@pytest.mark.parametrize("kind", KINDS)
def test_two_classes_follow_the_svc_of_the_gram_matrix(kind):
    (X, y), (new, new_y) = MOONS, NEW_MOONS
    model = Classifier(kind, C=3, random_state=0).fit(X, y)
    svc = SVC(kernel="precomputed", C=3).fit(model.gram(X), y)
    margins = svc.decision_function(model.gram(new, X))
    assert_array_equal(model.predict(new), margins > 0)
    assert np.corrcoef(margins, model.decision_function(new))[0, 1] > 0.99999
    probabilities = model.predict_proba(new)
    assert abs(probabilities.max(axis=1).mean() - model.score(new, new_y)) < 0.03
    assert log_loss(new_y, probabilities) < 0.15


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_does_not_depend_on_its_batch(kind):
    model, new = Classifier(kind, random_state=0).fit(*MOONS), NEW_MOONS[0][:5]
    alone = np.vstack([model.predict_proba(row[None]) for row in new])
    assert_allclose(model.predict_proba(np.vstack([new, 1e6 * new]))[:5], alone, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("encoding", ["angle", "iqp", "amplitude", "heisenberg"])
def test_far_rows_do_not_wrap_round(kind, encoding):
    x = np.linspace(-1, 1, 40)[:, None]
    model = Classifier(kind, encoding=encoding).fit(x, x[:, 0] > 0)
    far = np.geomspace(1, 1e12, 30)[:, None]
    assert model.predict(far).all()
    assert not model.predict(-far).any()


@pytest.mark.parametrize("kind", KINDS)
def test_wide_rows_in_any_units_stay_within_ten_qubits(kind):
    X, y = make_blobs(60, n_features=1500, centers=3, random_state=0)
    X = X * np.geomspace(1e-100, 1e100, 1500)
    model = Classifier(kind).fit(X[:40], y[:40])
    assert model.n_qubits_ <= 10
    assert model.score(X[40:], y[40:]) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_many_rows_are_approximated_from_landmarks(monkeypatch, kind):
    exact = Classifier(kind, random_state=0).fit(*MOONS)
    monkeypatch.setattr(kernel_module, "_MAX_EXACT_ROWS", 299)
    monkeypatch.setattr(kernel_module, "_LANDMARKS", 40)
    model = Classifier(kind, random_state=0).fit(*MOONS)
    assert (exact.n_landmarks_, model.n_landmarks_, len(model.support_)) == (None, 40, 40)
    assert (model.predict(NEW_MOONS[0]) == exact.predict(NEW_MOONS[0])).mean() > 0.97
    assert model.training_cost_.executions == (300 * 40 + 40 * 41 // 2 if kind == "fidelity" else 300 * 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_landmarks", [None, 20])
def test_shots(kind, n_landmarks):
    X, y = MOONS[0][:60], MOONS[1][:60]
    model = Classifier(kind, n_qubits=4, n_landmarks=n_landmarks, shots=2000, random_state=0).fit(X, y)
    first = model.predict_proba(X)
    assert_array_equal(model.fit(X, y).predict_proba(X), first)
    spent = model.cost_.executions - model.training_cost_.executions
    assert spent == 60 * (len(model.support_) if kind == "fidelity" else 3)
    assert model.cost_.shots == 2000 * model.cost_.executions
    assert 0 < abs(model.set_params(shots=None).predict_proba(X) - first).mean() < 0.05
    assert model.score(*NEW_MOONS) > 0.85


def test_weights_equal_repeats_and_class_weights_move_the_boundary():
    (X, y), counts = MOONS, np.arange(300) % 3
    weighted = Classifier(random_state=0).fit(X, y, counts)
    repeated = Classifier(random_state=0).fit(X.repeat(counts, axis=0)[::-1], y.repeat(counts)[::-1])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)
    assert Classifier(class_weight={1: 30}).fit(X, y).predict(X).mean() > weighted.predict(X).mean() + 0.03


def test_own_encoding_raw_features_and_the_drawing():
    def encoding(inputs, wires):
        qml.RX(inputs[0] - inputs[1], wires[0])

    X, y = MOONS
    model = Classifier(encoding=encoding, n_qubits=1, features="raw").fit(X, y)
    difference = X[:5, 0] - X[:5, 1]
    assert_allclose(model.gram(X[:5]), np.cos((difference[:, None] - difference) / 2) ** 2, atol=1e-12)
    assert model.draw().count("RX") == 2


def test_grid_search_in_processes():
    search = GridSearchCV(
        make_pipeline(Classifier()), {"quantumkernelclassifier__bandwidth": [0.01, 1]}, cv=2, n_jobs=2
    )
    assert search.fit(*MOONS).best_params_ == {"quantumkernelclassifier__bandwidth": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"C": 0}, "`C` must be a finite number above 0"),
        ({"bandwidth": -1}, "`bandwidth` must be"),
        ({"bandwidth": 2, "features": "raw"}, "does not go with"),
        ({"n_landmarks": "all"}, "Unknown `n_landmarks` value"),
        ({"n_landmarks": 0}, "at least 1"),
        ({"kernel": "rbf"}, "Choose from: fidelity, projected"),
        ({"kernel": "projected", "n_qubits": 1}, "needs 2 qubits"),
        ({"class_weight": {0: 0}}, "two or more classes"),
    ],
)
def test_a_bad_setting_is_named_and_leaves_no_model(settings, message):
    model = Classifier().fit(*MOONS).set_params(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(*MOONS)
    with pytest.raises(NotFittedError):
        model.predict(MOONS[0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_landmarks", [None, 20])
def test_fit_predict_gives_the_labels_of_predict_without_more_circuits(kind, n_landmarks):
    X, y = make_blobs(90, centers=4, cluster_std=3, random_state=0)
    X, y = np.vstack([X, X[:9]]), np.array(list("dcba"))[np.append(y, y[:9])]
    model = Classifier(kind, n_landmarks=n_landmarks, random_state=0)
    labels = model.fit_predict(X, y)
    assert model.cost_ == model.training_cost_
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(model.fit_predict(X, y, np.arange(99) % 3), model.predict(X))
    assert_array_equal(model.set_params(shots=20).fit_predict(X, y), model.predict(X))
