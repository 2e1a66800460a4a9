import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats import diagnostic, outliers_influence, stattools

import leastwise as lw


def table(seed, rows=300):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"a": a, "b": b, "noise": noise, "y": 1 + 2 * a + b + noise})


@pytest.mark.parametrize("size", [300, 7])
def test_agrees_with_statsmodels_in_one_batch_or_many(size):
    data = table(0).assign(b=lambda d: d.a + d.b)
    batches = [data[k : k + size] for k in range(0, 300, size)]
    fit, expected = lw.fit("y ~ a * b", data), smf.ols("y ~ a * b", data).fit()
    found, influence = fit.diagnose(batches), expected.get_influence()
    reset = diagnostic.linear_reset(expected, 3, use_f=True)
    pairs = [
        (found.durbin_watson, stattools.durbin_watson(expected.resid)),
        (
            [found.breusch_pagan, found.breusch_pagan_p],
            diagnostic.het_breuschpagan(expected.resid, expected.model.exog)[:2],
        ),
        (
            [found.jarque_bera, found.jarque_bera_p, found.skewness, found.excess_kurtosis + 3],
            stattools.jarque_bera(expected.resid),
        ),
        ([found.reset, found.reset_p], [reset.fvalue, reset.pvalue]),
        (
            list(found.vif.values()),
            [outliers_influence.variance_inflation_factor(expected.model.exog, k) for k in (1, 2, 3)],
        ),
        ([row.line for row in found.influential], np.argsort(-influence.cooks_distance[0])[:5] + 1),
        (found.loo_rmse, np.sqrt(np.mean(influence.resid_press**2))),
        (
            fit.influence(batches).drop("source", "line").to_numpy().T,
            [
                expected.fittedvalues,
                expected.resid,
                influence.resid_studentized_internal,
                influence.hat_matrix_diag,
                influence.cooks_distance[0],
            ],
        ),
    ]
    for got, want in pairs:
        np.testing.assert_allclose(got, want, rtol=1e-9)


def test_offsets_and_units_change_no_diagnostic():
    data = (table(1) * 1024).round()
    plain, moved = (
        lw.fit("y ~ a + b", d).diagnose(d)
        for d in (data, data.assign(a=data.a + 1.7e12, y=data.y + 1e13, b=data.b * 2.0**-600))
    )
    for name in ("durbin_watson", "breusch_pagan", "jarque_bera", "reset", "max_leverage", "max_cooks", "loo_rmse"):
        assert getattr(moved, name) == pytest.approx(getattr(plain, name), rel=1e-11)
    assert [row.f for row in moved.anova] == pytest.approx([row.f for row in plain.anova], rel=1e-12, nan_ok=True)


def test_weights_that_fit_the_variance_end_the_finding():
    data = table(2).assign(w=lambda d: np.exp(-d.a), y=lambda d: d.a + d.noise / np.sqrt(d.w))
    assert "unequal_variance" in kinds(data)
    assert not lw.fit("y ~ a + b", data, weights="w").diagnose(data).findings


def kinds(data):
    return {finding.kind for finding in lw.fit("y ~ a + b", data).diagnose(data).findings}


BREAKS = {
    "curvature": lambda d: d.assign(y=d.y + d.a**2),
    "unequal_variance": lambda d: d.assign(y=d.a + d.noise * np.exp(d.a / 2)),
    "autocorrelation": lambda d: d.assign(y=d.y + np.roll(d.noise, 1)),
    "non_normal": lambda d: d.assign(y=d.a + np.exp(d.noise)),
    "collinearity": lambda d: d.assign(b=d.a + d.b / 10),
    "influence": lambda d: d.assign(a=d.a.mask(d.index == 9, 15)),
    "leverage": lambda d: d.assign(b=(d.index == 9) * 1.0),
}


@pytest.mark.parametrize("kind", BREAKS)
def test_each_finding_appears_where_its_assumption_is_broken(kind):
    assert all(kind in kinds(BREAKS[kind](table(seed))) for seed in range(10))


def test_findings_are_rare_on_clean_data():
    assert sum(bool(kinds(table(seed, rows))) for seed in range(60) for rows in (30, 300, 3000)) <= 6


def test_a_trifling_effect_is_no_finding_however_significant():
    data = table(0, 1_000_000).assign(y=lambda d: d.y + 0.01 * d.a**2 + 0.02 * d.a * d.noise + 0.01 * d.noise**2)
    found = lw.fit("y ~ a + b", data).diagnose(data)
    assert max(found.reset_p, found.breusch_pagan_p, found.jarque_bera_p) < 1e-6
    assert not found.findings


def test_influential_rows_have_their_line_numbers(write):
    path = write("A title\ny,x\n\n" + "".join(f"{k % 3},{k}\n" for k in range(20)) + "NA,1\n50,40\n")
    found = lw.fit("y ~ x", path).diagnose(path)
    assert found.influential[0].line == 25
    assert "line 25" in str(found)


@pytest.mark.parametrize(
    ("formula", "y"),
    [("y ~ x", [1, 2, 3, 4]), ("y ~ 1", [1, 2, 3, 5]), ("y ~ poly(x, 3)", [1, 2, 3, 5]), ("y ~ C(g)", [1, 2, 3, 5])],
)
def test_what_cannot_be_tested_is_undefined(formula, y):
    data = {"y": y, "x": [1, 2, 3, 4], "g": [1, 1, 2, 2]}
    fit = lw.fit(formula, data)
    assert (
        json.loads(json.dumps(fit.to_dict(diagnosis=fit.diagnose(data)), allow_nan=False))["diagnostics"]["reset"]
        is None
    )


@pytest.mark.parametrize("other", [table(0)[1:], table(1), iter([])])
def test_other_data_is_refused(other):
    with pytest.raises(lw.LeastwiseError, match="not the data"):
        lw.fit("y ~ a", table(0)).diagnose(other)


@pytest.mark.parametrize("order", ["t", "unit", "a"])
@pytest.mark.parametrize("units", [1, 20])
def test_durbin_watson_follows_time_and_unit(order, units):
    data = table(0).assign(unit=np.arange(300) // (300 // units), t=np.arange(300) % (300 // units))
    data["y"] += 3 * data.noise.rolling(4, min_periods=1).sum()
    residuals = smf.ols("y ~ a", data).fit().resid
    expected = (residuals.groupby(data.unit).diff() ** 2).sum() / (residuals**2).sum()
    data = data.sort_values(order, kind="stable")
    fit = lw.fit("y ~ a", data, time="t", unit="unit" if units > 1 else None)
    found = fit.diagnose(data[k : k + 37] for k in range(0, 300, 37))
    assert found.durbin_watson == pytest.approx(expected, rel=1e-11)
    assert "autocorrelation" in [finding.kind for finding in found.findings]


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + b + C(unit)"])
def test_short_series_of_independent_noise_are_not_called_correlated(formula):
    data = table(1, 600).assign(unit=np.arange(600) // 3, t=np.arange(600) % 3)
    found = lw.fit(formula, data, time="t", unit="unit").diagnose(data)
    assert "autocorrelation" not in [finding.kind for finding in found.findings]
