"""Rows as time series, one for each unit: their order, and each row's earlier values."""

from functools import cached_property

import numpy as np

from leastwise.design.block import Block
from leastwise.design.spec import Spec
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen


@frozen
class Series:
    units: Integers | None  # None for a single series
    times: Floats | None  # None if the rows are in order
    values: Floats  # a row for each column that is carried along

    @classmethod
    def of(cls, block: Block, spec: Spec, values: Floats) -> "Series":
        """The unit and time of each of a block's rows. `values` has a column for each row."""
        times = None if block.origin.times is None else block.origin.times.parts[0][block.origin.kept]
        return cls(block.groupings[spec.unit].keys if spec.unit else None, times, values)

    def __len__(self) -> int:
        return self.values.shape[1]

    def take(self, rows: Integers | slice) -> "Series":
        units = None if self.units is None else self.units[rows]
        times = None if self.times is None else self.times[rows]
        return Series(units, times, self.values[:, rows] if isinstance(rows, slice) else self.values.take(rows, axis=1))

    @staticmethod
    def joined(several: list["Series"]) -> "Series":
        first = several[0]
        units = None if first.units is None else np.concatenate([np.asarray(each.units) for each in several])
        times = None if first.times is None else np.concatenate([np.asarray(each.times) for each in several])
        return Series(units, times, np.hstack([each.values for each in several]))

    def order(self, by_time: bool = False) -> Integers | slice:
        """Brings each unit's rows together. Unless `by_time`, they keep their order."""
        if by_time and self.times is not None:
            return np.lexsort([self.times] if self.units is None else [self.times, self.units])
        if self.units is None or (self.units[1:] >= self.units[:-1]).all():
            return slice(None)
        return np.argsort(self.units, kind="stable")

    def in_order(self) -> "Series":
        """Unit after unit, each in order of time. Rows of one time keep their order."""
        return self.take(self.order(by_time=True))

    def followed_by(self, later: "Series") -> tuple["Series", Mask]:
        """Both, with each unit's rows together, and for each row but the first whether its unit resumes there."""
        together = Series.joined([self, later])
        ordered = together.take(order := together.order())
        is_later = (np.arange(len(together)) >= len(self))[order]
        return ordered, ordered.continues & is_later[1:] & ~is_later[:-1]

    # The rest is for rows that are in such an order.

    @cached_property
    def continues(self) -> Mask:
        """For each row but the first, whether it has the unit of the one before."""
        return np.ones(max(len(self) - 1, 0), bool) if self.units is None else self.units[1:] == self.units[:-1]

    def steps(self) -> Floats:
        """The time from each row to its unit's next."""
        if self.times is None:
            return np.ones(0)
        return np.diff(self.times) if self.units is None else np.diff(self.times)[self.continues]

    def edges(self, last: int) -> "Series":
        """Each unit's first row and its `last` rows: all that other rows can need of these."""
        if self.units is None:
            return self.take(np.union1d(np.arange(min(len(self), 1)), np.arange(max(len(self) - last, 0), len(self))))
        keep = np.ones(len(self), bool)
        is_first = ~self.continues[: max(len(self) - last - 1, 0)]
        keep[1:-last] = is_first | (self.units[last + 1 :] != self.units[1:-last])
        return self.take(np.flatnonzero(keep))

    def positions(self, periods: Floats | None, reach: int) -> Integers | None:
        """Places on one line, with gaps for absent periods and more than `reach` between units. None if consecutive."""
        follows = self.continues if periods is None else self.continues & (np.diff(periods) == 1)
        if not len(breaks := np.flatnonzero(~follows)):
            return None
        steps = np.ones(len(self), int)
        steps[breaks + 1] = reach + 1
        if periods is not None:
            gaps = breaks[self.continues[breaks]]
            sizes = periods[gaps + 1] - periods[gaps]
            is_off_step = sizes % 1 != 0  # as new rows may be
            steps[gaps + 1] = np.where(is_off_step, reach + 1, np.minimum(sizes, reach + 1))
        return steps.cumsum(out=steps)


def earlier(values: Floats, positions: Integers | None, steps: int) -> Floats:
    """For each row, the values of the row `steps` places before it, or NaN if there is none."""
    if steps < 0:
        return earlier(values[:, ::-1], None if positions is None else -positions[::-1], -steps)[:, ::-1]
    found = np.empty(values.shape)
    found[:, :steps] = np.nan
    found[:, steps:] = values[:, : max(values.shape[1] - steps, 0)]
    if positions is not None:  # across a gap, the row may be nearer or absent
        missed = np.flatnonzero(positions[steps:] - positions[: max(len(positions) - steps, 0)] != steps) + steps
        missed = np.append(np.arange(min(steps, len(positions))), missed)
        rows = np.searchsorted(positions, positions[missed] - steps) if steps > 1 else missed
        found[:, missed] = np.where(positions[rows] == positions[missed] - steps, values[:, rows], np.nan)
    return found
