"""Estimates, standard errors and the digits claimed for them, against rational arithmetic."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st
from truth import digits, dot, exact_fit, hard_tables, rational

import leastwise as lw
from leastwise.arithmetic import kernel
from leastwise.estimators import least_squares
from leastwise.opening import open_arrays
from leastwise.pipeline import pose

HARD = hard_tables()


@pytest.mark.parametrize("name", HARD)
def test_hard_tables_are_correctly_rounded(name):
    X, y = HARD[name]
    fit, exact = lw.fit_xy(X, y), exact_fit(X.T, y)
    assert fit.digits == 15
    assert fit.coef.tolist() == [float(value) for value in exact.coef]
    assert digits(fit.stderr, exact.stderr) >= 15


@pytest.mark.parametrize("name", HARD)
def test_millions_of_rows_in_any_order_batching_and_threads(name, monkeypatch):
    X, y = HARD[name]
    exact, copies = exact_fit(X.T, y), 34_000
    n, k = len(y), len(exact.coef)
    stderr = [float(value) * np.sqrt((n - k) / (n * copies - k)) for value in exact.stderr]
    shuffled = np.random.default_rng(0).permutation(n * copies) % n
    by_response = np.repeat(np.argsort(y), copies)
    fits = [lw.fit_xy(X[shuffled], y[shuffled])]
    monkeypatch.setenv("LEASTWISE_THREADS", "1")
    table = {f"x{j}": column[by_response] for j, column in enumerate(X.T)} | {"y": y[by_response]}
    edges = [0, 1, 1000, 77_777, 1_500_001, n * copies]
    fits.append(lw.fit("y ~ .", [{name: v[a:b] for name, v in table.items()} for a, b in pairwise(edges)]))
    for fit in fits:
        assert digits(fit.coef, exact.coef) >= fit.digits == 15
        assert digits(fit.stderr, stderr) >= 14.5


@pytest.mark.parametrize("route", [*kernel.instruction_sets(), "numpy"])
def test_every_route_gives_the_same_answer(route, monkeypatch):
    monkeypatch.setenv("LEASTWISE_KERNEL", route)
    for X, y in HARD.values():
        assert lw.fit_xy(np.tile(X, (100, 1)), np.tile(y, 100)).coef.tolist() == lw.fit_xy(X, y).coef.tolist()


@st.composite
def problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.integers(8, 30)), draw(st.integers(1, 4))
    X = random.normal(size=(rows, width))
    X[:, 1:] = X[:, :1] + 10.0 ** -draw(st.integers(0, 10)) * X[:, 1:]
    y = X @ random.normal(size=width) + 10.0 ** -draw(st.integers(0, 13)) * random.normal(size=rows)
    X = X + np.array([draw(st.sampled_from([0, 0, 10, 2000, 1e6, 1.7e9])) for _ in range(width)])
    dtype = draw(st.sampled_from(["f8", "f8", "f4", "i8"]))
    spread = {"f8": (-140, 140), "f4": (-20, 20), "i8": (3, 9)}[dtype]
    X = (X * [10.0 ** draw(st.integers(*spread)) for _ in range(width)]).astype(dtype)
    y = (y + draw(st.sampled_from([0, 1e9]))) * 10.0 ** draw(st.integers(-140, 140))
    weights = draw(st.sampled_from([None, random.random(rows), random.lognormal(30, 8, rows), np.arange(rows) % 7]))
    return X, y, weights, draw(st.booleans())


def mattering(X, y, weights, intercept, exact):
    """Estimates whose whole effect is above the rounding of y."""
    w = [1] * len(y) if weights is None else rational(weights)
    columns = [[1] * len(y)] * intercept + [rational(column) for column in X.T]
    floor = dot(rational(y), rational(y), w) / 2**106
    return [k for k, column in enumerate(columns) if exact.coef[k] ** 2 * dot(column, column, w) > floor]


@given(problems(), st.sampled_from([1, 1200]))
def test_generated_problems(problem, copies):
    X, y, weights, intercept = problem
    tiled = None if weights is None else np.tile(weights, copies)
    fit = lw.fit_xy(np.tile(X, (copies, 1)), np.tile(y, copies), intercept, tiled)
    kept = np.flatnonzero(~np.isnan(fit.coef))
    X = X[:, kept[intercept:] - intercept]
    exact = exact_fit(X.T, y, weights, intercept)
    matters = mattering(X, y, weights, intercept, exact)
    assert fit.digits == 15
    assert digits([1, *fit.coef[kept][matters]], [1, *(exact.coef[k] for k in matters)]) >= 15
    if copies == 1 and exact.rss:
        assert digits(fit.stderr[kept], exact.stderr) >= 14.5


@pytest.mark.skipif(lw.kernel_name() == "numpy", reason="there is no fast route without the C kernel")
@given(problems())
def test_the_fast_route_never_overstates_its_digits(problem):
    X, y, weights, intercept = problem
    tiled = np.tile(X, (1200, 1)), np.tile(y, 1200), intercept, None if weights is None else np.tile(weights, 1200)
    system = pose(*open_arrays(*tiled, {}))[0].system
    estimate = least_squares.solve(system)
    assume(not len(system.aliased) and estimate.digits)
    assume(not system.moments.is_precise)  # so the test fails as unsatisfiable if the kernel is never used
    exact = exact_fit(X.T, y, weights, intercept)
    matters = mattering(X, y, weights, intercept, exact)
    assert digits([1, *estimate.coefficients[0, matters]], [1, *(exact.coef[k] for k in matters)]) >= estimate.digits


@pytest.mark.parametrize(
    ("x", "degree"),
    [
        (np.linspace(-8.8, -3.1, 40), 10),
        (np.arange(1990, 2025), 6),
        (1.7e9 + np.arange(0, 500, 9), 3),
        (1.7e9 + np.arange(0, 500, 9.1), 3),
    ],
)
@pytest.mark.parametrize("copies", [1, 300])
def test_powers_are_not_rounded(x, degree, copies):
    y = np.random.default_rng(0).normal(size=len(x))
    fit = lw.fit(f"y ~ poly(x, {degree})", {"x": np.tile(x, copies), "y": np.tile(y, copies)})
    exact = exact_fit([[value**k for value in rational(x)] for k in range(1, degree + 1)], y)
    assert digits(fit.coef, exact.coef) >= fit.digits == 15
    at = Fraction(float(x[3]))
    assert digits(fit.predict({"x": x[3:4]}), [sum(b * at**k for k, b in enumerate(exact.coef))]) >= 15


@pytest.mark.skipif(lw.kernel_name() == "numpy", reason="there is no fast route without the C kernel")
@pytest.mark.parametrize("formula", ["y ~ poly(x, 4) + z", "y ~ x + I(x^2) + I(x^3) + I(x^4) + z"])
def test_a_polynomial_far_from_zero_is_centred_within_its_bound(formula, passes, small_batches, tmp_path):
    random = np.random.default_rng(0)
    x, z, y, w = 2000 + 30 * np.sort(random.random(30)), *random.random((3, 30))
    batches = [
        {"x": x[rows], "z": z[rows], "y": y[rows], "w": w[rows]} for rows in np.arange(30).repeat(4).reshape(2, -1)
    ]
    lw.fit(formula, batches, weights="w").save(tmp_path / "model.json")
    assert passes == ["fast", "fast"]
    fit, columns = lw.load(tmp_path / "model.json"), [*([v**k for v in rational(x)] for k in range(1, 5)), rational(z)]
    exact = exact_fit(columns, y, w)
    assert digits(fit.coef, exact.coef) >= fit.digits == 15
    assert digits(fit.stderr * np.sqrt(114 / 24), exact.stderr) >= 14.5

    system, columns = fit.estimate.system, [[1] * 30, *columns, rational(y)]
    units = [Fraction(2) ** -int(scale) for scale in system.moments.scale]
    products = np.array([[4 * dot(a, b, rational(w)) for b in columns] for a in columns]) * np.outer(units, units)
    directions = np.reshape(system.orthonormal.fractions(), (6, 7))
    errors = directions @ (np.reshape(system.moments.gram.fractions(), (7, 7)) - products) @ directions.T
    noise = system.moments.noise(system.orthonormal.floats())
    assert (np.abs(errors) <= np.outer(noise, noise)).all()


def test_digits_fall_honestly_where_even_the_precise_route_runs_out():
    x, y = np.arange(1990, 2025, 0.999)[:35], np.random.default_rng(0).normal(size=35)
    fit = lw.fit("y ~ poly(x, 10)", {"x": x, "y": y})
    exact = exact_fit([[value**k for value in rational(x)] for k in range(1, 11)], y)
    assert 0 < fit.digits < 15
    assert digits(fit.coef, exact.coef) >= fit.digits
    assert "guaranteed" in fit.notes[0]


def test_products_quotients_and_differences_are_not_rounded():
    random = np.random.default_rng(0)
    a, b, y = 1e8 + random.random(30), 3e7 + random.random(30), random.normal(size=30)
    p, q = np.array(rational(a)), np.array(rational(b))
    fit = lw.fit("y ~ I(a/1000) + b + a:b + I(a^3 - 3*a*b^2)", {"a": a, "b": b, "y": y})
    assert digits(fit.coef[:3], exact_fit([p / 1000, q, p**3 - 3 * p * q**2, p * q][: fit.rank - 1], y).coef[:3]) >= 15


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("copies", [1, 500])
def test_integers_beyond_doubles(dtype, copies):
    x, y = (1_700_000_000_000_000_001 + 3 * np.arange(20)).astype(dtype), np.sin(np.arange(20))
    exact = exact_fit([x], y)
    assert digits(lw.fit_xy(np.tile(x, copies), np.tile(y, copies)).coef, exact.coef) >= 15
    assert digits(lw.fit("y ~ x", {"x": np.tile(x, copies), "y": np.tile(y, copies)}).coef, exact.coef) >= 15


def test_float32_is_not_summed_in_float32():
    i = np.arange(200)
    X = np.column_stack([1e6 + i % 7, i % 5]).astype(np.float32)
    assert lw.fit_xy(X, (2 * (i % 7) + 3 * (i % 5) + 1).astype(np.float32)).coef.tolist() == [1 - 2e6, 2, 3]


def test_an_effect_below_the_rounding_of_y_costs_no_digits():
    x = np.tile(np.arange(-50, 51) / 10, 100)
    fit = lw.fit_xy(np.column_stack([x, x**2]), 0.3 * x)
    assert fit.digits == 15
    assert fit.coef[[0, 2]].tolist() == [0, 0]


def test_batches_of_very_different_sizes_merge():
    random = np.random.default_rng(0)
    batches = [{"x": random.normal(size=10) * size, "y": random.normal(size=10)} for size in (1e-200, 0, 1, 1e-9, 1e30)]
    x, y = (np.concatenate([batch[name] for batch in batches]) for name in "xy")
    assert digits(lw.fit("y ~ x", iter(batches)).coef, exact_fit([x], y).coef) >= 15


@pytest.mark.parametrize("levels", [3, 25])
@pytest.mark.parametrize("weighted", [False, True])
def test_categories_beside_timestamps(levels, weighted):
    random = np.random.default_rng(0)
    g, t = np.arange(150) % levels, 1.7e9 + random.random(150) * 300
    data = {
        "g": g,
        "h": np.arange(150) // 75,
        "t": t,
        "y": random.normal(size=150),
        "w": random.random(150) if weighted else np.ones(150),
    }
    fit = lw.fit(
        "y ~ t + C(g) + t:C(h)", {name: np.tile(v, 100) for name, v in data.items()}, weights="w" if weighted else None
    )
    exact = exact_fit([t, *((g == k) * 1 for k in range(1, levels)), t * data["h"]], data["y"], data["w"])
    assert digits(fit.coef, exact.coef) >= 15


def test_sparse_matrices_are_exact():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 5)) * (random.random((60, 5)) < 0.4) * [1e12, 1, 1e-9, 1, 1]
    y, w = random.normal(size=60), random.random(60)
    fit = lw.fit_xy(scipy.sparse.coo_array(X), y, weights=w)
    assert digits(fit.coef, exact_fit(X.T, y, w).coef) >= 15
    np.testing.assert_allclose(fit.predict(scipy.sparse.csr_array(X)), fit.predict(X), rtol=1e-12)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_wide_systems(offset, monkeypatch):
    """The rows come in pairs whose residuals cancel, so the exact answer is the planted one."""
    monkeypatch.setattr("leastwise.moments.basis._BAND", 64)
    random = np.random.default_rng(0)
    X, planted = random.integers(-99, 99, (400, 150)) + offset, random.integers(1, 99, 150)
    noise = random.integers(1, 9, 400)
    fit = lw.fit_xy(np.vstack([X, X]), np.concatenate([X @ planted + 7 + noise, X @ planted + 7 - noise]))
    assert fit.coef.tolist() == [7, *planted]
    centred = X - offset - (X - offset).mean(axis=0)
    expected = np.sqrt(np.linalg.inv(2 * centred.T @ centred).diagonal() * 2 * (noise @ noise) / (800 - 151))
    np.testing.assert_allclose(fit.stderr[1:], expected, rtol=1e-13)


def dominated(kind, size):
    """Three columns, of which the last is a dummy for the first row if y is to be absorbed."""
    random = np.random.default_rng(0)
    X, w = random.normal(size=(40, 3)), None
    y = X[:, :2] @ [1, 2] + random.normal(size=40)
    if kind == "y":
        y[0], X[:, 2] = size, np.arange(40) == 0
    elif kind == "weight":
        w = np.append(size**1.5, np.ones(39))
    else:
        X[: 5 if kind == "rows" else 1] = size
        y[: {"x": 0, "row": 1, "rows": 5}[kind]] = size
    return X, y, w


@pytest.mark.parametrize("kind", ["y", "weight", "x", "row", "rows"])
@pytest.mark.parametrize("size", [1e13, 1e20, 9.97e36, 1e80])
def test_a_few_huge_rows_hide_nothing(kind, size, tmp_path):
    X, y, w = dominated(kind, size)
    exact, table = exact_fit(X.T, y, w), {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y, "w": w}
    batches = [{name: v[rows] for name, v in table.items() if v is not None} for rows in (slice(25), slice(25, 40))]
    lw.fit_xy(X, y, weights=w).save(tmp_path / "model.json")
    for fit in (
        lw.load(tmp_path / "model.json"),
        lw.fit_xy(scipy.sparse.csr_array(X), y, weights=w),
        lw.fit("y ~ a + b + c", iter(batches[::-1]), weights=None if w is None else "w"),
    ):
        assert digits(fit.coef, exact.coef) >= fit.digits == 15
        assert digits(fit.stderr, exact.stderr) >= 14.5
        assert np.isfinite(fit.t).all()
        assert all("--missing" in note or "--errors" in note for note in fit.notes)  # earned by the huge rows
    many = lw.fit_xy(np.tile(X, (300, 1)), np.tile(y, 300), weights=None if w is None else np.tile(w, 300))
    assert digits(many.coef, exact.coef) >= many.digits == 15


def test_a_huge_row_in_a_batch_of_its_own():
    X, y, _ = dominated("row", 1e20)
    batches = ({"a": X[rows, 0], "b": X[rows, 1], "y": y[rows]} for rows in (slice(1), slice(1, 40)))
    assert digits(lw.fit("y ~ a + b", batches).coef, exact_fit(X.T[:2], y).coef) >= 15


def test_robust_errors_beside_an_absorbed_huge_value():
    X, y, _ = dominated("y", 1e80)
    expected = lw.fit_xy(X[1:, :2], y[1:], errors="hc0").stderr
    np.testing.assert_allclose(lw.fit_xy(X, y, errors="hc0").stderr[:3], expected, rtol=1e-12)


def test_rounding_is_still_rounding_beside_a_huge_row():
    X, y, _ = dominated("row", 1e20)
    X[:, 2] = 0.3 * X[:, 0] + 273.15
    assert np.isnan(lw.fit_xy(X, y).coef).tolist() == [False, False, False, True]
    assert "perfect" in lw.fit_xy(X[:, :2], X[:, :2] @ [0.1, 0.7]).notes[0]


@pytest.mark.parametrize("kind", ["y", "row"])
def test_rows_too_huge_to_see_past_are_refused(kind):
    with pytest.raises(lw.LeastwiseError, match="so much larger than the rest"):
        lw.fit_xy(*dominated(kind, 1e300)[:2])


def test_a_noisy_polynomial_far_from_zero_is_not_called_perfect():
    random = np.random.default_rng(0)
    x = 2000 + 30 * random.random(50)
    assert not lw.fit("y ~ poly(x, 7)", {"x": x, "y": random.normal(size=50)}).notes
    assert "perfect" in lw.fit("y ~ poly(x, 3)", {"x": x, "y": (x - 2015) ** 3 / 7}).notes[0]


@given(st.integers(0, 2**32), st.integers(0, 6), st.booleans())
def test_heavy_tails(seed, spare, is_noisy):
    random = np.random.default_rng(seed)
    width = int(random.integers(1, 4))
    X, w = random.standard_cauchy((width + 1 + spare, width)) ** 7, random.lognormal(0, 20, width + 1 + spare)
    y = X @ random.normal(size=width) + is_noisy * random.standard_cauchy(len(X)) ** 7
    fit = lw.fit_xy(X, y, weights=w)
    assume(fit.rank == width + 1)
    exact = exact_fit(X.T, y, w)
    matters = mattering(X, y, w, True, exact)
    assert digits([1, *fit.coef[matters]], [1, *(exact.coef[k] for k in matters)]) >= fit.digits
    assert is_noisy or np.isnan(fit.t).all()
