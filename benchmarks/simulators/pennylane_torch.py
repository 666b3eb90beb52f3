"""A stock PennyLane device under torch."""

from typing import Any

import numpy as np
import pennylane as qml
import torch

from benchmarks.simulators import Step
from benchmarks.simulators._pennylane import quantum_function
from benchmarks.simulators._torch import training_step
from benchmarks.workloads import Data, Workload


def build(
    workload: Workload, data: Data, device: str, rot: bool = False, on: str = "cpu", **qnode_options: Any
) -> Step:
    precision = {"c_dtype": np.complex64} if device == "lightning.qubit" else {}
    simulator = qml.device(device, wires=workload.n_qubits, **precision)
    qnode = qml.QNode(quantum_function(workload, rot), simulator, interface="torch", **qnode_options)
    weights = torch.tensor(data.weights, device=on, requires_grad=True)
    if on != "cpu":  # PennyLane starts its state on torch's default device. The process is this cell's own.
        torch.set_default_device(on)
    # One unbind is cheaper to differentiate than an indexing for each gate.
    return training_step(lambda x: torch.stack(qnode(x, weights.unbind()), -1).float(), weights, data)
