"""What each column is, and how it is spelt: one value for the whole table, settled before any row is converted.

The first rows settle most columns. Where they leave a question open (is every time a midnight? is 01/02 in January?),
a survey reads on, in those columns alone, until it is answered. A later cell that contradicts the schema is refused.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import field, replace
from functools import cache, partial

import numpy as np
import polars as pl

from leastwise.data.batch import Batch, Dialect, Part, Selection
from leastwise.data.cells import distinct, matching, without_nulls
from leastwise.data.columns import Kind
from leastwise.data.levels import level_of, literal_level
from leastwise.data.options import ReadOptions
from leastwise.data.quantities import (
    COMPACT_MONTHS,
    compact_dates,
    has_times,
    kind_of_type,
    periods_as_dates,
    without_codes,
)
from leastwise.data.source import Source
from leastwise.data.spool import SurveyLimit
from leastwise.data.text import spelling
from leastwise.data.text.dates import DateSpelling, evenly_spacing
from leastwise.data.text.numbers import NumberSpelling
from leastwise.data.text.spelling import MISSING, Spelling, present
from leastwise.support.arrays import Array
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable

_SAMPLE = 1000  # values that tell a column's kind
_COUNTED = 4096  # values whose levels are counted
_FEWEST_COMPACT = 4  # one eight-digit number in 27, near 20,000,000, is a date by chance
_ANY = ""  # as a question: any further value may answer it


@frozen
class Wanted:
    """The columns to read, and how each is used. One in no set is whatever its kind makes it."""

    names: tuple[str, ...]
    as_numbers: frozenset[str] = frozenset()
    as_labels: frozenset[str] = frozenset()
    uninterpreted: frozenset[str] = frozenset()  # only ever labels or groupings, so a stray word is just one more
    groupings: tuple[str, ...] = ()
    as_clocks: frozenset[str] = frozenset()  # dates to be given as a clock in their own zone shows them, too
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # as a fitted model knows them
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # likewise
    local_days: frozenset[str] = frozenset()  # dates for which midnight in any zone is that day
    to_predict: bool = False  # the rows will not be fitted


@frozen
class Column:
    kind: Kind | None  # None if the column has no value
    spellings: tuple[Spelling, ...] = ()  # of its text; several if they agree on all of it, or if it is ambiguous
    is_plain: bool = False  # its text starts with nothing but plain numbers
    levels_by_value: bool = False  # "2.50" is the level 2.5, since no cell spells that another way
    levels_seen: int = 0  # in the first rows
    notes: tuple[str, ...] = ()  # on how it is read


Schema = Mapping[str, Column]


@cache
def _no_text() -> pl.Series:
    return pl.Series(dtype=pl.String)


@frozen
class Evidence:
    """What some rows show of a column."""

    text: pl.Series = field(default_factory=_no_text)  # the first values, then new ones
    declared: Kind | None = None  # by the first type that had a value
    has_times: bool = False  # a typed time is no midnight
    compact: frozenset[int] | None = frozenset()  # its numbers, while they may all be dates such as 20240131 or 202401
    is_plain: bool = True  # its text is all plain numbers, with no word such as NA
    dialect: Dialect | None = None
    levels: int = 0

    @classmethod
    def of(cls, name: str, batch: Batch, options: ReadOptions, containing: str) -> "Evidence":
        cells = periods_as_dates(without_codes(batch.column(name), options))
        if cells.dtype == pl.String:
            cells = cells.filter(cells.str.contains_any(list(containing))) if containing else cells
            text = without_nulls(cells)
            numbers = text.cast(pl.Float64, strict=False)
            if not (is_plain := bool(np.isfinite(numbers.to_numpy()).all())):
                text = without_nulls(present(text, MISSING if batch.page else ("",)))
                numbers = matching(text, "^[^A-Za-z]*[0-9]").cast(pl.Float64, strict=False)
            compact = None if numbers.null_count() else _compact(numbers.to_numpy())
            return cls(text, None, False, compact, is_plain, batch.dialect if len(text) else None, text.n_unique())
        if cells.dtype.is_float():  # NumPy starts far sooner than a polars expression does
            values = cells.to_numpy()
            if not len(known := values[values == values]):
                return cls()
            return cls(declared="number", compact=_compact(known), levels=len(np.unique(values[:_COUNTED])))
        if not cells.count():
            return cls()
        kind = kind_of_type(name, cells)
        compact = _compact(without_nulls(cells).cast(pl.Float64).to_numpy()) if cells.dtype.is_numeric() else None
        return cls(declared=kind, has_times=has_times(cells), compact=compact, levels=cells.head(_COUNTED).n_unique())

    def __add__(self, later: "Evidence") -> "Evidence":
        text = self.text
        if len(later.text):
            text = pl.concat([text, later.text]) if len(text) else later.text
        if len(later.text) and len(text) > _SAMPLE:
            text = pl.concat([text[:_SAMPLE], text[_SAMPLE:].unique(maintain_order=True)])
        return Evidence(
            text,
            self.declared or later.declared,
            self.has_times or later.has_times,
            None if self.compact is None or later.compact is None else self.compact | later.compact,
            self.is_plain and later.is_plain,
            self.dialect or later.dialect,
            max(self.levels, later.levels),
        )


def _compact(numbers: Array) -> frozenset[int] | None:
    first, last = COMPACT_MONTHS
    if not len(numbers):
        return frozenset()
    if not all(n >= 18e6 or first <= n <= last for n in numbers[:4].tolist()):
        return None
    values = pl.Series(numbers).unique().cast(pl.Float64)
    if compact_dates(values).count() < 0.9 * len(values):
        return None
    return frozenset(values.cast(pl.Int64, strict=False).drop_nulls())


def _are_dates(compact: frozenset[int], date_format: str | None) -> bool:
    """Whether a column's different numbers, nearly all valid as dates, are not so by chance."""
    months = sorted(number for number in compact if COMPACT_MONTHS[0] <= number <= COMPACT_MONTHS[1])
    if 2 * len(months) <= len(compact):
        return len(compact) >= _FEWEST_COMPACT or date_format == "%Y%m%d"
    if date_format == "%Y%m":
        return True
    first_year, last_year = months[0] // 100, months[-1] // 100
    if first_year == last_year and (first_year % 100 == 0 or months[-1] % 100 > 12):
        return False  # identifiers that count from 200001, or past 12
    is_scattered = last_year - first_year > 2 * len(months)  # as postcodes and prices are
    return len(months) >= _FEWEST_COMPACT and not is_scattered


def settle(data: Source, wanted: Wanted, settled: Schema | None = None) -> Schema:
    """The schema of the wanted columns. Those already `settled` for the same data are not looked at again."""
    settled = dict(settled or {})
    interpreted = {*wanted.as_labels} | ({*wanted.names} - wanted.uninterpreted)
    if not (names := tuple(name for name in wanted.names if name in interpreted and name not in settled)):
        return settled
    evidence, rows = data.parts.ask_first(partial(_first_rows, replace(wanted, names=names), data.options))
    columns, questions = _judged(evidence, wanted, data.options, settled)
    has_seen_all = rows < _SAMPLE and len(data.parts.items) == 1
    if questions and not has_seen_all:
        survey = partial(_survey, evidence, questions, wanted, data.options, settled)
        evidence = data.parts.fold(survey, _merged) or evidence
        columns, _ = _judged(evidence, wanted, data.options, settled)
    for name, column in columns.items():
        if len(column.spellings) < 2:
            continue
        if column.kind == "number" and not evidence[name].text.str.contains("[.,]").any():
            columns[name] = replace(column, spellings=column.spellings[:1])  # whole numbers, read alike by either mark
        elif column.kind in ("date", "datetime"):
            columns[name] = _in_even_order(name, column, present(evidence[name].text).drop_nulls())
    return settled | columns


def _in_even_order(name: str, column: Column, values: pl.Series) -> Column:
    """Where no value settles the order of day and month, their spacing may."""
    if not (even := evenly_spacing([s for s in column.spellings if isinstance(s, DateSpelling)], values)):
        return column
    note = (
        f"{printable(name)} is read as {even.format}, the one order of day and month that spaces its dates evenly. "
        "If that is wrong, give --date-format."
    )
    return replace(column, spellings=(even,), notes=(note,))


def _merged(first: Mapping[str, Evidence], second: Mapping[str, Evidence]) -> dict[str, Evidence]:
    return {name: seen + second[name] if name in second else seen for name, seen in first.items()}


def _surveyed(part: Part, names: tuple[str, ...], wanted: Wanted, containing: str) -> Iterator[Batch]:
    numbers = wanted.as_numbers | {name for name, kind in wanted.kinds.items() if kind == "number"}
    with suppress(SurveyLimit):
        yield from part.batches(Selection(names, numbers=numbers, survey=True, containing=containing))


def _first_rows(wanted: Wanted, options: ReadOptions, part: Part) -> tuple[dict[str, Evidence], int]:
    """With the number of rows read."""
    evidence, rows = dict.fromkeys(wanted.names, Evidence()), 0
    for batch in _surveyed(part, wanted.names, wanted, _ANY):
        evidence = _merged(evidence, {name: Evidence.of(name, batch, options, _ANY) for name in wanted.names})
        if (rows := rows + len(batch.places)) >= _SAMPLE:
            break
    return evidence, rows


def _survey(
    evidence: dict[str, Evidence],
    questions: dict[str, str],
    wanted: Wanted,
    options: ReadOptions,
    settled: Schema,
    part: Part,
) -> dict[str, Evidence]:
    containing = "".join({*"".join(questions.values())}) if all(questions.values()) else _ANY
    for batch in _surveyed(part, tuple(questions), wanted, containing):
        before = [(len(seen.text), seen.declared, seen.has_times, seen.compact) for seen in evidence.values()]
        evidence = _merged(evidence, {name: Evidence.of(name, batch, options, questions[name]) for name in questions})
        if before != [(len(seen.text), seen.declared, seen.has_times, seen.compact) for seen in evidence.values()]:
            still_open = _judged(evidence, wanted, options, settled)[1]
            if not (questions := {name: marks for name, marks in still_open.items() if name in questions}):
                break
    return evidence


def _judged(
    evidence: Mapping[str, Evidence], wanted: Wanted, options: ReadOptions, settled: Schema
) -> tuple[dict[str, Column], dict[str, str]]:
    """The columns as they seem so far; and for each that more rows could change, the characters such rows hold."""
    judged = {name: _column(name, seen, wanted, options) for name, seen in evidence.items()}
    columns = {name: column for name, (column, _) in judged.items()}
    questions = {name: question for name, (_, question) in judged.items() if question is not None}
    # One table has one decimal mark, so another column of numbers may show it.
    known = (column.spellings for column in (*settled.values(), *columns.values()))
    shown = {first.mark for first, *others in filter(None, known) if isinstance(first, NumberSpelling) and not others}
    for name, column in columns.items():
        if column.kind == "number" and len(column.spellings) > 1:
            seen = evidence[name]
            spellings = spelling.with_mark(column.spellings, seen.text, shown, seen.dialect or Dialect())
            columns[name] = replace(column, spellings=spellings)
            if len(spellings) > 1:
                questions.setdefault(name, ".,")
    return columns, questions


def _column(name: str, seen: Evidence, wanted: Wanted, options: ReadOptions) -> tuple[Column, str | None]:
    values = seen.text if seen.is_plain else without_nulls(present(seen.text))
    kind = "category" if name in wanted.uninterpreted else wanted.kinds.get(name) or seen.declared
    if kind is None and len(values):
        kind = spelling.kind_of_text(name, values[:_SAMPLE], options)
    if kind is None:  # no values, or only words such as None, which may mean "missing"
        return Column("category" if len(seen.text) and name not in wanted.as_numbers else None), _ANY
    column, question = Column(kind, levels_seen=seen.levels), None
    if (kind == "category" or name in wanted.as_labels) and name not in wanted.levels:
        literal = set(map(literal_level, distinct(matching(seen.text, "^[-+0-9.eE]+$"))))
        by_value = set(map(level_of, literal))
        if by_value != literal and len(by_value) == len(literal):
            column, question = replace(column, levels_by_value=True), _ANY
    if kind in ("category", "boolean"):
        return column, question

    is_new = name not in wanted.kinds
    if kind == "number" and is_new and seen.compact:
        kind, question = "date" if _are_dates(seen.compact, options.get("date_format")) else kind, _ANY
    spellings = spelling.spellings_of(kind, values, options) if len(values) else ()
    if kind == "number":
        return replace(column, spellings=spellings, is_plain=seen.is_plain), question
    if is_new:
        is_timed = seen.has_times or (bool(spellings) and has_times(spellings[0].read(values)))
        kind = "datetime" if is_timed else "date"
        if not is_timed and question is None:
            question = _ANY if len(matching(values, "T[0-9]")) or options.get("date_format") else ":"
    return replace(column, kind=kind, spellings=spellings), _ANY if len(spellings) > 1 else question
