"""A trend with seasons as one curve through time, and any forecast after it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leastwise.design.design import Design
from leastwise.design.formula.expressions import CALENDAR, calls_in
from leastwise.estimators.resistant.estimate import least_squares_beside
from leastwise.inference.after.forecast import future, predicted
from leastwise.inference.result import Result
from leastwise.output.plots import scales, style
from leastwise.output.plots.fitted import mark_predictions
from leastwise.output.plots.sample import Sample, axis_and_group
from leastwise.prediction.points import Point
from leastwise.support.wording import percent

_REGULAR = 0.8  # the share of changes of level that must go to that level's usual successor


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


def time_plot(ax: Axes, fit: Result, sample: Sample, at: Sequence[Point], forecast: int) -> None:
    design = fit.estimate.design
    name, ahead = future(design, forecast) if forecast else (None, None)
    axis, group = axis_and_group(design)
    assert axis
    variable = design.variables[axis]
    x, rows = np.unique(sample["x"], return_index=True)
    settings: dict[str, Any] = {axis: x}
    if group:
        settings[group] = np.array(design.variables[group].levels, object)[sample["group"][rows]]
    dots = style.points(ax, scales.placed(variable, sample["x"]), sample["observed"], total=sample.total)
    entries = [(dots, "observed"), *_curve(ax, fit, axis, settings, "fitted", style.BLACK, style.BLUE)]
    if plain := least_squares_beside(fit.estimate):
        line = predicted(plain, settings, "confidence", fit.level)["estimate"]
        entries += [(ax.plot(scales.placed(variable, x), line, ":", color=style.VERMILION)[0], "least squares")]
    if name:
        entries += _curve(ax, fit, axis, {axis: ahead}, "forecast", style.VERMILION, style.VERMILION)[:1]
    entries += mark_predictions(ax, at, [scales.placed(variable, point.values[axis]) for point in at])
    scales.number_ticks(ax, variable)
    style.label(ax, f"{design.response} against {axis}", axis, design.response, sample.caption)
    style.legend(ax, entries)


def _curve(
    ax: Axes, fit: Result, axis: str, settings: dict[str, Any], label: str, ink: str, tint: str
) -> list[tuple[Any, str]]:
    found = predicted(fit.estimate, settings, "prediction", fit.level)
    places = scales.placed(fit.estimate.design.variables[axis], settings[axis])
    is_short = len(places) < 4  # a band needs some length to be seen
    (line,) = ax.plot(places, found["estimate"], "o-" if is_short else "-", color=ink, linewidth=1.3)
    entries: list[tuple[Any, str]] = [(line, label)]
    if not np.isnan(found["low"]).all():
        band = ax.fill_between(places, found["low"], found["high"], color=tint, alpha=0.18, linewidth=6 * is_short)
        entries.append((band, f"{percent(fit.level)} prediction"))
    return entries
