import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import HealthCheck, settings

from qml_classifier.cli import main

if not torch.cuda.is_available():
    # Triton reads this when it is imported. Its interpreter then runs the GPU kernels on CPU tensors.
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's data, which is not part of this repository."""
    folder = os.environ.get("QMLC_REFERENCE_DATA")
    if not folder:
        pytest.skip("QMLC_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture
def qmlc(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and returns its exit status and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("QMLC_DEBUG", raising=False)

    def call(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(arguments))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return call
