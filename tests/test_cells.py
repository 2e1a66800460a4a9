"""Cells as people spell them: months, quarters, the order of day and month, errors and multipliers."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import leastwise as lw

MONTHS = [dt.date(2021 + k // 12, k % 12 + 1, 1) for k in range(5, 20)]
QUARTERS = [dt.date(2019 + k // 4, k % 4 * 3 + 1, 1) for k in range(2, 14)]


def days(dates):
    return [(date - dt.date(1970, 1, 1)).days for date in dates]


def spelt(spelling, dates):
    return [date.strftime(spelling.replace("%q", str(date.month // 3 + 1))) for date in dates]


@pytest.fixture
def table(tmp_path):
    def write(x, y):
        path = tmp_path / "table.csv"
        path.write_text("y,x\n" + "".join(f'{b},"{a}"\n' for a, b in zip(x, y, strict=True)))
        return path

    return write


def assert_x_equals_y(data, **options):
    fit = lw.fit("y ~ x", data, **options)
    assert fit.coef.tolist() == pytest.approx([0, 1], abs=1e-9)
    return fit


@pytest.mark.parametrize(
    "spelling",
    ["%Y%m", "%Y%m.0", "%Y %b", "%Y %B", "%Y-%b", "%Y%b", "%YM%m", "%Ym%m", "%Y M%m", "%Y-M%m", "%m-%Y", "%b %Y"],
)
def test_a_month_is_its_first_day(table, spelling):
    fit = assert_x_equals_y(table(spelt(spelling, MONTHS), days(MONTHS)))
    later = [dt.date(2024, 1, 1)]
    assert fit.predict(table(spelt(spelling, later), [0])).tolist() == pytest.approx(days(later))


@pytest.mark.parametrize("spelling", ["%Y Q%q", "%YQ%q", "%Yq%q", "%Y-Q%q", "%Y:Q%q", "Q%q %Y", "Q%q-%Y", "%qQ%Y"])
def test_a_quarter_is_its_first_day(table, spelling):
    assert_x_equals_y(table(spelt(spelling, QUARTERS), days(QUARTERS)))
    assert_x_equals_y({"x": spelt(spelling, QUARTERS), "y": days(QUARTERS)})


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float64, pl.String])
def test_compact_months_in_a_frame(dtype):
    assert_x_equals_y(pl.DataFrame({"x": pl.Series(spelt("%Y%m", MONTHS)).cast(dtype), "y": days(MONTHS)}))


@pytest.mark.parametrize("value", ["2024Q2", "Q2 2024", "2024 Apr", "202404", 202404, pd.Period("2025Q1", "Q-MAR")])
@pytest.mark.parametrize("options", [{}, {"date_format": "%d/%m/%Y"}])
def test_a_point_may_be_a_period(value, options):
    fit = lw.fit("y ~ x", {"x": MONTHS, "y": days(MONTHS)})
    assert fit.at({"x": value}, **options).estimate == pytest.approx(days([dt.date(2024, 4, 1)])[0])


@pytest.mark.parametrize("frequency", ["D", "M", "Q", "Q-MAR", "Y", "Y-JUN"])
def test_pandas_periods(tmp_path, frequency):
    periods = pd.period_range("1969-12-28", periods=9, freq=frequency)
    frame = pd.DataFrame({"x": periods, "y": days(periods.start_time.date)})
    frame.to_parquet(tmp_path / "periods.parquet")
    for data in (frame, frame.astype({"x": object}), pa.table(frame), tmp_path / "periods.parquet"):
        assert_x_equals_y(data)


@pytest.mark.parametrize(
    "numbers",
    [
        range(200_001, 200_009),
        range(201_001, 201_014),
        range(202_301, 202_353),
        [199_901, 185_005, 205_010, 209_912],
        [201_001, 201_002, 201_005, 208_001, 208_002, 190_001],
        [202_401, 202_402, 202_403],
        np.random.default_rng(1).integers(180_000, 210_000, 500).tolist(),
    ],
    ids=["identifiers", "past twelve", "weeks", "prices", "postcodes", "too few", "many prices"],
)
def test_other_six_digit_numbers_stay_numbers(table, numbers):
    assert lw.fit("y ~ x", table(numbers, numbers)).coef[1] == 1
    assert lw.fit("y ~ x", {"x": list(numbers), "y": list(numbers)}).coef[1] == 1


def test_a_late_row_shows_that_numbers_are_no_months(table):
    numbers = [202_401, 202_402, 202_403, 202_404] * 2000 + list(range(202_405, 202_440))
    assert lw.fit("y ~ x", table(numbers, numbers)).coef[1] == 1


def test_a_model_keeps_the_kind_that_it_was_fitted_with(table):
    months = [int(month) for month in spelt("%Y%m", MONTHS)]
    on_numbers = lw.fit("y ~ x", {"x": [1, 2, 4], "y": [1, 2, 4]})
    assert on_numbers.predict(table(months, months)).tolist() == pytest.approx(months)
    quarters = ["2020 Q1", "2020 Q2"]
    on_levels = lw.fit("y ~ x", pl.DataFrame({"x": pl.Series(quarters * 2, dtype=pl.Categorical), "y": [1, 5, 3, 7]}))
    assert on_levels.predict(table(quarters, [0, 0])).tolist() == pytest.approx([2, 6])


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y"])
@pytest.mark.parametrize("dates", [MONTHS, QUARTERS, MONTHS[::-1] * 2], ids=["months", "quarters", "panel"])
def test_even_spacing_settles_the_order_of_day_and_month(table, spelling, dates):
    fit = assert_x_equals_y(table(spelt(spelling, dates), days(dates)))
    assert sum(note.startswith(f"x is read as {spelling}, ") for note in fit.notes) == 1


@pytest.mark.parametrize("dates", [MONTHS[:7], MONTHS[:3] + MONTHS[4:]], ids=["both orders", "neither"])
def test_spacing_that_settles_nothing(table, dates):
    with pytest.raises(lw.LeastwiseError, match="--date-format '%d/%m/%Y' or"):
        lw.fit("y ~ x", table(spelt("%d/%m/%Y", dates), days(dates)))


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"])
def test_a_spreadsheet_error_is_missing(table, error):
    assert assert_x_equals_y(table([1, 2, error, 4, 7], [1, 2, 3, 4, 7])).n == 4
    assert lw.fit("y ~ x", table(["a", "b", error, "a", "b"], [1, 2, 3, 4, 7])).n == 4


@pytest.mark.parametrize(
    "cells",
    [
        {"950.5K": 950_500, "1.2M": 1_200_000, "1B": 10**9},
        {"950": 950, "1.1k": 1100, "-2.3 M": -2_300_000, "1,200K": 1_200_000},
        {"950,5K": 950_500, "1,2M": 1_200_000, "3M": 3_000_000},
        {"£1.2m": 1_200_000, "£3m": 3_000_000, "£900": 900},
    ],
)
def test_multipliers(table, cells):
    fit = lw.fit("y ~ x", table(cells, cells.values()))
    assert fit.coef[1] == 1
    assert fit.n == len(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["300K", "310K", "320.5K", "330K", "350K"],
        ["5m", "7m", "9.5m", "11m", "12m"],
        ["1.2K", "3K", "4K", "950", "20"],
        ["800K", "2M", "3M"],
        ["5k", "10k", "800m", "400m", "1.5k"],
    ],
)
def test_a_letter_that_may_be_a_unit_is_refused(table, cells):
    with pytest.raises(
        lw.LeastwiseError, match=f"such as '{cells[0][-1]}', .* Write them as plain numbers, all in one unit"
    ):
        lw.fit("y ~ x", table(cells, range(len(cells))))


@pytest.mark.parametrize(
    "levels", [["5K", "10K", "10M"], ["1M", "3M", "6M", "1Y", "2Y"], ["1A", "2B", "3K", "4C", "5B"]]
)
def test_levels_that_end_in_a_letter(table, levels):
    assert len(lw.fit("y ~ x", table(levels * 3, range(3 * len(levels)))).coef) == len(levels)


def test_a_stray_cell_names_the_lines_to_skip(table):
    x, y = [1, 2, "lost", 4, "gone", 7, 8], [1, 2, 9, 4, 5, 7, 8]
    with pytest.raises(lw.LeastwiseError, match="pass --skip 4,6 "):
        lw.fit("y ~ x", table(x, y), skip=4)
    assert_x_equals_y(table(x, y), skip="4,6")
    with pytest.raises(lw.LeastwiseError, match=r"for a category\.$"):
        lw.fit("y ~ x", {"x": x, "y": y})
