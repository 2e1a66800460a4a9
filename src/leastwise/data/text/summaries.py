"""Rows of totals, averages and the like. A label proves little (Total is also a company), so the proof is arithmetic.

The evidence against a row is the chance that an ordinary row would come as close to a statistic of the rows above.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from leastwise.data.batch import Page
from leastwise.data.header import is_number
from leastwise.data.places import Places
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats, Integers, Mask

_SUM = "totals?|totale|totaal|totalt|sum|suma|summe|summa|gesamt(?:summe)?|insgesamt|"
_SUM += "合计|合計|总计|總計|小计|итого|всего|합계"
_STATISTIC = (
    r"averages?|avg\.?|mean|median|min|max|minimum|maximum|std\.? ?dev\.?|st\.? ?dev\.?|std|sd|standard deviation|"
    "variance|count|all|overall|mittelwert|durchschnitt|moyenne|promedio|平均值?|среднее|평균"
)
_LABEL = rf"(?i)^[\s*]*(?:grand\s+|sub[- ]?)?(?:{_SUM}|{_STATISTIC})[\s*]*[:：]?$"
_LOOSE_LABEL = rf"{_LABEL}|(?:^|\s)(?:sub-?)?(?:{_SUM}|average|mean)(?:$|[\s:：])"

_PROOF, _SUSPICION, _WITH_LABEL = 1e-6, 1e-4, 2e-2  # chances
_CLOSING_ROWS = 24
_SAMPLE_ROWS = 4000  # the top of a table gives its spread, and is searched row by row
_COLUMNS = 12
_SECTIONS = 64  # a subtotal may span this many earlier ones
_ROUNDING = 2e-3  # a sum of rounded numbers may differ by this share from the rounded sum

Verdict = Literal["data", "labelled", "mixed", "summary"]


class Evidence(NamedTuple):
    chance: float  # of all the matches together
    chance_of_sums: float
    complete: bool  # every number in the row matches some statistic


@dataclass(frozen=True)
class RowsAbove:
    sums: Floats  # the count and the sum of each column
    sample: Floats  # the first rows
    last: Floats
    sections: tuple[Floats, ...]  # `sums` at the start, and at each summary row
    rows: int = 0

    @classmethod
    def none(cls, width: int) -> "RowsAbove":
        return cls(np.zeros((2, width)), np.empty((0, width)), np.zeros(width), (np.zeros((2, width)),))

    def plus(self, columns: Sequence[Floats], start: int, stop: int) -> "RowsAbove":
        if stop <= start or not columns:
            return replace(self, rows=self.rows + max(stop - start, 0))
        more = [column[start:stop] for column in columns]
        sums = np.array(
            [(len(v), total) if (total := v.sum()) == total else ((v == v).sum(), np.nansum(v)) for v in more]
        )
        room = _SAMPLE_ROWS - len(self.sample)
        sample = np.vstack([self.sample, np.transpose([v[:room] for v in more])]) if room else self.sample
        return RowsAbove(
            self.sums + sums.T, sample, np.array([v[-1] for v in more]), self.sections, self.rows + stop - start
        )

    def evidence(self, values: Floats, is_labelled: bool) -> Evidence:
        """Sums and means are tried since each earlier summary; other statistics only where a label leads to them."""
        given, nonzero = np.isfinite(values), np.ma.masked_invalid(np.where(self.sample == 0, np.nan, self.sample))
        if self.rows < 2 or not given.any():
            return Evidence(1.0, 1.0, False)
        step = np.array([_last_place(value) for value in values.tolist()])
        centre, spread = nonzero.mean(axis=0).filled(0), nonzero.std(axis=0).filled(0)
        # An ordinary value is taken to follow Student's t, with heavy tails, about the sample's values other than 0.
        freedom, scale = np.clip(nonzero.count(axis=0) - 1, 1, 3), np.hypot(spread, step)
        density = 0.4 / scale * (1 + ((values - centre) / scale) ** 2 / freedom) ** (-(freedom + 1) / 2)

        def chances(statistics: Floats, slack: Floats | float = 0.0) -> Floats:
            tolerance = step * (0.5 + 1e-9) + slack + 1e-12 * np.abs(values)
            chance = np.where((spread > 0) & (values != 0), np.minimum(2 * tolerance * density, 0.9), 0.9)
            return np.where(np.abs(values - statistics) <= tolerance, chance, 1.0)

        counts, sums = np.transpose(self.sums - np.array(self.sections), (1, 0, 2))
        sums = np.where(counts > 1, sums, np.nan)
        of_sums = chances(sums, np.minimum(step * np.sqrt(counts), _ROUNDING * np.abs(values)))
        if not is_labelled:  # in 1, 2, 4, 8, … each row is the sum of those above
            of_sums[:, np.abs(2 * self.last - values) <= 0.02 * np.abs(values)] = 1.0
        of_any = np.minimum(of_sums, chances(sums / counts))
        if is_labelled:
            sample = np.ma.masked_invalid(self.sample)
            others = [sample.std(axis=0, ddof=1), sample.std(axis=0), sample.var(axis=0, ddof=1), counts[0]]
            ranks = [np.nanmedian(self.sample, axis=0), sample.min(axis=0), sample.max(axis=0)]
            of_ranks = np.maximum(chances(np.ma.array(ranks).filled(np.nan)).min(axis=0), 1 / self.rows)
            of_any = np.minimum(of_any, np.minimum(chances(np.ma.array(others).filled(np.nan)).min(axis=0), of_ranks))
        best = np.argmin(of_any.prod(axis=1))
        return Evidence(of_any[best].prod(), of_sums[best].prod(), bool((of_any[best] < 1)[given].all()))


def _last_place(value: float) -> float:
    """The size of the last digit that a number shows."""
    digits, _, exponent = f"{value:.12g}".partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


@dataclass
class Summaries:
    """Follows one part from top to bottom. `choice` settles mixed evidence; None refuses it."""

    choice: str | None
    levels: set[str]  # labels that are known to be data
    above: RowsAbove | None = None
    notes: list[str] = field(default_factory=list)

    def find(
        self, page: Page, places: Places, columns: Sequence[Floats], strays: Mask, categories: Collection[int]
    ) -> Integers:
        """The summary rows of the next batch. `categories` are the positions of the columns used as such."""
        columns = columns[:_COLUMNS]
        before = self.above or RowsAbove.none(len(columns))
        with np.errstate(all="ignore"):
            text = page.text_of(rows := self._rows_to_search(before, columns, strays, page.final))
            labels = _labels(text, rows)
            if len(rows) < len(strays) and any(row < len(strays) - _CLOSING_ROWS for row in labels):
                labels = _labels(text := page.text_of(rows := np.arange(len(strays))), rows)
            if not columns:  # with no numbers to prove it, a label matters only where it would be taken for a level
                labels = {row: label for row, label in labels.items() if label[0] in categories}
            while True:
                search = _Search(self, before, columns, strays, text, rows, labels, page.final)
                verdicts = dict(search.verdicts())
                # A label that rows of data share is a level, wherever else it stands.
                shared = {labels[row][1] for row in labels if verdicts.get(row, "data") in ("data", "labelled")}
                if not any(labels[row][1] in shared - self.levels for row in search.by_label):
                    break
                self.levels |= shared
            self.above = search.above
            self.levels |= {label for label in shared if sum(label == other for _, other in labels.values()) > 1}
        found = [row for row, verdict in verdicts.items() if verdict == "summary"]
        as_levels = [labels[row] for row in found if row in labels and labels[row][0] in categories]
        for row, verdict in verdicts.items():
            if self.choice is None and (verdict == "mixed" or (row in labels and as_levels.count(labels[row]) > 1)):
                raise LeastwiseError(
                    f"The row on {places.name(row)} may be an observation, or a total or other summary of the rest. "
                    "Pass --summary-rows keep or --summary-rows skip (summary_rows= in Python)."
                )
            if verdict == "labelled" and labels[row][1] not in self.levels and not self.notes:
                self.notes.append(
                    f"The row on {places.name(row)} is labelled as a summary, but its numbers do not bear that out, "
                    "so it was kept. If it is not an observation, pass --summary-rows skip."
                )
        skipped = ("summary", "mixed", "labelled") if self.choice == "skip" else ("summary",)
        return np.array([row for row, verdict in verdicts.items() if verdict in skipped], int)

    def _rows_to_search(self, above: RowsAbove, columns: Sequence[Floats], strays: Mask, final: bool) -> Integers:
        """The top and the bottom of a table; and all rows once one is a summary, or large enough to be a sum."""
        size, top = len(strays), max(_SAMPLE_ROWS - above.rows, 0)
        searched = strays.copy()
        searched[:top] = True
        searched[max(size - _CLOSING_ROWS, 0) :] |= final
        for k, column in enumerate(columns[:3]):
            usual = np.fmax.reduce(np.abs(np.append(above.sample[:, k], column[:top])), initial=0)
            if np.fmax.reduce(column, initial=0) > 100 * usual > 0:
                searched |= column > 100 * usual
        return np.arange(size) if above.sections[1:] else np.flatnonzero(searched)


def _labels(text: pl.DataFrame, rows: Integers) -> dict[int, tuple[int, str]]:
    """The column and the text of each row's cell that reads like "Total" or "East total"."""
    cells = pl.concat(text.get_columns(), rechunk=False)
    found = cells.str.contains(_LOOSE_LABEL).arg_true()
    pairs = zip(found.to_list(), cells.gather(found).to_list(), strict=True)
    return {int(rows[k % len(rows)]): (k // len(rows), label) for k, label in reversed(list(pairs))}


class _Search:
    """One walk down a batch, which stops at each row that could be a summary."""

    def __init__(
        self,
        part: Summaries,
        above: RowsAbove,
        columns: Sequence[Floats],
        strays: Mask,
        text: pl.DataFrame,
        rows: Integers,
        labels: dict[int, tuple[int, str]],
        final: bool,
    ) -> None:
        self.above, self.columns, self.strays, self.text, self.rows = above, columns, strays, text, rows
        self.labels = {row: label for row, (_, label) in labels.items() if label not in part.levels}
        self.by_label: list[int] = []  # rows whose verdict leans on their label
        self.values = np.transpose([column[rows] for column in columns]).reshape(len(rows), len(columns))
        has_numbers = np.isfinite(self.values).any(axis=1)
        self.is_labelled = np.isin(rows, list(self.labels))
        filled = rows[has_numbers | self.is_labelled]
        self.closing = filled[-_CLOSING_ROWS:] if final else filled[:0]
        self.last_unlabelled = rows[has_numbers & ~self.is_labelled].max(initial=-1) if final else len(strays)
        self.stops = self.is_labelled | (strays[rows] & has_numbers) | np.isin(rows, self.closing[-4:])
        running = np.array([np.cumsum(np.nan_to_num(column[: rows.max(initial=-1) + 1]))[rows] for column in columns])
        self.sums_before = running.T.reshape(self.values.shape) - np.nan_to_num(self.values)

    def verdicts(self) -> Iterator[tuple[int, Verdict]]:
        added, position, last_summary = 0, 0, -2
        offset = self.above.sums[1] - self.above.sections[-1][1]  # makes `sums_before` start at the last summary
        while (position := self._next(position, offset, last_summary)) < len(self.rows):
            row = int(self.rows[position])
            self.above, added = self.above.plus(self.columns, added, row), row
            verdict = self._verdict(position, row, follows_summary=last_summary == position - 1)
            yield row, verdict
            if verdict in ("summary", "mixed"):
                start, *others = self.above.sections
                self.above = replace(self.above, sections=(start, *others[-_SECTIONS:], self.above.sums))
                offset = -self.sums_before[position] - np.nan_to_num(self.values[position])
                added, last_summary = row + 1, position
            position += 1
        self.above = self.above.plus(self.columns, added, len(self.strays))

    def _next(self, position: int, offset: Floats, last_summary: int) -> int:
        if position == last_summary + 1:
            return position
        for start in range(position, len(self.rows), 512):
            values, stretch = self.values[start : start + 512], slice(start, start + 512)
            is_sum = np.abs(values - self.sums_before[stretch] - offset) < 2 * _ROUNDING * np.abs(values)
            if len(found := np.flatnonzero(self.stops[stretch] | is_sum.any(axis=1))):
                return start + int(found[0])
        return len(self.rows)

    def _verdict(self, position: int, row: int, follows_summary: bool) -> Verdict:
        values, label, is_stray = self.values[position], self.labels.get(row, ""), self.strays[row]
        is_last, is_closing = row > self.last_unlabelled, row in self.closing
        is_exact = bool(re.match(_LABEL, label))
        chance, of_sums, complete = self.above.evidence(values, bool(label) or (follows_summary and is_closing))
        if label:
            self.by_label += [row] if chance > _PROOF and not is_stray else []
            is_sum = bool(re.search(f"(?i){_SUM}|all", label))
            if of_sums < _WITH_LABEL or (complete and (of_sums < 1 if is_sum else is_last and chance < 0.05)):
                return "summary"
            if chance < 10 * _SUSPICION and (complete or is_last):
                return "summary"
            if is_last and (is_exact or is_stray) and (is_stray or follows_summary or not np.isfinite(values).any()):
                return "summary"
            is_outsized = self.above.rows > 1 and (np.abs(values) > 2 * np.nanmax(np.abs(self.above.sample), 0)).any()
            if is_last and (is_outsized or (complete and is_exact)):
                return "mixed"
            return "labelled" if is_exact and is_last else "data"
        if self.above.rows < 4 or (np.abs(values) > 2**53).any():
            return "data"
        if is_stray:
            return "summary" if chance < _WITH_LABEL and (complete or of_sums < _WITH_LABEL) else "data"
        if follows_summary and is_closing and complete and chance < _WITH_LABEL / 10:
            return "summary"
        # Of many rows, one matches by chance. A label that stands out from its column makes that less likely.
        trials = len(self.closing) - np.searchsorted(self.closing, row) if is_closing else self.above.rows
        if chance * trials > _WITH_LABEL:
            return "data"
        cells, previous = self.text.row(position), self.text.row(max(position - 1, 0))
        lacks_label = any(above and not cell for cell, above in zip(cells[:2], previous, strict=False))
        words = [(k, cell) for k, cell in enumerate(cells) if cell and not is_number(cell)]
        has_own_label = lacks_label or any((self.text[:, k] == cell).sum() == 1 for k, cell in words[:8])
        chance, of_sums = (value * trials * (0.01 if lacks_label else 1) for value in (chance, of_sums))
        if complete and has_own_label and chance < _PROOF and (of_sums < _WITH_LABEL or lacks_label):
            return "summary"
        if complete and (of_sums < _SUSPICION or (has_own_label and is_closing and chance < _SUSPICION)):
            return "mixed"
        return "mixed" if of_sums < _PROOF and (has_own_label or is_closing) else "data"
