"""Errors that allow for correlation between neighbours in time (Newey and West, 1987)."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.moments.coordinates import Whitener
from leastwise.support.arrays import Floats
from leastwise.support.wording import counted


def newey_west(estimate: Estimate, rows: Rows, lags: int | None) -> Covariance:
    n, scores = estimate.n, estimate.scores()
    lags = int(4 * (n / 100) ** (2 / 9)) if lags is None else lags
    if lags >= n:
        raise LeastwiseError(f"There are {counted(n, 'row')}, too few for {counted(lags, 'lag')}. Use fewer lags.")
    windows = rows.fold(partial(_block_windows, scores, lags), _Windows.merge, scores.precise)
    assert windows
    padding = _Windows.of(np.zeros((len(windows.products), lags)), lags)
    meat = padding.merge(windows).merge(padding).products / (lags + 1)
    description = f"Newey–West, {counted(lags, 'lag')}"
    return Covariance(kind="hac", description=description, df=estimate.df_resid, matrix=n / estimate.df_resid * meat)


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


def _block_windows(whiten: Whitener, lags: int, block: Block) -> _Windows:
    return reduce(_Windows.merge, (_Windows.of(chunk.coordinates * chunk.residuals, lags) for chunk in whiten(block)))
