"""Merges tapes that differ only in their parameters, so that a simulator can run them as one batch."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from types import FunctionType
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import ExpectationMP, ProbabilityMP, StateMP, VarianceMP
from pennylane.ops import CompositeOp, Evolution, SymbolicOp
from torch import Tensor

from qml_classifier.engine.autograd import under_torch_func
from qml_classifier.engine.frontend.broadcasting import TapeBatch, Template, can_broadcast

_PLAIN_MEASUREMENTS = (ExpectationMP, ProbabilityMP, StateMP, VarianceMP)
_HASHABLE = (bool, int, float, complex, str, type(None), np.generic, type, FunctionType, range)


def group_tapes(tapes: Sequence[Any]) -> list[tuple[list[int], TapeBatch]]:
    """Batches that cover `tapes`, each with the indices of the tapes that are its rows."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, tape in enumerate(tapes):
        groups[tape.shots, *map(_describe, tape)].append(index)
    batches = []
    for members in groups.values():
        if batch := _merge([tapes[index] for index in members]):
            batches.append((members, batch))
        else:
            batches += [([index], TapeBatch(Template(tapes[index], [], False), [], 1)) for index in members]
    return batches


def _merge(tapes: list[Any]) -> TapeBatch | None:
    if len(tapes) == 1:
        return None
    columns = list(zip(*(tape.get_parameters(trainable_only=False) for tape in tapes), strict=True))
    indices = [
        index
        for index, (first, *others) in enumerate(columns)
        if not all(_is_same(first, each) for each in others)
    ]
    if not can_broadcast(tapes[0], indices):
        return None
    values = [
        torch.stack(
            [each if isinstance(each, Tensor) else torch.tensor(np.asarray(each)) for each in columns[index]]
        )
        for index in indices
    ]
    return TapeBatch(Template(tapes[0], indices, True), values, len(tapes))


def _is_same(first: Any, other: Any) -> bool:
    """Whether two parameters have the same value and the same gradient."""
    if first is other:
        return True
    if not (isinstance(first, Tensor) or isinstance(other, Tensor)):
        return isinstance(first, np.ndarray | np.generic | int | float) and np.array_equal(first, other)
    if not (isinstance(first, Tensor) and isinstance(other, Tensor)) or under_torch_func():
        return False
    if not (first.requires_grad or other.requires_grad):
        return first.dtype == other.dtype and first.equal(other)
    is_same_view = first._base is not None and first._base is other._base and first.is_set_to(other)
    return is_same_view and first.requires_grad == other.requires_grad


def _describe(value: Any, *, has_own_parameters: bool = True) -> Any:
    """A key for all but the tape's parameters. What cannot be compared gets a key that equals no other."""
    if isinstance(value, _HASHABLE):
        return value
    if isinstance(value, qml.wires.Wires):
        return value.labels
    if isinstance(value, list | tuple):
        return tuple(_describe(item, has_own_parameters=has_own_parameters) for item in value)
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if type(value) in _PLAIN_MEASUREMENTS and value.mv is None and value._eigvals is None:
        return type(value), value.wires.labels, _describe(value.obs)
    is_comparable = isinstance(value, qml.operation.Operator) and type(value).__module__.startswith(
        "pennylane"
    )
    if not is_comparable or isinstance(value, qml.ops.MidMeasure | qml.ops.Conditional):
        return object()
    exposes_parts = (
        has_own_parameters
        and isinstance(value, SymbolicOp | CompositeOp)
        and not isinstance(value, Evolution)
    )
    parts = [*value.hyperparameters.values(), *getattr(value, "operands", ())]
    parameters = (
        tuple(getattr(each, "shape", ()) for each in value.data)
        if has_own_parameters
        else _describe(value.data)
    )
    return type(value), value.wires.labels, parameters, _describe(parts, has_own_parameters=exposes_parts)
