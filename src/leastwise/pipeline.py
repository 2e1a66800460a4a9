"""The one path from rows to fits: the first pass, then for each response the transforms, the solver and the errors."""

from dataclasses import replace
from functools import partial

from leastwise.design.census import Census, check_rows
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.notes import data_notes
from leastwise.estimators.problem import FirstPass, Problem, Transform
from leastwise.estimators.registry import TRANSFORMS, transform_class
from leastwise.inference.reliability import error_notes
from leastwise.inference.sandwich import sandwich
from leastwise.moments.tally import Tally, tally
from leastwise.prediction.back import smearing_errors
from leastwise.result import Fit
from leastwise.support.wording import printable_note


def fit_rows(rows: Rows, estimator: Estimator) -> list[Fit]:
    return [solve(problem, estimator) for problem in pose(rows, estimator)]


def transforms_for(spec: Spec) -> list[Transform]:
    features = set(spec.features())
    return [transform_class(feature)() for feature in TRANSFORMS if feature in features]


def rereads(spec: Spec, estimator: Estimator) -> bool:
    """Whether a stream must be kept for a second pass."""
    return bool(estimator.rereads or transforms_for(spec) or spec.errors.kind != "classical" or spec.smearing)


def pose(rows: Rows, estimator: Estimator, gathered: Tally | None = None) -> list[FirstPass]:
    """One for each response. `gathered` stands in for the first pass over rows that cannot be read again."""
    # A stream cannot be read again if the fast route falls short, so it takes the precise one from the start.
    precise, gather = not rows.repeatable, partial(_gather, estimator)
    found = gathered or gather(rows, precise)
    check_rows(found.census)
    design, *others = rows.reader.designs(found.census)
    first = FirstPass(design, found, replace(rows, expected=found.census.rows), gather, precise)
    return [first, *(replace(first, design=other, sibling=first) for other in others)]


def _gather(estimator: Estimator, rows: Rows, precise: bool) -> Tally:
    spec = rows.reader.spec
    if transforms := transforms_for(spec):
        return tally(rows, precise, [summary for transform in transforms for summary in transform.summaries(spec)])
    return estimator.gather(rows, precise)


def solve(given: Problem, estimator: Estimator) -> Fit:
    problem, spec = given, given.design.spec
    for transform in transforms_for(spec):
        problem = transform(problem)
    estimate = problem.finish(estimator.estimate(problem))
    if spec.errors.kind != "classical" and estimate.offers("errors") and estimate.df_resid and estimate.rank:
        estimate = replace(estimate, covariance=sandwich(estimate, problem.rows, spec.errors))
    estimate = replace(estimate, settings=estimator.keywords(), own_scores=None)
    if spec.smearing:
        estimate = replace(estimate, smearing=smearing_errors(estimate, given.rows))
    return as_fit(estimate, given.tally.census, given.rows.paths)


def as_fit(estimate: Estimate, census: Census, paths: tuple[str, ...]) -> Fit:
    notes = (*data_notes(estimate.design, census), *estimate.notes(), *error_notes(estimate))
    return Fit(estimate, census.skipped, tuple(map(printable_note, notes)), paths)
