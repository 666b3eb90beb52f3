"""P(value | class) for one column, learnt from the rows in which it is not missing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from qml_classifier.data.variables import MISSING
from qml_classifier.models.bayes_base import conditional


@dataclass(frozen=True)
class Categorical:
    """`table` has shape `(classes, levels)`."""

    table: NDArray

    @classmethod
    def fit(
        cls, codes: NDArray, labels: NDArray, weight: NDArray, shape: tuple[int, int], alpha: float
    ) -> Self:
        seen = codes != MISSING
        counts = np.bincount(labels[seen] * shape[1] + codes[seen], weight[seen], shape[0] * shape[1])
        return cls(conditional(counts.reshape(shape), alpha))

    def log(self, codes: NDArray) -> NDArray:
        """Log-likelihoods, shape `(classes, rows)`: 0 for a missing value."""
        if not self.table.size:
            return np.zeros((len(self.table), len(codes)))
        with np.errstate(divide="ignore"):
            return np.log(np.where(codes == MISSING, 1.0, self.table.take(codes, axis=1)))


@dataclass(frozen=True)
class Gaussian:
    """`mean` and `variance` have shape `(classes,)`."""

    mean: NDArray
    variance: NDArray

    @classmethod
    def fit(cls, values: NDArray, labels: NDArray, weight: NDArray, n_classes: int) -> Self:
        """A class without values gets the moments of all classes together."""
        seen = ~np.isnan(values)
        values, labels, weight = values[seen], labels[seen], weight[seen]
        if not len(values) or values.min() == values.max():
            return cls(np.zeros(n_classes), np.zeros(n_classes))
        totals = np.bincount(labels, weight, n_classes)

        def average(terms: NDArray, pooled: NDArray) -> NDArray:
            default = np.full(n_classes, np.average(pooled, weights=weight))
            return np.divide(
                np.bincount(labels, weight * terms, n_classes), totals, default, where=totals > 0
            )

        with np.errstate(over="ignore", invalid="ignore"):
            mean, centred = average(values, values), values - np.average(values, weights=weight)
            return cls(mean, average((values - mean[labels]) ** 2, centred**2))

    def log(self, values: NDArray) -> NDArray:
        """Log-densities, shape `(classes, rows)`: 0 for a missing value, or if all classes are alike."""
        mean, variance = self.mean[:, None], self.variance[:, None]
        if (mean == mean[0]).all() and (variance == variance[0]).all():
            return np.zeros((len(mean), len(values)))
        with np.errstate(over="ignore"):
            density = -0.5 * (np.log(2 * np.pi * variance) + (values - mean) ** 2 / variance)
        return np.where(np.isnan(values), 0.0, density)
