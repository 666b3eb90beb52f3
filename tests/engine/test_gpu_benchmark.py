"""The verdicts of the GPU benchmark, on made-up measurements."""

import pytest

from benchmarks import gpu
from benchmarks.runner import Missing, Runner
from benchmarks.worker import Measurement


def cell(seconds, first=1.0, gradient=(1.0, -2.0)):
    return Measurement(seconds, 3, first, 0, 0, list(gradient), {})


def test_it_fails_clearly_without_a_gpu(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "gpu_name", lambda: None)
    assert gpu.main([]) == 1
    assert "No GPU" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("ours", "jax", "problem"),
    [
        (cell(1), cell(11), None),
        (cell(1), cell(9), "9.00x the fastest peer"),
        (cell(1, first=12), cell(11), "the first step took 12.0 s"),
        (cell(1, gradient=(1.0, 2.0)), cell(11), "gradients disagree"),
        (cell(1), Missing("failed", "why"), "no result for tensorcircuit"),
    ],
)
def test_it_passes_only_if_every_peer_ran_and_the_targets_are_met(monkeypatch, capsys, ours, jax, problem):
    def spawn(self, python, job):
        assert (job.settings["on"], job.workload.rows) == (
            "cuda",
            {16: 16, 20: 4}.get(job.workload.n_qubits, 4096),
        )
        return {"ours": ours, "tensorcircuit_jax": jax, "pennylane_torch": cell(100)}[job.simulator]

    monkeypatch.setattr(gpu, "gpu_name", lambda: "a GPU")
    monkeypatch.setattr(gpu.report, "machine", lambda interpreters: {})
    monkeypatch.setattr(Runner, "_spawn", spawn)
    assert gpu.main([]) == bool(problem)
    assert (problem or "hybrid8, 4096 rows") in capsys.readouterr().err
