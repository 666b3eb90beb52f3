"""Plots of a classifier. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray
from sklearn.metrics import auc, roc_curve

from qml_classifier._text import printable
from qml_classifier.analysis.comparison import accuracy_interval
from qml_classifier.analysis.metrics import confusion_counts
from qml_classifier.analysis.slices import plane

_LABEL_LENGTH = 24
MAX_LEGEND = 20
_MAX_NUMBERED_CLASSES = 15
_ROWS_PER_BIN = 20
_STEPS = {"epoch": "Epoch", "iteration": "Iteration", "rows": "Training rows"}
_MARKERS = "os^Dv"
_DIAGONAL: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1}


def plot_learning_curves(history: Any, *, ax: Axes | None = None) -> Axes:
    """The losses in a fitted model's `history_` against the epoch, with a line for each restart.

    Or, for records of `rows` and accuracies, those against the number of training rows.
    """
    records = pd.DataFrame(history)
    if records.empty:
        raise ValueError("The history is empty: this model is not trained in epochs.")
    ax, step = new_axes(ax), next(name for name in _STEPS if name in records)
    curves = [name for name in records if name.endswith(("loss", "likelihood", "accuracy"))]
    for restart, run in records.groupby(records.get("restart", np.zeros(len(records)))):
        for name, colour in zip(curves, _colours(len(curves)), strict=True):
            label = None if restart else {"loss": "training loss"}.get(name, name.replace("_", " "))
            ax.plot(run[step], run[name], color=colour, label=label, marker="o" if len(run) < 10 else None)
    if step == "rows":
        ax.set_xscale("log")
        ax.set_xticks(records[step], [f"{rows:,}" for rows in records[step]])
        ax.set_xticks([], minor=True)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set_xlabel(_STEPS[step])
    ax.legend(frameon=False)
    return ax


def plot_confusion(y_true: Any, y_pred: Any, *, labels: Any = None, ax: Axes | None = None) -> Axes:
    """Counts for each true and predicted label. The shade is the share of the true label's rows."""
    ax, labels = new_axes(ax), np.union1d(y_true, y_pred) if labels is None else labels
    counts = confusion_counts(y_true, y_pred, labels)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if len(labels) <= _MAX_NUMBERED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black" if count else "0.7"
            size = 11 if len(labels) <= 6 else 8
            ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour, size=size)
    ticks = range(0, len(labels), -(-len(labels) // MAX_LEGEND))
    names = [literal(labels[tick]) for tick in ticks]
    ax.set_xticks(ticks, names)
    if len(names) * max(map(len, names)) > 40:
        ax.set_xticks(ticks, names, rotation=35, ha="right", rotation_mode="anchor")
    ax.set_yticks(ticks, names)
    ax.set(xlabel="Predicted", ylabel="True")
    return ax


def plot_roc(y_true: Any, probabilities: Any, classes: Any, *, ax: Axes | None = None) -> Axes:
    """Each class against the rest, or with two classes the second. `probabilities` is `(rows, classes)`."""
    ax, (actual, probabilities) = new_axes(ax), _outcomes(y_true, probabilities, classes)
    lines, names = [], []
    for index, colour in enumerate(_colours(len(classes))):
        if 0 < actual[:, index].sum() < len(actual) and (index or len(classes) > 2):
            false, true, _ = roc_curve(actual[:, index], probabilities[:, index])
            lines += ax.plot(false, true, color=colour)
            names.append(f"{literal(classes[index])} (area {auc(false, true):.3f})")
    ax.plot([0, 1], [0, 1], **_DIAGONAL)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    _legend(ax, lines, names, loc="lower right")
    return ax


def plot_calibration(y_true: Any, probabilities: Any, classes: Any, *, ax: Axes | None = None) -> Axes:
    """How often a prediction comes true against its probability, in equal groups with 95% intervals.

    With two classes this is the probability of the second, and otherwise that of the predicted class.
    """
    ax, (actual, probabilities) = new_axes(ax), _outcomes(y_true, probabilities, classes)
    chosen = np.arange(len(actual)), 1 if len(classes) == 2 else probabilities.argmax(axis=1)
    rows = pd.DataFrame({"claimed": probabilities[chosen], "true": actual[chosen]})
    n_bins = int(np.clip(len(rows) // _ROWS_PER_BIN, 2, 10))
    groups = rows.groupby(np.ceil(rows.claimed.rank(pct=True) * n_bins))
    means = groups.mean()
    low, high = np.transpose([accuracy_interval(int(true.sum()), len(true)) for _, true in groups.true])
    ax.plot([0, 1], [0, 1], **_DIAGONAL)
    ax.vlines(means.claimed, low, high, color="C0", alpha=0.4)
    ax.plot(means.claimed, means.true, "o-", color="C0", markersize=4)
    subject = literal(classes[1]) if len(classes) == 2 else "the predicted class"
    ax.set(xlabel=f"Probability given to {subject}", ylabel="Share of rows where it is true")
    return ax


def plot_decision_boundary(
    model: Any, X: Any, y: Any, features: Sequence[Hashable] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The predicted class over two numeric features, under the rows.

    Other features are held fixed, at the values that best keep the model's predictions for these rows.

    Args:
        model: Anything fitted that has `predict` and `classes_`.
        X, y: The rows to draw, of which at most 1,000 are.
        features: Two column names, or positions in an array. By default the two that part the classes best.
    """
    ax, classes, view = new_axes(ax), np.asarray(model.classes_), plane(model, X, y, features)
    regions = pd.Index(classes).get_indexer(view.predicted.ravel()).reshape(view.predicted.shape)
    colours, points, extent = _colours(len(classes)), [], view.extent
    style: dict[str, Any] = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(classes) - 0.5}
    ax.imshow(
        regions, origin="lower", extent=extent, aspect="auto", alpha=0.22, interpolation="none", **style
    )
    for index, colour in enumerate(colours):
        x, z = view.points[view.labels == classes[index]].T
        marker = _MARKERS[index % len(_MARKERS)]
        points.append(ax.scatter(x, z, 18, color=colour, marker=marker, alpha=0.75, linewidths=0))
    across, up = (literal(name if isinstance(name, str) else f"Feature {name}", 40) for name in view.features)
    ax.set(xlabel=across, ylabel=up, xlim=extent[:2], ylim=extent[2:])
    _legend(ax, points, [literal(label) for label in classes], loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_accuracies(scores: Mapping[str, Mapping[str, Any]], *, ax: Axes | None = None) -> Axes:
    """Each model's `accuracy` with its `interval`, as under `test` in a run's metrics. The first stands out."""
    ax = new_axes(ax)
    for row, score in enumerate(scores.values()):
        colour = "0.45" if row else "C0"
        ax.plot(score["interval"], [row, row], color=colour, linewidth=2)
        ax.plot(score["accuracy"], row, "o", color=colour)
    ax.set_yticks(range(len(scores)), [literal(name) for name in scores])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(ylim=(len(scores) - 0.5, -0.5), xlabel="Test accuracy, with its 95% confidence interval")
    return ax


def new_axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # Picks a GUI back end, which a report does not need.

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(value: object, limit: int = _LABEL_LENGTH) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    return printable(value, limit).replace("$", r"\$")


def _colours(count: int) -> list[Any]:
    if count <= 20:
        return [colormaps["tab10" if count <= 10 else "tab20"](index) for index in range(count)]
    return list(colormaps["turbo"](np.linspace(0, 1, count)))


def _legend(ax: Axes, handles: list[Any], names: list[str], **place: Any) -> None:
    if 0 < len(handles) <= MAX_LEGEND:
        # A name that starts with an underscore would hide its entry.
        legend = ax.legend(handles, ["-"] * len(names), frameon=False, fontsize="small", **place)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)


def _outcomes(y_true: Any, probabilities: Any, classes: Any) -> tuple[NDArray, NDArray]:
    """Whether each row is of each class, and the probabilities, both of shape `(rows, classes)`."""
    actual = np.asarray(y_true)[:, None] == np.asarray(classes)
    if np.shape(probabilities) != actual.shape:
        raise ValueError(
            f"`probabilities` must have shape {actual.shape}, a row for each label and a column for each "
            f"class, but has {np.shape(probabilities)}."
        )
    return actual, np.asarray(probabilities)
