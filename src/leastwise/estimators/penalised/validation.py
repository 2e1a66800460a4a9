"""Cross-validation: each training set is the other folds, or the earlier ones, and is scaled by itself."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.estimators.folds.from_moments import split_moments
from leastwise.estimators.folds.gathering import Gathered, members
from leastwise.estimators.folds.relearning import FoldCounts
from leastwise.estimators.folds.scheme import held_out_count, scheme_of
from leastwise.estimators.penalised.paths import path_of
from leastwise.estimators.penalised.quadratic import Convention
from leastwise.estimators.penalised.samples import InMemory, Sample, Summed
from leastwise.estimators.problem import Problem
from leastwise.support.arrays import Floats


class Folds:
    """A problem's rows, whole and split."""

    def __init__(self, problem: Problem) -> None:
        gathered, spec = problem.tally.summary(Gathered), problem.design.spec
        self.scheme = scheme_of(spec)
        self.whole: Sample
        self._problem = problem
        if gathered and gathered.held:
            blocks, folds = zip(*gathered.held, strict=True)
            self.whole, self._folds = InMemory.of(problem.design, blocks), np.concatenate(folds)
            self.count = held_out_count(spec, len(members(self._folds)))
        else:
            self.whole = Summed.of(problem.system.moments)
            self.count = held_out_count(spec, len(gathered.moments)) if gathered else 1

    def splits(self) -> Iterator[tuple[Sample, Sample]]:
        """Each training set, with the fold that it lacks."""
        whole = self.whole
        if isinstance(whole, InMemory):
            for fold in np.unique(self._folds)[-self.count :]:
                training = self._folds < fold if self.scheme == "forward" else self._folds != fold
                pair = whole.take(training), whole.take(self._folds == fold)
                if counts := self._problem.tally.summary(FoldCounts):
                    relearning = counts.relearning(self._problem.design, fold)
                    for part in (*pair[0].parts, *pair[1].parts):
                        relearning.rewrite(part, whole.powers)
                yield pair
        else:
            for training, fold in split_moments(self._problem):
                yield Summed(training, whole.powers), Summed(fold, whole.powers)


def held_out_squares(training: Sample, fold: Sample, convention: Convention, alphas: Floats, l1_ratio: float) -> Floats:
    """The fold's mean squared error at each penalty, in the samples' units."""
    quadratic = training.quadratic(convention)
    return fold.mean_squares(quadratic.frame.residuals(path_of(quadratic, alphas, l1_ratio)), quadratic.frame.centre)


def share_of(part: Sample, whole: Sample) -> float:
    """By weight."""
    return math.ldexp(part.weight[0] / whole.weight[0], 2 * (part.weight[1] - whole.weight[1]))


def error_curve(folds: Folds, convention: Convention, alphas: Floats, l1_ratio: float) -> tuple[Floats, Floats]:
    """The mean squared error over all rows, and its standard error from the spread between the folds."""
    shares, squares = [], []
    for training, fold in folds.splits():
        shares.append(share_of(fold, folds.whole))
        squares.append(held_out_squares(training, fold, convention, alphas, l1_ratio))
    pooled = np.average(squares, axis=0, weights=shares)
    return pooled, np.sqrt(np.average((squares - pooled) ** 2, axis=0, weights=shares) / (folds.count - 1))
