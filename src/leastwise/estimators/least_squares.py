"""Least squares, by the normal equation on the moments."""

from collections.abc import Iterator
from dataclasses import dataclass

from leastwise.design.rows import Rows
from leastwise.estimators.estimate import Estimate, Section
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.problem import Problem, refine
from leastwise.estimators.rounding import MOST_DIGITS, coefficients_of, digits_of, squares_of
from leastwise.moments import wide
from leastwise.moments.system import System
from leastwise.moments.tally import Tally, tally
from leastwise.support.wording import counted

_WANTED = 2.0**-50  # relative error in a variance, which is half that in a standard error


@dataclass(frozen=True)
class LeastSquares(Estimator):
    """The exact least-squares solution. This is the default method."""

    name = "exact"
    title = "Least squares"

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return (not precise and wide.rounded_tally(rows)) or tally(rows, precise)

    def estimate(self, problem: Problem) -> Estimate:
        if problem.tally.is_rounded:
            system = wide.sharpened(problem.system, problem.rows)
            if system and not _falls_short(estimate := solve(system)):
                return estimate
        return refine(problem, _solve_problem, could_improve)[1]


@dataclass(frozen=True)
class Exact(Section):
    """Says why an exact solution has fewer digits than usual."""

    kind = "exact"

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if estimate.digits is None or estimate.digits == MOST_DIGITS:
            return
        cause = "The columns are so nearly dependent"
        if estimate.df_absorbed:
            cause += ", or the levels so weakly connected,"
        elif estimate.system.moments.equilibrated:
            cause = "A few rows are so much larger than the rest"
        yield f"{cause} that only {counted(estimate.digits, 'digit')} can be guaranteed."


def solve(system: System) -> Estimate:
    fitted = system.fitted
    return Estimate.of(
        system,
        coefficients=coefficients_of(system, fitted.residuals, system.basis.kept),
        digits=digits_of(system, fitted.values[0], fitted.errors[0]),
        squares=squares_of(system, fitted.values[0], fitted.squares[0], float(fitted.noise[0])),
        df_resid=system.spare_rows,
        sections=(Exact(),),
    )


def could_improve(estimate: Estimate) -> bool:
    """Whether more precise moments would make the estimate or its inference better."""
    system, moments = estimate.system, estimate.system.moments
    return not moments.is_precise and bool(
        _falls_short(estimate)
        or (moments.norms[system.aliased] > 0).any()  # the fast route cannot tell "nothing left" from "very little"
        or (moments.noise(system.basis.directions) ** 2).sum() > _WANTED
    )


def _falls_short(estimate: Estimate) -> bool:
    """In an estimate, or in σ."""
    squares, noise = estimate.squares, float(estimate.system.fitted.noise[0])
    return estimate.digits != MOST_DIGITS or squares.perfect or noise**2 > _WANTED * squares.residual


def precise_enough(problem: Problem) -> Problem:
    """The problem, refined if least squares on it needs that."""
    if problem.tally.moments and problem.tally.moments.is_precise:
        return problem
    return refine(problem, _solve_problem, could_improve)[0]


def _solve_problem(problem: Problem) -> Estimate:
    return solve(problem.system)
