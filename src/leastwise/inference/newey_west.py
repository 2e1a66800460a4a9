"""Errors that allow for correlation between neighbours in time (Newey and West, 1987)."""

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
from leastwise.moments.coordinates import Scores
from leastwise.support.arrays import Floats
from leastwise.support.wording import counted, printable

_STRETCH = 1 << 14


def newey_west(estimate: Estimate, rows: Rows, lags: int | None) -> Covariance:
    n, scores, spec = estimate.n, estimate.scores(), estimate.design.spec
    if (lags or 0) >= n:
        raise LeastwiseError(f"There are {counted(n, 'row')}, too few for {counted(lags or 0, 'lag')}. Use fewer lags.")
    windows, course = (None, None) if spec.unit else _as_they_come(estimate, scores, rows, lags)
    if windows is None:
        windows, course = _sorted(spec, scores, rows, lags)
    padding = _Windows.of(np.zeros((len(windows.products), windows.lags)), windows.lags)
    meat = padding.merge(windows).merge(padding).products / (windows.lags + 1)
    gaps = "The rows used have gaps in time. Newey–West counts its lags in rows, so they reach across those."
    return Covariance(
        kind="hac",
        description=f"Newey–West, {counted(windows.lags, 'lag')}" + f", within {spec.unit}" * bool(spec.unit),
        df=estimate.df_resid,
        matrix=n / estimate.df_resid * meat,
        notes=(gaps,) * bool(course and course.has_gaps),
    )


def _default_lags(periods: float) -> int:
    return int(4 * (periods / 100) ** (2 / 9))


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


Found = tuple["_Windows", list[_Course]]


def _as_they_come(
    estimate: Estimate, scores: Scores, rows: Rows, lags: int | None
) -> tuple["_Windows | None", _Course | None]:
    """None if the rows are not in order of time. Forwards and backwards give the same errors."""
    time, variables = estimate.design.spec.time, estimate.design.variables
    dates = [] if time else [name for name, each in variables.items() if each.kind in ("date", "datetime")]
    lags = _default_lags(estimate.n) if lags is None else lags
    found = rows.fold(partial(_block_windows, scores, lags, dates), _merged, scores.precise)
    assert found
    windows, courses = found
    if time:
        return (windows if courses[0].least > 0 or courses[0].greatest < 0 else None), courses[0]
    if not dates:  # the lines show where rows were left out
        return windows, courses[0]._replace(least=1)
    if ordered := [course for course in courses[1:] if course.least >= 0 or course.greatest <= 0]:
        return windows, ordered[0]
    name = printable(dates[0])
    raise LeastwiseError(
        f"Newey–West errors need the rows in order of time, but {name} goes back and forth. "
        f"Give --time {name}, and for several series --unit too."
    )


def _sorted(spec: Spec, scores: Scores, rows: Rows, lags: int | None) -> tuple["_Windows", _Course | None]:
    """Holds every row's scores. Each unit's series is kept `lags` empty rows from the next."""
    series = Series.joined(rows.fold(partial(_block_series, scores, spec.unit), add, scores.precise) or [])
    series = series.take(series.order(by_time=True))
    if not (steps := series.steps()).all():
        raise repeated_time(spec, [])
    units = len(series) - np.count_nonzero(series.continues)
    lags = _default_lags(len(series) / units) if lags is None else lags
    places = np.append(0, np.cumsum(np.where(series.continues, 1, lags + 1)))

    def stretch(start: int) -> _Windows:
        inside = slice(*np.searchsorted(places, [start, start + _STRETCH]))
        spaced = np.zeros((len(series.values), _STRETCH))
        spaced[:, places[inside] - start] = series.values[:, inside]
        return _Windows.of(spaced, lags)

    course = _Course(0, 0, steps.min(), steps.max()) if len(steps) else None
    return reduce(_Windows.merge, map(stretch, range(0, places[-1] + 1, _STRETCH))), course


class _Windows(NamedTuple):
    """Bartlett's weights count how many windows of lags + 1 rows hold both rows of a pair. So the meat is the sum of
    squares of the windows' sums, and runs of rows merge by adding the windows that straddle their edge."""

    lags: int
    products: Floats
    head: Floats  # the first and last `lags` scores
    tail: Floats

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "_Windows":
        running = np.cumsum(np.pad(scores, [(0, 0), (1, 0)]), axis=1)
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
        count = scores.shape[1]
        return cls(lags, sums @ sums.T, scores[:, :lags].copy(), scores[:, max(count - lags, 0) :].copy())

    def merge(self, other: "_Windows") -> "_Windows":
        products = self.products + other.products + self.of(np.hstack([self.tail, other.head]), self.lags).products
        head, tail = np.hstack([self.head, other.head]), np.hstack([self.tail, other.tail])
        last = max(tail.shape[1] - self.lags, 0)
        return _Windows(self.lags, products, head[:, : self.lags], tail[:, last:])


def _times(block: Block) -> Floats | None:
    return None if block.origin.times is None else block.origin.times.parts[0][block.origin.kept]


def _block_windows(whiten: Scores, lags: int, dates: list[str], block: Block) -> Found:
    windows = (_Windows.of(chunk.coordinates * chunk.residuals, lags) for chunk in whiten(block))
    times = block.places.numbers.astype(float) if (times := _times(block)) is None else times
    return reduce(_Windows.merge, windows), list(
        map(_Course.of, [times, *(block.origin.inputs[name] for name in dates)])
    )


def _merged(first: Found, second: Found) -> Found:
    return first[0].merge(second[0]), [a.merge(b) for a, b in zip(first[1], second[1], strict=True)]


def _block_series(whiten: Scores, unit: str | None, block: Block) -> list[Series]:
    scores = np.hstack([chunk.coordinates * chunk.residuals for chunk in whiten(block)])
    return [Series(block.groupings[unit].keys if unit else None, _times(block), scores)]
