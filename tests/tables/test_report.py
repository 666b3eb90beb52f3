import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import qml_classifier as qc
from qml_classifier.analysis.comparison import accuracy_interval, compare, conclusion
from tests.tables.conftest import BRIEF, customers

AWKWARD = "=1+1 <b>$x$</b>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.links, self.plotted = "", [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attributes):
        for link in (value for name, value in attributes if name in ("src", "href")):
            self.links.append(link)
            self.plotted += ElementTree.fromstring(base64.b64decode(link.partition(",")[2])).itertext()


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_report_is_offline_and_text_stays_text(qmlc):
    table = customers().rename(columns={"spend": "<i>$\\bad$", "plan": "[/red]\x1b[2J"})
    table["churn"] = np.resize([AWKWARD, "_hidden", "日本\x07"], 40)
    table.to_csv("t.csv", index=False)
    shown = qmlc("train", "t.csv", "--target", "churn", *BRIEF).out
    page = Page("runs/t/report.html")
    assert len(page.links) == 6
    assert all(link.startswith("data:image/svg+xml") for link in page.links)
    assert {AWKWARD, "_hidden", "日本\\x07", "<i>$\\bad$"} <= set(page.plotted)
    assert all(
        part in page.text for part in (AWKWARD, "<i>$\\bad$", "an identifier", "RY", "rbf-svm", "chance")
    )
    shown += qmlc("inspect", "runs/t").out + qmlc("evaluate", "runs/t", "t.csv").out
    assert AWKWARD in shown
    assert "[/red]\\x1b[2J" in shown
    assert not re.search("[\x1b\x07]", shown)
    Path("out.csv").write_text(qmlc("predict", "runs/t", "t.csv").out, encoding="utf-8")
    assert set(pd.read_csv("out.csv").prediction) <= {f"'{AWKWARD}", "_hidden", "日本\x07"}


@pytest.mark.parametrize("model", ["fidelity-kernel", "naive-bayes"])
def test_a_model_without_epochs_has_a_learning_curve_over_rows(qmlc, model):
    customers().to_csv("t.csv", index=False)
    qmlc("train", "t.csv", "--target", "churn", "--model", model)
    assert {"Training rows", "test accuracy"} <= set(Page("runs/t/report.html").plotted)


def test_wilson_interval():
    z, n, p = stats.norm.ppf(0.975), 50, 0.8
    centre, half = p + z**2 / (2 * n), z * np.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
    assert accuracy_interval(40, 50) == pytest.approx(
        np.array([centre - half, centre + half]) / (1 + z**2 / n)
    )


def test_comparison():
    ours, theirs = np.arange(100) != 0, ~np.isin(np.arange(100), range(1, 10))
    assert compare(ours, theirs) == {
        "difference": 0.08,
        "p_value": pytest.approx(22 / 1024),
        "verdict": "better",
    }
    assert compare(theirs, ours)["verdict"] == "worse"
    assert compare(ours, ours)["p_value"] == 1
    assert compare(ours, theirs, np.arange(100) // 20)["verdict"] == "unclear"  # The lead is all in one fold.
    text = conclusion({"A": compare(ours, theirs), "B": compare(theirs, ours), "C": compare(ours, ours)})
    assert re.search("worse than B.*better than A.*no real difference between the model and C", text)


def test_the_plots_show_the_numbers(ax):
    X, y = qc.load_dataset("half-moons")
    model = LogisticRegression().fit(X, y)
    probabilities = model.predict_proba(X)
    legend = qc.plot_roc(y, probabilities, [0, 1], ax=ax).get_legend()
    assert legend.get_texts()[0].get_text() == f"1 (area {roc_auc_score(y, probabilities[:, 1]):.3f})"
    ax.clear()
    claimed, true = qc.plot_calibration(y, probabilities, [0, 1], ax=ax).lines[-1].get_data()
    assert (np.mean(claimed), np.mean(true)) == pytest.approx((probabilities[:, 1].mean(), y.mean()))
    ax.clear()
    assert [text.get_text() for text in qc.plot_confusion([0, 0, 1], [0, 1, 1], ax=ax).texts] == list("1101")
    ax.clear()
    image = qc.plot_decision_boundary(model, X, y, ax=ax).images[0]
    left, right, bottom, top = image.get_extent()
    corners = model.predict([[left, bottom], [right, bottom], [left, top], [right, top]])
    assert image.get_array()[[0, 0, -1, -1], [0, -1, 0, -1]].tolist() == corners.tolist()
    with pytest.raises(ValueError, match="two numeric features"):
        qc.plot_decision_boundary(model, X, y, [0], ax=ax)
