"""One step of time: whole numbers step by their greatest common difference, and dates to the next in the table.

In a panel that keeps to a step, dates count by each unit's own calendar.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.data.columns import Kind
from leastwise.design.design import Variable, value_text
from leastwise.design.spec import Spec
from leastwise.design.time.cadence import SECONDS
from leastwise.design.time.series import Series
from leastwise.design.time.unit_calendars import steps_apart
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable

_LONG_WEEKEND = 4
_DAY = 86_400


@frozen
class Timeline:
    """Of rising times, unless it keeps them all."""

    ends: tuple[float, ...] = ()
    step: int | None = 0  # None unless they are whole numbers
    narrowest: float = math.inf
    widest: tuple[float, float] = (0.0, 0.0)  # the gap, and the time before it
    has_weekends: bool = False  # if they count days
    times: Floats | None = None  # the different ones, in order
    unit_step: float = 0.0  # the usual time from a unit's row to its next, if `step` does not serve
    has_closures: bool = True  # such steps are short enough to pass over nights and weekends

    @classmethod
    def of(cls, times: Floats | None, keeps_times: bool) -> "Timeline":
        if times is None or not len(times):
            return cls()
        times = np.unique(times) if keeps_times else times
        gaps = np.diff(times)
        narrowest, widest = gaps.min(initial=math.inf), int(gaps.argmax()) if len(gaps) else 0
        differences = gaps[:1] if not len(gaps) or narrowest == gaps[widest] else np.unique(gaps)
        is_whole = not (times[0] % 1 or (differences % 1).any()) and np.abs(times[[0, -1]]).max() < 2.0**62
        return cls(
            (times[0], times[-1]),
            int(np.gcd.reduce(differences.astype(int))) if is_whole else None,
            narrowest,
            (gaps[widest], times[widest]) if len(gaps) else (0.0, 0.0),
            bool(((times[:14] + 3) % 7 >= 5).any()),
            times if keeps_times else None,
        )

    def __add__(self, later: "Timeline") -> "Timeline":
        if not (self.ends and later.ends):
            return self if self.ends else later
        if self.times is not None and later.times is not None:
            return self.of(np.concatenate([self.times, later.times]), keeps_times=True)
        parts = [self, self.of(np.array([self.ends[1], later.ends[0]]), keeps_times=False), later]
        steps = [part.step for part in parts if part.step is not None]
        return Timeline(
            (self.ends[0], later.ends[1]),
            math.gcd(*steps) if len(steps) == len(parts) else None,
            min(part.narrowest for part in parts),
            max((part.widest for part in parts), key=lambda gap: gap[0]),
            self.has_weekends or later.has_weekends,
        )

    def settled(self, kind: Kind | None, step: int | None, unit_step: float = 0.0) -> "Timeline":
        """`step` is that of an earlier fit, which new rows keep even if they skip periods."""
        if step := step or (None if kind != "number" or self.step is None else self.step or 1):
            return replace(self, step=step)
        has_closures = unit_step * SECONDS.get(kind or "", 0) <= _LONG_WEEKEND * _DAY
        return replace(self, step=None, unit_step=unit_step, has_closures=has_closures)

    def periods_within_units(self, ordered: Series) -> Floats | None:
        """Only the differences within a unit have a meaning."""
        periods = self.periods(ordered.times)
        if not self.unit_step or periods is None or ordered.times is None or not len(ordered):
            return periods
        steps = steps_apart(np.diff(ordered.times) / self.unit_step, np.diff(periods), self.has_closures)
        return np.append(0, np.where(ordered.continues, steps, 1).cumsum())

    def periods(self, times: Floats | None) -> Floats | None:
        """None if the rows of the one series are its periods."""
        if times is not None and self.step:
            return (times - self.ends[0]) / self.step if self.ends and self.step > 1 else times
        return None if times is None or self.times is None else np.searchsorted(self.times, times).astype(float)

    def notes(self, name: str, kind: Kind | None) -> Iterator[str]:
        gap, before = self.widest
        is_working_week = kind == "date" and self.narrowest == 1 and gap <= _LONG_WEEKEND and not self.has_weekends
        if self.step and self.step > 1:
            yield f"A lag is a step of {self.step:,} in {name}."
        elif (
            not self.step
            and self.has_closures
            and gap > 1.9 * (self.unit_step or self.narrowest)
            and not is_working_week
        ):
            first, second = (value_text(Variable(kind or "number"), time) for time in (before, before + gap))
            yield (
                f"A lag steps to the previous {name} in the table, but one seems absent between {first} and {second}. "
                "Add a row for it, with its values empty, if a lag should not reach across."
            )


class RepeatedTimeError(LeastwiseError):
    """Two rows of one series have the same time."""


def repeated_time(spec: Spec, places: list[str]) -> LeastwiseError:
    same = " and ".join(map(printable, dict.fromkeys([*spec.lag_units, spec.time])))
    remedy = "Remove one, or merge them" if spec.unit else "If the rows are of several series, name those with --unit"
    where = f", on {' and '.join(places)}" if places else ""
    return RepeatedTimeError(f"Two rows have the same {same}{where}, so neither is the earlier. {remedy}.")
