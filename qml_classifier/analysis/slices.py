"""A plane through the space of features, on which a decision boundary can be drawn."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qml_classifier.data.cells import find_column, is_numeric
from qml_classifier.data.variables import as_table

_STEPS = 80
_MAX_POINTS = 1000
_MAX_RANKED_ROWS = 10_000
_ANCHORS = 12
_PROBES = 200
_MARGIN = 0.04
_MIN_VALUES = 10


class Plane(NamedTuple):
    """Two `features`, some rows' `points` on them and `labels`, and the classes `predicted` on a grid.

    The grid's rows go upwards, and its `extent` is left, right, bottom, top.
    """

    features: list[Hashable]
    points: NDArray
    labels: NDArray
    extent: tuple[float, float, float, float]
    predicted: NDArray


def telling_features(X: Any, y: Any) -> list[Hashable]:
    """The numeric columns, by the share of their variance that lies between classes. Few-valued ones come last."""
    some = np.sort(_some_rows(len(y), _MAX_RANKED_ROWS))
    numbers = as_table(X).select_dtypes("number").iloc[some].astype(float)
    distinct = numbers.nunique()
    numbers = numbers.loc[:, distinct > 1]
    between = numbers.groupby(np.asarray(y)[some]).transform("mean").var() / numbers.var()
    return sorted(numbers, key=lambda name: (distinct[name] < _MIN_VALUES, -between[name]))


def plane(model: Any, X: Any, y: Any, features: Sequence[Hashable] | None = None) -> Plane:
    """Other features are typical or as in one row, whichever keeps most classes and predictions."""
    table = as_table(X)
    if features is None:
        features = sorted(telling_features(table, y)[:2], key=table.columns.get_loc)
    names = [find_column(name, table) for name in features]
    if len(set(names)) != 2 or len(names) != 2 or not all(is_numeric(table[name]) for name in names):
        raise ValueError(f"A decision boundary needs two numeric features, but got {names}.")
    shown = _some_rows(len(table), _MAX_POINTS)
    rows = table.iloc[shown]
    points = rows[names].to_numpy(float, na_value=np.nan)

    def predict(rows: pd.DataFrame) -> NDArray:
        return model.predict(rows if isinstance(X, pd.DataFrame) else rows.to_numpy())

    def on_plane(anchors: list[dict[Hashable, Any]], places: NDArray) -> NDArray:
        """Shape `(anchors, places)`."""
        moved = pd.DataFrame(anchors).iloc[np.arange(len(anchors)).repeat(len(places))]
        for name, values in zip(names, places.T, strict=True):
            moved[name] = np.tile(values, len(anchors))
        return predict(moved.reset_index(drop=True)).reshape(len(anchors), -1)

    anchor = {name: _typical(column) for name, column in rows.items()}
    if table.shape[1] > 2:
        anchors, own = [anchor, *rows[:_ANCHORS].to_dict("records")], predict(rows[:_PROBES])
        tried = on_plane(anchors, points[:_PROBES])
        merits = [(len(set(labels[labels == own])), np.sum(labels == own)) for labels in tried]
        anchor = anchors[merits.index(max(merits))]
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = _MARGIN * np.where(high > low, high - low, 1)
    across, up = np.linspace(low - margin, high + margin, _STEPS).T
    predicted = on_plane([anchor], np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
    extent = across[0], across[-1], up[0], up[-1]
    return Plane(names, points, np.asarray(y)[shown], extent, predicted.reshape(_STEPS, _STEPS))


def _some_rows(n_rows: int, most: int) -> NDArray:
    return np.random.default_rng(0).permutation(n_rows)[:most]


def _typical(column: pd.Series) -> Any:
    known = column.dropna()
    if known.empty:
        return None
    return known.quantile(0.5, interpolation="lower") if is_numeric(known) else known.mode().iloc[0]
