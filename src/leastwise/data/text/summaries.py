"""Rows of totals, averages and the like. A label proves little (Total is also a company), so the proof is arithmetic.

The evidence against a row is the chance that an ordinary row would match a statistic of the rows above as closely,
made smaller by whatever else sets the row apart.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from leastwise.data.batch import Page
from leastwise.data.header import is_number
from leastwise.data.places import Places
from leastwise.data.text.statistics import ROUNDING, SAMPLE_ROWS, RowsAbove
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.wording import Caution

_SUM = "total[est]?|totaal|summ?[ae]?|gesamt(?:summe)?|insgesamt|[合总總小][计計]|итого|всего|합계"
_MEAN = r"averages?|avg\.?|mean|mittelwert|durchschnitt|moyenne|promedio|平均值?|среднее|평균"
_OTHER = r"median|min|max|minimum|maximum|std?\.? ?dev\.?|std|sd|standard deviation|variance|count"
_WORDS = {"sum": f"{_SUM}|all|overall", "mean": f"{_MEAN}|all|overall", "other": _OTHER}
_LABEL = rf"(?i)^[\s*]*(?:grand\s+|sub[- ]?)?(?:{'|'.join(_WORDS.values())})[\s*]*[:：]?$"
_LOOSE_LABEL = rf"{_LABEL}|(?:^|\s)(?:sub-?)?(?:{_SUM}|{_MEAN})(?:$|[\s:：])"  # East total

_PROOF, _SUSPICION = 1e-6, 1e-4  # chances
_CLOSING_ROWS = 24
_SEARCHED_CELLS = 100_000  # for labels, from the top of a table
_COLUMNS = 12

Verdict = Literal["data", "labelled", "mixed", "summary"]


class Label(NamedTuple):
    column: int = -1
    text: str = ""


@dataclass
class Summaries:
    """Follows one part from top to bottom. Mixed evidence is refused, unless `choice` is "keep" or "skip"."""

    choice: str | None
    levels: set[str]  # labels that are known to be data
    above: RowsAbove | None = None
    notes: list[str] = field(default_factory=list)

    def find(
        self, page: Page, places: Places, columns: Sequence[Floats], strays: Mask, categories: Collection[int]
    ) -> Integers:
        """The summary rows of the next batch. `categories` are the positions of the columns used as such."""
        columns = columns[:_COLUMNS] or [np.full(len(places), np.nan)]
        above = self.above or RowsAbove.none(len(columns))
        with np.errstate(all="ignore"):
            walk = _Walk(page, columns, strays, above, self.levels)
            verdicts = dict(walk.verdicts())
            if levels := walk.levels_among(verdicts):
                self.levels |= levels
                walk = _Walk(page, columns, strays, above, self.levels)
                verdicts = dict(walk.verdicts())
        self.above = walk.above
        proven = Counter(walk.label(row) for row, verdict in verdicts.items() if verdict == "summary")
        for row, verdict in verdicts.items():
            # Male, Female and Total in every year: a level, and a sum too. Or one subtotal that does not add up.
            label = walk.label(row)
            if label.text and proven[label] > 1 and (verdict != "summary" or label.column in categories):
                verdict = verdicts[row] = "mixed"
            if verdict == "mixed" and self.choice is None:
                raise LeastwiseError(
                    f"The row on {places.name(row)} may be an observation, or a total or other summary of the rest. "
                    "Pass --summary-rows keep or --summary-rows skip (summary_rows= in Python)."
                )
            if verdict == "labelled" and self.choice is None and not self.notes:
                kept = f"The row on {places.name(row)} is labelled as a summary, but its numbers do not bear that out"
                self.notes.append(Caution(f"{kept}, so it was kept. If it is one, pass --summary-rows skip."))
        skipped = ("summary", "mixed", "labelled") if self.choice == "skip" else ("summary",)
        return np.array([row for row, verdict in verdicts.items() if verdict in skipped], int)


class _Walk:
    """Goes down a batch, and stops at each row that could be a summary."""

    def __init__(self, page: Page, columns: Sequence[Floats], strays: Mask, above: RowsAbove, levels: set[str]) -> None:
        self.page, self.columns, self.strays, self.above, self.levels = page, columns, strays, above, levels
        size = len(strays)
        tail = np.arange(max(size - _CLOSING_ROWS, 0), size) if page.final else np.arange(0)
        top = min(SAMPLE_ROWS, _SEARCHED_CELLS // len(page.header)) - above.rows
        searched = np.arange(size if above.sections[1:] else min(top, size))
        self.labels = self._labels(np.union1d(np.union1d(searched, tail), np.flatnonzero(strays)[:SAMPLE_ROWS]))
        unlabelled = [row for row in tail.tolist() if row not in self.labels and np.isfinite(self._values(row)).any()]
        self.last_plain = unlabelled[-1] if unlabelled else size - len(tail) - 1  # only labelled rows follow it
        outsized = [
            np.flatnonzero(column > 100 * np.fmax.reduce(np.abs(column[:SAMPLE_ROWS]), initial=largest))[:64]
            for column, largest in zip(columns[:3], above.largest, strict=False)
        ]
        stops = [np.array([*self.labels, *unlabelled[-4:], size]), np.flatnonzero(strays)[:SAMPLE_ROWS], *outsized]
        self.stops = np.unique(np.concatenate(stops))

    def _labels(self, rows: Integers) -> dict[int, Label]:
        """Each row's first cell that reads like "Total" or "East total"."""
        if not len(rows):
            return {}
        cells = pl.concat(self.page.text_of(rows).get_columns())
        found = (cells.str.contains(_LOOSE_LABEL) & ~cells.is_in(list(self.levels))).arg_true().reverse()
        return {int(rows[k % len(rows)]): Label(k // len(rows), cells[k]) for k in found}

    def label(self, row: int) -> Label:
        return self.labels.get(row, Label())

    def levels_among(self, verdicts: dict[int, Verdict]) -> set[str]:
        """Labels that rows share, of which no more than half are summaries."""
        rows = Counter(label.text for label in self.labels.values())
        proven = Counter(self.label(row).text for row, verdict in verdicts.items() if verdict == "summary")
        return {text for text, count in rows.items() if count > 1 and 2 * proven[text] <= count}

    def _values(self, row: int) -> Floats:
        return np.array([column[row] for column in self.columns])

    def verdicts(self) -> Iterator[tuple[int, Verdict]]:
        added, row, last_summary, balance, is_closed = 0, -1, -2, Counter[str](), False
        if not self.above.rows:  # a total may also head its rows
            below = self.above.plus([column[1:] for column in self.columns]) if self.page.final else self.above
            yield (row := 0), (verdict := self._verdict(0, below, follows_summary=False))
            added = int(verdict in ("summary", "mixed"))
        while (row := self._next(row + 1, added, last_summary)) < len(self.strays):
            if balance[label := self.label(row).text] < -8 and label:
                continue
            self.above, added = self.above.plus([column[added:row] for column in self.columns]), row
            verdict = self._verdict(row, self.above, follows_summary=row == last_summary + 1)
            # What follows a table's one row of averages is more statistics, whatever they are called.
            verdict = "mixed" if is_closed and verdict == "data" and np.isfinite(self._values(row)).any() else verdict
            is_closed |= verdict == "summary" and self._closes_table(row)
            balance[label] += 1 if verdict == "summary" else -1
            yield row, verdict
            if verdict in ("summary", "mixed"):
                self.above, added, last_summary = self.above.with_new_section(), row + 1, row
        self.above = self.above.plus([column[added:] for column in self.columns])

    def _closes_table(self, row: int) -> bool:
        label = self.label(row)
        is_near_end = self.page.final and self.last_plain - row < 5
        return is_near_end and bool(re.match(_LABEL, label.text)) and list(self.labels.values()).count(label) == 1

    def _next(self, start: int, added: int, last_summary: int) -> int:
        """The next stop, or any earlier row that is the sum of a short section."""
        stop = start if start == last_summary + 1 else int(self.stops[np.searchsorted(self.stops, start)])
        counts, sums = self.above.sums - self.above.sections[-1]
        end = min(stop, added + SAMPLE_ROWS - int(counts.max()))
        if end <= start:
            return stop
        values = np.nan_to_num([column[added:end] for column in self.columns])
        is_sum = np.abs(sums[:, None] + values.cumsum(axis=1) - 2 * values) < ROUNDING * np.abs(values)
        found = np.flatnonzero(is_sum.any(axis=0)[start - added :])
        return start + int(found[0]) if len(found) else stop

    def _verdict(self, row: int, rest: RowsAbove, follows_summary: bool) -> Verdict:
        values, label, is_stray = self._values(row), self.label(row).text, bool(self.strays[row])
        is_exact, at_foot = bool(re.match(_LABEL, label)), self.page.final and row >= self.last_plain
        is_first = not (row or self.above.rows)
        from_end = 0 if is_first else max(self.last_plain - row, 0) if self.page.final else _CLOSING_ROWS
        follows_summary &= from_end < 4
        sorts = [sort for sort, words in _WORDS.items() if re.search(rf"(?i)(?:\b|sub)(?:{words})(?!\w)", label)]
        sorts = sorts or ["sum", *["mean"] * (not is_first), *["other"] * follows_summary]
        chances = rest.chances(values, sorts, bool(label) or is_stray) if rest.rows > 1 else {}
        chance = min(chances.values(), default=np.inf) * (1e-2 if follows_summary else 1)
        if label or is_stray:
            chance *= (1e-4 if is_exact or is_stray else 1e-3) * (1 if at_foot or "sum" in chances else 100)
        elif chance < 1:  # of many rows, one matches by chance
            chance *= (1 + from_end if from_end < 4 else max(rest.rows, 30)) * self._oddness(row, "sum" in chances)
        needed = _SUSPICION if np.isnan(values).any() else _PROOF  # a row with a gap is not fitted anyway
        if chance < needed or (label and at_foot and (is_stray or not np.isfinite(values).any())):
            return "summary"
        is_outsized = rest.rows > 1 and (np.abs(values) > 2 * rest.largest)[np.isfinite(values)].all()
        if chance < _SUSPICION or (label and at_foot and (follows_summary or (is_exact and is_outsized))):
            return "mixed"
        return "labelled" if is_exact and (at_foot or (is_first and "sum" in sorts)) else "data"

    def _oddness(self, row: int, is_sum: bool) -> float:
        """A summary often lacks a name that every row above has, or has one of its own."""
        text = self.page.text_of(np.arange(max(row - 20, 0), row + 1))
        columns = [column.to_list() for column in text.get_columns()[:3]]
        if any(above and all(above) and not cell for *above, cell in columns):
            return 1e-2
        has_own_name = any(len(above) > 3 and not is_number(cell) and cell not in above for *above, cell in columns)
        return 0.1 if is_sum and has_own_name else 1.0
