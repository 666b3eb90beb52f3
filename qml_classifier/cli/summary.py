"""Results as text on standard output."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from qml_classifier._text import printable
from qml_classifier.experiment import wording

if TYPE_CHECKING:
    from qml_classifier.experiment.config import Config
    from qml_classifier.experiment.run import Outcome

_MAX_CIRCUIT_LINES = 24
_MAX_COLUMNS = 30
_MAX_CONFUSION_CLASSES = 12
_SHOWN_SCORES = ("Model", "Test accuracy", "95% interval", "Train", "Fit time")


def print_summary(config: "Config", outcome: "Outcome", estimator: Any) -> None:
    """The circuit, the columns, the model's accuracy beside the baselines', and its cost."""
    console, metrics = new_console(), outcome.timed_metrics
    drawing = estimator.draw(max_length=max(console.width, 60))
    if drawing.count("\n") >= _MAX_CIRCUIT_LINES:
        drawing = f"The circuit is drawn in {printable(outcome.folder / 'circuit.txt')}."
    console.out(f"\n{drawing}\n")
    if columns := metrics.get("columns"):
        if len(columns) > _MAX_COLUMNS:
            left_out = {name: text for name, text in columns.items() if text.startswith("left out")}
            columns = left_out | {f"{len(columns) - len(left_out):,} others": "used"}
        console.print(_pairs("Column", "Treated as", columns), "")
    console.out(f"{printable(config.data.title)}: {wording.sizes(metrics)}")
    for note in metrics["notes"]:
        console.out(printable(note))
    models = wording.model_rows(config.model.name, metrics)
    console.print("", text_table([{key: row[key] for key in _SHOWN_SCORES} for row in models]), "")
    if metrics["conclusion"]:
        console.print(metrics["conclusion"])
    console.out(f"On hardware: {wording.hardware(metrics)}")
    if metrics["evaluations"]:
        console.print("", text_table(wording.evaluation_rows(metrics)))


def print_scores(scores: Mapping[str, Any]) -> None:
    """The accuracy on a labelled table, and the confusion matrix."""
    console, labels = new_console(), scores["labels"]
    console.out(
        f"Accuracy {scores['accuracy']:.1%} (95% interval {wording.interval(scores)}), "
        f"balanced {scores['balanced_accuracy']:.1%}; {scores['misses']:,} misses in {scores['rows']:,} rows"
    )
    if len(labels) <= _MAX_CONFUSION_CLASSES:
        corner = "True \\ predicted"
        rows = zip(labels, scores["confusion"], strict=True)
        console.print(
            "", text_table([{corner: true, **dict(zip(labels, row, strict=True))} for true, row in rows])
        )


def print_description(model: Mapping[str, Any]) -> None:
    console = new_console()
    target = f" of {printable(model['target'])}" if model["target"] else ""
    console.out(f"{model['model']}\nClasses{target}: {', '.join(map(printable, model['classes']))}\n")
    console.print(_pairs("Column", "Treated as", model["columns"]), "")
    settings = {name: value for name, value in model["settings"].items() if value is not None}
    console.print(_pairs("Setting", "Value", settings), "")
    console.out("\n".join(map(printable, model["circuit"].splitlines())))
    for name, found in model["diagnostics"].items():
        console.out(
            f"\n{found['summary']}" if "summary" in found else f"\nNo result for {name}. {found['skipped']}"
        )


def new_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _pairs(key: str, value: str, pairs: Mapping[str, Any]) -> Table:
    return text_table([{key: name, value: text} for name, text in pairs.items()], justify="left")


def text_table(rows: Sequence[Mapping[Any, Any]], justify: Any = "right") -> Table:
    first, *others = map(printable, rows[0])
    columns = (Column(text, justify=justify, overflow="fold") for text in others)
    table = Table(
        Column(first, overflow="fold"), *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False
    )
    for row in rows:
        table.add_row(*map(printable, row.values()))
    return table
