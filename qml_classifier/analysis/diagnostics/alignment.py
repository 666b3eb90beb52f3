"""Kernel-target alignment: whether rows of one class get similar states, before anything is trained."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.multiclass import check_classification_targets

from qml_classifier._checks import whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.analysis.diagnostics.batch import Batch
from qml_classifier.analysis.diagnostics.result import Result
from qml_classifier.analysis.diagnostics.subject import is_part, subject_of, take
from qml_classifier.analysis.plots import MAX_LEGEND, literal
from qml_classifier.models.gram import QuantumKernel
from qml_classifier.models.plain import features_of

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class KernelAlignment(Result):
    """The `alignment`, plain and `centered`. The rows of `gram` are sorted by their `labels`."""

    alignment: float
    centered: float
    gram: NDArray = field(repr=False)
    labels: NDArray = field(repr=False)

    def __str__(self) -> str:
        return (
            f"Kernel-target alignment on {len(self.gram):,} rows: {self.alignment:.3f}, or {self.centered:.3f} "
            "centered. A kernel that knows only the classes has 1 centered."
        )

    def _draw(self, ax: Axes) -> None:
        image = ax.imshow(self.gram, cmap="Blues", vmin=0, vmax=1, interpolation="antialiased")
        ax.figure.colorbar(image, ax=ax, label="Kernel")
        classes, starts, counts = np.unique(self.labels, return_index=True, return_counts=True)
        if len(classes) <= MAX_LEGEND:
            middles, names = starts + counts / 2 - 0.5, [literal(label) for label in classes]
            ax.set_xticks(middles, names, rotation=35, ha="right", rotation_mode="anchor")
            ax.set_yticks(middles, names)
            for start in starts[1:]:
                ax.axhline(start - 0.5, color="black", linewidth=0.5)
                ax.axvline(start - 0.5, color="black", linewidth=0.5)
        ax.set_title(f"Alignment {self.alignment:.3f}, centered {self.centered:.3f}", size="medium")


def kernel_alignment(
    subject: Any,
    X: Any,
    y: Any,
    *,
    n_qubits: int | None = None,
    samples: int = 1000,
    seed: int = 0,
    backend: str | None = None,
) -> KernelAlignment:
    r"""$\langle K, T\rangle / (\|K\| \|T\|)$, in the Frobenius norm (Cristianini et al., 2001).

    $T_{ij}$ is 1 for rows of one class and otherwise $-1 / (C - 1)$, so with two classes it is $y y^T$. The
    centered form removes the means of rows and columns from both matrices first. It is the better guide, as
    neither a constant in $K$ nor classes of unequal size move it.

    Args:
        subject: A kernel model or a `QuantumKernel` gives its own $K$. Any other model or layer, and an
            encoding by name or as a function, gives the fidelities of its states, with its own weights.
        X, y: Raw rows and their labels, of which at most `samples` are used.
        n_qubits: For an encoding. By default the fewest that hold a row.
    """
    if is_part(subject):
        subject = QuantumKernel("fidelity", subject, n_qubits=n_qubits)
    elif n_qubits is not None:
        raise ValueError(f"`n_qubits` is for an encoding. A {type(subject).__name__} has its circuit.")
    batch, y = Batch(subject_of(subject, X, {}), seed, backend), np.asarray(y)
    if X is None:
        raise ValueError("Alignment needs labelled rows, but `X` is None.")
    if y.shape != (len(X),):
        raise ValueError(f"`y` must have a label for each of the {len(X)} rows, but has shape {y.shape}.")
    check_classification_targets(y)
    rows = batch.random.permutation(len(y))[: whole("samples", samples, 2)]
    rows = rows[np.argsort(y[rows], kind="stable")]
    classes, codes = np.unique(y[rows], return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"Alignment needs two or more classes, but the rows have only {classes.tolist()}.")
    fits_in_memory(f"A Gram matrix of {len(rows):,} rows", 64 * len(rows) ** 2)

    estimator, chosen = batch.subject.estimator, take(X, rows)
    inputs = batch.subject.circuit.inputs(chosen if estimator is None else features_of(subject, chosen))
    kernel = getattr(estimator, "kernel_", subject)
    if isinstance(kernel, QuantumKernel):
        settings = {
            name: getattr(kernel, name) for name in ("kernel", "encoding", "n_qubits", "repeats", "gamma")
        }
        gram = QuantumKernel(**settings, backend=backend)(inputs.numpy())
    else:
        fits_in_memory(
            f"Holding {len(rows):,} states of {len(batch.wires)} qubits", 64 * len(rows), len(batch.wires)
        )
        states = torch.cat([batch.states(block) for block in batch.blocks(batch.beside(inputs))])
        gram = (states @ states.mH).abs().square().numpy()
    target = np.where(codes[:, None] == codes, 1, -1 / (len(classes) - 1))
    centered = (KernelCenterer().fit_transform(matrix) for matrix in (gram, target))
    return KernelAlignment(_cosine(gram, target), _cosine(*centered), gram, y[rows])


def _cosine(gram: NDArray, target: NDArray) -> float:
    size = np.linalg.norm(gram)  # Centered, a constant kernel is only rounding errors.
    return (
        float(np.vdot(gram, target) / size / np.linalg.norm(target)) if size > _ROUNDING * len(gram) else 0.0
    )
