"""Answers a network's conditional queries from its circuit's outcomes, and limits the circuit's size."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from qml_classifier.circuits.bayes import NetworkCircuit, register_size
from qml_classifier.data.variables import MISSING
from qml_classifier.models.bayes_base import MIN_KEPT, CircuitRunner
from qml_classifier.models.expectation import Evidence

MAX_QUBITS, MAX_TABLE_QUBITS = 24, 12
_BATCH_OUTCOMES = 2**20
_MAX_RUNS = 256


def check_width(circuit: NetworkCircuit, what: str) -> None:
    if circuit.n_wires > MAX_QUBITS:
        raise ValueError(
            f"{what} needs {circuit.n_wires} qubits, but the limit is {MAX_QUBITS}. Use fewer nodes or "
            "fewer values, or QuantumNaiveBayes, which takes any number of features."
        )


def check_tables(circuit: NetworkCircuit, names: Sequence[Hashable]) -> None:
    for name, size, parents in zip(names, circuit.sizes, circuit.parents, strict=True):
        sizes = [*(circuit.sizes[parent] for parent in parents), size]
        if (width := sum(map(register_size, sizes))) > MAX_TABLE_QUBITS:
            raise ValueError(
                f"The table of {name!r} has shape {tuple(sizes)} and spans {width} qubits, but the limit is "
                f"{MAX_TABLE_QUBITS}. Give it fewer parents, or merge values."
            )


@dataclass(frozen=True, eq=False)
class Query:
    """The part of a network that a query needs, and its evidence. Nodes are positions in `circuit`.

    Attributes:
        circuit: The wanted nodes, the observed ones, and their ancestors.
        tables: P(node | parents) of each node.
        codes: The position of each row's value at each node or `MISSING`, shape `(rows, nodes)`.
        wanted: The nodes whose posterior is asked for.
    """

    circuit: NetworkCircuit
    tables: Sequence[NDArray]
    codes: NDArray
    wanted: Sequence[int]

    @property
    def angles(self) -> NDArray:
        return self.circuit.angles(self.tables)

    def observed(self, row: int) -> dict[int, int]:
        """The code of each node that this row observes."""
        return {node: code for node, code in enumerate(self.codes[row].tolist()) if code != MISSING}

    def refuse_impossible(self) -> None:
        """Refuse a row that a table rules out. Only rounding, noise or hardware errors could match it."""
        if self._support is not None:
            self._refuse_empty(
                self._evidence.weights(self._support.astype(np.float32), []),
                "is impossible under the network, so it has no posterior. Fit with `alpha` above 0.",
            )

    def posterior(
        self, run: CircuitRunner, device: str | torch.device, backend: Any, shots: int | None
    ) -> NDArray:
        """P(wanted | row), shape `(rows, *sizes of wanted)`.

        All rows are conditioned on the same outcomes. With shots, the circuit runs again, up to 256 times,
        until each row agrees with a tenth of `shots`.
        """
        check_width(self.circuit, "This query")
        self.refuse_impossible()
        circuit, evidence, possible = self.circuit, self._evidence, self._support
        angles, outcomes, runs = self.angles, np.zeros(2**circuit.n_wires), 0
        while True:
            batch = min(max(runs, 1), max(_BATCH_OUTCOMES >> circuit.n_wires, 1), _MAX_RUNS - runs)
            outcomes += run(circuit, np.tile(angles, (batch, 1)), device, backend, shots).sum(axis=0)
            runs += batch
            joint = circuit.joint(outcomes)
            weights = evidence.weights(joint if possible is None else joint * possible, self.wanted)
            kept = weights.sum(axis=tuple(range(1, weights.ndim)), keepdims=True)
            if shots is None or kept.min() >= MIN_KEPT or runs == _MAX_RUNS:
                break
        way_out = "Use more shots, or `shots=None`."
        self._refuse_empty(
            kept.ravel(),
            f"matched none of {runs * shots:,} shots. {way_out}" if shots else "is too unlikely to resolve.",
        )
        if shots and kept.min() < MIN_KEPT:
            row, count = kept.ravel()[evidence.inverse].argmin(), round(kept.min() * shots)
            message = f"The evidence of row {row} matched only {count} of {runs * shots:,} shots. {way_out}"
            warnings.warn(message, stacklevel=4)
        result: NDArray = (weights / kept)[evidence.inverse]
        return result

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.codes)

    @cached_property
    def _support(self) -> NDArray | None:
        """The outcomes that no table rules out, or None for all. Rounding leaves a trace on the others."""
        if all(table.all() for table in self.tables):
            return None
        check_width(self.circuit, "This query")
        possible = np.ones(self.circuit.sizes, dtype=bool)
        for child, (parents, table) in enumerate(zip(self.circuit.parents, self.tables, strict=True)):
            np.moveaxis(possible, [*parents, child], range(table.ndim))[table == 0] = False
        return possible

    def _refuse_empty(self, weights: NDArray, problem: str) -> None:
        if not weights.all():
            raise ValueError(f"The evidence of row {weights[self._evidence.inverse].argmin()} {problem}")
