"""Ridge, lasso and elastic net: the choice of a penalty, and the fit at it."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.spec import Feature, Spec
from leastwise.design.width import Capacity
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate, Section
from leastwise.estimators.estimator import Estimator, setting
from leastwise.estimators.folds.assignment import FoldAssignment, assignment_for, check_least_folds
from leastwise.estimators.folds.gathering import gather
from leastwise.estimators.folds.section import Validation
from leastwise.estimators.least_squares import precise_enough, solve
from leastwise.estimators.penalised.estimate import Path, Penalty, penalty_of
from leastwise.estimators.penalised.finish import Solution, finish
from leastwise.estimators.penalised.free import free_positions
from leastwise.estimators.penalised.left_out import left_out_errors
from leastwise.estimators.penalised.paths import path_of
from leastwise.estimators.penalised.quadratic import Convention, Frame
from leastwise.estimators.penalised.samples import Sample, Summed
from leastwise.estimators.penalised.selection import penalties, validated_penalties
from leastwise.estimators.penalised.validation import Folds
from leastwise.estimators.problem import Problem
from leastwise.estimators.rounding import MOST_DIGITS
from leastwise.moments.moments import GRAM_BITS, Moments
from leastwise.moments.tally import Tally
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.wording import quoted

_LEAST_POWER = -1021  # of two; below it a double has fewer digits
_ALPHA = "strength of the penalty (default: chosen by cross-validation)"
_RULE = "choose the penalty of least error (min), or the largest within one standard error of it (1se)"
_FREE = "leave this term or column free of the penalty; repeatable"
_REFUSED: Mapping[Feature, str] = {
    "instruments": "they remove a bias, and the penalty would bring one back. Use --method exact."
}


class Penalised(Estimator):
    """Minimises RSS/(2n) + α·(ρ‖β‖₁ + (1 − ρ)/2·‖β‖²), with β for columns of standard deviation 1."""

    refuses = _REFUSED
    holds_out = True
    capacity = Capacity(limits.PENALISED_COLUMNS, is_quadratic=True)
    alpha: float | None
    l1_ratio: float
    rule: Literal["min", "1se"]
    free: Sequence[str]

    def __post_init__(self) -> None:
        if self.alpha is not None and not (isinstance(self.alpha, numbers.Real) and 0 <= self.alpha < math.inf):
            raise LeastwiseError(
                f"alpha must be a number, 0 or more, not {quoted(self.alpha)}. Leave it out to have it chosen."
            )
        if not (isinstance(self.l1_ratio, numbers.Real) and 0 <= self.l1_ratio <= 1):
            raise LeastwiseError(f"l1_ratio must be from 0 (ridge) to 1 (lasso), not {quoted(self.l1_ratio)}.")
        if self.rule not in ("min", "1se"):
            raise LeastwiseError(f"The rule is 'min' or '1se', not {quoted(self.rule)}.")
        if self.rule != "min" and self.alpha is not None:
            raise LeastwiseError("The rule chooses alpha, so the two cannot both be given. Leave one out.")
        names = tuple(self.free) if isinstance(self.free, Iterable) and not isinstance(self.free, str) else (self.free,)
        if not all(isinstance(name, str) for name in names):
            raise LeastwiseError(f"free takes names of terms or columns, such as ['x'], not {quoted(self.free)}.")
        object.__setattr__(self, "free", names)

    def validates(self, spec: Spec) -> bool:
        return self.alpha is None or spec.folds is not None

    def check(self, spec: Spec) -> None:
        shapes_folds = spec.errors.kind == "cluster" and self.validates(spec) and not isinstance(spec.folds, str)
        if spec.errors.kind != "classical" and not shapes_folds:
            raise LeastwiseError(
                f"{self.title} has no standard errors, so it takes no robust errors, and clusters only to keep each "
                "whole in random folds. Leave them out, or use --method exact."
            )
        super().check(replace(spec, errors=replace(spec.errors, kind="classical")))

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return gather(rows, precise, self._assignment(rows), may_hold=self.alpha != 0)

    def left_out_errors(self, estimate: Estimate, problem: Problem) -> Floats:
        return left_out_errors(penalty_of(estimate), estimate, problem, free_positions(estimate.design, self.free))

    def _assignment(self, rows: Rows) -> FoldAssignment:
        return assignment_for(rows) if self.validates(rows.reader.spec) else FoldAssignment()

    def as_chosen(self, estimate: Estimate) -> Estimator:
        return ElasticNet(penalty_of(estimate).alpha, self.l1_ratio, free=self.free)

    def _samples(self, problem: Problem) -> tuple[Sample, Folds]:
        """All the rows, for the fit, and the folds, for the choice of alpha."""
        if not problem.design.formula.absorbed:
            folds = Folds(problem)
            return folds.whole, folds
        left = gather(problem.rows, False, self._assignment(problem.rows), may_hold=False)
        assert left.moments
        # The problem's own moments are the ones whose bound covers the error of the effects.
        whole = Summed.of(_with_weight_of(left.moments, problem.system.moments))
        return whole, Folds(Problem(problem.design, left, problem.rows))

    def estimate(self, problem: Problem) -> Estimate:
        design, (whole, folds), l1_ratio = problem.design, self._samples(problem), float(self.l1_ratio)
        if whole.powers[-1] < _LEAST_POWER:
            raise LeastwiseError(
                f"{quoted(design.response)} is too small for floating point to keep its digits. Rescale it."
            )
        constant = _free_constant(whole, design.intercept)
        convention = Convention(constant is not None, free=free_positions(design, self.free))
        quadratic, given = whole.quadratic(convention), self.alpha
        if self.validates(design.spec):
            if not problem.rows.parts.items:
                raise LeastwiseError("Choosing alpha needs folds, and an accumulator keeps none. Give alpha.")
            check_least_folds(design.spec, folds.count)
            alphas, curve = validated_penalties(folds, quadratic, l1_ratio, given)
        else:
            alphas, curve = penalties(quadratic, l1_ratio, given), None
        chosen = curve.choice(self.rule) if curve and given is None else len(alphas) - 1
        slopes = path_of(quadratic, alphas, l1_ratio)
        if alpha := float(alphas[chosen]):
            solution = finish(whole, quadratic, slopes[chosen], alpha, l1_ratio)
            moments = problem.tally.moments
            if solution.digits < MOST_DIGITS and moments and not moments.is_precise and problem.refined:
                return self.estimate(problem.refined)
            coefficients = _in_design(solution.coefficients, design, quadratic.frame, constant)
        else:
            exact = solve(precise_enough(problem).system)
            solution = Solution(exact.coefficients, exact.digits or 0, exact.squares, exact.df_model)
            coefficients = exact.coefficients
        estimates = _in_design(quadratic.frame.coefficients(slopes), design, quadratic.frame, constant)
        penalty = Penalty(
            l1_ratio=l1_ratio,
            rule=self.rule if given is None else None,
            chosen=chosen,
            path=Path.of(alphas, estimates, np.ldexp(whole.deviations, whole.powers)[design.columns]),
            curve=curve,
            term_sizes=_term_sizes(whole, quadratic.frame, slopes[chosen]),
        )
        sections: tuple[Section, ...] = (penalty,)
        if curve:
            within = bool(design.formula.absorbed)
            sections += (Validation(float(curve.rmse[chosen]), curve.folds, within=within, scheme=folds.scheme),)
        return Estimate(
            design=design,
            coefficients=coefficients,
            digits=solution.digits,
            squares=solution.squares,
            n=whole.rows,
            df_resid=max(whole.rows - solution.squares.centred - round(solution.degrees_of_freedom), 0),
            log_weights=math.nan,
            sections=sections,
        )


@dataclass(frozen=True)
class Ridge(Penalised):
    """Shrinks every slope, by a penalty on their squares.

    With no `alpha`, cross-validation chooses it: by the least error, or with `rule="1se"` the largest penalty whose
    error is within one standard error of that. The terms or columns named in `free` are not penalised.
    """

    title = "Ridge regression"
    name = "ridge"
    l1_ratio = 0.0
    alpha: float | None = setting(None, _ALPHA)
    rule: Literal["min", "1se"] = setting("min", _RULE, kw_only=True)
    free: Sequence[str] = setting((), _FREE, kw_only=True)


@dataclass(frozen=True)
class Lasso(Penalised):
    """Shrinks the slopes and sets some to zero, by a penalty on their sizes. The settings are as for `Ridge`."""

    title = "The lasso"
    name = "lasso"
    l1_ratio = 1.0
    alpha: float | None = setting(None, _ALPHA)
    rule: Literal["min", "1se"] = setting("min", _RULE, kw_only=True)
    free: Sequence[str] = setting((), _FREE, kw_only=True)


@dataclass(frozen=True)
class ElasticNet(Penalised):
    """Mixes the two penalties: `l1_ratio` is the lasso's share. The other settings are as for `Ridge`."""

    title = "The elastic net"
    name = "elastic-net"
    alpha: float | None = setting(None, _ALPHA)
    l1_ratio: float = setting(0.5, "the lasso's share of an elastic net's penalty")
    rule: Literal["min", "1se"] = setting("min", _RULE, kw_only=True)
    free: Sequence[str] = setting((), _FREE, kw_only=True)


def _with_weight_of(fitted: Moments, absorbed: Moments) -> Moments:
    """The sum of the weights in absorbed moments includes the singletons, which the fit leaves out."""
    units = Fixed.of(np.ldexp([[1.0]], 2 * (fitted.scale[0] - absorbed.scale[0])), GRAM_BITS)
    weight, gram = fitted.gram[:1, :1] * units, absorbed.gram
    return replace(
        absorbed, gram=Fixed.joined([[weight, gram[:1, 1:]], [gram[1:, :1], gram[1:, 1:]]]).rounded(GRAM_BITS)
    )


def _free_constant(sample: Sample, intercept: bool) -> tuple[int, float] | None:
    """The position and value of the intercept's column, or of a constant column that stands in for it."""
    if intercept:
        return 0, 1.0
    values = np.ldexp(sample.means[0], sample.powers)
    constant = np.flatnonzero(((sample.deviations == 0) & (values != 0))[1:-1]) + 1
    return (int(constant[0]), float(values[constant[0]])) if len(constant) else None


def _term_sizes(sample: Sample, frame: Frame, slopes: Floats) -> float:
    norms = np.hypot(sample.means[0], sample.deviations) * math.sqrt(sample.weight[0])
    return float(np.abs(frame.residuals(slopes[None])[0]) @ norms)


def _in_design(coefficients: Floats, design: Design, frame: Frame, constant: tuple[int, float] | None) -> Floats:
    """From rows with the intercept first, whether or not the design has one. Other constant columns are aliased."""
    placed = np.full_like(coefficients, np.nan)
    placed[:, frame.columns] = coefficients[:, frame.columns]
    if constant:
        placed[:, constant[0]] = coefficients[:, 0] / constant[1]
    if (beyond := np.isinf(placed).any(axis=0)).any():
        raise LeastwiseError(
            f"The estimate for {quoted(design.name_at(beyond.argmax()))} is beyond the range of floating point. "
            "Rescale that column or the response."
        )
    return placed[:, design.columns]
