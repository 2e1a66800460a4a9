"""Cursors and results, by small stand-ins that behave as the drivers' own do."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import leastwise as lw

X = list(range(600))
Y = [2 * x + x * x % 11 for x in X]


class ServerCursor:
    """psycopg2's, which has a name, and no description before the first fetch."""

    name, description = "rows", None

    def __init__(self, cursor):
        self.cursor = cursor

    def fetchmany(self, size):
        self.description = self.cursor.description
        return self.cursor.fetchmany(size)


class Result:
    """SQLAlchemy's, which has keys in place of a description."""

    def __init__(self, cursor):
        self.fetchmany, self.keys = cursor.fetchmany, lambda: (column[0] for column in cursor.description)


def dict_rows(cursor):
    cursor.row_factory = lambda cursor, row: dict(zip(next(zip(*cursor.description, strict=True)), row, strict=True))
    return cursor


@pytest.fixture
def query():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.execute("CREATE TABLE t (x, y)")
        database.executemany("INSERT INTO t VALUES (?, ?)", zip(X, Y, strict=True))
        yield lambda: database.execute("SELECT -x AS id, y * y AS id, x, y FROM t")


@pytest.mark.parametrize("kind", [ServerCursor, Result, dict_rows])
def test_every_row_is_fitted(query, kind):
    fit = lw.fit("y ~ x", kind(query()))
    assert fit.n == len(X)
    np.testing.assert_allclose(fit.coef, np.polyfit(X, Y, 1)[::-1], rtol=1e-10)


def test_a_column_that_a_dict_has_lost_is_refused(query, tmp_path):
    with pytest.raises(lw.LeastwiseError, match="more than one column 'id'"):
        lw.fit("y ~ id", dict_rows(query()))
    with pytest.raises(lw.LeastwiseError, match="more than one column 'id'"):
        lw.fit("y ~ x", pl.DataFrame({"x": X, "y": Y})).write_predictions(dict_rows(query()), tmp_path / "out.csv")
