import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import qasm2
from qiskit.quantum_info import Statevector

import qml_classifier as qc


@pytest.fixture(autouse=True)
def _files(qmlc, preset, penguins):
    penguins[0].assign(species=penguins[1]).to_csv("t.csv", index=False)
    for name in "dressed", "label-qubit", "naive-bayes":
        qc.save(preset(name), f"{name}.qmlc")


def exact_counts(text):
    return Statevector(qasm2.loads(text).remove_final_measurements(inplace=False)).probabilities_dict()


@pytest.mark.parametrize("name", ["dressed", "naive-bayes"])
def test_a_row_of_a_file_and_typed_values_give_one_circuit(name, qmlc, preset, penguins):
    row = penguins[0].iloc[1]
    wanted = qc.export_qasm(preset(name), row).qasm
    named = ", ".join(f"{column.upper()}={value}" for column, value in row[::-1].items())
    for source in ["t.csv", "--row", "2"], ["--values", ",".join(map(str, row))], ["--values", named]:
        assert qmlc("export", f"{name}.qmlc", *source).out == wanted


def test_an_empty_value_is_missing(qmlc):
    typed = qmlc("export", "dressed.qmlc", "--values", "Torgersen,,NA,2007")
    assert typed.out == qmlc("export", "dressed.qmlc", "t.csv", "--row", "1").out != ""


def test_json_and_folders_hold_all_that_is_needed(qmlc, preset, penguins):
    wanted = preset("label-qubit").predict_proba(penguins[0])[4]
    printed = json.loads(
        qmlc("export", "label-qubit.qmlc", "t.csv", "--row", "5", "--json", "--out", "job").out
    )
    texts = [Path(f"job/{circuit['name']}.qasm").read_text() for circuit in printed["circuits"]]
    assert texts == [circuit["qasm"] for circuit in printed["circuits"]]
    for recipe in printed, "job", "job/recipe.json":
        assert_allclose(
            qc.read_counts(recipe, list(map(exact_counts, texts))).probabilities, wanted, atol=1e-10
        )


def test_a_model_of_unnamed_features(qmlc):
    X = np.random.default_rng(0).normal(size=(12, 2))
    model = qc.CircuitCentricClassifier(epochs=1).fit(X, X[:, 0] > 0)
    qc.save(model, "m.qmlc")
    assert qmlc("export", "m.qmlc", "--values", "-0.5,1e-3", "--out", "m.qasm").status == 0
    assert Path("m.qasm").read_text() == qc.export_qasm(model, [-0.5, 0.001]).qasm
    assert Path("m.qasm").read_text() == qc.export_qasm(model, {1: 0.001, 0: -0.5}).qasm
    with pytest.raises(ValueError, match="without column names"):
        qc.export_qasm(model, {"b": 0.001, "a": -0.5})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dressed.qmlc", "A circuit encodes one row"),
        ("dressed.qmlc t.csv", "Choose one with --row, from 1 to 31"),
        ("dressed.qmlc t.csv --row 32", "from 1 to 31"),
        ("dressed.qmlc --values 1,2", "takes 4: island, bill_length_mm, sex, year"),
        ("dressed.qmlc --values Dream,long,male,2007", "'bill_length_mm' has 'long'"),
        ("dressed.qmlc --values island=Dream", "lacks columns"),
        ("dressed.qmlc --values iland=Dream", "Did you mean 'island'"),
        ("dressed.qmlc t.csv --row 1 --out t.csv", "already exists"),
        ("label-qubit.qmlc t.csv --row 1", "takes 3 circuits. Give --out FOLDER"),
        ("label-qubit.qmlc t.csv --row 1 --out one.qasm", "a file holds one"),
    ],
)
def test_refusals_change_no_file(arguments, message, qmlc):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = qmlc("export", *arguments.split())
    assert (result.status, result.out) == (1, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["predict", "export --row 1"])
def test_a_link_to_nowhere_is_not_written_through(command, qmlc):
    Path("out.qasm").symlink_to("elsewhere")
    name, *options = command.split()
    assert "already exists" in qmlc(name, "dressed.qmlc", "t.csv", *options, "--out", "out.qasm").err
    assert not Path("elsewhere").exists()
