from fractions import Fraction

import dask.array
import dask.dataframe
import numpy as np
import polars as pl
import pytest
from truth import digits, dot, exact_fit, hard_tables, rational, root

import leastwise as lw
from leastwise.estimators.folds import gathering
from leastwise.estimators.folds.assignment import assignment_for
from leastwise.opening import open_arrays

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3)) * np.linspace(1, 9, 120)[:, None]  # so that each fold has a scale of its own
Y = X @ [1, 0.1, 0] + RANDOM.normal(size=120)
W = RANDOM.random(120) + 0.1
LABELS = np.arange(120) // 35
TABLE = pl.DataFrame(X, schema=list("abc")).with_columns(y=Y, w=W, fold=LABELS, g=RANDOM.choice(list("pqr"), 120))
METHODS = [None, lw.Ridge(0.3), lw.Lasso(0.2), lw.ElasticNet(0.2)]


class Refitted(lw.LeastSquares):
    """A subclass may solve otherwise, so it takes the route of any other estimator."""


def dealt(rows, **options):
    """Each row's fold."""
    assignment = assignment_for(open_arrays(np.zeros(rows), np.zeros(rows), True, None, options)[0])
    return assignment.assign("", range(rows), options)


def errors_by_refitting(x, y, labels, method, weights):
    errors = np.empty(len(y))
    for label in set(labels):
        out = labels == label
        fit = lw.fit_xy(x[~out], y[~out], weights=weights[~out], method=method)
        errors[out] = y[out] - np.nan_to_num(fit.coef[0] + x[out] @ np.nan_to_num(fit.coef[1:]))
    return errors


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("narrow", [64, 0])
def test_each_training_set_is_scaled_and_fitted_by_itself(monkeypatch, method, narrow):
    monkeypatch.setattr(gathering, "_NARROW", narrow)
    x = np.column_stack([X, RANDOM.normal(size=(120, 5))])
    fit = lw.fit_xy(x, Y, weights=W, method=method, folds=LABELS)
    pooled = np.average(errors_by_refitting(x, Y, LABELS, method, W) ** 2, weights=W)
    assert fit.cv == {"rmse": pytest.approx(pooled**0.5, 1e-12), "folds": 4}
    assert fit.coef.tolist() == lw.fit_xy(x, Y, weights=W, method=method).coef.tolist()


def test_the_standard_error_of_the_curve():
    last = lw.fit_xy(X, Y, method=lw.Lasso(0.2), folds=np.arange(120) % 4).cv_curve().row(-1, named=True)
    errors = errors_by_refitting(X, Y, np.arange(120) % 4, lw.Lasso(0.2), np.ones(120))
    by_fold = (errors**2).reshape(-1, 4).mean(axis=0)
    assert last["high"] ** 2 - last["rmse"] ** 2 == pytest.approx(by_fold.std(ddof=1) / 2, 1e-10)


@pytest.mark.parametrize("name", hard_tables())
def test_the_error_of_a_plain_fit_is_exact(name):
    (x, y), square = hard_tables(24)[name], Fraction(0)
    for label in range(3):
        out = np.arange(24) % 3 == label
        coef = exact_fit(x[~out].T, y[~out]).coef
        square += sum(
            (Fraction(v) - dot([1, *rational(row)], coef)) ** 2 for row, v in zip(x[out], y[out], strict=True)
        )
    assert digits([lw.fit_xy(x, y, folds=np.arange(24) % 3).cv["rmse"]], [root(square / 24)]) > 14.5


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_huge_value_leaves_no_trace_where_it_is_held_out(method):
    x = np.random.default_rng(2).normal(size=(30_000, 2))
    y, labels, x[5, 0] = x @ [1, 1], np.arange(30_000) % 3, 1e18
    errors = errors_by_refitting(x, y, labels, method, np.ones(30_000))
    assert lw.fit_xy(x, y, method=method, folds=labels).cv["rmse"] == pytest.approx(np.mean(errors**2) ** 0.5, 1e-10)


def test_as_many_folds_as_rows_leave_one_out():
    fit = lw.fit_xy(X[:30], Y[:30], folds=30)
    assert fit.cv["rmse"] == pytest.approx(fit.diagnose((X[:30], Y[:30])).loo_rmse, 1e-12)
    assert lw.fit_xy(X[:7], Y[:7], method=lw.Lasso()).cv["folds"] == 7


def test_a_plain_fit_is_otherwise_unchanged(tmp_path):
    plain, fit = (lw.fit("y ~ a + g", TABLE, errors="hc3", folds=folds) for folds in (None, 5))
    fit.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").to_dict() == fit.to_dict() == plain.to_dict() | {"cv": fit.cv}
    assert "5 random folds, seed 0" in fit.summary()


def test_random_folds_are_even_seeded_and_follow_no_period():
    folds = dealt(60_001, folds=10)
    assert np.ptp(np.bincount(folds)) == 1 and (folds == dealt(60_001, folds=10, seed=0)).all()
    assert (folds == dealt(60_001, folds=10, seed=1)).mean() < 0.15
    for period in (2, 5, 10, 12, 100, 1024, 10_240):
        assert (folds[period:] == folds[:-period]).mean() < 0.12


@pytest.mark.parametrize("method", [None, lw.Lasso(), Refitted()])
@pytest.mark.parametrize("options", [{"folds": 4}, {"folds": "fold"}, {"folds": 2, "cluster": "g"}])
def test_every_source_gives_the_same_folds(small_batches, tmp_path, method, options):
    table = TABLE[:80].with_columns(a=pl.when(pl.col("a") < 5).then("a"))
    table.write_csv(tmp_path / "whole.csv")
    table[:33].write_csv(tmp_path / "part1.csv")
    table[33:].write_parquet(tmp_path / "part2.parquet")
    parts, frame = (
        [tmp_path / "part1.csv", tmp_path / "part2.parquet"],
        dask.dataframe.from_pandas(table.to_pandas(), 3),
    )
    first, *others = (
        lw.fit("y ~ a + b", data, weights="w", method=method, **options)
        for data in (table, tmp_path / "whole.csv", parts, table.iter_slices(17), frame)
    )
    for fit in others:
        np.testing.assert_allclose([fit.cv["rmse"], *fit.coef], [first.cv["rmse"], *first.coef], 1e-13)


@pytest.mark.parametrize("method", [None, lw.Lasso()])
def test_large_arrays_by_every_route(monkeypatch, passes, method):
    x = np.random.default_rng(3).normal(size=(30_000, 3))
    y, weights = x[:, 0] + np.sin(np.arange(30_000)), 1 + np.arange(30_000) % 3
    fits = [lw.fit_xy(x, y, weights=weights, method=method, folds=3)]
    assert passes == ["fast"]
    for same in (np.asfortranarray(x), pl.DataFrame(x), dask.array.from_array(x, (20_000, 3))):
        fits.append(lw.fit_xy(same, y, weights=weights, method=method, folds=3))
    gapped = np.insert(x, 9, np.nan, axis=0), np.insert(y, 9, 0), True, np.insert(weights, 9, 1)
    fits.append(lw.fit_xy(*gapped, method=method, folds=3))
    monkeypatch.setenv("LEASTWISE_KERNEL", "numpy")
    fits.append(lw.fit_xy(x, y, weights=weights, method=method, folds=3))
    pooled = np.average(errors_by_refitting(x, y, dealt(30_000, folds=3), None, weights) ** 2, weights=weights)
    assert fits[0].cv["rmse"] == pytest.approx(pooled**0.5, 1e-3 if method else 1e-12)
    for fit in fits:
        np.testing.assert_allclose([fit.cv["rmse"], *fit.coef], [fits[0].cv["rmse"], *fits[0].coef], 1e-12)


def test_a_cluster_stays_in_one_fold():
    clusters = RANDOM.integers(0, 12, 120) * 10
    folds = dealt(120, folds=4, cluster=clusters)
    assert [len(set(clusters[folds == fold])) for fold in range(4)] == [3] * 4
    assert lw.fit_xy(X, Y, folds=4, cluster=clusters).cv == lw.fit_xy(X, Y, folds=folds).cv
    fit = lw.fit("y ~ a", TABLE, method=lw.Lasso(), cluster=["fold", "g"])
    assert fit.cv["folds"] == 4 and "The folds keep each fold whole, but not each g." in fit.notes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("level", ["a", "z"])
def test_a_level_that_only_one_fold_has(method, level):
    table = TABLE.with_columns(g=pl.when(pl.int_range(120) < 3).then(pl.lit(level)).otherwise("g"))
    fit = lw.fit("y ~ a + g", table, method=method, folds="fold")
    coded = np.column_stack([X[:, 0], table["g"].to_dummies().to_numpy()[:, 1:]])
    assert fit.cv["rmse"] == pytest.approx(np.mean(errors_by_refitting(coded, Y, LABELS, method, W**0) ** 2) ** 0.5)
    assert method or "gave no estimate for g[" in fit.notes[-1]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE, {"folds": 121}, "120 usable rows, too few for 121 folds"),
        (TABLE, {"folds": 5, "cluster": "g"}, "3 clusters, too few for 5 folds"),
        (TABLE[:1], {"method": "ridge"}, "needs at least two"),
        (TABLE[:30], {"folds": "fold"}, "makes one fold"),
        (TABLE, {"folds": 10**9}, "the limit is 1,000"),
        ({"y": range(2000), "a": range(2000), "id": range(2000)}, {"folds": "id"}, "the limit is 1,000"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit("y ~ a", data, **options)


@pytest.mark.parametrize(("method", "message"), [(None, "72 columns in 2 folds"), ("lasso", "held in memory")])
def test_the_limits_on_memory(monkeypatch, method, message):
    monkeypatch.setattr("leastwise.support.limits.MEMORY_BYTES", 1000)
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit_xy(RANDOM.normal(size=(120, 70)), Y, method=method, folds=2)


PANEL = TABLE.with_columns(firm=np.append(np.arange(117) % 9, [20, 21, 22]), z=X[:, 1] + RANDOM.normal(size=120))


@pytest.mark.parametrize(
    ("formula", "method"),
    [("y ~ a + g", method) for method in ("huber", lw.Quantile(0.3), "gd", "minimum-norm")]
    + [
        ("y ~ a | firm", None),
        ("y ~ a | firm", lw.Lasso(0.2)),
        ("y ~ a | b ~ z", None),
        ("y ~ a | firm | b ~ z", None),
    ],
)
def test_any_fit_is_refitted_on_each_training_set(tmp_path, formula, method):
    squares, weights = [], []
    for label in range(4):
        training, held_out = PANEL.filter(pl.col("fold") != label), PANEL.filter(fold=label)
        if "firm" in formula:
            held_out = held_out.filter(pl.col("firm") < 20)
        predictions = lw.fit(formula, training, method=method, weights="w").predict(held_out)
        squares += list((held_out["y"].to_numpy() - predictions) ** 2)
        weights += list(held_out["w"])
    fit = lw.fit(formula, PANEL.iter_slices(50), method=method, weights="w", folds="fold")
    assert fit.cv == {"rmse": pytest.approx(np.average(squares, weights=weights) ** 0.5, 1e-9), "folds": 4}
    assert any("leaves out 3 rows" in note for note in fit.notes) == ("firm" in formula)
    fit.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").summary() == fit.summary()


def test_both_routes_have_the_same_folds_and_treat_a_missing_level_alike():
    table = TABLE.with_columns(g=pl.when(pl.int_range(120) < 1).then(pl.lit("z")).otherwise("g"))
    exact, descent = (lw.fit("cbind(y, c) ~ a + g", table, method=method, folds=5) for method in (None, "gd"))
    for name in ("y", "c"):
        assert descent[name].cv["rmse"] == pytest.approx(exact[name].cv["rmse"], 1e-7)
        assert "gave no estimate for g[z]" in descent[name].notes[-1]


def test_stochastic_descent_takes_folds():
    fit = lw.fit_xy(X, Y, method="sgd", folds=LABELS)
    assert fit.cv["rmse"] == pytest.approx(lw.fit_xy(X, Y, folds=LABELS).cv["rmse"], 0.05)


def test_each_group_is_refitted_by_itself():
    fit = lw.fit_by("y ~ a", TABLE, by="g", method="huber", folds=3)["q"]
    assert fit.cv == pytest.approx(lw.fit("y ~ a", TABLE.filter(g="q"), method="huber", folds=3).cv)


def test_folds_that_hold_out_whole_levels_give_no_error(tmp_path):
    fit = lw.fit("y ~ a | g", TABLE, folds="g")
    assert np.isnan(fit.cv["rmse"]) and "held-out error is undefined" in fit.notes[-1]
    fit.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").summary() == fit.summary()


def test_a_training_set_that_cannot_be_fitted_is_named():
    with pytest.raises(lw.LeastwiseError, match="With one of the 4 folds held out"):
        lw.fit("y ~ 1 | b ~ z", PANEL.with_columns(z=pl.col("z") * (pl.col("fold") == 0)), folds="fold")


def test_formulas_show_their_held_out_errors_side_by_side():
    formulas = ["y ~ a + g", "y ~ a | g"]  # one model, by each route
    first, second = fits = lw.fit_each(formulas, TABLE, folds=5)
    assert first.cv == pytest.approx(second.cv, 1e-12)
    table = lw.table(fits)
    assert table.sections[-1][-1].name == "Held-out RMSE"
    assert [cell.value for cell in table.sections[-1][-1].cells] == [first.cv["rmse"], second.cv["rmse"]]
    assert "Held-out errors are over 5 random folds, seed 0." in table.notes
    assert "over different folds" in str(lw.table([first, lw.fit(formulas[0], TABLE, folds=5, seed=1)]))


@pytest.mark.parametrize("options", [{}, {"folds": 3}, {"method": "lasso"}])
def test_a_total_of_several_files_is_found(tmp_path, options):
    table = TABLE.select(pl.col("y", "a", "b").abs())
    table[:60].write_csv(tmp_path / "1.csv")
    pl.concat([table[60:], table.sum()]).write_csv(tmp_path / "2.csv")
    with pytest.raises(lw.LeastwiseError, match="total"):
        lw.fit("y ~ a + b", [tmp_path / "1.csv", tmp_path / "2.csv"], **options)


TIMED = TABLE.with_columns(t=np.random.default_rng(1).permutation(120) // 3)


@pytest.mark.parametrize("method", [*METHODS, Refitted()], ids=repr)
@pytest.mark.parametrize(("terms", "unit"), [("a + b + c", None), ("a + b + c | g", "g")])
def test_folds_go_forward_in_time(method, terms, unit):
    options, square = {"method": method, "weights": "w"}, 0
    for start in (20, 25, 30, 35):
        later = TIMED.filter(pl.col("t").is_between(start, start + 4))
        earlier = lw.fit(f"y ~ {terms}", TIMED.filter(pl.col("t") < start), **options)
        square += (later["w"] * (later["y"] - earlier.predict(later)) ** 2).sum()
    fit = lw.fit(f"y ~ {terms}", TIMED, time="t", unit=unit, folds=4, **options)
    assert fit.cv["rmse"] == pytest.approx(np.sqrt(square / TIMED.filter(pl.col("t") >= 20)["w"].sum()), rel=1e-9)
    assert "4 folds forward in t" in fit.summary()


def test_held_rows_go_forward_in_time_too():
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(12, 20))).rename({"column_0": "y"})
    method, formula = lw.Ridge(0.3), "y ~ " + " + ".join(wide.columns[1:])
    errors = [wide["y"][k] - lw.fit(formula, wide[:k], method=method).predict(wide[k])[0] for k in range(6, 12)]
    fit = lw.fit(formula, wide.with_row_index("t").reverse(), method=method, time="t", folds=6)
    assert fit.cv["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-9)


@pytest.mark.parametrize("method", [None, lw.Lasso(), Refitted()], ids=repr)
def test_folds_deal_whole_units_unless_a_column_decides(method):
    options = {"method": method, "time": "t", "unit": "g"}
    fit = lw.fit("y ~ a + b", TIMED, folds=3, **options)
    assert fit.cv == pytest.approx(lw.fit("y ~ a + b", TIMED, folds="g", method=method).cv, rel=1e-12)
    assert "keep each g whole" in fit.summary()
    by_column = lw.fit("y ~ a + b", TIMED, folds="fold", **options)
    assert by_column.cv == lw.fit("y ~ a + b", TIMED, folds="fold", method=method).cv


def test_forward_folds_are_the_same_on_dask_and_once_saved(tmp_path):
    fit = lw.fit("y ~ a", TIMED, time="t", folds=4)
    parts = dask.dataframe.from_pandas(TIMED.to_pandas(), 3)
    assert lw.fit("y ~ a", parts, time="t", folds=4).cv == pytest.approx(fit.cv, rel=1e-13)
    fit.save(tmp_path / "model.json")
    assert "forward in t" in lw.load(tmp_path / "model.json").summary()


@pytest.mark.parametrize(
    ("options", "found"), [({"time": "fold"}, "3 times after its first"), ({"unit": "g"}, "3 units")]
)
def test_too_few_times_or_units_are_named(options, found):
    with pytest.raises(lw.LeastwiseError, match=found):
        lw.fit("y ~ a", TIMED, folds=4, **options)


@pytest.mark.parametrize("options", [{"time": "t", "folds": 4}, {"unit": "g", "method": "lasso"}])
def test_a_stream_takes_folds_by_time_or_unit(options):
    streamed = lw.fit("y ~ a", iter([TIMED[:50], TIMED[50:]]), **options)
    assert streamed.cv == pytest.approx(lw.fit("y ~ a", TIMED, **options).cv, rel=1e-12)
