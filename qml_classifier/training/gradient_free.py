"""Optimizers that need only values of the loss, behind torch's `step(closure)` interface."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor
from torch.optim import Optimizer

from qml_classifier._checks import flag, number, whole
from qml_classifier.engine.randomness import get_generator
from qml_classifier.training.weights import assign, common, flatten, required, trainable

_PERTURBATION_DECAY = 0.101  # Spall's exponent.
_MEMORY = 0.95  # Of SPSA's running mean of the squared slope.


class GradientFree(Optimizer):
    """`step(closure)` calls the closure under `torch.no_grad()`, and returns its estimate of the loss.

    The closure returns the loss and does not call `backward`.
    """

    def _step(self, loss_at: Callable[[Tensor], float], start: Tensor, rates: Tensor) -> tuple[Tensor, float]:
        """The next weights and their loss, given the flat weights and the learning rate of each."""
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> float:  # type: ignore[override]
        evaluate, name = required(closure, self), type(self).__name__
        parameters, rates = trainable(self)

        def loss_at(point: Tensor) -> float:
            assign(parameters, point)
            try:
                value = float(evaluate())
            except RuntimeError as error:
                if "does not require grad" not in str(error):
                    raise
                raise RuntimeError(
                    f"{name} uses no gradients. Remove `backward()` from the closure."
                ) from None
            if not math.isfinite(value):
                raise FloatingPointError(f"The loss became {value} at a point that {name} tried.")
            return value

        point = flatten(parameters)
        try:
            point, loss = self._step(loss_at, point, rates)
        finally:
            assign(parameters, point)  # After an error, the start and not some trial point.
        return loss


class COBYLA(GradientFree):
    """SciPy's COBYLA, which fits linear models of the loss inside a shrinking trust region.

    One step is one search from the current weights. Searching afresh lets the rows change between steps,
    and reopens a region that shot noise has closed too early.

    Args:
        params: The parameters, or groups of them.
        lr: The first radius of the trust region.
        max_evaluations: The most evaluations of the loss in a step. By default 20 + 4 for each weight.
        tolerance: The search ends when the radius has shrunk by this factor.
    """

    def __init__(
        self, params: Any, lr: float = 1.0, max_evaluations: int | None = None, tolerance: float = 1e-3
    ) -> None:
        settings = {
            "lr": number("lr", lr, above=0),
            "max_evaluations": None if max_evaluations is None else whole("max_evaluations", max_evaluations),
            "tolerance": number("tolerance", tolerance, above=0, below=1),
        }
        super().__init__(params, settings)

    def _step(self, loss_at: Callable[[Tensor], float], start: Tensor, rates: Tensor) -> tuple[Tensor, float]:
        limit = common(self, "max_evaluations") or 20 + 4 * len(start)
        if limit < len(start) + 2:
            raise ValueError(
                f"COBYLA needs {len(start) + 2} evaluations to take a step in {len(start)} weights, "
                f"but `max_evaluations` is {limit}."
            )

        def moved(shift: NDArray) -> Tensor:
            return start + rates * torch.tensor(shift)

        result = minimize(
            lambda shift: loss_at(moved(shift)),
            np.zeros(len(start)),
            method="COBYLA",
            options={"rhobeg": 1.0, "tol": common(self, "tolerance"), "maxiter": limit},
        )
        return moved(result.x), float(result.fun)


class SPSA(GradientFree):
    r"""Simultaneous perturbation stochastic approximation (Spall, 1992): two evaluations for any width.

    Step $k$ draws signs $\Delta$ from torch's generator, measures the slope
    $g = (L(w + c_k \Delta) - L(w - c_k \Delta)) / 2 c_k$ with $c_k = c / k^{0.101}$, and subtracts
    $\text{lr} \cdot g \Delta$.

    Args:
        params: The parameters, or groups of them.
        lr: The learning rate.
        perturbation: $c$. Raise it if shot noise drowns the difference.
        directions: How many draws of $\Delta$ a step averages.
        normalize: Divide $g$ by its running root mean square. `lr` is then about how far each weight moves,
            whatever the scale of the loss.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 0.05,
        perturbation: float = 0.1,
        directions: int = 1,
        normalize: bool = True,
    ) -> None:
        settings = {
            "lr": number("lr", lr, above=0),
            "perturbation": number("perturbation", perturbation, above=0),
            "directions": whole("directions", directions),
            "normalize": flag("normalize", normalize),
        }
        super().__init__(params, settings)

    def _step(self, loss_at: Callable[[Tensor], float], start: Tensor, rates: Tensor) -> tuple[Tensor, float]:
        state = self.state[self.param_groups[0]["params"][0]]
        count = state["count"] = state.get("count", 0) + 1
        width = common(self, "perturbation") / count**_PERTURBATION_DECAY
        signs = (
            2.0
            * torch.randint(
                2, (common(self, "directions"), len(start)), generator=get_generator(), device="cpu"
            ).double()
            - 1
        )
        losses = np.array([(loss_at(start + width * row), loss_at(start - width * row)) for row in signs])
        slopes = (losses[:, 0] - losses[:, 1]) / (2 * width)
        if common(self, "normalize"):
            state["square"] = _MEMORY * state.get("square", 0.0) + (1 - _MEMORY) * float(np.mean(slopes**2))
            slopes /= math.sqrt(state["square"] / (1 - _MEMORY**count)) or 1.0
        return start - rates * (torch.from_numpy(slopes) @ signs) / len(signs), float(losses.mean())
