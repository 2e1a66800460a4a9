"""Batch gradient descent, whose gradient comes from the moments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.descent import textbook, tuned
from leastwise.estimators.descent.history import check_settings
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import Estimator, setting
from leastwise.estimators.least_squares import precise_enough
from leastwise.estimators.problem import Problem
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

    name = "gd"
    title = "Gradient descent"

    learning_rate: float | None = setting(None, "run the textbook descent at this rate")
    max_steps: int | None = setting(None, "the most steps to take")
    tolerance: float | None = setting(None, "when a descent counts as converged")
    start: Sequence[float] | None = setting(None, "the coefficients that a descent starts from")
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

    def estimate(self, problem: Problem) -> Estimate:
        system = precise_enough(problem).system
        if self.start is not None and len(self.start) != len(names := system.design.names):
            raise LeastwiseError(f"start has {len(self.start)} values, but needs one for each of {listed(names)}.")
        residual, defined, descent = (tuned if self.learning_rate is None else textbook).descend(system, self)
        # The digits are measured against the exact solution, which steers no step.
        optimum, values = system.fitted, residual.floats()[0]
        distance = np.abs((residual - optimum.residuals).floats()[0])
        return Estimate.of(
            system,
            coefficients=coefficients_of(system, residual, defined),
            digits=digits_of(system, optimum.values[0], optimum.errors[0] + distance),
            squares=squares_of(system, values, system.square(residual), float(system.moments.noise(values))),
            df_resid=system.spare_rows,
            sections=(descent,),
        )
