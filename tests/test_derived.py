"""Effects and clusters that are worked out, and terms that are made from an instrumented column."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design.formula.parser import parse
from leastwise.errors import LeastwiseError


@pytest.fixture(scope="module")
def panel():
    rng, n = np.random.default_rng(5), 240
    x, b, z, noise, e = rng.normal(size=(5, n))
    dates = [dt.date(2015, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 2000, n)]
    columns = {"x": x, "b": b, "z": z, "d": 9 + z + noise, "y": x + noise + e, "date": [None, *dates[1:]]}
    columns |= {"g": rng.choice(list("pqr"), n), "u": np.arange(n) // 6, "t": np.arange(n) % 6}
    return pl.DataFrame(columns).with_columns(
        yr=pl.col("date").dt.year(),
        mon=pl.col("date").dt.strftime("%b"),
        late=pl.col("t") > 2,
        gt=pl.format("{}-{}", "g", "t"),
        gyr=pl.format("{}-{}", "g", pl.col("date").dt.year()),
        **{"my z": "z"},
    )


def assert_same(a, b):
    assert a.n == b.n
    np.testing.assert_allclose(a.coef, b.coef, rtol=1e-10)
    np.testing.assert_allclose(a.stderr, b.stderr, rtol=1e-10)


PAIRS = [
    ("year(date)", "yr"),
    ("C(t)", "t"),
    ("month(date)", "mon"),
    ("g^year(date)", "gyr"),
    ("g^t", "gt"),
    ("I(t > 2)", "late"),
    ("cut(t, 2)", "late"),
]


@pytest.mark.parametrize(("derived", "stored"), PAIRS)
def test_a_derived_grouping_is_the_same_as_its_column(panel, tmp_path, derived, stored):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    panel[:100].write_csv(paths[0])
    panel[100:].write_csv(paths[1])
    expected = lw.fit(f"y ~ x | {stored}", panel, cluster=stored)
    for data in (panel, paths):
        assert_same(fit := lw.fit(f"y ~ x | {derived}", data, cluster=derived), expected)
    assert_same(lw.fit("y ~ x", panel, cluster=derived), lw.fit("y ~ x", panel, cluster=stored))
    fit.save(tmp_path / "model.json")
    new = panel.select("x", "date", "g", "t")
    np.testing.assert_allclose(lw.load(tmp_path / "model.json").predict(new), expected.predict(panel), atol=1e-10)


def test_a_column_of_the_very_name_wins(panel):
    named = panel.with_columns(pl.col("u").alias("g^t"))
    assert_same(lw.fit("y ~ x", named, cluster="g^t"), lw.fit("y ~ x", panel, cluster="u"))


def test_dot_leaves_out_what_groups_are_made_from(panel):
    fit = lw.fit("y ~ . | year(date)", panel.select("y", "x", "date", "g", "t"), cluster="g^t")
    assert list(fit.names) == ["x"]


def test_slopes_are_gathered_by_effect():
    syntax = parse("y ~ x | u[t] + a^b[t, s] + g + u[s]")
    assert syntax.absorbed == (("u",), ("a", "b"), ("g",))
    assert syntax.slopes == (("t", "s"), ("t", "s"), ())


@pytest.mark.parametrize("effect", ["poly(t, 2)", "ns(t, 3)", "C(g, missing=TRUE)", "u[[t]]", "u[log(t)]"])
def test_what_cannot_be_absorbed_is_refused(effect):
    with pytest.raises(LeastwiseError, match=r"An effect or|A slope is"):
        parse(f"y ~ x | {effect}")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ b + d:b | d ~ z",
        "y ~ b*d | d ~ z",
        "y ~ g + d:g | d ~ z",
        "y ~ x + d | d ~ z",
        "y ~ I(d^2) | year(date) | d ~ `my z`",
        "y ~ 0 + log(d) + offset(x) | d ~ z",
        "y ~ poly(d, 3) | d ~ z",
        "y ~ d | log(d) ~ z",
        "y ~ b + I(d^2) | d:b ~ z:b + z",
    ],
)
def test_a_regressor_made_from_the_instrumented_is_refused_with_a_formula_that_works(panel, formula):
    with pytest.raises(LeastwiseError, match="uses the instrumented 'd'") as refusal:
        lw.fit(formula, panel)
    assert np.isfinite(lw.fit(str(refusal.value).splitlines()[-1], panel).stderr).all()


@pytest.mark.parametrize("formula", ["y ~ x | d ~ z + z:d", "y ~ x | I(d > 9) | d ~ z", "y ~ x | u[d] | d ~ z"])
def test_an_instrument_or_effect_made_from_the_instrumented_is_refused(panel, formula):
    with pytest.raises(LeastwiseError, match="uses the instrumented 'd'"):
        lw.fit(formula, panel)


@pytest.mark.parametrize("formula", ["y ~ g | d*g ~ z*g", "y ~ 1 | d*g ~ z*g", "y ~ g | d*g ~ z + z:g"])
def test_a_factor_crossed_on_both_sides_is_exogenous(panel, formula):
    assert_same(lw.fit(formula, panel), lw.fit("y ~ g | d + d:g ~ z + z:g", panel))


@pytest.mark.parametrize(
    ("formula", "n"), [("diff(y) ~ 1 | diff(lag(y)) ~ lag(y, 2)", 160), ("y ~ lag(d) | d ~ z + lag(d, 2)", 160)]
)
def test_a_lag_is_predetermined(panel, formula, n):
    assert lw.fit(formula, panel, unit="u", time="t").n == n


def test_a_model_saved_before_the_refusal_still_opens(panel, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("leastwise.design.roles.check_exogeneity", lambda *_: None)
        (fit := lw.fit("y ~ b + d:b | d ~ z", panel)).save(tmp_path / "model.json")
    assert_same(lw.load(tmp_path / "model.json"), fit)
