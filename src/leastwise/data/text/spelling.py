"""What a column of text holds, and how it spells it. Nothing is guessed: values rule spellings out, and a cell is
read only if all that remain agree on it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import polars as pl

from leastwise.data.batch import Dialect
from leastwise.data.cells import SHORT, distinct
from leastwise.data.columns import Kind
from leastwise.data.options import ReadOptions
from leastwise.data.places import Places
from leastwise.data.text.dates import (
    DISPUTED_YEARS,
    DateSpelling,
    date_spellings,
    shaped_like_dates,
    without_year_first,
)
from leastwise.data.text.numbers import ClockSpelling, NumberSpelling, number_spellings, only, shared_unit
from leastwise.errors import LeastwiseError
from leastwise.support.wording import in_formula, quoted

Spelling = NumberSpelling | ClockSpelling | DateSpelling

# Words for a missing value in a file, and more that cannot be a number or a date but could be a level.
MISSING = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"),
)
MISSING_NUMBER = (*MISSING, "na", "Na", "NAN", "-nan", "NaT", "Null", "None", "none", "n.a.", "N.A.", *"-–—.?")
_MARKS = {"point": ".", "comma": ",", None: ".,"}
_DIGIT_OR_NOT_FINITE = re.compile(r"\d|(?ai:inf|nan)")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")


def present(cells: pl.Series, missing: Sequence[str] = MISSING_NUMBER) -> pl.Series:
    """Trimmed, with null for each missing value."""
    if len(cells) <= SHORT and not any(text != text.strip() or text in missing for text in distinct(cells)):
        return cells
    trimmed = cells.str.strip_chars()
    return only(trimmed, ~trimmed.is_in(missing))


def kind_of_text(name: str, values: pl.Series, options: ReadOptions) -> Kind:
    """By what most of the values are. Dates and times are both "datetime" here."""
    if not options.get("date_format") and _are_plain(values):
        return "number"
    counts = Counter(values.to_list()).items()
    if 2 * sum(count for text, count in counts if text.lower() in ("true", "false")) > len(values):
        is_logical = values.str.contains(r"(?i)^(?:true|false)$|\s").all()  # words with spaces may be notes
        return "boolean" if is_logical else "category"
    with_digits = sum(count for text, count in counts if _DIGIT_OR_NOT_FINITE.search(text))
    if not options.get("date_format") and 2 * with_digits < len(values):
        return "category"  # no spelling of a number or a date need be tried on words
    is_numeric = _reads_most(spellings_of("number", values, {}), values)
    if options.get("date_format") and _reads_most(spellings_of("date", values, options), values):
        return "datetime"
    if is_numeric:
        return "number"
    if _reads_most(spellings_of("date", values, {}), values):
        return "datetime"
    as_category = f"or write C({in_formula(name)}) if the column is a category."
    if shaped_like_dates(values):
        raise LeastwiseError(
            f"Column {quoted(name)} seems to hold dates, such as {quoted(values[0])}, in a spelling that is unknown or "
            "has two readings. Give --date-format (date_format= in Python; month names must be English), write them "
            f"like 2024-01-31, {as_category}"
        )
    if unit := shared_unit(values):
        raise LeastwiseError(
            f"Column {quoted(name)} has a unit or a multiplier, such as {quoted(unit)}, typed beside its numbers. "
            f"Write them as plain numbers, all in one unit, {as_category}"
        )
    return "category"


def _are_plain(values: pl.Series) -> bool:
    return not values.cast(pl.Float64, strict=False).null_count()


def _reads_most(spellings: Sequence[Spelling], values: pl.Series) -> bool:
    return any(2 * spelling.read(values).count() >= len(values) for spelling in spellings[:1])


def spellings_of(kind: Kind, values: pl.Series, options: ReadOptions) -> tuple[Spelling, ...]:
    """Those that read the most of these values."""
    candidates: Sequence[Spelling]
    if kind == "number" and not options.get("decimal") and _are_plain(values):
        could_be_groups = all(_GROUPED.fullmatch(value) for value in values if "." in value)
        return tuple(map(NumberSpelling, ".," if could_be_groups else "."))
    if kind == "number":
        is_clock = 2 * values.str.contains(r"[0-9]:[0-9]|^-?P[0-9T]").sum() > len(values)
        candidates = [ClockSpelling()] if is_clock else number_spellings(values, _MARKS[options.get("decimal")])
    else:
        candidates = date_spellings(values, options.get("date_format"), options.get("first_year"))
    counts = [spelling.read(values).count() for spelling in candidates] if len(candidates) > 1 else [0]
    best: tuple[Spelling, ...] = tuple(compress(candidates, [count == max(counts) for count in counts]))
    if not (dates := [spelling for spelling in best if isinstance(spelling, DateSpelling)]):
        return best
    if dates[0].is_given or dates[0].format == "%Y-%m-%d":  # all accept ISO
        return best[:1]
    return tuple(without_year_first(dates, values))


def first_difference(spellings: Sequence[Spelling], cells: pl.Series) -> tuple[int, Spelling] | None:
    """The first cell that another spelling reads unlike the first, and that spelling."""
    for other in spellings[1:]:
        if len(rows := spellings[0].read(cells).ne_missing(other.read(cells)).arg_true()):
            return rows[0], other
    return None


def with_mark(
    spellings: tuple[Spelling, ...], values: pl.Series, shown: set[str], dialect: Dialect
) -> tuple[Spelling, ...]:
    """Where both decimal marks fit: the one that other columns have `shown`, or else the point if commas separate."""
    if len(spellings) < 2 or not isinstance(spellings[0], NumberSpelling):
        return spellings
    if not shown and dialect.separator == ",":
        shown = set() if dialect.has_decimal_comma and values.str.contains(",").any() else {"."}
    return tuple(s for s in spellings if isinstance(s, NumberSpelling) and {s.mark} == shown) or spellings


def refuse_ambiguous(
    name: str, spellings: Sequence[Spelling], cells: pl.Series, read: pl.Series, places: Places
) -> None:
    first = spellings[0]
    if difference := first_difference(spellings, cells):
        row, other = difference
        if isinstance(first, DateSpelling) and isinstance(other, DateSpelling):
            raise LeastwiseError(
                f"{_cell(name, cells, places, row)}, where day, month and year could be in another order, and no "
                f"other value settles which. Pass --date-format '{first.format}' or --date-format '{other.format}' "
                "(date_format= in Python)."
            )
        raise LeastwiseError(
            f"{_cell(name, cells, places, row)}, where the mark could be a decimal mark or a thousands mark, and no "
            "other value settles which. Pass --decimal point or --decimal comma (decimal= in Python)."
        )
    if isinstance(first, DateSpelling) and "%y" in first.format and first.first_year is None:
        disputed = read.dt.year().is_in(DISPUTED_YEARS) & ~cells.str.contains("^[0-9]{4}-")
        if disputed.any():
            raise LeastwiseError(
                f"{_cell(name, cells, places, disputed.arg_true()[0])}, whose two-digit year could be in either "
                "century. Pass the earliest year that it could mean, as in --first-year 1930 (first_year= in Python)."
            )


def stray_error(name: str, spelling: Spelling, cells: pl.Series, places: Places, row: int) -> LeastwiseError:
    """For a cell that its column's spelling cannot read."""
    found, cell = _cell(name, cells, places, row), cells[row : row + 1]
    skip, line = "", int(places.numbers[row])
    if places.skipped is not None:
        skip = f" If that {places.unit} is not data, pass {places.skipped.option([(line, line)])}."
    remedy = f"name it with --missing if it marks a missing value, or write C({in_formula(name)}) for a category.{skip}"
    if isinstance(spelling, DateSpelling):
        return LeastwiseError(f"{found}, which is not a date spelt like the others. Give --date-format, {remedy}")
    if spellings_of("number", cell, {})[0].read(cell).count():
        return LeastwiseError(
            f"{found}, whose decimal mark, currency or % sign differs from the other values'. Write them all one "
            f"way; --decimal point or --decimal comma names the mark.{skip}"
        )
    return LeastwiseError(f"{found}, which is not a number. Correct it, {remedy}")


def _cell(name: str, cells: pl.Series, places: Places, row: int) -> str:
    return f"Column {quoted(name)} has {quoted(cells[row])} on {places.name(row)}"
