"""Qiskit reads the exported text and simulates it. The recipe must then give the model's own probabilities."""

import json
import re

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
from numpy.testing import assert_allclose
from qiskit import qasm2, qasm3
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Statevector

import qml_classifier as qc
from qml_classifier.circuits.basic_gates import basic_gates
from qml_classifier.models.export.text import program
from qml_classifier.models.registry import MODELS

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(24, 3))
TWO, THREE = (X[:, 0] > 0).astype(int), np.digitize(X[:, 0], [-0.5, 0.5])


def parsed(text):
    return qasm2.loads(text, strict=True) if text.startswith("OPENQASM 2.0;") else qasm3.loads(text)


def state(text):
    return Statevector(parsed(text).remove_final_measurements(inplace=False))


def check(model, rows, **options):
    for k in range(len(rows)):
        export = qc.export_qasm(model, rows[k : k + 1], **options)
        recipe = json.loads(json.dumps(export.recipe))
        label, probabilities = qc.read_counts(
            recipe, [state(text).probabilities_dict() for text in export.programs]
        )
        assert_allclose(probabilities, model.predict_proba(rows[k : k + 1])[0], atol=1e-10, rtol=0)
        assert label == model.predict(rows[k : k + 1])[0]
    return export


@pytest.mark.parametrize("name", MODELS)
def test_every_preset(name, preset, penguins):
    check(preset(name), penguins[0].iloc[[0, 20]])  # The first lacks two values.


def own_encoding(inputs, wires):
    qml.StatePrep(np.array([1, 1j]) / np.sqrt(2), wires[0])
    qml.IQPEmbedding(inputs, wires)
    qml.SWAP(wires[:2])


def own_readout(wires):
    matrix = np.array([[1, 2 - 1j], [2 + 1j, -0.5]])
    return [
        qml.expval(qml.X(0) @ qml.Y(2) + 0.5 * qml.Z(1) + 2 * qml.I(0)),
        qml.var(qml.Z(0) + qml.X(0) @ qml.X(1)),
        qml.expval(qml.Hermitian(matrix, 1)),
        qml.probs(wires=[2, 0]),
        qml.probs(op=qml.Y(1)),
    ]


MANY_CONTROLS = [
    qc.ControlledRotation(target, controls, axis, index)
    for index, (target, controls, axis) in enumerate(
        [
            (2, (), "X"),
            (3, (0, 1), "X"),
            (0, (3, 1), "Z"),
            (2, (0,), "Y"),
            (3, (2, 0, 1), "Y"),
            (3, (1,), "X"),
        ]
    )
]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (qc.CircuitCentricClassifier(epochs=2), TWO),
        (qc.CircuitCentricClassifier(MANY_CONTROLS, features="raw", copies=2, epochs=2), THREE),
        (qc.LabelQubitClassifier(epochs=2), TWO),
        (qc.VariationalClassifier("amplitude", "controlled-rotations", "z", copies=2, epochs=2), TWO),
        (qc.VariationalClassifier("angle", "strongly-entangling", "z", epochs=2), THREE),
        (qc.VariationalClassifier("angle", "tree", "log-probs", n_measured=3, epochs=2), THREE),
        (qc.VariationalClassifier(own_encoding, qml.BasicEntanglerLayers, own_readout, epochs=2), THREE),
        (qc.QuantumKernelClassifier(n_qubits=3), TWO),
        (qc.QuantumKernelClassifier(encoding="amplitude", n_qubits=2), THREE),
        (qc.QuantumNaiveBayes(), TWO),
    ],
)
def test_other_designs(model, y):
    check(model.set_params(random_state=0).fit(X, y), X[:1])


def test_openqasm_3(preset, penguins):
    assert check(preset("tree"), penguins[0][1:2], version=3).qasm.startswith("OPENQASM 3.0;")


@pytest.mark.parametrize(
    "amplitudes", [[1, -2, 0, 0, 3, -1e-9, 0, -4], [0, 0, 0, 0, 0, 0, 0, -1], [1, 1e-12]]
)
def test_amplitudes_keep_signs_zeros_and_small_values(amplitudes):
    wanted, n = np.array(amplitudes) / np.linalg.norm(amplitudes), len(amplitudes).bit_length() - 1
    gates = basic_gates([qml.StatePrep(wanted, range(n)[::-1])], range(n))
    assert_allclose(state(program(gates, n, [], 2)).data, wanted, atol=1e-15, rtol=0)


@pytest.mark.parametrize("n_controls", [1, 3, 8])
def test_gates_under_many_controls(n_controls):
    wires, values = list(range(n_controls + 1)), [k != 1 for k in range(n_controls)]
    operations = [qml.RY(2 + wire / 10, wire) for wire in wires] + [
        qml.ctrl(gate, wires[1:], values)
        for gate in (qml.RX(0.7, 0), qml.X(0), qml.RZ(1.1, 0), qml.RY(2.0, 0))
    ]
    wanted = qml.device("default.qubit", wires=wires).execute(
        qml.tape.QuantumScript(operations, [qml.state()])
    )
    got = state(program(basic_gates(operations, wires), len(wires), [], 2)).reverse_qargs().data
    overlap = np.vdot(got, wanted)
    assert_allclose(got * overlap, wanted, atol=1e-10)


def test_the_comments_alone_turn_sampled_counts_into_the_label(preset, penguins):
    model, row = preset("dressed"), penguins[0][20:21]
    text = qc.export_qasm(model, row).qasm
    counts = StatevectorSampler(seed=0).run([parsed(text)], shots=4000).result()[0].data.c.get_counts()
    assert "c[0] is the rightmost character" in text
    qubits = map(int, re.findall(r"the mean over shots of \(-1\)\^\(c\[(\d+)\]\)", text))
    v = [sum(n * (-1) ** int(bits[-1 - k]) for bits, n in counts.items()) / 4000 for k in qubits]
    matrix = [json.loads(line) for line in re.findall(r"matrix\[\d+\] = (.*)", text)]
    v = np.exp(np.array(matrix) @ v + json.loads(re.search(r"offset = (.*)", text)[1]))
    assert_allclose(v / v.sum(), model.predict_proba(row)[0], atol=0.05)
    assert re.search(rf"v\[{v.argmax()}\]: '(.*)'", text)[1] == model.predict(row)[0]


def test_naive_bayes_keeps_a_fair_share_of_the_shots_on_wide_rows():
    wide = RANDOM.normal(size=(24, 40))
    model = qc.QuantumNaiveBayes().fit(wide, THREE)
    export = check(model, wide[:1])
    assert state(export.qasm).reverse_qargs().probabilities()[:3].sum() >= 0.1


def test_impossible_evidence_is_refused():
    table = pd.DataFrame({"a": list("xxyy"), "b": list("ppqq")})
    network = qc.QuantumBayesianNetwork([("a", "b"), ("a", "y")], alpha=0).fit(table, [0, 1, 1, 1])
    check(network, table[:1])
    with pytest.raises(ValueError, match="impossible"):
        qc.export_qasm(network, {"a": "x", "b": "q"})


@pytest.mark.parametrize("version", [2, 3])
def test_labels_stay_inside_comments(version):
    labels = np.array(["a\nx q[0];\r*/ x q[0];\\", "é\u2028x q[0];\x1b"])
    texts = [
        check(qc.LabelQubitClassifier(epochs=1, random_state=0).fit(X, y), X[:1], version=version).qasm
        for y in (labels[TWO], TWO)
    ]
    assert texts[0].isascii()
    hostile, plain = ([line for line in text.splitlines() if not line.startswith("//")] for text in texts)
    assert hostile == plain


def test_bad_rows_and_counts_are_named(preset, penguins):
    model, table = preset("dressed"), penguins[0]
    with pytest.raises(ValueError, match="one row, but got 2"):
        qc.export_qasm(model, table[:2])
    with pytest.raises(ValueError, match="3 values, but the model takes 4"):
        qc.export_qasm(model, [1, 2, 3])
    with pytest.raises(ValueError, match="but got None"):
        qc.export_qasm(model, None)
    with pytest.raises(ValueError, match="not the recipe"):
        qc.read_counts({"accuracy": 1}, {})
    with pytest.raises(ValueError, match="not fitted"):
        qc.export_qasm(qc.make_classifier("dressed"), table[:1])
    export = qc.export_qasm(model, table.iloc[1])
    n = export.recipe["circuits"][0]["qubits"]
    assert_allclose(export.read_counts({1: 5})[1], export.read_counts({"0" * (n - 1) + "1": 1})[1])
    for counts, message in ({"01": 1}, f"is {n} bits"), ({}, "not all 0"), ([{0: 1}] * 2, "counts for 2"):
        with pytest.raises(ValueError, match=message):
            export.read_counts(counts)
    for counts in None, ["0" * n]:
        with pytest.raises(ValueError, match="Counts map outcomes to numbers"):
            export.read_counts(counts)
    with pytest.raises(ValueError, match=f"is {n} bits"):
        export.read_counts({(0,) * n: 1})
    with pytest.raises(ValueError, match="Run more shots"):
        qc.export_qasm(preset("naive-bayes"), table.iloc[1]).read_counts({3: 10})


def test_a_recipe_is_read_from_json_only(preset, penguins, tmp_path):
    export = qc.export_qasm(preset("dressed"), penguins[0][:1])
    export.write(tmp_path / "row.qasm")
    with pytest.raises(ValueError, match=r"row\.qasm is not the recipe"):
        qc.read_counts(tmp_path / "row.qasm", {0: 1})
    with pytest.raises(TypeError, match="Pass an export's `recipe`"):
        qc.read_counts(export, {0: 1})
    (tmp_path / "piped.json").write_text(
        json.dumps(export.as_json()), encoding="utf-16"
    )  # As PowerShell does.
    assert_allclose(qc.read_counts(tmp_path / "piped.json", {0: 1})[1], export.read_counts({0: 1})[1])
