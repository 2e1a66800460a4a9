"""The picture of a question's answers."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from leastwise.design.design import Design, Variable
from leastwise.design.formula.expressions import names_in
from leastwise.design.time.axis import time_variable
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.readings import read_column
from leastwise.inference.result import Result
from leastwise.output.plots import fitted, levels, scales, style
from leastwise.output.plots.effect import effect_panels
from leastwise.output.plots.figures import forecast_panel
from leastwise.output.plots.sample import Sample, axis_and_group
from leastwise.output.plots.style import Panel
from leastwise.prediction.back import OwnUnits
from leastwise.prediction.grid import Settings, evaluator, numeric_inputs
from leastwise.prediction.settings import input_text
from leastwise.support import limits
from leastwise.support.arrays import Floats

_MOST_CONTRASTS = 20
_MOST_CURVES = 4
_FARTHEST = 5  # in fitted ranges, that the axis follows an interval from its unknown
_MOST_NAMED = 6  # unknowns whose values are written beside them


def answer_panels(fit: Result, sample: Sample, answers: Sequence[Answer], hold: Settings) -> list[Panel]:
    """Empty where a picture adds nothing. `hold` is as the question had it; the intervals are at the fit's level."""
    panels: list[Panel] = []
    for answer in answers:
        if not np.isfinite(np.array(answer.columns.get("estimate", ()), float)).any():
            continue
        match answer.key:
            case "forecast" if time_variable(fit.estimate.design):
                panels.append(forecast_panel(fit, sample, (), answer.columns))
            case "means":
                panels += _mean_panels(fit, answer)
            case "contrasts":
                panels.append(partial(_contrast_plot, fit=fit, answer=answer))
            case "inverse":
                panels.append(partial(_inverse_plot, fit=fit, sample=sample, answer=answer, hold=hold))
            case "slopes":
                panels += _slope_panels(fit, answer)
    return panels


def _intervals(answer: Answer, names: Sequence[str] = ("estimate", "low", "high")) -> Floats:
    return np.array([answer.columns[name] for name in names], float)


def _with_level(title: str, fit: Result, values: Floats) -> str:
    return style.with_level(title, fit.level, not np.isnan(values[1:]).all())


def _mean_panels(fit: Result, answer: Answer) -> list[Panel]:
    """Of several categories, the last that has few levels makes the lines, and the others the axis."""
    cells, count = answer.cells, len(answer.labels)
    few = [name for name in cells if len(set(cells[name])) <= len(style.COLOURS)]
    group = few[-1] if few and len(cells) > 1 else None
    along = [name for name in cells if name != group]
    labels = list(map(":".join, zip(*(cells[name] for name in along), strict=True)))
    places = {label: k for k, label in enumerate(dict.fromkeys(labels))}
    if len(places) > limits.PLOTTED_LEVELS:
        return []
    units, lines = OwnUnits.of(fit.estimate.design), dict[str, Floats]()
    values = units(_intervals(answer))
    for line, label, interval in zip(cells[group] if group else [""] * count, labels, values.T, strict=True):
        lines.setdefault(line, np.full((3, len(places)), np.nan))[:, places[label]] = interval

    def draw(ax: Axes) -> None:
        entries = levels.across(ax, list(places), lines)
        scales.response_ticks(ax, units)
        title = _with_level(f"Marginal {units.centre(fit.estimate)} of {units.name}", fit, values)
        style.label(ax, title, ":".join(along), units.name)
        if group:
            style.legend(ax, entries, group)

    return [draw]


def _contrast_plot(ax: Axes, fit: Result, answer: Answer) -> None:
    design, differences = fit.estimate.design, _intervals(answer)
    strength = np.abs(answer.columns["t"] if fit.estimate.is_testable else differences[0])
    defined = np.flatnonzero(~np.isnan(differences[0]))
    shown = np.sort(defined[np.argsort(-strength[defined], kind="stable")[:_MOST_CONTRASTS]])
    caption = f"The {len(shown)} strongest of {len(defined):,}" if len(shown) < len(defined) else ""
    names = [answer.labels[k] for k in shown]
    if "ratio" in answer.columns:
        ratios = _intervals(answer, ("ratio", "ratio_low", "ratio_high"))
        # A level's own name may hold a dash.
        names = [name.replace(" - ", " / ") if name.count(" - ") == 1 else name for name in names]
        levels.down(ax, names, ratios[:, shown], 1)
        scales.logarithmic(ax, "x")
        meaning = f"ratio of {OwnUnits.of(design).name}, first to second"
    else:
        levels.down(ax, names, differences[:, shown], 0)
        meaning = f"difference in {design.response}"
    style.label(ax, _with_level("Contrasts", fit, differences), meaning, "", caption)


def _slope_panels(fit: Result, answer: Answer) -> list[Panel]:
    """The curves whose slopes were averaged. A straight line is its slope, and the fit's own plot shows a lone one."""
    design = fit.estimate.design
    if axis_and_group(design)[0] or any(design.variables[name].mean is None for name in numeric_inputs(design)):
        return []
    names = [name for name in answer.labels if _has_varying_slope(design, name)][:_MOST_CURVES]
    return [panel for name in names for panel in effect_panels(fit.estimate, name, None, {}, fit.level)]


def _has_varying_slope(design: Design, name: str) -> bool:
    terms = (term for term in design.formula.terms if any(name in names_in(factor.expression) for factor in term))
    return any(len(term) > 1 or term[0].column != name for term in terms)


def _inverse_plot(ax: Axes, fit: Result, sample: Sample, answer: Answer, hold: Settings) -> None:
    """The calibration, with a guide from each reading across to the curve and down to its unknown."""
    design, units = fit.estimate.design, OwnUnits.of(fit.estimate.design)
    name, variable = next(each for each in design.variables.items() if each[1] is answer.units)
    found = _intervals(answer)
    is_found = np.isfinite(found[0])
    found, readings = found[:, is_found], np.array(answer.columns["reading"], float)[is_found]
    if column := read_column(design):
        readings = units(evaluator(design, {column: readings}).value(design.formula.response.expression).parts[0])
    # Where each reading brings its own values of other inputs, no one curve passes through them all.
    entries, caption = list[tuple[object, str]](), ""
    fitted_range = np.array([variable.low, variable.high], float)
    near = found[np.abs(found - found[0]) <= _FARTHEST * np.ptp(fitted_range)]
    reach = [float(near.min()), float(near.max())]
    if axis_and_group(design)[0] == name:
        entries, caption = fitted.draw_lines(ax, fit, sample, lambda level: reach), sample.caption
    elif set(design.variables) <= {name, *hold}:
        entries = fitted.draw_held_line(ax, fit, name, hold, fitted_range, reach)
    x, low, high = scales.placed(variable, found)
    ax.update_datalim([(place, readings[0]) for place in scales.placed(variable, np.array(reach))])
    ax.update_datalim(np.column_stack([x, readings]))
    ax.margins(y=0.1)
    scales.number_ticks(ax, variable)
    scales.response_ticks(ax, units)
    (left, right), (bottom, _) = ax.set_xlim(ax.get_xlim()), ax.set_ylim(ax.get_ylim())
    ends = np.clip([low, high], 2 * left - right, 2 * right - left)  # a far or unbounded end runs off the plot
    marks = ax.errorbar(x, readings, xerr=np.abs(ends - x), capsize=4, **style.MARKED)
    if len(x) <= _MOST_NAMED:
        ax.hlines(readings, left, x, color=style.GREY, linewidth=0.8, linestyle=":")
        ax.vlines(x, bottom, readings, color=style.GREY, linewidth=0.8, linestyle=":")
        style.name_points(ax, x, readings, [_unknown_text(variable, *each) for each in found.T], is_below=True)
    style.label(ax, f"{name} for each reading of {units.name}", name, units.name, caption)
    style.legend(ax, [*entries, (marks, _with_level("unknowns", fit, found))])


def _unknown_text(variable: Variable, *values: float) -> str:
    estimate, low, high = (input_text(variable, value, 4).replace("inf", "∞") for value in values)
    return estimate if np.isnan(values).any() else f"{estimate} ({low} to {high})"
