"""Real processes and real signals."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from qml_classifier.experiment.sweep import local
from qml_classifier.experiment.sweep.config import load_sweep
from qml_classifier.experiment.sweep.run import run_sweep
from qml_classifier.experiment.sweep.worker import work
from tests.sweeps.example import N_TRIALS, results

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")

# `qmlc`, which lists its children and gets a signal once the journal has gained so many trials.
SIGNALLED = """
import os, pathlib, signal, sys, psutil
from qml_classifier.cli import main
from qml_classifier.experiment.sweep.journal import Journal

name, count, add, added = sys.argv[1], int(sys.argv[2]), Journal.add, []

def add_and_signal(*arguments):
    added.append(add(*arguments))
    if len(added) == count:
        pathlib.Path("children").write_text(" ".join(str(p.pid) for p in psutil.Process().children()))
        (os.killpg if name == "SIGINT" else os.kill)(os.getpid(), getattr(signal, name))

signal.signal(signal.SIGINT, signal.default_int_handler)
Journal.add = add_and_signal
main(sys.argv[3:])
"""


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_a_sweep_goes_on_after_a_kill_and_ctrl_c_and_leaves_no_workers(
    unbroken, config_file, tmp_path, in_process
):
    out = tmp_path / "out"
    for name, status, kept in ("SIGKILL", -signal.SIGKILL, 11), ("SIGINT", 130, 22):
        command = [
            sys.executable,
            "-c",
            SIGNALLED,
            name,
            "11",
            "sweep",
            config_file,
            "--out",
            out,
            "--workers=2",
        ]
        # The workers share the pipes, so this returns only once they have gone too.
        ended = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=300, start_new_session=True
        )
        assert ended.returncode == status, ended.stderr
        assert len((out / "journal.jsonl").read_text().splitlines()) == kept
        children, deadline = [*map(int, (tmp_path / "children").read_text().split())], time.monotonic() + 60
        assert len(children) >= 2
        while any(map(is_alive, children)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not any(map(is_alive, children))
    assert "run the same command to go on" in ended.stderr
    assert "Traceback" not in ended.stderr
    outcome = run_sweep(load_sweep(config_file), out)
    assert (outcome.reused, outcome.ran) == (22, N_TRIALS - 22)
    assert results(out) == results(unbroken.folder)


def test_a_death_is_tried_again_and_charged_only_to_its_own_trial(tmp_path, monkeypatch):
    def dying(job, rows):
        """With balanced classes always, and otherwise the first time. It needs none of the slow imports."""
        if b"balanced" in job or not (tmp_path / "died").exists():
            if b"balanced" not in job:
                (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        record = work(job, rows)
        import numba
        import threadpoolctl
        import torch

        threads = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        (tmp_path / "threads").write_text(
            str(threads | {torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS})
        )
        return record

    monkeypatch.setattr(local, "work", dying)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    model = "{name: fidelity-kernel, search: {class_weight: [balanced, null]}}"
    (tmp_path / "s.yaml").write_text(f"{{seeds: 1, data: iris, baselines: [], models: {model}}}")
    outcome = run_sweep(load_sweep(tmp_path / "s.yaml"), tmp_path / "out", workers=1)
    assert outcome.trials.error.notna().tolist() == [True, False, False]
    assert "The worker died" in outcome.trials.error[0]
    assert (tmp_path / "threads").read_text() == "{1}"
