"""What a user must know before trusting robust errors."""

import math
from collections.abc import Callable, Iterator
from itertools import compress

import numpy as np

from leastwise.estimators.estimate import Estimate
from leastwise.inference.coefficients import degrees_of_freedom, overall_degrees, overall_f, standard_errors
from leastwise.inference.events.staggered import Events
from leastwise.support.arrays import Floats
from leastwise.support.wording import Caution, counted, listed

_ENOUGH_CLUSTERS = 20
_ENOUGH_WITH_EFFECTIVE_DF = 10


def error_notes(estimate: Estimate) -> Iterator[str]:
    if not (estimate.covariance and estimate.is_testable):
        return
    yield from estimate.covariance.notes
    stderr = standard_errors(estimate)
    clusters = int(estimate.df_tests) + 1 if estimate.design.spec.errors.clusters else 0
    if undefined := _lacking(estimate, stderr, estimate.coef, lambda events: (events.stderr, events.estimates)):
        cause = "they rest on rows that the model fits exactly (leverage 1), which leave no residual to judge by"
        remedy = "Merge rare levels, or use classical errors"
        if clusters:
            cause = "the model fits the total of each cluster that bears on them, which leaves no variation to judge by"
            remedy = "They need several clusters in each group compared"
        if estimate.covariance.kind == "driscoll-kraay":
            cause = "the model fits the total of each period that bears on them, which leaves no variation to judge by"
            remedy = "Use --cluster on the unit"
        if estimate.covariance.flat_directions is not None:
            cause = "every row that bears on them is weighed down, so a range of estimates has the same loss"
            remedy = "Merge rare levels, or use a larger --k"
        yield Caution(f"The standard errors and tests of {undefined} are undefined: {cause}. {remedy}.")
    single = _lacking(estimate, degrees_of_freedom(estimate, stderr), stderr, lambda events: (events.df, events.stderr))
    unit = "cluster" if clusters else "row"
    if single:
        remedy = "They need several clusters in each group compared" if clusters else "Check it, or use --errors hc3"
        yield Caution(
            f"The tests and intervals of {single} are undefined: each "
            f"rests on a single {unit}, which the fit follows, so its standard error is far too small. {remedy}."
        )
    elif clusters and estimate.covariance.kind != "cr3" and (share := estimate.covariance.dominant_share):
        yield Caution(
            f"One cluster has {share:.0%} of the leverage, so clustered errors tend to be too small, whatever the "
            f"degrees of freedom. {_remedy(estimate, 'cr3')}."
        )
    is_one_way = len(estimate.design.spec.errors.clusters) == 1
    enough = _ENOUGH_WITH_EFFECTIVE_DF if estimate.effective and is_one_way else _ENOUGH_CLUSTERS
    if estimate.covariance.kind == "cluster" and clusters < enough:
        yield Caution(
            f"With only {counted(clusters, 'cluster')}, too few to trust, clustered errors tend to be too small, and "
            f"p-values with them. {_remedy(estimate, 'cr2 or cr3')}."
        )
    if estimate.df_model and estimate.squares.total and math.isnan(overall_f(estimate)):
        cause = "some combination of the coefficients has no variation to judge by"
        if clusters and estimate.df_model >= clusters:
            cause = f"{counted(clusters, 'cluster')} can test at most {clusters - 1:,} of the coefficients together"
        yield f"The overall F test is undefined: {cause}."
    elif estimate.effective and estimate.df_model and estimate.squares.total and math.isnan(overall_degrees(estimate)):
        yield f"The overall F test is undefined: some combination of the coefficients rests on a single {unit}."


def _lacking(
    estimate: Estimate, wanted: Floats, given: Floats, of_events: Callable[[Events], tuple[Floats, Floats]]
) -> str:
    """Lists what has the `given` number but not the `wanted` one, as the summary shows it: sunab() by its periods."""
    design, lacks = estimate.design, np.isnan(wanted) & ~np.isnan(given)
    periods = []
    if events := estimate.section(Events):
        term, (wanted, given) = design.terms[events.term], of_events(events)
        periods = list(compress(events.names, np.isnan(wanted) & ~np.isnan(given)))
        cells = np.array(term.positions) - (not design.intercept)
        if count := np.count_nonzero(lacks[cells]):
            periods.append(f"{counted(int(count), 'cell')} of {term.label}")
        lacks[cells] = False
    names = [*compress(design.names, lacks), *periods]
    return listed(names) if names else ""


def _remedy(estimate: Estimate, kinds: str) -> str:
    from leastwise.estimators.resistant.estimate import Resistance

    spec = estimate.design.spec
    if spec.errors.clusters[1:] or spec.formula.instrumented or estimate.section(Resistance):
        return "Treat them as a rough guide"
    return f"Use --errors {kinds}"
