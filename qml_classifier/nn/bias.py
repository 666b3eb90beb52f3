"""The decision rule `p + bias > 0.5`, and the exact search for its best bias."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from qml_classifier.nn.tensors import as_tensor


def binary_labels(labels: Any, n_rows: int) -> Tensor:
    """Check that there is one label, 0 or 1, for each row."""
    values = np.asarray(labels.detach().cpu() if isinstance(labels, Tensor) else labels)
    if values.shape != (n_rows,):
        raise ValueError(f"Expected one label for each of {n_rows} rows, but got shape {values.shape}.")
    if len(others := np.flatnonzero((values != 0) & (values != 1))):
        raise ValueError(
            f"Labels must be 0 or 1, but row {others[0]} has {values.tolist()[others[0]]!r}. "
            "CircuitCentricClassifier takes any labels."
        )
    return torch.from_numpy(values == 1).long()


def inferred_labels(probabilities: Any, bias: float | Tensor = 0.0) -> Tensor:
    """1 where `probability + bias > 0.5`, and 0 elsewhere."""
    p = as_tensor(probabilities).double()
    return (p + (bias.to(p.device) if isinstance(bias, Tensor) else bias) > 0.5).long()


def best_bias(probabilities: Any, labels: Any, sample_weight: Any = None) -> float:
    """The bias with the fewest (weighted) misses, found by sorting and scanning every threshold.

    The threshold `0.5 - bias` goes in the middle of a gap between probabilities: the widest, if several
    are equally good.
    """
    p = as_tensor(probabilities).detach().cpu()
    if p.ndim != 1 or len(p) == 0 or not p.isfinite().all():
        raise ValueError(f"Expected one or more finite probabilities in a row; got shape {tuple(p.shape)}.")
    rounding = 8 * torch.finfo(p.dtype if p.is_floating_point() else torch.float64).eps
    signs = 2.0 * binary_labels(labels, len(p)).double() - 1
    if sample_weight is not None:
        signs *= as_tensor(sample_weight).cpu()
    p, order = p.double().sort()

    # Gap k has the k lowest rows below it. Each row that the threshold passes adds or removes a miss.
    misses = torch.cat([signs.new_zeros(1), signs[order].cumsum(0)])
    lows = torch.cat([(p[:1] - 2 * rounding).clamp(max=0), p])
    highs = torch.cat([p, (p[-1:] + 2 * rounding).clamp(min=1)])
    misses[highs - lows <= rounding] = torch.inf
    tied = misses <= misses.min() + 1e-12 * signs.abs().sum()
    gap = ((highs - lows) * tied).argmax()
    return float(0.5 - (lows[gap] + highs[gap]) / 2)
