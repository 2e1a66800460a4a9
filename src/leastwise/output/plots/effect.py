"""One predictor's effect: the fitted value against it, with the others held."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.linear import Combinations
from leastwise.inference.after.means import interacting, ratio_rate, ratios, term_names
from leastwise.output.plots import scales, style
from leastwise.output.plots.levels import across
from leastwise.prediction.back import OwnUnits
from leastwise.prediction.grid import Settings, categories, grid, mean_of
from leastwise.prediction.settings import check_free, held_notes, setting_text
from leastwise.support import limits
from leastwise.support.arrays import Array, Floats
from leastwise.support.wording import percent, quoted

_POINTS = 400
_MOST_IN_LEGEND = 12


def effect_panels(
    estimate: Estimate, term: str, by: str | None, hold: Settings, level: float
) -> list[Callable[[Axes], None]]:
    design, levels = estimate.design, categories(estimate.design)
    (name, *others), within = term_names(design, term, by)
    if len(groups := others + within) > 1:
        raise LeastwiseError("An effect plot has one predictor, and lines for one other. Write 'x' or 'x | g'.")
    check_free([name, *groups], hold)
    for each in (name, *groups):
        if len(levels.get(each, ())) > limits.PLOTTED_LEVELS:
            raise LeastwiseError(f"{quoted(each)} has too many levels to draw; the limit is {limits.PLOTTED_LEVELS}.")
        if each not in levels and design.variables[each].low is None:
            raise LeastwiseError(f"This fit does not know the range of {quoted(each)}. Fit it from a dense array.")
    partners = (each for each in interacting(design, [name]) if each not in hold)
    group = next(iter(groups or (each for each in partners if len(levels.get(each, ())) <= len(style.COLOURS))), None)
    return [partial(_effect_plot, estimate=estimate, name=name, group=group, hold=hold, level=level)]


def _effect_plot(ax: Axes, estimate: Estimate, name: str, group: str | None, hold: Settings, level: float) -> None:
    design, levels = estimate.design, categories(estimate.design).get(name)
    x, lines = _along(estimate, name), _lines(estimate, group)
    is_trimmed, is_few = not levels and group in categories(design), len(lines) <= len(style.COLOURS)
    curves = {label: _curve(estimate, {**hold, **each, name: x}, level, is_trimmed) for label, each in lines.items()}
    units, start = OwnUnits.of(design), setting_text(design, name, x[0])
    if not design.formula.absorbed:
        curves, meaning = {label: units(values) for label, values in curves.items()}, units.name
    elif rate := ratio_rate(design):
        curves = {label: ratios(rate, values) for label, values in curves.items()}
        meaning = f"{units.name}, as a multiple of that at {start}"
    else:
        units, meaning = OwnUnits(design.response), f"{design.response}, less that at {start}"
    if levels:
        entries = across(ax, levels, curves)
    else:
        entries, places = [], scales.placed(design.variables[name], x)
        for k, (label, (values, low, high)) in enumerate(curves.items()):
            colour = scales.colour_of(k, len(lines))
            if is_few:
                ax.fill_between(places, low, high, color=colour, alpha=0.2, linewidth=0)
            (drawn,) = ax.plot(places, values, color=colour, linewidth=1.6, linestyle=("-", "--", "-.", ":")[k % 4])
            entries.append((drawn, label))
        scales.number_ticks(ax, design.variables[name])
    scales.response_ticks(ax, units)
    caption = list(held_notes(estimate, [name, *filter(None, [group])], hold))
    if is_few and not all(np.isnan(values[1:]).all() for values in curves.values()):
        caption.insert(0, f"{percent(level)} confidence")
    title = f"Effect of {name}, by {group}" if group else f"Effect of {name}"
    style.label(ax, title, name, meaning, "; ".join(caption))
    if group:
        style.legend(ax, entries[:: math.ceil(len(entries) / _MOST_IN_LEGEND)])


def _along(estimate: Estimate, name: str) -> Array:
    if levels := categories(estimate.design).get(name):
        return np.array(levels, object)
    variable = estimate.design.variables[name]
    return np.linspace(variable.low or 0.0, variable.high or 0.0, _POINTS)


def _lines(estimate: Estimate, group: str | None) -> dict[str, Settings]:
    """By label: each level of a category, or a number's least, mean and greatest value."""
    if group is None:
        return {"": {}}
    if levels := categories(estimate.design).get(group):
        return {level: {group: level} for level in levels}
    variable = estimate.design.variables[group]
    values = (variable.low or 0.0, mean_of(estimate, group), variable.high or 0.0)
    return {setting_text(estimate.design, group, value): {group: value} for value in values}


def _curve(estimate: Estimate, settings: Settings, level: float, is_trimmed: bool) -> Floats:
    """Values and their intervals' ends. Absorbed effects leave only changes known, here from the first point."""
    found = Combinations.of(estimate, *grid(estimate, settings))
    if estimate.design.formula.absorbed:
        found = found.less(np.arange(len(found.values)), np.zeros(len(found.values), int))
    values = found.intervals(level)
    if is_trimmed and len(found.coordinates) and not estimate.design.formula.absorbed:
        # No row has a leverage above 1. Out there a level's curve can run wild, and flatten all the others.
        weight = math.exp(estimate.log_weights / estimate.n)
        is_far = (found.coordinates**2).sum(axis=0) * weight > 1
        values = values if is_far.all() else np.where(is_far, np.nan, values)
    return values
