"""Checks errors that assume independent noise against the correlation of residuals that are neighbours in time."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.design.block import Block
from leastwise.design.time.neighbours import Neighbours
from leastwise.estimators.estimate import Estimate
from leastwise.moments.coordinates import Scores
from leastwise.support.arrays import Floats
from leastwise.support.wording import Caution, number, printable

_FEWEST_PAIRS = 10
# A correlation that matters, and the evidence for it in standard errors. A negative one only widens the intervals.
_POSITIVE, _POSITIVE_EVIDENCE = 0.12, 2.05
_NEGATIVE, _NEGATIVE_EVIDENCE = -0.3, -3.3


def serial_cautions(estimate: Estimate, neighbours: Neighbours | None) -> Iterator[Caution]:
    if not (neighbours and estimate.is_testable) or estimate.df_resid < _FEWEST_PAIRS:
        return
    is_plain = estimate.offers("diagnostics")
    if is_plain:
        scores = estimate.scores()
        values = np.hstack([_scored(scores, block) for block in neighbours.blocks])
    else:
        values = np.hstack([_residuals(estimate, block) for block in neighbours.blocks])
    series = replace(neighbours.series, values=values).take(np.flatnonzero(~np.isnan(values[-1])))
    series = series.in_order()
    if len(steps := series.steps()) < _FEWEST_PAIRS or not steps.all():  # rows that share a time are no series
        return
    earlier, later = series.values[:, :-1][:, series.continues], series.values[:, 1:][:, series.continues]
    products = earlier[-1] * later[-1]
    if not (spread := math.sqrt(products @ products)):
        return
    # Fitting makes the residuals of independent noise correlated, by minus the product of their coordinates.
    total = products.sum() + estimate.scaled_variance * np.vdot(earlier[:-1], later[:-1])
    correlation = products.sum() / math.sqrt((earlier[-1] @ earlier[-1]) * (later[-1] @ later[-1]))
    if correlation > _POSITIVE and total > _POSITIVE_EVIDENCE * spread:
        yield _caution(estimate, correlation, "far too small", "serial")
    elif is_plain and correlation < _NEGATIVE and total < _NEGATIVE_EVIDENCE * spread:
        yield _caution(estimate, correlation, "too large", "ar1")


def _scored(scores: Scores, block: Block) -> Floats:
    """The coordinates, and last the weighted residual."""
    return np.hstack([np.vstack([chunk.coordinates, chunk.residuals]) for chunk in scores(block)])


def _residuals(estimate: Estimate, block: Block) -> Floats:
    """The weighted residual alone; NaN for a row that was not fitted."""
    values, rows = np.full((1, len(block)), np.nan), np.flatnonzero(estimate.was_fitted(block))
    if len(rows):
        values[0, rows] = np.ldexp(estimate.residuals(block.take(rows)), -estimate.squares.power)
    return values if block.weights is None else values * np.sqrt(block.weights)


def _caution(estimate: Estimate, correlation: float, fault: str, noise: str) -> Caution:
    spec = estimate.design.spec
    remedy = f"Model the noise with --noise {noise}"
    if spec.formula.absorbed or spec.formula.instrumented or "method" in estimate.settings:
        errors = f"--cluster {printable(spec.unit)}" if spec.unit else "--errors hac"
        remedy = f"Use {errors}, since this kind of fit does not take --noise"
    return Caution(
        f"The residuals are serially correlated ({number(correlation, 2)} from one time to the next), so the standard "
        f"errors may be {fault}. {remedy}."
    )
