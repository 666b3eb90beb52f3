"""The default back end where pennylane-lightning has no binary. `.ci/install-check` tests a real such install."""

import copy
import os
import subprocess
import sys

import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose

import qml_classifier as qc
from qml_classifier.engine import availability
from qml_classifier.models.registry import MODELS
from tests.stored import cases

BINARY_MODULE = "pennylane_lightning.lightning_qubit_ops"
CAUSE = f"pennylane-lightning has no binary for Python 3.{sys.version_info.minor} on this platform"
NOTICE = f'The default back end is "fused", because {CAUSE}.'


@pytest.fixture
def missing_binary(monkeypatch):
    """As in a new process on a Python without the binary, where a lightning device cannot be created either."""
    create_device = qml.device

    def create_other_device(name, *arguments, **options):
        assert name != "lightning.qubit"
        return create_device(name, *arguments, **options)

    monkeypatch.setitem(sys.modules, BINARY_MODULE, None)
    monkeypatch.setitem(sys.modules, "qml_classifier.engine.lightning.simulator", None)
    monkeypatch.setattr(qml, "device", create_other_device)
    monkeypatch.setattr(availability, "_is_fallback_reported", False)
    availability.find_lightning_error.cache_clear()
    yield
    availability.find_lightning_error.cache_clear()


def create_layer(**options):
    @qml.qnode(qml.device("default.qubit", wires=1))
    def circuit(inputs, angle):
        qml.RY(inputs[0] + angle, wires=0)
        return qml.expval(qml.Z(0))

    return qc.QuantumLayer(circuit, {"angle": 1}, **options)


def test_default_is_lightning_where_its_binary_loads(capsys):
    pytest.importorskip(BINARY_MODULE)
    assert "on lightning.qubit" in create_layer().explain(torch.zeros(1, 1))
    assert capsys.readouterr().err == ""


def test_default_is_fused_with_one_line_on_standard_error(missing_binary, capsys):
    x = torch.rand(4, 1)
    for layer in (create_layer(), copy.deepcopy(create_layer())):
        torch.testing.assert_close(layer(x), torch.cos(x[:, 0] + layer.angle))
        assert "on fused" in layer.explain()
        assert layer.backend is None
    assert capsys.readouterr().err.count(NOTICE + "\n") == 1


def test_explicit_fused_reports_nothing(missing_binary, qmlc):
    table = str(cases.SAMPLE_DIRECTORY / cases.TABLE_FILE)
    options = ["--model", "dressed", "--set", "model.backend=fused", "--set", "model.epochs=1"]
    for result in (
        qmlc("train", table, "--target", cases.TARGET, *options),
        qmlc("predict", "runs/table", table),
    ):
        assert result.status == 0
        assert "lightning" not in result.err


def test_explicit_lightning_names_the_cause(missing_binary, qmlc):
    with pytest.raises(ValueError, match=CAUSE):
        create_layer(backend="lightning.qubit")
    result = qmlc("run", "wine", "--set", "model.backend=lightning.qubit")
    assert result.status == 1
    assert CAUSE in result.err


def test_binary_that_fails_to_load_gives_the_loader_message(missing_binary, monkeypatch):
    def raise_import_error(name):
        raise ImportError("libgomp.so.1: cannot open shared object file")

    monkeypatch.setattr(availability, "import_module", raise_import_error)
    with pytest.raises(ValueError, match=r"does not load \(libgomp.so.1: cannot open"):
        create_layer(backend="lightning.qubit")


@pytest.mark.parametrize("preset", MODELS)
def test_preset_fits_and_draws_without_the_binary(preset, missing_binary):
    settings = cases.PRESET_SETTINGS[preset] | {"random_state": 0}
    features, labels = cases.read_table()
    default, fused = (
        qc.make_classifier(preset, backend=backend, **settings).fit(features, labels)
        for backend in (None, "fused")
    )
    assert_allclose(default.predict_proba(features), fused.predict_proba(features), atol=1e-6)
    assert "0:" in (default[-1] if hasattr(default, "steps") else default).draw()


def test_bayes_qnode_runs_without_the_binary(missing_binary):
    model = qc.QuantumNaiveBayes().fit(*cases.read_table())
    assert model.qnode()().sum() == pytest.approx(1)
    with pytest.raises(ValueError, match=CAUSE):
        model.set_params(backend="lightning.qubit").qnode()


def test_sweep_reports_once_for_all_workers(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules[{BINARY_MODULE!r}] = None\n")
    (tmp_path / "sweep.yaml").write_text("{seeds: 2, data: iris, models: naive-bayes, baselines: []}")
    result = subprocess.run(
        [
            sys.executable,
            "-c",
            "from qml_classifier.cli import main; main()",
            "sweep",
            "sweep.yaml",
            "--workers",
            "2",
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr.count(NOTICE) == 1
    assert "2 run, 0 reused, 0 of them failed" in result.stderr
