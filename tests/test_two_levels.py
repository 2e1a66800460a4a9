"""The header that pandas writes for two levels of columns."""

import numpy as np
import pandas as pd
import pytest

import leastwise as lw

VALUES = np.random.default_rng(0).normal(size=(12, 4)).round(3)
TABLES = {
    "one ticker": ([["Close", "High", "Low", "Open"], ["ABC"]], "Close ~ High"),
    "by ticker": ([["ABC"], ["Close", "High", "Low", "Open"]], "Close ~ High"),
    "several tickers": ([["Close", "High"], ["ABC", "XYZ"]], "Close_ABC ~ Close_XYZ"),
    "a pivot by years": ([["sales", "cost"], [2020, 2021]], "sales_2020 ~ sales_2021"),
}


def frame_of(levels, names=("Price", "Ticker")):
    days = pd.date_range("2024-01-01", periods=12, name="Date")
    return pd.DataFrame(VALUES, days, pd.MultiIndex.from_product(levels, names=names))


@pytest.mark.parametrize("names", [("Price", "Ticker"), None])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(("levels", "formula"), TABLES.values(), ids=TABLES)
def test_levels_name_the_columns(tmp_path, levels, formula, suffix, names):
    frame, path = frame_of(levels, names), tmp_path / f"prices.{suffix}"
    frame.to_csv(path) if suffix == "csv" else frame.to_excel(path)
    fit = lw.fit(f"{formula} + Date", path)
    slopes = np.linalg.lstsq(np.column_stack([np.ones(12), VALUES[:, 1], np.arange(12)]), VALUES[:, 0])[0][1:]
    np.testing.assert_allclose(fit.coef[1:], slopes, rtol=1e-10)
    assert fit.n == 12
    assert not any(note.startswith(("Left out", "Skipped")) for note in fit.notes)


def test_a_name_that_repeats_is_refused_with_its_full_name(write):
    with pytest.raises(lw.LeastwiseError, match="Did you mean 'Close_"):
        lw.fit("Close ~ Date", write(frame_of(TABLES["several tickers"][0]).to_csv()))


@pytest.mark.parametrize("first", ["a,NA,NA", "a,1,2", "a,2,2"])
def test_an_early_row_with_gaps_is_no_header(write, first):
    path = write(f"id,x,y\n{first}\nb,,\nc,1,3\nd,2,4\ne,4,4\n")
    assert len(lw.fit("y ~ x", path).predict(path)) == 5


def test_units_above_a_heading_are_no_level(write):
    path = write("id,x,y\n,m,kg\nGroup A,,\nc,1,3\nd,2,4\ne,4,4\n")
    assert next(iter(lw.source(path).parts)).header(["x", "y"]).names == ["id", "x", "y"]
