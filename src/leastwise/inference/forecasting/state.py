"""Where a time series stood at its last time, which is all that a forecast needs of its rows."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.formula.expressions import names_in
from leastwise.design.spec import Spec
from leastwise.design.time.axis import predictors_lags, time_column, time_variable
from leastwise.design.time.cadence import Step
from leastwise.estimators.estimate import Estimate, Section
from leastwise.inference.forecasting.kalman import accumulated
from leastwise.support.arrays import Floats, Integers


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesState(Section):
    """The unknowns are the regressors' coefficients, the seasonal effects, and the serial noise for each ρ.

    Series that were observed alike share all but the last five fields, which may then have a first axis of series.
    """

    kind = "series state"

    time: str  # the column
    last: float  # its latest value
    step: Step
    df: float
    corrects_fit: bool  # it is of the fit's residuals, not of the response
    regressors: Integers  # their places in the layout
    centres: Floats
    basis: Floats  # from the centred regressors to orthonormal ones
    seasons: list[list[int]]  # each seasonal term's places in the layout
    rates: Floats  # for each seasonal effect, the share of its cycle that passes in a step
    rhos: Floats
    usual_weight: float
    origin: Floats  # and the unit, of the response as it was filtered
    unit: Floats
    mean: Floats
    covariance: Floats
    variances: Floats  # of white noise, of a cycle's drift, and of a serial step for each ρ

    def ahead(self, estimate: Estimate, future: Block, steps: Integers) -> tuple[Floats, Floats, float]:
        """For rows so many steps after the last time: the means, net of any offset; the standard deviations of new
        observations; and their degrees of freedom. NaN where the fit leaves them undefined.
        """
        design, fitted = estimate.design, estimate.predict(future)
        columns, steps = layout_values(design, future), np.asarray(steps)
        if future.weights is None:
            weights = np.full(len(future), np.nan if design.spec.weights else 1.0)
        else:
            is_valid = (future.weights > 0) & (future.weights < np.inf)
            weights = np.where(is_valid, future.weights / self.usual_weight, np.nan)
        # AR(1) noise is that of the weighted rows, as in the fit. Otherwise a weight is for the white noise alone.
        loading = weights**-0.5 if design.spec.noise == "ar1" else np.ones(len(future))
        effects = np.zeros((len(future), len(self.rates)))
        effects[np.arange(len(future))[:, None], seasons_of(columns, self.seasons)] = 1
        decays = self.rhos ** steps[:, None] * np.where(np.isnan(loading), 1.0, loading)[:, None]
        rows = np.hstack([(columns[self.regressors].T - self.centres) @ self.basis, effects, decays])
        serial = accumulated(self.rhos, steps[:, None]) * loading[:, None] ** 2
        to_come = np.column_stack([1 / weights, effects @ self.rates * steps, serial])
        variances = ((rows @ self.covariance) * rows).sum(axis=-1) + self.variances @ to_come.T
        means = self.origin + self.unit * (self.mean @ rows.T)
        if self.corrects_fit:
            means += fitted
        means[..., ~np.isfinite(fitted)] = np.nan
        lacks_interval = np.isnan(means) | (self.corrects_fit and not estimate.offers("prediction intervals"))
        return means, np.where(lacks_interval, np.nan, self.unit * np.sqrt(variances)), self.df

    def of_series(self, index: int) -> "SeriesState":
        own = ("origin", "unit", "mean", "covariance", "variances")
        return replace(self, **{name: getattr(self, name)[index] for name in own})


@dataclass(frozen=True)
class NoSeriesState(Section):
    """For a fit that has a time, but whose rows or solver allow no state."""

    kind = "no series state"

    reason: str


TOO_SHORT = NoSeriesState("the series is too short to tell")
REPEATED = NoSeriesState("the times repeat")
IRREGULAR = NoSeriesState("the times keep to no regular step")


def layout_values(design: Design, block: Block) -> Floats:
    """A row for each column of the layout."""
    return block.columns.dense_parts(design.layout, design.positions(block.columns.all_keys), doubles=1)[0]


def seasons_of(columns: Floats, seasons: list[list[int]]) -> Integers:
    """Rows × terms: the number of each row's effect. A term has one for its baseline, and then one for each column."""
    found, first = np.zeros((columns.shape[1], len(seasons)), np.int64), 0
    for term, places in enumerate(seasons):
        found[:, term] = first + np.arange(1, len(places) + 1) @ columns[places]
        first += len(places) + 1
    return found


def excluded(spec: Spec) -> str | None:
    """Why no fit of this model has a state, if none has."""
    formula = spec.formula
    if spec.noise == "independent":
        return "that was asked for"
    if formula.absorbed or formula.instrumented:
        return "the model has absorbed effects or instruments"
    lagged = {lag.column for lag in predictors_lags(formula).values()}
    if any(name in lagged for response in formula.responses for name in names_in(response.expression)):
        return "the response's own lags carry its past"
    return None


def may_have_state(spec: Spec) -> bool:
    return not (spec.formula.is_positional or excluded(spec))


def why_no_state(estimate: Estimate) -> str:
    """The rest of the sentence "The noise is taken to be independent, because ...", with no full stop."""
    if section := estimate.section(NoSeriesState):
        return section.reason
    if reason := excluded(estimate.design.spec):
        return reason
    if not time_column(estimate.design):
        return "the fit has no time. Name its column with --time (time= in Python)"
    if not has_regular_time(estimate.design):
        return IRREGULAR.reason
    return "the model keeps no state of its series. Fit it again from its rows"


def has_regular_time(design: Design) -> bool:
    """A column that is named as the time may be regular in each group, though not in the whole table."""
    variable = time_variable(design)
    return bool(variable and (design.spec.time or variable.step))
