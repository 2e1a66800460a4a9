"""Errors that allow for correlation between neighbours in time (Newey and West, 1987)."""

import math
from collections.abc import Callable, Iterator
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
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.wording import Caution, counted, printable

_STRETCH = 1 << 14
_CHANCE = 4.0  # over √n: the memory of a correlation that is two standard errors from zero
_MOST_MISSED = 0.12  # of the variance; the fit itself hides as much again, or more
_MOST_MISSED_BY_CHOICE = 0.3  # by lags that were given


def newey_west(estimate: Estimate, rows: Rows, lags: int | None) -> Covariance:
    n, spec = estimate.n, estimate.design.spec
    if (lags or 0) >= n:
        raise LeastwiseError(f"There are {counted(n, 'row')}, too few for {counted(lags or 0, 'lag')}. Use fewer lags.")
    windows, course, periods, with_lags = _first_pass(estimate, rows, lags)
    memory = _memory(windows.neighbours[:, : estimate.rank], n)
    enough = max(_fewest_lags(periods), min(_lags_for(memory, n), int(periods) - 1, limits.LAGS))
    is_conventional = spec.df == "conventional"
    if lags is None and not is_conventional and enough > windows.lags:
        windows = with_lags(enough)
    padding = _Windows.of(np.zeros((len(windows.products), windows.lags)), windows.lags)
    meat = padding.merge(windows).merge(padding).products / (windows.lags + 1)
    gaps = "The rows used have gaps in time. Newey–West counts its lags in rows, so they reach across those."
    cautions = _cautions(spec, n, memory, windows.lags, enough) if estimate.is_testable else ()
    df = math.inf if is_conventional else _fixed_b_df(min(windows.lags + 1, periods) / n)
    return Covariance(
        kind="hac",
        description=f"Newey–West, {counted(windows.lags, 'lag')}" + f", within {spec.unit}" * bool(spec.unit),
        df=round(min(df, estimate.df_resid)),
        matrix=n / estimate.df_resid * meat,
        notes=(*cautions, *(gaps,) * bool(course and course.has_gaps)),
    )


def _fewest_lags(periods: float) -> int:
    """Newey and West's (1994) rule. As a floor, it keeps correlation that skips the first lag."""
    return int(4 * (periods / 100) ** (2 / 9))


def _memory(neighbours: Floats, n: int) -> float:
    """In rows: Bartlett's weights miss about memory / (lags + 1) of the variance.

    It is 2ρ/(1 − ρ²) for an AR(1), pooled over the scores as by Andrews (1991), each scaled to variance 1.
    """
    squares, products = neighbours[:, neighbours[0] > 0]
    if not len(squares):
        return 0.0
    rho = products / squares
    rho = np.clip(rho + (1 + 3 * rho) / n, 0, 1 - 1 / (n + 1))  # less Kendall's bias
    return math.sqrt(np.average((2 * rho / (1 - rho**2)) ** 2, weights=((1 + rho) / (1 - rho)) ** 2))


def _lags_for(memory: float, n: int) -> int:
    """The rate that suits tests (Sun, Phillips and Jin, 2008), which is more than suits the variance itself."""
    return int(math.sqrt(memory * n))


def _fixed_b_df(b: float) -> float:
    """For windows of this share of the rows. With 0.8 / b, t has Kiefer and Vogelsang's (2005) 5% critical value for
    a mean. A trend takes more of the slow noise out of the residuals, and by simulation needs 0.5 / b."""
    return 0.5 / b + 1.1


def _cautions(spec: Spec, n: int, memory: float, lags: int, enough: int) -> Iterator[Caution]:
    if memory < _CHANCE / math.sqrt(n):
        return
    if memory > _MOST_MISSED * (enough + 1):
        remedy = f"Use --cluster {printable(spec.unit)} instead" if spec.unit else "Model the noise with --noise serial"
        yield Caution(
            "The noise is so persistent, for a series of this length, that Newey–West intervals are often too narrow. "
            f"{remedy}."
        )
    elif memory > _MOST_MISSED_BY_CHOICE * (lags + 1):
        yield Caution(
            f"The noise is too persistent for {counted(lags, 'lag')}, so the standard errors are too small. "
            f"Use --lags {enough}."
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


Found = tuple["_Windows", list[_Course]]


class _Pass(NamedTuple):
    windows: "_Windows"
    course: _Course | None
    periods: float  # in an average unit's series
    with_lags: Callable[[int], "_Windows"]


def _first_pass(estimate: Estimate, rows: Rows, lags: int | None) -> _Pass:
    """Holds every row's scores only for several units, or for rows that are out of order."""
    scores, spec = estimate.scores(), estimate.design.spec
    if not spec.unit:
        read = partial(_as_they_come, estimate, scores, rows)
        windows, course = read(_fewest_lags(estimate.n) if lags is None else lags)
        if course:
            return _Pass(windows, course, estimate.n, lambda lags: read(lags)[0])
    series = Series.joined(rows.fold(partial(_block_series, scores, spec), add, scores.precise) or []).in_order()
    if not (steps := series.steps()).all():
        raise repeated_time(spec, [])
    periods = len(series) / (len(series) - int(np.count_nonzero(series.continues)))
    course = _Course(0, 0, steps.min(), steps.max()) if len(steps) else None
    windows = _within_units(series, _fewest_lags(periods) if lags is None else lags)
    return _Pass(windows, course, periods, partial(_within_units, series))


def _as_they_come(estimate: Estimate, scores: Scores, rows: Rows, lags: int) -> tuple["_Windows", _Course | None]:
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


def _within_units(series: Series, lags: int) -> "_Windows":
    """Each unit's series is kept `lags` empty rows from the next."""
    places = np.append(0, np.cumsum(np.where(series.continues, 1, lags + 1)))

    def stretch(start: int) -> _Windows:
        inside = slice(*np.searchsorted(places, [start, start + _STRETCH]))
        spaced = np.zeros((len(series.values), _STRETCH))
        spaced[:, places[inside] - start] = series.values[:, inside]
        return _Windows.of(spaced, lags)

    return reduce(_Windows.merge, map(stretch, range(0, places[-1] + 1, _STRETCH)))


class _Windows(NamedTuple):
    """Bartlett's weights count how many windows of lags + 1 rows hold both rows of a pair. So the meat is the sum of
    squares of the windows' sums, and runs of rows merge by adding the windows that straddle their edge."""

    lags: int
    products: Floats
    neighbours: Floats  # each score's sum of squares, above its sum of products with the next row's
    head: Floats  # the first and last `lags` scores
    tail: Floats

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "_Windows":
        running = np.cumsum(np.pad(scores, [(0, 0), (1, 0)]), axis=1)
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
        count = scores.shape[1]
        neighbours = np.array([_row_dots(scores, scores), _row_dots(scores[:, :-1], scores[:, 1:])])
        return cls(lags, sums @ sums.T, neighbours, scores[:, :lags].copy(), scores[:, max(count - lags, 0) :].copy())

    def merge(self, other: "_Windows") -> "_Windows":
        products = self.products + other.products + self.of(np.hstack([self.tail, other.head]), self.lags).products
        head, tail = np.hstack([self.head, other.head]), np.hstack([self.tail, other.tail])
        last = max(tail.shape[1] - self.lags, 0)
        neighbours = self.neighbours + other.neighbours
        neighbours[1] += _row_dots(self.tail[:, -1:], other.head[:, :1])
        return _Windows(self.lags, products, neighbours, head[:, : self.lags], tail[:, last:])


def _row_dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)


def _block_windows(whiten: Scores, spec: Spec, lags: int, dates: list[str], block: Block) -> Found:
    windows = (_Windows.of(chunk.coordinates * chunk.residuals, lags) for chunk in whiten(block))
    if (times := Series.of(block, spec, np.empty((0, len(block)))).times) is None:
        times = block.places.numbers.astype(float)
    return reduce(_Windows.merge, windows), list(
        map(_Course.of, [times, *(block.origin.inputs[name] for name in dates)])
    )


def _merged(first: Found, second: Found) -> Found:
    return first[0].merge(second[0]), [a.merge(b) for a, b in zip(first[1], second[1], strict=True)]


def _block_series(whiten: Scores, spec: Spec, block: Block) -> list[Series]:
    scores = np.hstack([chunk.coordinates * chunk.residuals for chunk in whiten(block)])
    return [Series.of(block, spec, scores)]
