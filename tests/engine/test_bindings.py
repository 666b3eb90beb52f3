"""What the default back end assumes of lightning's undocumented bindings."""

import numpy as np
import pennylane as qml
import pytest
from scipy.stats import unitary_group

from qml_classifier.engine.lightning.bindings import (
    QUARTER_XX,
    SWAP,
    Register,
    constant_gate,
    controlled_pauli,
    matrix_gate,
)

CONTROLS = [((2, True),), ((2, False),), ((0, True), (2, False))]


@pytest.fixture(params=[np.complex64, np.complex128])
def dtype(request):
    return np.dtype(request.param)


def assert_applies(apply, value, op, controls, dtype):
    """On three wires with eight rows folded in below them, forwards and then back."""
    register, rng = Register(3, 8, dtype), np.random.default_rng(0)
    state = register.array[...] = rng.normal(size=(8, 8)) + 1j * rng.normal(size=(8, 8))
    register.push()
    register.spare().fill(0)
    matrix = qml.matrix(qml.ctrl(op, *zip(*controls, strict=True)) if controls else op, range(3))
    for inverse, expected in (False, matrix @ state), (True, state):
        apply(register.vector, value, inverse)
        np.testing.assert_allclose(register.pull(), expected, atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("wires", "controls"), [((1,), ()), ((2, 0), ()), ((1, 0), CONTROLS[1]), ((1,), CONTROLS[2])]
)
def test_matrices(dtype, wires, controls):
    matrix = unitary_group.rvs(2 ** len(wires), random_state=0)
    apply = matrix_gate(wires, controls, dtype)
    assert_applies(
        apply, np.ascontiguousarray(matrix, dtype), qml.QubitUnitary(matrix, wires), controls, dtype
    )


@pytest.mark.parametrize("controls", CONTROLS)
@pytest.mark.parametrize("axis", "XYZ")
def test_controlled_paulis_and_rotations(dtype, axis, controls):
    pauli, rotation = getattr(qml, axis)(1), getattr(qml, f"R{axis}")(0.7, 1)
    assert_applies(controlled_pauli(axis, (1,), controls, False, dtype), [], pauli, controls, dtype)
    assert_applies(controlled_pauli(axis, (1,), controls, True, dtype), [0.7], rotation, controls, dtype)


@pytest.mark.parametrize("controls", [(), ((1, True),)])
@pytest.mark.parametrize("matrix", [SWAP, QUARTER_XX, QUARTER_XX.conj()])
def test_constants_with_kernels_of_their_own(dtype, matrix, controls):
    apply, value = constant_gate(matrix, (2, 0), controls, dtype)
    assert_applies(apply, value, qml.QubitUnitary(matrix, (2, 0)), controls, dtype)


def test_loading_another_array(dtype):
    register, state = Register(2, 4, dtype), np.arange(16).reshape(2, 2, 4).astype(dtype)
    register.load(state)
    np.testing.assert_array_equal(register.pull(), state.reshape(4, 4))
