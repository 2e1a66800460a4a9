"""What needs the leverage of absorbed effects, against clubSandwich, the jackknife and the fit with dummies."""

from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from panels import firms, random_panel, without_singletons

import leastwise as lw

MEASURES = ["fitted", "residual", "standardised", "leverage", "cooks"]


def with_categories(formula):
    regressors, _, effects = formula.partition(" | ")
    terms = (":".join(f"C({name})" for name in effect.split("^")) for effect in effects.split(" + ") if effect)
    return " + ".join([regressors, *terms])


# vcovCR of the fit with dummies; with weights, of the rows multiplied by their roots.
@pytest.mark.parametrize(
    ("effects", "cluster", "weights", "stderr"),
    [
        ("firm + year", "firm", None, [0.285899193724, 0.189939601298]),
        ("firm + year", "firm", "w", [0.255237558467, 0.179591419471]),
        ("year + firm + sector", "sector", None, [0.231874550411, 0.235468704272]),
        ("firm + year", "sector", "w", [0.222269379821, 0.232212838386]),
        ("year", "firm", None, [0.288682477209, 0.166321112285]),
        ("year", "sector", "w", [0.206862786386, 0.243857076546]),
    ],
)
def test_cr2_is_clubsandwichs(effects, cluster, weights, stderr):
    for data in (firms(), firms().sample(fraction=1, shuffle=True, seed=0).iter_slices(20)):
        fit = lw.fit(f"y ~ x + d | {effects}", data, cluster=cluster, weights=weights, errors="cr2")
        assert fit.stderr == pytest.approx(stderr, rel=1e-10)


@pytest.mark.parametrize("effects", ["a + b", "b + c", "a + b + c", "a^c + b"])
def test_cr3_is_the_jackknife(effects):
    data, formula = random_panel(2, 90, (12, 5, 3)), f"y ~ x + z | {effects}"
    fit = lw.fit(formula, data, weights="w", cluster="a", errors="cr3")
    gaps = [lw.fit(formula, data.filter(pl.col("a") != k), weights="w").coef - fit.coef for k in range(12)]
    assert fit.stderr == pytest.approx(np.linalg.norm(gaps, axis=0), rel=1e-10)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("seed", "effects"), [(0, "a"), (1, "ab"), (5, "ba"), (3, "abc")])
def test_rows_have_the_leverage_of_the_fit_with_dummies(seed, effects, weights, tmp_path):
    data, formula = random_panel(seed, 50, (18, 5, 3)), f"y ~ x + z | {' + '.join(effects)}"
    kept = without_singletons(data, effects)
    assert len(kept) < len(data)
    for errors in ("hc2", "hc3"):
        fit = lw.fit(formula, data, weights=weights, errors=errors)
        full = lw.fit(with_categories(formula), kept, weights=weights, errors=errors)
        assert fit.stderr == pytest.approx(full.stderr[1:3], rel=1e-11)
    fit.save(tmp_path / "model.json")
    found = lw.load(tmp_path / "model.json").influence(data.iter_slices(20))
    assert found[MEASURES].to_numpy() == pytest.approx(full.influence(kept)[MEASURES].to_numpy(), rel=1e-9)


def test_long_blocks_are_taken_in_pieces(monkeypatch):
    monkeypatch.setattr("leastwise.transforms.effects.leverage._CELLS_TOGETHER", 1)
    data, formula = random_panel(0, 700), "y ~ x + z | a + b"
    for options in ({"errors": "hc3"}, {"errors": "cr2", "cluster": "a"}):
        fit, full = (lw.fit(each, data, weights="w", **options) for each in (formula, with_categories(formula)))
        assert fit.stderr == pytest.approx(full.stderr[1:3], rel=1e-11)


def test_a_row_that_joins_two_sets_of_levels_has_leverage_one():
    apart = pl.concat([firms(), firms().with_columns(pl.col("firm", "year") + 20)])
    data = pl.concat([apart, firms().head(1).with_columns(pl.col("year") + 20)])
    last = lw.fit("y ~ x | firm + year", data).influence(data).row(-1, named=True)
    assert last["leverage"] == pytest.approx(1)
    assert np.isnan(last["cooks"])
    with pytest.raises(lw.LeastwiseError, match="has leverage 1"):
        lw.fit("y ~ x | firm + year", data, errors="hc2")


@pytest.mark.parametrize(
    ("small", "large", "options"),
    [
        ("y ~ x | firm + year", "y ~ x + d + e | firm + year", {}),
        ("y ~ x | firm + year", "y ~ x + d + e | year + firm", {"errors": "hc2"}),
        ("y ~ x | firm", "y ~ x + d | firm + year", {}),
        ("y ~ x", "y ~ x | firm", {}),
        ("y ~ 0 + x", "y ~ x | firm", {}),
        ("y ~ x + C(year)", "y ~ x | firm + year", {}),
        ("y ~ x | year", "y ~ x + C(year) + d", {}),
        ("y ~ x | year", "y ~ x | year^sector", {}),
        ("y ~ x | year", "y ~ x | firm", {}),
    ],
)
def test_comparisons_are_those_of_the_fits_with_dummies(small, large, options):
    def compared(*formulas, nested=None):
        a, b = (lw.fit(each, firms(), weights="w", df="conventional", **options) for each in formulas)
        return [float(value) for value in astuple(b.compare(a, nested)) if not isinstance(value, str)]

    wanted = compared(*map(with_categories, (small, large)), nested=(small, large) != ("y ~ x | year", "y ~ x | firm"))
    assert compared(small, large) == pytest.approx(wanted, rel=1e-9, nan_ok=True)


@pytest.mark.parametrize("errors", ["classical", "hc3"])
def test_anova_has_the_regressors_rows(errors):
    formula = "y ~ x * d + poly(e, 2) | firm + year"
    fits = (lw.fit(each, firms(), errors=errors, df="conventional") for each in (formula, with_categories(formula)))
    found, full = (fit.anova() for fit in fits)
    wanted = full.filter(pl.col("term").is_in(found["term"].to_list()))
    assert found.drop("term").to_numpy() == pytest.approx(wanted.drop("term").to_numpy(), rel=1e-9, nan_ok=True)


def test_refusals(monkeypatch):
    data, formula = firms(), "y ~ x | firm + year"
    fit, robust = lw.fit(formula, data), lw.fit(formula, data, errors="hc1")
    for call, message in [
        (lambda: fit.influence(data.head(50)), "not the data"),
        (lambda: fit.influence(data.with_columns(y=pl.col("e"))), "not the data"),
        (lambda: fit.compare(lw.fit("e ~ x | firm", data)), "different rows, responses"),
        (lambda: robust.compare(lw.fit("y ~ x | firm", data, errors="hc1")), "a test of effects"),
        (lambda: lw.fit("y ~ x | firm | d ~ z1", data).influence(data), "Leverage needs"),
    ]:
        with pytest.raises(lw.LeastwiseError, match=message):
            call()
    monkeypatch.setattr("leastwise.transforms.effects.gathering.check_budget", lambda *sizes: None)
    for limit, value, message in [("MEMORY_BYTES", 5000, "would take"), ("COLUMNS", 7, "would be columns")]:
        monkeypatch.setattr(f"leastwise.support.limits.{limit}", value)
        for options in ({"errors": "hc2"}, {"errors": "cr2", "cluster": "firm"}):
            with pytest.raises(lw.LeastwiseError, match=f"8 levels of 'year' {message}"):
                lw.fit(formula, data, **options)
