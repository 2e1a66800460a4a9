"""The wild cluster bootstrap through fits, tests, groups, saved models and the command."""

import json

import numpy as np
import polars as pl
import pytest
from test_wild import refitted_p

import leastwise as lw
from leastwise.support import limits


def panel(clusters=8, seed=0):
    random, g = np.random.default_rng(seed), np.arange(clusters).repeat(8 + np.arange(clusters) % 5 * 4)
    x, z, y = random.normal(size=(3, clusters))[:, g] + random.normal(size=(3, len(g)))
    rows = np.arange(len(g))
    columns = {"x": x, "z": z * 1e3, "y": y + 0.2 * x + rows % 5, "w": random.uniform(0.2, 5, len(g))}
    return pl.DataFrame(columns | {"g": g, "unit": 2 * g + rows % 2, "t": rows % 5, "half": rows % 2})


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", [(), ("unit",), ("t",), ("unit", "t")])
def test_it_is_the_bootstrap_of_the_dummy_regression(effects, weights):
    data = panel()
    formula = "y ~ x + z" + f" | {' + '.join(effects)}" * bool(effects)
    fit = lw.fit(formula, data, cluster="g", weights=weights, bootstrap=999)
    dummies = [data[name].to_dummies().to_numpy() for name in effects]
    root = np.sqrt(data["w"].to_numpy()) if weights else np.ones(len(data))
    X = np.column_stack([data["x"], data["z"] / 1e3, np.ones(len(data)), *dummies]) * root[:, None]

    def expected(R, r):
        R = np.array(R) @ np.eye(2, X.shape[1])
        return refitted_p(X, data["y"].to_numpy() * root, data["g"].to_numpy(), R, np.array(r))

    assert list(fit.p_bootstrap[-2:]) == [expected([[1, 0]], [0]), expected([[0, 1]], [0])]
    assert fit.test("x - 1000*z = 0.5").p_bootstrap == expected([[1, -1]], [0.5])
    assert fit.test("x = 0.1, z = 0").p_bootstrap == expected([[1, 0], [0, 1]], [0.1, 0])


def test_only_the_seed_changes_the_draws(write):
    data = panel(70).with_columns(g=pl.format("state {}", "g"))
    shuffled = data.sample(fraction=1, shuffle=True, seed=1)

    def p(data, **options):
        return list(lw.fit("y ~ x + z | t", data, cluster="g", bootstrap=999, **options).p_bootstrap)

    assert p(data) == p(data, seed=0) == p(data, errors="cr3") == p(write(shuffled.write_csv()))
    assert p(data) == p(shuffled.iter_slices(100)) != p(data, seed=1)


def test_dask_gives_the_same_draws():
    frames, data = pytest.importorskip("dask.dataframe"), panel(20)
    sources = data, frames.from_pandas(data.to_pandas(), npartitions=3)
    here, there = (lw.fit("y ~ x + z | t", each, cluster="g", bootstrap=999).p_bootstrap for each in sources)
    assert list(here) == list(there)


def test_every_output_has_it(run, write, tmp_path):
    data, model = panel(), tmp_path / "model.json"
    fit = lw.fit("y ~ x + z", data, cluster="g", bootstrap=999)
    fit.save(model)
    assert [term["p_bootstrap"] for term in fit.to_dict()["terms"]] == list(fit.p_bootstrap)
    assert fit.table()["p_bootstrap"].to_list() == list(lw.load(model).p_bootstrap) == list(fit.p_bootstrap)
    assert "bootstrap p" in fit.summary()
    assert "all 256 patterns" in fit.summary()
    assert fit["x"].p == fit.p[1]
    assert not any("bootstrap" in note for note in fit.notes)
    assert (
        json.loads(run("show", model, "--test", "x = 0", "--json").stdout)["tests"][0]["p_bootstrap"]
        == fit.p_bootstrap[1]
    )
    line = ("fit", write(data.write_csv()), "y ~ x + z", "--cluster", "g", "--test", "x = 0")
    assert run(*line, "--bootstrap", "999").stdout.count("bootstrap p") == 2
    assert "p_bootstrap" not in run(*line, "--json").stdout


def test_each_group_has_its_own(tmp_path):
    data = panel().with_columns(g=pl.when(pl.col("t") == 4).then(0).otherwise("g"))
    fits = lw.fit_by("y ~ x", data, "t", cluster="g", bootstrap=999)
    alone = lw.fit("y ~ x", data.filter(t=1), cluster="g", bootstrap=999)
    fits.save(tmp_path / "fits.json")
    for each in (fits, lw.load(tmp_path / "fits.json")):
        groups = each.to_dict()["groups"]
        assert [term["p_bootstrap"] for term in groups[1]["terms"]] == list(alone.p_bootstrap)
        assert [term["p_bootstrap"] for term in groups[4]["terms"]] == [None, None]
        assert "p_bootstrap" in each.table().columns
        assert "bootstrap p of x" in each.summary()


def test_a_p_value_of_zero_is_shown_as_below_one_draw():
    fit = lw.fit("y ~ x", panel(40).with_columns(y=pl.col("y") + 9 * pl.col("x")), cluster="g", bootstrap=200)
    assert fit.p_bootstrap[1] == 0
    assert "<0.005" in fit.summary()


def test_large_moments_are_not_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "SAVED_CLUSTER_SUMS", 10)
    fit = lw.fit("y ~ x", panel(), cluster="g", bootstrap=999)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert fit.test("x = 0").p_bootstrap == loaded.p_bootstrap[1]
    assert np.isnan(loaded.test("x = 0").p_bootstrap)
    assert any("too large to save" in note for note in loaded.notes)


def test_what_has_no_error_has_no_p_value():
    fit = lw.fit("y ~ x + copy", panel().with_columns(copy="x"), cluster="g", bootstrap=99)
    assert list(np.isnan(fit.p_bootstrap)) == [False, False, True]
    assert np.isnan(lw.fit("y ~ x", panel().with_columns(y="x"), cluster="g", bootstrap=99).p_bootstrap).all()


@pytest.mark.parametrize(("clusters", "treated", "is_cautioned"), [(30, 2, True), (30, 6, False), (5, 2, True)])
def test_too_few_clusters_get_a_caution(clusters, treated, is_cautioned):
    data = panel(clusters).with_columns(d=(pl.col("g") < treated).cast(int))
    fit = lw.fit("y ~ d", data, cluster="g", bootstrap=99)
    assert any("bootstrap" in caution for caution in fit.cautions) == is_cautioned


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("y ~ x", {"cluster": None}, "needs --cluster"),
        ("y ~ x", {"cluster": ["g", "t"]}, "one way"),
        ("y ~ 1 | x ~ z", {}, "instruments"),
        ("y ~ x", {"method": "huber"}, "exact least squares"),
        ("y ~ x", {"method": "ridge", "cluster": None}, "exact least squares"),
        ("y ~ x", {"bootstrap": limits.BOOTSTRAP_DRAWS + 1}, "limit"),
    ],
)
def test_refusals_come_before_any_pass(formula, options, reason, passes):
    with pytest.raises(lw.LeastwiseError, match=reason):
        lw.fit(formula, panel(), **{"cluster": "g", "bootstrap": 99} | options)
    assert not passes


def test_windows_refuse_it():
    with pytest.raises(lw.LeastwiseError, match="no bootstrap"):
        lw.rolling("y ~ x", panel(), 50, cluster="g", bootstrap=99)


def test_the_moments_must_fit_the_budget(monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 100_000)
    formula, data = "y ~ poly(x, 5) + poly(z, 5)", panel(100)
    lw.fit(formula, data, cluster="g")
    with pytest.raises(lw.LeastwiseError, match="Leave out --bootstrap"):
        lw.fit(formula, data, cluster="g", bootstrap=99)
