"""Writing a file so that it is whole or absent, whenever the process dies."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH_FILES = ".????????????????.tmp"
"""The glob of what `replacing` leaves behind if the process is killed inside it."""


def require_new(path: Path) -> None:
    """Refuse a name that is taken, also by a link to nowhere, which writing would follow."""
    if os.path.lexists(path):
        raise FileExistsError(f"{path} already exists. Remove it, or choose another path.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the system's errors name `path`, where they name a scratch file or, as for a full disk, none."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename and not Path(error.filename).match(SCRATCH_FILES)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a scratch path that is flushed to disk and becomes `path` in one step, unless the block fails."""
    path = path.resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}, because the folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file, so it cannot be replaced.")
    scratch = path.with_name(f".{secrets.token_hex(8)}.tmp")
    with writing(path):
        try:
            scratch.touch(path.stat().st_mode & 0o777 | 0o600 if path.exists() else 0o666, exist_ok=False)
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            os.replace(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace the file with UTF-8 text, in one step."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
