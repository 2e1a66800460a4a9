"""The wide route, held to a few columns so that rational arithmetic can judge it."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from truth import digits, dot, exact_fit, rational

import leastwise as lw
from leastwise.arithmetic import kernel
from leastwise.moments import tally, wide

pytestmark = pytest.mark.skipif(lw.kernel_name() == "numpy", reason="there is no wide route without the C kernel")


@pytest.fixture(scope="module")
def always_wide():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_FEWEST_COLUMNS", "_FEWEST_PRODUCTS"):
            patch.setattr(wide, name, 0)
        patch.setattr(tally, "_SMALL", 0)
        yield


def took_the_route(fit):
    return fit.estimate.system.moments.mixing is not None


@st.composite
def problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.integers(20, 60)), draw(st.integers(1, 5))
    X = random.normal(size=(rows, width)) + draw(st.sampled_from([0, 1, 10])) * random.normal(size=(rows, 1))
    y = X @ random.normal(size=width) + 10.0 ** -draw(st.integers(0, 6)) * random.normal(size=rows)
    X += [draw(st.sampled_from([0, 3, 2000])) for _ in range(width)]
    X *= [10.0 ** draw(st.integers(-100, 100)) for _ in range(width)]
    weights = draw(st.sampled_from([None, random.random(rows), random.lognormal(40, 1, rows)]))
    return X, y + draw(st.sampled_from([0, 100])), weights, draw(st.booleans())


@given(problems())
def test_its_bounds_and_digits_hold(always_wide, problem):
    X, y, weights, intercept = problem
    fit, exact = lw.fit_xy(X, y, intercept, weights), exact_fit(X.T, y, weights, intercept)
    assert digits(fit.coef, exact.coef) >= fit.digits == 15
    assert digits([fit.rss], [exact.rss]) >= 15
    assert digits(fit.stderr, exact.stderr) >= 11
    assume(took_the_route(fit))

    moments, w = fit.estimate.system.moments, [1] * len(y) if weights is None else rational(weights)
    columns = [[1] * len(y), *map(rational, X.T), rational(y)]
    units = [Fraction(2) ** -int(scale) for scale in moments.scale]
    products = np.array([[dot(a, b, w) for b in columns] for a in columns]) * np.outer(units, units)
    errors = np.reshape(moments.gram.fractions(), products.shape) - products
    rough = np.vstack([np.eye(len(columns)), fit.estimate.system.fitted.values])
    combinations = np.array([rational(row) for row in rough])
    errors = np.abs(combinations @ errors @ combinations.T)
    assert (errors <= np.outer(moments.noise(rough), moments.noise(rough))).all()
    assert (errors[-1, :-2] <= moments.noise(rough[-1], rough[:-2]) * moments.noise(rough[:-2])).all()
    doubled = moments + moments
    assert (2 * errors <= 1.001 * np.outer(doubled.noise(rough), doubled.noise(rough))).all()


@pytest.mark.parametrize("instruction_set", kernel.instruction_sets())
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda X: X.astype("f4")[::-1]])
@pytest.mark.parametrize("rows", [47, 48, 481, 1000])
def test_both_passes_keep_their_bounds_on_several_threads(instruction_set, layout, rows, monkeypatch):
    monkeypatch.setenv("LEASTWISE_KERNEL", instruction_set)
    monkeypatch.setattr(kernel, "_PAIRS_A_THREAD", 1)
    random = np.random.default_rng(rows)
    X, weights = layout(random.integers(2**52, size=(rows, 19)).astype(float)), random.integers(1, 2**30, rows)
    whole = np.vectorize(int, [object])
    products, frame = whole(X).T @ (whole(X) * whole(weights)[:, None]), np.tile([0.0, 1.0], (20, 1))
    norms = np.sqrt(products.diagonal().astype(float))

    (rounded, _), extremes = kernel.cross_products(list(X.T), weights, frame, exact=False)
    assert extremes.T.tolist() == [X.min(axis=0).tolist(), X.max(axis=0).tolist()]
    assert (abs(whole(rounded) - products) <= kernel.error_bound(rows, True, False) * np.outer(norms, norms)).all()

    combination = random.integers(2**52, size=19).astype(float)
    parts = kernel.residual_products(list(X.T), weights, frame, combination)
    bound = (kernel.residual_error_bound(rows) + 23**2 * 2.0**-106) * norms * (norms @ combination)
    assert (abs(whole(parts).sum(axis=0) - products @ whole(combination)) <= bound).all()


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = random.random((7000, 200))
    return X, X @ random.normal(size=200) + random.normal(size=7000)


def test_it_gives_what_the_exact_kernel_does(table, tmp_path, monkeypatch):
    X, y = table
    fit = lw.fit_xy(X, y, errors="hc1")
    fit.save(tmp_path / "model.json")
    monkeypatch.setattr(wide, "_FEWEST_COLUMNS", 1000)
    exact = lw.fit_xy(X, y, errors="hc1")
    assert not took_the_route(exact)

    def statistics(fit):
        test, squares = fit.test("x1 = x2, x3 = 0"), fit.anova()["sum_sq"]
        return [
            *fit.stderr,
            fit.r2,
            fit.f,
            test.f,
            fit.loss(exact.coef * 1.001),
            *squares,
            *fit.predict_interval(X[0])[0],
        ]

    for found in (fit, lw.load(tmp_path / "model.json")):
        assert took_the_route(found)
        assert found.coef.tolist() == exact.coef.tolist()
        np.testing.assert_allclose(statistics(found), statistics(exact), rtol=1e-12)


@pytest.mark.parametrize("gap", [5e-3, 0])
def test_nearly_dependent_columns_leave_it(table, gap):
    X, y = table[0].copy(), table[1]
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    fit = lw.fit_xy(X, y)
    assert not took_the_route(fit)
    assert (fit.digits, fit.rank) == (15, 200 + bool(gap))


def test_it_can_be_compared_with_a_narrower_fit(table):
    X, y = table
    fit = lw.fit_xy(X, y)
    assert fit.compare(lw.fit_xy(X[:, :-1], y)).f == pytest.approx(fit.t[-1] ** 2, rel=1e-10)
