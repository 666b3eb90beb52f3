import pytest

from qml_classifier.experiment.sweep import run
from qml_classifier.experiment.sweep.config import load_sweep
from tests.sweeps.example import CONFIG, InProcess, write_table


@pytest.fixture(scope="session")
def config_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    write_table(folder / "table.csv")
    (folder / "small.yaml").write_text(CONFIG)
    return folder / "small.yaml"


@pytest.fixture(scope="session")
def unbroken(config_file, tmp_path_factory):
    """The outcome of the example on one worker, with nothing in its way."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "LocalWorkers", InProcess)
        return run.run_sweep(load_sweep(config_file), tmp_path_factory.mktemp("unbroken"), workers=1)


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(run, "LocalWorkers", InProcess)
