"""A circuit-centric classifier's structure: a list of controlled rotations, and the layers that make one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from qml_classifier._checks import choice, whole
from qml_classifier._memory import BYTES_PER_GATE, fits_in_memory


@dataclass(frozen=True)
class ControlledRotation:
    r"""The gate $e^{-i \theta P / 2}$ on `target`, applied where every control qubit is 1.

    Args:
        target: The qubit that is rotated.
        controls: Any number of other qubits.
        axis: The Pauli operator $P$: "X", "Y" or "Z".
        parameter_index: Which of the model's angles is $\theta$. Gates may share one.
    """

    target: int
    controls: Sequence[int] = ()
    axis: str = "X"
    parameter_index: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.controls, Iterable):
            raise ValueError(f"`controls` must be a list of qubits, but is {self.controls!r}.")
        checked = {
            "target": whole("target", self.target, 0),
            "controls": tuple(whole("controls", qubit, 0) for qubit in self.controls),
            "axis": choice("axis", str(self.axis).upper(), ("X", "Y", "Z")),
            "parameter_index": whole("parameter_index", self.parameter_index, 0),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.target in self.controls:
            raise ValueError(f"Qubit {self.target} cannot control its own rotation.")
        if len(set(self.controls)) < len(self.controls):
            raise ValueError(f"`controls` names a qubit twice: {list(self.controls)}.")


GateLike = ControlledRotation | Mapping[str, Any] | Sequence[Any]


def as_structure(gates: Iterable[GateLike]) -> list[ControlledRotation]:
    """Check a structure. A gate may be a mapping of its fields, or `(target, controls, axis, index)`."""
    if isinstance(gates, str | Mapping) or not isinstance(gates, Iterable):
        raise ValueError(f"A structure is a list of gates, but this is {gates!r}.")
    structure = []
    for position, gate in enumerate(gates):
        try:
            structure.append(_as_gate(gate))
        except ValueError as error:
            raise ValueError(f"Gate {position} of the structure: {error}") from None
    return structure


def _as_gate(gate: GateLike) -> ControlledRotation:
    names = [field.name for field in fields(ControlledRotation)]
    if isinstance(gate, ControlledRotation):
        return gate
    if isinstance(gate, Mapping):
        given = {choice("key", key, names): value for key, value in gate.items()}
        # Left to its default, every gate would silently share angle 0.
        if missing := [name for name in names if name not in given and name != "controls"]:
            raise ValueError(f"`{missing[0]}` is missing.")
        return ControlledRotation(**given)
    if isinstance(gate, list | tuple):
        if any(isinstance(part, ControlledRotation) for part in gate):
            raise ValueError("This is a whole layer. Join layers with `combined_structure`.")
        if len(gate) == len(names):
            return ControlledRotation(*gate)
    raise ValueError(f"Expected a ControlledRotation or ({', '.join(names)}), but got {gate!r}.")


def qubits_required(structure: Iterable[GateLike]) -> int:
    """The highest target or control plus one; 0 with no gates."""
    return max((max((gate.target, *gate.controls)) + 1 for gate in as_structure(structure)), default=0)


def parameters_required(structure: Iterable[GateLike]) -> int:
    """The highest parameter index plus one; 0 with no gates."""
    return max((gate.parameter_index + 1 for gate in as_structure(structure)), default=0)


def partial_rotations_layer(qubits: Iterable[int], axis: str) -> list[ControlledRotation]:
    """One uncontrolled rotation on each listed qubit. Its parameter index is its position in the list."""
    return [ControlledRotation(qubit, (), axis, index) for index, qubit in enumerate(qubits)]


def local_rotations_layer(n_qubits: int, axis: str) -> list[ControlledRotation]:
    """One uncontrolled rotation on every qubit."""
    _check_gate_count(whole("n_qubits", n_qubits))
    return partial_rotations_layer(range(n_qubits), axis)


def cyclic_entangling_layer(n_qubits: int, axis: str, stride: int = 1) -> list[ControlledRotation]:
    """Gate i rotates qubit i under the control of qubit `(i + stride) % n_qubits`."""
    if whole("stride", stride, None) % whole("n_qubits", n_qubits, 2) == 0:
        raise ValueError(
            f"With a stride of {stride} on {n_qubits} qubits, each qubit would control itself. "
            f"Use a stride that is not a multiple of {n_qubits}."
        )
    return [
        replace(gate, controls=((gate.target + stride) % n_qubits,))
        for gate in local_rotations_layer(n_qubits, axis)
    ]


def combined_structure(layers: Iterable[Iterable[GateLike]]) -> list[ControlledRotation]:
    """Join layers. Each one's parameter indices rise by the number of parameters before it."""
    structure: list[ControlledRotation] = []
    offset = 0
    for layer in map(as_structure, layers):
        structure += [replace(gate, parameter_index=gate.parameter_index + offset) for gate in layer]
        offset += parameters_required(layer)
    return structure


def layered_structure(n_qubits: int, n_layers: int) -> list[ControlledRotation]:
    """A general-purpose structure: layers of Y rotations and cyclic controlled-Y rotations.

    The stride goes through 1, 2, ..., `n_qubits - 1` from layer to layer, and a last Y rotation turns the
    measured qubit. Y rotations keep real amplitudes real, so no angle is spent on a phase.
    """
    _check_gate_count(2 * whole("n_qubits", n_qubits) * whole("n_layers", n_layers))
    layers = []
    for depth in range(n_layers if n_qubits > 1 else 0):
        stride = 1 + depth % (n_qubits - 1)
        layers += [local_rotations_layer(n_qubits, "Y"), cyclic_entangling_layer(n_qubits, "Y", stride)]
    return combined_structure([*layers, partial_rotations_layer([n_qubits - 1], "Y")])


def _check_gate_count(n_gates: int) -> None:
    fits_in_memory(f"A structure of {n_gates:,} gates", n_gates * BYTES_PER_GATE)
