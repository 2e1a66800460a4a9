"""Advice works when it is typed: each test takes the remedy out of a message, and runs it."""

import re
import shlex

import polars as pl
import pytest

import leastwise as lw
from leastwise.support.wording import counted

ROWS = 120
Y = [k * 7 % 11 + k / 10 for k in range(ROWS)]
X = [k * k % 13 for k in range(ROWS)]
NAMES = {"g": "g", "Rate GS10": "`Rate GS10`", "2005": "`2005`", "a-b (%)": "`a-b (%)`"}
IN_C = r"(C\(.*?\)) (?:if|to|for|keeps)"


def said(formula, data, **options):
    try:
        return " ".join(lw.fit(formula, data, **options).notes)
    except lw.LeastwiseError as refusal:
        return str(refusal)


@pytest.fixture
def table(write):
    return lambda columns: write(pl.DataFrame({"y": Y, "x": X} | columns).write_csv())


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("cells", "advice", "formula"),
    [
        pytest.param([f"id{k % 115}" for k in range(ROWS)], IN_C, "y ~ {}", id="keep identifiers"),
        pytest.param([f"id{k}" for k in range(ROWS)], r"write '(\. - .*?)'\)", "y ~ {}", id="leave out identifiers"),
        pytest.param(["Ayr", "AYR", "Bute"] * 40, IN_C, "y ~ {}", id="levels spelt alike"),
        pytest.param([*"123456789", "many"] * 12, IN_C, "y ~ {}", id="a word among numbers"),
        pytest.param(["a", "b", None] * 40, IN_C, "y ~ {}", id="gaps as a level"),
        pytest.param([f"s{k % 60}" for k in range(ROWS)], r"'(y ~ x \| .*?)'", "{}", id="absorb"),
    ],
)
def test_advice_on_a_formula(table, name, cells, advice, formula):
    path = table({name: cells})
    message = said(f"y ~ x + {NAMES[name]}", path)
    remedy = re.search(advice, message)
    assert remedy, message
    assert lw.fit(formula.format(remedy[1]), path).n == ROWS


@pytest.mark.parametrize("name", NAMES)
def test_advice_on_comparing_dates(table, name):
    path = table({name: [f"{2000 + k // 12}-{k % 12 + 1:02}-15" for k in range(ROWS)]})
    remedy = re.search(r"use (year\(.*\))\.", said("y ~ x", path, where=f"{NAMES[name]} > 2004"))[1]
    assert lw.fit("y ~ x", path, where=f"{remedy} > 2004").n == 60


@pytest.mark.parametrize("name", NAMES)
def test_advice_to_leave_out_a_predictor(table, name):
    path = table({name: [1.5, 4, None] * 40})
    message = said("y ~ .", path)
    assert "missing=True" not in message
    assert lw.fit("y ~ . - " + re.search("Leave out (.*?), or fill", message)[1], path).n == ROWS


@pytest.mark.parametrize(("gappy", "options"), [("y", {}), ("w", {"weights": "w"}), ("w", {"where": "w > 0"})])
def test_only_a_predictor_can_be_left_out(table, gappy, options):
    message = said("y ~ x", table({gappy: [1.5, 4, None] * 40}), **options)
    assert "33% of the rows" in message
    assert "Leave out" not in message


@pytest.mark.parametrize("codes", [[-9900] * 3, [-7, -9, -9], [-99.99] * 3])
def test_advice_on_codes_for_missing_values(table, run, codes):
    path = table({"y": [*codes, *(1.0 + y for y in Y[3:])][::-1]})
    remedy = re.search(r"pass (--missing=\S+(?: --\S+)*)\.", said("y ~ x", path))[1]
    assert "Skipped 3 rows" in run("fit", path, "y ~ x", *shlex.split(remedy)).stdout


def test_a_phrase_is_counted_by_its_first_noun():
    assert [counted(2, noun) for noun in ("row of headings", "empty row")] == ["2 rows of headings", "2 empty rows"]
