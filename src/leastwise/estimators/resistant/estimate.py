"""The estimator and the estimate that both resistant fits build on."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from leastwise.design.width import Capacity
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Ability, Estimate, SolvedEstimate
from leastwise.estimators.estimator import Estimator, Problem
from leastwise.estimators.least_squares import precise_enough, solve
from leastwise.estimators.rounding import squares_of
from leastwise.moments.system import System
from leastwise.support import limits
from leastwise.support.arrays import Floats

_NEGLIGIBLE = 2.0**-60  # of the response's spread
_GAUSSIAN: tuple[Ability, ...] = ("prediction intervals", "diagnostics", "likelihood", "r2")


class Resistant(Estimator):
    capacity = Capacity(limits.RESISTANT_COLUMNS, "Use fewer columns, or --method exact", is_quadratic=True)
    rereads = True

    def system_of(self, problem: Problem) -> System:
        system = precise_enough(problem).system
        self.capacity.check(len(system.design.names) - system.design.intercept)
        if not len(system.basis.kept):
            raise LeastwiseError(
                f"{self.title} needs a column that is not zero on every row. Add one, or an intercept."
            )
        return system


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ResistantEstimate(SolvedEstimate):
    @classmethod
    def on(cls, system: System, plane: Floats, spread: float, **fields: Any) -> Self:
        """A coefficient whose effect is all but nothing is zero: what is left of it is rounding."""
        effects = np.abs(np.ldexp(plane[0], -system.units)) * system.moments.norms
        coefficients = np.where(effects > _NEGLIGIBLE * spread * math.sqrt(system.moments.rows), -plane, 0.0)
        coefficients[:, system.aliased] = np.nan
        coefficients = coefficients[:, system.design.columns]
        residual = system.residual_for(coefficients)
        values = residual.floats()[0]
        squares = squares_of(system, values, system.square(residual), float(system.moments.noise(values)))
        return cls.of(system, coefficients=coefficients, squares=squares, df_resid=system.spare_rows, **fields)

    @property
    def lacks(self) -> Mapping[Ability, str]:
        lacks = dict.fromkeys(_GAUSSIAN, "least squares, and this is a resistant fit. Fit again without --method.")
        if self.covariance is None:
            reason = "standard errors, and too few residuals of this fit differ from zero to give them."
            lacks |= {"errors": reason, "confidence intervals": reason}
        return lacks

    def least_squares(self) -> Estimate | None:
        return solve(self.system)

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if self.covariance is None:
            yield "Too many rows lie exactly on the fit to measure the noise, so errors and tests are undefined."
        yield "R², the likelihood and prediction intervals assume Gaussian noise, so they are undefined for this fit."
