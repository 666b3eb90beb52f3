"""From a QNode's measurements to bases that hardware can measure in, and readings of their counts."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pennylane as qml

from qml_classifier.engine.frontend.tapes import as_array
from qml_classifier.models.export.recipe import Entry, affine

_PAULIS = {"X": qml.X, "Y": qml.Y, "Z": qml.Z}

Sum = dict[int, float]
"""A weight for each position in the vector of readings."""


class Measuring:
    """Pauli words that agree on every wire share a circuit.

    Attributes:
        readings: Their `circuit` is a position in `bases`.
        steps: From the readings to the QNode's outputs, side by side. None are needed for plain Z and probs.
    """

    def __init__(self, measurements: Sequence[Any], wires: Sequence[Hashable]) -> None:
        self._wires = list(wires)
        self._bases: list[dict[Hashable, str] | list[Any]] = []
        self._places: dict[Any, int] = {}
        self._width = 0
        self.readings: list[Entry] = []
        with qml.QueuingManager.stop_recording():
            outputs = [output for measurement in measurements for output in self._outputs(measurement)]
        self.n_outputs = len(outputs)
        self.steps: list[Entry] = []
        if outputs != [({place: 1.0}, {}) for place in range(self._width)]:
            sums, means = zip(*outputs, strict=True)
            rows = sums + means if any(means) else sums
            matrix = np.zeros((len(rows), self._width))
            for row, terms in zip(matrix, rows, strict=True):
                row[list(terms)] = list(terms.values())
            self.steps = [affine(matrix, 0), *[{"kind": "variance"}] * any(means)]

    @property
    def bases(self) -> list[list[Any]]:
        """For each circuit, the gates that come before the measurement of all qubits."""
        return [
            basis
            if isinstance(basis, list)
            else [
                gate for wire, letter in basis.items() for gate in _PAULIS[letter](wire).diagonalizing_gates()
            ]
            for basis in self._bases
        ]

    def _outputs(self, measurement: Any) -> list[tuple[Sum, Sum]]:
        """Each output as one sum less the square of another."""
        if isinstance(measurement, qml.measurements.ProbabilityMP):
            wires = list(measurement.wires) or self._wires
            if measurement.obs is None:
                circuit = self._basis(dict.fromkeys(wires, "Z"))
            else:
                circuit = len(self._bases)
                self._bases.append(list(measurement.obs.diagonalizing_gates()))
            first = self._read("distribution", circuit, wires, 2 ** len(wires))
            return [({place: 1.0}, {}) for place in range(first, self._width)]
        observable = measurement.obs
        words = observable.pauli_rep
        if words is None:
            matrix = as_array(qml.matrix(observable, observable.wires))
            words = qml.pauli_decompose(matrix, wire_order=observable.wires, pauli=True)
        words = qml.pauli.PauliSentence({word: as_array(factor).item() for word, factor in words.items()})
        if isinstance(measurement, qml.measurements.VarianceMP):
            return [(self._sum(words @ words), self._sum(words))]
        return [(self._sum(words), {})]

    def _sum(self, words: Any) -> Sum:
        terms = {}
        for word, factor in words.items():
            if word not in self._places:
                self._places[word] = self._read("parity", self._basis(dict(word)), list(word), 1)
            terms[self._places[word]] = float(np.real(factor))
        return terms

    def _basis(self, letters: dict[Hashable, str]) -> int:
        for index, basis in enumerate(self._bases):
            if isinstance(basis, dict) and all(
                basis.get(wire, each) == each for wire, each in letters.items()
            ):
                basis.update(letters)
                return index
        self._bases.append(letters)
        return len(self._bases) - 1

    def _read(self, kind: str, circuit: int, wires: Sequence[Hashable], width: int) -> int:
        self.readings.append(
            {"kind": kind, "circuit": circuit, "qubits": list(map(self._wires.index, wires))}
        )
        self._width += width
        return self._width - width
