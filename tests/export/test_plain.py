"""The plain QNodes, run by PennyLane alone, measure what the models do."""

import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.svm import SVC

import qml_classifier as qc
from qml_classifier.models.registry import MODELS


def run(circuit, row):
    result = circuit.qnode(circuit.inputs(row), **circuit.weights)
    return (
        np.array([float(value) for value in result])
        if isinstance(result, list)
        else np.array(result.tolist())
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_row_may_come_in_any_form(name, preset, penguins):
    circuit, table = qc.circuits_of(preset(name))[0], penguins[0]
    wanted = circuit.inputs(table)
    assert wanted.shape == (len(table), circuit.n_inputs)
    assert circuit.qnode.device.name == "default.qubit"
    for row in table.iloc[4], dict(table.iloc[4][::-1]), list(table.iloc[4]):
        assert_allclose(circuit.inputs(row), wanted[4], atol=1e-12)
    assert circuit.draw(table.iloc[4]).startswith("0: ")
    assert circuit.draw(table[4:5]) == circuit.draw(table.iloc[4])
    with pytest.raises(ValueError, match="one row, but got 2"):
        circuit.draw(table[:2])


def test_a_loaded_pipeline_gives_its_measurements(preset, penguins, tmp_path):
    model, row = preset("reuploading"), penguins[0].iloc[4]
    qc.save(model, tmp_path / "model.qmlc")
    (circuit,) = qc.circuits_of(qc.load(tmp_path / "model.qmlc"))
    logits = model[-1].module_.head(torch.tensor(run(circuit, row))).detach()
    assert_allclose(logits.softmax(0), model.predict_proba(penguins[0])[4])


def test_naive_bayes_gives_the_posterior_of_any_row(preset, penguins):
    model, table = preset("naive-bayes"), penguins[0]
    for circuit in qc.circuits_of(model) + qc.circuits_of(model, table.iloc[9]):
        kept = run(circuit, table.iloc[4])[:3]
        assert_allclose(kept / kept.sum(), model.predict_proba(table)[4], atol=1e-12)


def test_a_fidelity_kernel_has_a_circuit_for_each_support_vector(preset, penguins):
    model, table = preset("fidelity-kernel"), penguins[0]
    features = model[0].transform(table)
    wanted = model[-1].gram(features[4:5], features[model[-1].support_])[0]
    assert_allclose([run(circuit, table.iloc[4])[0] for circuit in qc.circuits_of(model)], wanted, atol=1e-12)


def test_modules_and_layers_hand_over_copies_of_their_weights():
    @qml.qnode(qml.device("default.qubit"))
    def qnode(inputs, theta):
        qml.RY(inputs[0] * inputs[1] + theta, 0)
        return qml.expval(qml.Z(0))

    row, layer = torch.tensor([0.3, 0.8]), qc.QuantumLayer(qnode, {"theta": 1})
    with pytest.raises(ValueError, match="not known yet"):
        qc.circuits_of(layer)
    (circuit,) = qc.circuits_of(layer, row)
    assert run(circuit, row) == pytest.approx(np.cos(0.24 + layer.theta.item()))
    circuit.weights["theta"].zero_()
    assert layer.theta != 0
    for module in (
        qc.LabelQubitModel(2, learn_boundary=True),
        qc.SequentialModel(qc.local_rotations_layer(1, "Y")),
    ):
        assert (1 - run(qc.circuits_of(module, row)[0], row)) / 2 == pytest.approx(
            module(row).item(), abs=1e-6
        )
    with pytest.raises(TypeError, match="got a SVC"):
        qc.circuits_of(SVC())


def test_a_function_that_indexes_a_batch_axis_is_drawn():
    @qml.qnode(qml.device("default.qubit", wires=1))
    def qnode(inputs):
        qml.RY(inputs[:, 1], 0)
        return qml.expval(qml.Z(0))

    layer = qc.QuantumLayer(qnode, {})
    assert "RY" in qc.circuits_of(layer, [0.3, 0.8])[0].draw([0.3, 0.8])
    with pytest.raises(ValueError, match="sequence of numbers"):
        qc.circuits_of(layer, {"a": 0.3, "b": 0.8})


def test_complex_amplitudes_keep_their_imaginary_parts():
    model, row = qc.SequentialModel([(0, [], "X", 0)], [0.7]), np.array([1, 1j])
    assert run(qc.circuits_of(model, row)[0], row) == pytest.approx(np.sin(0.7))
    with pytest.raises(ValueError, match="`X` is complex"):
        qc.diagnostics.entanglement(model, row[None])
