"""Short tables skip polars' queries and are converted once. They must read as long ones do."""

import datetime as dt
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.data import frames
from leastwise.data.cells import SHORT, factorised, matching
from leastwise.data.objects import from_objects
from leastwise.data.quantities import as_numbers, has_times
from leastwise.data.text.spelling import present
from leastwise.inference import spread

WORDS = ["a", " a", "a\u00a0", "\x1fa", "", "NA", " None", "1", "2.50", "T1", "x\n", "é", None]


@pytest.mark.parametrize("seed", range(30))
def test_short_text_reads_as_long_text_does(seed):
    random = np.random.default_rng(seed)
    words = [WORDS[k] for k in random.choice(random.integers(len(WORDS), size=3), 8)]
    short, long = pl.Series(words, dtype=pl.String), pl.Series(words * SHORT, dtype=pl.String)
    assert present(short).to_list() * SHORT == present(long).to_list()
    for pattern in ("^[^A-Za-z]*[0-9]", "^[-+0-9.eE]+$", "T[0-9]"):
        assert matching(short, pattern).to_list() * SHORT == matching(long, pattern).to_list()
    for cells in (short, long):
        values, codes = factorised(cells)
        assert len(values) == len(set(words) - {None})
        assert [[*values, None][code] for code in codes] == cells.to_list()


def test_nan_among_text_is_a_gap_and_a_number_is_not():
    assert from_objects(["a", float("nan"), None]).to_list() == ["a", None, None]
    assert from_objects(["a", float("nan"), 2.0]).to_list() == ["a", None, "2"]


@pytest.mark.parametrize(("unit", "per_second"), [("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
def test_times_keep_every_tick_on_both_sides_of_1970(unit, per_second):
    ticks = np.random.default_rng(0).integers(-(10**9) * per_second, 10**9 * per_second, 20).tolist()
    parts = as_numbers("datetime", pl.Series(ticks).cast(pl.Datetime(unit))).parts
    for tick, *doubles in zip(ticks, *parts, strict=True):
        assert abs(sum(map(Fraction, doubles)) - Fraction(tick, per_second)) < 1e-40
    midnights = pl.Series([dt.datetime(1969, 3, 1), None, dt.datetime(2024, 1, 1)]).cast(pl.Datetime(unit))
    assert not has_times(midnights)
    assert has_times(midnights.dt.replace_time_zone("Asia/Tokyo"))


def table(rows=40, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({name: random.standard_normal(rows) for name in "yx"})
    return data.assign(g=random.choice(list("abc"), rows), w=random.uniform(0.1, 9, rows))


def test_a_short_table_is_converted_once_for_a_fit(monkeypatch):
    fetched, fetch = [], frames._pandas_column
    monkeypatch.setattr(frames, "_pandas_column", lambda *given: fetched.append(given[-1]) or fetch(*given))
    lw.fit("y ~ x + g + date", table().assign(date=pd.date_range("2020-01-01", periods=40)))
    assert sorted(fetched) == [0, 1, 2, 4]


def test_a_source_sees_a_column_that_was_replaced():
    data = table()
    source = lw.source(data)
    before = lw.fit("y ~ x", source).coef
    with pytest.raises(lw.LeastwiseError, match="used as numbers"):
        lw.fit("y ~ log(g)", source)
    data["y"] = 2 * data["y"]
    np.testing.assert_array_equal(lw.fit("y ~ x", source).coef, 2 * np.asarray(before))


@pytest.mark.parametrize(("offset", "cancels"), [(0, False), (30, False), (1e9, True)])
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_check_of_spread_has_the_exact_scores(monkeypatch, offset, cancels, weights):
    seen = []
    scored = spread._scored
    monkeypatch.setattr(spread, "_scored", lambda *given: seen.append(given) or scored(*given))
    data = table()
    lw.fit("y ~ x + g + I(2 * x)", data.assign(x=1e-100 * (data.x + offset), y=1e80 * data.y), weights=weights)
    ((estimate, sample),) = seen
    assert (spread._scored_in_doubles(estimate, sample) is None) == cancels
    (exact,) = estimate.scores()(*sample)
    coordinates, residuals = scored(estimate, sample)
    np.testing.assert_allclose(coordinates, exact.coordinates, rtol=0, atol=1e-12)
    np.testing.assert_allclose(residuals, exact.residuals, rtol=0, atol=1e-12 * np.linalg.norm(exact.residuals))
