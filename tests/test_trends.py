"""Absorbed slopes, against the regression with a dummy and a trend for every unit."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import leastwise as lw


def panel(units=30, seed=0):
    """Unbalanced. Unit 0 has one distinct time, and unit 1 has two."""
    random = np.random.RandomState(seed)
    unit, t = np.divmod(np.flatnonzero(random.uniform(size=units * 9) < 0.85), 9)
    t = np.select([unit == 0, unit == 1], [3, t % 2], t)
    trend, (z, shock, noise) = random.normal(size=units)[unit] * t, random.normal(size=(3, len(t)))
    x, w = trend + z + shock, random.uniform(0.5, 2, len(t))
    y = 2 * x + 3 * trend + unit + np.sin(t) + shock + noise
    return pl.DataFrame(
        {"y": y, "x": x, "z": z, "w": w, "unit": unit, "t": t, "t2": t**2, "year": t, "region": unit % 4, "s": noise**2}
    )


def dummies(data, *names):
    codes = np.unique(data.select(names).to_numpy(), axis=0, return_inverse=True)[1].ravel()
    return np.eye(codes.max() + 1)[codes]


def basis(data, sloped, slopes, others):
    own = dummies(data, sloped)
    columns = [own, *(own * data[name].to_numpy()[:, None] for name in slopes), *(dummies(data, *e) for e in others)]
    axes, sizes, _ = np.linalg.svd(np.hstack(columns), full_matrices=False)
    return axes[:, sizes > 1e-9]


MODELS = {
    "unit[t]": ("unit", ["t"], []),
    "unit[s]": ("unit", ["s"], []),
    "unit[t] + year": ("unit", ["t"], [["year"]]),
    "year + unit[s]": ("unit", ["s"], [["year"]]),
    "unit[t, t2] + year": ("unit", ["t", "t2"], [["year"]]),
    "unit[t] + region^year": ("unit", ["t"], [["region", "year"]]),
    "unit + year + region[t]": ("region", ["t"], [["unit"], ["year"]]),
}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", MODELS)
def test_the_fit_is_that_with_dummies(effects, weights, tmp_path):
    data = panel()
    design = np.column_stack([data["x"], basis(data, *MODELS[effects])])
    truth = sm.WLS(data["y"].to_numpy(), design, data["w"].to_numpy() if weights else 1.0).fit()
    fit = lw.fit(f"y ~ x | {effects}", data, weights=weights)
    assert fit.df_resid == truth.df_resid
    assert [fit.coef[0], fit.stderr[0]] == pytest.approx([truth.params[0], truth.bse[0]], rel=1e-11)
    assert fit.digits == (None if "+" in effects else 15)
    robust = lw.fit(f"y ~ x | {effects}", data, weights=weights, errors="hc0")
    assert robust.stderr[0] == pytest.approx(truth.HC0_se[0], rel=1e-10)
    fit.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").predict(data) == pytest.approx(truth.fittedvalues, abs=1e-9)


@pytest.mark.parametrize("effects", ["unit[t]", "unit[t] + year"])
def test_a_timestamp_and_a_steep_trend_cost_no_digits(effects):
    data = panel().with_columns((pl.col("x", "y") * 64).round())
    steep = pl.col("t") * (pl.col("unit") + 1) * 2**36
    moved = data.with_columns(x=pl.col("x") + steep, y=pl.col("y") - 3 * steep, t=pl.col("t") + 1_700_000_000_000)
    near, far = (lw.fit(f"y ~ x | {effects}", each, cluster="unit") for each in (data, moved))
    assert far.coef == pytest.approx(near.coef, rel=1e-15, abs=0)
    assert far.stderr == pytest.approx(near.stderr, rel=1e-12)


def test_a_regressor_that_is_a_trend_is_aliased():
    data = panel().with_columns(age=pl.col("t") * pl.col("unit"), when=2000 + pl.col("t") / 12)
    fit = lw.fit("y ~ x + age | unit[when]", data)
    assert fit.coef[0] == pytest.approx(lw.fit("y ~ x | unit[t]", data).coef[0], rel=1e-10)
    assert np.isnan(fit.coef[1])


def test_effects_list_the_slopes_and_one_time_gives_none():
    data = panel()
    fit, own = lw.fit("y ~ x | unit[t]", data), data.filter(unit=5)
    line = np.polyfit(own["t"], own["y"] - fit.coef[0] * own["x"], 1)
    table = fit.effects()
    assert table.filter(level="5")["effect"].to_list() == ["unit", "unit[t]"]
    assert table.filter(level="5")["estimate"].to_list() == pytest.approx(line[::-1])
    assert np.isnan(table.filter(level="0", effect="unit[t]")["estimate"].to_numpy()).all()
    new = fit.predict({"x": [0, 0, 0], "unit": [0, 0, 5], "t": [3, 4, 20]})
    assert np.isnan(new).tolist() == [False, True, False]
    assert new[2] == pytest.approx(np.polyval(line, 20))
    assert fit.at({"x": 0, "unit": 5, "t": 20}).estimate == pytest.approx(new[2])


def test_a_time_that_does_not_go_with_its_year_is_undetermined():
    fit = lw.fit("y ~ x | unit[t] + year", panel())
    assert np.isnan(fit.predict({"x": [0, 0], "unit": [5, 5], "t": [4, 4], "year": [4, 5]})).tolist() == [False, True]


def test_singletons_leave_the_degrees_of_freedom_alone():
    data = panel()
    lone = data.head(2).with_columns(unit=pl.Series([99, 0]), t=pl.Series([2, 50]), year=pl.Series([2, 50]))
    fit, more = (lw.fit("y ~ x | unit[t] + year", each) for each in (data, pl.concat([data, lone])))
    assert (more.n_singletons, more.df_resid) == (2, fit.df_resid)
    assert more.stderr == pytest.approx(fit.stderr, rel=1e-12)


def test_clustered_errors_are_those_of_fixest():
    fit = lw.fit("y ~ x | unit[t]", panel().filter(pl.col("unit") > 0), cluster="unit", weights="w")
    assert fit.stderr[0] == pytest.approx(0.100876826369783, rel=1e-12)


def test_a_comparison_tests_the_slopes():
    plain, sloped = (lw.fit(f"y ~ x | {effects}", panel()) for effects in ("unit", "unit[t]"))
    assert plain.compare(sloped).df == 29
    assert not lw.fit("y ~ x | region[s]", panel()).compare(sloped).nested


def test_powers_of_a_year_are_right_or_refused():
    data = panel()
    years = data.with_columns(t=pl.col("t") + 2000).with_columns(t2=pl.col("t") ** 2, t3=pl.col("t") ** 3)
    near, far = (lw.fit("y ~ x | unit[t, t2] + year", each) for each in (data, years))
    assert [*far.coef, *far.stderr] == pytest.approx([*near.coef, *near.stderr], rel=1e-12)
    with pytest.raises(lw.LeastwiseError, match="middle value"):
        lw.fit("y ~ x | unit[t, t2, t3] + year", years)


def test_instruments():
    data = panel()
    axes = basis(data, *MODELS["unit[t] + year"])
    y, x, z = (values - axes @ (axes.T @ values) for values in data.select("y", "x", "z").to_numpy().T)
    assert lw.fit("y ~ 1 | unit[t] + year | x ~ z", data).coef[0] == pytest.approx(z @ y / (z @ x), rel=1e-11)


def test_files_streams_and_dask_agree(tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    data = panel().sample(fraction=1, shuffle=True, seed=0)
    data.write_csv(path := tmp_path / "panel.csv")
    sources = data, path, data.iter_slices(50), frames.from_pandas(data.to_pandas(), npartitions=3)
    first, *others = (lw.fit("y ~ x | unit[t] + year", each, weights="w", cluster="unit") for each in sources)
    for fit in others:
        assert [*fit.coef, *fit.stderr] == pytest.approx([*first.coef, *first.stderr], rel=1e-12)


def test_cr2_with_nested_slopes_is_that_with_dummies():
    data = panel(12).filter(pl.col("unit") > 1)
    formulas = "y ~ x | unit[t]", "y ~ x + C(unit) * t"
    fit, truth = (lw.fit(formula, data, cluster="unit", errors="cr2") for formula in formulas)
    assert fit.stderr[0] == pytest.approx(truth.stderr[truth.names.index("x")], rel=1e-9)


@pytest.mark.parametrize(
    ("effects", "options", "reason"),
    [
        ("unit[t]", {"errors": "hc3"}, "absorbed slopes"),
        ("unit[t] + year", {"errors": "cr2", "cluster": "unit"}, "absorbed slopes"),
        ("unit[t] + year", {"bootstrap": 99, "cluster": "unit"}, "absorbed slopes"),
        ("unit[t] + year[s]", {}, "Only one"),
    ],
)
def test_refusals(effects, options, reason):
    with pytest.raises(lw.LeastwiseError, match=reason):
        lw.fit(f"y ~ x | {effects}", panel(), **options)
