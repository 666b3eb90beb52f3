import pickle

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.utils.estimator_checks import parametrize_with_checks

from qml_classifier import Noise, QuantumNaiveBayes

CLASS_BY_SEX = {
    (1, "female"): 241621 / 272401,
    (1, "male"): 113033 / 290873,
    (2, "female"): 412177 / 511699,
    (2, "male"): 192821 / 767837,
    (3, "female"): 1691347 / 2836363,
    (3, "male"): 791231 / 7406879,
}


def assert_close(got, want, atol=1e-9):
    assert_allclose(got, want, rtol=0, atol=atol)


def random_table(n_features, n_classes, n_rows=400, concentration=30.0):
    """Codes whose distribution depends on the class: the less, the higher the concentration."""
    random = np.random.default_rng(n_features)
    y = random.integers(n_classes, size=n_rows)
    tables = random.dirichlet(np.full(4, concentration), (n_classes, n_features))
    return (random.random((n_rows, n_features, 1)) > tables.cumsum(-1)[y, :, :-1]).sum(-1), y


@parametrize_with_checks([QuantumNaiveBayes()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("source", ["built-in", "kaggle"])
def test_titanic_posteriors(source, titanic, request):
    X, y = titanic
    if source == "kaggle":
        X = pd.read_csv(request.getfixturevalue("reference_data") / "titanic" / "train.csv")
        y = X.pop("Survived")
    model = QuantumNaiveBayes(alpha=0).fit(X[["Pclass", "Sex"]], y)
    want = {(None, None): 342 / 891, (2, None): 87 / 184, (None, "female"): 233 / 314, **CLASS_BY_SEX}
    assert_close(
        model.predict_proba(pd.DataFrame(list(want), columns=["Pclass", "Sex"]))[:, 1], [*want.values()]
    )
    for row, survival in want.items():
        qnode = qml.QNode(model.qnode(row).func, qml.device("default.qubit"))
        outcomes = qnode()
        assert len(outcomes) == 2**3
        assert_close(outcomes[1] / outcomes[:2].sum(), survival)


@pytest.mark.parametrize(
    ("n_features", "n_classes"), [(1, 2), (2, 3), (5, 4), (9, 9), (33, 2), (200, 5), (2000, 5)]
)
def test_categories_match_scikit_learn(n_features, n_classes):
    X, y = random_table(n_features, n_classes)
    rows = np.random.default_rng(0).integers(4, size=(40, n_features))
    want = CategoricalNB(alpha=0.5).fit(X, y).predict_proba(rows)
    assert_close(QuantumNaiveBayes(alpha=0.5).fit(X, y).predict_proba(rows), want)


def test_a_filter_for_each_of_200_features():
    X, y = random_table(200, 2, n_rows=4000, concentration=500)
    model = QuantumNaiveBayes(max_filters=200).fit(X, y)
    assert len(model.qnode(X[0]).device.wires) == 8 + 1 + 1
    assert_close(model.predict_proba(X[:4]), CategoricalNB().fit(X, y).predict_proba(X[:4]))


@pytest.mark.parametrize(("n_features", "n_classes"), [(1, 2), (6, 3), (200, 5)])
def test_numbers_match_scikit_learn(n_features, n_classes):
    random = np.random.default_rng(0)
    y, weight = random.integers(n_classes, size=300), random.random(300)
    X = (random.normal(size=(300, n_features)) + 0.1 * y[:, None]) * random.uniform(0.1, 10, n_features)
    rows = np.vstack([X[:20], 8 * X[:20]])
    assert_close(
        QuantumNaiveBayes().fit(X, y).predict_proba(rows), GaussianNB().fit(X, y).predict_proba(rows)
    )
    ours, theirs = (kind(var_smoothing=1e-20).fit(X, y, weight) for kind in (QuantumNaiveBayes, GaussianNB))
    assert_close(ours.predict_proba(rows), theirs.predict_proba(rows))


def test_mixed_table_with_gaps_matches_one_oracle_for_each_column():
    random = np.random.default_rng(0)
    y = random.choice(["cat", "dog", "eel"], 200)
    codes, numbers = random.integers(2, size=(200, 4)), random.normal(y == "dog")
    gaps = random.random((200, 5)) < 0.2
    X = pd.DataFrame(
        {
            "text": np.array(["None", "x"], dtype=object)[codes[:, 0]],
            "flag": pd.array(codes[:, 1] == 1, "boolean"),
            "code": pd.array(codes[:, 2] * 70, "Int64"),
            "kind": pd.Categorical(codes[:, 3] + 0.5, [0.5, 1.5, 9.5]),
            "size": numbers,
        }
    ).mask(gaps)
    X = X.assign(constant=2.5, same="a", blank=None, void=np.nan)
    logs = np.log(np.unique(y, return_counts=True)[1]) + np.zeros((200, 1))
    for column, seen in zip([*codes.T, numbers], ~gaps.T, strict=True):
        oracle = (GaussianNB if column is numbers else CategoricalNB)().fit(column[seen, None], y[seen])
        logs[seen] += oracle.predict_joint_log_proba(column[seen, None]) - np.log(oracle.class_count_)
    model = QuantumNaiveBayes().fit(X, y)
    assert_close(model.predict_proba(X), softmax(logs, axis=1))
    assert_close(model.predict_proba(X.assign(constant=1e9, extra=1).iloc[:, ::-1]), softmax(logs, axis=1))
    assert_close(model.predict_proba(X.to_numpy()), softmax(logs, axis=1))
    assert_close(model.predict_proba(X.assign(text="new")), model.predict_proba(X.assign(text=pd.NA)))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.classes_[logs.argmax(axis=1)])


@pytest.mark.parametrize(
    ("option", "categories"),
    [("auto", "ac"), ("all", "abc"), (["b"], "bc"), ([], "c"), ({"b": True}, "abc"), ({"a": False}, "c")],
)
def test_choice_of_categories(option, categories):
    X = pd.DataFrame({"a": np.arange(60) % 3, "b": np.arange(60), "c": ["u", "v"] * 30})
    model = QuantumNaiveBayes(categorical=option).fit(X, np.arange(60) // 30)
    assert "".join(each.name for each in model.variables_ if each.levels is not None) == categories


def test_shots_find_the_exact_class_among_200_features():
    X, y = random_table(200, 5, n_rows=1400)
    exact = CategoricalNB().fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    model = QuantumNaiveBayes(shots=1000, random_state=0).fit(X[:1000], y[:1000])
    sampled = model.predict_proba(X[1000:])
    assert (model.cost_.executions, model.cost_.shots) == (400, 400_000)
    assert np.mean(sampled.argmax(axis=1) == exact.argmax(axis=1)) >= 0.95
    assert 0 < np.abs(sampled - exact).max() < 0.2
    assert_array_equal(model.predict_proba(X[1000:]), sampled)
    assert all(model.qnode(row)()[:5].sum() > 0.07 for row in X[1000:1005])


def test_a_prior_that_the_evidence_overturns_moves_into_the_filter():
    model = QuantumNaiveBayes(alpha=0, shots=1000, random_state=0).fit(
        [["a"]] * 999 + [["b"]], [0] * 999 + [1]
    )
    assert_close(qml.set_shots(model.qnode(["b"]), None)(), [0, 0.5, 0.5, 0])
    assert_close(model.predict_proba([["b"]]), [[0, 1]])


def test_rows_that_keep_no_shot_run_again(titanic):
    model = QuantumNaiveBayes(shots=1, random_state=0).fit(*titanic)
    assert_array_equal(np.sort(model.predict_proba(titanic[0])), [[0, 1]] * 891)
    assert model.cost_.shots > 891


def test_explanation(titanic):
    model = QuantumNaiveBayes(alpha=0).fit(*titanic)
    steps = model.explain({"Pclass": 2, "Sex": "female"})
    assert steps.index.tolist() == ["prior", "Pclass", "Sex", "AgeGroup"]
    assert_close(steps["modifier", 1], [1, 87 / 184 * 891 / 342, 233 / 314 * 891 / 342, 1])
    assert_close(steps["posterior", 1], [342 / 891, 87 / 184, *[CLASS_BY_SEX[2, "female"]] * 2])
    assert_close(model.explain(titanic[0].iloc[5])["posterior"].iloc[-1], model.predict_proba(titanic[0])[5])


def test_explanation_through_merged_filters():
    X, y = random_table(70, 3)
    steps = QuantumNaiveBayes(max_filters=4).fit(X, y).explain(X[0])["posterior"].to_numpy()
    for n in 1, 17, 18, 70:
        assert_close(steps[n], CategoricalNB().fit(X[:, :n], y).predict_proba(X[:1, :n])[0])


# Under torch, default.mixed runs SelectPauliRot in single precision.
@pytest.mark.parametrize(
    ("backend", "atol"),
    [("fused", 1e-9), ("default.qubit", 1e-9), (qml.device("default.mixed", wires=4), 1e-6)],
)
def test_other_devices(backend, atol, titanic):
    model, rows = QuantumNaiveBayes().fit(*titanic), titanic[0][:3]
    want = model.predict_proba(rows)
    assert all(layer.explain().startswith("Traced") for layer in model._run._layers.values())
    assert_close(model.set_params(backend=backend).predict_proba(rows), want, atol)


def test_a_density_matrix_is_not_asked_for_a_tiny_acceptance():
    X, y = np.repeat([[0, 0], [1, 1]], [3, 5], axis=0), [0] * 3 + [1] * 5
    model = QuantumNaiveBayes(alpha=1e-7, backend="default.mixed").fit(X, y)
    assert model.qnode([0, 1])()[:2].sum() >= 0.1
    assert_close(
        model.predict_proba([[0, 1]]), CategoricalNB(alpha=1e-7).fit(X, y).predict_proba([[0, 1]]), 1e-6
    )


def test_noise_reaches_predictions_and_the_qnode(titanic):
    model, row = QuantumNaiveBayes().fit(*titanic), titanic[0][:1]
    exact = model.predict_proba(row)
    noisy = model.set_params(backend=Noise(0.01, 0.01)).predict_proba(row)
    kept = model.qnode(row)()[:2]
    assert_close(noisy[0], kept / kept.sum(), 1e-6)
    assert 1e-3 < np.abs(noisy - exact).max() < 0.2


def test_draws_and_samples(titanic):
    model = QuantumNaiveBayes(shots=20, random_state=0).fit(*titanic)
    assert model.draw().count("\n") == 3
    assert model.qnode({"Sex": "male"}, qml.sample)().shape == (20, 4)


def test_zero_likelihoods():
    X = pd.DataFrame({"p": ["a", "b"], "q": ["a", "b"]})
    model = QuantumNaiveBayes(alpha=0).fit(X, [3, 7])
    assert_close(model.predict_proba(X), np.eye(2))
    with pytest.raises(ValueError, match=r"Row 1 has no posterior: its values in \['p', 'q'\].*alpha"):
        model.predict(X.assign(q="a"))


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"alpha": -1}, {}, "`alpha` must be 0 or more"),
        ({"shots": 0}, {}, "`shots` must be"),
        ({"max_filters": 0}, {}, "max_filters"),
        ({"categorical": ["pclass"]}, {}, "Did you mean 'Pclass'"),
        ({"categorical": "Sex"}, {}, "a list of columns"),
        ({}, {"Fare": [1.5] * 890 + ["free"]}, "'Fare' holds both numbers and text, such as 'free'"),
        ({}, {"Fare": np.inf}, "'Fare' has infinity in row 0"),
        ({}, {"Fare": np.arange(891) * 1e200}, "'Fare' overflows"),
        ({}, {"Day": pd.Timestamp("1912-04-15")}, "'Day' holds datetime64 values"),
    ],
)
def test_refuses_to_fit(settings, change, message, titanic):
    with pytest.raises(ValueError, match=message):
        QuantumNaiveBayes(**settings).fit(titanic[0].assign(**change), titanic[1])


def test_refuses_to_predict(titanic):
    X, model = titanic[0], QuantumNaiveBayes().fit(*titanic)
    with pytest.raises(ValueError, match=r"lacks the columns \['Sex'\]"):
        model.predict(X.drop(columns="Sex"))
    with pytest.raises(ValueError, match="'Pclass' held values like 1 in training"):
        model.predict(X.astype({"Pclass": str}))
    with pytest.raises(ValueError, match="Did you mean 'Sex'"):
        model.explain({"sex": "male"})
    with pytest.raises(ValueError, match="Expected one row"):
        model.explain(X)
