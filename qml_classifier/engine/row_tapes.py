"""The tapes that a PennyLane device runs for one row: after the QNode's transforms, noise and deferred measurements."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pennylane as qml
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from qml_classifier.engine.amplitude_checks import encode_amplitudes
from qml_classifier.engine.frontend.broadcasting import drop_unit_batch
from qml_classifier.engine.frontend.patches import building
from qml_classifier.engine.frontend.postselection import has_postselection, resolve_measurements
from qml_classifier.engine.frontend.tapes import get_row_pipeline, with_tensor_angles
from qml_classifier.engine.noise import Noise, with_noise
from qml_classifier.engine.row_function import RowFunction


class RowTapes(NamedTuple):
    """The tapes of one row, and the function from their results to its outputs.

    Attributes:
        norms: For each amplitude encoding, its norm and whether that was divided out.
        join_rows: Without transforms, `combine` for the one tape's result with a leading axis of rows.
    """

    tapes: Sequence[Any]
    combine: Callable[[Sequence[Any]], Tensor]
    norms: list[tuple[Tensor, bool]]
    is_postselected: bool
    join_rows: Callable[[Any], Tensor] | None


def build_row_tapes(
    function: RowFunction,
    row: Tensor,
    weights: list[Tensor],
    device: Any,
    noise: Noise | None,
    resolves_measurements: Callable[[Any], bool],
) -> RowTapes:
    """Call `function`. Unless a tape `resolves_measurements`, those in mid-circuit are left to `device`."""
    norms: list[tuple[Tensor, bool]] = []
    qnode = function.qnode
    with building(functools.partial(encode_amplitudes, norms)):
        tape, is_single = function.build_tape(row, weights)
    _check_tape(tape, device)
    tape = drop_unit_batch(tape)
    is_postselected = has_postselection(tape)
    pipeline = get_row_pipeline(qnode) if qnode.compile_pipeline else qml.CompilePipeline()
    if pipeline.has_final_transform:
        if noise:
            raise ValueError("Noise cannot be added after the QNode's final transform.")
        pipeline.set_classical_component(qnode, (), function.bind_arguments(row, weights))
    else:
        if noise:
            pipeline.append(with_noise(noise=noise, wires=device.wires))
        is_dynamic = is_postselected or any(isinstance(op, qml.ops.MidMeasure) for op in tape.operations)
        if is_dynamic and resolves_measurements(tape):
            pipeline.append(resolve_measurements(device=device, settings=qnode.execute_kwargs))
    with (
        qml.QueuingManager.stop_recording(),
        building(None, _is_batched) if pipeline else contextlib.nullcontext(),
    ):
        tapes, postprocess = pipeline([with_tensor_angles(tape) if qnode.compile_pipeline else tape])

    def combine(results: Sequence[Any]) -> Tensor:
        (result,) = postprocess(tapes if pipeline.is_informative else tuple(results))
        if tape.shots.has_partitioned_shots:
            return torch.stack([_join_measurements(each, is_single=False) for each in result])
        return _join_measurements(result, is_single)

    is_plain = not (pipeline or tape.shots.has_partitioned_shots)
    join_rows = functools.partial(_join_measurements, is_single=is_single, axis=1) if is_plain else None
    return RowTapes(() if pipeline.is_informative else tapes, combine, norms, is_postselected, join_rows)


def _check_tape(tape: Any, device: Any) -> None:
    if any(isinstance(each, qml.measurements.CountsMP) for each in tape.measurements):
        raise TypeError(
            "A layer's outputs are tensors, so its circuit cannot return qml.counts. Use qml.probs."
        )
    # The device would check this too, but it may be widened for deferred measurements first.
    labels = (wire for wire in tape.wires if not isinstance(wire, qml.allocation.DynamicWire))
    if device.wires is not None and (unknown := [wire for wire in labels if wire not in device.wires]):
        raise qml.exceptions.WireError(f"The circuit uses wires {unknown} that its device does not have.")


def _is_batched(value: Any) -> bool:
    return isinstance(value, Tensor) and torch._C._functorch.is_batchedtensor(value)


def _join_measurements(result: Any, is_single: bool, axis: int = 0) -> Tensor:
    """The outputs, with the measurements side by side along `axis`."""
    parts = [torch.as_tensor(leaf) for leaf in pytree.tree_leaves(result)]
    if is_single and len(parts) == 1:
        return parts[0]
    return torch.cat([part.reshape(*part.shape[:axis], -1) for part in parts], axis)
