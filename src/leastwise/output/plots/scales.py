"""A horizontal axis for a predictor: numbers, dates or levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from leastwise.design.design import Variable
from leastwise.output.plots import style


def placed(variable: Variable, x: Any) -> Any:
    """Matplotlib counts dates in days from an epoch of its own."""
    if not variable.kind.startswith("date"):
        return x
    return dates.date2num(np.datetime64(0, "s")) + np.divide(x, 86_400 if variable.kind == "datetime" else 1)


def number_ticks(ax: Axes, variable: Variable) -> None:
    if variable.kind.startswith("date"):
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.locator_params(axis="x", nbins=6)


def level_ticks(ax: Axes, levels: Sequence[str]) -> bool:
    """Returns whether the names had to stand on end, which leaves no room for a legend."""
    names = [style.shortened(level, 16) for level in levels]
    crowded = max(map(len, names)) * len(names) > 50
    ax.set_xticks(range(len(levels)), names, rotation=90 if crowded else 0, fontsize=7 if len(levels) > 20 else 9)
    for text in ax.get_xticklabels():
        style.as_typed(text)
    return crowded


def colour_of(k: int, count: int) -> str:
    """For one of so many levels."""
    return style.COLOURS[k] if count <= len(style.COLOURS) else to_hex(colormaps["viridis"](k / count))
