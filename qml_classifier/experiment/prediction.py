"""A saved model applied to a user's table."""

import csv
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from qml_classifier._ties import most_probable
from qml_classifier.analysis.metrics import prediction_metrics
from qml_classifier.data.cells import SIGNS, find_column, locate, match, spelling
from qml_classifier.data.columns import IDENTIFIER, NUMBER
from qml_classifier.data.encoder import find_columns
from qml_classifier.data.labels import labelled, read_labels
from qml_classifier.data.layout import position_name
from qml_classifier.data.table import Sheet, named_errors
from qml_classifier.experiment.parts import parts
from qml_classifier.models.bayes_base import BayesClassifier

_CELLS_PER_BLOCK = 2**20


def predict_sheet(
    model: Any, sheet: Sheet, ids: Sequence[str] = (), missing: Sequence[str] = ()
) -> Iterator[pd.DataFrame]:
    """Blocks of rows, one for each of the sheet's: the `ids` as written, `prediction`, and each probability.

    Every cell is checked before this returns. Without `ids`, the columns that training found to be
    identifiers are passed through, or else the one called `id`.
    """
    classes = _classes(model)
    outputs = ["prediction", *(f"probability_{label}" for label in classes)]
    with named_errors(sheet.path):
        _name_by_position(model, sheet)
        names = [find_column(name, sheet.cells) for name in ids] or _identifiers(model, sheet.cells)
        if taken := set(names) & set(outputs):
            raise ValueError(f"The column {taken.pop()!r} has the name of an output. Rename it.")
        passed, X = sheet.cells[list(dict.fromkeys(names))], _features(model, sheet, missing, names)

    def block(rows: slice) -> pd.DataFrame:
        probabilities = model.predict_proba(X[rows])
        labels = classes[most_probable(probabilities)]
        return passed.iloc[rows].assign(**dict(zip(outputs, [labels, *probabilities.T], strict=True)))

    return map(block, _blocks(X))


def evaluate_sheet(
    model: Any, sheet: Sheet, target: str | None, relabel: Mapping[str, str], missing: Sequence[str] = ()
) -> dict[str, Any]:
    """The model's `prediction_metrics` on the rows that have a label. By default `target` is as in training."""
    classes, target = _classes(model), _target(model, target)
    if target is None:
        raise ValueError("This model does not record the name of its target. Give it with `target='COLUMN'`.")
    with named_errors(sheet.path):
        cells = sheet.cells.pop(find_column(target, sheet.cells))
        known = {spelling(label): label for label in classes.tolist()}
        labels = labelled(read_labels(cells, {text: text for text in known} | dict(relabel)), sheet.notes)
        found = {text: match(text, known) or text for text in labels.unique()}
        for text in found:
            if found[text] not in known and text not in relabel.values():
                raise ValueError(
                    f"{locate(labels, labels == text)}, which is not among the model's classes {[*known][:10]}. "
                    f"Rename it with `relabel={ {text: 'CLASS'} }`, or count it as a miss with "
                    f"`relabel={ {text: text} }`."
                )
        sheet.cells = sheet.cells.loc[labels.index]
        X = _features(model, sheet, missing)
    order = pd.Index(list(dict.fromkeys([*known, *found.values()])))
    predicted = np.concatenate([model.predict(X[rows]) for rows in _blocks(X)])
    codes = order.get_indexer(labels.map(found)), pd.Index(classes).get_indexer(predicted)
    metrics = prediction_metrics(*codes, np.arange(len(order)))
    return metrics | {"labels": [known.get(text, text) for text in order]}


def sheet_rows(
    model: Any,
    sheet: Sheet,
    with_labels: bool,
    target: str | None,
    relabel: Mapping[str, str],
    missing: Sequence[str],
) -> tuple[Any, Any]:
    """The model's input, and its labels if they are wanted and there. Rows without one are then left out."""
    with named_errors(sheet.path):
        _name_by_position(model, sheet)
        trained, labels = _target(model, None), None
        column = (
            find_column(target, sheet.cells) if target else trained and match(trained, sheet.cells.columns)
        )
        if column is not None:
            cells = sheet.cells.pop(column)
            if with_labels:
                labels = labelled(read_labels(cells, dict(relabel)), sheet.notes)
                sheet.cells = sheet.cells.loc[labels.index]
                known = [spelling(label) for label in _classes(model).tolist()]
                if not target and (new := [text for text in labels.unique() if match(text, known) is None]):
                    place = locate(labels, labels == new[0])
                    sheet.notes.append(
                        f"{place}, which the model does not know. It counts as a further class."
                    )
        return _features(model, sheet, missing), labels


def sheet_row(model: Any, sheet: Sheet, row: int | None, missing: Sequence[str] = ()) -> Any:
    """The model's input for one row, counted from 1. A sheet of one row needs no `row`."""
    n_rows = len(sheet.cells)
    if (row is None and n_rows > 1) or (row or 1) > n_rows:
        raise ValueError(f"{sheet.path.name} has {n_rows:,} rows. Choose one with --row, from 1 to {n_rows}.")
    # The other rows are read too, because they tell which mark is the decimal one.
    return sheet_rows(model, sheet, False, None, {}, missing)[0][(row or 1) - 1 : row]


def typed_sheet(model: Any, text: str, decimal: str | None = None) -> Sheet:
    """One line of CSV as a sheet. It holds `name=value` pairs, or the model's columns in order."""
    cells = [cell.strip() for cell in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])]
    encoder = parts(model)[0]
    names = list(getattr(model, "feature_names_in_", map(position_name, range(model.n_features_in_))))
    needed = (
        [column.name for column in encoder.kept()]
        if encoder and hasattr(model, "feature_names_in_")
        else names
    )
    if cells and all("=" in cell for cell in cells) and hasattr(model, "feature_names_in_"):
        pairs, known = [cell.split("=", 1) for cell in cells], pd.DataFrame(columns=names)
        columns = [find_column(name.strip(), known) for name, _ in pairs]
        cells = [value.strip() for _, value in pairs]
        if len(set(columns)) < len(columns):
            raise ValueError("--values names a column twice.")
    elif len(cells) in (len(names), len(needed)):
        columns = names if len(cells) == len(names) else needed
    else:
        listed = ", ".join(map(str, needed[:20])) + ", ..." * (len(needed) > 20)
        raise ValueError(f"--values has {len(cells)} values, but the model takes {len(needed)}: {listed}.")
    return Sheet(Path("--values"), pd.DataFrame([cells], [1], columns, dtype="str"), decimal or ".", None, [])


def _classes(model: Any) -> NDArray:
    if not hasattr(model, "classes_"):
        raise ValueError("This model was fitted without a target, so it predicts no label. Fit it with `y`.")
    return model.classes_


def _target(model: Any, given: str | None) -> str | None:
    encoder = parts(model)[0]
    return given or (encoder.target_ if encoder else None)


def _blocks(X: Any) -> Iterator[slice]:
    return gen_batches(len(X), max(_CELLS_PER_BLOCK // max(X.shape[1], 16), 1))


def _name_by_position(model: Any, sheet: Sheet) -> None:
    """A file without a header has the columns of training in their order, with or without the target."""
    given, trained = list(sheet.cells), list(getattr(model, "feature_names_in_", ()))
    if not trained or given != [position_name(position) for position in range(len(given))]:
        return
    if len(given) == len(trained):
        sheet.cells.columns = trained
    elif len(given) != len(trained) + 1 or not set(trained) <= set(given):
        raise ValueError(
            f"Without a header it needs the model's {len(trained)} columns, but has {len(given)}."
        )


def _identifiers(model: Any, cells: pd.DataFrame) -> list[Hashable]:
    encoder = parts(model)[0]
    names = [column.name for column in encoder.columns_ if column.reason == IDENTIFIER] if encoder else []
    return [found for name in names or ["id"] if (found := match(name, cells.columns)) is not None]


def _features(model: Any, sheet: Sheet, missing: Sequence[str], passed: Sequence[Hashable] = ()) -> Any:
    """The model's input. Only the columns that it uses are read, each as the kind that it was in training."""
    encoder, estimator = parts(model)
    if not hasattr(model, "feature_names_in_"):
        others = sheet.cells.columns.difference(passed, sort=False)
        if len(others) != model.n_features_in_:
            raise ValueError(
                f"The model takes {model.n_features_in_} unnamed features, but there are {len(others)} columns."
            )
        sheet.cells = sheet.cells[others]
        return sheet.values(missing=missing).to_numpy()
    trained = needed = numbers = list(model.feature_names_in_)
    text: list[Hashable] = []
    if encoder:
        needed, missing = [column.name for column in encoder.kept()], [*missing, *encoder.missing_words()]
        numbers = [column.name for column in encoder.kept() if column.kind == NUMBER]
        text = [name for name in needed if name not in numbers]
    elif isinstance(estimator, BayesClassifier):
        numbers = []
    sheet.cells = sheet.cells[find_columns(needed, sheet.cells, trained)].set_axis(needed, axis=1)
    X = sheet.values(text, missing, numbers)
    signs, X.attrs = X.attrs.get(SIGNS, {}), {}
    for column in encoder.kept() if encoder else ():
        if doubt := column.compare_sign(X[column.name], signs.get(column.name, "")):
            sheet.notes.append(doubt)
    for name, cells in encoder.unseen(X).items() if encoder else ():
        sheet.notes.append(
            f"Categories that training did not see, such as {cells.iloc[0]!r}, are in {len(cells):,} of "
            f"{len(X):,} rows of {name!r}. They count as a typical value."
        )
    return X
