"""Serial noise in the fit, against nlme and against dense generalised least squares."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.transforms.noise.gaps import steps_between
from leastwise.transforms.noise.section import SerialNoise

PANEL = {"time": "t", "unit": "u", "weights": "w"}
KINDS = pytest.mark.parametrize("noise", ["ar1", "serial"])


def panel():
    t, u = np.tile(np.setdiff1d(np.arange(1, 41), [7, 8, 19, 30]), 2), np.repeat([1, 2], 36)
    x = np.sin(t * 1.7 + u)
    y = 2 * x + np.sin(t / 3 + u) + (t * t * 7 + u * 5) % 11 / 11
    return pl.DataFrame({"t": t, "u": u, "x": x, "y": y, "w": 1 + t % 3})


def series(random, rows, rho):
    noise = random.normal(size=rows + 50)
    for t in range(1, len(noise)):
        noise[t] += rho * noise[t - 1]
    return pl.DataFrame({"t": np.arange(rows), "x": random.normal(size=rows), "y": noise[50:]})


def dense_covariance(fit, data):
    section, (t, u, w) = fit.estimate.section(SerialNoise), data.select("t", "u", "w").to_numpy().T
    serial = np.minimum.outer(t, t) / t.mean() if section.rho == 1 else section.rho ** np.abs(t[:, None] - t)
    return (section.share * serial * (u[:, None] == u) + (1 - section.share) * np.eye(len(t))) / np.sqrt(np.outer(w, w))


def test_ar1_is_nlme_with_gaps_units_and_weights():
    # gls(y ~ x + t, correlation = corAR1(form = ~ t | u), weights = varFixed(~ I(1/w)))
    fit = lw.fit("y ~ x + t", panel().sample(fraction=1, shuffle=True, seed=1), noise="ar1", **PANEL)
    assert_allclose(fit.coef, [0.61653438198644, 1.97498320603440, -0.00297736716383], 1e-5)
    assert_allclose(fit.stderr, [0.2916532460801, 0.0621980407201, 0.0119785286856], 1e-5)
    assert fit.noise == {"kind": "ar1", "rho": pytest.approx(0.789031739503, 1e-5)}
    assert fit.sigma == pytest.approx(1.12118197371, 1e-5)
    assert fit.digits is None and np.isnan([fit.r2, fit.adj_r2, fit.loglik, fit.aic]).all()
    assert fit.df[2] < fit.df[1] < 69
    assert (lw.fit("y ~ x + t", panel(), noise="ar1", df="conventional", **PANEL).df == 69).all()


@KINDS
@pytest.mark.parametrize("formula", ["y ~ x + t", "y ~ 0 + x + t"])
def test_estimates_and_clustered_errors_are_those_of_dense_matrices(noise, formula):
    data = pl.concat([panel(), panel().with_columns(u=pl.col("u") + 2, y=pl.col("y").reverse())])
    fit = lw.fit(formula, data, noise=noise, cluster="u", df="conventional", **PANEL)
    X = data.with_columns(Intercept=1.0).select(fit.names).to_numpy()
    weighted, y = np.linalg.solve(dense_covariance(fit, data), X).T, data["y"].to_numpy()
    bread = np.linalg.inv(weighted @ X)
    assert_allclose(fit.coef, bread @ weighted @ y, 1e-9)
    sums = bread @ (weighted * (y - X @ fit.coef)).reshape(-1, 4, 36).sum(axis=2)
    assert_allclose(fit.covariance, sums @ sums.T * 4 / 3 * 143 / fit.df_resid, 1e-8)


def test_a_random_walk_is_that_of_dense_matrices():
    random = np.random.default_rng(0)
    t = np.tile([1, 2, 3, 5, 6, 9, 10, 11], 40)
    y = random.normal(size=(40, 11)).cumsum(1)[:, t[:8] - 1].ravel() + 0.3 * random.normal(size=320)
    data = pl.DataFrame({"t": t, "u": np.arange(320) // 8, "w": 1, "y": y})
    fit = lw.fit("y ~ t", data, noise="serial", **PANEL)
    assert fit.estimate.section(SerialNoise).rho == 1
    X = np.column_stack([np.ones(320), t])
    weighted = np.linalg.solve(dense_covariance(fit, data), X).T
    assert_allclose(fit.coef, np.linalg.solve(weighted @ X, weighted @ y), 1e-9)


@KINDS
def test_timestamps_and_aliased_columns_cost_no_digits(noise):
    data = panel().with_columns(stamp=pl.col("t") + 1_700_000_000_000, twice=2 * pl.col("x"))
    near = lw.fit("y ~ x + t + I(t^2)", data, noise=noise, **PANEL)
    far = lw.fit("y ~ x + twice + stamp + I(stamp^2)", data, noise=noise, **PANEL | {"time": "stamp"})
    assert np.isnan(far.coef[2])
    assert_allclose([far.coef[[1, 4]], far.stderr[[1, 4]]], [near.coef[[1, 3]], near.stderr[[1, 3]]], 1e-6)


@KINDS
def test_files_streams_groups_and_saved_models_agree(noise, tmp_path):
    data = panel()
    fit = lw.fit("y ~ x", data, noise=noise, **PANEL)
    data.reverse().write_csv(tmp_path / "rows.csv")
    fit.save(tmp_path / "model.json")
    others = [lw.fit("y ~ x", each, noise=noise, **PANEL) for each in (tmp_path / "rows.csv", data.iter_slices(7))]
    for other in (*others, lw.load(tmp_path / "model.json")):
        assert_allclose(other.conf_int(), fit.conf_int(), 1e-6)
        assert_allclose(other.predict(data), fit.coef[0] + fit.coef[1] * data["x"].to_numpy(), 1e-6)
        assert other.to_dict()["noise"]["kind"] == noise
    alone = lw.fit("y ~ x", data.filter(u=2), noise=noise, time="t")
    assert_allclose(lw.fit_by("y ~ x", data, by="u", noise=noise, time="t")[2].conf_int(), alone.conf_int(), 1e-6)


@KINDS
def test_a_dask_frame_is_fitted_as_its_rows_are(noise):
    import dask
    import dask.dataframe as dd

    data = panel().with_columns(y=pl.when(pl.col("t") % 9 != 4).then("y"))
    for options in (PANEL | {"folds": "w"}, {"unit": "u", "cluster": "w"}):
        with dask.config.set(scheduler="synchronous"):
            fit = lw.fit("y ~ x", dd.from_pandas(data.to_pandas(), npartitions=5), noise=noise, **options)
        expected = lw.fit("y ~ x", data, noise=noise, **options)
        assert_allclose(fit.conf_int(), expected.conf_int(), 1e-6)
        if "folds" in options:
            assert fit.cv["rmse"] == pytest.approx(expected.cv["rmse"], 1e-6)


@KINDS
@pytest.mark.parametrize("scheme", ["column", "units", "forward"])
def test_folds_are_those_fitted_by_hand(noise, scheme):
    data, t = panel(), pl.col("t")
    if scheme == "column":
        options, folds, splits = PANEL, "w", [(pl.col("w") != k, pl.col("w") == k) for k in (1, 2, 3)]
    elif scheme == "units":
        options, folds, splits = {"unit": "u"}, 2, [(pl.col("u") != k, pl.col("u") == k) for k in (1, 2)]
    else:  # the later half of the 36 times, in two parts
        data, options, folds = data.filter(u=1), {"time": "t"}, 2
        splits = [(t < 22, t.is_between(22, 31)), (t < 32, t >= 32)]
    errors, weights = [], []
    for training, held_out in splits:
        rows = data.filter(held_out)
        errors += list(rows["y"] - lw.fit("y ~ x", data.filter(training), noise=noise, **options).predict(rows))
        weights += list(rows["w"]) if "weights" in options else [1] * len(rows)
    fit = lw.fit("y ~ x", data, noise=noise, folds=folds, **options)
    assert fit.cv["rmse"] == pytest.approx(np.average(np.square(errors), weights=weights) ** 0.5, 1e-6)


@KINDS
def test_windows_are_those_fitted_by_hand(noise):
    data = panel().filter(u=1).head(18).with_columns(y=pl.when(pl.col("t") != 3).then("y"))
    for options in ({"time": "t"}, {}):
        windows = lw.fit_windows("y ~ x", data, 15, noise=noise, **options)
        table = windows.table().select("Intercept", "x").to_numpy()
        assert len(table) == 4
        for start, found in enumerate(table):
            if not options and start < 2:  # the skipped row lies inside
                assert np.isnan(found).all()
                assert any("refuses the rows" in note for note in windows.notes)
            else:
                assert_allclose(found, lw.fit("y ~ x", data.slice(start, 15), noise=noise, **options).coef, 1e-6)


def test_a_group_whose_gaps_are_unknown_is_refused():
    data = panel().with_columns(y=pl.when((pl.col("t") != 3) | (pl.col("u") == 2)).then("y"))
    fits = lw.fit_by("y ~ x", data, by="u", noise="ar1")
    assert_allclose(fits[2].coef, lw.fit("y ~ x", data.filter(u=2), noise="ar1").coef, 1e-6)
    with pytest.raises(lw.LeastwiseError, match="not consecutive"):
        fits[1]


def test_the_time_is_the_one_date_or_else_the_order_of_the_rows():
    months = np.arange("2001-01", "2006-01", dtype="M8[M]").astype("M8[D]")
    data = series(np.random.default_rng(0), 60, 0.7).with_columns(
        date=months, y=pl.when(pl.col("t") % 9 != 4).then("y")
    )
    counted = lw.fit("y ~ date", data, noise="ar1", time="t")
    assert lw.fit("y ~ date", data.reverse(), noise="ar1").noise == pytest.approx(counted.noise)
    in_order = lw.fit("y ~ x", data, noise="ar1")
    assert in_order.noise == pytest.approx(lw.fit("y ~ x", data, noise="ar1", time="t").noise)
    assert any("order of the data" in note for note in in_order.notes)


@pytest.mark.parametrize(
    ("times", "kind", "steps", "step"),
    [
        ([0, 5, 15, 20], "number", [1, 2, 1], "5"),
        ([2000, 2000.083, 2000.167, 2000.333], "number", [1, 1, 2], "0.084"),
        ([0, 1, 4, 5, 7], "date", [1, 1, 1, 2], "1 working day"),
        ([0, 90, 181, 365], "date", [1, 1, 2], "3 months"),
        ([0, 0.5, 1.5, 3.75], "number", [0.5, 1, 2.25], "1"),
    ],
)
def test_gaps_are_counted_in_steps(times, kind, steps, step):
    found = steps_between(np.array(times[:-1], float), np.array(times[1:], float), kind)
    assert (found[0].tolist(), found[1]) == (steps, step)


@KINDS
def test_intervals_for_a_trend_allow_for_the_doubt_about_the_noise(noise):
    random = np.random.default_rng(0)
    fits = [lw.fit("y ~ t", series(random, 30, 0.85), time="t", noise=noise) for _ in range(60)]
    assert sum(fit.p[1] < 0.05 for fit in fits) <= 7


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("y ~ x | u", {}, "absorbed effects"),
        ("y ~ 1 | x ~ t", {}, "instruments"),
        ("y ~ x", {"errors": "hac"}, "Newey"),
        ("y ~ x", {"cluster": "u", "bootstrap": 99}, "bootstrap"),
        ("y ~ x", {"folds": 3, "time": None, "unit": None}, "pass for neighbours"),
        ("y ~ x", {"folds": "w", "time": None}, "pass for neighbours"),
        ("y ~ x", {"method": "huber"}, "outlier"),
        ("y ~ x", {"method": "ridge"}, "exact least squares"),
        ("y ~ x", {"unit": None}, "same t"),
        ("y ~ x", {"unit": "x"}, "No series has two rows"),
        ("I(2 * t) ~ t", {}, "no noise"),
    ],
)
def test_refusals(formula, options, reason):
    with pytest.raises(lw.LeastwiseError, match=reason):
        lw.fit(formula, panel(), noise="ar1", **PANEL | options)


def is_cautioned(formula, data, **options):
    return any(
        "serially correlated" in each and "--noise" in each for each in lw.fit(formula, data, **options).cautions
    )


def test_serial_residuals_are_cautioned_in_any_order_and_in_a_stream():
    data = series(np.random.default_rng(0), 9000, 0.4).sample(fraction=1, shuffle=True, seed=0)
    assert is_cautioned("y ~ x", data.iter_slices(1000), time="t")
    assert is_cautioned("y ~ t", data.with_columns(pl.col("t").cast(pl.Date)))
    assert not is_cautioned("y ~ x", data)
    assert not is_cautioned("y ~ x", data, time="t", noise="independent")
    units = data.with_columns(u=pl.col("t") // 30, t=pl.col("t") % 30)
    assert is_cautioned("y ~ x", units.iter_slices(3000), time="t", unit="u")
    assert is_cautioned("y ~ x | u", units, time="t", unit="u")
    assert is_cautioned("y ~ x", units, time="t", unit="u", method="huber")
    assert not is_cautioned("y ~ x", units, time="t")


def test_independent_noise_is_seldom_cautioned():
    random = np.random.default_rng(0)
    assert sum(is_cautioned("y ~ t", series(random, 50, 0), time="t") for _ in range(150)) <= 5
