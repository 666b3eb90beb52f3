"""The settings of the training loop."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch.optim import Optimizer

from qml_classifier._checks import choice, number, whole
from qml_classifier.training.optimizers import SCHEDULES, Schedule, recipe_for

_MIN_EPOCHS = 10


@dataclass(frozen=True)
class TrainingOptions:
    """How to train. A setting left at None takes a value that suits the optimizer.

    Args:
        optimizer: "cobyla", "spsa", "qng" (quantum natural gradient), a `torch.optim` name such as "adam" or
            "lbfgs", or a class or function of `(params, lr)`.
        optimizer_options: Further keywords for it, such as `{"momentum": 0.9}`.
        learning_rate: By default 0.05, or 1 for L-BFGS and COBYLA.
        schedule: "cosine", "linear", "constant", or a function from the share of steps done to a factor on
            the learning rate. By default cosine; constant for L-BFGS and linear for COBYLA.
        epochs: Passes over the rows. By default at least 10, and enough for 400 steps; SPSA gets 1,000 steps,
            and L-BFGS and COBYLA 10.
        batch_size: Rows in a step. By default 64, or all of them for L-BFGS and COBYLA.
        validation_fraction: The share of rows to hold out, from each class alike.
        patience: Stop after this many epochs without a lower loss, and restore the best weights.
            It watches the validation loss if there is one, and otherwise the training loss.
        verbose: Show progress on standard error.
    """

    optimizer: str | Callable[..., Optimizer] = "adam"
    optimizer_options: Mapping[str, Any] | None = None
    learning_rate: float | None = None
    schedule: str | Schedule | None = None
    epochs: int | None = None
    batch_size: int | None = None
    validation_fraction: float | None = None
    patience: int | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        recipe_for(self.optimizer)
        if not isinstance(self.optimizer_options, Mapping | None):
            raise ValueError(f"`optimizer_options` must be a mapping, but is {self.optimizer_options!r}.")
        if self.learning_rate is not None:
            number("learning_rate", self.learning_rate, above=0)
        if self.schedule is not None and not callable(self.schedule):
            choice("schedule", self.schedule, SCHEDULES)
        if self.validation_fraction not in (None, 0):
            number("validation_fraction", self.validation_fraction, above=0, below=1)
        for name in ("epochs", "batch_size", "patience"):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name))

    def plan(self, n_rows: int) -> "Plan":
        """Fill in what was left open, for this many training rows."""
        recipe = recipe_for(self.optimizer)
        batch_size = int(self.batch_size or recipe.batch_size or n_rows)
        n_batches = math.ceil(n_rows / batch_size)
        schedule = self.schedule or recipe.schedule
        return Plan(
            epochs=int(self.epochs or max(math.ceil(recipe.steps / n_batches), _MIN_EPOCHS)),
            n_batches=n_batches,
            learning_rate=float(self.learning_rate or recipe.learning_rate),
            schedule=schedule if callable(schedule) else SCHEDULES[schedule],
        )


@dataclass(frozen=True)
class Plan:
    """The length and pace of one run."""

    epochs: int
    n_batches: int
    learning_rate: float
    schedule: Schedule

    def rate(self, step: int) -> float:
        return self.learning_rate * float(self.schedule(step / (self.epochs * self.n_batches)))
