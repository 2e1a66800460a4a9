"""An exported model gives what `predict` gives, or nothing: random models, run in three databases and a spreadsheet."""

import contextlib
import csv
import datetime as dt
import math
import random
import warnings
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from engines import Query, first_cells, in_duckdb, in_libreoffice, in_postgresql, in_sqlite
from hypothesis import settings

import leastwise as lw

ROWS = 28
ZONES = ("UTC", "America/Los_Angeles", "Asia/Tokyo", "Asia/Kolkata")
ARROW = {
    "DOUBLE PRECISION": pa.float64(),
    "REAL": pa.float32(),
    "NUMERIC(12,3)": pa.decimal128(12, 3),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMPTZ": pa.timestamp("us", "America/New_York"),
    "TIME": pa.time64("us"),
    "TEXT": pa.string(),
}


class Way(NamedTuple):
    """Of storing a column."""

    type: str
    cell: Callable = lambda value: value
    awkward: tuple = ()
    shown: Callable | None = None  # the cell that a spreadsheet makes of the text


GAPS = ("", " ", "NA", "NaN", "null", "#N/A", "#DIV/0!")
EXTREMES = (math.nan, math.inf, -math.inf, 0.0, -1.0, 5.0, 1190.0, -1190.0)
NUMERALS = (
    *GAPS,
    "-",
    " 2.5 ",
    "5",
    "+5.0",
    "1e3",
    "0",
    "-1",
    "inf",
    "1e999",
    "1e-999",
    "$1,000",
    "12%",
    "3x",
    "1.2.3",
)
DAYS = (*GAPS, "2024-02-30", "2023-13-01", "25/12/2023", "20241015", " 2024-03-01 ", "2024-03-01 18:00", "soon")
TIMES = (*DAYS, "2024-03-01", "2024-03-01T09:00:00Z", "2024-03-01 09:00:00+05:30", "2024-03-01 25:00:00")
WORDS = (*GAPS, "a ", " a", "a\t", "a\xa0", "A", "new", "b c", "b  c", "1")


def serial(text):
    return dt.datetime.strptime(text, "%d/%m/%Y")


def duration(text):
    hours, minutes = text.split(":")
    return dt.timedelta(hours=int(hours), minutes=int(minutes))


def zoned(time):
    return time.replace(tzinfo=dt.UTC).astimezone(ZoneInfo("America/New_York"))


REALS = {
    "double": Way("DOUBLE PRECISION", awkward=(*EXTREMES, 1e300, -1e300, 1e-300, 1e100, -999.0)),
    "float32": Way("REAL", lambda x: float(np.float32(x)), EXTREMES),
    "decimal": Way("NUMERIC(12,3)", lambda x: Decimal(f"{x:.3f}"), (Decimal("0.000"), Decimal("5.000"))),
    "text": Way("TEXT", str, (*NUMERALS, "-999", "-999.0"), float),
    "left as text": Way("TEXT", "{:.3f}".format, NUMERALS),
}
WAYS = {
    "x": REALS
    | {
        "money": Way("TEXT", lambda x: f"${x * 1000:,.2f}", NUMERALS, lambda s: float(s[1:].replace(",", ""))),
        "percent": Way("TEXT", "{:.1f}%".format, NUMERALS, lambda s: float(Decimal(s[:-1]) / 100)),
        "comma": Way("TEXT", lambda x: f"{x:.2f}".replace(".", ","), NUMERALS, lambda s: float(s.replace(",", "."))),
        "duration": Way("TEXT", lambda x: f"{int(x)}:{int(x % 1 * 60):02}", (*GAPS, "90"), duration),
    },
    "r": REALS,
    "n": {
        "integer": Way("INTEGER", awkward=(0, 35, 30, -1, -999, 2**31 - 1, -(2**31))),
        "bigint": Way("BIGINT", awkward=(0, 35, 70, 10**15)),
        "double": Way("DOUBLE PRECISION", float, (*EXTREMES, 35.0, 35.5)),
        "text": Way("TEXT", str, (*NUMERALS, "35", "35.0", "-999"), int),
    },
    "d": {
        "date": Way("DATE", awkward=(dt.date(1969, 12, 31), dt.date(2024, 2, 29), dt.date(2025, 1, 1))),
        "midnight": Way("TIMESTAMP", lambda d: dt.datetime.combine(d, dt.time()), (dt.datetime(2024, 3, 1, 18),)),
        "iso": Way("TEXT", str, DAYS, dt.date.fromisoformat),
        "left as text": Way("TEXT", str, DAYS),
        "day first": Way("TEXT", "{:%d/%m/%Y}".format, DAYS, serial),
        "month": Way("TEXT", "{:%Y-%m}".format, (*DAYS, "2024-13")),
        "compact": Way("INTEGER", lambda d: int(f"{d:%Y%m%d}"), (20240230, 20241301, 45322, 0)),
        "compact text": Way("TEXT", "{:%Y%m%d}".format, DAYS, int),
    },
    "t": {
        "timestamp": Way("TIMESTAMP", awkward=(dt.datetime(2024, 3, 1), dt.datetime(1969, 12, 31, 23, 59, 59, 750000))),
        "zoned": Way("TIMESTAMPTZ", zoned, (zoned(dt.datetime(2024, 7, 1, 3, 30)),)),
        "iso": Way("TEXT", "{:%Y-%m-%d %H:%M:%S}".format, TIMES, dt.datetime.fromisoformat),
        "left as text": Way("TEXT", lambda t: t.isoformat(timespec="milliseconds"), TIMES),
        "utc": Way("TEXT", "{:%Y-%m-%dT%H:%M:%SZ}".format, TIMES),
        "offset": Way("TEXT", "{:%Y-%m-%d %H:%M:%S+05:30}".format, TIMES),
    },
    "g": {"text": Way("TEXT", awkward=WORDS)},
    "f": {
        "boolean": Way("BOOLEAN"),
        "text": Way("TEXT", lambda f: str(f).upper(), (*GAPS, "true", " False ", "maybe"), "TRUE".__eq__),
    },
}
VALUES = {
    "x": lambda pick, k: pick.randrange(100, 9900) / 1000,
    "r": lambda pick, k: (0.1, 2.5, 3.0)[k % 3],
    "n": lambda pick, k: pick.randrange(4, 16) * 5,
    "d": lambda pick, k: dt.date(2021, 12, 25) + dt.timedelta(pick.randrange(9) * 193),
    "t": lambda pick, k: dt.datetime(2024, 3, 8, 22) + dt.timedelta(seconds=pick.randrange(12) * 27111.25),
    "g": lambda pick, k: ("a", "b c", 'it\'s "海"', "'); DROP TABLE cells; --")[k % 4] if k else "rare",
    "f": lambda pick, k: k % 5 < 2,
}
TERMS = {
    "x": "x; poly(x, 3); log(x); log2(x); log1p(x); sqrt(x); exp(-x/9); I(1/x); I(x^1.5); abs(x - 5); asinh(x); sin(x);"
    "ns(x, df=3); bs(x, df=4); scale(x); offset(x/2); pmax(x - 3, 0); pmin(x, 5); cut(x, 3); I(x > 5); C(x >= 5);"
    "is.na(x); coalesce(x, 0); ifelse(is.na(x), 2, x); I(is.na(x) | x > 5); exp(-x)",
    "r": "C(r); C(r, missing=True); I(r == 0.1); I(r in (2.5, 3)); I(r <= 0.1)",
    "n": "n; I(n/100 <= 0.35); cut(n/10, [0, 3.5, 7, 9]); I(n^3); log(n*n); I(7/n); C(n); I(n*0.1 > 3); I(2^(n/50))",
    "d": "d; poly(d, 2); month(d); quarter(d); weekday(d); year(d); poly(year(d), 3); log(year(d)^3); C(d);"
    "I(d < '2025-01-01'); is.na(d)",
    "t": "t; hour(t); weekday(t); I(hour(t)/weekday(t)); C(hour(t)); C(t); I(t >= '2024-03-10')",
    "g": "g; C(g, missing=True); I(g == 'a'); I(g != 'a'); is.na(g); I(g in ('a', 'b c'))",
    "f": "f; I(not f); I(2*f); is.na(f)",
    "xn": "x:n; pmin(x, n/10); pmax(x, n/10, na.rm=TRUE); I(x > 5 | n > 35); I(x/n); I(!is.na(x + n))",
    "xg": "x*g; ifelse(g == 'a', x, 0); I(x > 5 and g != 'a')",
    "fg": "f*g",
    "nr": "n + r + I(2*n + r)",
}
OPTIONS = ({}, {}, {}, {}, {"fill": True}, {"pool": 2}, {"fill": True, "pool": 2}, {"missing": ["-999"]})


class Case(NamedTuple):
    title: str
    fit: lw.Fit
    ways: dict[str, Way]
    rows: list[tuple]  # the fitted ones come first
    path: Path | None
    codes: list[str] | None
    zone: str
    predictions: dict[int, float]  # by row, made when first needed, since refusals are slow


def held(ways, rows, path):
    """As a frame, or as a file if there is a path."""
    names = [*ways, "y"]
    rows = [(*row, math.sin(k * k)) for k, row in enumerate(rows)]
    if not path:
        types = [*(ARROW[way.type] for way in ways.values()), pa.float64()]
        return pa.table(list(map(pa.array, zip(*rows, strict=True), types)), names)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([names, *rows])
    return path


def predict_rows(case, rows):
    """NaN for a row that is refused. Fitted rows enclose the others, which might be taken for notes or a footer."""
    usual = case.rows[:4]
    try:
        return case.fit.predict(held(case.ways, [*usual, *rows, *usual], case.path), missing=case.codes)[4:-4].tolist()
    except lw.LeastwiseError:
        halves = (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if rows[1:] else ()
        return [value for half in halves for value in predict_rows(case, half)] or [math.nan]


def random_case(seed, folder):
    """Each term has its turn, alone or with another."""
    pick = random.Random(seed)
    every = [(names, term.strip()) for names, terms in TERMS.items() for term in terms.split(";")]
    chosen = [every[seed % len(every)], *pick.sample(every, pick.random() < 0.3)]
    styles = {name: pick.choice(list(WAYS[name])) for names, _ in chosen for name in names}
    ways = {name: WAYS[name][style] for name, style in styles.items()}
    path = folder / f"{seed}.csv" if all(way.type == "TEXT" for way in ways.values()) and pick.random() < 0.8 else None
    formula, options = "y ~ " + " + ".join(term for _, term in chosen), pick.choice(OPTIONS)
    fitted = [tuple(way.cell(VALUES[name](pick, k)) for name, way in ways.items()) for k in range(ROWS)]
    gappy = [(*row[:k], None, *row[k + 1 :]) for k in range(len(ways)) for row in fitted[1:4]]
    awkward = [
        (*row[:k], cell, *row[k + 1 :])
        for k, way in enumerate(ways.values())
        for cell in (None, *way.awkward)
        for row in [pick.choice(fitted)]
    ]
    try:
        fit = lw.fit(formula, held(ways, fitted + gappy, path), **options)
    except lw.LeastwiseError:
        return None
    zone = pick.choice(ZONES)
    title = f"seed {seed}: {formula} {options or ''} from a {'file' if path else 'frame'} of {styles} in {zone}"
    return Case(title, fit, ways, fitted + awkward, path, options.get("missing"), zone, {})


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    with warnings.catch_warnings(action="ignore"):
        drawn = [random_case(seed, folder) for seed in range(3 * settings().max_examples // 2)]
    assert drawn.count(None) < len(drawn) / 5
    return list(filter(None, drawn))


def query_for(case, dialect):
    types = {name: way.type for name, way in case.ways.items()}
    if dialect != "excel":
        return Query(case.fit.to_sql(dialect), types, case.rows, case.zone)
    opened = [
        tuple(way.shown(cell) if way.shown else cell for way, cell in zip(case.ways.values(), row, strict=True))
        for row in case.rows[:ROWS]
    ]
    return Query(case.fit.to_excel_formula(first_cells(types)), types, opened + case.rows[ROWS:])


def faults(case, found):
    if isinstance(found, str):
        return [f"stopped: {found[:200]!r}"]
    judged = [k for k, value in enumerate(found) if k < ROWS or not math.isnan(value)]  # any other may be NULL
    if new := [k for k in judged if k not in case.predictions]:
        case.predictions.update(zip(new, predict_rows(case, [case.rows[k] for k in new]), strict=True))
    return [
        f"{case.rows[k]} gives {found[k]}, not {case.predictions[k]}"
        for k in judged
        if found[k] != pytest.approx(case.predictions[k], rel=1e-9, abs=1e-9, nan_ok=True)
    ]


@pytest.mark.filterwarnings("ignore:No prediction")
@pytest.mark.parametrize(
    ("engine", "dialects"),
    [
        (in_sqlite, ["sqlite", None]),
        (in_duckdb, ["duckdb", None]),
        (in_postgresql, ["postgresql", None]),
        (in_libreoffice, ["excel"]),
    ],
    ids=["sqlite", "duckdb", "postgresql", "libreoffice"],
)
def test_an_export_gives_what_predict_does_or_nothing(cases, engine, dialects):
    exported = []
    for case in cases:
        queries = {}
        for dialect in dialects:
            with contextlib.suppress(lw.LeastwiseError):
                query = query_for(case, dialect)
                queries.setdefault(query.expression, (case, dialect, query))
        exported += queries.values()
    assert len({case.title for case, _, _ in exported}) > 0.75 * len(cases)
    answers = engine([query for _, _, query in exported])
    failures = [
        f"{case.title}, as {dialect}: {len(wrong)} faults: {'; '.join(wrong[:3])}"
        for (case, dialect, _), found in zip(exported, answers, strict=True)
        if (wrong := faults(case, found))
    ]
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


def test_integers_beyond_doubles_keep_their_digits():
    stamps = [1_700_000_000_000_000_000 + 7 * k for k in range(20)]
    data = pd.DataFrame({"ns": stamps, 'a "b"': np.cos(np.arange(20)), "y": np.sin(np.arange(20))})
    fit = lw.fit('y ~ ns * `a "b"` + C(ns - 1700000000000000000 > 70)', data)
    rows = list(zip(stamps, data['a "b"'], strict=True))
    for engine in (in_sqlite, in_duckdb):
        (found,) = engine([Query(fit.to_sql(), {"ns": "BIGINT", 'a "b"': "DOUBLE PRECISION"}, rows)])
        np.testing.assert_allclose(found, fit.predict(data), rtol=0, atol=1e-11)


def test_a_wide_model_is_not_too_deep_for_sqlite():
    X = np.random.default_rng(0).normal(size=(1200, 1100))
    fit, types = lw.fit_xy(X, X[:, 0] ** 2), {f"x{k + 1}": "DOUBLE PRECISION" for k in range(1100)}
    (found,) = in_sqlite([Query(fit.to_sql(), types, X[:5].tolist())])
    np.testing.assert_allclose(found, fit.predict(X[:5]))


@pytest.mark.parametrize(("formula", "words"), [("y ~ lag(x)", "needs other rows"), ("y ~ x | g", "Absorbed")])
def test_what_cannot_be_expressed_is_refused(formula, words):
    data = {"x": np.cos(np.arange(20)), "g": ["a", "b"] * 10, "y": np.sin(np.arange(20))}
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, data).to_sql()


def test_an_excel_formula_quotes_its_names_and_levels(run, tmp_path):
    fit = lw.fit("y ~ `a [#]` + g", {"y": [1, 3, 2, 4], "a [#]": [0, 1, 0, 1], "g": ['"', '"', "=1", "=1"]})
    formula = fit.to_excel_formula({"a [#]": "A2", "g": "$B2"})
    assert ',"""")' in formula and ',"=1")' in formula
    fit.save(tmp_path / "model.json")
    in_a_table = formula.replace("A2", "[@[a '['#']]]").replace("$B2", "[@[g]]")
    assert run("show", tmp_path / "model.json", "--excel").stdout.strip() == in_a_table
    assert run("show", tmp_path / "model.json", "--sql").stdout.strip() == fit.to_sql()
    with pytest.raises(lw.LeastwiseError, match="needs a cell"):
        fit.to_excel_formula({"a [#]": "A2", "g": "cmd|' /C calc'!A0"})
