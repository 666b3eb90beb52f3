"""The commands that train a model."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qml_classifier._text import printable
from qml_classifier.cli import options
from qml_classifier.cli.garbage import sparing_imports
from qml_classifier.cli.options import print_json

if TYPE_CHECKING:
    from qml_classifier.experiment.config import Config


def train(
    file: options.Table,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A preset, such as circuit-centric. By default a small fidelity kernel."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the split and the model.")] = 0,
    cv: Annotated[
        int | None, typer.Option(metavar="K", help="Test every row once, in K folds, then train on all rows.")
    ] = None,
    out: options.RunFolder = None,
    overrides: options.Overrides = None,
    device: options.TrainingDevice = None,
    resume: options.Resume = False,
    ignore: Annotated[list[str] | None, options.columns("A column to leave out.")] = None,
    categorical: Annotated[list[str] | None, options.columns("A column to treat as categories.")] = None,
    numeric: Annotated[list[str] | None, options.columns("A column to treat as numbers.")] = None,
    relabel: options.Relabel = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.SheetName = None,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Train on a table, and write a model and a report."""
    data = {
        "path": file,
        "target": target,
        "relabel": options.renamings(relabel),
        **options.reading(locals()),
    }
    data |= {"ignore": ignore, "categorical": categorical, "numeric": numeric, "missing": missing}
    from qml_classifier.experiment.config import table_config

    config = table_config(data, options.with_device(overrides, device), model, seed=seed, cv=cv)
    _run(config, out, resume, None, as_json, quiet)


def run(
    config: Annotated[
        str,
        typer.Argument(
            metavar="CONFIG", help="A YAML file, a run folder, or a shipped experiment such as wine."
        ),
    ],
    out: options.RunFolder = None,
    overrides: options.Overrides = None,
    device: options.TrainingDevice = None,
    resume: options.Resume = False,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Run the experiment in a config, and write a run folder."""
    from qml_classifier.experiment.config import load_config
    from qml_classifier.experiment.folder import folder_of

    loaded = load_config(config, options.with_device(overrides, device))
    _run(loaded, out, resume, folder_of(config), as_json, quiet)


def _run(
    config: "Config", out: Path | None, resume: bool, rerun_of: Path | None, as_json: bool, quiet: bool
) -> None:
    from qml_classifier.cli.summary import print_summary
    from qml_classifier.experiment.parts import parts
    from qml_classifier.experiment.run import run_experiment

    with sparing_imports():
        outcome = run_experiment(config, out, resume=resume, rerun_of=rerun_of, verbose=not quiet)
    if as_json:
        print_json(outcome.metrics)
    else:
        print_summary(config, outcome, parts(outcome.model)[1])
    if not quiet:
        folder = printable(outcome.folder)
        print(f"Saved in {folder}. Open {Path(folder, 'report.html')} for the report.", file=sys.stderr)
        if outcome.metrics["interrupted"]:
            print(f"To finish training: qmlc run {shlex.quote(folder)} --resume", file=sys.stderr)
    if outcome.metrics["interrupted"]:
        raise typer.Exit(options.INTERRUPTED)
