"""Readouts: quantum functions `(wires)` that return measurements, and how those become logits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pennylane as qml

from qml_classifier._checks import choice
from qml_classifier.engine.frontend.tapes import returned_measurements


def z_values(wires: Sequence[int]) -> list[Any]:
    r"""$\langle Z \rangle$ of each wire."""
    return [qml.expval(qml.Z(wire)) for wire in wires]


def probabilities(wires: Sequence[int]) -> Any:
    """The probability of each basis state, whose highest bit is the first wire."""
    return qml.probs(wires=wires)


@dataclass(frozen=True)
class Readout:
    """What is measured, and what makes logits of it.

    Attributes:
        measure: The quantum function `(wires)`.
        head: "linear" is a trained matrix. "direct" gives each class one value, and "log" the logarithm of
            its own outcomes' probability; both then train only a scale and a bias for each class.
    """

    measure: Callable[[Sequence[int]], Any]
    head: str

    def fewest_wires(self, n_classes: int) -> int:
        """How many wires it must measure to tell this many classes apart."""
        if self.head == "log":
            return (n_classes - 1).bit_length()
        return n_classes if self.head == "direct" and n_classes > 2 else 1

    def n_outputs(self, wires: Sequence[int]) -> int:
        """How many numbers measuring these wires gives."""
        with qml.QueuingManager.stop_recording():
            returned = self.measure(wires)
        count = 0
        for measurement in returned_measurements(returned):
            if isinstance(measurement, qml.measurements.ProbabilityMP) and measurement.wires:
                count += 2 ** len(measurement.wires)
            elif isinstance(measurement, qml.measurements.ExpectationMP | qml.measurements.VarianceMP):
                count += 1
            else:
                raise ValueError(
                    "A readout returns `qml.expval`, `qml.var` or `qml.probs(wires=...)`, or a list of them, "
                    f"but this one returned {returned!r}."
                )
        if not count:
            raise ValueError("The readout returned no measurement.")
        return count


READOUTS = {
    "z-linear": Readout(z_values, "linear"),
    "probs-linear": Readout(probabilities, "linear"),
    "z": Readout(z_values, "direct"),
    "log-probs": Readout(probabilities, "log"),
}


def as_readout(readout: str | Callable[[Sequence[int]], Any]) -> Readout:
    """Look a readout up by name, or give a quantum function `(wires)` a linear head."""
    return Readout(readout, "linear") if callable(readout) else READOUTS[choice("readout", readout, READOUTS)]
