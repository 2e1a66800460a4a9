"""Nested and weighted averages, and questions at the edges. R's values are from emmeans, terms and drop1 on table()."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw
from leastwise.design.formula.parser import parse
from leastwise.design.formula.terms import expand, label_of
from leastwise.support import studentized_range


def table():
    i = np.arange(1, 61)
    x, a, h = 1 + i * 37 % 101 / 10, np.array(list("ppqqqrr"))[i % 7], np.where(i % 5 < 2, "u", "v")
    y = 5 + x / 2 + i % 7 + np.sin(i * i)
    return pl.DataFrame({"a": a, "b": [f"b{k}" for k in i % 7], "h": h, "x": x, "w": 1 + i % 4, "y": y})


@pytest.mark.parametrize(
    ("terms", "labels"),
    [
        ("a/b/h", "a a:b a:b:h"),
        ("(a+h)/b", "a h a:h:b"),
        ("a/(b+x)", "a a:b a:x"),
        ("a + b %in% a", "a a:b"),
        ("a*h/b", "a h a:h a:h:b"),
        ("(b+x) %in% (a+h)", "b:a:h x:a:h"),
    ],
)
def test_nesting_expands_as_in_r(terms, labels):
    assert list(map(label_of, expand(parse(f"y ~ {terms}")).terms)) == labels.split()


def test_a_quotient_of_numbers_is_not_taken_for_nesting():
    with pytest.raises(lw.LeastwiseError, match=r"I\(a/b\)"):
        lw.fit("y ~ x/w", table())


@pytest.mark.parametrize("terms", ["a/b", "a + a:b", "a + b", "b + a", "0 + a/b"])
def test_nested_means_against_emmeans(terms):
    fit = lw.fit(f"y ~ {terms} + x + h", table(), weights="w")
    means = fit.means("a")
    assert_allclose(means["estimate"], [8.5498522461086, 11.0832714392261, 13.4164762606748], 1e-12)
    assert_allclose(means["stderr"], [0.173937547956514, 0.137343117366257, 0.17790009476138], 1e-12)
    assert fit.means("b")["level"].to_list() == ["p:b0", "p:b1", "q:b2", "q:b3", "q:b4", "r:b5", "r:b6"]
    p = [0.00135057601965594, 0.0490597104172357, 1.6167588712257e-06, 0.00303052295639772, 0.0424543199963339]
    assert_allclose(fit.contrasts("b | a")["p"], p, 1e-5)


@pytest.mark.filterwarnings("ignore:A contrast is undefined")
def test_tukeys_family_counts_an_undefined_mean():
    fit = lw.fit("y ~ a*h + x", table().filter((pl.col("a") != "r") | (pl.col("h") != "u")))
    assert_allclose(fit.contrasts("a")["p"][0], 9.05360586500592e-09, 1e-3)


def test_tukey_takes_each_contrasts_own_degrees():
    df = np.geomspace(1, 5000, 60)
    found = studentized_range.criticals(0.95, 4, df)
    assert_allclose(studentized_range.tail(found, 4, df), 0.05, 1e-7)
    assert_allclose(found[20], stats.studentized_range.ppf(0.95, 4, df[20]), 1e-7)


@pytest.mark.parametrize("terms", ["a + x", "a*h*x", "h + a*log(x)", "a*poly(x, 2)", "0 + a:h + h:x"])
def test_a_weighted_mean_averages_the_rows_predictions(terms):
    data = table()
    fit = lw.fit(f"y ~ {terms}", data, weights="w")
    truth = [np.average(fit.predict(data.with_columns(a=pl.lit(level))), weights=data["w"]) for level in "pqr"]
    assert_allclose(fit.means("a", weighted=True)["estimate"], truth, 1e-12)


@pytest.mark.parametrize("terms", ["a/b", "a + b"])
def test_weighted_nested_means_are_those_of_the_groups(terms):
    truth = [np.average(rows["y"], weights=rows["w"]) for rows in table().sort("a").partition_by("a")]
    assert_allclose(lw.fit(f"y ~ {terms}", table(), weights="w").means("a", weighted=True)["estimate"], truth, 1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_slopes_average_the_fitted_rows(weighted):
    data = pl.concat([table(), table().head(1).with_columns(b=pl.lit("alone"), x=500.0)])
    fit = lw.fit("y ~ x + I(x^2) | b", data, weights="w")
    mean = np.average(table()["x"], weights=table()["w"] if weighted else None)
    linear, square = fit.estimate.coef
    assert_allclose(fit.slopes(data, weighted=weighted)["estimate"], linear + 2 * square * mean, 1e-12)


def test_tests_with_no_intercept():
    data = table()
    assert_allclose(lw.fit("y ~ 0 + a", data).diagnose(data).anova[0].f, 945.950686830573, 1e-12)
    for terms, hypothesis in [("x", "Intercept = 0"), ("0 + x + h", "h[u] = 0, h[v] = 0")]:
        small, large = (lw.fit(f"y ~ {each}", data, errors="hc1") for each in ("0 + x", terms))
        assert_allclose(small.compare(large).f, large.test(hypothesis).f, 1e-12)


def test_a_curve_that_turns_is_inverted_where_it_has_one_root():
    x = np.linspace(-3, 3, 41)
    fit = lw.fit("y ~ poly(x, 3)", {"x": x, "y": x**3 - 3 * x + np.sin(37 * x) / 10})
    for reading in (10, -10, 30):
        with warnings.catch_warnings(action="ignore"):  # the last is an extrapolation
            found = fit.invert(reading)
        roots = np.roots((fit.estimate.coef - [reading, 0, 0, 0])[::-1])
        assert_allclose(found.estimate, roots[np.isreal(roots)].real, 1e-12)
        assert found.low < found.estimate < found.high < found.low + 0.1
    assert fit.invert(2.05).low < -1  # the band holds it at the peak too
    with pytest.warns(UserWarning, match="reaches twice"):
        assert fit.invert([0, 10])["estimate"].fill_nan(None).is_null().to_list() == [True, False]


def test_a_refused_question_keeps_the_summary(run, tmp_path):
    table().write_csv(path := tmp_path / "rows.csv")
    refused = run("fit", path, "y ~ a + x", "--means", "a", "--weighted", "--save", tmp_path / "model.json")
    assert (refused.returncode, refused.stdout) == (1, run("fit", path, "y ~ a + x").stdout)
    assert "no weights" in refused.stderr
    assert list(tmp_path.iterdir()) == [path]
    asked = run("fit", path, "y ~ a + x", "--weights", "w", "--means", "a", "--slopes", "--weighted", "--json")
    assert sum("with their weights" in note for note in json.loads(asked.stdout)["notes"]) == 2
