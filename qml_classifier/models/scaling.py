"""Turns unscaled features into standardised ones, angles, or amplitudes that keep their sign and size."""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import svd_flip

from qml_classifier.circuits.features import pad_tail
from qml_classifier.engine import blas
from qml_classifier.models.blocks import blocks

# Rows have a typical length of 1. A smaller constant bends the boundary more, and overfits sooner.
_CONSTANT = 1.5
_NARROW = 256
"""Up to this many columns, BLAS threads would spin beside the first training steps for longer than they save."""


@dataclass
class ClippedScaler:
    """Clips each feature to its training range, and standardises it."""

    mean: NDArray
    scale: NDArray
    low: NDArray
    high: NDArray

    @classmethod
    def fit(cls, X: NDArray, weight: NDArray | None = None) -> Self:
        if weight is not None:
            X, weight = X[weight > 0], weight[weight > 0]
        low, high = X.min(axis=0), X.max(axis=0)
        # Dividing by the largest value first keeps the variance from overflowing or vanishing.
        size = np.maximum(-low, high).astype(np.float64)
        size[size == 0] = 1
        scaler = StandardScaler()
        for rows, share in zip(blocks(X), repeat(None) if weight is None else blocks(weight), strict=False):
            scaler.partial_fit(rows / size, sample_weight=share)
        return cls(scaler.mean_ * size, scaler.scale_ * size, low, high)

    def cover(self, X: NDArray) -> None:
        """Widen the range to take in further training rows. Rows inside it keep their values."""
        self.low, self.high = np.minimum(self.low, X.min(axis=0)), np.maximum(self.high, X.max(axis=0))

    def transform(self, X: NDArray) -> NDArray:
        rows = X.clip(self.low, self.high).astype(np.result_type(X, self.mean), copy=False)
        rows -= self.mean
        rows /= self.scale
        return rows.astype(X.dtype, copy=False)


class AmplitudeScaler(ClippedScaler):
    """Also appends a constant.

    A state is a direction, so without the constant `x`, `-x` and `2 * x` would be one state. Even with it,
    rows that are far out on opposite sides approach one state, which the clipping prevents.
    """

    def transform(self, X: NDArray) -> NDArray:
        return as_amplitudes(super().transform(X))


def as_amplitudes(standardised: NDArray) -> NDArray:
    """Shrink rows to a mean squared length of 1, so the constant keeps its say at any width, and append it."""
    return pad_tail(standardised / math.sqrt(standardised.shape[1]), _CONSTANT)


def as_angles(standardised: NDArray) -> NDArray:
    """Squash into (-π/2, π/2), so that no feature wraps round. One standard deviation is 0.73 radians."""
    return math.pi / 2 * np.tanh(standardised / 2)


def principal_axes(standardised: NDArray, weight: NDArray | None, n_axes: int) -> NDArray:
    """The matrix `(features, n_axes)` that gives the leading principal components a mean variance of 1."""
    rows = standardised.astype(np.float64, copy=False)
    if weight is not None:
        rows = rows * np.sqrt(weight / weight.mean())[:, None]
    if len(rows) > rows.shape[1]:
        with blas.one_thread if rows.shape[1] <= _NARROW else nullcontext():
            _, squares, axes = np.linalg.svd(rows.T @ rows, hermitian=True)
        spreads = np.sqrt(squares / len(rows))
    else:
        _, lengths, axes = np.linalg.svd(rows, full_matrices=False)
        spreads = lengths / math.sqrt(len(rows))
    # Directions in which the rows do not vary are arbitrary, and are left at zero.
    kept = min(n_axes, np.count_nonzero(spreads > 1e-5 * spreads[0]))
    matrix = np.zeros((rows.shape[1], n_axes))
    if kept:
        axes = svd_flip(None, axes[:kept], u_based_decision=False)[1]
        matrix[:, :kept] = axes.T / np.sqrt(np.square(spreads[:kept]).sum() / n_axes)
    return matrix


def refuse_zero_rows(X: NDArray) -> None:
    """Raw rows that are to be amplitudes need a direction."""
    if len(empty := np.flatnonzero(~X.any(axis=1))):
        raise ValueError(
            f"Row {empty[0]} is all zeros, which is not a quantum state. "
            'Append a constant feature, or use `features="standardize"`.'
        )


def scaler_of(estimator: Any) -> ClippedScaler | None:
    """A fitted estimator's scaler, if it has one. A kernel model keeps it with its other input settings."""
    return getattr(getattr(estimator, "inputs_", None), "scaler", getattr(estimator, "scaler_", None))
