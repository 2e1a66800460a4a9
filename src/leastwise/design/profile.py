"""What a fit keeps of an input column besides its range, so that means and forecasts need no rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.columns import Kind, Numbers
from leastwise.design.formula.expressions import lags_in
from leastwise.design.functions.gaps import coverable
from leastwise.design.spec import Spec
from leastwise.design.time.cadence import SECONDS, step_of, zone_offsets
from leastwise.support.arrays import Array, Floats

_LATEST = 24


class Profile(NamedTuple):
    rows: int
    mean: float
    latest: tuple[float, ...] = ()  # the largest different values, if it is the model's time
    clock: tuple[float, float] = (-np.inf, 0.0)  # the last time, and how many seconds its clock was ahead of UTC
    zone: str = ""
    repeats: bool = False  # several rows have one of the latest values

    def merge(self, other: "Profile") -> "Profile":
        rows, latest = self.rows + other.rows, sorted({*self.latest, *other.latest})
        mean = self.mean + (other.mean - self.mean) * (other.rows / rows)
        repeats = self.repeats or other.repeats or len(latest) < len(self.latest) + len(other.latest)
        return Profile(rows, mean, tuple(latest[-_LATEST:]), max(self.clock, other.clock), other.zone, repeats)

    def with_latest(self, times: Floats) -> "Profile":
        latest = _latest(times)
        return self._replace(latest=latest, repeats=int(np.count_nonzero(times >= latest[0])) > len(latest))

    def settled(self, kind: Kind, is_grouped: bool = False) -> dict[str, Any]:
        """The fields of a `Variable`. Groups share their times without repeating them."""
        latest = np.array(self.latest)
        step = step_of(latest + (zone_offsets(self.zone, latest) if self.zone else self.clock[1]), kind)
        if self.zone and not (step and step.keeps_clock):  # hours go on evenly while the clock jumps
            step = step_of(latest, kind)
        repeats = self.repeats and not is_grouped
        return {"mean": self.mean, "step": step, "utc_offset": self.clock[1], "zone": self.zone, "repeats": repeats}


def time_of(spec: Spec, kinds: Mapping[str, Kind]) -> str | None:
    """The column that a forecast continues: the one named, or else the only predictor, or the only one of dates."""
    if spec.time:
        return spec.time
    formula = spec.formula
    if formula.is_positional:
        return formula.predictors[0] if len(formula.terms) == 1 else None
    names = list(formula.predictors)
    if len(names) > 1:
        names = [name for name in names if kinds.get(name) in SECONDS]
    if not names:
        return None
    expressions = [factor.expression for factor in formula.factors_and_offsets]
    lags = {name for expression in expressions for name in lags_in(expression)}
    unfit = lags | coverable(expressions)  # every row needs a time of its own
    names = [name for name in names if name not in unfit]
    return names[0] if len(names) == 1 else None


def profiles(
    spec: Spec,
    numbers: Mapping[str, Numbers],
    clocks: Mapping[str, Array],
    kinds: Mapping[str, Kind],
    zones: Mapping[str, str],
) -> dict[str, Profile]:
    """Of a block's predictors and its time."""
    found, time = {}, time_of(spec, kinds)
    for name in numbers.keys() & {*spec.formula.predictors, time}:
        values = numbers[name].parts[0]
        with np.errstate(all="ignore"):
            found[name] = Profile(len(values), float(values.sum()) / len(values), zone=zones.get(name, ""))
        if name == time:
            found[name] = found[name].with_latest(values)
        if name in clocks and kinds[name] == "datetime":
            last = values.argmax()
            ahead = clocks[name][last].astype("M8[s]").astype(float) - values[last]
            found[name] = found[name]._replace(clock=(float(values[last]), 60.0 * round(ahead / 60)))
    return found


def _latest(values: Floats) -> tuple[float, ...]:
    # A few values give a floor for the largest, which spares a sort of them all.
    some = np.unique(values[:: len(values) // 1024 + 1])
    return tuple(np.unique(values[values >= some[-_LATEST]] if len(some) >= _LATEST else values)[-_LATEST:].tolist())
