"""The one path from rows to fits: the first pass, then for each response the transforms, the solver and the errors."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.census import Census, check_rows
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.folds.scheme import scheme_of
from leastwise.estimators.least_squares import LeastSquares
from leastwise.estimators.notes import data_notes, inference_notes
from leastwise.estimators.problem import FirstPass, Problem, Transform
from leastwise.estimators.registry import TRANSFORMS, transform_class
from leastwise.inference.bootstrap import bootstrapped
from leastwise.inference.events.identification import with_trends_checked
from leastwise.inference.events.staggered import is_staggered, with_events
from leastwise.inference.forecasting.fitting import with_state
from leastwise.inference.forecasting.state import may_have_state
from leastwise.inference.reliability import error_notes
from leastwise.inference.serial import serial_cautions
from leastwise.inference.spread import spread_cautions
from leastwise.moments.tally import Tally, tally
from leastwise.prediction.back import smearing_errors
from leastwise.result import Fit
from leastwise.support.wording import Caution, printable_note


def fit_rows(rows: Rows, estimator: Estimator) -> list[Fit]:
    rows = replace(rows, is_sampled=_checks_itself(rows.reader.spec), keeps_latest=may_have_state(rows.reader.spec))
    return [solve(problem, estimator) for problem in pose(holding_out(rows, estimator), estimator)]


def holding_out(rows: Rows, estimator: Estimator) -> Rows:
    """With absorbed effects, a row's leverage would need theirs too."""
    return replace(rows, holds_out=estimator.holds_out and not rows.reader.spec.formula.absorbed)


def _checks_itself(spec: Spec) -> bool:
    """Arrays go to the kernel where they lie, which leaves no rows to sample."""
    return spec.errors.kind == "classical" and not spec.formula.is_positional


def transforms_for(spec: Spec) -> list[Transform]:
    features = set(spec.features())
    return [transform_class(feature)() for feature in TRANSFORMS if feature in features]


def rereads(spec: Spec, estimator: Estimator) -> bool:
    """Whether a stream must be kept for a second pass."""
    has_stages = transforms_for(spec) or spec.errors.kind != "classical" or spec.smearing or is_staggered(spec)
    lists_folds = (spec.folds is not None or estimator.validates(spec)) and scheme_of(spec) != "plain"
    return bool(estimator.rereads or has_stages or lists_folds or _refits(spec, estimator))


def _refits(spec: Spec, estimator: Estimator) -> bool:
    """Whether each training set must be fitted from its rows, because the folds' moments are not enough."""
    moments_suffice = type(estimator) is LeastSquares or estimator.validates(spec)
    return spec.folds is not None and (bool(transforms_for(spec)) or not moments_suffice)


def pose(rows: Rows, estimator: Estimator, gathered: Tally | None = None) -> list[FirstPass]:
    """One for each response. `gathered` stands in for the first pass over rows that cannot be read again."""
    # A stream cannot be read again if the fast route falls short, so it takes the precise one from the start.
    precise, gather = not rows.repeatable, partial(_gather, estimator)
    found = gathered or gather(rows, precise)
    check_rows(found.census)
    design, *others = rows.reader.designs(found.census)
    again = replace(rows, expected=found.census.rows, is_sampled=False, holds_out=False, keeps_latest=False)
    first = FirstPass(design, found, again, gather, precise)
    return [first, *(replace(first, design=other, sibling=first) for other in others)]


def _gather(estimator: Estimator, rows: Rows, precise: bool) -> Tally:
    spec = rows.reader.spec
    if transforms := transforms_for(spec):
        return tally(rows, precise, [summary for transform in transforms for summary in transform.summaries(spec)])
    if spec.folds is not None and type(estimator) is LeastSquares:
        from leastwise.estimators.folds.assignment import assignment_for
        from leastwise.estimators.folds.gathering import gather as gather_folds

        return gather_folds(rows, precise, assignment_for(rows), may_hold=False)
    return estimator.gather(rows, precise)


def solve(given: Problem, estimator: Estimator) -> Fit:
    estimate, cautions = _estimate(given, estimator)
    estimate = with_trends_checked(with_events(estimate, given.rows))
    estimate, census = _validated(estimate, given, estimator), given.tally.census
    if estimator.holds_out and not given.design.formula.absorbed and given.sample():
        from leastwise.estimators.held_out import HeldOut

        with np.errstate(all="ignore"):  # an error that is not finite is left out
            estimate = estimate.with_section(HeldOut.of(estimator.left_out_errors(estimate, given)))
    if latest := given.tally.latest:
        is_exact = type(estimator) is LeastSquares or estimate.offers("diagnostics")
        estimate = with_state(estimate, latest.pieces, is_exact)
    return as_fit(estimate, census, given.rows.paths, cautions)


def _estimate(given: Problem, estimator: Estimator) -> tuple[Estimate, list[Caution]]:
    """With the cautions that come from the sample of rows."""
    problem, spec = given, given.design.spec
    for transform in transforms_for(spec):
        problem = transform(problem)
    estimate = problem.finish(estimator.estimate(problem))
    if spec.errors.kind != "classical" and estimate.offers("errors") and estimate.df_resid and estimate.rank:
        from leastwise.inference.sandwich import sandwich

        estimate = replace(estimate, covariance=sandwich(estimate, problem.rows, spec.errors))
        if spec.bootstrap:
            estimate = bootstrapped(estimate, problem)
    cautions = list(spread_cautions(estimate, problem.sample() if _checks_itself(spec) else []))
    estimate = replace(estimate, settings=estimator.keywords(), own_scores=None)
    cautions += serial_cautions(estimate, given.tally.neighbours)
    if spec.smearing:
        estimate = replace(estimate, smearing=smearing_errors(estimate, given.rows))
    return estimate, cautions


def _validated(estimate: Estimate, given: Problem, estimator: Estimator) -> Estimate:
    """With the held-out error, if folds were asked for."""
    spec = given.design.spec
    if _refits(spec, estimator):
        from leastwise.estimators.folds.refitting import validate_by_refitting
        from leastwise.estimators.folds.section import Validation

        validation = validate_by_refitting(given.rows, estimate, partial(_refit, estimator.as_chosen(estimate)))
        others = (section for section in estimate.sections if not isinstance(section, Validation))
        return replace(estimate, sections=(*others, validation))
    if spec.folds is None or estimator.validates(spec):
        return estimate
    from leastwise.estimators.folds.from_moments import validate_from_moments

    return estimate.with_section(validate_from_moments(given))


def _refit(estimator: Estimator, training: Rows) -> Estimate:
    (problem,) = pose(training, estimator)
    return _estimate(problem, estimator)[0]


def as_fit(estimate: Estimate, census: Census, paths: tuple[str, ...], cautions: Iterable[Caution] = ()) -> Fit:
    notes = (*data_notes(estimate.design, census), *estimate.notes(), *error_notes(estimate), *cautions)
    if estimate.is_testable:
        notes += tuple(inference_notes(estimate.design.spec))
    return Fit(estimate, census.skipped, tuple(map(printable_note, notes)), paths)
