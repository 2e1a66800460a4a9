"""The ticks of an axis: numbers, dates, levels or the response."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, dates, ticker
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from leastwise.design.design import Variable
from leastwise.output.plots import style
from leastwise.prediction.back import OwnUnits

_WIDE_RATIO = 30  # past it, a linear axis would press most values of a logged response against its foot
_AXIS_CHARACTERS = 54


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


def level_ticks(ax: Axes, levels: Sequence[str]) -> None:
    """Names are broken between words if they then fit side by side, and are turned otherwise."""
    width = _AXIS_CHARACTERS // len(levels) - 1
    if all(len(word) <= width for level in levels for word in level.split()) and max(map(len, levels)) <= 3 * width:
        ax.set_xticks(range(len(levels)), [style.wrapped(level, width) for level in levels], fontsize=9)
    elif len(levels) <= 8:
        names = [style.wrapped(level, 28) for level in levels]
        ax.set_xticks(range(len(levels)), names, rotation=40, ha="right", rotation_mode="anchor", fontsize=8)
    else:
        names = [style.shortened(level, 44) for level in levels]
        ax.set_xticks(range(len(levels)), names, rotation=90, fontsize=7 if len(levels) > 20 else 9)
    for text in ax.get_xticklabels():
        style.as_typed(text)


def response_ticks(ax: Axes, units: OwnUnits, side: str = "y") -> None:
    """Call it once everything is drawn."""
    low, high = ax.dataLim.intervaly if side == "y" else ax.dataLim.intervalx
    if units.is_logged and 0 < _WIDE_RATIO * low < high:
        logarithmic(ax, side)
    elif 1e4 <= max(-low, high) < 1e12 and high - low > 10:
        (ax.yaxis if side == "y" else ax.xaxis).set_major_formatter(_plain)


def logarithmic(ax: Axes, side: str) -> None:
    """With plain numbers, not powers of ten."""
    ax.set(**{f"{side}scale": "log"})
    axis = ax.yaxis if side == "y" else ax.xaxis
    low, high = axis.get_view_interval()
    if high < 5 * low:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter(_plain)
    axis.set_minor_locator(ticker.NullLocator())


def _plain(value: float, position: float) -> str:
    return f"{value:,.12g}".replace("-", "\N{MINUS SIGN}")


def colour_of(k: int, count: int) -> str:
    """For one of so many levels."""
    return style.COLOURS[k] if count <= len(style.COLOURS) else to_hex(colormaps["viridis"](k / count))
