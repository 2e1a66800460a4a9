"""Clustered and penalised groups are fitted together, and each still equals a fit of its own rows."""

import pickle
import re
import warnings
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from truth import digits

import leastwise as lw
from leastwise.many import kernel
from leastwise.moments.keyed import stable_order

pytestmark = pytest.mark.skipif(not kernel.is_available(), reason="the batched kernel is not built")


def panel(seed=0, sizes=(150, 60, 90)):
    random, groups = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    (x, z, v, noise), rows = random.normal(size=(4, len(groups))), len(groups)
    crossed = random.integers(0, np.array([30, 6, 14])[groups % 3])
    columns = {
        "g": groups,
        "crossed": crossed,
        "nested": 100 * groups + crossed,
        "lopsided": np.where(random.random(rows) < 0.4, 0, crossed),
        "few": random.integers(0, 4, rows),
        "kind": random.choice(list("abc"), rows),
        "w": random.random(rows) + 0.1,
        "x": x,
        "z": z + x,
        "v": v,
        "stamp": 1.7e12 + random.integers(0, 1000, rows),
        "y": np.where(random.random(rows) < 0.03, np.nan, 1 + 0.7 * x + noise),
    }
    return pl.DataFrame(columns)[random.permutation(rows)]


def awkward(seed):
    """Groups that are tiny, constant, dependent or perfect, or that lack a level or have one cluster."""
    data, g = panel(seed, (40, 1, 3, 5, 30, 30, 30, 30, 30, 30, 30, 2)), pl.col("g")
    return data.with_columns(
        z=pl.when(g == 4).then(2.5).when(g == 5).then(3 * pl.col("x")).otherwise("z"),
        y=pl.when(g == 6).then(7.0).when(g == 7).then(2 * pl.col("x")).when(g == 11).then(None).otherwise("y"),
        kind=pl.when((g == 8) & (pl.col("kind") == "a")).then(pl.lit("b")).otherwise("kind"),
        crossed=pl.when(g == 9).then(1).when(g == 10).then(pl.col("crossed") % 2).otherwise("crossed"),
    )


def one_at_a_time(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(kernel, "is_available", lambda: False)
        return lw.fit_by(*arguments, **options)


def assert_same(found, expected, rtol=1e-9):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = [found[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, rtol)
    else:
        assert found == (pytest.approx(expected, rtol, 1e-13, nan_ok=True) if isinstance(expected, float) else expected)


def without_gaps(record):
    """A group counts its skipped rows, but only the whole table says which columns had the gaps."""
    return record | {"notes": [re.sub(r"(missing value):.*", r"\1.", note) for note in record["notes"]]}


def assert_alike(fits, expected, data):
    assert (fits.notes, fits.cautions, fits.failures) == (expected.notes, expected.cautions, expected.failures)
    assert_allclose(fits.coef, expected.coef, 1e-14)
    assert_same(fits.table().to_dicts(), expected.table().to_dicts())
    assert_same(fits.statistics().to_dicts(), expected.statistics().to_dicts(), 1e-12)
    assert_allclose(fits.residuals(data), expected.residuals(data), 1e-12, 1e-13)
    new = data.with_columns(pl.col("kind", "z").reverse())
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(fits.predict(new), expected.predict(new), 1e-12, 1e-13)
        assert_allclose(fits.predict_interval(new, level=0.8), expected.predict_interval(new, level=0.8), 1e-9, 1e-12)


CLUSTERED = [
    ("y ~ x + z", {"cluster": "crossed"}),
    ("y ~ x + stamp", {"cluster": "nested", "weights": "w"}),
    ("y ~ x + kind - 1", {"cluster": "lopsided"}),
    ("y ~ x + z", {"cluster": "lopsided", "df": "conventional"}),
    ("y ~ x + z + v", {"cluster": ["crossed", "few"]}),
    ("y ~ x", {"cluster": "few:crossed"}),
    ("y ~ x + z", {"cluster": "lopsided", "errors": "cr2", "weights": "w"}),
    ("y ~ x + z", {"cluster": "crossed", "errors": "cr3"}),
]
PENALISED = [
    ("y ~ x + z + kind", {"method": lw.Ridge(0.3)}),
    ("y ~ x", {"method": lw.Ridge(1)}),
    ("y ~ x + z + stamp", {"method": lw.Ridge(1e-4, free="z"), "weights": "w"}),
    ("y ~ x + z + v + kind", {"method": lw.Lasso(0.08)}),
    ("y ~ x + z + v", {"method": lw.Lasso(50)}),
    ("y ~ x + z + stamp", {"method": lw.ElasticNet(0.2, 0.3, free="x"), "weights": "w"}),
    ("y ~ x + z + kind", {"method": "ridge"}),
    ("y ~ x + z + stamp", {"method": lw.Ridge(rule="1se"), "weights": "w", "folds": 4, "seed": 3}),
    ("y ~ x + z", {"method": lw.Ridge(0.1), "folds": 5}),
]


@pytest.mark.parametrize(("formula", "options"), CLUSTERED + PENALISED, ids=str)
def test_a_batched_group_equals_its_own_fit(formula, options, monkeypatch, tmp_path):
    data = panel()
    fits = lw.fit_by(formula, data.iter_slices(110), "g", **options)
    assert not fits._responses[0].separate
    assert_alike(fits, one_at_a_time(monkeypatch, formula, data, "g", **options), data)
    fits.save(tmp_path / "fits.json")
    copies = lw.load(tmp_path / "fits.json"), pickle.loads(pickle.dumps(fits))
    for group in fits:
        single = lw.fit(formula, data.filter(g=group), **options)
        for each in (fits, *copies):
            assert_same(without_gaps(each[group].to_dict()), without_gaps(single.to_dict()))
    for copy in copies:
        assert copy.notes == fits.notes
        assert_array_equal(copy.coef, fits.coef)


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CLUSTERED + PENALISED)), ids=str)
def test_awkward_groups(seed, case, monkeypatch):
    (formula, options), data = case, awkward(seed)
    fits = lw.fit_by(formula, data, "g", **options)
    assert len(fits._responses[0].separate) < fits.n_groups
    assert_alike(fits, one_at_a_time(monkeypatch, formula, data, "g", **options), data)


def test_cautions_on_clusters_are_counted():
    cautions = lw.fit_by("y ~ x", panel(), "g", cluster="lopsided").cautions
    assert [caution.partition(":")[0] for caution in cautions] == [
        "In 3 of 3 groups (g = 0; g = 1; g = 2), with the figures of the first",
        "In 1 of 3 groups (g = 1)",
    ]


@pytest.mark.parametrize("alpha", [1e-8, 0.25, 1e6])
def test_a_ridge_keeps_its_digits(alpha):
    data = panel().drop_nans().with_columns(z=pl.col("stamp") + 1e-2 * pl.col("z"))
    fits = lw.fit_by("y ~ stamp + z", data, "g", method=lw.Ridge(alpha))
    assert not fits._responses[0].separate
    for group, coef in enumerate(fits.coef):
        columns = np.array([list(map(Fraction, each)) for each in data.filter(g=group)["stamp", "z", "y"]])
        means = columns.mean(axis=1)
        (a, b, p), (_, c, q) = (columns - means[:, None])[:2] @ columns.T
        a, c = a * (1 + Fraction(alpha)), c * (1 + Fraction(alpha))
        slopes = np.array([c * p - b * q, a * q - b * p]) / (a * c - b * b)
        assert digits(coef, [means[2] - slopes @ means[:2], *slopes]) >= 15


def test_several_responses_share_the_batch(monkeypatch):
    data, formula = panel(), "cbind(y, v) ~ x + z"
    for options in ({"method": "ridge"}, {"cluster": "crossed"}):
        assert_alike(
            lw.fit_by(formula, data, "g", **options), one_at_a_time(monkeypatch, formula, data, "g", **options), data
        )


def test_clusters_beyond_the_budget_are_summed_in_several_passes(monkeypatch):
    data = panel().with_row_index()
    expected = lw.fit_by("y ~ x", data, "g", cluster="index")
    monkeypatch.setattr("leastwise.many.clustered.budget", lambda: 20_000)
    fits = lw.fit_by("y ~ x", data.iter_slices(50), "g", cluster="index")
    assert not fits._responses[0].separate
    assert_alike(fits, expected, data)


def test_a_group_that_a_single_fit_would_sample_is_fitted_by_itself():
    data = panel(sizes=(40_000, 60)).drop_nans()
    fits = lw.fit_by("y ~ x", data, "g", cluster="crossed")
    assert list(fits._responses[0].separate) == [0]
    assert_allclose(fits.table()["df"][:2], lw.fit("y ~ x", data.filter(g=0), cluster="crossed").df, 1e-12)


@pytest.mark.parametrize("most", [1, 300, 1 << 16, 1 << 40])
def test_stable_order(most):
    codes = np.random.default_rng(most).integers(0, most + 1, 300).repeat(2)
    assert_array_equal(stable_order(codes), np.argsort(codes, kind="stable"))
