r"""Mid-circuit measurements as plain gates, and postselection as a ratio of plain measurements.

With $\Pi$ the projector on the selected outcomes, the result is $\langle O \Pi\rangle / \langle\Pi\rangle$.
A shift rule is exact for both expectations, but not for their ratio, which is therefore left to autograd.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import ExpectationMP, ProbabilityMP, VarianceMP
from pennylane.ops.qubit.observables import BasisStateProjector
from torch import Tensor

from qml_classifier.engine.frontend.tapes import first_result, replace_measurements

_DEFERRING_DEVICES = ("default.qubit", "default.mixed", "lightning.qubit")
_MIN_PROBABILITY = 1e-14
"""A rotation by the float32 value of π leaves about 2e-15."""


def has_postselection(tape: Any) -> bool:
    return any(
        isinstance(op, BasisStateProjector) or getattr(op, "postselect", None) is not None
        for op in tape.operations
    )


@qml.transform
def resolve_measurements(tape: Any, device: Any, settings: dict[str, Any]) -> Any:
    """Defer mid-circuit measurements and split off postselection, where that is exact or a shift rule needs it."""
    if hasattr(device, "original_device"):  # Its transform would act on the added gates and wires too.
        return [tape], first_result
    holds_tensors = [op for op in tape.operations if any(isinstance(value, Tensor) for value in op.data)]
    is_postselected = has_postselection(tape)
    is_conditional = any(isinstance(op, qml.ops.Conditional) for op in holds_tensors)
    # `no_grad` and inference mode are the only signs, under `vmap`, that no gradient will be taken.
    is_differentiated = torch.is_grad_enabled() and bool(holds_tensors)
    if tape.shots and is_differentiated and is_postselected and settings["postselect_mode"] == "fill-shots":
        raise ValueError(
            'postselect_mode="fill-shots" hides the probability of the outcome, which the gradient needs. '
            'Use "hw-like".'
        )
    is_deferred_anyway = (
        not tape.shots and settings["mcm_method"] in (None, "deferred") and device.name in _DEFERRING_DEVICES
    )
    is_shifted = tape.shots or not device.supports_derivatives(
        qml.devices.ExecutionConfig(gradient_method="backprop")
    )
    if not (
        is_deferred_anyway or (is_differentiated and (is_postselected or (is_conditional and is_shifted)))
    ):
        return [tape], first_result
    if device.wires is not None:  # Deferring adds wires, so a measurement of all wires has to list them.
        measurements = [
            qml.probs(wires=device.wires)
            if isinstance(each, qml.measurements.ProbabilityMP) and not each.wires
            else each
            for each in tape.measurements
        ]
        tape = tape.copy(measurements=measurements)
    (deferred,), _ = qml.defer_measurements(tape)
    return _split_postselection(deferred, device.wires or ())


def _split_postselection(tape: Any, spare_wires: Sequence[Any]) -> Any:
    """Replace the projectors of a tape whose measurements are deferred. The result is NaN if their probability is 0.

    A selected wire that is used again is copied to one of `spare_wires`, or else to a new wire.
    """
    is_ratio = all(isinstance(each, ExpectationMP | VarianceMP | ProbabilityMP) for each in tape.measurements)
    if not (is_ratio and has_postselection(tape)):
        return [tape], first_result
    labels = itertools.chain(spare_wires, (f"postselection {index}" for index in itertools.count()))
    unused = (wire for wire in labels if wire not in tape.wires)
    operations, selected_bits = [], {}
    for index, op in enumerate(tape.operations):
        if not isinstance(op, BasisStateProjector):
            operations.append(op)
            continue
        later = tape.circuit[index + 1 :]
        for wire, bit in zip(op.wires, op.data[0], strict=True):
            is_reused = any(
                wire in each.wires and wire not in getattr(each, "control_wires", ()) for each in later
            )
            flag = next(unused) if is_reused else wire
            operations += [qml.CNOT([wire, flag]) if is_reused else qml.Identity(wire)]
            selected_bits[flag] = int(bit)
    joint, divide = replace_measurements(
        tape.copy(operations=operations), lambda each: _split_measurement(each, selected_bits)
    )
    return [joint], lambda results: divide(results[0])


def _split_measurement(
    measurement: Any, selected_bits: dict[Any, int]
) -> tuple[list[Any], Callable[..., Tensor]]:
    """Joint measurements with the flag wires, and the function from their results to that of `measurement`."""
    flags, bits, observable = list(selected_bits), list(selected_bits.values()), measurement.obs
    is_variance = isinstance(measurement, VarianceMP)
    if observable is not None and observable.pauli_rep and not isinstance(measurement, ProbabilityMP):
        projector = qml.prod(
            *(0.5 * qml.I(wire) + (0.5 - bit) * qml.Z(wire) for wire, bit in selected_bits.items())
        )
        powers = [observable, observable @ observable][: 1 + is_variance]

        def combine_moments(probability: Tensor, mean: Tensor, square: Tensor | None = None) -> Tensor:
            mean = _divide(mean, probability)
            return mean if square is None else _divide(square, probability) - mean**2

        return [qml.expval(projector), *(qml.expval(projector @ power) for power in powers)], combine_moments

    def combine_probabilities(joint: Tensor) -> Tensor:
        selected = joint.reshape(2 ** len(flags), -1)[int("".join(map(str, bits)), 2)]
        probabilities = _divide(selected, selected.sum())
        if isinstance(measurement, ProbabilityMP):
            return probabilities
        eigenvalues = torch.as_tensor(np.asarray(measurement.eigvals(), float)).to(probabilities)
        mean = probabilities @ eigenvalues
        return probabilities @ eigenvalues**2 - mean**2 if is_variance else mean

    if observable is None:
        return [qml.probs(wires=[*flags, *measurement.wires])], combine_probabilities
    return [qml.probs(op=qml.prod(*map(qml.Z, flags), observable))], combine_probabilities


def _divide(value: Tensor, probability: Tensor) -> Tensor:
    return value / torch.where(probability > _MIN_PROBABILITY, probability, torch.nan)
