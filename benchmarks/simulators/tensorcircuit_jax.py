"""TensorCircuit-NG, compiled by JAX."""

import jax
import jax.numpy as jnp
import tensorcircuit as tc

from benchmarks.simulators import Step
from benchmarks.simulators._jax import training_step
from benchmarks.workloads import Data, Workload, fuse_rot

tc.set_backend("jax")

_RENAMED = {"IsingXX": "rxx", "IsingYY": "ryy", "IsingZZ": "rzz", "Rot": "u"}


def build(
    workload: Workload, data: Data, contractor: str = "greedy", on: str = "cpu", **contractor_options: int
) -> Step:
    if on == "cuda":
        if jax.default_backend() != "gpu":  # JAX would fall back to the CPU with only a warning.
            raise RuntimeError("JAX sees no GPU.")
        jax.config.update("jax_default_matmul_precision", "float32")  # Its default on a GPU is TF32.
    tc.set_contractor(contractor, **contractor_options)

    def expectations(row: jax.Array, weights: jax.Array) -> jax.Array:
        circuit = tc.Circuit(workload.n_qubits, row.astype(jnp.complex64) if workload.amplitudes else None)
        for name, wires, angles in fuse_rot(workload.gates):
            # Rot(a, b, c) is U(theta=b, phi=c, lbd=a) up to a global phase.
            keys = ("lbd", "theta", "phi") if name == "Rot" else ("theta",)
            values = {key: angle.pick(weights, row) for key, angle in zip(keys, angles, strict=False)}
            getattr(circuit, _RENAMED.get(name, name.lower()))(*wires, **values)
        # One contraction serves every output; `expectation_ps` would do more work for each.
        state = circuit.state()
        probs = state.real**2 + state.imag**2
        marginals = jnp.stack([probs.reshape(2**wire, 2, -1).sum((0, 2)) for wire in workload.measured])
        return marginals[:, 0] - marginals[:, 1]

    return training_step(jax.vmap(expectations, (0, None)), data)
