"""Arguments that several commands take, and their spelling in messages."""

import ast
import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from qml_classifier.data import READING_OPTIONS

INTERRUPTED = 130
"""The exit status after Ctrl-C."""


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model.qmlc file, or its run folder.")]
Table = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV, Excel or Parquet file.")]
RunFolder = Annotated[Path | None, _option("DIR", "A new or empty run folder. By default runs/NAME.")]
Overrides = Annotated[
    list[str] | None, _option("KEY=VALUE", "Change a setting, as in model.epochs=20. Repeatable.", "--set")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on with the run in --out, or else with its latest one in runs/.")
]
Device = Annotated[str, _option("NAME", "Where the model runs: cpu, or a GPU such as cuda or cuda:1.")]
TrainingDevice = Annotated[
    str | None, _option("NAME", "Where to train: cpu, or a GPU such as cuda or cuda:1. It sets model.device.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]

Encoding = Annotated[str | None, _option("NAME", "Of a text file that is not UTF-8, such as cp1252.")]
Delimiter = Annotated[str | None, _option("CHAR", "One character, tab or space. By default it is found.")]
Decimal = Annotated[
    str | None, _option("MARK", "The decimal mark, a point or a comma. By default it is found.")
]
HeaderRow = Annotated[int | None, _option("N", "The header's line, or 0 for none. By default it is found.")]
SheetName = Annotated[str | None, _option("NAME", "The sheet of a workbook that has several.")]
Missing = Annotated[
    list[str] | None, _option("WORD", "A value, such as -999, that stands for no value. Repeatable.")
]
Relabel = Annotated[
    list[str] | None, _option("OLD=NEW", "Rename a label. With no NEW, leave its rows out. Repeatable.")
]

_KEYWORD = re.compile(rf"`({'|'.join(READING_OPTIONS)}|missing|categorical|relabel|target)=([^`]+)`")


def columns(text: str, *names: str) -> Any:
    return _option("COLUMN", f"{text} Repeatable.", *names)


def reading(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `open_sheet` among a command's `locals()`."""
    return {name: arguments[name] for name in READING_OPTIONS}


def with_device(overrides: list[str] | None, device: str | None) -> list[str]:
    """The values of `--set`, and then the one that `--device` stands for."""
    return [*(overrides or ()), *([] if device is None else [f"model.device={json.dumps(device)}"])]


def renamings(pairs: list[str] | None) -> dict[str, str]:
    """The values of `--relabel`. A label may itself hold `=`, as `<=50K` does; `:=` then parts the two."""
    found = {}
    for pair in pairs or ():
        old, *new = pair.split(":=" if ":=" in pair else "=")
        if len(new) != 1:
            raise ValueError(f"--relabel takes OLD=NEW, or OLD:=NEW if a label holds a =, but got {pair!r}.")
        found[old.strip()] = new[0].strip()
    return found


def print_json(result: Mapping[str, Any]) -> None:
    """What `--json` asks for."""
    print(json.dumps(result, indent=2, default=str))


def with_flags(message: str) -> str:
    """The library names an option as a keyword, `header_row=0`. Spell it as a flag: --header-row 0."""

    def flag(keyword: re.Match[str]) -> str:
        try:
            value = ast.literal_eval(keyword[2])
        except (ValueError, SyntaxError):
            return keyword[0]
        if isinstance(value, dict):
            value = [(":=" if "=" in old + new else "=").join((old, new)) for old, new in value.items()]
        text = shlex.quote(str(value[0] if isinstance(value, list) else value))
        return f"`--{keyword[1].replace('_', '-')}{'=' if text.startswith('-') else ' '}{text}`"

    return _KEYWORD.sub(flag, message)
