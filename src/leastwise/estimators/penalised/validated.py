"""Least squares, with its error on rows that were held out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.rows import Rows
from leastwise.estimators.estimator import Estimator, Problem
from leastwise.estimators.least_squares import ExactEstimate, precise_enough, solve
from leastwise.estimators.penalised.folds import check_least_folds, cluster_notes, dealer_for
from leastwise.estimators.penalised.gathering import gather
from leastwise.estimators.penalised.validation import Validation, split_moments
from leastwise.moments.moments import GRAM_BITS, Moments
from leastwise.moments.system import System
from leastwise.moments.tally import Tally
from leastwise.support.arrays import Floats
from leastwise.support.wording import listed


@dataclass(frozen=True)
class Validated(Estimator):
    """Least squares with cross-validation, which `folds` selects."""

    title = "Cross-validation"
    supports = frozenset({"robust errors", "folds"})

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return gather(rows, precise, dealer_for(rows), may_hold=False)

    def estimate(self, problem: Problem) -> "ValidatedEstimate":
        check_least_folds(problem.design.spec, count := len(problem.tally.by_group.moments))
        problem = precise_enough(problem)
        whole, design, total = solve(problem.system), problem.design, problem.system.moments
        square, lacking = 0.0, np.zeros(len(whole.coef), bool)
        for training, fold in split_moments(problem):
            coefficients = solve(System(design, training)).coefficients
            lacking |= np.isnan(coefficients[0]) & ~np.isnan(whole.coef)
            square += _square_over(fold, problem.system, coefficients)
        rmse = math.ldexp(math.sqrt(square) / total.norms[0], problem.system.response_power - int(total.scale[0]))
        return ValidatedEstimate(
            **{field.name: getattr(whole, field.name) for field in fields(whole)},
            validation=Validation(rmse, count),
            lacking=tuple(name for name, lacks in zip(design.names, lacking, strict=True) if lacks),
        )


def _square_over(fold: Moments, whole: System, coefficients: Floats) -> float:
    """The fold's sum of squared errors, in the units of the whole."""
    shrink = np.ldexp(1.0, fold.scale - whole.moments.scale)
    residual = whole.residual_for(coefficients) * Fixed.of(shrink[None], GRAM_BITS)
    return float(System(whole.design, fold).square(residual))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValidatedEstimate(ExactEstimate):
    kind = "validated"

    validation: Validation
    lacking: tuple[str, ...]  # the columns that some training set could not estimate

    @property
    def method(self) -> str:
        return ExactEstimate.kind

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        yield from cluster_notes(self.design.spec)
        if self.lacking:
            yield (
                f"With some fold held out, the other rows gave no estimate for {listed(self.lacking)}, so that fold "
                "was predicted as if it were zero."
            )

    def statistics(self) -> list[tuple[str, str]]:
        return [self.validation.line(self.design.spec)]

    def record(self) -> dict[str, Any]:
        return {"cv": vars(self.validation).copy()}
