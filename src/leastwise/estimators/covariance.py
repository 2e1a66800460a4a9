"""The covariance of the estimates, where it is not the classical one."""

import numpy as np

from leastwise.estimators.degrees import EffectiveDegrees
from leastwise.support.arrays import Floats, Mask
from leastwise.support.frozen import frozen

_ROUNDING = 1e-13  # of a sum of many products, as a share of its terms


@frozen(kw_only=True)
class Covariance:
    kind: str  # as `fit.errors` gives it
    description: str  # for the summary
    df: int | float  # of the tests, unless each has its own
    matrix: Floats  # of the coordinates along the orthonormal basis, in the squares' units
    exact_rows: Floats | None = None  # the coordinates of rows with leverage 1, whose variance it cannot know
    flat_directions: Floats | None = None  # of the loss, whose variance it cannot know either
    usual_variance: float | None = None  # of a coordinate by the solver's own errors, for a fit that may have no σ
    auxiliary: Floats | None = None  # that of any further scores which the estimate gave, as for first stages
    effective: EffectiveDegrees | None = None
    dominant_share: float | None = None  # of the leverage, if one cluster has far more than any other
    notes: tuple[str, ...] = ()

    def variances(self, coordinates: Floats, classical: Floats) -> Floats:
        """Of the combinations that are the columns given; NaN for one that the residuals say nothing about."""
        variances = ((self.matrix @ coordinates) * coordinates).sum(axis=0)
        largest = (np.sqrt(np.abs(self.matrix.diagonal())) @ np.abs(coordinates)) ** 2
        if self.usual_variance is not None:
            classical = self.usual_variance * (coordinates**2).sum(axis=0)
        is_rounding = variances < _ROUNDING * largest + _ROUNDING**1.5 * classical
        unknown = is_rounding | self.rests_on_exact_rows(coordinates) | self.is_flat_along(coordinates)
        return np.where(unknown, np.nan, variances)

    def rests_on_exact_rows(self, coordinates: Floats) -> Mask:
        return _overlaps(self.exact_rows, coordinates)

    def is_flat_along(self, coordinates: Floats) -> Mask:
        return _overlaps(self.flat_directions, coordinates)


def _overlaps(directions: Floats | None, coordinates: Floats) -> Mask:
    rows = np.empty((0, len(coordinates))) if directions is None else directions
    return ((rows @ coordinates) ** 2).sum(axis=0) > _ROUNDING * (coordinates**2).sum(axis=0)
