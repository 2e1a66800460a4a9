"""Predictions for a block of rows, with their intervals."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.data.matrices import Matrices
from leastwise.design.arrays import ArrayReader
from leastwise.design.block import Block
from leastwise.design.linear import linear_predictor_in_place
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.moments.coordinates import Combinations
from leastwise.support.arrays import Floats, Mask
from leastwise.support.distributions import t_critical
from leastwise.support.wording import quoted


class Interval(NamedTuple):
    kind: str  # "prediction" or "confidence"
    level: float
    weight: float = 1.0  # of the new observation


def column_names(interval: Interval | None) -> tuple[str, ...]:
    """Of a prediction, as a scored file has them. Refuses an interval that makes no sense."""
    if not interval:
        return ("prediction",)
    if interval.kind not in ("prediction", "confidence"):
        raise LeastwiseError(f"The interval's kind is 'prediction' or 'confidence', not {quoted(interval.kind)}.")
    if not 0 < interval.weight < np.inf:
        raise LeastwiseError(f"A new observation's weight must be positive, not {quoted(interval.weight)}.")
    return "prediction", "prediction_low", "prediction_high"


class Predictor:
    def __init__(self, estimate: Estimate, interval: Interval | None = None) -> None:
        self.estimate, self.design, self.interval = estimate, estimate.design, interval
        self.column_names, self.whiten = column_names(interval), None
        if interval:
            self.critical = t_critical(interval.level, estimate.df_tests)
            if estimate.offers("prediction intervals" if interval.kind == "prediction" else "confidence intervals"):
                self.whiten = Combinations(estimate.system.moments, estimate.system.orthonormal, np.ones(estimate.rank))

    def over(self, rows: Rows) -> Floats:
        """The same as a call gives, for all the rows."""
        is_plain = isinstance(rows.reader, ArrayReader) and not (self.interval or np.isnan(self.estimate.coef).any())
        in_place = partial(_in_place, self.estimate) if is_plain else None
        found = rows.fold(partial(_as_list, self), operator.add, True, empty_blocks=True, in_place=in_place)
        if found and len(found) == 1:
            return found[0]
        return np.hstack([np.empty((len(self.column_names), 0)), *(found or ())])

    def __call__(self, block: Block) -> Floats:
        """For every row read: the estimate, then the interval's ends if one was asked for. NaN where undefined."""
        result = np.full((3 if self.interval else 1, len(block.origin.places)), np.nan)
        if len(block):
            self.design.check_levels(block)
            with np.errstate(all="ignore"):
                result[:, block.origin.kept] = self._complete_rows(block)
        result[np.isinf(result)] = np.nan
        return result

    def outside(self, block: Block) -> dict[str, Mask]:
        """By input column, the block's rows that lie outside the fitted range."""
        return {
            name: (block.origin.inputs[name] < variable.low) | (block.origin.inputs[name] > variable.high)
            for name, variable in self.design.variables.items()
            if variable.low is not None and variable.high is not None and name in block.origin.inputs
        }

    def _complete_rows(self, block: Block) -> Floats:
        estimate, predictions = self.estimate, self.estimate.predict(block)
        if not self.interval:
            return predictions[None]
        margins = np.full(len(block), np.nan)
        if self.whiten:
            own = estimate.scaled_variance / self.interval.weight if self.interval.kind == "prediction" else 0
            for chunk in self.design.chunks(block):
                spread = np.sqrt(estimate.variances(self.whiten(chunk)) + own)
                margins[chunk.rows] = self.critical * np.ldexp(spread, estimate.squares.power)
        return np.array([predictions, predictions - margins, predictions + margins])


def _as_list(predict: Predictor, block: Block) -> list[Floats]:
    return [predict(block)]


def _in_place(estimate: Estimate, part: Matrices) -> tuple[int, list[Floats]] | None:
    found = linear_predictor_in_place(estimate.design, estimate.coefficients, part)
    return None if found is None else (part.height, [found[None]])
