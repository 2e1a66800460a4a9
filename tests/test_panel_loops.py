"""The compiled loops and their NumPy twins, against the definitions."""

from fractions import Fraction

import numpy as np
import pytest
from panels import random_panel

import leastwise as lw
from leastwise.arithmetic.kernel import kernel_name
from leastwise.transforms.effects import loops


@pytest.fixture(params=["compiled", "numpy"])
def route(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setenv("LEASTWISE_KERNEL", "numpy")
    elif kernel_name() == "numpy":
        pytest.skip("nothing was compiled")
    monkeypatch.setattr(loops, "_ENTRIES_A_THREAD", 4)
    monkeypatch.setattr("leastwise.support.threads._WORK_A_THREAD", 1)


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_level_sums_are_within_their_bound(route, width, weighted):
    random = np.random.default_rng(width)
    values = (random.normal(size=(90, width)) * 10.0 ** random.integers(-30, 30, (90, width))).T
    codes, weights, totals = (
        random.integers(4, size=90),
        random.random(90) if weighted else np.ones(90),
        np.zeros((5, 2, width)),
    )
    loops.accumulate(totals, codes, values, weights if weighted else None)
    for level, j in np.ndindex(5, width):
        terms = [
            Fraction(x) * Fraction(w) for x, w in zip(values[j, codes == level], weights[codes == level], strict=True)
        ]
        error = sum(map(Fraction, totals[level, :, j])) - sum(terms)
        assert abs(error) <= loops.SUM_ERROR * len(terms) * sum(map(abs, terms))


@pytest.mark.parametrize("width", [1, 4, 5, 8, 11])
def test_products_with_the_cells(route, width):
    random = np.random.default_rng(width)
    rows, columns, weights = random.integers(9, size=50), random.integers(6, size=(2, 50)), random.random(50)
    dense, divisors, values = np.zeros((10, 6)), random.random(10), random.normal(size=(6, width))
    np.add.at(dense, (rows, columns), np.tile(weights, (2, 1)))
    links = loops.crossed(rows, columns, weights, dense.shape)
    assert links.nnz == np.count_nonzero(dense)
    assert loops.through(links, divisors, values) == pytest.approx(dense.T / divisors @ dense @ values)
    assert loops.diagonal_through(links, divisors) == pytest.approx((dense.T / divisors @ dense).diagonal())
    few = loops.crossed(rows % 2, columns[:1], weights, (2, 6)).toarray()
    assert few == pytest.approx(np.eye(2)[rows % 2].T * weights @ np.eye(6)[columns[0]])


def test_the_long_sums_of_a_balanced_panel_keep_their_digits(route):
    units, periods = np.divmod(np.arange(600_000), 3)
    links = loops.crossed(units, periods[None], np.ones(len(units)), (200_000, 3))
    assert loops.through(links, np.full(200_000, 3.0), np.eye(3)) == pytest.approx(200_000 / 3, rel=1e-13)


@pytest.mark.parametrize(("width", "levels"), [(1, 6), (7, 6), (11, 20_000)])
@pytest.mark.parametrize("order", "CF")
def test_effects_and_slopes_are_subtracted(route, width, levels, order):
    random = np.random.default_rng(width)
    values, codes, times = (
        random.normal(size=(levels, width)),
        random.integers(levels, size=(2, 603)),
        random.random(603),
    )
    zeros = np.zeros((width, 603), order=order)
    assert (loops.subtract(zeros.copy("K"), [values] * 2, codes) == -values[codes].sum(axis=0).T).all()
    assert (loops.subtract(zeros, [values], codes[:1], times) == -values[codes[0]].T * times).all()


@pytest.mark.parametrize(("count", "levels"), [(1, 4), (2, 4), (3, 20_000)])
@pytest.mark.parametrize("weighted", [False, True])
def test_deductions_are_within_their_bound(route, count, levels, weighted):
    random = np.random.default_rng(count)
    effects = random.integers(-(2**50), 2**50, (count, levels, 7)) / 2.0**30
    codes, others = random.integers(4, size=61), random.integers(levels, size=(count, 61))
    weights, totals = random.random(61) if weighted else np.broadcast_to(1.0, 61), np.zeros((4, 2, 7))
    loops.deduct(totals, codes, effects, others, weights)
    for level, j in np.ndindex(4, 7):
        terms = [
            Fraction(effect[each[i], j]) * Fraction(weights[i])
            for i in np.flatnonzero(codes == level)
            for effect, each in zip(effects, others, strict=True)
        ]
        error = sum(map(Fraction, totals[level, :, j])) + sum(terms)
        assert abs(error) <= loops.SUM_ERROR * len(terms) * sum(map(abs, terms))


@pytest.mark.parametrize("seed", range(4))
def test_components(route, seed):
    codes = np.random.default_rng(seed).integers(20, size=(3, 14))
    dummies = np.hstack([np.eye(20)[levels] for levels in codes])
    reached = np.linalg.matrix_power(dummies.T @ dummies + np.eye(60), 32) > 0
    labels = np.concatenate(loops.components(codes, [20] * 3))
    assert ((labels == labels[:, None]) == reached).all()


def test_a_fit_is_the_same_by_either(route):
    data = random_panel(0, 400, (30, 12, 3))
    fit = lw.fit("y ~ x + z | a + b + c", data, weights="w", errors="hc1")
    full = lw.fit("y ~ x + z + C(a) + C(b) + C(c)", data, weights="w", errors="hc1")
    assert fit.coef.tolist() == full.coef[1:3].tolist()
    assert fit.stderr == pytest.approx(full.stderr[1:3], rel=1e-13)


def test_a_code_out_of_range_is_an_exception():
    compiled = pytest.importorskip("leastwise.transforms.effects._loops")
    for code in (-1, 2):
        codes, one = np.array([code], np.int32), np.ones((1, 1))
        with pytest.raises(ValueError, match="out of range"):
            compiled.accumulate(np.zeros((2, 2, 1)), codes, one, np.zeros(0))
        with pytest.raises(ValueError, match="out of range"):
            compiled.subtract(one, np.zeros((2, 1)), codes, np.zeros(0))
        with pytest.raises(ValueError, match="out of range"):
            compiled.deduct(np.zeros((1, 2, 1)), 0 * codes, np.zeros(0), one, 0 * codes, np.zeros((2, 1)), codes)
        with pytest.raises(ValueError, match="out of range"):
            compiled.diagonal(np.arange(2, dtype=np.int32), codes, one, one, np.zeros(2))
        with pytest.raises(ValueError, match="out of range"):
            compiled.join(np.arange(2, dtype=np.int32), codes, codes, np.zeros(1, np.int32))
