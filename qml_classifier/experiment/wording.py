"""A run's metrics as the sentences and table rows that the terminal and the report share."""

from collections.abc import Mapping
from typing import Any

Metrics = Mapping[str, Any]


def sizes(metrics: Metrics) -> str:
    classes, train, test = len(metrics["train"]["labels"]), metrics["train"]["rows"], metrics["test"]["rows"]
    if "cv" in metrics:
        return (
            f"{classes} classes, {test:,} rows tested in {metrics['cv']['folds']} folds; "
            f"the saved model is trained on {train:,} rows"
        )
    return f"{classes} classes, {train:,} training rows, {test:,} test rows"


def interval(test: Metrics) -> str:
    return "{:.1%} to {:.1%}".format(*test["interval"])


def model_rows(name: str, metrics: Metrics) -> list[dict[str, str]]:
    """The model, and then each baseline."""
    return [
        {
            "Model": model,
            "Test accuracy": f"{scores['test']['accuracy']:.1%}",
            "95% interval": interval(scores["test"]),
            "Balanced": f"{scores['test']['balanced_accuracy']:.1%}",
            "Train": f"{scores['train']['accuracy']:.1%}",
            "Fit time": f"{scores['fit_seconds']:.1f} s",
            "The model's lead": _lead(scores["comparison"]) if "comparison" in scores else "",
        }
        for model, scores in [(name, metrics), *metrics["baselines"].items()]
    ]


def class_rows(test: Metrics) -> list[dict[str, str]]:
    """For each class, its test rows and how well it is told apart."""

    def share(part: int, whole: int) -> str:
        return f"{part / whole:.1%}" if whole else "-"

    return [
        {
            "Class": str(label),
            "Test rows": f"{sum(row):,}",
            "Found (recall)": share(row[index], sum(row)),
            "Right when predicted (precision)": share(
                row[index], sum(each[index] for each in test["confusion"])
            ),
        }
        for index, (label, row) in enumerate(zip(test["labels"], test["confusion"], strict=True))
    ]


def evaluation_rows(metrics: Metrics) -> list[dict[str, str]]:
    return [
        {
            "Evaluated as": name,
            "Test accuracy": f"{result['test']['accuracy']:.1%}",
            "Test misses": f"{result['test']['misses']:,}",
            "Executions": f"{result['cost']['executions']:,}",
            "Shots": f"{result['cost']['shots']:,}",
        }
        for name, result in metrics["evaluations"].items()
    ]


def hardware(metrics: Metrics) -> str:
    cost = metrics["cost"]
    shots = f"{cost['shots']:,} shots" if cost["shots"] else "no shots (exact)"
    return f"{cost['executions']:,} circuit executions ({cost['fit']['executions']:,} to fit), {shots}"


def _lead(comparison: Metrics) -> str:
    p_value = "p < 0.001" if comparison["p_value"] < 0.001 else f"p = {comparison['p_value']:.3f}"
    return f"{100 * comparison['difference']:+.1f} points, {p_value}"
