"""How well a fitted classifier does on labelled rows."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from sklearn.utils.multiclass import unique_labels

from qml_classifier.analysis.comparison import accuracy_interval


def binary_metrics(y_true: Any, y_pred: Any, *, pos_label: Any = 1) -> dict[str, float]:
    """`precision`, `recall`, `specificity`, `npv` and their mean, the `information_level`.

    Specificity and the negative predictive value are the recall and precision of the other class. An empty
    denominator scores 0. A classifier that ignores its input has an information level of about 0.5.
    """
    labels = unique_labels(y_true, y_pred).tolist()
    if len(labels) > 2:
        raise ValueError(f"These metrics need two classes, but got {len(labels)}.")
    if len(labels) == 2 and pos_label not in labels:
        raise ValueError(f"`pos_label` must be one of {labels}, but is {pos_label!r}.")
    actual, predicted = (np.asarray(y) == pos_label for y in (y_true, y_pred))
    (precision, npv), (recall, specificity), *_ = precision_recall_fscore_support(
        actual, predicted, labels=[True, False], average=None, zero_division=0
    )
    scores = {"precision": precision, "recall": recall, "specificity": specificity, "npv": npv}
    scores["information_level"] = np.mean(list(scores.values()))
    return {name: float(score) for name, score in scores.items()}


def information_level(y_true: Any, y_pred: Any, *, pos_label: Any = 1) -> float:
    """The mean of precision, recall, specificity and NPV, in the form that `make_scorer` takes."""
    return binary_metrics(y_true, y_pred, pos_label=pos_label)["information_level"]


def confusion_counts(y: Any, predicted: Any, labels: Any) -> NDArray:
    """scikit-learn's `confusion_matrix`, from positions in `labels`, since it is slow on many words."""
    places = (pd.Index(labels).get_indexer(each) for each in (y, predicted))
    return confusion_matrix(*places, labels=np.arange(len(labels)))


def classification_metrics(model: Any, X: Any, y: NDArray) -> dict[str, Any]:
    """The `prediction_metrics` of a fitted model."""
    return prediction_metrics(y, model.predict(X), model.classes_)


def prediction_metrics(y: NDArray, predicted: NDArray, classes: NDArray) -> dict[str, Any]:
    """Accuracy, its 95% `interval` and its relatives, as plain values that JSON can hold.

    The confusion matrix has a row for each true label and a column for each predicted one, in the order of
    `labels`. Balanced accuracy is the mean recall of the classes that occur in `y`. Two classes also get
    `binary_metrics`, with the second label as positive.
    """
    labels = np.union1d(classes, y)
    confusion = confusion_counts(y, predicted, labels)
    right, support = confusion.diagonal(), confusion.sum(axis=1)
    return {
        "accuracy": float(right.sum() / len(y)),
        "interval": accuracy_interval(int(right.sum()), len(y)),
        "balanced_accuracy": float(np.mean(right[support > 0] / support[support > 0])),
        **(
            binary_metrics(*(np.isin(each, labels[1]) for each in (y, predicted))) if len(labels) == 2 else {}
        ),
        "rows": len(y),
        "misses": int(len(y) - right.sum()),
        "labels": labels.tolist(),
        "confusion": confusion.tolist(),
    }
