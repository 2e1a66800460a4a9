"""From the latest rows of a time series to its state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design, Variable
from leastwise.design.formula.expressions import Call, Name
from leastwise.design.profile import Profile
from leastwise.design.time.axis import next_times, time_column, time_variable
from leastwise.design.time.cadence import SECONDS
from leastwise.design.time.latest import ROWS, TimedRows
from leastwise.estimators.estimate import Estimate
from leastwise.inference.forecasting.averaging import ar1_model, averaged, rhos_of, serial_models
from leastwise.inference.forecasting.kalman import Schedule
from leastwise.inference.forecasting.state import (
    IRREGULAR,
    REPEATED,
    TOO_SHORT,
    NoSeriesState,
    SeriesState,
    has_regular_time,
    layout_values,
    seasons_of,
)
from leastwise.support.arrays import Floats, Integers

_CYCLES = {"month": 365.25, "quarter": 365.25, "weekday": 7.0, "hour": 1.0}  # in days
_FEWEST_DF = 5
FEWEST_ROWS = _FEWEST_DF + 1
_MOST_REGRESSORS = 64  # the filter costs their square at every time
_LONGEST = 1 << 20  # steps, gaps included
_STEP_FROM = 24  # latest times
_DEPENDENT = 1e-13


class History(NamedTuple):
    """A series' rows, in the order of time."""

    times: Floats
    columns: Floats  # a row for each of the layout's
    weights: Floats
    units: Integers

    @classmethod
    def of(cls, design: Design, pieces: Sequence[TimedRows]) -> "History":
        order = _latest_in_order(pieces)
        return cls(
            np.concatenate([piece.times for piece in pieces])[order],
            np.hstack([layout_values(design, piece.block) for piece in pieces])[:, order],
            np.concatenate([piece.weights for piece in pieces])[order],
            np.concatenate([piece.units(design.spec.unit) for piece in pieces])[order],
        )


def _latest_in_order(pieces: Sequence[TimedRows]) -> Integers:
    return np.argsort(np.concatenate([piece.times for piece in pieces]), kind="stable")[-ROWS:]


def with_state(estimate: Estimate, pieces: Sequence[TimedRows], is_exact: bool) -> Estimate:
    """`is_exact` says that the solver is least squares, whose coefficients the filter can estimate afresh."""
    design = estimate.design
    if not has_regular_time(design):
        return estimate
    if estimate.target != "mean":
        return estimate.with_section(NoSeriesState("this method does not fit a mean"))
    history = History.of(design, pieces)
    corrects_fit = not is_exact or not can_refit(design, estimate.n)
    responses = history.columns[-1]
    if corrects_fit:
        responses = np.concatenate([estimate.residuals(piece.block) for piece in pieces])[_latest_in_order(pieces)]
    rho = estimate.record().get("noise", {}).get("rho")
    state = states_of(design, history, responses[:, None], corrects_fit, rho)
    return attached(estimate, state.of_series(0) if isinstance(state, SeriesState) else state)


def attached(estimate: Estimate, state: SeriesState | NoSeriesState) -> Estimate:
    design = estimate.design
    if isinstance(state, SeriesState):
        if estimate.squares.perfect or not estimate.df_resid:
            return estimate.with_section(NoSeriesState("the fit leaves no noise to model"))
        # A group may step and end otherwise than the whole table.
        design = replace(design, variables=_ending(design.variables, state), others=_ending(design.others, state))
    return estimate.with_section(state, design=design)


def _ending(variables: dict[str, Variable], state: SeriesState) -> dict[str, Variable]:
    if state.time not in variables:
        return variables
    return {**variables, state.time: variables[state.time]._replace(step=state.step, high=state.last)}


def can_refit(design: Design, rows: int) -> bool:
    """Otherwise the fit knows more than the latest rows do, or is too wide, and its coefficients stay."""
    seasonal = sum(len(places) for places, _ in _seasonal_terms(design))
    return rows <= ROWS and len(design.layout) - seasonal <= _MOST_REGRESSORS


def states_of(
    design: Design,
    history: History,
    responses: Floats,
    corrects_fit: bool = False,
    rho: float | None = None,
) -> SeriesState | NoSeriesState:
    """Of series that differ only in their responses, which are the columns given. With `rho` the noise is AR(1)."""
    times, columns, weights, units = history
    if len(times) < FEWEST_ROWS:
        return TOO_SHORT
    if (units != units[0]).any():
        return NoSeriesState("the rows are of several units")
    if not np.diff(times).all():
        return REPEATED
    time, variable = time_column(design), time_variable(design)
    assert time
    assert variable
    latest = Profile(len(times), 0.0, tuple(times[-_STEP_FROM:]), (times[-1], variable.utc_offset), variable.zone)
    step = latest.settled(kind := variable.kind)["step"]
    if not step or (gaps := _gaps(times, variable._replace(step=step, high=times[0]))) is None:
        return IRREGULAR

    terms = _seasonal_terms(design) if rho is None else []
    seasons, days = [places for places, _ in terms], np.ptp(times) / gaps.sum() * SECONDS.get(kind, 0) / 86_400
    rates = np.array([days / cycle for places, cycle in terms for _ in range(len(places) + 1)])
    others = [] if corrects_fit else sorted(set(range(1, len(design.layout) - 1)).difference(*seasons))
    if design.intercept or rho is None:  # a constant takes up the centres and the origin
        regressors, origin = np.array([0, *others]), responses[-1]
        centres = np.append(0.0, columns[others].mean(axis=1))
    else:
        regressors, origin = np.array(others, int), np.zeros(responses.shape[1])
        centres = np.zeros(len(others))
    usual_weight = float(weights.mean())
    noise, root = usual_weight / weights, np.ones((len(times), 1))
    if rho is not None:
        root = noise[:, None] ** -0.5
    centred = (columns[regressors].T - centres) * root
    basis = _orthonormalising(centred)
    if (df := len(times) - basis.shape[1]) < _FEWEST_DF:
        return TOO_SHORT

    unit = np.abs(responses - origin).max(axis=0)
    unit[unit == 0] = 1.0
    models = serial_models(bool(seasons)) if rho is None else ar1_model(rho)
    schedule = Schedule(gaps, noise, seasons_of(columns, seasons), rates)
    posterior = averaged(models, schedule, centred @ basis, (responses - origin) / unit * root)
    return SeriesState(
        time=time,
        last=float(times[-1]),
        step=step,
        df=float(df),
        corrects_fit=corrects_fit,
        regressors=regressors,
        centres=centres,
        basis=basis,
        seasons=seasons,
        rates=rates,
        rhos=rhos_of(models),
        usual_weight=usual_weight,
        origin=origin[:, None],
        unit=unit[:, None],
        mean=posterior.means,
        covariance=posterior.covariances,
        variances=posterior.variances,
    )


def _seasonal_terms(design: Design) -> list[tuple[list[int], float]]:
    """Those such as month(date): the places of each one's columns, and the days in its cycle."""
    found = []
    for (factor, *others), columns in zip(design.formula.terms, design.terms, strict=True):
        match factor.expression:
            case Call(function, Name()) if function in _CYCLES and factor.categorical and not others:
                found.append((columns.positions, _CYCLES[function]))
    return found


def _gaps(times: Floats, variable: Variable) -> Floats | None:
    """The steps from each time to the next, after a first 0. None if two times fall in one step.

    `variable` ends at the first of the times.
    """
    length = (next_times(variable, _STEP_FROM)[-1] - times[0]) / _STEP_FROM
    if not (count := 1.2 * np.ptp(times) / length + 2) <= _LONGEST:
        return None
    calendar = np.append(times[0], next_times(variable, int(count)))
    gaps = np.rint(np.diff(np.interp(times, calendar, np.arange(len(calendar)))))
    return np.append(0.0, gaps) if gaps.all() else None


def _orthonormalising(columns: Floats) -> Floats:
    """The matrix that makes orthonormal columns of these, leaving out any that depend on the others."""
    sizes = np.abs(columns).max(axis=0)
    sizes[sizes == 0] = 1.0
    _, values, axes = np.linalg.svd(columns / sizes, full_matrices=False)
    kept = values > _DEPENDENT * values.max(initial=0)
    return np.asarray(axes[kept].T / values[kept] / sizes[:, None], float)
