"""A function of many rows, a block at a time, so that its intermediate tensors stay in the cache."""

from collections.abc import Callable

import torch
from torch import Tensor

from qml_classifier.engine.encoding import rows_from
from qml_classifier.engine.simulator import spans


def blockwise(function: Callable[[Tensor], Tensor], rows: Tensor, size: int) -> Tensor:
    """`function(rows)`, where an error names its row as the caller counts."""
    outputs = []
    for span in spans(len(rows), size):
        with rows_from(span.start):
            outputs.append(function(rows[span]))
    return torch.cat(outputs)
