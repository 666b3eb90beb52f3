"""How far one call of `train` has come: all that a checkpoint has to hold."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import astuple
from operator import methodcaller
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map, tree_map_only

from qml_classifier.engine.randomness import get_generator
from qml_classifier.engine.traced import Cost
from qml_classifier.nn.circuit_module import cost_between, hardware_cost, total_cost
from qml_classifier.nn.devices import generator_state, set_generator_state
from qml_classifier.training.callbacks import Callback, Run
from qml_classifier.training.checkpoint import Checkpoint, pack_records
from qml_classifier.training.ensemble import Ensemble


class Position(NamedTuple):
    """Within an epoch: the generator's state before it shuffled, the steps taken, and their summed loss."""

    shuffle: Tensor
    steps: int = 0
    total: float = 0.0


class Best(NamedTuple):
    score: float
    restart: int
    weights: dict[str, Any]
    optimizer_state: dict[Any, Any]


class Journal:
    """Collects the results of the restarts. With a `checkpoint`, it starts from what that file holds.

    Attributes:
        seed, starts: As given, or else those that the resumed training began with.
        n_done: How many of the restarts have ended.
        history: Their records.
        best: The one with the lowest score.
    """

    def __init__(
        self,
        model: nn.Module,
        device: torch.device,
        seed: int,
        starts: list[dict[str, Any]],
        checkpoint: Checkpoint | None,
        identity: Mapping[str, Any],
    ) -> None:
        self._model, self._checkpoint, self._identity = model, checkpoint, identity
        self._device = device
        saved = (checkpoint.read(identity) if checkpoint else None) or {}
        self.seed: int = saved.get("seed", seed)
        self.starts: list[dict[str, Any]] = saved.get("starts", starts)
        self.n_done: int = saved.get("n_done", 0)
        self.history: list[dict[str, float]] = json.loads(saved.get("history", "[]"))
        self.best = Best(*saved["best"]) if saved.get("best") else None
        self._broken_off: dict[str, Any] | None = saved.get("run")
        self._earlier_cost, self._meter = Cost(*saved.get("cost", ())), hardware_cost(model)
        self._began = time.perf_counter() - saved.get("seconds", 0.0)
        if checkpoint:
            checkpoint.earlier_seconds = saved.get("seconds", 0.0)

    @property
    def cost(self) -> Cost:
        return total_cost(self._earlier_cost, cost_between(self._meter, hardware_cost(self._model)))

    def enter(self, run: Run, watchers: Sequence[Callback]) -> Position:
        """Where `run` begins. If it was broken off, everything is first put back as it was then."""
        saved, self._broken_off = self._broken_off, None
        if saved is None:
            return Position(run.generator.get_state())
        if saved["side_by_side"] != isinstance(run.model, Ensemble):
            raise ValueError(
                "The callbacks decide whether restarts train side by side, and they have changed since the "
                "checkpoint was written. Resume with the same ones."
            )
        run.model.load_state_dict(saved["weights"])
        load_optimizer(run.optimizer, saved["optimizer"])
        run.history[:], run.stop = json.loads(saved["history"]), saved["stop"]
        for name, watcher in _named(watchers):
            if name in saved["callbacks"]:
                watcher.set_state(saved["callbacks"][name])
        position = Position(*saved["position"])
        run.generator.set_state(position.shuffle)
        get_generator().set_state(saved["random"])
        torch.set_rng_state(saved.get("global_random", saved["random"]))
        set_generator_state(self._device, saved.get("device_random"))
        self._meter = hardware_cost(self._model)  # What ran to get here is in the earlier cost already.
        return position

    def is_due(self, run: Run) -> bool:
        """Whether it is time for a checkpoint."""
        return self._checkpoint is not None and (run.pause or self._checkpoint.is_due())

    def reached(self, run: Run, watchers: Sequence[Callback], position: Position) -> None:
        """Write a checkpoint from within a restart."""
        self._write(
            {
                "side_by_side": isinstance(run.model, Ensemble),
                "weights": run.model.state_dict(),
                "optimizer": run.optimizer.state_dict(),
                "history": pack_records(run.history),
                "stop": bool(run.stop),
                "callbacks": {name: state for name, each in _named(watchers) if (state := each.get_state())},
                "position": tuple(position),
                "random": get_generator().get_state(),
                "global_random": torch.get_rng_state(),
                "device_random": generator_state(self._device),
            }
        )

    def leave(self, run: Run, score: float, optimizer_state: dict[Any, Any]) -> None:
        """Note how a restart ended."""
        self.n_done += 1
        self.history += run.history
        if self.best is None or score < self.best.score:
            self.best = Best(score, run.restart, deepcopy(run.model.state_dict()), optimizer_state)
        if self.n_done == len(self.starts) and not run.pause:
            self._write(None)

    def _write(self, run: dict[str, Any] | None) -> None:
        if self._checkpoint is not None:
            state = {
                "seed": self.seed,
                "starts": self.starts,
                "n_done": self.n_done,
                "history": pack_records(self.history),
                "best": self.best and tuple(self.best),
                "cost": tuple(map(int, astuple(self.cost))),
                "seconds": time.perf_counter() - self._began,
                "run": run,
            }
            self._checkpoint.write(self._identity, state)


def _named(watchers: Sequence[Callback]) -> Iterator[tuple[str, Callback]]:
    """Names that stay as they are when a callback of another class, such as a progress bar, comes or goes."""
    seen = Counter[str]()
    for watcher in watchers:
        seen[name := type(watcher).__name__] += 1
        yield f"{name} {seen[name]}", watcher


def load_optimizer(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """Load a `state_dict` and keep its dtypes: NAdam and ASGD hold float32 scalars for float64 weights.

    torch selects the device of each tensor from a copy in the weight's dtype, because its own cast is deprecated.
    """
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    cast_state = {
        key: tree_map_only(Tensor, methodcaller("to", weights[key].dtype), state)
        if isinstance(key, int)
        else state
        for key, state in saved["state"].items()
    }
    optimizer.load_state_dict({**saved, "state": cast_state})
    for key, state in saved["state"].items():
        if isinstance(key, int):
            optimizer.state[weights[key]] = tree_map(_placed_like, state, optimizer.state[weights[key]])


def _placed_like(value: Any, other: Any) -> Any:
    return value.to(other.device) if isinstance(value, Tensor) else value
