"""Bartlett's weights on the products of scores that are near in time, and how many lags they should reach."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.wording import Caution, counted

_CHANCE = 4.0  # over √n: the memory of a correlation that is two standard errors from zero
_MOST_MISSED = 0.12  # of the variance; the fit itself hides as much again, or more
_MOST_MISSED_BY_CHOICE = 0.3  # by lags that were given


def fewest_lags(periods: float) -> int:
    """Newey and West's (1994) rule. As a floor, it keeps correlation that skips the first lag."""
    return int(4 * (periods / 100) ** (2 / 9))


def memory_of(neighbours: Floats, n: int) -> float:
    """In rows: Bartlett's weights miss about memory / (lags + 1) of the variance.

    It is 2ρ/(1 − ρ²) for an AR(1), pooled over the scores as by Andrews (1991), each scaled to variance 1.
    """
    squares, products = neighbours[:, neighbours[0] > 0]
    if not len(squares):
        return 0.0
    rho = products / squares
    rho = np.clip(rho + (1 + 3 * rho) / n, 0, 1 - 1 / (n + 1))  # less Kendall's bias
    return math.sqrt(np.average((2 * rho / (1 - rho**2)) ** 2, weights=((1 + rho) / (1 - rho)) ** 2))


def enough_lags(memory: float, n: int, periods: float) -> int:
    """The rate that suits tests (Sun, Phillips and Jin, 2008), which is more than suits the variance itself."""
    return max(fewest_lags(periods), min(int(math.sqrt(memory * n)), int(periods) - 1, limits.LAGS))


def fixed_b_df(b: float) -> float:
    """For windows of this share of the rows. With 0.8 / b, t has Kiefer and Vogelsang's (2005) 5% critical value for
    a mean. A trend takes more of the slow noise out of the residuals, and by simulation needs 0.5 / b."""
    return 0.5 / b + 1.1


def persistence_cautions(name: str, remedy: str, n: int, memory: float, lags: int, enough: int) -> Iterator[Caution]:
    if memory < _CHANCE / math.sqrt(n):
        return
    if memory > _MOST_MISSED * (enough + 1):
        yield Caution(
            f"The noise is so persistent, for a series of this length, that {name} intervals are often too narrow. "
            f"{remedy}."
        )
    elif memory > _MOST_MISSED_BY_CHOICE * (lags + 1):
        yield Caution(
            f"The noise is too persistent for {counted(lags, 'lag')}, so the standard errors are too small. "
            f"Use --lags {enough}."
        )


class Windows(NamedTuple):
    """Bartlett's weights count how many windows of lags + 1 rows hold both rows of a pair. So the meat is the sum of
    squares of the windows' sums, and runs of rows merge by adding the windows that straddle their edge."""

    lags: int
    products: Floats
    neighbours: Floats  # each score's sum of squares, above its sum of products with the next row's
    head: Floats  # the first and last `lags` scores
    tail: Floats

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "Windows":
        running = np.cumsum(np.pad(scores, [(0, 0), (1, 0)]), axis=1)
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
        count = scores.shape[1]
        neighbours = np.array([_row_dots(scores, scores), _row_dots(scores[:, :-1], scores[:, 1:])])
        return cls(lags, sums @ sums.T, neighbours, scores[:, :lags].copy(), scores[:, max(count - lags, 0) :].copy())

    def merge(self, other: "Windows") -> "Windows":
        products = self.products + other.products + self.of(np.hstack([self.tail, other.head]), self.lags).products
        head, tail = np.hstack([self.head, other.head]), np.hstack([self.tail, other.tail])
        last = max(tail.shape[1] - self.lags, 0)
        neighbours = self.neighbours + other.neighbours
        neighbours[1] += _row_dots(self.tail[:, -1:], other.head[:, :1])
        return Windows(self.lags, products, neighbours, head[:, : self.lags], tail[:, last:])

    def meat(self) -> Floats:
        """Of a whole series, so with the windows that reach past its ends."""
        padding = self.of(np.zeros((len(self.products), self.lags)), self.lags)
        return padding.merge(self).merge(padding).products / (self.lags + 1)


def _row_dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)
