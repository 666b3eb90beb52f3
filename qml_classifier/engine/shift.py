r"""Parameter-shift gradients: every shifted circuit is one more row of the same program.

Each gate is shifted on its own, so weights that gates share follow the product rule.

Amplitudes have a shift rule too. A column is a quadratic form $Q(a)$ in the unit vector $a$, and a device
measures $f(v) = Q(v) / |v|^2$. A central difference is exact for a quadratic form, so

$$\partial_i Q = (5/4 + a_i)\, f(a + e_i / 2) - (5/4 - a_i)\, f(a - e_i / 2).$$
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from qml_classifier.engine.encoding import Encoder
from qml_classifier.engine.memory import Arrays
from qml_classifier.engine.program import Amplitudes, Angle, Array, Needs, Program, Rotation
from qml_classifier.engine.randomness import get_generator, use_generator
from qml_classifier.engine.simulator import spans

# The positive shifts and their coefficients. Each has a mirror image with both negated.
_PLAIN = ((np.pi / 2, 0.5),)
_PHASE = ((np.pi, 0.25),)
_CONTROLLED = ((np.pi / 2, (2 + np.sqrt(2)) / 8), (3 * np.pi / 2, -(2 - np.sqrt(2)) / 8))
_AMPLITUDE = ((0.5, 1.25),)


class Evaluator(Protocol):
    def forward(self, rows: Array, shared: Array, keep: bool) -> tuple[Array, Any]: ...


def count_shifts(program: Program, needs: Needs) -> int:
    """The number of shifted circuits for one row."""
    return 2 * sum(len(_rule(gate)) for gate in _rotations(program, needs)) + 2 * sum(
        _live_entries(block) for block in program.amplitudes if needs.wants(block)
    )


class ParameterShift:
    """Columns and gradients from forward runs alone, by the evaluators that `build` makes."""

    def __init__(self, program: Program, build: Callable[[Program], Evaluator], arrays: Arrays) -> None:
        self._program, self._build, self._arrays = program, build, arrays
        self._evaluator = build(program)
        self._shifted: dict[Needs, _Shifted] = {}

    def forward(self, rows: Array, shared: Array, keep: bool) -> tuple[Array, Any]:
        """Saves the generator of the shots, since `backward` may run in another thread or context."""
        return self._evaluator.forward(rows, shared, False)[0], get_generator()

    def backward(
        self,
        rows: Array,
        shared: Array,
        saved: Any,
        cotangent: Array,
        needs: Needs,
        d_rows: Array,
        d_shared: Array,
    ) -> None:
        if needs not in self._shifted:
            self._shifted[needs] = _Shifted(self._program, needs, rows.shape[1], self._build, self._arrays)
        shifted = self._shifted[needs]
        with use_generator(saved or get_generator()):
            for span in spans(len(rows), shifted.chunk_rows):
                shifted.add_gradient(rows[span], shared, cotangent[span], d_rows[span], d_shared)


class _Moved(NamedTuple):
    """Angles that are `scales` times `columns` of one table, and their `places` in the widened `rows` table."""

    places: Any
    columns: Any
    scales: Any


class _Shifted:
    """The program with everything that is shifted moved to new columns of the `rows` table."""

    def __init__(
        self,
        program: Program,
        needs: Needs,
        width: int,
        build: Callable[[Program], Evaluator],
        arrays: Arrays,
    ) -> None:
        self._needs, self._arrays = needs, arrays
        self._encoder = Encoder([block for block in program.amplitudes if needs.wants(block)], arrays)
        angles, blocks, rules = list(program.angles), [], []
        moved: dict[bool, list[tuple[int, int, float]]] = {True: [], False: []}
        for gate in _rotations(program, needs):
            angle = angles[gate.slot]
            moved[angle.per_row].append((width, angle.column, angle.scale))
            angles[gate.slot] = Angle(per_row=True, learned=False, column=width)
            rules += [(width, *term, 0.0) for term in _rule(gate)]
            width += 1
        self._from_rows, self._from_shared = (
            _Moved(*(arrays.constant(np.array(part)) for part in zip(*group, strict=True))) if group else None
            for group in moved.values()
        )
        self._unit_places: list[slice] = []
        for block in program.amplitudes:
            if needs.wants(block):
                columns = np.arange(width, width + 2**block.n_wires)
                rules += [(column, *_AMPLITUDE[0], 1.0) for column in columns[: _live_entries(block)]]
                block = Amplitudes(block.n_wires, True, False, columns, pad=0.0, normalize=True)
                self._unit_places.append(slice(width, width + len(columns)))
                width += len(columns)
            blocks.append(block)
        table = np.array(rules).reshape(-1, 4)
        places, *terms = np.concatenate([table, table * [1, -1, -1, 1]]).T
        self._steps, self._coefficients, self._slopes = map(arrays.constant, terms)
        self._places, self._counting = map(arrays.constant, (places.astype(np.intp), np.arange(len(places))))
        self._evaluator = build(dataclasses.replace(program, angles=tuple(angles), amplitudes=tuple(blocks)))
        self._width, self.chunk_rows = width, max(arrays.chunk_entries // (width + program.n_columns), 1)

    def add_gradient(
        self, rows: Array, shared: Array, cotangent: Array, d_rows: Array, d_shared: Array
    ) -> None:
        arrays, n_rows, units = self._arrays, len(rows), self._encoder.units(rows, shared)
        table = arrays.empty((n_rows, self._width), rows.dtype)
        table[:, : rows.shape[1]] = rows
        for moved, source in (self._from_rows, rows), (self._from_shared, shared[None]):
            if moved:
                values = source[:, moved.columns]
                values *= moved.scales
                table[:, moved.places] = values
        for own, unit in zip(self._unit_places, units, strict=True):
            table[:, own] = unit.vectors

        gradient = arrays.zeros((self._width, n_rows), float)
        for span in spans(len(self._places), max(self.chunk_rows // n_rows, 1)):
            places = self._places[span]
            copies = arrays.xp.tile(table, (len(places), 1, 1))
            copies[self._counting[: len(places)], :, places] += self._steps[span, None]
            columns, _ = self._evaluator.forward(copies.reshape(-1, self._width), shared, False)
            results = arrays.einsum(
                "srk,rk->sr", columns.reshape(len(places), n_rows, -1), cotangent, dtype=float
            )
            weights = self._coefficients[span, None] + self._slopes[span, None] * table.T[places]
            arrays.add_at(gradient, places, weights * results)

        if moved := self._from_rows:
            arrays.add_at(d_rows.T, moved.columns, moved.scales[:, None] * gradient[moved.places])
        if moved := self._from_shared:
            arrays.add_at(d_shared, moved.columns, moved.scales * gradient[moved.places].sum(1))
        d_units = [gradient[own].T for own in self._unit_places]
        self._encoder.pull_back(units, d_units, self._needs, d_rows, d_shared)


def _rotations(program: Program, needs: Needs) -> list[Rotation]:
    return [op for op in program.ops if isinstance(op, Rotation) and needs.wants(program.angles[op.slot])]


def _rule(gate: Rotation) -> tuple[tuple[float, float], ...]:
    return _PLAIN if not gate.controls else _CONTROLLED if gate.wires else _PHASE


def _live_entries(block: Amplitudes) -> int:
    """Zero padding takes no part in the gradient. Other padding does, through the norm."""
    return 2**block.n_wires if block.pad else len(block.columns)
