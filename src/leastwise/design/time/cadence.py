"""The step at which a column of times advances, as its latest values show it, and the times that would follow."""

from typing import NamedTuple

import numpy as np

from leastwise.support.arrays import Array, Floats

SECONDS = {"date": 86_400, "datetime": 1}  # in one unit of a column of that kind

_DAY = 86_400
_ALIKE = 0.025  # decimal years, rounded to three places, have months of 0.083 and 0.084


class Step(NamedTuple):
    size: float
    unit: str = ""  # "month", "month end" or "working day"; else the column's own
    day: int = 0  # of the month, counted from 0

    def after(self, last: float, kind: str, count: int) -> Floats:
        """The next times, in the column's numbers."""
        steps = self.size * np.arange(1, count + 1)
        if not self.unit:
            return last + steps
        day = np.datetime64(int(last * SECONDS[kind] // _DAY), "D")
        if self.unit == "working day":
            days = np.busday_offset(day, steps.astype(int), "backward")
        else:
            months = day.astype("M8[M]") + steps.astype(int)
            ends = (months + 1).astype("M8[D]") - 1
            days = ends if self.unit == "month end" else np.minimum(months.astype("M8[D]") + self.day, ends)
        return last + (days - day).astype(float) * (_DAY / SECONDS[kind])


def step_of(times: Floats, kind: str) -> Step | None:
    """From rising times. None if they keep to no step."""
    if len(times) < 2:
        return None
    if kind in SECONDS and (step := _by_calendar((times * SECONDS[kind] // _DAY).astype(int).astype("M8[D]"))):
        return step
    size = _usual(np.diff(times))
    return None if size is None else Step(size)


def _by_calendar(days: Array) -> Step | None:
    gaps, months = np.diff(days).astype(int), days.astype("M8[M]")
    into_month, size = (days - months).astype(int), _usual(np.diff(months).astype(float))
    if size and gaps.min() >= 25:
        if ((days + 1).astype("M8[M]") > months).all():
            return Step(size, "month end")
        # Days that wander a little, like each month's first working day, still count in months. Four weeks do not.
        if not np.ptp(into_month) or (np.ptp(gaps) and np.ptp(into_month) <= 4):
            return Step(size, "month", int(np.bincount(into_month).argmax()))
    has_no_weekends = np.is_busday(days).all() and (days[-1] - days[0]).astype(int) > 6
    return Step(1, "working day") if has_no_weekends and gaps.min() == 1 == _usual(gaps.astype(float)) else None


def _usual(gaps: Floats) -> float | None:
    """The size of at least half of the gaps, where the others are a missed period or a change of the clocks."""
    middle = np.sort(gaps)[(len(gaps) - 1) // 2]
    alike = gaps[np.abs(gaps - middle) <= _ALIKE * middle]
    if 2 * len(alike) < len(gaps) or len(alike) < min(2, len(gaps)):
        return None
    return float(alike.mean() if middle % 1 else middle)
