"""`QuantumLayer` around an ordinary QNode, as a user would write it."""

import pennylane as qml
import torch

from benchmarks.simulators import Step
from benchmarks.simulators._pennylane import quantum_function
from benchmarks.simulators._torch import training_step
from benchmarks.workloads import Data, Workload
from qml_classifier import QuantumLayer


def build(
    workload: Workload,
    data: Data,
    backend: str,
    diff_method: str = "best",
    on: str = "cpu",
    graph: bool = False,
) -> Step:
    qnode = qml.QNode(quantum_function(workload), qml.device("default.qubit", wires=workload.n_qubits))
    layer = QuantumLayer(qnode, {"weights": data.weights.shape}, backend=backend, diff_method=diff_method)
    with torch.no_grad():
        layer.weights.copy_(torch.from_numpy(data.weights))
    return training_step(layer.to(on), layer.weights, data, graph)
