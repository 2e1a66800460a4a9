"""The exact solver: the normal equation on the moments."""

from leastwise.estimators.estimate import MOST_DIGITS, Estimate, coefficients_of, digits_of, squares_of
from leastwise.moments.system import System

_WANTED = 2.0**-50  # relative error in a variance, which is half that in a standard error


def solve(system: System) -> tuple[Estimate, bool]:
    """The estimate, and whether more precise moments would make it or its inference better."""
    moments, basis, fitted = system.moments, system.basis, system.fitted
    squares = squares_of(system, fitted.values[0], fitted.squares[0], float(fitted.noise[0]))
    estimate = Estimate(
        coefficients_of(system, fitted.residuals, basis.kept),
        digits_of(system, fitted.values[0], fitted.errors[0]),
        squares,
    )
    if moments.is_precise:
        return estimate, False
    return estimate, bool(
        estimate.digits < MOST_DIGITS
        or (moments.norms[system.aliased] > 0).any()  # the fast route cannot tell "nothing left" from "very little"
        or squares.perfect
        or fitted.noise[0] ** 2 > _WANTED * squares.residual
        or (moments.noise(basis.directions) ** 2).sum() > _WANTED
    )
