"""Batch gradient descent, whose gradient comes from the moments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.descent import textbook, tuned
from leastwise.estimators.descent.history import DescentEstimate, check_settings
from leastwise.estimators.estimate import INFERENCE, Ability, SolvedEstimate
from leastwise.estimators.estimator import Estimator, Problem
from leastwise.estimators.least_squares import precise_enough
from leastwise.estimators.rounding import coefficients_of, digits_of, squares_of
from leastwise.support.checks import check_positive
from leastwise.support.wording import listed


@dataclass(frozen=True)
class GradientDescent(Estimator):
    """Batch descent. With a learning rate it is the textbook's, on the columns as they are; without, it tunes itself.

    It starts from `start`, else from a normal draw if there is a `seed`, else from zeros. The textbook descent stops
    when the gradient's norm is below `tolerance`; the self-tuning one when every estimate is within `tolerance` of
    its optimum, relative to its size. A run that `max_steps` cuts short is returned, marked as not converged.
    """

    title = "Gradient descent"
    supports = frozenset({"robust errors"})

    learning_rate: float | None = None
    max_steps: int | None = None
    tolerance: float | None = None
    start: Sequence[float] | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        check_settings(self.max_steps, self.tolerance, self.seed)
        check_positive("learning rate", self.learning_rate)
        if self.start is not None:
            try:
                start = tuple(map(float, self.start))
            except (TypeError, ValueError):
                start = (math.nan,)
            if not all(map(math.isfinite, start)):
                raise LeastwiseError("start must be a list of finite numbers, one for each coefficient.")
            object.__setattr__(self, "start", start)

    def estimate(self, problem: Problem) -> "BatchEstimate":
        system = precise_enough(problem).system
        if self.start is not None and len(self.start) != len(names := system.design.names):
            raise LeastwiseError(f"start has {len(self.start)} values, but needs one for each of {listed(names)}.")
        residual, defined, descent = (tuned if self.learning_rate is None else textbook).descend(system, self)
        # The digits are measured against the exact solution, which steers no step.
        optimum, values = system.fitted, residual.floats()[0]
        distance = np.abs((residual - optimum.residuals).floats()[0])
        return BatchEstimate.of(
            system,
            coefficients=coefficients_of(system, residual, defined),
            digits=digits_of(system, optimum.values[0], optimum.errors[0] + distance),
            squares=squares_of(system, values, system.square(residual), float(system.moments.noise(values))),
            df_resid=system.spare_rows,
            descent=descent,
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BatchEstimate(DescentEstimate, SolvedEstimate):
    kind = "gd"

    @property
    def rank(self) -> int:
        """An unfinished descent has a value for aliased columns too."""
        return len(self.system.basis.kept)

    @property
    def lacks(self) -> Mapping[Ability, str]:
        reason = "the optimum, which this descent did not reach. Allow it more steps."
        return {} if self.descent.converged else dict.fromkeys(INFERENCE, reason)
