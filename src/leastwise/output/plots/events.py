"""An event study: the coefficients of a term with a category, level by level, with their intervals."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from leastwise.data.levels import level_of, value_of
from leastwise.design.design import Design
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions.cohorts import REFERENCE_PERIOD
from leastwise.errors import LeastwiseError
from leastwise.inference.events.staggered import Events
from leastwise.inference.result import Result
from leastwise.output.plots import style
from leastwise.support.arrays import Floats
from leastwise.support.wording import listed, quoted, suggestion

_AXIS_CHARACTERS = 48
_MOST_PANELS = 6


def event_panels(fit: Result, term: str | None) -> list[Callable[[Axes], None]]:
    """`term` is a term as the formula spells it, or its category's column. By default, each likely term."""
    design = fit.estimate.design
    candidates = {
        k: _periods(design, k) for k, each in enumerate(design.formula.terms) if any(map(design.levels_of, each))
    }
    if not candidates:
        raise LeastwiseError(
            "An event study needs a term with a category. Write 'y ~ treated:C(period, baseline=0) | unit + period'."
        )
    labels = [design.terms[k].label for k in candidates]
    if term is None:
        chosen = event_terms(design) or [k for k in candidates if len(design.formula.terms[k]) > 1] or list(candidates)
    else:
        wanted = "".join(str(term).split())
        chosen = [k for k, label in zip(candidates, labels, strict=True) if "".join(label.split()) == wanted]
        chosen = chosen or [k for k, periods in candidates.items() if periods.column == term]
    if not chosen:
        raise LeastwiseError(f"No term with a category is {quoted(term)}. {suggestion(str(term), labels, 'terms')}")
    if len(chosen) > _MOST_PANELS:
        raise LeastwiseError(f"Several terms could be drawn. Name one of {listed([quoted(each) for each in labels])}.")
    series = {k: _series(design, k) for k in chosen}
    if crowded := [k for k in chosen if len(series[k]) > len(style.COLOURS)]:
        raise LeastwiseError(
            f"{quoted(design.terms[crowded[0]].label)} has more coefficients for each period than the "
            f"{len(style.COLOURS)} that a plot can show. Merge some levels, or read them from fit.table()."
        )
    events = fit.estimate.section(Events)
    return [
        partial(_staggered_plot, fit=fit, events=events)
        if events and k == events.term
        else partial(_event_plot, fit=fit, number=k, series=series[k])
        for k in chosen
    ]


def event_terms(design: Design) -> list[int]:
    """The terms that can be drawn and name a baseline, as an event study does its reference period."""
    named = (k for k, term in enumerate(design.formula.terms) if any(factor.baseline is not None for factor in term))
    return [k for k in named if 0 < len(_series(design, k)) <= len(style.COLOURS)][:_MOST_PANELS]


def _periods(design: Design, number: int) -> Factor:
    return max(design.formula.terms[number], key=lambda f: (f.baseline is not None, len(design.levels_of(f))))


def _series(design: Design, number: int) -> list[dict[str, int]]:
    """For each combination of the term's other factors, the number of each period's coefficient."""
    categories = [factor for factor in design.formula.terms[number] if design.levels_of(factor)]
    place, series = categories.index(_periods(design, number)), defaultdict[object, dict[str, int]](dict)
    for position in design.terms[number].positions:
        _, part, levels = design.layout[position]
        series[part, levels[:place], levels[place + 1 :]][levels[place]] = position - (not design.intercept)
    return list(series.values())


def _staggered_plot(ax: Axes, fit: Result, events: Events) -> None:
    columns, x = events.columns(fit.estimate), np.array(events.periods)
    _placed(ax, tuple(map(level_of, sorted([*events.periods, REFERENCE_PERIOD]))))
    estimates, high = (np.array(columns[key][:-1]) for key in ("estimate", "high"))
    _draw_series(ax, 0, x, estimates, high - estimates, [REFERENCE_PERIOD])
    ax.axhline(0, color=style.GREY, linewidth=1, zorder=1)
    title = style.with_level("By period", fit.level, fit.estimate.offers("errors"))
    style.label(ax, title, "periods since the start", f"effect, in {fit.estimate.design.response}")
    style.legend(ax, [_reference_key(), *_mark_undefined(ax, x[np.isnan(estimates)].tolist())])


def _draw_series(ax: Axes, k: int, x: Floats, estimates: Floats, margins: Floats, references: list[float]) -> object:
    """The `k`th, with a hollow mark at any reference period. Returns its handle for the legend."""
    marker, colour = style.MARKERS[k], style.COLOURS[k]
    marks = ax.errorbar(x, estimates, margins, fmt=marker, color=colour, capsize=3 if len(x) < 40 else 0)
    ax.plot(references, [0] * len(references), marker, color=colour, mfc="white")
    return marks


def _reference_key() -> tuple[Line2D, str]:
    return Line2D([], [], marker="o", linestyle="", color=style.GREY, mfc="white"), "reference"


def _mark_undefined(ax: Axes, x: list[float]) -> list[tuple[Line2D, str]]:
    """Along the foot of the plot, where a mark cannot be read as an effect. Returns any entry for the legend."""
    if not x:
        return []
    (marks,) = ax.plot(x, [0.04] * len(x), "x", color=style.GREY, transform=ax.get_xaxis_transform())
    return [(marks, "not identified")]


def _event_plot(ax: Axes, fit: Result, number: int, series: list[dict[str, int]]) -> None:
    design = fit.estimate.design
    periods, margins = _periods(design, number), fit.conf_int()[:, 1] - fit.coef
    levels = design.levels_of(periods)
    x = _placed(ax, levels)
    series = [each for each in series if not np.isnan(fit.estimate.coef[list(each.values())]).all()] or series
    undefined = list[float]()
    gap, entries, has_reference = float(np.diff(np.sort(x)).min(initial=np.ptp(x) or 1)), [], False
    for k, numbers in enumerate(series):
        at = x + gap * 0.5 * ((k + 0.5) / len(series) - 0.5)
        estimates, errors = (
            np.array([values[numbers[level]] if level in numbers else np.nan for level in levels])
            for values in (fit.coef, margins)
        )
        reference = _reference(periods, levels, numbers, estimates)
        has_reference |= bool(reference)
        undefined += np.delete(at, reference)[np.isnan(np.delete(estimates, reference))].tolist()
        marks = _draw_series(ax, k, at, estimates, errors, at[reference].tolist())
        level, first = next(iter(numbers.items()))
        entries.append((marks, design.names[first].replace(f"{periods.label}[{level}]", "").strip(":")))
    ax.axhline(0, color=style.GREY, linewidth=1, zorder=1)
    title = style.with_level(f"By {periods.column}", fit.level, fit.estimate.offers("errors"))
    subject = f" of {entries[0][1]}" if len(entries) == 1 and entries[0][1] else ""
    style.label(ax, title, periods.column or "", f"coefficient{subject}, in {design.response}")
    shown = entries if len(entries) > 1 else []
    if has_reference:
        shown.append(_reference_key())
    if shown := shown + _mark_undefined(ax, undefined):
        style.legend(ax, shown)


def _reference(periods: Factor, levels: tuple[str, ...], numbers: dict[str, int], estimates: Floats) -> list[int]:
    """The period that the others are measured from, if there is one."""
    lacking = np.flatnonzero(np.isnan(estimates)).tolist()
    if periods.baseline is not None:
        return [k for k in lacking if levels[k] == level_of(periods.baseline)]
    return [k for k in lacking if levels[k] not in numbers] or lacking[-1:]


def _placed(ax: Axes, levels: tuple[str, ...]) -> Floats:
    """Numbers stand at their values, so that a gap between periods shows."""
    values = [value_of(level) for level in levels]
    x = np.arange(len(levels), dtype=float) if None in values else np.array(values, float)
    names = [style.shortened(level, 16) for level in levels]
    step = math.ceil(len(names) * (max(map(len, names)) + 2) / _AXIS_CHARACTERS)
    ax.set_xticks(x[::step], names[::step])
    for text in ax.get_xticklabels():
        style.as_typed(text)
    return x
