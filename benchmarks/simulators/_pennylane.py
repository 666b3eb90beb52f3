"""A workload as a PennyLane quantum function."""

from collections.abc import Callable
from typing import Any

import pennylane as qml

from benchmarks.workloads import Workload, fuse_rot


def quantum_function(workload: Workload, rot: bool = False) -> Callable[[Any, Any], list[Any]]:
    """Return `circuit(inputs, weights)`, for one row or a batch; `rot` writes RZ RY RZ as Rot."""
    gates = fuse_rot(workload.gates) if rot else workload.gates
    n_columns = 0 if workload.amplitudes else workload.n_features

    def circuit(inputs: Any, weights: Any) -> list[Any]:
        if workload.amplitudes:
            qml.StatePrep(inputs, wires=range(workload.n_qubits))
        features = [inputs[..., column] for column in range(n_columns)]
        for name, wires, angles in gates:
            getattr(qml, name)(*(angle.pick(weights, features) for angle in angles), wires=wires)
        return [qml.expval(qml.Z(wire)) for wire in workload.measured]

    return circuit
