"""A window's fit is a fresh fit of its rows, whatever has passed through it."""

import datetime as dt
import json

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from truth import digits, exact_fit, hard_tables

import leastwise as lw
from leastwise.many import kernel

pytestmark = pytest.mark.filterwarnings("ignore:No prediction for 1 row")  # a level that a window lacks


def series(rows=30, seed=0):
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, rows))
    columns = {"t": np.arange(rows), "k": random.choice(list("abc"), rows), "w": random.random(rows) + 0.1}
    return pl.DataFrame(columns | {"x": x, "z": z, "y": x + noise})


def assert_fresh(formula, data, size, expanding=False, **options):
    frame = lw.rolling(formula, data, size, expanding=expanding, **options)
    assert frame["line"].to_list() == list(range(size, len(data) + 1))
    for window in frame.iter_rows(named=True):
        end = window["line"]
        fresh = lw.fit(formula, data[0 if expanding else end - size : end], **options)
        assert window["n"] == fresh.n
        assert_allclose([window[name] for name in fresh.names], fresh.coef, 1e-14)
        assert_allclose([window[f"{name}_stderr"] for name in fresh.names], fresh.stderr, 1e-11, 1e-14)
        assert_allclose([window["sigma"], window["r2"]], [fresh.sigma, fresh.r2], 1e-14, 1e-14)
        expected = fresh.predict(data[end : end + 1])[0] if end < len(data) else np.nan
        assert_allclose(window["prediction"], expected, 1e-13, 1e-15)


@pytest.mark.parametrize("expanding", [False, True])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ x + I(x^2) - 1", {"weights": "w"}),
        ("y ~ x + k", {}),
        ("y ~ x", {"errors": "hc1"}),
        ("y ~ x + z", {"errors": "hc3", "weights": "w"}),
        ("y ~ x", {"lags": 1}),
    ],
    ids=str,
)
def test_each_window_equals_a_fresh_fit(formula, options, expanding):
    assert_fresh(formula, series(20), 6, expanding, **options)


@pytest.mark.parametrize("name", hard_tables())
def test_hard_tables_keep_their_digits(name):
    X, y = hard_tables(30)[name]
    columns = {f"x{k}": column for k, column in enumerate(X.T)}
    frame, names = lw.rolling("y ~ " + " + ".join(columns), columns | {"y": y}, 20), ["Intercept", *columns]
    for start, window in enumerate(frame.iter_rows(named=True)):
        truth = exact_fit(X[start : start + 20].T, y[start : start + 20])
        assert digits([window[name] for name in names], truth.coef) >= 15
        assert digits([window[f"{name}_stderr"] for name in names], truth.stderr) >= 14.5


@pytest.mark.parametrize("huge", [1e13, 1e20, 1e40])
@pytest.mark.parametrize("columns", ["x", "y", "xy", "xz"])
def test_a_huge_value_leaves_no_trace(huge, columns):
    """pandas PR 66678, polars_ols 6."""
    data = series(22)
    spiked = data.with_columns(data[name].clone().scatter(7, huge) for name in columns)
    assert_fresh("y ~ x + z", spiked, 6)
    assert_frame_equal(lw.rolling("y ~ x + z", spiked, 6)[8:], lw.rolling("y ~ x + z", data, 6)[8:], check_exact=True)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 6), st.sampled_from(["y ~ a + b", "y ~ a + b - 1", "y ~ a + k"]))
def test_short_and_degenerate_windows(seed, size, formula):
    random = np.random.default_rng(seed)
    a, b, y = random.integers(0, 3, (3, 14)) * random.choice([1, 0.25, 1e6]) + random.choice([0, 1000])
    assert_fresh(formula, pl.DataFrame({"k": random.choice(list("pqr"), 14), "a": a, "b": b, "y": y}), size)


def test_an_empty_window_does_not_end_the_run():
    """r-tidyfinance PR 230. A row with a gap, or of no weight, keeps its place."""
    data = {"x": range(9), "y": [1, 3, 2, None, None, 5, 4, 8, 6], "w": [1, 1, 1, 1, 1, 0, 1, 1, 1]}
    windows = lw.fit_windows("y ~ x", data, 3, weights="w", min_rows=1)
    frame = windows.table()
    assert frame["n"].to_list() == [3, 2, 1, 0, 1, 2, 3]
    assert_array_equal(frame["x"], [0.5, -1, np.nan, np.nan, np.nan, 4, 1])
    assert_array_equal(frame["prediction"], [*[np.nan] * 5, 12, np.nan])
    assert windows.n_undefined == 3
    assert any("In 1 of 7 windows (to line 6), there is no fit" in note for note in windows.notes)


@pytest.mark.parametrize("kind", ["frame", "file", "dask"])
def test_groups_and_times_in_any_order(kind, write):
    data = series(60).with_columns(day=pl.date(2024, 1, 20) + pl.duration(days="t"))
    shuffled = data.sample(fraction=1, shuffle=True, seed=0)
    sources = {
        "frame": lambda: shuffled,
        "file": lambda: write(shuffled.write_csv(date_format="%d/%m/%Y")),
        "dask": lambda: dd.from_pandas(shuffled.to_pandas(), npartitions=3),
    }
    frame = lw.rolling("y ~ x", sources[kind](), 5, by="k", time="day")
    assert frame["k"].unique(maintain_order=True).to_list() == list("abc")
    for (level,), own in frame.group_by("k"):
        rows = data.filter(k=level)
        assert own["day"].cast(pl.Date).to_list() == rows["day"][4:].to_list()
        names = ["x", "x_stderr", "prediction", "observed"]
        assert_frame_equal(own[names], lw.rolling("y ~ x", rows, 5)[names], check_exact=True)


def test_times_finer_than_a_double():
    data = series(8).with_columns(t=(2**60 - pl.col("t")))
    assert_array_equal(lw.rolling("y ~ x", data, 4, time="t")["x"], lw.rolling("y ~ x", data.reverse(), 4)["x"])


def test_without_a_compiler(monkeypatch):
    fast = lw.rolling("y ~ x + k", series(), 9, errors="hc0")
    monkeypatch.setenv("LEASTWISE_KERNEL", "numpy")
    assert_frame_equal(lw.rolling("y ~ x + k", series(), 9, errors="hc0"), fast, rel_tol=1e-12, abs_tol=1e-14)


@pytest.mark.skipif(not kernel.is_available(), reason="the batched kernel is not built")
def test_windows_longer_than_the_sums_kept(monkeypatch):
    data = series(3000)
    whole = lw.rolling("y ~ x + z", data, 500)
    monkeypatch.setattr("leastwise.many.sliding._BYTES_OF_SUMS", 5000)
    monkeypatch.setattr("leastwise.many.sliding._WORK_A_CALL", 10_000)
    monkeypatch.setattr("leastwise.support.threads._WORK_A_THREAD", 1)
    assert_frame_equal(lw.rolling("y ~ x + z", data, 500), whole, rel_tol=1e-15, abs_tol=0)
    assert_allclose(whole["x"][1234], lw.fit("y ~ x + z", data[1234:1734]).coef[1], 1e-15)


def test_terms_keep_their_names():
    frame = lw.rolling("y ~ t + n", series().rename({"x": "n"}), 10, time="t")
    assert frame.columns[:6] == ["window_t", "line", "window_n", "Intercept", "t", "n"]


def test_notes_count_short_groups_and_ties():
    data = {"g": list("aaaab"), "t": [1, 2, 2, 3, 3], "x": [1, 2, 4, 3, 1], "y": [1, 3, 2, 5, 1]}
    short, ties = lw.fit_windows("y ~ x", data, 3, by="g", time="t").notes
    assert "Left out 1 group with fewer than 3 rows" in short and "In 1 row, t is the same" in ties


def test_the_command(run, write, tmp_path):
    start = dt.date(2024, 1, 1)
    path = write(series().with_columns(day=start + pl.duration(days="t")).write_csv())
    line = ["fit", path, "y ~ x", "--window", 25, "--time", "day"]
    done = run(*line, "--expanding", "-o", tmp_path / "out.parquet", "--plot", tmp_path / "out.svg")
    assert "6 windows of 25 rows or more, in the order of day" in done.stdout
    assert pl.read_parquet(tmp_path / "out.parquet")["n"].to_list() == list(range(25, 31))
    assert "day at the window" in (tmp_path / "out.svg").read_text()
    first = json.loads(run(*line, "--json").stdout)["windows"][0]
    assert (first["line"], first["n"], first["time"]) == (26, 25, "2024-01-25")
    slope = lw.fit("y ~ x", series()[:25])["x"]
    assert [first["terms"][1][key] for key in slope._fields[1:]] == pytest.approx(slope[1:], rel=1e-13)
    assert "--save cannot be used with --window" in run(*line, "--save", tmp_path / "model.json").stderr


@pytest.mark.parametrize(("size", "message"), [(0, "1 or more"), (2.5, "whole number"), (31, "the data has 30")])
def test_refusals(size, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.rolling("y ~ x", series(), size)


def test_the_limit_on_passes(monkeypatch):
    monkeypatch.setattr("leastwise.support.limits.WINDOW_ROWS", 100)
    with pytest.raises(lw.LeastwiseError, match="21 windows would each need a pass"):
        lw.rolling("y ~ x", series(), 10, errors="hc1")


def test_windows_stay_within_each_unit():
    data = series(60).with_columns(pl.col("k").replace("c", None))
    windows = lw.fit_windows("y ~ x + lag(x)", data, 8, time="t", unit="k")
    assert_frame_equal(windows.table(), lw.rolling("y ~ x + lag(x)", data, 8, time="t", by="k"))
    assert set(windows.table()["k"]) == {"a", "b"}


@pytest.mark.parametrize(
    ("span", "tick"), [("90d", "1d"), ("8w", "1d"), ("36h", "30m"), ("1q", "1d"), ("2mo", "1d"), ("1y", "5d")]
)
def test_a_span_holds_the_rows_that_polars_finds(span, tick):
    ticks = pl.datetime_range(dt.datetime(2019, 1, 1), dt.datetime(2030, 1, 1), tick, eager=True)[:300]
    ticks = ticks.filter(ticks.dt.day() < 28).cast(pl.Datetime if "h" in span else pl.Date)
    data = series(500).with_columns(t=ticks.sample(500, with_replacement=True, seed=0))
    ours = lw.rolling("y ~ x", data, span, time="t", unit="k", min_rows=3)
    slope = pl.cov("x", "y") / pl.var("x")
    theirs = data.sort("t").rolling("t", period=span, group_by="k").agg(rows=pl.len(), slope=slope)
    both = ours.join(theirs.unique(["k", "t"]), ["k", "t"], validate="1:1")
    assert len(both) == len(ours) > 100
    assert_array_equal(both["n"], both["rows"])
    assert_allclose(both["x"], both["slope"], 1e-10)


@pytest.mark.parametrize(
    ("times", "span"),
    [
        (pl.date_range(dt.date(2019, 2, 1), dt.date(2021, 7, 1), "1mo", eager=True), "6 months"),
        (pl.date_range(dt.date(2019, 2, 1), dt.date(2021, 7, 1), "1mo", eager=True).dt.month_end(), "2q"),
        (pl.date_range(dt.date(2019, 1, 1), dt.date(2019, 1, 30), eager=True), "6d"),
        (np.arange(30) / 10, "0.6t"),
        (1990 + np.arange(30), "6t"),
    ],
)
@pytest.mark.parametrize("expanding", [False, True])
def test_a_span_of_even_times_is_so_many_rows(times, span, expanding):
    data, options = series().with_columns(t=times), {"time": "t", "expanding": expanding}
    assert_frame_equal(lw.rolling("y ~ x", data, span, **options), lw.rolling("y ~ x", data, 6, **options))


@pytest.mark.parametrize("options", [{}, {"method": lw.Ridge(0.1)}], ids=["kernel", "one by one"])
def test_a_window_needs_half_of_its_rows(options):
    data = series(40).with_columns(pl.when(pl.col("t") >= 18).then("y"))
    windows = lw.fit_windows("y ~ x", data, 20, **options)
    frame = windows.table()
    assert frame["n"][:9].to_list() == list(range(2, 11))
    for name in ("x", "sigma", "r2", "prediction"):
        assert frame[name][:9].is_nan().to_list() == [True] * 8 + [False]
    assert windows.n_undefined == 8
    assert any(note.startswith("In 8 of 21 windows") for note in windows.notes)
    assert any("needs 10 usable rows" in note for note in windows.notes)
    assert lw.fit("y ~ x", data, window=20, min_rows=3, **options)["x"].is_nan().sum() == 1


@pytest.mark.parametrize(
    ("window", "options", "message"),
    [
        ("90d", {}, "--time"),
        ("90d", {"time": "t"}, "as in 90t"),
        ("3m", {"time": "t"}, "s, min, h, d, w, mo"),
        ("0d", {"time": "t"}, "positive"),
        ("1.5mo", {"time": "t"}, "whole number of months"),
        ("31t", {"time": "t"}, "No window is full"),
        (5, {"min_rows": 6}, "Lower --min-rows"),
    ],
)
def test_a_window_that_cannot_be_is_refused(window, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.rolling("y ~ x", series(), window, **options)
