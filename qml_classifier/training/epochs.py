"""The steps and epochs of training from one start point."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from qml_classifier.nn.circuit_module import check_inputs
from qml_classifier.training.callbacks import Callback, Run
from qml_classifier.training.ensemble import ELEMENTWISE, Ensemble
from qml_classifier.training.gradient_free import GradientFree
from qml_classifier.training.journal import Journal, Position
from qml_classifier.training.options import Plan
from qml_classifier.training.rows import Rows

Loss = Callable[[Tensor, Tensor], Tensor]

_ROWS_PER_EVALUATION = 4096


def run_epochs(
    run: Run,
    loss: Loss,
    rows: Rows,
    held_out: Rows | None,
    plan: Plan,
    watchers: list[Callback],
    journal: Journal,
) -> None:
    """Train until the plan is done or a callback ends it, from wherever `journal` says that `run` is."""
    with ExitStack() as endings:
        for watcher in watchers:
            watcher.on_start(run)
            endings.callback(watcher.on_end, run)
        position = journal.enter(run, watchers)
        while len(run.history) < plan.epochs and not (run.stop or run.pause):
            total, rate = _epoch(run, loss, rows, plan, watchers, journal, position)
            record = {"restart": run.restart, "epoch": len(run.history) + 1, "loss": total / len(rows.x)}
            if held_out is not None:
                record["validation_loss"] = evaluate(run, loss, held_out)
            run.history.append(record | {"learning_rate": rate})
            for watcher in watchers:
                watcher.on_epoch_end(run)
            position = Position(run.generator.get_state())
            if journal.is_due(run):
                journal.reached(run, watchers, position)
        # No later loss would reveal a last step that went wrong.
        for name, parameter in run.model.named_parameters():
            if not parameter.isfinite().all():
                raise FloatingPointError(f"Training left `{name}` not finite. Lower the learning rate.")


def _epoch(
    run: Run, loss: Loss, rows: Rows, plan: Plan, watchers: list[Callback], journal: Journal, start: Position
) -> tuple[float, float]:
    """The rest of an epoch. Returns its loss summed over the rows, and the last learning rate."""
    steps, earlier = start.steps, len(run.history) * plan.n_batches
    total: float | Tensor = start.total
    for batch in islice(rows.batches(plan.n_batches, run.generator), steps, None):
        rate = plan.rate(earlier + steps)
        for group in run.optimizer.param_groups:
            group["lr"] = rate
        steps, total = steps + 1, total + _step(run, loss, batch) * len(batch.x)
        if steps < plan.n_batches and journal.is_due(run):
            journal.reached(run, watchers, Position(start.shuffle, steps, _finite(float(total), run)))
    return _finite(float(total), run), rate


def _step(run: Run, loss: Loss, batch: Rows) -> float | Tensor:
    """One optimizer step. Returns the last loss that it asked for, unless that was only a probe.

    Reading a loss from a GPU waits for it, so it stays there, unchecked, if the optimizer does not read it either.
    """
    latest: float | Tensor = math.nan

    def closure() -> Any:
        nonlocal latest
        # `optimizer.zero_grad()` does the same, behind a profiler hook that costs more than the work.
        for group in run.optimizer.param_groups:
            for parameter in group["params"]:
                parameter.grad = None
        value = _mean_loss(run, loss, batch)
        if value.is_cpu or not isinstance(run.optimizer, ELEMENTWISE):
            latest = _finite(value.item(), run)
        else:
            latest = value.detach().double()
        # A gradient-free optimizer calls the closure under `no_grad`, and so pays for no backward pass.
        if torch.is_grad_enabled():
            value.backward()
            if isinstance(latest, Tensor):
                _discard_gradients_unless_finite(run, latest)
        return value

    estimate: Any = run.optimizer.step(closure)
    return estimate if isinstance(run.optimizer, GradientFree) else latest


def _discard_gradients_unless_finite(run: Run, loss_value: Tensor) -> None:
    """Keep the weights finite until the host reads `loss_value`, without waiting for the GPU."""
    is_invalid = (loss_value - loss_value).isnan()  # `isfinite` launches four kernels.
    for group in run.optimizer.param_groups:
        for parameter in group["params"]:
            if parameter.grad is not None and not parameter.grad.is_sparse:
                parameter.grad.masked_fill_(is_invalid, 0)


def _mean_loss(run: Run, loss: Loss, batch: Rows) -> Tensor:
    if isinstance(run.model, Ensemble):
        return run.model.total_loss(lambda member: model_loss(member, loss, batch), len(batch.x))
    return model_loss(run.model, loss, batch)


def model_loss(model: nn.Module, loss: Loss, batch: Rows) -> Tensor:
    values = loss(model(batch.x), batch.y)
    if batch.weight is None:
        return values.mean() if values.ndim else values
    if values.shape[:1] != batch.weight.shape:
        raise ValueError('Sample weights need one loss for each row. Give the loss `reduction="none"`.')
    return (values.movedim(0, -1) * batch.weight).mean()


@torch.no_grad()
def evaluate(run: Run, loss: Loss, rows: Rows) -> float:
    with mode(run.model, training=False):
        batches = rows.batches(math.ceil(len(rows.x) / _ROWS_PER_EVALUATION))
        total = sum(_mean_loss(run, loss, batch).item() * len(batch.x) for batch in batches)
    return _finite(total / len(rows.x), run)


def _finite(value: float, run: Run) -> float:
    if not math.isfinite(value):
        check_inputs(run.model)
        raise FloatingPointError(
            f"The loss became {value} in epoch {min(len(run.history) + 1, run.epochs)}. "
            "Lower the learning rate, and check the rows for extreme values."
        )
    return value


@contextmanager
def mode(model: nn.Module, *, training: bool) -> Iterator[None]:
    before = model.training
    model.train(training)
    try:
        yield
    finally:
        model.train(before)
