"""Forecasts through lags and for future rows, their calendar and cautions, and backtests."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw


def sales(times):
    rng, count = np.random.default_rng(1), len(times)
    price = rng.uniform(4, 6, count)
    level = 100 + np.arange(count) / 2 + 5 * np.sin(np.arange(count) * np.pi / 6) + rng.normal(size=count).cumsum()
    return pd.DataFrame({"t": times, "price": price, "y": level - 3 * price, "deal": rng.choice(["no", "yes"], count)})


MONTHLY = sales(pd.date_range("2015-01-01", periods=78, freq="MS"))
PAST, FUTURE = MONTHLY[:72], MONTHLY[72:].drop(columns="y")


def test_own_lags_give_the_recursion_and_its_delta_method_interval(tmp_path):
    rows = PAST.sample(frac=1, random_state=0)
    lw.fit("y ~ lag(y) + lag(y, 3)", [rows[:30], rows[30:]], time="t").save(tmp_path / "model.json")
    found = lw.load(tmp_path / "model.json").forecast(6)
    y = PAST.y.to_numpy()
    X = np.column_stack([np.ones(69), y[2:-1], y[:-3]])
    coef, (squares,), *_ = np.linalg.lstsq(X, y[3:])

    def path(coef, past):
        values = list(past)
        for _ in range(6):
            values.append(coef @ [1, values[-1], values[-3]])
        return np.array(values[-6:])

    slopes = np.array([path(coef + 1e-20j * unit, y).imag * 1e20 for unit in np.eye(3)])
    impulses = np.append(1, path(coef * [0, 1, 1], [0, 0, 1])[:5])
    variances = np.cumsum(impulses**2) + (slopes * np.linalg.solve(X.T @ X, slopes)).sum(axis=0)
    assert_allclose(found["estimate"], path(coef, y), 1e-10)
    assert_allclose(found["high"] - found["estimate"], stats.t.ppf(0.975, 66) * np.sqrt(variances * squares / 66), 1e-7)
    assert str(found["time"][0]).startswith("2021-01-01")


@pytest.mark.parametrize("response", ["log(y)", "diff(log(y))"])
def test_a_transformed_response_feeds_its_lags(response):
    made = PAST.assign(z=np.log(PAST.y).diff() if "diff" in response else np.log(PAST.y))
    found, plain = (lw.fit(f"{z} ~ lag({z})", made, time="t").forecast(4) for z in (response, "z"))
    assert_allclose(found.select("estimate", "low", "high"), plain.select("estimate", "low", "high"), 1e-6)


def test_a_gap_is_not_taken_for_the_period_before_it():
    rows = sales(np.arange(40)).drop(index=[37])
    fit = lw.fit("y ~ lag(y, 4)", rows, time="t")
    with pytest.warns(UserWarning, match="a lag that the fit never saw"):
        found = fit.forecast(4)
    assert_allclose(found["estimate"], fit.coef[0] + fit.coef[1] * rows.y.reindex(range(36, 40)))
    assert found["low"].is_nan().to_list() == [False, True, False, False]


@pytest.mark.parametrize("terms", ["t + price + deal", "price + lag(price, 2)"])
def test_future_rows_give_the_other_predictors(terms):
    fit = lw.fit(f"y ~ {terms}", PAST, time="t", noise="independent")
    for future in (FUTURE, FUTURE.drop(columns="t")):
        assert_allclose(fit.forecast(future).select("low", "high"), fit.predict_interval(MONTHLY)[72:], 1e-12)
    held = fit.forecast(6, hold={"price": 5} | ({"deal": "no"} if "deal" in terms else {}))
    assert held.equals(fit.forecast(FUTURE.assign(price=5, deal="no")))


def test_the_state_counts_steps_by_the_future_rows_times():
    fit = lw.fit("y ~ price", PAST, time="t")
    every = fit.forecast(FUTURE)
    assert_allclose(fit.forecast(FUTURE.iloc[[5, 1]])["low"], every["low"][[5, 1]])
    assert abs(every["estimate"][0] - MONTHLY.y[72]) < abs(fit.predict(FUTURE)[0] - MONTHLY.y[72]) / 2


@pytest.mark.parametrize(
    ("terms", "future", "message"),
    [
        ("price", 3, "future values of 'price'.*--hold"),
        ("price", PAST, "only later rows"),
        ("price", FUTURE.assign(price=[1, None, 1, 1, 1, 1]), "no value for 'price'"),
        ("deal", FUTURE.assign(deal="maybe"), "never saw"),
        ("price + lag(y)", FUTURE[1:], "a row for each step"),
        ("lag(y)", 2001, "limit is 2,000"),
    ],
)
def test_refusals(terms, future, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(f"y ~ {terms}", PAST, time="t").forecast(future)


@pytest.mark.parametrize("step", ["SMS", "SME"])
def test_dates_twice_a_month(step):
    times = pd.date_range("2022-01-01", periods=60, freq=step)
    for count in (24, 29):
        found = lw.fit("y ~ t", sales(times[:count])).forecast(30)
        assert list(pd.to_datetime(found["time"].to_list())) == list(times[count : count + 30])


@pytest.mark.parametrize(("step", "season", "start"), [("h", "hour", "03-24"), ("D", "weekday", "08-05")])
def test_zoned_times_across_a_change_of_the_clocks(step, season, start, tmp_path):
    times = pd.date_range(f"2021-{start}", periods=140, freq=step, tz="Europe/Berlin")
    for count in (80, 110):
        lw.fit(f"y ~ t + {season}(t)", sales(times[:count]), noise="independent").save(tmp_path / "model.json")
        fit = lw.load(tmp_path / "model.json")
        found = fit.forecast(140 - count)
        assert found["time"].to_list() == list(times[count:])
        assert_allclose(found["estimate"], fit.predict({"t": times[count:]}), 1e-12)


def test_future_rows_keep_the_offsets_that_they_are_written_with():
    rows = sales(pd.date_range("2021-03-24", periods=140, freq="h", tz="Europe/Berlin").astype(str))
    fit = lw.fit("y ~ hour(t)", rows[:80], noise="independent")
    assert_allclose(fit.forecast(rows[80:])["estimate"], fit.predict(rows[80:]), 1e-12)


def test_cautions_for_a_season_seen_once_and_for_repeated_times(recwarn):
    lw.fit("y ~ t + month(t)", PAST[:24]).forecast(2)
    assert not recwarn
    with pytest.warns(UserWarning, match=r"month\(t\) fewer than twice"):
        lw.fit("y ~ t + month(t)", PAST[:23]).forecast(2)
    for rows in (pd.concat([PAST, PAST[-3:]]), [PAST, PAST[-3:]]):
        with pytest.warns(UserWarning, match="for one row"):
            lw.fit("y ~ t", rows).forecast(2)


@pytest.mark.filterwarnings("ignore:In the backtest")
@pytest.mark.parametrize("terms", ["t + month(t) + price", "lag(log(y)) + lag(price)"])
def test_a_backtest_equals_fresh_fits_of_the_earlier_rows(terms):
    rows, formula = MONTHLY[:45], f"log(y) ~ {terms}"
    model, repeated = lw.backtest(lw.fit(formula, rows, time="t"), rows).rows(named=True)
    counts = range(24 + ("lag" in terms), 34)
    made = [lw.fit(formula, rows[:n], time="t").forecast(rows[n : n + 12]).to_pandas() for n in counts]
    made, truth = pd.concat(made), np.concatenate([rows.y[n : n + 12] for n in counts])
    assert (model["origins"], model["steps"]) == (len(counts), 12)
    assert model["mae"] == pytest.approx(np.abs(made.y_median - truth).mean())
    assert model["coverage"] == ((made.y_low <= truth) & (truth <= made.y_high)).mean()
    assert repeated["mae"] == pytest.approx(np.mean([rows.y.diff(12)[n : n + 12].abs() for n in counts]))


def test_the_command_forecasts_a_file_and_backtests(run, tmp_path):
    PAST.to_csv(data := tmp_path / "past.csv", index=False)
    FUTURE.to_csv(future := tmp_path / "future.csv", index=False)
    words = ("fit", data, "y ~ t + price", "--time", "t", "--forecast", future, "--backtest")
    found = json.loads(run(*words, "--json", "--plot", tmp_path / "plot.svg").stdout)
    assert_allclose([row["low"] for row in found["forecast"]], lw.fit(words[2], data, time="t").forecast(future)["low"])
    assert [(row["name"], row["steps"]) for row in found["backtest"]] == [("model", 6), ("last season", 6)]
    assert ">forecast<" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(("terms", "future"), [("t + month(t)", 6), ("lag(y)", 6), ("price", FUTURE)])
def test_a_plot_draws_the_numbers_of_the_table(terms, future):
    fit = lw.fit(f"y ~ {terms}", PAST, time="t")
    table = fit.forecast(future)
    ax = fit.plot(PAST, Figure().add_subplot(), forecast=future if isinstance(future, int) else table)
    assert_allclose(ax.lines[-1].get_ydata(), table["estimate"])
    assert set(ax.collections[-1].get_paths()[0].vertices[:, 1]) == {*table["low"], *table["high"]}


def test_zoned_months_keep_their_day_and_hour():
    times = pd.date_range("2021-03-01", periods=63, freq="MS", tz="Europe/Berlin")
    assert lw.fit("y ~ t", sales(times[:60])).forecast(3)["time"].to_list() == list(times[60:])
