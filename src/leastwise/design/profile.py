"""What a fit keeps of an input column besides its range, so that means and forecasts need no rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.columns import Kind, Numbers
from leastwise.design.formula.terms import Formula
from leastwise.design.time.cadence import step_of
from leastwise.support.arrays import Array, Floats

_LATEST = 24


class Profile(NamedTuple):
    rows: int
    mean: float
    latest: tuple[float, ...] = ()  # the largest different values, if the model depends on this column alone
    zone: tuple[float, float] = (-np.inf, 0.0)  # the last time, and how many seconds its clock was ahead of UTC

    def merge(self, other: "Profile") -> "Profile":
        rows, latest = self.rows + other.rows, sorted({*self.latest, *other.latest})[-_LATEST:]
        mean = self.mean + (other.mean - self.mean) * (other.rows / rows)
        return Profile(rows, mean, tuple(latest), max(self.zone, other.zone))

    def settled(self, kind: Kind) -> dict[str, Any]:
        """The fields of a `Variable`."""
        step = step_of(np.array(self.latest) + self.zone[1], kind)
        return {"mean": self.mean, "step": step, "utc_offset": self.zone[1]}


def profiles(
    formula: Formula, numbers: Mapping[str, Numbers], clocks: Mapping[str, Array], kinds: Mapping[str, Kind]
) -> dict[str, Profile]:
    """Of a block's predictors."""
    found = {}
    for name in numbers.keys() & formula.predictors:
        values = numbers[name].parts[0]
        with np.errstate(all="ignore"):
            found[name] = Profile(len(values), float(values.mean()), () if formula.predictors[1:] else _latest(values))
        if name in clocks and kinds[name] == "datetime":
            last = values.argmax()
            ahead = clocks[name][last].astype("M8[s]").astype(float) - values[last]
            found[name] = found[name]._replace(zone=(float(values[last]), 60.0 * round(ahead / 60)))
    return found


def _latest(values: Floats) -> tuple[float, ...]:
    # A few values give a floor for the largest, which spares a sort of them all.
    some = np.unique(values[:: len(values) // 1024 + 1])
    return tuple(np.unique(values[values >= some[-_LATEST]] if len(some) >= _LATEST else values)[-_LATEST:].tolist())
