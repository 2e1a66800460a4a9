"""What a user must know before trusting robust errors."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.estimators.estimate import Estimate
from leastwise.estimators.resistant.estimate import Resistance
from leastwise.inference.coefficients import overall_f, standard_errors
from leastwise.support.wording import Caution, counted, listed

_ENOUGH_CLUSTERS = 20


def error_notes(estimate: Estimate) -> Iterator[str]:
    if not (estimate.covariance and estimate.is_testable):
        return
    yield from estimate.covariance.notes
    kind = estimate.covariance.kind
    clusters = estimate.df_tests + 1 if estimate.design.spec.errors.clusters else 0
    undefined = np.flatnonzero(np.isnan(standard_errors(estimate)) & ~np.isnan(estimate.coef))
    if len(undefined):
        cause = "they rest on rows that the model fits exactly (leverage 1), which leave no residual to judge by"
        remedy = "Merge rare levels, or use classical errors"
        if clusters:
            cause = "the model fits the total of each cluster that bears on them, which leaves no variation to judge by"
            remedy = "They need several clusters in each group compared"
        if estimate.covariance.flat_directions is not None:
            cause = "every row that bears on them is weighed down, so a range of estimates has the same loss"
            remedy = "Merge rare levels, or use a larger --k"
        names = listed([estimate.design.names[k] for k in undefined])
        yield Caution(f"The standard errors and tests of {names} are undefined: {cause}. {remedy}.")
    if kind == "cluster" and clusters < _ENOUGH_CLUSTERS:
        spec = estimate.design.spec
        remedy = (
            "Treat them as a rough guide"
            if spec.errors.clusters[1:] or spec.formula.instrumented or estimate.section(Resistance)
            else "Use --errors cr2 or cr3"
        )
        yield Caution(
            f"With only {counted(clusters, 'cluster')}, too few to trust, clustered errors tend to be too small, and "
            f"p-values with them. {remedy}."
        )
    if estimate.df_model and estimate.squares.total and math.isnan(overall_f(estimate)):
        cause = "some combination of the coefficients has no variation to judge by"
        if clusters and estimate.df_model >= clusters:
            cause = f"{counted(clusters, 'cluster')} can test at most {clusters - 1:,} of the coefficients together"
        yield f"The overall F test is undefined: {cause}."
