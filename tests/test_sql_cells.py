"""SQL reads a cell as `predict` does, or gives NULL, or is refused."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from engines import DATABASES, Query, answer

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore:No prediction")

K = np.arange(24)
Y = np.random.default_rng(0).normal(size=24)
TIMES = pd.Series(pd.Timestamp("2023-12-25 01:30") + pd.to_timedelta(K * 16 * 86_400 + K % 3 * 39_600.25, "s"))
PARIS = TIMES.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")


def run(database, expression, cells, sql_type="TEXT", zone="America/Los_Angeles", name="x"):
    rows = [(None if cell is None else str(cell),) for cell in cells]
    return answer(database, Query(expression, {name: sql_type}, rows, zone))


@pytest.fixture(params=DATABASES)
def database(request):
    return request.param


def csv(cells):
    return io.BytesIO(pd.DataFrame({"x": list(cells), "y": np.resize(Y, len(cells))}).to_csv(index=False).encode())


def frame(cells):
    return pd.DataFrame({"x": cells, "y": Y})


def check(database, fit, cells, expected, dialects=None, **how):
    assert np.isfinite(expected).any()
    for dialect in dialects or (None, database):
        np.testing.assert_allclose(run(database, fit.to_sql(dialect), cells, **how), expected, rtol=0, atol=1e-9)


def test_text_that_is_no_plain_number_is_null(database):
    fit = lw.fit("y ~ x", csv(K))
    good = ["3", " 2.50 ", "-1.5e-3", "+4", ".5", "5.", "1E2"]
    bad = ["", " ", "NA", "$1,000", "1,000", "1 000", "12-15", "5-", "1.2.3", "-", ".", "1:30", "NaN", "inf", None]
    bad += ["1e999"]
    check(database, fit, good + bad, [*fit.predict({"x": list(map(float, good))}), *[np.nan] * len(bad)])


@pytest.mark.parametrize("term", ["x", "I(x > 5)", "pmin(x, 5)", "cut(x, 3)"])
def test_nan_and_infinities_are_null(database, term):
    fit, bad = lw.fit(f"y ~ {term}", frame(K)), ["NaN", "Infinity", "-Infinity", *["", "NA"] * (database == "sqlite")]
    check(database, fit, [7, *bad], [*fit.predict({"x": [7]}), *[np.nan] * len(bad)], sql_type="DOUBLE PRECISION")


@pytest.mark.parametrize(
    ("term", "cells", "options"),
    [
        ("x", K, {}),
        ("is.na(x)", [None, *K[1:]], {}),
        ("I(x == 'a')", ["a", "b"] * 12, {}),
        ("x", ["a", "b"] * 11 + ["c", "d"], {"pool": 2}),
    ],
)
def test_a_misnamed_column_in_sqlite_is_null_or_an_error(term, cells, options):
    fit = lw.fit(f"y ~ {term}", csv(cells), **options)
    assert np.isnan(run("sqlite", fit.to_sql(), cells, name="other")).all()
    with pytest.raises(AssertionError, match="no such column"):
        run("sqlite", fit.to_sql("sqlite"), cells, name="other")


@pytest.mark.parametrize(
    ("term", "cells", "more", "options"),
    [
        ("I(x == 'a')", ["a", "b"] * 12, ["a ", "a\u00a0", "NA", "", "c"], {}),
        ("x", ["NA", *K[1:]], ["", "n/a", "-", "NaN"], {"fill": True}),
        ("x", ["a", "b", "NA"] * 8, ["", "NULL", "c"], {"fill": True}),
        ("x", [-999, *K[1:]], ["-999.0"], {"missing": -999}),
        ("x", [-999, *K[1:]], ["-999.0", "NA"], {"missing": -999, "fill": True}),
        ("C(x)", [2.5, 7] * 11 + [1, 3], ["2.50", "7.00", "007", "25e-1", "word", "NA"], {"pool": 2}),
        ("C(x)", ["3.1", "3.10", "4"] * 8, ["4.0"], {}),
        ("x", [f"{k}:30" for k in K], ["36:05:10.5", ""], {}),
        ("x + month(x)", [f"{2020 + k // 3}-{k % 3 + 1:02}" for k in K], ["NA"], {}),
        ("x + quarter(x)", TIMES.dt.strftime("%Y%m%d"), ["20240229", ""], {}),
        ("x + year(x)", TIMES.dt.strftime("%Y%m"), [""], {}),
        ("x", TIMES.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), ["2024-01-01T09:00-03:30", "2024-01-01 09:00:01.5+0100"], {}),
        ("x", [*TIMES[1:].dt.strftime("%Y-%m-%d"), "NA"], ["NaT"], {"fill": True}),
    ],
)
def test_a_files_text_is_read_as_predict_reads_it(database, term, cells, more, options, tmp_path):
    lw.fit(f"y ~ {term}", csv(cells), **options).save(tmp_path / "model.json")
    fit, cells = lw.load(tmp_path / "model.json"), [*cells, *more]
    check(database, fit, cells, fit.predict(csv(cells), missing=options.get("missing")))


@pytest.mark.parametrize(
    ("term", "cells", "sql_type"),
    [
        ("x + weekday(x)", TIMES.dt.date, "DATE"),
        ("x + hour(x)", TIMES, "TIMESTAMP"),
        ("x", PARIS, "TIMESTAMPTZ"),
        ("x + quarter(x)", TIMES.dt.strftime("%Y%m%d").astype(int), "INTEGER"),
        ("x", TIMES.dt.time, "TIME"),
        ("C(x)", K % 3 * 1.25, "NUMERIC(6, 3)"),
        ("C(x)", K % 3 * 10, "NUMERIC(6, 3)"),
        ("C(x)", (K % 3 / 10).astype("float32"), "REAL"),
        ("C(x)", pd.Timestamp("2024-01-10") + pd.to_timedelta(K % 3 * 10, "D"), "TIMESTAMP"),
    ],
)
def test_a_typed_column_is_read_whatever_the_connections_zone(database, term, cells, sql_type):
    fit = lw.fit(f"y ~ {term}", frame(cells))
    check(database, fit, cells, fit.predict(frame(cells)), sql_type=sql_type)


@pytest.mark.parametrize(
    ("cells", "sql_type"),
    [
        (PARIS, "TIMESTAMPTZ"),
        (PARIS.dt.tz_convert("UTC"), "TIMESTAMPTZ"),
        (PARIS.astype(str), "TEXT"),
        (PARIS.dt.tz_convert("Asia/Kolkata").astype(str), "TIMESTAMPTZ"),
    ],
)
def test_seasons_follow_the_columns_own_clock(database, cells, sql_type):
    fit = lw.fit("y ~ hour(x) + weekday(x) + year(x)", frame(cells))
    with pytest.raises(lw.LeastwiseError, match="name the database"):
        fit.to_sql()
    if database == "sqlite" and cells is PARIS:
        with pytest.raises(lw.LeastwiseError, match="SQLite has no zones"):
            fit.to_sql(database)
    else:
        check(database, fit, cells, fit.predict(frame(cells)), [database], sql_type=sql_type, zone="Asia/Tokyo")


def test_a_cell_that_is_not_read_is_no_gap(database):
    fit = lw.fit("y ~ coalesce(x, 0)", csv(K))
    check(database, fit, ["NA", "$1,000", "inf"], [*fit.predict({"x": [0]}), np.nan, np.nan])


def test_a_tab_beside_a_level_is_trimmed_or_null(database):
    fit, cells = lw.fit("y ~ I(x == 'a')", csv(["a", "b"] * 12)), ["a\t", "\ta", "-"]
    expected = fit.predict({"x": cells})
    check(database, fit, cells, expected, [database])
    check(database, fit, cells, [np.nan, np.nan, expected[2]], [None])
    assert "\t" not in fit.to_sql()  # a terminal could not show it


def test_text_that_is_no_date_is_null(database):
    fit = lw.fit("y ~ x + year(x)", csv(TIMES.dt.date))
    bad = ["25/12/2023", "20241015", "2023-02-29", "2024-04-31", "0000-00-00", "2024-01-01 9:00", "now", "NA", ""]
    check(database, fit, ["2024-02-29", *bad], [*fit.predict({"x": ["2024-02-29"]}), *[np.nan] * len(bad)])


@pytest.mark.parametrize(
    ("term", "cells", "words"),
    [
        ("x", [f"${k},000" for k in K + 1], "a currency sign"),
        ("x", [f"{k}%" for k in K], "a per cent sign"),
        ("x", [f"{k},5" for k in K], "a decimal comma"),
        ("x", [f"{k}.5{'KM'[k % 2]}" for k in K], "multipliers"),
        ("x", pd.to_timedelta(K, "h"), "durations"),
        ("year(x)", TIMES.dt.strftime("%d/%m/%Y"), "%d/%m/%Y"),
        ("C(x)", PARIS[K % 2].array, "times with a zone"),
    ],
)
def test_other_spellings_are_refused_with_the_remedy(term, cells, words):
    with pytest.raises(lw.LeastwiseError, match=f"'x' held .*{words}.* fit again"):
        lw.fit(f"y ~ {term}", frame(cells)).to_sql()


def test_a_released_model_has_no_record_of_storage_and_still_exports():
    fit = lw.load(min((Path(__file__).parent / "saved").glob("version-1*.json")))
    assert not any(variable.storage for variable in fit.estimate.design.variables.values())
    assert "CASE WHEN" in fit.to_sql()


def test_a_word_among_truths_is_no_new_level(database):
    fit = lw.fit("y ~ x", csv(["TRUE", "FALSE"] * 12), pool=2)
    check(database, fit, ["true", "maybe"], [*fit.predict({"x": [True]}), np.nan])


def test_a_filled_time_has_the_hour_that_predict_gives_it(database):
    cells = [*TIMES[:-1].dt.strftime("%Y-%m-%d %H:%M:%S+05:30"), None]
    fit = lw.fit("y ~ I(hour(x) + 1)", csv(cells), fill=True)
    check(database, fit, cells, fit.predict(csv(cells)), [database])
