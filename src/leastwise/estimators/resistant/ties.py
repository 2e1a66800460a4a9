"""Ties at a quantile. They make its estimate move in steps, where the standard errors take it to move smoothly.

A step is the share of the rows that tie, over the density. A standard error is √(τ(1 − τ)·rank/n) over the same
density, for a typical fitted value. So their ratio needs only a count.
"""

import math
from collections.abc import Sequence
from functools import partial
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.estimators.resistant.space import Points, Space
from leastwise.support.arrays import Floats, Integers

_ON_PLANE = 1e-10  # of the response's spread: wide enough for decimals that are held as doubles
_FINE_STEP = 0.7  # standard errors; a smaller step leaves an interval's coverage much as it is


def count_tied(space: Space, rows: Rows, sample: Points, planes: Sequence[Floats]) -> int:
    """The most rows on any of the planes, beyond those that it must pass through."""
    if len(np.unique(sample.parts[0][-1])) == len(sample):
        return 0
    count = partial(_count_on, space, planes, _ON_PLANE * space.spread(sample))

    def in_block(block: Block) -> Integers:
        return np.sum([count(points) for _, points in space.chunks(block)], axis=0)

    counts = count(sample) if len(sample) == space.n else rows.fold(in_block, add, space.precise)
    assert counts is not None
    return max(int(counts.max()) - space.rank, 0)


def _count_on(space: Space, planes: Sequence[Floats], tolerance: float, points: Points) -> Integers:
    """A row of zeros is on every plane, and says nothing about any."""
    sizes = np.abs([space.residuals(points, plane, tolerance / 2) for plane in planes])
    return np.count_nonzero((sizes <= tolerance) & (points.norms > 0), axis=1)


def widening(space: Space, quantile: float, width: float, tied: int) -> float | None:
    """The factor that makes a 95% interval reach the next step. None if the steps are too coarse to show a density."""
    step = tied / math.sqrt(quantile * (1 - quantile) * space.rank * space.n)
    if step < _FINE_STEP:
        return 1.0
    if step > 1 and tied > width * space.n:
        return None
    return math.sqrt(1 + step**2 / 2)
