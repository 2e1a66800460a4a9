import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.sparse.linalg
from hypothesis import given
from hypothesis import strategies as st
from truth import digits, exact_fit, hard_tables

import leastwise as lw
from leastwise.estimators.descent import conjugate, stochastic

RANDOM = np.random.default_rng(0)
X = 2 * RANDOM.random((100, 3))
Y = 4 + X @ [3, -1, 0.5] + RANDOM.normal(size=100)


@pytest.mark.parametrize("steps", [0, 1, 6, 100, 1500])
@pytest.mark.parametrize("start", [{}, {"start": [1, 2, 3, 4]}, {"seed": 7}])
def test_textbook_iterates_are_those_of_a_numpy_loop(steps, start):
    design = np.column_stack([np.ones(100), X])
    theta = (
        np.random.default_rng(7).standard_normal(4) if "seed" in start else np.array(start.get("start", [0] * 4), float)
    )
    path = [theta]
    for _ in range(steps):
        path.append(path[-1] - 0.02 * design.T @ (design @ path[-1] - Y) / 100)
    fit = lw.fit_xy(X, Y, method=lw.GradientDescent(0.02, steps, **start))
    recorded = np.array(path)[fit.descent.step_numbers]
    residuals = recorded @ design.T - Y
    np.testing.assert_allclose(fit.coef, path[-1], rtol=1e-12)
    np.testing.assert_allclose(fit.descent.path, recorded, rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(fit.descent.losses, (residuals**2).sum(axis=1) / 2, rtol=1e-12)
    np.testing.assert_allclose(fit.descent.gradient_norms, np.linalg.norm(residuals @ design, axis=1) / 100, rtol=1e-10)
    assert (fit.converged, fit.descent.steps) == (False, steps)
    assert np.isnan([*fit.stderr, *fit.p, fit.f]).all()
    assert "not converged" in fit.notes[0]
    assert fit.digits <= max(digits(fit.coef, exact_fit(X.T, Y).coef), 0)


@pytest.mark.parametrize("rate", [0.1, None])
@pytest.mark.parametrize("weights", [None, X[:, 0]])
def test_a_converged_run_has_eight_digits_and_the_full_inference(rate, weights):
    fit = lw.fit_xy(X, Y, weights=weights, method=lw.GradientDescent(rate), errors="hc1")
    assert fit.converged
    assert digits(fit.coef, exact_fit(X.T, Y, weights).coef) >= fit.digits >= 8
    np.testing.assert_allclose(fit.stderr, lw.fit_xy(X, Y, weights=weights, errors="hc1").stderr, rtol=1e-8)


@pytest.mark.parametrize("rate", [0.1, None])
def test_zero_estimates_and_aliased_columns(rate):
    method = lw.GradientDescent(rate)
    assert lw.fit_xy([0, 1, 2, 3], [0, 2, 4, 6], method=method).digits >= 8
    twins = np.column_stack([X, X[:, 0] + 1])
    np.testing.assert_allclose(lw.fit_xy(twins, Y, method=method).coef, lw.fit_xy(twins, Y).coef, rtol=1e-8)


def test_the_tolerance_is_on_the_gradient():
    norms = lw.fit_xy(X, Y, method=lw.GradientDescent(0.1, tolerance=1e-3)).descent.gradient_norms
    assert norms[-1] <= 1e-3 < norms[-2]


def test_honest_endings(altitude, monkeypatch):
    with pytest.raises(lw.LeastwiseError, match=r"largest stable rate is 3\.53e-07"):
        lw.fit("temperature ~ height", altitude, method=lw.GradientDescent(0.1))
    monkeypatch.setattr("leastwise.estimators.descent.textbook._DEFAULT_STEPS", (100, 100))
    with pytest.raises(lw.LeastwiseError, match="not reached the optimum"):
        lw.fit("temperature ~ height", altitude, method=lw.GradientDescent(3e-7))
    assert len(lw.fit("temperature ~ height", altitude, method=lw.GradientDescent(3e-7, 50_000)).descent.losses) < 1500


@pytest.mark.parametrize("method", [lw.GradientDescent(max_steps=2), lw.StochasticDescent(max_steps=1)])
def test_a_step_limit_cuts_a_real_descent_short(method):
    fit = lw.fit_xy(X, Y, method=method)
    assert not fit.converged
    assert (np.diff(fit.descent.losses) < 0).all()
    assert fit.descent.loss == pytest.approx(lw.fit_xy(X, Y).loss(fit.coef), rel=1e-12)


@pytest.mark.parametrize("name", hard_tables())
def test_self_tuning_descent_on_hard_tables(name):
    x, y = hard_tables()[name]
    fit = lw.fit_xy(x, y, method="gd")
    assert digits(fit.coef, exact_fit(x.T, y).coef) >= fit.digits >= 8


@given(
    st.integers(0, 2**32),
    st.integers(1, 12),
    st.sampled_from([0, 0.9, 0.999]),
    st.booleans(),
    st.sampled_from([1, 1e-6]),
)
def test_the_defaults_reach_the_optimum(seed, width, correlation, intercept, noise):
    random = np.random.default_rng(seed)
    z = np.sqrt(correlation) * random.normal(size=(200, 1)) + np.sqrt(1 - correlation) * random.normal(
        size=(200, width)
    )
    x = (z + random.choice([0, 10, 1e6 if intercept else 100], width)) * 10.0 ** random.integers(-6, 10, width)
    y = z @ random.normal(size=width) + noise * random.normal(size=200)
    exact, batch, stochastic = (lw.fit_xy(x, y, intercept, method=method) for method in ("exact", "gd", "sgd"))
    assert batch.converged and stochastic.converged
    assert digits(batch.coef, exact.coef) >= 8
    assert np.abs((stochastic.coef - exact.coef) / exact.stderr).max() < 1e-3


def sorted_table(rows):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"t": 1.7e9 + random.normal(size=rows), "g": random.integers(0, 40, rows), "w": random.random(rows)}
    )
    return frame.assign(y=frame.t - 1.7e9 + frame.g + random.normal(size=rows)).sort_values("y")


def test_stochastic_descent_on_a_stream_sorted_by_y():
    data = sorted_table(120_000)
    exact = lw.fit("y ~ t + C(g)", data, weights="w")
    fit = lw.fit("y ~ t + C(g)", (data[k : k + 20_000] for k in range(0, len(data), 20_000)), weights="w", method="sgd")
    assert fit.names == exact.names
    assert np.abs((fit.coef - exact.coef) / exact.stderr).max() < 0.01
    assert [fit.r2, fit.sigma, fit.loglik] == pytest.approx([exact.r2, exact.sigma, exact.loglik], rel=1e-9)
    assert fit.digits == 0
    assert np.isnan(fit.stderr).all()


def test_stochastic_descent_repeats_by_seed():
    first, again, other = (
        lw.fit_xy(X, Y, method=lw.StochasticDescent(1, seed=seed)).coef.tolist() for seed in (1, 1, 2)
    )
    assert first == again != other


def test_stochastic_descent_passes_the_column_limit():
    random = np.random.default_rng(0)
    wide = scipy.sparse.random_array((60_000, 12_000), density=10 / 12_000, rng=random, format="csr")
    y = wide @ random.normal(size=12_000) + random.normal(size=60_000)
    tracemalloc.start()
    fit = lw.fit_xy(wide, y, intercept=False, method="sgd")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2 * 8 / 10
    least = scipy.sparse.linalg.lsmr(wide, y, atol=1e-12, btol=1e-12)[3] ** 2 / 2
    assert [fit.loss(), ((fit.predict(wide) - y) ** 2).sum() / 2] == pytest.approx([least] * 2, rel=1e-9)


def test_stochastic_descent_on_degenerate_data():
    fit = lw.fit_xy(np.column_stack([X[:, 0], np.full(100, 0.3), 2 * X[:, 0]]), Y, method="sgd")
    assert np.isnan(fit.coef[2])
    assert np.isnan(fit.predict([[1, 0.3, 2], [1, 0.4, 2]])).tolist() == [False, True]
    assert fit.loss() == pytest.approx(lw.fit_xy(X[:, 0], Y).loss())
    assert lw.fit_xy(X, np.full(100, 0.1), method="sgd").coef.tolist() == pytest.approx([0.1, 0, 0, 0])


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: lw.GradientDescent(-1),
        lambda: lw.GradientDescent(max_steps=1.5),
        lambda: lw.GradientDescent(start=[np.nan]),
        lambda: lw.StochasticDescent(batch_size=0),
        lambda: lw.fit_xy(X, Y, method=lw.GradientDescent(start=[1])),
        lambda: lw.fit_xy(X, Y, method="newton"),
        lambda: lw.fit_xy(X, Y, method="sgd", errors="hc1"),
        lambda: lw.fit_xy(X, Y, method="sgd").diagnose((X, Y)),
        lambda: lw.fit_xy(X * 1e170, Y, method=lw.GradientDescent(0.1)),
    ],
)
def test_refusals(attempt):
    with pytest.raises(lw.LeastwiseError):
        attempt()


@pytest.mark.parametrize("case", ["plain", "no compiler", "long indices", "perfect", "slow"])
def test_a_sparse_matrix_in_memory_starts_with_conjugate_gradients(case, monkeypatch, passes):
    monkeypatch.setattr(conjugate, "_FEWEST_ENTRIES", 0)
    monkeypatch.setattr(stochastic, "_SMALL_CELLS", 0)
    random = np.random.default_rng(0)
    matrix = scipy.sparse.csr_array(random.random((500, 30)) * (random.random((500, 30)) < 0.2) * np.arange(30))
    y, w = 5 + matrix @ random.normal(size=30) + (case != "perfect") * random.normal(size=500), random.random(500)
    if case == "no compiler":
        monkeypatch.setattr(conjugate, "_curve_in_c", None)
    elif case == "long indices":
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    elif case == "slow":
        monkeypatch.setattr(stochastic, "_CONJUGATE_STEPS", 3)
    fit = lw.fit_xy(matrix, y, weights=w, method="sgd")
    assert (len(passes) > 2) == (case in ("perfect", "slow"))
    exact = lw.fit_xy(matrix, y, weights=w)
    np.testing.assert_allclose(fit.coef, exact.coef, atol=1e-5)
    assert fit.rss == pytest.approx(exact.rss, rel=1e-11, abs=1e-18)
    assert (np.diff(fit.descent.losses) <= 1e-9).all()


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-10, 1e300), (1, 4e307), (1e-310, 1), (1e300, 1e-300)])
def test_a_stochastic_descent_refuses_estimates_out_of_range(x_unit, y_unit):
    x = np.sin(np.arange(50))
    with pytest.raises(lw.LeastwiseError, match="'x' is beyond the range"):
        lw.fit("y ~ x", {"x": x * x_unit, "y": (x + np.cos(np.arange(50))) * y_unit}, method="sgd")
