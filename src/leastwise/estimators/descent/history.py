"""What the descents share: their history, their start, and an honest account of where they ended."""

import math
from fractions import Fraction

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.errors import LeastwiseError
from leastwise.estimators.descent.settings import GradientDescent
from leastwise.estimators.estimate import Descent, Estimate, coefficients_of, digits_of, squares_of
from leastwise.moments.system import System
from leastwise.support.arrays import Floats, Integers
from leastwise.support.wording import listed

_EVERY_STEP_UNTIL = 1000
_WIDEST_PATH = 1000


class History:
    """Every step at first, then steps 1% apart."""

    def __init__(self) -> None:
        self.due = 0
        self.entries: list[tuple[int, float, float, Floats]] = []

    def record(self, step: int, loss: float, gradient_norm: float, coefficients: Floats) -> None:
        if self.entries and self.entries[-1][0] == step:
            self.entries.pop()
        self.entries.append(
            (step, loss, gradient_norm, coefficients[: len(coefficients) * (len(coefficients) <= _WIDEST_PATH)].copy())
        )
        self.due = step + (1 if step < _EVERY_STEP_UNTIL else step // 100)

    def descent(self, method: str, converged: bool, learning_rate: float | None = None) -> Descent:
        steps, losses, gradient_norms, path = map(np.array, zip(*self.entries, strict=True))
        return Descent(
            method, converged, int(steps[-1]), float(losses[-1]), learning_rate, steps, losses, gradient_norms, path
        )


def given_start(system: System, method: GradientDescent) -> Floats | None:
    names = system.design.names
    if method.start is not None and len(method.start) != len(names):
        raise LeastwiseError(f"start has {len(method.start)} values, but needs one for each of {listed(names)}.")
    return None if method.start is None else np.array(method.start)


def half_square(square: Fraction | float, power: int) -> float:
    """The loss in the data's units, from a scaled sum of squares."""
    try:
        return math.ldexp(max(float(square), 0.0), 2 * power - 1)
    except OverflowError:
        return math.inf


def estimate_at(system: System, residual: Fixed, defined: Integers, descent: Descent) -> Estimate:
    """The digits are measured against the exact solution, which steers no step."""
    optimum = system.fitted
    distance = np.abs((residual - optimum.residuals).floats()[0])
    values = residual.floats()[0]
    squares = squares_of(system, values, system.square(residual), float(system.moments.noise(values)))
    digits = digits_of(system, optimum.values[0], optimum.errors[0] + distance)
    return Estimate(coefficients_of(system, residual, defined), digits, squares, descent)


def unfinished(steps: int, remedy: str) -> LeastwiseError:
    return LeastwiseError(
        f"The descent has not reached the optimum after {steps:,} steps. {remedy} "
        "To see where it gets to, set a step limit with --max-steps (max_steps= in Python)."
    )
