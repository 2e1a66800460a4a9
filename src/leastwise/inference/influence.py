"""Each row's residual, leverage and Cook's distance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import FULL_LEVERAGE, Estimate
from leastwise.moments.coordinates import ScoredRows, Scores
from leastwise.support.arrays import Floats


class RowMeasures(NamedTuple):
    chunk: ScoredRows
    observed: Floats
    residual: Floats  # observed minus fitted, in the response's units
    leverage: Floats
    standardised: Floats  # NaN at leverage 1, as is Cook's distance
    cooks: Floats


class Measurer:
    def __init__(self, estimate: Estimate, scores: Scores) -> None:
        self.scores, self.precise = scores, scores.precise
        self.rank, self.power = estimate.rank + estimate.df_absorbed, estimate.squares.power
        self.variance = estimate.scaled_variance if estimate.is_testable else np.nan

    def __call__(self, block: Block) -> Iterator[RowMeasures]:
        observed = block.observed
        for chunk in self.scores(block):
            leverage = np.minimum(chunk.leverage, 1)
            room = np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)
            standardised = chunk.residuals / np.sqrt(self.variance * room)
            residual = np.ldexp(chunk.residuals / (1 if chunk.root_weights is None else chunk.root_weights), self.power)
            cooks = standardised**2 * leverage / (room * (self.rank or np.nan))
            yield RowMeasures(chunk, observed[chunk.rows], residual, leverage, standardised, cooks)


def require_least_squares(estimate: Estimate, purpose: str) -> None:
    """As for "diagnostics", but the fit may have absorbed effects."""
    others = tuple(section for section in estimate.sections if not section.df_absorbed)
    replace(estimate, sections=others).require("diagnostics", purpose)


def check_fitted_rows(estimate: Estimate, count: int, square: float) -> None:
    """`square` is the scaled sum of squares of the residuals found."""
    squares = estimate.squares
    if count != estimate.n or not (squares.perfect or abs(square - squares.residual) <= 1e-8 * squares.residual):
        raise LeastwiseError(
            f"This is not the data that the model was fitted to: it has {count:,} usable rows, and the fit had "
            f"{estimate.n:,}{'' if count != estimate.n else ' with other values'}. Give the same data; for new "
            "data, use score()."
        )
