"""Pictures of a penalised fit: its estimates and its held-out error, against the penalty."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from leastwise.estimators.estimate import Estimate
from leastwise.estimators.penalised.estimate import Penalty, penalty_of
from leastwise.estimators.penalised.selection import Curve
from leastwise.inference.result import Result
from leastwise.output.plots import style
from leastwise.output.plots.style import Panel
from leastwise.support.wording import counted, number

_NAMED = 6
_MOST_LINES = 200


def path_panels(fit: Result) -> list[Panel]:
    penalty = penalty_of(fit.estimate)
    panels: list[Panel] = [partial(path_plot, estimate=fit.estimate, penalty=penalty)]
    if penalty.curve:
        panels.append(partial(curve_plot, estimate=fit.estimate, penalty=penalty, curve=penalty.curve))
    return panels


def path_plot(ax: Axes, estimate: Estimate, penalty: Penalty) -> None:
    path, design = penalty.path, estimate.design
    is_slope = path.deviations[path.columns] > 0
    columns = path.columns[is_slope]
    effects = (path.estimates[:, is_slope] * path.deviations[columns]).T
    strongest = np.lexsort([-np.abs(effects).max(axis=1), -np.abs(effects[:, penalty.chosen])])[:_MOST_LINES]
    others = [np.column_stack([path.alphas, effects[k]]) for k in strongest[_NAMED:]]
    ax.add_collection(LineCollection(others, colors="#bbbbbb", linewidths=0.7))
    entries = []
    for k, colour, marker in zip(strongest[:_NAMED], style.COLOURS, style.MARKERS, strict=False):
        (line,) = ax.plot(path.alphas, effects[k], color=colour, marker=marker, markevery=[penalty.chosen])
        entries.append((line, design.names[columns[k]]))
    _mark_choice(ax, penalty)
    caption = f"At α = {number(penalty.alpha, 3)}, {counted(penalty.nonzero(estimate), 'slope')}"
    if len(columns) > _MOST_LINES:
        caption += f"; the {_MOST_LINES} strongest are drawn"
    style.label(ax, "Estimates by penalty", "penalty α", "estimate × standard deviation", caption)
    if entries:
        style.legend(ax, entries)


def curve_plot(ax: Axes, estimate: Estimate, penalty: Penalty, curve: Curve) -> None:
    alphas, best = penalty.path.alphas, curve.choice("min")
    band = ax.fill_between(alphas, curve.low, curve.high, color=style.BLUE, alpha=0.18, linewidth=0)
    ax.plot(alphas, curve.rmse, color=style.BLUE)
    (least,) = ax.plot(alphas[best], curve.rmse[best], "o", color=style.VERMILION)
    used = _mark_choice(ax, penalty)
    caption = f"{number(curve.rmse[penalty.chosen], 4)} at the penalty used, over {curve.folds:,} folds"
    style.label(ax, "Held-out error by penalty", "penalty α", f"RMSE of {estimate.design.response}", caption)
    style.legend(ax, [(band, "one standard error"), (least, "least error"), (used, "penalty used")])


def _mark_choice(ax: Axes, penalty: Penalty) -> Any:
    alphas = penalty.path.alphas
    if alphas[-1]:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[-2])
    return ax.axvline(penalty.alpha, color=style.BLACK, linewidth=1, linestyle="--")
