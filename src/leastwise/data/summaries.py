"""Rows of totals, averages and the like. One is left out only if it is marked and adds up.

A label proves little, since Total is also a company, and so does arithmetic, since 1, 2, 3, 4, 10 is a usual series of
standards. The evidence is the chance that an ordinary row would match as closely, made smaller by the mark.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from leastwise.data.batch import Batch
from leastwise.data.header import folded
from leastwise.data.marks import Mark, Words, marks_in, naming, pattern
from leastwise.data.places import Places
from leastwise.data.totals import (
    LAYERS,
    PROOF,
    SAMPLE_ROWS,
    SUSPICION,
    Ledger,
    Range,
    chance,
    doubtful,
    is_close,
    is_proportional,
    others,
    sums_of,
)
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.wording import Caution

_CLOSING_ROWS = 24
_SEARCHED_CELLS = 100_000  # for marks, from the top of a table
_COLUMNS = 12
_SECTIONS = 64  # a subtotal may span this many earlier ones
_SORTS = ("sum", "mean")
_FAILURES = 8  # of one mark, after which its rows are taken for data

# By default a "suspect" row is kept with a caution, and a "doubtful" one is refused.
Verdict = Literal["data", "suspect", "doubtful", "summary"]


@dataclass
class Summaries:
    """Follows one part from top to bottom."""

    words: Words
    choice: Literal["refuse", "caution", "pass", "skip"]  # what becomes of a doubtful row
    levels: set[str]  # patterns of labels that are known to be data
    numeric: Collection[str]  # the model's columns, folded
    categories: Collection[str]
    known: Sequence[Places] = ()  # totals that an earlier pass found
    ledger: Ledger | None = None  # of the rows kept so far
    sections: list[Floats] = field(default_factory=list)  # the ledger's sums at each summary row
    notes: list[str] = field(default_factory=list)

    @np.errstate(all="ignore")
    def find(
        self, batch: Batch, columns: Sequence[Floats], ranges: Sequence[Range], strays: Mask, sums: Floats | None = None
    ) -> tuple[Integers, Ledger]:
        """The summary rows of the next batch, and the ledger of the rest."""
        places, columns = batch.places, columns[:_COLUMNS] or [np.full(len(strays), np.nan)]
        sums = None if sums is None else sums[:, :_COLUMNS]
        search = _Search(self, batch, columns, strays, Ledger.of(columns, places, ranges, sums))
        verdicts, self.sections = search.verdicts()
        known = [row for place in self.known for row in places.find(place)]
        rows = [*known, *(row for row, verdict in sorted(verdicts.items()) if self._leaves_out(verdict, places, row))]
        own = Ledger.of(_without(columns, rows), places) if rows else search.own
        whole = self.ledger + own if self.ledger else own
        if (total := whole.total()) and total.chance < 1 and not verdicts.keys() & set(places.find(total.row.place)):
            if here := places.find(total.row.place):
                verdict = search.unmarked(here[0], total.chance, whole.sample)
                if self._leaves_out(verdict, places, here[0]):
                    found = [places.find(place) for place in whole.with_subtotals(total)]
                    rows += [row for (row,) in found] if all(found) else []
                    own = Ledger.of(_without(columns, rows), places)
            elif total.chance < SUSPICION and self.choice != "skip":  # it is too late to leave the row out
                self._leaves_out("doubtful", total.row.place, 0)
        self.ledger = self.ledger + own if self.ledger else own
        return np.array(sorted(set(rows)), int), own

    def _leaves_out(self, verdict: Verdict, places: Places, row: int) -> bool:
        if verdict in ("data", "summary") or self.choice == "skip":
            return verdict != "data"
        if verdict == "doubtful" and self.choice == "refuse":
            raise doubtful(places.name(row))
        if not self.notes and self.choice != "pass":
            kept = f"The row on {places.name(row)} is labelled like a total or other summary, or adds up like one"
            self.notes.append(
                Caution(f"{kept}. That is no proof, so it was kept. If it is one, pass --summary-rows skip.")
            )
        return False


def _without(columns: Sequence[Floats], rows: list[int]) -> list[Floats]:
    left_out = np.zeros(len(columns[0]), bool)
    left_out[rows] = True
    return [np.where(left_out, np.nan, column) for column in columns]


@dataclass
class _Search:
    """Compares a batch's marked rows with all the rest, and with each run of rows above them."""

    part: Summaries
    batch: Batch
    columns: Sequence[Floats]
    strays: Mask
    own: Ledger

    def verdicts(self) -> tuple[dict[int, Verdict], list[Floats]]:
        """With the part's sections."""
        part, page, size = self.part, self.batch.page, len(self.strays)
        above = len(part.ledger.sample) if part.ledger else 0
        sums = list(self._sums_of_runs()) if part.sections or not above else []
        if not (page or sums or part.sections or part.choice == "skip" or self._may_add_up()):
            return {}, []
        top = min(SAMPLE_ROWS, _SEARCHED_CELLS // len(page.header) if page else size, size + above) - above
        odd = [*self.own.outsized, *np.flatnonzero(self.strays)[:SAMPLE_ROWS], *self._tail]
        rows = np.union1d(np.arange(size if part.sections else top), np.array(odd, int))
        if not len(rows):
            return {}, []
        verdicts, sections = self._judged(rows, sums)
        if len(rows) < size and any(row < size - _CLOSING_ROWS for row in verdicts):
            return self._judged(np.arange(size), sums)
        return verdicts, sections

    @cached_property
    def _tail(self) -> list[int]:
        """The closing rows that have a number or a word for one. Any batch of a frame may be its last."""
        size, page = len(self.strays), self.batch.page
        rows = range(max(size - _CLOSING_ROWS, 0), size) if not page or page.final else ()
        return [row for row in rows if self.strays[row] or np.isfinite(self._values(row)).any()]

    def _values(self, row: int) -> Floats:
        return np.array([column[row] for column in self.columns])

    def _rows(self, start: int, end: int) -> Floats:
        return np.transpose([column[start:end] for column in self.columns])

    def _may_add_up(self) -> bool:
        """Whether a frame has a total, a subtotal or a mean, so that its text is worth reading."""
        whole = self.part.ledger + self.own if self.part.ledger else self.own
        counts, sums = whole.sums
        is_mean = np.isclose(self._rows(-1, len(self.strays)), sums / counts, rtol=1e-4, atol=0).all()
        outsized = sorted(self.own.outsized)[:1]
        is_sum = any(
            is_close(self._values(row), np.array([np.nansum(v[:row]) for v in self.columns])).any() for row in outsized
        )
        return bool(is_mean or is_sum or self.own.total() or whole.total())

    def _sums_of_runs(self) -> Iterator[int]:
        """Rows that are, in two columns or more, the sum of those since the last such row."""
        start, ledger, sections = 0, self.part.ledger, self.part.sections
        carried = (ledger.sums - sections[-1])[1] if ledger and sections else 0.0
        repeats = 0  # a row like the one above is its sum, as every other row of two timestamps is
        while repeats < _FAILURES and len(values := np.nan_to_num(self._rows(start, start + SAMPLE_ROWS // 4))):
            matches = is_close(values, carried + values.cumsum(axis=0) - values).sum(axis=1)
            if not len(found := np.flatnonzero(matches >= min(2, len(self.columns)))):
                return
            yield start + int(found[0])
            start, carried = start + int(found[0]) + 1, 0.0
            repeats = repeats + 1 if found[0] < 2 else 0

    def _judged(self, rows: Integers, sums: list[int]) -> tuple[dict[int, Verdict], list[Floats]]:
        part, text = self.part, self.part.words.of(self.batch, rows)
        marks = marks_in(text, rows, {name for name in text.columns if folded(name) in part.numeric})
        marks = {row: mark for row, mark in marks.items() if pattern(mark.label) not in part.levels}
        verdicts, sections = self._walk(marks, sums)
        shared = Counter(pattern(mark.label) for mark in marks.values() if mark.label)
        proven = Counter(pattern(mark.label) for row, mark in marks.items() if verdicts.get(row) == "summary")
        if levels := {label for label, count in shared.items() if count > 1 and 2 * proven[label] <= count}:
            part.levels |= levels
            return self._judged(rows, sums)
        for row, mark in marks.items():
            # Male, Female and Total in every year: a level, and a sum too. Or one subtotal that does not add up.
            is_level = folded(mark.column) in part.categories
            if mark.label and proven[pattern(mark.label)] > 1 and (is_level or verdicts.get(row) != "summary"):
                verdicts[row] = "doubtful"
        return verdicts, sections

    def _walk(self, marks: dict[int, Mark], sums: list[int]) -> tuple[dict[int, Verdict], list[Floats]]:
        earlier, sections = self.part.ledger, list(self.part.sections)
        above = earlier.sums if earlier else np.zeros_like(self.own.sums)
        marked = np.array([self._values(row) for row in marks]).reshape(-1, len(self.columns))
        rest = above + self.own.sums - sums_of(marked)
        sample = np.delete(self.own.sample, [row for row in marks if row < SAMPLE_ROWS], axis=0)
        sample = np.vstack([earlier.sample, sample])[:SAMPLE_ROWS] if earlier else sample
        # Subtotals in any order add up, together, to the rest.
        layers = np.array([rest * [[1], [layers]] for layers in LAYERS])
        together = chance(sums_of(marked)[1], layers, sample, ["sum"], True) if len(marks) > 1 else np.inf
        plain = [row for row in self._tail if row not in marks]
        foot = plain[-1] if plain else self._tail[0] if self._tail else len(self.strays)  # only marked rows follow it
        strays = np.flatnonzero(self.strays)[:_SECTIONS].tolist()
        verdicts, added, balance = dict[int, Verdict](), 0, Counter[Mark | None]()
        closing = -2  # the last summary of the rows above it
        for row in sorted({*marks, *sums, *strays, *plain[-4:]}):
            mark = marks.get(row)
            if balance[mark] < -_FAILURES and row not in self._tail:
                continue
            above, added = above + sums_of(self._rows(added, row)), row
            runs = np.array([above, *(above - section for section in sections), *([rest] if mark else [])])
            follows = closing == row - 1 and row > foot - 4
            verdict = "summary" if mark and together < PROOF else self._verdict(row, mark, runs, sample, foot, follows)
            # What follows a table's one row of averages is more statistics, whatever they are called.
            if verdict == "data" and follows and row in plain and self._closes_table(row - 1, marks):
                verdict = "doubtful"
            if verdict == "summary" and (follows or chance(self._values(row), runs[:1], sample, _SORTS, True) < 1):
                closing = row
            balance[mark] += 1 if verdict == "summary" else -1
            if verdict != "data":
                verdicts[row] = verdict
            if verdict in ("summary", "doubtful"):
                sections, added = [*sections[-_SECTIONS:], above], row + 1
        return verdicts, sections

    @staticmethod
    def _closes_table(row: int, marks: dict[int, Mark]) -> bool:
        return row in marks and marks[row].is_exact and list(marks.values()).count(marks[row]) == 1

    def _verdict(self, row: int, mark: Mark | None, runs: Floats, sample: Floats, foot: int, follows: bool) -> Verdict:
        """`follows` says that the row is under a summary, near the foot."""
        values, is_stray, at_foot = self._values(row), bool(self.strays[row]), row >= foot
        label, is_exact = (mark.label, mark.is_exact) if mark else ("", False)
        sorts = (mark and mark.sorts) or ([*_SORTS, "other"] if follows else [*_SORTS])
        is_labelled = bool(label) or is_stray
        if not is_labelled and row < foot - 4:  # of many rows, one is the mean by chance
            sorts = ["sum"]
        if follows and not mark:
            sample = others(sample, values)
        found = chance(values, runs, sample, sorts, is_labelled or follows) * (1e-2 if follows else 1)
        if is_labelled:
            found *= (1e-4 if is_exact or is_stray else 1e-3) * (1 if at_foot or sorts == ["sum"] else 100)
        elif mark:
            found *= 1e-2 if at_foot else 0.3
        elif not follows:
            return self.unmarked(row, found * (1 if at_foot else 5), sample)
        needed = SUSPICION if np.isnan(values).any() else PROOF  # a row with a gap is not fitted anyway
        if found < needed or (label and at_foot and (is_stray or not np.isfinite(values).any())):
            return "summary"
        is_outsized = len(sample) > 1 and not (np.abs(values) <= 2 * np.fmax.reduce(np.abs(sample))).any()
        if found < SUSPICION or (label and at_foot and (follows or (is_exact and is_outsized))):
            return "doubtful"
        may_head = not (row or self.part.ledger) and "sum" in sorts
        return "suspect" if is_exact and (at_foot or may_head or is_outsized) else "data"

    def unmarked(self, row: int, found: float, sample: Floats) -> Verdict:
        """For a row that adds up with this chance. A name of its own may be a label in a language that is not known."""
        if found >= SUSPICION or np.isnan(values := self._values(row)).any():
            return "data"
        rows = np.arange(max(row - 20, 0), min(row + 20, len(self.strays)))
        name = naming(self.part.words.of(self.batch, rows), row - rows[0])
        if name == "alike":
            return "data"
        is_explained = name == "none" and is_proportional(others(sample, values))
        return "doubtful" if found < PROOF and not is_explained else "suspect"
