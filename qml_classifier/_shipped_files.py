"""Finds the folders that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def shipped_folder(name: str) -> Path:
    """The folder `datasets` or `experiments`: inside a wheel, or beside a checkout."""
    folder = _PACKAGE / "_shipped" / name
    return folder if folder.is_dir() else _PACKAGE.parent / name
