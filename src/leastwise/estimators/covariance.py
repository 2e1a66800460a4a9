"""The covariance of the estimates, where it is not the classical one."""

from dataclasses import dataclass

from leastwise.support.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Covariance:
    kind: str  # as `fit.errors` gives it
    description: str  # for the summary
    df: int  # of the tests
    matrix: Floats  # of the coordinates along the orthonormal basis, in the squares' units
    auxiliary: Floats | None = None  # that of any further scores which the estimate gave, as for first stages
    notes: tuple[str, ...] = ()
