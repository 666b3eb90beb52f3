"""Users' arrays, tables and lists as tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qml_classifier.engine.randomness import get_generator


def as_tensor(values: Any) -> Tensor:
    """A tensor as it is, and anything else by way of NumPy, so that Python floats stay float64."""
    if isinstance(values, Tensor):
        return values
    array = np.array(values, order="C")
    # A table gives objects if its columns are nullable, or are numbers beside booleans.
    return torch.from_numpy(array.astype(np.float64) if array.dtype == object else array)


def fill_normal(weight: Tensor, deviation: float) -> None:
    """Draw `weight` in place with a mean of 0, from the generator that `seeded` set if it is on the CPU."""
    weight.normal_(0, deviation, generator=get_generator() if weight.is_cpu else None)


def checked_weights(sample_weight: Any, n_rows: int) -> Tensor:
    """One finite, non-negative float64 weight for each row, not all of them zero."""
    weight = as_tensor(sample_weight).double()
    if weight.shape != (n_rows,):
        raise ValueError(f"`sample_weight` must have shape ({n_rows},), but has {tuple(weight.shape)}.")
    if len(bad := (~weight.isfinite() | (weight < 0)).nonzero()):
        row = int(bad[0])
        raise ValueError(f"Sample weights must be finite and not negative; row {row} has {weight[row]:g}.")
    if not weight.any():
        raise ValueError("Every sample weight is zero, so there is nothing to learn from.")
    return weight
