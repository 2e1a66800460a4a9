"""The picture of a fit with one predictor: the line through the points, or the mean of each level."""

from __future__ import annotations

from collections.abc import Sequence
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
from leastwise.output.plots.sample import Sample, axis_and_group
from leastwise.output.plots.scales import colour_of, level_ticks, number_ticks, placed
from leastwise.prediction.points import Point
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.support.arrays import Floats
from leastwise.support.wording import number, percent

_GRID = 160

Entries = list[tuple[Any, str]]


def _curve(fit: Result, columns: dict[str, Any], kind: str) -> Floats:
    """Estimates and interval ends. A weighted prediction interval has ends only if these columns give its weight."""
    predict = Predictor(fit.estimate, Interval(kind, fit.level))
    dated = {name: _as_given(fit.estimate.design.variables[name], values) for name, values in columns.items()}
    return np.hstack(
        [predict(block) for block in rows_to_predict(fit.estimate.design, dated, {}, weighted=True).blocks()]
    )


def _as_given(variable: Variable, values: Any) -> Any:
    """Dates, from the numbers that the model counts them in."""
    if not variable.kind.startswith("date") or variable.levels:
        return values
    return (np.multiply(values, 86_400 if variable.kind == "date" else 1) * 1e6).round().astype("datetime64[us]")


def line_plot(ax: Axes, fit: Result, sample: Sample, at: Sequence[Point]) -> None:
    axis, group = axis_and_group(fit.estimate.design)
    assert axis
    variable = fit.estimate.design.variables[axis]
    levels: Sequence[str | None] = fit.estimate.design.variables[group].levels if group else [None]
    few = len(levels) <= len(style.COLOURS)
    names: Entries = []
    parts: dict[str, Any] = {}
    for k, level in enumerate(levels):
        colour = colour_of(k, len(levels))
        mine, marker = sample["group"] == k if group else slice(None), style.MARKERS[k % len(style.MARKERS)]
        dots = style.points(
            ax, placed(variable, sample["x"][mine]), sample["observed"][mine], colour, marker, sample.total
        )
        # A level's line runs where its own rows are, if enough of them were drawn to tell.
        is_seen = len(sample["x"][mine]) >= (30 if sample.caption else 1)
        x = sample["x"][mine] if group and is_seen else sample["x"]
        beyond = [float(point.values[axis]) for point in at if not group or point.values[group] == level]
        parts |= _draw_line(ax, fit, axis, {group: level} if group else {}, x, beyond, colour, with_bands=few)
        if level is None:
            names += [
                (dots, "observed"),
                (
                    Line2D([], [], color=style.BLACK),
                    fit.estimate.method if least_squares_beside(fit.estimate) else "fitted",
                ),
            ]
        elif few:
            names.append((Line2D([], [], color=colour, marker=marker, markersize=5), level))
    marks = mark_predictions(ax, at, [placed(variable, point.values[axis]) for point in at])
    number_ticks(ax, variable)
    title = f"{fit.estimate.design.response} against {axis}" + (f", by {group}" if group else "")
    style.label(ax, title, axis, fit.estimate.design.response, sample.caption)
    if entries := [*names, *((handle, name) for name, handle in parts.items()), *marks]:
        style.legend(ax, entries)


def _draw_line(
    ax: Axes,
    fit: Result,
    axis: str,
    others: dict[str, Any],
    x: Floats,
    beyond: list[float],
    colour: str,
    with_bands: bool,
) -> dict[str, Any]:
    """Solid across `x`, and dashed out to the points `beyond`. Returns legend keys for what was drawn."""
    low, high = x.min(), x.max()
    ends = min([low, *beyond]), max([high, *beyond])
    grid = np.union1d(np.linspace(low, high, _GRID), np.linspace(*ends, _GRID))
    try:
        mean = _curve(fit, {axis: grid} | others, "confidence")
    except LeastwiseError:  # a transform is undefined somewhere between the observed values
        grid = np.union1d(x, beyond)
        mean = _curve(fit, {axis: grid} | others, "confidence")
    places, ink, keys = (
        placed(fit.estimate.design.variables[axis], grid),
        colour if others else style.BLACK,
        dict[str, Any](),
    )
    if with_bands and not np.isnan(mean[1]).all():
        new = _curve(fit, {axis: grid} | others, "prediction")
        for kind, band, alpha in (("confidence", mean, 0.28), ("prediction", new, 0.1)):
            if np.isnan(band[1]).all():
                continue
            ax.fill_between(places, band[1], band[2], color=colour, alpha=alpha, linewidth=0)
            keys[f"{percent(fit.level)} {kind}"] = Patch(facecolor=style.GREY if others else colour, alpha=alpha)
    inside = (grid >= low) & (grid <= high)
    ax.plot(places[inside], mean[0, inside], color=ink, linewidth=1.5, zorder=3)
    if plain := least_squares_beside(fit.estimate):
        line = _curve(replace(fit, estimate=plain), {axis: grid} | others, "confidence")[0]
        ax.plot(places, line, color=colour if others else style.VERMILION, linewidth=1.4, linestyle=":")
        keys["least squares"] = Line2D([], [], color=style.BLACK if others else style.VERMILION, linestyle=":")
    for outside in (grid <= low, grid >= high):
        if outside.sum() > 1:
            ax.plot(places[outside], mean[0, outside], color=ink, linewidth=1.4, linestyle="--", zorder=3)
            keys["extrapolated"] = Line2D([], [], color=style.BLACK, linestyle="--")
    return keys


def mark_predictions(ax: Axes, at: Sequence[Point], positions: Sequence[Any]) -> Entries:
    if not at:
        return []
    estimates, low, high = np.array([(point.estimate, point.low, point.high) for point in at]).T
    marks = ax.errorbar(
        positions,
        estimates,
        [estimates - low, high - estimates],
        fmt="D",
        color=style.BLACK,
        markerfacecolor=style.ORANGE,
        markersize=6,
        capsize=3,
        linewidth=1,
        zorder=4,
    )
    middle = np.mean(ax.get_xlim())
    for x, y in zip(positions[:6], estimates, strict=False):
        side = -1 if x > middle else 1
        ax.annotate(
            number(y, 5),
            (x, y),
            (10 * side, 0),
            textcoords="offset points",
            ha="right" if side < 0 else "left",
            va="center",
            fontsize=9,
            zorder=5,
            bbox={"facecolor": "white", "alpha": 0.85, "edgecolor": "none", "pad": 1},
        )
    return [(marks, "predicted")]


def levels_plot(ax: Axes, fit: Result, sample: Sample, at: Sequence[Point]) -> None:
    _, group = axis_and_group(fit.estimate.design)
    assert group
    levels = fit.estimate.design.variables[group].levels
    jitter = (sample["lot"] % 1000) / 1000 * 0.4 - 0.2
    dots = style.points(ax, sample["group"] + jitter, sample["observed"], total=sample.total)
    mean, low, high = _curve(fit, {group: list(levels)}, "confidence")
    marks = ax.errorbar(
        np.arange(len(levels)), mean, [mean - low, high - mean], fmt="s", color=style.BLACK, capsize=4, zorder=3
    )
    entries = [(dots, "observed"), (marks, f"{fit.estimate.target}, {percent(fit.level)} interval")]
    entries += mark_predictions(ax, at, [levels.index(str(point.values[group])) + 0.3 for point in at])
    crowded = level_ticks(ax, levels)
    style.label(ax, f"{fit.estimate.design.response} by {group}", group, fit.estimate.design.response, sample.caption)
    if not crowded:
        style.legend(ax, entries)
