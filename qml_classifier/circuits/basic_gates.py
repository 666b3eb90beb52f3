"""Rewrites any circuit in the one- and two-qubit gates that OpenQASM 2.0 and 3 both have."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from scipy.linalg import hadamard

from qml_classifier.engine.frontend.tapes import as_array, split_preparations

_NAMES = {
    "PauliX": "x",
    "PauliY": "y",
    "PauliZ": "z",
    "Hadamard": "h",
    "S": "s",
    "Adjoint(S)": "sdg",
    "T": "t",
    "Adjoint(T)": "tdg",
    "RX": "rx",
    "RY": "ry",
    "RZ": "rz",
    "PhaseShift": "u1",
    "CNOT": "cx",
    "CZ": "cz",
}
_UNSEEN = ("Barrier", "GlobalPhase", "Identity", "Snapshot", "WireCut")
_CONTROLLED_ROTATIONS = {"RX": "X", "RY": "Y", "RZ": "Z"}
_MAX_SELECTING_WIRES = 7
"""Up to here 2^k CNOTs are fewer than PennyLane's linear construction for k controls takes."""


class BasicGate(NamedTuple):
    """A gate of `qelib1.inc`. Of two qubits, the first is the control."""

    name: str
    qubits: tuple[int, ...]
    angles: tuple[float, ...] = ()


def basic_gates(operations: Sequence[Any], wires: Sequence[Hashable]) -> list[BasicGate]:
    r"""Gates that prepare the same state from $|0 \dots 0\rangle$, up to a phase. Qubit k is `wires[k]`."""
    number = {wire: k for k, wire in enumerate(wires)}
    with qml.QueuingManager.stop_recording():
        (tape,), _ = qml.transforms.convert_to_numpy_parameters(qml.tape.QuantumScript(operations))
        prepared, rest = split_preparations(tape.operations, lambda op: not np.imag(op.data[0]).any())
        gates = [
            gate
            for op in prepared
            for gate in _real_state(np.real(op.data[0]).ravel(), [number[wire] for wire in op.wires])
        ]
        return gates + [gate for op in rest for gate in _decomposed(op, number)]


def depth(gates: Sequence[BasicGate]) -> int:
    """The most gates on any path through the circuit."""
    reached: dict[int, int] = {}
    for gate in gates:
        reached |= dict.fromkeys(gate.qubits, 1 + max(reached.get(qubit, 0) for qubit in gate.qubits))
    return max(reached.values(), default=0)


def _decomposed(op: Any, number: dict[Hashable, int]) -> Iterator[BasicGate]:
    # A decomposition may borrow work wires that the circuit does not list.
    qubits = [number.setdefault(wire, len(number)) for wire in op.wires]
    if op.name in _NAMES:
        yield BasicGate(_NAMES[op.name], tuple(qubits), tuple(as_array(angle).item() for angle in op.data))
    elif isinstance(op, qml.SelectPauliRot):
        yield from _selected(op.hyperparameters["rot_axis"], np.ravel(op.data[0]), qubits)
    elif _is_controlled_rotation(op):
        angles = np.zeros((2,) * len(op.control_wires))
        angles[tuple(map(int, op.control_values))] = as_array(op.data[0]).item()
        yield from _selected(_CONTROLLED_ROTATIONS[op.base.name], angles.ravel(), qubits)
    elif op.name in _UNSEEN:
        return
    elif op.has_decomposition and not isinstance(op, qml.ops.Conditional):
        for part in op.decomposition():
            yield from _decomposed(part, number)
    else:
        raise ValueError(f"The circuit's {op.name} cannot be written as one- and two-qubit gates.")


def _is_controlled_rotation(op: Any) -> bool:
    return (
        isinstance(op, qml.ops.Controlled)
        and op.base.name in _CONTROLLED_ROTATIONS
        and len(op.control_wires) <= _MAX_SELECTING_WIRES
    )


def _real_state(amplitudes: NDArray, qubits: Sequence[int]) -> Iterator[BasicGate]:
    """Each qubit splits the weight of the ones before it, and the last one also sets the signs.

    PennyLane's general preparation takes twice the CNOTs if an amplitude is negative, and its arcsine loses
    half the digits of a small one.
    """
    for done in range(len(qubits)):
        halves = amplitudes.reshape(2**done, 2, -1)
        zero, one = (halves[..., 0] if done == len(qubits) - 1 else np.linalg.norm(halves, axis=2)).T
        yield from _selected("Y", 2 * np.arctan2(one, zero), qubits[: done + 1])


def _selected(axis: str, angles: NDArray, qubits: Sequence[int]) -> Iterator[BasicGate]:
    """Turn the last qubit by `angles[i]` where the others spell i, highest bit first (Möttönen et al.).

    A flip between two rotations reverses the second, so with flips in Gray-code order the angles that
    arrive are the Walsh transform of those that are applied.
    """
    *controls, target = qubits
    turns = _walsh(angles) / len(angles)
    codes = [step ^ (step >> 1) for step in range(len(angles))]
    for code, following in zip(codes, [*codes[1:], 0], strict=True):
        yield BasicGate(f"r{axis.lower()}", (target,), (float(turns[code]),))
        if controls:
            yield BasicGate(
                "cz" if axis == "X" else "cx", (controls[-(code ^ following).bit_length()], target)
            )


def _walsh(values: NDArray) -> NDArray:
    """The Hadamard matrix is a Kronecker product, so two factors of the square root's size do."""
    table = values.reshape(1 << len(values).bit_length() // 2, -1)
    result: NDArray = hadamard(table.shape[0]) @ table @ hadamard(table.shape[1])
    return result.ravel()
