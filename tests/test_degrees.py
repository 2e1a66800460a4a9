"""Effective degrees of freedom, against their definitions in dense matrices and by simulation."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import stats

import leastwise as lw


def table(columns=2, rows=120, seed=0):
    random = np.random.default_rng(seed)
    data = {f"x{k}": random.lognormal(sigma=0.5, size=rows) for k in range(columns)}
    groups = {"g": random.integers(0, 14, rows), "t": random.integers(0, 5, rows), "by": np.arange(rows) % 2}
    return pl.DataFrame(data | groups | {"y": random.normal(size=rows), "w": random.uniform(0.5, 2, rows)})


def formula(columns):
    return "y ~ " + " + ".join(f"x{k}" for k in range(columns))


def by_definition(x, clusters, kind, combinations):
    maker = np.eye(len(x)) - x @ np.linalg.pinv(x)
    members, found = [np.flatnonzero(clusters == g) for g in np.unique(clusters)], []
    for a in combinations @ np.linalg.pinv(x):
        if kind in ("hc2", "cr2"):
            parts = []
            for rows in members:
                sizes, axes = np.linalg.eigh(maker[np.ix_(rows, rows)])
                parts.append(maker[:, rows] @ axes @ (a[rows] @ axes / np.sqrt(np.where(sizes > 1e-9, sizes, np.inf))))
            omega = np.inner(parts, parts)
            found.append(omega.trace() ** 2 / (omega**2).sum())
        else:
            gamma = np.array([a[rows] @ a[rows] for rows in members])
            found.append(max(gamma.sum() ** 2 / (gamma**2).sum() - 1, 1))
    return np.array(found)


def options(kind):
    return {"errors": kind} if kind.startswith("hc") else {"errors": kind, "cluster": "g"}


@pytest.mark.parametrize("columns", [2, 14])
@pytest.mark.parametrize("kind", ["hc1", "hc2", "hc3", "cluster", "cr2", "cr3"])
def test_each_coefficient_has_the_degrees_of_the_definition(kind, columns, tmp_path):
    data = table(columns)
    lw.fit(formula(columns), data, weights="w", **options(kind)).save(tmp_path / "model.json")
    fit = lw.load(tmp_path / "model.json")
    x = np.column_stack([np.ones(120), data[:, :columns]]) * np.sqrt(data["w"].to_numpy())[:, None]
    clusters = np.arange(120) if kind.startswith("hc") else data["g"].to_numpy()
    assert fit.df == pytest.approx(by_definition(x, clusters, kind, np.eye(columns + 1)), rel=1e-9)
    assert fit.p == pytest.approx(2 * stats.t.sf(abs(fit.t), fit.df))
    assert fit.test("x0 = 0").p == pytest.approx(fit["x0"].p)
    assert fit.combine("2 * x0").df == pytest.approx(fit["x0"].df)
    if columns == 2:
        (df,) = by_definition(x, clusters, kind, np.array([[0, 1, -1]]))
        assert fit.test("x0 = x1").df_resid == pytest.approx(df)


@pytest.mark.parametrize("kind", ["cluster", "cr2"])
def test_absorbed_effects_count_as_their_dummies(kind):
    absorbed = lw.fit("y ~ x0 | g + t", table(), **options(kind))
    assert absorbed.df[0] == pytest.approx(lw.fit("y ~ x0 + C(g) + C(t)", table(), **options(kind))["x0"].df)


def test_shifting_and_scaling_a_column_changes_no_test():
    moved = table().with_columns(x0=pl.col("x0") * 1e3 + 1e8)
    a, b = (lw.fit(formula(2), data, cluster="g") for data in (table(), moved))
    assert (*a.df[1:], a.f_p) == pytest.approx((*b.df[1:], b.f_p))


def test_conventional_degrees_are_the_clusters_less_one():
    fit = lw.fit(formula(2), table(), cluster="g", df="conventional")
    assert fit.df.tolist() == [13] * 3
    assert "--df conventional" in lw.fit(formula(2), table(), cluster="g").summary()
    assert len(fit["x0"]) == 7
    assert pickle.loads(pickle.dumps(fit["x0"])).df == 13


def policy(treated, states=50, years=10):
    g, t = np.divmod(np.arange(states * years), years)
    return {"x": 1.0 * ((g < treated) & (t >= 5)), "y": np.random.default_rng(0).normal(size=len(g)), "g": g, "t": t}


@pytest.mark.parametrize("kind", ["cluster", "cr2", "cr3"])
def test_what_rests_on_one_cluster_is_undefined(kind):
    fit = lw.fit("y ~ x | g + t", policy(1), **options(kind))
    assert np.isnan([*fit.p, *fit.conf_int()[0], fit.f_p]).all()
    assert "rests on a single cluster" in fit.cautions[0]


def test_a_large_table_is_sampled_without_losing_its_few_treated_clusters():
    assert lw.fit("y ~ x | g + t", policy(3, 8000), cluster="g").df[0] == pytest.approx(2, rel=0.01)
    data = table(rows=80_000)
    assert lw.fit(formula(2), data, cluster="g").df == pytest.approx(13, rel=0.03)
    a = np.linalg.pinv(np.column_stack([np.ones(len(data)), data[:, :2]]))
    assert lw.fit(formula(2), data, errors="hc1").df == pytest.approx((a**2).sum(1) ** 2 / (a**4).sum(1), rel=0.1)


def test_a_dominant_cluster_calls_for_cr3():
    data = table(rows=400).with_columns(g=pl.int_range(400).clip(200) // 5)
    assert "--errors cr3" in lw.fit("y ~ x0", data, cluster="g").cautions[0]
    assert not lw.fit("y ~ x0", data, cluster="g", errors="cr3").cautions


@pytest.mark.parametrize("columns", [2, 14])
@pytest.mark.parametrize("kind", ["hc1", "hc2"])
def test_groups_have_the_degrees_of_their_own_fits(kind, columns, tmp_path):
    data = table(columns)
    lw.fit_by(formula(columns), data, by="by", errors=kind, weights="w").save(tmp_path / "fits.json")
    fits, own = lw.load(tmp_path / "fits.json"), data.filter(by=1)
    alone = lw.fit(formula(columns), own, errors=kind, weights="w")
    assert fits[1].df == pytest.approx(alone.df)
    assert fits.table()["df"][columns + 1 :].to_numpy() == pytest.approx(alone.df)
    assert np.array(fits.predict_interval(own)) == pytest.approx(np.array(alone.predict_interval(own)), nan_ok=True)
