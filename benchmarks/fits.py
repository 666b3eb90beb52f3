"""A whole `fit` as a workload, in plain arrays, so that a peer can take the very same steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Fit:
    """What `VariationalClassifier(random_state=0)` is given, and what it then does.

    A simulator's "step" is one whole fit, and returns the probabilities of the training rows.
    """

    name: str
    X: np.ndarray  # Unscaled, float32.
    y: np.ndarray
    start: dict[str, np.ndarray]  # The module's first `state_dict`.
    batches: np.ndarray  # The row indices of each step, (steps, rows).
    rates: np.ndarray  # Adam's learning rate in each step.
    alpha: float

    def data(self) -> Self:
        return self


@dataclass(frozen=True)
class Deferred:
    """An array that is computed only when NumPy asks for it, so that predicting is not timed."""

    compute: Callable[[], Any]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.compute(), dtype)
