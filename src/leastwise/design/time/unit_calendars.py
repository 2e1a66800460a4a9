"""The step of a panel whose units need not share their dates, as when one firm's quarters end a month later."""

from dataclasses import field

import numpy as np

from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen

_LEEWAY = 0.2  # of a step: months differ in length, and fiscal quarters have 12 to 14 weeks


@frozen
class Gaps:
    """How often each length of time lies between a unit's row and its next."""

    sizes: Floats = field(default_factory=lambda: np.zeros(0))  # rising
    counts: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, gaps: Floats) -> "Gaps":
        sizes, counts = np.unique(gaps, return_counts=True)
        return cls(sizes, counts.astype(float))

    def __add__(self, other: "Gaps") -> "Gaps":
        sizes, places = np.unique(np.append(self.sizes, other.sizes), return_inverse=True)
        return Gaps(sizes, np.bincount(places, np.append(self.counts, other.counts)).astype(float))

    def usual(self) -> float:
        """The size of at least half of them, or 0 if there is none."""
        if not (total := self.counts.sum()):
            return 0.0
        middle = self.sizes[np.searchsorted(self.counts.cumsum(), total / 2)]
        alike = np.abs(self.sizes - middle) <= _LEEWAY * middle
        if 2 * self.counts[alike].sum() < total:
            return 0.0
        return float(np.average(self.sizes[alike], weights=self.counts[alike]))


def steps_apart(lengths: Floats, in_table: Floats, has_closures: bool) -> Floats:
    """The steps from each row to its unit's next, or a half where the unit leaves its calendar.

    `lengths` are in usual steps, and `in_table` counts the dates that any unit has. With closures, such as nights and
    holidays, a time that no unit has is no period.
    """
    whole = np.maximum(np.rint(lengths), 1)
    follows_table = in_table <= whole if has_closures else (in_table == 1) & (whole == 1)
    return np.where(follows_table, in_table, np.where(np.abs(lengths - whole) <= _LEEWAY, whole, 0.5))
