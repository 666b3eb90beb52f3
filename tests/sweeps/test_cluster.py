"""A real Dask scheduler and worker processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

from qml_classifier.experiment.sweep.config import load_sweep
from qml_classifier.experiment.sweep.run import run_sweep
from qml_classifier.experiment.sweep.worker import work
from tests.sweeps.example import results

distributed = pytest.importorskip("distributed")
import dask  # noqa: E402

from qml_classifier.experiment.sweep import cluster  # noqa: E402

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
IMPATIENT = {"distributed.comm.timeouts.connect": "1s"}


@contextmanager
def process(folder, *arguments, **environment):
    command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, stderr=subprocess.DEVNULL
    ) as child:
        try:
            yield child
        finally:
            child.kill()


def worker(folder, address, **environment):
    return process(folder, "worker", address, "--no-nanny", "--nthreads", "2", **environment)


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    file = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    with process(file.parent, "scheduler", "--port", "0", "--scheduler-file", file):
        until(lambda: file.exists() and file.read_text().rstrip().endswith("\n}"))
        with distributed.Client(json.loads(file.read_text())["address"], set_as_default=False) as client:
            yield client


@pytest.fixture
def address(scheduler):
    until(lambda: not scheduler.nthreads())
    return scheduler.scheduler.address


def test_a_cluster_gives_the_local_results_also_when_a_worker_is_killed(
    unbroken, config_file, scheduler, address, tmp_path, monkeypatch
):
    config, table, log = load_sweep(config_file), config_file.with_name("table.csv"), tmp_path / "pids"

    def logging(job, rows):
        with suppress(FileNotFoundError):  # The workers must not need the file.
            table.rename(tmp_path / "hidden")
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return work(job, rows)

    def dying(job, rows):
        if b"dressed" in job:
            with suppress(FileExistsError):
                (tmp_path / "died").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return work(job, rows)

    with worker(tmp_path, address) as first, worker(tmp_path, address) as second:
        scheduler.wait_for_workers(2, timeout=120)
        shipped, submit = [], distributed.Client.submit
        monkeypatch.setattr(
            distributed.Client,
            "submit",
            lambda self, f, *a, **k: shipped.append(f) or submit(self, f, *a, **k),
        )
        monkeypatch.setattr(cluster, "work", logging)
        try:
            run_sweep(config, tmp_path / "whole", cluster=address)
        finally:
            (tmp_path / "hidden").rename(table)
        assert results(tmp_path / "whole") == results(unbroken.folder)
        assert {*map(int, log.read_text().split())} == {first.pid, second.pid}
        assert shipped.count(bytes) == len(config.data)

        monkeypatch.setattr(cluster, "work", dying)
        run_sweep(config, tmp_path / "killed", cluster=address)
        assert until(lambda: first.poll() or second.poll()) == -signal.SIGKILL
        assert results(tmp_path / "killed") == results(unbroken.folder)
        until(lambda: not scheduler.who_has())


def test_a_worker_with_another_version_is_refused(config_file, address, tmp_path, qmlc):
    (tmp_path / "old/qml_classifier-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "old/qml_classifier-0.0.1.dist-info/METADATA").write_text(
        "Name: qml-classifier\nVersion: 0.0.1\n"
    )
    with (
        worker(tmp_path, address, PYTHONPATH=str(tmp_path / "old")),
        dask.config.set(dict.fromkeys(IMPATIENT, "120s")),
    ):
        result = qmlc("sweep", str(config_file), "--cluster", address)
    assert result.status == 1
    assert "This machine has qml-classifier" in result.err
    assert "has 0.0.1" in result.err
    assert not (tmp_path / "runs").exists()


def test_no_workers(address, monkeypatch):
    monkeypatch.setattr(cluster, "_patience", lambda: 0)
    with pytest.raises(ValueError, match=f"has had no workers .* `dask worker {address}"):
        cluster.ClusterWorkers(address, {})


def test_no_scheduler(config_file, qmlc):
    with socket.socket() as closed, dask.config.set(IMPATIENT):
        closed.bind(("127.0.0.1", 0))
        result = qmlc("sweep", str(config_file), "--cluster", f"127.0.0.1:{closed.getsockname()[1]}")
    assert result.status == 1
    assert "No Dask scheduler answers at 127.0.0.1" in result.err


def test_no_dask(config_file, qmlc, monkeypatch):
    monkeypatch.delitem(sys.modules, cluster.__name__)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "qml-classifier[cluster]" in qmlc("sweep", str(config_file), "--cluster", "127.0.0.1:1").err
