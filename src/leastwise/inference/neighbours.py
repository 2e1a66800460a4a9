"""Each residual beside the one before it in its unit's series."""

import math
from typing import NamedTuple

import numpy as np

from leastwise.design.time.series import Series
from leastwise.support.arrays import Floats, Mask


class Pairs(NamedTuple):
    """Sums over the pairs of neighbours."""

    number: float
    steps: float  # of their squared differences
    squares: float  # of both residuals
    same_cluster: float

    def durbin_watson(self, total: float) -> float:
        """`total` is the sum of all squared residuals. In a panel, this is Bhargava, Franzini and Narendranathan's."""
        return self.steps / total if self.number else math.nan

    def correlation(self, total: float) -> float:
        """In short series, independent noise pushes 1 − DW/2 up, and units' own means push the pairs' correlation down.

        So this is the one nearer to zero, or zero if they disagree in sign.
        """
        if not self.squares:
            return 0.0
        return float(np.median([1 - self.steps / (2 * total), 1 - self.steps / self.squares, 0]))


class Neighbours(NamedTuple):
    """Of some consecutive rows. A series' values are the residuals, and under them each clustering's keys."""

    edges: Series
    is_in_order: bool  # if not, the sums mean nothing
    sums: Floats

    @classmethod
    def of(cls, series: Series) -> "Neighbours":
        ordered = series.take(series.order())
        return cls._over(ordered, ordered.continues)

    @classmethod
    def _over(cls, ordered: Series, pairs: Mask) -> "Neighbours":
        before, after = ordered.values[:, :-1][:, pairs], ordered.values[:, 1:][:, pairs]
        steps, squares = np.square(after[0] - before[0]).sum(), before[0] @ before[0] + after[0] @ after[0]
        same_cluster = (before[1:] == after[1:]).any(axis=0).sum()
        sums = np.array([before.shape[1], steps, squares, same_cluster])
        return cls(ordered.edges(1), bool((ordered.steps() >= 0).all()), sums)

    def merge(self, later: "Neighbours") -> "Neighbours":
        across = self._over(*self.edges.followed_by(later.edges))
        is_in_order = self.is_in_order and later.is_in_order and across.is_in_order
        return Neighbours(across.edges, is_in_order, self.sums + across.sums + later.sums)

    @property
    def pairs(self) -> Pairs:
        return Pairs(*self.sums.tolist())
