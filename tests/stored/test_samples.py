"""Files that an earlier release wrote open, resume and give the results that it gave."""

import json
import shutil
import warnings
from contextlib import contextmanager

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import qml_classifier as qc
from qml_classifier.engine.availability import find_lightning_error
from qml_classifier.experiment.sweep import run
from qml_classifier.experiment.sweep.config import load_sweep
from tests.stored import cases
from tests.stored.cases import SAMPLE_DIRECTORY
from tests.sweeps.example import InProcess

MODEL_NAMES = [f"train-{name}" for name in cases.PRESET_SETTINGS] + [
    f"save-{name}" for name in cases.SAVED_MODELS
]
PREDICTION_TOLERANCE = 1e-9
TRAINING_TOLERANCE = 1e-6
SHOT_TOLERANCE = 0.25
ROUNDING_WARNING = "The checkpoint .* recorded `x` only after encoding"
RANDOM_TRIAL_COUNT = 10


@contextmanager
def allow_rounding_warning():
    """Whether the encoded rows differ from the stored digest depends on the processor and on LAPACK."""
    with warnings.catch_warnings():
        warnings.filterwarnings("always", ROUNDING_WARNING)
        yield


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_file_gives_the_stored_probabilities(name, expected_results):
    model, rows = qc.load(SAMPLE_DIRECTORY / "models" / f"{name}.qmlc"), cases.read_prediction_rows()
    if name.endswith("-lightning") and find_lightning_error():
        with pytest.raises(ValueError, match="pennylane-lightning has no binary"):
            model.predict_proba(rows)
        cases.reset_parameter(model, "backend")
    if name.endswith("-shots"):
        # A probability that rounds to zero on one back end or processor alone changes all later draws.
        assert_allclose(model.predict_proba(rows), expected_results["models"][name], atol=SHOT_TOLERANCE)
        model, name = cases.reset_parameter(model, "shots"), f"{name}-exact"
    assert model.classes_.tolist() == ["high", "low", "mid"]
    assert_allclose(model.predict_proba(rows), expected_results["models"][name], atol=PREDICTION_TOLERANCE)


@pytest.mark.parametrize("name", [*cases.ESTIMATOR_CHECKPOINTS, "module"])
def test_checkpoint_resumes_to_the_result_of_uninterrupted_training(name, expected_results, tmp_path):
    checkpoint = qc.Checkpoint(shutil.copy(SAMPLE_DIRECTORY / "checkpoints" / f"{name}.pt", tmp_path))
    callbacks = [counter := cases.CountEpochs(), checkpoint]
    with allow_rounding_warning():
        actual = cases.train_module(callbacks) if name == "module" else cases.fit_estimator(name, callbacks)
    assert counter.epoch_count == cases.EPOCH_COUNT - cases.PAUSE_EPOCH
    assert_allclose(actual, expected_results["checkpoints"][name], atol=TRAINING_TOLERANCE)


def test_checkpoint_with_another_encoding_resumes_with_a_warning(expected_results, tmp_path, monkeypatch):
    encode = qc.VariationalClassifier._encode
    monkeypatch.setattr(
        qc.VariationalClassifier, "_encode", lambda *arguments: encode(*arguments) * (1 + 1e-15)
    )
    checkpoint = qc.Checkpoint(shutil.copy(SAMPLE_DIRECTORY / "checkpoints" / "adam.pt", tmp_path))
    with pytest.warns(UserWarning, match=ROUNDING_WARNING):
        actual = cases.fit_estimator("adam", [checkpoint])
    assert_allclose(actual, expected_results["checkpoints"]["adam"], atol=TRAINING_TOLERANCE)


def test_checkpoint_of_other_settings_is_refused(tmp_path):
    checkpoint = qc.Checkpoint(shutil.copy(SAMPLE_DIRECTORY / "checkpoints" / "adam.pt", tmp_path))
    with pytest.raises(ValueError, match="`optimizer` was 'adam' and is now 'adamw'"):
        cases.fit_estimator("adamw", [checkpoint])


@pytest.mark.parametrize("name", cases.RUN_COMMANDS)
def test_finished_run_is_read_and_left_unchanged(name, expected_results, copy_sample, qmlc):
    directory = copy_sample(f"runs/{name}-finished")
    contents = {file.name: file.read_bytes() for file in directory.iterdir()}
    result = qmlc("run", str(directory), "--resume", "--json")
    assert result.status == 0, result.err
    assert json.loads(result.out) == json.loads(contents["metrics.json"])
    assert {file.name: file.read_bytes() for file in directory.iterdir()} == contents
    actual = qc.load(directory).predict_proba(cases.read_prediction_rows(name))
    assert_allclose(actual, expected_results["runs"][name], atol=PREDICTION_TOLERANCE)


@pytest.mark.parametrize("name", cases.RUN_COMMANDS)
def test_interrupted_run_resumes_to_the_finished_run(name, expected_results, copy_sample, qmlc):
    directory, finished = copy_sample(f"runs/{name}-interrupted"), SAMPLE_DIRECTORY / f"runs/{name}-finished"
    with allow_rounding_warning():
        result = qmlc("run", str(directory), "--resume", "--json")
    assert result.status == 0, result.err
    assert "Resuming" in result.err
    assert (
        "`python` was '3.11.7'"
        in json.loads((directory / "provenance.json").read_text())["changed_on_resume"][0]
    )
    actual = qc.load(directory).predict_proba(cases.read_prediction_rows(name))
    assert_allclose(actual, expected_results["runs"][name], atol=TRAINING_TOLERANCE)
    metrics, expected_metrics = json.loads(result.out), json.loads((finished / "metrics.json").read_text())
    assert metrics["test"]["confusion"] == expected_metrics["test"]["confusion"]
    assert metrics["cost"] == expected_metrics["cost"]


@pytest.mark.parametrize("state", ["finished", "interrupted"])
@pytest.mark.parametrize("name", cases.SWEEP_CONFIGS)
def test_sweep_reuses_its_journal_and_gives_the_stored_tables(name, state, copy_sample, monkeypatch):
    monkeypatch.setattr(run, "LocalWorkers", InProcess)
    directory, finished = copy_sample(f"sweeps/{name}-{state}"), SAMPLE_DIRECTORY / f"sweeps/{name}-finished"
    lines = (directory / "journal.jsonl").read_text().splitlines()
    is_successful = [json.loads(line)["record"]["error"] is None for line in lines]
    outcome = run.run_sweep(load_sweep(directory), directory, workers=1)
    # After its random trials, TPE suggests floats whose last bit depends on the processor.
    min_reused = sum(is_successful[:RANDOM_TRIAL_COUNT] if name == "optuna" else is_successful)
    assert 0 < min_reused <= outcome.reused <= sum(is_successful)
    assert "other versions (python 3.11.7" in outcome.notes[-1]
    for table in ("trials", "results", "leaderboard", "comparisons"):
        actual, expected = (pd.read_csv(each / f"{table}.csv") for each in (directory, finished))
        columns = expected.columns.drop("seconds", errors="ignore")
        pd.testing.assert_frame_equal(actual[columns], expected[columns])
