"""Fits side by side, and workbooks."""

import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import leastwise as lw
from leastwise.data.typed import Converter

K = np.arange(60)
DATA = pd.DataFrame({"x": np.sin(K), "z": K % 7 * 1.0, "=g&_": np.array(["<b>", "=1+1", "50%"])[K % 3], "firm": K % 20})
DATA["y"] = 1000 * DATA.x + np.cos(K * K)
FORMULAS = ["y ~ x", "y ~ x + z + `=g&_`", "y ~ x + C(z) | firm"]


@pytest.fixture(scope="module")
def fits():
    return [lw.fit(formula, DATA, cluster="firm" if "|" in formula else None) for formula in FORMULAS]


def cells(table):
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.to_markdown().splitlines() if "|" in line
    ]


def test_a_table_has_estimates_over_errors_and_the_facts_of_each_fit(fits):
    rows = cells(lw.table(fits, keep=["z", "x"], rename={"x": "Dose"}, decimals=2, titles=list("ABC")))
    assert rows[0] == ["", "A", "B", "C"]
    assert rows[3] == ["z", "", f"{fits[1]['z'].estimate:.2f}", ""]
    assert rows[5:7] == [
        ["Dose", *(f"{fit['x'].estimate:.2f}" for fit in fits)],
        ["", *(f"({fit['x'].stderr:.2f})" for fit in fits)],
    ]
    facts = {name: values for name, *values in rows[7:]}
    assert (facts["firm effects"], facts["N"]) == (["", "", "yes"], ["60"] * 3)
    assert facts["Standard errors"][1:] == ["classical", "by firm"]
    assert facts["Clusters"] == ["", "", "20"]
    assert ("***" in str(lw.table(fits, stars=True)), "*" in str(lw.table(fits))) == (True, False)


def test_fits_of_different_rows_are_said_to_be(fits):
    assert "different rows" not in str(lw.table(fits))
    for other in (DATA[1:], DATA.assign(y=DATA.y + K)):
        assert "different rows" in str(lw.table([fits[0], lw.fit("y ~ x", other)]))


def test_names_stay_text_in_every_format(fits, tmp_path):
    table = lw.table(fits, stars=True)
    for suffix in ("tex", "html", "csv", "xlsx"):
        table.save(tmp_path / f"table.{suffix}")
    latex = (tmp_path / "table.tex").read_text()
    assert (r"=g\&\_{[}\textless{}b\textgreater{}{]}" in latex, r"\toprule" in latex) == (True, True)
    assert "<b>" not in (tmp_path / "table.html").read_text()
    with open(tmp_path / "table.csv", encoding="utf-8") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]
    sheet = {row[0].value: row for row in openpyxl.load_workbook(tmp_path / "table.xlsx").active}
    assert sheet["=g&_[=1+1]"][0].data_type == "s"
    assert sheet["x"][1].value == pytest.approx(fits[0].coef[1], rel=1e-15)


def test_the_command_reads_the_data_once_for_several_formulas(run, write, tmp_path, monkeypatch):
    data, readings, batches = write(DATA.to_csv(index=False)), [], Converter.batches
    formulas = [*FORMULAS, "y ~ scale(firm) + lag(x)"]
    expected = [lw.fit(formula, data, errors="hc1").to_dict() for formula in formulas]
    monkeypatch.setattr(Converter, "batches", lambda *given: readings.append(1) or batches(*given))
    result = run("fit", data, *formulas, "--errors", "hc1", "--table", tmp_path / "table.md", "--json")
    assert (json.loads(result.stdout)["fits"], len(readings)) == (expected, 1)
    assert "different rows" in (tmp_path / "table.md").read_text("utf-8")
    assert "--save is for one formula" in run("fit", data, *formulas, "--save", tmp_path / "model.json").stderr


def test_predictions_and_a_summary_go_to_workbooks(fits, write, tmp_path):
    data = DATA.assign(code="00501", note=["<r>x</r>", "=cmd()", "http://a"] * 20)
    fits[1].write_predictions(write(data.to_csv(index=False)), tmp_path / "scored.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "scored.xlsx").active
    assert [cell.data_type for cell in rows[1]] == list("nnsnnssn")
    assert [(row[5].value, row[6].value) for row in rows] == list(zip(data.code, data.note, strict=True))
    assert [row[-1].value for row in rows] == pytest.approx(fits[1].predict(DATA), rel=1e-15)
    assert header[2].data_type == "s"
    fits[2].save_table(tmp_path / "fit.xlsx")
    book = openpyxl.load_workbook(tmp_path / "fit.xlsx")
    assert dict(book["Statistics"].values)["r2_within"] == pytest.approx(fits[2].r2_within, rel=1e-15)
    assert book["Table"]["B2"].value == pytest.approx(fits[2].coef[0], rel=1e-15)


def test_more_rows_than_a_sheet_holds_is_an_error_that_loses_nothing(fits, write, monkeypatch):
    monkeypatch.setattr("leastwise.support.limits.SHEET_ROWS", 60)
    with pytest.raises(lw.LeastwiseError, match=r"A sheet holds 60 rows.*\.parquet"):
        fits[0].write_predictions(DATA, path := write("before", "scored.xlsx"))
    assert path.read_text() == "before"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keep": "xx"}, "Did you mean 'x'"),
        ({"titles": ["a"]}, "one title for each"),
        ({"rename": {"q": "Q"}}, "to rename"),
    ],
)
def test_refusals(fits, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.table(fits, **options)
