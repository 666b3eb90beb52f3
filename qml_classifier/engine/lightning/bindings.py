"""Every use of `lightning_qubit_ops`, which is no documented API. `tests/engine/test_bindings.py` pins it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pennylane_lightning import lightning_qubit_ops

from qml_classifier.engine.program import Array, Controls, Wires

Apply = Callable[[Any, Any, bool], None]
"""Takes a register's `vector`, the gate's matrix or angle, and whether to apply its inverse."""

_VECTORS = {
    np.dtype(np.complex64): lightning_qubit_ops.StateVectorC64,
    np.dtype(np.complex128): lightning_qubit_ops.StateVectorC128,
}
_HAS_VECTOR_KERNELS = lightning_qubit_ops.runtime_info()["AVX2"]
_ALIGNMENT = 64

SWAP = np.eye(4, dtype=complex)[[0, 2, 1, 3]]
QUARTER_XX = (np.eye(4) - 1j * np.eye(4)[::-1]) / np.sqrt(2)
"""`IsingXX` by a quarter turn."""
_NAMED: tuple[tuple[str, list[float], Array], ...] = (
    ("SWAP", [], SWAP),
    ("IsingXX", [np.pi / 2], QUARTER_XX),
    ("IsingXX", [-np.pi / 2], QUARTER_XX.conj()),
)


class Register:
    """A lightning state vector, and an array of shape `(2**n_wires, lanes)` to copy it to and from.

    It copies only when the side that is asked for is behind. `getState` silently ignores an array of another
    dtype or stride, so it only ever gets this one.

    Attributes:
        parts: The same array with real and imaginary parts side by side, `(2**n_wires, 2 * lanes)`.
    """

    def __init__(self, n_wires: int, lanes: int, dtype: np.dtype) -> None:
        self._vector = _VECTORS[dtype](n_wires + lanes.bit_length() - 1)
        size = dtype.itemsize * lanes << n_wires
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        self._shape, self._dtype, self._real = (2**n_wires, lanes), dtype, np.finfo(dtype).dtype
        self._vector_is_behind = self._array_is_behind = False
        self.load(memory[start : start + size].view(dtype))

    @property
    def vector(self) -> Any:
        """For gates to act on, until the next call to a method."""
        if self._vector_is_behind:
            self._vector.updateData(self._flat)
            self._vector_is_behind = False
        self._array_is_behind = True
        return self._vector

    def pull(self) -> Array:
        """The state in `array`. After changing that, call `push`."""
        if self._array_is_behind:
            self._vector.getState(self._flat)
            self._array_is_behind = False
        return self.array

    def spare(self) -> Array:
        """The state in `array`, which may be overwritten without changing the state."""
        self.pull()
        _ = self.vector
        return self.array

    def push(self) -> None:
        """Make what `array` holds the state."""
        self._vector_is_behind, self._array_is_behind = True, False

    def load(self, state: Array) -> None:
        """Make another array of the same size the state. It becomes `array`, and so will be overwritten."""
        self.array = np.ascontiguousarray(state, self._dtype).reshape(self._shape)
        self.parts, self._flat = self.array.view(self._real), self.array.ravel()
        self.push()


def matrix_gate(wires: Wires, controls: Controls, dtype: np.dtype) -> Apply:
    """Applies a C-contiguous matrix of `dtype`."""
    targets, on, values = list(wires), [wire for wire, _ in controls], [value for _, value in controls]
    if controls:
        controlled = _VECTORS[dtype].applyControlledMatrix
        return lambda vector, matrix, inverse: controlled(vector, matrix, on, values, targets, inverse)
    plain = _VECTORS[dtype].applyMatrix
    return lambda vector, matrix, inverse: plain(vector, matrix, targets, inverse)


def named_kernel(matrix: Array, controls: Controls) -> tuple[str, list[float]] | None:
    """The name and angles of a vectorised kernel for this gate. The one for any 4x4 matrix is far slower."""
    matches = ((name, angles) for name, angles, known in _NAMED if np.array_equal(matrix, known))
    return None if controls else next(matches, None)


def constant_gate(matrix: Array, wires: Wires, controls: Controls, dtype: np.dtype) -> tuple[Apply, Any]:
    """The quickest call for `matrix`, and the value to pass it."""
    if named := named_kernel(matrix, controls):
        return _on(getattr(_VECTORS[dtype], named[0]), list(wires)), named[1]
    return matrix_gate(wires, controls, dtype), np.ascontiguousarray(matrix, dtype)


def _on(kernel: Any, wires: list[int]) -> Apply:
    return lambda vector, angles, inverse: kernel(vector, wires, inverse, angles)


def controlled_pauli(axis: str, wires: Wires, controls: Controls, rotates: bool, dtype: np.dtype) -> Apply:
    """Applies a controlled Pauli matrix, given `[]`, or a controlled rotation, given `[angle]`."""
    targets, on, values = list(wires), [wire for wire, _ in controls], [value for _, value in controls]
    kind, both = _VECTORS[dtype], on + targets
    if values == [True] and rotates and _HAS_VECTOR_KERNELS:
        # Two half turns, the second reversed by a flip where the control is 1. All four calls are vectorised,
        # which the controlled rotations are not.
        turn, flip = getattr(kind, f"R{axis}"), kind.CNOT if axis == "Z" else kind.CZ

        def in_halves(vector: Any, angles: Any, inverse: bool) -> None:
            half = [angles[0] / 2]
            turn(vector, targets, inverse, half)
            flip(vector, both, False, [])
            turn(vector, targets, not inverse, half)
            flip(vector, both, False, [])

        return in_halves
    if values == [True] and not rotates and axis != "Y":
        return _on(kind.CNOT if axis == "X" else kind.CZ, both)
    general = getattr(kind, f"R{axis}" if rotates else f"Pauli{axis}")
    return lambda vector, angles, inverse: general(vector, on, values, targets, inverse, angles)
