"""The held-out error of least squares, from each fold's moments: a training set is a sum of other folds."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import accumulate
from operator import add

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.estimators.folds.assignment import check_least_folds
from leastwise.estimators.folds.gathering import Gathered
from leastwise.estimators.folds.relearning import FoldCounts
from leastwise.estimators.folds.scheme import held_out_count, scheme_of
from leastwise.estimators.folds.section import Validation
from leastwise.estimators.least_squares import precise_enough, solve
from leastwise.estimators.problem import Problem
from leastwise.moments.moments import GRAM_BITS, Moments
from leastwise.moments.system import System
from leastwise.support.arrays import Floats

_LARGEST_CANCELLATION = 2.0**10


def validate_from_moments(problem: Problem) -> Validation:
    spec = problem.design.spec
    check_least_folds(spec, count := held_out_count(spec, len(problem.tally.summaries[Gathered].moments)))
    problem = precise_enough(problem)
    design, whole = problem.design, problem.system
    square, weights, lacking = 0.0, [], np.zeros(len(design.names), bool)
    for training, fold in split_moments(problem):
        coefficients = solve(System(design, training)).coefficients
        occurs = (training.norms + fold.norms)[design.columns] > 0
        lacking |= np.isnan(coefficients[0]) & occurs & np.isin(design.columns, whole.basis.kept)
        square += _square_over(fold, whole, coefficients)
        weights.append(math.ldexp(fold.floats[0, 0], 2 * int(fold.scale[0] - whole.moments.scale[0])))
    rmse = math.ldexp(math.sqrt(square / math.fsum(weights)), whole.response_power - int(whole.moments.scale[0]))
    names = tuple(name for name, lacks in zip(design.names, lacking, strict=True) if lacks)
    return Validation(rmse, count, names, scheme=scheme_of(spec))


def split_moments(problem: Problem) -> Iterator[tuple[Moments, Moments]]:
    """Each training set with the fold that it lacks, both filled and pooled as that set alone would have it."""
    counts, scale = problem.tally.summary(FoldCounts), problem.system.moments.scale
    for key, training, fold in _splits(problem):
        if counts:
            relearning = counts.relearning(problem.design, key)
            training, fold = relearning.of_moments(training, scale), relearning.of_moments(fold, scale)
        yield training, fold


def _splits(problem: Problem) -> Iterator[tuple[int, Moments, Moments]]:
    total, by_fold = problem.system.moments, problem.tally.summaries[Gathered].moments
    keys = sorted(by_fold)
    folds = [by_fold[key].select(problem.design.layout) for key in keys]
    if scheme_of(problem.design.spec) == "forward":
        yield from zip(keys[1:], accumulate(folds[:-1]), folds[1:], strict=True)
        return
    for key, fold in zip(keys, folds, strict=True):
        training = total - fold
        # A fold's error bound stays behind when it is subtracted, and would swamp a column that it dominates.
        if (_LARGEST_CANCELLATION * training.norms < total.norms).any():
            training = reduce(add, (other for other in folds if other is not fold))
        yield key, training, fold


def _square_over(fold: Moments, whole: System, coefficients: Floats) -> float:
    """The fold's sum of squared errors, in the units of the whole."""
    shrink = np.ldexp(1.0, fold.scale - whole.moments.scale)
    residual = whole.residual_for(coefficients) * Fixed.of(shrink[None], GRAM_BITS)
    return float(System(whole.design, fold).square(residual))
