"""The training step of every simulator that is driven by torch."""

from collections.abc import Callable

import torch

from benchmarks.simulators import Step
from benchmarks.workloads import Data


def training_step(
    model: Callable[[torch.Tensor], torch.Tensor], weights: torch.Tensor, data: Data, graph: bool = False
) -> Step:
    """Differentiate the loss of `model(inputs)` by the `weights` that it closes over. `graph` replays a CUDA graph."""
    inputs, targets = (torch.from_numpy(array).to(weights.device) for array in (data.inputs, data.targets))

    def compute_gradient() -> torch.Tensor:
        weights.grad = None
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        return weights.grad

    if not weights.is_cuda:
        return compute_gradient
    launch = _capture_graph(compute_gradient) if graph else compute_gradient

    def step() -> torch.Tensor:
        launch()
        torch.cuda.synchronize()
        return weights.grad

    return step


def _capture_graph(function: Callable[[], object]) -> Callable[[], object]:
    function()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        function()
    return graph.replay
