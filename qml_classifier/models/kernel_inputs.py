"""Turns unscaled features of any width into the angles or amplitudes of a kernel's encoding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qml_classifier.circuits.features import pad_tail
from qml_classifier.models.scaling import ClippedScaler, principal_axes

# The angle encoding's fidelity is near exp(-|x - y|² / 4). At this total spread, that is the RBF kernel with
# scikit-learn's default width. A fixed spread for each feature would make all states orthogonal on wide rows.
_TOTAL_SPREAD = 2.0
_MAX_SPREAD = 0.8  # Of one angle, in radians, so that few rows reach the limit.
_MAX_ANGLE = 0.75 * np.pi  # So that rows far out on opposite sides do not meet round the circle.


@dataclass(frozen=True)
class KernelInputs:
    """`bandwidth * clip(scaler.transform(X) @ axes * factor)`, followed by a 1 if `constant`.

    Attributes:
        scaler: Clips each feature to its training range, and standardises it.
        axes: The leading principal axes, shape `(features, inputs)`, or None if every feature is an input.
    """

    scaler: ClippedScaler
    axes: NDArray | None
    factor: float
    bandwidth: float
    constant: bool

    @classmethod
    def fit(
        cls, X: NDArray, weight: NDArray, width: int, copies: float, bandwidth: float, constant: bool
    ) -> Self:
        """For an encoding that takes at most `width` of the row's numbers, and holds each `copies` times."""
        scaler = ClippedScaler.fit(X, weight)
        rows = scaler.transform(X)
        axes = principal_axes(rows, weight, width) if X.shape[1] > width else None
        spreads = np.sqrt(np.average((rows if axes is None else rows @ axes) ** 2, axis=0, weights=weight))
        if not spreads.any():
            factor = 1.0
        elif constant:
            factor = 1 / np.linalg.norm(spreads)
        else:
            factor = min(
                _TOTAL_SPREAD / np.linalg.norm(spreads) / np.sqrt(copies), _MAX_SPREAD / spreads.max()
            )
        return cls(scaler, axes, float(factor), bandwidth, constant)

    def transform(self, X: NDArray) -> NDArray:
        rows = self.scaler.transform(X) * self.factor
        rows = self.bandwidth * (rows if self.axes is None else rows @ self.axes).clip(
            -_MAX_ANGLE, _MAX_ANGLE
        )
        return pad_tail(rows) if self.constant else rows
