"""The step at which a column of times advances, as its latest values show it, and the times that would follow."""

import datetime as dt
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from leastwise.support.arrays import Array, Floats

SECONDS = {"date": 86_400, "datetime": 1}  # in one unit of a column of that kind

_DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_ALIKE = 0.025  # decimal years, rounded to three places, have months of 0.083 and 0.084


class Step(NamedTuple):
    size: float
    unit: str = ""  # "month", "month end", "half month" or "working day"; else the column's own
    day: int = 0  # of the month, counted from 0
    second_day: int = 0  # likewise, for dates twice a month

    @property
    def keeps_clock(self) -> bool:
        """For times in seconds: whether it is whole days, which keep their hour when the clocks change."""
        return bool(self.unit) or not self.size % _DAY

    def season(self, kind: str) -> int:
        """The steps in a day, or else in a week or a year; 1 if there is no such cycle."""
        if self.unit:
            count = {"working day": 5, "half month": 24}.get(self.unit, 12) / self.size
            return 1 if count % 1 else int(count)
        seconds = self.size * SECONDS.get(kind, 0)
        for cycle in (_DAY, 7 * _DAY, 364 * _DAY):
            if 0 < seconds < cycle and not cycle % seconds:
                return int(cycle // seconds)
        return 1

    def after(self, last: float, kind: str, count: int) -> Floats:
        """The next times, in the column's numbers."""
        steps = self.size * np.arange(1, count + 1)
        if not self.unit:
            return last + steps
        day = np.datetime64(int(last * SECONDS[kind] // _DAY), "D")
        if self.unit == "working day":
            days = np.busday_offset(day, steps.astype(int), "backward")
        elif self.unit == "half month":
            months = day.astype("M8[M]") + np.arange(count // 2 + 2)
            days = _on_days(months[:, None], np.array([self.day, self.second_day])).ravel()
            days = days[days > day][:count]
        else:
            days = _on_days(day.astype("M8[M]") + steps.astype(int), 30 if self.unit == "month end" else self.day)
        return last + (days - day).astype(float) * (_DAY / SECONDS[kind])


def _on_days(months: Array, days: Array | int) -> Array:
    """A day that a month lacks becomes its last."""
    return np.minimum(months.astype("M8[D]") + days, (months + 1).astype("M8[D]") - 1)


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
    first, second = int(into_month.min()), int(into_month.max())
    is_twice_a_month = 13 <= second - first <= 17 and ((into_month == first) | (days == _on_days(months, second))).all()
    if is_twice_a_month and len(days) >= 4 and np.ptp(gaps) and np.median(gaps) <= 18:
        return Step(1, "half month", first, second)
    has_no_weekends = np.is_busday(days).all() and (days[-1] - days[0]).astype(int) > 6
    return Step(1, "working day") if has_no_weekends and gaps.min() == 1 == _usual(gaps.astype(float)) else None


def _usual(gaps: Floats) -> float | None:
    """The size of at least half of the gaps, where the others are a missed period or a change of the clocks."""
    middle = np.sort(gaps)[(len(gaps) - 1) // 2]
    alike = gaps[np.abs(gaps - middle) <= _ALIKE * middle]
    if 2 * len(alike) < len(gaps) or len(alike) < min(2, len(gaps)):
        return None
    return float(alike.mean() if middle % 1 else middle)


def zone_offsets(zone: str, times: Floats) -> Floats:
    """How many seconds a named zone's clock is ahead of UTC at each time."""
    where, within_calendar = ZoneInfo(zone), np.clip(np.nan_to_num(times), -6e10, 25e10).tolist()
    moments = ((_EPOCH + dt.timedelta(seconds=time)).astimezone(where) for time in within_calendar)
    return np.array([(moment.utcoffset() or dt.timedelta()).total_seconds() for moment in moments])
