"""Predictions for a block of rows, with their intervals."""

from typing import NamedTuple

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.dot import TERMS, dot
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.model.model import Model
from leastwise.moments.coordinates import Combinations
from leastwise.prediction.estimable import Dependencies, constants_changed
from leastwise.support.arrays import Floats, Mask
from leastwise.support.distributions import t_critical
from leastwise.support.wording import quoted


class Interval(NamedTuple):
    kind: str  # "prediction" or "confidence"
    level: float
    weight: float = 1.0  # of the new observation


class Predictor:
    def __init__(self, model: Model, interval: Interval | None = None) -> None:
        self.model, self.design, self.interval = model, model.design, interval
        if interval:
            if interval.kind not in ("prediction", "confidence"):
                raise LeastwiseError(
                    f"The interval's kind is 'prediction' or 'confidence', not {quoted(interval.kind)}."
                )
            if not 0 < interval.weight < np.inf:
                raise LeastwiseError(f"A new observation's weight must be positive, not {quoted(interval.weight)}.")
            self.critical = t_critical(interval.level, model.df_tests)
        given = model.estimate.coefficients
        self.coefficients = np.zeros((len(given), len(self.design.layout) + 1))  # the extra one is a baseline's
        self.coefficients[:, self.design.columns] = np.where(np.isnan(given), 0, given)
        self.has_aliases = bool(np.isnan(model.coef).any())
        self.whiten = self.dependencies = None
        if (system := model.system) and (interval or self.has_aliases):
            self.whiten = Combinations(system.moments, system.orthonormal, np.ones(model.rank))
            self.dependencies = Dependencies(system) if self.has_aliases else None

    def __call__(self, block: Block) -> Floats:
        """For every row read: the estimate, then the interval's ends if one was asked for. NaN where undefined."""
        result = np.full((3 if self.interval else 1, len(block.places)), np.nan)
        if len(block):
            self.design.check_levels(block)
            with np.errstate(all="ignore"):
                result[:, block.kept] = self._complete_rows(block)
        result[np.isinf(result)] = np.nan
        return result

    def outside(self, block: Block) -> dict[str, Mask]:
        """By input column, the block's rows that lie outside the fitted range."""
        return {
            name: (block.inputs[name] < variable.low) | (block.inputs[name] > variable.high)
            for name, variable in self.design.variables.items()
            if variable.low is not None and variable.high is not None and name in block.inputs
        }

    def _complete_rows(self, block: Block) -> Floats:
        estimates, margins = self._estimates(block), np.full(len(block), np.nan)
        if self.has_aliases and not self.model.system:
            estimates[constants_changed(self.model, block)] = np.nan
        for chunk in self.design.chunks(block) if self.whiten else ():
            assert self.whiten
            coordinates = self.whiten(chunk)
            if self.dependencies:
                estimates[chunk.rows][self.dependencies.broken(chunk, coordinates)] = np.nan
            if self.interval and self.model.has_inference:
                own = self.model.scaled_variance / self.interval.weight * (self.interval.kind == "prediction")
                spread = np.sqrt(self.model.variances(coordinates) + own)
                margins[chunk.rows] = self.critical * np.ldexp(spread, self.model.estimate.squares.power)
        return np.array([estimates, estimates - margins, estimates + margins][: 3 if self.interval else 1])

    def _estimates(self, block: Block) -> Floats:
        """Rounded only at the end: far from the origin, the terms cancel."""
        values, tails, entries = block.values, block.tails, block.scattered
        coefficients = self.coefficients[:, self.design.positions(block.keys)]
        if not entries:
            return dot(values, tails, coefficients)
        theirs = self.coefficients[:, self.design.positions(entries.keys)]
        if self.design.formula is None:  # a sparse matrix, whose rows vary in length
            return dot(values, tails, coefficients) + entries.matrix(entries.values[0]) @ theirs[0]
        # Each row has the same number of entries. Each of those is one more column, already multiplied.
        gathered = tuple(part[entries.columns] for part in theirs)
        products = [part.reshape(len(block), -1).T for part in expansion.multiply(entries.values, gathered, TERMS)]
        ones = np.eye(len(coefficients), 1).repeat(len(products[0]), axis=1)
        tails = tails | dict(enumerate(zip(*products[1:], strict=True), len(values)))
        return dot(np.vstack([values, products[0]]), tails, np.hstack([coefficients, ones]))
