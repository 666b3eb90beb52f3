"""The target column of a user's table as class labels."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from qml_classifier.data.cells import as_text, categories, is_number, locate, spelling, without_missing

MAX_CLASSES = 100
_MAX_MEASURED_LEVELS = 20
_SYNONYMS = dict.fromkeys(("yes", "y", "true", "t", "1"), "yes") | dict.fromkeys(
    ("no", "n", "false", "f", "0"), "no"
)


def read_labels(cells: pd.Series, relabel: Mapping[str, str]) -> pd.Series:
    """Text in one spelling for each label, with NaN for none. `relabel` renames labels; "" stands for none."""
    written = as_text(cells)
    renamed = written.map(
        {text: relabel.get(text, relabel.get(spelling(text))) for text in written.dropna().unique()}
    )
    is_renamed = renamed.notna()
    labels = categories(without_missing(written).mask(is_renamed))
    return labels.mask(is_renamed, renamed.astype("str")).replace("", None)


def training_labels(
    cells: pd.Series, relabel: Mapping[str, str], notes: list[str], *, are_codes: bool
) -> pd.Series:
    """The labels of the rows that have one, as integers if all are. Anything but classes is refused.

    With `are_codes` the user vouches that numbers stand for classes, and are no measurement.
    """
    labels = labelled(read_labels(cells, relabel), notes)
    counts = labels.value_counts()
    _check_is_classes(counts, cells.name, are_codes)
    _check_spellings(counts.drop(list(relabel.values()), errors="ignore").index, counts, cells.name)
    if counts.iloc[-1] == 1:
        lone = counts.index[-1]
        raise ValueError(
            f"{locate(labels, labels == lone)}, the only row with that label. Rename it, as with "
            f"`relabel={ {lone: counts.index[0]} }`, or leave it out with `relabel={ {lone: ''} }`."
        )
    written = as_text(cells[labels.index]).drop_duplicates()
    for text, label in sorted(zip(written, labels[written.index], strict=True)):
        if text != label and spelling(text) != label:
            notes.append(f"The label {text!r} is read as {label!r}.")
    return labels.astype("int64") if counts.index.str.fullmatch(r"0|-?[1-9]\d{0,17}").all() else labels


def labelled(labels: pd.Series, notes: list[str]) -> pd.Series:
    """Without the rows that have no label, which are counted in `notes`."""
    if (n_missing := int(labels.isna().sum())) == len(labels):
        raise ValueError(f"The target {labels.name!r} is empty.")
    if n_missing:
        notes.append(f"Left out for having no label: {n_missing:,} of {len(labels):,} rows.")
    return labels.dropna()


def _check_is_classes(counts: pd.Series, name: Any, are_codes: bool) -> None:
    n_classes, n_rows = len(counts), counts.sum()
    if n_classes == 1:
        raise ValueError(
            f"The target {name!r} has one class, {counts.index[0]!r}. Training needs two or more."
        )
    is_sparse = n_classes > n_rows / 2 and n_classes > 3
    if not are_codes and is_number(counts.index).mean() > 0.9:
        has_fractions = counts.index.str.contains("[.,]").any()
        if is_sparse or n_classes > _MAX_MEASURED_LEVELS // (2 if has_fractions else 1):
            raise ValueError(
                f"The target {name!r} looks continuous: {n_classes:,} different numbers in {n_rows:,} rows. "
                f"Group them into classes first, or if they are classes, give `categorical={[name]}`."
            )
    if is_sparse or n_classes > MAX_CLASSES:
        raise ValueError(
            f"The target {name!r} has {n_classes:,} different values in {n_rows:,} rows. A classifier needs "
            f"at most {MAX_CLASSES} classes, each with several rows."
        )


def _check_spellings(unsettled: pd.Index, counts: pd.Series, name: Any) -> None:
    """Refuse labels that may or may not be one class, such as "M" and "m", or "Y" and "yes"."""
    stems = {label: re.sub(r"(?<=[^\W\d])[ _-]+(?=\w)", "", label).casefold() for label in counts.index}
    if set(stems.values()) <= set(_SYNONYMS) and len(stems) > 2:
        stems = {label: _SYNONYMS[stem] for label, stem in stems.items()}
    commonest: dict[str, str] = {}
    for label, stem in stems.items():
        usual = commonest.setdefault(stem, label)
        if usual != label and label in unsettled:
            raise ValueError(
                f"The target {name!r} has both {usual!r} and {label!r}. If they are one class, give "
                f"`relabel={ {label: usual} }`, and if not, `relabel={ {label: label} }`."
            )
