"""Whether a row's numbers are a sum, a mean or the like of the rows above, and how likely that is to be chance."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.support.arrays import Floats, Mask

SAMPLE_ROWS = 4000
ROUNDING = 2e-3  # a sum of rounded numbers may differ by this share from the rounded sum
_SECTIONS = 64  # a subtotal may span this many earlier ones
_UNMATCHED = 10.0  # how much each number that matches nothing weakens the evidence


@dataclass(frozen=True)
class RowsAbove:
    sums: Floats  # the count and the sum of each column
    sample: Floats  # the first rows
    sections: tuple[Floats, ...]  # `sums` at the start, and at each summary row
    rows: int = 0

    @classmethod
    def none(cls, width: int) -> "RowsAbove":
        return cls(np.zeros((2, width)), np.empty((0, width)), (np.zeros((2, width)),))

    def plus(self, columns: Sequence[Floats]) -> "RowsAbove":
        sums = [(len(v), total) if (total := v.sum()) == total else ((v == v).sum(), np.nansum(v)) for v in columns]
        room = SAMPLE_ROWS - len(self.sample)
        sample = np.vstack([self.sample, np.transpose([v[:room] for v in columns])]) if room else self.sample
        return RowsAbove(self.sums + np.transpose(sums), sample, self.sections, self.rows + len(columns[0]))

    def with_new_section(self) -> "RowsAbove":
        return replace(self, sections=(self.sections[0], *self.sections[1:][-_SECTIONS:], self.sums))

    @property
    def largest(self) -> Floats:
        return np.fmax.reduce(np.abs(self.sample), initial=0)

    def chances(self, values: Floats, sorts: Collection[str], is_labelled: bool) -> dict[str, float]:
        """For each sort of statistic ("sum", "mean" or "other") that `values` match, the chance that an ordinary row
        would match as closely."""
        unit = np.array([_last_place(value) for value in values.tolist()])
        given = np.isfinite(values) & ((values != 0) | (np.abs(self.sums[1]) > self.sums[0] * 1e-3))
        counts, sums = np.transpose(self.sums - np.array(self.sections), (1, 0, 2))

        def near(statistics: Floats, slack: Floats | float = 0.0) -> Mask:
            return (values != 0) & (np.abs(values - statistics) <= unit * 0.50001 + slack + 1e-12 * np.abs(values))

        slack = np.minimum(unit * np.sqrt(counts), ROUNDING * np.abs(values))
        is_sum, is_mean = near(sums, slack) & (counts > 0), near(sums / counts) & (counts > 1)
        if not is_labelled:  # a repeat of the one large value is a sum of the rows above
            is_sum &= (counts > 2) & (np.abs(np.abs(values) / self.largest - 1) > 0.02)
        if len(self.sample) > 2:  # and so, nearly, is each of 1, 2, 4, 8, …
            doubles = np.isclose(values, self.sample[-3:] * [[8], [4], [2]], rtol=0.02).all(axis=0)
            is_sum &= ~doubles | (near(sums) & is_labelled)
        if "other" not in sorts and not (is_sum | is_mean).any():
            return {}
        by_chance = self._chance_within(values, unit)
        of_sums = np.where(is_sum, np.minimum(by_chance * np.where(near(sums), 1, 1 + 2 * slack / unit), 1), np.inf)
        if not is_labelled:  # changes add up to a level, and so to a later change, more often than their digits suggest
            of_sums = np.where(np.abs(values) > 1.5 * self.largest, of_sums, np.maximum(of_sums, 0.01))
        of_means = np.where(is_mean, by_chance, np.inf)
        tried = {"sum": np.minimum(of_sums, of_means)[is_sum.any(axis=1)], "mean": of_means}
        if "other" in sorts:
            ranks, spreads = self._others()
            of_ranks = np.where(near(ranks), np.maximum(by_chance, 1 / self.rows), np.inf)
            tried["other"] = np.vstack([of_ranks, np.where(near(spreads), by_chance, np.inf)])
        found = {}
        for sort in sorts:
            each = tried[sort][:, given]
            # Designed experiments end in centre points, so only a label or a sum excuses a number that is no match.
            each = each[(np.any if is_labelled or sort == "sum" else np.all)(np.isfinite(each), axis=1)]
            if each.size:
                found[sort] = float(np.minimum(each, _UNMATCHED).prod(axis=1).min())
        return found

    def _chance_within(self, values: Floats, unit: Floats) -> Floats:
        """That an ordinary value is this one: by a Cauchy distribution, on the grid that the column's values lie on."""
        chances = np.ones(len(values))
        for k in np.flatnonzero(np.isfinite(values)):
            column = self.sample[np.isfinite(self.sample[:, k]), k]
            steps = np.rint((column - values[k]) / unit[k]).clip(-(2.0**62), 2.0**62).astype(np.int64)
            grid = unit[k] * max(np.gcd.reduce(steps), 1)
            if len(column) and (spread := column.std()) > 0:
                scale = np.hypot(spread, grid)
                chances[k] = grid / scale / (np.pi * (1 + ((values[k] - column.mean()) / scale) ** 2))
        return chances

    def _others(self) -> tuple[Floats, Floats]:
        """The least, middle and greatest values; then the standard deviations, the variance and the count."""
        columns = [column[np.isfinite(column)] for column in self.sample.T]
        ranks = [np.quantile(v, [0, 0.5, 1]) if len(v) > 1 else [np.nan] * 3 for v in columns]
        spreads = [[v.std(), v.std(ddof=1), v.var(ddof=1), len(v)] if len(v) > 1 else [np.nan] * 4 for v in columns]
        return np.array(ranks).T, np.array(spreads).T


def _last_place(value: float) -> float:
    """The size of the last digit that a number shows."""
    digits, _, exponent = f"{value:.12g}".partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
