"""Calibration and forecasts."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw

X = np.repeat([0.5, 1, 2, 4, 7, 10], 3)
STANDARDS = pl.DataFrame(
    {"x": X, "y": 1 + 2 * X - X**2 / 15 + np.sin(np.arange(18.0) ** 2) / 8, "run": list("abc") * 6, "w": 1 / X}
)


@pytest.mark.parametrize("replicates", [1, 4])
@pytest.mark.parametrize(("offset", "sign"), [(0, 1), (1.7e9, -1)])
def test_a_line_against_fiellers_formula(replicates, offset, sign):
    y, reading = sign * STANDARDS["y"].to_numpy(), sign * 12
    slope, sxx = np.polyfit(X, y, 1)[0], ((X - X.mean()) ** 2).sum()
    spread = stats.t.ppf(0.975, 16) ** 2 * (y - y.mean() - slope * (X - X.mean())).var(ddof=2)
    gap = reading - y.mean()
    ends = np.roots([slope**2 - spread / sxx, -2 * slope * gap, gap**2 - spread * (1 / replicates + 1 / 18)])
    found = lw.fit_xy(X + offset, y).invert(reading, replicates=replicates)
    expected = offset + X.mean() + np.array([gap / slope, *sorted(ends)])
    assert_allclose([found.estimate, found.low, found.high], expected, 1e-15, 1e-12)
    assert found.bounded


@pytest.mark.filterwarnings("ignore:.*extrapolation")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ poly(x, 2)", {}),
        ("y ~ ns(x, df=3)", {"errors": "hc3"}),
        ("y ~ log(x)", {}),
        ("log(y) ~ log(x)", {}),
        ("y ~ x + I(x^2)", {"weights": "1/x^2"}),
    ],
)
def test_the_band_reaches_the_reading_at_each_end(formula, options):
    fit, readings = lw.fit(formula, STANDARDS, **options), np.array([1.5, 6, 9])
    found, targets = fit.invert(readings), np.log(readings) if formula.startswith("log") else readings
    assert_allclose(fit.predict({"x": found["estimate"]}), targets, 1e-13)
    assert_allclose(fit.predict_interval({"x": found["low"]})[:, 1], targets, 1e-13)
    assert_allclose(fit.predict_interval({"x": found["high"]})[:, 0], targets, 1e-13)


def test_weights_from_a_column_or_the_reading():
    fit = lw.fit("y ~ x", STANDARDS, weights="w")
    with pytest.warns(UserWarning, match="reading's weight"):
        assert np.isnan(fit.invert(6).low)
    found = fit.invert(6, weight=0.4)
    assert fit.predict_interval({"x": [found.low]}, weight=0.4)[0, 1] == pytest.approx(6)
    assert found == fit.invert(6, hold={"w": 0.4}) == fit.invert({"y": [6], "w": [0.4]}).row(0)[1:]
    by_reading = lw.fit("y ~ x", STANDARDS, weights="1/y^2")
    assert by_reading.invert(5)[2:5] == pytest.approx(by_reading.invert(5, weight=0.04)[2:5])


@pytest.mark.filterwarnings("ignore:.*extrapolation")
def test_what_cannot_be_bounded_or_reached(run, write):
    path = write("x,y\n1,3\n2,1\n3,4\n4,2\n5,4\n")
    words = ("fit", path, "y ~ x", "--invert", "3", "--invert", "30")
    for row in json.loads(run(*words, "--json").stdout)["inverse"]:
        assert (row["low"], row["high"], row["bounded"]) == (None, None, False)
    assert "unbounded  unbounded" in run(*words).stdout
    curve = lw.fit("y ~ poly(x, 2)", STANDARDS)
    top = curve.at({"x": curve.combine("-x/(2*x^2)").estimate}).estimate
    with pytest.warns(UserWarning, match="does not reach"), pytest.warns(UserWarning, match="unbounded"):
        near, beyond = curve.invert([top - 1e-6, top + 1e-6]).rows(named=True)
    assert near["low"] < near["estimate"] < near["high"] == np.inf
    assert np.isnan(beyond["estimate"])
    assert lw.fit_xy([1, 2, 3], [2, 4, 6]).invert(5)[2:5] == (2.5, 2.5, 2.5)


def test_a_file_of_readings(run, write, tmp_path):
    fit, path = lw.fit("y ~ x*run", STANDARDS), write("id,run,y,x\nk,b,5,\nm,a,9,\nk,b,6,\nn,a,,\n", "readings.csv")
    with pytest.warns(UserWarning, match="1 reading with a missing"):
        each = fit.invert(path)
    assert each["line"].to_list() == [2, 3, 4, 5]
    assert each.row(1)[1:] == fit.invert(9, hold={"run": "a"})
    fit.save(model := tmp_path / "model.json")
    rows = json.loads(run("show", model, "--invert", path, "--sample", "id", "--json").stdout)["inverse"]
    assert [(row.pop("sample"), row["replicates"]) for row in rows] == [("k", 2), ("m", 1), ("n", 0)]
    assert rows[0] == fit.invert(5.5, replicates=2, hold={"run": "b"})._asdict()
    assert json.loads(run("show", model, "--invert", "5,6", "--hold", "run=b", "--json").stdout)["inverse"] == rows[:1]
    assert "input" in run("show", model, "--invert", path, "-o", path).stderr


@pytest.mark.parametrize(
    ("formula", "reading", "message"),
    [
        ("y ~ I((x - 3)^2)", 5, "turns, is flat or is undefined near x = 3|near x = 2.9"),
        ("y ~ x + run", 5, "--hold"),
        ("y ~ run", 5, "numeric predictor"),
        ("y ~ x | run", 5, "errors of the effects"),
        ("log(y) ~ x", -1, "no value at the reading -1"),
        ("y ~ x", np.inf, "finite"),
    ],
)
def test_refusals_to_invert(formula, reading, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, STANDARDS).invert(reading)


def series(times):
    return pd.DataFrame({"t": times, "y": 5 + np.arange(len(times)) / 10 + np.sin(np.arange(len(times)) ** 2)})


@pytest.mark.parametrize("step", ["D", "B", "W", "4W", "MS", "ME", "QS", "QE", "YS", "h", "15min"])
def test_dates_go_on_at_their_own_step(step, tmp_path):
    times = pd.date_range("2019-01-01", periods=60, freq=step)
    rows = series(times[:45]).drop(index=[38]).sample(frac=1, random_state=0)
    lw.fit("y ~ t", [rows[:20], rows[20:]], noise="independent").save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    found = fit.forecast(15)
    assert list(pd.to_datetime(found["time"].to_list())) == list(times[45:])
    assert_allclose(found.select("low", "high"), fit.predict_interval({"t": times[45:]}), 1e-12)


def test_the_30th_survives_february_and_a_clock_keeps_its_zone():
    fit = lw.fit("y ~ t", series([dt.date(2020, month, 30) for month in range(5, 13)]))
    assert [time.day for time in fit.forecast(3)["time"]] == [30, 28, 30]
    times = pd.date_range("2021-06-01", periods=130, freq="h", tz="Asia/Kolkata")
    fit = lw.fit("y ~ t + hour(t)", series(times[:100]), noise="independent")
    assert_allclose(fit.forecast(30)["estimate"], fit.predict({"t": times[100:]}), 1e-12)


def test_a_seasonal_forecast_from_the_command(run, tmp_path):
    series(pd.date_range("2015-01-01", periods=48, freq="MS")).to_csv(data := tmp_path / "sales.csv", index=False)
    words = ("fit", data, "log(y) ~ t + month(t)", "--forecast", "2", "--at", "t=2019-02-01", "--json")
    found = json.loads(run(*words, "--noise", "independent", "--plot", tmp_path / "sales.svg").stdout)
    second, point = found["forecast"][1], found["predictions"][0]
    assert second["time"] == "2019-02-01"
    assert [second["low"], second["y_median"]] == pytest.approx([point["low"], np.exp(point["estimate"])])
    assert ">forecast<" in (tmp_path / "sales.svg").read_text()


@pytest.mark.parametrize(
    ("formula", "times", "message"),
    [
        ("y ~ t + lag(y)", range(9), "future values of 't'.*--time"),
        ("y ~ 1", range(9), "no time to continue"),
        ("y ~ t", [1, 2, 4, 8, 16, 32], "no regular step"),
    ],
)
def test_refusals_to_forecast(formula, times, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, series(times)).forecast(3)


@pytest.mark.parametrize(("terms", "lines"), [("month(t)", 1), ("C(season)", 1), ("C(shuffled)", 12)])
def test_trend_plus_month_is_one_curve(terms, lines):
    data = series(pd.date_range("2015-01-01", periods=36, freq="MS")).assign(season=np.arange(36) % 12)
    data["shuffled"] = np.random.default_rng(0).permutation(data["season"])
    fit = lw.fit(f"y ~ t + {terms}", data)
    drawn = fit.plot(data, Figure().add_subplot()).lines
    assert len(drawn) == lines
    if lines == 1:
        assert_allclose(drawn[0].get_ydata(), fit.predict(data))
