"""Whole runs. The oracle is the folder of a run that nothing disturbed."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from filelock import FileLock

from qml_classifier.experiment import provenance, run
from qml_classifier.experiment.config import load_config
from qml_classifier.experiment.interrupt import Interrupt
from qml_classifier.experiment.rows import load_rows
from qml_classifier.experiment.trials import Trial
from qml_classifier.training import Checkpoint, epochs
from tests.tables.conftest import customers, refusal

BRIEF = {"name": "circuit-centric", "copies": 1, "n_layers": 1, "epochs": 2}
TABLE = {"path": "table.csv", "target": "churn"}
NETWORK = {
    "name": "bayesian-network",
    "edges": [["Sex", "Norm"], ["AgeGroup", "Norm"], ["Norm", "Survived"], ["Pclass", "Survived"]],
    "hidden": {"Norm": 2},
}
TIMED = {"timings.json", "report.html"}


@pytest.fixture(autouse=True)
def _brief(qmlc, monkeypatch):
    """Drawing takes most of a brief run's time."""
    monkeypatch.setattr(run, "render_report", lambda *_: "")
    customers().to_csv("table.csv", index=False)
    configure()


def configure(**settings):
    defaults = {"data": TABLE, "model": BRIEF, "baselines": ["majority"]}
    Path("job.yaml").write_text(yaml.safe_dump(defaults | settings))


def files(folder, without=()):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.name not in without}


def results(folder):
    assert set(files(folder)) >= TIMED | {"model.qmlc", "metrics.json", "history.csv"}
    return files(folder, without=TIMED)


def count_steps(monkeypatch):
    steps, usual = [], epochs._step
    monkeypatch.setattr(epochs, "_step", lambda *arguments: steps.append(1) or usual(*arguments))
    return steps


def interrupted(qmlc, monkeypatch, epoch, *arguments):
    numbers, usual = iter(range(1, 100)), Interrupt.on_epoch_end

    def pressing(self, run):
        if next(numbers) == epoch:
            signal.raise_signal(signal.SIGINT)
        usual(self, run)

    with monkeypatch.context() as patch:
        patch.setattr(Interrupt, "on_epoch_end", pressing)
        result = qmlc(*arguments)
    assert result.status == 130
    return result


@pytest.mark.parametrize(
    "settings",
    [
        {"model": BRIEF | {"shots": 20}, "cv": 2, "evaluate": {"more": {"shots": 50}}},
        {"data": "iris", "model": BRIEF | {"class_weight": {0: 3, 1: 1, 2: 1}}, "seed": 5},
        {"data": TABLE | {"relabel": {"yes": "1e3"}}, "model": {"name": "label-qubit", "epochs": 1}},
        {"model": {"name": "dressed", "n_qubits": 2, "epochs": 2, "backend": "fused", "restarts": 4}},
        {"model": {"name": "fidelity-kernel", "n_qubits": 2, "shots": 20, "n_landmarks": 9}},
        {
            "model": {"name": "projected-kernel", "n_qubits": 2},
            "baselines": ["random", "hypocrite", "rbf-svm"],
        },
        {"data": "titanic", "model": {"name": "naive-bayes", "shots": 100}},
        {"data": "titanic", "model": NETWORK | {"shots": 100, "n_init": 2, "tol": 0.01}},
    ],
    ids=["shots-cv", "class-weight", "relabel", "side-by-side", "fidelity", "projected", "naive", "network"],
)
def test_a_rerun_gives_the_same_bytes(qmlc, settings):
    configure(**settings)
    first = qmlc("run", "job.yaml", "--out", "first", "--json", "-q")
    torch.manual_seed(99)
    again = qmlc("run", "first/config.yaml", "--out", "again", "--json", "-q")
    assert (first.status, first.err, again.err) == (0, "", "")
    assert (again.out, results("again")) == (first.out, results("first"))


def test_a_rerun_and_a_resume_use_the_first_run_s_threads(qmlc, monkeypatch):
    seen, usual, before = [], Trial.fit, torch.get_num_threads()
    monkeypatch.setattr(Trial, "fit", lambda *all: seen.append(torch.get_num_threads()) or usual(*all))
    monkeypatch.setattr(os, "cpu_count", lambda: before + 1)
    interrupted(qmlc, monkeypatch, 1, "run", "job.yaml", "--set", f"threads={before + 1}")
    assert qmlc("run", "job.yaml", "--resume").status == qmlc("run", "runs/job").status == 0
    assert (set(seen), torch.get_num_threads()) == ({before + 1}, before)
    assert f"this machine runs {before + 1}" in qmlc("run", "job.yaml", "--set", "threads=999").err


def test_the_record_and_what_a_rerun_says_of_other_data_and_versions(qmlc, monkeypatch):
    qmlc("run", "job.yaml", "--set", "seed=4")
    record = json.loads(Path("runs/job/provenance.json").read_text())
    assert (record["seeds"], record["data"]["rows"]) == ({"split": 4, "model": 4}, 40)
    assert record["versions"]["torch"].split("+")[0] == torch.__version__.split("+")[0]
    assert yaml.safe_load(Path("runs/job/config.yaml").read_text())["threads"] == torch.get_num_threads()
    customers(50).to_csv("table.csv", index=False)
    monkeypatch.setattr(provenance, "versions", lambda: record["versions"] | {"numpy": "9"})
    result = qmlc("run", "runs/job", "-q")
    assert result.status == 0
    assert all(part in result.err for part in ("40 rows", "now has 50", "`numpy` was", "is now '9'"))


def test_the_hash_follows_the_values_and_not_the_file():
    def hashed(table, name="table.csv", **options):
        table.to_csv(name, index=False, **options)
        return provenance.data_hash(load_rows(load_config("job.yaml", [f"data.path={name}"]).data, []))

    table = customers()
    assert hashed(table) == hashed(table, "other.tsv", sep="\t", lineterminator="\r\n")
    variants = [table, table[::-1], table.rename(columns={"age": "years"})]
    for column, value in {"spend": 1.0, "city": "Rome", "churn": "no", "age": None}.items():
        variants.append(table.copy())
        variants[-1].loc[0, column] = value
    assert len(set(map(hashed, variants))) == len(variants)


@pytest.mark.parametrize(
    "settings", [{"cv": 2}, {"model": {"name": "fidelity-kernel", "n_qubits": 2}}], ids=["folds", "no-epochs"]
)
def test_a_kill_in_the_middle_of_any_write(qmlc, monkeypatch, settings):
    """The folder is copied as each file is about to take its place, with that file cut short."""
    configure(**settings)
    expected, copies, usual = qmlc("run", "job.yaml", "--out", "whole", "--json"), [], os.replace

    def copy_and_replace(scratch, file):
        if Path(file).parent.name == "watched":
            copies.append(shutil.copytree("watched", Path(f"killed-{len(copies)}")))
            os.truncate(copies[-1] / scratch.name, scratch.stat().st_size // 2)
        usual(scratch, file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_and_replace)
        patch.setattr(Checkpoint, "is_due", lambda _: True)
        qmlc("run", "job.yaml", "--out", "watched")
    assert len(copies) == (8 + 3 * 3 if "cv" in settings else 8)
    steps, counts = count_steps(monkeypatch), []
    for folder in copies:
        steps.clear()
        assert qmlc("run", "job.yaml", "--out", str(folder), "--resume", "--json").out == expected.out
        assert results(folder) == results("whole")
        counts.append(len(steps))
    if "cv" in settings:  # No step that a checkpoint holds is taken again.
        assert counts == [6, 6, 6, 5, 4, 4, 3, 2, 2, 1, 0, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("settings", "epoch"),
    [
        ({"model": BRIEF | {"epochs": 4, "learning_rate": 3.0, "restarts": 2}}, 3),
        ({"model": BRIEF | {"restarts": 2}}, 4),
        ({"model": BRIEF | {"restarts": 4, "backend": "fused"}}, 1),
        ({"cv": 2}, 3),
    ],
)
def test_resuming_after_ctrl_c(qmlc, monkeypatch, settings, epoch):
    configure(**settings)
    qmlc("run", "job.yaml", "--out", "whole")
    assert "qmlc run runs/job --resume" in interrupted(qmlc, monkeypatch, epoch, "run", "job.yaml").err
    result = qmlc("run", "runs/job", "--resume")
    assert (result.status, results("runs/job")) == (0, results("whole"))
    assert "Resuming runs/job" in result.err


def test_a_real_kill(qmlc):
    """The killed process also has another hash seed and `OMP_NUM_THREADS` than the one that goes on."""
    configure(threads=1, model=BRIEF | {"epochs": 200, "batch_size": 16, "optimizer": "spsa", "shots": 50})
    command = [sys.executable, "-c", "from qml_classifier.cli import main; main()", "run", "job.yaml"]
    environment = os.environ | {"PYTHONHASHSEED": "7", "OMP_NUM_THREADS": "2"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert any("epoch" in line for line in process.stderr)
            process.send_signal(signal.SIGSTOP)
            assert "Another process is running in runs/job" in refusal(qmlc("run", "runs/job", "--resume"))
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    assert set(files("runs/job")) & {"checkpoint.pt", "model.qmlc"} == {"checkpoint.pt"}
    assert qmlc("run", "job.yaml", "--resume").status == qmlc("run", "job.yaml", "--out", "whole").status == 0
    assert results("runs/job") == results("whole")


def test_resume_starts_what_is_new_and_only_reads_what_is_finished(qmlc, monkeypatch):
    arguments = ("train", "table.csv", "--target", "churn", "--model", "circuit-centric", "--resume")
    arguments += ("--set", "model.epochs=2", "--set", "model.copies=1")
    first = qmlc(*arguments)
    before, steps = files("runs/table"), count_steps(monkeypatch)
    again = qmlc(*arguments)
    assert (first.status, again.status, again.out, steps) == (0, 0, first.out, [])
    assert (files("runs/table"), os.listdir("runs")) == (before, ["table"])


def test_resume_finds_the_folder_of_this_config(qmlc, monkeypatch):
    for seed in range(3):
        interrupted(qmlc, monkeypatch, 1, "run", "job.yaml", "--set", f"seed={seed}")
    assert "Resuming runs/job-2." in qmlc("run", "job.yaml", "--set", "seed=1", "--resume").err
    assert "runs/job-3: `seed` was 2" in refusal(qmlc("run", "job.yaml", "--set", "seed=7", "--resume"))


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_change_is_named_and_nothing_is_touched(qmlc, monkeypatch, is_finished):
    qmlc("run", "job.yaml") if is_finished else interrupted(qmlc, monkeypatch, 1, "run", "job.yaml")

    def refused(*arguments):
        before = files("runs/job")
        message = refusal(qmlc("run", *arguments, "--resume"))
        assert (files("runs/job"), os.listdir("runs")) == (before, ["job"])
        return message

    assert "`model.epochs` was 2 and is now 3" in refused("job.yaml", "--set", "model.epochs=3")
    assert "`cv` was unset and is now 2" in refused("runs/job", "--set", "cv=2")
    assert "`model` was 'circuit-centric' and is now 'iqp'." in refused("job.yaml", "--set", "model=iqp")
    customers().replace("Oslo", "Rome").to_csv("table.csv", index=False)
    assert "table.csv has changed (a value" in refused("runs/job")
    config = Path("runs/job/config.yaml")
    config.write_text(config.read_text().replace("seed: 0", "seed: 1"))
    assert "`seed` was 0 and is now 1" in refused("runs/job")


def test_the_data_may_move_and_other_versions_give_a_warning(qmlc, monkeypatch):
    qmlc("run", "job.yaml", "--out", "whole")
    interrupted(qmlc, monkeypatch, 1, "run", "job.yaml")
    os.rename("table.csv", "moved.csv")
    versions = provenance.versions()
    monkeypatch.setattr(provenance, "versions", lambda: versions | {"torch": "9"})
    assert "`torch` was" in qmlc("run", "runs/job", "--resume", "-q", "--set", "data.path=moved.csv").err
    assert results("runs/job")["model.qmlc"] == results("whole")["model.qmlc"]
    (change,) = json.loads(Path("runs/job/provenance.json").read_text())["changed_on_resume"]
    assert torch.__version__.split("+")[0] in change


@pytest.mark.parametrize(("error", "is_kept"), [(FloatingPointError, False), (MemoryError, True)])
def test_a_failed_run_keeps_its_checkpoint_unless_it_would_fail_again(qmlc, monkeypatch, error, is_kept):
    def fail(_, run):
        if len(run.history) == 2:
            raise error("Too large.")

    monkeypatch.setattr(Interrupt, "on_epoch_end", fail)
    assert "Too large" in refusal(qmlc("run", "job.yaml", "-q"))
    assert Path("runs/job/checkpoint.pt").exists() == Path("runs/job").exists() == is_kept


def test_folders_that_are_not_free(qmlc):
    Path("mine").mkdir()
    with FileLock("mine/.lock"):
        assert "Another process" in refusal(qmlc("run", "job.yaml", "--out", "mine"))
    for name, message in ("config.yaml", "no run to resume"), ("provenance.json", "damaged"):
        Path("mine", name).write_text("my own")
        before = files("mine")
        assert message in refusal(qmlc("run", "job.yaml", "--out", "mine", "--resume"))
        assert files("mine") == before
