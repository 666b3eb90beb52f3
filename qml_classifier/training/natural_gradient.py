"""Quantum natural gradient."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook
from torch.optim import Optimizer

from qml_classifier._checks import number
from qml_classifier.nn.layer import QuantumLayer
from qml_classifier.training.weights import assign, common, flatten, required, trainable


class NaturalGradient(Optimizer):
    r"""Gradient descent in the geometry of the circuits' states (Stokes, Izaac, Killoran and Carleo, 2020).

    A step subtracts $\text{lr} \cdot (g + \lambda I)^{-1} \nabla L$, where $g$ is the whole Fubini-Study
    metric, averaged over the rows that the circuit ran on. Parameters outside any circuit take a plain
    gradient step. As for L-BFGS, `step` takes a closure that clears the gradients, computes the loss, calls
    `backward` and returns the loss.

    Args:
        params: The parameters, or groups of them.
        lr: The learning rate.
        damping: $\lambda$, which bounds the step in directions that hardly change the state. With 0 the
            pseudo-inverse is used.
    """

    def __init__(self, params: Any, lr: float = 0.05, damping: float = 0.05) -> None:
        damping = 0.0 if damping == 0 else number("damping", damping, above=0)
        super().__init__(params, {"lr": number("lr", lr, above=0), "damping": damping})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        parameters, rates = trainable(self)
        with torch.enable_grad(), _circuit_calls() as calls:
            loss = required(closure, self)()
        if all(parameter.grad is None for parameter in parameters):
            raise RuntimeError("No parameter has a gradient. Call `loss.backward()` in the closure.")
        direction = flatten([torch.zeros_like(p) if p.grad is None else p.grad for p in parameters])
        entries, metric = _joint_metric(parameters, calls)
        if damping := common(self, "damping"):
            metric.diagonal().add_(damping)
            direction[entries] = torch.linalg.solve(metric, direction[entries])
        else:
            # The metric's rounding errors, in either precision, must not count as directions.
            direction[entries] = torch.linalg.pinv(metric, atol=1e-6, hermitian=True) @ direction[entries]
        assign(parameters, flatten(parameters) - rates * direction)
        return loss


@contextmanager
def _circuit_calls() -> Iterator[dict[QuantumLayer, list[Tensor]]]:
    """The rows that each `QuantumLayer` is given inside the block, wherever a model keeps it."""
    calls: dict[QuantumLayer, list[Tensor]] = {}

    def record(module: nn.Module, arguments: Any, _: Any) -> None:
        if isinstance(module, QuantumLayer) and torch.is_grad_enabled():
            if not arguments:
                raise TypeError("NaturalGradient needs `layer(x)`, and cannot see `layer(inputs=x)`.")
            calls.setdefault(module, []).append(torch.as_tensor(arguments[0]).detach().clone())

    with register_module_forward_hook(record):
        yield calls


def _joint_metric(parameters: list[Tensor], calls: dict[QuantumLayer, list[Tensor]]) -> tuple[Tensor, Tensor]:
    """The entries of the flat vector that are circuit weights, and the metric over them.

    It is the metric of all the layers' states side by side, so layers that share a weight add up.
    """
    sizes = [parameter.numel() for parameter in parameters]
    places = dict(zip(map(id, parameters), torch.arange(sum(sizes)).split(sizes), strict=True))
    blocks = []
    for layer, batches in calls.items():
        weights = layer.qnode_weights.values()
        counts = [batch.shape[: -layer.input_ndim].numel() for batch in batches]
        if not sum(counts) or not any(id(weight) in places and weight.numel() for weight in weights):
            continue
        # -1 marks a weight that is frozen, or is another optimizer's.
        place = torch.cat([places.get(id(weight), torch.full((weight.numel(),), -1)) for weight in weights])
        mean = sum(
            layer.metric_tensor(batch).to("cpu", torch.float64) * (count / sum(counts))
            for batch, count in zip(batches, counts, strict=True)
            if count
        )
        ours = place >= 0
        blocks.append((place[ours], torch.as_tensor(mean)[ours][:, ours]))

    entries = torch.cat([torch.arange(0), *(place for place, _ in blocks)]).unique()
    metric = torch.zeros(len(entries), len(entries), dtype=torch.float64)
    for place, block in blocks:
        at = torch.searchsorted(entries, place)
        metric.index_put_((at[:, None], at), block, accumulate=True)
    return entries, metric
