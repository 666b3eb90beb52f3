"""The states that a circuit reaches: how evenly they cover all states, and how entangled they are."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from numpy.typing import NDArray
from torch import Tensor

from qml_classifier._checks import flag, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier._text import counted
from qml_classifier.analysis.diagnostics.batch import Batch, split_off
from qml_classifier.analysis.diagnostics.result import Result
from qml_classifier.analysis.diagnostics.subject import subject_of


@dataclass(frozen=True, eq=False)
class Expressibility(Result):
    """`divergence` is in nats. `haar` is each bin's probability for random states."""

    divergence: float
    n_qubits: int
    fidelities: NDArray = field(repr=False)
    haar: NDArray = field(repr=False)

    def __str__(self) -> str:
        return (
            f"Expressibility: {self.divergence:.3g}, the divergence of {len(self.fidelities):,} fidelities from "
            f"those of random states of {counted(self.n_qubits, 'qubit')}. Lower is more expressive."
        )

    def _draw(self, ax: Axes) -> None:
        counts, edges = np.histogram(self.fidelities, len(self.haar), (0, 1))
        ax.stairs(counts / counts.sum(), edges, fill=True, alpha=0.6, label="this circuit")
        ax.stairs(self.haar, edges, color="black", label="random states (Haar)")
        ax.set(yscale="log", ylim=(0.5 / counts.sum(), 1.5), xlim=(0, 1))
        ax.set(xlabel="Fidelity of two states", ylabel="Share of pairs")
        ax.legend(frameon=False, title=f"Divergence {self.divergence:.3g}")


@dataclass(frozen=True, eq=False)
class Entanglement(Result):
    """The `mean` of `values` with its standard `error`, and the mean for random states in `haar`."""

    mean: float
    error: float
    haar: float
    values: NDArray = field(repr=False)

    def __str__(self) -> str:
        return (
            f"Meyer-Wallach entanglement: {self.mean:.3f} ± {self.error:.3f}. "
            f"Product states have 0, and random states {self.haar:.3f}."
        )

    def _draw(self, ax: Axes) -> None:
        counts, edges = np.histogram(self.values, 50, (0, 1))
        ax.stairs(counts / counts.sum(), edges, fill=True, alpha=0.6)
        ax.axvline(self.mean, color="C0", label=f"mean, {self.mean:.3f}")
        ax.axvline(self.haar, color="black", linestyle=":", label=f"random states, {self.haar:.3f}")
        ax.set(xlabel="Meyer-Wallach entanglement", ylabel="Share of states")
        ax.legend(frameon=False)


def expressibility(
    subject: Any,
    X: Any = None,
    *,
    samples: int = 5000,
    bins: int = 75,
    seed: int = 0,
    backend: str | None = None,
    **design: Any,
) -> Expressibility:
    r"""$D_{KL}(P \,\|\, P_{Haar})$ between histograms of fidelities (Sim, Johnson and Aspuru-Guzik, 2019).

    $P$ is that of $F = |\langle\psi_\theta|\psi_\phi\rangle|^2$ for `samples` pairs of weights, uniform on
    $[0, 2\pi)$. The two states of a pair encode the same row or, if the circuit has no weights, two rows.
    Random states of dimension $N$ have the density $(N - 1)(1 - F)^{N - 2}$. A circuit that does nothing
    scores $(N - 1) \ln(\text{bins})$. Compare only scores of one width and one number of `bins`.
    """
    batch, bins = Batch(subject_of(subject, X, design), seed, backend), whole("bins", bins, 2)
    fits_in_memory(f"Holding {bins:,} bins", 64 * bins)
    left = batch.table(whole("samples", samples, 2))
    if batch.n_weights:
        right = batch.beside(left[:, : batch.n_inputs], batch.weights(samples))
    else:  # The table repeats after the rows of `X`, and no row is to meet itself.
        n_rows = samples if X is None else min(whole("len(X)", len(X), 2), samples)
        right = left[(np.arange(samples) + batch.random.integers(1, n_rows, samples)) % n_rows]
    pairs = zip(batch.blocks(left), batch.blocks(right), strict=True)
    overlaps = torch.cat(
        [torch.linalg.vecdot(batch.states(one), batch.states(other)) for one, other in pairs]
    )
    fidelities = overlaps.abs().square().clamp(max=1).numpy()
    shares = np.histogram(fidelities, bins, (0, 1))[0] / samples
    # A bin holds (1 - low)^(N - 1) - (1 - high)^(N - 1), which underflows from 8 qubits on.
    tails = np.append((2.0 ** len(batch.wires) - 1) * np.log1p(-np.arange(bins) / bins), -np.inf)
    log_haar, seen = tails[:-1] + np.log(-np.expm1(np.diff(tails))), shares > 0
    divergence = shares[seen] @ (np.log(shares[seen]) - log_haar[seen])
    return Expressibility(float(divergence), len(batch.wires), fidelities, np.exp(log_haar))


def entanglement(
    subject: Any,
    X: Any = None,
    *,
    random_weights: bool = True,
    samples: int = 2000,
    seed: int = 0,
    backend: str | None = None,
    **design: Any,
) -> Entanglement:
    r"""The Meyer-Wallach measure $Q = 2 (1 - \frac1n \sum_k \mathrm{tr}\,\rho_k^2)$ of `samples` states.

    $\rho_k$ is the state of qubit $k$ alone. $Q$ is 0 for product states and 1 for a GHZ state, and its mean
    over random states is $(2^n - 2) / (2^n + 1)$. Weights are uniform on $[0, 2\pi)$ or, with
    `random_weights=False`, the subject's own.
    """
    batch = Batch(subject_of(subject, X, design), seed, backend)
    table = batch.table(whole("samples", samples, 2), random_weights=flag("random_weights", random_weights))
    n = len(batch.wires)
    values = torch.cat([_meyer_wallach(batch.states(block), n) for block in batch.blocks(table)]).numpy()
    error = values.std(ddof=1) / np.sqrt(samples)
    return Entanglement(float(values.mean()), float(error), (2**n - 2) / (2**n + 1), values)


def _meyer_wallach(states: Tensor, n_qubits: int) -> Tensor:
    halves = (split_off(states, [qubit]) for qubit in range(n_qubits))
    purities = torch.stack([(half @ half.mH).abs().square().sum((1, 2)) for half in halves])
    return (2 * (1 - purities.mean(0))).clamp(0, 1)
