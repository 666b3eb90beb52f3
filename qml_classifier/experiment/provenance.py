"""What a result depends on besides its config: the data, the software and the number of threads."""

import hashlib
import json
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from qml_classifier._text import printable
from qml_classifier.data.dataset import Dataset
from qml_classifier.experiment.config import Config
from qml_classifier.training.identity import differences

# Those that compute or read numbers.
_PACKAGES = (
    "qml-classifier",
    "torch",
    "pennylane",
    "pennylane-lightning",
    "numpy",
    "scipy",
    "scikit-learn",
    "pandas",
    "numba",
    "llvmlite",
)


def versions() -> dict[str, str]:
    """The versions of Python and of the packages that a result can depend on."""
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def data_hash(rows: Dataset) -> str:
    """SHA-256 of the rows as they were read: values, order, column names, labels and the source's own split.

    The file's name, format and line endings do not count.
    """
    digest = hashlib.sha256(repr(rows.target).encode())
    for part in (rows.X, rows.y, rows.is_test):
        digest.update(repr(part.shape).encode())
        if not isinstance(part, pd.DataFrame) and part.dtype.kind in "biuf":
            digest.update(part.dtype.str.encode())
            digest.update(part.ravel().data)
            continue
        table = pd.DataFrame(part)
        digest.update(repr([(str(name), dtype.kind) for name, dtype in table.dtypes.items()]).encode())
        digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()


def provenance(config: Config, rows: Dataset) -> dict[str, Any]:
    """The contents of `provenance.json`. It repeats the config, so that an edit of `config.yaml` shows."""
    record = {
        "seeds": {"split": config.seed, "model": config.seed},
        "data": {"sha256": data_hash(rows), "rows": len(rows.y), "columns": rows.X.shape[1]},
        "versions": versions(),
        "machine": {
            "system": platform.system(),
            "processor": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        },
        "config": config.model_dump(mode="json"),
    }
    return json.loads(json.dumps(record))


def config_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """How the configs of two records differ, in what can change a result. The data's hash stands for its path."""
    old, new = (
        record["config"] | {"name": None, "data": record["config"]["data"] | {"path": None}}
        for record in (before, now)
    )
    if new["threads"] is None:
        old["threads"] = None
    if old["model"]["name"] != new["model"]["name"]:  # Their parameters differ as a matter of course.
        old["model"], new["model"] = old["model"]["name"], new["model"]["name"]
    return differences(old, new)


def data_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    old, new = before["data"], now["data"]
    if old == new:
        return []
    was, is_now = (f"{data['rows']:,} rows of {data['columns']:,} columns" for data in (old, new))
    source = now["config"]["data"]["path"] or now["config"]["data"]["name"]
    how = f"it had {was} and now has {is_now}"
    if was == is_now:
        how = "a value, a label, a column's name or the order differs"
    return [f"the data in {source} has changed ({how})"]


def software_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return differences(*(record["versions"] | record["machine"] for record in (before, now)))


def warn(text: str) -> None:
    """On standard error, and not among the run's notes, which are the same in every rerun."""
    print(f"Warning: {printable(text)}", file=sys.stderr)


@contextmanager
def using_threads(wanted: int) -> Iterator[None]:
    """Fix the threads of torch, the fused kernel and BLAS, whose sums round differently for each count."""
    before = torch.get_num_threads()
    count = min(wanted, max(os.cpu_count() or 1, before))
    if count < wanted:
        warn(f"`threads` is {wanted}, but this machine runs {count}. Results can differ by rounding.")
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)
