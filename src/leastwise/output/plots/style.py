"""Colours, and users' names as plain text in a font that has their glyphs."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text

from leastwise.support.wording import printable

Panel = Callable[[Axes], None]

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
    as_typed(ax.set_title(_wrapped(title, 48), loc="left", fontsize=11, pad=18 if caption else 8))
    as_typed(ax.set_xlabel(_wrapped(x, 55)))
    as_typed(ax.set_ylabel(_wrapped(y, 38)))
    if caption:
        ax.annotate(
            caption, (0, 1), (0, 5), xycoords="axes fraction", textcoords="offset points", fontsize=8, color="#555555"
        )
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8e8e8", linewidth=0.6)
    ax.set_axisbelow(True)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="…") if len(text) > width else printable(text)


def shortened(name: str, width: int = 32) -> str:
    return printable(name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}")


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], title: str | None = None) -> None:
    """Under the axes, where it hides no points."""
    from matplotlib.transforms import ScaledTranslation

    names = [shortened(name) for _, name in entries]
    below = ax.transAxes + ScaledTranslation(0, -0.45 - 0.16 * ax.get_xlabel().count("\n"), ax.figure.dpi_scale_trans)
    box = ax.legend(
        [handle for handle, _ in entries],
        names,
        title=title and shortened(title),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=3 if max(map(len, names)) < 22 else 2,
        frameon=False,
        fontsize=8,
        title_fontsize=8,
        columnspacing=1.2,
    )
    for text in (*box.get_texts(), box.get_title()):
        as_typed(text)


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
