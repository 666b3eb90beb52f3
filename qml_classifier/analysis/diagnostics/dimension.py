"""The effective dimension: how many of a circuit's weights a data set of some size can pin down."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pennylane as qml
import torch
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.special import logsumexp
from torch import Tensor

from qml_classifier._checks import number, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier._text import counted
from qml_classifier.analysis.diagnostics.batch import Batch
from qml_classifier.analysis.diagnostics.result import NotApplicable, Result
from qml_classifier.analysis.diagnostics.subject import is_part, subject_of
from qml_classifier.nn.variational import VariationalModel

_SWEEPS = 3
"""The most backward sweeps for one row."""
_FEWEST_ROWS = 100
_LEAST_SIZE = 100
"""The formula divides by log κ, which is 0 near 19 rows."""
_TINY = 1e-14


@dataclass(frozen=True, eq=False)
class EffectiveDimension(Result):
    """`dimension` is for `n_data` rows. `eigenvalues` are those of each normalised Fisher matrix."""

    dimension: float
    n_data: int
    n_weights: int
    eigenvalues: NDArray = field(repr=False)

    def at(self, n_data: float) -> float:
        """The effective dimension for another number of rows, from 100 on."""
        return _dimension(self.eigenvalues, number("n_data", n_data, above=_LEAST_SIZE - 1))

    def __str__(self) -> str:
        return (
            f"Effective dimension: {self.dimension:.1f} of {counted(self.n_weights, 'weight')} "
            f"({self.dimension / self.n_weights:.0%}), for {self.n_data:,} rows of data."
        )

    def _draw(self, ax: Axes) -> None:
        sizes = np.geomspace(_LEAST_SIZE, max(1e8, 10 * self.n_data), 60)
        ax.plot(sizes, [self.at(size) for size in sizes], label="effective dimension")
        ax.plot(self.n_data, self.dimension, "o", color="C0")
        ax.axhline(self.n_weights, color="black", linestyle=":", label="number of weights")
        ax.set(xscale="log", xlabel="Rows of data", ylabel="Dimension", ylim=(0, None))
        ax.legend(frameon=False, loc="lower right")


def effective_dimension(
    subject: Any,
    X: Any = None,
    *,
    n_data: int = 100_000,
    samples: int = 30,
    rows: int | None = None,
    seed: int = 0,
    backend: str | None = None,
    **design: Any,
) -> EffectiveDimension:
    r"""$2 \log \mathbb{E}_\theta \sqrt{\det(I + \kappa \hat F(\theta))} / \log\kappa$ (Abbas et al., 2021).

    Here $\kappa = n / (2\pi \log n)$ for $n$ = `n_data`. $F$ is the Fisher information of $p(y \mid x, \theta)$
    in the circuit's $d$ weights, and $\hat F$ is $F$ scaled to a mean trace of $d$. For a variational model $y$
    is the class, with the classical maps held fixed. Otherwise it is the outcome of each measurement.

    Args:
        samples: How many weights to draw, uniform on $[0, 2\pi)$.
        rows: How many rows each $F$ is the mean of. Too few lower its rank. By default at least 100, and
            enough for twice as many gradients as weights. With over three outcomes, each row gives three
            random projections of its gradients, whose expectation is exact.
    """
    batch, n_data = Batch(subject_of(subject, X, design), seed, backend), whole("n_data", n_data, _LEAST_SIZE)
    batch.require_weights("effective dimension")
    coordinates, d = _coordinates(batch, has_head=not is_part(subject)), batch.n_weights
    n_outcomes = coordinates(batch.outputs(batch.table(1))).shape[1]
    # Each sweep gives one gradient, but those of a distribution are linked by its sum.
    n_free = min(max(n_outcomes - 1, 1), _SWEEPS)
    rows = max(_FEWEST_ROWS, math.ceil(2 * d / n_free)) if rows is None else whole("rows", rows)
    fits_in_memory(f"The Fisher information of {d:,} weights", 32 * _SWEEPS * rows * (d + batch.n_inputs))

    def costs(outputs: Tensor) -> Tensor:
        values = coordinates(outputs)
        if n_outcomes <= _SWEEPS:
            return values
        signs = torch.from_numpy(batch.random.choice([-1.0, 1.0], (*values.shape, _SWEEPS)))
        return (values[..., None] * signs).sum(1) / math.sqrt(_SWEEPS)

    inputs, spectra = batch.subject.draw_inputs(batch.random, rows), []
    for weights in batch.weights(whole("samples", samples)):
        slopes = batch.gradients(batch.beside(inputs, weights), costs)[..., batch.n_inputs :]
        spectra.append(torch.linalg.svdvals(slopes.flatten(0, 1)).square().numpy() / rows)
    trace = np.sum(spectra, axis=1).mean()
    eigenvalues = np.array(spectra) * (d / trace if trace > _TINY else 0)
    return EffectiveDimension(_dimension(eigenvalues, n_data), n_data, d, eigenvalues)


def _dimension(eigenvalues: NDArray, n_data: float) -> float:
    kappa = n_data / (math.tau * math.log(n_data))
    log_volumes = np.log1p(kappa * eigenvalues).sum(axis=1) / 2
    return float(2 * (logsumexp(log_volumes) - math.log(len(log_volumes))) / math.log(kappa))


def _coordinates(batch: Batch, *, has_head: bool) -> Callable[[Tensor], Tensor]:
    r"""From outputs to the $u$ with $F = \sum_k \nabla u_k \nabla u_k^T$.

    They are $2 \sqrt p$ for probabilities, and $\arcsin z$ for the mean of an outcome that is 1 or -1.
    """
    module = batch.subject.module
    if has_head and isinstance(module, VariationalModel):
        head = deepcopy(module.head).requires_grad_(False)
        return lambda outputs: 2 * (head(outputs).log_softmax(1) / 2).exp()
    is_sign: list[bool] = []
    for measurement in batch.tape.measurements:
        if isinstance(measurement, qml.measurements.ProbabilityMP):
            is_sign += [False] * 2 ** len(measurement.wires or batch.wires)
        elif isinstance(measurement, qml.measurements.ExpectationMP) and _is_pauli_word(measurement.obs):
            is_sign.append(True)
        else:
            raise NotApplicable(
                f"The effective dimension needs the distribution of outcomes, which {measurement} does not "
                "give. Return `qml.probs`, or `qml.expval` of Pauli words."
            )
    signs = torch.tensor(is_sign)
    return lambda outputs: torch.where(
        signs, outputs.clamp(_TINY - 1, 1 - _TINY).arcsin(), 2 * outputs.clamp(min=_TINY**2).sqrt()
    )


def _is_pauli_word(observable: Any) -> bool:
    words = getattr(observable, "pauli_rep", None)
    return words is not None and [abs(factor) for factor in words.values()] == [1]
