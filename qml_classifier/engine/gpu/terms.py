"""Constant gates as the terms of a SPARSE op: for each cell, a cell to read and a factor."""

from collections.abc import Sequence

import numpy as np

from qml_classifier.engine.program import Array, Fixed

NEGLIGIBLE = 1e-14


def is_monomial(matrix: Array) -> bool:
    """Whether a unitary only moves amplitudes and changes their phases."""
    return bool(np.count_nonzero(np.abs(matrix) > NEGLIGIBLE) == len(matrix))


class Terms:
    """Collects the terms for tiles of `n_bits` bits. Ops that repeat, as layers do, share theirs."""

    def __init__(self, n_bits: int) -> None:
        self._cells = np.arange(2**n_bits)
        self._terms: list[tuple[Array, Array]] = []
        self._spans: dict[object, tuple[int, int]] = {}

    def add(self, gates: Sequence[Fixed], local: list[int]) -> tuple[int, int]:
        """The first term and the number of terms, for one gate or for several monomial ones in order."""
        key = *local, *((gate.matrix.tobytes(), gate.wires, gate.controls) for gate in gates)
        if key not in self._spans:
            adjoints = [Fixed(gate.matrix.conj().T, gate.wires, gate.controls) for gate in reversed(gates)]
            terms = self._product(gates, local)
            self._spans[key] = len(self._terms), len(terms)
            self._terms += terms + self._product(adjoints, local)
        return self._spans[key]

    def tables(self) -> tuple[Array, Array]:
        """The sources, shaped `(n_terms, n_cells)`, and the factors, shaped `(n_terms, 2, n_cells)`."""
        return (
            np.array([source for source, _ in self._terms], np.int32),
            np.array([(factor.real, factor.imag) for _, factor in self._terms], float),
        )

    def _product(self, gates: Sequence[Fixed], local: list[int]) -> list[tuple[Array, Array]]:
        terms = self._of_gate(gates[0], local)
        for gate in gates[1:]:
            [(source, factor)], [(next_source, next_factor)] = terms, self._of_gate(gate, local)
            terms = [(source[next_source], factor[next_source] * next_factor)]
        return terms

    def _of_gate(self, gate: Fixed, local: list[int]) -> list[tuple[Array, Array]]:
        cells, matrix, entries = self._cells, gate.matrix, np.arange(len(gate.matrix))
        line, spread, active = np.zeros_like(cells), np.zeros_like(entries), np.ones(len(cells), bool)
        for power, wire in enumerate(reversed(gate.wires)):
            line |= (cells >> local.index(wire) & 1) << power
            spread |= (entries >> power & 1) << local.index(wire)
        for wire, value in gate.controls:
            active &= (cells >> local.index(wire) & 1) == value
        if is_monomial(matrix):
            picks = [np.abs(matrix).argmax(1)]
        else:  # The adjoint has entries under the same flips, and so as many terms.
            picks = [entries ^ flip for flip in entries if np.abs(matrix[entries, entries ^ flip]).any()]
        return [
            (
                np.where(active, cells ^ spread[line ^ pick[line]], cells),
                np.where(active, matrix[line, pick[line]], number == 0),
            )
            for number, pick in enumerate(picks)
        ]
