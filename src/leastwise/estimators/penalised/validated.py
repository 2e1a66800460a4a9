"""Least squares, with its error on rows that were held out."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.rows import Rows
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.least_squares import precise_enough, solve
from leastwise.estimators.penalised.folds import check_least_folds, dealer_for
from leastwise.estimators.penalised.gathering import Gathered, gather
from leastwise.estimators.penalised.validation import Validation, split_moments
from leastwise.estimators.problem import Problem
from leastwise.moments.moments import GRAM_BITS, Moments
from leastwise.moments.system import System
from leastwise.moments.tally import Tally
from leastwise.support.arrays import Floats


@dataclass(frozen=True)
class Validated(Estimator):
    """Least squares with cross-validation, which `folds` selects."""

    title = "Cross-validation"

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return gather(rows, precise, dealer_for(rows), may_hold=False)

    def estimate(self, problem: Problem) -> Estimate:
        check_least_folds(problem.design.spec, count := len(problem.tally.summaries[Gathered].moments))
        problem = precise_enough(problem)
        whole, design, total = solve(problem.system), problem.design, problem.system.moments
        square, lacking = 0.0, np.zeros(len(whole.coef), bool)
        for training, fold in split_moments(problem):
            coefficients = solve(System(design, training)).coefficients
            lacking |= np.isnan(coefficients[0]) & ~np.isnan(whole.coef)
            square += _square_over(fold, problem.system, coefficients)
        rmse = math.ldexp(math.sqrt(square) / total.norms[0], problem.system.response_power - int(total.scale[0]))
        names = tuple(name for name, lacks in zip(design.names, lacking, strict=True) if lacks)
        return whole.with_section(Validation(rmse, count, names))


def _square_over(fold: Moments, whole: System, coefficients: Floats) -> float:
    """The fold's sum of squared errors, in the units of the whole."""
    shrink = np.ldexp(1.0, fold.scale - whole.moments.scale)
    residual = whole.residual_for(coefficients) * Fixed.of(shrink[None], GRAM_BITS)
    return float(System(whole.design, fold).square(residual))
