"""The picture of a fit: the line through the points, or for several predictors the fitted values and coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.model.model import Model
from leastwise.model.points import Point
from leastwise.model.prediction import Interval, Predictor
from leastwise.model.reading import rows_to_predict
from leastwise.output.plots import style
from leastwise.output.plots.sample import Sample, axis_and_group
from leastwise.output.summary import number, percent

MOST_LINES = 60
_MOST_COEFFICIENTS = 20
_GRID = 160


def _curve(model: Model, columns: dict[str, Any], kind: str) -> Floats:
    """Estimates and interval ends, with dates given as the numbers that the model counts them in."""
    design = model.design
    as_numbers = {
        name: v._replace(kind="number") if v.kind.startswith("date") and not v.levels else v
        for name, v in design.variables.items()
    }
    as_labels = {name: v._replace(kind="category") for name, v in as_numbers.items() if v.kind.startswith("date")}
    rows = rows_to_predict(replace(design, variables=as_numbers | as_labels), columns, {})
    return np.hstack([Predictor(model, Interval(kind, model.level))(block) for block in rows.blocks()])


def line_plot(ax: Axes, model: Model, sample: Sample, at: Sequence[Point]) -> None:
    axis, group = axis_and_group(model.design)
    assert axis
    variable = model.design.variables[axis]
    levels: Sequence[str | None] = model.design.variables[group].levels if group else [None]
    is_date = variable.kind.startswith("date")

    def place(x: Any) -> Any:
        return (
            dates.date2num(np.datetime64(0, "s")) + np.divide(x, 86_400 if variable.kind == "datetime" else 1)
            if is_date
            else x
        )

    assert variable.low is not None and variable.high is not None
    wanted = [variable.low, variable.high, *(float(point.values[axis]) for point in at)]
    grid = np.union1d(
        np.union1d(np.linspace(variable.low, variable.high, _GRID), np.linspace(min(wanted), max(wanted), _GRID)),
        wanted,
    )
    entries: list[tuple[Any, str]] = []
    for k, level in enumerate(levels):
        few = len(levels) <= len(style.COLOURS)
        colour = style.COLOURS[k] if few else matplotlib.colors.to_hex(matplotlib.colormaps["viridis"](k / len(levels)))
        mine = sample["group"] == k if group else slice(None)
        dots = style.points(
            ax, place(sample["x"][mine]), sample["observed"][mine], colour, style.MARKERS[k % 8], sample.total
        )
        others = {group: level} if group else {}
        try:
            mean = _curve(model, {axis: grid} | others, "confidence")
        except LeastwiseError:  # a transform is undefined somewhere between the observed values
            grid = np.union1d(sample["x"], wanted)
            mean = _curve(model, {axis: grid} | others, "confidence")
        ink = colour if group else style.BLACK
        (line,) = ax.plot(
            place(grid),
            np.where((grid >= variable.low) & (grid <= variable.high), mean[0], np.nan),
            color=ink,
            linewidth=1.6,
            zorder=3,
        )
        if min(wanted) < variable.low or max(wanted) > variable.high:
            for beyond in (grid <= variable.low, grid >= variable.high):
                ax.plot(place(grid[beyond]), mean[0, beyond], color=ink, linewidth=1.4, linestyle="--", zorder=3)
        entries += [((dots, line), level)] * few if level is not None else [(dots, "observed"), (line, "fitted")]
        if few and not np.isnan(mean[1]).all():
            new = _curve(model, {axis: grid} | others, "prediction")
            bands = [
                ax.fill_between(place(grid), *ends[1:], color=colour, alpha=alpha, linewidth=0)
                for ends, alpha in ((mean, 0.28), (new, 0.07 if group else 0.11))
            ]
            if k == len(levels) - 1:
                entries += zip(
                    bands, (f"{percent(model.level)} confidence", f"{percent(model.level)} prediction"), strict=True
                )
    if min(wanted) < variable.low or max(wanted) > variable.high:
        entries.append((Line2D([], [], color=style.BLACK, linestyle="--"), "extrapolated"))
    entries += _mark(ax, at, [place(point.values[axis]) for point in at])
    if is_date:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.locator_params(axis="x", nbins=6)
    title = f"{model.design.response} against {axis}" + (f", by {group}" if group else "")
    style.label(ax, title, axis, model.design.response, sample.caption)
    if entries:
        style.legend(ax, entries)


def _mark(ax: Axes, at: Sequence[Point], positions: Sequence[Any]) -> list[tuple[Any, str]]:
    if not at:
        return []
    estimates, low, high = np.array([(point.estimate, point.low, point.high) for point in at]).T
    marks = ax.errorbar(
        positions, estimates, [estimates - low, high - estimates], fmt="D", color=style.BLACK,
        markerfacecolor=style.ORANGE, markersize=6, capsize=3, linewidth=1, zorder=4,
    )  # fmt: skip
    middle = np.mean(ax.get_xlim())
    for x, y in zip(positions[:6], estimates, strict=False):
        side = -1 if x > middle else 1
        ax.annotate(
            number(y, 5), (x, y), (10 * side, 0), textcoords="offset points", ha="right" if side < 0 else "left", va="center",
            fontsize=9, zorder=5, bbox={"facecolor": "white", "alpha": 0.85, "edgecolor": "none", "pad": 1},
        )  # fmt: skip
    return [(marks, "predicted")]


def levels_plot(ax: Axes, model: Model, sample: Sample, at: Sequence[Point]) -> None:
    _, group = axis_and_group(model.design)
    assert group
    levels = model.design.variables[group].levels
    jitter = (sample["lot"] % 1000) / 1000 * 0.4 - 0.2
    dots = style.points(ax, sample["group"] + jitter, sample["observed"], total=sample.total)
    mean, low, high = _curve(model, {group: list(levels)}, "confidence")
    marks = ax.errorbar(
        np.arange(len(levels)), mean, [mean - low, high - mean], fmt="s", color=style.BLACK, capsize=4, zorder=3
    )
    entries = [(dots, "observed"), (marks, f"mean, {percent(model.level)} interval")]
    entries += _mark(ax, at, [levels.index(str(point.values[group])) + 0.3 for point in at])
    names = [style.shortened(level, 16) for level in levels]
    crowded = max(map(len, names)) * len(names) > 50
    ax.set_xticks(range(len(levels)), names, rotation=90 if crowded else 0, fontsize=7 if len(levels) > 20 else 9)
    for text in ax.get_xticklabels():
        style.as_typed(text)
    style.label(ax, f"{model.design.response} by {group}", group, model.design.response, sample.caption)
    if not crowded:
        style.legend(ax, entries)


def observed_plot(ax: Axes, model: Model, sample: Sample, at: Sequence[Point]) -> None:
    style.points(ax, sample["fitted"], sample["observed"], total=sample.total)
    middle = float(np.median(sample["observed"]))
    ax.axline((middle, middle), slope=1, color=style.BLACK, linewidth=1)
    _mark(ax, at, [point.estimate for point in at])
    ax.locator_params(axis="x", nbins=6)
    response = model.design.response
    style.label(ax, "Observed against fitted", f"fitted {response}", f"observed {response}", sample.caption)


def coefficient_plot(ax: Axes, model: Model) -> None:
    design = model.design
    shown = np.flatnonzero(~np.isnan(model.coef) & ((design.columns > 0) | (model.rank == 1)))
    strength = np.abs(model.t if model.is_testable else model.coef)[shown]
    caption = f"The {_MOST_COEFFICIENTS} strongest of {len(shown):,}" if len(shown) > _MOST_COEFFICIENTS else ""
    shown = np.sort(shown[np.argsort(-strength)[:_MOST_COEFFICIENTS]])
    estimates, margins = model.coef[shown], (model.conf_int()[:, 1] - model.coef)[shown]
    reach, meaning = np.abs(estimates) + np.nan_to_num(margins), f"change in {design.response} per unit"
    if model.system and len(shown) and reach.max() > 100 * reach.min():  # in unlike units, most would vanish
        moments, columns = model.system.moments, design.columns[shown]
        deviations = np.ldexp(moments.spreads[columns] / moments.norms[0], moments.scale[columns] - moments.scale[0])
        estimates, margins, meaning = (
            estimates * deviations,
            margins * deviations,
            f"change in {design.response} per standard deviation",
        )
    ax.errorbar(estimates, np.arange(len(shown)), xerr=margins, fmt="o", color=style.BLUE, capsize=3)
    ax.axvline(0, color=style.GREY, linewidth=1)
    ax.set_yticks(range(len(shown)), [style.shortened(design.names[k]) for k in shown], fontsize=9)
    ax.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)
    for text in ax.get_yticklabels():
        style.as_typed(text)
    title = f"Coefficients, {percent(model.level)} intervals" if model.has_inference else "Coefficients"
    style.label(ax, title, meaning, "", caption)
