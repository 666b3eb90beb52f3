"""Rewrites tapes into the forms that PennyLane differentiates exactly under torch."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import ExpectationMP
from pennylane.ops import Adjoint, ChangeOpBasis, CompositeOp, Controlled, Evolution

from qml_classifier.engine.encoding import NORM_TOLERANCE
from qml_classifier.engine.frontend.tapes import (
    expanded,
    is_refillable,
    is_trainable,
    mark_trainable,
    requires_grad,
    split_preparations,
)

_ADJOINT_SAFE_GATES = (
    *(qml.RX, qml.RY, qml.RZ, qml.PhaseShift, qml.CRX, qml.CRY, qml.CRZ, qml.ControlledPhaseShift),
    *(qml.IsingXX, qml.IsingYY, qml.IsingZZ, qml.MultiRZ),
)


def holds_hidden_gradient(tape: Any) -> bool:
    """Whether a trainable value lies outside the tape's parameters, as a power's exponent does."""
    return not all(is_refillable(op, requires_grad) for op in tape)


def prepares_unnormalized_state(tape: Any) -> bool:
    """Whether trainable amplitudes have a norm other than 1, which their shift rule assumes."""
    states = [
        op.data[0].detach() for op in tape.operations if isinstance(op, qml.StatePrep) and is_trainable(op)
    ]
    return any(((state.norm(dim=-1) - 1).abs() > NORM_TOLERANCE).any() for state in states)


class _ShiftableState(qml.operation.Operation):
    r"""Prepares `amplitudes` plus offsets, normalised. Its parameters are the offsets, which are zero until shifted.

    They are those of the real parts, and then of the imaginary parts if there are any. `engine.shift` has the rule.
    """

    grad_method = "A"

    def __init__(self, *offsets: Any, wires: Any, amplitudes: np.ndarray, id: Any = None) -> None:
        super().__init__(*offsets, wires=wires, id=id)
        self.hyperparameters["amplitudes"] = amplitudes
        parts = np.concatenate([amplitudes.real, amplitudes.imag])[: len(offsets)]
        self.grad_recipe = tuple([[1.25 + part, 1.0, 0.5], [part - 1.25, 1.0, -0.5]] for part in parts)

    @staticmethod
    def compute_decomposition(*offsets: Any, wires: Any, amplitudes: np.ndarray) -> list[Any]:
        parts = np.zeros(2 * len(amplitudes))
        parts[: len(offsets)] = [float(offset) for offset in offsets]
        state = amplitudes + parts[: len(amplitudes)] + 1j * parts[len(amplitudes) :]
        return [qml.StatePrep(state / np.linalg.norm(state), wires)]


def rewrite_for_gradients(tape: Any, *, shifts: bool) -> Any:
    """The same circuit without the forms that PennyLane differentiates wrongly under torch, or not at all.

    It decomposes state preparations into angles, whose gradients are NaN at zero amplitudes. It can drop imaginary
    parts in the matrix of a product of gates, and has no shift rule for a controlled `Rot`.
    """

    def is_plain(op: Any) -> bool:
        base = getattr(op, "base", op)
        if (
            shifts
            and is_trainable(op)
            and (op.grad_method != "A" or (base is not op and not _is_shiftable_base(op)))
        ):
            return False
        if shifts and not is_refillable(op, requires_grad):
            return False
        product = base if isinstance(op, Adjoint | Controlled) else op
        return not isinstance(product, ChangeOpBasis | CompositeOp | qml.SelectPauliRot) and not (
            isinstance(op, Evolution) and not op.has_decomposition
        )

    leading, rest = split_preparations(
        tape.operations, lambda op: isinstance(op, qml.StatePrep) or is_trainable(op)
    )
    with qml.QueuingManager.stop_recording():
        if shifts and any(map(is_trainable, leading)):
            leading = [_make_shiftable(op) if is_trainable(op) else op for op in leading]
        elif len(leading) > 1 or not all(isinstance(op, qml.StatePrep) for op in leading):
            states = [torch.as_tensor(op.data[0]) for op in leading]
            state = functools.reduce(lambda a, b: (a[..., :, None] * b[..., None, :]).flatten(-2), states)
            leading = [qml.StatePrep(state, [wire for op in leading for wire in op.wires])]
    rewritten = tape.copy(operations=[*leading, *expanded(rest, is_plain)])
    mark_trainable(rewritten)
    return rewritten


def _is_shiftable_base(op: Any) -> bool:
    """Whether PennyLane can find the frequencies of a controlled or adjoint gate from those of its base."""
    while hasattr(op, "base"):
        op = op.base
    return op.num_params == 1 and not isinstance(op, qml.GlobalPhase)


def _make_shiftable(op: Any) -> Any:
    state = op.data[0].reshape(-1)
    if abs(float(state.detach().norm()) - 1) > NORM_TOLERANCE:
        return op
    offsets = state - state.detach()
    parts = torch.cat([offsets.real, offsets.imag]) if offsets.is_complex() else offsets
    return _ShiftableState(*parts, wires=op.wires, amplitudes=state.numpy(force=True).astype(complex))


def find_unshiftable_gate(tapes: Sequence[Any]) -> Any:
    """A trainable operator of rewritten tapes that has no exact shift rule, or None."""
    operators = (op for tape in tapes for op in (*tape.operations, *tape.observables) if hasattr(op, "data"))
    return next((op for op in operators if is_trainable(op) and op.grad_method != "A"), None)


def is_adjoint_safe(tape: Any, device: Any) -> bool:
    """Whether the adjoint method of `device` gives every gradient. It drops some after other gates with parameters."""
    config = qml.devices.ExecutionConfig(gradient_method="adjoint", interface="torch")
    measures_constants = all(
        isinstance(each, ExpectationMP) and each.obs is not None and not is_trainable(each.obs)
        for each in tape.measurements
    )
    if not (measures_constants and device.supports_derivatives(config, tape)):
        return False
    processed, *_ = device.preprocess_transforms(device.setup_execution_config(config, tape))([tape])[0]
    return all(
        not op.num_params
        or isinstance(op, _ADJOINT_SAFE_GATES)
        or (not index and isinstance(op, qml.StatePrep) and not is_trainable(op))
        for index, op in enumerate(processed.operations)
    )
