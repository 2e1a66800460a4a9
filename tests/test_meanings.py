"""The report's sentences: their numbers against NumPy and statsmodels, and what must not change them."""

import datetime as dt
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import leastwise as lw
from leastwise.design.new_data import rows_observed
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.inference.after import forecast, nonlinear, slopes
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.means import Means
from leastwise.output.meanings import Meanings, evidence
from leastwise.output.topics import of_points
from leastwise.prediction.back import OwnUnits


def meanings(formula, data, **options):
    fit = lw.fit(formula, data, **options)
    return Meanings(fit, rows_observed(fit.estimate.design, data, {}, reread=True))


def said(formula, data, **options):
    found = meanings(formula, data, **options)
    return [*found.lead(), *found.others()]


def figures(sentence):
    """Its numbers, but for the level and any p-value."""
    text = re.sub(r"95% interval|\(p [=<] [^)]*\)", "", sentence)
    return [float(each.replace(",", "")) for each in re.findall(r"(?<![\w.])-?\d[\d,]*\.?\d*(?:e-?\d+)?", text)]


def near(values):
    return pytest.approx(list(values), rel=5e-3)  # three digits are shown


def table(seed=0, n=150):
    rng = np.random.default_rng(seed)
    x, z = rng.integers(0, 101, (2, n)) / 10
    g, h, days = rng.choice(list("abc"), n, p=[0.5, 0.3, 0.2]), rng.choice(list("uv"), n), rng.integers(0, 2000, n)
    terms = [
        x,
        z,
        g == "b",
        h == "v",
        days / 500,
        x * (g == "c") / 2,
        x * z / 9,
        (x - 5) ** 2 / 9,
        (g == "c") * (h == "u"),
    ]
    y = rng.normal(size=len(terms)) * rng.integers(0, 2, len(terms)) @ np.array(terms, float) + rng.normal(size=n)
    day = [dt.date(2001, 1, 1) + dt.timedelta(int(each)) for each in days]
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": h, "day": day, "w": rng.random(n) + 0.5})


FORMULAS = [
    "y ~ {g} * x + z",
    "y ~ x * z + day",
    "y ~ day * {g} + {h}",
    "y ~ {g} * {h} + x",
    "y ~ x + I(x^2) + {g}",
    "y ~ poly(x, 3) * {h} + z",
    "y ~ x * z * {h}",
    "y ~ 0 + {g} + ns(x, df=3)",
    "y ~ x * {g} | h",
]
OPTIONS = [{}, {"errors": "hc3"}, {"weights": "w"}, {"method": "huber"}]


@pytest.mark.parametrize("seed", range(2 * len(FORMULAS)))
def test_no_sentence_changes_with_a_shift_or_a_baseline(seed):
    data, formula, options = table(seed), FORMULAS[seed % len(FORMULAS)], OPTIONS[seed % len(OPTIONS)]
    shifts = dict(zip(("x", "z", "day"), np.random.default_rng(seed).integers(-3000, 3000, 3).tolist(), strict=True))
    moved = data.assign(x=data.x + shifts["x"], z=data.z + shifts["z"], day=data.day + dt.timedelta(shifts["day"]))

    def moved_back(match):
        """A sentence may name a value of a column, which moves with it."""
        if match[1] == "day":
            return f"day = {dt.date.fromisoformat(match[2]) - dt.timedelta(shifts['day'])}"
        return f"{match[1]} = {round(float(match[2]) - shifts[match[1]], 6):g}"

    after = said(formula.format(g="C(g, ref='c')", h="C(h, ref='v')"), moved, **options)
    after = [re.sub(r"\b(x|z|day) = ([-\d.]*\d)", moved_back, each) for each in after]
    assert after == said(formula.format(g="g", h="h"), data, **options)


@pytest.mark.parametrize("seed", range(12))
def test_clear_or_not_is_as_the_anova_table_says(seed):
    data = table(seed, 40).assign(y=lambda each: each.y + np.random.default_rng(seed).normal(0, 3, 40))
    found = meanings("y ~ g * x + h + poly(z, 2)", data, **OPTIONS[seed % 2])
    doubts = " ".join(each for each in (*found.lead(), *found.others()) if re.search("no clear|not show", each))
    doubts = re.sub(r":.*?\.( |$)", " ", doubts)
    is_doubted = {"g:x": "the interaction of g and x" in doubts}
    doubts = doubts.replace("the interaction of g and x", "")
    is_doubted |= {term: bool(re.search(rf"\b{term[0]}\b", doubts)) for term in "gxhz"}
    p = dict(found.fit.anova().select("term", "p").rows()[:-1])
    assert is_doubted == {term.replace("poly(z, 2)", "z"): value > 0.05 for term, value in p.items()}


@pytest.mark.parametrize("options", [{}, {"errors": "hc3"}, {"cluster": "z"}])
@pytest.mark.parametrize("formula", ["y ~ g + k + x + twice + h + w", "y ~ k + g + x + w | h"])
def test_aliased_terms_are_tested_as_in_the_anova_table(formula, options):
    data = table(5)
    data = data.assign(k=np.where(data.g == "c", "none", np.digitize(data.w, [0.8, 1.2]).astype(str)), twice=2 * data.x)
    found = meanings(formula, data, **options)
    ours = [found._verdicts.test(relation) for relation in found._evidence.relations]
    assert np.ravel(ours) == pytest.approx(found.fit.anova()["df", "f", "p"][:-1].to_numpy().ravel(), nan_ok=True)


def test_cities_are_compared_where_the_data_is_and_not_in_1970():
    """As in txhousing: the city that is lower in every month has the higher coefficient."""
    rng, months = np.random.default_rng(1), pd.date_range("2000-01-01", periods=180, freq="MS").date
    data = pd.DataFrame({"city": np.repeat(["Austin", "El Paso"], 180), "date": np.tile(months, 2)})
    years = np.array([(each - dt.date(1970, 1, 1)).days / 365.25 for each in data.date])
    data["sales"] = np.exp(
        np.where(data.city == "Austin", 5 + 0.06 * years, 6 + 0.01 * years) + rng.normal(0, 0.1, 360)
    )
    found, logs = meanings("log(sales) ~ city*date", data), np.log(data.sales.to_numpy()).reshape(2, -1)
    assert found.fit.coef[1] > 0
    level, trend, _ = found.lead()
    assert re.fullmatch(
        r"Where city is Austin rather than El Paso, sales is \S+% higher .*, at the mean of date.", level
    )
    assert figures(level)[:1] == near([100 * np.expm1((logs[0] - logs[1]).mean())])
    assert "where date is a year later" in trend
    assert figures(trend) == near(100 * np.expm1(np.polyfit(years[:180], logs.T, 1)[0]))


def test_the_manuals_experiment_has_its_interaction():
    cells = pd.read_csv("examples/trial.csv").pivot_table("crop", "fertiliser", "water")
    gains = cells - cells.loc["none"]
    main, interaction, _, water = said("crop ~ fertiliser * water", "examples/trial.csv")
    assert main.startswith("Against rows where fertiliser is none, crop is 4.01 higher for mineral")
    assert figures(main)[::3] == near(gains.mean(axis=1)[["mineral", "compost"]])
    pair = lw.fit("crop ~ fertiliser * water", "examples/trial.csv").contrasts("fertiliser").row(2, named=True)
    assert figures(main)[1:3] == near([pair["low"], pair["high"]])
    assert interaction.startswith(
        "How crop goes with fertiliser depends on water (p = 0.0212): where fertiliser is min"
    )
    assert figures(interaction) == near(gains.loc["mineral"])
    assert figures(water)[:1] == near([(cells.high - cells.low).mean()])


def test_two_numbers_get_the_average_slope_and_the_slope_at_each_end():
    data = table().assign(y=lambda each: 5 * each.x + each.x * each.z + each.w)
    truth, ends = smf.ols("y ~ x * z", data).fit(), [data.z.min(), data.z.max()]
    average = truth.t_test([0, 1, 0, data.z.mean()])
    main, interaction, *_ = said("y ~ x * z", data)
    assert figures(main) == near([*average.effect, *average.conf_int()[0]])
    at_ends = [truth.params["x"] + truth.params["x:z"] * end for end in ends]
    assert figures(interaction) == near([at_ends[0], ends[0], at_ends[1], ends[1]])


@pytest.mark.parametrize("curve", ["x + I(x^2)", "I(x^2) + x", "poly(x, 2)", "bs(x, df=4)"])
def test_a_u_shape_is_told_as_one(curve):
    x = np.linspace(0, 10, 201)
    lead = said(f"y ~ {curve}", {"x": x, "y": (x - 5) ** 2 + np.cos(50 * x) / 100})[0]
    assert lead.startswith("As x goes up, y falls, then rises; from x = 0 it is 25 lower at x = 5 (")
    assert "and from there 25 higher at x = 10 (" in lead


def test_a_curve_that_only_rises_shows_how_its_slope_changes():
    x = np.linspace(0, 100, 50)
    assert said("y ~ sqrt(x)", {"x": x, "y": np.sqrt(x)})[0] == (
        "As x goes up, y rises; from x = 0 it is 7.07 higher at x = 50, and from there 2.93 higher at x = 100."
    )


@pytest.mark.parametrize(
    ("formula", "response", "expected"),
    [
        ("log(y) ~ x", lambda d: 1.0075**d.x, "Where x is one unit higher, y is 0.75% higher"),
        ("log10(y) ~ x", lambda d: 5**d.x, "Where x is one unit higher, y is 5 times as high"),
        ("y ~ log(w)", lambda d: 100 * np.log(d.w), "Where w is 1% higher, y is 0.995 higher"),
        ("log(y) ~ log2(w)", lambda d: d.w**-2, "Where w is 1% higher, y is 1.97% lower"),
        ("y ~ scale(x)", lambda d: 3 * d.x, "Where x is one unit higher, y is 3 higher"),
        ("y ~ I(x > 3) + x", lambda d: d.x - 2.0 * (d.x > 3), "Where x > 3, y is 2 lower"),
        ("y ~ x + offset(x)", lambda d: 3 * d.x, "Where x is one unit higher, y is 2 higher"),
        ("y ~ lag(x) + z", lambda d: 4 * d.x.shift(), "Where lag(x) is one unit higher, y is 4 higher"),
        ("y ~ x:h + z", lambda d: d.x * np.where(d.h == "u", 2, 3), "2 higher when h is u and 3 higher when h is v"),
    ],
)
def test_a_known_truth_is_stated(formula, response, expected):
    data = table()
    assert expected in said(formula, data.assign(y=response(data) * (1 + np.sin(data.z * 99) / 1e8)))[0]


def test_the_first_term_leads_even_if_it_is_unclear():
    data = table().assign(y=lambda each: 9 * each.x + each.w)
    truth = smf.ols("y ~ z + x", data).fit()
    lead, _, other = said("y ~ z + x", data)
    assert lead.startswith(f"The data shows no clear association of y with z (p = {truth.pvalues['z']:.3g}): where z")
    assert figures(lead) == near(np.abs([truth.params["z"], *truth.conf_int().loc["z"]]))
    assert other.startswith("Where x is one unit higher")
    assert said("y ~ z | x ~ near", data.assign(near=data.x + data.w))[0].startswith("Where x is one unit higher")


def test_a_difference_in_differences_leads_though_effects_absorb_its_parts():
    data = pd.read_csv("examples/firms.csv")
    data = data.assign(treated=data.groupby("firm").grant.transform("max"), post=(data.year >= 2020) * 1)
    truth = smf.ols("np.log(revenue) ~ grant + C(firm) + C(year)", data).fit()
    lead, _, other = said("log(revenue) ~ treated * post | firm + year", data)
    value, _, *ends, _ = figures(lead)
    assert [value, *ends] == near(100 * np.expm1([truth.params["grant"], *truth.conf_int().loc["grant"]]))
    assert other == "The data cannot tell treated and post apart from the rest of the model."


def test_an_empty_cell_is_not_compared():
    data = table().query("g != 'c' or h != 'v'")
    data = data.assign(y=data.w + 9 * (data.g == "c") + 4 * (data.g == "b") * (data.h == "v"))
    cells = data.pivot_table("y", "g", "h")
    main, interaction, *_ = said("y ~ g * h", data)
    assert main.startswith("Among the 2 levels of g that can be compared, y is lowest for a and highest for b")
    assert figures(main)[1:2] == near([(cells.loc["b"] - cells.loc["a"]).mean()])
    assert figures(interaction) == near((cells.loc["b"] - cells.loc["a"]).abs())


def test_a_fit_with_no_anova_tests_its_contrasts_together():
    data = table(3).assign(y=lambda each: each.x + np.sin(99 * each.w))
    found = meanings("y ~ g + x", data, method="huber")
    values, covariance = found.fit.coef[1:3], found.fit.covariance[1:3, 1:3]
    p = stats.f.sf(values @ np.linalg.solve(covariance, values) / 2, 2, found.fit.df_tests)
    assert f"association of y with g (p = {p:.3g})" in found.lead()[0]


def test_a_penalised_fit_claims_no_certainty():
    found = meanings("y ~ z + x", table().assign(y=lambda each: 9 * each.x + each.w), method="lasso", alpha=1.0)
    assert found.lead()[0] == "The penalty leaves out z."
    assert re.fullmatch(r"Where x is one unit higher, y is 8\.\d+ higher\.", *found.others())
    assert "no tests" in found.proviso()


def test_many_columns_of_an_array_make_few_sentences_and_no_pass(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 200))
    y = X[:, :40] @ np.r_[np.ones(39), 5] + rng.normal(size=600)
    fit = lw.fit_xy(X, y)
    found = Meanings(fit, rows_observed(fit.estimate.design, (X, y), {}, reread=True))
    monkeypatch.delattr(Rows, "fold")
    assert found.title() == f"y by {fit.names[1]}, {fit.names[2]} and 198 more"
    assert figures(found.lead()[0])[:1] == near(np.linalg.lstsq(np.c_[np.ones(600), X], y)[0][1:2])
    assert (len(found.others()), found.others()[0].split()[1]) == (8, fit.names[40])


def test_one_pass_serves_every_slope_and_a_refusal_only_says_less(monkeypatch):
    data, calls = table().assign(y=lambda each: each.x * each.z + (each.g == "a") * (each.x + 99) + each.w), []

    def refuse(*arguments):
        calls.append(arguments)
        raise LeastwiseError("Refused.")

    monkeypatch.setattr(evidence, "slopes", refuse)
    assert said("y ~ x * z + g * x", data)[0] == "The data shows a clear association of y with x (p < 0.001)."
    assert len(calls) == 1
    monkeypatch.setattr(evidence, "grid", refuse)
    monkeypatch.setattr(evidence, "Means", refuse)
    assert said("y ~ g * x", data)[0] == "The data shows a clear association of y with g (p < 0.001)."


def test_a_title_is_one_short_line():
    title = meanings("y ~ .", table().rename(columns={"x": "a\nlong name " * 20})).title()
    assert (len(title), title.startswith("y by a\\nlong name")) == (70, True)


def test_means_and_slopes_are_stated_in_the_responses_units():
    data = table().assign(y=lambda each: np.exp(each.w / 9 + 0.5 * (each.g == "b") + 0.2 * (each.g == "c")))
    found, centres = meanings("log(y) ~ g", data), np.exp(np.log(data.y).groupby(data.g).mean())
    means = Means(found.fit.estimate, "g", None, {}, 0.95)
    levels, widest, count = found.of_answers([means.means(), means.contrasts("tukey")])
    assert re.match(r"By g, the median of y is highest at \S+ for b .* lowest at \S+ for a ", levels)
    assert figures(levels)[::3] == near(centres[["b", "a"]])
    assert ("higher for b against a" in widest, count[:32]) == (True, "Of the 3 differences, 3 are clea")
    assert figures(widest)[:1] == near([100 * (centres.b / centres.a - 1)])
    found = meanings("log(y) ~ w + g", data)
    assert (
        "w is 0.1 higher, y is 1.12% higher"
        in found.of_answers([slopes.slopes(found.fit.estimate, found.rows, 0.95)])[0]
    )


def test_forecasts_combinations_and_unknowns_are_stated():
    t = np.arange(1.0, 41)
    found = meanings("log(y) ~ t", {"t": t, "y": 100 * 1.1**t * np.exp(np.sin(t * t) / 1e3)}, time="t")
    estimate = found.fit.estimate
    (ahead,) = found.of_answers([forecast.forecast(estimate, 3, {}, 0.95)])
    assert ahead.startswith("The forecast of y is ")
    assert figures(ahead)[::4] == near(100 * 1.1 ** np.array([41, 43]))
    (doubling,) = found.of_answers([nonlinear.functions(estimate, ["log(2) / t"], 0.95)])
    assert figures(doubling)[1:2] == near([np.log(2) / np.log(1.1)])
    columns = {"estimate": [2.5, 7.0, np.nan], "low": [2.0, 1.0, np.nan], "high": [3.0, np.inf, np.nan]}
    assert found.of_answers([Answer("inverse", "t for a reading of y", ["127", "195", "missing"], columns)]) == [
        "For the reading 127, t is 2.5 (95% interval 2 to 3).",
        "For the reading 195, t is 7 (its 95% interval is unbounded).",
        "There is no answer for 1 reading.",
    ]
    columns = {"name": ["model", "last value"], "mae": [2.0, 5.0], "coverage": [0.9, 1.0], "origins": [5], "n": [10]}
    assert found.of_answers([Answer("backtest", "backtest", columns["name"], columns)]) == [
        "In a backtest from 5 origins, forecasts of y were off by 2 on average, against 5 for repeating the "
        "last value.",
        "Their 95% intervals held 90% of the 10 outcomes.",
    ]


def test_a_category_that_is_worked_out_has_levels_and_no_slope():
    days = pd.date_range("2020-01-01", periods=36, freq="MS")
    y = 10.0 * (days.month == 7) - 5 * (days.month == 3) + np.sin(np.arange(36)) / 1e6
    assert said("y ~ month(date)", pd.DataFrame({"date": days, "y": y}))[0].startswith(
        "Among the 12 levels of month(date), y is lowest for Mar and highest for Jul, where it is 15 higher"
    )


def test_a_quantile_in_the_responses_own_units_is_not_misnamed():
    data = {"g": list("ab") * 21, "y": np.arange(1.0, 43)}
    fit = lw.fit("log(y) ~ g", data, method=lw.Quantile(0.9))
    assert "predicted quantile of y is 37 " in of_points(fit, [fit.at({"g": "a"})]).sentences[0]
    assert OwnUnits.of(fit.estimate.design).centre(fit.estimate) == "0.9 quantile"
    falling = lw.fit("I(1/y) ~ g", data, method=lw.Quantile(0.9))  # which is y's 0.1 quantile
    assert falling.predict({"g": "a"}, back="median") == pytest.approx([5])
    assert OwnUnits.of(falling.estimate.design).centre(falling.estimate) == "quantile"


def test_the_equation_has_any_offset():
    data = {"x": [0, 1, 2, 3], "z": [5, 1, 4, 2], "y": [6, 4, 9, 9]}
    assert "y = 1 + 2 × x + offset(z)\n" in lw.fit("y ~ x + offset(z)", data).summary()
