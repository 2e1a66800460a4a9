"""The one pass that gathers everything the diagnostics need from the rows."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Block
from leastwise.design.time.series import Series
from leastwise.estimators.estimate import FULL_LEVERAGE, Estimate
from leastwise.inference.influence import Measurer, RowMeasures
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen

INFLUENTIAL_ROWS = 5


@frozen
class InfluentialRow:
    source: str  # the file, or empty
    unit: str  # "line" in a text file, else "row"
    line: int  # counted from 1
    cooks: float
    leverage: float
    residual: float
    standardised: float

    @property
    def short_place(self) -> str:
        return f"{self.unit} {self.line}"

    @property
    def place(self) -> str:
        return f"{self.short_place} of {self.source}" if self.source else self.short_place


class Extreme(NamedTuple):
    """The row with the largest standardised residual."""

    standardised: float
    place: str
    residual: float  # scaled as in the sums
    coordinates: Floats
    square: float  # its fitted², as in the sums


class ResidualSums(NamedTuple):
    """Residuals are weighted, and scaled to a mean square of 1."""

    powers: Floats  # sums of their 0th to 4th powers
    spread: Floats  # cross-products of [1, the unweighted coordinates, residual²]
    curves: Floats  # cross-products of [fitted², fitted³] with [coordinates, fitted², fitted³, residual]
    left_out: float  # sum of squared leave-one-out residuals
    max_leverage: float
    fitted_exactly: str  # the place of the first row with leverage 1
    influential: tuple[InfluentialRow, ...]
    extreme: Extreme

    def merge(self, other: "ResidualSums") -> "ResidualSums":
        return ResidualSums(
            self.powers + other.powers,
            self.spread + other.spread,
            self.curves + other.curves,
            self.left_out + other.left_out,
            max(self.max_leverage, other.max_leverage),
            self.fitted_exactly or other.fitted_exactly,
            tuple(sorted(self.influential + other.influential, key=lambda row: -row.cooks)[:INFLUENTIAL_ROWS]),
            max(self.extreme, other.extreme, key=lambda row: abs(row.standardised)),
        )


class ResidualSummer:
    def __init__(self, estimate: Estimate) -> None:
        estimate.require("diagnostics", "Diagnosis")
        system = estimate.system
        self.measure = Measurer(estimate, estimate.scores())
        self.spec = estimate.design.spec
        self.unit = np.sqrt(estimate.squares.residual / estimate.n) or 1.0
        self.root_weight = np.ldexp(system.moments.norms[0], system.moments.scale[0])  # of all the rows together
        # The fitted values, centred and scaled. Their powers span what the raw ones' do, without cancelling.
        along = Fixed.of(system.deviation[None], 200).inner(system.moments.gram).inner(system.orthonormal).floats()[0]
        self.fitted = along / (np.linalg.norm(along) or 1.0)

    def __call__(self, block: Block) -> tuple[ResidualSums, Series]:
        """The series has the residuals, and under them each clustering's keys."""
        sums, residuals = [], []
        for measures in self.measure(block):
            sums.append(self._sums(block, measures))
            residuals.append(measures.chunk.residuals / self.unit)
        clusters = [block.groupings[name].keys for name in self.spec.errors.clusters if name in block.groupings]
        values = np.array([np.concatenate(residuals), *clusters])
        return reduce(ResidualSums.merge, sums), Series.of(block, self.spec, values)

    def _sums(self, block: Block, measures: RowMeasures) -> ResidualSums:
        chunk, places = measures.chunk, block.places.take(measures.chunk.rows)
        residuals, ones = chunk.residuals / self.unit, np.ones(len(places))
        squares = residuals * residuals
        shares = (ones if chunk.root_weights is None else chunk.root_weights) / self.root_weight
        unweighted = chunk.coordinates / shares
        fitted = self.fitted @ unweighted
        spread = np.vstack([ones, unweighted, squares])
        curves = np.array([fitted * fitted, fitted * fitted * fitted]) * shares
        with np.errstate(divide="ignore", invalid="ignore"):
            left_out = float(((residuals / (1 - measures.leverage)) ** 2).sum())
        cooks = np.nan_to_num(measures.cooks, nan=-1)
        top = np.sort(np.argpartition(-cooks, min(INFLUENTIAL_ROWS, len(cooks) - 1))[:INFLUENTIAL_ROWS])
        influential = [
            InfluentialRow(
                places.origin,
                places.unit,
                int(places.numbers[k]),
                float(cooks[k]),
                float(measures.leverage[k]),
                float(measures.residual[k]),
                float(measures.standardised[k]),
            )
            for k in top[cooks[top] >= 0]
        ]
        standardised = np.nan_to_num(measures.standardised)
        highest, far = int(measures.leverage.argmax()), int(np.abs(standardised).argmax())
        return ResidualSums(
            np.array([len(ones), residuals.sum(), squares.sum(), squares @ residuals, squares @ squares]),
            spread @ spread.T,
            np.hstack([curves @ chunk.coordinates.T, curves @ curves.T, (curves @ residuals)[:, None]]),
            left_out,
            float(measures.leverage[highest]),
            places.name(highest) if measures.leverage[highest] > FULL_LEVERAGE else "",
            tuple(sorted(influential, key=lambda row: -row.cooks)),
            Extreme(standardised[far], places.name(far), residuals[far], chunk.coordinates[:, far], curves[0, far]),
        )
