"""Prediction intervals of penalised and resistant fits."""

import numpy as np
import pytest

import leastwise as lw
from leastwise.estimators.held_out import HeldOut

METHODS = [lw.Ridge(0.1), lw.Lasso(), lw.ElasticNet(0.05), lw.Huber(), lw.Quantile(0.8)]


def skewed(seed, n, p):
    random = np.random.default_rng(seed)
    X, weights = random.normal(size=(n, p)), random.uniform(0.1, 10, n)
    return X, X[:, :3].sum(axis=1) + random.lognormal(size=n) / np.sqrt(weights), weights


@pytest.mark.parametrize("p", [4, 60])
def test_a_ridges_errors_are_those_of_leaving_each_row_out(p):
    X, y, w = skewed(0, 30, p)
    design = np.column_stack([np.ones(30), X])
    penalty = 0.3 * w.sum() * np.diag([0, *np.cov(X.T, aweights=w, ddof=0).diagonal()])
    errors = []
    for row in range(30):
        weighted = design.T * np.where(np.arange(30) == row, 0, w)
        errors.append(y[row] - design[row] @ np.linalg.solve(weighted @ design + penalty, weighted @ y))
    found = lw.fit_xy(X, y, weights=w, method=lw.Ridge(0.3)).estimate.section(HeldOut)
    assert found.errors == pytest.approx(np.sort(errors * np.sqrt(w)), rel=1e-8)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_each_tail_holds_its_share_of_new_rows(method):
    X, y, w = skewed(1, 30_000, 5)
    fit = lw.fit_xy(X[:10_000], y[:10_000], weights=w[:10_000], method=method)
    for level in (0.5, 0.95):
        low, high = fit.predict_interval(X[10_000:], level=level, weight=w[10_000:]).T
        tails = [np.mean(y[10_000:] < low), np.mean(y[10_000:] > high)]
        assert tails == pytest.approx([(1 - level) / 2] * 2, abs=0.04 * np.sqrt(1 - level**2))


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_intervals_are_saved_and_come_back_in_the_responses_units(method, tmp_path):
    X, y, _ = skewed(2, 100, 3)
    fit = lw.fit("log(y) ~ x", {"x": X[:, 0], "y": np.exp(y)}, method=method)
    fit.save(tmp_path / "model.json")
    point = lw.load(tmp_path / "model.json").at({"x": 1})
    assert point.low < point.high
    assert [point.low, point.high] == fit.predict_interval({"x": [1]})[0].tolist()
    assert [point.back["y_low"], point.back["y_high"]] == pytest.approx(np.exp([point.low, point.high]))


def test_a_level_that_the_rows_cannot_support_is_undefined():
    X, y, _ = skewed(3, 19, 3)
    fit = lw.fit_xy(X, y, method=lw.Ridge(0.1))
    assert np.isfinite(fit.predict_interval(X)).all()
    with pytest.warns(UserWarning, match="errors of 99 rows at the level 0.99, and this fit has 19"):
        assert np.isnan(fit.predict_interval(X, level=0.99)).all()


def test_each_group_has_its_own_intervals():
    X, y, _ = skewed(4, 110, 3)
    data = {"x": X[:, 0], "y": y, "g": ["a"] * 100 + ["b"] * 10}
    with pytest.warns(UserWarning, match="smallest group"):
        found = lw.fit_by("y ~ x", data, by="g", method="huber").predict_interval(data)
    alone = lw.fit("y ~ x", {"x": X[:100, 0], "y": y[:100]}, method="huber")
    assert found[:100] == pytest.approx(alone.predict_interval({"x": X[:100, 0]}))
    assert np.isnan(found[100:]).all()


@pytest.mark.parametrize("method", ["exact", "lasso", "huber"])
def test_a_score_has_the_share_within_their_intervals(method):
    X, y, _ = skewed(5, 400, 3)
    fit = lw.fit_xy(X[:200], y[:200], method=method)
    low, high = fit.predict_interval(X[200:]).T
    assert fit.score((X[200:], y[200:])).coverage == np.mean((low <= y[200:]) & (y[200:] <= high))


@pytest.mark.parametrize("method", [lw.Ridge(0.1), "sgd"])
def test_absorbed_effects_give_the_remedy_whatever_the_method(method):
    X, y, _ = skewed(0, 60, 3)
    data = {"x": X[:, 0], "g": list("abc") * 20, "y": y}
    with pytest.warns(UserWarning, match=r"write C\(name\)"):
        assert np.isnan(lw.fit("y ~ x | g", data, method=method).predict_interval(data)).all()
    assert np.isfinite(lw.fit("y ~ x + C(g)", data, method=lw.Ridge(0.1)).predict_interval(data)).all()
