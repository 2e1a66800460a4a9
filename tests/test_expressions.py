"""A prediction as SQL, run in two databases, and as an Excel formula."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

import leastwise as lw

K = np.arange(120)
RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": RANDOM.random(120) * 10,
        'a "b"': RANDOM.normal(size=120),
        "year": 1990 + K % 31,
        "ns": 1_700_000_000_000_000_000 + K * 7,
        "g": np.array(["it's", "'); DROP TABLE t; --", "海"])[K % 3],
        "k": K % 4 * 1.0,
        "flag": K % 5 < 2,
        "day": pd.Timestamp("2023-12-25") + pd.to_timedelta(K * 11, "D"),
        "moment": pd.Timestamp("2024-02-28 22:00") + pd.to_timedelta(K * 2711.25, "s"),
        "y": RANDOM.normal(size=120),
    }
)
FORMULAS = [
    'y ~ x + `a "b"` + g',
    "y ~ poly(year, 5)",
    "y ~ 0 + g + year * x + I(year^2):g",
    "y ~ ns + x:ns",
    "y ~ C(k) * flag + I(flag * x)",
    "y ~ log(x) + log2(x):g + sqrt(x) + exp(-x) + I(1/x) + I(x^1.5) + abs(x - 5) + asinh(x) + sin(x) + log1p(x)",
    "y ~ ns(x, df=4) + bs(year, df=4):flag + ns(k, df=1)",
    "y ~ scale(year) + offset(x/2) + pmax(x - 3, 0) + pmin(x, k) + cut(x, 3)",
    "y ~ I(x > 5 and g != '海') + I(k in (1, 2) or not flag) + C(year >= 2000) + I(day < '2025-01-01')",
    "y ~ poly(day, 2) + month(day) + weekday(day)",
    "y ~ moment * x + hour(moment) + quarter(day) + year(day)",
    "y ~ x + I(2*x + year) + year",
    "y ~ C(ns - 1700000000000000000 > 70) + C(k, missing=True)",
]


def in_duckdb(expression, table):
    with duckdb.connect() as database:
        database.register("t", table)
        return np.array(database.sql(f"SELECT {expression} FROM t").fetchall(), float)[:, 0]


def in_sqlite(expression, table):
    database = sqlite3.connect(":memory:")
    try:
        table.assign(day=table.day.dt.strftime("%Y-%m-%d"), moment=table.moment.astype(str)).to_sql("t", database)
        return np.array(database.execute(f"SELECT {expression} FROM t").fetchall(), float)[:, 0]
    finally:
        database.close()


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(("engine", "dialect"), [(in_duckdb, "duckdb"), (in_sqlite, "sqlite")])
def test_sql_gives_what_predict_does(formula, engine, dialect):
    fit = lw.fit(formula, DATA)
    for expression in {fit.to_sql(), fit.to_sql(dialect)}:
        np.testing.assert_allclose(engine(expression, DATA), fit.predict(DATA), rtol=0, atol=1e-11)


@pytest.mark.filterwarnings("ignore:No prediction")
@pytest.mark.parametrize("engine", [in_duckdb, in_sqlite])
@pytest.mark.parametrize("formula", ["y ~ log(x) + g", "y ~ g * flag", "y ~ year + twin + day"])
def test_sql_is_null_wherever_predict_is_undefined(formula, engine):
    data = DATA.assign(twin=2 * DATA.year)
    fit = lw.fit(formula, data[~(data.flag & (data.g == "海"))])
    new = data.assign(
        x=data.x.mask(K == 0, 0).mask(K == 1),
        g=data.g.mask(K == 3, "new"),
        twin=data.twin + (K == 4),
        day=data.day.mask(K == 6),
    )
    expected = fit.predict(new)
    assert np.isnan(expected).sum() > 1
    np.testing.assert_allclose(engine(fit.to_sql(), new), expected, rtol=0, atol=1e-11)


def test_a_time_with_a_zone_is_an_instant():
    data = DATA.assign(moment=DATA.moment.dt.tz_localize("Asia/Kolkata"))
    fit = lw.fit("y ~ moment", data)
    for engine, dialect in [(in_duckdb, "duckdb"), (in_sqlite, "sqlite")]:
        np.testing.assert_allclose(engine(fit.to_sql(dialect), data), fit.predict(data), rtol=0, atol=1e-11)
        np.testing.assert_allclose(engine(fit.to_sql(), data), fit.predict(data), rtol=0, atol=1e-11)


def test_a_wide_model_is_not_too_deep_for_sqlite():
    X = np.random.default_rng(0).normal(size=(1200, 1100))
    fit, table = lw.fit_xy(X, X[:, 0] ** 2), pd.DataFrame(X[:5], columns=[f"x{k + 1}" for k in range(1100)])
    np.testing.assert_allclose(
        in_sqlite(fit.to_sql(), pd.concat([table, DATA[["day", "moment"]][:5]], axis=1)), fit.predict(X[:5])
    )


@pytest.mark.parametrize(("formula", "words"), [("y ~ lag(x)", "needs other rows"), ("y ~ x | g", "Absorbed")])
def test_what_cannot_be_expressed_is_refused(formula, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, DATA).to_sql()


def test_an_excel_formula_quotes_its_names_and_levels(run, tmp_path):
    fit = lw.fit("y ~ `a [#]` + g", {"y": [1, 3, 2, 4], "a [#]": [0, 1, 0, 1], "g": ['"', '"', "=1", "=1"]})
    column = "IF(ISNUMBER({0}),{0},NA())"
    template = '=((1.0 + 2.0 * {}) + IFS(EXACT(TRIM({g}),""""),0.0,EXACT(TRIM({g}),"=1"),1.0))'
    assert fit.to_excel_formula({"a [#]": "A2", "g": "$B2"}) == template.format(column.format("A2"), g="$B2")
    fit.save(tmp_path / "model.json")
    assert run("show", tmp_path / "model.json", "--excel").stdout.strip() == template.format(
        column.format("[@[a '['#']]]"), g="[@[g]]"
    )
    assert run("show", tmp_path / "model.json", "--sql").stdout.strip() == fit.to_sql()
    with pytest.raises(lw.LeastwiseError, match="needs a cell"):
        fit.to_excel_formula({"a [#]": "A2", "g": "cmd|' /C calc'!A0"})


GAPPY = DATA.assign(
    x=DATA.x.mask(K % 7 == 0),
    year=DATA.year.mask(K % 11 == 0),
    k=DATA.k.mask(K % 9 == 0),
    flag=DATA.flag.astype("boolean").mask(K % 13 == 0),
    day=DATA.day.mask(K % 17 == 0),
    h=pd.Series(np.array(["a", "b"])[K % 2]).mask(K % 10 < 2).mask(K == 5, "rare").mask(K == 16, "odd"),
)
NEW = GAPPY.assign(
    g=GAPPY.g.mask(K % 8 == 1).mask(K % 8 == 2, "new"), h=GAPPY.h.mask(K % 6 == 3, "new").mask(K == 4, "b ")
)
WITH_GAPS = [
    ("y ~ is.na(x) + coalesce(x, k, 0) + ifelse(is.na(year), 2000, year) + is.na(h) + is.na(day)", {}),
    ("y ~ pmax(x, k, na.rm=TRUE) + pmin(x, k, 2, na.rm=TRUE) + I(!is.na(x + k))", {}),
    ("y ~ I(is.na(x) | x > 5) + ifelse(k > 1 & year > 2005, 1, 0) + ifelse(h == 'a', x, 0)", {}),
    ("y ~ I(x > 5 | k > 1) + is.na(x)", {}),
    ("y ~ log(x) + poly(year, 2) + C(k) + flag + g + h + day", {"fill": True}),
    ("y ~ ns(x, df=3) + quarter(day) + I(flag * x) + I(h != 'a') + is.na(x + k) + coalesce(k, 0)", {"fill": True}),
    ("y ~ x * g + g * h", {"fill": True, "pool": 2}),
    ("y ~ x + g + h + C(k, missing=True)", {"pool": 5}),
    ("y ~ x + year + C(k) + g + h", {"fill": True, "pool": 5, "method": lw.Lasso(alpha=0.04)}),
]


@pytest.mark.filterwarnings("ignore:No prediction")
@pytest.mark.parametrize(("formula", "options"), WITH_GAPS)
@pytest.mark.parametrize(("engine", "dialect"), [(in_duckdb, "duckdb"), (in_sqlite, "sqlite")])
def test_sql_fills_and_pools_as_predict_does(formula, options, engine, dialect):
    fit = lw.fit(formula, GAPPY, **options)
    expected = fit.predict(NEW)
    assert np.isfinite(expected).sum() > 50
    for expression in {fit.to_sql(), fit.to_sql(dialect)}:
        np.testing.assert_allclose(engine(expression, NEW), expected, rtol=0, atol=1e-11)
