"""The lags, degrees of freedom and cautions that Newey–West errors take from the data."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import leastwise as lw


def trend(rows, rho, seed=0):
    noise = signal.lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=rows + 100))[100:]
    return pd.DataFrame({"x": np.arange(rows), "y": noise})


def hac(data, **options):
    return lw.fit("y ~ x", data, errors="hac", **options)


def lags_of(fit):
    return int(str(fit.summary()).split("Newey–West, ")[1].split()[0])


def test_the_lags_follow_the_persistence_whatever_the_units_or_order():
    data = trend(5000, 0.7)
    fit = hac(data)
    assert lags_of(fit) == pytest.approx((5000 * 1.4 / 0.51) ** 0.5, rel=0.1)
    expected = hac(data, lags=lags_of(fit)).stderr
    for same in (fit, hac(data.sort_values("y"), time="x"), hac(dd.from_pandas(data, 7))):
        np.testing.assert_allclose(same.stderr, expected, 1e-10)
    assert lags_of(hac(data.assign(x=data.x * 1e6 + 1e9, y=data.y / 1e3))) == lags_of(fit)
    assert lags_of(hac(data, df="conventional")) == 9


@pytest.mark.parametrize("b", [0.02, 0.1, 0.3])
def test_critical_values_are_a_little_above_kiefer_and_vogelsangs(b):
    def critical(df):
        fit = hac(trend(200, 0), lags=round(200 * b) - 1, df=df)
        return (fit.conf_int()[1][1] - fit.coef[1]) / fit.stderr[1]

    assert 1 < critical("effective") / (1.96 + 2.9694 * b + 0.416 * b**2 - 0.5324 * b**3) < 1.2
    assert critical("conventional") == pytest.approx(stats.t.isf(0.025, 198))


@pytest.mark.parametrize(("rho", "most_cautions"), [(0, 5), (0.8, 100)])
def test_a_trend_seldom_misses_in_silence(rho, most_cautions):
    fits = [hac(trend(60, rho, seed)) for seed in range(100)]
    assert sum(fit.conf_int()[1].prod() > 0 and not fit.cautions for fit in fits) <= 10
    assert sum(bool(fit.cautions) for fit in fits) <= most_cautions


def test_each_caution_names_its_remedy():
    assert "--noise serial" in hac(trend(60, 0.95)).cautions[0]
    data = trend(3000, 0.8)
    assert f"--lags {lags_of(hac(data))}." in hac(data, lags=2).cautions[0]
    assert "--cluster g" in hac(data.assign(g=data.x // 10), time="x", unit="g").cautions[0]
