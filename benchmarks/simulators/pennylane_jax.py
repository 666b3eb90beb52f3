"""PennyLane's default.qubit, compiled by JAX."""

import jax
import jax.numpy as jnp
import pennylane as qml

from benchmarks.simulators import Step
from benchmarks.simulators._jax import training_step
from benchmarks.simulators._pennylane import quantum_function
from benchmarks.workloads import Data, Workload


def build(workload: Workload, data: Data, rot: bool = False, vmap: bool = True) -> Step:
    """Batch with `jax.vmap`, or else with PennyLane's own broadcasting."""
    device = qml.device("default.qubit", wires=workload.n_qubits)
    qnode = qml.QNode(quantum_function(workload, rot), device, interface="jax", diff_method="backprop")
    batched = jax.vmap(qnode, (0, None)) if vmap else qnode
    return training_step(lambda inputs, weights: jnp.stack(batched(inputs, weights), -1), data)
