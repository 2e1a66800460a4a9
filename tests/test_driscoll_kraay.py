"""Driscoll–Kraay errors, and Newey–West's within units, against the stored values of fixest 0.14."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import leastwise as lw


def panel(has_gaps=False):
    i = np.arange(1, 73)
    t, z = (i - 1) % 12 + 1, i * i * 7 % 23
    x = z + i**3 % 17
    y = x + i * i * 5 % 31 + t * t % 7 * 3
    data = pd.DataFrame({"t": t, "u": (i - 1) // 12, "z": z, "x": x, "y": y, "w": 1 + i % 3})
    return data[(i % 7 != 0) & (t != 5)] if has_gaps else data


def shocked(periods, rho, seed=0, units=10):
    rng = np.random.default_rng(seed)
    shocks = signal.lfilter([1], [1, -rho], rng.normal(size=(2, periods + 50)))[:, 50:]
    t = np.tile(np.arange(periods), units)
    x, y = shocks[:, t] + rng.normal(size=(2, len(t)))
    return pd.DataFrame({"t": t, "x": x, "y": y})


def kraay(formula, data, **options):
    return lw.fit(formula, data, errors="driscoll-kraay", time="t", **options)


@pytest.mark.parametrize(
    ("formula", "has_gaps", "stderr", "p"),
    [
        ("y ~ x", False, 0.118026341342782, 9.1065662077517e-06),
        ("y ~ x | u", False, 0.130639852454547, 2.6737911493565e-05),
        ("y ~ x | t", True, 0.139174296241042, 0.000388626320751529),
        ("y ~ x | u + t", True, 0.145358224692408, 0.000738792808616398),
        ("y ~ 1 | u | x ~ z", True, 0.1350340745324, 9.11266079062306e-05),
    ],
)
def test_errors_and_tests_are_fixests(formula, has_gaps, stderr, p):
    fit = kraay(formula, panel(has_gaps), lags=2, weights="w", df="conventional")
    assert fit["x"].stderr == pytest.approx(stderr, rel=1e-7)
    assert fit["x"].p == pytest.approx(p, rel=1e-6)
    assert any("gaps in t" in note for note in fit.notes) == has_gaps


def test_the_order_container_and_origin_of_time_play_no_part():
    data = shocked(60, 0.6)
    mixed, expected = data.sort_values("y", ignore_index=True), kraay("y ~ x", data).stderr
    dates = pd.Timestamp("1969-12-01") + pd.to_timedelta(mixed.t, "D")
    for same in (dd.from_pandas(mixed, 4), iter([mixed[:70], mixed[70:]]), mixed.assign(t=dates)):
        np.testing.assert_allclose(kraay("y ~ x", same).stderr, expected, 1e-10)


@pytest.mark.parametrize("method", ["exact", "huber", "quantile"])
def test_one_series_has_newey_wests_errors(method):
    data = shocked(300, 0.7, units=1)
    fit, expected = kraay("y ~ x", data, method=method), lw.fit("y ~ x", data, errors="hac", method=method)
    np.testing.assert_allclose(fit.conf_int(), expected.conf_int(), 1e-9)


def test_intervals_cover_under_common_shocks():
    fits = [kraay("y ~ x", shocked(50, 0.5, seed)) for seed in range(100)]
    assert sum(fit.conf_int()[1].prod() > 0 for fit in fits) <= 10


def test_cautions():
    assert not kraay("y ~ x", shocked(50, 0)).cautions
    assert "only 12 periods" in kraay("y ~ x", panel()).cautions[0]
    assert "single periods" in kraay("y ~ x + C(t)", shocked(25, 0)).cautions[0]
    assert "Use --lags" in kraay("y ~ x", shocked(2000, 0.8), lags=1).cautions[0]


def test_refusals():
    with pytest.raises(lw.LeastwiseError, match="--time"):
        lw.fit("y ~ x", panel(), errors="driscoll-kraay")
    with pytest.raises(lw.LeastwiseError, match="12 periods, too few"):
        kraay("y ~ x", panel(), lags=12)
    with pytest.raises(lw.LeastwiseError, match="two periods or more"):
        kraay("y ~ x", panel().assign(t=1))
    with pytest.raises(lw.LeastwiseError, match="Driscoll–Kraay errors: they allow"):
        kraay("y ~ x", panel(), unit="u", noise="ar1")


def test_a_saved_model_keeps_its_intervals(tmp_path):
    fit = kraay("y ~ x", panel())
    fit.save(tmp_path / "model.json")
    np.testing.assert_array_equal(lw.load(tmp_path / "model.json").conf_int(), fit.conf_int())


@pytest.mark.parametrize(("formula", "stderr"), [("y ~ x", 0.134752004216322), ("y ~ x | u + t", 0.172069358654012)])
def test_newey_west_within_units_is_fixests_but_for_its_factor(formula, stderr):
    fit = lw.fit(formula, panel(), lags=2, time="t", unit="u", weights="w")
    assert fit["x"].stderr * (12 / 11 * 71 / 72) ** 0.5 == pytest.approx(stderr, rel=1e-9)
