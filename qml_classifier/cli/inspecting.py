"""The commands that look inside a model."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from qml_classifier._text import counted, printable
from qml_classifier.cli import options
from qml_classifier.cli.applying import open_inputs, print_notes
from qml_classifier.cli.options import print_json

_MEASURES = (
    "Also sample gradients, plateau, expressibility, entanglement, dimension, spectrum, alignment or all. "
    "Repeatable."
)


def inspect(
    model: options.Model,
    measure: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_MEASURES)] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows to measure on. Alignment needs them, with labels."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The labels in --data. By default as in training.")
    ] = None,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder to write each plot to.")] = None,
    feature: Annotated[
        int, typer.Option(metavar="N", min=0, help="The spectrum's input, counted from 0.")
    ] = 0,
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, help="Draws for each measure. By default its own number."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Fixes the draws.")] = 0,
    relabel: options.Relabel = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.SheetName = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a model's columns, settings, circuit, size and design slips."""
    reading = options.reading(locals())
    if data and not measure:
        raise ValueError("--data gives rows to the sampled diagnostics. Choose some, as in --measure all.")
    if not data and (target or relabel or missing):
        raise ValueError("--target, --relabel and --missing describe a table. Give it with --data FILE.")
    from qml_classifier.analysis.diagnostics import survey
    from qml_classifier.cli.summary import print_description
    from qml_classifier.experiment.parts import model_facts, open_model
    from qml_classifier.experiment.prediction import sheet_rows

    names, X, y = survey.chosen(measure or ()), None, None
    paths = plots and survey.plot_paths(plots.expanduser(), names)
    if data:
        fitted, table = open_inputs(model, data, reading)
        X, y = sheet_rows(
            fitted, table, "alignment" in names, target, options.renamings(relabel), missing or ()
        )
        print_notes(table)
    else:
        fitted = open_model(model)
    sampling: dict[str, Any] = {"seed": seed} | ({"samples": samples} if samples else {})
    findings = survey.survey(fitted, names, X, y, feature, **sampling)
    if paths:
        survey.write_plots(findings, paths)
        print(f"The plots are in {printable(plots)}.", file=sys.stderr)
    (print_json if as_json else print_description)(
        model_facts(fitted) | {"diagnostics": survey.as_json(findings)}
    )


def export(
    model: options.Model,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A CSV, TSV, Excel or Parquet file with the row.")
    ] = None,
    row: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Which row of FILE, counted from 1.")
    ] = None,
    values: Annotated[
        str | None,
        typer.Option(
            metavar="LIST", help="The row itself: 1.5,red in the model's order, or size=1.5,colour=red."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A new .qasm file, or a new folder for circuits and recipe."),
    ] = None,
    qasm: Annotated[int, typer.Option(metavar="VERSION", min=2, max=3, help="Of OpenQASM.")] = 2,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.SheetName = None,
    as_json: options.AsJson = False,
) -> None:
    """Write the circuit for one row as OpenQASM, and say how to read its counts."""
    reading = options.reading(locals())
    if (file is None) == (values is None) or (file is None and row):
        raise ValueError(
            "A circuit encodes one row. Give either a table, as in `qmlc export MODEL FILE --row 1`, "
            "or the row itself, as in `--values 1.5,red` or `--values size=1.5,colour=red`."
        )
    from qml_classifier.experiment.parts import open_model
    from qml_classifier.experiment.prediction import sheet_row, typed_sheet
    from qml_classifier.models.export import export_qasm

    if file is None:
        table = typed_sheet(fitted := open_model(model), values or "", decimal)
    else:
        fitted, table = open_inputs(model, file, reading)
    exported = export_qasm(fitted, sheet_row(fitted, table, row, missing or ()), version=qasm)
    print_notes(table)
    count = len(exported.programs)
    if out:
        exported.write(out)
        print(f"Wrote {counted(count, 'circuit')} to {printable(out)}.", file=sys.stderr)
    if as_json:
        print_json(exported.as_json())
    elif not out and count > 1:
        raise ValueError(
            f"A prediction of this model takes {count:,} circuits. Give --out FOLDER, or --json."
        )
    elif not out:
        print(exported.qasm, end="")
