"""Several start points trained at once, which the fused back end runs as more rows of one batch."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn, optim

from qml_classifier.training.adam import Adam
from qml_classifier.training.callbacks import Callback, Run
from qml_classifier.training.checkpoint import pack_records

ELEMENTWISE = (
    Adam,
    optim.Adam,
    optim.AdamW,
    optim.Adamax,
    optim.NAdam,
    optim.RAdam,
    optim.Adadelta,
    optim.Adagrad,
    optim.RMSprop,
    optim.Rprop,
    optim.SGD,
)
"""Optimizers that update each number on its own, so that members cannot affect each other."""


class _Within(nn.Module):
    """Calls any function while `functional_call` has replaced the model's weights."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, function: Callable[[nn.Module], Tensor]) -> Tensor:
        return function(self.model)


class Ensemble(nn.Module, Callback):
    """One copy of the model's trainable weights for each of `states`. As a callback, it keeps their histories."""

    def __init__(self, model: nn.Module, states: Sequence[Mapping[str, Tensor]]) -> None:
        super().__init__()
        self._within, self._states = _Within(model), states
        self._names = [name for name, weight in model.named_parameters() if weight.requires_grad]
        self.stacks = nn.ParameterList(torch.stack([state[name] for state in states]) for name in self._names)
        self.histories: list[list[dict[str, float]]] = [[] for _ in states]
        self._sums: dict[str, Any] = {}

    def losses(self, mean_loss: Callable[[nn.Module], Tensor]) -> Tensor:
        """`mean_loss` of the model under each member's weights."""

        def member(*weights: Tensor) -> Tensor:
            named = {f"model.{name}": weight for name, weight in zip(self._names, weights, strict=True)}
            return torch.func.functional_call(self._within, named, (mean_loss,), tie_weights=False)

        return torch.vmap(member)(*self.stacks)

    def total_loss(self, mean_loss: Callable[[nn.Module], Tensor], n_rows: int) -> Tensor:
        """The sum of `losses`, which are also noted for the epoch's records."""
        losses, key = self.losses(mean_loss), "loss" if self.training else "validation_loss"
        total, count = self._sums.get(key, (0.0, 0))
        self._sums[key] = total + n_rows * losses.detach().double(), count + n_rows
        return losses.sum()

    def on_epoch_end(self, run: Run) -> None:
        means = {key: (total / count).tolist() for key, (total, count) in self._sums.items()}
        for restart, history in enumerate(self.histories):
            history.append(
                run.history[-1] | {key: means[key][restart] for key in means} | {"restart": restart}
            )
        run.history[-1].update({key: min(values) for key, values in means.items()})
        self._sums = {}

    def get_state(self) -> dict[str, Any]:
        return {"histories": pack_records(self.histories), "sums": self._sums}

    def set_state(self, state: dict[str, Any]) -> None:
        self.histories, device = json.loads(state["histories"]), self.stacks[0].device
        self._sums = {key: (total.to(device), count) for key, (total, count) in state["sums"].items()}

    def member(self, index: int) -> dict[str, Tensor]:
        """The `state_dict` that a member has reached."""
        reached = {name: stack[index].detach() for name, stack in zip(self._names, self.stacks, strict=True)}
        return {**self._states[index], **reached}
