"""What a sweep computes, keeps and shows. The workers here run in this process."""

import csv
import json
import platform
import shutil
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split

import qml_classifier as qc
from qml_classifier.data.dataset import Dataset
from qml_classifier.experiment.data_config import NamedData
from qml_classifier.experiment.sweep import jobs
from qml_classifier.experiment.sweep.config import SweepConfig, load_sweep
from qml_classifier.experiment.sweep.run import run_sweep
from tests.sweeps.example import N_TRIALS, results, write_table

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken.folder, tmp_path / "copy")


def test_scores_and_selection_match_scikit_learn(unbroken):
    X, y = qc.load_dataset("iris")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=3)
    models = {n: qc.VariationalClassifier(n_qubits=4, n_measured=n, epochs=2, random_state=3) for n in (1, 2)}
    folds = StratifiedKFold(2, shuffle=True, random_state=3)
    scores = {n: np.mean(cross_val_predict(model, X, y, cv=folds) == y) for n, model in models.items()}
    best = max(scores, key=scores.get)

    trials = unbroken.trials.query("data == 'iris' and model == 'dressed' and error.isna()")
    assert trials[["stage", "param_n_measured", "accuracy"]].to_numpy().tolist() == [
        ["validation", 1, scores[1]],
        ["validation", 2, scores[2]],
        ["test", best, models[best].fit(X, y).score(X_test, y_test)],
    ]


def test_each_study_tests_once_its_best_validated_setting(unbroken):
    for _, trials in unbroken.trials.groupby(["data", "model", "seed"]):
        validation, test = (trials[trials.stage == stage] for stage in ("validation", "test"))
        assert len(test) == 1
        if len(validation):
            assert test.trial.item() == validation.trial[validation.accuracy.idxmax()]
    searched = unbroken.trials.query("model == 'kernel'")
    assert {type(value) for value in searched.param_C} == {float}
    assert set(searched.param_repeats) == {1, 2}


def test_selection_cannot_see_the_test_rows(unbroken, config_file, tmp_path):
    def spoil_test_rows(table):
        test = train_test_split(table.index, test_size=0.25, stratify=table.label, random_state=3)[1]
        table.loc[test, ["a", "b"]] = -100 * table.loc[test, ["a", "b"]]
        return table

    write_table(tmp_path / "table.csv", spoil_test_rows)
    config = load_sweep(config_file, [f"data={{path: {tmp_path / 'table.csv'}, target: label}}"])
    before, after = (
        each.trials.query("data == 'table'").drop(columns="seconds").reset_index(drop=True)
        for each in (unbroken, run_sweep(config, tmp_path / "out"))
    )
    is_test = before.stage == "test"
    pd.testing.assert_frame_equal(before[~is_test], after[~is_test], check_exact=True)
    pd.testing.assert_frame_equal(before.filter(like="param_"), after.filter(like="param_"))
    assert after.accuracy[is_test].sum() < before.accuracy[is_test].sum()


def test_copies_of_a_row_stay_on_one_side_of_a_validation_fold():
    groups = np.repeat(np.arange(40), 3)
    rows = Dataset(groups, groups % 2, np.zeros(120, bool), groups=groups)
    test = set(rows.split(None, 1).X_test)
    for fold in jobs.validation_folds(rows, NamedData(name="iris"), 1, 3):
        assert set(fold.X_train).isdisjoint(fold.X_test)
        assert {*fold.X_train, *fold.X_test} == set(groups) - test


def test_results_do_not_depend_on_the_workers_or_the_order_of_endings(unbroken, config_file, tmp_path):
    run_sweep(load_sweep(config_file), tmp_path, workers=9)
    assert results(tmp_path) == results(unbroken.folder)
    orders = [pd.read_json(f / "journal.jsonl", lines=True).key.tolist() for f in (tmp_path, unbroken.folder)]
    assert orders[0] != orders[1]


def test_a_failed_trial_is_recorded_and_the_rest_go_on(unbroken):
    failed = unbroken.trials[unbroken.trials.error.notna()]
    assert failed.param_n_measured.tolist() == [9, 9]
    assert (unbroken.ran, unbroken.failed) == (N_TRIALS, 2)
    assert unbroken.results.accuracy.notna().all()
    assert "1 trial failed with dressed on iris. ValueError: `n_measured` must be" in unbroken.notes[0]


def test_a_rerun_from_the_folder_does_no_work(unbroken, copy, qmlc):
    result = qmlc("sweep", str(copy), "--json", "--quiet")
    printed = json.loads(result.out)
    assert (result.status, result.err, printed["ran"], printed["reused"]) == (0, "", 0, N_TRIALS)
    assert [row["accuracy"] for row in printed["leaderboard"]] == pytest.approx(
        unbroken.leaderboard.accuracy.tolist()
    )
    assert results(copy) == results(unbroken.folder)


def test_a_torn_line_of_the_journal_is_run_again(unbroken, copy):
    journal = copy / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    assert [run_sweep(load_sweep(copy), copy).ran for _ in range(2)] == [1, 0]
    assert results(copy) == results(unbroken.folder)


@pytest.mark.parametrize(
    ("change", "ran"),
    [("models.dressed.epochs=1", 8), ("data.table.ignore=[c]", N_TRIALS / 2), ("name=other", 0)],
)
def test_a_changed_setting_reruns_what_depends_on_it(copy, change, ran):
    assert run_sweep(load_sweep(copy, [change]), copy).ran == ran


def test_trials_of_changed_data_are_not_reused(qmlc):
    Path("s.yaml").write_text(
        "{seeds: 1, data: {path: t.csv, target: label}, models: naive-bayes, baselines: []}"
    )
    write_table("t.csv")
    assert "1 run" in qmlc("sweep", "s.yaml").err
    assert "0 run" in qmlc("sweep", "s.yaml").err
    write_table("t.csv", lambda table: table.assign(a=table.a.mask(table.index == 5, 9.0)))
    err = qmlc("sweep", "s.yaml").err
    assert "The data of t has changed" in err
    assert "1 run" in err


def test_trials_of_every_earlier_version_are_reused_with_a_note(copy, unbroken, monkeypatch, capsys):
    first_version = platform.python_version()
    monkeypatch.setattr("platform.python_version", lambda: "4.0")
    outcome = run_sweep(load_sweep(copy, ["models.dressed.epochs=1"]), copy, verbose=True)
    assert outcome.ran == 8  # The trials of the changed model.
    assert f"`python` was '{first_version}' and is now '4.0'" in " ".join(capsys.readouterr().err.split())
    monkeypatch.setattr("platform.python_version", lambda: "5.0")
    for expected_count in (outcome.failed, 0):
        outcome = run_sweep(load_sweep(copy), copy)
        assert outcome.ran == expected_count
        for version in (first_version, "4.0"):
            assert sum(f"other versions (python {version})" in note for note in outcome.notes) == 1
            assert f"other versions (python {version})" in (copy / "leaderboard.html").read_text()
    monkeypatch.setattr("platform.python_version", lambda: first_version)
    outcome = run_sweep(load_sweep(copy / "config.previous.yaml"), copy)
    assert (outcome.ran, outcome.notes) == (0, unbroken.notes)


def test_a_trial_that_failed_with_earlier_versions_runs_again(tmp_path, monkeypatch):
    def raise_error(*_):
        raise ValueError("unsupported version")

    config = SweepConfig.model_validate(
        {"name": "iris", "seeds": 1, "data": "iris", "models": "naive-bayes", "baselines": []}
    )
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_scores", raise_error)
        assert run_sweep(config, tmp_path).failed == 1
    assert run_sweep(config, tmp_path).failed == 1
    monkeypatch.setattr("platform.python_version", lambda: "4.0")
    outcome = run_sweep(config, tmp_path)
    assert (outcome.ran, outcome.failed, outcome.notes) == (1, 0, [])


def test_results_of_an_earlier_config_do_not_outlive_it(copy, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(jobs, "_scores", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_sweep(load_sweep(copy, ["seeds=[4]"]), copy)
    left = {path.name for path in copy.rglob("*") if path.is_file()} - {".lock"}
    assert left == {"config.yaml", "config.previous.yaml", "provenance.json", "journal.jsonl"}
    assert run_sweep(load_sweep(copy / "config.previous.yaml"), copy).ran == 0


def test_an_edit_of_the_folders_own_config_removes_its_old_winners(copy):
    (copy / "config.yaml").write_text(load_sweep(copy, ["data=[iris]"]).as_yaml())
    assert run_sweep(load_sweep(copy), copy).ran == 0
    assert {path.parent.name for path in copy.glob("winners/*/*")} == {"iris"}


def test_lack_of_memory_is_tried_again_and_a_sweep_with_no_result_fails(qmlc, monkeypatch):
    def run_out(*_):
        raise MemoryError("too wide")

    Path("s.yaml").write_text("{seeds: 1, data: iris, models: {name: fidelity-kernel, search: {C: [1, 2]}}}")
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_scores", run_out)
        result = qmlc("sweep", "s.yaml", "--set=baselines=[majority]")
    assert result.status == 1
    assert "MemoryError: too wide" in result.out
    assert "failed" in Path("runs/s/leaderboard.html").read_text()
    assert "4 run, 0 reused, 0 of them failed" in qmlc("sweep", "s.yaml", "--set=baselines=[majority]").err


def test_a_winner_runs_to_the_same_score(unbroken, qmlc):
    (winner,) = unbroken.results.query("data == 'table' and model == 'dressed'").itertuples()
    metrics = json.loads(qmlc("run", str(unbroken.folder / winner.config), "--json").out)
    assert metrics["test"]["accuracy"] == winner.accuracy
    assert metrics["test"]["balanced_accuracy"] == winner.balanced_accuracy
    leader = unbroken.leaderboard.query("data == 'table' and model == 'dressed'")
    assert leader[["low", "high"]].to_numpy()[0] == pytest.approx(metrics["test"]["interval"])
    ours = unbroken.comparisons.query("data == 'table' and model == 'dressed' and other == 'majority'").iloc[
        0
    ]
    for key in "difference", "p_value":
        assert ours[key] == pytest.approx(metrics["baselines"]["majority"]["comparison"][key])


def test_users_text_stays_text(qmlc):
    label = "=1+1&amp;$_{$[red]"
    model = {"name": "fidelity-kernel", "search": {"class_weight": ["@<img src=x>", None]}}
    config = {"seeds": 2, "data": {label: "iris"}, "models": {"+m": model}, "baselines": ["majority"]}
    Path("s.yaml").write_text(json.dumps(config))
    assert label in qmlc("sweep", "s.yaml").out
    page = Path("runs/s/leaderboard.html").read_text()
    assert "=1+1&amp;amp;$_{$[red]" in page
    assert "@&lt;img src=x&gt;" in page
    assert "<img src=x" not in page
    for path in Path("runs/s").glob("*.csv"):
        cells = {cell for row in csv.reader(path.read_text().splitlines()) for cell in row}
        assert {f"'{label}", "'+m"} <= cells
        assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_a_folder_that_is_in_use_or_not_a_sweeps_is_left_alone(unbroken, copy, qmlc):
    with filelock.FileLock(copy / ".lock"):
        assert "Another sweep is writing" in qmlc("sweep", str(copy), "--set=seeds=1").err
    assert results(copy) == results(unbroken.folder)
    Path("mine").mkdir()
    Path("mine/results.csv").write_text("mine")
    assert "neither empty nor a sweep's folder" in qmlc("sweep", str(copy), "--out=mine").err
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]
