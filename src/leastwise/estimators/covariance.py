"""The covariance of the estimates, where it is not the classical one."""

from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Floats, Mask

_ROUNDING = 1e-13  # of a sum of many products, as a share of its terms


@dataclass(frozen=True, kw_only=True)
class Covariance:
    kind: str  # as `fit.errors` gives it
    description: str  # for the summary
    df: int  # of the tests
    matrix: Floats  # of the coordinates along the orthonormal basis, in the squares' units
    exact_rows: Floats | None = None  # the coordinates of rows with leverage 1, whose variance it cannot know
    auxiliary: Floats | None = None  # that of any further scores which the estimate gave, as for first stages
    notes: tuple[str, ...] = ()

    def variances(self, coordinates: Floats, classical: Floats) -> Floats:
        """Of the combinations that are the columns given; NaN for one that the residuals say nothing about."""
        variances = ((self.matrix @ coordinates) * coordinates).sum(axis=0)
        largest = (np.sqrt(np.abs(self.matrix.diagonal())) @ np.abs(coordinates)) ** 2
        unknown = (variances < _ROUNDING * largest + _ROUNDING**1.5 * classical) | self.rests_on_exact_rows(coordinates)
        return np.where(unknown, np.nan, variances)

    def rests_on_exact_rows(self, coordinates: Floats) -> Mask:
        rows = np.empty((0, len(coordinates))) if self.exact_rows is None else self.exact_rows
        return ((rows @ coordinates) ** 2).sum(axis=0) > _ROUNDING * (coordinates**2).sum(axis=0)
