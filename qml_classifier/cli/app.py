"""The list of commands, and how an error ends one."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from qml_classifier._text import printable
from qml_classifier.cli import applying, inspecting, options, sweeping, training

# What bad input, a bad file or a failed training raises. Anything else may be a bug.
_EXPECTED = (ValueError, OSError, MemoryError, FloatingPointError, NotImplementedError)

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("qml-classifier"))
        raise typer.Exit


@app.callback()
def _qmlc(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Train quantum classifiers."""


for _command in (
    training.train,
    applying.predict,
    applying.evaluate,
    training.run,
    sweeping.sweep,
    inspecting.inspect,
    inspecting.export,
):
    app.command()(_command)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `qmlc`. An error ends it with a short message, or with a traceback if `QMLC_DEBUG` is set."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every encoding has the characters of a drawn circuit.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(args=arguments, prog_name="qmlc")
    except Exception as error:
        if os.environ.get("QMLC_DEBUG"):
            raise
        text = str(error)
        if isinstance(error, MemoryError) and not (text and type(error) is MemoryError):
            text = f"The memory ran out. {text}"  # An allocator's own words do not always say so.
        if isinstance(error, OSError) and error.filename:
            text = f"{error.filename}: {error.strerror}."
        message = printable(" ".join(" ".join([text, *getattr(error, "__notes__", ())]).split()))
        if (sys.argv[1:] if arguments is None else list(arguments))[:1] not in (["run"], ["sweep"]):
            message = options.with_flags(message)
        if not isinstance(error, _EXPECTED):
            message = f"{type(error).__name__}: {message}\nSet QMLC_DEBUG=1 to see the traceback."
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(1)
