"""Whether a row's numbers are a sum, a mean or the like of other rows, and how likely that is to be chance.

A total is half of its column's sum wherever it stands, and a total over subtotals is a third. So a `Ledger` of sums
and largest rows finds both, in any order, and the ledgers of batches and parts add.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from leastwise.data.places import Places
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats, Mask
from leastwise.support.frozen import frozen

SAMPLE_ROWS = 4000
ROUNDING = 2e-3  # a sum of rounded numbers may differ by this share from the rounded sum
PROOF, SUSPICION = 1e-6, 1e-4  # chances
LAYERS = (1, 2, 3)  # how often the other rows may add up to a total: once more for each layer of subtotals
_LARGEST_ROWS = 16
_OUTSIZED = 1000  # times the mean
_STRETCH = 1 << 16
_UNMATCHED = 10.0  # how much each number that matches nothing weakens the evidence

Range = tuple[float, float]


class Row(NamedTuple):
    place: Places
    values: Floats


class Total(NamedTuple):
    row: Row
    chance: float
    layers: int


@frozen
class Ledger:
    sums: Floats  # the count and the sum of each column
    sample: Floats  # the first rows
    largest: tuple[Row, ...] = ()  # of each batch in which one row is a large share of a column
    outsized: tuple[int, ...] = ()  # a batch's rows that are far above its mean, as a long run's subtotal is

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, columns: Sequence[Floats], places: Places, ranges: Sequence[Range] = (), sums: Floats | None = None
    ) -> "Ledger":
        """`ranges` are the columns' extremes, and `sums` their counts and sums, if those are at hand."""
        sums = np.transpose(list(map(_count_and_sum, columns))) if sums is None else sums
        largest, outsized = set[int](), set[int]()
        for k, (column, (count, total)) in enumerate(zip(columns, sums.T, strict=True)):
            has_range = k < len(ranges) and not np.isnan(ranges[k][0])
            peak = max(map(abs, ranges[k])) if has_range else np.fmax.reduce(np.abs(column), initial=0)
            # A column that is centred on zero has a small sum, so its first rows show its size better.
            size = max(abs(total), _count_and_sum(np.abs(column[:SAMPLE_ROWS]))[1])
            if peak * 2 * LAYERS[-1] > size:
                largest.update(np.argsort(-np.abs(column))[:_LARGEST_ROWS].tolist())
            if peak * count > _OUTSIZED * size and peak > 10 * np.fmax.reduce(np.abs(column[:64]), initial=0):
                outsized.update(islice(_rows_above(column, _OUTSIZED * size / count), 64))
        rows = (
            Row(places.take(np.array([row])), np.array([column[row] for column in columns])) for row in sorted(largest)
        )
        return cls(sums, np.transpose([column[:SAMPLE_ROWS] for column in columns]), tuple(rows), tuple(outsized))

    def __add__(self, later: "Ledger") -> "Ledger":
        sample, largest = self.sample, self.largest + later.largest
        if room := SAMPLE_ROWS - len(sample):
            sample = np.vstack([sample, later.sample[:room]])
        if len(largest) > _LARGEST_ROWS:
            order = np.argsort(-np.abs([row.values for row in largest]), axis=0)
            largest = tuple(largest[k] for k in np.unique(order[:_LARGEST_ROWS]))
        return Ledger(self.sums + later.sums, sample, largest)

    @np.errstate(all="ignore")
    def total(self) -> Total | None:
        """The extreme row that is least likely to add up by chance, if any adds up."""
        if not self.largest:
            return None
        values, found = np.array([row.values for row in self.largest]), []
        for k in set(np.fmax(np.abs(values), 0).argmax(axis=0).tolist()):
            counts, sums = self.sums - sums_of(values[k : k + 1])
            for layers in LAYERS:
                if is_close(values[k] * layers, sums).any():
                    rest = np.array([[counts, sums / layers]])
                    found.append(Total(self.largest[k], chance(values[k], rest, self.sample, ["sum"], False), layers))
        return min(found, key=lambda total: total.chance, default=None)

    def with_subtotals(self, total: Total) -> list[Places]:
        """The total, and the fewest of the largest rows that make it up. Refused if those are not found."""
        if total.layers == 1:
            return [total.row.place]
        adds_up = is_close(total.row.values * (total.layers + 1), self.sums[1])
        rows = sorted(self.largest, key=lambda row: -abs(np.nan_to_num(row.values[adds_up][0])))[1:_LARGEST_ROWS]
        subsets = (np.arange(1 << len(rows))[:, None] >> np.arange(len(rows))) & 1
        sums = subsets @ np.nan_to_num([row.values[adds_up] for row in rows])
        subsets = subsets[np.isclose(sums, total.row.values[adds_up], rtol=1e-9, atol=0).all(axis=1)]
        # Each subtotal has two rows or more, so a longer subset, or one of several, may be of the rows themselves.
        subsets = subsets[3 * subsets.sum(axis=1) < self.sums[0].max()]
        if total.layers > 2 or len(subsets) != 1:
            raise LeastwiseError(
                f"The row on {total.row.place.name(0)} seems to be a total over subtotals, which cannot be told from "
                "the other rows. Leave them all out with --skip or --where, and pass --summary-rows keep."
            )
        return [total.row.place, *(rows[k].place for k in np.flatnonzero(subsets[0]))]

    def refuse_total(self) -> None:
        """For rows that have been used already, so that it is too late to leave one out."""
        if (total := self.total()) and total.chance < SUSPICION and np.isfinite(total.row.values).all():
            raise doubtful(total.row.place.name(0))


def _count_and_sum(column: Floats) -> tuple[float, float]:
    if np.isnan(total := np.einsum("i->", column)):  # twice as fast as a pairwise sum
        return int(np.count_nonzero(column == column)), np.nansum(column)
    return len(column), total


def _rows_above(column: Floats, size: float) -> Iterator[int]:
    for start in range(0, len(column), _STRETCH):
        yield from (start + np.flatnonzero(np.abs(column[start : start + _STRETCH]) > size)).tolist()


def doubtful(place: str) -> LeastwiseError:
    return LeastwiseError(
        f"The row on {place} may be an observation, or a total or other summary of the rest. "
        "Pass --summary-rows keep or --summary-rows skip (summary_rows= in Python)."
    )


def extremes(column: Floats) -> Range:
    return float(column.min(initial=np.inf)), float(column.max(initial=-np.inf))


def sums_of(rows: Floats) -> Floats:
    return np.array([np.isfinite(rows).sum(axis=0), np.nansum(rows, axis=0)])


def is_close(values: Floats, sums: Floats) -> Mask:
    return np.abs(values - sums) < ROUNDING * np.abs(values)


def is_proportional(sample: Floats) -> bool:
    """Then one column adds up because another does, as a response does with its standards."""
    rows = sample[np.isfinite(sample).all(axis=1)]
    ranks = rows.argsort(axis=0, kind="stable").argsort(axis=0)  # or one large row would make any columns so
    return len(rows) > 2 and rows.shape[1] > 1 and bool((np.corrcoef(ranks.T) > 0.9).all())


def others(sample: Floats, values: Floats) -> Floats:
    """Without the row that has these values."""
    is_same = ((sample == values) | np.isnan(values)).all(axis=1)
    return np.delete(sample, np.flatnonzero(is_same)[:1], axis=0)


@np.errstate(all="ignore")
def chance(values: Floats, runs: Floats, sample: Floats, sorts: Collection[str], is_labelled: bool) -> float:
    """That an ordinary row would be as close to a statistic ("sum", "mean" or "other") of some run of rows. `runs` has
    the counts and the sums of each. Infinite if the row is close to none."""
    counts, sums = runs[:, 0], runs[:, 1]
    unit = np.array([_last_place(value) for value in values.tolist()])

    def near(statistics: Floats, slack: Floats | float = 0.0) -> Mask:
        return (values != 0) & (np.abs(values - statistics) <= unit * 0.50001 + slack + 1e-12 * np.abs(values))

    slack = np.minimum(unit * np.sqrt(counts), ROUNDING * np.abs(values))
    is_sum, is_mean = near(sums, slack) & (counts > (0 if is_labelled else 2)), near(sums / counts) & (counts > 1)
    if "other" not in sorts and not (is_sum | is_mean).any():
        return np.inf
    rest = sample if is_labelled else others(sample, values)
    by_chance = _chance_within(values, unit, rest)
    of_sums = np.minimum(by_chance * np.where(near(sums), 1, 1 + 2 * slack / unit), 1)
    if not is_labelled:
        of_sums = np.maximum(of_sums, _chance_by_design(values, rest))
    of_sums, of_means = np.where(is_sum, of_sums, np.inf), np.where(is_mean, by_chance, np.inf)
    tried = [np.minimum(of_sums, of_means)[is_sum.any(axis=1)]] if "sum" in sorts else []
    given = np.isfinite(values) & ((values != 0) | (np.abs(sums) > counts * 1e-3).any(axis=0))
    if "mean" in sorts:  # designed experiments end in centre points, so only a label excuses a number that is no match
        tried.append(of_means[(np.any if is_labelled else np.all)(is_mean[:, given], axis=1)])
    if "other" in sorts and len(sample) > 1:
        columns = [column[np.isfinite(column)] if np.isfinite(column).sum() > 1 else np.zeros(2) for column in sample.T]
        ranks = np.transpose([np.quantile(v, [0, 0.5, 1]) for v in columns])
        spreads = np.transpose([[v.std(), v.std(ddof=1), v.var(ddof=1), len(v)] for v in columns])
        tried.append(np.where(near(ranks), np.maximum(by_chance, 1 / len(sample)), np.inf))
        tried.append(np.where(near(spreads), by_chance, np.inf))
    each = np.vstack(tried)[:, given]
    each = np.minimum(each[np.isfinite(each).any(axis=1)], _UNMATCHED)
    counts_once = not is_labelled and len(each) > 0 and is_proportional(rest)
    return float((each.max(axis=1) if counts_once else each.prod(axis=1)).min(initial=np.inf))


def _chance_within(values: Floats, unit: Floats, sample: Floats) -> Floats:
    """That an ordinary value is this one: by a Cauchy distribution, on the grid that the column's values lie on."""
    chances = np.ones(len(values))
    for k in np.flatnonzero(np.isfinite(values)):
        column = sample[np.isfinite(sample[:, k]), k]
        steps = np.rint((column - values[k]) / unit[k]).clip(-(2.0**62), 2.0**62).astype(np.int64)
        grid = unit[k] * max(np.gcd.reduce(steps), 1)
        if len(column) and (spread := column.std()) > 0:
            scale = np.hypot(spread, grid)
            chances[k] = grid / scale / (np.pi * (1 + ((values[k] - column.mean()) / scale) ** 2))
    return chances


def _chance_by_design(values: Floats, sample: Floats) -> Floats:
    """Some columns add up more often than their digits suggest."""
    chances = np.zeros(len(values))
    for k, column in enumerate(sample.T):
        shares = np.unique(np.abs(column[np.isfinite(column)] / values[k]))[::-1]
        is_doubling = len(shares) > 2 and np.allclose(shares[:3], [1 / 2, 1 / 4, 1 / 8], rtol=0.02)
        if not len(shares) or abs(shares[0] - 1) < 0.02 or is_doubling:  # the one large value again, or 1, 2, 4, 8, …
            chances[k] = 1
        elif shares[0] > 2 / 3 and (column * values[k] < 0).any():  # changes add up to a later change
            chances[k] = 0.01
    return chances


def _last_place(value: float) -> float:
    """The size of the last digit that a number shows."""
    digits, _, exponent = f"{value:.12g}".partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
