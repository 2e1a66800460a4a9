"""One table gives one fit and one set of predictions, whatever holds it and however it is cut up."""

import datetime as dt
import sqlite3
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import dask.array as da
import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw

START = dt.datetime(2023, 10, 20)
NEW_YORK = ZoneInfo("America/New_York")
COLUMNS = {
    "whole": lambda k, row: k * 7 - 50,
    "real": lambda k, row: k / 8 + 0.1,
    "word": lambda k, row: ["oak", "Total", "1Story"][k % 3],
    "truth": lambda k, row: k % 2 == 0,
    "date": lambda k, row: START.date() + dt.timedelta(k),
    "compact date": lambda k, row: int(f"{START + dt.timedelta(k):%Y%m%d}"),
    "midnight": lambda k, row: START + dt.timedelta(k),
    "midnights until the last row": lambda k, row: START + dt.timedelta(k, hours=6 * (row == 19)),
    "local midnight": lambda k, row: (START + dt.timedelta(k)).replace(tzinfo=NEW_YORK),
    "duration": lambda k, row: dt.timedelta(hours=k, minutes=30),
}


def saved_as_workbook(table, path):
    book = openpyxl.Workbook()
    book.active.append(list(table))
    for row in zip(*table.values(), strict=True):
        book.active.append([cell.isoformat() if getattr(cell, "tzinfo", None) else cell for cell in row])
    book.save(path)
    return path


def containers(table, size, folder):
    frame, arrow = pd.DataFrame(table).convert_dtypes(), pa.table(table)
    frame.to_csv(folder / "t.csv", index=False)
    pq.write_table(arrow, folder / "t.parquet", row_group_size=size)
    (folder / "parts").mkdir()
    for start in range(0, len(frame), size):
        frame[start : start + size].to_csv(folder / "parts" / f"{start}.csv", index=False)
    return {
        "CSV": lambda: folder / "t.csv",
        "CSV parts": lambda: folder / "parts",
        "workbook": lambda: saved_as_workbook(table, folder / "t.xlsx"),
        "Parquet": lambda: folder / "t.parquet",
        "pandas": lambda: frame,
        "polars": lambda: pl.from_arrow(arrow),
        "Arrow": lambda: arrow,
        "Arrow stream": lambda: arrow.to_reader(size),
        "Dask": lambda: dd.from_pandas(arrow.to_pandas(date_as_object=False), chunksize=size),
        "batches": lambda: (frame[start : start + size] for start in range(0, len(frame), size)),
    }


@pytest.mark.parametrize("kind", COLUMNS)
@settings(max_examples=max(settings().max_examples // 60, 1))
@given(
    seed=st.integers(0, 99), size=st.sampled_from([7, 3, 20]), gaps=st.sets(st.integers(0, 18), min_size=2, max_size=4)
)
def test_any_container_gives_one_fit_and_one_prediction(tmp_path_factory, kind, seed, size, gaps):
    random = np.random.default_rng(seed)
    x = [None if row in gaps else COLUMNS[kind](k, row) for row, k in enumerate(random.permutation(30)[:20].tolist())]
    table = {"y": random.normal(size=20).round(3).tolist(), "x": x}
    expected = lw.fit("y ~ x", table)
    predictions = expected.predict(table)
    for name, data in containers(table, size, tmp_path_factory.mktemp("table")).items():
        fit = lw.fit("y ~ x", data())
        assert (fit.names, fit.n_skipped) == (expected.names, len(gaps)), name
        np.testing.assert_allclose(fit.coef, expected.coef, rtol=4e-15, err_msg=name)
        np.testing.assert_equal(expected.predict(data()), predictions, err_msg=name)
    for row in (0, 19):
        np.testing.assert_equal(expected.predict(pd.DataFrame(table)[row : row + 1]), predictions[row : row + 1])


@pytest.mark.parametrize("errors", ["classical", "hc1"])
def test_midnights_count_days_until_any_row_has_a_time(errors):
    days = [{"y": [k, k + 1], "t": [START + dt.timedelta(k), START + dt.timedelta(k + 1)]} for k in (0, 2)]
    assert lw.fit("y ~ t", iter(days), errors=errors).coef[1] == 1
    noon = {"y": [4.5], "t": [START + dt.timedelta(4.5)]}
    assert lw.fit("y ~ t", iter([*days, noon]), errors=errors).coef[1] == 1 / 86_400


@pytest.mark.parametrize("levels", [["low", "mid", "high"], [30, 10, 20]])
@pytest.mark.parametrize("ordered", [True, False])
def test_a_category_stays_one_through_arrow_and_parquet(tmp_path, levels, ordered):
    frame = pd.DataFrame({"y": [1, 2, 4, 8], "g": pd.Categorical.from_codes([2, 0, 1, 0], levels, ordered)})
    frame.to_parquet(tmp_path / "t.parquet")
    expected = [f"g[{level}]" for level in levels[1:]]
    assert lw.fit("y ~ g", frame).names[1:] == lw.fit("y ~ g", pa.table(frame)).names[1:] == expected
    # The file itself does not record the order of levels that are numbers.
    assert lw.fit("y ~ g", tmp_path / "t.parquet").names[1:] == (expected if "low" in levels else ["g[20]", "g[30]"])


def test_an_instant_is_one_cluster_in_any_unit():
    times = pl.Series([START + dt.timedelta(hours=k % 3) for k in range(9)])
    parts = [pl.DataFrame({"y": np.arange(9) ** 2, "t": times.dt.cast_time_unit(unit)}) for unit in ("ms", "us")]
    one_unit = lw.fit("y ~ 1", [parts[0]] * 2, cluster="t")
    assert lw.fit("y ~ 1", parts, cluster="t").stderr.tolist() == one_unit.stderr.tolist()


BIG = [2**60 + k for k in range(4)]


@pytest.mark.parametrize(
    "x",
    [
        pl.Series([*(2**70 + k for k in range(4)), None], dtype=pl.Int128),
        pl.Series([*(Decimal(big) + Decimal("0.25") for big in BIG), None]),
        [*map(Decimal, BIG), None],
        pd.array([*BIG, None], "Int64"),
        pa.array([*BIG, None]),
        np.array([*(200_000 * 86_400 + k for k in range(4)), "NaT"], "m8[s]"),
    ],
)
def test_wide_numbers_are_not_rounded(x):
    assert lw.fit("y ~ x", {"y": [0, 1, 2, 3, 9], "x": x}).coef[1] == 1


def test_wide_numbers_are_not_rounded_in_a_matrix():
    X = pd.DataFrame({"a": pd.array([*BIG, None], "Int64"), "b": [0.5, 0.25, 4.0, 1.0, 1.0]})
    y = pd.Series([0.0, 1, 2, 3, 9])
    assert lw.fit_xy(X, y).coef[1:].tolist() == [1, 0]
    mixed = dd.from_pandas(X[:4].astype({"a": "int64"}).assign(y=y), 2)
    assert lw.fit_xy(mixed[["a", "b"]], mixed.y).coef[1:].tolist() == [1, 0]
    for column in (pl.Series(list(map(Decimal, BIG))), pl.Series(BIG, dtype=pl.Int128), [big << 9 | 1 for big in BIG]):
        fit = lw.fit_xy(column, steps := [float(big - column[0]) for big in column])
        assert (fit.coef[1], fit.predict(column).tolist()) == (1, pytest.approx(steps, abs=1e-30))
    many = pl.Series([None, *range(2**60, 2**60 + 20_000)])
    assert lw.fit_xy(np.arange(20_001), many).coef[1] == 1


def test_spark_times_reach_the_year_9999(tmp_path):
    times = [dt.datetime(9999, 12, day) for day in (1, 2, 4)]
    pq.write_table(
        pa.table({"y": [1, 2, 4], "t": times}),
        tmp_path / "t.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert lw.fit("y ~ t", tmp_path / "t.parquet").coef[1] == 1


@pytest.mark.parametrize("index", [[2020, 2021, 2023], range(2020, 2023)])
def test_an_index_is_a_column_only_by_name(tmp_path, index):
    frame = pd.DataFrame({"y": [2 * year for year in index], "x": [1, 5, 2]}, index)
    for table in (frame, frame.rename_axis("year")):
        table.to_parquet(tmp_path / "t.parquet")
        for data in (table, pa.table(table), tmp_path / "t.parquet", dd.from_pandas(table, 2)):
            assert lw.fit("y ~ .", data).names == ["Intercept", "x"]
            if table.index.name:
                assert lw.fit("y ~ year", data).coef.tolist() == [0, 2]


def test_integer_names_are_names(tmp_path):
    X = pd.DataFrame({0: [1, 2, 4, 3], 1: [0, 1, 0, 5]})
    fit = lw.fit_xy(X, X[0] + 10 * X[1])
    assert fit.predict(X[[1, 0]]).tolist() == fit.predict(X.to_numpy()).tolist() == [1, 12, 4, 53]
    years = X.set_axis([2020, 2019], axis=1)
    fit = lw.fit_xy(years, X[0] + 10 * X[1])
    fit.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").predict(years[[2019, 2020]]).tolist() == [1, 12, 4, 53]


def test_rows_with_other_labels_are_refused():
    x = pd.Series([1.0, 2, 4, 7])
    with pytest.raises(lw.LeastwiseError, match="same row labels"):
        lw.fit("y ~ x", {"x": x, "y": x[::-1]})
    with pytest.raises(lw.LeastwiseError, match="same row labels"):
        lw.fit_xy(dd.from_pandas(x.to_frame("x"), 1), dd.from_pandas(x[::-1], 1, sort=False))
    assert lw.fit_xy(da.from_array(x.to_numpy()[:, None], 2), da.from_array(x.to_numpy(), 2)).coef[1] == 1


def test_other_libraries_errors_do_not_escape(tmp_path):
    table = pa.table({"y": [1, 2, 4], "x": [1, 2, 4], "gap": [pa.MonthDayNano([1, 2, 3])] * 3})
    assert lw.fit("y ~ x", table).n == lw.fit("y ~ x", table.to_reader(), errors="hc0").n == 3
    spans = pd.DataFrame({"y": [1, 2, 4], "x": [1, 2, 4], "gap": pd.interval_range(0, 3)})
    spans.to_parquet(tmp_path / "spans.parquet")
    assert lw.fit("y ~ x", spans).n == lw.fit("y ~ x", tmp_path / "spans.parquet").n == 3
    twins = table.select([0, 1, 1])
    pq.write_table(twins, tmp_path / "twins.parquet")

    def failing():
        yield from table.to_batches()
        raise OSError("the connection was lost")

    for formula, data, message in [
        ("y ~ gap", table, "'gap'"),
        ("y ~ x", twins, "more than one column 'x'"),
        ("y ~ x", twins.to_reader(), "more than one column 'x'"),
        ("y ~ x", tmp_path / "twins.parquet", "twins.parquet"),
        ("y ~ x", pa.RecordBatchReader.from_batches(table.schema, failing()), "connection was lost"),
    ]:
        with pytest.raises(lw.LeastwiseError, match=message):
            lw.fit(formula, data)


def test_a_cursor():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (y, x, day)")
    rows = [(2 * k + 1, k if k % 2 else float(k), f"2024-01-{k * k % 27 + 1:02}") for k in range(9)]
    database.executemany("insert into t values (?, ?, ?)", [(5, None, None), *rows])
    fit = lw.fit("y ~ .", database.execute("select * from t"), errors="hc0")
    assert (fit.coef.tolist(), fit.n_skipped) == ([1, 2, 0], 1)
    assert fit.predict(database.execute("select day, x from t where x = 3")).tolist() == [7]
    with pytest.raises(lw.LeastwiseError, match="SELECT"):
        lw.fit("y ~ x", database.cursor())
    with pytest.raises(lw.LeastwiseError, match="no rows"):
        lw.fit("y ~ x", database.execute("select * from t where 0"))
    database.close()


@pytest.mark.parametrize("format", ["dta", "sav", "xport"])
def test_the_files_of_statistical_packages(tmp_path, format):
    import pyreadstat

    days = [dt.date(2024, 1, day) for day in (1, 2, 4, 8, 9)]
    frame = pd.DataFrame({"y": [1, 12, 4, 18, None], "g": [1, 2, 1, 2, 1], "day": days})
    labels = {} if format == "xport" else {"variable_value_labels": {"g": {1: "low", 2: "high"}}}
    getattr(pyreadstat, f"write_{format}")(frame, path := str(tmp_path / f"t.{format}"), **labels)
    fit = lw.fit("y ~ g + day", path)
    assert (fit.names[1], fit.coef[1:].tolist(), fit.n_skipped) == ("g[high]" if labels else "g", [10, 1], 1)


@pytest.mark.parametrize(
    ("write_as", "name"),
    [("write_ipc", "Arrow"), ("write_json", "JSON"), ("write_ndjson", "JSON"), ("write_avro", "Avro")],
)
def test_a_format_that_is_not_read_is_named(tmp_path, write_as, name):
    getattr(pl.DataFrame({"y": [1, 2], "x": [1, 2]}), write_as)(tmp_path / "t")
    with pytest.raises(lw.LeastwiseError, match=name) as refusal:
        lw.fit("y ~ x", tmp_path / "t")
    assert "--encoding" not in str(refusal.value)


def test_a_model_in_format_1_takes_local_midnights_for_days():
    fit = lw.load(Path(__file__).parent / "saved" / "local-midnights-in-version-1.json")
    days = pd.to_datetime(["2024-01-01", "2024-01-04"]).tz_localize(NEW_YORK)
    assert fit.predict({"day": days}).tolist() == [1, 4]
