"""The traces that give effective degrees of freedom (see estimators/degrees.py), from the sandwich's own pass.

For a combination c, a row's part is a = q·c, and a cluster's is γ = Σa². Without a correction for leverage, tr Ω = Σγ
and tr Ω² = Σγ². The pass keeps the coordinates q of every row of a small table, and of a bounded sample of a large
one. A row's chance is in proportion to its leverage, so the few rows that something rests on are all there.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.estimators.degrees import (
    QUARTIC_RANK,
    EffectiveDegrees,
    Traces,
    degrees_from,
    packed,
    pairs,
)
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.resistant.estimate import Resistance
from leastwise.estimators.resistant.scores import ResistantScores
from leastwise.inference.coded import CodedRows
from leastwise.moments.coordinates import ScoredRows
from leastwise.moments.keyed import KeyedSums
from leastwise.support.arrays import Floats, Integers

ALL_ROWS, _ALL_CELLS = 1 << 15, 1 << 21  # up to both, every row is kept
_SAMPLED_ROWS, _SAMPLED_A_COLUMN = 1 << 13, 8
_EXACT_PRODUCTS = 1 << 31  # that HC2 may spend on a wide fit
_CROSSED_WIDTH = 1000  # of the products of CR2's coordinates with the estimates'
_DOMINANT_SHARE, _DOMINANT_RATIO = 0.2, 2.5


class Sample(NamedTuple):
    """The last axis is that of the rows."""

    coordinates: Floats  # over the root of the chance, so that sums of products are unbiased
    chances: Floats
    leverage: Floats
    clusters: Integers  # a row for each way

    @classmethod
    def joined(cls, pieces: Sequence["Sample"]) -> "Sample":
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True)))


class Sampler:
    def __init__(self, estimate: Estimate, clusters: Sequence[str] = ()) -> None:
        n, rank, scores = estimate.n, estimate.rank, estimate.scores()
        size = max(_SAMPLED_ROWS, _SAMPLED_A_COLUMN * rank)
        total = float((scores.bread.matrix**2).sum()) if isinstance(scores, ResistantScores) else rank
        keeps_all = n <= max(size, min(ALL_ROWS, _ALL_CELLS // rank)) or not total
        self.rank, self.clusters, self.rate = rank, clusters, None if keeps_all else size / total

    def __call__(self, block: Block, chunk: ScoredRows | CodedRows, norms: Floats | None = None) -> Sample:
        """`norms` are the squared norms of the rows' coordinates, if they are at hand."""
        norms = chunk.squared_norms(self.rank) if norms is None else norms
        if self.rate is None:
            rows, chances = np.arange(len(norms)), np.ones(len(norms))
        else:
            random = np.random.default_rng([chunk.rows.start, zlib.crc32(block.response[:64].astype("f4").tobytes())])
            rows = np.flatnonzero(random.random(len(norms)) < self.rate * norms)
            chances = np.minimum(self.rate * norms[rows], 1)
        leverage = norms if chunk.own_leverage is None else chunk.own_leverage
        keys = np.array([block.groupings[name].keys[chunk.rows][rows] for name in self.clusters], np.int64)
        keys = keys.reshape(len(self.clusters), len(rows))
        return Sample(chunk.coordinates_of(rows)[: self.rank] / np.sqrt(chances), chances, leverage[rows], keys)


def of_rows(estimate: Estimate, sample: Sample, kind: str) -> EffectiveDegrees:
    """For HC2, tr Ω² = Σa⁴ + Σ H²ᵢⱼ·ã²ᵢ·ã²ⱼ over i ≠ j, with ã² = a²/(1 − h). A row's H²ᵢⱼ add up to h(1 − h).

    Any of that sum which is not worked out, as for absorbed effects, is counted as if ã were the same in both rows.
    """
    q, chances, left = sample.coordinates, sample.chances, 1 - sample.leverage
    if kind != "hc2":
        return _from_sample(estimate, q, [(None, chances)], kind, estimate.df_resid)
    is_costly = estimate.rank > QUARTIC_RANK and q.size * estimate.rank**2 > _EXACT_PRODUCTS
    if is_costly or estimate.section(Resistance):  # whose coordinates do not give the hat matrix
        return _from_sample(estimate, q, [(None, chances / left)], kind, estimate.df_resid)
    norms = (q**2).sum(axis=0) * chances
    unknown = np.maximum(sample.leverage * left - norms * (1 - norms), 0)
    return _of_hc2(estimate, q, chances + (chances * unknown - norms**2) / left**2, chances / left)


def _of_hc2(estimate: Estimate, q: Floats, own: Floats, crossed: Floats) -> EffectiveDegrees:
    """tr Ω² = Σ own·a⁴ + ‖Σ crossed·a²·qqᵀ‖²."""
    if estimate.rank <= QUARTIC_RANK:
        products = pairs(q)
        fourth = (products * crossed) @ products.T
        return EffectiveDegrees((Traces(q @ q.T, (products * own) @ products.T + fourth @ fourth),))
    parts = (estimate.term_directions.T @ q) ** 2
    squares = parts**2 @ own + [(((q * (crossed * each)) @ q.T) ** 2).sum() for each in parts]
    return EffectiveDegrees(of_terms=degrees_from("hc2", parts.sum(axis=1), squares, estimate.df_resid))


def of_clusters(estimate: Estimate, sample: Sample, conventional: int) -> EffectiveDegrees:
    ways = [(keys, sample.chances - 1) for keys in sample.clusters]  # which takes out the sample's own variance
    return _from_sample(estimate, sample.coordinates, ways, "cluster", conventional)


Way = tuple[Integers | None, Floats]  # tr Ω² is Σγ² over any clusters, plus Σa⁴ with these weights


def _from_sample(estimate: Estimate, q: Floats, ways: Sequence[Way], kind: str, conventional: int) -> EffectiveDegrees:
    if estimate.rank > QUARTIC_RANK:
        return _of_terms(estimate, q, ways, kind, conventional)
    products, found = pairs(q), []
    for keys, own in ways:
        sums = products[:, :0] if keys is None else KeyedSums.of(keys, products).totals()[1]
        found.append(Traces(q @ q.T, sums @ sums.T + ((products * own) @ products.T if own.any() else 0)))
    return EffectiveDegrees(tuple(found))


def _of_terms(estimate: Estimate, q: Floats, ways: Sequence[Way], kind: str, conventional: int) -> EffectiveDegrees:
    parts, found = (estimate.term_directions.T @ q) ** 2, []
    for keys, own in ways:
        sums = parts[:, :0] if keys is None else KeyedSums.of(keys, parts).totals()[1]
        found.append(degrees_from(kind, parts.sum(axis=1), (sums**2).sum(axis=1) + parts**2 @ own, conventional))
    return EffectiveDegrees(of_terms=np.min(found, axis=0))


class Spectra(NamedTuple):
    """Of some clusters' QᵀQ. Q has the design's coordinates, then any of absorbed effects."""

    leverages: Floats  # clusters × eigenvalues
    axes: Floats
    left: Floats  # 1 − leverage, or infinity where the cluster is fitted exactly

    def matrices(self, values: Floats, rows: int | None, columns: int) -> Floats:
        """A corner of each cluster's matrix with these eigenvalues."""
        return (self.axes[:, :rows] * values[:, None]) @ self.axes[:, :columns].mT


class Corrected:
    """Sums for CR2 and CR3. With M = QᵀQ, CR2 has Ω = cᵀMc on its diagonal, and −b·b' off it, for b = M(I − M)^−½·c."""

    def __init__(self, estimate: Estimate, kind: str, width: int) -> None:
        rank = estimate.rank
        self.kind, self.rank = kind, rank
        is_quartic = rank <= QUARTIC_RANK and (kind == "cr3" or width * rank <= _CROSSED_WIDTH)
        self.terms = None if is_quartic else estimate.term_directions
        self.trace, self.square, self.crossed, self.fitted_exactly = np.zeros((4, 1))
        self.parts: list[Floats] = []

    def add(self, spectra: Spectra) -> None:
        rank, is_exact = self.rank, np.isinf(spectra.left)
        if is_exact.any():
            self.fitted_exactly = self.fitted_exactly + spectra.matrices(is_exact, rank, rank).sum(axis=0)
        diagonal = self._forms(own := spectra.matrices(np.where(is_exact, 0, spectra.leverages), rank, rank))
        self.trace = self.trace + own.sum(axis=0)
        self.square = self.square + self._squared(diagonal)
        if self.kind == "cr2":
            b = spectra.matrices(spectra.leverages / np.sqrt(spectra.left), None, rank)
            self.square = self.square - self._squared(self._forms(b.mT @ b))
            if self.terms is None:
                self.crossed = self.crossed + b.reshape(len(b), -1).T @ b.reshape(len(b), -1)
            else:
                self.parts.append(b @ self.terms)

    def _forms(self, matrices: Floats) -> Floats:
        return packed(matrices) if self.terms is None else ((matrices @ self.terms) * self.terms).sum(axis=1)

    def _squared(self, forms: Floats) -> Floats:
        return forms.T @ forms if self.terms is None else (forms**2).sum(axis=0)

    def degrees(self, conventional: int) -> EffectiveDegrees:
        rank, square = self.rank, self.square
        fitted_exactly = self.fitted_exactly if self.fitted_exactly.any() else None
        if self.terms is None:
            if self.kind == "cr2":
                width = len(self.crossed) // rank
                crossed = packed(self.crossed.reshape(width, rank, width, rank).swapaxes(1, 2))
                square = square + self._squared(crossed.reshape(width**2, -1))
            return EffectiveDegrees((Traces(self.trace, square),), fitted_exactly=fitted_exactly)
        if self.kind == "cr2":
            square = square + list(_crossed_squares(self.parts, rank))
        of_terms = degrees_from(self.kind, self._forms(self.trace[None])[0], square, conventional)
        return EffectiveDegrees(of_terms=of_terms, fitted_exactly=fitted_exactly)


def _crossed_squares(parts: Iterable[Floats], rank: int) -> Iterator[float]:
    for term in range(rank):
        b = np.vstack([each[:, :, term] for each in parts])
        yield float(((b @ b.T if len(b) < b.shape[1] else b.T @ b) ** 2).sum())


def cluster_leverages(sample: Sample) -> list[Floats]:
    norms = (sample.coordinates**2).sum(axis=0)[None]
    return [KeyedSums.of(keys, norms).totals()[1][0] for keys in sample.clusters]


def dominant_share(each_way: Iterable[Floats]) -> float | None:
    """Of the leverage, if one cluster has much of it, and far more than the next."""
    for leverages in each_way:
        second, first = np.partition(np.append(0, leverages), -2)[-2:]
        if first > max(_DOMINANT_SHARE * leverages.sum(), _DOMINANT_RATIO * second):
            return float(first / leverages.sum())
    return None
