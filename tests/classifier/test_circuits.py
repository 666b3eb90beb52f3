from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qml_classifier as qc
from qml_classifier.circuits.circuit_centric import feature_register_size
from qml_classifier.circuits.structure import as_structure, parameters_required


@pytest.mark.parametrize(
    ("layer", "gates"),
    [
        (qc.local_rotations_layer(3, "Y"), [(0, (), "Y", 0), (1, (), "Y", 1), (2, (), "Y", 2)]),
        (qc.partial_rotations_layer([4, 5, 6], "y"), [(4, (), "Y", 0), (5, (), "Y", 1), (6, (), "Y", 2)]),
        (qc.cyclic_entangling_layer(3, "X", 2), [(0, (2,), "X", 0), (1, (0,), "X", 1), (2, (1,), "X", 2)]),
        (qc.cyclic_entangling_layer(3, "X", -1), [(0, (2,), "X", 0), (1, (0,), "X", 1), (2, (1,), "X", 2)]),
        (
            qc.combined_structure([[(0, [2], "X", 0), (1, [0], "X", 1)], [(2, [1], "Z", 0)]]),
            [(0, (2,), "X", 0), (1, (0,), "X", 1), (2, (1,), "Z", 2)],
        ),
        (qc.combined_structure([]), []),
    ],
)
def test_layers(layer, gates):
    assert [astuple(gate) for gate in layer] == gates


@pytest.mark.parametrize(
    ("first", "indices"), [([(0, [], "X", 1)], [1, 2]), ([(0, [], "X", 0), (1, [], "X", 0)], [0, 0, 1])]
)
def test_combining_neither_collides_nor_leaves_gaps(first, indices):
    assert [gate.parameter_index for gate in qc.combined_structure([first, [(0, [], "Y", 0)]])] == indices


def test_sizes():
    assert qc.qubits_required([(3, [7, 9], "X", 0), (8, [], "Y", 1)]) == 10
    assert qc.qubits_required([]) == parameters_required([]) == 0
    assert [feature_register_size(d) for d in (1, 2, 3, 4, 5, 784)] == [0, 1, 2, 2, 3, 10]


@pytest.mark.parametrize("n_qubits", [1, 2, 5])
def test_layered_structure_gives_each_gate_an_angle_and_ends_on_the_measured_qubit(n_qubits):
    structure = qc.layered_structure(n_qubits, 6)
    assert [gate.parameter_index for gate in structure] == list(range(len(structure)))
    assert structure[-1].target == n_qubits - 1 == qc.qubits_required(structure) - 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: qc.ControlledRotation(0, (0,)), "own rotation"),
        (lambda: qc.ControlledRotation(0, (1, 1)), "twice"),
        (lambda: qc.ControlledRotation(0, (-1,)), "at least 0"),
        (lambda: qc.ControlledRotation(0, 1), "list of qubits"),
        (lambda: qc.ControlledRotation(0.5), "whole number"),
        (lambda: qc.ControlledRotation(0, axis="W"), "X, Y, Z"),
        (lambda: qc.ControlledRotation(0, parameter_index=-1), "parameter_index"),
        (lambda: qc.local_rotations_layer(0, "X"), "at least 1"),
        (lambda: qc.cyclic_entangling_layer(3, "X", 6), "control itself"),
        (lambda: qc.cyclic_entangling_layer(1, "X"), "at least 2"),
        (lambda: as_structure([qc.local_rotations_layer(4, "X")]), "combined_structure"),
        (lambda: as_structure([{"target": 0, "axis": "X"}]), "Gate 0.*parameter_index"),
        (lambda: as_structure([{"targte": 0}]), "Did you mean 'target'"),
        (lambda: qc.split_fanout([1, 2], [1]), "one constant for each"),
        (lambda: qc.pad_tail([1, 2], [np.nan]), "finite"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda: qc.local_rotations_layer(10**12, "X"),
        lambda: qc.layered_structure(4, 10**12),
        lambda: qc.split_fanout(np.ones(60), np.ones(60)),
        lambda: qc.tensor_copies([1, 2], 10**12),
    ],
)
def test_absurd_sizes_are_refused(build):
    with pytest.raises(MemoryError, match="of memory, but"):
        build()


def test_feature_maps():
    assert_array_equal(qc.product_kernel([[2, 3], [4, 5]], scale=0.5), [[2, 3, 3], [4, 5, 10]])
    assert_array_equal(qc.pad_left([2, 3], [7, 8]), [7, 8, 2, 3])
    assert_array_equal(qc.pad_tail([[2, 3]]), [[2, 3, 1]])
    assert_array_equal(qc.split_fanout([2, 3], [5, 7]), [5 * 7, 5 * 3, 2 * 7, 2 * 3])
    assert_allclose(qc.tensor_copies([[1, 2, 3]], 2), [np.kron([1, 2, 3, 0], [1, 2, 3, 0])])
    assert qc.tensor_copies(np.ones((0, 3), np.float32), 2).shape == (0, 16)
    assert qc.product_kernel(np.ones(2, np.float32)).dtype == np.float32
