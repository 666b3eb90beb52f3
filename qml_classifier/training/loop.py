"""The training loop that every trainable model uses."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from qml_classifier._checks import whole
from qml_classifier.engine.traced import Cost
from qml_classifier.nn.devices import CPU, device_of, seeded
from qml_classifier.training.callbacks import Callback, EarlyStopping, ProgressBar, Run
from qml_classifier.training.checkpoint import Checkpoint
from qml_classifier.training.ensemble import ELEMENTWISE, Ensemble
from qml_classifier.training.epochs import Loss, evaluate, mode, model_loss, run_epochs
from qml_classifier.training.identity import describe_model, digest, plain, quantum_parts
from qml_classifier.training.journal import Journal, load_optimizer
from qml_classifier.training.optimizers import recipe_for
from qml_classifier.training.options import TrainingOptions
from qml_classifier.training.rows import Rows

_FEWEST_SIDE_BY_SIDE = 4
"""`vmap` costs as much as three more steps of a small circuit."""


@dataclass(frozen=True)
class TrainingResult:
    """Every epoch's record from every restart, which restart won, its optimizer's state, and the cost."""

    history: list[dict[str, float]]
    best_restart: int
    optimizer_state: dict[Any, Any]
    cost: Cost


def train(
    model: nn.Module,
    loss: Loss,
    x: Any,
    y: Any,
    options: TrainingOptions | None = None,
    *,
    sample_weight: Any = None,
    validation: tuple[Any, ...] | None = None,
    starts: Sequence[Mapping[str, Tensor]] | None = None,
    callbacks: Iterable[Callback] = (),
    optimizer_state: Mapping[Any, Any] | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> TrainingResult:
    """Minimise the mean of `loss(model(x), y)`, and leave the best weights in `model`.

    Args:
        model: Any torch module. If it is on a GPU, all the rows are copied there once.
        loss: Gives one loss for each row, as torch's losses do with `reduction="none"`. Without sample
            weights it may give their mean.
        x, y: Features and targets, with rows along the first axis.
        options: The optimizer, the epochs and so on.
        sample_weight: How much each row counts, shape `(rows,)`.
        validation: Held-out `(x, y)` or `(x, y, weight)`, in place of `options.validation_fraction`.
        starts: Start points, each some entries of a `state_dict`; the other entries start as they are now.
            The one that ends with the lowest validation loss, or else training loss, wins.
        callbacks: Called in order, before early stopping and the progress bar. A `Checkpoint` among them
            makes training resumable.
        optimizer_state: From an earlier result, to go on with its momenta.
        seed: Fixes the shuffling, the split and the shots. By default it is drawn from torch's generator.
        settings: What else a `Checkpoint` must find unchanged, such as the loss's constants. An entry
            named like an argument is compared in its place.

    Raises:
        FloatingPointError: If the loss or a weight stops being finite.
    """
    options = options or TrainingOptions()
    seed = None if seed is None else whole("seed", seed, 0)
    rows = Rows.checked(x, y, sample_weight)
    held_out = None if validation is None else Rows.checked(*validation)
    if (device := device_of(model)) != CPU:
        rows, held_out = rows.to(device), held_out and held_out.to(device)
    device = rows.x.device
    watchers = _watchers(callbacks, options)
    starts = [{}] if starts is None else starts
    if not starts:
        raise ValueError("`starts` is empty. Give at least one start point, or None for the current weights.")

    identity: dict[str, Any] = {}
    if checkpoint := next((watcher for watcher in watchers if isinstance(watcher, Checkpoint)), None):
        identity = {
            **{name: value for name, value in vars(options).items() if name != "verbose"},
            **describe_model(model),
            **{name: digest([part]) for name, part in zip(("x", "y", "sample_weight"), rows, strict=True)},
            "validation": digest(held_out or ()),
            "starts": f"{len(starts)} {digest(value for start in starts for value in start.values())}",
            "seed": seed,
            "device": device.type,
            **(settings or {}),
        }
    initial = deepcopy(model.state_dict())
    seed = int(torch.randint(2**62, ())) if seed is None else seed
    journal = Journal(
        model, device, seed, [{**initial, **start} for start in starts], checkpoint, plain(identity)
    )

    if journal.n_done < len(starts):
        with seeded(journal.seed, device), torch.enable_grad(), mode(model, training=True):
            _train_restarts(model, loss, rows, held_out, options, watchers, optimizer_state, journal)
    assert journal.best is not None
    model.load_state_dict(journal.best.weights)
    model.zero_grad()
    return TrainingResult(journal.history, journal.best.restart, journal.best.optimizer_state, journal.cost)


def _train_restarts(
    model: nn.Module,
    loss: Loss,
    rows: Rows,
    held_out: Rows | None,
    options: TrainingOptions,
    watchers: list[Callback],
    optimizer_state: Mapping[Any, Any] | None,
    journal: Journal,
) -> None:
    """Train from each start point that `journal` has left, and give it the results."""
    generator, states = torch.Generator().manual_seed(journal.seed), journal.starts
    if held_out is None and options.validation_fraction:
        rows, held_out = rows.split(options.validation_fraction, generator)
    plan = options.plan(len(rows.x))
    parameters: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]

    def optimize(
        subject: nn.Module, weights: list[Tensor], restart: int, n_restarts: int, also: list[Callback]
    ) -> Run:
        optimizer = recipe_for(options.optimizer).build(
            weights, plan.learning_rate, options.optimizer_options or {}
        )
        if optimizer_state:
            load_optimizer(optimizer, {**optimizer.state_dict(), "state": deepcopy(optimizer_state)})
        run = Run(subject, optimizer, generator, plan.epochs, restart, n_restarts)
        run_epochs(run, loss, rows, held_out, plan, also + watchers, journal)
        return run

    ensemble = None if optimizer_state else _ensemble(model, states, loss, rows, options, watchers)
    if ensemble is not None:
        joint = optimize(ensemble, list(ensemble.stacks), 0, 1, [ensemble])
    for restart in range(journal.n_done, len(states)):
        model.load_state_dict(states[restart] if ensemble is None else ensemble.member(restart))
        if ensemble is None:
            run = optimize(model, parameters, restart, len(states), [])
        else:
            run = replace(joint, model=model, restart=restart, history=ensemble.histories[restart])
        score = evaluate(run, loss, held_out or rows) if len(states) > 1 else 0.0
        journal.leave(run, score, run.optimizer.state_dict()["state"] if ensemble is None else {})
        if run.pause and ensemble is None:
            break


def _ensemble(
    model: nn.Module,
    states: list[dict[str, Tensor]],
    loss: Loss,
    rows: Rows,
    options: TrainingOptions,
    watchers: list[Callback],
) -> Ensemble | None:
    """All restarts as one model, if they gain from it and each would train just as it does alone."""
    circuits = quantum_parts(model)
    if not (
        len(states) >= _FEWEST_SIDE_BY_SIDE
        and circuits
        and all(circuit.backend == "fused" and not circuit.shots for circuit in circuits)
        and recipe_for(options.optimizer).factory in ELEMENTWISE
        and not any(watcher.needs_each_restart for watcher in watchers)
        and len(list(model.parameters())) == len(list(model.named_parameters(remove_duplicate=False)))
    ):
        return None
    loaded = []
    for state in states:  # Loading checks the shapes and converts the dtypes.
        model.load_state_dict(state)
        loaded.append(deepcopy(model.state_dict()))
    try:
        ensemble, two = Ensemble(model, loaded), torch.arange(min(len(rows.x), 2), device=rows.x.device)
        ensemble.losses(lambda member: model_loss(member, loss, rows.take(two)))
    except (KeyError, RuntimeError):  # `vmap` refuses dropout, batch statistics and branches on values.
        return None
    return ensemble


def _watchers(callbacks: Iterable[Callback], options: TrainingOptions) -> list[Callback]:
    watchers = list(callbacks)
    for watcher in watchers:
        if not isinstance(watcher, Callback):
            raise ValueError(f"A callback is an instance of a `Callback` subclass, but got {watcher!r}.")
    if sum(isinstance(watcher, Checkpoint) for watcher in watchers) > 1:
        raise ValueError("Training can go on from only one `Checkpoint`, but `callbacks` has several.")
    if options.patience:
        watchers.append(EarlyStopping(options.patience))
    if options.verbose:
        watchers.append(ProgressBar())
    return watchers
