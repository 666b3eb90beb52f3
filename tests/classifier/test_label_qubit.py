import math
import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch.testing import assert_close

import qml_classifier as qc

X, Y = qc.load_dataset("angle-threshold")


def bare(**settings):
    return qc.LabelQubitClassifier(learn_boundary=False, initial_theta=2.5, random_state=0, **settings)


def learner(**settings):
    return qc.LabelQubitClassifier(random_state=0, **settings)


@parametrize_with_checks(
    [qc.LabelQubitClassifier(epochs=8, learning_rate=0.1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Its 30 features are beyond the limit."
    },
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_sample_weights_equal_repeated_rows():
    random = np.random.default_rng(0)
    rows, labels, counts = random.random((15, 3)), np.arange(15) % 3, random.integers(0, 4, 15)
    weighted = learner(epochs=8).fit(rows, labels, sample_weight=counts)
    repeated = learner(epochs=8).fit(rows.repeat(counts, axis=0), labels.repeat(counts))
    assert_allclose(weighted.predict_proba(rows), repeated.predict_proba(rows), rtol=1e-7)


def test_the_state():
    @qml.qnode(qml.device("default.qubit", wires=2))
    def state():
        qc.apply_label_qubit(np.array([math.pi / 2]), math.pi / 4)
        return qml.state()

    assert_allclose(state(), [0.653281, 0.270598, -0.270598, 0.653281], atol=1e-6)


@pytest.mark.parametrize("diff_method", ["adjoint", "parameter-shift"])
def test_closed_form_and_gradient(diff_method):
    x, model = torch.tensor(X), qc.LabelQubitModel(theta=0.7, diff_method=diff_method)
    p = model(x)
    p[:50].sum().backward()
    assert_close(p, (1 - x[:, 0].cos() * math.cos(0.7)) / 2)
    assert_close(model.theta.grad, x[:50].cos().sum() * math.sin(0.7) / 2)


def test_closed_form_with_several_features():
    x, model = math.pi * torch.rand(5, 3, dtype=torch.float64), qc.LabelQubitModel(3, 0.4)
    torch.nn.init.normal_(model.couplings)
    factors = (x / 2).cos() ** 2 + (1j * model.couplings).exp() * (x / 2).sin() ** 2
    assert_close(model(x), (1 - ((1j * model.theta).exp() * factors.prod(1)).real) / 2)


@pytest.mark.parametrize("backend", ["lightning.qubit", "fused", "default.mixed"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_does_not_flip_the_tie(backend, dtype):
    estimator, tie = bare(epochs=1).fit(X, Y).set_params(backend=backend), np.full((1, 1), math.pi / 2, dtype)
    (model,) = estimator.circuits_
    for theta in np.linspace(-3.5, 3.5, 15):
        torch.nn.init.constant_(model.theta, theta)
        assert (model(tie).item(), model.predict(tie).item(), estimator.predict(tie).item()) == (0.5, 0, 0)
        assert estimator.predict_proba(tie).tolist() == [[0.5, 0.5]]
    torch.nn.init.constant_(model.theta, 0.3)
    assert estimator.predict(tie + dtype(1e-5)) == 1


@pytest.mark.parametrize("shots", [None, 1000])
@pytest.mark.parametrize("optimizer", ["sgd", "cobyla", "spsa", "qng", "lbfgs"])
def test_each_optimizer_learns_the_toy_task_from_2_5(optimizer, shots):
    assert not (qc.LabelQubitModel(theta=2.5).predict(X).numpy() == Y).any()
    model = bare(optimizer=optimizer, diff_method="parameter-shift", shots=shots).fit(X, Y)
    assert [name for name, _ in model.module_.named_parameters()] == ["circuits.0.theta"]
    assert math.cos(model.theta_[0]) > 0.98  # The loss is least at 0.
    assert model.score(X, Y) >= 0.97
    assert model.set_params(shots=None).score(X, Y) == 1
    assert_allclose(
        model.predict_proba(X)[:, 1], (1 - np.cos(X[:, 0]) * np.cos(model.theta_)) / 2, atol=1e-12
    )


@pytest.mark.parametrize(("boundary", "labels"), [(0.4, ["low", "high"]), (2.2, [3, 7])])
def test_it_learns_where_the_boundary_is_and_does_not_wrap(boundary, labels):
    y = np.array(labels)[(X[:, 0] > boundary).astype(int)]
    model = learner().fit(1000 + 40 * X, y)
    assert_array_equal(model.predict(1000 + 40 * X), y, strict=True)
    far = np.logspace(2.1, 30, 200)[:, None]
    assert (set(model.predict(1000 - far)), set(model.predict(1000 + far))) == ({labels[0]}, {labels[1]})


def test_bare_angles_do_not_wrap():
    model, far = qc.LabelQubitModel(), torch.linspace(2, 50, 100)[:, None]
    assert model.predict(far).all()
    assert not model.predict(-far).any()


@pytest.mark.parametrize("rule", [lambda x: x @ [1, -2, 0.5] > 0.5, lambda x: x[:, 0] * x[:, 1] > 0])
def test_several_features(rule):
    train, test = np.random.default_rng(0).normal(size=(2, 200, 3))
    model = learner(restarts=3).fit(train, rule(train))
    assert model.n_qubits_ == 4
    assert model.score(test, rule(test)) >= 0.93


def test_three_classes_along_one_feature_survive_pickle():
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0], [1, 2])]
    model = learner().fit(X, y)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.cost_ == model.cost_
    assert model.score(X, y) >= 0.98
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: learner().fit(np.tile(X, 17), Y), "limit is 16 features"),
        (lambda: bare().fit(10 * X, Y), r"angles in \[0, π\]"),
        (lambda: learner(initial_theta=math.nan).fit(X, Y), "initial_theta"),
        (lambda: qc.LabelQubitModel()(X[:, 0]), r"shape \(\.\.\., 1\)"),
        (lambda: qc.LabelQubitModel()([[math.nan]]), "nan"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
