"""Colours, and users' names as plain text in a font that has their glyphs."""

import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager, ft2font
from matplotlib.axes import Axes
from matplotlib.text import Text

from leastwise.support.wording import printable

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
        families, missing = _families_for(frozenset(text.get_text()) - {"\n"})
        text.set_fontfamily([*matplotlib.rcParams["font.family"], *families])
        if missing:
            warnings.warn(
                f"No installed font has the glyphs {''.join(sorted(missing))}, so PNG and PDF plots show boxes for "
                "them. Install a font such as Noto Sans, or save the plot as SVG.",
                MissingGlyphs,
                stacklevel=2,
            )


@cache
def _families_for(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Fonts to fall back on, and the characters that none has."""
    missing = _lacking(font_manager.findfont(font_manager.FontProperties()), characters)
    families = []
    for entry in _installed_fonts() if missing else ():
        if (still := _lacking(entry.fname, missing)) != missing:
            families.append(entry.name)
            if not (missing := still):
                break
    return families, missing


def _lacking(path: str, characters: Iterable[str]) -> frozenset[str]:
    try:
        font = ft2font.FT2Font(str(path))
    except (OSError, RuntimeError):
        return frozenset(characters)
    return frozenset(c for c in characters if not font.get_char_index(ord(c)))


def _installed_fonts() -> Iterator[font_manager.FontEntry]:
    manager = font_manager.fontManager
    # Matplotlib's list is a cache, and misses fonts installed since it was made.
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        try:
            manager.addfont(path)
        except (OSError, RuntimeError, NotImplementedError):
            continue
    usable = (
        e for e in manager.ttflist if e.style == "normal" and not e.name.startswith(("Last Resort", "STIX", "cm"))
    )
    yield from sorted(
        usable, key=lambda entry: (entry.weight not in (400, "normal"), "Sans" not in entry.name, entry.name)
    )
