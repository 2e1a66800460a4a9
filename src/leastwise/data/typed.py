"""Converts a part's batches by the schema, and accounts for the rows that are not data."""

from collections.abc import Iterator
from dataclasses import field, replace
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from leastwise.data.batch import Batch, Dialect, Part, Selection
from leastwise.data.categories import as_grouping, as_labels, as_truths
from leastwise.data.columns import Grouping, Labels, Numbers
from leastwise.data.header import folded
from leastwise.data.levels import value_of
from leastwise.data.marks import Words, pattern
from leastwise.data.options import ReadOptions, missing_codes
from leastwise.data.parts import Parts, merged
from leastwise.data.places import LeftOut, Places
from leastwise.data.quantities import as_kind, as_numbers, without_codes
from leastwise.data.schema import Schema, Wanted
from leastwise.data.storage import Storage
from leastwise.data.summaries import Summaries
from leastwise.data.text import shapes, spelling
from leastwise.data.text.dates import DateSpelling
from leastwise.data.text.numbers import NumberSpelling, as_plain
from leastwise.data.text.remarks import EDGE_ROWS, Remarks
from leastwise.data.text.spelling import MISSING, Spelling, present
from leastwise.data.totals import SUSPICION, Ledger, Range, extremes
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Array, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted


@frozen
class TypedBatch:
    numbers: dict[str, Numbers]  # the schema's kind gives a time's unit: "date" counts days, and "datetime" seconds
    labels: dict[str, Labels]
    groupings: dict[str, tuple[Grouping, Mask]]  # each with the rows that are in no group
    clocks: dict[str, Array]  # datetime64, as a clock in the column's own zone shows it
    places: Places
    not_data: Mask
    left_out: dict[str, LeftOut]  # those rows, and comment lines, by their sort
    notes: tuple[str, ...]
    is_text: bool  # from a text file or a workbook
    whole: pl.DataFrame | None
    dialect: Dialect | None  # of delimited text, with the decimal mark that its numbers were read by
    ranges: dict[str, Range] = field(default_factory=dict)  # of some of the numbers; NaN if one is missing
    ledger: Ledger | None = None  # of the rows that are data, unless totals are kept
    zones: dict[str, str] = field(default_factory=dict)  # of the times whose type names one
    storage: dict[str, Storage] = field(default_factory=dict)

    def split(self, size: int) -> Iterator["TypedBatch"]:
        """Into batches of at most `size` rows. The first keeps the account of what was left out."""
        if len(self.places) <= size:
            yield self
            return
        for rows in (slice(start, start + size) for start in range(0, len(self.places), size)):
            yield replace(
                self,
                numbers={name: column.take(rows) for name, column in self.numbers.items()},
                labels={name: column.take(rows) for name, column in self.labels.items()},
                groupings={name: (each.take(rows), gaps[rows]) for name, (each, gaps) in self.groupings.items()},
                clocks={name: column[rows] for name, column in self.clocks.items()},
                places=self.places.take(rows),
                not_data=self.not_data[rows],
                left_out={} if rows.start else self.left_out,
                ranges={},
                ledger=None if rows.start else self.ledger,
                whole=None if self.whole is None else self.whole[rows],
            )


@frozen
class _Quantity:
    """A column of numbers or dates, whose stray words may yet prove to be on rows that are not data."""

    values: pl.Series
    text: pl.Series | None = None
    spelling: Spelling | None = None

    @property
    def strays(self) -> Mask:
        if self.text is None or self.text.null_count() == self.values.null_count():
            return np.zeros(len(self.values), bool)
        return (self.values.is_null() & self.text.is_not_null()).to_numpy()


@frozen
class Converter:
    """Reads the wanted columns of any part of one table."""

    wanted: Wanted
    schema: Schema
    options: ReadOptions
    is_filtered: bool = False  # the filter may leave a total out, so a doubt is no reason to stop
    totals: tuple[Places, ...] = ()

    def batches(self, part: Part, whole_rows: bool = False, enlarge: int = 1) -> Iterator[TypedBatch]:
        wanted, kinds = self.wanted, {name: self.schema[name].kind for name in self._interpreted}
        numbers = frozenset(name for name, kind in kinds.items() if kind == "number")
        plain = {name for name in numbers if self._is_plain(name)} - {*wanted.as_labels, *wanted.groupings}
        levels = {level for known in wanted.levels.values() for level in known}
        remarks, summaries = Remarks(levels), self.summaries(part, levels)
        # A model whose levels are numbers knows a labelled column by its codes.
        numbers |= {name for name, known in wanted.levels.items() if None not in map(value_of, known)}
        for batch in part.batches(Selection(wanted.names, whole_rows, numbers, frozenset(plain), enlarge)):
            yield self.converted(batch, remarks, summaries)

    def converted(self, batch: Batch, remarks: Remarks, summaries: Summaries | None) -> TypedBatch:
        kinds = {name: self.schema[name].kind for name in self._interpreted}
        cells = {name: without_codes(batch.column(name), self.options) for name in self.wanted.names}
        batch = replace(batch, cells=cells)
        quantities = {
            name: self._quantity(name, batch) for name, kind in kinds.items() if kind not in ("category", "boolean")
        }
        numeric = {name: as_numbers(kinds[name], quantity.values) for name, quantity in quantities.items()}
        ranges = {name: extremes(column.parts[0]) for name, column in numeric.items() if kinds[name] == "number"}
        strays, found, ledger = np.zeros(len(batch.places), bool), {}, None
        if batch.page:
            strays = reduce(np.logical_or, (q.strays for q in quantities.values() if q.text is not None), strays)
            found = _remarks(batch, list(quantities.values()), strays, remarks)
        if summaries and len(batch.places) and (batch.page or summaries.choice != "pass"):
            worded = np.concatenate([np.zeros(0, int), *found.values()])
            strays[worded] = False
            amounts = [numeric[name].parts[0] for name in ranges]
            rows, ledger = summaries.find(batch, amounts, list(ranges.values()), strays)
            found["total or summary row"] = np.setdiff1d(rows, worded) if len(rows) else rows
            batch = replace(batch, notes=(*batch.notes, *summaries.notes))
        return replace(self._typed(batch, quantities, numeric, found), ranges=ranges, ledger=ledger)

    def knowing_totals(self, parts: Parts[Part]) -> "Converter":
        """After a pass to find the totals whose rows are in other batches or parts."""
        ledger = parts.fold(self._ledger, add)
        if ledger and (total := ledger.total()) and total.chance < SUSPICION:
            return replace(self, totals=tuple(ledger.with_subtotals(total)))
        return self

    def _ledger(self, part: Part) -> Ledger | None:
        return merged((batch.ledger for batch in self.batches(part)), add)

    def summaries(self, part: Part, levels: set[str]) -> Summaries | None:
        if (choice := self.options.get("summary_rows")) == "keep":
            return None
        numeric = {name for name in self._interpreted if self.schema[name].kind not in ("category", "boolean")}
        return Summaries(
            Words(part),
            # A row that only gets a prediction does no harm, so a doubt is no reason to stop.
            choice or ("pass" if self.wanted.to_predict else "caution" if self.is_filtered else "refuse"),
            set(map(pattern, levels)),
            set(map(folded, numeric)),
            set(map(folded, {*self.wanted.names} - numeric)),
            self.totals,
        )

    @property
    def _interpreted(self) -> list[str]:
        return [name for name in self.wanted.names if name not in self.wanted.uninterpreted]

    def _is_plain(self, name: str) -> bool:
        """Whether text that polars can parse as a number means that number."""
        column = self.schema[name]
        has_word_codes = any(code.strip("-+0123456789.") for code in missing_codes(self.options))
        return column.is_plain and column.spellings == (NumberSpelling(),) and not has_word_codes

    def _quantity(self, name: str, batch: Batch) -> _Quantity:
        cells, column = batch.column(name), self.schema[name]
        if name in self.wanted.local_days and cells.dtype == pl.Datetime:
            clock = cells.dt.replace_time_zone(None).dt.replace_time_zone("UTC")
            cells = clock.zip_with(clock == clock.dt.truncate("1d"), cells.dt.convert_time_zone("UTC"))
        if cells.dtype != pl.String:
            return _Quantity(as_kind(name, column.kind or "number", cells, batch.places))
        if column.spellings == (NumberSpelling(),) and (plain := as_plain(cells)).null_count() == cells.null_count():
            return _Quantity(plain)
        text, spellings = present(cells), column.spellings
        if len(spellings) != 1:  # the survey saw no text that tells
            values = text.drop_nulls()
            fitting = spelling.spellings_of(column.kind or "number", values, self.options)
            spellings = tuple(s for s in spellings if s in fitting) or spellings or fitting
            spellings = spelling.with_mark(spellings, values, set(), batch.dialect)
        read = spellings[0].read(text)
        spelling.refuse_ambiguous(name, spellings, text, read, batch.places)
        return _Quantity(read, text, spellings[0])

    def _typed(
        self, batch: Batch, quantities: dict[str, _Quantity], numbers: dict[str, Numbers], found: dict[str, Integers]
    ) -> TypedBatch:
        wanted, places, missing = self.wanted, batch.places, MISSING if batch.page else ("",)
        not_data, notes = np.zeros(len(places), bool), list(batch.notes)
        for rows in found.values():
            not_data[rows] = True
        for name, quantity in quantities.items():
            if quantity.text is not None and quantity.spelling and (strays := quantity.strays & ~not_data).any():
                raise spelling.stray_error(name, quantity.spelling, quantity.text, places, int(np.argmax(strays)))
            if quantity.values.dtype in (pl.Duration, pl.Time):
                notes.append(f"{name} counts seconds{'; 1:30 is an hour and a half' if quantity.spelling else ''}.")
        labels = {}
        for name, column in self.schema.items():
            if name in wanted.as_labels or (name in self._interpreted and name not in quantities):
                known = wanted.levels.get(name, ())
                labels[name] = as_labels(name, batch.column(name), missing, column.levels_by_value, known)
                if column.kind == "boolean":
                    numbers[name] = as_truths(name, labels[name], places, not_data)
                elif column.kind == "category" and name in wanted.as_numbers | wanted.as_clocks:
                    _refuse_words(name, batch, (labels[name].codes >= 0) & ~not_data)
                    numbers[name] = as_numbers(None, pl.Series([None] * len(places)))
        left_out = {sort: LeftOut.at(places.take(rows)) for sort, rows in found.items() if len(rows)}
        if batch.page and len(batch.page.comments):
            left_out["comment"] = LeftOut.at(batch.page.comments)
        return TypedBatch(
            numbers=numbers,
            labels=labels,
            groupings={name: as_grouping(name, batch.column(name), missing) for name in wanted.groupings},
            clocks={name: _clock(name, quantities[name]) for name in wanted.as_clocks if name in quantities},
            zones={name: zone for name in quantities if (zone := getattr(batch.column(name).dtype, "time_zone", None))},
            storage={name: self._storage(name, batch, quantities.get(name)) for name in wanted.names},
            places=places,
            not_data=not_data,
            left_out=left_out,
            notes=(*notes, *(note for column in self.schema.values() for note in column.notes)),
            is_text=batch.page is not None,
            whole=batch.whole,
            dialect=self._dialect(batch.dialect) if batch.page and batch.dialect.separator else None,
        )

    def _storage(self, name: str, batch: Batch, quantity: _Quantity | None) -> Storage:
        cells, from_file, offsets = batch.cells[name], batch.page is not None, tuple[int, ...]()
        if self.wanted.to_predict or cells.null_count() == len(cells):
            return Storage(from_file=from_file, codes=self._codes)
        kind, dtype = self.schema[name].kind if quantity else None, cells.dtype
        if quantity and quantity.spelling and quantity.text is not None:
            spellings = [shapes.text_spelling(quantity.text, quantity.values, quantity.spelling)]
            offsets = shapes.stated_offsets(quantity.text) if kind != "number" else ()
        else:
            spellings = [shapes.typed_spelling(cells, kind in ("date", "datetime"))]
        if quantity and quantity.values.null_count() == len(cells):
            spellings = []
        is_text = from_file or isinstance(dtype, pl.String | pl.Categorical | pl.Enum)
        zone = getattr(dtype, "time_zone", None) or ""
        return Storage(tuple(spellings), is_text, from_file, dtype == pl.Float32, zone, offsets, self._codes)

    @property
    def _codes(self) -> tuple[str, ...]:
        return tuple(missing_codes(self.options))

    def _dialect(self, shown: Dialect) -> Dialect:
        spellings = (column.spellings[0] for column in self.schema.values() if len(column.spellings) == 1)
        marks = {spelling.mark for spelling in spellings if isinstance(spelling, NumberSpelling)}
        return shown._replace(has_decimal_comma="," in marks if marks else shown.has_decimal_comma)


def _remarks(batch: Batch, quantities: list[_Quantity], strays: Mask, remarks: Remarks) -> dict[str, Integers]:
    page, size = batch.page, len(batch.places)
    if page is None or not size:
        return {}
    if any(not quantity.values.null_count() for quantity in quantities):
        remarks.has_data = True
        return {}
    valued = np.logical_or.reduce([np.zeros(size, bool), *(q.values.is_not_null().to_numpy() for q in quantities)])
    # A row with only words is usually an observation with gaps, so few of those are looked at.
    filled = sum(cells.is_not_null().to_numpy().astype(int) for cells in batch.cells.values())
    suspect = strays | (filled == 0) | page.after_gap | (not quantities)
    suspect[:EDGE_ROWS] = suspect[-EDGE_ROWS:] = True
    words = [quantity.text for quantity in quantities if quantity.text is not None]
    return remarks.find(page, batch.places, np.flatnonzero(suspect & ~valued), words, valued)


def _clock(name: str, quantity: _Quantity) -> Array:
    times = quantity.values
    if isinstance(quantity.spelling, DateSpelling) and quantity.text is not None:
        times = quantity.spelling.read_clock(quantity.text)
    elif isinstance(times.dtype, pl.Datetime):
        times = times.dt.replace_time_zone(None) if times.dtype.time_zone else times
    elif times.count() and times.dtype != pl.Date:
        raise LeastwiseError(f"Column {quoted(name)} is used as dates, but it holds numbers. Convert it to dates.")
    return times.cast(pl.Datetime("us")).to_numpy()


def _refuse_words(name: str, batch: Batch, filled: Mask) -> None:
    if filled.any():
        text = present(batch.column(name).cast(pl.String))
        words = filled & (text.is_not_null() & text.cast(pl.Float64, strict=False).is_null()).to_numpy()
        row = int(np.argmax(words if words.any() else filled))
        raise LeastwiseError(
            f"Column {quoted(name)} is used as numbers, but it holds text or categories, such as "
            f"{quoted(batch.cells[name][row])} on {batch.places.name(row)}. Use another column, or convert this one."
        )
