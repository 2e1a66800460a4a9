"""The picture of a fit with several predictors: observed against fitted, and the coefficients."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from leastwise.design.design import Design
from leastwise.inference.result import Result
from leastwise.output.plots import levels, scales, style
from leastwise.output.plots.fitted import mark_predictions
from leastwise.output.plots.sample import Sample
from leastwise.prediction.back import OwnUnits
from leastwise.prediction.points import Point

_MOST_COEFFICIENTS = 20


def observed_plot(ax: Axes, fit: Result, sample: Sample, at: Sequence[Point]) -> None:
    units = OwnUnits.of(fit.estimate.design)
    fitted = units(sample["fitted"])
    style.points(ax, fitted, units(sample["observed"]), total=sample.total)
    mark_predictions(ax, units, at, units([point.estimate for point in at]))
    ax.locator_params(axis="x", nbins=5)
    ends = ax.dataLim.intervalx.copy()
    ax.plot(ends, ends, color=style.BLACK, linewidth=1)
    scales.response_ticks(ax, units)
    if ax.get_yscale() == "log":  # on unlike axes, the line of equality would bend
        scales.logarithmic(ax, "x")
    else:
        scales.response_ticks(ax, OwnUnits(units.name), "x")
    style.label(ax, "Observed against fitted", f"fitted {units.name}", f"observed {units.name}", sample.caption)


def coefficient_plot(ax: Axes, fit: Result) -> None:
    design = fit.estimate.design
    has_estimate = ~np.isnan(fit.coef) & ((fit.coef != 0) | (not fit.estimate.selects_terms))
    shown, deviations = np.flatnonzero(has_estimate & ((design.columns > 0) | (fit.rank == 1))), fit.estimate.deviations
    deviations = np.full(len(fit.coef), np.nan) if deviations is None else deviations
    strength = np.abs(fit.t if fit.estimate.is_testable else fit.coef * np.nan_to_num(deviations, nan=1))[shown]
    caption = f"The {_MOST_COEFFICIENTS} strongest of {len(shown):,}" if len(shown) > _MOST_COEFFICIENTS else ""
    shown = np.sort(shown[np.argsort(-strength)[:_MOST_COEFFICIENTS]])
    estimates, margins, deviations = fit.coef[shown], (fit.conf_int()[:, 1] - fit.coef)[shown], deviations[shown]
    is_level = np.array([_is_level(design, position) for position in design.columns[shown]], bool)
    deviations, meaning = np.where(is_level, 1, deviations), f"change in {design.response} per unit"
    if len(shown) and deviations.max() > 5 * deviations.min():  # in unlike units, most would vanish
        estimates, margins = estimates * deviations, margins * deviations
        meaning = f"change in {design.response} per standard deviation"
        if is_level.any():
            meaning += ", or for the level"
    values = np.array([estimates, estimates - margins, estimates + margins])
    levels.down(ax, [design.names[k] for k in shown], values, 0)
    title = style.with_level("Coefficients", fit.level, fit.estimate.offers("errors"))
    style.label(ax, title, meaning, "", caption)


def _is_level(design: Design, position: int) -> bool:
    key = design.layout[position]
    return bool(key.levels) and len(key.levels) == len(design.formula.terms[key.term])
