"""Cross-validation: each training set is the whole less one fold, and is scaled by itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from leastwise.estimators.estimate import Estimate, Section
from leastwise.estimators.penalised.folds import cluster_notes, describe_folds
from leastwise.estimators.penalised.gathering import Gathered, members
from leastwise.estimators.penalised.paths import path_of
from leastwise.estimators.penalised.quadratic import Convention
from leastwise.estimators.penalised.samples import Held, Sample, Summed
from leastwise.estimators.problem import Problem
from leastwise.moments.moments import Moments
from leastwise.support.arrays import Floats
from leastwise.support.wording import listed, number

_LARGEST_CANCELLATION = 2.0**10


@dataclass(frozen=True)
class Validation(Section):
    """The error on rows that were held out."""

    kind = "validation"

    rmse: float
    folds: int
    lacking: tuple[str, ...] = ()  # the columns that some training set could not estimate

    def notes(self, estimate: Estimate) -> Iterator[str]:
        yield from cluster_notes(estimate.design.spec)
        if self.lacking:
            yield (
                f"With some fold held out, the other rows gave no estimate for {listed(self.lacking)}, so that fold "
                "was predicted as if it were zero."
            )

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        return [("Held-out RMSE", f"{number(self.rmse)} ({describe_folds(estimate.design.spec, self.folds)})")]

    def record(self, estimate: Estimate) -> dict[str, Any]:
        return {"cv": {"rmse": self.rmse, "folds": self.folds}}


class Folds:
    """A problem's rows, whole and split."""

    def __init__(self, problem: Problem) -> None:
        gathered = problem.tally.summary(Gathered)
        self.whole: Sample
        if gathered and gathered.held:
            blocks, folds = zip(*gathered.held, strict=True)
            self.whole, self._members = Held.of(problem.design, blocks), members(np.concatenate(folds))
            self.count = len(self._members)
        else:
            self.whole, self._problem = Summed.of(problem.system.moments), problem
            self.count = len(gathered.moments) if gathered else 1

    def splits(self) -> Iterator[tuple[Sample, Sample]]:
        """Each training set, with the fold that it lacks."""
        whole = self.whole
        if isinstance(whole, Held):
            for rows in self._members.values():
                held_out = np.isin(np.arange(whole.rows), rows)
                yield whole.take(~held_out), whole.take(held_out)
        else:
            for training, fold in split_moments(self._problem):
                yield Summed(training, whole.powers), Summed(fold, whole.powers)


def split_moments(problem: Problem) -> Iterator[tuple[Moments, Moments]]:
    total, by_fold = problem.system.moments, problem.tally.summaries[Gathered].moments
    folds = [by_fold[key].select(problem.design.layout) for key in sorted(by_fold)]
    for fold in folds:
        training = total - fold
        # A fold's error bound stays behind when it is subtracted, and would swamp a column that it dominates.
        if (_LARGEST_CANCELLATION * training.norms < total.norms).any():
            training = reduce(add, (other for other in folds if other is not fold))
        yield training, fold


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
