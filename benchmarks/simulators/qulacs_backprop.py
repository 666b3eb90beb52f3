"""Qulacs, which has float64 only and takes one row at a time. Its qubit 0 is the least significant bit."""

from functools import reduce

import numpy as np
from qulacs import ParametricQuantumCircuit, QuantumState, gate

from benchmarks.simulators import Step
from benchmarks.workloads import Angle, Data, Workload

# Each rotation as a product of exp(-i scale angle P / 2), given as (P, scale).
_PAULI_ROTATIONS = {
    **{f"R{p}": [(p, 1.0)] for p in "XYZ"},
    **{f"CR{p}": [(f"I{p}", 0.5), (f"Z{p}", -0.5)] for p in "XYZ"},
    **{f"Ising{p}{p}": [(p + p, 1.0)] for p in "XYZ"},
}


def _translate(workload: Workload) -> tuple[ParametricQuantumCircuit, list[tuple[Angle, float]]]:
    """Return the circuit, and each of its parameters as a multiple of an angle."""
    circuit, parameters = ParametricQuantumCircuit(workload.n_qubits), []
    if workload.amplitudes:
        # Backprop always starts from |0>, so a row is loaded as a diagonal gate on the uniform state.
        for qubit in range(workload.n_qubits):
            circuit.add_H_gate(qubit)
    for name, wires, angles in workload.gates:
        qubits = [workload.n_qubits - 1 - wire for wire in wires]
        if not angles:
            circuit.add_gate(getattr(gate, name)(*qubits))
            continue
        for word, scale in _PAULI_ROTATIONS[name]:
            if len(letters := word.lstrip("I")) == 1:
                getattr(circuit, f"add_parametric_R{letters}_gate")(qubits[-1], 0.0)
            else:
                circuit.add_parametric_multi_Pauli_rotation_gate(qubits, ["IXYZ".index(p) for p in word], 0.0)
            parameters.append((angles[0], -scale))  # Qulacs rotates the other way.
    return circuit, parameters


def build(workload: Workload, data: Data) -> Step:
    n = workload.n_qubits
    circuit, parameters = _translate(workload)
    trained, encoded = (
        [(slot, angle.position, scale) for slot, (angle, scale) in enumerate(parameters) if angle.source == s]
        for s in ("weight", "feature")
    )
    state = QuantumState(n)

    def set_angles(slots: list[tuple[int, int, float]], values: np.ndarray) -> None:
        angles = values.tolist()
        for slot, position, scale in slots:
            circuit.set_parameter(slot, scale * angles[position])

    def row_gradient(target: np.ndarray) -> list[float]:
        state.set_zero_state()
        circuit.update_quantum_state(state)
        outputs = [2 * state.get_zero_probability(n - 1 - wire) - 1 for wire in workload.measured]
        # One sweep serves all outputs: the loss weights their Zs into a single diagonal observable.
        slopes = dict(zip(workload.measured, 2 * (outputs - target) / data.targets.size, strict=True))
        diagonal = reduce(np.add.outer, [(slopes.get(w, 0.0), -slopes.get(w, 0.0)) for w in range(n)])
        state.load(2 * diagonal.ravel() * state.get_vector())
        return circuit.backprop_inner_product(state)

    def step() -> np.ndarray:
        set_angles(trained, data.weights)
        by_slot = np.zeros(len(parameters))
        for row, target in zip(data.inputs, data.targets, strict=True):
            if workload.amplitudes:
                circuit.add_gate(gate.DiagonalMatrix(list(range(n)), row.astype(complex) * 2 ** (n / 2)), n)
                by_slot += row_gradient(target)
                circuit.remove_gate(n)
            else:
                set_angles(encoded, row)
                by_slot += row_gradient(target)
        gradient = np.zeros(len(data.weights))
        for slot, position, scale in trained:
            gradient[position] += scale * by_slot[slot]
        return gradient

    return step
