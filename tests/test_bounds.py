"""Each error bound against rational arithmetic, with its inputs as wrong as they are allowed to be.

Real errors are far below their bounds, so a fit on real moments would not show that a term is missing.
"""

from dataclasses import replace
from fractions import Fraction
from importlib import import_module
from itertools import combinations, product

import numpy as np
import pytest
from truth import digits, dot, exact_fit, inverted, rational, root

import leastwise as lw
from leastwise.arithmetic.fixed import Fixed
from leastwise.estimators.resistant.simplex import CheckLoss
from leastwise.moments.moments import GRAM_BITS, Moments, shifted
from leastwise.moments.precise import precise_moments
from leastwise.transforms.effects.absorption import absorbed
from leastwise.transforms.effects.graph import Graph
from leastwise.transforms.effects.loops import SUM_ERROR
from leastwise.transforms.effects.solver import Solver

fractions = np.vectorize(Fraction, otypes=[object])


def exactly(fixed):
    return np.reshape(np.array(fixed.fractions(), object), fixed.shape)


def whole_columns(seed, count, rows, offset=0):
    """The ones, then columns of whole numbers, whose sums are exact in doubles."""
    return np.vstack([np.ones(rows), offset + np.random.default_rng(seed).integers(-99, 100, (count, rows))])


def cross_products(columns):
    return fractions(columns) @ fractions(columns).T


def moments_of(columns):
    values = Fixed.of(columns, GRAM_BITS)
    return Moments.of_products(values.inner(values), 2.0**-100 * np.linalg.norm(columns, axis=1), columns.shape[1])


def perturbed(moments, share, signs):
    """With radii of this share of the shifted columns' norms, and every entry off by nearly all that they allow."""
    radius = share * np.sqrt(shifted(moments.gram, -moments.centre).diagonal().floats())
    error = Fixed.of(0.999 * np.outer(signs * radius, signs * radius), GRAM_BITS)
    return replace(moments, gram=moments.gram + shifted(error, moments.centre), radius=radius)


def sign_patterns(count):
    return [np.array([1, *rest]) for rest in product((1, -1), repeat=count - 1)]


def share_of_bound(moments, truth):
    """The largest error among the shifted columns, as a share of its bound. `truth` is in the data's units."""
    units = np.array([Fraction(2) ** power for power in moments.scale.tolist()])
    shift = np.eye(len(units), dtype=object)
    shift[:, 0] -= fractions(moments.centre)
    errors = shift @ (exactly(moments.gram) - truth / np.outer(units, units)) @ shift.T
    return (np.abs(errors.astype(float)) / np.outer(moments.radius, moments.radius)).max()


@pytest.mark.parametrize(("shift", "scale"), [(1000, 0), (0, 0), (1500, 0), (1500, 3)])
def test_sums_and_differences_of_moments(shift, scale):
    first, second = whole_columns(0, 2, 30, 1000), whole_columns(1, 2, 20, shift)
    scales = np.array([0, scale, -scale])
    a = replace(moments_of(first), shift=np.array([0.0, 1000, 1000]))
    b = replace(moments_of(np.ldexp(second, -scales[:, None])), shift=np.array([0.0, shift, shift]), scale=scales)
    one, other, shares = cross_products(first), cross_products(second), []
    for signs, other_signs in product(sign_patterns(3), repeat=2):
        wrong_a, wrong_b = perturbed(a, 1e-6, signs), perturbed(b, 1e-6, other_signs)
        shares += [share_of_bound(wrong_a + wrong_b, one + other), share_of_bound(wrong_a + wrong_b - wrong_b, one)]
    assert 0.9 < max(shares) <= 1


@pytest.mark.parametrize("shift", [0.0, 1000.0])
def test_combinations_of_moments(shift):
    columns = whole_columns(2, 3, 20, 1000)
    moments = replace(moments_of(columns), shift=np.array([0, shift, shift, shift]))
    factors = np.vstack([[-1000, 1, 0, 0], [0, 1, -1, 0], np.random.default_rng(2).normal(size=(3, 4))])
    truth = fractions(factors) @ cross_products(columns) @ fractions(factors).T
    combined = (perturbed(moments, 1e-6, signs).combine(Fixed.of(factors, GRAM_BITS)) for signs in sign_patterns(4))
    assert 0.9 < max(share_of_bound(each, truth) for each in combined) <= 1


def test_a_combination_too_small_for_the_bits_kept():
    columns, factors = whole_columns(2, 1, 20), np.array([[1e-45, 1e-45]])
    truth = fractions(factors) @ cross_products(columns) @ fractions(factors).T
    assert 0 < share_of_bound(moments_of(columns).combine(Fixed.of(factors, GRAM_BITS)), truth) <= 1


def test_a_difference_keeps_the_rounding_error_of_both_columns():
    columns = whole_columns(3, 2, 20, 10**6)
    moments = replace(moments_of(columns), rounding=np.array([0, 1e-7, 1e-9]))
    moved = np.linalg.norm(1e-7 * columns[1] + 1e-9 * columns[2])
    assert moments.combine(Fixed.of(np.array([[0.0, 1, -1]]), 0)).rounding_error == pytest.approx([moved], rel=1e-6)


def absorbed_share(columns, codes, sum_signs=0, solver=Solver):
    """Each level's sums are off by their stated error, times its sign."""
    dummies = [1.0 * (np.unique(levels)[:, None] == levels) for levels in codes]
    counts, rows = [each.sum(axis=1) for each in dummies], np.ones(columns.shape[1])
    sums = []
    for each, count in zip(dummies, counts, strict=True):
        errors = SUM_ERROR * count[:, None] * (each @ np.abs(columns.T)) * sum_signs
        errors[:, 0] = 0
        sums.append(np.stack([each @ columns.T, errors], axis=1))
    graph = Graph([levels.astype(np.int32) for levels in codes], list(map(len, counts)), rows, (rows,))
    left = absorbed(moments_of(columns), sums, solver(graph, counts))[0]

    independent = np.vstack([dummies[0], *(each[1:] for each in dummies[1:])])
    level_sums, inverse = fractions(independent @ columns.T), inverted(fractions(independent @ independent.T).tolist())
    truth = cross_products(columns) - level_sums.T @ np.array(inverse) @ level_sums
    truth[0, 0] = len(rows)
    return share_of_bound(left, truth)


@pytest.mark.parametrize("offset", [10**6, 10**12])
def test_absorbing_with_wrong_level_sums(offset):
    levels, columns = np.arange(60) % 4, whole_columns(4, 2, 60, offset)
    columns[1:] += 500 * (-1) ** levels
    assert 0.01 < absorbed_share(columns, [levels], sum_signs=(-1) ** np.arange(4)[:, None]) <= 1


def test_absorbing_along_a_chain_of_levels():
    class Drifting(Solver):
        """Its errors grow along the chain and nearly cancel in each cell, so that each level's equation hides them."""

        def solve(self, sums, floor):
            first, second = super().solve(sums, floor)
            drift = 1e-6 * np.cos(np.linspace(0, np.pi, len(first) + len(second)))[:, None]
            return [first + drift[::2], second - drift[1::2]]

    cells = np.arange(31).repeat(2)
    assert 0.01 < absorbed_share(whole_columns(5, 2, 62), [(cells + 1) // 2, cells // 2], solver=Drifting) <= 1


@pytest.fixture
def spare_digits(monkeypatch):
    """The least by which the correct digits exceed those claimed, over fits on moments that are wrong in every way."""

    def least(fit, truth, columns, share, shift=0):
        spare, shifts = [], shift * (np.arange(columns) > 0)
        for signs in sign_patterns(columns):
            monkeypatch.setattr(
                import_module("leastwise.moments.tally"),
                "precise_moments",
                lambda block, signs=signs: perturbed(replace(precise_moments(block), shift=shifts), share, signs),
            )
            found = fit()
            assert 0 < found.digits < 15
            spare.append(digits(np.asarray(found.coef), truth) - found.digits)
        return min(spare)

    return least


def test_digits_of_least_squares(spare_digits):
    a, b, noise = np.random.default_rng(6).normal(size=(3, 30))
    x, y = [a, a + b / 100], 1 + a + b + noise
    assert 0 <= spare_digits(lambda: lw.fit_xy(np.transpose(x), y), exact_fit(x, y).coef, 4, 1e-6) < 2


def test_digits_after_a_first_stage_that_cancels(spare_digits):
    z, signal, noise, other = np.random.default_rng(7).normal(size=(4, 30))
    table = {"z": z, "twin": z + 1e-4 * signal, "d": z + signal + noise, "y": 1 + 4 * z + noise + other}
    instruments = [table["z"], table["twin"]]
    first = exact_fit(instruments, table["d"]).coef
    fitted = [dot(first, [1, *row]) for row in zip(*map(rational, instruments), strict=True)]
    truth = exact_fit([fitted], table["y"]).coef
    assert 0 <= spare_digits(lambda: lw.fit("y ~ 1 | d ~ z + twin", table), truth, 5, 1e-7) < 3


def exact_lasso(x, y, alpha, intercept=True):
    """Where every slope is positive, the penalty takes n·alpha·sd from each column's product with y."""
    n, plain = len(y), exact_fit(x, y, intercept=intercept)
    pulls = [0] * intercept + [
        Fraction(alpha) * root(n * dot(each, each) - sum(each) ** 2) for each in map(rational, x)
    ]
    coef = [value - dot(row, pulls) for value, row in zip(plain.coef, plain.inverse, strict=True)]
    assert min(coef[-len(x) :]) > 0
    return coef


def test_digits_of_the_lasso(spare_digits):
    a, b, noise = np.random.default_rng(8).normal(size=(3, 30))
    x, y = [a, a + b / 10], 3 + 4 * a + b / 5 + noise / 100
    truth = exact_lasso(x, y, 0.125)
    assert 0 <= spare_digits(lambda: lw.fit_xy(np.transpose(x), y, method=lw.Lasso(0.125)), truth, 4, 1e-6) < 2


def test_digits_of_the_lassos_intercept_on_centred_columns(spare_digits):
    half, noise = np.random.default_rng(8).normal(size=(2, 15))
    x, y = np.append(half, -half), np.append(half + noise, -half - noise) + 1e-6
    truth = exact_lasso([x], y, 0.125)
    assert 0 <= spare_digits(lambda: lw.fit_xy(x[:, None], y, method=lw.Lasso(0.125)), truth, 3, 1e-6) < 2


def test_digits_of_the_lasso_with_offsets_and_no_intercept(spare_digits):
    a, b, noise = np.random.default_rng(8).normal(size=(3, 30))
    x, y = [100 + a, 100 + b], 100 + a + b + noise
    truth, table = exact_lasso(x, y, 0.125, intercept=False), {"a": x[0], "b": x[1], "y": y}
    assert spare_digits(lambda: lw.fit("y ~ 0 + a + b", table, method=lw.Lasso(0.125)), truth, 4, 1e-6, 100.0) >= 0


@pytest.mark.parametrize("error", [1e-6, 1e-11])
def test_digits_of_a_median_that_is_off_by_its_last_step(monkeypatch, error):
    x, noise = np.random.default_rng(9).normal(size=(2, 15))
    y, through = 1 + 2 * x + noise, CheckLoss.through

    def unfinished(loss, vertex):
        plane, step = through(loss, vertex)
        step = error * (-1.0) ** np.arange(len(step))
        return loss.space.moved(plane, step), step

    monkeypatch.setattr(CheckLoss, "through", unfinished)
    lines = (exact_fit([x[pair]], y[pair]).coef for pair in map(list, combinations(range(len(x)), 2)))
    truth = min(lines, key=lambda line: np.abs(fractions(y) - line[0] - line[1] * fractions(x)).sum())
    fit = lw.fit_xy(x[:, None], y, method="quantile")
    assert fit.digits <= digits(np.asarray(fit.coef), truth) < fit.digits + 2


@pytest.mark.parametrize("size", [1e31, 1e40])
def test_a_fold_that_dwarfs_the_others_leaves_no_error_in_them(size):
    folds, (x, noise) = np.arange(24) % 3, np.random.default_rng(10).normal(size=(2, 24))
    x, y, square = np.where(folds == 0, size * x, x), 1 + 2 * x + noise, 0
    for fold in range(3):
        out = folds == fold
        intercept, slope = exact_fit([x[~out]], y[~out]).coef
        square += ((fractions(y[out]) - intercept - slope * fractions(x[out])) ** 2).sum()
    fit = lw.fit("y ~ x", {"x": x, "y": y, "fold": folds}, folds="fold")
    assert digits([fit.cv["rmse"]], [root(square / 24)]) > 14
