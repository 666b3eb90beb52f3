import itertools
import pickle

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import CategoricalNB
from sklearn.utils.estimator_checks import parametrize_with_checks

from qml_classifier import QuantumBayesianNetwork

DIRECT = [("AgeGroup", "Survived"), ("Sex", "Survived"), ("Pclass", "Survived")]
NORM = [("AgeGroup", "Norm"), ("Sex", "Norm"), ("Norm", "Survived"), ("Pclass", "Survived")]


def assert_close(got, want, atol=1e-9):
    assert_allclose(got, want, rtol=0, atol=atol)


def enumerate_joint(model):
    """Every combination of values, and in the column `p` the product of its table entries."""
    levels = {node: model.table(node).columns for node in model.parents_}
    lines = []
    for positions in itertools.product(*(range(len(values)) for values in levels.values())):
        at = dict(zip(levels, positions, strict=True))
        entries = [model.tables_[n][*(at[p] for p in model.parents_[n]), at[n]] for n in at]
        lines.append({node: levels[node][at[node]] for node in at} | {"p": np.prod(entries)})
    return pd.DataFrame(lines)


def matching(joint, evidence):
    known = {name: value for name, value in evidence.items() if not pd.isna(value)}
    return joint[(joint[list(known)] == pd.Series(known)).all(axis=1)]


def random_network(seed):
    random = np.random.default_rng(seed)
    names = random.permutation(list("abcde")).tolist()
    pairs = itertools.combinations(range(5), 2)
    edges = [(names[i], names[j]) for i, j in pairs if j == i + 1 or random.random() < 0.3]
    rows = pd.DataFrame(
        {name: random.integers(size, size=150) for name, size in zip(names, (2, 3, 5, 2, 3), strict=True)}
    )
    return random.permutation(edges).tolist(), rows, random


@parametrize_with_checks([QuantumBayesianNetwork([("y", 0)])])
def test_scikit_learn_contract(estimator, check):
    if check.func.__name__ == "check_classifiers_train":  # Its accuracy takes both of its columns.
        estimator = QuantumBayesianNetwork([("y", 0), ("y", 1)])
    check(estimator)


@pytest.mark.parametrize("seed", range(3))
def test_queries_match_enumeration(seed):
    edges, rows, _ = random_network(seed)
    model = QuantumBayesianNetwork(edges, target="c").fit(rows)
    joint = enumerate_joint(model)
    for wanted, evidence in [(["a"], {}), (["e", "b"], {"c": 1}), (["c"], {"a": 0, "e": 1, "d": None})]:
        want = matching(joint, evidence).groupby(wanted).p.sum()
        pd.testing.assert_series_equal(
            model.query(wanted, evidence), want / want.sum(), check_names=False, rtol=1e-9
        )
    gappy = rows[:12].drop(columns="c").mask(np.random.default_rng(0).random((12, 4)) < 0.4)
    want = np.array([matching(joint, row).groupby("c").p.sum() for _, row in gappy.iterrows()])
    assert_close(model.predict_proba(gappy), want / want.sum(axis=1, keepdims=True))
    assert all(layer.explain().startswith("Traced") for layer in model._run._layers.values())


def test_qnode_gives_the_joint_distribution_on_plain_pennylane(titanic):
    model = QuantumBayesianNetwork(DIRECT, backend="default.qubit").fit(*titanic)
    assert model.wires_ == {"AgeGroup": [0], "Sex": [1], "Pclass": [2, 3], "Survived": [4]}
    assert_close(model.qnode()().reshape(2, 2, 4, 2)[:, :, :3].ravel(), enumerate_joint(model).p)
    assert model.set_params(shots=7).qnode(qml.sample)().shape == (7, 5)
    assert "Pclass: [2, 3]" in model.draw()


def test_complete_rows_give_frequencies(titanic):
    X, y = titanic
    model = QuantumBayesianNetwork([("Pclass", "Sex"), *DIRECT[1:]], alpha=0).fit(X, y)
    assert_close(model.query("Survived")[1], 342 / 891)
    assert_close(model.query("Survived", {"Pclass": 2})[1], 87 / 184)
    assert_close(model.query("Sex", {"Survived": 1})["female"], 233 / 342)
    assert_close(model.table("Survived").loc[("female", 2), 1], 70 / 76)
    assert model.n_iter_ == 1


def test_a_star_on_an_array_is_naive_bayes():
    random = np.random.default_rng(0)
    X, y = random.integers(3, size=(90, 4)), np.array(["cat", "dog", "eel"] * 30)
    model = QuantumBayesianNetwork([("label", column) for column in range(4)]).fit(X, y)
    assert_close(
        pickle.loads(pickle.dumps(model)).predict_proba(X), CategoricalNB().fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("hidden", [None, {"c": 3}])
def test_the_log_likelihood_never_falls(hidden):
    edges, rows, random = random_network(0)
    rows = rows.mask(random.random(rows.shape) < 0.3).drop(columns=list(hidden or ()))
    rows.iloc[0] = np.nan
    model = QuantumBayesianNetwork(edges, hidden=hidden, alpha=0, n_init=2, tol=1e-4, random_state=0).fit(
        rows
    )
    history = np.array([step["log_likelihood"] for step in model.history_])
    assert len(history) > 5
    assert (np.diff(history) > -1e-9).all()
    joint = enumerate_joint(model)
    enumerated = sum(np.log(matching(joint, row).p.sum()) for _, row in rows.iterrows())
    assert history[-1] <= enumerated < history[-1] + 2e-4 * len(rows)


def test_missing_values_reach_the_closed_form():
    """With only the child missing, P(a) uses every row, and P(b | a) the complete ones."""
    a, b = [0, 0, 0, 0, 1, 1, 1, 1, 1, 1], [0, 0, 1, None, 1, 1, 1, 0, None, None]
    rows = pd.DataFrame({"a": a, "b": b})
    model = QuantumBayesianNetwork([("b", "a")], alpha=0, tol=1e-15).fit(rows)
    assert_close(model.query(["a", "b"]), [0.4 * 2 / 3, 0.4 / 3, 0.6 / 4, 0.6 * 3 / 4], atol=1e-6)


def test_a_hidden_cause_is_recovered():
    random = np.random.default_rng(0)
    cause = random.random((5000, 1)) < 0.3
    rows = pd.DataFrame(cause ^ (random.random((5000, 3)) < 0.1), columns=list("abc"))
    model = QuantumBayesianNetwork([("h", name) for name in rows], hidden={"h": 2}, random_state=0).fit(rows)
    assert_close(sorted(model.query("h")), [0.3, 0.7], atol=0.03)
    assert_close(sorted(model.table("a")[True]), [0.1, 0.9], atol=0.03)


def test_a_hidden_node_on_titanic(titanic):
    model = QuantumBayesianNetwork(NORM, hidden={"Norm": 2}, random_state=0).fit(*titanic)
    assert model.score(*titanic) > 0.78
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.set_params(max_iter=2).fit(*titanic)


def test_numbers_are_cut_at_quantiles():
    rows = pd.DataFrame({"age": np.arange(100) + 0.5, "old": np.arange(100) >= 75})
    model = QuantumBayesianNetwork([("age", "old")], alpha=0, target="old").fit(rows)
    assert_close(model.query("age"), [0.25] * 4)
    assert model.predict(pd.DataFrame({"age": [-1e9, 74.5, 75, 1e9]})).tolist() == [False, False, True, True]


def test_shots_repeat_until_rare_evidence_is_matched(titanic):
    X, model = titanic[0], QuantumBayesianNetwork(DIRECT, random_state=0).fit(*titanic)
    exact = model.predict_proba(X)
    sampled = model.set_params(shots=2000).predict_proba(X)
    assert 0 < np.abs(sampled - exact).max() < 0.12
    assert model.cost_.shots == 2000 * (model.cost_.executions - 1) > 2000
    assert_array_equal(model.predict_proba(X), sampled)


def test_evidence_too_rare_for_the_shots():
    rows = pd.DataFrame({"a": [0, 1, 2], "b": [0, 1, 1]})
    model = QuantumBayesianNetwork([("a", "b")], alpha=1e-9, shots=1000, random_state=0)
    model.fit(rows, sample_weight=[1, 1e-4, 1e-12])
    with pytest.warns(UserWarning, match=r"matched only \d+ of 256,000 shots"):
        model.query("b", {"a": 1})
    with pytest.raises(ValueError, match="matched none of 256,000 shots"):
        model.query("b", {"a": 2})
    assert_close(model.set_params(shots=None).query("b", {"a": 2}), [1 / 2.001, 1.001 / 2.001])


def test_a_large_network_answers_what_fits():
    rows = np.random.default_rng(0).integers(2, size=(50, 40))
    model = QuantumBayesianNetwork([(i, i + 1) for i in range(39)], alpha=0).fit(rows)
    assert_close(model.query(3)[1], rows[:, 3].mean())
    with pytest.raises(ValueError, match="needs 40 qubits, but the limit is 24"):
        model.query(39)
    assert "\n39: " in model.draw()
    with pytest.raises(ValueError, match="spans 40 qubits, but the limit is 12"):
        model.set_params(edges=[(i, 39) for i in range(39)]).fit(rows)


def test_a_network_too_wide_to_predict_is_not_fitted():
    rows = np.random.default_rng(0).integers(2, size=(50, 24))
    model = QuantumBayesianNetwork([("y", column) for column in range(24)])
    with pytest.raises(ValueError, match="Predicting 'y' needs 25 qubits, but the limit is 24"):
        model.fit(rows, rows[:, 0])
    assert len(model.set_params(edges=model.edges[1:]).fit(rows, rows[:, 0]).wires_) == 24


def test_nodes_may_come_in_any_collection(titanic):
    model = QuantumBayesianNetwork(DIRECT).fit(*titanic)
    assert_close(model.query(titanic[0].columns[:2]), model.query(["Pclass", "Sex"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": []}, "must list"),
        ({"edges": ("Sex", "Survived")}, "but holds 'Sex'"),
        ({"edges": [*DIRECT, ("Survived", "Sex")]}, "cycle"),
        ({"edges": [("sex", "Survived")]}, "Did you mean 'Sex'"),
        ({"edges": NORM}, "in `hidden`"),
        ({"edges": NORM, "hidden": {"norm": 2}}, "Did you mean 'Norm'"),
        ({"edges": NORM, "hidden": {"Norm": 10**12}}, "limit is 12"),
        ({"edges": DIRECT, "hidden": {"Sex": 2}}, "cannot also be a column"),
        ({"edges": [("Sex", "Pclass")]}, "No node is left for `y`"),
    ],
)
def test_refuses_to_fit(settings, message, titanic):
    with pytest.raises(ValueError, match=message):
        QuantumBayesianNetwork(**settings).fit(*titanic)


def test_refuses_queries():
    rows = pd.DataFrame({"a": ["x", "y"], "b": ["x", "y"], "c": ["x", "y"]})
    model = QuantumBayesianNetwork([("a", "b"), ("b", "c")], alpha=0).fit(rows)
    for wanted, evidence, message in [
        ("c", {"a": "x", "b": "y"}, "impossible.*alpha"),
        ("c", {"a": "z"}, r"no value 'z'. It takes \['x', 'y'\]"),
        ("c", {"c": "x"}, "not in the evidence"),
        ("c", "x", "`evidence` must look like"),
        ("d", {}, "Unknown node 'd'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.query(wanted, evidence)
    with pytest.raises(ValueError, match="no node to predict"):
        model.predict(rows)
    with pytest.raises(ValueError, match="continuous"):
        model.set_params(target="c").fit(rows.assign(c=[0.5, 1.7]))
