"""Least squares with no negative slope.

Lawson and Hanson's active-set method (1974), on the exact normal equation. SciPy's, in doubles, gives the first guess.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from leastwise.design.coding import coded_designs
from leastwise.design.formula.terms import plain_formula
from leastwise.design.width import FOR_MOMENTS
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.least_squares import could_improve, solve
from leastwise.estimators.problem import Problem, refine
from leastwise.moments.basis import find_basis
from leastwise.moments.moments import shifted
from leastwise.moments.projection import project
from leastwise.moments.system import System
from leastwise.support.arrays import Integers


@dataclass(frozen=True)
class NonNegative(Estimator):
    """For arrays. The result is the least-squares fit on the columns whose slopes are positive."""

    title = "Non-negative least squares"

    def estimate(self, problem: Problem) -> Estimate:
        return refine(problem, lambda attempt: solve(_positive_part(attempt.system)), could_improve)[1]


def _positive_part(system: System) -> System:
    design, positive = system.design, _positive_columns(system)
    variables = {name: design.variables[name] for name in map(design.name_at, positive)}
    formula = plain_formula([design.response], list(variables), design.intercept)
    (part,) = coded_designs(replace(design.spec, formula=formula), variables, {}, FOR_MOMENTS)
    moments = system.moments.select(tuple(design.layout[k] for k in (0, *positive, -1)))
    usual = moments.equilibrated and replace(moments.equilibrated, keys=part.layout)
    return System(part, replace(moments, keys=part.layout, equilibrated=usual))  # an array's are keyed by position


def _positive_columns(system: System) -> Integers:
    """Positions in the layout, the intercept's aside."""
    moments, constant = system.moments, [0] * system.design.intercept
    active, feasible = _guess(system), np.zeros(len(moments.keys))
    refused = np.zeros(len(moments.keys), bool)
    refused[[0, -1]] = True
    for _ in range(10 * len(moments.keys)):
        basis = find_basis(system.rule, np.array([*constant, *active], int))
        refused[np.setdiff1d(active, basis.kept)] = True
        active = basis.kept[basis.kept > 0]
        fitted = project(moments, basis, np.array([len(moments.keys) - 1]))
        slopes = -fitted.values[0]
        if len(negative := active[slopes[active] < 0]):  # go only as far as the first slope to reach zero
            shares = feasible[negative] / (feasible[negative] - slopes[negative])
            feasible += shares.min() * (slopes - feasible)
            feasible[negative[shares.argmin()]] = 0
            active = active[active != negative[shares.argmin()]]
            continue
        feasible = slopes
        gradient = fitted.residuals.inner(moments.gram).floats()[0]
        error_bound = 4 * fitted.noise[0] * moments.noise(np.eye(len(gradient))) + 2.0**-60 * moments.spreads * np.sqrt(
            abs(float(fitted.squares[0]))
        )
        wanted = (gradient > error_bound) & ~refused & ~np.isin(np.arange(len(gradient)), active)
        if not wanted.any():
            break
        active = np.append(active, np.argmax(gradient * wanted / np.where(moments.spreads > 0, moments.spreads, 1)))
    return np.sort(active[feasible[active] > 0])


def _guess(system: System) -> Integers:
    moments = system.moments
    offsets = -moments.floats[0] / moments.floats[0, 0] * system.design.intercept
    offsets[0] = 0
    gram = shifted(moments.gram, offsets).floats()[1:, 1:]
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    sizes, axes = np.linalg.eigh(gram / np.outer(lengths, lengths))
    sizes[sizes < 1e-14 * sizes[-1]] = 0  # or rounding would choose among fits that are equally good
    root = (axes * np.sqrt(sizes)).T
    return np.flatnonzero(nnls(root[:, :-1], root[:, -1], maxiter=50 * len(root))[0]) + 1
