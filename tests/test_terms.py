"""Splines, scales, intervals, offsets, seasons, comparisons and filters."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.design.functions import quantiles
from leastwise.opening import open_table

K = np.arange(1, 61)
DATA = pd.DataFrame({"x": K * 37 % 61 / 4 + K / 100, "z": K * K % 17, "g": np.array(list("abc"))[K % 3]})
DATA["y"] = (np.sin(DATA.x) + DATA.z / 5 + K**3 % 11 / 7).mask(K == 5)
DATA["day"] = pd.Timestamp("2023-11-20") + pd.to_timedelta(K * 211, "h")
NEW = {"x": [-3, 7.5, 20], "z": [1, 2, 3]}

# R 4: c(coef(m), predict(m, NEW)) for m = lm(formula, DATA).
R = {
    "y ~ ns(x, df=4)": [
        4.38684872769435,
        -0.884050243096184,
        -1.93781857587812,
        -4.91717498857788,
        0.583472590873457,
        7.79710201359999,
        2.65272115944697,
        4.90840714008672,
    ],
    "y ~ bs(x, df=5)": [
        4.42862227227361,
        -2.87927406523184,
        -1.02848892052078,
        -3.64613004043795,
        -0.38038193377597,
        -2.70366261703787,
        18.2905655783162,
        2.22603794697417,
        -20.0950350477482,
    ],
    "y ~ bs(x, knots=[4, 9], degree=2) + z": [
        1.99529832391823,
        -2.1410706328476,
        -1.35620169145748,
        -2.10182722661589,
        -0.660156782801828,
        0.241055142709191,
        9.24889973746741,
        0.917889927429022,
        5.22764511299896,
    ],
    "y ~ ns(x, knots=c(5, 8), Boundary.knots=c(2, 13))": [
        3.13190042802655,
        0.0234433550463553,
        -1.93605196350212,
        0.137496989971778,
        5.72925679450574,
        2.23224165309799,
        2.1398513837696,
    ],
    "y ~ scale(x) + offset(z/5)": [
        0.839173069572728,
        -0.00408187788635051,
        1.04936143286568,
        1.2395738926483,
        1.42792205905617,
    ],
    "y ~ ns(x, 2):z": [
        1.25779856470492,
        0.358678859488856,
        0.0276626691517201,
        1.13286223507942,
        1.64266608077039,
        1.47278203756834,
    ],
    "y ~ pmax(x - 5, 0) + pmin(x, z) + asinh(z) + sin(2*pi*x/6)": [
        -0.0718514546317763,
        0.0116945948404894,
        -0.0280223472897084,
        1.04685232754518,
        1.10681899594638,
        0.934883578245603,
        2.51943249115414,
        2.88167870235057,
    ],
}


def batches(size):
    return (DATA[k : k + size] for k in range(0, len(DATA), size))


@pytest.mark.parametrize("formula", R)
def test_terms_are_rs_on_a_stream_and_through_a_saved_model(formula, tmp_path):
    lw.fit(formula, batches(7)).save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    np.testing.assert_allclose([*fit.coef, *fit.predict(NEW)], R[formula], rtol=1e-11)
    assert fit.predict({"x": [7.5], "z": [2]})[0] == fit.predict(NEW)[1]


@pytest.mark.parametrize(
    ("term", "levels", "expected"),
    [
        ("cut(x, 3)", ["(5.47,10.4]", "(10.4,15.3]"], [2.34910145096223, 0.164842673751408, 0.191876321404574, 59]),
        ("cut(z, c(0, 5, 10))", ["(5,10]"], [1.15438054967567, 1.3842503479032, 34]),
        ("cut(z, c(0, 4, 16), right=FALSE, include.lowest=TRUE)", ["[4,16]"], [0.64622053539017, 2.56136476843377, 59]),
    ],
)
def test_intervals_are_rs(term, levels, expected):
    fit = lw.fit(f"y ~ {term}", DATA)
    assert fit.names[1:] == [f"{term}[{level}]" for level in levels]
    np.testing.assert_allclose([*fit.coef, fit.n], expected, rtol=1e-13)
    assert fit.n + fit.n_skipped == len(DATA)


def test_a_spline_in_a_timestamp_keeps_its_digits():
    whole = DATA.assign(x=(DATA.x * 100).round())
    plain, moved = (
        lw.fit(
            "y ~ ns(x, knots=c(500, 900))".replace("500, 900", f"{500 + by}, {900 + by}"), whole.assign(x=whole.x + by)
        )
        for by in (0, 1_700_000_000_000)
    )
    np.testing.assert_allclose(moved.coef, plain.coef, rtol=1e-13)


@given(st.integers(1, 900), st.integers(1, 50), st.sampled_from([3, 50, 10**9]), st.sampled_from([0, 10**10]))
def test_quantiles_are_exact_when_few_values_can_be_held(count, size, distinct, swing):
    values = np.random.default_rng(count).integers(0, distinct, count) + 1.0 * swing * (np.arange(count) % 2)
    shares = np.array([0.1, 0.25, 0.5, 0.9])

    def fold(summarise, merge):
        total, *rest = (summarise(values[k : k + size]) for k in range(0, len(values), size))
        for more in rest:
            total = merge(total, more)
        return total

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantiles, "_MOST_KEPT", 40)
        sample = fold(lambda some: quantiles.Sample([some]), quantiles.Sample.merge)
    assert sum(map(len, sample.kept)) <= 100
    np.testing.assert_allclose(
        quantiles.quantiles(shares, len(values), sample, fold), np.quantile(values, shares), atol=1e-9
    )


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("x > 5 and g != 'a'", (DATA.x > 5) & (DATA.g != "a")),
        ('not (z in (1, 4, 9) or g == "b")', ~(DATA.z.isin([1, 4, 9]) | (DATA.g == "b"))),
        ("g %in% c('a', 'c') & !(z >= 13) | x < 2", (DATA.g != "b") & (DATA.z < 13) | (DATA.x < 2)),
        ("g not in ['a']", DATA.g != "a"),
        ("2 <= z < 15", DATA.z.between(2, 14)),
        ("z > 0 and log(z) > 1", DATA.z > np.e),
        ("day >= '2024-03-01' and month(day) != 'June'", (DATA.day >= "2024-03-01") & (DATA.day.dt.month != 6)),
        ("year(day) = 2024", DATA.day.dt.year == 2024),
    ],
)
def test_a_filter_is_a_fit_of_the_rows_that_meet_it(condition, rows, write):
    expected = lw.fit("y ~ scale(x) + g", DATA[rows])
    for data in (DATA, write(DATA.to_csv(index=False))):
        fit = lw.fit("y ~ scale(x) + g", data, where=condition)
        np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-13)
        assert f"Left out {(~rows).sum()} rows by the filter." in fit.notes
        assert fit.diagnose(data).n == expected.n
    assert fit.score(DATA[DATA.g.isin(DATA[rows].g)]).n >= fit.n  # new data is not filtered


def test_a_row_whose_condition_is_unknown_counts_as_missing():
    data = DATA.assign(z=DATA.z.mask(K > 50))
    assert lw.fit("x ~ g", data, where="z >= 0").n_skipped == 10
    assert lw.fit("x ~ g", data, where="z >= 0 or x > 0").n == 60
    assert lw.fit("x ~ g", data, where="z >= 0 and x > 0").n_skipped == 10
    assert lw.fit("x ~ g", data, where="is.na(z)").n == 10


def test_a_misspelt_level_in_a_filter_is_not_passed_over():
    assert "No row has 'A' in g" in lw.fit("y ~ x", DATA, where="g != 'A'").cautions[0]
    with pytest.raises(lw.LeastwiseError, match="No row has 'A' in g"):
        lw.fit("y ~ x", DATA, where="g == 'A'")


def test_comparisons_hold_for_singles_and_long_whole_numbers():
    data = pl.DataFrame(
        {"y": [1.0, 2, 4], "f": pl.Series([0.1, 0.2, 0.1], dtype=pl.Float32), "id": [2**60, 2**60 + 1, 2**60 + 2]}
    )
    assert lw.fit("y ~ 1", data, where="f == 0.1").coef == [2.5]
    assert lw.fit("y ~ 1", data, where=f"id == {2**60 + 1}").coef == [2]


@pytest.mark.parametrize(
    ("term", "column", "first"),
    [
        ("month(day)", DATA.day.dt.month, "Feb"),
        ("quarter(day)", DATA.day.dt.quarter, "Q2"),
        ("weekday(day)", DATA.day.dt.day_of_week, "Tue"),
        ("hour(day)", DATA.day.dt.hour, "1"),
        ("C(year(day))", DATA.day.dt.year, "2024"),
        ("C(z > 8)", DATA.z > 8, "True"),
    ],
)
def test_seasons_are_categories_in_calendar_order_on_the_columns_own_clock(term, column, first):
    zoned = DATA.assign(day=DATA.day.dt.tz_localize(dt.timezone(dt.timedelta(hours=-9))))
    fit, expected = lw.fit(f"y ~ {term}", zoned), lw.fit("y ~ C(k)", DATA.assign(k=column))
    assert fit.names[1] == f"{term}[{first}]"
    np.testing.assert_array_equal(fit.coef, expected.coef)
    np.testing.assert_array_equal(fit.predict(zoned[:3]), expected.predict({"k": column[:3]}))


def test_names_of_months_and_days_sort_by_the_calendar():
    for levels in (["January", "feb", "Sept.", "DEC"], ["Mon", "Tues", "Friday", "Sun"], ["Apr", "Jan", "Moon", "x"]):
        assert lw.fit("y ~ 0 + m", DATA.assign(m=levels * 15)).names == [f"m[{level}]" for level in levels]


def test_a_categorys_gaps_can_be_its_last_level():
    data = DATA.assign(z=(DATA.z % 3 * 5).mask(K % 4 == 0))
    fit = lw.fit("x ~ C(z, missing=True)", data)
    assert (fit.n, fit.names[1:]) == (60, ["C(z)[5]", "C(z)[10]", "C(z)[(missing)]"])
    assert fit.predict(data)[3] == pytest.approx(data.x[K % 4 == 0].mean(), rel=1e-14)


def test_a_column_named_pi_is_that_column(tmp_path):
    data = DATA.assign(pi=DATA.z + 1.0)
    lw.fit("y ~ I(x*pi) + log(pi)", data).save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        lw.load(tmp_path / "model.json").predict(data), lw.fit("y ~ I(x*(z+1)) + log(z+1)", data).predict(data)
    )


@pytest.mark.parametrize(
    ("formula", "where", "words"),
    [
        ("y ~ ns(x)", None, "df of 1 or more"),
        ("y ~ bs(x, df=2)", None, "df of 3 or more"),
        ("y ~ ns(x, df=501)", None, "from 1 to 500"),
        ("y ~ ns(x, knots=c(5, 99))", None, "knot outside the data"),
        ("y ~ scale(x - x)", None, "two different values"),
        ("y ~ offset(x):z", None, "Do not cross"),
        ("y ~ x > 3", None, "inside I"),
        ("y ~ month(x)", None, "used as dates"),
        ("y ~ x", "day > 2024-01-01", "in quotes"),
        ("y ~ x", "day > 'soon'", "a date such as"),
        ("y ~ x", "g > 'a'", "equal or unequal"),
        ("y ~ x", "g == 1", "g is text"),
        ("y ~ x", "x > 99", "none of the 60 meets"),
        ("y ~ x", "__import__('os')", "not a function"),
        ("y ~ " + "diff(" * 30 + "x" + ")" * 30, None, "limit of 200"),
    ],
)
def test_refusals(formula, where, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, DATA, where=where)


def test_an_accumulator_takes_only_terms_that_need_no_other_rows():
    formula = "y ~ ns(x, knots=c(5, 8), boundary=c(2, 13))"
    np.testing.assert_allclose(
        lw.Accumulator(formula).add(DATA[:9]).add(DATA[9:]).fit().coef, lw.fit(formula, DATA).coef
    )
    with pytest.raises(lw.LeastwiseError, match="need all the rows"):
        lw.Accumulator("y ~ ns(x, df=3)").add(DATA)


def test_a_line_is_nested_in_a_spline():
    line, curve = lw.fit("y ~ x", DATA), lw.fit("y ~ ns(x, df=4)", DATA)
    assert line.compare(curve).f == pytest.approx((line.rss - curve.rss) / 3 / curve.sigma**2, rel=1e-12)


def test_a_wide_spline_is_made_a_few_rows_at_a_time(write, monkeypatch, tmp_path):
    data, formula = write("# a comment\n" + DATA.to_csv(index=False) + "# another\n"), "y ~ ns(x, 3) + month(day)"
    whole = lw.fit(formula, data, cluster="g")
    monkeypatch.setattr("leastwise.design.tables._BLOCK_CELLS", 1)
    fit = lw.fit(formula, data, cluster="g")
    assert (max(map(len, open_table(formula, data, {})[0].blocks())), fit.notes) == (16, whole.notes)
    np.testing.assert_allclose(fit.stderr, whole.stderr, rtol=1e-10)
    fit.write_predictions(DATA, tmp_path / "scored.parquet")
    np.testing.assert_array_equal(
        pl.read_parquet(tmp_path / "scored.parquet")["x", "prediction"].to_numpy().T, [DATA.x, fit.predict(DATA)]
    )


def test_an_infinite_value_under_a_comparison_stops_no_prediction():
    fit = lw.fit("y ~ I(log(x) > 0)", {"x": [0.5, 0.7, 2, 3, 4], "y": [1, 2, 3, 4, 8]})
    with pytest.warns(UserWarning, match="No prediction for 1 row"):
        np.testing.assert_array_equal(fit.predict({"x": [0, -1, 2.0]}), [1.5, np.nan, 5])
