"""Amplitude encoding: from table entries to the starting state, and the gradient back."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from qml_classifier.engine.memory import HOST, Arrays
from qml_classifier.engine.program import Amplitudes, Array, Needs

NORM_TOLERANCE = 1e-3
_SAFE_SQUARES = 1e-30, 1e30
"""Sums of squares in this range have lost nothing to float32's limits."""


class BadRow(ValueError):
    """One row of the inputs cannot be used."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"Row {self.row} of the inputs {self.problem}"


class rows_from:
    """A context for rows that start at number `first`, so that an error names the row as the caller counts."""

    def __init__(self, first: int) -> None:
        self._first = first

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, BadRow):
            raise BadRow(self._first + error.row, error.problem) from None


class Unit(NamedTuple):
    """One encoded block: `vectors` of shape `(n_rows or 1, 2**n_wires)`, and the `norms` divided out."""

    vectors: Array
    norms: Any


def padding_of(block: Amplitudes) -> float:
    """The squared length that padding adds to a block."""
    return float((2**block.n_wires - len(block.columns)) * block.pad**2)


def is_plain(low: float, high: float, normalize: bool) -> bool:
    """Whether rows with squared lengths from `low` to `high` are safe to encode, and need no second look."""
    is_unit = max(1 - low, high - 1) <= 2 * NORM_TOLERANCE
    return _SAFE_SQUARES[0] < low and high < _SAFE_SQUARES[1] and (normalize or is_unit)


def norms_of(values: Array, padding: float, normalize: bool) -> Array:
    """The length of each row of `values`, with `padding` more squared length, as a column.

    Raises:
        BadRow: If a row is all zeros, or is not to be normalised and has another length than 1.
    """
    squares = np.einsum("ij,ij->i", values, values)
    if padding:
        squares += padding
    low, high = squares.item(squares.argmin()), squares.item(squares.argmax())
    if is_plain(low, high, normalize):
        return np.sqrt(squares)[:, None]
    norms = np.hypot.reduce(values, axis=1, dtype=np.float64, initial=np.sqrt(padding))
    if not norms.all():
        raise BadRow(
            int(norms.argmin()),
            "gives all-zero amplitudes, which are no quantum state. Drop it, or add a constant feature.",
        )
    if not normalize:
        row = int(np.abs(norms - 1).argmax())
        raise BadRow(row, f"gives amplitudes of norm {norms[row]:.6g}, not 1. Pass normalize=True.")
    return norms[:, None]


def _screened_norms(values: Any, padding: float, normalize: bool) -> Any:
    """`norms_of` for tensors that were checked before, at any scale and without reading a value back."""
    if not normalize:
        return None
    peaks = torch.linalg.vector_norm(values, math.inf, 1, keepdim=True).clamp_min(
        torch.finfo(values.dtype).tiny
    )
    norms = peaks.double() * torch.linalg.vector_norm(values / peaks, dim=1, keepdim=True)
    return norms.hypot(torch.full_like(norms, math.sqrt(padding))) if padding else norms


class Encoder:
    """Builds the joint state of a program's amplitude blocks. On the host it also refuses bad rows."""

    def __init__(self, blocks: Sequence[Amplitudes], arrays: Arrays = HOST) -> None:
        self.blocks, self._arrays = blocks, arrays
        self._norms_of = norms_of if arrays.is_host else _screened_norms
        self._columns = [_as_index(block.columns, arrays) for block in blocks]
        self._paddings = [padding_of(block) for block in blocks]

    def entries(self, rows: Any, shared: Any) -> list[Any]:
        """Each block's part of the tables, of shape `(n_rows or 1, len(block.columns))`."""
        return [
            rows[:, columns] if block.per_row else shared[None, columns]
            for block, columns in zip(self.blocks, self._columns, strict=True)
        ]

    def units(self, rows: Array, shared: Array) -> list[Unit]:
        units, arrays = [], self._arrays
        for block, padding, values in zip(
            self.blocks, self._paddings, self.entries(rows, shared), strict=True
        ):
            length, size = values.shape[1], 2**block.n_wires
            norms = (
                self._norms_of(values, padding, block.normalize)
                if block.normalize or block.validate
                else None
            )
            vectors = values
            if length < size:
                vectors = arrays.empty((len(values), size), values.dtype)
                vectors[:, :length], vectors[:, length:] = values, block.pad
            if block.normalize:
                out = arrays.xp.empty_like(values) if length == size else vectors
                vectors = arrays.xp.divide(vectors, norms, out=out)
            units.append(Unit(vectors, norms))
        return units

    def state(self, units: list[Unit], n_rows: int) -> Array:
        """The tensor product, of shape `(n_rows, 2**n_prepared)`."""
        state = units[0].vectors
        for unit in units[1:]:
            state = state[:, :, None] * unit.vectors[:, None, :]
            state = state.reshape(len(state), -1)
        return (
            state if len(state) == n_rows else self._arrays.xp.broadcast_to(state, (n_rows, state.shape[1]))
        )

    def split(self, units: list[Unit], d_state: Array) -> list[Array]:
        """From the gradient of the tensor product to that of each block."""
        if len(units) == 1:
            return [d_state]
        n_rows, axes, arrays = len(d_state), list(range(1, len(units) + 1)), self._arrays
        vectors = [arrays.xp.broadcast_to(unit.vectors, (n_rows, unit.vectors.shape[1])) for unit in units]
        gradient = d_state.reshape(n_rows, *(vector.shape[1] for vector in vectors))
        factors = [(vector, [0, axis]) for vector, axis in zip(vectors, axes, strict=True)]
        return [
            arrays.einsum(gradient, [0, *axes], *(x for f in factors if f is not own for x in f), own[1])
            for own in factors
        ]

    def pull_back(
        self, units: list[Unit], d_units: Sequence[Array | None], needs: Needs, d_rows: Array, d_shared: Array
    ) -> None:
        """Add the gradient of the blocks' vectors to those of the two tables."""
        for block, columns, unit, gradient in zip(self.blocks, self._columns, units, d_units, strict=True):
            if gradient is None or not needs.wants(block):
                continue
            if block.normalize:
                along = self._arrays.vecdot(unit.vectors, gradient)[:, None]
                gradient = (gradient - unit.vectors * along) / unit.norms
            gradient = gradient[:, : len(block.columns)]
            if not block.per_row:
                self._arrays.add_at(d_shared, columns, gradient.sum(0))
            elif isinstance(columns, slice):
                d_rows[:, columns] += gradient
            else:
                self._arrays.add_at(d_rows.T, columns, gradient.T)


def _as_index(columns: Array, arrays: Arrays) -> Any:
    is_span = (np.diff(columns) == 1).all()
    return slice(int(columns[0]), int(columns[-1]) + 1) if is_span else arrays.constant(columns)
