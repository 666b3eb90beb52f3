"""The rows of a CSV, TSV or Excel file as text, each with its line number."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from qml_classifier._checks import unknown
from qml_classifier._memory import fits_in_memory

Row = tuple[int, list[str]]
SAMPLE_ROWS = 100
"""How many rows decide the delimiter and the header."""
_DELIMITERS = "\t;|,"  # A tie goes to the first: a comma may also be a decimal mark.
_COPIES, _BYTES_PER_CELL = 2, 24
_WORKBOOK_GROWTH = 20  # It is compressed, and each cell becomes a Python object.
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


class Block(NamedTuple):
    """Some rows: each one's line and number of cells, and all their cells in order, stripped."""

    lines: NDArray
    widths: NDArray
    cells: pa.Array

    @classmethod
    def of(cls, lines: Any, rows: pa.ListArray) -> "Block":
        return cls(np.asarray(lines), np.diff(rows.offsets), pc.utf8_trim_whitespace(rows.flatten()))

    @classmethod
    def of_rows(cls, rows: list[Row]) -> "Block":
        lines, cells = zip(*rows, strict=True)
        return cls.of(lines, pa.array(cells, pa.list_(pa.large_string())))


class Rows:
    """The rows of a file that are not empty: iterate for the first few, and take the rest in `blocks`."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self._rows = rows

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def blocks(self, size: int) -> Iterator[Block]:
        """Of at most `size` rows. They may include empty ones."""
        while rows := list(islice(self, size)):
            yield Block.of_rows(rows)


class _TextRows(Rows):
    def __init__(self, lines: Iterator[str], delimiter: str) -> None:
        self._lines, self._delimiter, self._n_read = lines, delimiter, 0
        super().__init__(self._parsed(lines))

    def blocks(self, size: int) -> Iterator[Block]:
        while lines := list(islice(self._lines, size)):
            # Without quotes or runs of delimiting spaces, a line is a row, and no cell need be a Python object.
            if self._delimiter != " " and '"' not in "".join(lines):
                first, self._n_read = self._n_read + 1, self._n_read + len(lines)
                split = pc.split_pattern(pa.array(lines, pa.large_string()), self._delimiter)
                yield Block.of(first + np.arange(len(lines)), split)
            elif rows := list(islice(self._parsed(chain(lines, self._lines)), len(lines))):
                yield Block.of_rows(rows)

    def _parsed(self, lines: Iterable[str]) -> Iterator[Row]:
        padded_quote = re.compile(rf'(?<=") +(?={re.escape(self._delimiter)}|\r|\n|$)')
        lines = (padded_quote.sub("", line) if '" ' in line else line for line in lines)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        before = self._n_read
        try:
            for cells in reader:
                line, self._n_read = self._n_read + 1, before + reader.line_num
                if "".join(cells).strip():
                    yield line, cells
        except csv.Error as error:
            raise ValueError(
                f"In line {self._n_read + 1}, a quote is not closed or is misplaced ({error})."
            ) from None


def text_rows(path: Path, encoding: str | None, delimiter: str | None) -> tuple[Rows, str]:
    """The rows that are not empty, and the delimiter."""
    fits_in_memory(f"Reading {path}", _COPIES * path.stat().st_size)  # It may all be one line.
    lines = _lines(path, encoding or "utf-8-sig")
    sample = list(islice(lines, SAMPLE_ROWS))
    if sample and (declared := re.fullmatch(r"sep=(.)[\r\n]+", sample[0])):  # Excel's convention.
        delimiter, sample[0] = delimiter or declared[1], "\n"
    delimiter = _NAMED_DELIMITERS.get(delimiter, delimiter) if delimiter else _find_delimiter(sample)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"The delimiter must be one character, 'tab' or 'space', but is {delimiter!r}.")
    start = "".join(sample)
    cells_per_byte = (start.count(delimiter) + len(sample)) / max(len(start), 1)
    fits_in_memory(f"Reading {path}", int(path.stat().st_size * (_COPIES + _BYTES_PER_CELL * cells_per_byte)))
    return _TextRows(chain(sample, lines), delimiter), delimiter


def excel_rows(path: Path, sheet: str | None) -> Iterator[Row]:
    """The rows that are not empty, of the named sheet or of the only one that has any."""
    fits_in_memory(f"Reading {path}", _WORKBOOK_GROWTH * path.stat().st_size)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise ValueError(unknown("sheet", sheet, book.sheet_names))
            merged = path.suffix.lower() != ".ods"  # Calamine cannot tell which of its cells are merged.
            names = book.sheet_names if sheet is None else [sheet]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=merged) for name in names]
    except CalamineError as error:
        raise ValueError(f"It is not a readable workbook ({error}).") from None
    sheets = [each for each in sheets if each.height]
    if len(names := [each.name for each in sheets]) > 1:
        raise ValueError(f"It has the sheets {names}. Choose one, as with `sheet={names[0]!r}`.")
    for found in sheets:
        grid = found.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in found.merged_cell_ranges or () if merged else ():
            for values in grid[top + 1 : bottom + 1]:  # A cell merged down a column holds for all its rows.
                values[left : left + 1] = grid[top][left : left + 1]
        for line, values in enumerate(grid, 1):
            cells = [_shown(value) for value in values]
            if "".join(cells).strip():
                yield line, cells


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield from file
    except UnicodeError:
        raise ValueError(
            f"It is not {encoding.removesuffix('-sig').upper()} text. Save it as UTF-8, or name its encoding, "
            "such as `encoding='cp1252'` or `encoding='utf-16'`."
        ) from None
    except LookupError:
        raise ValueError(f"Unknown text encoding {encoding!r}.") from None


def _find_delimiter(sample: list[str]) -> str:
    """The one that splits the most rows into the same number of cells."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(row) for row in csv.reader(sample, delimiter=delimiter, skipinitialspace=True))
        return max((count for width, count in widths.items() if width > 1), default=0)

    try:
        scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    except csv.Error as error:
        raise ValueError(f"Its first lines are not a table ({error}).") from None
    # Decimal commas split every row but the header evenly, so a comma must do clearly better.
    scores[","] -= scores[","] // 10
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _shown(value: Any) -> str:
    """A cell as a spreadsheet would export it. Whole numbers are stored as floats, and dates as midnights."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)
