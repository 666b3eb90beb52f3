"""Optimizers and learning-rate schedules by name.

The loop only ever calls `optimizer.step(closure)`, so a new method is a `torch.optim.Optimizer` subclass and
one entry in `OPTIMIZERS`.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.optim import Optimizer

from qml_classifier._checks import choice
from qml_classifier.training.adam import Adam
from qml_classifier.training.gradient_free import COBYLA, SPSA
from qml_classifier.training.natural_gradient import NaturalGradient

Schedule = Callable[[float], float]
"""Maps the share of the steps that are done, in [0, 1), to a factor on the learning rate."""

SCHEDULES: dict[str, Schedule] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "linear": lambda done: 1 - done,
}


@dataclass(frozen=True)
class Recipe:
    """An optimizer, with the settings that it gets where the user gives none."""

    factory: Callable[..., Optimizer]
    learning_rate: float = 0.05
    schedule: str = "cosine"
    batch_size: int | None = 64  # None is every row.
    steps: int = 400  # Epochs are chosen to give about this many.
    options: Mapping[str, Any] = field(default_factory=dict)

    def build(self, parameters: list[torch.Tensor], lr: float, options: Mapping[str, Any]) -> Optimizer:
        accepted = inspect.signature(torch.optim.Adam if self.factory is Adam else self.factory).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for key in options:
                choice("optimizer option", key, [name for name in accepted if name not in ("params", "lr")])
        return self.factory(parameters, lr=lr, **{**self.options, **options})


OPTIMIZERS: dict[str, Recipe] = {
    name.lower(): Recipe(member)
    for name, member in vars(torch.optim).items()
    if isinstance(member, type) and issubclass(member, Optimizer) and member is not Optimizer
} | {
    "adam": Recipe(Adam),
    # One step is up to 20 iterations, whose curvature estimate needs the same rows each time.
    "lbfgs": Recipe(
        torch.optim.LBFGS, 1.0, "constant", None, 10, {"line_search_fn": "strong_wolfe", "history_size": 10}
    ),
    # One step is a whole search, and the rate is its first radius.
    "cobyla": Recipe(COBYLA, 1.0, "linear", None, 10),
    # A step sees one direction of the gradient, and so costs less and gains less.
    "spsa": Recipe(SPSA, steps=1000),
    "qng": Recipe(NaturalGradient),
}


def recipe_for(optimizer: str | Callable[..., Optimizer]) -> Recipe:
    """Look an optimizer up by name, in any letter case, or by its class."""
    if callable(optimizer):
        return next((known for known in OPTIMIZERS.values() if known.factory is optimizer), Recipe(optimizer))
    if isinstance(optimizer, Optimizer):
        raise ValueError("Pass the optimizer's class or name, not an instance: each restart builds its own.")
    return OPTIMIZERS[choice("optimizer", str(optimizer).lower().replace("-", ""), OPTIMIZERS)]
