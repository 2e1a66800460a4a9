"""Exported arithmetic decides, overflows and keeps its digits as predict() does."""

import io
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore:No prediction")

K = np.arange(100)
RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "p": K + 1.0,
        "x": RANDOM.random(100) * 3 + 0.1,
        "z": RANDOM.random(100) + 0.5,
        "t": pd.Timestamp("2015-01-01") + pd.to_timedelta(K * 877, "h"),
        "y": RANDOM.normal(size=100),
    }
)
AWKWARD = [0, -1, -2.5, 1190, -1190, 700, 702, 730, 1e200, -1e200, 1e-200, np.nan, 2]
NEW = DATA.assign(x=np.resize(AWKWARD, 100), z=np.resize([0, 1, 1e-200, 1e200, -3, np.nan, 0.5], 100))


def in_sqlite(fit, table):
    with closing(sqlite3.connect(":memory:")) as database:
        table.assign(t=table.t.astype(str)).to_sql("d", database)
        return np.array(database.execute(f"SELECT {fit.to_sql('sqlite')} FROM d").fetchall(), float)[:, 0]


def in_duckdb(fit, table):
    with duckdb.connect() as database:
        database.register("d", table)
        return np.array(database.sql(f"SELECT {fit.to_sql('duckdb')} FROM d").fetchall(), float)[:, 0]


@pytest.fixture(scope="module")
def in_postgresql():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root

    def call(program, *arguments, script=None):
        command = [found[-1].with_name(program), *arguments]
        done = subprocess.run(command, input=script, user=user, cwd=folder, capture_output=True, text=True, check=False)
        assert not done.returncode, done.stderr
        return done.stdout

    def run(fit, table):
        script = (
            "CREATE TEMP TABLE d (k int, p float8, x float8, z float8, t timestamp, y float8);\n"
            f"COPY d FROM STDIN CSV;\n{table.to_csv(header=False)}\\.\n"
            f"SELECT {fit.to_sql('postgresql')} FROM d ORDER BY k;"
        )
        options = "-XqAt", "-vON_ERROR_STOP=1", "-Pnull=nan"
        return np.loadtxt(io.StringIO(call("psql", *options, "-h", folder, "postgres", script=script)))

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        call("initdb", "-N", "data")
        call("pg_ctl", "-D", "data", "-l", "log", "-o", f"-k {folder} -h '' -c jit=off", "start")
        yield run
        call("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def engine(request):
    return {"sqlite": in_sqlite, "duckdb": in_duckdb}.get(request.param) or request.getfixturevalue("in_postgresql")


@pytest.mark.parametrize(
    "terms",
    [
        "I(p/100 <= 0.35) + cut(p/10, c(0, 0.3, 0.7, 2.3, Inf))",
        "I(p/100*100 >= 29) + I(p/10 + 1/5 <= 3/10 + 4) + ifelse(pmin(p/100, 0.9) > 0.57, 1, 0)",
        "I(hour(t)/weekday(t)) + I(hour(t)/10 <= 0.3) + I(is.na(x)/2 + p)",
        "log(year(t)^3)",
        "poly(year(t), 3)",
        "poly(log(p + 2000), 3) + poly(pmax(p + 2000, 2010), 2):z",
        "C(weekday(t)/10) + I(x/z^2 > 2) + I(scale(p) > 0)",
        "cut(p/100, c(0, 0.35, 0.7, 1)):z",
    ],
)
def test_fitted_rows_get_what_predict_gives(engine, terms):
    fit = lw.fit(f"y ~ {terms}", DATA)
    expected = fit.predict(DATA)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(engine(fit, DATA), expected, rtol=0, atol=1e-9 if "log" in terms else 1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "exp(-x)",
        "exp(x):exp(-z)",
        "coalesce(x^2 * z, 1)",
        "coalesce(x/z, 1)",
        "I(x^z)",
        "I(x^-1.5) + sqrt(x) + log1p(x)",
        "coalesce(log(x), 0)",
        "I(is.na(log(x)) + p)",
        "pmin(log(x), z, na.rm=TRUE)",
        "ifelse(exp(x) > 5, p, 0)",
        "ifelse(log(x) > 0 | p > 50, 1, 0) + pmax(x, 1)",
        "cut(x, c(-Inf, 1, 2, Inf))",
    ],
)
def test_awkward_cells_never_stop_the_query(engine, terms):
    fit = lw.fit(f"y ~ {terms}", DATA)
    np.testing.assert_allclose(engine(fit, NEW), fit.predict(NEW), rtol=1e-11, atol=1e-11)


def test_a_tie_that_rounding_decides_is_null(engine):
    fit = lw.fit("y ~ I(x + z + 0.3 <= 2)", DATA)
    new = DATA.assign(x=K // 10 / 10 + 0.5, z=K % 10 / 10 + 0.3)
    is_tie = K // 10 + K % 10 == 9
    np.testing.assert_allclose(engine(fit, new), np.where(is_tie, np.nan, fit.predict(new)), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"fill": True, "pool": 5}])
@pytest.mark.parametrize("term", ["month(t)", "C(x > 1)", "cut(x, c(1, 2, 3))"])
def test_worked_out_categories_with_gaps(term, options):
    data = DATA.assign(x=DATA.x.mask(K % 7 == 0), t=DATA.t.mask(K % 9 == 0))
    fit = lw.fit(f"y ~ {term}", data, **options)
    np.testing.assert_allclose(in_duckdb(fit, data), fit.predict(data), atol=1e-12)


def test_levels_that_differ_by_rounding_are_refused():
    data = DATA.assign(x=K % 4 / 10, z=K % 5 / 10)
    with pytest.raises(lw.LeastwiseError, match="differ only by rounding"):
        lw.fit("y ~ C(x + z + 0.3)", data).to_sql()


def test_the_missing_level_of_a_lag_is_refused():
    fit = lw.fit("y ~ C(lag(k), missing=True)", DATA.assign(k=pd.Series(K % 3).mask(K % 7 == 0)))
    with pytest.raises(lw.LeastwiseError, match="needs other rows"):
        fit.to_sql()
