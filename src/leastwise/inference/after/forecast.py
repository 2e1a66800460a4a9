"""Continues a model's one predictor at its own step, and predicts there."""

import datetime as dt
from typing import Any

import numpy as np

from leastwise.design.design import Design, Variable
from leastwise.design.formula.expressions import lags_in
from leastwise.design.time.cadence import SECONDS
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.answer import Answer
from leastwise.prediction.grid import Settings, grid, weights_at
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.prediction.settings import check_free, weight_inputs
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.checks import check_whole
from leastwise.support.wording import Caution, listed, printable, quoted

_LAST_SECOND = 253_402_300_799  # of the year 9999


def future(design: Design, count: int) -> tuple[str, Floats]:
    """The time's column, and its next values."""
    check_whole("number of steps to forecast", count or 0, 1)
    if count > limits.FORECAST:
        raise LeastwiseError(f"The limit is {limits.FORECAST:,} steps ahead. Ask for fewer.")
    names = [*design.variables, *(name for effect in design.formula.absorbed for name in effect)]
    has_lags = any(lags_in(factor.expression) for factor in (*design.formula.factors, *design.formula.offsets))
    if len(names) != 1 or has_lags or not (variable := design.variables.get(names[0])) or variable.levels:
        raise LeastwiseError(
            "A forecast needs a model that depends on time alone, such as 'y ~ date + month(date)', and this one "
            f"depends on {listed(list(map(quoted, names))) or 'nothing'}. Put future values in a file, and use predict."
        )
    if not variable.step or variable.high is None:
        raise LeastwiseError(
            f"This fit knows of no regular step in {quoted(names[0])}, so it cannot continue it. Put the future "
            "values in a file, and use predict."
        )
    times = variable.step.after(variable.high + variable.utc_offset, variable.kind, count) - variable.utc_offset
    if times[-1] * SECONDS.get(variable.kind, 0) > _LAST_SECOND:
        raise LeastwiseError("The forecast would run past the year 9999. Ask for fewer steps.")
    return names[0], times


def predicted(estimate: Estimate, settings: Settings, kind: str, level: float) -> dict[str, Floats]:
    """Estimates and the ends of their intervals, and for a transformed response the same in its own units."""
    design, predict = estimate.design, Predictor(estimate, Interval(kind, level), back=True)
    values = predict(grid(estimate, settings).block(design, weights_at(design, settings)))
    return dict(zip(("estimate", "low", "high", *predict.column_names[3:]), values, strict=True))


def forecast(estimate: Estimate, count: int, hold: Settings, level: float) -> Answer:
    design = estimate.design
    name, times = future(design, count)
    check_free([name], hold)
    found = predicted(estimate, {**hold, name: times}, "prediction", level)
    notes = ["A forecast takes the fitted pattern to continue, and its intervals take the noise to be independent."]
    if np.isnan(found["estimate"]).any():
        notes.append(Caution("A forecast is undefined where it needs a season or a level that the fit never saw."))
    if reason := estimate.lacks.get("prediction intervals"):
        notes.append(Caution(f"A forecast's interval needs {reason}"))
    elif absent := [each for each in weight_inputs(design) if each not in (name, *hold)]:
        remedy = f"Give {printable(listed(absent))} with --hold (hold= in Python)."
        notes.append(Caution(f"In a weighted fit, a forecast's interval needs the new observation's weight. {remedy}"))
    moments = _moments(design.variables[name], times)
    labels = [f"{moment:.10g}" if isinstance(moment, float) else str(moment) for moment in moments]
    columns = {"time": moments} | {key: values.tolist() for key, values in found.items()}
    return Answer("forecast", f"forecast for {name}", labels, columns, tuple(notes))


def _moments(variable: Variable, times: Floats) -> list[Any]:
    if variable.kind not in SECONDS:
        return times.tolist()
    if variable.kind == "date":
        return np.floor(times).astype("M8[D]").tolist()
    zone = dt.timezone(dt.timedelta(seconds=variable.utc_offset)) if variable.utc_offset else None
    clocks = np.rint((times + variable.utc_offset) * 1e6).astype("M8[us]").tolist()
    return [clock.replace(tzinfo=zone) for clock in clocks]
