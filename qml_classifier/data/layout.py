"""Finds the header among a file's rows, and gathers the rows below it into columns of text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, dropwhile, islice, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qml_classifier.data.cells import MISSING_WORDS, as_numbers, is_number, without_missing
from qml_classifier.data.files import SAMPLE_ROWS, Block, Row, Rows

_CELLS_PER_BLOCK = 2**16
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_MOST_SUMMARIES = 5


def gather(rows: Rows, header_row: int | None, notes: list[str]) -> pd.DataFrame:
    """Stripped text under the header's names, indexed by line. What was skipped is added to `notes`."""
    sample = list(islice(dropwhile(lambda row: row[0] < (header_row or 0), rows), SAMPLE_ROWS))
    if not sample:
        raise ValueError("It is empty" + (f" from line {header_row} on." if header_row else "."))
    header: list[str] = []
    if header_row != 0:
        start = 0 if header_row else _find_header(sample)
        (line, header), sample = sample[start], sample[start + 1 :]
        header = [" ".join(name.split()) for name in header]
        if not sample:
            raise ValueError("It has a header but no rows.")
        if header_row is None and _looks_like_data(header, sample):
            raise ValueError(
                f"Line {line} looks like data, not a header. With `header_row=0` the columns are named column1, "
                f"column2 and so on. If it is the header, give `header_row={line}`."
            )
        if start:
            notes.append(f"The header is in line {line}; the lines above it are skipped.")
    names = header or [""] * len(sample[0][1])
    rest = rows.blocks(max(_CELLS_PER_BLOCK // len(names), 256))
    table = _columns(chain([Block.of_rows(sample)], rest), names)
    if header and (repeats := _repeats_of_header(table, header)).any():
        notes.append(f"Skipped {repeats.sum():,} lines that repeat the header.")
        table = table[~repeats]
    table = _named(table, header)
    if n_summaries := _count_summaries(table):
        for line, cells in table.iloc[-n_summaries:].iterrows():
            notes.append(f"Line {line} ({_filled(cells.tolist())[0]}) sums up the rows, and is skipped.")
        table = table.iloc[:-n_summaries]
    return table


def position_name(position: int) -> str:
    """The name of a column that has none."""
    return f"column{position + 1}"


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _find_header(sample: list[Row]) -> int:
    """Pass over titles and notes: rows that fill at most half the width, or less than a row of words below."""
    rows = [_filled(cells) for _, cells in sample]
    usual = np.median([len(cells) for cells in rows[len(rows) // 2 :]])
    for start, (cells, below) in enumerate(pairwise(rows)):
        is_remark = len(cells) < len(below) and sample[start][1][0].strip() and not is_number(below).any()
        if len(cells) > usual / 2 and not is_remark and not cells[0].startswith("# "):
            return start
    return 0


def _looks_like_data(header: list[str], sample: list[Row]) -> bool:
    """Every column of numbers is headed by a number; or, without any, most names recur in their columns."""
    rows = [cells for _, cells in sample if [cell.strip() for cell in cells] != header]
    counted = [str(position) for position in range(len(header))]
    if not rows or (len(header) > 2 and header[:-1] == counted[:-1]):  # As pandas names an array's columns.
        return False
    over_numbers, recurs = [], []
    for name, column in list(zip(header, zip(*rows, strict=False), strict=False))[:SAMPLE_ROWS]:
        cells = [cell.strip() for cell in column if cell.strip() not in MISSING_WORDS]
        recurs.append(name in cells)
        if cells and name not in MISSING_WORDS and is_number(cells).mean() > 0.9:
            if not is_number([name]).all():
                return False
            over_numbers.append(name)
    return bool(is_number(over_numbers).all() if over_numbers else np.mean(recurs) > 0.5)


def _columns(blocks: Iterable[Block], header: list[str]) -> pd.DataFrame:
    """Without empty rows. A row may lack the cells past the last name, or have further empty ones."""
    width, batches = len(header), []
    named = max((position + 1 for position, name in enumerate(header) if name), default=width)
    for lines, widths, cells in blocks:
        ends, letters = widths.cumsum(), np.append(0, pc.binary_length(cells)).cumsum()
        is_filled = letters[ends] > letters[ends - widths]
        if not is_filled.any():
            continue
        lines, widths, starts, ends = (each[is_filled] for each in (lines, widths, ends - widths, ends))
        overflows = letters[ends] > letters[np.minimum(starts + width, ends)]
        if (is_ragged := (widths < named) | overflows).any():
            row = is_ragged.argmax()
            hint = " A cell with a delimiter in it needs quotes." * bool(overflows[row])
            raise ValueError(
                f"The table has {named} columns, but line {lines[row]} has {widths[row]}. Correct or remove it."
                f"{hint} If the header is elsewhere, give its line with `header_row='N'`."
            )
        places = starts + np.arange(width)[:, None]
        by_column = cells.take(pa.array(places.ravel(), mask=(places >= ends).ravel())).fill_null("")
        texts = [by_column.slice(start, len(lines)) for start in range(0, places.size, len(lines))]
        batches.append(pa.record_batch([pa.array(lines), *texts], ["line", *map(str, range(width))]))
    return pa.Table.from_batches(batches).to_pandas().set_index("line")


def _repeats_of_header(table: pd.DataFrame, header: list[str]) -> pd.Series:
    """As where exports were joined. Under a header of numbers, such a row may be data."""
    same = (table.iloc[:, 0] == header[0]) & (not is_number(header).all())
    same[same] = (table[same] == header).all(axis=1)
    return same


def _count_summaries(table: pd.DataFrame) -> int:
    """How many rows at the end are a spreadsheet's totals: a word such as "Total", and then only numbers."""
    count = 0
    for _, row in table.iloc[1:].tail(_MOST_SUMMARIES)[::-1].iterrows():
        filled = row[~row.isin(["", "-"])]
        if filled.empty or not _SUMMARY.fullmatch(filled.iloc[0]) or not is_number(filled[1:].tolist()).all():
            break
        if (table[filled.index[0]] == filled.iloc[0]).sum() > 1:  # It is a category.
            break
        count += 1
    if not count:
        return 0
    # A company may be called Total. Its row has no gap where all others have a value, and adds nothing up.
    rows, first = table.iloc[:-count], table.iloc[-count]
    has_gap = rows.loc[:, first.isin(["", "-"])].ne("").all().any()
    return count * bool(
        has_gap or any(_adds_up(rows[name], first[name]) for name in table.columns[:SAMPLE_ROWS])
    )


def _adds_up(cells: pd.Series, total: str) -> bool:
    with suppress(ValueError):
        numbers = as_numbers(without_missing(pd.concat([cells, pd.Series([total])])), required=True)
        *parts, whole = np.asarray(numbers)
        return bool(np.count_nonzero(parts) > 1 and np.isclose(np.nansum(parts), whole, rtol=1e-3))
    return False


def _named(table: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Columns with neither a name nor a value come from trailing separators and margins, and are dropped."""
    header = header or [""] * table.shape[1]
    used = [position for position, name in enumerate(header) if name or table.iloc[:, position].ne("").any()]
    if not any(header):
        used = list(range(used[-1] + 1))
    names = pd.Index([header[position] or position_name(position) for position in used])
    if names.has_duplicates:
        raise ValueError(
            f"It has two columns named {names[names.duplicated()][0]!r}. Rename one, or if the file has no "
            "header, give `header_row=0`."
        )
    return table.iloc[:, used].set_axis(names, axis=1)
