"""Gate counts against Qiskit's, and design slips against circuits that were built to have them."""

import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from qiskit import qasm2
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import qml_classifier as qc
from qml_classifier import diagnostics as dx
from qml_classifier.analysis.diagnostics.slips import REASONS

UNUSED, PHASE, OUTSIDE, UNSEEN = REASONS
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"size": RANDOM.normal(size=24), "colour": list("rgb") * 8, "mass": RANDOM.normal(size=24)}
)
LABELS = np.arange(24) % 2


def layer(function, **shapes):
    return qc.QuantumLayer(qml.QNode(function, qml.device("default.qubit")), shapes)


def test_the_size_of_an_ansatz_by_hand():
    size = dx.circuit_size("basic", n_qubits=4, n_layers=2, encoding="angle")
    assert (size.gates, size.n_weights) == ({"ry": 12, "cx": 8}, 8)
    assert (size.depth, size.two_qubit_depth) == (11, 8)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("circuit-centric", {"epochs": 1}), ("qcnn", {"epochs": 1}), ("fidelity-kernel", {"n_landmarks": 2})],
)
def test_the_size_is_that_of_the_export(name, settings):
    model = qc.make_classifier(name, **settings).fit(TABLE, LABELS)
    programs, size = qc.export_qasm(model, TABLE[:1]).programs, dx.circuit_size(model)
    circuit = qasm2.loads(programs[0]).remove_final_measurements(inplace=False)
    assert (size.gates, size.depth, size.n_circuits) == (circuit.count_ops(), circuit.depth(), len(programs))
    assert size.n_two_qubit_gates == circuit.num_nonlocal_gates()
    assert size.two_qubit_depth == circuit.depth(lambda gate: len(gate.qubits) == 2)


def test_every_kind_of_slip_gets_its_reason():
    def circuit(inputs, w, spare):
        qml.RY(inputs[0], "b")
        qml.RZ(w[0], "a")
        qml.RZ(inputs[1], "a")
        qml.RY(w[1], "a")
        qml.CNOT(["b", "a"])
        qml.RY(w[2] + inputs[2], "b")
        qml.RZ(w[3], "a")
        qml.RX(1e-6 * w[4], "a")
        qml.RY(0.3, "a")
        qml.RZ(w[5], "a")
        return qml.expval(qml.Z("a"))

    slips = dx.design_slips(layer(circuit, w=6, spare=1), RANDOM.normal(size=(9, 4)))
    assert slips.weights == {"w[0]": PHASE, "w[2]": OUTSIDE, "w[5]": UNSEEN, "spare": UNUSED}
    assert slips.features == {"inputs[1]": PHASE, "inputs[2]": OUTSIDE, "inputs[3]": UNUSED}
    assert "4 of 7 weights cannot affect the output" in str(slips)


@pytest.mark.parametrize("ansatz", ["brick-wall", "strongly-entangling", "qcnn", "brick-wall-ry"])
def test_idle_weights_are_those_that_plain_pennylane_ignores(ansatz):
    module = qc.VariationalModel(
        4, encoding="angle", ansatz=ansatz, readout="z", n_layers=1 + (ansatz == "brick-wall")
    )
    row, weights = (
        torch.tensor(RANDOM.normal(size=4)),
        torch.tensor(RANDOM.uniform(0, 6, module.weights.shape)),
    )
    qnode = qml.QNode(module.qnode.func, qml.device("default.qubit"))
    (slopes,) = torch.autograd.grad(qnode(row, weights.requires_grad_())[0], weights)
    wanted = [f"weights{at}" for at in (slopes.abs() < 1e-12).nonzero().tolist()]
    assert wanted
    assert list(dx.design_slips(module).weights) == wanted


def test_bits_and_branches_are_not_slips():
    def bits(inputs):
        qml.BasisEmbedding(inputs, range(3))
        qml.CNOT([1, 0])
        return qml.expval(qml.Z(0))

    def branch(inputs):
        qml.RY(1.0 if inputs[0] > 0 else 2.0, 0)
        return qml.expval(qml.Z(0))

    assert dx.design_slips(layer(bits), RANDOM.integers(2, size=(20, 3))).features == {"inputs[2]": OUTSIDE}
    assert dx.design_slips(layer(branch), RANDOM.normal(size=(20, 2))).features == {"inputs[1]": UNUSED}


def test_features_are_named_as_the_table_names_them():
    settings = {"encoding": "angle", "ansatz": "brick-wall-ry", "n_layers": 2, "readout": "z", "epochs": 1}
    model = qc.make_classifier("variational", **settings).fit(TABLE, LABELS)
    assert list(dx.design_slips(model).features) == ["colour=g", "colour=r", "mass"]
    moved = TABLE.assign(mass=-TABLE.mass)
    assert np.allclose(model.predict_proba(moved), model.predict_proba(TABLE))


def test_features_that_the_classical_part_loses():
    rows = TABLE[["size", "mass"]].assign(flat=1.0)
    model = qc.VariationalClassifier(ansatz="basic", epochs=1).fit(rows, LABELS)
    model.module_.encoder.weight.data[:, 1] = 0
    features = dx.design_slips(model).features
    assert list(features) == ["mass", "flat"]
    assert "classical maps" in features["mass"]
    assert "constant" in features["flat"]
    assert not dx.design_slips(qc.make_classifier("tree", epochs=1).fit(TABLE, LABELS))


def test_columns_that_a_bayesian_model_cannot_use():
    assert list(dx.design_slips(qc.QuantumNaiveBayes().fit(TABLE, LABELS)).features) == ["colour"]
    edges = [("y", "size"), ("y", "unseen"), ("colour", "unseen")]
    network = qc.QuantumBayesianNetwork(edges, hidden={"unseen": 2}, n_init=1, tol=0.1).fit(TABLE, LABELS)
    assert dx.design_slips(network).features == {
        "colour": "has no path to the target",
        "mass": "is not a node of the network",
    }


def test_features_are_named_through_nested_pipelines():
    inner = qc.make_classifier("dressed", epochs=1)
    model = make_pipeline("passthrough", FunctionTransformer(feature_names_out="one-to-one"), inner)
    model.fit(TABLE, LABELS)
    inner[-1].module_.encoder.weight.data[:, -1] = 0
    assert list(dx.design_slips(model).features) == ["mass"]
    assert qc.export_qasm(model, TABLE.iloc[0]).qasm == qc.export_qasm(inner, TABLE.iloc[0]).qasm
