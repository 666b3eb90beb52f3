"""One module per simulator, imported only in the process that times it.

Each has `build(workload, data, **settings) -> Step`.
"""

from collections.abc import Callable

from numpy.typing import ArrayLike

# Runs one training step to completion and returns the gradient, shape `(n_weights,)`.
Step = Callable[[], ArrayLike]
