"""Every estimator, with every option, on every kind of data: right by an independent reference, or refused."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog, minimize_scalar
from sklearn.linear_model import ElasticNet

import leastwise as lw

ROWS = 120
RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(RANDOM.normal(size=(ROWS, 3)), columns=["a", "z", "noise"]).assign(
    w=RANDOM.integers(1, 5, ROWS) / 2,
    shop=RANDOM.choice(["north", "south"], ROWS),
    firm=np.arange(ROWS) % 4,
    town=RANDOM.integers(0, 24, ROWS),
    b=lambda d: d.z + d.noise / 2 + RANDOM.normal(size=ROWS) / 2,
    y=lambda d: 1 + 2 * d.a - d.b + d.firm / 4 + d.noise,
    t=np.arange(ROWS),
    period=lambda d: d.t // 30,
    start=lambda d: d.firm.map({0: 2, 1: 3, 2: 99, 3: 99}),
)


def columns(data, *names):
    return np.column_stack([np.ones(len(data)), *(data[name] for name in names)])


def linear(X, Z, data, w):
    """Estimates, fitted values, and each row's pull on the estimates. With Z = X it is least squares."""
    pull = np.linalg.solve((Z.T * w) @ X, Z.T * w)
    return pull @ data.y, X @ pull @ data.y, pull


def least_squares(data, w):
    return linear(*[columns(data, "a", "b")] * 2, data, w)


def absorbed(data, w):
    X = np.column_stack([data.a, data.b, pd.get_dummies(data.firm, dtype=float)])
    return linear(X, X, data, w)


def with_trends(data, w):
    firms = pd.get_dummies(data.firm, dtype=float)
    X = np.column_stack([data.a, data.b, firms, firms.mul(data.t, axis=0)])
    return linear(X, X, data, w)


def staggered(data, w):
    since = data.period - data.start
    cells = pd.get_dummies((100 * since + data.start).where((data.start < 99) & (since != -1)), dtype=float)
    X = np.column_stack([data.a, data.b, cells, pd.get_dummies(data.firm), pd.get_dummies(data.period).iloc[:, 1:]])
    return linear(*[X.astype(float)] * 2, data, w)


def autoregressive(data, w):
    """By the restricted likelihood, with dense matrices."""
    X, y, gaps = columns(data, "a", "b"), data.y.to_numpy(), np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2))

    def fitted_at(rho):
        precision = np.linalg.inv(rho**gaps / np.sqrt(np.outer(w, w)))
        coef = np.linalg.solve(information := X.T @ precision @ X, X.T @ precision @ y)
        squares = (y - X @ coef) @ precision @ (y - X @ coef)
        return (len(y) - 3) * np.log(squares) + np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[
            1
        ], coef

    rho = minimize_scalar(lambda rho: fitted_at(rho)[0], bounds=(-0.9, 0.9), options={"xatol": 1e-10}).x
    return fitted_at(rho)[1], X @ fitted_at(rho)[1], None


def absorbed_ridge(data, w):
    """The penalised fit of what the effects leave."""
    firms, values = pd.get_dummies(data.firm, dtype=float).to_numpy(), data[["a", "b", "y"]]
    left = values - firms @ np.linalg.solve((firms.T * w) @ firms, (firms.T * w) @ values.to_numpy())
    coef, fitted, _ = penalised(0)(left, w)
    return coef[1:], (data.y - left.y + fitted).to_numpy(), None


def instrumented(data, w):
    return linear(columns(data, "a", "b"), columns(data, "a", "z"), data, w)


def penalised(l1_ratio):
    def reference(data, w):
        X = data[["a", "b"]].to_numpy()
        deviations = np.sqrt(np.diag(np.cov(X.T, aweights=w, bias=True)))
        peer = ElasticNet(0.1, l1_ratio=max(l1_ratio, 1e-15), tol=1e-14).fit(X / deviations, data.y, w)
        return np.append(peer.intercept_, peer.coef_ / deviations), peer.predict(X / deviations), None

    return reference


def quantile(data, w):
    X, slack = columns(data, "a", "b"), np.eye(len(data))
    costs, bounds = np.r_[np.zeros(3), 0.3 * w, 0.7 * w], [(None, None)] * 3 + [(0, None)] * 2 * len(data)
    coef = linprog(costs, A_eq=np.hstack([X, slack, -slack]), b_eq=data.y, bounds=bounds).x[:3]
    return coef, X @ coef, None


def huber(data, w):
    resistance = np.ones(len(data))
    for _ in range(300):
        coef, fitted, _ = least_squares(data, w * resistance)
        sizes = np.abs(data.y.to_numpy() - fitted) * np.sqrt(w)
        resistance = np.minimum(1, 1.345 * np.median(sizes) / 0.6745 / sizes)
    return coef, fitted, None


PLAIN, NO_ERRORS = "y ~ a + b", {"hc1", "cluster"}
# The formula, the options, the reference, the options that are refused, and the tolerance.
ESTIMATORS = {
    "exact": (PLAIN, {}, least_squares, set(), 1e-11),
    "validated": (PLAIN, {"folds": 3}, least_squares, set(), 1e-11),
    "gd": (PLAIN, {"method": "gd"}, least_squares, set(), 1e-8),
    "sgd": (PLAIN, {"method": "sgd"}, least_squares, NO_ERRORS, 2e-2),
    "minimum-norm": (PLAIN, {"method": "minimum-norm"}, least_squares, NO_ERRORS, 1e-11),
    "ridge": (PLAIN, {"method": lw.Ridge(0.1)}, penalised(0), NO_ERRORS, 1e-9),
    "lasso": (PLAIN, {"method": "lasso", "alpha": 0.1}, penalised(1), NO_ERRORS, 1e-9),
    "elastic-net": (PLAIN, {"method": lw.ElasticNet(0.1, 0.5)}, penalised(0.5), NO_ERRORS, 1e-9),
    "quantile": (PLAIN, {"method": lw.Quantile(0.3)}, quantile, set(), 1e-9),
    "huber": (PLAIN, {"method": "huber"}, huber, set(), 1e-8),
    "absorbed": ("y ~ a + b | firm", {}, absorbed, set(), 1e-11),
    "absorbed-gd": ("y ~ a + b | firm", {"method": "gd"}, absorbed, set(), 1e-8),
    "absorbed-sgd": ("y ~ a + b | firm", {"method": "sgd"}, absorbed, NO_ERRORS, 2e-2),
    "absorbed-minimum-norm": ("y ~ a + b | firm", {"method": "minimum-norm"}, absorbed, NO_ERRORS, 1e-11),
    "absorbed-ridge": ("y ~ a + b | firm", {"method": lw.Ridge(0.1)}, absorbed_ridge, NO_ERRORS, 1e-9),
    "absorbed-trends": ("y ~ a + b | firm[t]", {}, with_trends, set(), 1e-11),
    "absorbed-staggered": ("y ~ a + b + sunab(start, period) | firm + period", {}, staggered, set(), 1e-10),
    "noise-ar1": (PLAIN, {"noise": "ar1", "time": "t"}, autoregressive, set(), 1e-7),
    "instrumented-gd": ("y ~ a | b ~ z", {"method": "gd"}, instrumented, set(), 1e-8),
    "instrumented": ("y ~ a | b ~ z", {}, instrumented, set(), 1e-11),
}
SINGLE = [name for name in ESTIMATORS if not name.startswith(("absorbed-", "instrumented-", "noise-"))]
OPTIONS = {
    "plain": {},
    "weights": {"weights": "w"},
    "hc1": {"errors": "hc1", "weights": "w"},
    "cluster": {"cluster": "town"},
    "where": {"where": "z > -1"},
    "by": {"weights": "w"},
    "missing": {},
}


def table_for(option):
    """What is given, and the rows that should be fitted."""
    given = DATA.assign(a=DATA.a.mask(DATA.index % 9 == 0)) if option == "missing" else DATA
    return given, given.dropna().query({"where": "z > -1", "by": "shop == 'south'"}.get(option, "y == y"))


def held_in(container, table, write):
    return {
        "file": lambda: write(table.to_csv(index=False)),
        "stream": lambda: (table[k : k + 50] for k in range(0, ROWS, 50)),
        "dask": lambda: dd.from_pandas(table, npartitions=2),
    }[container]()


def fitted(name, option, container, write):
    formula, options = ESTIMATORS[name][0], ESTIMATORS[name][1] | OPTIONS[option]
    given = table_for(option)[0]
    if container == "array":
        arrays = {key: given[options[key]].to_numpy() for key in ("weights", "cluster") if key in options}
        return lw.fit_xy(given[["a", "b"]], given.y.to_numpy(), **options | arrays)
    data = held_in(container, given, write)
    return lw.fit_by(formula, data, by="shop", **options) if option == "by" else lw.fit(formula, data, **options)


def standard_errors(option, rows, w, predictions, pull):
    residuals, (rank, n) = rows.y.to_numpy() - predictions, pull.shape
    if option == "hc1":
        return np.sqrt(((pull * residuals) ** 2).sum(axis=1) * n / (n - rank))
    if option == "cluster":
        sums = pd.DataFrame((pull * residuals).T).groupby(rows.town.to_numpy()).sum().to_numpy()
        return np.sqrt((sums**2).sum(axis=0) * len(sums) / (len(sums) - 1) * (n - 1) / (n - rank))
    return np.sqrt((pull**2 / w).sum(axis=1) * (w @ residuals**2) / (n - rank))


CELLS = [
    (name, option, container)
    for name in ESTIMATORS
    for option in OPTIONS
    for container in ("array", "file", "stream", "dask")
    if container != "array" or (name in SINGLE and ESTIMATORS[name][0] == PLAIN and option not in ("where", "by"))
    if container == "file" or name in SINGLE or option == "weights"
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("name", "option", "container"), CELLS)
def test_cell(name, option, container, write, tmp_path):
    _, _, reference, refused, tolerance = ESTIMATORS[name]
    if option in refused:
        with pytest.raises(lw.LeastwiseError, match="robust errors"):
            fitted(name, option, container, write)
        return
    fitted(name, option, container, write).save(tmp_path / "model.json")
    model, (given, rows) = lw.load(tmp_path / "model.json"), table_for(option)
    fit, w = model["south"] if option == "by" else model, rows.w.to_numpy() ** ("weights" in OPTIONS[option])
    coef, predictions, pull = reference(rows, w)
    assert (fit.n, fit.n_skipped) == (len(rows), given.a.isna().sum())
    np.testing.assert_allclose(fit.coef, coef[: len(fit.coef)], atol=tolerance)
    np.testing.assert_allclose(model.predict(rows), predictions, atol=10 * tolerance)
    if container == "file" and option != "by":
        expected = (rows.y - predictions).reindex(given.index)
        np.testing.assert_allclose(fit.residuals(given), expected, atol=10 * tolerance)
    if pull is not None and not refused:
        np.testing.assert_allclose(
            fit.stderr, standard_errors(option, rows, w, predictions, pull)[: len(fit.coef)], rtol=100 * tolerance
        )


TABLES = pytest.mark.parametrize("container", ["file", "stream", "dask"])


@TABLES
@pytest.mark.parametrize("name", ["exact", "lasso", "huber", "absorbed", "instrumented", "noise-ar1"])
def test_filling_and_pooling_are_those_done_by_hand(name, container, write):
    formula, options, _, _, tolerance = ESTIMATORS[name]
    given = table_for("missing")[0].assign(kind=[f"k{k % 2}" if k > 5 else f"rare{k}" for k in range(ROWS)])
    by_hand = given.assign(a=given.a.fillna(given.a.mean()), gap=1.0 * given.a.isna())
    by_hand.loc[:5, "kind"] = "rare"
    fit = lw.fit(formula.replace("~ a", "~ a + kind"), held_in(container, given, write), fill=True, pool=3, **options)
    expected = lw.fit(formula.replace("~ a", "~ a + gap + kind"), by_hand, **options)
    np.testing.assert_allclose(fit.predict(given), expected.predict(by_hand), atol=10 * tolerance)


@TABLES
@pytest.mark.parametrize("name", ["exact", "gd", "absorbed", "absorbed-trends", "instrumented"])
def test_driscoll_kraay_errors(name, container, write):
    formula, options, reference, _, tolerance = ESTIMATORS[name]
    data = DATA.assign(month=DATA.t // 4)
    fit = lw.fit(formula, held_in(container, data, write), errors="driscoll-kraay", lags=2, time="month", **options)
    _, predictions, pull = reference(data, np.ones(ROWS))
    sums = (pull * (data.y.to_numpy() - predictions)).reshape(len(pull), 30, 4).sum(axis=2)
    bartlett = np.maximum(1 - np.abs(np.subtract.outer(*[np.arange(30)] * 2)) / 3, 0)
    variances = np.diag(sums @ bartlett @ sums.T) * 30 / 29 * (ROWS - 1) / (ROWS - len(pull))
    np.testing.assert_allclose(fit.stderr, np.sqrt(variances[: len(fit.coef)]), rtol=100 * tolerance)


@TABLES
@pytest.mark.parametrize("name", ["exact", "absorbed"])
def test_the_bootstrap_takes_every_pattern_of_signs(name, container, write):
    formula, _, reference, _, _ = ESTIMATORS[name]
    data, ones = DATA.assign(town=DATA.town % 6, y=DATA.y - 1.9 * DATA.a), np.ones(ROWS)
    fit = lw.fit(formula, held_in(container, data, write), cluster="town", bootstrap=99)
    k = fit.names.index("a")

    def size_of_t(y):
        coef, predictions, pull = reference(rows := data.assign(y=y), ones)
        return abs(coef[k]) / standard_errors("cluster", rows, ones, predictions, pull)[k]

    coef, predictions, pull = reference(data, ones)
    under_null = predictions - coef[k] * pull[k] / (pull[k] @ pull[k])
    drawn = [under_null + np.take(signs, data.town) * (data.y - under_null) for signs in product([1, -1], repeat=6)]
    assert fit.p_bootstrap[k] == np.mean([size_of_t(y) >= size_of_t(data.y) * (1 - 1e-9) for y in drawn])


@TABLES
@pytest.mark.parametrize("options", [{}, {"noise": "ar1"}, {"noise": "serial"}, {"method": "huber"}, {"errors": "hac"}])
def test_a_forecast_is_the_same_from_any_table_and_once_saved(options, container, write, tmp_path):
    series = DATA.assign(y=DATA.noise.cumsum() + DATA.z)
    lw.fit("y ~ t", held_in(container, series, write), time="t", **options).save(tmp_path / "model.json")
    found, expected = lw.load(tmp_path / "model.json"), lw.fit("y ~ t", series, time="t", **options)
    np.testing.assert_allclose(found.forecast(3).to_numpy(), expected.forecast(3).to_numpy(), rtol=1e-7)


@pytest.mark.parametrize(("name", "option"), list(zip(SINGLE, [*OPTIONS, *OPTIONS][-12:][::-1], strict=True)))
def test_every_kind_of_fit_has_a_report(name, option, write, tmp_path):
    option = "weights" if option in ESTIMATORS[name][3] else option
    model = fitted(name, option, "file", write)
    model.report(tmp_path / "data.csv", page := tmp_path / "report.html")
    text = page.read_text("utf-8")
    assert ('class="lead"' in text, "<img" in text, "nan" in text.split("</style>")[1].split("<img")[0]) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize("keyword", ["where", "by", "time", "unit", "window"])
def test_arrays_refuse_what_needs_a_table(keyword):
    with pytest.raises(TypeError, match=keyword):
        lw.fit_xy(DATA.a, DATA.y, **{keyword: "z"})


def test_residuals_keep_their_digits_and_their_places():
    data = {"x": [0, 1, 2, None, 3, 4, 5], "y": 1e15 + np.array([0, 1, 1, 0, 3, 9, 0.0]), "w": [1, 1, 1, 1, 1, 0, 1]}
    fit = lw.fit("y ~ x", data, weights="w", where="x < 5")
    np.testing.assert_allclose(fit.residuals(data), [0.1, 0.2, -0.7, np.nan, 0.4, np.nan, np.nan], rtol=1e-14)
    alone = DATA.assign(firm=DATA.firm.mask(DATA.index == 5, 99))
    assert np.flatnonzero(np.isnan(lw.fit("y ~ a | firm", alone).residuals(alone))).tolist() == [5]
    with pytest.raises(lw.LeastwiseError, match="not the data"):
        lw.fit(PLAIN, DATA).residuals(DATA[:50])


def test_by_and_window_are_keywords_of_fit():
    assert lw.fit(PLAIN, DATA, by="shop").table().equals(lw.fit_by(PLAIN, DATA, by="shop").table())
    assert lw.fit(PLAIN, DATA, window=50, expanding=True).equals(lw.rolling(PLAIN, DATA, 50, expanding=True))


@pytest.mark.parametrize("option", [{"smearing": True}])
def test_windows_refuse_what_they_would_not_report(option):
    with pytest.raises(lw.LeastwiseError, match="Windows report no"):
        lw.rolling("log(w) ~ a", DATA, 50, **option)
