"""The last values of each lagged column, from which a forecast's lags start."""

from typing import NamedTuple

import numpy as np

from leastwise.support.arrays import Floats, Mask


class Recent(NamedTuple):
    """The rows up to the last that was fitted, and a few after it, which a later block may need."""

    reach: int  # the longest lag
    times: Floats  # all the same if the rows are in order
    is_fitted: Mask
    values: Floats

    def thinned(self) -> "Recent":
        order = np.argsort(self.times, kind="stable")
        end = _end(self.is_fitted[order])
        rows = np.append(order[:end][-self.reach :], order[end:][-self.reach :])
        return Recent(self.reach, self.times[rows], self.is_fitted[rows], self.values[rows])

    def merge(self, later: "Recent") -> "Recent":
        times, is_fitted = np.append(self.times, later.times), np.append(self.is_fitted, later.is_fitted)
        values = np.append(self.values, later.values)
        return Recent(self.reach, times, is_fitted, values).thinned()

    def settled(self, step: int | None) -> tuple[float, ...]:
        """One for each period up to the last that was fitted; NaN for a gap. `step` is that of a time in numbers."""
        end = _end(self.is_fitted)
        ages = np.rint((self.times[end - 1] - self.times[:end]) / step) if step else np.arange(end)[::-1]
        found, is_needed = np.full(self.reach, np.nan), ages < self.reach
        found[self.reach - 1 - ages[is_needed].astype(int)] = self.values[:end][is_needed]
        return tuple(found.tolist())


def _end(is_fitted: Mask) -> int:
    return int(np.flatnonzero(is_fitted).max(initial=-1)) + 1
