"""Runs exported expressions in SQLite, DuckDB, PostgreSQL and LibreOffice.

Each engine takes a list of queries, and gives for each a value for every row, or the message that stopped it.
"""

import atexit
import datetime as dt
import math
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import openpyxl
import pytest
import xlsxwriter


class Query(NamedTuple):
    expression: str  # a formula has the cells of `first_cells`
    types: dict[str, str]  # in SQL, by column
    rows: list[tuple]
    zone: str = "UTC"  # the connection's


def first_cells(names):
    return {name: f"${chr(ord('B') + k)}$1" for k, name in enumerate(names)}


def _create(query):
    columns = ", ".join('"{}" {}'.format(name.replace('"', '""'), kind) for name, kind in query.types.items())
    return f"CREATE TEMPORARY TABLE cells (place INTEGER, {columns})"


def _select(query):
    return f"SELECT {query.expression} FROM cells ORDER BY place"


def _script(query):
    def literal(cell):
        return "NULL" if cell is None else "'" + str(cell).replace("'", "''") + "'"

    rows = ", ".join(f"({k}, {', '.join(map(literal, row))})" for k, row in enumerate(query.rows))
    load = f"DROP TABLE IF EXISTS cells; {_create(query)}; INSERT INTO cells VALUES {rows}"
    return f"SET TimeZone = '{query.zone}'; {load}; {_select(query)};"


def _values(found):
    """NULL is NaN. A database's own NaN is a wrong answer, and is made one that no prediction equals."""
    return np.array([math.nan if v is None else -math.inf if math.isnan(float(v)) else float(v) for v in found])


def in_sqlite(queries):
    for query in queries:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(_create(query))
            rows = [[v if isinstance(v, int | float | None) else str(v) for v in row] for row in query.rows]
            insert = f"INSERT INTO cells VALUES (?{', ?' * len(query.types)})"
            database.executemany(insert, [(k, *row) for k, row in enumerate(rows)])
            try:
                yield _values(value for (value,) in database.execute(_select(query)))
            except sqlite3.Error as error:
                yield str(error)


def in_duckdb(queries):
    with duckdb.connect(config={"threads": 1}) as database:
        for query in queries:
            try:
                yield _values(value for (value,) in database.execute(_script(query)).fetchall())
            except duckdb.Error as error:
                yield str(error)


@cache
def _postgresql():
    """A throwaway server that listens only on a socket in its own folder. Gives the command for its client."""
    path = os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), *os.get_exec_path()])
    initdb, control, client = programs = [shutil.which(name, path=path) for name in ("initdb", "pg_ctl", "psql")]
    if not all(programs):
        pytest.skip("PostgreSQL is not installed")
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None  # it will not run as root
    if user:
        shutil.chown(folder, user)

    def run(*line):
        subprocess.run([*line, "-D", "data"], user=user, cwd=folder, check=True, capture_output=True, timeout=60)

    run(initdb, "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust", "--username=tester")
    run(control, "start", "--log=log", "-o", f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off -c jit=off")
    atexit.register(run, control, "stop", "--mode=immediate")
    return [client, "-XqAt", "-h", folder, "-p", "5432", "-U", "tester", "-d", "postgres"]


def in_postgresql(queries):
    script = "".join(f"{_script(query)}\n\\warn <end>\n" for query in queries)
    printed = subprocess.run(
        _postgresql(),
        input="SET client_min_messages = error;\n" + script,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={"PGCLIENTENCODING": "UTF8"},  # and none of the user's, which could name another server
        encoding="utf-8",
        check=True,
        timeout=600,
    ).stdout
    for text in printed.split("<end>\n")[:-1]:
        yield text if "ERROR" in text else _values(line or None for line in text.splitlines())


DATABASES = {"sqlite": in_sqlite, "duckdb": in_duckdb, "postgresql": in_postgresql}


def answer(database, query):
    """Of one query, which must not stop."""
    (found,) = DATABASES[database]([query])
    assert not isinstance(found, str), found
    return found


def _write_cell(sheet, row, column, cell):
    if isinstance(cell, dt.date | dt.time | dt.timedelta) and not getattr(cell, "tzinfo", None):
        sheet.write_datetime(row, column, cell)
    elif isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif cell in ("#N/A", "#DIV/0!"):
        sheet.write_formula(row, column, "=NA()" if cell == "#N/A" else "=1/0", value="")
    elif isinstance(cell, str | dt.date) or cell in (math.inf, -math.inf):
        sheet.write_string(row, column, str(cell))
    elif cell is not None:
        sheet.write_number(row, column, float(cell))


def in_libreoffice(queries):
    """Every error value is NaN."""
    if not (office := shutil.which("soffice")):
        pytest.skip("LibreOffice is not installed")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [(query, row) for query in queries for row in query.rows]
        with xlsxwriter.Workbook(
            folder / "book.xlsx", {"nan_inf_to_errors": True, "use_future_functions": True}
        ) as book:
            sheet = book.add_worksheet()
            for k, (query, row) in enumerate(rows):
                formula = query.expression.replace("$1", str(k + 1))
                sheet.write_formula(k, 0, formula, value="")  # with no value, so that it is calculated
                for column, cell in enumerate(row, 1):
                    _write_cell(sheet, k, column, cell)
        profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
        line = [office, profile, "--headless", "--convert-to", "xlsx", "--outdir", "out", "book.xlsx"]
        subprocess.run(line, cwd=folder, check=True, capture_output=True, timeout=600)
        with closing(openpyxl.load_workbook(folder / "out/book.xlsx", read_only=True, data_only=True)) as book:
            cells = iter([cell for (cell,) in book.active.iter_rows(max_col=1)])
    for query in queries:
        found = [next(cells) for _ in query.rows]
        yield _values(None if cell.data_type == "e" else cell.value for cell in found)
