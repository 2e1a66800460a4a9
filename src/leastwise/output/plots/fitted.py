"""The picture of a fit with one or two predictors: the line through the points, or the mean of each level."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from leastwise.design.design import Variable
from leastwise.design.new_data import rows_to_predict
from leastwise.errors import LeastwiseError
from leastwise.estimators.resistant.estimate import least_squares_beside
from leastwise.inference.result import Result
from leastwise.output.plots import style
from leastwise.output.plots.levels import across, bar_lengths, dodge
from leastwise.output.plots.sample import Sample, axis_and_group, two_factors
from leastwise.output.plots.scales import colour_of, level_ticks, number_ticks, placed, response_ticks
from leastwise.output.plots.style import Entries
from leastwise.prediction.back import OwnUnits
from leastwise.prediction.grid import Settings
from leastwise.prediction.points import Point
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.support.arrays import Floats
from leastwise.support.wording import number, percent

_GRID = 160
_MOST_CELL_POINTS = 500  # more would bury the lines of an interaction plot


def _curve(fit: Result, columns: dict[str, Any], kind: str) -> Floats:
    """Estimates and interval ends, as drawn. A weighted prediction interval needs these columns to give its weight."""
    predict = Predictor(fit.estimate, Interval(kind, fit.level))
    dated = {name: _as_given(fit.estimate.design.variables[name], values) for name, values in columns.items()}
    blocks = rows_to_predict(fit.estimate.design, dated, {}, weighted=True).blocks()
    return OwnUnits.of(fit.estimate.design)(np.hstack([predict(block) for block in blocks]))


def _as_given(variable: Variable, values: Any) -> Any:
    """Dates, from the numbers that the model counts them in."""
    if not variable.kind.startswith("date") or variable.levels:
        return values
    return (np.multiply(values, 86_400 if variable.kind == "date" else 1) * 1e6).round().astype("datetime64[us]")


def line_plot(ax: Axes, fit: Result, sample: Sample, at: Sequence[Point]) -> None:
    design, units = fit.estimate.design, OwnUnits.of(fit.estimate.design)
    axis, group = axis_and_group(design)
    assert axis

    def beyond(level: str | None) -> list[float]:
        return [float(point.values[axis]) for point in at if not group or point.values[group] == level]

    entries = draw_lines(ax, fit, sample, beyond)
    entries += mark_predictions(ax, units, at, [placed(design.variables[axis], point.values[axis]) for point in at])
    number_ticks(ax, design.variables[axis])
    response_ticks(ax, units)
    title = f"{units.name} against {axis}" + (f", by {group}" if group else "")
    style.label(ax, title, axis, units.name, sample.caption)
    if entries:
        style.legend(ax, entries)


def draw_lines(ax: Axes, fit: Result, sample: Sample, beyond: Callable[[str | None], list[float]]) -> Entries:
    """The points, and a line for each level, which also reaches the places `beyond` gives for it."""
    axis, group = axis_and_group(fit.estimate.design)
    assert axis
    variable, observed = fit.estimate.design.variables[axis], OwnUnits.of(fit.estimate.design)(sample["observed"])
    levels: Sequence[str | None] = fit.estimate.design.variables[group].levels if group else [None]
    few = len(levels) <= len(style.COLOURS)
    names: Entries = []
    parts: dict[str, Any] = {}
    for k, level in enumerate(levels):
        colour = colour_of(k, len(levels))
        mine, marker = sample["group"] == k if group else slice(None), style.MARKERS[k % len(style.MARKERS)]
        dots = style.points(ax, placed(variable, sample["x"][mine]), observed[mine], colour, marker, sample.total)
        # A level's line runs where its own rows are, if enough of them were drawn to tell.
        is_seen = len(sample["x"][mine]) >= (30 if sample.caption else 1)
        x = sample["x"][mine] if group and is_seen else sample["x"]
        parts |= _draw_line(
            ax, fit, axis, {group: str(level)} if group else {}, x, beyond(level), colour, with_bands=few
        )
        if level is None:
            method = fit.estimate.method if least_squares_beside(fit.estimate) else "fitted"
            names += [(dots, "observed"), (Line2D([], [], color=style.BLACK), method)]
        elif few:
            names.append((Line2D([], [], color=colour, marker=marker, markersize=5), level))
    return [*names, *((handle, name) for name, handle in parts.items())]


def draw_held_line(
    ax: Axes, fit: Result, axis: str, hold: Mapping[str, Any], x: Floats, beyond: list[float]
) -> Entries:
    """With no points, since the rows have other values of what is held."""
    others = {name: value for name, value in hold.items() if name in fit.estimate.design.variables}
    parts = _draw_line(ax, fit, axis, others, x, beyond, style.BLUE, with_bands=True)
    return [(Line2D([], [], color=style.BLUE), "fitted"), *((handle, name) for name, handle in parts.items())]


def _draw_line(
    ax: Axes, fit: Result, axis: str, others: Settings, x: Floats, beyond: list[float], colour: str, with_bands: bool
) -> dict[str, Any]:
    """Solid across `x`, and dashed out to the points `beyond`. Returns legend keys for what was drawn."""
    low, high = x.min(), x.max()
    ends = min([low, *beyond]), max([high, *beyond])
    grid = np.union1d(np.linspace(low, high, _GRID), np.linspace(*ends, _GRID))
    try:
        mean = _curve(fit, {axis: grid, **others}, "confidence")
    except LeastwiseError:  # a transform is undefined somewhere between the observed values
        grid = np.union1d(x, beyond)
        mean = _curve(fit, {axis: grid, **others}, "confidence")
    places, keys = placed(fit.estimate.design.variables[axis], grid), dict[str, Any]()
    ink = colour if others else style.BLACK
    if with_bands and not np.isnan(mean[1]).all():
        new = _curve(fit, {axis: grid, **others}, "prediction")
        for kind, band, alpha in (("confidence", mean, 0.28), ("prediction", new, 0.1)):
            if np.isnan(band[1]).all():
                continue
            ax.fill_between(places, band[1], band[2], color=colour, alpha=alpha, linewidth=0)
            keys[f"{percent(fit.level)} {kind}"] = Patch(facecolor=style.GREY if others else colour, alpha=alpha)
    inside = (grid >= low) & (grid <= high)
    ax.plot(places[inside], mean[0, inside], color=ink, linewidth=1.5, zorder=3)
    if plain := least_squares_beside(fit.estimate):
        line = _curve(replace(fit, estimate=plain), {axis: grid, **others}, "confidence")[0]
        ax.plot(places, line, color=colour if others else style.VERMILION, linewidth=1.4, linestyle=":")
        keys["least squares"] = Line2D([], [], color=style.BLACK if others else style.VERMILION, linestyle=":")
    for outside in (grid <= low, grid >= high):
        if outside.sum() > 1:
            ax.plot(places[outside], mean[0, outside], color=ink, linewidth=1.4, linestyle="--", zorder=3)
            keys["extrapolated"] = Line2D([], [], color=style.BLACK, linestyle="--")
    return keys


def mark_predictions(ax: Axes, units: OwnUnits, at: Sequence[Point], positions: Any) -> Entries:
    if not at:
        return []
    values = units(np.transpose([(point.estimate, point.low, point.high) for point in at]))
    marks = ax.errorbar(positions, values[0], bar_lengths(values), capsize=3, linewidth=1, **style.MARKED)
    style.name_points(ax, positions, values[0], [number(value, 5) for value in values[0, :6]])
    return [(marks, "predicted")]


def _jitter(sample: Sample, width: float) -> Floats:
    return ((sample["priority"] % 1000) / 1000 - 0.5) * width


def levels_plot(ax: Axes, fit: Result, sample: Sample, at: Sequence[Point]) -> None:
    _, group = axis_and_group(fit.estimate.design)
    assert group
    levels, units = fit.estimate.design.variables[group].levels, OwnUnits.of(fit.estimate.design)
    dots = style.points(ax, sample["group"] + _jitter(sample, 0.4), units(sample["observed"]), total=sample.total)
    values = _curve(fit, {group: list(levels)}, "confidence")
    marks = ax.errorbar(
        np.arange(len(levels)), values[0], bar_lengths(values), fmt="s", color=style.BLACK, capsize=4, zorder=4
    )
    entries = [(dots, "observed"), (marks, _meaning(fit, units))]
    entries += mark_predictions(ax, units, at, [levels.index(str(point.values[group])) + 0.3 for point in at])
    level_ticks(ax, levels)
    response_ticks(ax, units)
    style.label(ax, f"{units.name} by {group}", group, units.name, sample.caption)
    style.legend(ax, entries)


def _meaning(fit: Result, units: OwnUnits) -> str:
    centre = units.centre(fit.estimate)
    return f"{centre}, {percent(fit.level)} interval" if fit.estimate.offers("errors") else centre


def interaction_plot(ax: Axes, fit: Result, sample: Sample, at: Sequence[Point]) -> None:
    design, units = fit.estimate.design, OwnUnits.of(fit.estimate.design)
    axis, group = two_factors(design)
    levels, lines = design.variables[axis].levels, design.variables[group].levels
    places = sample["group"] + dodge(sample["second"], len(lines)) + _jitter(sample, 0.06)
    observed = units(sample["observed"])
    caption = f"Fitted {_meaning(fit, units)}"
    if sample.total <= _MOST_CELL_POINTS:
        for k, (colour, marker) in enumerate(zip(style.COLOURS[: len(lines)], style.MARKERS, strict=False)):
            mine = sample["second"] == k
            style.points(ax, places[mine], observed[mine], colour, marker, sample.total).set_alpha(0.3)
    else:
        caption += f"; the {sample.total:,} rows are not drawn"
    curves = {line: _curve(fit, {axis: list(levels), group: line}, "confidence") for line in lines}
    entries = across(ax, levels, curves)
    entries += mark_predictions(ax, units, at, [levels.index(str(point.values[axis])) + 0.35 for point in at])
    response_ticks(ax, units)
    style.label(ax, f"{units.name} by {axis} and {group}", axis, units.name, caption)
    style.legend(ax, entries, group)
