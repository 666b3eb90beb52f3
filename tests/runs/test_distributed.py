"""Two processes with half of the rows each, against one process with all of them."""

import os
import subprocess
import sys
from pathlib import Path

import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

from tests.runs.ddp_worker import BACKENDS, CASES, build, gradients, hybrid


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ddp")
    command = [sys.executable, "-m", "tests.runs.ddp_worker", str(folder)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, check=True, timeout=300)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_two_processes_get_the_gradients_of_one(processes, case):
    expected = gradients(build(*case))
    assert any(gradient.abs().max() > 1e-3 for gradient in expected[1]) == (case[0] != "blind")
    assert_close(processes[0][case], expected, atol=1e-14, rtol=0)
    assert_close(processes[1][case], processes[0][case], atol=0, rtol=0)


def test_they_are_those_of_pennylane_s_own_layer(processes):
    reference = hybrid(None, qml.qnn.TorchLayer).double()
    reference.load_state_dict(build("hybrid", None).state_dict())
    expected = gradients(reference)
    for backend in BACKENDS:
        assert_close(processes[0]["hybrid", backend], expected, atol=1e-12, rtol=0)
