"""A folder's rows are all read, once, or the fit is refused."""

import gzip
import os

import polars as pl
import pytest

import leastwise as lw


@pytest.fixture
def folder(write):
    write("x,y\n1,3\n2,5\n", "sales/a.csv")
    return write("x,y\n4,9\n", "sales/b.csv").parent


def rows(data):
    return lw.fit("y ~ x", data).n


def test_parts_that_are_links_or_have_no_extension(folder, write):
    write("x,y\n5,11\n", "sales/part-00000")
    write(gzip.compress(b"x,y\n6,13\n"), "sales/000000_0")
    (folder / "linked").symlink_to(write("x,y\n7,15\n", "elsewhere/c.csv").parent)
    (folder / "d.csv").symlink_to(write("x,y\n8,17\n", "d.csv"))
    (folder / "loop").symlink_to(folder)
    assert rows(folder) == 7


def test_a_glob_reads_the_folders_that_it_matches(folder, write):
    write("x,y\n5,11\n", "sales-late.csv")
    assert rows(f"{folder}*") == 4


def test_a_part_that_cannot_be_read_is_refused(folder, monkeypatch):
    (folder / "c.csv").symlink_to(folder / "gone.csv")
    with pytest.raises(lw.LeastwiseError, match=r"c\.csv cannot be read"):
        rows(folder)
    (folder / "c.csv").unlink()
    (folder / "locked").mkdir()
    listdir = os.listdir  # the superuser may read any folder, so the refusal is simulated
    monkeypatch.setattr(os, "listdir", lambda path: listdir(f"{path}/x" if path.endswith("locked") else path))
    with pytest.raises(lw.LeastwiseError, match="locked cannot be read"):
        rows(folder)


@pytest.mark.parametrize("pattern", ["", "/*", "/**/*"])
def test_bookkeeping_and_empty_parts_are_passed_over(folder, write, pattern):
    write("x,y\n1,3\n", "sales/_temporary/0/a.csv")
    for name, content in {"_SUCCESS": "", "0.csv": "", "00.csv": "x,y\n", "000.csv": "\n"}.items():
        write(content, f"sales/{name}")
    write(gzip.compress(b""), "sales/c.csv.gz")
    pl.DataFrame(schema={"x": pl.Null, "y": pl.String}).write_parquet(folder / "d.parquet")
    assert rows(f"{folder}{pattern}") == lw.fit("y ~ .", f"{folder}{pattern}").n == 3


def test_a_delta_table_is_refused(folder, write):
    write("{}", "sales/_delta_log/0.json")
    for data in (folder, f"{folder}/*.csv"):
        with pytest.raises(lw.LeastwiseError, match="Delta"):
            rows(data)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_earlier_predictions_are_not_fitted(folder, name):
    lw.fit("y ~ x", folder).write_predictions(folder, folder / name)
    with pytest.raises(lw.LeastwiseError, match=f"{name} .*earlier output"):
        rows(folder)


def test_folders_named_key_and_value_are_columns(write, tmp_path):
    write("y\n1\n3\n", "t/year=2023/town=Ayr/a.csv")
    write("y\n12\n", "t/year=2024/town=Ayr/a.csv")
    write("y\n17\n", "t/year=2024/town=St%20Ives/a.csv")
    write("y\n99\n", "t/year=2024/town=__HIVE_DEFAULT_PARTITION__/a.csv")
    fit = lw.fit("y ~ .", tmp_path / "t")
    assert (fit.names[1:], fit.coef[1:].tolist(), fit.n_skipped) == (["year", "town[St Ives]"], [10, 5], 1)
    fit.write_predictions(tmp_path / "t", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv").row(0) == (1, 2023, "Ayr", 2)


def test_parts_share_one_spelling(write, tmp_path):
    write("x,y\n1,$1\n2,$2\n", "t/1.csv")
    write("x,y\n3,¥300\n", "t/2.csv")
    with pytest.raises(lw.LeastwiseError, match=r"'¥300' on line 2 of .*2\.csv"):
        rows(tmp_path / "t")
