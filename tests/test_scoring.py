"""Each row that comes in to be predicted goes out, with its cells as they were."""

import csv
import datetime as dt
import io
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pytest

import leastwise as lw

FIT = lw.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]})


def rows_of(path, **dialect):
    return list(csv.reader(io.StringIO(path.read_bytes().decode(), newline=""), **dialect))


def test_typed_cells_keep_their_types(tmp_path):
    frame = pl.DataFrame(
        {
            "x": [1, 2],
            "code": ["12E345", "17"],
            "digits": ["12", "13"],
            "price": [Decimal("1.10"), Decimal("12345678901234567890.12")],
            "when": pl.Series([dt.datetime(2024, 1, 1), None]).dt.replace_time_zone("Asia/Tokyo"),
            "grade": pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])),
            "tags": [[1], []],
        }
    )
    frame.write_parquet(tmp_path / "in.parquet")
    for data in (frame, tmp_path / "in.parquet"):
        FIT.write_predictions(data, tmp_path / "out.parquet")
        out = pl.read_parquet(tmp_path / "out.parquet")
        assert (out.drop("prediction").schema, out.drop("prediction").rows()) == (frame.schema, frame.rows())
    FIT.write_predictions(frame.drop("tags"), tmp_path / "out.csv")
    assert rows_of(tmp_path / "out.csv")[1][:5] == ["1", "12E345", "12", "1.10", "2024-01-01T00:00:00.000000+0900"]


def test_pandas_keeps_its_index_and_its_zone(tmp_path):
    when = pd.date_range("2024-01-01", periods=2, tz="America/New_York")
    frame = pd.DataFrame({"x": [1, 2], "when": when, "price": [Decimal("1.10")] * 2}, pd.Index(["a", "b"], name="id"))
    FIT.write_predictions(frame, tmp_path / "out.parquet")
    out = pl.read_parquet(tmp_path / "out.parquet")
    assert out.rows() == [("a", 1, when[0], Decimal("1.10"), 3), ("b", 2, when[1], Decimal("1.10"), 5)]
    assert out["when"].dtype.time_zone == "America/New_York"


def test_text_is_copied(write, tmp_path):
    path = write('x,note,code\r\n1.50,"two\r\nlines",12E345\r\n2, padded ,00501\r\nNA,"say ""hi""",NA\r\n')
    FIT.write_predictions(path, tmp_path / "out.csv")
    assert [row[:-1] for row in rows_of(tmp_path / "out.csv")] == rows_of(path)
    FIT.write_predictions(path, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["code"].to_list() == ["12E345", "00501", "NA"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_workbooks_codes_stay_text(tmp_path, suffix):
    book = openpyxl.Workbook()
    for row in (["x", "zip", "count"], [1, "00501", 7], [2.5, "10001", 8]):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    FIT.write_predictions(tmp_path / "in.xlsx", out := tmp_path / f"out.{suffix}")
    rows = rows_of(out)[1:] if suffix == "csv" else pl.read_parquet(out).cast(pl.String).rows()
    assert [list(row[1:3]) for row in rows] == [["00501", "7"], ["10001", "8"]]


def test_a_brand_called_total_gets_a_prediction_and_a_total_does_not(write):
    assert FIT.predict(write("brand,x\nEsso,1\nShell,2\nTotal,40\n")).tolist() == [3, 5, 81]
    assert FIT.predict(write("brand,x\nEsso,1\nShell,2\nTotal,3\n")).tolist() == [3, 5, 7]
    predictions = FIT.predict(write("brand,x\nEsso,11.5\nShell,27\nBP,14\nTotal,52.5\n"))
    assert pd.isna(predictions).tolist() == [False, False, False, True]


@pytest.mark.parametrize("text", ["x;y\n0,125;1\n1,250;2,5\n", 'x,y\n"0,125",1\n"1,250","2,5"\n'])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_predictions_of_a_decimal_comma_file_read_back(write, tmp_path, text, suffix):
    FIT.write_predictions(write(text), out := tmp_path / f"out.{suffix}")
    assert lw.fit("prediction ~ x", out).coef.tolist() == [1, 2]
