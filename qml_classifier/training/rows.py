"""Rows held as tensors: checked, split and cut into batches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from qml_classifier.nn.tensors import as_tensor, checked_weights


class Rows(NamedTuple):
    """Features, targets and optional weights, with rows along the first axis."""

    x: Tensor
    y: Tensor
    weight: Tensor | None = None

    @classmethod
    def checked(cls, x: Any, y: Any, weight: Any = None) -> "Rows":
        x, y = as_tensor(x), as_tensor(y)
        if len(x) != len(y) or len(x) == 0:
            raise ValueError(f"Expected a target for each of one or more rows; got {len(y)} for {len(x)}.")
        return cls(x, y, None if weight is None else checked_weights(weight, len(x)).to(x.device))._scaled()

    def _scaled(self) -> "Rows":
        """Give the weights a mean of 1, so that a batch's weighted loss is an unbiased estimate."""
        if self.weight is None:
            return self
        if not self.weight.any():
            raise ValueError("The training or the validation rows all have a weight of zero.")
        return self._replace(weight=self.weight / self.weight.mean())

    def to(self, device: torch.device) -> "Rows":
        return Rows(
            self.x.to(device), self.y.to(device), None if self.weight is None else self.weight.to(device)
        )

    def take(self, index: Tensor) -> "Rows":
        x, y, weight = self
        return Rows(
            x.index_select(0, index), y.index_select(0, index), None if weight is None else weight[index]
        )

    def _where(self, mask: Tensor) -> "Rows":
        return self.take(mask.nonzero()[:, 0].to(self.x.device))._scaled()

    def batches(self, count: int, generator: torch.Generator | None = None) -> Iterator["Rows"]:
        """`count` batches of nearly equal size, shuffled if there is a generator."""
        if count == 1:
            yield self
            return
        n = len(self.x)
        order = torch.arange(n) if generator is None else torch.randperm(n, generator=generator)
        # Drawn on the CPU, the order is the same on every device. It is copied there once, not for each batch.
        yield from map(self.take, order.to(self.x.device).tensor_split(count))

    def split(self, fraction: float, generator: torch.Generator) -> tuple["Rows", "Rows"]:
        """Hold out a share of the rows: of each class, if the targets are integers. No class is emptied."""
        order = torch.randperm(len(self.x), generator=generator)
        groups = [order]
        if self.y.ndim == 1 and not self.y.is_floating_point():
            labels = self.y.cpu()[order]
            groups = [order[labels == label] for label in labels.unique()]
        held = torch.zeros(len(order), dtype=torch.bool)
        for group in groups:
            held[group[: min(round(fraction * len(group)), len(group) - 1)]] = True
        if not held.any():
            raise ValueError(
                f"A `validation_fraction` of {fraction} holds out none of {len(order)} rows. Raise it."
            )
        return self._where(~held), self._where(held)
