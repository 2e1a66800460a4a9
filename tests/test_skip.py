"""--skip leaves out the lines that it names, whatever they hold, and a refused line comes with the --skip to give."""

import gzip
import io
import re

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw

X = list(range(1, 41))
Y = [3 * x + x * x % 7 for x in X]
LINES = ["x,y", *(f"{x},{y}" for x, y in zip(X, Y, strict=True))]
JUNK = [b'"open', b"1,2,3,4", b"x,y", b"\0" * 70, b"\xff\xfe!", b"", b"7,1000", b"# no", b'{"a": 1}']


def check(fit):
    assert fit.n == len(X)
    np.testing.assert_allclose(fit.coef, np.polyfit(X, Y, 1)[::-1], rtol=1e-11)


def with_lines(added, lines=LINES):
    lines = list(lines)
    for number, line in sorted(added.items()):
        lines.insert(number - 1, line)
    return lines


@given(
    st.dictionaries(st.integers(2, 42), st.sampled_from(JUNK), min_size=1),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.integers(1, 50),
)
def test_skipped_lines_may_hold_anything(junk, end, step):
    text = end.join(with_lines(junk, [line.encode() for line in LINES])) + end
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leastwise.data.text.decoding._STEP_BYTES", step)
        fit = lw.fit("y ~ x", io.BytesIO(text), skip=list(junk))
    check(fit)
    assert any(re.match(f"Left out {len(junk)} lines? of the {41 + len(junk)} in ", note) for note in fit.notes)


@pytest.mark.parametrize("encode", [str.encode, lambda t: t.encode("utf-16"), lambda t: gzip.compress(t.encode())])
def test_a_table_is_chosen_among_others(write, small_batches, encode):
    path = write(encode("\n".join(['{"a": 1}', "x,y", *["5,5"] * 298, *LINES, "", "x,y,z", *["1,2,3"] * 500])))
    check(fit := lw.fit("y ~ x", path, skip="1-300,342-"))
    assert f"Left out 802 lines of the 843 in {path}, by --skip 1-300,342-." in fit.notes


def test_messages_keep_the_numbers_of_the_file(write, small_batches):
    path = write("\n".join(with_lines({2: "a", 3: "b", 20: "c", 36: "7,oops"})))
    with pytest.raises(lw.LeastwiseError, match="line 36 of"):
        lw.fit("y ~ x", path, skip="2-3,20")


def test_rows_of_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in with_lines({9: [1, 1000]}, [[], ["x", "y"], [1, 2], ["x", "y"], *zip(X, Y, strict=True), [2, "oops"]]):
        book.active.append(row)
    book.save(path := tmp_path / "two.xlsx")
    check(fit := lw.fit("y ~ x", path, skip="1-3,9,46-"))
    assert any(note.startswith("Left out 5 rows of the 46 in ") for note in fit.notes)
    with pytest.raises(lw.LeastwiseError, match="row 46 of"):
        lw.fit("y ~ x", path, skip="1-3")


def test_each_file_of_a_folder(write):
    write("\n".join(with_lines({2: "0,99"}, LINES[:21])), "parts/a.csv")
    path = write("\n".join(["x,y", "0,99", *LINES[21:]]), "parts/b.csv")
    check(fit := lw.fit("y ~ x", path.parent, skip=2))
    assert "Left out the lines of each file that --skip 2 names." in fit.notes


def test_the_commands(write, run, tmp_path):
    path, model = write("\n".join(with_lines({2: '"', 43: "1,2,3"}))), tmp_path / "model.json"
    skip = "--skip", "2", "--skip", "43-"
    assert "Left out 2 lines" in run("fit", path, "y ~ x", *skip, "--save", model).stdout
    assert "Left out 2 lines" in run("score", model, path, *skip).stdout
    assert "Left out 2 lines" in run("predict", model, path, *skip, "-o", tmp_path / "out.csv").stderr
    assert pl.read_csv(tmp_path / "out.csv")["y"].to_list() == Y


@pytest.mark.parametrize("skip", ["0", "3-2", "-4", "a", "", "2,,3", 1.5, True, "9" * 30])
def test_what_names_no_lines_is_refused(altitude, skip):
    with pytest.raises(lw.LeastwiseError, match="takes lines counted from 1"):
        lw.source(altitude, skip=skip)


def test_a_table_with_no_lines_is_refused(tmp_path):
    frame = pl.DataFrame({"x": X, "y": Y})
    frame.write_parquet(path := tmp_path / "data.parquet")
    for data in frame, frame.lazy(), iter([frame]), path:
        with pytest.raises(lw.LeastwiseError, match="has no lines"):
            lw.fit("y ~ x", data, skip="2")


FAULTS = {
    "extra fields": (with_lines({5: "1,2,3", 6: "4,5,6", 30: "7,8,9"}), None, "5-6,30"),
    "beside an earlier skip": (with_lines({2: "a", 3: "b", 30: "7,8,9"}), "2-3", "2-3,30"),
    "a row of two lines": (with_lines({30: '7,"a', 31: 'b",9'}), None, "30-31"),
    "an unclosed quote": (with_lines({9: '7,"8'}), None, "9"),
    "ditto marks": (with_lines({9: '7,"', 12: '8,"'}), None, "9,12"),
    "a short row": ([line.replace(",", " ") for line in with_lines({9: "7"})], None, "9"),
    "NUL bytes": (with_lines({9: "\0\0", 43: "\0" * 200}), None, "9,43"),
    "below a quoted carriage return": (with_lines({3: '"a\rb",', 30: "7,8,9"}), "3-4", "3-4,31"),
}


@pytest.mark.parametrize(("lines", "skip", "advised"), FAULTS.values(), ids=FAULTS)
def test_a_refusal_names_the_lines_to_skip(write, lines, skip, advised):
    path = write("\n".join(lines))
    with pytest.raises(lw.LeastwiseError, match=f"--skip {advised} "):
        lw.fit("y ~ x", path, skip=skip)
    check(lw.fit("y ~ x", path, skip=advised))


def test_a_quoted_carriage_return_counts_as_a_line(write):
    path = write("\n".join(with_lines({30: "7,8,9,10"}, ["x,y,z", LINES[1] + ',"a\rb"', *LINES[2:]])))
    with pytest.raises(lw.LeastwiseError, match="--skip 31 "):
        lw.fit("y ~ x", path)
    check(lw.fit("y ~ x", path, skip=31))


def test_a_header_that_does_not_fit_is_skipped(write):
    path = write("\n".join(["Title", "x,y,z", *LINES[1:]]))
    with pytest.raises(lw.LeastwiseError, match="--skip 1-2 "):
        lw.fit("y ~ x", path)
    check(lw.fit("y ~ x", path, names="x,y", skip="1-2"))
