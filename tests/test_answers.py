"""Numbers and sentences that would be correct and still mislead."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import leastwise as lw
from benchmarks import findings

K = np.arange(1, 61)
DATA = pd.DataFrame({"x": K * 37 % 61 / 4 + K / 100, "z": K * K % 17, "g": np.array(list("abc"))[K % 3]})
DATA = DATA.assign(h=np.array(list("ab"))[K // 7 % 2], person=K % 10, period=(K - 1) // 10)
DATA["y"] = (np.sin(DATA.x) + DATA.z / 5 + K**3 % 11 / 7).mask(K == 5)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_variance_that_is_zero_by_construction_is_undefined(offset):
    fit = lw.fit("y ~ h", DATA.assign(y=DATA.y + offset), cluster="h")
    assert np.isnan([*fit.stderr, *fit.p, fit.f, fit.test("h[b] = 0").p, fit.test("h[b] = 0").stderr]).all()
    assert "undefined" in fit.cautions[0]
    assert "only 2 clusters" in fit.cautions[1]
    assert str(fit).startswith("Caution")


def test_only_what_rests_on_a_lone_row_loses_its_robust_error():
    data = DATA.assign(g=DATA.g.mask(K == 9, "lone")).dropna()
    fit, expected = lw.fit("y ~ g + x", data, errors="hc1"), smf.ols("y ~ g + x", data).fit(cov_type="HC1").bse
    np.testing.assert_allclose(fit.stderr, expected.mask(expected.index == "g[T.lone]"), rtol=1e-12)
    assert "g[lone] are undefined" in fit.cautions[0]


def test_an_undefined_f_has_its_reason():
    fit = lw.fit("y ~ x + z + period", DATA, cluster="g")
    assert np.isnan(fit.f)
    assert "3 clusters can test at most 2" in " ".join(fit.notes)


@pytest.mark.parametrize("errors", [{"cluster": "person"}, {"errors": "hc3"}, {"lags": 2}])
def test_a_comparison_uses_the_fits_errors(errors):
    small, large = lw.fit("y ~ z", DATA, **errors), lw.fit("y ~ g + z + x", DATA, **errors)
    found, expected = small.compare(large), large.test("g = 0, x = 0")
    assert (found.f, found.f_p) == pytest.approx((expected.f, expected.p), rel=1e-11)
    assert np.isnan(found.lr_p)
    with pytest.raises(lw.LeastwiseError, match="different kinds of errors"):
        lw.fit("y ~ z", DATA).compare(large)


def test_robust_anova_is_cars():
    table = lw.fit("y ~ g * h + x * g", DATA, errors="hc3").anova()
    car = [0.0696294874616518, 0.0724171798102825, 0.265990156598627, 0.323694030174338, 0.661211462714429]
    np.testing.assert_allclose(table["f"][:-1], car, rtol=1e-11)
    assert table.row(-1)[:2] == ("Residuals", 50)


@pytest.mark.parametrize(
    "school", [DATA.person**2 % 7, DATA.person * 0.1 + 2000, np.where(DATA.person > 3, "hi", "lo")]
)
def test_what_categories_wholly_explain_is_the_one_aliased(school):
    fit, expected = lw.fit("y ~ school + x + C(person)", DATA.assign(school=school)), lw.fit("y ~ x + C(person)", DATA)
    assert np.isnan(fit.coef[1])
    np.testing.assert_allclose(np.delete(fit.coef, 1), expected.coef, rtol=1e-13)
    assert "C(person)" in next(note for note in fit.notes if note.startswith("school"))


def test_an_event_study_keeps_its_reference_period():
    fit = lw.fit(
        "y ~ C(person) + C(period) + treated:C(period, baseline=2)", DATA.assign(treated=1 * (DATA.person > 4))
    )
    assert np.isnan(fit.coef[-6:]).tolist() == [False, False, True, False, False, False]
    assert fit.names[-4] == "treated:C(period)[2]"


def test_a_weighted_interval_takes_the_new_rows_weight_in_any_units(run, write):
    data, new = DATA.assign(sd=1.0 + DATA.z).dropna(), pd.DataFrame({"x": [3.0, 4, 9], "sd": [2.0, 5, 1]})
    reference = sm.WLS(data.y, sm.add_constant(data.x), 1 / data.sd**2).fit()
    expected = reference.get_prediction(sm.add_constant(new.x), weights=1 / new.sd**2).conf_int(obs=True)
    for weights in ("1/sd^2", "1e6/sd^2"):
        np.testing.assert_allclose(lw.fit("y ~ x", data, weights=weights).predict_interval(new), expected, rtol=1e-12)
    arrays = lw.fit_xy(data.x, data.y, weights=1 / data.sd**2)
    np.testing.assert_allclose(arrays.predict_interval(new.x.to_numpy(), weight=1 / new.sd**2), expected, rtol=1e-12)
    fit = lw.fit("y ~ x", data, weights="1/sd^2")
    assert fit.at({"x": 3, "sd": 2}).low == pytest.approx(expected[0, 0], rel=1e-12)
    with pytest.warns(UserWarning, match="give that, 1/sd"):
        assert np.isnan(fit.predict_interval(new[["x"]])).all()
    with pytest.raises(lw.LeastwiseError, match="no finite value on row 17"):
        lw.fit("y ~ x", DATA, weights="1/z")


def test_a_column_whose_name_looks_like_arithmetic_is_still_a_column():
    data = DATA.assign(**{"z+1": DATA.x})
    np.testing.assert_array_equal(lw.fit("y ~ g", data, weights="z+1").coef, lw.fit("y ~ g", data, weights="x").coef)


def test_rows_that_the_model_cannot_take_are_left_empty_and_counted(run, write, tmp_path):
    fit, new = lw.fit("y ~ log(x) + g", DATA), {"x": [1, 0, 2, 3, 4, None], "g": list("abqqca"), "y": [1.0] * 6}
    with pytest.warns(UserWarning, match=r"2 with the unseen g 'q' and 1 with no finite log\(x\)"):
        assert np.isnan(fit.predict(new)).tolist() == [False, True, True, True, False, True]
    with pytest.raises(lw.LeastwiseError, match="never saw"):
        fit.at({"x": 1, "g": "q"})
    fit.save(model := tmp_path / "model.json")
    data = write(pd.DataFrame(new).to_csv(index=False))
    predicted, scored = run("predict", model, data), json.loads(run("score", model, data, "--json").stdout)
    assert (len(predicted.stdout.splitlines()), "2 with the unseen g 'q'" in predicted.stderr) == (7, True)
    assert (scored["n"], scored["n_skipped"]) == (2, 4)
    assert scored["mae"] == pytest.approx(np.abs(fit.predict({"x": [1, 4], "g": ["a", "c"]}) - 1).mean())


TRANSFORMS = {
    "log(x)": np.exp,
    "I(100*log10(x + 1))": lambda t: 10 ** (t / 100) - 1,
    "sqrt(x/2)": lambda t: 2 * t**2,
    "asinh(x)": np.sinh,
    "I(3 - log1p(x))": lambda t: np.expm1(3 - t),
    "I(1/(x + 30))": lambda t: 1 / t - 30,
    "I((x + 30)^0.25)": lambda t: t**4 - 30,
}


@pytest.mark.parametrize("response", TRANSFORMS)
def test_a_transformed_response_comes_back_in_its_own_units(response):
    fit, back = lw.fit(f"{response} ~ z", DATA), TRANSFORMS[response]
    np.testing.assert_allclose(fit.predict(DATA, back="median"), back(fit.predict(DATA)), rtol=1e-13)
    ends = np.sort(back(fit.predict_interval(DATA, "confidence")))
    np.testing.assert_allclose(fit.predict_interval(DATA, "confidence", back="median"), ends, rtol=1e-13)
    if "30" not in response:
        smeared = back(fit.predict(DATA)[:, None] + fit.influence(DATA)["residual"].to_numpy()).mean(axis=1)
        fit = lw.fit(f"{response} ~ z", DATA, smearing=True)
        np.testing.assert_allclose(fit.predict(DATA, back="mean"), smeared, rtol=1e-12)


def test_a_scored_file_labels_the_median_and_the_mean(run, write, tmp_path):
    data, model = write(DATA.to_csv(index=False)), tmp_path / "model.json"
    assert "as the median of x" in run("fit", data, "log(x) ~ z", "--smearing", "--save", model, "--at", "z=3").stdout
    result = run("predict", model, data, "--interval", "prediction")
    assert result.stdout.splitlines()[0].endswith("prediction_high,x_median,x_low,x_high,x_mean")
    assert "prediction is of log(x)" in result.stderr
    for formula in ("I(x^2) ~ z", "log(x/y^2) ~ z", "x ~ z"):
        with pytest.raises(lw.LeastwiseError, match="no way back"):
            lw.fit(formula, DATA).predict(DATA, back="median")


def test_losing_most_rows_is_said_first_with_the_column_to_blame(tmp_path):
    lw.fit("y ~ x + z", DATA.assign(z=DATA.z.where(K < 12))).save(tmp_path / "model.json")
    assert str(lw.load(tmp_path / "model.json")).startswith("Caution\n- Skipped 50 rows with a missing value: 49 in z")


def test_a_hypothesis_is_written_as_the_formula_was():
    fit = lw.fit('y ~ I(x^2) + factor(g, ref = "b") + z:h', DATA)
    assert fit.test("I(x ^ 2) = 0").t == pytest.approx(fit["x^2"].t)
    assert fit.test('factor(g, ref = "b") = 0').f == fit.test("C(g)[a] = 0, C(g)[c] = 0").f
    assert fit.test("h:z = 0").df == 2
    assert fit.test("C(g)[a] = C(g)[b]").t == pytest.approx(fit["C(g)[a]"].t)
    assert fit.test("(C(g)[a] + C(g)[c])/2 = 2*(1 - 0.75)").estimate == pytest.approx(fit.coef[2:4].mean() - 0.5)
    with pytest.raises(lw.LeastwiseError, match="Did you mean 'x\\^2'"):
        fit["x^3"]
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        lw.fit_xy(DATA.x, DATA.y, weight=DATA.z)


def test_the_command_tests_hypotheses(run, write):
    found = json.loads(run("fit", write(DATA.to_csv()), "y ~ x + z", "--test", "x = z", "--json").stdout)
    assert found["tests"][0]["p"] == pytest.approx(float(smf.ols("y ~ x + z", DATA).fit().t_test("x = z").pvalue))


def test_the_equation_wraps_and_never_hides_just_one_term():
    lines = str(lw.fit("y ~ C(person) + x + g", DATA)).split("\n\n")[0].splitlines()
    assert (max(map(len, lines)) <= 100, lines[-1].endswith("g[c]")) == (True, True)


def test_the_summary_prints_where_the_terminal_has_no_greek(command, altitude):
    environment = {"PYTHONIOENCODING": "cp1252"}
    assert (
        "Residual sigma" in command("fit", altitude, "temperature ~ height", env=environment, encoding="cp1252").stdout
    )


def test_findings_have_power_and_seldom_cry_wolf():
    assert findings.power("curvature", 6, 100) >= 0.9
    assert findings.power("outlier", 6, 100) >= 0.9
    assert np.mean([bool(kinds) for rows in (6, 30) for kinds in findings.false_alarms(rows, 1, 200)]) <= 0.05


def test_curvature_and_an_outlier_are_not_taken_for_each_other():
    x, noise = np.arange(1.0, 13), np.random.default_rng(0).normal(size=12)
    assert findings.kinds(x, findings.bent(x, noise)) == {"curvature"}
    assert {"curvature", "outlier"} & findings.kinds(x, x + noise / 10 + 9 * (x == 12)) == {"outlier"}
    longer, wobble = np.append(np.arange(1.0, 60), 80), np.sin(np.arange(60) ** 2)
    assert {"curvature", "outlier"} & findings.kinds(longer, longer + wobble + 90 * (longer == 80)) == {"outlier"}
    assert findings.kinds(x[:4], noise[:4]) == {"too_few_rows"}


def test_advice_fits_the_model():
    noise = np.random.default_rng(0).normal(size=900)
    data = {"x": np.arange(900.0), "near": np.arange(900) // 30, "far": np.arange(900) % 30}
    data["y"] = np.exp(np.convolve(noise, np.ones(5), "same") * data["x"] / 900)
    near, far = (str(lw.fit("log(y) ~ x", data, cluster=name).diagnose(data).findings) for name in ("near", "far"))
    assert ("different clusters" in far, "different clusters" in near, "logarithm of" in near) == (True, False, False)
    assert "unequal_variance" in near


def test_inflation_is_centred_when_levels_stand_in_for_the_constant():
    data = DATA.assign(x=DATA.x + 1000)
    implicit, explicit = (lw.fit(formula, data).diagnose(data).vif["x"] for formula in ("y ~ 0 + g + x", "y ~ g + x"))
    assert implicit == pytest.approx(explicit, rel=1e-12)
