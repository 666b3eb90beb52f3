"""A simple noise model, run on default.mixed."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import pennylane as qml

from qml_classifier.engine.frontend.observables import split_observables
from qml_classifier.engine.frontend.tapes import basis_changes, expanded, first_result


@dataclass(frozen=True)
class Noise:
    """Noise to pass as `backend`. Each number is a probability.

    Templates are decomposed first, so the noise follows each gate that they are made of. A state preparation,
    such as amplitude encoding, counts as one gate.

    Attributes:
        depolarizing: Of `qml.DepolarizingChannel`, after each gate on each of its wires.
        amplitude_damping: Of `qml.AmplitudeDamping`, after that.
        readout_error: That a measured bit is reported flipped.
    """

    depolarizing: float = 0.0
    amplitude_damping: float = 0.0
    readout_error: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise ValueError(f"`{name}` must be a probability from 0 to 1, but is {value!r}.")


@qml.transform
def with_noise(tape: Any, noise: Noise, wires: Any) -> Any:
    """Add `noise` to a tape for a device with `wires`. default.mixed's own `readout_prob` fails in 0.45."""
    channels = (qml.DepolarizingChannel, noise.depolarizing), (qml.AmplitudeDamping, noise.amplitude_damping)
    operations = []
    with qml.QueuingManager.stop_recording():
        for gate in expanded(
            tape.operations, lambda op: op.has_matrix and not hasattr(qml.templates, op.name)
        ):
            operations.append(gate)
            if not isinstance(gate, qml.operation.Channel | qml.Identity | qml.GlobalPhase | qml.Barrier):
                operations += [kind(float(p), wire) for wire in gate.wires for kind, p in channels if p]
        noisy = tape.copy(operations=operations)
        if not noise.readout_error:
            return [noisy], first_result
        noisy, restore = split_observables(noisy, shifts=False)
        bases, join = qml.transforms.split_non_commuting(noisy)
        flipped = [_with_flips(basis, float(noise.readout_error), wires or tape.wires) for basis in bases]
        return flipped, lambda results: restore(join(results))


def _with_flips(tape: Any, probability: float, all_wires: Any) -> Any:
    """Flip each measured bit, in the basis that it is measured in."""
    changes = basis_changes(tape)
    measured = dict.fromkeys(wire for m in tape.measurements for wire in m.wires or all_wires)
    flips = [qml.BitFlip(probability, wire) for wire in measured]
    return tape.copy(operations=[*tape.operations, *changes, *flips, *map(qml.adjoint, reversed(changes))])
