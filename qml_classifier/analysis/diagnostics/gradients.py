"""Barren plateaus: how the variance of a gradient falls with a circuit's width and depth."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qml_classifier._checks import number, whole
from qml_classifier._text import counted
from qml_classifier.analysis.diagnostics.batch import Batch
from qml_classifier.analysis.diagnostics.result import Result
from qml_classifier.analysis.diagnostics.subject import is_part, subject_of
from qml_classifier.nn.variational import VariationalModel

_WIDTHS, _DEPTHS = (2, 4, 6, 8), (1, 4, 16)
_ZERO = 1e-24
"""The square of a rounding error."""


@dataclass(frozen=True, eq=False)
class GradientVariance(Result):
    """The variance of the derivative of one `output` by each weight.

    Attributes:
        table: For each circuit its `qubits`, `layers` and `weights`, and the `mean` and `largest` variance.
        variances: Those of the last circuit's weights, flattened in order.
    """

    table: pd.DataFrame
    variances: np.ndarray
    output: int

    def __str__(self) -> str:
        if len(self.table) == 1:
            return (
                f"Gradient variance of output {self.output}: {self.variances.mean():.3g} on average over "
                f"{counted(len(self.variances), 'weight')}, and at most {self.variances.max():.3g}."
            )
        means = self.table.pivot(index="layers", columns="qubits", values="mean")
        text = means.to_string(float_format="{:.1e}".format)
        return f"Gradient variance of the ansatz by width and depth, on average over its weights:\n{text}"

    def _draw(self, ax: Axes) -> None:
        table = self.table.assign(mean=self.table["mean"].where(self.table["mean"] > _ZERO))
        if len(table) == 1:
            (moving,) = np.nonzero(self.variances > _ZERO)
            ax.plot(moving, self.variances[moving], "o", markersize=4)
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
            idle = len(self.variances) - len(moving)
            ax.set_xlabel(
                "Weight" + f" ({idle} that cannot move output {self.output} are left out)" * bool(idle)
            )
            ax.set(ylabel="Variance of the derivative", yscale="log" if len(moving) else "linear")
            return
        across, lines = ("qubits", "layers") if table.qubits.nunique() > 1 else ("layers", "qubits")
        colours = colormaps["viridis"](np.linspace(0, 0.8, table[lines].nunique()))
        for (size, part), colour in zip(table.groupby(lines), colours, strict=True):
            ax.plot(part[across], part["mean"], "o-", color=colour, label=counted(size, lines[:-1]))
        ax.set(xlabel=across.capitalize(), xticks=table[across].unique())
        ax.set(ylabel="Mean variance of a derivative", yscale="log" if table["mean"].any() else "linear")
        ax.legend(frameon=False)


def gradient_variance(
    subject: Any,
    X: Any = None,
    *,
    n_qubits: int | Iterable[int] | None = None,
    n_layers: int | Iterable[int] | None = None,
    output: int = 0,
    spread: float | None = None,
    samples: int = 500,
    seed: int = 0,
    backend: str | None = None,
    **design: Any,
) -> GradientVariance:
    r"""$\mathrm{Var}[\partial f / \partial\theta_k]$ over random weights and rows (McClean et al., 2018).

    On a barren plateau it falls exponentially with the width. A model or a layer is measured as it is.

    Args:
        n_qubits, n_layers: For an ansatz, the widths and depths to try: by default 2, 4, 6 and 8 qubits, and
            1, 4 and 16 layers. Its `weight_shape` may then be a function `(n_layers, n_qubits)`.
        output: Which of the circuit's outputs is $f$.
        spread: Draw the weights normal about 0 with this standard deviation, not uniform on $[0, 2\pi)$.
    """
    samples = whole("samples", samples, 2)
    spread = None if spread is None else number("spread", spread, above=0)
    sizes = {
        name: size for name, size in (("n_qubits", n_qubits), ("n_layers", n_layers)) if size is not None
    }
    designs = _designs(**design, **sizes) if is_part(subject) else [design | sizes]
    # All are built first, so that one which is too wide is refused before the others have run.
    batches, records = [Batch(subject_of(subject, X, each), seed, backend) for each in designs], []
    for batch in batches:
        batch.require_weights("gradient")
        slopes = batch.gradients(batch.table(samples, spread=spread), lambda values: _chosen(values, output))
        variances, module = slopes[:, 0, batch.n_inputs :].var(0).numpy(), batch.subject.module
        layers = module.n_layers if isinstance(module, VariationalModel) else None
        records.append((len(batch.wires), layers, batch.n_weights, variances.mean(), variances.max()))
    return GradientVariance(
        pd.DataFrame(records, columns=["qubits", "layers", "weights", "mean", "largest"]), variances, output
    )


def _designs(
    n_qubits: Any = _WIDTHS, n_layers: Any = None, weight_shape: Any = None, **others: Any
) -> list[dict[str, Any]]:
    is_fixed = weight_shape is not None and not callable(weight_shape)
    depths = (1 if is_fixed else _DEPTHS) if n_layers is None else n_layers
    sizes = list(product(_sizes("n_qubits", n_qubits), _sizes("n_layers", depths)))
    if is_fixed and len(sizes) > 1:
        raise ValueError(
            "One `weight_shape` fits one circuit. Give one `n_qubits`, or a function `(n_layers, n_qubits)`."
        )
    shape_of = weight_shape if callable(weight_shape) else lambda depth, width: weight_shape
    return [
        others | {"n_qubits": width, "n_layers": depth, "weight_shape": shape_of(depth, width)}
        for width, depth in sizes
    ]


def _sizes(name: str, sizes: int | Iterable[int]) -> list[int]:
    found = sorted({whole(name, size) for size in (sizes if isinstance(sizes, Iterable) else [sizes])})
    if not found:
        raise ValueError(f"`{name}` is empty.")
    return found


def _chosen(outputs: Any, index: int) -> Any:
    if whole("output", index, 0) >= outputs.shape[1]:
        raise ValueError(f"`output` is {index}, but the circuit has {counted(outputs.shape[1], 'output')}.")
    return outputs[:, index : index + 1]
