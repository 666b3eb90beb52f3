"""Finite shots: columns estimated from samples of each basis's exact distribution."""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from qml_classifier.engine import blas
from qml_classifier.engine.diagonals import Reader
from qml_classifier.engine.encoding import rows_from
from qml_classifier.engine.memory import Arrays
from qml_classifier.engine.program import Array, Measure, Op, Program
from qml_classifier.engine.randomness import draw_seed
from qml_classifier.engine.simulator import Exact, spans


class Shots(Protocol):
    """Samples one measurement basis."""

    def generator(self, seed: int) -> Any: ...

    def estimate(self, generator: Any, chances: Any, shots: int, columns: Any) -> None:
        """From each row's distribution over the basis's wires, fill its part of the zeros `(n_columns, n_rows)`."""


ShotsMaker = Callable[[Measure, int], Shots]
"""Takes the basis, and the number of the program's columns."""


class HostShots:
    """See `Shots`."""

    def __init__(self, measure: Measure, n_columns: int) -> None:
        wires = measure.wires
        self._reader = Reader(len(wires), 2**10, measure.renumbered(wires.index), np.dtype(float))

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng(seed)

    def estimate(self, generator: np.random.Generator, chances: Array, shots: int, columns: Array) -> None:
        chances = chances.astype(float)
        counts = generator.multinomial(shots, chances / chances.sum(1, keepdims=True))
        with blas.one_thread:
            self._reader.read(np.ascontiguousarray(counts.T) / shots, columns)


class Sampled:
    """Runs a program with `shots` samples for each row and basis, from the distributions that `exact` gives."""

    def __init__(
        self,
        program: Program,
        exact: Callable[[Program], Exact],
        make: ShotsMaker,
        shots: int,
        arrays: Arrays,
    ) -> None:
        self._n_columns, self._shots, self._arrays = program.n_columns, shots, arrays
        self._bases: list[tuple[slice, Shots]] = []
        ops: list[Op] = []
        self._width = 0
        for op in program.ops:
            if isinstance(op, Measure):
                start, self._width = self._width, self._width + 2 ** len(op.wires)
                self._bases.append((slice(start, self._width), make(op, program.n_columns)))
                op = Measure((), ((start, op.wires),))
            ops.append(op)
        self._exact = exact(dataclasses.replace(program, ops=tuple(ops), n_columns=self._width))

    def forward(self, rows: Array, shared: Array, keep: bool) -> tuple[Array, None]:
        generator, arrays = self._bases[0][1].generator(draw_seed()), self._arrays
        columns = arrays.zeros((self._n_columns, len(rows)), rows.dtype)
        for span in spans(len(rows), max(arrays.chunk_entries // self._width, 1)):
            with rows_from(span.start):
                distributions = self._exact.forward(rows[span], shared, keep=False)[0]
            for outcomes, basis in self._bases:
                basis.estimate(generator, distributions[:, outcomes], self._shots, columns[:, span])
        by_row = arrays.empty((len(rows), self._n_columns), rows.dtype)
        by_row[:] = columns.T
        return by_row, None
