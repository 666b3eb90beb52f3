"""The labelled rows that a config's `data` section stands for."""

import pandas as pd
from numpy.typing import NDArray

from qml_classifier.data.cells import find_column
from qml_classifier.data.dataset import Dataset
from qml_classifier.data.labels import training_labels
from qml_classifier.data.named import open_dataset
from qml_classifier.data.table import named_errors, open_sheet
from qml_classifier.experiment.data_config import NamedData, TableData

_LEAST_DISTINCT = 0.25


def load_rows(data: NamedData | TableData, notes: list[str]) -> Dataset:
    """What reading skipped or changed is added to `notes`."""
    if isinstance(data, NamedData):
        return open_dataset(data.name, data.path, data.classes)
    sheet = open_sheet(data.path, **data.reading())
    notes += sheet.notes
    with named_errors(sheet.path):
        target = find_column(data.target, sheet.cells)
        categorical = data.encoding_options()["categorical"]
        are_codes = categorical != data.categorical
        labels = training_labels(sheet.cells.pop(target), data.relabel, notes, are_codes=are_codes)
        if sheet.cells.columns.empty:
            raise ValueError(f"It has no column besides the target {target!r}.")
        if len(labels) < len(sheet.cells):
            sheet.cells = sheet.cells.loc[labels.index]
        X = sheet.values([*categorical, *data.ignore], data.missing, data.numeric)
    y = labels.to_numpy(None if pd.api.types.is_integer_dtype(labels) else str)
    rows = Dataset.undivided(X, y, str(target)).only(data.classes)
    return rows._replace(groups=_copies(rows, notes))


def _copies(rows: Dataset, notes: list[str]) -> NDArray | None:
    """Numbers that equal rows share, so that no model is tested on a copy of a training row."""
    groups, distinct = pd.factorize(pd.util.hash_pandas_object(rows.X.set_axis(rows.y)))
    if not (n_copies := len(groups) - len(distinct)):
        return None
    # With few possible rows they repeat by chance, as new rows will, and holding a kind out would mislead.
    are_common = (
        len(distinct) < _LEAST_DISTINCT * len(groups) or pd.Series(groups).groupby(rows.y).nunique().min() < 2
    )
    action = (
        "With so few distinct ones, they count as separate cases"
        if are_common
        else "Equal rows stay on one side of each split"
    )
    notes.append(f"{n_copies:,} of {len(groups):,} rows repeat an earlier one in every column. {action}.")
    return None if are_common else groups
