"""The columns of a raw table as random variables: categories or numbers, either of which may be missing."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types
from sklearn.utils import check_array

from qml_classifier._checks import unknown

MISSING = -1
"""The code of a value that is missing, or that training did not see."""
_MAX_CODES = 20
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_CATEGORIES = ("string", "bytes", "boolean", "categorical", "interval")


@dataclass(frozen=True)
class Variable:
    """A column that takes one of `levels`, or else a number. `cuts` divide a number into bins."""

    name: Hashable
    levels: tuple[Any, ...] | None = None
    cuts: tuple[float, ...] | None = None

    @property
    def index(self) -> pd.Index:
        """The levels or bins, in the order of their codes."""
        if self.cuts is not None:
            return pd.IntervalIndex.from_breaks([-np.inf, *self.cuts, np.inf], name=self.name)
        return pd.Index(self.levels, name=self.name, tupleize_cols=False)

    def encode(self, column: pd.Series) -> NDArray:
        """Positions in `index`, with `MISSING`; or, for a number without bins, floats with NaN."""
        if self.levels is None:
            numbers = self._numbers(column)
            if self.cuts is None:
                return numbers
            return np.where(np.isnan(numbers), MISSING, np.searchsorted(self.cuts, numbers))
        codes, values = _factorize(column)
        if values and self.levels and _kinds(values).isdisjoint(_kinds(self.levels)):
            raise ValueError(
                f"The column {self.name!r} held values like {self.levels[0]!r} in training, but now holds "
                f"{values[0]!r}. Give it the same type."
            )
        position = {level: code for code, level in enumerate(self.levels)}
        return np.array([*(position.get(value, MISSING) for value in values), MISSING])[codes]

    def binned(self, column: pd.Series, weight: NDArray, n_bins: int) -> "Variable":
        """A number cut at its quantiles. Categories stay as they are."""
        if self.levels is not None:
            return self
        values = self._numbers(column)
        values, weight = values[~np.isnan(values)], weight[~np.isnan(values)]
        if not len(values):
            return Variable(self.name, ())
        cuts = np.quantile(values, np.arange(1, n_bins) / n_bins, weights=weight, method="inverted_cdf")
        below = values[values < values.max()]  # A cut at the maximum would leave the last bin empty.
        cuts = np.unique(np.minimum(cuts, below.max())) if len(below) else cuts[:0]
        return Variable(self.name, cuts=tuple(cuts.tolist()))

    def _numbers(self, column: pd.Series) -> NDArray:
        try:
            numbers: NDArray = column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The column {self.name!r} must hold numbers: {error}.") from None
        if np.isinf(numbers).any():
            raise ValueError(f"The column {self.name!r} has infinity in row {np.isinf(numbers).argmax()}.")
        return numbers


def as_table(X: Any) -> pd.DataFrame:
    """`X` as a DataFrame. The columns of an array are named by their positions."""
    if not isinstance(X, pd.DataFrame):
        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # NumPy would turn numbers beside text into text.
        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        return pd.DataFrame(X, copy=False)
    if X.empty:
        raise ValueError(f"The table needs at least one row and one column, but has shape {X.shape}.")
    if X.columns.has_duplicates:
        raise ValueError(f"The table has two columns named {X.columns[X.columns.duplicated()][0]!r}.")
    return X


def find_variables(
    table: pd.DataFrame, weight: NDArray, categorical: Any = "auto", only: Sequence[Hashable] | None = None
) -> list[Variable]:
    """Decide which columns are categories, and collect their levels.

    Args:
        table: The training rows.
        weight: How many times each row counts.
        categorical: `"auto"`, `"all"`, a list of the numeric columns that are categories, or a mapping from
            some columns to True or False. Text, booleans and pandas categoricals are categories. Under
            `"auto"`, so is a column of at most 20 distinct whole numbers, if they lie from 0 to 20 or occur
            twice on average.
        only: The columns to describe, if not all.
    """
    chosen = _choices(categorical, table.columns)
    return [_variable(table[name], weight, chosen.get(name)) for name in (table if only is None else only)]


def _choices(categorical: Any, names: pd.Index) -> Mapping[Hashable, bool]:
    if isinstance(categorical, str) and categorical in ("auto", "all"):
        return dict.fromkeys(names, True) if categorical == "all" else {}
    if isinstance(categorical, str) or not isinstance(categorical, Iterable):
        raise ValueError(
            '`categorical` must be "auto", "all", a list of columns, or a mapping from columns to true or '
            f"false, but is {categorical!r}."
        )
    given = dict(categorical) if isinstance(categorical, Mapping) else dict.fromkeys(categorical, True)
    for name, answer in given.items():
        if isinstance(name, bool | np.bool_) or name not in names:
            raise ValueError(f"In `categorical`: {unknown('column', name, map(str, names))}")
        if answer not in (True, False):
            raise ValueError(f"`categorical` must give true or false for {name!r}, but gives {answer!r}.")
    return given if isinstance(categorical, Mapping) else dict.fromkeys(names, False) | given


def _variable(column: pd.Series, weight: NDArray, is_category: bool | None) -> Variable:
    kind = types.infer_dtype(column.dropna() if column.dtype == object else column)
    if kind in _NUMBERS and not is_category:
        numbers = Variable(column.name).encode(column)
        seen = ~np.isnan(numbers)
        if is_category is not None or not _look_like_codes(numbers[seen], weight[seen].sum()):
            return Variable(column.name)
    levels = _factorize(column)[1]
    if not is_category and kind not in (*_NUMBERS, *_CATEGORIES):
        words = [level for level in levels if isinstance(level, str)]
        found = f"both numbers and text, such as {words[0]!r}" if words else f"{kind} values"
        raise ValueError(
            f"The column {column.name!r} holds {found}. "
            "Make it numeric, drop it, or name it in `categorical`."
        )
    return Variable(column.name, tuple(sorted(levels, key=_sort_key)))


def _look_like_codes(numbers: NDArray, n_rows: float) -> bool:
    if (numbers != np.round(numbers)).any():
        return False
    values = pd.unique(numbers)
    are_small = ((values >= 0) & (values <= _MAX_CODES)).all()
    return len(values) <= _MAX_CODES and bool(are_small or 2 * len(values) <= n_rows)


def _factorize(column: pd.Series) -> tuple[NDArray, list[Any]]:
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"In the column {column.name!r}, each argument must be a string or a number ({error})."
        ) from None
    return codes, [value.item() if isinstance(value, np.generic) else value for value in values]


def _kinds(values: Sequence[Any]) -> set[bool]:
    return {isinstance(value, str) for value in values}


def _sort_key(level: Any) -> tuple[bool, Any]:
    return (False, level) if isinstance(level, Real) else (True, str(level))
