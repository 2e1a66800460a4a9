import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm
from truth import digits, dot, exact_fit, hard_tables, rational, root

import leastwise as lw

RANDOM = np.random.default_rng(0)
ROWS = 700
DATA = pd.DataFrame(
    {
        "a": RANDOM.normal(size=ROWS),
        "b": RANDOM.random(ROWS) + 1,
        "g": RANDOM.choice(list("pqr"), ROWS),
        "w": RANDOM.random(ROWS) + 0.2,
        "firm": RANDOM.integers(0, 23, ROWS),
    }
).assign(y=lambda d: 1 + d.a / 9 + (d.g == "q") / 5 + d.b * RANDOM.normal(size=ROWS))
ERRORS = {
    "classical": ({}, {}),
    **{f"hc{k}": ({}, {"cov_type": f"HC{k}"}) for k in range(4)},
    "cluster": ({"cluster": "firm"}, {"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm}}),
    "hac": ({"lags": 5}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 5, "use_correction": True}}),
}


def close(got, want, rtol=1e-9):
    np.testing.assert_allclose(got, want, rtol=rtol)


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a * g + b", "y ~ a + b - 1"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_agrees_with_statsmodels(errors, formula, weights):
    fit = lw.fit(formula, DATA, weights=weights, errors=errors, level=0.9, df="conventional", **ERRORS[errors][0])
    expected = smf.wls(formula, DATA, weights=DATA.w if weights else 1.0).fit(use_t=True, **ERRORS[errors][1])
    names = [name.replace("[", "[T.") for name in fit.names]
    close(fit.covariance, expected.cov_params().loc[names, names])
    close(
        [fit.coef, fit.stderr, fit.t, fit.p],
        [v[names] for v in (expected.params, expected.bse, expected.tvalues, expected.pvalues)],
    )
    close(fit.conf_int(), expected.conf_int(0.1).loc[names])
    close(
        [fit.r2, fit.adj_r2, fit.f, fit.f_p],
        [expected.rsquared, expected.rsquared_adj, expected.fvalue, expected.f_pvalue],
    )
    close([fit.loglik, fit.aic, fit.sigma], [expected.llf, expected.aic + 2, math.sqrt(expected.scale)])
    predicted = expected.get_prediction(DATA[:5], weights=np.ones(5))
    close(
        fit.predict_interval(DATA[:5], "confidence", 0.8),
        predicted.conf_int(alpha=0.2)
        if errors != "cluster"
        else predicted.predicted_mean[:, None] + np.outer(predicted.se_mean, stats.t.ppf([0.1, 0.9], 22)),
    )
    for statement in ("a = b", "2*a - b = 0.25, b = 0.1"):
        test, wanted = fit.test(statement), expected.f_test(statement)
        close([test.f, test.p], [wanted.fvalue, wanted.pvalue])


def test_a_new_observations_interval():
    expected = smf.wls("y ~ a + g", DATA, weights=DATA.w).fit().get_prediction(DATA[:5], weights=np.full(5, 2.0))
    close(lw.fit("y ~ a + g", DATA, weights="w").predict_interval(DATA[:5], weight=2), expected.conf_int(obs=True))


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("size", [3, 97])
def test_the_same_in_one_batch_or_many(errors, size):
    options = {"errors": errors, "weights": "w"} | ERRORS[errors][0]
    data = DATA[: 30 * size]
    streamed = lw.fit("y ~ a + g", (data[k : k + size] for k in range(0, len(data), size)), **options)
    close(streamed.covariance, lw.fit("y ~ a + g", data, **options).covariance, 1e-12)


@pytest.mark.parametrize("labels", [int, str, float])
def test_clusters_from_arrays(labels, small_batches):
    fit = lw.fit_xy(DATA[["a", "b"]], DATA.y, cluster=DATA.firm.astype(labels))
    close(fit.stderr, smf.ols("y ~ a + b", DATA).fit(**ERRORS["cluster"][1]).bse)


def test_rows_missing_a_value_or_a_cluster_are_left_out_together():
    data = DATA.assign(a=DATA.a.mask(DATA.index % 9 == 0), firm=DATA.firm.mask(DATA.index % 13 == 0))
    expected = lw.fit("y ~ a", data.dropna(), cluster="firm").stderr
    close(lw.fit("y ~ a", data, cluster="firm").stderr, expected, 1e-13)
    close(lw.fit_xy(data.a, data.y, cluster=data.firm).stderr, expected, 1e-13)


@pytest.mark.parametrize("name", hard_tables())
def test_robust_errors_tests_and_intervals_keep_their_digits(name):
    X, y = hard_tables(30)[name]
    exact, fit = exact_fit(X.T, y), lw.fit_xy(X, y, errors="hc3")
    rows = [[Fraction(1), *rational(row)] for row in X]
    pulls = [[dot(line, row) for line in exact.inverse] for row in rows]
    scaled = [
        (Fraction(v) - dot(exact.coef, row)) / (1 - dot(pull, row)) for v, row, pull in zip(y, rows, pulls, strict=True)
    ]
    assert digits(fit.stderr, [root(dot(pull, pull, scaled, scaled)) for pull in zip(*pulls, strict=True)]) >= 13
    classical = lw.fit_xy(X, y)
    assert classical.test(classical.names[1:]).f == pytest.approx(classical.f, rel=1e-13)
    assert fit.test(fit.names[1:]).f == pytest.approx(fit.f, rel=1e-9)
    assert (
        digits(classical.influence((X, y))["leverage"], [dot(pull, row) for pull, row in zip(pulls, rows, strict=True)])
        >= 13
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "hc3"}, "row 1 has leverage 1.*hc1"),
        ({"errors": "hc2"}, "leverage 1"),
        ({"cluster": "one"}, "same cluster"),
        ({"errors": "cluster"}, "--cluster"),
        ({"errors": "hc1", "lags": 2}, "--errors hac"),
        ({"lags": -1}, "whole number"),
        ({"lags": 700}, "fewer lags"),
        ({"errors": "hc9"}, "hc3"),
        ({"level": 95}, "between 0 and 1"),
        ({"weights": [1, 2]}, "name of a column"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit("y ~ a + only", DATA.assign(only=DATA.index == 0, one=1), **options)


def test_hypotheses_take_names_as_they_are_printed():
    fit = lw.fit("y ~ poly(a, 2) + log(b) * g", DATA)
    assert fit.test("a^2 = 0").t == pytest.approx(fit.t[2], rel=1e-13)
    test = fit.test("log(b):g[q] = `g[r]`/2 + 1")
    contrast = np.array([0, 0, 0, 0, 0, -0.5, 1, 0])
    close([test.estimate, test.stderr], [contrast @ fit.coef - 1, math.sqrt(contrast @ fit.covariance @ contrast)])
    close([fit.test("g = 0").f, fit.test("g[q] = g[r] = 0").f], fit.test(["g[q]", "g[r]"]).f, 1e-14)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("bb = 0", "no term 'bb'.*'b'"),
        ("a*b = 0", "by a number"),
        ("a = 0, a = 1", "contradicts"),
        ("a = a", "says nothing"),
        ("c = 0", "aliased"),
        ("a =", "needs a term"),
        ("a/0", "zero"),
    ],
)
def test_bad_hypotheses(statement, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit("y ~ a + b + c", DATA.assign(c=DATA.a + DATA.b)).test(statement)


def test_anova_is_of_type_two():
    table = lw.fit("y ~ a * g + b", DATA).anova()
    close(
        table.select("sum_sq", "df", "f", "p"),
        anova_lm(smf.ols("y ~ a * g + b", DATA).fit(), typ=2)
        .rename({"Residual": "Residuals"})
        .loc[table["term"].to_list()],
    )
    assert lw.fit("y ~ a + b + I(2*a)", DATA).anova()["df"].to_list() == [0, 1, 0, len(DATA) - 3]
    rounded = lw.fit("y ~ a + w + b + c", DATA.assign(c=DATA.a + DATA.b)).anova()
    assert rounded["df"][:-1].to_list() == [0, 1, 0, 0]
    close(rounded["f"][1], lw.fit("y ~ a + w + b", DATA).t[2] ** 2)


def test_the_likelihood_falls_when_any_estimate_is_nudged():
    fit = lw.fit("y ~ a + b", DATA, weights="w")
    assert fit.loglik_at(fit.coef, fit.sigma_ml) == pytest.approx(fit.loglik, rel=1e-14)
    assert fit.loglik_at(sigma=fit.sigma) < fit.loglik > fit.loglik_at(sigma=0.999 * fit.sigma_ml)
    for nudge in np.vstack([np.diag(fit.stderr), -np.diag(fit.stderr)]):
        assert fit.loglik_at(fit.coef + nudge / 1000) < fit.loglik
    residuals = DATA.y - (1 + 2 * DATA.a + 3 * DATA.b)
    close(fit.loglik_at([1, 2, 3], 4), stats.norm.logpdf(residuals, 0, 4 / np.sqrt(DATA.w)).sum())
    close(fit.loss({"b": 3, "a": 2, "Intercept": 1}), (DATA.w * residuals**2).sum() / 2)
    close(fit.loss(), fit.rss / 2)


def test_comparing_fits():
    small, large = lw.fit("y ~ a", DATA), lw.fit("y ~ g * a", DATA[::-1])
    result, theirs = large.compare(small), [smf.ols(fit.formula, DATA).fit() for fit in (large, small)]
    close([result.f, result.f_p, result.df], theirs[0].compare_f_test(theirs[1]))
    close([result.lr, result.lr_p, result.df], theirs[0].compare_lr_test(theirs[1]))
    close(result.aic_change, theirs[0].aic - theirs[1].aic)
    assert small.compare(large) == result
    assert math.isnan(lw.fit("y ~ b", DATA).compare(large).f)
    assert lw.fit("y ~ I(a + b)", DATA).compare(lw.fit("y ~ a + b", DATA), nested=True).f == pytest.approx(
        lw.fit("y ~ a + b", DATA).test("a = b").f
    )


@pytest.mark.parametrize("other", [{"data": DATA[:-2]}, {"data": DATA[1:]}, {"data": DATA[:-1], "weights": "w"}])
def test_fits_on_different_rows_are_not_compared(other):
    with pytest.raises(lw.LeastwiseError, match="different rows"):
        lw.fit("y ~ a", DATA[:-1]).compare(lw.fit("y ~ a + b", **other))


def test_tiny_p_values_keep_their_digits():
    fit = lw.fit_xy([0, 1, 2, 3], [0, 1 + 1e-12, 2, 3])
    assert fit.p[1] == pytest.approx(fit.t[1] ** -2, rel=1e-12, abs=0)  # the tail of t on 2 df
    assert fit.f_p == pytest.approx(fit.p[1], rel=1e-12, abs=0)


def test_intervals_cover_at_their_rate():
    random, x, trials = np.random.default_rng(0), np.linspace(0, 1, 12), 1500
    covered = np.zeros(3)
    for _ in range(trials):
        fit = lw.fit_xy(x, 1 + 2 * x + random.normal(size=12))
        intervals = np.vstack([fit.conf_int()[1], fit.predict_interval([2], "confidence"), fit.predict_interval([2])])
        truth = np.array([2, 5, 5 + random.normal()])
        covered += (intervals[:, 0] < truth) & (truth < intervals[:, 1])
    assert np.abs(covered / trials - 0.95).max() < 3 * math.sqrt(0.95 * 0.05 / trials)


def test_scores_on_new_data(small_batches):
    fit, new = lw.fit("y ~ a + g", DATA[:100], weights="w"), DATA[100:].drop(columns="w")
    errors, score = new.y - fit.predict(new), fit.score(new)
    close(
        [score.n, score.rmse, score.mae, score.r2],
        [600, math.sqrt((errors**2).mean()), errors.abs().mean(), 1 - (errors**2).mean() / new.y.var(ddof=0)],
    )


def test_tables_escape_names():
    name = "<b>$x_1^|[%&\\"
    fit = lw.fit("y ~ .", {"y": DATA.y, name: DATA.a})
    assert fit.table().columns == ["name", "estimate", "stderr", "t", "p", "low", "high", "df"]
    assert fit.table()["name"].to_list() == ["Intercept", name]
    assert r"| \<b\>\$x\_1\^\|\[%\&\\ |" in fit.to_markdown()
    assert r"\textless{}b\textgreater{}\$x\_1\textasciicircum{}\textbar{}{[}\%\&\textbackslash{} &" in fit.to_latex()
    assert "<b>" not in fit.to_html() + fit._repr_html_()
    assert "&lt;b&gt;$x_1^|[%&amp;\\" in fit.to_html()


@pytest.mark.parametrize("seed", range(5))
def test_the_anova_of_overlapping_categories_needs_no_further_solve(seed, monkeypatch):
    random = np.random.default_rng(seed)
    a, b = random.integers(0, 5, (2, 80))
    data = pd.DataFrame({"a": a, "b": np.where(a == 4, 9, b), "c": a // 2, "y": random.normal(size=80)})
    terms = ["C(a)", "C(b)", "C(c)"]
    fit = lw.fit("y ~ " + " + ".join(terms), data)
    monkeypatch.setattr("leastwise.inference.anova.added_directions", None)
    for term, df, sum_sq, *_ in fit.anova()[:-1].rows():
        smaller = lw.fit("y ~ " + " + ".join(each for each in terms if each != term), data)
        assert df == smaller.df_resid - fit.df_resid
        if df:
            assert sum_sq == pytest.approx((smaller.residuals(data) ** 2 - fit.residuals(data) ** 2).sum(), rel=1e-10)
