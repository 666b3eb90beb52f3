"""The labels of a sweep's data sets and models, which name them in results, overrides and files."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from qml_classifier._checks import choice
from qml_classifier._text import printable
from qml_classifier.experiment.source import apply_overrides

_MAX_LABEL_BYTES = 200
_NOT_IN_FILE_NAMES = re.compile(r'^\.|[/\\:*?"<>|]')
_OWN_KEYS = {"data": {"name", "path", "target"}, "models": {"name"}}
"""A mapping with one of these is a single section, and not a mapping from labels."""


def _file_name(text: str) -> str:
    if not 0 < len(text.encode()) <= _MAX_LABEL_BYTES or as_label(text) != text:
        raise ValueError(f"{text!r} cannot be the name of a file or folder.")
    return text


Label = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_file_name)]


def with_labels(settings: dict[str, Any]) -> dict[str, Any]:
    """A copy whose `data` and `models` are mappings from labels."""
    return _unshared(settings | {key: labelled(key, settings[key]) for key in _OWN_KEYS if key in settings})


def overridden(settings: dict[str, Any], override: str) -> dict[str, Any]:
    """Apply one override to settings that have their labels. A misspelt label would add a section."""
    key, *path = override.partition("=")[0].strip().split(".")
    if key in _OWN_KEYS and path and (len(path) > 1 or path[0] in _OWN_KEYS[key]):
        choice(f"label in `{key}`", path[0], settings.get(key, ()))
    return with_labels(apply_overrides(settings, [override]))


def labelled(key: str, sections: Any) -> dict[Any, Any]:
    """One section, a list of them, or a mapping from labels, as the last of these."""
    own_keys = _OWN_KEYS[key]
    if not sections:
        raise ValueError(f"`{key}` is empty.")
    if isinstance(sections, dict) and not own_keys & {*sections}:
        return {str(label): _named(label, section, own_keys) for label, section in sections.items()}
    listed = sections if isinstance(sections, list) else [sections]
    labels = [_label_of(key, section) for section in listed]
    refuse_repeats(f"entry of `{key}`", labels, f" Label each, as in `{key}: {{first: ..., second: ...}}`.")
    return dict(zip(labels, listed, strict=True))


def _named(label: Any, section: Any, own_keys: set[str]) -> Any:
    """A section that does not say what it is, is what its label says."""
    section = {} if section is None else section
    return (
        {"name": label, **section} if isinstance(section, dict) and own_keys.isdisjoint(section) else section
    )


def _label_of(key: str, section: Any) -> str:
    if isinstance(section, dict):
        name = section.get("name") or Path(str(section.get("path") or "")).stem
    else:
        name = section if isinstance(section, str) else None
    if not name:
        needs = "a `name` or a `path`" if key == "data" else "a `name`"
        raise ValueError(f"Each entry of `{key}` needs {needs}, but one is {section!r}.")
    return as_label(str(name))


def as_label(text: str) -> str:
    return _NOT_IN_FILE_NAMES.sub("_", printable(text))


def _unshared(value: Any, depth: int = 4) -> Any:
    """YAML's aliases share their mappings, so an override of one model would reach the others."""
    if not isinstance(value, dict) or not depth:
        return value
    return {key: _unshared(item, depth - 1) for key, item in value.items()}


def refuse_repeats(what: str, values: Iterable[Any], hint: str = "") -> None:
    seen = set()
    for value in values:
        if (folded := str(value).casefold()) in seen:  # Labels name files, whose letter case may not count.
            raise ValueError(f"The {what} {value!r} appears twice.{hint}")
        seen.add(folded)
