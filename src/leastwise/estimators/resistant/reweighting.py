"""Huber's loss, minimised by reweighted least squares with the scale taken from the median residual at every step.

As `rlm` does in Venables and Ripley (2002), section 6.5, and from the same start.
"""

import math

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.resistant.search import Loss
from leastwise.estimators.resistant.space import Points, Space
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import counted

NORMAL_MEDIAN = 0.6745  # of |residual| / σ, to the digits that `rlm` uses
ROUGHNESS = 2.0**-38  # of the median: a bound on the rounding of the residuals that are only summed

_TOLERANCE = 1e-14  # of the gradient, for the residuals' size
_FLOOR = 2.0**-70  # of the response's spread: where the scale stops, if most rows can be fitted exactly
_LEAST_WEIGHT = 2.0**-30
_PATIENCE = 100  # plain steps, which are nearly always enough
_LONGEST_STEP = 16  # for the residuals' size, before they are worked out afresh


@frozen
class Scaled:
    plane: Floats
    median: float  # of the residuals' sizes


@frozen
class HuberLoss(Loss[Scaled]):
    space: Space
    least_squares: Floats  # the plane
    k: float
    spread: float
    max_steps: int

    @property
    def reach(self) -> float:
        """Where the loss turns from squared to absolute, in median residuals."""
        return self.k / NORMAL_MEDIAN

    @property
    def leeway(self) -> float:
        """A change in the median that counts as much as a step of length 1."""
        return 1 / math.sqrt(self.space.n * self.space.rank)

    def split(self, points: Points, at: Scaled, radius: float) -> tuple[Floats, Floats]:
        """The median is a kink too, since it is found by counting the rows on each side."""
        residuals = self.space.residuals(points, at.plane, ROUGHNESS * at.median)
        sizes, bend = np.abs(residuals), self.reach * at.median
        margins = np.minimum(
            np.abs(sizes - at.median) / (points.norms + self.leeway),
            np.abs(sizes - bend) / (points.norms + self.reach * self.leeway),
        )
        counts = points.counts * (margins > radius)
        inner = points.coordinates * (counts * (sizes <= bend))
        outer = points.coordinates @ (counts * (sizes > bend) * np.sign(residuals))
        sums = np.vstack([inner @ points.coordinates.T, inner @ residuals, outer])
        return margins, np.append(sums, counts @ np.sign(sizes - at.median))

    def condensed(self, near: Points) -> Points:
        """Rounded data can have a good share of its rows exactly at the median."""
        return near.distinct() if 2 * len(np.unique(near.parts[0][-1])) < len(near) else near

    def solve(self, points: Points, start: Scaled | None, correction: Floats | None) -> tuple[Scaled, float]:
        space, rank, coordinates = self.space, self.space.rank, points.coordinates
        sums = np.zeros(rank * (rank + 2) + 1) if correction is None else correction
        gram, (inner, outer) = np.vsplit(sums[:-1].reshape(rank + 2, rank), [rank])
        plane = start.plane if start else self.least_squares
        exact, pending, total = space.residuals(points, plane), np.zeros(rank), np.zeros(rank)
        stride = 0.0 if start else np.abs(exact).max()
        step = np.zeros(rank)
        for count in range(self.max_steps + 1):
            residuals = exact - pending @ coordinates
            sizes = np.abs(residuals)
            median = max(_median(sizes, points.counts, sums[-1]), _FLOOR * self.spread)
            norm = median * math.sqrt(space.n)
            if math.hypot(*pending) > _LONGEST_STEP * norm:
                plane, pending = space.moved(plane, pending), np.zeros(rank)
                exact = space.residuals(points, plane)
                continue
            # An outlier can put all the rows of its level so far out that their weights would vanish in the sums.
            bend = max(self.reach * median, _LEAST_WEIGHT * stride)
            weighted = coordinates * (points.counts * bend / np.maximum(sizes, bend))
            gradient = weighted @ residuals + inner - gram @ total + bend * outer
            if bend == self.reach * median and math.hypot(*gradient) <= _TOLERANCE * norm:
                distance = max(math.hypot(*total), abs(median - start.median) / self.leeway) if start else math.inf
                return Scaled(space.moved(plane, pending), median), distance
            previous, step = step, np.linalg.solve(weighted @ coordinates.T + 1e-15 * np.eye(rank), gradient)
            if count >= _PATIENCE and count % 10 == 0:
                step *= _stretch(previous, step)
            pending, total, stride = pending + step, total + step, math.hypot(*step)
        raise LeastwiseError(
            f"Huber regression did not converge in {counted(self.max_steps, 'step')}. Allow more with --max-steps, "
            "or use --method quantile."
        )


def _stretch(previous: Floats, step: Floats) -> float:
    """Steps that keep their direction and shrink slowly are a geometric series, and most of it is taken at once."""
    before, now = math.hypot(*previous), math.hypot(*step)
    is_steady = 0.9 * before < now < before and (previous / before) @ (step / now) > 0.999
    return min(0.75 / (1 - now / before), 1e4) if is_steady else 1.0


def _median(values: Floats, counts: Floats, excess: float) -> float:
    """`excess` is how many more values there are above it than below, besides these."""
    order = np.argsort(values)
    ranks = np.cumsum(counts[order])
    middle = (ranks[-1] + excess) / 2
    pair = np.minimum([np.searchsorted(ranks, middle, "left"), np.searchsorted(ranks, middle, "right")], len(order) - 1)
    return float(values[order[pair]].mean())
