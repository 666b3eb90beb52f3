import errno
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

BRIEF = ("--target", "y", "--quiet", "--model", "dressed", "--set", "model.epochs=2", "--set", "baselines=[]")


def table(n_rows=40):
    random = np.random.default_rng(0)
    rate, price = random.integers(1, 20, n_rows) / 100, random.integers(100, 900, n_rows)
    return pd.DataFrame(
        {
            "id": [f"r{k}" for k in range(n_rows)],
            "rate": rate,
            "price": price,
            "y": np.where(rate > 0.1, "hi", "lo"),
        }
    )


@pytest.fixture
def folder(qmlc, monkeypatch):
    """The working folder, with `table.csv`. Runs draw no report, which takes most of their time."""
    monkeypatch.setattr("qml_classifier.experiment.run.render_report", lambda *_: "")
    table().to_csv("table.csv", index=False)
    return Path.cwd()


@pytest.fixture
def full(monkeypatch):
    """A set of patterns. Files whose names match one cannot be written, as if the disk were full."""
    patterns, replace = set(), os.replace

    def refusing(source, target):
        if any(Path(target).match(pattern) for pattern in patterns):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    return patterns
