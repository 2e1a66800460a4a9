"""Filling and pooling within folds, against doing both by hand on each training set."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw

SHAPES = {
    "rare in some sets": {"a": 30, "b": 6, "c": 30, "d": 7},
    "a rare baseline": {"a": 6, "b": 30, "c": 30, "d": 2, "e": 1},
    "only the baseline rare": {"a": 6, "b": 30, "c": 30},
    "absent from a set": {"a": 30, "b": 30, "z": 8},
    "an absent baseline": {"A": 8, "b": 30, "c": 30},
}
POOL = 6


def table(shape, extra):
    random = np.random.default_rng(1)
    g = np.repeat(list(shape), list(shape.values()))
    fold = np.where(np.isin(g, ["z", "A"]), 0, np.arange(len(g)) % 4)
    x, z = random.lognormal(size=(2, len(g))) + fold
    y = x + np.log(z) + np.unique(g, return_inverse=True)[1] + random.normal(size=len(g))
    x[random.random(len(g)) < 0.2] = np.nan
    z[(fold == 1) & (random.random(len(g)) < 0.4)] = np.nan  # so one training set has no gap in it
    others = {f"v{k}": random.normal(size=len(g)) for k in range(extra)}
    return {"x": x, "z": z, "g": g, "y": y, "w": random.uniform(1, 3, len(g)), "fold": fold} | others


def by_hand(data, extra, options):
    errors, w, g = np.zeros(len(data["y"])), data["w"], data["g"]
    for fold in range(4):
        train, filled = data["fold"] != fold, {}
        for name in "xz":
            known = ~np.isnan(values := data[name])
            filled[name] = np.where(known, values, np.average(values[train & known], weights=w[train & known]))
        kept = [level for level in np.unique(g) if (g[train] == level).sum() >= POOL]
        levels, other = [1.0 * (g == level) for level in kept], ~np.isin(g, kept)
        levels = [*levels, other] if other[train].any() else [each + other * each[train].mean() for each in levels]
        numbers = [filled["x"], filled["x"] ** 2, np.log(filled["z"]), *(data[f"v{k}"] for k in range(extra))]
        X = np.column_stack([*numbers, *levels[1:], np.isnan(data["x"]), np.isnan(data["z"])])
        X = X[:, X[train].any(axis=0)]
        fit = lw.fit_xy(X[train], data["y"][train], weights=w[train], **options)
        errors[~train] = data["y"][~train] - fit.coef[0] - X[~train] @ fit.coef[1:]
    return np.sqrt(np.average(errors**2, weights=w))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("extra", "options"),
    [
        (0, {}),
        (0, {"method": "lasso", "alpha": 0.05}),
        (70, {"method": "ridge", "alpha": 0.5}),
        (0, {"method": "huber"}),
    ],
    ids=["exact", "from moments", "from held rows", "refitted"],
)
def test_each_training_set_learns_for_itself(shape, extra, options):
    data = table(SHAPES[shape], extra)
    formula = "y ~ poly(x, 2) + log(z) + g" + "".join(f" + v{k}" for k in range(extra))
    fit = lw.fit(formula, pl.DataFrame(data), weights="w", fill=True, pool=POOL, folds="fold", **options)
    assert fit.cv["rmse"] == pytest.approx(by_hand(data, extra, options), rel=1e-9)


@pytest.mark.parametrize("formula", ["y ~ x + coalesce(z, 0) + g | h", "y ~ 0 + g + x + z"])
def test_it_is_the_error_of_fitting_each_training_set(formula):
    frame = pl.DataFrame(table(SHAPES["a rare baseline"], 0)).with_columns(h=pl.int_range(pl.len()) % 3)
    errors = []
    for fold in range(4):
        fit, held = lw.fit(formula, frame.filter(pl.col("fold") != fold), fill=True, pool=POOL), frame.filter(fold=fold)
        errors += list(held["y"].to_numpy() - fit.predict(held))
    found = lw.fit(formula, frame, fill=True, pool=POOL, folds="fold").cv["rmse"]
    assert found == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-9)


@pytest.mark.parametrize("options", [{}, {"method": "lasso", "alpha": 0.05}, {"method": "huber"}])
def test_forward_folds_learn_from_the_earlier_rows(options):
    frame = pl.DataFrame(table(SHAPES["rare in some sets"], 0)).with_columns(
        day=pl.col("x").cast(int, strict=False).cast(pl.Date)
    )
    formula, errors = "y ~ day + z + g", []
    for time in (2, 3):
        fit = lw.fit(formula, frame.filter(pl.col("fold") < time), fill=True, pool=POOL, **options)
        held = frame.filter(fold=time)
        errors += list(held["y"].to_numpy() - fit.predict(held))
    found = lw.fit(formula, frame, fill=True, pool=POOL, time="fold", folds=2, **options).cv["rmse"]
    assert found == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-9)
