"""What training learns about one column of a table, and how that turns its cells into numbers."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qml_classifier.data.cells import as_numbers, categories, folded, is_numeric, locate, sign_of, spelling

NUMBER, CATEGORY, LEFT_OUT = "number", "category", "left out"
IDENTIFIER = "an identifier"
_FLAGGED_SHARE = 0.05
_ROWS_OF_A_COUNTER = 20
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(id[\W_]|(index|row|no|nr|#|unnamed: 0)\.?$))|[a-z]I[dD]$"
)
_WITH_UNIT = r"^[+-]?\d[\d.,]* ?([^\d\s.,]{1,8})$"
_DATE = r"(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})([ T].*)?"


@dataclass(frozen=True)
class Column:
    """One input column of a fitted `TableEncoder`.

    Attributes:
        name: Its name, or its position in an array.
        kind: "number", "category" or "left out".
        reason: Why it is left out.
        n_missing: The training rows without a value.
        flag_missing: Whether a further output is 1 where the value is missing.
        fill, mean, scale: A number becomes `(x - mean) / scale`, and a missing one counts as `fill`.
        levels: A category's values as text. Each has an output that is 0 or 1; two levels share one.
        shares: The share of the training rows at each level. A missing or unseen value is encoded as these.
        n_rare: The further values that training saw, which count as unseen.
        sign: The currency or percent sign of a number in training: "" for none, and None if it is not known.
    """

    name: Hashable
    kind: str
    reason: str = ""
    n_missing: int = 0
    flag_missing: bool = False
    fill: float = 0.0
    mean: float = 0.0
    scale: float = 1.0
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    n_rare: int = 0
    sign: str | None = None

    @property
    def outputs(self) -> list[str]:
        """The names of the numbers that it becomes."""
        names = [f"{self.name}={level}" for level in self.levels[self._first_level :]]
        flag = [f"{self.name} is missing"] * self.flag_missing
        return ([str(self.name)] if self.kind == NUMBER else names) + flag

    def describe(self, *, encoded: bool = True) -> str:
        """What happens to it, in words. If it is not `encoded`, missing values stay missing."""
        if self.kind == LEFT_OUT:
            return f"left out: {self.reason}"
        text = "number"
        if self.kind == CATEGORY:
            text = f"category: {', '.join(self.levels[:6])}"
            text += f" and {len(self.levels) - 6} more" * (len(self.levels) > 6)
            text += f"; {self.n_rare} rare values count as unseen" * bool(self.n_rare)
        if self.n_missing:
            text += f"; {self.n_missing:,} missing"
            text += f", filled with {self.fill:g}" * (encoded and self.kind == NUMBER)
        return text + " and flagged" * (encoded and self.flag_missing)

    def read(self, cells: pd.Series) -> NDArray:
        """Floats with NaN; or for a category, positions in `levels`, with -1 for missing and unseen."""
        if self.kind == NUMBER:
            return _floats(as_numbers(cells, required=True))
        position = {level.casefold(): code for code, level in enumerate(self.levels)}
        position |= {folded(level): code for code, level in enumerate(self.levels)}
        codes, values = pd.factorize(cells)
        found = (
            position.get(folded(text), position.get(text.casefold(), -1)) for text in map(spelling, values)
        )
        return np.array([*found, -1])[codes]

    def encode(self, cells: pd.Series) -> NDArray:
        """Shape `(rows, len(outputs))`."""
        values = self.read(cells)
        if self.kind == NUMBER:
            encoded = (np.where(np.isnan(values), self.fill, values)[:, None] - self.mean) / self.scale
        else:
            encoded = np.vstack([np.eye(len(self.levels)), self.shares])[values, self._first_level :]
        return np.column_stack([encoded, cells.isna()]) if self.flag_missing else encoded

    def compare_sign(self, numbers: pd.Series, sign: str) -> str | None:
        """Refuse `numbers` that were written with `sign` if they are in another unit. Any doubt is returned."""
        if self.sign in (None, sign) or not numbers.count():
            return None
        had, has = (repr(each) if each else "no sign" for each in (self.sign, sign))
        change = f"The column {self.name!r} has {has}, but in training it had {had}."
        if sign and self.sign:
            raise ValueError(f"{change} Convert it.")
        if "%" not in (sign, self.sign):
            return None
        # A plain 5 may stand for 5% or for 500%. The size of the training values tells which.
        usual, given = max(abs(self.fill), abs(self.mean)), numbers.abs().mean()
        if usual and given and (given < usual / 10 if sign else given > usual * 10):
            raise ValueError(
                f"{change} With 5% read as 0.05, its values are about {given:.3g}, and those of training "
                f"{usual:.3g}. Write it as in training."
            )
        return f"{change} 5% is taken to be 0.05."

    @property
    def _first_level(self) -> int:
        return int(len(self.levels) == 2 and not self.n_rare)


def learn_column(
    cells: pd.Series, kind: str | None, sign: str, *, scale: bool, max_categories: int
) -> Column:
    """Describe training cells from `without_missing`.

    `kind` is the user's choice, if they made one, and `sign` is one that reading has already taken off.
    """
    n_missing = int(cells.isna().sum())
    column = Column(cells.name, LEFT_OUT, n_missing=n_missing)
    if kind == LEFT_OUT or n_missing == len(cells):
        return replace(column, reason="as asked" if kind == LEFT_OUT else "empty")
    flag_missing = n_missing >= _FLAGGED_SHARE * len(cells)
    numbers = None if kind == CATEGORY else as_numbers(cells, required=kind == NUMBER)
    values = (categories(cells) if numbers is None else numbers).dropna()
    if values.nunique() == 1 and not flag_missing:
        return replace(column, reason="constant")
    if kind is None and numbers is None:
        _refuse_units(values)
    if kind is None and (reason := _why_useless(values)):
        return replace(column, reason=reason)
    column = replace(column, flag_missing=flag_missing)
    if numbers is None:
        counts = values.value_counts().sort_index()
        shares = counts.nlargest(max_categories).sort_index() / len(values)
        levels, n_rare = tuple(shares.index), len(counts) - len(shares)
        return replace(column, kind=CATEGORY, levels=levels, shares=tuple(shares.tolist()), n_rare=n_rare)
    known = _floats(values)
    size = float(np.abs(known).max()) or 1.0  # Keeps the variance from overflowing or vanishing.
    mean, spread = float(np.mean(known / size)) * size, float(np.std(known / size)) * size
    column = replace(column, kind=NUMBER, fill=float(np.median(known)), sign=sign or sign_of(cells))
    return replace(column, mean=mean, scale=spread or 1.0) if scale else column


def _floats(numbers: pd.Series) -> NDArray:
    values: NDArray = numbers.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"{locate(numbers, np.isinf(values))}. A number must be finite, not infinity.")
    return values


def _refuse_units(text: pd.Series) -> None:
    """Measurements such as "39.1 mm" are neither categories nor free text."""
    distinct = text.drop_duplicates()[:1000]
    units = distinct.str.extract(_WITH_UNIT, expand=False)
    if len(distinct) > 10 and units.notna().mean() > 0.8 and units.nunique() <= 3:
        raise ValueError(
            f"{locate(distinct, units.notna())}, a number with a unit. Remove the units, or if the column "
            f"holds categories, give `categorical={[text.name]}`."
        )


def _why_useless(values: pd.Series) -> str:
    """Why these values could only be learnt by heart, if so."""
    if is_numeric(values) and not isinstance(values.name, str):
        return ""
    n_rows, n_distinct = len(values), values.nunique()
    hardly_repeat = n_distinct > n_rows / 2 and (n_distinct >= 10 or n_distinct == n_rows > 4)
    if is_numeric(values):
        if not hardly_repeat or (_floats(values) % 1).any():
            return ""
        # Half of a row counter's values may be in the test rows.
        is_counter = n_distinct == n_rows >= _ROWS_OF_A_COUNTER and np.ptp(_floats(values)) < 2 * n_rows
        return IDENTIFIER if is_counter or _ID_NAME.search(values.name) else ""
    if n_distinct >= 10 and values.str.fullmatch(_DATE).all():
        return "dates"
    if not hardly_repeat:
        return ""
    if values.str.contains(" ").mean() > 0.5:
        return "free text"
    return IDENTIFIER if n_distinct > 0.95 * n_rows else "most of its values occur once"
