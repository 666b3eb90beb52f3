"""Calls the quantum function on real values: for one row, or once for a whole batch under `torch.vmap`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import _functorch

from qml_classifier.engine.frontend.tapes import build_tape


class RowFunction(NamedTuple):
    """The function of `qnode`. `names` are those of its inputs and then of its weights."""

    qnode: Any
    names: Sequence[str]
    row_shape: tuple[int, ...]

    def bind_arguments(self, row: Tensor, weights: Sequence[Tensor]) -> dict[str, Tensor]:
        """The row is copied, since the function may change it in place."""
        return dict(zip(self.names, (row.reshape(self.row_shape).clone(), *weights), strict=True))

    def build_tape(self, row: Tensor, weights: Sequence[Tensor]) -> tuple[Any, bool]:
        return build_tape(self.qnode, self.bind_arguments(row, weights))


class RowAxis:
    """Within `map_rows`, tells the values that differ between rows from those that all rows share."""

    def __init__(self, row: Tensor) -> None:
        self._level = _functorch.maybe_get_level(row)

    def varies(self, value: Any) -> bool:
        return isinstance(value, Tensor) and _functorch.maybe_get_level(value) == self._level

    def may_require_grad(self, value: Any) -> bool:
        """A tensor under `vmap` never says that it requires a gradient, so this asks the one beneath."""
        if not isinstance(value, Tensor):
            return False
        value = _functorch.get_unwrapped(value) if self.varies(value) else value
        return value.requires_grad or _functorch.is_functorch_wrapped_tensor(value)


def map_rows[Shared](
    function: Callable[[Tensor, RowAxis], tuple[Shared, Sequence[Tensor]]], rows: Tensor
) -> tuple[Shared, list[Tensor]]:
    """Call `function` once, with a row that stands for every row of `rows`. Torch draws random numbers for each row.

    `function` returns any object and some tensors, and so does this, with a leading row axis on the tensors. It raises
    whatever `vmap` raises for a function that reads a row's values.
    """
    shared = []

    def call(row: Tensor) -> tuple[Tensor, ...]:
        result, tensors = function(row, RowAxis(row))
        shared.append(result)
        return row, *tensors

    _, *tensors = torch.vmap(call, randomness="different")(rows)
    return shared[0], tensors
