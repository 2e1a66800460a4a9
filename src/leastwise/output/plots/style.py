"""Colours, and users' names as plain text that fits its room, in a font that has their glyphs."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from leastwise.support.wording import percent, printable

Panel = Callable[[Axes], None]
Entries = list[tuple[Any, str]]  # of a legend

# Okabe and Ito's palette, which stays distinct under every common colour blindness. Markers differ too.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK, GREY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#777777",
)
MARKERS = "os^Dv<>P"
# A point that was asked for.
MARKED: dict[str, Any] = {"fmt": "D", "color": BLACK, "markerfacecolor": ORANGE, "markersize": 6, "zorder": 5}

_MOST_LINES = 5  # of one text
_LEAST_SHARE = 0.55  # of the width and of the height of a panel, that its labels must leave the axes
_MARGIN = 0.3  # inches, that the layout puts between panels
_CAPTION = "caption"

# For the scripts that Matplotlib's own font lacks: those of Linux, then macOS, then Windows.
_FALLBACKS = (
    *(f"Noto Sans {script}" for script in ("CJK SC", "CJK JP", "SC", "JP", "KR", "Thai", "Devanagari", "Bengali")),
    *("WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback", "Unifont"),
    *("PingFang SC", "Hiragino Sans", "Apple SD Gothic Neo", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Leelawadee UI", "Nirmala UI"),
)


class MissingGlyphs(UserWarning):
    """No installed font can draw some characters of a name."""


def label(ax: Axes, title: str, x: str, y: str, caption: str = "") -> None:
    """Call it once the ticks are set, since their names take some of the room."""
    _fit(ax.set_ylabel(""), y, _LEAST_SHARE * _cell(ax)[1])
    _fit(ax.set_xlabel(""), x, room := _room(ax))
    if caption:
        note = ax.annotate(
            "", (0, 1), (0, 5), xycoords="axes fraction", textcoords="offset points", fontsize=8, color="#555555"
        )
        note.set_label(_CAPTION)
        _fit(note, caption, room)
    set_title(ax, title)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8", linewidth=0.6)
    ax.set_axisbelow(True)


def with_level(title: str, level: float, has_intervals: bool) -> str:
    return f"{title}, {percent(level)} intervals" if has_intervals else title


def set_title(ax: Axes, title: str) -> None:
    """Above any caption."""
    lines = sum(len(text.get_text().splitlines()) for text in ax.texts if text.get_label() == _CAPTION)
    _fit(ax.set_title("", loc="left", fontsize=11, pad=8 + 10 * lines), title, _room(ax))


def _cell(ax: Axes) -> tuple[float, float]:
    """In pixels, the width and height that these axes share with their labels."""
    if (place := ax.get_subplotspec()) is None:
        return ax.bbox.width, ax.bbox.height
    rows, columns = place.get_gridspec().get_geometry()
    return ax.figure.bbox.width * len(place.colspan) / columns, ax.figure.bbox.height * len(place.rowspan) / rows


def _room(ax: Axes) -> float:
    """The width that the layout will leave the axes, in pixels."""
    taken, width = ax.yaxis.get_tightbbox(), _cell(ax)[0]
    return max(width - (taken.width if taken else 0) - _MARGIN * ax.figure.dpi, _LEAST_SHARE * width)


def growth(ax: Axes) -> tuple[float, float]:
    """By what factors a panel's width and height must grow, for its labels to leave the axes their share."""
    (width, height), whole = _cell(ax), ax.get_tightbbox(for_layout_only=True)
    assert whole
    listed = [text.get_window_extent().height for text in ax.get_yticklabels()] if ax.yaxis_inverted() else []
    names = 1.2 * len(listed) * max(listed, default=0)
    beside = ax.yaxis.get_tightbbox()
    across = (beside.width if beside else 0) + _MARGIN * ax.figure.dpi + _LEAST_SHARE * width
    up = whole.height - ax.bbox.height + max(_LEAST_SHARE * height, names)
    return max(across / width, 1), max(up / height, 1)


def _fit(text: Text, words: str, pixels: float) -> None:
    """Breaks the words into lines no longer than that."""
    text.set_text(printable(words))
    as_typed(text)
    width = len(text.get_text())
    while width > 8:
        box = text.get_window_extent()
        if (length := box.height if text.get_rotation() else box.width) <= pixels:
            break
        width = max(8, min(width - 1, int(width * pixels / length)))
        text.set_text(wrapped(words, width))


def wrapped(words: str, width: int) -> str:
    """So many characters to a line. What will not go on a few lines loses its middle."""
    lines = [""]
    for piece in re.findall(f"[^ _]{{1,{width}}}[ _]?|[ _]", printable(words)):  # a line may end at an underscore
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines[-1:] = lines[-1].rstrip(), ""
        lines[-1] += piece
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES - 2], "…", lines[-1]]
    return "\n".join(lines)


def shortened(name: str, width: int = 32) -> str:
    return printable(name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}")


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], title: str | None = None) -> None:
    """Under the axes and their labels, where it hides no points, in as many columns as there is room for."""
    taken, room = ax.xaxis.get_tightbbox(), _room(ax)
    drop = (taken.height if taken else 0) / ax.figure.dpi + 0.1
    for columns in sorted({-(-len(entries) // rows) for rows in range(1, len(entries) + 1)}, reverse=True):
        box = ax.legend(
            [handle for handle, _ in entries],
            [wrapped(name, 36) for _, name in entries],
            title=title and wrapped(title, 36),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans),
            ncols=columns,
            frameon=False,
            fontsize=8,
            title_fontsize=8,
            columnspacing=1.2,
        )
        for text in (*box.get_texts(), box.get_title()):
            as_typed(text)
        if box.get_window_extent().width <= room:
            break


def name_points(ax: Axes, x: Any, y: Any, names: Sequence[str], is_below: bool = False) -> None:
    """Beside each point, towards the middle."""
    middle, room = np.mean(ax.get_xlim()), 0.45 * _room(ax)
    for across, up, name in zip(x, y, names, strict=False):
        side = -1 if across > middle else 1
        text = ax.annotate(
            "",
            (across, up),
            (10 * side, -4 if is_below else 0),
            textcoords="offset points",
            ha="right" if side < 0 else "left",
            va="top" if is_below else "center",
            fontsize=9,
            zorder=5,
            bbox={"facecolor": "white", "alpha": 0.85, "edgecolor": "none", "pad": 1},
        )
        _fit(text, name, room)


def points(ax: Axes, x: Any, y: Any, colour: str = BLUE, marker: str = "o", total: int | None = None) -> Any:
    crowded = (total or len(x)) > 300
    size, alpha = (8, 0.4) if crowded else (22, 0.85)
    return ax.scatter(
        x, y, size, colour, marker=marker, alpha=alpha, linewidths=0, rasterized=crowded, zorder=2 if crowded else 3.5
    )


def as_typed(text: Text) -> None:
    text.set_parse_math(False)
    text.set_usetex(False)
    if not text.get_text().isascii():
        installed = set(font_manager.get_font_names())
        text.set_fontfamily([*matplotlib.rcParams["font.family"], *(name for name in _FALLBACKS if name in installed)])
