import json
from pathlib import Path

import pytest
from matplotlib.image import imread

import qml_classifier as qc
from qml_classifier.analysis.diagnostics.survey import SAMPLED

X, y = qc.load_dataset("penguins")
TABLE = X[["bill_length_mm", "sex"]].assign(species=y)[::8]
SAMPLES = sorted((Path(__file__).parents[1] / "model_file" / "samples").rglob("*.qmlc"))


@pytest.fixture
def model(qmlc):
    TABLE.to_csv("t.csv", index=False)
    fitted = qc.make_classifier("reuploading", n_qubits=2, n_layers=2, epochs=1, random_state=0)
    qc.save(fitted.fit(TABLE.drop(columns="species"), TABLE.species), "m.qmlc")
    return fitted


def test_plain_inspect_shows_the_size_and_the_slips(qmlc, model):
    shown = qmlc("inspect", "m.qmlc").out
    assert "2 qubits, 21 gates" in shown
    assert "weights[1, 0, 2], weights[1, 1, 2]" in shown
    assert list(json.loads(qmlc("inspect", "m.qmlc", "--json").out)["diagnostics"]) == ["size", "slips"]


def test_all_measures_with_plots(qmlc, model):
    command = "inspect m.qmlc --measure all --data t.csv --samples 8 --seed 3 --plots p --json"
    found = json.loads(qmlc(*command.split()).out)["diagnostics"]
    assert list(found) == ["size", "slips", *SAMPLED]
    assert found["entanglement"]["mean"] == qc.diagnostics.entanglement(model, TABLE, samples=8, seed=3).mean
    wanted = qc.diagnostics.kernel_alignment(model, TABLE, TABLE.species, samples=8, seed=3)
    assert found["alignment"]["centered"] == pytest.approx(wanted.centered)
    assert all(imread(f"p/{name}.png").std() > 0.02 for name in found)
    before = Path("p/size.png").read_bytes()
    assert "already exists" in qmlc(*command.split()).err
    assert Path("p/size.png").read_bytes() == before


def test_what_cannot_be_measured_says_why(qmlc, model):
    assert "Give them with `--data FILE`" in qmlc("inspect", "m.qmlc", "--measure", "alignment,gradients").out
    assert "Did you mean 'spectrum'" in qmlc("inspect", "m.qmlc", "--measure", "spectra").err
    assert "Give it with --data FILE" in qmlc("inspect", "m.qmlc", "--target", "species").err
    qc.save(qc.QuantumNaiveBayes().fit(X, y), "bayes.qmlc")
    assert "probability tables" in qmlc("inspect", "bayes.qmlc", "--measure", "all").out


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_every_stored_model_can_be_inspected(qmlc, path):
    result = qmlc("inspect", str(path), "--json")
    assert (result.status, result.err) == (0, "")
    described = json.loads(result.out)
    assert ("size" in described["diagnostics"]) == bool(described["circuit"])
