"""The Fubini-Study metric of a circuit's weights, for the quantum natural gradient."""

from collections.abc import Callable

import torch
from torch import Tensor

from qml_classifier.engine.simulator import spans

_STEP = 1e-5
"""Central differences of float64 states are then right to about 1e-10."""
_CHUNK_ENTRIES = 2**22


def fubini_study(
    states: Callable[[Tensor, list[Tensor]], Tensor], rows: Tensor, weights: list[Tensor]
) -> Tensor:
    """The mean metric over `rows`. `states` maps float64 rows and weights to shape `(n_rows, 2**n_wires)`."""
    if not len(rows) or not weights:
        raise ValueError("The metric tensor needs at least one row and one weight.")
    flat = torch.cat([weight.reshape(-1) for weight in weights])
    sizes = [weight.numel() for weight in weights]

    def state(part: Tensor, values: Tensor) -> Tensor:
        return states(part, [v.reshape(w.shape) for v, w in zip(values.split(sizes), weights, strict=True)])

    steps = _STEP * torch.eye(len(flat), dtype=flat.dtype, device=flat.device)
    metric = torch.zeros_like(steps)
    for span in spans(len(rows), max(_CHUNK_ENTRIES // (len(flat) * state(rows[:1], flat).numel()), 1)):
        part = rows[span]
        slopes = torch.stack([state(part, flat + step) - state(part, flat - step) for step in steps]) / (
            2 * _STEP
        )
        overlaps = torch.einsum("ra,pra->pr", state(part, flat).conj(), slopes)
        along, parallel = (torch.view_as_real(values).flatten(1) for values in (slopes, overlaps))
        metric += along @ along.T - parallel @ parallel.T
    return metric / len(rows)
