"""Reads a user's table."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from qml_classifier._checks import choice, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.data.cells import (
    SIGNS,
    as_list,
    decimal_marks,
    find_column,
    read_numbers,
    without_missing,
)
from qml_classifier.data.files import Rows, excel_rows, text_rows
from qml_classifier.data.layout import gather

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_ROWS_OF_EVIDENCE = 1000


@dataclass
class Sheet:
    """A file's cells, before it is decided which columns are numbers.

    Attributes:
        cells: Text as written, or Parquet's own types. The index is the line, or the row counted from 1.
        decimal: The decimal mark, if the user named it.
        delimiter: Of a text file.
        notes: What was skipped, in sentences.
    """

    path: Path
    cells: pd.DataFrame
    decimal: str | None
    delimiter: str | None
    notes: list[str]

    def values(
        self, text: Iterable[Hashable] = (), missing: Sequence[Any] = (), numbers: Iterable[Hashable] = ()
    ) -> pd.DataFrame:
        """NaN for missing cells, and numbers in each column that holds them, unless it is among `text`.

        A column among `numbers` may hold nothing else.
        """
        with named_errors(self.path):
            text, numbers = ({find_column(name, self.cells) for name in names} for names in (text, numbers))
            columns, signs = {}, {}
            for name, cells in self.cells.items():
                columns[name] = cells = without_missing(cells, missing)
                if name not in text:
                    parsed, sign = read_numbers(cells, self.decimal, self._likely, required=name in numbers)
                    columns[name] = cells if parsed is None else parsed
                    if sign:
                        signs[name] = sign
        table = pd.DataFrame(columns)
        table.attrs = {SIGNS: signs} if signs else {}
        return table

    @cached_property
    def _likely(self) -> str | None:
        """The decimal mark of the file as a whole, for columns whose own cells could have either."""
        sample = self.cells.iloc[:: len(self.cells) // _ROWS_OF_EVIDENCE + 1].select_dtypes("str")
        usually_point = self.delimiter in (",", None)
        telling = (
            cells for _, cells in sample.items() if not usually_point or "," in "".join(cells.dropna())
        )
        marks = {mark for cells in telling for mark in decimal_marks(without_missing(cells))}
        if usually_point:
            return None if "," in marks else "."
        return marks.pop() if len(marks) == 1 else None


def read_table(
    path: str | Path, *, text: Sequence[str] = (), missing: Sequence[Any] = (), **options: Any
) -> pd.DataFrame:
    """A CSV, TSV, Excel or Parquet file as a DataFrame of numbers and text, with NaN for missing cells.

    The delimiter, the decimal mark and the header's line are found from the file. What could be misread,
    such as a word among numbers, is refused with its line and the option that settles it.

    Args:
        path: Workbooks and Parquet are known by their extension. Any other file is read as delimited text.
        text: Columns to keep as text, such as codes with leading zeros.
        missing: Values that stand for no value, besides blanks, `NA`, `?` and the like.
        options: Those of `open_sheet`.
    """
    sheet = open_sheet(path, **options)
    try:
        return sheet.values(as_list(text), as_list(missing)).reset_index(drop=True)
    except ValueError as error:  # What the encoder calls `categorical` is `text` here.
        raise ValueError(str(error).replace("`categorical=", "`text=")) from None


def open_sheet(
    path: str | Path,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
) -> Sheet:
    """Read the cells of a file.

    Args:
        path: The file.
        encoding: Of a text file, if it is not UTF-8.
        delimiter: One character, "tab" or "space". By default a comma, semicolon, tab or bar, as the file has.
        decimal: "." or ",". The other one, spaces and apostrophes may set off thousands.
        header_row: The header's line, counted from 1; or 0 if there is none.
        sheet: The sheet of a workbook that has several.
    """
    path, notes = Path(path).expanduser(), list[str]()
    if not path.exists() or path.is_dir():
        raise FileNotFoundError(
            f"{path} is a folder, not a table." if path.is_dir() else f"There is no file {path}."
        )
    if decimal is not None:
        choice("decimal mark", decimal, (".", ","))
    if header_row is not None:
        whole("header_row", header_row, 0)
    with named_errors(path):
        if path.suffix.lower() in _PARQUET:
            return Sheet(path, _parquet(path), decimal, None, notes)
        if path.suffix.lower() in _WORKBOOKS:
            rows, delimiter = Rows(excel_rows(path, sheet)), None
        else:
            rows, delimiter = text_rows(path, encoding, delimiter)
        return Sheet(path, gather(rows, header_row, notes), decimal, delimiter, notes)


@contextmanager
def named_errors(path: Path) -> Iterator[None]:
    """Start the message of a `ValueError` with the file's name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name}: {str(error).removeprefix(f'{path.name}: ')}") from None


def _parquet(path: Path) -> pd.DataFrame:
    try:
        size = pq.read_metadata(path)
        fits_in_memory(f"Reading {path}", 16 * size.num_rows * size.num_columns)
        table = pd.read_parquet(path)
    except pa.ArrowException as error:
        raise ValueError(f"It is not a readable Parquet file ({error}).") from None
    if table.empty:
        raise ValueError("It has no rows.")
    table = table.reset_index(drop=table.index.names == [None]).rename(columns=lambda name: str(name).strip())
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
