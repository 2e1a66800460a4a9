"""Two-stage least squares, against rational arithmetic and against fixest 0.14.2."""

import numpy as np
import polars as pl
import pytest
from panels import firms, independent_dummies
from truth import digits, dot, exact_fit, rational

import leastwise as lw

BOTH = "d + e ~ z1 + z2 + z3"


def exact_two_stage(data, exogenous, endogenous, instruments, effects, weights):
    """The estimates and variances of the named columns, and the structural residuals."""
    column, w = (lambda name: rational(data[name].to_list())), weights and data[weights].to_list()
    known = [*independent_dummies(data.with_columns(one=1), effects), *map(column, exogenous)]
    offered = [*known, *map(column, instruments)]
    firsts = [exact_fit(offered, column(name), w, intercept=False).coef for name in endogenous]
    fits = [[dot(first, row) for row in zip(*offered, strict=True)] for first in firsts]
    second = exact_fit([*known, *fits], column("y"), w, intercept=False)
    rows = zip(column("y"), *known, *map(column, endogenous), strict=True)
    residuals = [y - dot(second.coef, row) for y, *row in rows]
    share = dot(residuals, residuals, rational(w or [1] * len(data))) / second.rss
    return second._replace(variances=[share * variance for variance in second.variances]), residuals


HARD = {
    "plain": {},
    "timestamps": {"x": pl.col("x") + 1.7e12, "d": pl.col("d") + 1e11, "z1": pl.col("z1") + 1.7e9},
    "twin instruments": {"z2": pl.col("z1") + pl.col("z2") * 1e-10},
    "extreme units": {"d": pl.col("d") * 1e150, "z1": pl.col("z1") * 1e-150},
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize(
    ("start", "effects", "weights"),
    [("x", ["one"], None), ("x - 1", [], "w"), ("x | sector + odd", ["sector", "odd"], "w")],
)
def test_estimates_are_exact(name, start, effects, weights):
    data = firms().gather_every(3).with_columns(odd=pl.col("year") % 2, **HARD[name])
    fit = lw.fit(f"y ~ {start} | {BOTH}", data, weights=weights)
    exact, _ = exact_two_stage(data, ["x"], ["d", "e"], ["z1", "z2", "z3"], effects, weights)
    assert fit.names[-3:] == ["x", "d", "e"]
    assert digits(fit.coef, exact.coef[-len(fit.coef) :]) >= fit.digits == 15
    assert digits(fit.stderr, exact.stderr[-len(fit.coef) :]) > 14


@pytest.mark.parametrize(
    ("formula", "options", "stderr", "first", "hausman"),
    [
        ("x", {}, [0.282632863938, 0.213520916432, 0.25209529071], [51.2389026587, 84.9136617766], 25.3251640558),
        (
            "x",
            {"errors": "hc1"},
            [0.236436971658, 0.201854456791, 0.25310319858],
            [47.6160159741, 116.991589736],
            25.3251640558,
        ),
        (
            "x | firm + year",
            {"weights": "w"},
            [0.28591895673, 0.234251804053, 0.265985433362],
            [59.6704660205, 67.1845377991],
            32.2060688736,
        ),
        (
            "x | firm + year",
            {"cluster": "firm"},
            [0.252740152208, 0.205026354191, 0.192135486874],
            [103.38387932, 229.361250347],
            31.6131888603,
        ),
    ],
)
def test_errors_and_tests_are_fixests(formula, options, stderr, first, hausman):
    """The sandwich has the projected columns in it, and a first stage is judged by the errors in use."""
    fit = lw.fit(f"y ~ {formula} | {BOTH}", firms().iter_slices(30), **options)
    found = [*fit.stderr[-3:], *(stage["f"] for stage in fit.first_stage), fit.wu_hausman]
    assert found == pytest.approx([*stderr, *first, hausman], rel=1e-10)


def test_p_values_are_fixests():
    fit = lw.fit("y ~ x | firm | d ~ z1 + z2", firms())
    found = [fit.first_stage[0]["p"], fit.wu_hausman_p, fit.sargan]
    sargan = 0.113584372074 * (87 - 12) / 87  # fixest's n counts the rows that the effects use up
    assert found == pytest.approx([3.56253966971e-21, 4.03115960926e-08, sargan], 1e-9, 0)


@pytest.mark.parametrize(
    "options", [{"errors": "hc0"}, {"lags": 2}, {"cluster": ["firm", "year"]}, {"cluster": "firm"}]
)
def test_a_first_stage_is_tested_as_it_would_be_by_itself(options):
    options = options | {"df": "conventional"}
    stage = lw.fit("y ~ x | d ~ z1 + z2", firms(), weights="w", **options).first_stage[0]
    alone = lw.fit("d ~ x + z1 + z2", firms(), weights="w", **options).test("z1 = 0, z2 = 0")
    assert [stage["f"], stage["p"]] == pytest.approx([alone.f, alone.p], 1e-10, 0)


def test_sargan_with_weights():
    data = firms()
    fit = lw.fit("y ~ x | d ~ z1 + z2", data, weights="w")
    left = data.with_columns(left=data["y"] - fit.predict(data))
    assert fit.sargan == pytest.approx(len(data) * lw.fit("left ~ x + z1 + z2", left, weights="w").r2, rel=1e-10)
    assert np.isnan(lw.fit("y ~ x | d ~ z1", data).sargan)


def test_a_conditional_f_shows_instruments_that_move_two_columns_only_together():
    data = firms().with_columns(e=2 * pl.col("d") + (pl.col("year") * 7 + pl.col("firm")) % 5 / 4)
    fit = lw.fit(f"y ~ x | {BOTH}", data)
    left = data.with_columns(left=data["d"] - lw.fit("d ~ x | e ~ z1 + z2 + z3", data).predict(data))
    by_definition = lw.fit("left ~ x + z1 + z2 + z3", left).test("z1 = 0, z2 = 0, z3 = 0").f * 3 / 2
    assert fit.first_stage[0]["conditional_f"] == pytest.approx(by_definition, rel=1e-9)
    assert by_definition < 10 < min(stage["f"] for stage in fit.first_stage)
    assert "weak for d and e (conditional F" in fit.cautions[0]


def test_instruments_are_counted_by_rank():
    data = firms().with_columns(twin=pl.col("z1") / 10 - pl.col("z2"))
    plain, repeated = (lw.fit(f"y ~ x | firm | d ~ z1 + z2{more}", data) for more in ("", " + twin + sector"))
    assert repeated.first_stage[0]["f"] == pytest.approx(plain.first_stage[0]["f"], rel=1e-11)
    assert [repeated.sargan_p, repeated.wu_hausman] == pytest.approx([plain.sargan_p, plain.wu_hausman], rel=1e-11)
    assert any("twin and sector" in note for note in repeated.notes)


def test_categories_as_instruments_and_among_the_instrumented():
    data = firms().with_columns(high=pl.col("d") > 1, g=pl.col("z1").round().cast(int))
    dummies = data.to_dummies("g", drop_first=True).rename(lambda name: name.replace("-", "m"))
    names = " + ".join(name for name in dummies.columns if name.startswith("g_"))
    fit = lw.fit("y ~ x | high ~ C(g)", data, errors="hc1")
    plain = lw.fit(f"y ~ x | high ~ {names}", dummies.cast({"high": int}), errors="hc1")
    assert [*fit.coef, *fit.stderr, fit.sargan] == pytest.approx([*plain.coef, *plain.stderr, plain.sargan], rel=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ 1 | d + e ~ z1", r"too few instruments: 2 instrumented columns \('d' and 'e'\) but 1 instrument"),
        ("y ~ x | d ~ x", "too few instruments"),
        ("y ~ x | firm | d ~ sector", "nothing is left of 'sector'"),
        ("y ~ x | d ~ mix", "reproduce 'd' exactly"),
        ("y ~ x | firm | sector ~ z1", "nothing to instrument"),
        ("y ~ 1 | odd ~ half", "do not identify 'odd'"),
    ],
)
def test_least_squares_is_never_returned_in_its_place(formula, message):
    data = firms().head(84).with_columns(odd=pl.int_range(84) % 2, half=pl.int_range(84) // 42)
    data = data.with_columns(mix=2 * data["d"] + data["x"])
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(formula, data)


@pytest.mark.parametrize("effects", ["", "| firm"])
def test_saving_predicting_and_refusing(effects, tmp_path):
    data = firms()
    fit = lw.fit(f"y ~ x {effects} | d ~ z1 + z2", data, cluster="firm")
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.to_dict() == fit.to_dict() and loaded.summary() == fit.summary()
    _, residuals = exact_two_stage(data, ["x"], ["d"], ["z1", "z2"], ["firm" if effects else "one"], None)
    assert data["y"].to_numpy() - loaded.predict(data["x", "d", "firm"]) == pytest.approx(np.array(residuals, float))
    assert loaded.test("d = 0").t == pytest.approx(fit.t[-1])
    assert fit.f == pytest.approx(fit.test("x = 0, d = 0").f)
    assert np.isnan(fit.loglik)
    with pytest.raises(lw.LeastwiseError, match="has instruments"):
        fit.diagnose(data)
    fit.report(data, tmp_path / "report.html")
    assert "First-stage F" in (tmp_path / "report.html").read_text("utf-8")


ROBUST = [
    {"errors": "hc0"},
    {"errors": "hc1"},
    {"cluster": "firm"},
    {"lags": 2},
    {"errors": "driscoll-kraay", "time": "year", "lags": 1},
]


@pytest.mark.parametrize("options", ROBUST[:4])
@pytest.mark.parametrize("endogenous", [["d"], ["d", "e"]])
def test_hansens_j_is_that_of_two_step_gmm(options, endogenous):
    data = firms().with_columns(one=1.0)
    fit = lw.fit(f"y ~ x | {' + '.join(endogenous)} ~ z1 + z2 + z3", data, weights="w", **options)
    roles = (["one", "x", *endogenous], ["one", "x", "z1", "z2", "z3"], ["y"])
    X, Z, y = (data[names].to_numpy() * np.sqrt(data[["w"]].to_numpy()) for names in roles)
    kernel = np.maximum(1 - abs(np.subtract.outer(*[np.arange(len(y))] * 2)) / (options.get("lags", 0) + 1), 0)
    if "cluster" in options:
        kernel = np.equal.outer(*[data["firm"].to_numpy()] * 2)
    scores = Z * (y - X @ fit.coef[:, None])
    whiten = np.linalg.inv(np.linalg.cholesky(scores.T @ kernel @ scores)) @ Z.T
    assert fit.hansen == pytest.approx(np.linalg.lstsq(whiten @ X, whiten @ y)[1][0], rel=1e-9)
    assert "Hansen's J" in fit.summary() and "Sargan" not in fit.summary() and "Hausman" not in fit.summary()


@pytest.mark.parametrize("options", ROBUST)
def test_endogeneity_is_the_test_of_the_first_stage_residuals(options):
    data, options = firms(), options | {"weights": "w", "df": "conventional"}
    fit = lw.fit(f"y ~ x | firm | {BOTH}", data, **options)
    left = {f"v{name}": lw.fit(f"{name} ~ x + z1 + z2 + z3 | firm", data, weights="w").residuals(data) for name in "de"}
    alone = lw.fit("y ~ x + d + e + vd + ve | firm", data.with_columns(**left), **options).test("vd = 0, ve = 0")
    assert [fit.endogeneity, fit.endogeneity_p] == pytest.approx([alone.f, alone.p], 1e-8, 0)


@pytest.mark.parametrize("options", [{}, *ROBUST])
@pytest.mark.parametrize(("instruments", "df"), [(["z1"], "effective"), (["z1", "z2"], "conventional")])
def test_anderson_rubin_ends_where_the_test_starts_to_reject(options, instruments, df):
    data, options = firms().with_columns(pl.col("d") * 1000), options | {"weights": "w", "df": df, "level": 0.9}
    found = lw.fit(f"y ~ x | firm | d ~ {' + '.join(instruments)}", data, **options).anderson_rubin
    assert found["shape"] == "interval"
    for end in (found["low"], found["high"]):
        left = data.with_columns(pl.col("y") - end * pl.col("d"))
        alone = lw.fit(f"y ~ x + {' + '.join(instruments)} | firm", left, **options)
        assert alone.test([f"{name} = 0" for name in instruments]).p == pytest.approx(0.1, rel=1e-7)


@pytest.mark.parametrize("errors", ["classical", "hc1"])
@pytest.mark.parametrize(
    ("strength", "direct", "shape"), [(0, 0, "whole line"), (0.01, 3, "two rays"), (0.8, 1, "empty")]
)
def test_an_anderson_rubin_set_may_be_no_interval(strength, direct, shape, errors):
    a, b, u, v = np.random.default_rng(1).normal(size=(4, 60))
    data = {"a": a, "b": b, "d": strength * a + v, "y": direct * b + u}
    fit = lw.fit("y ~ 1 | d ~ a + b", data, errors=errors)
    found = fit.to_dict()["anderson_rubin"]
    assert (found["shape"], found["low"], found["high"]) == (shape, None, None)
    assert shape in fit.summary() and "Anderson–Rubin" in fit.cautions[0]


@pytest.mark.parametrize(
    ("formula", "responses"),
    [
        (f"log(y + 20) ~ x + offset(w) | firm | {BOTH}", ["d", "e"]),
        ("I(y - x) ~ x | firm | `a b` + I(d * e) ~ z1 + z2 + z3", ["d", "I(d * e)"]),
        ("y ~ x | firm | d:e + high ~ z1 + z2 + z3", ["I(d > 1)", "I(d * e)"]),
        ("y ~ x | firm | poly(d, 2) + sign ~ z1 + z2 + z3", ["d", "I(d^2)", "I(e > 0)"]),
    ],
)
def test_first_stages_are_the_fits_by_themselves_on_the_same_rows(formula, responses):
    y, sign = pl.when(pl.col("year") != 2).then("y"), (pl.col("e") > 0).cast(str).replace("true", "plus")
    data = firms().with_columns(y, pl.col("d").alias("a b"), high=pl.col("d") > 1, sign=sign)
    options = {"weights": "w", "cluster": "firm"}
    stages = lw.first_stages(lw.fit(formula, data, **options), data)
    for stage, response in zip(stages, responses, strict=True):
        alone = lw.fit(f"{response} ~ x + z1 + z2 + z3 | firm", data.drop_nulls(), **options)
        assert [*stage.coef, *stage.p, stage.r2] == pytest.approx([*alone.coef, *alone.p, alone.r2], 1e-10, 0)


def test_first_stages_of_a_saved_model_and_on_the_command(tmp_path, run):
    data, model, table = (str(tmp_path / name) for name in ("firms.csv", "model.json", "table.md"))
    firms().write_csv(data)
    assert not run("fit", data, "y ~ x | d ~ z1", "--first-stages", "--table", table, "--save", model).returncode
    fit = lw.load(model)
    expected = lw.table([lw.fit("d ~ x + z1", data), fit]).to_markdown()
    assert (tmp_path / "table.md").read_text("utf-8").strip() == expected
    assert lw.table([*lw.first_stages(fit, data), fit]).to_markdown() == expected
    with pytest.raises(lw.LeastwiseError, match="data that it was fitted to"):
        lw.first_stages(fit, firms().head(50))
