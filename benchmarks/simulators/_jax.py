"""The training step of every simulator that is driven by JAX."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from benchmarks.simulators import Step
from benchmarks.workloads import Data

# A step waits for its result, so handing the work to another thread only adds latency.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def training_step(model: Callable[[jax.Array, jax.Array], jax.Array], data: Data) -> Step:
    """Compile the loss of `model(inputs, weights)`, which takes a batch, together with its gradient."""

    def loss(inputs: jax.Array, weights: jax.Array, targets: jax.Array) -> jax.Array:
        return jnp.mean((model(inputs, weights) - targets) ** 2)

    compiled = jax.jit(jax.value_and_grad(loss, argnums=1))
    arguments = [jnp.asarray(array) for array in data]
    return lambda: compiled(*arguments)[1].block_until_ready()
