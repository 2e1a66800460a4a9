"""Pictures of a penalised fit: its estimates and its held-out error, against the penalty."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from leastwise.errors import LeastwiseError
from leastwise.estimators.penalised.estimate import PenalisedEstimate
from leastwise.estimators.penalised.selection import Curve
from leastwise.output.plots import style
from leastwise.support.wording import counted, number

if TYPE_CHECKING:
    from leastwise.output.plots.figures import Panel
    from leastwise.result import Fit

_NAMED = 6
_MOST_LINES = 200


def path_panels(fit: Fit) -> list[Panel]:
    if not isinstance(estimate := fit.estimate, PenalisedEstimate):
        raise LeastwiseError("Only a penalised fit has a path. Use method=lw.Lasso() or the like.")
    panels: list[Panel] = [partial(path_plot, estimate=estimate)]
    return [*panels, partial(curve_plot, estimate=estimate, curve=estimate.curve)] if estimate.curve else panels


def path_plot(ax: Axes, estimate: PenalisedEstimate) -> None:
    path, design = estimate.path, estimate.design
    is_slope = path.deviations[path.columns] > 0
    columns = path.columns[is_slope]
    effects = (path.estimates[:, is_slope] * path.deviations[columns]).T
    strongest = np.lexsort([-np.abs(effects).max(axis=1), -np.abs(effects[:, estimate.chosen])])[:_MOST_LINES]
    others = [np.column_stack([path.alphas, effects[k]]) for k in strongest[_NAMED:]]
    ax.add_collection(LineCollection(others, colors="#bbbbbb", linewidths=0.7))
    entries = []
    for k, colour, marker in zip(strongest[:_NAMED], style.COLOURS, style.MARKERS, strict=False):
        (line,) = ax.plot(path.alphas, effects[k], color=colour, marker=marker, markevery=[estimate.chosen])
        entries.append((line, design.names[columns[k]]))
    _mark_choice(ax, estimate)
    caption = f"At α = {number(estimate.alpha, 3)}, {counted(estimate.nonzero, 'slope')}"
    caption += f"; the {_MOST_LINES} strongest are drawn" * (len(columns) > _MOST_LINES)
    style.label(ax, "Estimates by penalty", "penalty α", "estimate × standard deviation", caption)
    if entries:
        style.legend(ax, entries)


def curve_plot(ax: Axes, estimate: PenalisedEstimate, curve: Curve) -> None:
    alphas, best = estimate.path.alphas, curve.choice("min")
    band = ax.fill_between(alphas, curve.low, curve.high, color=style.BLUE, alpha=0.18, linewidth=0)
    ax.plot(alphas, curve.rmse, color=style.BLUE)
    (least,) = ax.plot(alphas[best], curve.rmse[best], "o", color=style.VERMILION)
    used = _mark_choice(ax, estimate)
    caption = f"{number(curve.rmse[estimate.chosen], 4)} at the penalty used, over {curve.folds:,} folds"
    style.label(ax, "Held-out error by penalty", "penalty α", f"RMSE of {estimate.design.response}", caption)
    style.legend(ax, [(band, "one standard error"), (least, "least error"), (used, "penalty used")])


def _mark_choice(ax: Axes, estimate: PenalisedEstimate) -> Any:
    alphas = estimate.path.alphas
    if alphas[-1]:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=alphas[-2])
    return ax.axvline(estimate.alpha, color=style.BLACK, linewidth=1, linestyle="--")
