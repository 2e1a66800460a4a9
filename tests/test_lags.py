"""Lags, and Newey–West errors, whatever the order of the rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.design.time.lags import Lags

FORMULA = "diff(y) ~ lag(x) + lag(log(x), 3)"


def panel(seed, units=4, periods=14):
    """Every second year, with some rows absent and some values missing."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        [(f"u{u}", 1990 + 2 * t) for u in range(units) for t in range(periods)], columns=["firm", "year"]
    )
    table = table.assign(x=random.random(len(table)) + 1, y=random.normal(size=len(table)))
    table.loc[7, "x"] = np.nan
    return table.drop(random.choice(np.arange(2, len(table)), 3, replace=False))


def by_hand(table):
    known = table.set_index(["firm", "year"])

    def earlier(name, steps):
        return known[name].reindex(list(zip(table.firm, table.year - 2 * steps, strict=True))).to_numpy()

    return table.assign(dy=table.y - earlier("y", 1), a=earlier("x", 1), b=np.log(earlier("x", 3)))


@given(st.integers(0, 999), st.sampled_from(["firm", "year", "x"]), st.integers(3, 60))
def test_lags_match_on_unit_and_time_in_any_order_and_batches(seed, order, size):
    table = by_hand(panel(seed)).sort_values(order, kind="stable")
    expected = lw.fit("dy ~ a + b", table)
    fit = lw.fit(FORMULA, (table[k : k + size] for k in range(0, len(table), size)), time="year", unit="firm")
    assert (fit.n, fit.n_skipped) == (expected.n, expected.n_skipped)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-11)
    np.testing.assert_allclose(fit.predict(table), expected.predict(table), rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("order", ["firm", "year", "x"])
def test_lags_reach_across_files_and_partitions(order, write, tmp_path):
    table = by_hand(panel(0)).sort_values(order, kind="stable").reset_index(drop=True)
    for k in range(6):
        write(table[9 * k : 9 * k + 9].to_csv(index=False), f"parts/{k}.csv")
    for data in (tmp_path / "parts", dd.from_pandas(table, npartitions=5)):
        fit = lw.fit(FORMULA, data, time="year", unit="firm", errors="hc1")
        np.testing.assert_allclose(fit.stderr, lw.fit("dy ~ a + b", table, errors="hc1").stderr, rtol=1e-11)


def test_rows_in_order_are_never_held(monkeypatch, small_batches):
    monkeypatch.delattr(Lags, "_gather")
    for order in ("firm", "year"):
        table = by_hand(panel(0, periods=300)).sort_values(order, kind="stable")
        assert lw.fit(FORMULA, table, time="year", unit="firm").n == len(table.dropna(subset=["dy", "a", "b"]))


def test_a_saved_model_keeps_its_step_and_takes_lags_as_given(tmp_path):
    lw.fit("y ~ lag(x)", panel(0), time="year", unit="firm").save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    new = fit.predict({"firm": ["a"] * 3, "year": [2000, 2004, 2007], "x": [1.0, 2, 3]})
    assert np.isnan(new).all()
    assert fit.at({"lag(x)": 1.5}).estimate == pytest.approx(fit.coef @ [1, 1.5], rel=1e-14)


def test_a_filter_keeps_the_earlier_rows_that_a_lag_needs():
    data = {"t": np.arange(9), "y": np.arange(9.0) ** 2}
    assert lw.fit("y ~ lag(y)", data, time="t", where="t >= 4").n == 5
    assert lw.fit("y ~ 1", data, where="diff(y) > 10").n == 3


def test_dates_step_to_the_previous_one_and_say_when_one_seems_absent():
    for days, is_noted in [
        (pd.bdate_range("2024-01-01", periods=30), False),
        (pd.date_range("2020-01", periods=31, freq="MS").delete(9), True),
    ]:
        fit = lw.fit("y ~ lag(y)", pd.DataFrame({"day": days, "y": np.sin(np.arange(30.0) ** 2)}), time="day")
        assert fit.n == 29
        assert ["2020-09-01 and 2020-11-01" in note for note in fit.notes if "absent" in note] == [True] * is_noted


def test_the_difference_of_long_whole_numbers_is_exact():
    stamps = 2**60 + np.arange(8) ** 2
    assert lw.fit("diff(t) ~ k", {"t": stamps, "k": np.arange(8)}).coef.tolist() == [-1, 2]


def test_two_rows_for_one_unit_and_time_are_refused():
    with pytest.raises(lw.LeastwiseError, match=r"same year, on row 1 and row \d+.*--unit"):
        lw.fit("y ~ lag(x)", panel(0), time="year")
    with pytest.raises(lw.LeastwiseError, match="same firm and year"):
        lw.fit("y ~ lag(x)", pd.concat([panel(0), panel(0)[:1]]), time="year", unit="firm")


@given(st.integers(0, 999), st.sampled_from(["firm", "year", "x"]), st.integers(3, 60))
def test_leads_and_ranges_match_on_unit_and_time(seed, order, size):
    table = panel(seed).sort_values(order, kind="stable")
    known = table.set_index(["firm", "year"]).x
    for name, steps in zip("abc", (-2, -1, 1), strict=True):
        table[name] = known.reindex(list(zip(table.firm, table.year - 2 * steps, strict=True))).to_numpy()
    batches = (table[k : k + size] for k in range(0, len(table), size))
    fit, expected = lw.fit("y ~ lag(x, -2:1)", batches, time="year", unit="firm"), lw.fit("y ~ a + b + x + c", table)
    assert list(fit.names[1:]) == ["lead(x, 2)", "lead(x)", "x", "lag(x)"]
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-11)
    np.testing.assert_allclose(fit.predict(table), expected.predict(table), rtol=1e-9, atol=1e-13)


def test_a_saved_model_leads_rows_as_they_come(tmp_path, small_batches):
    table = panel(0).dropna()
    lw.fit("y ~ lead(log(x), 2:1)", table).save(tmp_path / "model.json")
    table = table.assign(a=np.log(table.x.shift(-2)), b=np.log(table.x.shift(-1)))
    expected = lw.fit("y ~ a + b", table).predict(table)
    np.testing.assert_allclose(lw.load(tmp_path / "model.json").predict(table), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("term", "words"),
    [("log(lag(x, 1:2))", "only be a term"), ("diff(x, 0)", "from 1 to"), ("lag(x, -9000:9000)", "limit of 10,000")],
)
def test_steps_that_cannot_be_taken_are_refused(term, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(f"y ~ {term}", panel(0))


@pytest.mark.parametrize(("effects", "cluster"), [(" | year", None), ("", "firm")])
def test_a_panel_needs_its_time_and_unit(effects, cluster):
    with pytest.raises(lw.LeastwiseError, match=r"--time.*--unit"):
        lw.fit("diff(y) ~ diff(x)" + effects, panel(0), cluster=cluster)
    with pytest.raises(lw.LeastwiseError, match="--unit"):
        lw.fit("diff(y) ~ diff(x)" + effects, panel(0), cluster=cluster, time="year")


CALENDARS = {
    "quarter ends": lambda period, shift: pd.Timestamp("2019-12-31") + pd.offsets.MonthEnd(3 * period + shift),
    "fiscal years": lambda period, shift: pd.Timestamp("1999-12-25") + pd.Timedelta(weeks=52 * period + 13 * shift),
    "weeks": lambda period, shift: pd.Timestamp("2020-01-06") + pd.Timedelta(days=7 * period + shift),
    "hours": lambda period, shift: pd.Timestamp("2020-01-06") + pd.Timedelta(minutes=60 * period + 20 * shift),
}


def dated(calendar):
    table = by_hand(panel(3))
    shifts = table.firm.map({"u0": 1, "u1": 0, "u2": 0, "u3": 2})
    return table.assign(day=list(map(CALENDARS[calendar], (table.year - 1990) // 2, shifts)))


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("order", ["firm", "day", "x"])
def test_dates_step_within_each_units_calendar(calendar, order):
    table = dated(calendar).sort_values(order, kind="stable")
    fit = lw.fit(FORMULA, [table[k : k + 4] for k in range(0, len(table), 4)], time="day", unit="firm")
    expected = lw.fit("dy ~ a + b", table)
    np.testing.assert_allclose(fit.predict(table), expected.predict(table), rtol=1e-9)
    assert not any("absent" in note for note in fit.notes)


def test_a_panel_of_working_days_passes_over_weekends():
    table = by_hand(panel(3))
    table["day"] = pd.bdate_range("2024-01-01", periods=15).delete(6)[(table.year - 1990) // 2]
    fit = lw.fit(FORMULA, table, time="day", unit="firm")
    np.testing.assert_allclose(fit.coef, lw.fit("dy ~ a + b", table).coef, rtol=1e-11)


@pytest.mark.parametrize("time", ["year", None])
def test_lags_follow_a_unit_from_group_to_group(time):
    table = pd.DataFrame([(u, t) for u in range(6) for t in range(4)], columns=["firm", "year"])
    table["x"], table["y"] = np.random.default_rng(0).normal(size=(2, 24))
    table["a"] = table.groupby("firm").x.shift()
    fits = lw.fit("y ~ lag(x)", table, by="year", time=time, unit="firm")
    np.testing.assert_allclose(fits[2].coef, lw.fit("y ~ a", table[table.year == 2]).coef, rtol=1e-10)
    # Here each country numbers its own firms.
    table = table.assign(country=table.firm // 3, firm=table.firm % 3)
    fits = lw.fit("y ~ lag(x)", table, by="country", time=time, unit="firm")
    np.testing.assert_allclose(fits[1].coef, lw.fit("y ~ a", table[table.country == 1]).coef, rtol=1e-10)


def test_newey_west_follows_the_time_or_refuses():
    table = (
        panel(1, units=1, periods=80).dropna().assign(day=lambda d: pd.Timestamp("2020") + pd.to_timedelta(d.year, "D"))
    )
    shuffled, expected = table.sort_values("x"), lw.fit("y ~ x + day", table, lags=3)
    np.testing.assert_allclose(lw.fit("y ~ x + day", shuffled, lags=3, time="year").stderr, expected.stderr, rtol=1e-12)
    np.testing.assert_allclose(lw.fit("y ~ x + day", table[::-1], lags=3).stderr, expected.stderr, rtol=1e-12)
    assert any("gaps in time" in note for note in expected.notes)
    with pytest.raises(lw.LeastwiseError, match="--time day"):
        lw.fit("y ~ x + day", shuffled, errors="hac")


def test_newey_west_stays_within_each_unit():
    table = panel(2).dropna()
    settings = {"groups": pd.factorize(table.firm)[0], "maxlags": 2, "use_correction": "hac"}
    expected = smf.ols("y ~ x", table).fit(cov_type="hac-panel", cov_kwds=settings)
    fit = lw.fit("y ~ x", table.sort_values("x"), lags=2, time="year", unit="firm")
    np.testing.assert_allclose(fit.stderr, expected.bse, rtol=1e-12)


def test_a_saved_model_keeps_its_units_step(tmp_path):
    lw.fit("y ~ lag(x)", dated("weeks"), time="day", unit="firm").save(tmp_path / "model.json")
    fortnights = {"firm": ["a"] * 3, "day": pd.date_range("2021-01-04", periods=3, freq="14D"), "x": [1.0, 2, 3]}
    assert np.isnan(lw.load(tmp_path / "model.json").predict(fortnights)).all()
