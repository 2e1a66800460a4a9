"""Which panels make up a plot, and putting them on axes or in a file."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.design.time.axis import time_column
from leastwise.errors import LeastwiseError
from leastwise.estimators.descent.batch import GradientDescent
from leastwise.estimators.descent.textbook import largest_stable_rate
from leastwise.estimators.penalised.estimate import Penalty
from leastwise.inference.influence import check_fitted_rows
from leastwise.inference.result import Result
from leastwise.output.atomic import PathLike
from leastwise.output.plots import descent, events, fitted, path, residuals, several, through_time
from leastwise.output.plots.sample import Sample, axis_and_group, two_factors
from leastwise.output.plots.style import COLOURS, MissingGlyphs, growth
from leastwise.output.plots.style import Panel as Panel
from leastwise.prediction.points import Point
from leastwise.support import limits
from leastwise.support.checks import check_whole
from leastwise.support.wording import quoted

_PANEL_INCHES = (5.2, 4.1)


def fit_panels(fit: Result, sample: Sample, at: Sequence[Point], forecast: Any = 0) -> list[Panel]:
    """The picture of the fit, and any that its kind adds. `forecast` is a number of steps, or a forecast's frame."""
    design, panels = fit.estimate.design, _main_panels(fit, sample, at, forecast)
    if design.formula.absorbed and events.event_terms(design):
        panels = [*events.event_panels(fit, None), *panels]
    return panels + (path.path_panels(fit) if fit.estimate.section(Penalty) else [])


def forecast_panel(fit: Result, sample: Sample, at: Sequence[Point], ahead: through_time.Columns) -> Panel:
    axis, group = axis_and_group(fit.estimate.design)
    if axis != time_column(fit.estimate.design):
        return partial(through_time.series_plot, fit=fit, sample=sample, ahead=ahead)
    _check_placed(at, axis, group)
    return partial(through_time.time_plot, fit=fit, sample=sample, at=at, ahead=ahead)


def _check_placed(at: Sequence[Point], *names: str | None) -> None:
    if absent := [name for name in names if name and any(name not in point.values for point in at)]:
        raise LeastwiseError(f"To be plotted, a point needs a value for {quoted(absent[0])}. Add it to --at.")


def _main_panels(fit: Result, sample: Sample, at: Sequence[Point], forecast: Any) -> list[Panel]:
    if ahead := through_time.forecast_columns(fit, forecast):
        return [forecast_panel(fit, sample, at, ahead)]
    design = fit.estimate.design
    axis, group = axis_and_group(design)
    factors = [group] if group else two_factors(design)
    most = zip(factors, (limits.PLOTTED_LEVELS, len(COLOURS)), strict=False)
    if (axis or factors) and all(len(design.variables[name].levels) <= count for name, count in most):
        _check_placed(at, axis, *factors)
        if through_time.is_seasonal(design, sample):
            return [partial(through_time.time_plot, fit=fit, sample=sample, at=at, ahead={})]
        if axis:
            return [partial(fitted.line_plot, fit=fit, sample=sample, at=at)]
        # A new level has no place on an axis of the fitted ones.
        if all(point.values[name] in design.variables[name].levels for point in at for name in factors):
            return [partial(fitted.levels_plot if group else fitted.interaction_plot, fit=fit, sample=sample, at=at)]
    return [
        partial(several.observed_plot, fit=fit, sample=sample, at=at),
        partial(several.coefficient_plot, fit=fit),
    ]


def diagnostic_panels(fit: Result, sample: Sample) -> list[Panel]:
    fit.estimate.require("diagnostics", "A diagnostic plot")
    check_fitted_rows(fit.estimate, sample.total, sample.square)
    panels = residuals.PANELS if fit.estimate.is_testable else [residuals.against_fitted]
    return [partial(panel, sample=sample) for panel in panels]


def descent_panels(fit: Result) -> list[Panel]:
    if fit.descent is None:
        raise LeastwiseError("This fit took no steps. Fit with method=lw.GradientDescent() to plot a descent.")
    panels: list[Panel] = [partial(descent.loss_plot, descent=fit.descent)]
    if descent.has_contours(fit):
        panels.append(partial(descent.path_plot, system=fit.estimate.system, descent=fit.descent))
    return panels


def rate_panels(fit: Result, rates: Sequence[float] | None, steps: int) -> list[Panel]:
    fit.estimate.require("moments", "Replaying other rates")
    check_whole("number of steps", steps, 1)
    if rates is None:
        rates = [share * largest_stable_rate(fit.estimate.system) for share in descent.SHARES_OF_STABLE]
    checked = [GradientDescent(rate).learning_rate or 0.0 for rate in rates]
    return [partial(descent.rate_plot, fit=fit, system=fit.estimate.system, rate=rate, steps=steps) for rate in checked]


def _drawn(figure: Figure, panels: Sequence[Panel], inches: tuple[float, float] | None = None) -> list[Axes]:
    """The figure starts at `inches`, and grows if long names would squeeze a plot."""
    count = len(panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    usual = (6.4, 4.6) if count == 1 else (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
    figure.set_size_inches(inches or usual)
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    on_axes(panels, axes)
    figure.set_size_inches(figure.get_size_inches() * np.max(list(map(growth, axes)), axis=0))
    return axes


def on_axes(panels: Sequence[Panel], ax: Any) -> Any:
    """Returns what it was given, or new pyplot axes: one, or an array. Given too few, draws the first panels."""
    if ax is None:
        from matplotlib import pyplot

        axes = _drawn(pyplot.figure(layout="constrained"), panels)
        return axes[0] if len(axes) == 1 else np.array(axes)
    axes = list(np.ravel(ax))
    if not all(isinstance(each, Axes) for each in axes):
        raise LeastwiseError(f"ax must be Matplotlib axes, or a list of up to {len(panels)} of them.")
    for panel, each in zip(panels, axes, strict=False):
        panel(each)
    return ax


def format_of(name: PathLike) -> str:
    suffix = os.path.splitext(name)[1].lower()
    if suffix not in (".png", ".svg", ".pdf"):
        raise LeastwiseError(
            f"A plot cannot be saved as {quoted(os.fspath(name))}. End the name in .png, .svg or .pdf."
        )
    return suffix[1:]


def write(
    panels: Sequence[Panel], file: BinaryIO, image_format: str, inches: tuple[float, float] | None = None
) -> None:
    with _file_settings(image_format):
        figure = Figure(layout="constrained")
        _drawn(figure, panels, inches)
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(image_format)
        figure.savefig(file, format=image_format, dpi=150, metadata=undated)


@contextmanager
def _file_settings(image_format: str) -> Iterator[None]:
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "leastwise"}
    with matplotlib.rc_context(settings), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        warnings.filterwarnings("always", "Glyph .* missing")
        yield
    on_glyphs = [warning for warning in caught if str(warning.message).startswith("Glyph")]
    for warning in caught:
        if warning not in on_glyphs:
            warnings.warn(warning.message, stacklevel=4)
    if on_glyphs and image_format != "svg":  # there the text stays text, and the viewer's fonts draw it
        warnings.warn(
            "No installed font has all the glyphs of these names, so the plot shows boxes for some. Install a font "
            "such as Noto Sans, or save the plot as SVG.",
            MissingGlyphs,
            stacklevel=4,
        )
