"""Means, contrasts, slopes, combinations and the effect plot. R's values are from emmeans and car, on table()."""

import json
import math

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import leastwise as lw
from leastwise.support import studentized_range

FORMULA = "y ~ g*h + log(x) + z:g"


def table():
    i = np.arange(1, 62)
    x, g, h = 1 + i * 37 % 101 / 10, np.array(list("abc"))[(i * i + i // 5) % 3], np.where(i % 7 < 3, "v", "u")
    y = 2 + x / 2 - x**2 / 25 + (g == "b") * (1 + (h == "v")) + np.sin(i * i)
    return pl.DataFrame({"x": x, "z": i * 13 % 17, "g": g, "h": h, "w": 1 + i % 4, "y": y})


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    path = tmp_path_factory.mktemp("means") / "model.json"
    lw.fit(FORMULA, table(), weights="w", errors="hc1", df="conventional").save(path)
    return lw.load(path)


def test_means_against_emmeans(fit):
    means = fit.means("g")
    assert means["level"].to_list() == ["a", "b", "c"]
    assert_allclose(means["estimate"], [3.36577323631, 4.7360992746, 3.04928568774], 1e-11)
    assert_allclose(means["stderr"], [0.173472310471, 0.166198774564, 0.157126587659], 1e-11)


def test_contrasts_against_emmeans(fit):
    tukey, holm = fit.contrasts("g"), fit.contrasts("g", adjust="holm")
    assert tukey["name"].to_list() == ["a - b", "a - c", "b - c"]
    assert_allclose(tukey["estimate"], [-1.37032603829, 0.316487548571, 1.68681358686], 1e-11)
    assert_allclose(tukey["stderr"], [0.240491492895, 0.237860034657, 0.228797723413], 1e-11)
    assert_allclose(tukey["p"], [1.80299963093e-06, 0.385038116976, 4.19608015001e-09], atol=1e-10)  # R's accuracy
    assert_allclose(tukey["low"], [-1.95086757439, -0.257701701267, 1.13450057067], 1e-7)
    assert_allclose(holm["p"], [1.21444364805e-06, 0.189252023741, 4.21617301919e-09], 1e-10)
    assert_allclose(holm["low"], [-1.96566617094, -0.272338371549, 1.12042154792], 1e-10)
    within = fit.contrasts("g | h", hold={"z": 3})
    assert within.equals(fit.contrasts("g", by="h", hold={"z": 3}))
    assert within["within"].to_list() == list("uuuvvv")
    assert_allclose(within["estimate"][2:4], [1.49699770809, -1.86347499044], 1e-11)
    assert_allclose(within["p"][2:4], [0.000390132886663, 0.000502223843995], atol=1e-10)


@given(st.floats(0, 60), st.sampled_from([1, 2, 7, 94, 10**4, 10**9]))
def test_the_range_of_two_is_students_t(q, df):
    assert_allclose(studentized_range.tail(np.array([q]), 2, df), 2 * stats.t.sf(q / math.sqrt(2), df), 1e-9, 1e-280)


@pytest.mark.parametrize(("q", "k", "df"), [(3.5, 3, 12), (0.7, 5, 1), (6, 200, 3), (5.5, 200, 900), (40, 12, 2)])
def test_the_range_against_scipy(q, k, df):
    (tail,) = studentized_range.tail(np.array([q]), k, df)
    assert tail == pytest.approx(stats.studentized_range.sf(q, k, df), 1e-7)
    assert studentized_range.critical(1 - tail, k, df) == pytest.approx(q, 1e-8)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ g*h*z",
        "y ~ 0 + g:h + ns(x, df=3):h",
        "y ~ C(g, baseline='c') + I(x*(h == 'v')) + offset(log(x))",
        "y ~ g + poly(x, 2) + C(w) + w:z",
    ],
)
def test_a_mean_is_the_average_of_predictions_over_the_grid(formula):
    fit, data = lw.fit(formula, table()), table()
    cells = data.select(pl.mean("x", "z"))
    for name in "ghw":
        cells = cells.join(data.select(pl.col(name).unique()), how="cross")
    expected = cells.with_columns(y=fit.predict(cells)).group_by("g").agg(pl.mean("y")).sort("g")["y"]
    assert_allclose(fit.means("g")["estimate"], expected, 1e-12)


def test_an_empty_cell_spoils_only_what_needs_it():
    fit = lw.fit("y ~ g*h", table().filter((pl.col("g") != "a") | (pl.col("h") != "u")))
    with pytest.warns(UserWarning, match="empty cell"):
        assert fit.means("g")["estimate"].is_nan().to_list() == [True, False, False]
    with pytest.warns(UserWarning, match="empty cell"):
        contrasts = fit.contrasts("g")
    assert contrasts["p"].is_nan().to_list() == [True, True, False]
    assert contrasts["p"][2] == pytest.approx(
        stats.studentized_range.sf(math.sqrt(2) * abs(contrasts["t"][2]), 3, fit.df_resid), rel=1e-5
    )


def test_contrasts_keep_their_digits_beside_large_values():
    data = table().with_columns(y=(pl.col("y") * 64).round())
    near = lw.fit("y ~ g + poly(z, 3)", data).contrasts("g")
    far = lw.fit("y ~ g + poly(z, 3)", data.with_columns(pl.col("y") + 2.0**45, pl.col("z") + 2000)).contrasts("g")
    assert_allclose(far.drop("name"), near.drop("name"), 1e-11)


def test_absorbed_effects_give_the_answers_of_dummies():
    absorbed, dummies = (lw.fit(f"y ~ g*x {rest}", table()) for rest in ("| w", "+ C(w)"))
    assert_allclose(absorbed.contrasts("g").drop("name"), dummies.contrasts("g").drop("name"), 1e-9)
    assert_allclose(absorbed.slopes(table()).drop("name"), dummies.slopes(table()).drop("name"), 1e-9)
    with pytest.warns(UserWarning, match="only their contrasts"):
        assert absorbed.means("g")["estimate"].is_nan().all()


@pytest.mark.filterwarnings("ignore:.*(needs|unbounded)")
@pytest.mark.parametrize(
    ("formula", "method"),
    [("y ~ g + x", name) for name in ("quantile", "huber", "gd", "sgd", "minimum-norm", lw.Ridge(0.1), lw.Lasso(0.01))]
    + [("y ~ g | x ~ z + w", None)],
)
def test_every_kind_of_fit(formula, method):
    fit = lw.fit(formula, table(), method=method)
    assert_allclose(fit.contrasts("g").row(0)[1:3], [-fit["g[b]"].estimate, fit["g[b]"].stderr], 1e-10)
    assert_allclose(fit.slopes(table()).row(0)[1:], fit["x"][1:], 1e-10)
    assert_allclose(fit.combine("x")[1:], fit["x"][1:], 1e-10)
    assert fit.means("g")["estimate"][0] == pytest.approx(fit.at({"g": "a", "x": table()["x"].mean()}).estimate)
    assert fit.invert(fit.at({"g": "b", "x": 4}).estimate, hold={"g": "b"}).estimate == pytest.approx(4)
    assert fit.plot_effect("x", ax=Figure().add_subplot()).lines


@pytest.mark.parametrize(
    "terms",
    [
        "poly(x, 3)*g + x:z",
        "ns(x, df=4)*z + bs(log(x), df=4)",
        "scale(x):sqrt(x) + I(z/(1 + x)^2) + offset(log10(x))",
        "pmax(x - 5.05, 0) + I(2^x) + sin(x*z) + I(x > 3.05) + asinh(z) + cut(x, c(0, 4.05, 20))",
    ],
)
def test_slopes_are_the_average_change_in_the_prediction(terms):
    fit, step = lw.fit(f"y ~ {terms}", table()), 1e-5
    for name, estimate, *_ in fit.slopes(table()).rows():
        up, down = (fit.predict(table().with_columns(pl.col(name) + shift)) for shift in (step, -step))
        assert estimate == pytest.approx((up - down).mean() / (2 * step), 1e-6)


def test_a_slopes_error_on_dask_and_on_arrays():
    fit, mean = lw.fit("y ~ x + I(x^2)", table(), cluster="w"), table()["x"].mean()
    slopes, test = fit.slopes(dd.from_pandas(table().to_pandas(), 3)), fit.test(f"x + {2 * mean}*I(x^2)")
    assert_allclose(slopes.select("estimate", "stderr", "p").row(0), [test.estimate, test.stderr, test.p], 1e-11)
    arrays = table().select("x", "z").to_numpy(), table()["y"].to_numpy()
    assert_allclose(lw.fit_xy(*arrays).slopes(arrays)["stderr"], lw.fit_xy(*arrays).stderr[1:], 1e-13)


def test_combinations_against_car():
    for formula, square in (("y ~ x + I(x^2) + g", "I(x^2)"), ("y ~ poly(x, 2) + g", "x^2")):
        fit = lw.fit(formula, table())
        assert_allclose(fit.combine(f"-x/(2*{square})")[1:3], [4.87826705937, 2.97886235973], 1e-11)
        assert_allclose(fit.combine("exp(g[b])*sqrt(`Intercept`) - 1")[1:3], [5.83273596825, 1.63225975823], 1e-11)


def test_the_effect_plot_draws_the_predictions(fit):
    ax = fit.plot_effect("z", ax=Figure().add_subplot(), hold={"h": "v"})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b", "c"]
    z, y = ax.lines[1].get_data()
    rows = {"z": z, "g": "b", "h": "v", "x": table()["x"].mean()}
    assert_allclose(y, fit.predict(rows))
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(fit.predict_interval(rows, "confidence").max())


def test_the_command_and_a_saved_model(run, tmp_path):
    table().write_csv(data := tmp_path / "data.csv")
    model, asked = tmp_path / "model.json", ("--means", "g|h", "--adjust", "holm", "--combine", "-g[b]/log(x)")
    fitted = json.loads(run("fit", data, FORMULA, *asked, "--slopes", "--json", "--save", model).stdout)
    assert json.loads(run("show", model, *asked, "--slopes", data, "--json").stdout) == fitted
    assert [len(fitted[key]) for key in ("means", "contrasts", "slopes", "combinations")] == [6, 6, 2, 1]
    shown = run("show", model, "--means", "h", "-o", tmp_path / "h.csv", "--effect", "g", "--plot", tmp_path / "g.svg")
    assert "(its mean), averaged equally over g" in " ".join(shown.stdout.split())
    assert "h interacts with g" in shown.stdout
    assert pl.read_csv(tmp_path / "h.csv")["level"].to_list() == ["u", "v"]
    assert "Effect of g, by h" in (tmp_path / "g.svg").read_text()
    for words in (["--hold", "x=1"], ["--effect", "x"], ["--adjust", "holm"]):
        assert run("fit", data, "y ~ g + x", *words).returncode


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda fit: fit.means("x"), "is a number"),
        (lambda fit: fit.means("G"), "Did you mean 'g'"),
        (lambda fit: fit.means("g | g"), "once"),
        (lambda fit: fit.means("g", hold={"g": "a"}), "cannot be held"),
        (lambda fit: fit.means("g", hold={"h": "t"}), "never saw"),
        (lambda fit: fit.contrasts("g", adjust="sidak"), "'holm'"),
        (lambda fit: fit.combine("g[b] / q"), "no coefficient 'q'"),
        (lambda fit: fit.combine("__import__('os')"), "not a function"),
        (lambda fit: fit.combine("log(-Intercept)"), "no finite value"),
        (lambda fit: fit.combine("(g[b] > 0) * 2"), "must be arithmetic"),
        (lambda _: lw.fit("y ~ g + I(x > 3)", table()).slopes(table()), "no numeric predictor"),
        (lambda _: lw.fit("y ~ C(k)", {"k": np.arange(402) // 2, "y": np.arange(402)}).contrasts("k"), "limit"),
    ],
)
def test_refusals(fit, attempt, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        attempt(fit)
