"""Turns a part's batches into numbers and labels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from leastwise.data import totals
from leastwise.data.batch import Batch, Part, Request
from leastwise.data.categories import as_grouping, as_labels, as_truths
from leastwise.data.columns import Grouping, Kind, Labels, Numbers
from leastwise.data.dates import are_compact_dates
from leastwise.data.kinds import kind_of_text, kind_of_type
from leastwise.data.numbers import as_plain
from leastwise.data.options import ReadOptions
from leastwise.data.places import Places
from leastwise.data.quantities import as_numbers
from leastwise.data.remarks import without_remarks
from leastwise.data.spelling import MISSING, Spelling, fitting, number_spellings, present
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Mask
from leastwise.support.wording import quoted


@dataclass(frozen=True)
class Wanted:
    """How each column is used. One in neither set is used bare, and is whatever its kind makes it."""

    names: tuple[str, ...]
    as_numbers: frozenset[str]
    as_labels: frozenset[str]
    uninterpreted: frozenset[str]  # only ever labels, so a stray word is just one more
    groupings: tuple[str, ...]


@dataclass(frozen=True)
class TypedBatch:
    numbers: dict[str, Numbers]
    labels: dict[str, Labels]
    groupings: dict[str, tuple[Grouping, Mask]]  # each with the rows that are in no group
    places: Places
    ignored: Mask  # blank rows, remarks and totals
    notes: tuple[str, ...]
    written: bool
    whole: pl.DataFrame | None


@dataclass
class Interpreter:
    """Reads one part. `kinds` is shared between parts, and is filled in as columns show their first values."""

    part: Part
    wanted: Wanted
    options: ReadOptions
    kinds: dict[str, Kind]
    restartable: bool = False
    spellings: dict[str, Spelling] = field(default_factory=dict)

    def batches(self, request: Request) -> Iterator[TypedBatch]:
        running = totals.RunningTotals(self.wanted.names)
        for batch in self.part.batches(request):
            yield self._interpret(batch, request, running)

    def _interpret(self, batch: Batch, request: Request, running: totals.RunningTotals) -> TypedBatch:
        kinds: dict[str, Kind | None] = {
            name: "category" if name in self.wanted.uninterpreted else self._kind(name, batch.column(name), batch)
            for name in self.wanted.names
            if name not in self.wanted.uninterpreted or name in self.wanted.as_labels
        }
        spelt = {
            name: self._spelling(name, kind).candidates.values()
            for name, kind in kinds.items()
            if kind in ("number", "date", "datetime") and batch.cells[name].dtype == pl.String
        }
        batch = without_remarks(batch, spelt)

        numbers, labels = {}, {}
        size = len(batch.places)
        mislabelled = np.zeros(size, bool)
        for name, kind in kinds.items():
            cells = batch.column(name)
            if kind == "category" and name in self.wanted.as_numbers:
                if not cells.is_null().all():
                    raise self._not_numbers(name, cells, batch)
                kind = None
            if kind in ("category", "boolean") or name in self.wanted.as_labels:
                labels[name] = as_labels(cells, batch.written)
            if kind == "boolean":
                numbers[name] = as_truths(name, labels[name], batch.places)
            elif kind is None:
                numbers[name] = Numbers((np.full(size, np.nan),), 0.0)
            elif kind != "category":
                if cells.dtype == pl.String:
                    if batch.totals_labels is not None:
                        is_label = totals.labels_among(cells, batch.totals_labels)
                        mislabelled |= is_label
                        cells = cells.set(pl.Series(is_label), None)
                    cells = self._parse(name, kind, cells, batch, request)
                numbers[name] = as_numbers(name, kind, cells, batch.places, self.restartable)

        ignored, notes = np.zeros(size, bool), batch.notes
        if batch.blank is not None:
            amounts = {name: column.parts[0] for name, column in numbers.items() if self.kinds.get(name) == "number"}
            with np.errstate(all="ignore"):
                found = running.find(amounts, batch, mislabelled)
            ignored = batch.blank | found
            notes += totals.notes_on(batch, found)
        groupings = {name: as_grouping(batch.column(name), batch.written) for name in self.wanted.groupings}
        return TypedBatch(numbers, labels, groupings, batch.places, ignored, notes, batch.written, batch.whole)

    def _kind(self, name: str, cells: pl.Series, batch: Batch) -> Kind | None:
        """None while the column has shown no value."""
        if name not in self.kinds and cells.null_count() < len(cells):
            if cells.dtype == pl.String:
                if kind := self._kind_of_text(name, cells, batch):
                    column = chain([cells], self.part.look_ahead(name))
                    is_date = kind == "number" and batch.written and are_compact_dates(column)
                    self.kinds[name] = "date" if is_date else kind
            elif not (cells.dtype.is_float() and cells.is_nan().all()):  # pandas' way to say "all missing"
                self.kinds[name] = kind_of_type(cells)
        return self.kinds.get(name)

    def _kind_of_text(self, name: str, cells: pl.Series, batch: Batch) -> Kind | None:
        plain = cells.cast(pl.Float64, strict=False).is_finite().sum()
        if 2 * plain > len(cells) and not self.options.get("date_format"):
            return "number"  # the usual case, in one step
        values = present(cells, MISSING if batch.written else ("",)).drop_nulls()
        if batch.totals_labels is not None and not (is_label := values.str.contains(totals.LABEL)).all():
            values = values.filter(~is_label)
        if not len(values) or (name in self.wanted.as_numbers and not present(values).count()):
            return None
        return kind_of_text(values, self.part.look_ahead(name), self.options)

    def _not_numbers(self, name: str, cells: pl.Series, batch: Batch) -> LeastwiseError:
        text = present(cells.cast(pl.String))
        words = (text.is_not_null() & text.cast(pl.Float64, strict=False).is_null()).arg_true()
        row = words[0] if len(words) else cells.is_not_null().arg_true()[0]
        return LeastwiseError(
            f"Column {quoted(name)} is used as numbers, but it holds text or categories, such as {quoted(cells[row])} "
            f"on {batch.places.name(row)}. Use another column, or convert this one to numbers."
        )

    def _spelling(self, name: str, kind: Kind) -> Spelling:
        if name not in self.spellings:
            self.spellings[name] = Spelling(name, kind, self.options)
        return self.spellings[name]

    def _parse(self, name: str, kind: Kind, cells: pl.Series, batch: Batch, request: Request) -> pl.Series:
        spelling = self._spelling(name, kind)
        marks = list(spelling.candidates)
        prefers_point = marks == ["point"] or (batch.point_first and "point" in marks)
        if prefers_point and (plain := as_plain(cells)).count() == cells.count():
            if plain.dtype == pl.Float64 and name not in {*self.wanted.as_labels, *self.wanted.groupings}:
                request.plain.add(name)
            if marks[1:] and cells.str.contains(".", literal=True).any():
                spelling.keep(["point"])
            return plain
        return spelling.read(present(cells), batch.places, partial(self._settle, batch))

    def _settle(self, batch: Batch, spelling: Spelling) -> None:
        if spelling.is_number:
            if batch.point_first:
                spelling.keep(["point"])
                return
            # One file has one decimal mark, so another column may show it.
            others = [present(cells) for cells in map(batch.column, batch.cells) if cells.dtype == pl.String]
            shown = {next(iter(fit)) for cells in others if len(fit := fitting(number_spellings({}), cells)) == 1}
            shown |= {mark for other in self.spellings.values() if other.is_number for mark in _settled(other)}
            if len(shown) == 1:
                spelling.keep(shown)
                return
        spelling.rule_out(self.part.look_ahead(spelling.column))


def _settled(spelling: Spelling) -> list[str]:
    return list(spelling.candidates) if len(spelling.candidates) == 1 else []
