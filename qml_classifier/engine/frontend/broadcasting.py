"""Turns a tape that stands for every row into tapes for a device."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pennylane as qml
from pennylane.ops import Adjoint, Controlled
from torch import Tensor

from qml_classifier.engine.frontend.tapes import expanded, is_refillable
from qml_classifier.engine.program import Untraceable

_BROADCASTING_GATES = qml.ops.qubit.attributes.supports_broadcasting


class Template(NamedTuple):
    """A tape whose parameters at `indices` differ between rows. If it `broadcasts`, they may get a batch axis."""

    tape: Any
    indices: list[int]
    broadcasts: bool

    def get_values(self) -> list[Tensor]:
        values = self.tape.get_parameters(trainable_only=False)
        return [values[index] for index in self.indices]

    def bind(self, values: Sequence[Tensor]) -> Any:
        """The tape with one row's values, or with those of several rows along the first axis."""
        return _bind_batched(self.tape, values, self.indices)


class TapeBatch(NamedTuple):
    """`row_count` tapes: `template` with the rows of `values`, which has a tensor for each of its indices."""

    template: Template
    values: list[Tensor]
    row_count: int

    def select(self, rows: slice) -> "TapeBatch":
        return TapeBatch(self.template, [value[rows] for value in self.values], rows.stop - rows.start)

    def build_tapes(self, *, broadcast: bool) -> list[Any]:
        """One tape with a batch axis, or a tape for each row."""
        if broadcast:
            return [self.template.bind(self.values)]
        if not self.values:
            return [self.template.tape] * self.row_count
        return [
            self.template.bind(row) for row in zip(*(value.unbind() for value in self.values), strict=True)
        ]


def build_template(tape: Any, varies: Callable[[Any], bool], *, decomposes: bool) -> Template:
    """The template of `tape`. If it `decomposes`, gates that take no batch axis become ones that do."""

    def has_row_values(value: Any) -> bool:
        return any(map(has_row_values, value)) if isinstance(value, list | tuple) else varies(value)

    def is_plain(op: Any) -> bool:
        return is_refillable(op, has_row_values) and (not has_row_values(op.data) or _takes_batch_axis(op))

    if decomposes and not all(map(is_plain, tape.operations)):
        tape = tape.copy(operations=expanded(tape.operations, is_plain))
    if not all(is_refillable(op, has_row_values) for op in tape):
        raise Untraceable("a gate holds a row's value outside its parameters")
    indices = [
        index for index, value in enumerate(tape.get_parameters(trainable_only=False)) if varies(value)
    ]
    return Template(tape, indices, can_broadcast(tape, indices))


def drop_unit_batch(tape: Any) -> Any:
    """The tape without a batch axis of size 1, which a function that is written for a batch gives one row."""
    if tape.batch_size != 1:
        return tape
    values, indices = tape.get_parameters(trainable_only=False), []
    for index, info in enumerate(tape.par_info):
        gate = _get_base(info["op"])
        if gate.batch_size == 1 and len(gate.data) == len(info["op"].data):
            indices += [index] * (qml.math.ndim(values[index]) > gate.ndim_params[info["p_idx"]])
    with qml.QueuingManager.stop_recording():
        return _bind_batched(tape, [values[index][0] for index in indices], indices)


def _bind_batched(tape: Any, values: Sequence[Any], indices: Sequence[int]) -> Any:
    """PennyLane rebinds some gates, such as MultiRZ, by a copy that keeps the old batch size."""
    bound = tape.bind_new_parameters(values, indices)
    for position in {tape.par_info[index]["op_idx"] for index in indices}:
        if position < len(bound.operations) and (gate := _get_base(bound[position])) in _BROADCASTING_GATES:
            gate._check_batching()
    return bound


def _get_base(op: Any) -> Any:
    return _get_base(op.base) if isinstance(op, Adjoint | Controlled | qml.ops.Conditional) else op


def can_broadcast(tape: Any, indices: Sequence[int]) -> bool:
    """Whether there are parameters at `indices`, and each may get a batch axis."""
    owners = [tape.par_info[index] for index in indices]
    are_supported = all(
        info["op_idx"] < len(tape.operations) and _takes_batch_axis(info["op"]) for info in owners
    )
    return bool(indices) and are_supported and tape.batch_size is None


def _takes_batch_axis(op: Any) -> bool:
    if op in _BROADCASTING_GATES:
        return True
    return isinstance(op, Adjoint | Controlled) and _takes_batch_axis(op.base)
