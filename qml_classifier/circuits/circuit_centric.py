"""The quantum function of the circuit-centric classifier (Schuld, Bocharov, Svore and Wiebe, 2018)."""

from collections.abc import Callable, Sequence
from typing import Any

import pennylane as qml

from qml_classifier._checks import whole
from qml_classifier.circuits.structure import ControlledRotation

_ROTATIONS = {"X": qml.RX, "Y": qml.RY, "Z": qml.RZ}


def feature_register_size(n_features: int) -> int:
    r"""The $\lceil \log_2 d \rceil$ qubits whose amplitudes hold $d$ features."""
    return (whole("n_features", n_features) - 1).bit_length()


def apply_structure(structure: Sequence[ControlledRotation], angles: Any) -> None:
    """Queue the structure's gates in order, with qubit k on wire k."""
    for gate in structure:
        rotation = _ROTATIONS[gate.axis](angles[gate.parameter_index], wires=gate.target)
        if gate.controls:
            qml.ctrl(rotation, control=gate.controls)


def circuit_centric(structure: Sequence[ControlledRotation], n_qubits: int) -> Callable[..., Any]:
    r"""The quantum function `(inputs, angles)` that returns $\langle Z \rangle$ of the last qubit.

    One row of features is padded with zeros at the end and normalised. Feature $i$ is the amplitude of basis
    state $i$, where qubit $k$ is bit $k$ of $i$.
    """

    def circuit(inputs: Any, angles: Any) -> Any:
        # PennyLane takes the first listed wire as the most significant bit.
        qml.AmplitudeEmbedding(inputs, wires=range(n_qubits)[::-1], pad_with=0.0, normalize=True)
        apply_structure(structure, angles)
        return qml.expval(qml.Z(n_qubits - 1))

    return circuit
