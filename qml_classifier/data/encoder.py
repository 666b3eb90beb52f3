"""From a raw table to the numbers that a model takes."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from qml_classifier._checks import choice, flag, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier.data.cells import SIGNS, as_list, find_column, match, without_missing
from qml_classifier.data.columns import CATEGORY, LEFT_OUT, NUMBER, Column, learn_column
from qml_classifier.data.variables import as_table


class TableEncoder(TransformerMixin, BaseEstimator):
    """Imputes and standardises numbers, one-hot codes categories, and leaves out what cannot generalise.

    Identifiers, free text, dates, and constant or empty columns are left out; `describe()` says which. A
    DataFrame's columns are matched by name, in any order and letter case, and extra ones are ignored. An
    array's are matched by position.

    Args:
        categorical: Columns to treat as categories, whatever they look like.
        numeric: Columns to treat as numbers, even if they look like identifiers.
        ignore: Columns to leave out.
        missing: Values that stand for no value, besides blanks, `NA`, `?` and the like.
        scale: Whether numbers get mean 0 and variance 1.
        max_categories: How many of a column's commonest values get an output. The others count as unseen.
        output: "numbers"; or "table" for a model that reads categories and missing values itself: a
            DataFrame of the kept columns, neither imputed nor scaled, with unseen categories missing.

    Attributes:
        columns_: A `Column` for each input column: a frozen dataclass of strings, numbers and tuples.
        target_: The name of `y`, if it was a named Series, or else None.
        n_features_in_: The number of input columns.
        feature_names_in_: Their names, if all are strings.
    """

    columns_: list[Column]

    def __init__(
        self,
        *,
        categorical: Sequence[Hashable] = (),
        numeric: Sequence[Hashable] = (),
        ignore: Sequence[Hashable] = (),
        missing: Sequence[Any] = (),
        scale: bool = True,
        max_categories: int = 32,
        output: str = "numbers",
    ) -> None:
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.missing = missing
        self.scale = scale
        self.max_categories = max_categories
        self.output = output

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column from the training rows. Of `y`, only the name is used."""
        choice("output", self.output, ("numbers", "table"))
        scale, limit = flag("scale", self.scale), whole("max_categories", self.max_categories, 2)
        table = _table(X)
        if len(table) == 1:
            raise ValueError("Training needs several rows, but got 1 sample.")
        kinds, signs = self._chosen_kinds(table), getattr(X, "attrs", {}).get(SIGNS, {})
        columns = [
            learn_column(
                self._cells(cells), kinds.get(name), signs.get(name, ""), scale=scale, max_categories=limit
            )
            for name, cells in table.items()
        ]
        if all(column.kind == LEFT_OUT for column in columns):
            reasons = "; ".join(f"{column.name!r}: {column.reason}" for column in columns[:5])
            raise ValueError(f"No column is left to learn from ({reasons}).")
        self.columns_, self.n_features_in_ = columns, len(columns)
        self.target_ = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else None
        if all(isinstance(name, str) for name in table):
            self.feature_names_in_ = table.columns.to_numpy(dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def transform(self, X: Any) -> Any:
        """Shape `(rows, len(get_feature_names_out()))`: float32 for a float32 array, and otherwise float64."""
        table = _table(X)
        matched = self._matched(table)
        if self.output == "table":
            return pd.DataFrame({each.name: _cleaned(each, cells) for each, cells in matched}, table.index)
        shape = len(table), len(self.get_feature_names_out())
        fits_in_memory(f"Encoding {shape[0]:,} rows as {shape[1]:,} features", 16 * shape[0] * shape[1])
        single = getattr(X, "dtype", None) == np.float32
        encoded, start = np.empty(shape, np.float32 if single else np.float64, order="F"), 0
        for column, cells in matched:
            block = column.encode(cells)
            encoded[:, start : (start := start + block.shape[1])] = block
        return np.ascontiguousarray(encoded)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The names of the output columns, such as `age` and `sex=male`."""
        if self.output == "table":
            return np.array([column.name for column in self.kept()], dtype=object)
        return np.array([name for column in self.kept() for name in column.outputs], dtype=object)

    def kept(self) -> list[Column]:
        """The columns that prediction needs."""
        check_is_fitted(self)
        return [column for column in self.columns_ if column.kind != LEFT_OUT]

    def missing_words(self) -> list[Any]:
        """`missing` as a list."""
        return as_list(self.missing)

    def describe(self) -> dict[Hashable, str]:
        """What happens to each input column, in words."""
        check_is_fitted(self)
        return {column.name: column.describe(encoded=self.output == "numbers") for column in self.columns_}

    def unseen(self, X: Any) -> dict[Hashable, pd.Series]:
        """The cells of `X` whose category training did not see, for each column that has any."""
        found = {
            column.name: cells[column.read(cells) < 0].dropna()
            for column, cells in self._matched(_table(X))
            if column.kind == CATEGORY and not column.n_rare
        }
        return {name: cells for name, cells in found.items() if len(cells)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _cells(self, cells: pd.Series) -> pd.Series:
        return without_missing(cells, self.missing_words())

    def _chosen_kinds(self, table: pd.DataFrame) -> dict[Hashable, str]:
        kinds: dict[Hashable, str] = {
            name: CATEGORY for name, dtype in table.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)
        }
        for kind, names in (CATEGORY, self.categorical), (NUMBER, self.numeric), (LEFT_OUT, self.ignore):
            kinds |= {find_column(name, table): kind for name in as_list(names)}
        return kinds

    def _matched(self, table: pd.DataFrame) -> Iterator[tuple[Column, pd.Series]]:
        """Each kept column with its cells in `table`."""
        kept, trained = self.kept(), [column.name for column in self.columns_]
        if _is_positional(table.columns) or _is_positional(trained):
            if table.shape[1] != len(trained):
                raise ValueError(
                    f"X has {table.shape[1]} features, but TableEncoder is expecting {len(trained)} "
                    "features as input."
                )
            table = table.set_axis(trained, axis=1)
        names = find_columns([column.name for column in kept], table, trained)
        return ((column, self._cells(table[name])) for column, name in zip(kept, names, strict=True))


def find_columns(needed: Sequence[Hashable], table: pd.DataFrame, trained: Sequence[Hashable]) -> list[Any]:
    """The table's own spellings of the `needed` ones among the `trained` columns."""
    spare = table.columns.difference(trained, sort=False)
    names = [name if name in table.columns else match(name, spare) for name in needed]
    if absent := [repr(name) for name, found in zip(needed, names, strict=True) if found is None]:
        listed = ", ".join(absent[:10]) + f" and {len(absent) - 10} more" * (len(absent) > 10)
        raise ValueError(f"The table lacks columns that the model was trained on: {listed}.")
    return names


def _table(X: Any) -> pd.DataFrame:
    table = as_table(X).copy(deep=False)
    table.attrs = {}  # pandas would copy them in each operation on each column.
    if any(dtype.kind == "c" for dtype in table.dtypes):
        raise ValueError("Complex data not supported. Give the real and imaginary parts a column each.")
    return table


def _cleaned(column: Column, cells: pd.Series) -> Any:
    values = column.read(cells)
    return values if column.kind == NUMBER else pd.Categorical.from_codes(values, column.levels)


def _is_positional(names: Any) -> bool:
    return list(names) == list(range(len(names)))
