"""Where each window lies: over so many rows, or over a span of time."""

import re

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.many.held import HeldRows
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.checks import check_whole
from leastwise.support.frozen import frozen
from leastwise.support.wording import counted, quoted

_DAY = 86_400
_SECONDS = {"second": 1, "minute": 60, "hour": 3_600, "day": _DAY, "week": 7 * _DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_PLAIN = "t"  # in the numbers of the time column
_UNITS = dict(zip(["s", "min", "h", "d", "w", "mo", "q", "y", "t"], [*_SECONDS, *_MONTHS, _PLAIN], strict=True))
_UNITS |= {name + ending: name for name in (*_SECONDS, *_MONTHS) for ending in ("", "s")}
_SPAN = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([a-z]+)\s*")
_UNEVEN = 1.15  # the longest month over the shortest, with a margin


@frozen
class RowCount:
    size: int

    def __str__(self) -> str:
        return counted(self.size, "row")

    def bounds(self, held: HeldRows, time: str | None) -> tuple[Integers, Integers]:
        """The first and last row of each full window."""
        lengths = np.diff(held.edges)
        if self.size > (longest := int(lengths.max())):
            whose = "the largest group has" if held.labels else "the data has"
            raise LeastwiseError(
                f"No window is full: each takes {self.size:,} rows, and {whose} {longest:,}. Use a smaller one."
            )
        counts = np.maximum(lengths - self.size + 1, 0)
        ends = np.arange(counts.sum()) + np.repeat(held.edges[1:] - np.cumsum(counts), counts)
        return ends - (self.size - 1), ends


@frozen
class Duration:
    size: float
    unit: str

    def __str__(self) -> str:
        size = f"{self.size:,.15g}"
        if self.unit == _PLAIN:
            return f"{size} in time"
        return f"{size} {self.unit}" if self.size == 1 else f"{size} {self.unit}s"

    def bounds(self, held: HeldRows, time: str | None) -> tuple[Integers, Integers]:
        """A window ends at each time, and holds the rows that are later than the span before it."""
        self._check_kind(time, kind := held.census.kinds.get(time or ""))
        times, ends = held.roster.times[0], np.flatnonzero(~np.append(is_tied(held), False))
        groups = np.repeat(np.arange(len(held.edges) - 1), np.diff(held.edges))
        # The margin keeps the rounding of decimal times from letting one more row in.
        margin = 2 * np.spacing(np.maximum(np.abs(times[ends]), self.size))
        openings = self._before(times[ends], _DAY if kind == "datetime" else 1) + margin
        step = _usual_step(np.diff(times)[groups[1:] == groups[:-1]])
        is_full = times[held.edges[groups[ends]]] - step <= openings
        if not is_full.any():
            whose = "every group covers" if held.labels else "the data covers"
            raise LeastwiseError(f"No window is full: each takes {self}, and {whose} less. Use a shorter one.")
        ends, openings = ends[is_full], openings[is_full]
        distinct, ranks = np.unique(times, return_inverse=True)
        lines = groups * (len(distinct) + 1)  # puts the groups' times end to end
        firsts = np.searchsorted(lines + ranks, lines[ends] + np.searchsorted(distinct, openings, "right"))
        # The last days of a long month all reach back to one day of a short month, at hours that need not rise.
        return np.minimum(np.maximum.accumulate(firsts), ends), ends

    def _check_kind(self, time: str | None, kind: str | None) -> None:
        if self.unit == _PLAIN and kind in ("date", "datetime"):
            raise LeastwiseError(f"{quoted(time)} holds dates, so give the window's span a unit, as in 90d or 6mo.")
        if self.unit != _PLAIN and kind not in ("date", "datetime"):
            raise LeastwiseError(
                f"A window of {self} needs dates, and {quoted(time)} holds numbers. For a span in those numbers, "
                f"end it with t, as in {self.size:.15g}t."
            )

    def _before(self, times: Floats, day: int) -> Floats:
        """`day` is a day's length in the times' numbers."""
        if self.unit == _PLAIN:
            return times - self.size
        if self.unit in _SECONDS:
            return times - self.size * _SECONDS[self.unit] * day / _DAY
        days = (times // day).astype(int).astype("M8[D]")
        months = days.astype("M8[M]")
        earlier = months - int(self.size * _MONTHS[self.unit])
        last_days = (earlier + 1).astype("M8[D]") - 1
        same_days = np.minimum(earlier.astype("M8[D]") + (days - months), last_days)
        ends_month = (days + 1).astype("M8[M]") > months
        return times - (days - np.where(ends_month, last_days, same_days)).astype(float) * day


def length_of(window: int | str, time: str | None) -> RowCount | Duration:
    if not isinstance(window, str):
        check_whole("number of rows in a window", window or 0, 1)
        return RowCount(int(window))
    match = _SPAN.fullmatch(window.lower())
    if not match or match[2] not in _UNITS or not float(match[1]):
        raise LeastwiseError(
            f"A window is a whole number of rows, or a span such as 90d, not {quoted(window)}. A span is a positive "
            "number with s, min, h, d, w, mo, q or y, or with t where the times are numbers."
        )
    span = Duration(float(match[1]), _UNITS[match[2]])
    if span.size * _MONTHS.get(span.unit, 0) % 1:
        raise LeastwiseError(f"A window of {span} is no whole number of months. Give it in days.")
    if not time:
        raise LeastwiseError(f"A window of {span} needs the column of times. Name it with --time (time= in Python).")
    return span


def is_tied(held: HeldRows) -> Mask:
    """For each row but the last, whether the next has the same group and time."""
    tied = np.all([part[1:] == part[:-1] for part in held.roster.times], axis=0)
    tied[held.edges[1:-1] - 1] = False
    return tied


def _usual_step(gaps: Floats) -> float:
    """The time that a series' first row stands for."""
    gaps = gaps[gaps > 0]
    return float(gaps[gaps <= _UNEVEN * np.median(gaps)].max()) if len(gaps) else 0.0


@frozen
class Spans:
    """Where each full window lies."""

    groups: Integers
    ends: Integers  # its last row, in the roster
    starts: Integers  # these three count only the usable rows
    stops: Integers
    following: Integers  # the next row of its group; −1 if there is none, or it cannot be used
    usual_rows: int  # in a window that does not expand, usable or not

    @classmethod
    def of(cls, held: HeldRows, firsts: Integers, ends: Integers, expanding: bool) -> "Spans":
        groups, is_used = np.searchsorted(held.edges, ends, "right") - 1, held.roster.is_used
        before = np.append(0, np.cumsum(is_used))
        can_follow = np.append(is_used, False)
        can_follow[held.edges] = False
        starts, stops = before[held.edges[groups] if expanding else firsts], before[ends + 1]
        following = np.where(can_follow[ends + 1], stops, -1)
        return cls(groups, ends, starts, stops, following, int(np.median(ends - firsts)) + 1)
