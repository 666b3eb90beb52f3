"""Text for people to read, in which users' labels and column names stay mere text."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_FORMULA = r"\s*[=+@-]|[\t\r]"
_SIGNED_NUMBER = r"[+-](\d*[.,]?\d+([eE][+-]?\d+)?)?"


def counted(count: int, noun: str) -> str:
    """As in "1 qubit" and "1,024 qubits"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(value: object, limit: int | None = None) -> str:
    """Control characters, which a terminal would obey, as escapes; cut in the middle to `limit` characters."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value))
    if limit is None or len(text) <= limit:
        return text
    return f"{text[: limit - limit // 3 - 1]}…{text[-(limit // 3) :]}"


def inert(text: "pd.Series", *, on_terminal: bool = False) -> "pd.Series":
    """Cells for a CSV file. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    # Unquoted, a carriage return would start a row, and in some locales a semicolon or tab a cell.
    text = text.str.replace(r"\r\n?", "\n", regex=True).str.replace(r"([;\t] *)([=+@])", r"\1'\2", regex=True)
    if on_terminal:
        text = text.map(printable, na_action="ignore")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER), "'" + text)
