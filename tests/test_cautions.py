"""The cautions with which a fit checks its own errors, and the sample of rows behind them."""

import pickle
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design.sample import ROWS
from leastwise.moments.tally import tally
from leastwise.opening import open_table


def fan(rows, power=1, seed=0):
    random = np.random.default_rng(seed)
    x, g = random.lognormal(sigma=0.6, size=rows), np.arange(rows) % 20
    y = x**power * random.normal(size=rows)
    return {"x": x, "y": y, "g": g, "z": x + 0.2 * random.normal(size=rows), "w": random.uniform(1, 2, rows)}


def panel(units, periods, seed=0):
    random = np.random.default_rng(seed)
    y = random.normal(size=(periods + 20, units))
    for t in range(1, len(y)):
        y[t] += 0.5 * y[t - 1]
    g, t = np.divmod(np.arange(units * periods), periods)
    return {"y": (y[20:] + random.normal(size=units)).T.ravel(), "x": random.normal(size=len(g)), "g": g, "t": t}


MODELS = [
    ("y ~ x", {}),
    ("y ~ x + C(g)", {}),
    ("y ~ x", {"weights": "w"}),
    ("y ~ x", {"folds": 3}),
    ("y ~ x", {"method": "huber"}),
    ("y ~ x | g", {}),
    ("y ~ 1 | x ~ z", {}),
    ("y ~ 1 | g | x ~ z", {}),
]


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_the_caution_has_the_ratio_that_its_remedy_gives(formula, options):
    fit = lw.fit(formula, fan(600), **options)
    (caution,) = fit.cautions
    ratio, remedy = re.search(r"of x is about ([\d.]+) times as large. Use --errors (\w+)", caution).groups()
    robust, x = lw.fit(formula, fan(600), errors=remedy, **options), list(fit.names).index("x")
    assert float(ratio) == pytest.approx(robust.stderr[x] / fit.stderr[x], abs=0.06)
    assert not robust.cautions


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_equal_spread_has_no_caution(formula, options):
    assert not lw.fit(formula, fan(600, 0), **options).cautions


def test_heavy_tails_are_seldom_taken_for_unequal_spread():
    random = np.random.default_rng(0)
    tables = ({"x": random.lognormal(size=60), "y": random.standard_t(3, 60)} for _ in range(200))
    assert sum(bool(lw.fit("y ~ x", table).cautions) for table in tables) <= 10


def test_a_gap_that_is_certain_but_small_has_no_caution():
    assert not lw.fit("y ~ x", fan(2000, 0.1)).cautions


def test_errors_that_are_far_too_large():
    x = np.arange(400) < 40
    y = np.random.default_rng(0).normal(size=400) * np.where(x, 0.2, 1)
    assert "too large for x" in lw.fit("y ~ x", {"x": 1.0 * x, "y": y}).cautions[0]


def test_a_sorted_stream_is_checked_in_its_one_pass():
    table = pl.DataFrame(fan(30_000)).sort("x")
    assert "too small for x" in lw.fit("y ~ x", table.iter_slices(7000)).cautions[0]


@pytest.mark.parametrize("size", [700, 9000, 40_000])
def test_the_sample_is_bounded_and_even(size):
    table = pl.DataFrame({"x": np.arange(40_000.0), "y": np.ones(40_000)})
    rows, _ = open_table("y ~ x", list(table.iter_slices(size)), {})
    sample = tally(replace(rows, is_sampled=True), False).sample
    x = np.concatenate([block.columns.values[1] for block in sample.blocks()]).astype(int)
    assert sample.rows <= 2 * ROWS
    assert len(set(x)) == len(x) == ROWS
    for classes in (x // 4000, x % 10):
        assert np.bincount(classes) == pytest.approx(ROWS / 10, rel=0.25)


def test_a_saved_model_has_the_caution_and_no_rows(tmp_path):
    fit = lw.fit("y ~ x", fan(2000))
    fit.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").cautions == fit.cautions
    assert (tmp_path / "model.json").stat().st_size < 16_000
    assert len(pickle.dumps(fit)) < 16_000


def test_a_lagged_response_with_absorbed_units_and_its_remedy():
    table, options = panel(2000, 7), {"time": "t", "unit": "g"}
    (caution,) = lw.fit("y ~ lag(y) | g", table, **options).cautions
    assert "bias" in caution
    mended = lw.fit(re.search("'(diff.*?)'", caution)[1], table, cluster="g", **options)
    low, high = mended.conf_int()[-1]
    assert 0.3 < low < 0.5 < high < 0.7
    assert not mended.cautions


@pytest.mark.parametrize(
    ("formula", "units", "periods"), [("y ~ lag(y) | g", 5, 300), ("y ~ lag(x) | g", 50, 7), ("y ~ lag(y) | t", 50, 7)]
)
def test_lags_with_no_such_bias(formula, units, periods):
    assert "bias" not in " ".join(lw.fit(formula, panel(units, periods), time="t", unit="g").cautions)


@pytest.mark.parametrize("options", [{}, {"errors": "hc1"}, {"cluster": "g"}])
def test_many_instruments_need_a_larger_f_and_their_sum_is_a_remedy(options):
    random = np.random.default_rng(0)
    z, (v, e) = random.normal(size=(30, 2000)), random.normal(size=(2, 2000))
    table = {"x": 0.1 * z.sum(0) + v, "y": v + e, "g": np.arange(2000) % 25, "total": z.sum(0)}
    table |= {f"z{k}": column for k, column in enumerate(z)}
    fit = lw.fit("y ~ 1 | x ~ " + " + ".join(f"z{k}" for k in range(30)), table, **options)
    assert any("under 86.1 for 30 instruments" in caution for caution in fit.cautions)  # Stock and Yogo have 86.17
    assert not lw.fit("y ~ 1 | x ~ total", table, **options).cautions


def test_classical_errors_say_what_they_take_weights_to_be():
    assert "precisions" in str(lw.fit("y ~ x", fan(50, 0), weights="w").summary())
    assert "precisions" not in str(lw.fit("y ~ x", fan(50, 0), weights="w", errors="hc1").summary())
    assert "precisions" not in str(lw.fit("y ~ x", fan(50, 0)).summary())
