"""Rows of totals or averages. A label proves little (Total is also a company), so the numbers must bear it out."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import polars as pl

from leastwise.data.batch import Batch
from leastwise.support.arrays import Array, Floats, Mask

_WORD = r"(?:totals?|totale|totaal|sum|suma|summe|gesamt(?:summe)?|insgesamt|合计|合計|总计|總計|小计|итого|всего|합계)"
_MEAN_WORD = r"(?:averages?|avg\.?|mean|mittelwert|durchschnitt|moyenne|promedio|平均值?|среднее|평균)"
_TOTAL_LABEL, _MEAN_LABEL, LABEL = (
    rf"(?i)^[\s*]*(?:grand\s+|sub[- ]?)?(?:{words})[\s*]*[:：]?\s*$"
    for words in (_WORD, _MEAN_WORD, f"{_WORD}|{_MEAN_WORD}")
)
_LOOSE_LABEL = rf"(?i)(?:^|\s)(?:sub-?)?{_WORD}(?:$|[\s:：])"
LOOSE, EXACT, MEAN = 1, 2, 3

CLOSING_ROWS = 8  # notes may follow the totals row
_ROUNDING = 2e-3  # totals are often shown rounded
_MEAN_ROUNDING = 2e-2  # and averages to fewer digits


def label_positions(header: Sequence[str]) -> set[int]:
    """Where a label is looked for on every row: the first column, and the first that has a name."""
    return {0, next((k for k, cell in enumerate(header) if cell.strip()), 0)}


def label_strength(columns: Sequence[pl.Series], closing: Sequence[Sequence[str]], blank: Mask) -> Array | None:
    """For each row, whether a label column says "Total" or, loosely, "East total".

    `closing` has every cell of the last rows that are not blank, where the label may stand in any column.
    """
    strength = np.zeros(len(blank), np.int8)
    for column in columns:
        if column.dtype == pl.String and column.str.contains(f"(?i){_WORD}|{_MEAN_WORD}").any():
            strength = np.maximum(strength, _strength(column))
            is_mean = column.str.contains(_MEAN_LABEL)
            if is_mean.sum() == 1:  # any more, and it is a grade
                strength[is_mean.arg_true()[0]] = MEAN
    labels = _strength(pl.Series(list(chain(*closing)), dtype=pl.String))
    if labels.any():
        by_row = np.split(labels, np.cumsum([len(cells) for cells in closing[:-1]], dtype=int))
        for row, found in zip(np.flatnonzero(~blank)[::-1], by_row[::-1], strict=False):
            strength[row] = found.max(initial=strength[row])
    return strength if strength.any() else None


def labels_among(cells: pl.Series, strength: Array) -> Mask:
    """Which cells are their row's label."""
    return cells.str.contains(LABEL).fill_null(False).to_numpy() & (strength > 0)


def _strength(cells: pl.Series) -> Array:
    loose, exact = (cells.str.contains(label).fill_null(False).to_numpy() for label in (_LOOSE_LABEL, _TOTAL_LABEL))
    return np.where(exact, EXACT, loose).astype(np.int8)


class RunningTotals:
    """Sums of a file's numeric columns: since the start, and since the last totals row."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.overall = np.zeros(len(names))
        self.counts = np.zeros(len(names))
        self.recent = np.zeros(len(names))
        self.largest = np.zeros(len(names))
        self.rows = self.recent_rows = 0

    def find(self, numbers: Mapping[str, Floats], batch: Batch, certain: Mask) -> Mask:
        """Which rows of the next batch are totals. `certain` marks rows with a label in place of a number."""
        found, start, strength = certain.copy(), 0, batch.totals_labels
        if strength is not None:
            filled = np.logical_or.reduce([strength == EXACT, *map(np.isfinite, numbers.values())])
            last = np.flatnonzero(filled & (strength != MEAN)).max(initial=-1) if batch.final else len(found)
            last_unlabelled = np.flatnonzero(filled & (strength == 0)).max(initial=-1) if batch.final else len(found)
            for row in np.flatnonzero(strength).tolist():
                self._add(numbers, start, row)
                values = np.array([numbers[name][row] if name in numbers else np.nan for name in self.names])
                if strength[row] == MEAN:
                    found[row] |= row > last_unlabelled and self._are_means(values)
                else:
                    found[row] |= self._are_sums(values, strength[row] == EXACT and row == last)
                start = row + found[row]
                if found[row]:
                    self.recent, self.recent_rows = np.zeros(len(self.names)), 0
        self._add(numbers, start, len(found))
        return found

    def _add(self, numbers: Mapping[str, Floats], start: int, stop: int) -> None:
        for k, name in enumerate(self.names):
            if name in numbers and stop > start:
                values = numbers[name][start:stop]
                if np.isnan(total := values.sum()):
                    values = values[~np.isnan(values)]
                    total = values.sum()
                self.overall[k] += total
                self.counts[k] += len(values)
                self.recent[k] += total
                self.largest[k] = np.abs(values[:: len(values) // 2000 + 1]).max(initial=self.largest[k])
        self.rows += stop - start
        self.recent_rows += stop - start

    def _are_means(self, values: Floats) -> bool:
        given = np.isfinite(values)
        errors = np.abs(values - self.overall / self.counts)
        return self.rows > 1 and bool((errors <= _MEAN_ROUNDING * np.abs(values))[given].all())

    def _are_sums(self, values: Floats, is_closing_label: bool) -> bool:
        given = np.isfinite(values) & (values != 0)
        if self.rows < 2 or not given.any():
            return is_closing_label and self.rows > 0 and bool(np.isnan(values).all())

        def matches(expected: Floats) -> Mask:
            return (np.abs(values - expected) <= _ROUNDING * np.abs(values))[given]

        if is_closing_label:  # other columns may hold an average, or the rows above may have been filtered
            outsized = np.abs(values[given]) > 2 * self.largest[given]
            return bool(matches(self.overall).any() or matches(self.recent).any() or outsized.all())
        return bool(matches(self.overall).all() or (self.recent_rows > 1 and matches(self.recent).all()))


def notes_on(batch: Batch, found: Mask) -> tuple[str, ...]:
    if (strength := batch.totals_labels) is None:
        return ()
    notes = [
        f"The {'averages' if strength[row] == MEAN else 'totals'} row on {batch.places.name(row)} was left out."
        for row in np.flatnonzero(found)[:3]
    ]
    if (more := int(found.sum()) - len(notes)) > 0:
        notes.append(f"So were {more:,} more totals rows after it.")
    for row in np.flatnonzero((strength == EXACT) & ~found & ~np.asarray(batch.blank))[:1]:
        notes.append(
            f"The row on {batch.places.name(row)} is labelled as a total, but its numbers are not the sums of "
            "the rows above, so it was kept. Delete it if it is not an observation."
        )
    return tuple(notes)
