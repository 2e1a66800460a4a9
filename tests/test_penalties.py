import json
import re
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from truth import digits, dot, exact_fit, hard_tables, inverted, rational, root

import leastwise as lw
from leastwise.estimators.folds import gathering
from leastwise.estimators.penalised import estimators

RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(80, 6)) + RANDOM.normal(size=(80, 1))) * [1, 100, 0.01, 1, 5, 1] + 3
Y = X @ [1, 0.02, 0, 0, -0.3, 0] + RANDOM.normal(size=80)
W = RANDOM.random(80) + 0.1
TABLE = pl.DataFrame(X, schema=list("abcdef")).with_columns(y=Y, w=W, g=RANDOM.choice(list("pqr"), 80))
METHODS = [lw.Ridge(0.3), lw.Lasso(0.1), lw.ElasticNet(0.2, 0.7)]


def minimum(X, y, method, signs, weights=None, intercept=True):
    """The minimum with these signs in rational arithmetic, after checking that it is the minimum over all signs."""
    w = rational(np.ones(len(y)) if weights is None else weights)
    w = [weight / sum(w) for weight in w]
    columns = [rational(column) for column in (*X.T, y)]
    means = [dot(column, w) for column in columns]
    spreads = [root(dot(column, column, w) - mean**2) for column, mean in zip(columns, means, strict=True)]
    *columns, y = ([value - mean * intercept for value in column] for column, mean in zip(columns, means, strict=True))
    l1 = Fraction(method.alpha) * Fraction(method.l1_ratio)
    l2, active = Fraction(method.alpha) - l1, np.flatnonzero(signs)
    inverse = inverted(
        [[dot(columns[i], columns[j], w) + (i == j) * l2 * spreads[i] ** 2 for j in active] for i in active]
    )
    pulls, slopes = [dot(columns[j], y, w) - l1 * int(signs[j]) * spreads[j] for j in active], [0] * len(columns)
    for j, row in zip(active, inverse, strict=True):
        slopes[j] = dot(row, pulls)
        assert slopes[j] * int(signs[j]) > 0
    residuals = [value - dot(row, slopes) for value, *row in zip(y, *columns, strict=True)]
    assert all(abs(dot(columns[j], residuals, w)) <= l1 * spreads[j] for j in np.flatnonzero(signs == 0))
    return [means[-1] - dot(means[:-1], slopes)] * intercept + slopes


def assert_exact(X, y, method, weights=None, intercept=True):
    fit = lw.fit_xy(X, y, intercept, weights, method=method)
    assert fit.digits == 15
    assert digits(fit.coef, minimum(X, y, method, np.sign(fit.coef[intercept:]), weights, intercept)) > 15.5
    return fit


def optimality_gap(X, y, fit):
    """How far the gradient is from what a minimum needs, beside the penalty."""
    alpha, ratio, slopes = fit.penalty["alpha"], fit.penalty["l1_ratio"], fit.coef[1:] * X.std(axis=0)
    gradient = (X - X.mean(axis=0)).T @ (y - fit.predict(X)) / len(y) / X.std(axis=0) - alpha * (1 - ratio) * slopes
    gaps = np.where(slopes, np.abs(gradient - alpha * ratio * np.sign(slopes)), np.abs(gradient) - alpha * ratio)
    return gaps.max() / alpha


@pytest.fixture(params=["moments", "rows"])
def route(request, monkeypatch):
    monkeypatch.setattr(gathering.Plan, "holds", lambda plan, *_: plan.may_hold and request.param == "rows")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("weights", "intercept"), [(None, True), (W, True), (None, False)])
def test_the_minimum_to_the_last_digit(route, method, weights, intercept):
    fit = assert_exact(X, Y, method, weights, intercept)
    assert fit.rss == pytest.approx(((Y - fit.predict(X)) ** 2 * (1 if weights is None else weights)).sum(), 1e-12)
    assert fit.penalty["nonzero"] == np.count_nonzero(fit.coef[intercept:])


@pytest.mark.parametrize("name", hard_tables())
@pytest.mark.parametrize("method", [lw.Ridge(1e-9), lw.Lasso(1e-7), lw.ElasticNet(0.01)])
def test_hard_tables_keep_their_digits(route, name, method):
    assert_exact(*hard_tables(20)[name], method)


def test_whole_numbers_that_no_double_holds(route):
    nanoseconds = np.column_stack([1_700_000_000_000_000_000 + RANDOM.integers(0, 999, 80), X[:, 1].astype(int)])
    assert_exact(nanoseconds, Y + nanoseconds[:, 0] % 1000, lw.Lasso(0.1))


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("gap", [1e-13, 1e-9])
def test_a_zero_is_exact_beside_the_penalty_at_which_it_enters(side, gap):
    entry = np.abs((X - X.mean(axis=0)).T @ Y / 80 / X.std(axis=0)).max()
    assert assert_exact(X, Y, lw.Lasso(entry * (1 + side * gap))).penalty["nonzero"] == (side < 0)


@pytest.mark.parametrize("spoil", [lambda slopes: slopes + 1e-3, lambda slopes: slopes * [0, 1, 1, 1, 1, 1]])
def test_the_finish_corrects_a_wrong_active_set(monkeypatch, spoil):
    path_of = estimators.path_of
    monkeypatch.setattr(estimators, "path_of", lambda *given: spoil(path_of(*given)))
    monkeypatch.setattr("leastwise.estimators.penalised.finish._NEAR", np.inf)
    assert_exact(X, Y, lw.Lasso(0.1))


@pytest.mark.parametrize("name", ["near twins", "copies"])
def test_columns_too_nearly_dependent_for_doubles(route, name):
    x, y = hard_tables(20).get(name) or (X[:20, [0, 1, 0]], Y[:20])
    assert_exact(x, y, lw.Ridge(1e-22))


def test_a_minimum_that_cannot_be_confirmed_says_so():
    x = np.random.default_rng(1).normal(size=(20, 200))
    fit = lw.fit_xy(x, Y[:20], method=lw.Ridge(1e-22))
    assert fit.digits == 0 and "could not be confirmed" in fit.cautions[0]
    least = np.linalg.pinv((x - x.mean(axis=0)) / x.std(axis=0), 1e-10) @ Y[:20]
    np.testing.assert_allclose(fit.coef[1:] * x.std(axis=0), least, atol=1e-12)


@given(st.integers(0, 10**6), st.integers(3, 25), st.integers(1, 40), st.sampled_from([0, 0.3, 1]), st.integers(-5, 0))
def test_the_conditions_for_a_minimum_hold(seed, rows, width, l1_ratio, power):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, width)) + seed % 4 * random.normal(size=(rows, 1))
    if seed % 3 == 0:  # copies, sums and ties
        x = np.round(x @ random.integers(-1, 2, (width, width))[:, random.integers(0, width, width)])
        x[0] += np.ptp(x, axis=0) == 0
    y = np.round(x[:, 0] + 3 * random.normal(size=rows))
    fit = lw.fit_xy(x, y, method=lw.ElasticNet(10.0**power, l1_ratio))
    assert fit.digits == 15 and optimality_gap(x, y, fit) < 1e-7


@pytest.mark.parametrize("method", [lw.Ridge(), lw.Lasso(), lw.ElasticNet()])
def test_far_more_columns_than_rows(method):
    x = np.random.default_rng(1).normal(size=(30, 6000))
    y = 5 * x[:, 7] + np.sin(np.arange(30))
    fit = lw.fit_xy(x, y, method=method, folds=3)
    assert np.abs(fit.coef[1:]).argmax() == 7 and fit.digits == 15 and optimality_gap(x, y, fit) < 1e-9


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_every_penalty_on_the_path_is_solved(route, l1_ratio):
    fit = lw.fit_xy(X, Y, method=lw.ElasticNet(l1_ratio=l1_ratio))
    path, curve = fit.path(), fit.cv_curve()
    assert path.columns == ["alpha", "nonzero", *fit.names] and len(path) == len(curve) == 100
    assert path["nonzero"][0] == (0 if l1_ratio else 6)
    for alpha, _, *estimates in path[::11].rows():
        peer = (
            linear_model.ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**5)
            if l1_ratio
            else linear_model.Ridge(alpha * 80)
        )
        peer.fit(X / X.std(axis=0), Y)
        np.testing.assert_allclose(estimates, [peer.intercept_, *peer.coef_ / X.std(axis=0)], 1e-7, 1e-9)


def test_the_rules():
    least, wary = (lw.fit_xy(X, Y, method=lw.Lasso(rule=rule)) for rule in ("min", "1se"))
    curve = least.cv_curve()
    best = curve.row(curve["rmse"].arg_min(), named=True)
    assert (least.penalty["alpha"], least.cv) == (best["alpha"], {"rmse": best["rmse"], "folds": 10})
    assert wary.penalty["alpha"] == curve.filter(pl.col("rmse") <= best["high"])["alpha"].max() > best["alpha"]
    assert wary.coef.tolist() == lw.fit_xy(X, Y, method=lw.Lasso(wary.penalty["alpha"])).coef.tolist()


@pytest.mark.parametrize("method", [lw.Ridge(), lw.Lasso(), lw.ElasticNet()])
@pytest.mark.parametrize(("unit", "noise"), [(1e6, 1), (1e-6, 1), (1, 1e-6)])
def test_nothing_needs_scaling_or_tuning(method, unit, noise):
    signal = X @ [1, 0.02, 0, 0, -0.3, 0]
    y = unit * (signal + noise * (Y - signal))
    assert lw.fit_xy(X, y, method=method).cv["rmse"] < 1.03 * lw.fit_xy(X, y, folds=10).cv["rmse"]


@pytest.mark.parametrize("method", METHODS)
def test_the_intercept_is_free_and_a_constant_column_is_aliased(route, method):
    plain = lw.fit_xy(X, Y, method=method)
    fit = lw.fit_xy(np.column_stack([X, np.full(80, 0.1), np.zeros(80)]), Y + 1000, method=method)
    np.testing.assert_allclose(fit.coef, [plain.coef[0] + 1000, *plain.coef[1:], np.nan, np.nan], 1e-11)
    assert "x7 is aliased, so it has no estimate: it is constant." in fit.notes
    own = lw.fit_xy(np.column_stack([np.full(80, 2.0), X]), Y, False, method=method)
    np.testing.assert_allclose(own.coef, [plain.coef[0] / 2, *plain.coef[1:]], 1e-14)


@pytest.mark.parametrize("method", [lw.Ridge(), lw.Lasso()])
def test_nothing_to_explain_or_to_explain_with(route, method):
    flat = lw.fit_xy(X, np.full(80, 0.7), method=method)
    assert flat.coef.tolist() == [0.7, *[0] * 6] and np.isnan(flat.r2) and flat.cv["rmse"] < 1e-15
    assert lw.fit("y ~ 1", TABLE, method=method).coef[0] == pytest.approx(Y.mean(), 1e-15)


def test_no_penalty_is_least_squares():
    x, y = hard_tables()["near twins"]
    assert digits(lw.fit_xy(x, y, method=lw.Lasso(0)).coef, exact_fit(x.T, y).coef) > 15


def test_a_weighted_validated_ridge_is_the_plain_one_at_its_penalty():
    chosen = lw.fit_xy(X, Y, weights=W, method=lw.Ridge())
    assert chosen.coef.tolist() == lw.fit_xy(X, Y, weights=W, method=lw.Ridge(chosen.penalty["alpha"])).coef.tolist()


def test_categories_and_sparse_columns_keep_their_coding(route):
    coded = np.column_stack([X[:, 0], TABLE["g"] == "q", TABLE["g"] == "r"])
    wanted = assert_exact(coded, Y, lw.Lasso(0.01)).coef.tolist()
    assert lw.fit("y ~ a + g", TABLE, method=lw.Lasso(0.01)).coef.tolist() == wanted
    assert lw.fit_xy(scipy.sparse.csr_array(coded), Y, method=lw.Lasso(0.01)).coef.tolist() == wanted


def test_an_accumulator_takes_a_given_penalty():
    accumulator = lw.Accumulator("y ~ a + b").add(TABLE[:30]).add(TABLE[30:])
    assert accumulator.fit(method=METHODS[1]).coef.tolist() == lw.fit_xy(X[:, :2], Y, method=METHODS[1]).coef.tolist()
    with pytest.raises(lw.LeastwiseError, match="accumulator keeps none"):
        accumulator.fit(method=lw.Lasso())


def test_there_is_no_inference_and_the_summary_says_why():
    fit = lw.fit("y ~ a + b", TABLE, method="lasso")
    assert np.isnan([*fit.stderr, *fit.p, fit.f, fit.aic]).all()
    assert "no standard errors, p-values or confidence intervals: the penalty" in fit.summary()
    for ask in (fit.anova, lambda: fit.test("a = 0"), lambda: fit.diagnose(TABLE)):
        with pytest.raises(lw.LeastwiseError, match="no penalty"):
            ask()


def test_the_equation_keeps_a_timestamps_digits_and_leaves_out_zeros():
    x, y = hard_tables()["unix seconds"]
    fit = lw.fit_xy(np.column_stack([x, np.cos(np.arange(60))]), y, method=lw.Lasso(0.2))
    assert fit.coef[3] == 0 and re.match(r"y = -\d{7,8}\.\d+ \+ 0\.\d{11,} × x1 \+ [\d.]+ × x2\n", fit.summary())


def test_the_command_saves_predicts_and_reports(run, tmp_path):
    TABLE.rename({"a": "alpha"}).write_csv(data := tmp_path / "data.csv")
    model, report = tmp_path / "model.json", tmp_path / "report.html"
    options = ["--method", "elastic-net", "--l1-ratio", "0.9", "--rule", "1se", "--weights", "w", "--seed", "4"]
    printed = json.loads(run("fit", data, "y ~ .", *options, "--json", "--save", model, "--report", report).stdout)
    fit, loaded = (
        lw.fit("y ~ .", data, method=lw.ElasticNet(None, 0.9, rule="1se"), weights="w", seed=4),
        lw.load(model),
    )
    assert printed == fit.to_dict() == loaded.to_dict() and loaded.summary() == fit.summary()
    assert loaded.path().equals(fit.path()) and loaded.cv_curve().equals(fit.cv_curve())
    assert loaded.path().columns[:4] == ["alpha", "nonzero", "Intercept", "alpha_"]
    assert loaded.predict(data).tolist() == fit.predict(data).tolist()
    assert all(title in report.read_text() for title in ("Estimates by penalty", "Held-out error by penalty"))


@pytest.mark.parametrize(("method", "panels"), [(lw.Lasso(), 2), (lw.Ridge(0), 1), (lw.Lasso(1e9), 1)])
def test_the_plot(method, panels):
    axes = np.ravel((fit := lw.fit_xy(X, Y, method=method)).plot_path())
    assert len(axes) == panels and all(ax.lines[-1].get_xdata()[0] == fit.penalty["alpha"] for ax in axes)
    axes[0].figure.canvas.draw()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": np.nan}, "alpha must be"),
        ({"l1_ratio": 1.5}, "l1_ratio must be"),
        ({"rule": "best"}, "'min' or '1se'"),
        ({"rule": "1se", "alpha": 1}, "cannot both be given"),
        ({"errors": "hc1"}, "no standard errors"),
        ({"cluster": "g", "alpha": 1}, "clusters only to keep"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(lw.LeastwiseError, match=re.escape(message)):
        lw.fit("y ~ a", TABLE, method="elastic-net", **options)


@pytest.mark.parametrize("method", [lw.Ridge(0.3), lw.Lasso(0.2), lw.Lasso(0), lw.Lasso(), lw.ElasticNet(rule="1se")])
def test_with_effects_the_fit_is_of_what_they_leave(small_batches, tmp_path, method):
    table = TABLE.with_columns(firm=np.append([20, 21], np.arange(78) % 7)).with_columns(size=pl.col("firm") ** 2)
    kept = table[2:]  # without the singletons
    left = kept.with_columns(
        pl.col(name) - ((pl.col(name) * pl.col("w")).sum() / pl.col("w").sum()).over("firm") for name in "yabc"
    )
    fit = lw.fit("y ~ a + b + c + size | firm", table, weights="w", method=method)
    plain = lw.fit("y ~ 0 + a + b + c", left, weights="w", method=method)
    np.testing.assert_allclose(fit.coef, [*plain.coef, np.nan], 1e-11)
    assert fit.n == 78 and fit.penalty["alpha"] == pytest.approx(plain.penalty["alpha"], 1e-11)
    if method.alpha is None:
        assert fit.cv == pytest.approx(plain.cv, 1e-11) and "Held-out within" in fit.summary()
    fit.save(tmp_path / "model.json")
    residuals = kept["y"].to_numpy() - lw.load(tmp_path / "model.json").predict(kept)
    np.testing.assert_allclose(residuals, left["y"].to_numpy() - plain.predict(left), atol=1e-11)


@pytest.mark.parametrize("method", [lw.Lasso(), lw.Lasso(1e-312), lw.Ridge()])
def test_a_response_below_the_range_of_doubles_is_refused(method):
    with pytest.raises(lw.LeastwiseError, match="too small"):
        lw.fit_xy(X, Y * 1e-310, method=method)


def test_a_penalty_below_the_range_of_doubles():
    x = np.tile([1.0, -1.0], 20)
    y = np.tile([1.0, 1.0, -1.0, -1.0], 10) + 1e-6 * x
    assert lw.fit_xy(x, y * 1e-305, method="lasso").cv["rmse"] == pytest.approx(1e-305, 0.2, 0)
