"""Runs a circuit through PennyLane, on another device or because it is no program. Slower, but general."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pennylane as qml
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from qml_classifier.engine.amplitude_checks import GradientGuard, check_norms
from qml_classifier.engine.autograd import under_torch_func
from qml_classifier.engine.device_jobs import DeviceJobs
from qml_classifier.engine.encoding import BadRow, rows_from
from qml_classifier.engine.frontend.broadcasting import TapeBatch, Template, build_template
from qml_classifier.engine.frontend.grouping import group_tapes
from qml_classifier.engine.frontend.postselection import has_postselection
from qml_classifier.engine.options import Options, is_stock
from qml_classifier.engine.row_function import RowAxis, RowFunction, map_rows
from qml_classifier.engine.row_tapes import RowTapes, build_row_tapes
from qml_classifier.engine.simulator import spans
from qml_classifier.engine.traced import Cost
from qml_classifier.engine.validation import check_finite

_ROWS_PER_JOB = 256
_BROADCAST_ENTRIES = 2**21


class Delegated:
    """Gives PennyLane tapes in which no row can affect another.

    The device gets the gates as the user wrote them, so its noise model and native gates apply. The QNode's transforms
    see one row, and their tapes are broadcast afterwards where the gates allow it.
    """

    def __init__(self, function: RowFunction, options: Options, cost: Cost, has_own_seed: bool) -> None:
        self._function, self._options = function, options
        self._jobs = DeviceJobs(function.qnode, options, cost, has_own_seed)
        self._may_broadcast = True

    def prepare(self, inputs: Tensor, weights: list[Tensor]) -> Callable[[], Tensor]:
        """Call the quantum function once, under `vmap`. Returns the execution of its tapes."""
        row_count = len(inputs)
        if row_count == 1 or self._function.qnode.compile_pipeline.has_final_transform:
            return self.prepare_rows(inputs, weights)
        guard = GradientGuard()
        inputs, *weights = map(guard.watch, (_check_inputs(inputs), *weights))

        def build(row: Tensor, axis: RowAxis) -> tuple[tuple[RowTapes, list[Template]], list[Tensor]]:
            built, decomposes = self._build_tapes(row, weights, row_count), is_stock(self._jobs.device)
            templates = [build_template(tape, axis.varies, decomposes=decomposes) for tape in built.tapes]
            values = [value for template in templates for value in template.get_values()]
            return (built, templates), [*(norm for norm, _ in built.norms), *values]

        (built, templates), tensors = map_rows(build, inputs)
        remaining = iter(tensors)
        for _, normalize in built.norms:
            check_norms(next(remaining), normalize)
        batches = [TapeBatch(each, [next(remaining) for _ in each.indices], row_count) for each in templates]
        guard.is_active = bool(built.norms)

        def run() -> Tensor:
            is_simulated = self._options.is_local and all(template.broadcasts for template in templates)
            outputs = []
            for span in spans(row_count, self._count_job_rows(built) if is_simulated else _ROWS_PER_JOB):
                batch_share = (span.stop - span.start) / row_count
                results = self._run_batches([batch.select(span) for batch in batches], batch_share)
                outputs.append(_combine_rows(built, results))
            return guard.finish(_finish(torch.cat(outputs), inputs, built.is_postselected))

        return run

    def prepare_rows(self, inputs: Tensor, weights: list[Tensor]) -> Callable[[], Tensor]:
        """Returns the execution with one call of the quantum function for each row."""
        return functools.partial(self._run_rows, inputs, weights)

    def compute_empty_outputs(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        """The outputs for no rows. A placeholder row on null.qubit gives their shape, so no job is submitted."""
        with torch.no_grad():
            built = self._build_tapes(inputs.new_full(inputs.shape[1:], inputs.shape[1] ** -0.5), weights, 1)
            wires = self._jobs.device.wires
            wires = wires and qml.wires.Wires.all_wires([wires, *(tape.wires for tape in built.tapes)])
            options = replace(self._options, device=qml.device("null.qubit", wires=wires), diff_method="best")
            outputs = built.combine(
                DeviceJobs(self._function.qnode, options, Cost(), True).run(built.tapes, 1.0)
            )
        return _finish(outputs[None][:0], inputs, False) + sum(each.sum() for each in (inputs, *weights))

    def _run_rows(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        guard = GradientGuard()
        inputs, *weights = map(guard.watch, (_check_inputs(inputs), *weights))
        outputs: list[Tensor] = []
        pending: list[RowTapes] = []
        is_postselected = False
        for index, row in enumerate(inputs):
            pending.append(built := self._build_tapes(row, weights, len(inputs)))
            with rows_from(index):
                for norm, normalize in built.norms:
                    check_norms(norm, normalize)
            guard.is_active |= bool(built.norms)
            is_postselected |= built.is_postselected
            if index + 1 == len(inputs) or len(pending) >= min(
                _ROWS_PER_JOB, self._count_job_rows(pending[0])
            ):
                tapes = [tape for each in pending for tape in each.tapes]
                results = iter(self._run_tapes(tapes, len(pending) / len(inputs)))
                outputs += [each.combine([next(results) for _ in each.tapes]) for each in pending]
                pending = []
        return guard.finish(_finish(torch.stack(outputs), inputs, is_postselected))

    def _run_tapes(self, tapes: list[Any], batch_share: float) -> Sequence[Any]:
        """The result of each tape. On a simulator, those with the same gates run as one."""
        if len(tapes) < 2 or not self._options.is_local:
            return self._jobs.run(tapes, batch_share) if tapes else ()
        groups, results = group_tapes(tapes), [None] * len(tapes)
        stacked = self._run_batches([batch for _, batch in groups], batch_share)
        for (members, _), result in zip(groups, stacked, strict=True):
            for index, row_result in zip(members, _unstack(result), strict=True):
                results[index] = row_result
        return results

    def _run_batches(self, batches: list[TapeBatch], batch_share: float) -> list[Any]:
        """The result of each batch, with a leading axis for its rows."""
        groups = [batch.build_tapes(broadcast=self._broadcasts(batch)) for batch in batches]
        try:
            results = iter(self._jobs.run([tape for group in groups for tape in group], batch_share))
        except (RuntimeError, TypeError, qml.exceptions.DeviceError):
            if not (self._options.is_local and any(map(self._broadcasts, batches))):
                raise
            self._may_broadcast = False  # Some gates that PennyLane lists, such as IsingXY, fail under torch.
            return self._run_batches(batches, batch_share)
        stacked = []
        for batch, group in zip(batches, groups, strict=True):
            own = [pytree.tree_map(torch.as_tensor, next(results)) for _ in group]
            is_broadcast = len(own) < batch.row_count
            stacked.append(own[0] if is_broadcast else pytree.tree_map(lambda *rows: torch.stack(rows), *own))
        return stacked

    def _broadcasts(self, batch: TapeBatch) -> bool:
        if not (self._may_broadcast and batch.template.broadcasts and batch.row_count > 1):
            return False
        # PennyLane's shift rules refuse a trainable parameter with a batch axis.
        return not any(value.requires_grad for value in batch.values) or self._jobs.backpropagates(
            batch.template.tape
        )

    def _build_tapes(self, row: Tensor, weights: list[Tensor], row_count: int) -> RowTapes:
        jobs = self._jobs

        def resolves_measurements(tape: Any) -> bool:
            """The device's own postselection is faster for one row, and backpropagation through it is exact."""
            is_native = self._options.device_name == "default.qubit" and has_postselection(tape)
            wires = jobs.device.wires
            # Deferring may take one more wire for each measurement, and only a resolved tape widens the device.
            spare_count = sum(isinstance(op, qml.ops.MidMeasure) for op in tape.operations)
            is_native &= wires is None or len(wires) >= len(tape.wires) + spare_count
            return not (row_count == 1 and is_native and jobs.backpropagates(tape))

        return build_row_tapes(
            self._function, row, weights, jobs.device, self._options.noise, resolves_measurements
        )

    def _count_job_rows(self, built: RowTapes) -> int:
        """How many rows a simulator may hold at a time."""
        if not self._options.is_local:
            return _ROWS_PER_JOB
        wire_count = max((len(tape.wires) for tape in built.tapes), default=0)
        return max(_BROADCAST_ENTRIES >> wire_count * (1 + (self._options.device_name == "default.mixed")), 1)


def _combine_rows(built: RowTapes, results: list[Any]) -> Tensor:
    if built.join_rows:
        return built.join_rows(results[0])
    with contextlib.suppress(
        RuntimeError, TypeError, ValueError
    ):  # A transform may read the results' values.
        return torch.vmap(built.combine)(results)
    return torch.stack([built.combine(each) for each in _unstack(results)])


def _unstack(result: Any) -> list[Any]:
    leaves, layout = pytree.tree_flatten(result)
    return [
        pytree.tree_unflatten(row, layout) for row in zip(*(leaf.unbind() for leaf in leaves), strict=True)
    ]


def _check_inputs(inputs: Tensor) -> Tensor:
    if not under_torch_func():
        check_finite(inputs.numpy(force=True), inputs.shape[1])
    return inputs


def _finish(outputs: Tensor, inputs: Tensor, is_postselected: bool) -> Tensor:
    if is_postselected and not under_torch_func() and len(failed := outputs.isnan().nonzero()):
        raise BadRow(
            int(failed[0, 0]), "postselects an outcome that has probability 0, or that no shot gave."
        )
    real = inputs.dtype.to_real()
    return outputs.to(inputs.device, real.to_complex() if outputs.is_complex() else real)
