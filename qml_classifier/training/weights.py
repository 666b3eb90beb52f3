"""An optimizer's parameters as one float64 vector, for methods that move them all together."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


def trainable(optimizer: Optimizer) -> tuple[list[Tensor], Tensor]:
    """The parameters that are not frozen, and the learning rate of each entry of their flat vector."""
    pairs = [(p, group["lr"]) for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
    if not any(parameter.numel() for parameter, _ in pairs):
        raise ValueError(
            f"{type(optimizer).__name__} has nothing to train: every parameter is frozen or empty."
        )
    if any(parameter.is_complex() for parameter, _ in pairs):
        raise ValueError(f"{type(optimizer).__name__} takes real parameters, but one is complex.")
    rates = [torch.full((parameter.numel(),), float(lr), dtype=torch.float64) for parameter, lr in pairs]
    return [parameter for parameter, _ in pairs], flatten(rates)


def common(optimizer: Optimizer, name: str) -> Any:
    """A setting that holds for the whole vector."""
    values = {group[name] for group in optimizer.param_groups}
    if len(values) > 1:
        raise ValueError(
            f"Parameter groups of {type(optimizer).__name__} may differ in `lr`, but not `{name}`."
        )
    return values.pop()


def required(closure: Callable[[], Any] | None, optimizer: Optimizer) -> Callable[[], Any]:
    if closure is None:
        raise TypeError(
            f"{type(optimizer).__name__} runs the model itself. Call `step(closure)` with a function that "
            "returns the loss."
        )
    return closure


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    """A copy, on the CPU."""
    return torch.cat([tensor.detach().to("cpu", torch.float64).flatten() for tensor in tensors])


@torch.no_grad()
def assign(parameters: Sequence[Tensor], vector: Tensor) -> None:
    """Copy in place, so that each parameter keeps its dtype, device and identity."""
    for parameter, part in zip(parameters, vector.split([p.numel() for p in parameters]), strict=True):
        parameter.copy_(part.view(parameter.shape))
