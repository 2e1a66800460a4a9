"""Which way a column of text spells its numbers or dates. Nothing is guessed: each batch rules spellings out, and a
batch is read only when all that remain agree on it."""

from collections.abc import Callable, Iterable

import polars as pl

from leastwise.data import numbers
from leastwise.data.dates import date_spellings
from leastwise.data.options import ReadOptions
from leastwise.data.places import Places
from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable, quoted

Parser = Callable[[pl.Series], pl.Series]

# Words for a missing value in a file, and more that cannot be a number or a date but could be a level.
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N")
MISSING_NUMBER = (*MISSING, "na", "Na", "NAN", "-nan", "NaT", "Null", "None", "none", "n.a.", "N.A.", *"-–—.?")


def present(cells: pl.Series, missing: tuple[str, ...] = MISSING_NUMBER) -> pl.Series:
    """Trimmed, with null for each missing value."""
    trimmed = cells.str.strip_chars()
    return trimmed.set(trimmed.is_in(missing).fill_null(False), None)


def number_spellings(options: ReadOptions) -> dict[str, Parser]:
    both: dict[str, Parser] = {"point": numbers.with_point, "comma": numbers.with_comma}
    return {name: parser for name, parser in both.items() if options.get("decimal") in (None, name)}


def spellings_for(kind: str, options: ReadOptions) -> dict[str, Parser]:
    return number_spellings(options) if kind == "number" else date_spellings(options.get("date_format"))


def fitting(candidates: dict[str, Parser], cells: pl.Series) -> dict[str, pl.Series]:
    """The readings of the candidates that read every cell."""
    probe = cells.drop_nulls().head(4) if len(candidates) > 2 else cells.clear()
    hopeful = {name: parse for name, parse in candidates.items() if not len(probe) or not parse(probe).null_count()}
    readings = {name: parse(cells) for name, parse in hopeful.items()}
    return {name: reading for name, reading in readings.items() if reading.null_count() == cells.null_count()}


class Spelling:
    def __init__(self, column: str, kind: str, options: ReadOptions) -> None:
        self.column = column
        self.is_number = kind == "number"
        self.candidates = spellings_for(kind, options)

    def keep(self, names: Iterable[str]) -> None:
        self.candidates = {name: self.candidates[name] for name in names}

    def read(self, cells: pl.Series, places: Places, settle: Callable[["Spelling"], None]) -> pl.Series:
        """`settle` is asked to rule out more, by other evidence, where the cells can be read two ways."""
        if cells.null_count() == len(cells):
            return cells.cast(pl.Float64 if self.is_number else pl.Date)
        readings = fitting(self.candidates, cells)
        if not readings:
            raise self._stray(cells, places)
        self.keep(readings)
        if _first_difference(readings) is not None:
            settle(self)
            readings = {name: readings[name] for name in self.candidates}
            if difference := _first_difference(readings):
                raise self._ambiguous(cells, places, *difference)
        return next(iter(readings.values()))

    def rule_out(self, columns: Iterable[pl.Series]) -> None:
        for cells in columns:
            if cells.dtype == pl.String and (readings := fitting(self.candidates, present(cells))):
                self.keep(readings)
                if len(readings) == 1:
                    return

    def _stray(self, cells: pl.Series, places: Places) -> LeastwiseError:
        sample = cells.drop_nulls().head(200)
        best = min(self.candidates.values(), key=lambda parse: parse(sample).null_count())
        row = (best(cells).is_null() & cells.is_not_null()).arg_true()[0]
        found = f"Column {quoted(self.column)} has {quoted(cells[row])} on {places.name(row)}"
        as_category = f"or write C({printable(self.column)}) if the column is a category"
        if not self.is_number:
            return LeastwiseError(
                f"{found}, which is not a date spelt like the others. Correct it, give --date-format, {as_category}."
            )
        if fitting(number_spellings({}), cells[row : row + 1]):
            return LeastwiseError(
                f"{found}, whose decimal mark or currency differs from the other values'. Write them all one way; "
                "--decimal point or --decimal comma names the mark."
            )
        return LeastwiseError(f"{found}, which is not a number. Correct it, leave it empty, {as_category}.")

    def _ambiguous(self, cells: pl.Series, places: Places, row: int, one: str, other: str) -> LeastwiseError:
        found = f"Column {quoted(self.column)} has {quoted(cells[row])} on {places.name(row)}"
        if self.is_number:
            return LeastwiseError(
                f"{found}, where the mark could be a decimal mark or a thousands mark, and no other value settles "
                "which. Pass --decimal point or --decimal comma (decimal= in Python)."
            )
        return LeastwiseError(
            f"{found}, where day and month could be swapped, and no other value settles which. "
            f"Pass --date-format '{one}' or --date-format '{other}' (date_format= in Python)."
        )


def _first_difference(readings: dict[str, pl.Series]) -> tuple[int, str, str] | None:
    (one, first), *others = readings.items()
    for other, reading in others:
        if len(rows := first.ne_missing(reading).arg_true()):
            return rows[0], one, other
    return None
