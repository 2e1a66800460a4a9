"""The budget for memory: a fit past it is refused before it takes that much, and a fit within it is made."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.many import kernel

BUDGET = 16 << 20
needs_kernel = pytest.mark.skipif(not kernel.is_available(), reason="the batched kernel is not built")


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.delenv("LEASTWISE_MEMORY_GB", raising=False)
    monkeypatch.setattr("leastwise.support.limits.MEMORY_BYTES", BUDGET)
    monkeypatch.setattr("leastwise.support.limits.BUDGETS_FOR_ROWS", 1)


def table(groups, columns, each=2):
    random = np.random.default_rng(0)
    names = [f"x{k}" for k in range(columns)]
    data = pl.DataFrame(random.normal(size=(groups * each, columns + 1)), [*names, "y"], orient="row")
    return "y ~ " + " + ".join(names), data.with_columns(g=np.arange(len(data)) // each)


def absorb(formula, data):
    return lw.fit(f"{formula} | g", data)


def group(formula, data):
    return lw.fit_by(formula, data, "g")


def roll(formula, data):
    return lw.rolling(formula, data, 20)


@pytest.mark.parametrize("batch", [None, 500])
@pytest.mark.parametrize(
    ("fit", "groups", "columns", "message"),
    [
        (absorb, 8000, 30, "Absorbing .* levels from 32 columns"),
        pytest.param(group, 3000, 30, "groups with 32 columns", marks=needs_kernel),
        (roll, 40_000, 4, "rows in memory"),
    ],
)
def test_a_fit_is_refused_before_it_takes_the_memory(fit, groups, columns, message, batch):
    fit(*table(20, 1, 5))  # imports take memory too
    formula, data = table(groups, columns)
    tracemalloc.start()
    try:
        with pytest.raises(lw.LeastwiseError, match=f"{message}.*Use fewer columns.*LEASTWISE_MEMORY_GB"):
            fit(formula, data.iter_slices(batch) if batch else data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The last growth of the groups' sums reserves a budget beside a quarter of one, and a batch is in hand.
    assert peak < 1.25 * BUDGET + (2 << 20)


@needs_kernel
def test_a_million_groups_of_ten_columns_fit_in_proportion():
    groups = 1_000_000 * BUDGET // (2 << 30)
    formula, data = table(groups, 10, 3)
    data = data.sample(fraction=1, shuffle=True, seed=0)
    assert absorb(formula, data.iter_slices(2000)).n == len(data)
    assert len(group(formula, data.iter_slices(2000))) == groups


def test_the_setting_allows_more(monkeypatch):
    monkeypatch.setenv("LEASTWISE_MEMORY_GB", "1")
    assert absorb(*table(8000, 30)).n == 16_000
