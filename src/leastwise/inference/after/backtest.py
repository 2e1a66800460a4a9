"""Refits a model from earlier origins, and scores its forecasts beside those of repeating the last season."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design, Variable, value_text
from leastwise.design.rows import Rows
from leastwise.design.tables import TableReader
from leastwise.design.time.axis import time_column, time_variable
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import Estimator, estimator_for
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.forecast import ahead, check_forecasts
from leastwise.inference.after.horizon import Horizon, joined, lags_of, other_inputs, settings_of, steps_to
from leastwise.prediction.back import OwnUnits
from leastwise.prediction.settings import weight_inputs
from leastwise.support import limits
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.checks import check_whole
from leastwise.support.distributions import t_critical
from leastwise.support.wording import Caution, counted, listed, printable, quoted

Refit = Callable[[Rows, Estimator], Estimate]

_OBSERVED = "\0observed"


def backtest(estimate: Estimate, rows: Rows, steps: int | None, level: float, refit: Refit) -> Answer:
    """`steps` is the horizon, by default a season."""
    check_forecasts(estimate)
    check_whole("number of steps to forecast", steps, 1)
    design, time, variable = estimate.design, time_column(estimate.design), time_variable(estimate.design)
    if not (time and variable and variable.step):
        raise LeastwiseError("A backtest needs a time with a regular step. Name it with --time (time= in Python).")
    season = variable.step.season(variable.kind)
    steps = steps or season
    series = _series(estimate, rows, time, steps)
    observed, times = series.pop(_OBSERVED), series[time]
    origins = _origins(len(times), steps, season)
    periods = np.append(0, steps_to(variable, times[1:], times[0]))
    found = []
    for origin in origins:
        later = np.flatnonzero((periods > periods[origin]) & (periods <= periods[origin] + steps))
        future = {name: values[later] for name, values in series.items()}
        try:
            earlier = _refitted(estimate, rows, (time, float(times[origin])), refit)
            model = _forecasts(earlier, Horizon(time, periods[later] - periods[origin], future), level)
        except LeastwiseError as error:
            raise LeastwiseError(f"The backtest fails from {value_text(variable, times[origin])}. {error}") from None
        repeated = _repeated(periods[: origin + 1], observed[: origin + 1], periods[later], season, level)
        found.append(np.vstack([observed[later], model, repeated]))
    return _answer(design, np.hstack(found), variable, times[origins], steps)


def _series(estimate: Estimate, rows: Rows, time: str, steps: int) -> dict[str, Array]:
    """The fitted rows' inputs and response, in order of time."""
    names = [time, *other_inputs(estimate.design, steps), *weight_inputs(estimate.design)]
    pieces = rows.fold(partial(_piece, names), add, False)
    if not pieces or sum(len(piece[time]) for piece in pieces) != estimate.n:
        raise LeastwiseError("A backtest needs the rows that were fitted, and these are others. Give the same data.")
    series = joined(pieces)
    order = np.argsort(series[time])
    if not np.diff(series[time][order]).all():
        raise LeastwiseError(
            f"A backtest needs one row for each {quoted(time)}. Add up each time's rows, or choose one series with "
            "--where."
        )
    return {name: values[order] for name, values in series.items()}


def _piece(names: list[str], block: Block) -> list[dict[str, Array]]:
    return [settings_of(block, names) | {_OBSERVED: block.observed}]


def _origins(count: int, steps: int, season: int) -> Integers:
    """The last row of each refit. Each has half of the rows, and two seasons if there are enough."""
    last = count - 1 - steps
    if last < max(count // 2 - 1, season + 1):
        raise LeastwiseError(
            f"A backtest of {counted(steps, 'step')} needs {max(2 * steps - 1, steps + season + 2):,} rows, and there "
            f"are {count:,}. Ask for fewer steps with --forecast, or fit a longer series."
        )
    first = min(max(count // 2, 2 * season) - 1, last)
    return np.unique(np.linspace(first, last, limits.BACKTEST_ORIGINS).round().astype(int))


def _refitted(estimate: Estimate, rows: Rows, until: tuple[str, float], refit: Refit) -> Estimate:
    assert isinstance(rows.reader, TableReader)
    settings = dict(estimate.settings)
    spec = replace(rows.reader.spec, bootstrap=None)
    estimator = estimator_for(settings.pop("method", None), spec, settings)
    reader = replace(rows.reader, spec=spec, until=until, capacity=estimator.capacity)
    return refit(replace(rows, reader=reader, expected=None), estimator)


def _forecasts(estimate: Estimate, horizon: Horizon, level: float) -> Floats:
    """NaN for a level that this fit never saw, and through lags for the rows after a gap."""
    assert horizon.steps is not None
    design, found = estimate.design, np.full((3, len(horizon.steps)), np.nan)
    settings: Mapping[str, Array] = {name: np.asarray(values) for name, values in horizon.settings.items()}
    usable = np.ones(len(horizon.steps), bool)
    for name, variable in design.variables.items():
        if variable.levels and name in settings:
            usable &= np.isin(settings[name], variable.levels)
    if lags_of(design):
        usable = np.logical_and.accumulate(usable & (horizon.steps == np.arange(1, len(usable) + 1)))
    if usable.any():
        some = Horizon(horizon.time, horizon.steps[usable], {name: each[usable] for name, each in settings.items()})
        found[:, usable] = ahead(estimate, some, level)
    return found


def _repeated(periods: Integers, values: Floats, later: Integers, season: int, level: float) -> Floats:
    """The latest value of the same season, with the interval of a random walk from season to season."""
    path = np.full(periods[-1] + 1, np.nan)
    path[periods] = values
    changes = path[season:] - path[:-season]
    changes = changes[~np.isnan(changes)]
    latest = np.full(season, -1)
    np.maximum.at(latest, periods % season, periods)
    sources = latest[later % season]
    means = np.where(sources < 0, np.nan, path[sources])
    variance = changes @ changes / len(changes) if len(changes) else np.nan
    margins = t_critical(level, len(changes)) * np.sqrt(variance * ((later - sources) // season))
    return np.array([means, means - margins, means + margins])


def _answer(design: Design, found: Floats, variable: Variable, origins: Floats, steps: int) -> Answer:
    """`found` has the observed values, then the model's estimates and ends, then those of repeating."""
    assert variable.step
    is_scored = ~np.isnan(found[[1, 4]]).any(axis=0)
    if not is_scored.any():
        raise LeastwiseError("No earlier fit can forecast the rows that follow it. Fit a longer series.")
    found, units = found[:, is_scored], OwnUnits.of(design)
    observed, lows, highs = found[0], found[[2, 5]], found[[3, 6]]
    errors = np.array([units(found[1]), units(found[4])]) - units(observed)
    covered = np.where(np.isnan(lows), np.nan, (lows <= observed) & (observed <= highs))
    names = ["model", "last season" if variable.step.season(variable.kind) > 1 else "last value"]
    mae = np.abs(errors).mean(axis=1)
    columns = {
        "name": names,
        "mae": mae.tolist(),
        "rmse": np.sqrt((errors**2).mean(axis=1)).tolist(),
        "coverage": covered.mean(axis=1).tolist(),
        **{key: [count] * 2 for key, count in (("origins", len(origins)), ("steps", steps), ("n", len(observed)))},
    }
    notes = [
        f"The backtest forecasts {counted(steps, 'step')} from each of {counted(len(origins), 'origin')}, the first at "
        f"{value_text(variable, origins[0])}. Its errors are in {printable(units.name)}."
    ]
    if given := other_inputs(design, steps):
        notes.append(f"The backtest takes the future values of {printable(listed(given))} as known.")
    if left := np.count_nonzero(~is_scored):
        notes.append(f"The backtest leaves out {counted(int(left), 'forecast')} that an earlier fit could not make.")
    if mae[0] > mae[1]:
        notes.append(Caution(f"In the backtest, repeating the {names[1]} beats the model. Try other terms."))
    return Answer("backtest", "backtest", names, columns, tuple(notes))
