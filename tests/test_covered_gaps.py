"""Terms that fill gaps by hand agree with columns filled beforehand."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import leastwise as lw

RANDOM, ROWS = np.random.default_rng(0), np.arange(60)
X = np.where(ROWS % 5 == 0, np.nan, RANDOM.normal(1, 2, 60))
Z = np.where(ROWS % 4 == 0, np.nan, RANDOM.normal(size=60))
Y, U = RANDOM.normal(size=(2, 60))
DATA = pl.DataFrame(
    {
        "y": Y,
        "x": X,
        "z": Z,
        "u": U,
        "g": [None if k % 7 == 0 else "ab"[k % 2] for k in range(60)],
        "day": [None if k % 6 == 0 else dt.date(2000 + k, 1, 1) for k in range(60)],
    }
).fill_nan(None)
TERMS = {
    "is.na(x)": np.isnan(X),
    "!is.na(x)": ~np.isnan(X),
    "is.na(g)": ROWS % 7 == 0,
    "is.na(day)": ROWS % 6 == 0,
    "is.na(x + z)": np.isnan(X + Z),
    "I(u * !is.na(x))": U * ~np.isnan(X),
    "I(is.na(x) | x > 1)": ~(X <= 1),
    "coalesce(x, 0)": np.nan_to_num(X),
    "coalesce(x, z)": np.where(np.isnan(X), Z, X),
    "I(coalesce(x, 0) * z)": np.nan_to_num(X) * Z,
    "ifelse(x > 0, log(x), 0)": np.log(np.where(X <= 0, 1, X)),
    "ifelse(u > 0, x, z)": np.where(U > 0, X, Z),
    "ifelse(is.na(g), 2, g == 'a')": np.where(ROWS % 7 == 0, 2, ROWS % 2 == 0),
    "ifelse(is.na(day), 0, year(day))": np.where(ROWS % 6 == 0, 0, 2000 + ROWS),
    "pmax(x, z, u)": np.maximum.reduce([X, Z, U]),
    "pmax(x, z, na.rm=TRUE)": np.fmax(X, Z),
    "pmin(x, z, 0, na.rm = T)": np.fmin(np.fmin(X, Z), 0),
    "pmin(x, z, na.rm=FALSE)": np.minimum(X, Z),
}


@pytest.mark.filterwarnings("ignore:.*no prediction")
@pytest.mark.parametrize("term", TERMS)
def test_a_term_is_its_column(term, tmp_path):
    column = TERMS[term].astype(float)
    has_value = ~np.isnan(column)
    line = np.polyfit(column[has_value], Y[has_value], 1)
    fit = lw.fit(f"y ~ {term}", DATA)
    assert fit.n == has_value.sum()
    np.testing.assert_allclose(fit.coef, line[::-1], rtol=1e-10)
    assert fit.names[1] in str(fit)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(lw.load(tmp_path / "model.json").predict(DATA), np.polyval(line, column), rtol=1e-9)


def test_a_gap_counts_only_where_it_reaches_a_term():
    fit = lw.fit("y ~ I(coalesce(x, 0) * z)", DATA)
    assert "with a missing value: 15 in z." in fit.notes[0]
    assert lw.fit("y ~ x + is.na(x)", DATA).n == 48


def test_a_covered_gap_does_not_hide_a_bad_value():
    with pytest.raises(lw.LeastwiseError, match="no finite value"):
        lw.fit("y ~ I(coalesce(x, 0) + log(u))", DATA.filter(pl.col("x").is_null()))


def test_filters_and_weights():
    assert lw.fit("y ~ u", DATA, where="coalesce(x, 9) > 1").n == np.sum(~(X <= 1))
    fit = lw.fit("y ~ u", DATA, weights="coalesce(x^2, 1)")
    np.testing.assert_allclose(fit.coef, np.polyfit(U, Y, 1, w=np.abs(np.nan_to_num(X, nan=1)))[::-1])


def test_a_point_may_have_a_gap():
    fit = lw.fit("y ~ coalesce(x, 0) + is.na(x)", DATA)
    assert fit.names == ["Intercept", "coalesce(x, 0)", "is.na(x)"]
    assert fit.at({"x": None}).estimate == pytest.approx(Y[np.isnan(X)].mean())


def test_slopes_follow_the_option_taken():
    fit = lw.fit("y ~ coalesce(x, 0) + ifelse(u > 0, sqrt(u), 0) + pmax(2*x, z, 0, na.rm=TRUE)", DATA)
    _, a, b, c = fit.coef
    top = np.fmax(np.fmax(2 * X, Z), 0)
    in_x = np.mean(a * ~np.isnan(X) + 2 * c * (top == 2 * X))
    expected = {"x": in_x, "u": b * np.sum(0.5 / np.sqrt(U[U > 0])) / 60, "z": c * np.mean(top == Z)}
    assert dict(fit.slopes(DATA).select("name", "estimate").rows()) == pytest.approx(expected)


def test_means_hold_a_column_at_the_mean_of_its_values():
    fit = lw.fit("y ~ g + coalesce(x, 0) + is.na(x)", DATA)
    held = np.nanmean(X[ROWS % 7 != 0])
    np.testing.assert_allclose(fit.means("g")["estimate"], fit.predict({"g": ["a", "b"], "x": [held, held]}))


def test_a_group_has_the_range_of_its_values():
    data = DATA.with_columns(half=ROWS // 30)
    fit = lw.fit_by("y ~ coalesce(x, 0)", data, by="half")[0]
    assert f"{np.nanmax(X[:30]):.15g})" in fit.at({"x": 99}).notes[0]


@pytest.mark.parametrize("terms", ["coalesce(x, 0)", "ifelse(is.na(x), 0, x) + is.na(x)"])
def test_fill_leaves_what_is_filled_by_hand(terms):
    by_hand = lw.fit(f"y ~ {terms} + coalesce(z, {np.nanmean(Z)}) + is.na(z)", DATA)
    np.testing.assert_allclose(lw.fit(f"y ~ {terms} + z", DATA, fill=True).predict(DATA), by_hand.predict(DATA))


def test_long_whole_numbers_stay_exact():
    data = {"x": [2**60 + 1, 2**60 + 2, None, 2**60 + 5], "y": [3, 6, 0, 15]}
    assert lw.fit(f"y ~ I(coalesce(x, {2**60}) - {2**60})", data).coef.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("term", "remedy"), [("coalesce(g, 'none')", "missing=TRUE"), ("lag(coalesce(x, 0))", "Fill the lag")]
)
def test_refusals(term, remedy):
    with pytest.raises(lw.LeastwiseError, match=remedy):
        lw.fit(f"y ~ {term}", DATA)
