"""Rows along the orthonormal basis. There every later statistic is well conditioned, and doubles are enough."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Block
from leastwise.design.design import Chunk
from leastwise.moments.keyed import add_by_code
from leastwise.moments.moments import Moments
from leastwise.moments.system import System
from leastwise.support.arrays import Floats, Integers

_LARGEST_CANCELLATION = 2.0**10  # leaves 13 digits in every row


class Combinations:
    """Applies combinations of the scaled columns to rows: in doubles once centred, or exactly if that would cancel."""

    def __init__(self, moments: Moments, matrix: Fixed, sizes: Floats) -> None:
        """`sizes` are the norms that the results will have over the fitted rows."""
        self.scale = np.where(moments.norms > 0, moments.scale, 0)
        means = moments.floats[0] / moments.floats[0, 0]
        means[0] = 0
        self.centre = np.ldexp(means, self.scale - self.scale[0])[:, None]
        centred = matrix.T.plus_rows(slice(1), Fixed.of(means[None], moments.bits + 60).inner(matrix)).T.floats()
        cancelled = np.abs(centred) @ moments.spreads
        self.hard = np.flatnonzero(cancelled > _LARGEST_CANCELLATION * sizes)
        self.bits = moments.bits - 60
        self.exact = matrix[self.hard].rounded(self.bits + 20)
        self.plain = np.ldexp(centred, -self.scale)

    def __call__(self, chunk: Chunk) -> Floats:
        if len(self.hard) == len(self.plain):
            return self._exactly(chunk)
        centred = chunk.parts[0] - self.centre if self.centre.any() else chunk.parts[0]  # absorbing leaves no means
        if len(chunk.parts) > 1:
            centred = centred + chunk.parts[1]
        result = self.plain @ centred
        if len(self.hard):
            result[self.hard] = self._exactly(chunk)
        return result

    def _exactly(self, chunk: Chunk) -> Floats:
        # Each row is scaled by itself, so that a far-off row costs its neighbours no digits.
        powers = np.frexp(chunk.parts[0])[1] - self.scale[:, None]
        largest = np.where(chunk.parts[0] != 0, powers, powers[0]).max(axis=0) + 1
        scaled = [np.ldexp(part, -self.scale[:, None] - largest).T for part in chunk.parts]
        return np.ldexp(Fixed.of_sum(scaled, self.bits).inner(self.exact).floats().T, largest)


class ScoredRows(NamedTuple):
    """Weighted rows. The estimate's error along the orthonormal basis is the sum of coordinates × residuals.

    For least squares the bread is the identity, and over the fitted rows each row of `coordinates` has norm 1. Another
    solver gives its bread times those coordinates, and its ψ for the residuals.
    """

    rows: slice  # of the block
    coordinates: Floats  # rank × rows
    residuals: Floats  # in the units of the squares
    root_weights: Floats | None
    own_leverage: Floats | None = None  # where the bread is not the identity

    @property
    def width(self) -> int:
        return len(self.coordinates)

    @property
    def leverage(self) -> Floats:
        if self.own_leverage is not None:
            return self.own_leverage
        return self.squared_norms(self.width)

    def squared_norms(self, rank: int) -> Floats:
        """Any coordinates past the `rank` are for auxiliary regressions."""
        return np.einsum("ij,ij->j", self.coordinates[:rank], self.coordinates[:rank])

    def coordinates_of(self, rows: Integers) -> Floats:
        return self.coordinates[:, rows]

    def products(self, residuals: Floats) -> Floats:
        """Of the coordinates times these residuals, summed over the rows."""
        shares = self.coordinates * residuals
        return shares @ shares.T

    def add_scores(self, sums: Floats, groups: Integers) -> None:
        """To the column of each row's group."""
        add_by_code(sums, groups, self.coordinates * self.residuals)


class Scores:
    """Least squares' scores: a row's coordinates times its residual."""

    def __init__(self, system: System, coefficients: Floats, square: float) -> None:
        """`square` is the scaled residual sum of squares."""
        self.design = system.design
        self.has_residuals = bool(square)
        sizes = np.append(np.ones(len(system.basis.kept)), np.sqrt(square) or np.inf)
        combinations = Fixed.joined([[system.orthonormal], [system.residual_for(coefficients)]])
        self.combine = Combinations(system.moments, combinations, sizes)

    @property
    def precise(self) -> bool:
        """Whether it needs blocks worked out to four doubles."""
        return len(self.combine.hard) > 0

    @property
    def flat_directions(self) -> Floats | None:
        """As rows, any along which the loss has no curvature, so that there is no bread."""
        return None

    def __call__(self, block: Block) -> Iterator[ScoredRows]:
        for chunk in self.design.chunks(block):
            values = self.combine(chunk)
            root_weights = None if block.weights is None else np.sqrt(block.weights[chunk.rows])
            if root_weights is not None:
                values *= root_weights
            yield ScoredRows(chunk.rows, values[:-1], values[-1] * self.has_residuals, root_weights)
