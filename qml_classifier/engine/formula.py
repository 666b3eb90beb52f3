"""Replays recorded arithmetic for a whole batch, as a few vector operations under autograd."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from qml_classifier.engine.program import Array, Untraceable
from qml_classifier.engine.recorder import Call, Operand, Recorder

Gather = Callable[[Tensor, Tensor], Tensor]


class Formula:
    """Computes a program's two tables from the inputs and the weights.

    The inputs start the `rows` table and the weights start the `shared` one, so a circuit that only
    indexes them costs nothing here. Calls of the same kind and depth run as one, and append their results.

    Args:
        recorder: A finished recording that followed the inputs first, then each weight.
        wanted: The nodes that the program reads.
        like: Gives the dtype and device of the tables. The recording may have been made on another device.
        sorts: Whether to avoid the gradients that a GPU sums with atomics, in an order that varies.

    Attributes:
        per_row: For each node, whether it is in `rows`.
        learned: For each node, whether it depends on the weights.
        column: For each node, its place in its table.
    """

    def __init__(self, recorder: Recorder, wanted: Array, like: Tensor, sorts: bool) -> None:
        self.per_row = np.zeros(recorder.n_nodes, bool)
        self.learned = np.zeros(recorder.n_nodes, bool)
        self.column = np.zeros(recorder.n_nodes, np.intp)
        self._device, self._sorts = like.device, sorts
        self._widths = {True: 0, False: 0}
        for position, nodes in enumerate(recorder.sources):
            self._place(nodes, per_row=position == 0)
            self.learned[nodes.start : nodes.stop] = position > 0

        live = np.zeros(recorder.n_nodes, bool)
        live[wanted] = True
        calls = []
        for call in reversed(recorder.calls):
            if live[call.outputs.start : call.outputs.stop].any():
                calls.append(call)
                for operand in call.operands:
                    live[operand.nodes] = True
        constants = [(nodes, values) for nodes, values in recorder.constants if live[nodes].any()]
        if any(call.is_complex for call in calls) or any(np.iscomplexobj(v) for _, v in constants):
            raise Untraceable("it computes with complex numbers that depend on the inputs or weights")
        for nodes, _ in constants:
            self._place(nodes, per_row=False)
        self._constants = [like.new_tensor(np.concatenate([v for _, v in constants]))] if constants else []
        self._steps = [self._step(group) for group in self._groups(calls[::-1])]

    def __call__(self, rows: Tensor, weights: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Returns the `rows` table, and tensors that make the `shared` one when flattened and joined."""
        parts = [*weights, *self._constants]
        if not self._steps:
            return rows, parts
        shared = self.joined(rows, parts)
        for per_row, compute in self._steps:
            if per_row:
                rows = torch.cat([rows, compute(rows, shared)], dim=1)
            else:
                shared = torch.cat([shared, compute(rows, shared)])
        return rows, [shared]

    @property
    def width(self) -> int:
        """The columns of the `rows` table, or 1 if it has none."""
        return max(self._widths[True], 1)

    @staticmethod
    def joined(rows: Tensor, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat([part.reshape(-1) for part in parts]) if parts else rows.new_empty(0)

    def together(self, nodes: Array) -> tuple[bool, Array]:
        """The table and columns of `nodes`. If they are in both tables, they are copied into `rows`."""
        per_row = self.per_row[nodes]
        if per_row.all() or not per_row.any():
            return bool(per_row.all()), self.column[nodes]
        self._steps.append((True, self.gather(nodes)))
        self._widths[True] += len(nodes)
        return True, np.arange(self._widths[True] - len(nodes), self._widths[True])

    def _place(self, nodes: range, per_row: bool) -> None:
        span = slice(nodes.start, nodes.stop)
        self.per_row[span] = per_row
        self.column[span] = np.arange(len(nodes)) + self._widths[per_row]
        self._widths[per_row] += len(nodes)

    def _groups(self, calls: list[Call]) -> list[list[Call]]:
        depths = np.zeros(len(self.column), int)
        levels: dict[int, dict[Hashable, list[Call]]] = defaultdict(lambda: defaultdict(list))
        for call in calls:
            depth = 1 + max(int(depths[operand.nodes].max(initial=0)) for operand in call.operands)
            kinds = tuple(bool(self.per_row[operand.nodes].any()) for operand in call.operands)
            outputs = slice(call.outputs.start, call.outputs.stop)
            depths[outputs], self.per_row[outputs] = depth, any(kinds)
            self.learned[outputs] = any(self.learned[operand.nodes].any() for operand in call.operands)
            signature = (str(call.layout), *map(_signature, call.leaves)) if call.layout else None
            levels[depth][call.function, kinds, signature].append(call)
        return [group for depth in sorted(levels) for group in levels[depth].values()]

    def _step(self, calls: list[Call]) -> tuple[bool, Gather]:
        first = calls[0]
        join = np.concatenate if first.layout is None else np.stack
        operands = [
            join([operand.nodes for operand in same])
            for same in zip(*(call.operands for call in calls), strict=True)
        ]
        gathers = [self.gather(nodes.ravel()) for nodes in operands]
        batched = [bool(self.per_row[nodes].any()) for nodes in operands]
        per_row = any(batched)
        for call in calls:
            self._place(call.outputs, per_row)
        if first.layout is None:
            return per_row, lambda rows, shared: first.function(*[gather(rows, shared) for gather in gathers])

        function = torch.vmap(_as_flat_function(first, self._device))
        if per_row:
            function = torch.vmap(function, in_dims=tuple(0 if flag else None for flag in batched))

        def compute(rows: Tensor, shared: Tensor) -> Tensor:
            values = [gather(rows, shared) for gather in gathers]
            shaped = [v.reshape(v.shape[:-1] + n.shape) for v, n in zip(values, operands, strict=True)]
            return function(*shaped).flatten(-2).to(rows.dtype)

        return per_row, compute

    def gather(self, nodes: Array) -> Gather:
        """Reads `nodes`, to shape `(n_rows, len(nodes))`, or `(len(nodes),)` if all are shared."""
        per_row, columns = self.per_row[nodes], self.column[nodes]
        if per_row.any() and not per_row.all():
            left, right = self.gather(nodes[per_row]), self.gather(nodes[~per_row])
            order = torch.tensor(np.argsort(~per_row, kind="stable").argsort(), device=self._device)
            return lambda rows, shared: torch.cat(
                [left(rows, shared), right(rows, shared).expand(len(rows), -1)], dim=1
            ).index_select(1, order)
        table, start, size = 0 if per_row.any() else 1, int(columns[0]) if len(columns) else 0, len(columns)
        if (np.diff(columns) == 1).all():
            return lambda *tables: tables[table].narrow(-1, start, size)
        index = torch.tensor(columns, device=self._device)
        if self._sorts and len(np.unique(columns)) < size:
            return lambda *tables: tables[table][..., index]
        return lambda *tables: tables[table].index_select(-1, index)


def _signature(leaf: object) -> Hashable:
    if isinstance(leaf, Operand):
        return leaf.nodes.shape, leaf.dtype
    return id(leaf) if isinstance(leaf, Tensor | np.ndarray) else repr(leaf)


def _as_flat_function(call: Call, device: torch.device) -> Callable[..., Tensor]:
    recorded = [leaf.to(device) if isinstance(leaf, Tensor) else leaf for leaf in call.leaves]

    def function(*operands: Tensor) -> Tensor:
        given = iter(operands)
        leaves = [next(given).to(leaf.dtype) if isinstance(leaf, Operand) else leaf for leaf in recorded]
        assert call.layout is not None
        args, kwargs = pytree.tree_unflatten(leaves, call.layout)
        results = pytree.tree_leaves(call.function(*args, **kwargs))
        return torch.cat([result.reshape(result.numel()) for result in results if isinstance(result, Tensor)])

    return function
