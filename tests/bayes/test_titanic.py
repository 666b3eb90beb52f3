"""The data set, the baselines, the metrics and the shipped experiments."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_val_score

import qml_classifier as qc
from qml_classifier.analysis.baselines import BASELINES
from qml_classifier.experiment.config import load_config
from qml_classifier.experiment.run import run_experiment


def test_the_built_in_passengers_are_kaggles(titanic, reference_data):
    kaggle = pd.read_csv(reference_data / "titanic" / "train.csv")
    kaggle["AgeGroup"] = pd.cut(kaggle.Age, [0, 8, 200], labels=["child", "adult"])
    ours = titanic[0].assign(Survived=titanic[1])
    assert sorted(ours.to_csv(index=False).split()) == sorted(
        kaggle[ours.columns].to_csv(index=False).split()
    )


def test_metrics_of_cross_validated_naive_bayes(titanic):
    X, y = titanic[0][["Pclass", "Sex"]], titanic[1]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    women = qc.binary_metrics(y, (X.Sex == "female").astype(int))
    want = [233 / 314, 233 / 342, 468 / 549, 468 / 577]
    assert list(women.values()) == pytest.approx([*want, np.mean(want)])
    assert qc.binary_metrics(y, cross_val_predict(qc.QuantumNaiveBayes(), X, y, cv=folds)) == women
    scores = cross_val_score(
        qc.QuantumNaiveBayes(), X, y, cv=folds, scoring=make_scorer(qc.information_level)
    )
    assert scores.mean() == pytest.approx(np.mean(want), abs=0.01)


def test_metrics_take_any_two_labels():
    scores = qc.binary_metrics(["no", "no", "yes"], ["no", "yes", "yes"], pos_label="yes")
    assert scores == {"precision": 0.5, "recall": 1, "specificity": 0.5, "npv": 1, "information_level": 0.75}
    with pytest.raises(ValueError, match="pos_label"):
        qc.binary_metrics(["no", "yes"], ["no", "yes"])
    with pytest.raises(ValueError, match="two classes"):
        qc.binary_metrics([0, 1, 2], [0, 1, 2])


@pytest.mark.parametrize(
    ("name", "share", "level"),
    [("majority", 0, (1 + 549 / 891) / 4), ("random", 0.5, 0.5), ("hypocrite", 342 / 891, 0.5)],
)
def test_blind_baselines(name, share, level, titanic):
    X, y = pd.concat([titanic[0]] * 20), np.tile(titanic[1], 20)
    predicted = BASELINES[name]().fit(X, y).predict(X)
    assert predicted.mean() == pytest.approx(share, abs=0.015)
    assert qc.information_level(y, predicted) == pytest.approx(level, abs=0.015)


@pytest.mark.parametrize("weight", [-1, -0.5, 0.8, 1])
def test_hypocrite_weight(weight):
    model = qc.HypocriteClassifier(weight, random_state=0).fit([[0], [0]], ["died", "lived"])
    assert np.mean(model.predict(np.zeros((10_000, 1))) == "lived") == pytest.approx(
        (1 + weight) / 2, abs=0.015
    )


@pytest.mark.parametrize(
    ("weight", "y", "message"), [(2, [0, 1, 1], "-1 to 1"), (0, [0, 1, 2], "two classes")]
)
def test_hypocrite_refuses(weight, y, message):
    with pytest.raises(ValueError, match=message):
        qc.HypocriteClassifier(weight).fit([[0]] * 3, y)


@pytest.mark.parametrize("name", ["titanic", "titanic_network"])
def test_experiments_run_and_rerun(name, tmp_path):
    run_experiment(load_config(name, ["model.shots=1000"]), tmp_path / "first")
    metrics = json.loads((tmp_path / "first" / "metrics.json").read_text())
    for baseline in "majority", "random", "hypocrite":
        assert (
            metrics["test"]["information_level"]
            > metrics["baselines"][baseline]["test"]["information_level"] + 0.15
        )
    assert qc.load(tmp_path / "first").classes_.tolist() == [0, 1]
    assert (
        run_experiment(load_config(tmp_path / "first"), tmp_path / "again").metrics["test"] == metrics["test"]
    )
