"""Pictures of a descent: its loss, its path, and what the learning rate does."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes

from leastwise.estimators.descent import textbook
from leastwise.estimators.descent.batch import GradientDescent
from leastwise.estimators.descent.history import Descent
from leastwise.estimators.rounding import half_square
from leastwise.inference.result import Result
from leastwise.moments.system import System
from leastwise.output.plots import style

SHARES_OF_STABLE = (0.02, 0.5, 0.96)  # too small, right, oscillating


def loss_plot(ax: Axes, descent: Descent, title: str = "Loss by step") -> None:
    ax.plot(
        descent.step_numbers, descent.losses, color=style.BLUE, marker="o" if descent.steps <= 60 else "", markersize=3
    )
    if descent.losses.min() > 0 and descent.losses.max() > 30 * descent.losses.min():
        ax.set_yscale("log")
    if descent.steps > 200:
        ax.set_xscale("symlog", linthresh=1)
        ax.set_xlim(left=0)
    else:
        ax.locator_params(axis="x", integer=True, nbins=6)
    style.label(ax, title, "step", "loss J(θ)")


def has_contours(fit: Result) -> bool:
    return fit.estimate.offers("moments") and len(fit.coef) == fit.rank == 2


def path_plot(ax: Axes, system: System, descent: Descent, title: str = "Path over the loss contours") -> None:
    columns = system.design.columns
    best = np.ldexp(-system.fitted.values[0, columns], system.units[columns])
    ends = np.vstack([descent.path, best])
    span = np.where(np.ptp(ends, axis=0) > 0, np.ptp(ends, axis=0), np.abs(best) + 1)
    grid = np.array(np.meshgrid(*np.linspace(ends.min(axis=0) - 0.25 * span, ends.max(axis=0) + 0.25 * span, 150).T))
    away = np.ldexp(grid - best[:, None, None], -system.units[columns][:, None, None])
    excess = np.einsum("ij,i...,j...", system.moments.floats[np.ix_(columns, columns)], away, away)
    ax.contour(
        *grid, np.sqrt(np.maximum(excess, 0) / excess.max()), np.linspace(0.03, 1, 12), colors="#bbbbbb", linewidths=0.7
    )
    (path,) = ax.plot(*descent.path.T, color=style.BLUE, marker="o", markersize=3, linewidth=1)
    (start,) = ax.plot(*descent.path[0], "s", color=style.BLACK, markersize=6)
    (optimum,) = ax.plot(*best, "*", color=style.VERMILION, markersize=12)
    ax.locator_params(axis="x", nbins=5)
    least = half_square(system.fitted.squares[0], system.response_power)
    caption = f"Loss {descent.loss:.4g} after {descent.steps:,} steps; least {least:.4g}"
    style.label(ax, title, system.design.names[0], system.design.names[1], caption)
    ax.grid(False)
    style.legend(ax, [(start, "start"), (path, "steps"), (optimum, "optimum")])


def rate_plot(ax: Axes, fit: Result, system: System, rate: float, steps: int) -> None:
    """The textbook descent from zeros. One that diverges is shown until it has grown tenfold."""
    share = rate / textbook.largest_stable_rate(system)
    if share > 1:
        steps = min(steps, math.ceil(math.log(10) / math.log(2 * share - 1)))
    _, descent = textbook.run(system, GradientDescent(rate, steps))
    least = half_square(system.fitted.squares[0], system.response_power)
    has_arrived = descent.loss - least <= max(0.05 * least, 1e-4 * (descent.losses[0] - least))
    verdict = "about right" if has_arrived else "stable, but stalls"
    verdict = "diverges" if share >= 1 else "oscillates" if share > 0.7 else "too small" if share < 0.1 else verdict
    if has_contours(fit):
        path_plot(ax, system, descent, f"Rate {rate:.3g}: {verdict}")
    else:
        loss_plot(ax, descent, f"Rate {rate:.3g}: {verdict}")
