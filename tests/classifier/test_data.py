import gzip
import struct
from urllib.error import URLError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qml_classifier as qc
from qml_classifier.data import mnist
from qml_classifier.data.named import open_dataset

IMAGES = np.arange(6 * 4, dtype=np.uint8).reshape(6, 2, 2) * 10
LABELS = np.array([3, 5, 7, 3, 5, 3], dtype=np.uint8)


def write_idx(folder, suffix="", separator="-"):
    for prefix, rows in (("train", slice(4)), ("t10k", slice(4, None))):
        for kind, array in (("images", IMAGES[rows]), ("labels", LABELS[rows])):
            content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            path = folder / f"{prefix}-{kind}{separator}idx{array.ndim}-ubyte{suffix}"
            path.write_bytes(gzip.compress(content) if suffix else content)


def assert_is_the_sample(data, n_test=2):
    assert_allclose(data.X, IMAGES.reshape(6, 4) / 255, rtol=1e-6)
    assert_array_equal(data.y, LABELS)
    assert data.is_test.tolist() == [False] * (6 - n_test) + [True] * n_test


@pytest.mark.parametrize(
    ("name", "shape"), [("Half_Moons", (400, 2)), ("wine", (178, 13)), ("breast_cancer", (569, 30))]
)
def test_built_in_sets(name, shape):
    X, y = qc.load_dataset(name)
    assert (X.shape, y.shape) == (shape, shape[:1])


@pytest.mark.parametrize(("suffix", "separator"), [("", "-"), (".gz", "-"), ("", ".")])
def test_idx_by_folder_or_by_file(tmp_path, suffix, separator):
    write_idx(tmp_path, suffix, separator)
    for path in (tmp_path, *tmp_path.glob("train*")):
        assert_is_the_sample(open_dataset("mnist", path))
    assert qc.load_dataset("mnist", path=next(tmp_path.glob("t10k-images*")))[1].tolist() == [5, 3]


def test_npz_with_and_without_a_split(tmp_path):
    path = tmp_path / "digits.npz"
    np.savez(path, x_train=IMAGES[:4], y_train=LABELS[:4], x_test=IMAGES[4:], y_test=LABELS[4:])
    assert_is_the_sample(open_dataset("mnist", path))
    split = open_dataset("mnist", path, classes=[3, 5]).split()
    assert (split.y_train.tolist(), split.y_test.tolist()) == ([3, 5, 3], [5, 3])
    np.savez(path, X=IMAGES.reshape(6, 4) / 255, y=LABELS.astype(str))
    assert_is_the_sample(open_dataset("mnist", path), n_test=0)


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        ("", lambda content: content[:-1], "cut short"),
        ("", lambda content: content[:6], "Cannot read MNIST"),
        ("", lambda content: b"<html>Not found</html>", "not an IDX file"),
        (".gz", lambda content: content[:-12], "Cannot read MNIST"),
    ],
)
def test_damaged_idx_files(tmp_path, suffix, damage, message):
    write_idx(tmp_path, suffix)
    path = next(tmp_path.glob("train-images*"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        qc.load_dataset("mnist", path=tmp_path)


def test_an_absurd_idx_header_is_refused(tmp_path):
    write_idx(tmp_path)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(b"\0\0\x08\x03" + b"\xff" * 12)
    with pytest.raises(MemoryError, match="of memory, but"):
        qc.load_dataset("mnist", path=tmp_path)


def test_bad_requests_are_named(tmp_path):
    np.savez(tmp_path / "other.npz", a=IMAGES)
    with pytest.raises(ValueError, match="x_train"):
        qc.load_dataset("mnist", path=tmp_path / "other.npz")
    with pytest.raises(ValueError, match="Did you mean 'wine'"):
        qc.load_dataset("wines")
    with pytest.raises(ValueError, match="takes no path"):
        qc.load_dataset("wine", path=tmp_path)
    with pytest.raises(ValueError, match="no class 3"):
        qc.load_dataset("wine", classes=[0, 3])


def test_openml_is_asked_once_and_a_failure_leaves_no_cache(tmp_path, monkeypatch):
    replies = [URLError("unreachable"), (IMAGES.reshape(6, 4).astype(int), LABELS.astype(str).astype(object))]

    def fetch_openml(name, **options):
        assert (name, options["version"]) == ("mnist_784", 1)
        if isinstance(reply := replies.pop(0), Exception):
            raise reply
        return reply

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(mnist, "fetch_openml", fetch_openml)
    monkeypatch.setattr(mnist, "_TRAINING_ROWS", 4)
    with pytest.raises(OSError, match=r"data\.path"):
        open_dataset("mnist")
    for _ in range(2):
        assert_is_the_sample(open_dataset("mnist"))
    assert [path.name for path in (tmp_path / "qml-classifier").iterdir()] == ["mnist.npz"]
