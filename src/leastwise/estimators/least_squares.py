"""Least squares, by the normal equation on the moments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from leastwise.design.rows import Rows
from leastwise.estimators.estimate import SolvedEstimate
from leastwise.estimators.estimator import Estimator, Problem
from leastwise.estimators.rounding import MOST_DIGITS, coefficients_of, digits_of, squares_of
from leastwise.moments import wide
from leastwise.moments.centring import with_centred_powers
from leastwise.moments.system import System
from leastwise.moments.tally import Tally, tally
from leastwise.support.wording import counted

_WANTED = 2.0**-50  # relative error in a variance, which is half that in a standard error


@dataclass(frozen=True)
class LeastSquares(Estimator):
    """The exact least-squares solution. This is the default method."""

    title = "Least squares"
    supports = frozenset({"robust errors"})

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return (not precise and wide.rounded_tally(rows)) or tally(rows, precise)

    def estimate(self, problem: Problem) -> "ExactEstimate":
        if problem.tally.is_rounded:
            system = wide.sharpened(problem.system, problem.rows)
            if system and not _falls_short(estimate := solve(system)):
                return estimate
        problem = _with_exact_products(problem)
        estimate = solve(problem.system)
        if problem.is_precise or not could_improve(estimate):
            return estimate
        system = with_centred_powers(problem.system, problem.rows)
        if system and not could_improve(estimate := solve(system)):
            return estimate
        return solve(problem.refined.system)


class ExactEstimate(SolvedEstimate):
    kind = "exact"

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if self.digits is not None and self.digits < MOST_DIGITS:
            is_dwarfed = self.system.moments.equilibrated
            cause = (
                "A few rows are so much larger than the rest" if is_dwarfed else "The columns are so nearly dependent"
            )
            yield f"{cause} that only {counted(self.digits, 'digit')} can be guaranteed."


def solve(system: System) -> ExactEstimate:
    fitted = system.fitted
    return ExactEstimate.of(
        system,
        coefficients=coefficients_of(system, fitted.residuals, system.basis.kept),
        digits=digits_of(system, fitted.values[0], fitted.errors[0]),
        squares=squares_of(system, fitted.values[0], fitted.squares[0], float(fitted.noise[0])),
        df_resid=system.spare_rows,
    )


def could_improve(estimate: ExactEstimate) -> bool:
    """Whether more precise moments would make the estimate or its inference better."""
    system, moments = estimate.system, estimate.system.moments
    return not moments.is_precise and bool(
        _falls_short(estimate)
        or (moments.norms[system.aliased] > 0).any()  # the fast route cannot tell "nothing left" from "very little"
        or (moments.noise(system.basis.directions) ** 2).sum() > _WANTED
    )


def _falls_short(estimate: ExactEstimate) -> bool:
    """In an estimate, or in σ."""
    squares, noise = estimate.squares, float(estimate.system.fitted.noise[0])
    return estimate.digits != MOST_DIGITS or squares.perfect or noise**2 > _WANTED * squares.residual


def precise_enough(problem: Problem) -> Problem:
    """The problem, refined if least squares on it needs that."""
    problem = _with_exact_products(problem)
    is_precise = problem.is_precise or problem.system.moments.is_precise
    return problem if is_precise or not could_improve(solve(problem.system)) else problem.refined


def _with_exact_products(problem: Problem) -> Problem:
    return replace(problem, tally=tally(problem.rows, False)) if problem.tally.is_rounded else problem
