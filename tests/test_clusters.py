"""Clustering in several ways, CR2 and CR3, against R's fixest 0.14.2 and sandwich."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from panels import firms, random_panel

import leastwise as lw


@pytest.mark.parametrize(
    ("formula", "options", "stderr", "df"),
    [
        ("y ~ x + d", {"cluster": ["firm", "year"]}, [0.296000806507, 0.300348891937, 0.163774296102], 7),
        ("y ~ x + d", {"cluster": ["firm", "year", "w"]}, [0.242188481801, 0.201065242851, 0.0937203687231], 4),
        ("y ~ x + d", {"cluster": "firm", "errors": "cr2"}, [0.267724856454, 0.300035058021, 0.171529989367], 11),
        ("y ~ x + d", {"cluster": "firm", "errors": "cr3"}, [0.284087657559, 0.319054977663, 0.18298649217], 11),
        # From the definition, in R, with the dummies and a generalised inverse.
        ("y ~ x + d | firm", {"cluster": "sector", "errors": "cr2"}, [0.263776591137, 0.257125126355], 3),
        ("y ~ x + d | firm", {"cluster": "sector", "errors": "cr3"}, [0.30896932641, 0.305467329907], 3),
    ],
)
def test_errors_are_rs(formula, options, stderr, df):
    for data in (firms(), firms().sample(fraction=1, shuffle=True, seed=0).iter_slices(20)):
        fit = lw.fit(formula, data, **options)
        assert fit.stderr == pytest.approx(stderr, rel=1e-10)
        assert fit.df_tests == df


@pytest.mark.parametrize("formula", ["y ~ x + d", "y ~ x + C(year) | firm"])
def test_cr3_is_the_spread_of_the_fits_that_leave_out_a_cluster(formula):
    data = firms()
    fit = lw.fit(formula, data, weights="w", cluster="firm", errors="cr3")
    gaps = [lw.fit(formula, data.filter(pl.col("firm") != k), weights="w").coef - fit.coef for k in range(12)]
    assert fit.stderr == pytest.approx(np.linalg.norm(gaps, axis=0), rel=1e-11)


@pytest.mark.parametrize(("errors", "clusters", "columns"), [("cr2", 1500, 40), ("cluster", 40_000, 40)])
def test_the_budget_is_checked_before_the_memory_is_taken(errors, clusters, columns, monkeypatch):
    X, keys = np.random.default_rng(0).normal(size=(2 * clusters, columns)), np.arange(2 * clusters) // 2
    monkeypatch.setattr("leastwise.support.limits.MEMORY_BYTES", 16 << 20)
    tracemalloc.start()
    try:
        with pytest.raises(lw.LeastwiseError, match=r"sums for each of [\d,]+ clusters would take"):
            lw.fit_xy(X[:, 1:], X[:, 0], cluster=keys, errors=errors)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (16 << 20) + 2 * X.nbytes
    assert lw.fit_xy(X[:, 1:], X[:, 0], cluster=keys % 20, errors=errors).df_tests == 19


def test_with_a_row_in_each_cluster_cr2_is_hc2():
    data = firms().with_row_index("row")
    fit = lw.fit("y ~ x + d", data, weights="w", cluster="row", errors="cr2")
    assert fit.stderr == pytest.approx(lw.fit("y ~ x + d", data, weights="w", errors="hc2").stderr, rel=1e-12)


def test_a_negative_variance_is_repaired_whatever_the_units():
    data = random_panel(1, 40, (3, 3, 2))
    fit = lw.fit("y ~ x + z", data, cluster=["a", "b"])
    assert any("negative variance" in note for note in fit.notes)
    assert np.linalg.eigvalsh(fit.covariance)[0] > -1e-15
    rescaled = lw.fit("y ~ x + z", data.with_columns(pl.col("x") * 1e6 + 1e7), cluster=["a", "b"])
    assert rescaled.stderr[1:] * [1e6, 1] == pytest.approx(fit.stderr[1:], rel=1e-10)


def test_arrays_are_clustered_in_several_ways():
    data = firms()
    ways = {name: data[name].to_numpy() for name in ("firm", "year")}
    fit = lw.fit_xy(data["x", "d"].to_numpy(), data["y"].to_numpy(), cluster=ways)
    assert fit.stderr == pytest.approx(lw.fit("y ~ x + d", data, cluster=list(ways)).stderr, rel=1e-13)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"cluster": ["firm", "one"]}, "same cluster of 'one'"),
        ("y ~ x", {"cluster": ["firm", "year"], "errors": "cr2"}, "one way of clustering"),
        ("y ~ x", {"cluster": ["firm", "year", "sector", "w", "z1", "z2"]}, "at most 5 ways"),
        ("y ~ x | d ~ z1", {"cluster": "firm", "errors": "cr3"}, "only least squares"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, firms().with_columns(one=1), **options)
