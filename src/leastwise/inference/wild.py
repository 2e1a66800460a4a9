"""The draws of the wild cluster bootstrap (Cameron, Gelbach and Miller, 2008), from each cluster's moments.

With Q the rows' orthonormal coordinates and u the residuals under the null, a cluster's score is S = Qᵀu. Signs v move
the estimate from the null by δ = ΣvS, and leave each cluster the score vS − QᵀQδ. So a draw needs no rows (Roodman,
MacKinnon, Nielsen and Webb, 2019).
"""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen

_CELLS_TOGETHER = 1 << 17
_TIE = 1e-9  # of t, and as a share of it
_LARGEST_T = 1e5  # beyond it, a draw's t may have more rounding than a tie allows
_ROUNDING = 1e-30  # of a draw's variance, as a share of the observed one


@frozen
class ClusterMoments:
    """Q has the design's coordinates, then any of absorbed effects. The clusters are in the order of their keys."""

    products: Floats  # clusters × rank × coordinates: the design's rows of QᵀQ
    scores: Floats  # clusters × coordinates: Qᵀe

    def shares(self, directions: Floats) -> Floats:
        """Clusters × directions: how the information about each unit direction, a column, is spread."""
        return ((self.products[..., : len(directions)] @ directions) * directions).sum(axis=1)

    def p_value(self, directions: Floats, values: Floats, draws: int, seed: int) -> float:
        """For the hypothesis that orthonormal combinations of the coordinates, found to be `values`, are zero."""
        (clusters, rank, width), count = self.products.shape, len(values)
        variances, axes = _spread((directions @ self.scores[:, :rank].T)[None])
        if not variances.min() > 0:
            return math.nan
        # Along these combinations the observed covariance is the identity.
        whitening = (axes[0] / np.sqrt(variances[0])).T
        observed = min(float(np.linalg.norm(whitening @ values)), _LARGEST_T)
        least = max(observed - _TIE * (1 + observed), 0) ** 2

        tested = directions @ self.products
        restricted = self.scores + values @ tested
        own = whitening @ directions @ restricted[:, :rank].T
        leverage = (whitening @ tested).transpose(2, 1, 0).reshape(width, -1)
        factors = [restricted @ leverage] if clusters < 2 * width else [restricted, leverage]
        extreme = total = 0
        for signs in _signs(clusters, draws, seed, max(_CELLS_TOGETHER // (clusters * count), 8)):
            explained = np.linalg.multi_dot([signs, *factors]).reshape(-1, count, clusters)
            extreme += int(np.count_nonzero(_wald(signs @ own.T, signs[:, None] * own - explained) >= least))
            total += len(signs)
        return extreme / total


def is_enumerated(clusters: int, draws: int) -> bool:
    """Whether there are draws enough for every pattern of signs."""
    return clusters < draws.bit_length()


def _signs(clusters: int, draws: int, seed: int, step: int) -> Iterator[Floats]:
    """Draws × clusters, `step` draws at a time. Opposite patterns have the same |t|, so half stand for them all."""
    is_whole, random = is_enumerated(clusters, draws), np.random.PCG64(seed)
    total = 1 << (clusters - 1) if is_whole else draws
    for start in range(0, total, step):
        numbers = np.arange(start, min(start + step, total))[:, None]
        words = numbers if is_whole else random.random_raw((len(numbers), math.ceil(clusters / 64)))
        yield 1.0 - 2.0 * np.unpackbits(words.astype("<u8").view(np.uint8), axis=1, count=clusters, bitorder="little")


def _spread(scores: Floats) -> tuple[Floats, Floats]:
    """The variances and axes of each draw's covariance, from draws × equations × clusters."""
    if scores.shape[1] == 1:
        return np.einsum("dqg,dqg->dq", scores, scores), np.ones((len(scores), 1, 1))
    return np.linalg.eigh(scores @ scores.transpose(0, 2, 1))


def _wald(values: Floats, scores: Floats) -> Floats:
    """Without the small-sample factor, which every draw shares with the data."""
    variances, axes = _spread(scores)
    return (np.einsum("dq,dqa->da", values, axes) ** 2 / np.maximum(variances, _ROUNDING)).sum(axis=1)
