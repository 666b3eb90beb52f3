"""The circuits of quantum kernels: an encoding, and one of three ways to read it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pennylane as qml

from qml_classifier._checks import choice, whole
from qml_classifier.circuits.encodings import ENCODINGS, Encoding, Gates, amplitude_qubits, as_encoding


def heisenberg(inputs: Any, wires: Sequence[int], steps: int = 1) -> None:
    r"""Evolve a chain of spins under $\sum_k x_k (XX + YY + ZZ)_{k, k+1} / 4$, in `steps` Trotter steps.

    The spins start along Z, X, Y, Z, ... Neighbours are then at right angles, so each feature turns its two
    spins equally fast. It takes one wire more than features; further links start again from the first feature.
    """
    for k, wire in enumerate(wires):
        if k % 3 == 1:
            qml.RY(math.pi / 2, wire)
        elif k % 3 == 2:
            qml.RX(-math.pi / 2, wire)
    x = inputs / (2 * steps)
    for _ in range(steps):
        for k, link in enumerate(pairwise(wires)):
            for gate in qml.IsingXX, qml.IsingYY, qml.IsingZZ:
                gate(x[k % len(inputs)], link)


def kernel_encoding(encoding: str | Gates) -> Encoding:
    """As `as_encoding`, with "heisenberg" and without the encodings that need training."""
    if callable(encoding):
        return as_encoding(encoding)
    fixed = {name: each for name, each in ENCODINGS.items() if each.takes != "trained"}
    fixed["heisenberg"] = Encoding(heisenberg, "angles")
    if isinstance(encoding, str) and encoding in ENCODINGS.keys() - fixed.keys():
        raise ValueError(
            f"The encoding {encoding!r} has weights, which a kernel does not train. "
            f"Choose from: {', '.join(fixed)}. Or use VariationalClassifier."
        )
    return fixed[choice("encoding", encoding, fixed)]


def qubits_for(encoding: Encoding, n_features: int) -> int:
    """The fewest qubits that hold this many features. A user's function is taken to need one for each."""
    if encoding.takes == "amplitudes":
        return amplitude_qubits(n_features)
    return n_features + (encoding.gates is heisenberg)


@dataclass(frozen=True)
class KernelCircuit:
    r"""$|\phi(x)\rangle$: `encoding`, `repeats` times, on `n_qubits`. Its methods are quantum functions."""

    encoding: Encoding
    n_qubits: int
    repeats: int

    def __post_init__(self) -> None:
        whole("n_qubits", self.n_qubits)
        if whole("repeats", self.repeats) > 1 and self.encoding.takes == "amplitudes":
            raise ValueError("Amplitudes cannot be encoded again. For more copies, raise `n_qubits`.")

    @property
    def overlap_qubits(self) -> int:
        return self.n_qubits * (2 if self.encoding.takes == "amplitudes" else 1)

    def prepare(self, row: Any, first_wire: int = 0) -> None:
        wires = list(range(first_wire, first_wire + self.n_qubits))
        if self.encoding.gates is heisenberg:
            heisenberg(row, wires, self.repeats)
        else:
            for _ in range(self.repeats):
                self.encoding.gates(row, wires)

    def state(self, inputs: Any) -> Any:
        self.prepare(inputs)
        return qml.state()

    def projections(self, inputs: Any) -> Any:
        """X of every qubit, then Y of every qubit, then Z."""
        self.prepare(inputs)
        return [qml.expval(pauli(wire)) for pauli in (qml.X, qml.Y, qml.Z) for wire in range(self.n_qubits)]

    def overlap(self, inputs: Any) -> Any:
        r"""The outcome probabilities for two rows side by side, whose mean score is their fidelity.

        It prepares the first row and undoes the second, and the outcome of all zeros scores 1. Undoing
        amplitudes takes $2^n$ gates, so those are prepared in two registers and measured in the Bell basis,
        where an outcome scores -1 to the power of the number of pairs that read 11.
        """
        first, second = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
        self.prepare(first)
        if self.overlap_qubits == self.n_qubits:
            qml.adjoint(self.prepare, lazy=False)(second)
        else:
            self.prepare(second, self.n_qubits)
            for wire in range(self.n_qubits):
                qml.CNOT([wire, self.n_qubits + wire])
                qml.H(wire)
        return qml.probs(wires=range(self.overlap_qubits))

    def fidelity(self, probabilities: Any) -> Any:
        """The mean score of `overlap`'s outcomes, from a NumPy array of shape `(pairs, outcomes)`."""
        if self.overlap_qubits == self.n_qubits:
            return probabilities[:, 0]
        outcomes = np.arange(2**self.n_qubits)
        return probabilities @ (-1.0) ** np.bitwise_count(outcomes[:, None] & outcomes).ravel()
