"""The lines of a file, or rows of a sheet, that the user leaves out with --skip."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import counted, printable, quoted

END = 1 << 62  # the last line of a range such as 60-
_RANGES_ADVISED = 30

Range = tuple[int, int]  # the first and last line, counted from 1


@frozen
class SkippedLines:
    ranges: tuple[Range, ...] = ()  # in order, and apart
    in_each_file: bool = False  # of several that are read as one table

    @classmethod
    def parse(cls, given: Any, in_each_file: bool = False) -> "SkippedLines":
        """From text such as 2-3,60-, a line's number, or a list of either."""
        if given is None:
            return cls((), in_each_file)
        pieces = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
        return cls(_merged(_range(text) for piece in pieces for text in str(piece).split(",")), in_each_file)

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __str__(self) -> str:
        return ",".join(
            str(first) if first == last else f"{first}-{'' if last == END else last}" for first, last in self.ranges
        )

    @cached_property
    def _bounds(self) -> Integers:
        """Each range's first line, then the line after it."""
        return (np.array(self.ranges, np.int64).reshape(-1, 2) + np.array([0, 1])).ravel()

    def holds(self, lines: Integers) -> Mask:
        return np.searchsorted(self._bounds, lines, "right") % 2 == 1

    def holds_all_from(self, line: int) -> bool:
        return any(first <= line and last == END for first, last in self.ranges[-1:])

    def in_file(self, kept: Any) -> Any:
        """The file's own numbers for lines that were counted without the skipped ones."""
        if not self.ranges:
            return kept
        firsts, stops = self._bounds[::2], self._bounds[1::2]
        before = np.cumsum([0, *(stops - firsts)])
        return kept + before[np.searchsorted(firsts - before[:-1], kept, "right")]

    def option(self, more: Iterable[Range]) -> str:
        """What to type to leave out these lines too."""
        ranges = _merged([*self.ranges, *_merged(more)[:_RANGES_ADVISED]])
        reach = "; it applies to every file" if self.in_each_file else ""
        return f"--skip {SkippedLines(ranges)} (skip= in Python{reach})"

    def note(self, height: int, unit: str, origin: str) -> str:
        """For a file of `height` lines. Several files share one note, so that they do not crowd out the others."""
        if self.in_each_file:
            return f"Left out the {unit}s of each file that --skip {self} names."
        count = sum(min(last, height) - first + 1 for first, last in self.ranges if first <= height)
        return f"Left out {counted(count, unit)} of the {height:,} in {printable(origin)}, by --skip {self}."


def _range(text: str) -> Range:
    if match := re.fullmatch(r"\s*([0-9]{1,15})\s*(?:([-–])\s*([0-9]{1,15})?\s*)?", text):
        first = int(match[1])
        last = int(match[3] or END) if match[2] else first
        if 1 <= first <= last:
            return first, last
    raise LeastwiseError(
        f"--skip (skip= in Python) takes lines counted from 1, such as 5 or 2-3,60-, not {quoted(text)}."
    )


def _merged(ranges: Iterable[Range]) -> tuple[Range, ...]:
    merged: list[Range] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return tuple(merged)
