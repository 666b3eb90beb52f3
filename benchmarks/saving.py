"""The `--json` option, and the file that it writes."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from benchmarks.runner import Results


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", type=_new_file, metavar="FILE", help="save the results, with settings and gradients"
    )


def save(file: Path | None, machine: dict[str, str], suites: dict[str, Results]) -> None:
    if file:
        file.write_text(json.dumps({"machine": machine, "suites": suites}, default=asdict) + "\n")


def _new_file(text: str) -> Path:
    file = Path(text)
    if not file.parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write {file}: the folder {file.parent} does not exist")
    return file
