"""A disk that fills up loses nothing that was there, and no training."""

import re
import resource
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import qml_classifier as qc
from qml_classifier.training import Checkpoint
from tests.stress.conftest import BRIEF, table

X, Y = table()[["rate", "price"]], table()["y"]


@contextmanager
def files_of_at_most(n_bytes):
    """The system itself then fails a write part of the way through."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def fitted(**settings):
    return qc.VariationalClassifier(epochs=3, random_state=0, **settings).fit(X, Y)


def test_a_failed_save_keeps_the_old_model(tmp_path):
    path, other = tmp_path / "model.qmlc", fitted(n_layers=1)
    qc.save(fitted(), path)
    before = path.read_bytes()
    with pytest.raises(OSError, match=r"model\.qmlc"), files_of_at_most(500):
        qc.save(other, path)
    assert ([*tmp_path.iterdir()], path.read_bytes()) == ([path], before)


def test_training_outlasts_its_checkpoints(tmp_path):
    with pytest.warns(UserWarning, match="Training goes on") as caught, files_of_at_most(3000):
        model = fitted(callbacks=[Checkpoint(tmp_path / "checkpoint.pt", interval=0)])
    assert (len(caught), [*tmp_path.iterdir()]) == (1, [])
    np.testing.assert_array_equal(model.predict_proba(X), fitted().predict_proba(X))


@pytest.mark.parametrize("name", ["model.qmlc", "history.csv", "report.html", "metrics.json"])
def test_a_run_names_its_model_and_resumes(qmlc, folder, full, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert qmlc("train", "table.csv", *BRIEF, "--out", "whole").status == 0
    full.add(f"run/{name}")
    failed = qmlc("train", "table.csv", *BRIEF, "--out", "run")
    assert failed.status == 1
    assert f"{name}: No space left on device." in failed.err
    place = Path(re.search(r"model is saved (?:as|in) (\S+?)\.? ", failed.err)[1])
    np.testing.assert_array_equal(qc.load(place).predict_proba(X), qc.load("whole").predict_proba(X))
    full.clear()
    assert qmlc("run", "run", "--resume").status == 0
    for file in "model.qmlc", "metrics.json":
        assert (folder / "run" / file).read_bytes() == (folder / "whole" / file).read_bytes()


@pytest.mark.parametrize(
    "command", [("predict", "--out", "new.csv"), ("export", "--row", "1", "--out", "new")], ids=lambda c: c[0]
)
def test_no_half_written_output_stays(qmlc, folder, command):
    qmlc("train", "table.csv", *BRIEF, "--out", "run")
    with files_of_at_most(200):
        result = qmlc(command[0], "run", "table.csv", *command[1:])
    assert (result.status, {file.name for file in folder.iterdir()}) == (1, {"run", "table.csv"})
    assert f"{command[-1]}: File too large." in result.err
