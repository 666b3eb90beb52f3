"""What the cells of one column mean: missing, a number, or a category in one of its spellings."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api import types

from qml_classifier._checks import unknown

MISSING_WORDS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
"""`None`, `none` and `unknown` are not here: they are often categories."""
SIGNS = "signs"
"""The key in a table's `attrs` of the currency or percent sign that each column had before it became numbers."""
_UNITS = "$€£¥₹%"
_GROUPERS = {".": ", '’\u00a0\u202f", ",": ". '’\u00a0\u202f"}
_NUMBER = {
    mark: f"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}([{groupers}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    "([eE][+-]?[0-9]+)?"
    for mark, groupers in _GROUPERS.items()
}
_FIRST_CELLS = 100
_STRAY_SHARE = 0.05
_FEW_WORDS = 5
_MANY_NUMBERS = 10


def is_numeric(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def is_number(texts: Iterable[str]) -> pd.Series:
    """Whether each text is a number, with either decimal mark."""
    point, comma = _fits(_bare(as_text(pd.Series(texts, dtype="str"))))
    return point | comma


def as_text(column: pd.Series) -> pd.Series:
    return column.astype("str").str.strip()


def without_missing(column: pd.Series, missing: Iterable[Any] = ()) -> pd.Series:
    """Numbers as they are and anything else as stripped text, with NaN for `MISSING_WORDS` and `missing`."""
    words = [str(word).strip() for word in missing]
    if is_numeric(column):
        return column.mask(column.isin(pd.to_numeric(words, errors="coerce"))) if words else column
    text = as_text(column)
    return text.mask(text.isin([*MISSING_WORDS, *words]))


def decimal_marks(text: pd.Series) -> set[str]:
    """The decimal marks that a column of numbers proves: "1,5" proves a comma, but "1,500" proves nothing."""
    point, comma = _fits(_bare(text.dropna()))
    if (point | comma).mean() <= 0.5:
        return set()
    return {mark for mark, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def as_numbers(column: pd.Series, *, required: bool = False) -> pd.Series | None:
    """The numbers of `read_numbers`."""
    return read_numbers(column, required=required)[0]


def read_numbers(
    column: pd.Series, decimal: str | None = None, likely: str | None = ".", *, required: bool = False
) -> tuple[pd.Series | None, str]:
    """A column from `without_missing` as numbers, or None if it holds categories or text; and their `sign_of`.

    Args:
        column: Its index locates a bad cell in messages.
        decimal: The decimal mark, if it is known. Otherwise the column's own cells decide, or else `likely`.
        likely: The decimal mark of the rest of the file. With None, a cell such as "1,500" is refused.
        required: Refuse any word, not only a stray one among numbers.
    """
    if is_numeric(column):
        return column, ""
    digits = text = column.dropna()
    numbers, sign = _plain_numbers(text) if (decimal or likely) == "." else None, ""
    if numbers is None:
        digits = _digits(text, decimal, likely, required)
        if digits is None:
            return None, ""
        numbers, sign = _cast(digits, pa.float64()), sign_of(text)
    if len(text) == len(column) and _all_match(digits, r"[+-]?\d{1,18}"):
        numbers = _cast(digits.str.removeprefix("+"), pa.int64())
    if sign == "%":
        numbers = numbers / 100
    if len(text) < len(column):
        numbers, known = np.full(len(column), np.nan), numbers
        numbers[column.notna().to_numpy()] = known
    return pd.Series(numbers, index=column.index, name=column.name), sign


def _cast(digits: pd.Series, kind: pa.DataType) -> NDArray:
    return np.asarray(pa.array(digits).cast(kind))


def _plain_numbers(text: pd.Series) -> NDArray | None:
    """The cells if all are numbers as a program writes them, which takes far less time than `_digits`."""
    try:
        numbers = _cast(text, pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers if np.isfinite(numbers).all() else None  # Arrow also takes words such as "inf".


def _all_match(text: pd.Series, pattern: str) -> bool:
    """The first cells are tried first, since they mostly settle it."""
    return all(part.str.fullmatch(pattern).all() for part in (text.iloc[:_FIRST_CELLS], text))


def _digits(text: pd.Series, decimal: str | None, likely: str | None, required: bool) -> pd.Series | None:
    """The cells of `read_numbers` with a decimal point, and without signs and thousands separators."""
    bare = _bare(text)
    point, comma = _fits(bare)
    if not required and not _should_be_numbers(text, point | comma):
        return None
    if decimal is None and (point != comma).any():
        decimal = "." if point.sum() >= comma.sum() else ","
    decimal = decimal or likely
    if decimal is None and (unclear := point & bare.str.contains("[.,]")).any():
        raise ValueError(
            f"{locate(text, unclear)}, whose mark may set off decimals or thousands. "
            "Give `decimal='.'` or `decimal=','`."
        )
    decimal = decimal or "."
    if not (fits := comma if decimal == "," else point).all():
        word = text[~fits].iloc[0]
        otherwise = "" if required else f" If the column holds categories, give `categorical={[text.name]}`."
        raise ValueError(
            f"{locate(text, ~fits)}, which is not a number like the others. "
            f"Correct it, or if it means no value, give `missing={[word]}`.{otherwise}"
        )
    return bare.str.replace(f"[+{_GROUPERS[decimal]}]", "", regex=True).str.replace(",", ".")


def sign_of(column: pd.Series) -> str:
    """The currency or percent sign that most cells of a column from `without_missing` have, if any."""
    if is_numeric(column) or column.str.contains(f"[{_UNITS}]").sum() * 2 <= column.count():
        return ""
    return max(_UNITS, key=lambda sign: column.str.contains(sign, regex=False).sum())


def locate(column: pd.Series, where: Any) -> str:
    """The first cell `where`, as the start of a message."""
    cell = column[where].iloc[:1]
    place = f"{column.index.name if column.index.name == 'line' else 'row'} {cell.index[0]}"
    return f"In {place}, the column {column.name!r} has {str(cell.iloc[0])[:60]!r}"


def spelling(value: Any) -> str:
    """A category as text: the number 1 and the texts "1" and "1.0" are one category."""
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", text)


def folded(text: str) -> str:
    """What the spellings of a word share. In a code of one or two letters, such as "Aa", case matters."""
    text = unicodedata.normalize("NFKC", text).removesuffix(".")
    return text.casefold() if len(text) > 2 or text.casefold() == "no" else text


def categories(column: pd.Series) -> pd.Series:
    """Each cell in the commonest spelling of its word."""
    codes, values = pd.factorize(column)
    counts = pd.Series(np.bincount(codes[codes >= 0]), index=[spelling(value) for value in values])
    usual: dict[str, str] = {}
    for text in counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable").index:
        usual.setdefault(folded(text), text)
    words = pd.array([usual[folded(text)] for text in counts.index], dtype="str")
    return pd.Series(words.take(codes, allow_fill=True), index=column.index, name=column.name)


def match(name: Hashable, names: Iterable[Hashable]) -> Hashable | None:
    """`name` among `names`, or else the only one that differs just in letter case, spaces or underscores."""
    names = list(names)
    if name in names:
        return name
    alike = [other for other in names if _loose(other) == _loose(name)]
    return alike[0] if len(alike) == 1 else None


def find_column(name: Hashable, table: pd.DataFrame) -> Hashable:
    """The table's own spelling of a name that the user gave."""
    found = match(name, table.columns)
    if found is None:
        raise ValueError(unknown("column", name, map(str, table.columns[:200])))
    return found


def as_list(values: Any) -> list[Any]:
    """An option that takes several values, of which one may be given bare."""
    return [] if values is None else [values] if np.isscalar(values) else list(values)


def _loose(name: Hashable) -> str:
    return re.sub(r"[\s_]", "", spelling(name)).casefold()


def _bare(text: pd.Series) -> pd.Series:
    """Without the column's currency or percent sign. A cell that lacks a percent sign then reads as a word."""
    text = text.str.replace("−", "-")
    if not (unit := sign_of(text)):
        return text
    bare = text.str.replace(f"[ \u00a0]?[{unit}][ \u00a0]?", "", regex=True)
    return bare.mask(bare == text, "") if unit == "%" else bare


def _fits(bare: pd.Series) -> tuple[pd.Series, pd.Series]:
    return bare.str.fullmatch(_NUMBER["."]), bare.str.fullmatch(_NUMBER[","])


def _should_be_numbers(text: pd.Series, fits: pd.Series) -> bool:
    """Numbers, perhaps with stray words. Not so are ticket codes, or levels such as 0, 1, 2 and "3+"."""
    words = text[~fits]
    if len(words) >= len(text) / 2:
        return not len(text) or (words.nunique() == 1 and text.nunique() > _MANY_NUMBERS)
    if len(words) <= max(2, _STRAY_SHARE * len(text)):
        return True
    would_be_categories = len(words) < len(text) / 5 and text.nunique() <= len(text) / 2
    are_strays = words.nunique() <= _FEW_WORDS or would_be_categories
    return are_strays and text[fits].nunique() > _MANY_NUMBERS
