"""The benchmark harness, without its peers' environment and without any claim about speed."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import compare, report
from benchmarks.__main__ import main
from benchmarks.contenders import PEERS, ours
from benchmarks.runner import Missing, Runner
from benchmarks.simulators import pennylane_torch
from benchmarks.suites import speed
from benchmarks.worker import Job, Measurement, measure
from benchmarks.workloads import WORKLOADS

MOONS = WORKLOADS["moons2"]
RUNNER = Runner(seconds=0, time_limit=300, memory_limit=2**34, quick=True)
# This peer needs nothing that the product does not.
STOCK = replace(PEERS["default-torch"], python=Path(sys.executable))


def cell(seconds=1.0, gradient=(1.0, -2.0)):
    return Measurement(seconds, 3, 1.0, 0, 0, list(gradient), {})


def stock_gradient(workload, rot=False):
    return pennylane_torch.build(workload, workload.data(), "default.qubit", rot)().tolist()


@pytest.mark.parametrize(
    ("name", "qubits", "rows", "outputs", "features", "weights", "gates"),
    [
        ("moons2", 2, 32, 1, 4, 8, 8),
        ("reup4", 4, 256, 1, 4, 72, 120),
        ("hybrid8", 8, 64, 8, 8, 96, 136),
        ("mnist10", 10, 256, 1, 1024, 120, 120),
        ("angle12", 12, 64, 12, 12, 144, 204),
        ("wide16", 16, 16, 16, 16, 192, 272),
        ("wide20", 20, 4, 20, 20, 120, 180),
    ],
)
def test_workload_sizes(name, qubits, rows, outputs, features, weights, gates):
    workload = WORKLOADS[name]
    assert (workload.n_qubits, len(workload.gates)) == (qubits, gates)
    assert [array.shape for array in workload.data()] == [(rows, features), (weights,), (rows, outputs)]
    assert all(array.dtype == np.float32 for array in workload.data())


def test_deepening_repeats_the_body_with_new_weights():
    deep = WORKLOADS["hybrid8"].deepened(10)
    assert (len(deep.gates), deep.n_weights, deep.n_features) == (8 + 1280, 960, 8)


def test_fusing_to_rot_keeps_the_gradient():
    workload = WORKLOADS["reup4"].with_rows(3)
    assert compare.gradient_error(stock_gradient(workload, rot=True), stock_gradient(workload)) < 1e-5


@pytest.mark.parametrize("name", ["moons2", "reup4"])
def test_our_gradient_matches_default_qubit(name):
    workload = WORKLOADS[name].with_rows(5)
    got = measure(Job("ours", {"backend": "lightning.qubit"}, workload, seconds=0))
    np.testing.assert_allclose(got.gradient, stock_gradient(workload), atol=1e-5)


@pytest.mark.parametrize("wrong", [(-2.0, 1.0), (1.0, 2.0), (1.01, -2.0), (np.nan, -2.0), (1.0,)])
def test_a_wrong_gradient_is_caught(wrong):
    row = {"a": cell(), "b": Missing("failed", "why"), "c": cell(gradient=(1 + 1e-6, -2.0))}
    assert not compare.disagreements({"w": row})
    results = {"w": row | {"d": cell(gradient=wrong)}}
    assert list(compare.disagreements(results)) == ["w: d against a"]
    assert "DISAGREE" in report.notes(results)


def test_ratios_are_against_the_fastest_peer_that_ran():
    name = ours("fused").name
    peers = {"lightning": cell(900), "qulacs": cell(80), "default-jax": Missing("too slow", "why")}
    results = {w: peers | {name: cell(t)} for w, t in zip(speed.CORE, [1, 2, 4, 8, 16], strict=True)}
    line = speed.speedups(results, "fused")
    assert [line[1], *line[-2:]] == ["80.0x (meets 10x)", "5.00x (MISSES 10x)", "20.0x (MISSES 25x)"]

    results["wide16"][name] = Missing("failed", "why")
    assert speed.speedups(results, "fused")[-2:] == ["–", "–"]


def test_a_cell_that_raises_is_reported_with_its_reason():
    got = RUNNER.cell(replace(STOCK, simulator="absent"), MOONS)
    assert got == Missing("failed", "ModuleNotFoundError: No module named 'benchmarks.simulators.absent'")


@pytest.mark.parametrize(("limit", "label"), [("time_limit", "too slow"), ("memory_limit", "too big")])
def test_a_cell_is_stopped_at_its_limits(limit, label):
    assert replace(RUNNER, **{limit: 0}).cell(STOCK, MOONS).label == label


@pytest.mark.parametrize(("gradient", "status"), [((1.0, -2.0), 0), ((1.0, 2.0), 1)])
def test_the_command_saves_results_and_fails_on_disagreement(gradient, status, monkeypatch, tmp_path):
    def spawn(self, python, job):
        return cell(gradient=gradient) if job.simulator == "ours" else cell()

    monkeypatch.setattr(Runner, "_spawn", spawn)
    assert main(["--suites", "speed,scaling,shift", "--json", str(tmp_path / "out.json")]) == status
    saved = json.loads((tmp_path / "out.json").read_text())["suites"]["speed"]
    assert saved["moons2"]["qulacs"]["gradient"] == [1.0, -2.0]
    assert saved["wide20"]["default-jax"]["label"] == "skipped"
