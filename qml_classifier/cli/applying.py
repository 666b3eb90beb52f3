"""The commands that apply a model to a table."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qml_classifier._text import printable
from qml_classifier.cli import options
from qml_classifier.cli.garbage import sparing_imports
from qml_classifier.cli.options import print_json

if TYPE_CHECKING:
    from qml_classifier.data.table import Sheet


def predict(
    model: options.Model,
    file: options.Table,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="A new file to write to.")] = None,
    ids: Annotated[
        list[str] | None, options.columns("A column to pass through. By default the identifiers.", "--id")
    ] = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.SheetName = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Print a label and probabilities for each row, as CSV."""
    reading = options.reading(locals())
    from qml_classifier.cli.predictions import destination, write_csv, write_json
    from qml_classifier.experiment.prediction import predict_sheet

    with sparing_imports(), destination(out) as stream:
        fitted, table = open_inputs(model, file, reading, device)
        blocks = predict_sheet(fitted, table, ids or (), missing or ())
        print_notes(table)
        (write_json if as_json else write_csv)(blocks, stream)


def evaluate(
    model: options.Model,
    file: options.Table,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The true labels. By default as in training.")
    ] = None,
    relabel: options.Relabel = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.SheetName = None,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Score a model on a labelled table."""
    fitted, table = open_inputs(model, file, options.reading(locals()), device)
    from qml_classifier.cli.summary import print_scores
    from qml_classifier.experiment.prediction import evaluate_sheet

    scores = evaluate_sheet(fitted, table, target, options.renamings(relabel), missing or ())
    print_notes(table)
    (print_json if as_json else print_scores)(scores)


def open_inputs(
    model: Path, file: Path, reading: Mapping[str, Any], device: str = "cpu"
) -> tuple[Any, "Sheet"]:
    from qml_classifier.data.table import open_sheet
    from qml_classifier.experiment.parts import open_model

    return open_model(model, device=device), open_sheet(file, **reading)


def print_notes(sheet: "Sheet") -> None:
    for note in sheet.notes:
        print(printable(note), file=sys.stderr)
