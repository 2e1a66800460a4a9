import json
import tracemalloc
from fractions import Fraction
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from truth import exact_fit

import leastwise as lw

METHODS = [lw.Quantile(0.37), lw.Huber()]
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)


def table():
    i = np.arange(1, 121)
    x, g = i * 37 % 101 / 10, np.array(list("abc"))[i % 3]
    y = 2 + x / 2 + (g == "b") + np.tan(i * 0.618034 % 1 * 3 - 1.5) * (1 + x / 10)
    return pl.DataFrame({"x": x, "g": g, "w": 1 + i % 4, "y": y, "u": i // 5, "v": i % 7})


@pytest.fixture
def few_held(monkeypatch):
    """Makes a few thousand rows too many to hold."""
    monkeypatch.setattr("leastwise.estimators.resistant.search.FEWEST_SAMPLED", 10)


# quantreg's summary(rq(...), se="nid") and MASS's summary(rlm(..., acc=1e-14)) on table()
@pytest.mark.parametrize(
    ("method", "weights", "coef", "stderr"),
    [
        (
            lw.Quantile(0.37),
            None,
            [1.69534969528402, 0.444350729972918, 1.0009360315552, -0.217602095529565],
            [0.468529501934457, 0.0901105631312665, 0.578621998830409, 0.578961792996848],
        ),
        (
            lw.Quantile(0.71),
            "w",
            [3.45265290582027, 0.471171984551595, 0.650027634367622, -0.453501654151391],
            [0.918688930334165, 0.115276474543593, 1.04740606419167, 0.689814786441181],
        ),
        (
            lw.Huber(),
            None,
            [2.12976821168051, 0.487737601175931, 0.95410114890856, -0.155898238517218],
            [0.595769913631135, 0.0811987672259466, 0.577210162328842, 0.579148748619345],
        ),
        (
            lw.Huber(),
            "w",
            [2.26527373880842, 0.467684124196628, 0.854713676146546, -0.252010168477566],
            [0.585103880760719, 0.0805660820076473, 0.571364338501958, 0.573849574648601],
        ),
    ],
)
def test_against_r(method, weights, coef, stderr):
    fit = lw.fit("y ~ x + g", table(), method=method, weights=weights)
    assert_allclose(fit.coef, coef, 1e-11)
    assert_allclose(fit.stderr, stderr, 1e-7)  # quantreg takes 1.5e-8 off every gap


ERRORS = {kind: {"errors": kind} for kind in ("hc0", "hc1", "hc2", "hc3")}
ERRORS |= {"one way": {"cluster": "u"}, "two ways": {"cluster": ["u", "v"]}, "hac": {"lags": 3}}


# sandwich's vcovHC, vcovCL and NeweyWest of rlm(acc=1e-14), on the rows times the roots of their weights
@pytest.mark.parametrize(
    ("errors", "weights", "stderr"),
    [
        ("hc0", None, [0.521915616313, 0.0767769837706, 0.573553790451, 0.559109258124]),
        ("hc1", None, [0.530837897087, 0.0780895059194, 0.583358839002, 0.568667373706]),
        ("hc2", None, [0.529859312864, 0.0780342592475, 0.58147379115, 0.566657810226]),
        ("hc3", None, [0.537974212858, 0.07932063129, 0.589555665804, 0.574353564334]),
        ("one way", None, [0.74817392172, 0.10408994451, 0.822399772563, 0.772019543185]),
        ("two ways", None, [1.07614272275, 0.0867781145333, 1.69457451259, 1.63205313054]),
        ("hac", None, [0.65005885602, 0.0942959575308, 0.710000415171, 0.711607954071]),
        ("hc0", "w", [0.602826331071, 0.0763282696938, 0.592594156105, 0.569722478856]),
        ("hc1", "w", [0.613131801181, 0.0776331209609, 0.602724704571, 0.579462030157]),
        ("hc2", "w", [0.61650965805, 0.0781850839204, 0.603583763339, 0.580318762589]),
        ("hc3", "w", [0.630683618074, 0.0801130617107, 0.614931899999, 0.59127389032]),
        ("one way", "w", [0.828614430849, 0.105999594607, 0.857473140233, 0.800663264179]),
        ("two ways", "w", [1.05970413308, 0.0846809830227, 1.68647648665, 1.58709710352]),
        ("hac", "w", [0.725609697438, 0.0951664320568, 0.71872853936, 0.719729034448]),
    ],
)
def test_hubers_sandwiches_against_r(errors, weights, stderr):
    fit = lw.fit("y ~ x + g", table(), method="huber", weights=weights, **ERRORS[errors])
    assert_allclose(fit.stderr, stderr, 1e-10)


# The scores from rq's dual solution, and the bread from summary(se="nid", cov=TRUE)$Hinv
@pytest.mark.parametrize(
    ("errors", "weights", "stderr"),
    [
        ("hc0", None, [0.750511266533, 0.11304112513, 0.805501237357, 0.767862221281]),
        ("one way", None, [0.954137521159, 0.147559646912, 1.12160583071, 1.09105157686]),
        ("hac", None, [0.870516688815, 0.134254592659, 1.00874628669, 0.975252670574]),
        ("hc0", "w", [0.983310234432, 0.127430841712, 1.03474768459, 0.672499670603]),
        ("one way", "w", [1.14611364973, 0.150723763957, 1.45356562266, 0.889705602751]),
        ("hac", "w", [1.05800301564, 0.144644224365, 1.20225982063, 0.802032453852]),
    ],
)
def test_a_quantiles_sandwiches_against_r(errors, weights, stderr):
    fit = lw.fit("y ~ x + g", table(), method=lw.Quantile(0.71), weights=weights, **ERRORS[errors])
    assert_allclose(fit.stderr, stderr, 1e-7)


@each_method
def test_a_term_for_each_cluster_leaves_no_clustered_errors(method):
    fit = lw.fit("y ~ g", table(), method=method, cluster="g")
    assert np.isnan(fit.stderr).all()
    assert "several clusters in each group" in " ".join(fit.notes)
    assert "cr2" not in " ".join(fit.notes)


@each_method
def test_a_level_of_one_row_has_no_robust_error(method):
    fit = lw.fit("y ~ x + g", table().with_columns(table()["g"].scatter(4, "d")), method=method, errors="hc1")
    assert np.isnan(fit.stderr).tolist() == [False] * 4 + [True]


def test_a_level_whose_rows_are_all_weighed_down_has_no_robust_error(tmp_path):
    data = table().with_columns(table()["g"].scatter([4, 5], "d"), table()["y"].scatter([4, 5], [-50, 50]))
    fit = lw.fit("y ~ x + g", data, method="huber", errors="hc1")
    fit.save(tmp_path / "model.json")
    assert np.isnan(lw.load(tmp_path / "model.json").stderr).tolist() == [False] * 4 + [True]
    assert "is weighed down" in " ".join(fit.notes)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_predictor_at_the_largest_double(sign):
    x, y = table()["x"].to_numpy().copy(), table()["y"].to_numpy() * 1e20
    x[3] = sign * np.finfo(float).max
    for method in METHODS:
        assert_allclose(lw.fit_xy(x, y, method=method).coef, lw.fit_xy(x / 16, y, method=method).coef / [1, 16], 1e-12)


def test_the_kernel_serves_where_nearby_quantiles_meet():
    data = {name: column.to_numpy().copy() for name, column in table().to_dict().items()}
    data["g"][:3], data["x"][:3], data["y"][:3] = "d", data["x"][0], data["y"][0]
    fit = lw.fit("y ~ x + g", data, method=lw.Quantile(0.37), weights="w")
    by_quantreg = [1.05665632614064, 0.143000237241778, 0.892277930792306, 0.857335671867759, 1.21536811760196]
    assert_allclose(fit.stderr, by_quantreg, 1e-10)
    assert "come from a kernel" in " ".join(fit.notes)
    data["g"][1:3] = "a"
    assert np.isnan(lw.fit("y ~ x + g", data, method="quantile").stderr).tolist() == [False] * 4 + [True]


def test_huber_lists_the_rows_that_it_weighed_down(run, tmp_path):
    table().write_csv(path := tmp_path / "data.csv")
    words = ("fit", path, "y ~ x + g", "--method", "huber", "--weights", "w")
    found = json.loads(run(*words, "--json").stdout)
    assert found["sigma"] == found["scale"] == pytest.approx(3.12159923082753, 1e-11)
    assert found["n_downweighted"] == 35
    assert [row["line"] for row in found["downweighted"][:3]] == [90, 56, 35]
    assert found["downweighted"][0]["weight"] == pytest.approx(0.160317898477828)
    assert "Weighed down most: line 90 (weight 0.16), line 56" in run(*words).stdout


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 2), st.integers(1, 3)), min_size=2, max_size=9),
    st.sampled_from([0.25, 0.5, 0.75]),
    st.sampled_from([0, 1_700_000_000_000]),
)
def test_the_minimum_and_its_uniqueness_by_trying_every_vertex(rows, quantile, offset):
    rows = [(x + offset, y, w) for x, y, w in [*rows, (4, 0, 1)]]
    losses = {}
    for (x1, y1, _), (x2, y2, _) in combinations(rows, 2):
        if x1 != x2:
            slope = Fraction(y2 - y1, x2 - x1)
            residuals = [(y - y1 - slope * (x - x1), w) for x, y, w in rows]
            losses[float(y1 - slope * x1), float(slope)] = sum(
                w * r * (Fraction(quantile) - (r < 0)) for r, w in residuals
            )
    best = [line for line, loss in losses.items() if loss == min(losses.values())]
    x, y, w = np.array(rows, float).T
    fit = lw.fit_xy(x, y, weights=w, method=lw.Quantile(quantile))
    assert tuple(fit.coef) in best
    assert fit.unique == (len(best) == 1) == ("not unique" not in str(fit))
    assert tuple(lw.fit_xy(x[::-1], y[::-1], weights=w[::-1], method=lw.Quantile(quantile)).coef) == tuple(fit.coef)


def awkward(kind, n=4000):
    random = np.random.default_rng(1)
    X, noise = random.standard_normal((n, 3)), random.standard_t(2, n)
    levels = (random.integers(0, 5, n)[:, None] == np.arange(1, 5)) * 1.0
    return {
        "heavy tails": (X, X[:, 0] + noise),
        "skewed": (X, X[:, 0] + np.exp(2 * X[:, 1] * random.random(n))),
        "rounded": (levels, np.round(levels[:, 0] + noise)),
        "mostly zero": (X, np.abs(noise) * (random.random(n) < 0.45)),
        "a rare level": (np.column_stack([X, np.arange(n) < 3]), noise),
    }[kind]


@pytest.mark.parametrize("kind", ["heavy tails", "skewed", "rounded", "mostly zero", "a rare level"])
def test_summing_the_far_rows_changes_nothing(kind, few_held):
    X, y = awkward(kind)
    design = np.column_stack([np.ones(len(y)), X])
    for quantile in (0.5, 0.98):
        residuals = y - design @ lw.fit_xy(X, y, method=lw.Quantile(quantile)).coef
        dual = linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=(quantile - 1, quantile))
        assert residuals @ (quantile - (residuals < 0)) == pytest.approx(-dual.fun, 1e-12)
    huber = lw.fit_xy(X, y, method="huber")
    residuals = y - design @ huber.coef
    assert huber.scale == pytest.approx(np.median(np.abs(residuals)) / 0.6745, 1e-12)
    assert_allclose(np.clip(residuals / huber.scale, -1.345, 1.345) @ design, 0, atol=1e-9)


def test_a_cubic_in_the_year_is_exact():
    year, y = np.arange(1950.0, 2021), np.random.default_rng(0).standard_t(3, 71)
    fit = lw.fit("y ~ year + I(year^2) + I(year^3)", {"year": year, "y": y}, method="quantile")
    on = np.argsort(np.abs(y - fit.predict({"year": year})))[:4]
    assert fit.coef.tolist() == [float(c) for c in exact_fit([year[on] ** k for k in (1, 2, 3)], y[on]).coef]
    centred = lw.fit("y ~ x + I(x^2) + I(x^3)", {"x": year - 1985, "y": y}, method="quantile")
    assert fit.coef[3] == centred.coef[3]
    assert fit.stderr[3] == pytest.approx(centred.stderr[3], 1e-11)


@each_method
@pytest.mark.parametrize("cluster", [None, "u"])
def test_the_size_of_an_outlier_does_not_matter(method, cluster):
    def with_outlier(size):
        return lw.fit("y ~ x + g", table().with_columns(table()["y"].scatter(4, size)), method=method, cluster=cluster)

    mild, gross = with_outlier(1e3), with_outlier(9.97e36)
    assert_allclose([gross.coef, gross.stderr], [mild.coef, mild.stderr], 1e-11)
    with pytest.raises(lw.LeastwiseError, match="--missing"):
        with_outlier(1e308)


@each_method
@pytest.mark.parametrize("cluster", [None, "u"])
def test_every_source_gives_the_same(method, cluster, few_held, tmp_path):
    data = pl.concat([table().with_columns(y=pl.col("y") + np.sin(k * np.arange(120.0))) for k in range(20)])
    data = data.with_columns(data["x"].scatter(7, None), twice=2 * pl.col("x"))
    data.write_csv(tmp_path / "data.csv")
    sources = [data, tmp_path / "data.csv", data.iter_slices(700), dd.from_pandas(data.to_pandas(), 3)]
    options = {"method": method, "weights": "w", "cluster": cluster}
    first, *others = (lw.fit("y ~ x + twice + g", source, **options) for source in sources)
    assert first.n_skipped == 1
    assert np.isnan(first.coef).tolist() == [False, False, True, False, False]
    for other in others:
        assert_allclose([other.coef, other.stderr], [first.coef, first.stderr], 1e-11)


@each_method
def test_few_of_many_rows_are_held(method):
    random = np.random.default_rng(0)
    X = random.standard_normal((2_000_000, 4))
    y = X[:, 0] + random.standard_t(3, len(X))
    tracemalloc.start()
    lw.fit_xy(X, y, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * (X.nbytes + y.nbytes)


@each_method
def test_saving_and_what_is_undefined(method, tmp_path):
    fit = lw.fit("y ~ x + g", table(), method=method)
    fit.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.to_dict() == fit.to_dict()
    assert np.isnan([loaded.r2, loaded.adj_r2, loaded.loglik, loaded.aic]).all()
    point = {"x": [0.0], "g": ["a"]}
    assert loaded.predict(point) == fit.coef[0]
    assert loaded.predict_interval(point).tolist() == fit.predict_interval(point).tolist()
    assert_allclose(loaded.predict_interval(point, "confidence")[0], fit.conf_int()[0])
    with pytest.raises(lw.LeastwiseError, match="resistant fit"):
        loaded.diagnose(table())


@pytest.mark.parametrize("method", ["quantile", "huber"])
def test_most_rows_on_one_line(method):
    x = np.arange(200.0)
    fit = lw.fit_xy(x, np.where(x % 7 == 3, 100 + x * x, 2 * x), method=method)
    assert fit.coef.tolist() == [0, 2]
    assert np.isnan(fit.stderr).all()
    assert "lie exactly on the fit" in " ".join(fit.notes)


def test_a_scale_that_vanishes_slowly():
    assert lw.fit("y ~ 1", {"y": [3, 3, 8]}, method="huber").coef == 3


def test_rows_of_zeros_bar_no_other_minimum():
    assert not lw.fit_xy([0, 0, 0, 1, 1, 0, 0], [0, 0, 0, 1, 2, 0, 0], intercept=False, method="quantile").unique


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: lw.Quantile(1), "between"),
        (lambda: lw.Quantile("median"), "between"),
        (lambda: lw.Huber(k=0), "positive"),
        (lambda: lw.fit("y ~ x", table(), method=lw.Huber(max_steps=2)), "did not converge in 2 steps"),
        (lambda: lw.fit("y ~ x", table(), method="huber", errors="cr2", cluster="g"), "not linear in the response"),
        (lambda: lw.fit("y ~ x", table(), method="quantile", errors="cr3", cluster="g"), "not linear in the response"),
        (lambda: lw.fit("y ~ x", table(), method="quantile", errors="hc3"), "only its sign"),
        (lambda: lw.fit_xy(np.eye(501), np.ones(501), method="quantile"), "limit is 500"),
        (lambda: lw.fit_xy(np.zeros(5), np.ones(5), intercept=False, method="quantile"), "not zero"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        attempt()


@pytest.mark.parametrize("options", [{}, {"errors": "hc1"}, {"cluster": "g"}, {"errors": "hac"}])
def test_the_median_of_counts_has_no_errors_until_its_ties_are_broken(options):
    random, i = np.random.default_rng(0), np.arange(2000)
    data = {"x": i % 2, "g": i // 20, "y": random.poisson(4.65, 2000)}
    fit = lw.fit("y ~ x", data, method="quantile", **options)
    assert np.isnan(fit.stderr).all()
    assert "break the ties" in fit.cautions[0]
    fit = lw.fit("y ~ x", data | {"y": data["y"] + random.random(2000)}, method="quantile", **options)
    assert fit.stderr[1] == pytest.approx(0.5 / 0.18 * (2 / 1000) ** 0.5, rel=0.25)  # the density is 0.18
    assert not fit.cautions


@pytest.mark.parametrize(("step", "widened"), [(1, False), (25, True)])
def test_rounded_responses_keep_their_errors(step, widened, few_held):
    x, y = np.arange(8000) % 2, np.random.default_rng(0).normal(3400, 500, 8000)
    exact, rounded = (lw.fit_xy(x, each, method="quantile") for each in (y, np.round(y / step) * step))
    error = exact.stderr[0]
    assert rounded.stderr[0] == pytest.approx(np.hypot(error, step / 2**0.5), rel=0.25 if widened else 0.02)
    assert ("multiplied by" in " ".join(rounded.notes)) == widened
