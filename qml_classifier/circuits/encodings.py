"""Encodings: quantum functions `(inputs, wires)` that put one row of numbers into a register.

PennyLane's embedding templates have the same signature, and so may a function of your own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pennylane as qml

from qml_classifier._checks import choice
from qml_classifier.circuits.circuit_centric import feature_register_size

Gates = Callable[[Any, Sequence[int]], Any]


def amplitude_qubits(n_features: int) -> int:
    """The qubits of one register whose amplitudes hold this many features."""
    return max(feature_register_size(n_features), 1)


def angle(inputs: Any, wires: Sequence[int]) -> None:
    r"""$R_Y(x_k)$ on wire $k$. Wires beyond the last feature start again from the first."""
    for k, wire in enumerate(wires):
        qml.RY(inputs[k % len(inputs)], wire)


def amplitude(inputs: Any, wires: Sequence[int]) -> None:
    r"""$|x\rangle^{\otimes c}$: the row, padded with zeros and normalised, in as many registers as fit.

    Feature $i$ is the amplitude of basis state $i$, whose highest bit is the register's first wire.
    Wires that are left over stay at $|0\rangle$.
    """
    size = amplitude_qubits(len(inputs))
    for copy in range(max(len(wires) // size, 1)):
        qml.AmplitudeEmbedding(inputs, wires[copy * size : (copy + 1) * size], pad_with=0.0, normalize=True)


def iqp(inputs: Any, wires: Sequence[int], repeats: int = 1) -> None:
    r"""$H$ and $R_Z(x_k)$ on wire $k$, then $e^{-i x_j x_k Z_j Z_k / 2}$ on every pair, `repeats` times.

    This is `qml.IQPEmbedding`, except that wires beyond the last feature start again from the first.
    """
    x = inputs[[k % len(inputs) for k in range(len(wires))]]
    products = x[:, None] * x[None, :]
    for _ in range(repeats):
        for k, wire in enumerate(wires):
            qml.H(wire)
            qml.RZ(x[k], wire)
        for j, k in combinations(range(len(wires)), 2):
            qml.IsingZZ(products[j, k], [wires[j], wires[k]])


def two_angles(inputs: Any, wires: Sequence[int]) -> None:
    r"""$R_Y(x_k)$ and then $R_X(x_{n + k})$ on wire $k$ of $n$: two numbers for each qubit."""
    for k, wire in enumerate(wires):
        qml.RY(inputs[k], wire)
        qml.RX(inputs[len(wires) + k], wire)


@dataclass(frozen=True)
class Encoding:
    """An encoding's gates, and what they take.

    Attributes:
        gates: The quantum function `(inputs, wires)`.
        takes: "angles", one for each qubit; "amplitudes", $2^n$ for $n$ qubits; "trained" angles, which a
            trainable map makes from any number of features; or "features", as many as there are.
        reuploads: Whether the gates come again before every layer of the ansatz.
    """

    gates: Gates
    takes: str
    reuploads: bool = False


ENCODINGS = {
    "angle": Encoding(angle, "angles"),
    "amplitude": Encoding(amplitude, "amplitudes"),
    "iqp": Encoding(iqp, "angles"),
    "reuploading": Encoding(two_angles, "trained", reuploads=True),
    "dressed": Encoding(two_angles, "trained"),
}


def as_encoding(encoding: str | Gates) -> Encoding:
    """Look an encoding up by name, or wrap a quantum function `(inputs, wires)`."""
    if callable(encoding):
        return Encoding(encoding, "features")
    return ENCODINGS[choice("encoding", encoding, ENCODINGS)]
