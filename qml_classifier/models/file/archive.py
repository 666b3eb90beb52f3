"""The container of a model file: an uncompressed ZIP archive of one JSON document and raw arrays."""

import json
import zipfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

FORMAT, VERSION = "qml-classifier model", 1
_DOCUMENT = "model.json"
_NAME_OFFSET = 30  # Where a ZIP file has the name of its first member.
_PICKLE = b"\x80"


class ModelFileError(ValueError):
    """A model cannot be saved, or a file cannot be loaded."""


def write_archive(path: Path, model: Any, members: Mapping[str, bytes]) -> None:
    """Write the JSON value `model` and its arrays. The same contents give the same bytes."""
    header = {"format": FORMAT, "version": VERSION, "written_by": version("qml-classifier")}
    document = json.dumps(header | {"model": model}, indent=1, allow_nan=False)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in {_DOCUMENT: document.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)


def read_archive(path: Path) -> tuple[Any, dict[str, bytes]]:
    """What `write_archive` was given. It takes no more memory for the members than the file has bytes."""
    foreign = f"{path} is not a qml-classifier model file."
    with path.open("rb") as file:
        start = file.read(_NAME_OFFSET + len(_DOCUMENT))
        if not start:
            raise ModelFileError(f"{path} is empty. Copy or save it again.")
        if start.startswith(_PICKLE):
            raise ModelFileError(f"{foreign} It looks like a pickle, which is never loaded: it can run code.")
        if not b"PK\x03\x04".startswith(start[:4]):
            raise ModelFileError(foreign)
        try:
            with zipfile.ZipFile(file) as archive:
                if _DOCUMENT not in archive.namelist():
                    raise ModelFileError(foreign)
                entries = archive.infolist()
                if any(entry.compress_type != zipfile.ZIP_STORED or entry.flag_bits & 1 for entry in entries):
                    raise ModelFileError(f"{foreign} Its contents are compressed or encrypted.")
                if sum(max(entry.file_size, entry.compress_size) for entry in entries) > path.stat().st_size:
                    raise zipfile.BadZipFile("its contents claim to be larger than it is")
                members = {entry.filename: archive.read(entry) for entry in entries}
            document = json.loads(members.pop(_DOCUMENT))
        except ModelFileError:
            raise
        except (
            zipfile.BadZipFile,
            EOFError,
            OSError,
            NotImplementedError,
            RecursionError,
            ValueError,
        ) as error:
            raise ModelFileError(
                f"{path} is truncated or damaged ({error}). Copy or save it again."
            ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(foreign)
    found = document.get("version")
    if type(found) is not int or found < 1 or (found <= VERSION and "model" not in document):
        raise ModelFileError(f"{path} is damaged: it lacks a valid `version` or a `model`.")
    if found > VERSION:
        raise ModelFileError(
            f"{path} has format version {found}, but this qml-classifier reads versions up to {VERSION}. "
            "Upgrade qml-classifier."
        )
    return document["model"], members
