"""Prediction intervals from the errors of rows that were left out, by their ranks (Barber and others, 2021)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.design.block import Block
from leastwise.estimators.estimate import Estimate, Section
from leastwise.support.arrays import Floats, Integers
from leastwise.support.wording import counted, number

_RANKS_A_TAIL = 64
_FULL_LEVERAGE = 1 - 1e-9
_SLACK = 1e-9  # a level such as 0.95 is not exact in binary


@dataclass(frozen=True)
class HeldOut(Section):
    kind = "held out"

    count: int  # of the errors that were ranked
    ranks: Integers  # from 1; closest together in the tails
    errors: Floats  # at those ranks: observed less predicted, for a weight of 1

    @classmethod
    def of(cls, errors: Floats) -> "HeldOut":
        errors = np.sort(errors[np.isfinite(errors)])
        if not (count := len(errors)):
            return cls(0, np.zeros(0, int), errors)
        lower = np.geomspace(1, (count + 1) / 2, _RANKS_A_TAIL).round().astype(int)
        ranks = np.union1d(lower, count + 1 - lower)
        return cls(count, ranks, errors[ranks - 1])

    def shortfall(self, level: float) -> str | None:
        """The rest of the sentence "An interval needs ...", if the errors are too few for this level."""
        if self.count >= (needed := max(math.ceil(level / (1 - level) - _SLACK), 1)):
            return None
        return (
            f"the held-out errors of {counted(needed, 'row')} at the level {number(level)}, and this fit has "
            f"{self.count:,}. Ask for a lower level, or use --method exact."
        )

    def ends(self, level: float) -> Floats:
        """What to add to a prediction. A new error is as likely to fall in any of the count + 1 gaps between these."""
        if self.shortfall(level):
            return np.full(2, np.nan)
        rank = (self.count + 1) * (1 - level) / 2
        if rank < 1 - _SLACK:  # too few for each tail to have an end of its own
            return np.abs(self.errors).max() * np.array([-1.0, 1.0])
        return np.interp([rank, self.count + 1 - rank], self.ranks, self.errors)

    def notes(self, estimate: Estimate) -> Iterator[str]:
        spec = estimate.design.spec
        if spec.errors.clusters or spec.unit or spec.time:
            yield (
                "Prediction intervals come from leaving out one row at a time, so they are for rows like those fitted. "
                "For a new cluster or unit, or a later time, they may be too narrow."
            )


def root_weights(blocks: Sequence[Block]) -> Floats:
    return np.sqrt(np.hstack([np.ones(len(block)) if block.weights is None else block.weights for block in blocks]))


def scaled_residuals(estimate: Estimate, blocks: Sequence[Block]) -> Floats:
    """As they would be at a weight of 1."""
    return np.hstack([estimate.residuals(block) for block in blocks]) * root_weights(blocks)


def own_pull(leverage: Floats) -> Floats:
    """h/(1 − h). NaN for a row without which the fit could not predict it."""
    return leverage / np.where(leverage < _FULL_LEVERAGE, 1 - leverage, np.nan)
