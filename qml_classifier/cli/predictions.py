"""Predictions as CSV or JSON."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pandas as pd

from qml_classifier._files import replacing, require_new
from qml_classifier._text import inert
from qml_classifier.data.cells import is_numeric


@contextmanager
def destination(out: Path | None) -> Iterator[TextIO]:
    """Standard output or a new file, in UTF-8. The file appears only when it is whole."""
    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    out = out.expanduser()
    require_new(out)
    with replacing(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_csv(blocks: Iterable[pd.DataFrame], file: TextIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    for index, block in enumerate(blocks):
        header = inert(block.columns.to_series(), on_terminal=file.isatty()).tolist()
        for name, cells in block.items():
            if not is_numeric(cells):
                block[name] = inert(cells.astype("str"), on_terminal=file.isatty())
            elif str(name).startswith("probability_"):
                block[name] = cells.round(6)
        block.to_csv(file, header=False if index else header, index=False, lineterminator="\n")


def write_json(blocks: Iterable[pd.DataFrame], file: TextIO) -> None:
    """A list with an object for each row."""
    for index, block in enumerate(blocks):
        file.write(("," if index else "[") + block.to_json(orient="records", date_format="iso")[1:-1])
    file.write("]\n")
