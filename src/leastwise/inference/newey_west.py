"""Errors that allow for correlation between neighbours in time (Newey and West, 1987)."""

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.design.time.series import Series
from leastwise.design.time.timeline import repeated_time
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.inference.bartlett import Windows, enough_lags, fewest_lags, fixed_b_df, memory_of, persistence_cautions
from leastwise.moments.coordinates import Scores
from leastwise.support.arrays import Floats
from leastwise.support.wording import counted, printable

_STRETCH = 1 << 14


def newey_west(estimate: Estimate, rows: Rows, lags: int | None) -> Covariance:
    n, spec = estimate.n, estimate.design.spec
    if (lags or 0) >= n:
        raise LeastwiseError(f"There are {counted(n, 'row')}, too few for {counted(lags or 0, 'lag')}. Use fewer lags.")
    windows, course, periods, with_lags = _first_pass(estimate, rows, lags)
    memory = memory_of(windows.neighbours[:, : estimate.rank], n)
    enough = enough_lags(memory, n, periods)
    is_conventional = spec.df == "conventional"
    if lags is None and not is_conventional and enough > windows.lags:
        windows = with_lags(enough)
    gaps = "The rows used have gaps in time. Newey–West counts its lags in rows, so they reach across those."
    remedy = f"Use --cluster {printable(spec.unit)} instead" if spec.unit else "Model the noise with --noise serial"
    cautions = persistence_cautions("Newey–West", remedy, n, memory, windows.lags, enough)
    df = math.inf if is_conventional else fixed_b_df(min(windows.lags + 1, periods) / n)
    return Covariance(
        kind="hac",
        description=f"Newey–West, {counted(windows.lags, 'lag')}" + f", within {spec.unit}" * bool(spec.unit),
        df=round(min(df, estimate.df_resid)),
        matrix=n / estimate.df_resid * windows.meat(),
        notes=(*(cautions if estimate.is_testable else ()), *(gaps,) * bool(course and course.has_gaps)),
    )


class _Course(NamedTuple):
    """How a column moves from row to row."""

    first: float
    last: float
    least: float  # step
    greatest: float

    @classmethod
    def of(cls, values: Floats) -> "_Course":
        steps = np.diff(values)
        return cls(values[0], values[-1], steps.min(initial=np.inf), steps.max(initial=-np.inf))

    def merge(self, other: "_Course") -> "_Course":
        step = other.first - self.last
        least, greatest = min(self.least, other.least, step), max(self.greatest, other.greatest, step)
        return _Course(self.first, other.last, least, greatest)

    @property
    def has_gaps(self) -> bool:
        sizes = abs(self.least), abs(self.greatest)
        return bool(max(sizes) > 1.9 * min(sizes) > 0)


Found = tuple[Windows, list[_Course]]


class _Pass(NamedTuple):
    windows: Windows
    course: _Course | None
    periods: float  # in an average unit's series
    with_lags: Callable[[int], Windows]


def _first_pass(estimate: Estimate, rows: Rows, lags: int | None) -> _Pass:
    """Holds every row's scores only for several units, or for rows that are out of order."""
    scores, spec = estimate.scores(), estimate.design.spec
    if not spec.unit:
        read = partial(_as_they_come, estimate, scores, rows)
        windows, course = read(fewest_lags(estimate.n) if lags is None else lags)
        if course:
            return _Pass(windows, course, estimate.n, lambda lags: read(lags)[0])
    series = Series.joined(rows.fold(partial(_block_series, scores, spec), add, scores.precise) or []).in_order()
    if not (steps := series.steps()).all():
        raise repeated_time(spec, [])
    periods = len(series) / (len(series) - int(np.count_nonzero(series.continues)))
    course = _Course(0, 0, steps.min(), steps.max()) if len(steps) else None
    windows = _within_units(series, fewest_lags(periods) if lags is None else lags)
    return _Pass(windows, course, periods, partial(_within_units, series))


def _as_they_come(estimate: Estimate, scores: Scores, rows: Rows, lags: int) -> tuple[Windows, _Course | None]:
    """With no course if the rows are not in order of time. Forwards and backwards give the same errors."""
    time, variables = estimate.design.spec.time, estimate.design.variables
    dates = [] if time else [name for name, each in variables.items() if each.kind in ("date", "datetime")]
    found = rows.fold(partial(_block_windows, scores, estimate.design.spec, lags, dates), _merged, scores.precise)
    assert found
    windows, courses = found
    if time:
        return windows, (courses[0] if courses[0].least > 0 or courses[0].greatest < 0 else None)
    if not dates:  # the lines show where rows were left out
        return windows, courses[0]._replace(least=1)
    if ordered := [course for course in courses[1:] if course.least >= 0 or course.greatest <= 0]:
        return windows, ordered[0]
    name = printable(dates[0])
    raise LeastwiseError(
        f"Newey–West errors need the rows in order of time, but {name} goes back and forth. "
        f"Give --time {name}, and for several series --unit too."
    )


def _within_units(series: Series, lags: int) -> Windows:
    """Each unit's series is kept `lags` empty rows from the next."""
    places = np.append(0, np.cumsum(np.where(series.continues, 1, lags + 1)))

    def stretch(start: int) -> Windows:
        inside = slice(*np.searchsorted(places, [start, start + _STRETCH]))
        spaced = np.zeros((len(series.values), _STRETCH))
        spaced[:, places[inside] - start] = series.values[:, inside]
        return Windows.of(spaced, lags)

    return reduce(Windows.merge, map(stretch, range(0, places[-1] + 1, _STRETCH)))


def _block_windows(whiten: Scores, spec: Spec, lags: int, dates: list[str], block: Block) -> Found:
    windows = (Windows.of(chunk.coordinates * chunk.residuals, lags) for chunk in whiten(block))
    if (times := Series.of(block, spec, np.empty((0, len(block)))).times) is None:
        times = block.places.numbers.astype(float)
    return reduce(Windows.merge, windows), list(
        map(_Course.of, [times, *(block.origin.inputs[name] for name in dates)])
    )


def _merged(first: Found, second: Found) -> Found:
    return first[0].merge(second[0]), [a.merge(b) for a, b in zip(first[1], second[1], strict=True)]


def _block_series(whiten: Scores, spec: Spec, block: Block) -> list[Series]:
    scores = np.hstack([chunk.coordinates * chunk.residuals for chunk in whiten(block)])
    return [Series.of(block, spec, scores)]
