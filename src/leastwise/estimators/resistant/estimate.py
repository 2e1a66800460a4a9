"""The estimator and the estimate that both resistant fits build on."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from leastwise.design.spec import Feature, Spec
from leastwise.design.width import Capacity
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Ability, Estimate, Section
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.held_out import own_pull, root_weights, scaled_residuals
from leastwise.estimators.least_squares import precise_enough, solve
from leastwise.estimators.problem import Problem
from leastwise.estimators.rounding import squares_at
from leastwise.moments.coordinates import Combinations
from leastwise.moments.system import System
from leastwise.support import limits
from leastwise.support.arrays import Floats

_NEGLIGIBLE = 2.0**-60  # of the response's spread
_GAUSSIAN: tuple[Ability, ...] = ("prediction intervals", "diagnostics", "likelihood", "r2")
_REFUSED: Mapping[Feature, str] = {
    "absorbed effects": "taking out each level's mean is right only for squared errors. Write C(name) instead.",
    "instruments": "a first stage's fitted values remove the bias only for squared errors. Use --method exact.",
    "serial noise": "filtering the rows would spread each outlier to its neighbours. Use --errors hac or --cluster.",
}


class Resistant(Estimator):
    capacity = Capacity(limits.RESISTANT_COLUMNS, "Use fewer columns, or --method exact", is_quadratic=True)
    rereads = True
    holds_out = True
    refuses = _REFUSED
    refuses_errors: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("cr2", "cr3"),
        "they undo the way that least squares shrinks a cluster's residuals, and this fit is not linear in the "
        "response. Use --errors cluster.",
    )

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if reason := self.refuses_errors.get(spec.errors.kind):
            raise LeastwiseError(f"{self.title} cannot be used with {spec.errors.kind.upper()} errors: {reason}")

    def left_out_errors(self, estimate: Estimate, problem: Problem) -> Floats:
        """One step of Newton's method from the fit to all the rows."""
        blocks, system = problem.sample(), estimate.system
        whiten = Combinations(system.moments, system.orthonormal, np.ones(estimate.rank))
        coordinates = np.hstack([whiten(chunk) for block in blocks for chunk in estimate.design.chunks(block)])
        coordinates *= root_weights(blocks)
        residuals = scaled_residuals(estimate, blocks)
        return residuals + self.influence(estimate, residuals, coordinates) * own_pull((coordinates**2).sum(axis=0))

    @abstractmethod
    def influence(self, estimate: Estimate, residuals: Floats, coordinates: Floats) -> Floats:
        """The slope of the loss at each of these rows, over its mean curvature."""

    def system_of(self, problem: Problem) -> System:
        system = precise_enough(problem).system
        self.capacity.check(len(system.design.names) - system.design.intercept)
        if not len(system.basis.kept):
            raise LeastwiseError(
                f"{self.title} needs a column that is not zero on every row. Add one, or an intercept."
            )
        return system


def estimate_on(system: System, plane: Floats, spread: float, **fields: Any) -> Estimate:
    """A coefficient whose effect is all but nothing is zero: what is left of it is rounding."""
    effects = np.abs(np.ldexp(plane[0], -system.units)) * system.moments.norms
    coefficients = np.where(effects > _NEGLIGIBLE * spread * math.sqrt(system.moments.rows), -plane, 0.0)
    coefficients[:, system.aliased] = np.nan
    coefficients = coefficients[:, system.design.columns]
    squares = squares_at(system, coefficients)
    return Estimate.of(system, coefficients=coefficients, squares=squares, df_resid=system.spare_rows, **fields)


class Resistance(Section):
    def lacks(self, estimate: Estimate) -> Mapping[Ability, str]:
        lacks = dict.fromkeys(_GAUSSIAN, "least squares, and this is a resistant fit. Fit again without --method.")
        if estimate.covariance is None:
            reason = "standard errors, and too many rows lie exactly on this fit to give them."
            lacks |= {"errors": reason, "confidence intervals": reason}
        return lacks

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if estimate.covariance is None:
            yield "Too many rows lie exactly on the fit to measure the noise, so errors and tests are undefined."
        yield "R² and the likelihood assume Gaussian noise, so they are undefined for this fit."


def least_squares_beside(estimate: Estimate) -> Estimate | None:
    """The plain fit of the same model, which plots draw beside a resistant one."""
    return solve(estimate.system) if estimate.section(Resistance) else None
