"""MNIST, from OpenML or from local files. Rows are flattened images, as float32 in [0, 1]."""

import gzip
import os
import struct
import zlib
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, is_zipfile

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import fetch_openml

from qml_classifier._memory import fits_in_memory
from qml_classifier.data.dataset import Dataset

Part = tuple[NDArray, NDArray]  # Images and their labels.

_TRAINING_ROWS = 60_000  # OpenML's copy has the training images first, then the test images.
_NPZ_LAYOUTS = [
    ("x_train", "y_train", "x_test", "y_test"),
    ("x_train", "y_train"),
    ("x", "y"),
    ("images", "labels"),
]
_IDX_UNSIGNED_BYTES = b"\0\0\x08"
_DAMAGE = (BadZipFile, gzip.BadGzipFile, EOFError, struct.error, zlib.error)


def fetch_mnist() -> Dataset:
    """Download MNIST on first use, into `$XDG_CACHE_HOME/qml-classifier` or `~/.cache/qml-classifier`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qml-classifier" / "mnist.npz"
    if not cache.exists():
        cache.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache.parent) as scratch:
            try:
                X, y = fetch_openml(
                    "mnist_784", version=1, as_frame=False, return_X_y=True, data_home=scratch
                )
            except OSError as error:
                raise OSError(
                    f"Could not download MNIST from OpenML ({error}). To use a local .npz or IDX copy, "
                    "pass `path=...`, or `--set data.path=...` to qmlc."
                ) from error
            parts = [np.split(array.astype(np.uint8), [_TRAINING_ROWS]) for array in (X, y)]
            (x_train, x_test), (y_train, y_test) = parts
            draft = Path(scratch) / cache.name
            np.savez_compressed(draft, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
            draft.replace(cache)
    return read_mnist(cache)


def read_mnist(path: Path) -> Dataset:
    """Read an `.npz` file, or IDX files, gzipped or not, given their folder or one of them."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    try:
        parts = _read_npz(path) if path.suffix.lower() == ".npz" else _read_idx_parts(path)
        for images, labels in parts:
            if images.ndim < 2 or labels.size != len(images):
                raise ValueError(f"it has images of shape {images.shape}, but {labels.size} labels")
        X = np.concatenate([images.reshape(len(images), prod(images.shape[1:])) for images, _ in parts])
        y = np.concatenate([labels.ravel() for _, labels in parts]).astype(np.int64)
        X = X.astype(np.float32)
        if X.max() > 1:
            X /= 255
    except (ValueError, *_DAMAGE) as error:
        raise ValueError(f"Cannot read MNIST from {path}: {error}") from error
    return Dataset(X, y, np.arange(len(y)) >= len(parts[0][0]))


def _read_npz(path: Path) -> list[Part]:
    if not is_zipfile(path):
        raise ValueError("it is not an .npz archive, or is cut short.")
    with np.load(path) as archive:
        keys = {key.lower(): key for key in archive.files}
        for layout in _NPZ_LAYOUTS:
            if keys.keys() >= set(layout):
                arrays = [archive[keys[name]] for name in layout]
                return list(zip(arrays[::2], arrays[1::2], strict=True))
        raise ValueError(
            f"expected the arrays {', '.join(_NPZ_LAYOUTS[0])}, or X and y; found {archive.files}."
        )


def _read_idx_parts(path: Path) -> list[Part]:
    """The training pair, and the test pair if it lies beside it. Another named file's pair stands alone."""
    folder = path if path.is_dir() else path.parent
    # Names vary in their separators (`-idx3-`, `.idx3-`). Sorting puts an unzipped copy before its `.gz`.
    files = sorted(file for file in folder.iterdir() if file.is_file())
    stem = "train-" if path.is_dir() else path.name.lower().split("images")[0].split("labels")[0]

    def pair(prefix: str) -> Part | None:
        images, labels = (
            next((file for file in files if file.name.lower().startswith(prefix + kind)), None)
            for kind in ("images", "labels")
        )
        if images and not labels:
            raise ValueError(f"{images.name} has no {prefix}labels file beside it.")
        return (_read_idx(images), _read_idx(labels)) if images and labels else None

    first = pair(stem)
    if first is None:
        raise ValueError("expected an .npz file, or IDX files named like train-images-idx3-ubyte.gz.")
    test = (
        pair(stem.replace("train", "t10k")) or pair(stem.replace("train", "test"))
        if "train" in stem
        else None
    )
    return [first, test] if test else [first]


def _read_idx(path: Path) -> NDArray:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        magic, n_axes = struct.unpack("3sB", file.read(4))
        if magic != _IDX_UNSIGNED_BYTES:
            raise ValueError(f"{path.name} is not an IDX file of bytes. If it is gzipped, name it *.gz.")
        shape = struct.unpack(f">{n_axes}I", file.read(4 * n_axes))
        fits_in_memory(f"{path.name}, whose header gives the shape {shape},", prod(shape) * 4)
        values = np.frombuffer(file.read(prod(shape)), dtype=np.uint8)
    if len(values) < prod(shape):
        raise ValueError(f"{path.name} is cut short: it has {len(values):,} of {prod(shape):,} values.")
    return values.reshape(shape)
