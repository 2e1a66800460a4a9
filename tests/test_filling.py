"""`fill` and `pool`, against the same model on a table that was prepared by hand."""

import numpy as np
import pandas as pd
import pytest

import leastwise as lw


@pytest.fixture
def table():
    rng = np.random.default_rng(5)
    x, z = rng.uniform(1, 9, 120), rng.normal(size=120)
    g = np.array(["a"] * 50 + ["b"] * 40 + ["c"] * 15 + [None] * 10 + ["d", "d", "d", "e", "e"], object)
    y = x + z + (g == "b") + rng.normal(size=120)
    x[::7] = np.nan
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "w": rng.uniform(1, 3, 120)})


def by_hand(table, mean=None):
    g = table.g.fillna("m").replace({"d": "o", "e": "o"})
    return table.assign(x=table.x.fillna(mean or table.x.mean()), gap=table.x.isna() * 1.0, g=g)


def close(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=1e-10)


@pytest.mark.parametrize("terms", ["x + g", "log(x) + g", "poly(x, 2) + g", "ns(x, df=3) + g", "x * z + z:g"])
def test_terms_see_the_filled_column(table, terms):
    fit = lw.fit(f"y ~ {terms}", table, fill=True, pool=5, errors="hc1")
    expected = lw.fit(f"y ~ {terms} + gap", by_hand(table), errors="hc1")
    close(fit.predict(table), expected.predict(by_hand(table)))
    close(sorted(fit.stderr), sorted(expected.stderr))


def test_names_and_notes(table):
    fit = lw.fit("y ~ x + z + g", table, fill=True, pool=5)
    assert list(fit.names) == ["Intercept", "x", "z", "g[b]", "g[c]", "g[(missing)]", "g[(other)]", "is.na(x)"]
    assert list(fit.estimate.design.markers) == ["x"]
    assert "Filled 18 gaps with the column's mean, marked by is.na(): 18 in x." in fit.notes
    assert "Kept 10 gaps as the level (missing): 10 in g." in fit.notes
    assert "Pooled 2 levels as (other), each under 5 rows: 2 in g." in fit.notes


def test_only_the_rows_that_are_fitted_count(table):
    table.loc[:9, "y"], table.loc[10:19, "w"] = np.nan, 0
    used = table[20:][table.z[20:] > -1]
    fit = lw.fit("y ~ log(x) + g", table, fill=True, weights="w", where="z > -1")
    filling, known = fit.estimate.design.spec.filling, used.dropna(subset="x")
    assert fit.n == len(used)
    close(filling.means["x"], np.average(known.x, weights=known.w))
    assert filling.levels["g"] == used.g.fillna("(missing)").value_counts().to_dict()


def test_the_filter_sees_the_gaps(table):
    assert lw.fit("y ~ x", table, fill=True, where="x > 0").n == table.x.count()


def test_files_and_streams_agree_with_a_frame(table, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    expected = lw.fit("y ~ log(x) + g", table, fill=True, pool=5).coef
    for data in (tmp_path / "t.csv", (table[k : k + 13] for k in range(0, 120, 13))):
        close(lw.fit("y ~ log(x) + g", data, fill=True, pool=5).coef, expected)


def test_dask_agrees_with_a_frame(table):
    parts = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)
    ours, expected = (lw.fit("y ~ log(x) + g", data, fill=True, pool=5) for data in (parts, table))
    close(ours.coef, expected.coef)


def test_a_saved_model_fills_and_pools_new_rows(table, tmp_path):
    lw.fit("y ~ x + z + g", table, fill=True, pool=5).save(tmp_path / "m.json")
    new = pd.DataFrame({"x": [np.nan, 2], "z": [1, np.nan], "g": ["new", None]})
    same = pd.DataFrame({"x": [table.x.mean(), 2], "z": [1, table.z.mean()], "g": ["o", "m"], "gap": [1, 0]})
    close(lw.load(tmp_path / "m.json").predict(new), lw.fit("y ~ x + z + g + gap", by_hand(table)).predict(same))


@pytest.mark.parametrize("level", ["new", None])
def test_a_level_with_no_column_takes_the_mean_effect(table, level):
    table = table[:105].assign(h=np.arange(105) % 2 == 0)
    fit = lw.fit("y ~ g * z + g:h", table, fill=True, pool=5)
    each = np.asarray(fit.predict({"g": ["a", "b", "c"], "z": [2, 2, 2], "h": [True] * 3}))
    close(fit.predict({"g": ["b", level], "z": [2, 2], "h": [True] * 2}), [each[1], each @ [50, 40, 15] / 105])
    point = fit.at({"g": level, "z": 2, "h": True})
    assert point.low < point.estimate < point.high


def test_a_new_level_needs_pool(table):
    with pytest.warns(UserWarning, match="unseen g"):
        assert np.isnan(lw.fit("y ~ g", table, fill=True).predict({"g": ["new"]})).all()


def test_pool_alone_skips_gaps(table):
    assert lw.fit("y ~ g", table, pool=5).n_skipped == 10


def test_a_named_baseline_is_kept_and_a_real_other_is_the_pool(table):
    fit = lw.fit("y ~ C(g, baseline='d')", table.replace({"g": {"c": "(other)"}}), pool=5)
    assert fit.estimate.design.spec.filling.levels["g"] == {"a": 50, "b": 40, "d": 3, "(other)": 17}


def test_useless_columns_do_not_stop_a_dot(table):
    wide = table[["y", "z"]].assign(empty=np.nan, id=[f"row {k}" for k in range(120)], same=table.x * 0 + 0.1)
    fit = lw.fit("y ~ .", wide, fill=True, pool=5)
    close(fit.predict(wide.drop(columns="empty")), lw.fit("y ~ z + gap", by_hand(table)).predict(by_hand(table)))
    assert "Left out 1 column with no values: empty." in fit.notes
    with pytest.raises(lw.LeastwiseError, match="nothing to fill it with"):
        lw.fit("y ~ empty", wide, fill=True)


def test_dates_and_booleans(table):
    days = np.floor(table.x * 40)
    flag = pd.array(table.z > 0, "boolean")
    flag[::5] = pd.NA
    fit = lw.fit("y ~ d + b", table.assign(d=pd.to_datetime(days, unit="D"), b=flag), fill=True)
    same = table.assign(d=days.fillna(days.mean()), gap=days.isna() * 1.0, t=flag.fillna(False) * 1, m=flag.isna() * 1)
    close(fit.coef, lw.fit("y ~ d + t + m + gap", same).coef)
    seasons = lw.fit("y ~ quarter(d)", table.assign(d=pd.to_datetime(days, unit="D")), fill=True)
    assert seasons.n == 120


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("x ~ z", {}),
        ("y ~ z + x", {"weights": "x"}),
        ("y ~ z + x", {"cluster": "x"}),
        ("y ~ z + offset(x)", {}),
        ("y ~ w | x ~ z", {}),
    ],
)
def test_other_roles_are_never_filled(table, formula, options):
    assert lw.fit(formula, table, fill=True, **options).n_skipped == 18


def test_a_column_that_the_formula_fills_is_left_to_it(table):
    table.loc[3:8, "z"] = np.nan
    fit = lw.fit("y ~ coalesce(x, 0) + log(z + 9)", table, fill=True)
    same = table.assign(x=table.x.fillna(0), z=table.z.fillna(table.z.mean()), gap=table.z.isna() * 1.0)
    close(fit.coef, lw.fit("y ~ x + log(z + 9) + gap", same).coef)


def test_a_lag_keeps_its_first_gap(table):
    assert lw.fit("y ~ lag(z)", table, fill=True).n_skipped == 1


def test_groups_are_refused(table):
    with pytest.raises(lw.LeastwiseError, match="learn from all the rows"):
        lw.fit_by("y ~ x", table, "g", fill=True)


def test_lost_rows_name_the_option(table):
    table.loc[:40, "x"] = np.nan
    assert "--fill" in lw.fit("y ~ x", table).cautions[0]
    with pytest.raises(lw.LeastwiseError, match="--fill"):
        lw.fit("y ~ x + v", table.assign(v=np.where(table.x.isna(), table.z, np.nan)))
