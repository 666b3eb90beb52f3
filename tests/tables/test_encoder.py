import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import qml_classifier as qc
from tests.tables.conftest import customers

X = customers().drop(columns="churn")


@parametrize_with_checks([qc.TableEncoder()])
def test_the_scikit_learn_contract(estimator, check):
    check(estimator)


def test_new_rows_get_the_statistics_of_the_training_rows():
    train, test = X[:30], X[30:]
    encoded = qc.TableEncoder().set_output(transform="pandas").fit(train).transform(test)
    numbers = ["spend", "age"]
    filled = SimpleImputer(strategy="median").set_output(transform="pandas").fit(train[numbers])
    assert_allclose(
        encoded[numbers], StandardScaler().fit(train[numbers]).transform(filled.transform(test[numbers]))
    )
    assert_allclose(encoded["age is missing"], test.age.isna())
    assert_allclose(encoded[["plan=None", "plan=basic", "plan=gold"]], pd.get_dummies(test.plan))


def test_what_cannot_generalise_is_left_out_and_named():
    random = np.random.default_rng(0)
    table = X.assign(
        customerID=random.permutation(10**5)[:40],
        amount=random.permutation(10**5)[:40],
        code=[f"X{row}" for row in range(40)],
        remark=[f"called on day {row}" for row in range(40)],
        joined=pd.date_range("2020-01-01", periods=40),
        same=1.5,
        nothing=None,
    )
    encoder = qc.TableEncoder(ignore="Age").fit(table)
    assert {column.name: column.reason for column in encoder.columns_ if column.reason} == {
        **dict.fromkeys(["id", "customerID", "code"], "an identifier"),
        **{
            "age": "as asked",
            "remark": "free text",
            "joined": "dates",
            "same": "constant",
            "nothing": "empty",
        },
    }
    assert encoder.describe()["remark"] == "left out: free text"
    assert "id" in qc.TableEncoder(numeric=["id"]).fit(table).get_feature_names_out()


def test_columns_match_by_name():
    encoder = qc.TableEncoder().fit(X)
    other = X[X.columns[::-1]].drop(columns="id").rename(columns=str.upper).assign(extra="x")
    assert_allclose(encoder.transform(other), encoder.transform(X))
    with pytest.raises(ValueError, match="trained on: 'city', 'age'"):
        encoder.transform(X.drop(columns=["age", "city"]))


def test_categories():
    encoder = qc.TableEncoder(categorical=["a"]).fit(
        pd.DataFrame({"a": [1, 2, 3, 3], "b": ["AA", "Aa", "aa", "aa"]})
    )
    new = pd.DataFrame({"a": ["1.0", "9"], "b": ["Aa", None]})
    assert_allclose(encoder.transform(new), [[1, 0, 0, 0, 1, 0], [0.25, 0.25, 0.5, 0.25, 0.25, 0.5]])
    assert {name: cells.tolist() for name, cells in encoder.unseen(new).items()} == {"a": ["9"]}
    capped = qc.TableEncoder(max_categories=2).fit(X[["plan"]])
    assert capped.get_feature_names_out().tolist() == ["plan=None", "plan=basic"]


def test_arrays_and_missing_words():
    rows = np.column_stack([np.arange(30), np.tile([1, 3, -999], 10)]).astype(np.float32)
    encoded = qc.TableEncoder(missing=[-999], scale=False).fit_transform(rows)
    assert encoded.dtype == np.float32
    assert encoded[:3].tolist() == [[0, 1, 0], [1, 3, 0], [2, 2, 1]]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (X.assign(spend=["oops", *X.spend[1:]]), {}, "row 0, the column 'spend' has 'oops'"),
        (X.assign(spend=np.inf), {"numeric": "spend", "ignore": "nope"}, "Unknown column 'nope'"),
        (X.assign(spend=[np.inf, *X.spend[1:]]), {}, "finite"),
        (X.assign(spend=X.spend.astype(str) + " kg"), {}, "a number with a unit"),
        (X[["id"]], {}, "No column is left.*identifier"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(ValueError, match=message):
        qc.TableEncoder(**options).fit(table)
