"""Small multiples of fits by group, and coefficients over time."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
import polars as pl
from matplotlib import dates
from matplotlib.axes import Axes

from leastwise.data.levels import literal_level
from leastwise.data.options import ReadOptions
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.many.group_fits import GroupFits
from leastwise.many.members import Members
from leastwise.many.separate import as_rows, some_rows
from leastwise.many.sliding import WindowFits
from leastwise.output.plots import style
from leastwise.output.plots.figures import Panel, fit_panels
from leastwise.output.plots.sample import Sample, draw_sample
from leastwise.result import Fit
from leastwise.support.arrays import Floats, Integers
from leastwise.support.distributions import t_criticals
from leastwise.support.wording import percent, quoted, suggestion

MOST_PANELS = 12

_POINTS_A_LINE = 2000
_SMALL_INCHES = (3.9, 3.2)


def size_for(count: int) -> tuple[float, float] | None:
    return (3 * _SMALL_INCHES[0], -(-count // 3) * _SMALL_INCHES[1]) if count > 4 else None


def chosen_keys(every: Iterable[Any], keys: Sequence[Any] | None) -> list[Any]:
    chosen = list(islice(every, MOST_PANELS) if keys is None else [keys] if isinstance(keys, str) else keys)
    if not 0 < len(chosen) <= 4 * MOST_PANELS:
        raise LeastwiseError(f"A plot takes from 1 to {4 * MOST_PANELS} keys, not {len(chosen):,}.")
    return chosen


def group_panels(
    members: Members,
    chosen: Sequence[tuple[int, GroupFits, Fit]],
    caption: str,
    data: Any,
    options: ReadOptions,
    seed: int,
    forecasts: Mapping[int, pl.DataFrame],
) -> list[Panel]:
    """Each chosen fit, followed by its frame of `forecasts` if it has one."""
    labels, samples = members.labels, dict[tuple[int, str], Sample]()
    for grouped, rows in members.observed(data, options):
        if fits := {group: fit for group, its_grouped, fit in chosen if its_grouped is grouped}:
            found = rows.fold(partial(_samples, members, fits, seed), _merged, True) or {}
            samples |= {(group, grouped.design.response): found[group] for group in found}
    panels: list[Panel] = []
    for group, grouped, fit in chosen:
        title = labels.title(group) if labels else grouped.design.response
        if (group, grouped.design.response) not in samples:
            raise LeastwiseError(f"The data has no complete rows to draw for {title}. Give the data that was fitted.")
        position = [each is grouped for each in members.responses].index(True)
        ahead = forecasts.get(group * len(members.responses) + position, 0)
        draw = fit_panels(fit, samples[group, grouped.design.response], (), ahead)[0]
        has_levels = any(variable.levels for variable in grouped.design.variables.values())
        is_last = len(panels) == len(chosen) - 1
        panels.append(partial(_small, draw, title, "" if panels else caption, has_levels or is_last))
    return panels


def _samples(members: Members, fits: dict[int, Fit], seed: int, block: Block) -> dict[int, Sample]:
    groups = members.groups_of(block)
    return {
        group: draw_sample(fit.estimate, as_rows([some_rows(block, rows)], fit.estimate.design), seed)
        for group, fit in fits.items()
        if len(rows := np.flatnonzero(groups == group))
    }


def _merged(a: dict[int, Sample], b: dict[int, Sample]) -> dict[int, Sample]:
    return a | {group: a[group].merge(sample) if group in a else sample for group, sample in b.items()}


def _small(draw: Panel, title: str, caption: str, keeps_legend: bool, ax: Axes) -> None:
    draw(ax)
    style.set_title(ax, title)
    if caption:
        ax.get_figure().supxlabel(caption, fontsize=9, color=style.GREY)  # type: ignore[union-attr]
    if (legend := ax.get_legend()) and not keeps_legend:
        legend.remove()


def term_positions(names: list[str], terms: Sequence[str] | None) -> list[int]:
    chosen = names if terms is None else [terms] if isinstance(terms, str) else terms
    for term in chosen or [""]:
        if term not in names:
            raise LeastwiseError(f"The model has no term {quoted(term)}. {suggestion(str(term), names, 'terms')}")
    return list(map(names.index, chosen))


def path_plot(ax: Axes, fits: WindowFits, term: int, groups: dict[str, pl.Series], ends: dict[str, pl.Series]) -> None:
    design, estimates, count = fits.design, fits.estimates, len(fits.predictions)
    starts = np.flatnonzero(np.any([cells.ne_missing(cells.shift()).to_numpy() for cells in groups.values()], axis=0))
    series = list(pairwise([*(starts.tolist() or [0]), count]))
    df_tests = np.broadcast_to(estimates.df_tests, estimates.coef.shape)[term]
    entries = []
    for (start, stop), colour in zip(series, style.COLOURS, strict=False):
        rows = start + _outline(estimates.coef[term, start:stop])
        x = ends["time"][rows].to_numpy() if "time" in ends else rows - start + 1
        coef = estimates.coef[term, rows]
        margin = t_criticals(design.spec.level, df_tests[rows]) * estimates.stderr[term, rows]
        ax.fill_between(
            x, coef - margin, coef + margin, color=colour, alpha=0.1 if len(series) > 1 else 0.2, linewidth=0
        )
        (line,) = ax.plot(x, coef, color=colour, linewidth=1.3, marker="." if len(rows) < 50 else "")
        entries.append((line, ", ".join(literal_level(cells[start]) for cells in groups.values())))
    if "time" in ends and ends["time"].dtype.is_temporal():
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    captions = []
    if not np.isnan(estimates.stderr[term]).all():
        captions.append(f"{percent(design.spec.level)} intervals")
    if len(series) > len(entries):
        captions.append(f"the first {len(entries)} of {len(series):,} groups")
    axis = f"{design.spec.time} at the window's end" if design.spec.time else "window"
    style.label(ax, design.names[term], axis, f"estimate for {design.response}", "; ".join(captions))
    if groups:
        style.legend(ax, entries, ", ".join(groups))


def _outline(values: Floats) -> Integers:
    """The points to draw: all of a short series, and the least and greatest in each stretch of a long one."""
    if len(values) <= _POINTS_A_LINE:
        return np.arange(len(values))
    step = 2 * len(values) // _POINTS_A_LINE
    stretches = values[: len(values) // step * step].reshape(-1, step)
    extremes = step * np.arange(len(stretches)) + np.array([stretches.argmin(axis=1), stretches.argmax(axis=1)])
    return np.union1d(extremes, [0, len(values) - 1])
