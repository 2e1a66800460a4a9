"""Terms left free of the penalty, against the conditions for a minimum."""

import json
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.estimators.penalised import estimators


def table(rows, width, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width)) + random.normal(size=(rows, 1)) + 3
    y = X[:, :4] @ [0.05, -1, 2, 0.5] + random.normal(size=rows)
    return X, y, {f"x{j}": X[:, j] for j in range(width)} | {"y": y}


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("rows", "width"), [(80, 8), (20, 70)])
@pytest.mark.parametrize("alpha", [0.2, 1e4, None])
def test_the_fit_is_the_minimum(rows, width, l1_ratio, alpha):
    X, y, data = table(rows, width)
    fit = lw.fit("y ~ .", data, method=lw.ElasticNet(alpha, l1_ratio, free=["x0", "x2"]))
    exactly = np.vectorize(Fraction, otypes=[object])
    residuals = exactly(y) - Fraction(fit.coef[0]) - exactly(X) @ exactly(fit.coef[1:])
    pull = (residuals @ exactly(X) / rows).astype(float) / X.std(axis=0)
    slopes, strength = fit.coef[1:] * X.std(axis=0), fit.penalty["alpha"] * ~np.isin(range(width), [0, 2])
    penalty = strength * (l1_ratio * np.sign(slopes) + (1 - l1_ratio) * slopes)
    assert fit.digits == 15
    assert slopes[[0, 2]].all()
    assert abs(residuals.mean()) < 1e-14
    assert np.abs(pull - penalty)[slopes != 0].max() < 3e-14
    assert (np.abs(pull) <= strength * l1_ratio)[slopes == 0].all()


@pytest.mark.parametrize("method", ["ridge", "lasso"])
def test_with_every_term_free_it_is_least_squares(method):
    data = table(60, 4)[2] | {"g": np.arange(60) % 3}
    formula = "y ~ x0 + I(x1 + x2) + C(g)"
    fit = lw.fit(formula, data, method=method, free=["x0", "I(x1+x2)", "C(g)"], folds=5)
    plain = lw.fit(formula, data, folds=5)
    assert fit.coef.tolist() == plain.coef.tolist()
    assert (fit.cv["rmse"], fit.sigma) == pytest.approx((plain.cv["rmse"], plain.sigma), rel=1e-12)


def test_the_path_starts_at_the_fit_of_the_free_terms():
    data = table(60, 5)[2]
    path = lw.fit("y ~ .", data, method="lasso", free="x2").path()
    assert list(path["nonzero"][:2]) == [1, 2]
    assert path["x2"][0] == pytest.approx(lw.fit("y ~ x2", data).coef[1], rel=1e-12)


@pytest.mark.parametrize("absorbed", ["", " | g"])
def test_each_fold_leaves_them_free(absorbed):
    frame = pl.DataFrame(table(60, 5)[2] | {"fold": np.arange(60) % 4, "g": np.arange(60) % 3})
    formula, method = "y ~ x0 + x1 + x2 + x3" + absorbed, lw.Lasso(0.3, free=["x2"])
    errors = []
    for fold in range(4):
        training, held = frame.filter(pl.col("fold") != fold), frame.filter(pl.col("fold") == fold)
        errors += list(held["y"].to_numpy() - lw.fit(formula, training, method=method).predict(held))
    found = lw.fit(formula, frame, method=method, folds="fold").cv["rmse"]
    assert found == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-11)


@pytest.mark.parametrize("method", ["ridge", "lasso"])
def test_a_copy_of_a_free_column_is_aliased_if_free_and_zero_if_not(method):
    data = table(60, 4)[2]
    alone = lw.fit("y ~ x0 + x1", data, method=method, alpha=0.1, free="x0")
    fit = lw.fit("y ~ x0 + x1 + I(2*x0) + I(4*x0)", data, method=method, alpha=0.1, free=["x0", "I(2*x0)"])
    assert fit.coef[:3].tolist() == alone.coef.tolist()
    assert np.isnan(fit.coef[3])
    assert abs(fit.coef[4]) < 1e-25


def test_groups_leave_them_free():
    frame = pl.DataFrame(table(60, 4)[2] | {"g": ["a", "b"] * 30})
    fits = lw.fit_by("y ~ x0 + x1", frame, by="g", method="lasso", alpha=100, free=["x0"])
    assert fits["a"].coef.tolist() == [*lw.fit("y ~ x0", frame.filter(g="a")).coef, 0]


def test_wrong_names_are_refused():
    with pytest.raises(lw.LeastwiseError, match=r"'x11' cannot be left free.*Did you mean 'x1'"):
        lw.fit("y ~ .", table(30, 4)[2], method="lasso", free=["x11"])
    with pytest.raises(lw.LeastwiseError, match="names of terms or columns"):
        lw.Lasso(free=[1])


def test_the_command_takes_several_and_saves_them(tmp_path, run):
    pl.DataFrame(data := table(60, 4)[2]).write_csv(path := tmp_path / "data.csv")
    formula, saved = "y ~ poly(x0, 2) + x1 + x2", tmp_path / "model.json"
    options = ["--method", "lasso", "--alpha", "100", "--free", "poly(x0, 2)", "--free", "x2", "--save", str(saved)]
    printed = run("fit", path, formula, *options, "--json").stdout
    assert json.loads(printed)["penalty"]["nonzero"] == 3
    assert lw.load(saved).predict(data) == pytest.approx(lw.fit("y ~ poly(x0, 2) + x2", data).predict(data))


@pytest.mark.parametrize(("rows", "width"), [(30, 5), (20, 40)])
def test_left_out_errors_have_no_ridge_on_them(rows, width, monkeypatch):
    X, y, data = table(rows, width)
    found, errors_of = [], estimators.left_out_errors
    monkeypatch.setattr(estimators, "left_out_errors", lambda *given: found.append(errors_of(*given)) or found[0])
    lw.fit("y ~ .", data, method="ridge", alpha=2.0, free="x1")
    Z = np.column_stack([np.ones(rows), X / X.std(axis=0)])
    hat = Z @ np.linalg.solve(Z.T @ Z + np.diag(2.0 * rows * ~np.isin(range(width + 1), [0, 2])), Z.T)
    assert np.sort(found[0]) == pytest.approx(np.sort((y - hat @ y) / (1 - hat.diagonal())), rel=1e-8)
