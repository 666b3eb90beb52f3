"""Generated damage to configs and model files ends in the right result, or in an error of our own wording."""

import json
import traceback
import zipfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import qml_classifier as qc
from qml_classifier.experiment.config import load_config
from qml_classifier.experiment.run import run_experiment
from qml_classifier.experiment.sweep.config import load_sweep
from tests.model_file.examples import EXAMPLES, SAMPLES, table
from tests.stress.damage import with_a_slip, with_one_odd_value

RUN = """\
seed: 1
data: {name: iris, classes: [0, 1], test_fraction: 0.5, feature_maps: [{name: pad_tail, constants: [1.0]}]}
model:
  name: circuit-centric
  epochs: 1
  n_layers: 1
  alpha: 0.1
  class_weight: {0: 2, 1: 1}
  initial_angles: null
  diff_method: best
evaluate: {sampled: {shots: 10}}
baselines: [majority]
"""
SWEEP = """\
seeds: [0, 1]
folds: 2
data: [iris, {name: digits, classes: [3, 5]}, {path: table.csv, target: y}]
models:
  dressed: {epochs: 2, search: {n_layers: [2, 3]}}
  kernel: {name: fidelity-kernel, trials: 3, search: {C: {low: 0.1, high: 10, log: true}}}
compare: [[dressed, kernel]]
baselines: [majority]
"""
SLIPS = ["", "\t", "\n", *"[]{}:,'\"#-?|%@\0", "&a ", "*a ", "!!bool ", "<<: ", "2024-13-45", "\n---\n"]


@contextmanager
def refused_or_done():
    """An error has to be one that the package raises itself, and that the command shows as a plain message."""
    try:
        yield
    except (ValueError, MemoryError, FloatingPointError) as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        if not (Path(origin.filename).is_relative_to(qc.__path__[0]) and origin.line.startswith("raise ")):
            raise


def broken(text):
    return with_one_odd_value(yaml.safe_load(text)).map(yaml.dump) | with_a_slip(text, SLIPS)


@settings(max_examples=120)
@given(text=broken(RUN))
def test_a_run_config_runs_or_is_refused(folder, text):
    (folder / "run.yaml").write_text(text, encoding="utf-8")
    with refused_or_done(), TemporaryDirectory(dir=folder) as out:
        outcome = run_experiment(config := load_config("run.yaml"), out)
        assert load_config(out).model == config.model
        assert qc.load(out).classes_.tolist() == outcome.metrics["test"]["labels"]


@settings(max_examples=150)
@given(text=broken(SWEEP))
def test_a_sweep_config_reads_back_or_is_refused(folder, text):
    (folder / "sweep.yaml").write_text(text, encoding="utf-8")
    try:
        config = load_sweep("sweep.yaml")
    except ValueError as error:
        message = str(error)
    else:
        (folder / "again.yaml").write_text(config.as_yaml(), encoding="utf-8")
        assert load_sweep("again.yaml").as_yaml() == config.as_yaml()
        return
    assert message.startswith("sweep.yaml")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("dressed, n_layers: -1", "`n_layers` must be at least"),
        ("circuit-centric, search: {n_layers: [2, 0]}", "`n_layers` must be at least 1"),
        ("fidelity-kernel, trials: 2, search: {C: {low: 0, high: 1}}", "`C` must be a finite number above 0"),
        ("naive-bayes, alpha: -1", "`alpha` must be 0 or more"),
    ],
)
def test_a_sweep_refuses_a_value_out_of_range_before_any_trial(qmlc, folder, model, message):
    (folder / "sweep.yaml").write_text(f"data: iris\nmodels: {{name: {model}}}")
    result = qmlc("sweep", "sweep.yaml")
    assert (result.status, (folder / "runs").exists()) == (1, False)
    assert message in result.err


@cache
def sample(name):
    """A stored model's document and arrays, some rows, and its probabilities for them."""
    with zipfile.ZipFile(SAMPLES / f"{name}-v1.qmlc") as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    expected = json.loads((SAMPLES / f"{name}-v1.json").read_text())
    return json.loads(members.pop("model.json")), members, EXAMPLES[name][1](table(28)[0].iloc[20:]), expected


@settings(max_examples=200)
@given(name=st.sampled_from([*EXAMPLES]), data=st.data())
def test_a_model_file_with_a_wrong_field_predicts_or_is_refused(tmp_path, name, data):
    document, members, rows, _ = sample(name)
    with zipfile.ZipFile(path := tmp_path / "model.qmlc", "w") as archive:
        for member, contents in {
            "model.json": json.dumps(data.draw(with_one_odd_value(document))),
            **members,
        }.items():
            archive.writestr(member, contents)
    with refused_or_done():
        model = qc.load(path)
        # A changed name, or none, is a sound model of other columns.
        if list(getattr(model, "feature_names_in_", ())) == list(getattr(rows, "columns", ())):
            np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


@settings(max_examples=150)
@given(name=st.sampled_from([*EXAMPLES]), data=st.data())
def test_a_model_file_with_wrong_bytes_predicts_the_same_or_is_refused(tmp_path, name, data):
    whole, (*_, rows, expected) = (SAMPLES / f"{name}-v1.qmlc").read_bytes(), sample(name)
    (path := tmp_path / "model.qmlc").write_bytes(
        data.draw(with_a_slip(whole, [b"", b"\0", b"\xff\xff", b"\r\n"]))
    )
    try:
        model = qc.load(path)
    except qc.ModelFileError as error:
        message = str(error)
    else:
        np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-9)
        return
    assert message.startswith(str(path))
