"""Every form of a file trains the same model and gets the same predictions, or is refused with its cause."""

import csv
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import qml_classifier as qc
from qml_classifier.data.table import open_sheet
from qml_classifier.experiment.config import table_config
from qml_classifier.experiment.run import run_experiment
from tests.tables.conftest import customers, refusal

pytestmark = pytest.mark.usefixtures("no_report")
TABLE = customers()


def text(table=TABLE, **options):
    return table.to_csv(index=False, **{"lineterminator": "\n"} | options)


def changed(column, row, value):
    table = TABLE.astype({column: object})
    table.loc[row, column] = value
    return text(table)


def written(content, name="form.csv"):
    if callable(content):
        content(name)
    else:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def two_sheets(name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame({"about": ["Customers"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Data", index=False)


HEADER, BODY = text().split("\n", 1)
SAME = {
    "semicolons and decimal commas": (text(sep=";", decimal=","),),
    "quoted decimal commas": (text(decimal=","),),
    "thousands and currency": (text(TABLE.assign(spend=TABLE.spend.map("${:,.2f}".format))),),
    "tabs": (text(sep="\t"), "form.tsv"),
    "declared separator": ("sep=|\n" + text(sep="|"),),
    "quotes": (text(quoting=csv.QUOTE_ALL),),
    "spaces": (text(sep=";").replace(";", " ; "),),
    "spaces around quotes": (text(sep=";", quoting=csv.QUOTE_ALL).replace(";", " ; "),),
    "byte-order mark": ("\ufeff" + text(),),
    "CRLF": (text(lineterminator="\r\n"),),
    "CR": (text(lineterminator="\r"),),
    "empty rows": ("\n" + text().replace("\n", "\n\n,,,,,\n"),),
    "trailing separator": (text().replace("\n", ",\n"),),
    "trailing separator below the header": (HEADER + "\n" + BODY.replace("\n", ",\n"),),
    "upper-case header": (HEADER.upper() + "\n" + BODY,),
    "upper-case extension": (text(), "FORM.CSV"),
    "NA": (text(na_rep="NA"),),
    "question mark": (text(na_rep="?"),),
    "blank": (text(na_rep="  "),),
    "title": ("Customers, 2024\n\n" + text(),),
    "padded title": ("Customers,,,,,\nExported:,today,,,,\n" + text(),),
    "repeated header": (text(TABLE[:20]) + text(TABLE[20:]),),
    "label in mixed case": (changed("churn", 0, TABLE.churn[0].upper()),),
    "category in mixed case": (changed("plan", 1, "Basic"),),
    "Excel": (lambda name: TABLE.to_excel(name, index=False), "form.xlsx"),
    "Excel with margins": (
        lambda name: TABLE.to_excel(name, index=False, startrow=2, startcol=1, engine="openpyxl"),
        "form.xlsx",
    ),
    "Parquet": (TABLE.to_parquet, "FORM.PARQUET"),
}
# The content and name, the cause, and the option that the message must offer, which then settles it.
SETTLED = {
    "cp1252": ((text().encode("cp1252"),), "not UTF-8", ("--encoding", "cp1252")),
    "UTF-16": ((text(sep="\t").encode("utf-16"),), "not UTF-8", ("--encoding", "utf-16")),
    "stray word": ((changed("age", 4, "refused"),), "line 6, the column 'age'", ("--missing", "refused")),
    "two sheets": ((two_sheets, "form.xlsx"), "--sheet", ("--sheet", "Data")),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    TABLE.to_csv(folder / "clean.csv", index=False)
    data = {"path": folder / "clean.csv", "target": "churn"}
    return run_experiment(table_config(data, ["model.epochs=2"], "circuit-centric"), folder / "run")


def assert_like_clean(qmlc, train, clean, name, *options, target="churn"):
    expected = clean.model.predict_proba(TABLE)
    assert train(name, "--out", "run", "--set", "baselines=[]", *options, target=target).status == 0
    for model in clean.folder, "run":
        result = qmlc("predict", str(model), name, *options)
        assert result.status == 0, result.err
        lines = np.array(list(csv.reader(result.out.splitlines()))[1:])
        np.testing.assert_allclose(lines[:, -2:].astype(float), expected, atol=1e-6)
        assert lines[:, 0].tolist() == [str(number) for number in TABLE.id]


@pytest.mark.parametrize("form", SAME)
def test_a_form_gives_the_clean_result(qmlc, train, clean, form):
    assert_like_clean(qmlc, train, clean, written(*SAME[form]))


@pytest.mark.parametrize("form", SETTLED)
def test_a_refusal_names_the_option_that_settles_it(qmlc, train, clean, form):
    content, cause, option = SETTLED[form]
    name = written(*content)
    for message in refusal(train(name)), refusal(qmlc("predict", str(clean.folder), name)):
        assert cause in message
        assert option[0] in message
    assert_like_clean(qmlc, train, clean, name, *option)


def test_no_header(qmlc, train, clean):
    name = written(BODY)
    assert "--header-row 0" in refusal(train(name))
    assert "--header-row 0" in refusal(qmlc("predict", str(clean.folder), name))
    assert train(name, "--header-row", "0", "--out", "run", target="column3").status == 0
    unlabelled = written(text(TABLE.drop(columns="churn"), header=False), "new.csv")
    expected = qmlc("predict", str(clean.folder), written(text(), "clean.csv")).out.splitlines()[1:]
    for model, file in ("run", name), ("run", unlabelled), (clean.folder, unlabelled):
        assert qmlc("predict", str(model), file, "--header-row", "0").out.splitlines()[1:] == expected
    assert "needs the model's 5" in refusal(qmlc("predict", str(clean.folder), name, "--header-row", "0"))


@pytest.mark.parametrize(("other", "usual"), [("Y", "yes"), ("1", "yes"), ("False", "no")])
def test_spellings_of_a_label_that_may_differ(train, clean, other, usual):
    name = written(changed("churn", TABLE.index[TABLE.churn == usual][:3], other))
    assert f"--relabel {other}={usual}" in refusal(train(name))
    assert train(name, "--relabel", f"{other}={usual}").metrics["test"] == clean.metrics["test"]


def test_merged_cells_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Title"], ["group", "x", "day"], ["a", 1, date(2024, 1, 31)], [None, 2.5], ["b", 3]:
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("A3:A4")
    book.save(tmp_path / "t.xlsx")
    table = qc.read_table(tmp_path / "t.xlsx")
    assert (table.group.tolist(), table.x.tolist(), table.day[0]) == (
        ["a", "a", "b"],
        [1, 2.5, 3],
        "2024-01-31",
    )


def test_values_and_types(tmp_path):
    table = qc.read_table(written(text(sep=";", decimal=",", na_rep="?"), tmp_path / "t.csv"))
    assert_frame_equal(table, TABLE)
    assert "None" in set(table.plan)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1.234,5;1\n2.000;2", {}, [1234.5, 2000]),
        ("a;b\n1,234;0,5\n2,000;1", {}, [1.234, 2]),
        ("a;b\n1,234;0.5\n2,000;1", {}, [1234, 2000]),
        ("a;b\n1.234;1\n2.000;2", {"decimal": ","}, [1234, 2000]),
        ("a,b\n12%,1\n−0.5 %,2", {}, [0.12, -0.005]),
        ("a,b\n9007199254740993,1\n+2,2", {}, [9007199254740993, 2]),
        ("a,b\n1.,1\n-.5,2\n1E+2,3", {}, [1, -0.5, 100]),
        ("a,b\ninf,1\nNAN,2", {}, ["inf", "NAN"]),
        ("a,b\n007,1\n010,2", {"text": "a"}, ["007", "010"]),
        ('a,b\n"x\ny",1\n"say ""hi""",2', {}, ["x\ny", 'say "hi"']),
        ("a,b\n0,1\n1,1\n1,1\n2,1\n3+,1\n3+,1\n3+,1", {}, ["0", "1", "1", "2", "3+", "3+", "3+"]),
        ("a b\n1   2\n3 4", {"delimiter": "space"}, [1, 3]),
        ("x,y\nz,w\na,b\n1,2", {"header_row": 3}, [1]),
    ],
)
def test_cells(tmp_path, content, options, expected):
    assert qc.read_table(written(content, tmp_path / "t.csv"), **options).a.tolist() == expected


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("a;b\n1.234;1\n2.000;2", "t.csv", "line 2.*decimals or thousands"),
        ("a;b\n1.5;1\n2.5;1\n2,5;2", "t.csv", "line 4.*'2,5'"),
        ("a,b\n$1,1\n$2,1\n€3,2", "t.csv", "line 4.*'€3'"),
        ("a,b\n1,1\n2,1\nx,2", "t.csv", r"text=\['a'\]"),
        ("a,b\n1,2\n3,4,5\n6,7", "t.csv", "line 3 has 3"),
        ("a,b,c\n1,2,3\n4,5", "t.csv", "line 3 has 2"),
        ('a,b\n1,"x\n2,y', "t.csv", "line 2, a quote"),
        ("a,a\n1,2", "t.csv", "two columns named 'a'"),
        ("red,big\nred,small\nblue,big\nblue,small", "t.csv", "looks like data"),
        ("a,b\n", "t.csv", "no rows"),
        ("", "t.csv", "empty"),
        ("a,b\n1,2", "t.xlsx", "not a readable workbook"),
        ("a,b\n1,2", "t.parquet", "not a readable Parquet"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, content, name, message):
    with pytest.raises(ValueError, match=message):
        qc.read_table(written(content, tmp_path / name))


def long_file(odd_lines):
    """Rows `k,k` in lines 2 to 1,000, of which `odd_lines` replaces some."""
    return "a,b\r\n" + "".join(odd_lines.get(k, f"{k},{k}") + "\r\n" for k in range(2, 1001))


def test_lines_are_counted_through_blocks_with_and_without_quotes(tmp_path, monkeypatch):
    monkeypatch.setattr("qml_classifier.data.layout._CELLS_PER_BLOCK", 1)
    # The quoted line break straddles the end of the first block of 256 lines below the 100 of the sample.
    odd = {
        200: "",
        356: '356,"x',
        357: 'y"',
        700: " , ",
        701: " 701 ,\u00a0701,, ",
        702: "",
        990: '"990",990',
    }
    cells = open_sheet(written(long_file(odd), tmp_path / "t.csv")).cells
    lines = [k for k in range(2, 1001) if k not in (200, 357, 700, 702)]
    assert cells.index.tolist() == lines
    assert cells.a.tolist() == [str(k) for k in lines]
    assert cells.b.tolist() == ["x\r\ny" if k == 356 else str(k) for k in lines]


@pytest.mark.parametrize(
    ("line", "message"),
    [("1", "line 800 has 1"), ("1,2,,3", "line 800 has 4"), ('1,"2', "line 800, a quote")],
)
def test_a_fault_far_down_is_located(tmp_path, monkeypatch, line, message):
    monkeypatch.setattr("qml_classifier.data.layout._CELLS_PER_BLOCK", 1)
    with pytest.raises(ValueError, match=message):
        qc.read_table(written(long_file({300: "", 800: line}), tmp_path / "t.csv"))
