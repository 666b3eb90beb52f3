import io
import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.pipeline import Pipeline

import qml_classifier as qc
from qml_classifier._shipped_files import shipped_folder
from qml_classifier.experiment.config import table_config
from qml_classifier.experiment.interrupt import Interrupt
from qml_classifier.experiment.rows import load_rows
from qml_classifier.models.registry import MODELS
from tests.tables.conftest import customers, refusal

pytestmark = pytest.mark.usefixtures("no_report")
TABLE = customers()


def cross_validated(qmlc, path, target):
    result = qmlc("train", str(path), "--target", target, "--cv", "5", "--json", "--set", "baselines=[]")
    return json.loads(result.out)["test"]


def test_penguins(qmlc):
    test = cross_validated(qmlc, shipped_folder("datasets") / "penguins.csv", "species")
    assert test["rows"] == len(qc.load_dataset("penguins")[1]) == 344
    assert test["accuracy"] >= 0.98


@pytest.mark.parametrize(
    ("file", "target", "least"),
    [
        ("titanic/train.csv", "Survived", 0.80),
        ("tables/german-credit.csv", "default", 0.74),
        ("tables/winequality-red.csv", "quality", 0.58),
    ],
)
def test_real_tables_train_as_they_are(qmlc, reference_data, file, target, least):
    assert cross_validated(qmlc, reference_data / file, target)["accuracy"] >= least
    if target == "Survived":
        predicted = qmlc("predict", "runs/train", str(reference_data / "titanic/test.csv")).out
        assert pd.read_csv(io.StringIO(predicted)).PassengerId.tolist() == list(range(892, 892 + 418))


@pytest.mark.parametrize("name", [name for name in MODELS if name != "bayesian-network"])
def test_every_preset_trains_predicts_and_is_inspected(qmlc, name):
    TABLE.to_csv("t.csv", index=False)
    brief = ["--set", "model.epochs=1"] * ("epochs" in MODELS[name]().get_params())
    assert (
        qmlc("train", "t.csv", "--target", "churn", "--model", name, "--set", "baselines=[]", *brief).status
        == 0
    )
    predicted = pd.read_json(io.StringIO(qmlc("predict", "runs/t", "t.csv", "--json").out))
    assert predicted.prediction.tolist() == qc.load("runs/t").predict(TABLE).tolist()
    described = json.loads(qmlc("inspect", "runs/t/model.qmlc", "--json").out)
    assert (described["target"], described["classes"]) == ("churn", ["no", "yes"])
    assert described["columns"]["id"] == "left out: an identifier"


def test_the_run_folder_reruns_and_is_not_overwritten(qmlc, train):
    first = train(TABLE, "--out", "run", "--seed", "3", "--ignore", "city", "--cv", "2").metrics
    assert {path.name for path in Path("run").iterdir()} >= {"config.yaml", "model.qmlc", "report.html"}
    assert (first["train"]["rows"], first["test"]["rows"], first["cv"]["folds"]) == (40, 40, 2)
    assert json.loads(qmlc("run", "run", "--json", "--out", "again").out)["test"] == first["test"]
    assert Path("again/model.qmlc").read_bytes() == Path("run/model.qmlc").read_bytes()
    assert "already exists" in refusal(train(TABLE, "--out", "run"))


def test_nothing_is_learnt_from_test_rows(train):
    """With labels that are noise, a leak would show as accuracy. The encoder sees only its share of the rows."""
    table = customers(200).assign(churn=np.random.default_rng(1).choice(["a", "b"], 200))
    assert train(table, "--out", "run").metrics["baselines"]["rbf-svm"]["test"]["accuracy"] < 0.7
    city = qc.load("run")[0].kept()[0]
    assert np.allclose(np.array(city.shares) * 150 % 1, 0)


def test_rows_without_a_label_and_copied_rows_are_reported(train):
    table = pd.concat([TABLE, TABLE], ignore_index=True).drop(columns="id")
    metrics = train(table.assign(churn=table.churn.mask(table.index < 3))).metrics
    assert metrics["train"]["rows"] + metrics["test"]["rows"] == 77
    assert "no label: 3 of 80" in metrics["notes"][0]
    assert "37 of 77 rows repeat" in metrics["notes"][1]


def test_copies_of_a_row_stay_on_one_side(tmp_path):
    pd.concat([TABLE] * 3).to_csv(tmp_path / "t.csv", index=False)
    rows = load_rows(table_config({"path": tmp_path / "t.csv", "target": "churn"}).data, [])
    folds = rows.folds(4)
    assert sorted(pd.concat([fold.X_test.id for fold in folds])) == sorted(rows.X.id)
    for split in rows.split(), *folds:
        assert len(split.y_test) == 30
        assert set(split.X_train.id).isdisjoint(split.X_test.id)


@pytest.mark.parametrize(
    ("table", "target", "options", "message"),
    [
        (TABLE, "spend", (), "looks continuous"),
        (customers(400), "age", (), "looks continuous"),
        (TABLE.assign(churn="yes"), "churn", (), "one class"),
        (TABLE.assign(churn=None), "churn", (), "is empty"),
        (
            TABLE.assign(churn=["yess", *TABLE.churn[1:]]),
            "churn",
            (),
            "line 2, the column 'churn' has 'yess'",
        ),
        (TABLE, "chrun", (), "Did you mean 'churn'"),
        (TABLE, "churn", ("--model", "reupload"), "Did you mean 'reuploading'"),
        (TABLE, "churn", ("--cv", "1"), "cv"),
        (TABLE, "churn", ("--cv", "39"), "39 folds"),
        (TABLE, "churn", ("--relabel", "yes"), "OLD=NEW"),
        ("absent.csv", "churn", (), "There is no file"),
    ],
)
def test_train_refuses(train, table, target, options, message):
    assert message in refusal(train(table, *options, target=target))
    assert not list(Path().glob("runs/*"))


def test_many_numbered_classes_need_the_users_word(train):
    table = customers(100).assign(churn=np.arange(100) % 25)
    assert "--categorical churn" in refusal(train(table))
    assert train(table, "--categorical", "churn").metrics["test"]["labels"] == list(range(25))


def test_predict(qmlc, train):
    train(TABLE, "--out", "run", "--missing", "-999")
    new = TABLE[:3].assign(id=["007", "=1+1", "-4"], plan="platinum", age=[-999, None, 30], notes=[1, 2, "x"])
    new.drop(columns="churn").iloc[:, ::-1].to_csv("new.csv", index=False)
    result = qmlc("predict", "run", "new.csv", "--out", "out.csv")
    out = pd.read_csv("out.csv", dtype={"id": str})
    assert out.id.tolist() == ["007", "'=1+1", "-4"]
    expected = qc.load("run").predict_proba(new.assign(age=[None, None, 30]))
    np.testing.assert_allclose(out[["probability_no", "probability_yes"]], expected, atol=1e-6)
    assert "'platinum', are in 3 of 3 rows" in result.err
    assert qmlc("predict", "run", "new.csv", "--id", "notes").out.startswith("notes,prediction,")
    assert "already exists" in refusal(qmlc("predict", "run", "new.csv", "--out", "new.csv"))
    new.drop(columns="spend").to_csv("new.csv", index=False)
    assert "'spend'" in refusal(qmlc("predict", "run", "new.csv", "--out", "other.csv"))
    assert not Path("other.csv").exists()


def test_blocks_join_up(qmlc, train, monkeypatch):
    train(TABLE, "--out", "run")
    whole = [qmlc("predict", "run", "table.csv", *form).out for form in ([], ["--json"])]
    monkeypatch.setattr("qml_classifier.experiment.prediction._CELLS_PER_BLOCK", 16 * 7)
    assert qmlc("predict", "run", "table.csv").out == whole[0]
    assert len(json.loads(qmlc("predict", "run", "table.csv", "--json").out)) == 40


def test_evaluate(qmlc, train):
    train(TABLE, "--out", "run")
    right = qc.load("run").predict(TABLE) == TABLE.churn
    TABLE.assign(churn=TABLE.churn.str.upper()).to_csv("new.csv", index=False)
    assert json.loads(qmlc("evaluate", "run", "new.csv", "--json").out)["accuracy"] == right.mean()
    assert f"Accuracy {right.mean():.1%}" in qmlc("evaluate", "run", "new.csv").out
    TABLE.assign(churn=["maybe", None, *TABLE.churn[2:]]).to_csv("new.csv", index=False)
    assert "--relabel maybe=maybe" in refusal(qmlc("evaluate", "run", "new.csv"))
    result = qmlc("evaluate", "run", "new.csv", "--json", "--relabel", "maybe=maybe")
    assert json.loads(result.out)["accuracy"] == right[2:].sum() / 39
    assert "no label: 1 of 40" in result.err


def test_a_model_of_an_array_takes_columns_by_position(qmlc):
    qmlc("run", "half_moons", "--out", "run", "--set", "model.epochs=2")
    X, y = qc.load_dataset("half-moons")
    pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "y": y}).to_csv("t.csv", index=False)
    assert "--target" in refusal(qmlc("evaluate", "run", "t.csv"))
    scores = json.loads(qmlc("evaluate", "run", "t.csv", "--target", "y", "--json").out)
    assert scores["accuracy"] == qc.load("run").score(X, y)
    assert "takes 2 unnamed features" in refusal(qmlc("predict", "run", "t.csv"))


@pytest.mark.parametrize(
    ("options", "epoch", "tested"), [((), 3, 10), (("--cv", "4"), 3, 10), (("--cv", "4"), 12, 20)]
)
def test_ctrl_c_keeps_a_model(train, monkeypatch, options, epoch, tested):
    epochs, usual = iter(range(1, 100)), Interrupt.on_epoch_end

    def pressing(self, run):
        if next(epochs) == epoch:
            signal.raise_signal(signal.SIGINT)
        usual(self, run)

    monkeypatch.setattr(Interrupt, "on_epoch_end", pressing)
    result = train(TABLE, "--out", "run", "--set", "model.epochs=5", *options)
    assert (result.status, result.metrics["interrupted"], result.metrics["test"]["rows"]) == (
        130,
        True,
        tested,
    )
    assert len(qc.load("run")[-1].history_) == min(epoch, 5)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_interrupt_goes_back_to_the_best_epoch():
    """At this learning rate, gradient descent on w² multiplies w by -2 in each epoch."""
    model, interrupt = torch.nn.Linear(1, 1, bias=False), Interrupt()
    start = model.weight.item()

    class Press(qc.Callback):
        def on_epoch_end(self, run):
            interrupt.requested = len(run.history) == 3

    options = qc.TrainingOptions(optimizer="sgd", learning_rate=1.5, schedule="constant", epochs=9)
    qc.train(
        model,
        torch.nn.MSELoss(),
        torch.ones(1, 1),
        torch.zeros(1, 1),
        options,
        callbacks=[Press(), interrupt],
    )
    assert model.weight.item() == pytest.approx(-2 * start)


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_network_without_a_target_has_no_label_to_give(qmlc, command):
    table = pd.DataFrame({"rain": list("ynyn"), "wet": list("ynyy")})
    table.to_csv("rows.csv", index=False)
    qc.save(qc.QuantumBayesianNetwork([("rain", "wet")]).fit(table), "network.qmlc")
    assert "fitted without a target" in refusal(qmlc(command, "network.qmlc", "rows.csv"))


def test_a_nested_pipeline_is_read_as_a_flat_one(qmlc):
    X, y = qc.load_dataset("penguins")
    X.to_csv("rows.csv", index=False)
    flat = qc.make_classifier("dressed", epochs=1, random_state=0).fit(X, y)
    qc.save(flat, "flat.qmlc")
    qc.save(Pipeline([("none", "passthrough"), ("inner", flat)]), "nested.qmlc")
    for command, *rest in (["inspect"], ["predict", "rows.csv"]):
        result = qmlc(command, "nested.qmlc", *rest, "--json")
        assert (result.status, result.out) == (0, qmlc(command, "flat.qmlc", *rest, "--json").out)
