import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import qml_classifier as qc
from qml_classifier.analysis.metrics import classification_metrics
from qml_classifier.data.named import open_dataset
from qml_classifier.experiment.config import load_config

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
BRIEF = ("--set", "model.epochs=2")


def test_the_demo_shows_circuit_progress_and_baselines(qmlc):
    result = qmlc("run", "wine")
    assert result.status == 0
    assert all(part in result.out for part in ("RY", "<Z>", "Test accuracy", "logistic-regression"))
    assert "loss" in result.err
    assert json.loads(Path("runs/wine/metrics.json").read_text())["test"]["accuracy"] >= 0.93


def test_half_moons(qmlc):
    assert json.loads(qmlc("run", "half-moons", "--json").out)["test"]["accuracy"] >= 0.85


def test_mnist_3v5_reaches_98_percent(qmlc, reference_data):
    arguments = ("--set", f"data.path={reference_data / 'mnist.npz'}", "--set", "baselines=[]")
    arguments += ("--set", "model.backend=fused")  # The default back end takes minutes on one slow core.
    test = json.loads(qmlc("run", "mnist_3v5", "--json", *arguments).out)["test"]
    assert test["rows"] == 1010 + 892
    assert test["accuracy"] >= 0.98


def test_a_run_folder_reruns_to_the_same_weights(qmlc):
    first = qmlc("run", "half_moons", "--json", "--set", "seed=3", *BRIEF)
    folder = Path("runs/half_moons")
    assert json.loads(first.out) == json.loads((folder / "metrics.json").read_text())
    assert pd.read_csv(folder / "history.csv").epoch.tolist() == [1, 2] * 4
    assert qmlc("run", str(folder / "config.yaml"), "--quiet").err == ""
    assert (folder / "model.qmlc").read_bytes() == Path("runs/half_moons-2/model.qmlc").read_bytes()
    # The file takes the data set's own rows, so it holds the feature map too.
    split = open_dataset("half-moons").split(None, 3)
    assert qc.load(folder).score(split.X_test, split.y_test) == json.loads(first.out)["test"]["accuracy"]


def test_a_folder_is_never_overwritten_and_a_failed_run_leaves_none(qmlc):
    assert qmlc("run", "wine", "--out", "mine", "--set", "model.epochs=0").status == 1
    assert not Path("mine").exists()
    assert qmlc("run", "wine", "--out", "mine", *BRIEF).status == 0
    before = {path: path.read_bytes() for path in Path("mine").iterdir()}
    assert "already exists" in qmlc("run", "wine", "--out", "mine").err
    assert before == {path: path.read_bytes() for path in Path("mine").iterdir()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: wine\nmodle: {}", "Did you mean 'model'"),
        ("data: {nmae: wine}", "in `data`: Unknown key 'nmae'. Did you mean 'name'"),
        ("data: wine\nmodel: {learning_rat: 1}", "Did you mean 'learning_rate'"),
        ("data: wine\nmodel: circuit_centric", "Did you mean 'circuit-centric'"),
        ("data: wine\nmodel: {epochs: many}", "`epochs` must be a whole number"),
        ("data: wine\nmodel: {random_state: 1}", "`seed`"),
        ("data: wine\nbaselines: [rbf]", "Unknown baseline"),
        ("data: {name: wine, test_fraction: 25}", "less than 1"),
        ("data: {name: wine, feature_maps: [split_fanout]}", "needs `constants`"),
        ("data: {name: mnist, path: absent.npz}", "no file or folder"),
        ("data: wine\nseed: 1\nseed: 2", "line 3: the key 'seed' appears twice"),
        ("data:\n\tname: wine", "not tabs"),
        ("data: wine\nname: ../up", "name of a folder"),
        ("data: '[/bold] :smile:'", "'[/bold] :smile:'"),
        ("data: !!python/name:os.getcwd ''", "line 1"),
        ("data: wine\nevaluate: {shots: 10}", "a name and its settings"),
        ("data: wine\nevaluate: {a: {}}", "Give `shots`"),
        ("data: wine\nevaluate: {a: {shot: 10}}", "Did you mean 'shots'"),
        ("seed: 1", "`data` is missing"),
        ("", "`data` section"),
    ],
)
def test_a_bad_config_gets_one_line(qmlc, text, message):
    Path("bad.yaml").write_text(text)
    result = qmlc("run", "bad.yaml")
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["win"], "Did you mean 'wine'"), (["wine", "--set", "seed"], "key=value"), (["no.yaml"], "no config")],
)
def test_bad_arguments(qmlc, arguments, message):
    assert message in qmlc("run", *arguments).err


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.restarts='4'", "`restarts` is the text '4'"),
        ("model.learning_rate='1e-3'", "Remove the quotes"),
        ("model.optimizer_options={momentum: '0.9'}", "`optimizer_options.momentum`"),
        ("model.initial_angles=[1, '2']", "`initial_angles.1`"),
        ("model.refit_bias='false'", "true or false"),
        ("model.restarts=null", "whole number"),
        ("model={name: naive-bayes, alpha: '1'}", "Remove the quotes"),
        ("data.feature_maps=[{name: pad_tail, constants: ['1']}]", "Remove the quotes"),
        ("model={shots: 10, diff_method: adjoint}", "needs the exact state"),
        ("model.backend={depolarising: 0.1}", "Did you mean 'depolarizing'"),
        ("evaluate.a.backend={readout_error: 3}", "probability"),
        ("evaluate.a.backend=default.mxed", "Did you mean 'default.mixed'"),
        ("evaluate.a.shots=0", "at least 1"),
    ],
)
def test_the_reader_itself_refuses_bad_values(override, message):
    with pytest.raises(ValueError, match=message):
        load_config("wine", [override])


def test_windows_files_exponents_overrides_and_relative_paths(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes(b"\xef\xbb\xbfdata: {name: mnist, path: m.npz}\r\nmodel: {learning_rate: 1e-3}\r\n")
    config = load_config(path, ["model.optimizer_options.eps=1E-6", "data.classes=[0, 1]"])
    assert (config.model.learning_rate, config.model.optimizer_options) == (0.001, {"eps": 1e-6})
    assert (config.name, config.data.classes, config.data.path) == ("mine", [0, 1], tmp_path / "m.npz")
    assert load_config(path, ["data.path=a #1.npz"]).data.path == Path.cwd() / "a #1.npz"


def test_metrics():
    truth, predicted = np.array(list("aaab")), np.array(list("aabb"))
    model = SimpleNamespace(classes_=np.array(list("abc")), predict=lambda X: predicted)
    metrics = classification_metrics(model, None, truth)
    assert (metrics["accuracy"], metrics["misses"]) == (0.75, 1)
    assert metrics["confusion"] == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert metrics["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, predicted))


def test_help_imports_nothing_heavy():
    code = "from qml_classifier.cli import main; main(['run', '--help'])"
    result = subprocess.run([sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--set" in result.stdout
    assert "typer" in imported
    assert not imported & {"torch", "pennylane", "sklearn", "numpy"}


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_examples_learn(script):
    assert runpy.run_path(str(script), run_name="__main__")["accuracy"] >= 0.85
