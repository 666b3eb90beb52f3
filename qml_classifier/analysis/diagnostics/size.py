"""Gate counts and depth, in the gates that an export has."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator

from qml_classifier._text import counted
from qml_classifier.analysis.diagnostics.result import Result
from qml_classifier.analysis.diagnostics.subject import is_bayesian, subject_of
from qml_classifier.circuits.basic_gates import basic_gates, depth
from qml_classifier.models.plain import circuits_of


@dataclass(frozen=True, eq=False)
class CircuitSize(Result):
    """One circuit, without the changes of basis before its measurements.

    Attributes:
        gates: How many there are of each, by their names in OpenQASM.
        depth: The most gates on any path, if every pair of qubits is connected.
        n_weights: The numbers that the QNode takes besides a row.
        n_circuits: How many circuits of this shape one prediction takes, each in one or more bases.
    """

    n_qubits: int
    n_gates: int
    n_two_qubit_gates: int
    depth: int
    two_qubit_depth: int
    gates: dict[str, int]
    n_weights: int
    n_circuits: int

    def __str__(self) -> str:
        kinds = ", ".join(f"{count:,} {name}" for name, count in self.gates.items())
        return (
            f"{counted(self.n_qubits, 'qubit')}, {counted(self.n_gates, 'gate')}{f' ({kinds})' * bool(kinds)}, "
            f"depth {self.depth:,}. Two-qubit gates: {self.n_two_qubit_gates:,}, depth {self.two_qubit_depth:,}."
            + f" A prediction takes {self.n_circuits:,} such circuits."
            * (self.n_circuits > 1)
        )

    def _draw(self, ax: Axes) -> None:
        ax.bar_label(ax.barh(list(self.gates), list(self.gates.values())), padding=3)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.invert_yaxis()
        ax.set_xlabel(f"Gates, on {counted(self.n_qubits, 'qubit')} at a depth of {self.depth:,}")


def circuit_size(subject: Any, X: Any = None, **design: Any) -> CircuitSize:
    """Count the gates after decomposing them to one qubit and two, state preparation included.

    Nothing is merged, cancelled or routed, and nothing is simulated. A Bayesian model's circuit is the one
    that uses every feature and node.
    """
    if is_bayesian(subject) and not design:
        circuit = circuits_of(subject)[0]
        inputs = torch.ones(circuit.n_inputs, dtype=torch.float64)
    else:
        found = subject_of(subject, X, design)
        circuit, inputs = found.circuit, found.draw_inputs(np.random.default_rng(0), 1)[0]
    circuits = circuits_of(subject) if isinstance(subject, BaseEstimator) else [circuit]
    tape = circuits[0].tape(inputs)
    wires = circuits[0].wires(tape)
    gates = basic_gates(tape.operations, wires)
    pairs = [gate for gate in gates if len(gate.qubits) == 2]
    return CircuitSize(
        n_qubits=len(wires),
        n_gates=len(gates),
        n_two_qubit_gates=len(pairs),
        depth=depth(gates),
        two_qubit_depth=depth(pairs),
        gates=dict(Counter(gate.name for gate in gates).most_common()),
        n_weights=sum(weight.numel() for weight in circuit.weights.values()),
        n_circuits=len(circuits),
    )
