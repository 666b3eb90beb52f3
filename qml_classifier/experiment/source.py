"""Finds a config, reads its YAML, and applies `key=value` overrides."""

import re
from collections.abc import Hashable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from qml_classifier._checks import unknown
from qml_classifier._shipped_files import shipped_folder

CONFIG = "config.yaml"
"""The config's name in the folder of a run or a sweep."""

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 2**23, 10**6, 32


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would keep the last, and what aliases would blow up."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._sizes: dict[int, int] = {}  # The values in each finished node, with aliases written out.
        self._depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _problem(f"the settings are nested more than {MAX_DEPTH} deep", mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            items = node.value if isinstance(node, yaml.CollectionNode) else []
            inside = chain.from_iterable(items) if isinstance(node, yaml.MappingNode) else items
            self._sizes[id(node)] = 1 + sum(self._sizes[id(each)] for each in inside)
        if id(node) not in self._sizes:
            raise _problem("an alias stands for something that holds it", mark)
        if self._sizes[id(node)] > MAX_VALUES:
            raise _problem(f"with its aliases written out, it has over {MAX_VALUES:,} values", mark)
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # PyYAML's, for `2024-13-45` or `!!bool 3`.
            text = f"{str(node.value)[:60]!r} is not a valid {node.tag.rpartition(':')[2]}"
            raise _problem(text, node.start_mark) from None

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, Hashable):
                if key.value in seen:
                    raise _problem(f"the key {key.value!r} appears twice", key.start_mark)
                seen.add(key.value)
        return node


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(None, None, text, mark)


class _Dumper(yaml.SafeDumper):
    """Writes what `_Loader` reads back unchanged."""


_Dumper.add_multi_representer(Path, lambda dumper, path: dumper.represent_str(str(path)))

# YAML 1.1, which PyYAML follows, reads `1e-3` as text.
for _dialect in _Loader, _Dumper:
    _dialect.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
    )


def to_yaml(settings: dict[str, Any]) -> str:
    return yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=False)


def shipped_experiments() -> dict[str, Path]:
    """The configs that come with the package, by name: inside a wheel, or beside a checkout."""
    return {path.stem: path for path in sorted(shipped_folder("experiments").glob("*.yaml"))}


def find_config(source: str | Path) -> Path:
    """A config file, the one in a run folder, or a shipped one by name."""
    path, shipped = Path(source).expanduser(), shipped_experiments()
    for candidate in (path, path / CONFIG):
        if candidate.exists() and not candidate.is_dir():
            return candidate
    name = str(source).lower().replace("-", "_")
    if name in shipped:
        return shipped[name]
    hint = "" if path.suffix or len(path.parts) > 1 else " " + unknown("experiment", str(source), shipped)
    raise FileNotFoundError(f"There is no config file {source}.{hint}")


def read_settings(path: Path, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """The file's settings with the overrides applied. A `data.path` in the file is relative to the file."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"{path} has {size:,} bytes, but a config may have {MAX_BYTES:,}. Is it a table?")
    try:
        settings = _parse(path.read_text(encoding="utf-8-sig"), str(path))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(settings, dict):
        raise ValueError(f"{path} must hold `key: value` settings, with at least a `data` section.")
    data = settings.get("data")
    if isinstance(data, dict) and isinstance(data.get("path"), str):
        data["path"] = path.parent / Path(data["path"]).expanduser()
    return apply_overrides(settings, overrides)


def apply_overrides(settings: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    for override in overrides:
        _apply(settings, override)
    return settings


def _parse(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise ValueError(f"{origin}{line}: {problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{origin}: {str(error).splitlines()[0]}. Save it as UTF-8 text.") from None


def _apply(settings: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    *parents, last = parts = key.strip().split(".")
    if not equals or not all(parts):
        raise ValueError(f"--set takes key=value, as in model.epochs=20, but got {override!r}.")
    for parent in parents:
        section = settings.get(parent) or {}
        if isinstance(section, str):  # The short form, as in `data: wine`.
            section = {"name": section}
        if not isinstance(section, dict):
            raise ValueError(f"--set {key}: `{parent}` has no keys inside it. Set it as a whole.")
        settings[parent] = section
        settings = section
    # A file name is taken as typed, even if it would mean something in YAML.
    settings[last] = text if last == "path" and text not in ("", "null") else _parse(text, f"--set {key}")
