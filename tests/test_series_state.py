"""The state behind a forecast, against dense generalised least squares."""

import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import leastwise as lw
from leastwise.inference.forecasting import kalman
from leastwise.inference.forecasting.averaging import serial_models
from leastwise.inference.forecasting.state import SeriesState, why_no_state
from leastwise.prediction.grid import grid
from leastwise.support import limits

SEASONAL = "y ~ date + month(date)"


def months(places):
    return (np.datetime64("2001-01") + np.asarray(places)).astype("M8[D]")


def monthly(places, seed=0):
    random, places = np.random.default_rng(seed), np.asarray(places)
    price, w, walk, noise = random.normal(size=(4, len(places)))
    y = 50 + 0.2 * places + 3 * np.sin(places * np.pi / 6) - price + walk.cumsum() / 2 + noise
    return pl.DataFrame({"date": months(places), "y": y, "price": price, "w": np.exp(w / 2)})


def ahead(fit, count=14, weight=None, **others):
    estimate, state = fit.estimate, fit.estimate.section(SeriesState)
    times = state.step.after(state.last, "date" if state.time == "date" else "number", count)
    weights = None if weight is None else np.full(count, weight)
    future = grid(estimate, {state.time: times, **others}).block(estimate.design, weights)
    return np.array(state.ahead(estimate, future, np.arange(1, count + 1)[future.origin.kept])[:2])


def dense_forecast(places, X, y, weights):
    """Kriging under each model, averaged. The rows past those of y are the future."""
    n, means, variances, deviances = len(y), [], [], []
    days = months(places).astype(float)
    years = (places - places[0]) * (days[n - 1] - days[0]) / (places[n - 1] - places[0]) / 365.25
    apart = abs(places[:, None] - places)
    for rho, white, serial, seasonal, drift in serial_models(True):
        V = serial * (np.minimum.outer(places, places) if rho == 1 else rho**apart / (1 - rho**2))
        V = V + np.diag(white * weights[:n].mean() / weights)
        V += (apart % 12 == 0) * (seasonal + drift * np.minimum.outer(years, years))
        inverse = np.linalg.inv(V[:n, :n])
        gram, gain = X[:n].T @ inverse @ X[:n], V[n:, :n] @ inverse
        coef = np.linalg.solve(gram, X[:n].T @ inverse @ y)
        residuals, left, df = y - X[:n] @ coef, X[n:] - gain @ X[:n], n - X.shape[1]
        squares = residuals @ inverse @ residuals
        means.append(X[n:] @ coef + gain @ residuals)
        variances.append(squares / df * np.diag(V[n:, n:] - gain @ V[:n, n:] + left @ np.linalg.solve(gram, left.T)))
        deviances.append(np.linalg.slogdet(V[:n, :n])[1] + np.linalg.slogdet(gram)[1] + df * np.log(squares))
    shares = np.exp((min(deviances) - np.array(deviances)) / 2)
    mean = np.average(means, axis=0, weights=shares)
    return mean, np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=shares))


@pytest.mark.parametrize("in_numpy", [False, True])
def test_the_filter_is_dense_kriging_with_gaps_weights_and_a_price(in_numpy, monkeypatch):
    if in_numpy:
        monkeypatch.setitem(sys.modules, f"{kalman.__package__}._kalman", None)
    places = np.delete(np.arange(48), [5, 20, 21, 22, 45])
    data, every = monthly(places), np.append(places, np.arange(48, 62))
    fit = lw.fit(f"{SEASONAL} + price", data.sample(fraction=1, shuffle=True, seed=1), time="date", weights="w")
    X = np.column_stack([every * 0 + 1, months(every).astype(float) - 12_000, [*data["price"], *[0.5] * 14]])
    truth = dense_forecast(every, X, data["y"].to_numpy(), np.array([*data["w"], *[2.0] * 14]))
    assert_allclose(ahead(fit, weight=2.0, price=0.5), truth, rtol=1e-7)


def test_the_means_are_net_of_an_offset():
    data = monthly(range(40))
    with_offset = lw.fit(f"{SEASONAL} + offset(price)", data, time="date")
    net = lw.fit(SEASONAL, data.with_columns(y=pl.col("y") - pl.col("price")))
    assert_allclose(ahead(with_offset, price=7.0), ahead(net), rtol=1e-9)


def test_a_long_series_gives_one_state_in_any_order_and_starts_where_it_is():
    walk = np.random.default_rng(0).normal(size=20_000).cumsum()
    data = pl.DataFrame({"t": np.arange(20_000), "y": walk})
    batches = data.sample(fraction=1, shuffle=True, seed=0).iter_slices(3000)
    found = ahead(lw.fit("y ~ t", data))
    assert_allclose(ahead(lw.fit("y ~ t", batches)), found, rtol=1e-8)
    assert found[0, 0] == pytest.approx(walk[-1], abs=0.2)
    assert_allclose(found[1], np.sqrt(np.arange(1, 15)), rtol=0.06)


@pytest.mark.parametrize(
    ("formula", "places", "options", "reason"),
    [
        ("y ~ date", range(30), {"noise": "independent"}, "asked for"),
        ("y ~ date", range(6), {}, "too short"),
        ("y ~ date", [*range(30), 7], {}, "repeat"),
        ("y ~ date + lag(y)", range(30), {"time": "date"}, "own lags"),
        ("y ~ w + price", range(30), {}, "--time"),
        ("y ~ date", range(30), {"method": "quantile"}, "mean"),
    ],
)
def test_a_fit_with_no_state_says_why(formula, places, options, reason):
    estimate = lw.fit(formula, monthly(places), **options).estimate
    assert not estimate.section(SeriesState)
    assert reason in why_no_state(estimate)


def test_a_continuous_predictor_is_no_time():
    assert not any("series" in each.kind for each in lw.fit("y ~ price", monthly(range(200))).estimate.sections)


def test_a_saved_state_loads_in_a_fresh_process(tmp_path):
    fit, path = lw.fit(SEASONAL, monthly(range(40))), tmp_path / "model.json"
    fit.save(path)
    assert_allclose(ahead(lw.load(path)), ahead(fit), rtol=1e-14)
    subprocess.run([sys.executable, "-c", "import leastwise, sys; leastwise.load(sys.argv[1])", path], check=True)


STORES = {
    "a": range(40),
    "b": range(40),
    "c": range(40),
    "late": range(13, 45),
    "no January": [k for k in range(40) if k % 12],
    "quarterly": range(0, 90, 3),
    "long": range(-2100, 40),
}


def stores():
    each = {name: monthly(places, seed) for seed, (name, places) in enumerate(STORES.items())}
    stacked = pl.concat([data.with_columns(store=pl.lit(name)) for name, data in each.items()])
    return each, stacked.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("options", [{}, {"folds": 2}])
def test_each_group_has_the_state_that_it_has_alone(options, tmp_path):
    each, stacked = stores()
    fits = lw.fit_by(SEASONAL, stacked, "store", **options)
    first = ahead(fits["b"])
    fits.save(tmp_path / "fits.json")
    assert_allclose(ahead(fits["b"]), first)
    alone = {name: ahead(lw.fit(SEASONAL, data)) for name, data in each.items()}
    for copy in (fits, lw.load(tmp_path / "fits.json"), pickle.loads(pickle.dumps(fits))):
        for name, truth in alone.items():
            assert_allclose(ahead(copy[name]), truth, rtol=1e-8)


def test_too_large_a_fit_by_group_keeps_no_rows_and_says_so(monkeypatch):
    monkeypatch.setattr(limits, "SERIES_ROWS", 100)
    fits = lw.fit_by(SEASONAL, stores()[1], "store")
    if not fits._responses[0].batched:
        pytest.skip("needs the kernel")
    assert "too large" in why_no_state(fits["a"].estimate)


@pytest.mark.filterwarnings("ignore:.*undefined")
@pytest.mark.parametrize(
    ("formula", "options"), [("log(y + 999) ~ date + month(date)", {}), ("y ~ 1", {"time": "date"})]
)
def test_groups_forecast_together_as_each_does_alone(formula, options):
    each, stacked = stores()
    found = lw.fit_by(formula, stacked, "store", **options).forecast(14, level=0.8)
    for name, data in each.items():
        alone = lw.fit(formula, data, **options).forecast(14, level=0.8)
        assert_frame_equal(found.filter(store=name).drop("store"), alone, rel_tol=1e-8)


@pytest.mark.parametrize("from_file", [False, True])
def test_each_group_takes_its_own_future_rows(from_file, tmp_path):
    each, stacked = stores()
    future = pl.DataFrame({"store": list("abab"), "date": months([40, 40, 41, 42]), "price": [1.0, 2, 3, 4]})
    future.write_csv(path := tmp_path / "future.csv")
    fits = lw.fit_by("y ~ date + price", stacked.filter(pl.col("store") < "c"), "store")
    found = fits.forecast(path if from_file else future)
    for name in "ab":
        fit = lw.fit("y ~ date + price", each[name])
        assert fit.estimate.section(SeriesState)
        assert_frame_equal(
            found.filter(store=name).drop("store"), fit.forecast(future.filter(store=name)), rel_tol=1e-8
        )


def test_with_ar1_noise_the_last_residual_decays():
    data = monthly(range(60))
    fit = lw.fit(SEASONAL, data, noise="ar1")
    rho, future = fit.to_dict()["noise"]["rho"], pl.DataFrame({"date": months(range(60, 74))})
    assert_allclose(ahead(fit)[0], fit.predict(future) + fit.residuals(data)[-1] * rho ** np.arange(1, 15), rtol=1e-7)
