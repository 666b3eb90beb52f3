"""Tables to predict on that are not written as the training table was."""

import json

import pytest

import qml_classifier as qc
from tests.stress.conftest import BRIEF, table

PLAIN = table()
PERCENT = PLAIN.assign(rate=[f"{100 * rate:.0f}%" for rate in PLAIN.rate])
POINTS = PLAIN.assign(rate=(100 * PLAIN.rate).round())
DOLLARS, EUROS = (PLAIN.assign(price=[f"{sign}{price}" for price in PLAIN.price]) for sign in "$€")


def predictions(qmlc, trained, given):
    trained.to_csv("table.csv", index=False)
    given.to_csv("given.csv", index=False)
    assert qmlc("train", "table.csv", *BRIEF, "--out", "run").status == 0
    return qmlc("predict", "run", "table.csv"), qmlc("predict", "run", "given.csv")


@pytest.mark.parametrize(
    ("trained", "given", "is_noted"),
    [(PLAIN, PERCENT, True), (PERCENT, PLAIN, True), (DOLLARS, PLAIN, False)],
)
def test_the_same_numbers_with_another_sign(qmlc, folder, trained, given, is_noted):
    usual, other = predictions(qmlc, trained, given)
    assert (other.status, other.out, usual.err) == (0, usual.out, "")
    assert ("5% is taken to be 0.05" in other.err) == is_noted


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (POINTS, PERCENT, "'rate' has '%', but in training it had no sign"),
        (PERCENT, POINTS, "'rate' has no sign, but in training it had '%'"),
        (DOLLARS, EUROS, "'price' has '€', but in training it had '$'"),
    ],
)
def test_another_unit_is_refused(qmlc, folder, trained, given, message):
    other = predictions(qmlc, trained, given)[1]
    assert (other.status, other.out) == (1, "")
    assert message in other.err


def test_every_command_skips_totals(qmlc, folder):
    totals = f"Total,,{PLAIN.price.sum()},\nAverage,0.1,500,\n"
    (folder / "summed.csv").write_text(PLAIN.to_csv(index=False) + totals)
    trained = qmlc("train", "summed.csv", *BRIEF, "--out", "run", "--json")
    assert "Line 42 (Total)" in json.loads(trained.out)["notes"][0]
    for command in "predict", "evaluate":
        summed = qmlc(command, "run", "summed.csv")
        assert (summed.status, summed.out) == (0, qmlc(command, "run", "table.csv").out)
        assert "Line 43 (Average)" in summed.err


@pytest.mark.parametrize(
    ("last", "n_rows"), [("Total,7,30", 2), ("TOTAL:,,", 2), ("Total,5,12", 3), ("Shell,7,30", 3)]
)
def test_a_company_called_total_is_data(tmp_path, last, n_rows):
    (tmp_path / "oil.csv").write_text(f"company,wells,ships\nBP,3,10\nEni,4,20\n{last}\n")
    assert len(qc.read_table(tmp_path / "oil.csv")) == n_rows


def test_inspect_points_out_a_new_label(qmlc, folder):
    qmlc("train", "table.csv", *BRIEF, "--out", "run")
    PLAIN.assign(y=["high", *PLAIN.y[1:]]).to_csv("typo.csv", index=False)
    result = qmlc("inspect", "run", "--data", "typo.csv", "--measure", "alignment")
    assert "In line 2, the column 'y' has 'high', which the model does not know" in result.err
