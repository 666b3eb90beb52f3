"""The default optimizer, without the second that torch's optimizers take to start."""

from collections.abc import Iterable
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor


class Adam(torch.optim.Adam):
    """torch's Adam, less its guards against `torch.compile`, whose first use imports the whole compiler.

    It takes torch's fused kernel where that applies, which halves the time of a step on small weights. That
    kernel assumes dense memory, and updates the wrong entries of a strided weight.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, **options: Any) -> None:
        weights = list(params)
        if options.keys().isdisjoint(("foreach", "differentiable")) and all(
            weight.is_floating_point() and weight.is_contiguous() for weight in weights
        ):
            options.setdefault("fused", True)
        super().__init__(weights, lr, **options)

    add_param_group = unwrap(torch.optim.Adam.add_param_group)
    state_dict = unwrap(torch.optim.Adam.state_dict)
    step = torch.no_grad()(unwrap(torch.optim.Adam.step))
