"""The bias of a lagged response among absorbed units (Nickell, 1981): a unit's mean holds its later noise."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.design.formula.expressions import Name, lags_in, spelt, walk
from leastwise.estimators.estimate import Estimate
from leastwise.support.wording import Caution, in_formula, listed, number

_HARMLESS = 0.6  # standard errors; with such a bias a 95% interval misses 9% of the time
_MOST_PERSISTENT = 0.95


def lag_cautions(estimate: Estimate, units: int) -> Iterator[Caution]:
    design = estimate.design
    response = design.formula.response.expression
    sources = {part.lag.column if part.lag else part.name for part in walk(response) if isinstance(part, Name)}
    lagged = [
        position - (not design.intercept)
        for term, columns in zip(design.formula.terms, design.terms, strict=True)
        if any(lag.column in sources for factor in term for lag in lags_in(factor.expression).values())
        for position in columns.positions
    ]
    if np.isnan(estimate.coef[lagged]).all():
        return
    # The bias is about (1 + ρ) / periods, and the standard error √((1 − ρ²) / rows).
    periods, rho = estimate.n / units, min(max(float(np.nansum(estimate.coef[lagged])), 0), _MOST_PERSISTENT)
    if (1 + rho) / periods < _HARMLESS * math.sqrt((1 - rho**2) / estimate.n):
        return
    y = in_formula(response.name) if isinstance(response, Name) and not response.lag else spelt(response)
    yield Caution(
        f"With absorbed units and {number(periods, 3)} periods for each, {listed([design.names[k] for k in lagged])} "
        "has a bias (Nickell's) that the intervals do not allow for, and that more units do not cure. Take "
        f"differences instead of absorbing the units, as in 'diff({y}) ~ 1 | diff(lag({y})) ~ lag({y}, 2)' with diff() "
        f"of any other regressor, and --cluster {design.spec.unit}."
    )
