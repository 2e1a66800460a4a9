"""Minimises a loss that is piecewise in each residual, holding few of the rows.

Portnoy and Koenker (1997), "The Gaussian hare and the Laplacian tortoise". Fit a sample. Then keep the rows whose
residuals are near a kink of the loss, and sum the rest. Here the sample's far rows stay too, and the sums only
correct them, so that a poor first plane is improved by the next round and not abandoned.

Invariant: until a row that was summed reaches a kink, the reduced problem has the same slope as the whole one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.estimators.resistant.space import Points, Space
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen

FEWEST_SAMPLED = 20_000
_SAMPLED_PER_COLUMN = 50

Solution = TypeVar("Solution")


class Loss(ABC, Generic[Solution]):
    @abstractmethod
    def solve(self, points: Points, start: Solution | None, correction: Floats | None) -> tuple[Solution, float]:
        """The minimum over these rows with `correction` added to their sums, and how far it is from `start`."""

    @abstractmethod
    def split(self, points: Points, at: Solution, radius: float) -> tuple[Floats, Floats]:
        """For each row, how far the solution may move before it reaches a kink; and the sums of those past `radius`."""

    def condensed(self, near: Points) -> Points:
        return near


class _Screened(NamedTuple):
    near: list[Points]
    sums: Floats  # of the other rows
    clearance: float  # the least of their margins

    def merge(self, other: "_Screened") -> "_Screened":
        return _Screened(self.near + other.near, self.sums + other.sums, min(self.clearance, other.clearance))


@frozen
class _Trial(Generic[Solution]):
    loss: Loss[Solution]
    at: Solution
    radius: float

    @classmethod
    def around(cls, loss: Loss[Solution], at: Solution, sample: Points, share: float) -> "_Trial[Solution]":
        """With a radius that takes in about this share of the rows."""
        if share >= 1:
            return cls(loss, at, math.inf)
        margins, _ = loss.split(sample, at, 0.0)
        return cls(loss, at, float(np.quantile(margins, share, weights=sample.counts, method="inverted_cdf")))

    def screen(self, points: Points) -> _Screened:
        margins, sums = self.loss.split(points, self.at, self.radius)
        is_far = margins > self.radius
        near = self.loss.condensed(points.take(np.flatnonzero(~is_far)))
        return _Screened([near], sums, margins.min(where=is_far, initial=math.inf))

    def improved(self, sample: Points, screened: _Screened) -> tuple[Solution, bool]:
        """With whether it is the minimum over all the rows."""
        margins, sums = self.loss.split(sample, self.at, self.radius)
        points = Points.joined([*screened.near, sample.take(np.flatnonzero(margins > self.radius))])
        solution, distance = self.loss.solve(points, self.at, screened.sums - sums)
        return solution, distance < screened.clearance


def draw_sample(space: Space, rows: Rows) -> Points:
    """All the rows, if they are few. Chances grow with leverage, so that a rare level is not missed."""
    size = max(math.sqrt(space.rank) * space.n ** (2 / 3), FEWEST_SAMPLED, _SAMPLED_PER_COLUMN * space.rank)
    return Points.joined(rows.fold(partial(_block_sample, space, size), add, space.precise) or [])


def _block_sample(space: Space, size: float, block: Block) -> list[Points]:
    pieces = []
    for _, points in space.chunks(block):
        counts = np.maximum(np.floor(2 / size / (points.norms**2 / space.rank + 1 / space.n)), 1)
        pieces.append(replace(points, counts=counts).take(np.flatnonzero(points.lots[0] * counts < 1)))
    return pieces


def minimise(losses: Sequence[Loss[Solution]], space: Space, rows: Rows, sample: Points) -> list[Solution]:
    """Several losses, whose minima lie near one another, share their passes."""
    first, _ = losses[0].solve(sample, None, None)
    solutions = [first, *(loss.solve(sample, first, None)[0] for loss in losses[1:])]
    unproven = list(range(len(losses))) if len(sample) < space.n else []
    rounds = 0
    while unproven:
        # The second round has little left to mend, and is usually the last. Later ones keep ever more rows.
        share = len(sample) / space.n * (1 / 6 if rounds == 1 else 2 ** max(rounds - 2, 0))
        trials = [_Trial.around(losses[k], solutions[k], sample, share) for k in unproven]
        found = rows.fold(partial(_screen_block, space, trials), _merge_each, space.precise)
        assert found
        for k, trial in zip(unproven.copy(), trials, strict=True):
            solutions[k], is_proven = trial.improved(sample, found.pop(0))
            if is_proven or share >= 1:
                unproven.remove(k)
        rounds += 1
    return solutions


def _screen_block(space: Space, trials: Sequence[_Trial[Solution]], block: Block) -> list[_Screened]:
    return reduce(_merge_each, ([trial.screen(points) for trial in trials] for _, points in space.chunks(block)))


def _merge_each(first: list[_Screened], second: list[_Screened]) -> list[_Screened]:
    return list(map(_Screened.merge, first, second))
