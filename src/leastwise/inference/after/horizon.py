"""Where a forecast is made: the times that follow the fitted ones, and the other inputs at each."""

import datetime as dt
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from leastwise.data.header import folded
from leastwise.data.source import Source
from leastwise.design.block import Block
from leastwise.design.design import Design, Variable, value_text
from leastwise.design.formula.expressions import Lag, lags_in, names_in
from leastwise.design.roles import header_of
from leastwise.design.time.axis import next_times, predictors_lags, time_column, time_variable
from leastwise.design.time.cadence import SECONDS
from leastwise.errors import LeastwiseError
from leastwise.prediction.grid import Settings, clock_of
from leastwise.prediction.settings import check_free, input_blocks, weight_inputs
from leastwise.support import limits
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.checks import check_whole
from leastwise.support.wording import listed, quoted

_LAST_SECOND = 253_402_300_799  # of the year 9999


class Horizon(NamedTuple):
    time: str | None  # its column; None if the rows were only in order
    steps: Integers | None  # of each row, since the last that was fitted; None if the times keep to no step
    settings: Settings  # the time among them


def lags_of(design: Design) -> dict[str, Lag]:
    return predictors_lags(design.formula)


def response_column(design: Design) -> str | None:
    """The one whose present value makes the response, if there is only one."""
    expression = design.formula.response.expression
    names = set(names_in(expression)) - lags_in(expression).keys()
    return names.pop() if len(names) == 1 else None


def other_inputs(design: Design, count: int) -> list[str]:
    """The columns, besides the time, whose future values so many steps need."""
    lags = lags_of(design)
    names = [name for name in design.variables if name not in lags]
    names += [lag.column for lag in lags.values() if lag.steps < count and lag.column != response_column(design)]
    time = time_column(design)
    return [name for name in dict.fromkeys(names) if name != time]


def steps_to(variable: Variable, times: Floats, last: float | None = None) -> Integers:
    """The nearest step to each of these later times."""
    count = len(times)
    while (ahead := next_times(variable, count, last))[-1] < times.max():
        if count >= max(limits.FORECAST, 2 * len(times)):
            raise _too_far()
        count = min(2 * count, max(limits.FORECAST, 2 * len(times)))
    return np.searchsorted((ahead[:-1] + ahead[1:]) / 2, times) + 1


def _too_far() -> LeastwiseError:
    return LeastwiseError(f"The limit is {limits.FORECAST:,} steps ahead. Ask for fewer.")


def continued(design: Design, count: int, given: Settings) -> Horizon:
    """The next steps. `given` has the other inputs."""
    check_whole("number of steps to forecast", count or 0, 1)
    if count > limits.FORECAST:
        raise _too_far()
    name, variable, steps = time_column(design), time_variable(design), np.arange(1, count + 1)
    if absent := [each for each in other_inputs(design, count) if each not in given]:
        message = (
            f"A forecast needs the future values of {listed(list(map(quoted, absent)))}. Give a file of future rows "
            "with --forecast FILE, or a constant with --hold (a frame or hold= in Python)."
        )
        if not name:
            message += " If one of them is the time, fit with --time."
        raise LeastwiseError(message)
    if not name:
        if not (lags_of(design) or any(map(np.ndim, given.values()))):
            raise LeastwiseError("This model has no time to continue. Name its column with --time (time= in Python).")
        return Horizon(None, steps, given)
    check_free([name], given)
    if not (variable and variable.step) or variable.high is None:
        raise LeastwiseError(
            f"This fit knows of no regular step in {quoted(name)}, as when the times are irregular, so it cannot "
            "continue it. Put the future times in a file, and use --forecast FILE."
        )
    times = next_times(variable, count)
    if times[-1] * SECONDS.get(variable.kind, 0) > _LAST_SECOND:
        raise LeastwiseError("The forecast would run past the year 9999. Ask for fewer steps.")
    return Horizon(name, steps, {**given, name: times})


def at_times(design: Design, name: str, settings: Settings) -> Horizon:
    """For settings that give the time."""
    variable, times = time_variable(design), np.asarray(settings[name], float)
    assert variable
    if variable.high is not None and times.min() <= variable.high:
        raise LeastwiseError(
            f"A future row has {quoted(name)} at {value_text(variable, times.min())}, but the fit runs to "
            f"{value_text(variable, variable.high)}. Give only later rows, or use predict."
        )
    return Horizon(name, steps_to(variable, times) if variable.step else None, settings)


def from_rows(design: Design, data: Source, hold: Settings) -> Horizon:
    """Rows with no time are the next steps, in order."""
    time = time_column(design) if time_variable(design) else None
    needed = [name for name in other_inputs(design, 1) if name not in hold]
    optional = [*other_inputs(design, limits.FORECAST), *weight_inputs(design)]
    if time:
        optional.insert(0, time)
    header = set(map(folded, header_of(data, [*needed, *optional])))
    names = list(dict.fromkeys([*needed, *(name for name in optional if folded(name) in header)]))
    check_free(names, hold)
    if not names:
        raise LeastwiseError("The future rows have no column that the model uses. Give a number of steps instead.")
    pieces, count = [], 0
    for block in input_blocks(design, names, data, {}, with_clocks=True):
        if gaps := block.origin.census.missing:
            raise LeastwiseError(f"A future row has no value for {listed(list(map(quoted, gaps)))}. Give it one.")
        if (count := count + len(block)) > limits.FORECAST:
            raise _too_far()
        if len(block):
            pieces.append(settings_of(block, names))
    if not pieces:
        raise LeastwiseError("There are no future rows to forecast. Give one for each time.")
    settings = {**hold, **joined(pieces)}
    if not time or time not in names:
        return continued(design, count, settings)
    if absent := [name for name in other_inputs(design, count) if name not in settings]:
        raise LeastwiseError(f"The future rows need {listed(list(map(quoted, absent)))}. Add it, or give --hold.")
    return at_times(design, time, settings)


def settings_of(block: Block, names: list[str]) -> dict[str, Array]:
    """These inputs of each row, with the clock of any time."""
    rows, found = block.origin.evaluator, {}
    for name in names:
        if labels := block.origin.labels.get(name):
            found[name] = np.array(labels.levels, object)[labels.codes]
        else:
            found[name] = rows.columns[name].parts[0]
        if name in rows.clocks:
            found[clock_of(name)] = rows.clocks[name]
    return found


def joined(pieces: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def moments(variable: Variable, times: Floats) -> list[Any]:
    """As Python's numbers, dates or times."""
    if variable.kind not in SECONDS:
        return times.tolist()
    if variable.kind == "date":
        return np.floor(times).astype("M8[D]").tolist()
    clocks = np.rint(times * 1e6).astype("M8[us]").tolist()
    if not (variable.zone or variable.utc_offset):
        return clocks
    zone = ZoneInfo(variable.zone) if variable.zone else dt.timezone(dt.timedelta(seconds=variable.utc_offset))
    return [clock.replace(tzinfo=dt.UTC).astimezone(zone) for clock in clocks]
