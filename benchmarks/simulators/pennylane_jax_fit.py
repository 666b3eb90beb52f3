"""The default variational model in PennyLane, with its whole training loop compiled by JAX, once."""

from typing import Any

import jax
import jax.numpy as jnp
import pennylane as qml

from benchmarks.fits import Deferred, Fit
from benchmarks.simulators import Step

BETAS, EPSILON = (0.9, 0.999), 1e-8  # Adam's, as in torch.


def build(workload: Fit, data: Fit, vmap: bool) -> Step:
    """Batch with `jax.vmap`, or else with PennyLane's own broadcasting."""
    n_layers, n, _ = data.start["weights"].shape

    @qml.qnode(qml.device("default.qubit", wires=n), interface="jax", diff_method="backprop")
    def circuit(angles: jax.Array, weights: jax.Array) -> Any:
        for wire in range(n):
            qml.RY(angles[..., wire], wire)
            qml.RX(angles[..., n + wire], wire)
        for layer in range(n_layers):
            for wire in range(n):
                qml.Rot(*weights[layer, wire], wire)
            for wire in range(layer % 2, n - 1, 2):
                qml.CZ([wire, wire + 1])
        return [qml.expval(qml.Z(wire)) for wire in range(n)]

    batched = jax.vmap(circuit, (0, None)) if vmap else circuit

    def logits(p: Any, x: jax.Array) -> jax.Array:
        angles = jnp.pi / 2 * jnp.tanh(x @ p["encoder.weight"].T + p["encoder.bias"])
        return 4 * jnp.stack(batched(angles, p["weights"]), -1) @ p["head.weight"].T + p["head.bias"]

    def loss(p: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        penalty = x.shape[1] * jnp.sum(p["encoder.weight"] ** 2) + jnp.sum(p["head.weight"] ** 2)
        surprise = -jnp.take_along_axis(jax.nn.log_softmax(logits(p, x)), y[:, None], 1)
        return surprise.mean() + data.alpha * penalty / len(data.y)

    @jax.jit
    def train(start: Any, x: jax.Array, y: jax.Array, batches: jax.Array, rates: jax.Array) -> Any:
        def adam(state: Any, step: Any) -> Any:
            (p, m, v), (t, rows, rate), (a, b) = state, step, BETAS
            gradient = jax.grad(loss)(p, x[rows], y[rows])
            m = jax.tree.map(lambda m, g: a * m + (1 - a) * g, m, gradient)
            v = jax.tree.map(lambda v, g: b * v + (1 - b) * g * g, v, gradient)
            p = {k: p[k] - rate * m[k] / (1 - a**t) / (jnp.sqrt(v[k] / (1 - b**t)) + EPSILON) for k in p}
            return (p, m, v), None

        zeros = jax.tree.map(jnp.zeros_like, start)
        return jax.lax.scan(adam, (start, zeros, zeros), (jnp.arange(len(rates)) + 1, batches, rates))[0][0]

    spread = data.X.std(0)
    x = (data.X - data.X.mean(0)) / jnp.where(spread > 0, spread, 1)

    def fit() -> Any:
        weights = jax.block_until_ready(train(data.start, x, data.y, data.batches, data.rates))
        return Deferred(lambda: jax.nn.softmax(logits(weights, x)).ravel())

    return fit
