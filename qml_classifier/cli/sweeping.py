"""The command that runs a sweep."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qml_classifier._text import printable
from qml_classifier.cli import options
from qml_classifier.cli.options import print_json

if TYPE_CHECKING:
    from qml_classifier.experiment.sweep.config import SweepConfig
    from qml_classifier.experiment.sweep.run import SweepOutcome


def sweep(
    config: Annotated[
        str,
        typer.Argument(
            metavar="CONFIG", help="A YAML file, a sweep's folder, or a shipped sweep such as entanglement."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A new folder, or a sweep's folder to go on in. By default runs/NAME."
        ),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in seeds=10. Repeatable."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local processes. By default one for each core.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on, as in tcp://HOST:8786.")
    ] = None,
    as_json: options.AsJson = False,
    quiet: options.Quiet = False,
) -> None:
    """Tune and compare models over data sets and seeds."""
    from qml_classifier.experiment.sweep.config import load_sweep
    from qml_classifier.experiment.sweep.folder import PAGE, own_folder
    from qml_classifier.experiment.sweep.run import run_sweep

    settings = load_sweep(config, overrides or ())
    try:
        outcome = run_sweep(
            settings, out or own_folder(config), workers=workers, cluster=cluster, verbose=not quiet
        )
    except KeyboardInterrupt:
        print("\nStopped. The finished trials are kept: run the same command to go on.", file=sys.stderr)
        raise typer.Exit(options.INTERRUPTED) from None
    if as_json:
        print_json(_as_plain(outcome))
    else:
        _print_leaderboard(settings, outcome)
    if not quiet:
        counts = f"Trials: {outcome.ran:,} run, {outcome.reused:,} reused, {outcome.failed:,} of them failed."
        print(f"{counts} Open {printable(outcome.folder / PAGE)} for the leaderboard.", file=sys.stderr)
    if not outcome.leaderboard.query("kind == 'quantum'").seeds.any():
        raise ValueError(f"No model could be tested. The errors are in {outcome.folder / 'trials.csv'}.")


def _as_plain(outcome: "SweepOutcome") -> dict[str, Any]:
    plain = {key: value for key, value in vars(outcome).items() if key != "trials"}
    for key in ("results", "leaderboard", "comparisons"):
        plain[key] = json.loads(plain[key].to_json(orient="records", double_precision=15))
    return plain


def _print_leaderboard(config: "SweepConfig", outcome: "SweepOutcome") -> None:
    from qml_classifier.cli.summary import new_console, text_table
    from qml_classifier.experiment.sweep import wording

    console = new_console()
    for label, leaders in outcome.leaderboard.groupby("data", sort=False):
        console.print(f"\n{label}", text_table(wording.leader_rows(config, leaders)))
    for _, pair in outcome.comparisons.groupby(["model", "other"], sort=False):
        if rows := wording.comparison_rows(pair, "compare"):
            title = [row.pop("Models") for row in rows][-1]
            console.print(f"\n{title}", text_table(rows))
    console.print()
    for sentence in (*outcome.notes, *outcome.conclusions):
        console.print(printable(sentence))
