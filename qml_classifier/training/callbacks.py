"""What can watch or stop a run of the training loop."""

import math
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from qml_classifier._checks import whole


@dataclass
class Run:
    """The state of training from one start point. Set `stop` to end it after the current epoch.

    `history` has one record for each finished epoch, with the keys `restart`, `epoch`, `loss`,
    `learning_rate` and, if rows are held out, `validation_loss`. A callback may add keys to the last one.

    `pause` also skips the other restarts, and a `Checkpoint` then keeps the state to go on from.
    """

    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    generator: torch.Generator
    epochs: int
    restart: int = 0
    n_restarts: int = 1
    history: list[dict[str, float]] = field(default_factory=list)
    stop: bool = False
    pause: bool = False


class Callback:
    """Override any of these. Each is called for every restart."""

    needs_each_restart: ClassVar[bool] = True
    """If no callback does, restarts may train side by side, as one run."""

    def on_start(self, run: Run) -> None:
        """Before the first step."""

    def on_epoch_end(self, run: Run) -> None:
        """After the epoch's record is added to `run.history`."""

    def on_end(self, run: Run) -> None:
        """After the last epoch, and also after an error or an interrupt."""

    def get_state(self) -> dict[str, Any]:
        """What a `Checkpoint` must keep: tensors, numbers, texts and containers of those."""
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """After `on_start` of a resumed run, with what `get_state` gave. Its tensors are now on the CPU."""


class EarlyStopping(Callback):
    """Stop when the loss has not fallen by `min_delta` for `patience` epochs, and restore the best weights.

    It watches the validation loss if there is one, and otherwise the training loss.
    """

    def __init__(self, patience: int, min_delta: float = 1e-4) -> None:
        self.patience, self.min_delta = whole("patience", patience), min_delta

    def on_start(self, run: Run) -> None:
        self._lowest = self._to_beat = math.inf
        self._stalls = 0
        self._weights: dict[str, Any] | None = None

    def on_epoch_end(self, run: Run) -> None:
        record = run.history[-1]
        loss = record.get("validation_loss", record["loss"])
        if loss < self._lowest:
            self._lowest, self._weights = loss, deepcopy(run.model.state_dict())
        if loss < self._to_beat:
            self._to_beat, self._stalls = loss - self.min_delta, 0
        else:
            self._stalls += 1
        run.stop |= self._stalls >= self.patience

    def on_end(self, run: Run) -> None:
        if self._weights is not None:
            run.model.load_state_dict(self._weights)
        self._weights = None  # They may be on a GPU, and an estimator is pickled with its callbacks.

    def get_state(self) -> dict[str, Any]:
        return {"losses": (self._lowest, self._to_beat), "stalls": self._stalls, "weights": self._weights}

    def set_state(self, state: dict[str, Any]) -> None:
        self._lowest, self._to_beat = state["losses"]
        self._stalls, self._weights = state["stalls"], state["weights"]


class ProgressBar(Callback):
    """A bar on standard error. Where that is not a terminal, about ten plain lines for each restart."""

    needs_each_restart = False

    def on_start(self, run: Run) -> None:
        self._title = f"Start {run.restart + 1} of {run.n_restarts}" if run.n_restarts > 1 else "Training"
        console = Console(stderr=True)
        self._bar = Progress(
            TextColumn(self._title),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False),
            TimeElapsedColumn(),
            console=console,
            redirect_stdout=False,
            disable=not (console.is_terminal or console.is_jupyter),
        )
        self._task = self._bar.add_task("", total=run.epochs)
        self._bar.start()

    def on_epoch_end(self, run: Run) -> None:
        epoch, record = len(run.history), run.history[-1]
        losses = "  ".join(f"{key.replace('_', ' ')} {record[key]:.4f}" for key in record if "loss" in key)
        self._bar.update(self._task, completed=epoch, description=losses)
        is_last = epoch == run.epochs or run.stop or run.pause
        if self._bar.disable and (epoch % math.ceil(run.epochs / 10) == 0 or is_last):
            self._bar.console.out(f"{self._title}: epoch {epoch}/{run.epochs}  {losses}", highlight=False)

    def on_end(self, run: Run) -> None:
        if not self._bar.disable:
            self._bar.stop()
