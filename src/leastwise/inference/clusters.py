"""Errors that allow for any correlation within a cluster (Liang and Zeger, 1986).

Several ways of clustering combine by inclusion and exclusion (Cameron, Gelbach and Miller, 2011). CR2 and CR3 correct
each cluster's residuals for its leverage (Bell and McCaffrey, 2002).
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, pairwise
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.design.spec import Errors
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.inference import effective
from leastwise.inference.coded import coded_rows
from leastwise.inference.effective import Corrected, Sample, Sampler, Spectra
from leastwise.moments.coordinates import Scores
from leastwise.moments.keyed import KeyedSums, factorised, joint_keys
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers
from leastwise.support.memory import budget, check_budget
from leastwise.support.wording import counted, listed, quoted

_FITTED_EXACTLY = 1e-10  # what a cluster's leverage may leave of 1
_ROUNDING = 1e-12
_FEW_CELLS = 1 << 20
_COPIES = 3  # of a cluster's sums at the peak: two in the runs that wait to be merged, and their total
_KEY_WORDS = 3  # a key, and what it takes to number it
_FEWER = "Use fewer columns or larger clusters"
_UNCORRECTED = "With so many clusters, use --errors cluster"

Found = tuple[list[KeyedSums], list[Sample]]  # the sums for each way


def clustered(estimate: Estimate, rows: Rows, errors: Errors) -> Covariance:
    names, scores = errors.clusters, estimate.scores()
    if errors.kind != "cluster":
        return _corrected(estimate, rows, errors)
    if len(names) > limits.CLUSTER_WAYS:
        raise LeastwiseError(f"Errors can be clustered in at most {limits.CLUSTER_WAYS} ways. Use fewer columns.")
    ways = [way for size in range(len(names)) for way in combinations(names, size + 1)]
    found = rows.fold(partial(_score_sums, scores, ways, Sampler(estimate, names)), _merged, scores.precise)
    assert found
    sums, sample = [each.totals()[1] for each in found[0]], Sample.joined(found[1])
    counts = [each.shape[1] for each in sums[: len(names)]]
    description, least = cluster_description(names, counts), min(counts)
    meat = np.sum([(-1) ** (len(way) + 1) * (each @ each.T) for way, each in zip(ways, sums, strict=True)], axis=0)
    notes = repaired_covariance(meat[: estimate.rank, : estimate.rank]) if names[1:] else ()
    factor = least / (least - 1) * (estimate.n - 1) / estimate.df_clustered
    is_effective = estimate.design.spec.df == "effective"
    return Covariance(
        kind="cluster",
        description=description,
        df=least - 1,
        matrix=factor * meat,
        effective=effective.of_clusters(estimate, sample, least - 1) if is_effective else None,
        dominant_share=effective.dominant_share(effective.cluster_leverages(sample)),
        notes=notes,
    )


def cluster_description(names: Sequence[str], counts: Sequence[int]) -> str:
    if min(counts) < 2:
        raise LeastwiseError(
            f"Every row is in the same cluster of {quoted(names[counts.index(1)])}, and clustered errors need two or "
            "more. Cluster by another column, or use --errors hc1."
        )
    ways = [f"{name} ({count:,} clusters)" for name, count in zip(names, counts, strict=True)]
    return f"clustered by {listed(ways)}"


def _merged(a: Found, b: Found) -> Found:
    _check_room([*a[0], *b[0]], len(a[0]), _FEWER)
    return list(map(add, a[0], b[0])), a[1] + b[1]


def _check_room(held: Sequence[KeyedSums], ways: int, remedy: str) -> None:
    """`held` goes through the ways in turn. The peak is all the runs together with their totals."""
    each_way = [[run for sums in held[way::ways] for run in sums.runs] for way in range(ways)]
    width = max(len(values) for runs in each_way for _, values in runs)
    entries = sum(len(keys) for runs in each_way for keys, _ in runs)
    if _bytes(2 * entries, width) > budget():  # otherwise there is no need to count the clusters
        count = sum(len(factorised(np.concatenate([keys for keys, _ in runs]))[0]) for runs in each_way)
        _check_peak(entries + count, count, width, remedy)


def _check_peak(entries: int, clusters: int, width: int, remedy: str) -> None:
    check_budget(_bytes(entries, width), f"The {counted(width, 'sum')} for each of {clusters:,} clusters", remedy)


def _bytes(entries: int, width: int) -> int:
    return 8 * entries * (width + _KEY_WORDS)


def _score_sums(scores: Scores, ways: Sequence[Sequence[str]], sampler: Sampler, block: Block) -> Found:
    keys, codes = zip(*(factorised(joint_keys(block.groupings, way)) for way in ways), strict=True)
    sums, samples, count = list[Floats](), [], sum(map(len, keys))
    for chunk in coded_rows(scores, block) or scores(block):
        if not sums:
            _check_peak(count, count, chunk.width, _FEWER)
            sums = [np.zeros((chunk.width, len(each))) for each in keys]
        samples.append(sampler(block, chunk))
        for totals, each in zip(sums, codes, strict=True):
            chunk.add_scores(totals, each[chunk.rows])
    return [KeyedSums((run,)) for run in zip(keys, sums, strict=True)], samples


def repaired_covariance(meat: Floats) -> tuple[str, ...]:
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
    keys, totals = _moment_totals(estimate, scores, rows, errors.clusters[0], _UNCORRECTED)
    description = f"{kind}, {cluster_description(errors.clusters, [len(keys)])}"
    is_effective = estimate.design.spec.df == "effective"
    traces = Corrected(estimate, errors.kind, math.isqrt(len(totals))) if is_effective else None
    meat, leverages = np.zeros((rank, rank)), []
    for moments in _in_batches(totals):
        spectra = leverage_spectra(moments[..., :-1])
        sums = corrected_sums(spectra, moments[..., -1], kind)[:, :rank]
        meat += sums.T @ sums
        leverages.append(np.einsum("gii->g", moments[:, :rank, :rank]))
        if traces:
            traces.add(spectra)
    return Covariance(
        kind=errors.kind,
        description=description,
        df=len(keys) - 1,
        matrix=meat,
        effective=traces.degrees(len(keys) - 1) if traces else None,
        dominant_share=effective.dominant_share([np.concatenate(leverages)]),
    )


def cluster_moments(estimate: Estimate, scores: Scores, rows: Rows, name: str, remedy: str) -> Floats:
    """Each cluster's [QᵀQ Qᵀe], in the order of their keys. `remedy` is for when they would take too much memory."""
    return np.concatenate(list(_in_batches(_moment_totals(estimate, scores, rows, name, remedy)[1])))


def _moment_totals(estimate: Estimate, scores: Scores, rows: Rows, name: str, remedy: str) -> tuple[Integers, Floats]:
    _check_cluster_count(estimate, rows, name, remedy)
    found = rows.fold(partial(_cluster_moments, scores, name, remedy), partial(_moments_added, remedy), scores.precise)
    assert found
    return found.totals()


def _check_cluster_count(estimate: Estimate, rows: Rows, name: str, remedy: str) -> None:
    """Where there may be too many clusters, a pass counts them before any moments are formed."""
    width = estimate.rank * (estimate.rank + 1)
    if _bytes(_COPIES * estimate.n, width) > budget():
        found = rows.fold(partial(_cluster_sizes, name), add, False)
        assert found
        count = len(found.totals()[0])
        _check_peak(_COPIES * count, count, width, remedy)


def _cluster_sizes(name: str, block: Block) -> KeyedSums:
    return KeyedSums.of(block.groupings[name].keys, np.ones((1, len(block))))


def _in_batches(totals: Floats) -> Iterator[Floats]:
    """Each cluster's [QᵀQ Qᵀe]. Q has the design's coordinates, then any of absorbed effects."""
    width, step = math.isqrt(len(totals)), max(_FEW_CELLS // len(totals), 1)
    for first in range(0, totals.shape[1], step):
        yield totals[:, first : first + step].T.reshape(-1, width, width + 1)


def leverage_spectra(products: Floats) -> Spectra:
    leverages, axes = np.linalg.eigh(products)
    left = np.where(leverages < 1 - _FITTED_EXACTLY, 1 - leverages, np.inf)  # a generalised inverse
    return Spectra(leverages, axes, left)


def corrected_sums(spectra: Spectra, sums: Floats, kind: str) -> Floats:
    _, axes, left = spectra
    along = np.einsum("gij,gi->gj", axes, sums) / (np.sqrt(left) if kind == "CR2" else left)
    return np.einsum("gij,gj->gi", axes, along)


def _moments_added(remedy: str, a: KeyedSums, b: KeyedSums) -> KeyedSums:
    _check_room([a, b], 1, remedy)
    return a + b


def _cluster_moments(scores: Scores, name: str, remedy: str, block: Block) -> KeyedSums:
    total = KeyedSums()
    for chunk in scores(block):
        width = len(chunk.coordinates) * (len(chunk.coordinates) + 1)
        keys, codes = factorised(block.groupings[name].keys[chunk.rows])
        order, starts = np.argsort(codes), np.append(0, np.cumsum(np.bincount(codes))).tolist()
        values = np.vstack([chunk.coordinates, chunk.residuals]).T[order]
        step = max(_FEW_CELLS // width, 1)
        for first in range(0, len(keys), step):
            products = [values[a:b, :-1].T @ values[a:b] for a, b in pairwise(starts[first : first + step + 1])]
            more = KeyedSums.of(keys[first : first + step], np.reshape(products, (-1, width)).T.copy())
            total = _moments_added(remedy, total, more)
    return total
