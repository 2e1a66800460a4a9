"""A trend with seasons as one curve through time, and any forecast after it."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from leastwise.design.design import Design, Variable, value_text
from leastwise.design.formula.expressions import CALENDAR, calls_in
from leastwise.design.time.axis import time_column, time_variable
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.resistant.estimate import least_squares_beside
from leastwise.inference.after.forecast import forecast
from leastwise.inference.result import Result
from leastwise.output.plots import scales, style
from leastwise.output.plots.fitted import mark_predictions
from leastwise.output.plots.sample import Sample, axis_and_group
from leastwise.output.plots.style import Entries
from leastwise.prediction.back import OwnUnits
from leastwise.prediction.grid import Settings, grid, weights_at
from leastwise.prediction.points import Point
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.support.arrays import Floats
from leastwise.support.wording import percent

_REGULAR = 0.8  # the share of changes of level that must go to that level's usual successor
_HISTORY = 4  # what is shown before a forecast, in lengths of the forecast
_LEAST_HISTORY = 36  # in times: three years of months
# How many times a curve may climb or fall its whole height before it is drawn thinner, and before it is a block of ink.
_THIN_STROKES, _MOST_STROKES = 20, 60
_STRETCHES = 80
_DRAWN = ("time", "estimate", "low", "high")

Columns = dict[str, list[Any]]


def is_seasonal(design: Design, sample: Sample) -> bool:
    """Whether the model reads the calendar, or has a category whose levels come round in turn along its number."""
    axis, group = axis_and_group(design)
    if not (axis and group):
        return bool(axis) and any(any(calls_in(f.expression, CALENDAR)) for f in design.formula.factors)
    x, codes = np.unique([sample["x"], sample["group"]], axis=1)
    runs, count = codes[np.append(True, np.diff(codes) != 0)].astype(int), len(design.variables[group].levels)
    # A few treatments may well take turns too, and their lines are easy to read.
    is_likely = count >= 7 or re.search("quarter|qtr|season|month|day|^q$", group, re.IGNORECASE)
    if not (is_likely and np.diff(x).all() and len(runs) >= 1.5 * count):
        return False
    changes = np.bincount(runs[:-1] * count + runs[1:], minlength=count * count).reshape(count, count)
    # Every level has some most usual successor, so one change from each proves nothing.
    return bool(changes.max(axis=1).sum() - count >= _REGULAR * (changes.sum() - count))


def forecast_columns(fit: Result, wanted: Any) -> Columns:
    """From a number of steps, or from the frame that a forecast gave. Empty if none is wanted."""
    is_frame = hasattr(wanted, "columns")
    if not (is_frame or wanted):
        return {}
    if not time_variable(fit.estimate.design):
        raise LeastwiseError("A forecast is drawn against its time. Name that with --time (time= in Python).")
    if not is_frame:
        return forecast(fit.estimate, wanted, {}, fit.level).columns
    if not set(_DRAWN) <= set(wanted.columns):
        raise LeastwiseError("forecast= is a number of steps, or the frame that fit.forecast() returns.")
    return {name: list(wanted[name]) for name in _DRAWN}


def series_plot(ax: Axes, fit: Result, sample: Sample, ahead: Columns) -> None:
    """For a model of more than time, whose fitted values are known only at the rows."""
    design, units = fit.estimate.design, OwnUnits.of(fit.estimate.design)
    time, variable = time_column(design), time_variable(design)
    assert time and variable
    sample, caption = _before(ahead, sample, variable)
    order = np.argsort(sample["time"])
    places = scales.placed(variable, sample["time"][order])
    dots = style.points(ax, places, units(sample["observed"][order]), total=sample.total)
    values = np.full((3, len(order)), np.nan)
    values[0] = sample["fitted"][order]
    entries = [(dots, "observed"), *_curve(ax, fit, places, values, "fitted", style.BLACK, style.BLUE)]
    entries += _forecast_curve(ax, fit, ahead)
    scales.number_ticks(ax, variable)
    scales.response_ticks(ax, units)
    style.label(ax, f"{units.name} against {time}", time, units.name, caption)
    style.legend(ax, entries)


def time_plot(ax: Axes, fit: Result, sample: Sample, at: Sequence[Point], ahead: Columns) -> None:
    design, units = fit.estimate.design, OwnUnits.of(fit.estimate.design)
    axis, group = axis_and_group(design)
    assert axis
    variable = design.variables[axis]
    sample, caption = _before(ahead, sample, variable)
    x, rows = np.unique(sample["x"], return_index=True)
    settings: dict[str, Any] = {axis: x}
    if group:
        settings[group] = np.array(design.variables[group].levels, object)[sample["group"][rows]]
    dots = style.points(ax, scales.placed(variable, sample["x"]), units(sample["observed"]), total=sample.total)
    places, values = scales.placed(variable, x), _predicted(fit.estimate, settings, fit.level)
    entries = [(dots, "observed"), *_curve(ax, fit, places, values, "fitted", style.BLACK, style.BLUE)]
    if plain := least_squares_beside(fit.estimate):
        line = units(_predicted(plain, settings, fit.level)[0])
        entries += [(ax.plot(places, line, ":", color=style.VERMILION)[0], "least squares")]
    if ahead:
        entries += _forecast_curve(ax, fit, ahead)[:1]
    entries += mark_predictions(ax, units, at, [scales.placed(variable, point.values[axis]) for point in at])
    scales.number_ticks(ax, variable)
    scales.response_ticks(ax, units)
    style.label(ax, f"{units.name} against {axis}", axis, units.name, caption)
    style.legend(ax, entries)


def _before(ahead: Columns, sample: Sample, variable: Variable) -> tuple[Sample, str]:
    """The rows to draw and their caption. Before a forecast, only as many as leave it a fair share of the axis."""
    if not ahead:
        return sample, sample.caption
    times = np.union1d(sample["time"], sample.latest["time"])
    places = scales.placed(variable, times)
    reach = _places(ahead).max() - places[-1]
    first = min(int(np.searchsorted(places, places[-1] - _HISTORY * reach)), max(len(times) - _LEAST_HISTORY, 0))
    if places[first] - places[0] <= (places[-1] - places[first]) / 2:  # too little to be worth leaving out
        return sample, sample.caption
    recent = sample.since(times[first])
    start, shown = (value_text(variable, time) for time in (times[0], times[first]))
    caption = f"From {shown}; the fit starts at {start}"
    return recent, f"{caption}. A sample of the rows" if recent.caption else caption


def _predicted(estimate: Estimate, settings: Settings, level: float) -> Floats:
    block = grid(estimate, settings).block(estimate.design, weights_at(estimate.design, settings))
    return Predictor(estimate, Interval("prediction", level))(block)


def _forecast_curve(ax: Axes, fit: Result, ahead: Columns) -> Entries:
    order, values = np.argsort(places := _places(ahead)), np.array([ahead[name] for name in _DRAWN[1:]], float)
    return _curve(ax, fit, places[order], values[:, order], "forecast", style.VERMILION, style.VERMILION)


def _places(ahead: Columns) -> Floats:
    """The axis is in UTC."""
    return np.array([dates.date2num(time) if isinstance(time, dt.date) else time for time in ahead["time"]], float)


def _curve(ax: Axes, fit: Result, places: Floats, values: Floats, label: str, ink: str, tint: str) -> Entries:
    """`values` are estimates and the ends of their intervals, on the model's scale."""
    estimates, lows, highs = OwnUnits.of(fit.estimate.design)(values)
    known = estimates[np.isfinite(estimates)]
    strokes = int(np.abs(np.diff(known)).sum() / np.ptp(known)) if len(np.unique(known)) > 1 else 0
    entries: Entries
    if strokes <= _MOST_STROKES:
        width = 1.3 if strokes <= _THIN_STROKES else 0.7
        (line,) = ax.plot(places, estimates, "o-" if len(places) < 4 else "-", color=ink, linewidth=width)
        entries = [(line, label)]
    else:
        # Each stretch holds a few whole cycles, so that its extremes are those of the cycle.
        starts = np.linspace(0, len(places), min(_STRETCHES, strokes // 4), endpoint=False).astype(int)
        least, lows = (np.fmin.reduceat(each, starts) for each in (estimates, lows))
        greatest, highs = (np.fmax.reduceat(each, starts) for each in (estimates, highs))
        places = np.array([places[0], *(places[starts[1:-1]] + places[starts[2:]]) / 2, places[-1]])
        swing = ax.fill_between(places, least, greatest, facecolor=(ink, 0.12), edgecolor=ink, linewidth=1, zorder=3)
        entries = [(swing, f"{label}, least to greatest")]
    if not np.isnan(lows).all():
        edge = 6 if len(places) == 1 else 0  # a band of no length is only its edge
        band = ax.fill_between(places, lows, highs, color=tint, alpha=0.18, linewidth=edge)
        entries.append((band, f"{percent(fit.level)} prediction"))
    return entries
