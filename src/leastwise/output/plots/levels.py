"""Estimates with their intervals, level by level: across the plot, or down it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leastwise.output.plots import scales, style
from leastwise.support.arrays import Floats


def bar_lengths(values: Floats) -> Floats:
    """From the rows of estimates, low ends and high ends."""
    return np.abs(values[1:] - values[0])


def dodge(line: Any, count: int) -> Any:
    """How far one of so many lines stands from its level, so that their bars do not hide each other."""
    return (line - (count - 1) / 2) * min(0.16, 0.5 / count)


def across(ax: Axes, levels: Sequence[str], lines: Mapping[str, Floats]) -> style.Entries:
    """Each line has rows of estimates, low ends and high ends. A lone line's marks are not joined."""
    entries: style.Entries = []
    for k, (label, values) in enumerate(lines.items()):
        marks = ax.errorbar(
            np.arange(len(levels)) + dodge(k, len(lines)),
            values[0],
            bar_lengths(values) if len(lines) <= len(style.COLOURS) else None,
            marker=style.MARKERS[k % len(style.MARKERS)],
            markersize=6 if len(levels) <= 20 else 4,
            linestyle="-" if len(lines) > 1 else "",
            color=scales.colour_of(k, len(lines)),
            capsize=3,
            zorder=4,
        )
        entries.append((marks, label))
    ax.set_xlim(-0.5, len(levels) - 0.5)
    scales.level_ticks(ax, levels)
    return entries


def down(ax: Axes, names: Sequence[str], values: Floats, null: float) -> None:
    """With a line at the value that means no effect."""
    ax.errorbar(values[0], np.arange(len(names)), xerr=bar_lengths(values), fmt="o", color=style.BLUE, capsize=3)
    ax.axvline(null, color=style.GREY, linewidth=1)
    labels = [style.wrapped(name, 48) for name in names]
    ax.set_yticks(range(len(names)), labels, fontsize=8 if len(names) > 8 else 9)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=5)
    for text in ax.get_yticklabels():
        style.as_typed(text)
