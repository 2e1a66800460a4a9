"""Predicts the rows that follow the fitted ones, from where the series is."""

from typing import Any, cast

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.data.source import source
from leastwise.design.time.axis import time_variable
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.forecast_notes import independence_note, series_notes
from leastwise.inference.after.horizon import Horizon, continued, from_rows, moments
from leastwise.inference.after.own_lags import has_own_lags, through_own_lags, with_other_lags
from leastwise.inference.forecasting.state import SeriesState
from leastwise.prediction.back import BackTransform
from leastwise.prediction.grid import Settings, grid, weights_at
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.prediction.settings import weight_inputs
from leastwise.support.arrays import Floats
from leastwise.support.distributions import t_critical
from leastwise.support.wording import Caution, listed, printable


def forecast(
    estimate: Estimate, future: Any, hold: Settings, level: float, options: ReadOptions | None = None
) -> Answer:
    """`future` is a number of steps, or a table of future rows."""
    design = estimate.design
    check_forecasts(estimate)
    if isinstance(future, int | float | np.number | None):
        horizon = continued(design, cast(int, future), hold)
    else:
        horizon = from_rows(design, source(future, reread=True, **options or {}), hold)
    names, values = ["estimate", "low", "high"], ahead(estimate, horizon, level)
    if BackTransform.of(design.spec):
        predict = Predictor(estimate, Interval("prediction", level), back=True)
        names, values = [*names, *predict.column_names[3:]], predict.with_own_units(values)
    if horizon.time and (variable := time_variable(design)):
        times = moments(variable, np.asarray(horizon.settings[horizon.time]))
    else:
        times = list(range(1, values.shape[1] + 1))
    labels = [f"{time:.10g}" if isinstance(time, float) else str(time) for time in times]
    columns = {"time": times} | dict(zip(names, values.tolist(), strict=True))
    notes = _notes(estimate, horizon, bool(np.isnan(values[0]).any()))
    return Answer("forecast", f"forecast for {horizon.time or 'step'}", labels, columns, tuple(notes))


def check_forecasts(estimate: Estimate) -> None:
    if estimate.design.formula.absorbed:
        raise LeastwiseError("A fit with absorbed effects has no forecast. Forecast each series with --by, or predict.")


def ahead(estimate: Estimate, horizon: Horizon, level: float) -> Floats:
    """Estimates and the ends of their intervals."""
    design = estimate.design
    settings = with_other_lags(design, horizon)
    if has_own_lags(design):
        assert horizon.steps is not None
        return through_own_lags(estimate, settings, len(horizon.steps), level)
    cells = grid(estimate, settings)
    block = cells.block(design, weights_at(design, settings))
    if (state := _state(estimate, horizon)) and len(block):
        assert horizon.steps is not None
        kept, values = block.origin.kept, np.full((3, len(cells.offset)), np.nan)
        means, deviations, df = state.ahead(estimate, block, horizon.steps[kept])
        means, margins = means + cells.offset[kept], t_critical(level, df) * deviations
        values[:, kept] = means, means - margins, means + margins
        values[np.isinf(values)] = np.nan
    else:
        values = Predictor(estimate, Interval("prediction", level))(block)
    if not estimate.offers("prediction intervals"):  # held-out errors say nothing of a later time
        values[1:] = np.nan
    return values


def _state(estimate: Estimate, horizon: Horizon) -> SeriesState | None:
    design = estimate.design
    if design.spec.noise == "independent" or has_own_lags(design) or horizon.steps is None:
        return None
    return estimate.section(SeriesState)


def _notes(estimate: Estimate, horizon: Horizon, has_gaps: bool) -> list[str]:
    if _state(estimate, horizon):
        notes = ["A forecast starts from where the series is, and models its noise through time."]
    else:
        notes = [independence_note(estimate)]
    notes += series_notes(estimate)
    if has_gaps:
        notes.append(
            Caution("A forecast is undefined where it needs a season, a level or a lag that the fit never saw.")
        )
    if reason := estimate.lacks.get("prediction intervals"):
        notes.append(Caution(f"A forecast's interval needs {reason}"))
    elif absent := [each for each in weight_inputs(estimate.design) if each not in horizon.settings]:
        remedy = f"Give {printable(listed(absent))} with --hold (hold= in Python)."
        notes.append(Caution(f"In a weighted fit, a forecast's interval needs the new observation's weight. {remedy}"))
    return notes
