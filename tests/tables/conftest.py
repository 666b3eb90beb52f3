import json

import numpy as np
import pandas as pd
import pytest

BRIEF = ("--quiet", "--model", "circuit-centric", "--set", "model.epochs=2")


def customers(n_rows=40):
    """A small table with every kind of column. `plan` has a category called None."""
    random = np.random.default_rng(0)
    spend = random.uniform(500, 3000, n_rows).round(2)
    return pd.DataFrame(
        {
            "id": np.arange(1, n_rows + 1),
            "city": np.resize(["Köln", "Paris, TX", "Oslo"], n_rows),
            "churn": np.where(spend > 1500, "yes", "no"),
            "spend": spend,
            "age": np.where(np.arange(n_rows) % 9 == 4, np.nan, random.integers(20, 70, n_rows)),
            "plan": np.resize(["None", "basic", "basic", "gold"], n_rows),
        }
    )


@pytest.fixture
def train(qmlc):
    """Runs a brief `qmlc train` on a file or a table, and gives its result with the `metrics`."""

    def run(source, *options, target="churn"):
        if isinstance(source, pd.DataFrame):
            source.to_csv("table.csv", index=False)
            source = "table.csv"
        result = qmlc("train", str(source), "--target", target, "--json", *BRIEF, *options)
        result.metrics = json.loads(result.out) if result.out else None
        return result

    return run


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes most of a brief run's time."""
    monkeypatch.setattr("qml_classifier.experiment.run.render_report", lambda *_: "")


def refusal(result):
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1), result.err
    return result.err
