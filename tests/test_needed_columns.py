"""A prediction reads only the columns that it needs, and accounts for every row that it leaves empty."""

import sqlite3
import warnings

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("error:No prediction")

FORMULA = "y ~ x + log(noise) + g + colour"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=200), rng.choice(["a", "b"], 200)
    others = {"noise": rng.uniform(1, 2, 200), "colour": rng.choice(["red", "blue"], 200), "site": [1, 2] * 100}
    return pl.DataFrame({"y": 3 * x + 4 * (g == "b") + rng.normal(size=200) / 10, "x": x, "g": g} | others)


@pytest.fixture(scope="module")
def lasso(data):
    return lw.fit(FORMULA, data, method=lw.Lasso(alpha=0.5))


def spoilt(data):
    yield data.drop("noise", "colour")
    yield data.with_columns(noise=None, colour=None)
    yield data.with_columns(noise=-1.0, colour=pl.lit("green"))
    yield data.with_columns(noise=pl.lit("junk"), colour=float("inf"))


def test_dropped_columns_may_hold_anything(data, lasso, tmp_path):
    coef = dict(zip(lasso.names, lasso.coef, strict=True))
    expected = coef["Intercept"] + coef["x"] * data["x"].to_numpy() + coef["g[b]"] * (data["g"] == "b").to_numpy()
    lasso.save(tmp_path / "model.json")
    for new in spoilt(data):
        for fit in (lasso, lw.load(tmp_path / "model.json")):
            assert fit.predict(new) == pytest.approx(expected)
            assert fit.score(new) == lasso.score(data)
            assert fit.at(new.drop("y", "site").row(0, named=True)).estimate == pytest.approx(expected[0])
        scored = lasso.write_predictions(new, tmp_path / "scored.csv")
        assert (scored.empty, scored.outside) == (0, 0)


def test_exports_do_not_name_them(data, lasso):
    for text in (lasso.to_sql(), lasso.to_excel_formula()):
        assert "noise" not in text and "colour" not in text
    query = f"SELECT {lasso.to_sql()} FROM (SELECT 2 AS x, 'b' AS g)"
    assert sqlite3.connect(":memory:").execute(query).fetchone()[0] == pytest.approx(
        lasso.at({"x": 2, "g": "b"}).estimate
    )


def test_groups_do_without_what_every_group_dropped(data):
    fits = lw.fit_by(FORMULA, data, by="site", method=lw.Lasso(alpha=0.5))
    for new in spoilt(data):
        np.testing.assert_array_equal(fits.predict(new), fits.predict(data))
        assert fits.score(new).equals(fits.score(data))


def test_a_model_of_no_terms_needs_no_column(data):
    fit = lw.fit(FORMULA, data, method=lw.Lasso(alpha=100))
    assert fit.predict(data.select("site")) == pytest.approx(np.full(200, data["y"].mean()))
    assert fit.at({}).estimate == fit.at({"x": 1}).estimate == pytest.approx(data["y"].mean())


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_arrays(data, form, junk):
    X = data.select("x", "noise").to_numpy()
    fit = lw.fit_xy(X, data["y"].to_numpy(), method=lw.Lasso(alpha=0.5))
    new = form(np.column_stack([X[:, 0], np.full(200, junk)]))
    assert fit.predict(new) == pytest.approx(fit.coef[0] + fit.coef[1] * X[:, 0])
    assert not np.isfinite(new.sum())  # the caller's is untouched


def test_an_interval_of_least_squares_needs_a_column_of_coefficient_zero():
    fit = lw.fit("y ~ x + z", {"x": [0, 0, 1, 1, 2, 2], "z": [-1, 1] * 3, "y": [0, 0, 2, 2, 1, 1]})
    assert fit.predict({"x": [1]}) == pytest.approx([1])
    near, far = np.diff(fit.predict_interval({"x": [1, 1], "z": [0, 9]}))
    assert far > 2 * near
    with pytest.raises(lw.LeastwiseError, match="'z'"):
        fit.predict_interval({"x": [1]})


def said(predict, new):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        empty = np.isnan(predict(new)).sum()
    return empty, [str(each.message) for each in caught]


def test_one_warning_counts_every_empty_row(data, tmp_path):
    fit = lw.fit("y ~ x + twice + log(noise) + g", data.with_columns(twice=2 * pl.col("x")))
    new = {
        "x": [1, None, 1, 1, 1, 1],
        "twice": [2, 2, 2, 2, 2, 3],
        "noise": [1, None, None, 0, 1, 1],
        "g": list("aaaaca"),
    }
    sentence = (
        "No prediction for 5 rows: 2 with a gap (2 in noise and 1 in x), 1 with no finite log(noise), "
        "1 with the unseen g 'c' and 1 that the fit does not determine."
    )
    assert said(fit.predict, new) == (5, [sentence])
    assert str(fit.write_predictions(new, tmp_path / "scored.csv")).count(sentence) == 1


def test_gaps_in_arrays_are_counted():
    fit = lw.fit_xy(np.array([[1.0, 0], [2, 1], [3, 5], [4, 2]]), np.array([1.0, 3, 2, 7]))
    new = np.array([[1, np.nan], [1, 1]])
    assert said(fit.predict, new) == (1, ["No prediction for 1 row: 1 with a gap (1 in x2)."])
