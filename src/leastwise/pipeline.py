"""The one path from rows to fits: the first pass, a design for each response, the estimate, and its errors."""

from dataclasses import replace

from leastwise.design.census import Census, check_rows
from leastwise.design.rows import Rows
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import Estimator, Problem
from leastwise.estimators.notes import data_notes
from leastwise.inference.reliability import error_notes
from leastwise.inference.sandwich import sandwich
from leastwise.moments.tally import Tally
from leastwise.prediction.back import smearing_errors
from leastwise.result import Fit
from leastwise.support.wording import Caution, printable


def fit_rows(rows: Rows, estimator: Estimator) -> list[Fit]:
    return [solve(problem) for problem in pose(rows, estimator)]


def pose(rows: Rows, estimator: Estimator, gathered: Tally | None = None) -> list[Problem]:
    """One for each response. `gathered` stands in for the first pass over rows that cannot be read again."""
    # A stream cannot be read again if the fast route falls short, so it takes the precise one from the start.
    precise = not rows.repeatable
    tally = gathered or estimator.gather(rows, precise)
    check_rows(tally.census)
    design, *others = rows.reader.designs(tally.census)
    first = Problem(estimator, design, tally, replace(rows, expected=tally.census.rows), precise)
    return [first, *(replace(first, design=other, sibling=first) for other in others)]


def solve(problem: Problem) -> Fit:
    estimate, census, errors = problem.estimator.estimate(problem), problem.tally.census, problem.design.spec.errors
    wants_sandwich = errors.kind != "classical" and estimate.covariance is None
    if wants_sandwich and estimate.offers("errors") and estimate.df_resid and estimate.rank:
        estimate = replace(estimate, covariance=sandwich(estimate, problem.rows, errors))
    if settings := problem.estimator.settings():
        estimate = replace(estimate, settings=settings)
    if problem.design.spec.smearing:
        estimate = replace(estimate, smearing=smearing_errors(estimate, problem.rows))
    return as_fit(estimate, census, problem.rows.paths)


def as_fit(estimate: Estimate, census: Census, paths: tuple[str, ...]) -> Fit:
    notes = (*data_notes(estimate.design, census), *estimate.notes(), *error_notes(estimate))
    shown = ((Caution if isinstance(note, Caution) else str)(printable(note)) for note in notes)
    return Fit(estimate, census.skipped, tuple(shown), paths)
