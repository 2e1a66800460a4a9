"""Errors that allow for any correlation within a cluster (Liang and Zeger, 1986).

Several ways of clustering combine by inclusion and exclusion (Cameron, Gelbach and Miller, 2011). CR2 and CR3 correct
each cluster's residuals for its leverage (Bell and McCaffrey, 2002).
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, islice, pairwise
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.design.spec import Errors
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.moments.coordinates import Scores
from leastwise.moments.keyed import KeyedSums, factorised
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers
from leastwise.support.hashing import combined
from leastwise.support.wording import counted, listed, quoted

_CHUNKS_TOGETHER = 16
_FITTED_EXACTLY = 1e-10  # what a cluster's leverage may leave of 1
_ROUNDING = 1e-12
_FEW_CELLS = 1 << 22


def clustered(estimate: Estimate, rows: Rows, errors: Errors) -> Covariance:
    names, scores = errors.clusters, estimate.scores()
    if errors.kind != "cluster":
        return _corrected(estimate, rows, errors)
    if len(names) > limits.CLUSTER_WAYS:
        raise LeastwiseError(f"Errors can be clustered in at most {limits.CLUSTER_WAYS} ways. Use fewer columns.")
    ways = [way for size in range(len(names)) for way in combinations(names, size + 1)]
    found = rows.fold(partial(_score_sums, scores, ways), _added, scores.precise)
    assert found
    sums = [each.totals()[1] for each in found]
    counts = [each.shape[1] for each in sums[: len(names)]]
    description, least = _description(names, counts), min(counts)
    meat = np.sum([(-1) ** (len(way) + 1) * (each @ each.T) for way, each in zip(ways, sums, strict=True)], axis=0)
    notes = _repaired(meat[: estimate.rank, : estimate.rank]) if names[1:] else ()
    factor = least / (least - 1) * (estimate.n - 1) / estimate.df_clustered
    return Covariance(kind="cluster", description=description, df=least - 1, matrix=factor * meat, notes=notes)


def _description(names: Sequence[str], counts: Sequence[int]) -> str:
    if min(counts) < 2:
        raise LeastwiseError(
            f"Every row is in the same cluster of {quoted(names[counts.index(1)])}, and clustered errors need two or "
            "more. Cluster by another column, or use --errors hc1."
        )
    ways = [f"{name} ({count:,} clusters)" for name, count in zip(names, counts, strict=True)]
    return f"clustered by {listed(ways)}"


def _added(a: list[KeyedSums], b: list[KeyedSums]) -> list[KeyedSums]:
    return list(map(add, a, b))


def _score_sums(whiten: Scores, ways: Sequence[Sequence[str]], block: Block) -> list[KeyedSums]:
    totals, chunks = [KeyedSums()] * len(ways), whiten(block)
    while several := list(islice(chunks, _CHUNKS_TOGETHER)):
        start, stop = several[0].rows.start, several[-1].rows.stop
        scores = np.empty((len(several[0].coordinates), stop - start))
        for chunk in several:
            np.multiply(
                chunk.coordinates, chunk.residuals, scores[:, chunk.rows.start - start : chunk.rows.stop - start]
            )
        keys = (combined([block.groupings[name].keys[start:stop] for name in way]) for way in ways)
        totals = _added(totals, [KeyedSums.of(each, scores) for each in keys])
    return totals


def _repaired(meat: Floats) -> tuple[str, ...]:
    """Sets negative eigenvalues to zero, in place. Along the orthonormal basis, the columns' units play no part."""
    variances, axes = np.linalg.eigh(meat)
    if variances[0] >= -_ROUNDING * variances[-1]:
        return ()
    meat[:] = axes * np.maximum(variances, 0) @ axes.T
    return (
        "Clustering in several ways gave some combination of the coefficients a negative variance, which was raised "
        "to zero. That happens with few clusters; errors clustered in one way are safer then.",
    )


def _corrected(estimate: Estimate, rows: Rows, errors: Errors) -> Covariance:
    """With Q a cluster's coordinates, Qᵀ·f(I − QQᵀ)·e = f(I − QᵀQ)·Qᵀe, so each cluster's moments are enough."""
    kind, scores, rank = errors.kind.upper(), estimate.scores(), estimate.rank
    if errors.clusters[1:]:
        raise LeastwiseError(f"{kind} is for one way of clustering. Choose one column, or use --errors cluster.")
    merge = partial(_added_within_limit, kind, rank)
    found = rows.fold(partial(_cluster_moments, scores, errors.clusters[0], merge), merge, scores.precise)
    assert found
    moments = found.totals()[1].T.reshape(-1, rank, rank + 1)
    description = f"{kind}, {_description(errors.clusters, [len(moments)])}"
    leverages, axes = np.linalg.eigh(moments[..., :-1])
    left = np.where(leverages < 1 - _FITTED_EXACTLY, 1 - leverages, np.inf)  # a generalised inverse
    along = np.einsum("gij,gi->gj", axes, moments[..., -1]) / (np.sqrt(left) if kind == "CR2" else left)
    sums = np.einsum("gij,gj->ig", axes, along)
    return Covariance(kind=errors.kind, description=description, df=len(moments) - 1, matrix=sums @ sums.T)


def _added_within_limit(kind: str, rank: int, a: KeyedSums, b: KeyedSums) -> KeyedSums:
    both = a + b
    if sum(len(keys) for keys, _ in both.runs) * rank**2 <= limits.CLUSTER_MOMENTS:
        return both
    both = KeyedSums((both.totals(),))
    if (count := len(both.runs[0][0])) * rank**2 > limits.CLUSTER_MOMENTS:
        raise LeastwiseError(
            f"{kind} is for few clusters, and there are {count:,} or more, with {counted(rank, 'column')}; the "
            f"limit is {limits.CLUSTER_MOMENTS:,} for clusters × columns². Use --errors cluster."
        )
    return both


def _cluster_moments(
    whiten: Scores, name: str, merge: Callable[[KeyedSums, KeyedSums], KeyedSums], block: Block
) -> KeyedSums:
    total = KeyedSums()
    for chunk in whiten(block):
        keys, codes = factorised(block.groupings[name].keys[chunk.rows])
        order, ends = np.argsort(codes), np.cumsum(np.bincount(codes))
        values = np.vstack([chunk.coordinates, chunk.residuals]).T[order]
        step = max(_FEW_CELLS // values.shape[1] ** 2, 1)
        for first in range(0, len(keys), step):
            starts: Integers = np.append(0, ends)[first : first + step + 1]
            products = [values[a:b, :-1].T @ values[a:b] for a, b in pairwise(starts.tolist())]
            total = merge(
                total, KeyedSums(((keys[first : first + step], np.reshape(products, (len(products), -1)).T),))
            )
    return total
