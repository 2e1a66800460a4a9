"""Totals rows. A label alone proves little (Total is also a company), so the numbers must bear it out."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from leastwise.arrays import Array, Floats, Mask

_WORD = r"(?:totals?|totale|totaal|sum|suma|summe|gesamt(?:summe)?|insgesamt|合计|合計|总计|總計|小计|итого|всего|합계)"
LABEL = rf"(?i)^[\s*]*(?:grand\s+|sub[- ]?)?{_WORD}[\s*]*[:：]?\s*$"
_LOOSE_LABEL = rf"(?i)(?:^|\s)(?:sub-?)?{_WORD}(?:$|[\s:：])"
LOOSE, EXACT = 1, 2

_ROUNDING = 2e-3  # totals are often shown rounded


def label_positions(header: Sequence[str]) -> set[int]:
    """Where a label is looked for on every row: the first column, and the first that has a name."""
    return {0, next((k for k, cell in enumerate(header) if cell.strip()), 0)}


def label_strength(columns: Sequence[pl.Series], last_row: Sequence[str], blank: Mask) -> Array | None:
    """For each row, whether a label column (or in the last row, any cell) says "Total" or, loosely, "East total"."""
    strength = np.zeros(len(blank), np.int8)
    for column in columns:
        if column.dtype == pl.String:
            strength = np.maximum(strength, _strength(column))
    if not blank.all():
        last = len(blank) - 1 - np.argmin(blank[::-1])
        strength[last] = _strength(pl.Series(last_row, dtype=pl.String)).max(initial=strength[last])
    return strength if strength.any() else None


def _strength(cells: pl.Series) -> Array:
    loose, exact = (cells.str.contains(pattern).fill_null(False).to_numpy() for pattern in (_LOOSE_LABEL, LABEL))
    return np.where(exact, EXACT, loose).astype(np.int8)


class RunningTotals:
    """Sums of a file's numeric columns: since the start, and since the last totals row."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.overall = np.zeros(len(names))
        self.recent = np.zeros(len(names))
        self.largest = np.zeros(len(names))
        self.rows = self.recent_rows = 0

    def find(self, numbers: Mapping[str, Floats], strength: Array | None, certain: Mask, last: int | None) -> Mask:
        """Which rows of the next batch are totals. `certain` marks rows with a label in place of a number."""
        found, start = certain.copy(), 0
        for row in np.flatnonzero(strength).tolist() if strength is not None else ():
            assert strength is not None
            self._add(numbers, start, row)
            values = np.array([numbers[name][row] if name in numbers else np.nan for name in self.names])
            found[row] |= self._bears_out(values, strength[row] == EXACT and row == last)
            start = row + found[row]
            if found[row]:
                self.recent, self.recent_rows = np.zeros(len(self.names)), 0
        self._add(numbers, start, len(certain))
        return found

    def _add(self, numbers: Mapping[str, Floats], start: int, stop: int) -> None:
        for k, name in enumerate(self.names):
            if name in numbers and stop > start:
                values = numbers[name][start:stop]
                total = values.sum()
                total = np.nansum(values) if np.isnan(total) else total
                self.overall[k] += total
                self.recent[k] += total
                self.largest[k] = np.fmax.reduce(np.abs(values[:: len(values) // 2000 + 1]), initial=self.largest[k])
        self.rows += stop - start
        self.recent_rows += stop - start

    def _bears_out(self, values: Floats, is_closing_label: bool) -> bool:
        given = np.isfinite(values) & (values != 0)
        if self.rows < 2 or not given.any():
            return is_closing_label and self.rows > 0 and bool(np.isnan(values).all())

        def matches(expected: Floats) -> Mask:
            return (np.abs(values - expected) <= _ROUNDING * np.abs(values))[given]

        if is_closing_label:  # other columns may hold an average, or the rows above may have been filtered
            outsized = np.abs(values[given]) > 2 * self.largest[given]
            return bool(matches(self.overall).any() or matches(self.recent).any() or outsized.all())
        return bool(matches(self.overall).all() or (self.recent_rows > 1 and matches(self.recent).all()))
