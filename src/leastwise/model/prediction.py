"""Predictions for a block of rows, with their intervals."""

from typing import NamedTuple

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.expansion import Expansion
from leastwise.arrays import Floats, Mask
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.model.coordinates import Combinations
from leastwise.model.distributions import t_critical
from leastwise.model.estimable import Dependencies, constants_changed
from leastwise.model.model import Model
from leastwise.wording import quoted

_CHUNK_ROWS = 1 << 13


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
        starts = range(0, len(block), _CHUNK_ROWS)
        estimates = np.concatenate([self._estimates(block, slice(start, start + _CHUNK_ROWS)) for start in starts])
        margins = np.full(len(block), np.nan)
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

    def _estimates(self, block: Block, rows: slice) -> Floats:
        """Summed in three doubles: far from the origin, the terms cancel."""
        terms, count = 3, len(block.values[0, rows])
        total: Expansion = (np.zeros(count),)
        for row, position in enumerate(self.design.positions(block.keys)):
            if self.coefficients[0, position]:
                value = (block.values[row, rows], *(part[rows] for part in block.tails.get(row, ())))
                coefficient = tuple(self.coefficients[:, [position]])
                total = expansion.add(total, expansion.multiply(value, coefficient, terms), terms)
        if entries := block.scattered:
            starts = entries.starts[rows.start : rows.stop + 1]
            span = slice(starts[0], starts[-1])
            coefficients = self.coefficients[:, self.design.positions(entries.keys)[entries.columns[span]]]
            if self.design.formula is None:  # a sparse matrix, whose rows vary in length
                owners = np.repeat(np.arange(count), np.diff(starts))
                return total[0] + np.bincount(owners, entries.values[0][span] * coefficients[0], count)
            products = expansion.multiply(tuple(part[span] for part in entries.values), tuple(coefficients), terms)
            for k in range(starts[1] - starts[0]):
                total = expansion.add(total, tuple(part.reshape(count, -1)[:, k] for part in products), terms)
        return total[0]
