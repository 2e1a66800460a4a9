"""Sandwich covariances. Along the orthonormal basis the bread is the identity, so only the meat is summed.

MacKinnon and White (1985) for HC0 to HC3; Liang and Zeger (1986) for clusters; Newey and West (1987) for lags.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.descent.settings import check_whole
from leastwise.model.model import Model, Robust
from leastwise.moments.coordinates import Whitener
from leastwise.support import limits
from leastwise.support.arrays import Array, Floats
from leastwise.support.wording import counted, listed, quoted

KINDS = ("classical", "hc0", "hc1", "hc2", "hc3", "cluster", "hac")
FULL_LEVERAGE = 1 - 1e-11

_CHUNKS_TOGETHER = 16


@dataclass(frozen=True)
class Errors:
    """The standard errors asked for."""

    kind: str
    cluster: str | None
    lags: int | None

    @classmethod
    def of(cls, kind: str | None, cluster: str | None, lags: int | None) -> "Errors":
        kind = ("cluster" if cluster else "classical" if lags is None else "hac") if kind is None else str(kind).lower()
        if kind not in KINDS:
            raise LeastwiseError(f"Errors can be {listed(KINDS)}, not {quoted(kind)}.")
        if (kind == "cluster") != (cluster is not None):
            raise LeastwiseError("--errors cluster and --cluster COLUMN go together (errors= and cluster= in Python).")
        if lags is not None and kind != "hac":
            raise LeastwiseError("Lags are for Newey–West errors. Add --errors hac, or drop --lags.")
        check_whole("number of lags", lags, 0)
        if (lags or 0) > limits.LAGS:
            raise LeastwiseError(f"The limit is {limits.LAGS:,} lags. Use fewer.")
        return cls(kind, cluster, lags)


def robust_errors(model: Model, rows: Rows, errors: Errors) -> Robust:
    whiten, n = Whitener(model, "A robust error"), model.n
    precise, per_df = len(whiten.combine.hard) > 0, 1 / model.df_resid
    if errors.kind == "cluster":
        pieces = rows.fold(partial(_cluster_sums, whiten), _merge_clusters, precise)
        count, sums = _same_rows(model, pieces and sum(piece.rows for piece in pieces)), _compacted(pieces or ()).sums.T
        if (groups := len(sums)) < 2:
            raise LeastwiseError(
                f"Every row is in the same cluster of {quoted(errors.cluster)}, and clustered errors need two or more. "
                "Cluster by another column, or use --errors hc1."
            )
        return Robust(
            "cluster", groups - 1, groups / (groups - 1) * (count - 1) * per_df * sums.T @ sums, errors.cluster
        )
    if errors.kind == "hac":
        lags = int(4 * (n / 100) ** (2 / 9)) if errors.lags is None else int(errors.lags)
        if lags >= n:
            raise LeastwiseError(f"There are {counted(n, 'row')}, too few for {counted(lags, 'lag')}. Use fewer lags.")
        windows = rows.fold(partial(_block_windows, whiten, lags), _Windows.merge, precise)
        _same_rows(model, windows and windows.rows)
        assert windows
        padding = _Windows.of(np.zeros((model.rank, lags)), lags)
        meat = padding.merge(windows).merge(padding).products / (lags + 1)
        return Robust("hac", model.df_resid, n * per_df * meat, lags=lags)
    squares = rows.fold(partial(_squares, whiten, errors.kind), _Squares.merge, precise)
    _same_rows(model, squares and squares.rows)
    assert squares
    return Robust(errors.kind, model.df_resid, squares.products * (n * per_df if errors.kind == "hc1" else 1))


def _same_rows(model: Model, count: object) -> int:
    if count != model.n:
        raise LeastwiseError("The data had different rows when it was read again. Give data that does not change.")
    return model.n


class _Squares(NamedTuple):
    rows: int
    products: Floats

    def merge(self, other: "_Squares") -> "_Squares":
        return _Squares(self.rows + other.rows, self.products + other.products)


def _squares(whiten: Whitener, kind: str, block: Block) -> _Squares:
    products = np.zeros(())
    for chunk in whiten(block):
        residuals = chunk.residuals
        if kind in ("hc2", "hc3"):
            leverage = chunk.leverage
            if leverage.max() > FULL_LEVERAGE:
                raise LeastwiseError(
                    f"The observation on {block.kept_places.take(chunk.rows).name(leverage.argmax())} has leverage 1: "
                    f"the model fits it exactly, so {kind.upper()} is undefined. Use --errors hc1, or remove that row "
                    "or the term that singles it out."
                )
            residuals = residuals / (1 - leverage if kind == "hc3" else np.sqrt(1 - leverage))
        scores = chunk.coordinates * residuals
        products = products + scores @ scores.T
    return _Squares(len(block), products)


class _ClusterSums(NamedTuple):
    rows: int
    names: Array
    sums: Floats  # rank × clusters

    @classmethod
    def of(cls, rows: int, names: Array, scores: Floats) -> "_ClusterSums":
        """Adds up the scores that share a name."""
        if names.dtype.kind == "i" and int(names.max()) - (first := int(names.min())) < len(names):
            offsets = names.astype(np.intp) - first  # small whole numbers need no sorting
            seen = np.bincount(offsets) > 0
            names, codes = np.flatnonzero(seen) + first, offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
        else:
            names, codes = np.unique(names, return_inverse=True)
        sums = np.zeros((len(scores), len(names)))
        for total, row in zip(sums, scores, strict=True):
            np.add.at(total, codes, row)
        return cls(rows, names, sums)


def _cluster_sums(whiten: Whitener, block: Block) -> tuple[_ClusterSums, ...]:
    assert block.clusters is not None
    pieces, chunks = tuple[_ClusterSums, ...](), whiten(block)
    while several := list(islice(chunks, _CHUNKS_TOGETHER)):
        names = block.clusters[several[0].rows.start : several[-1].rows.stop]
        scores, start = np.empty((len(several[0].coordinates), len(names))), several[0].rows.start
        for chunk in several:
            np.multiply(
                chunk.coordinates, chunk.residuals, scores[:, chunk.rows.start - start : chunk.rows.stop - start]
            )
        pieces = _merge_clusters(pieces, (_ClusterSums.of(len(names), names, scores),))
    return pieces


def _merge_clusters(a: tuple[_ClusterSums, ...], b: tuple[_ClusterSums, ...]) -> tuple[_ClusterSums, ...]:
    """Later pieces wait until they outweigh the first, so the work stays linear however many clusters there are."""
    first, *waiting = pieces = a + b
    return (_compacted(pieces),) if sum(len(piece.names) for piece in waiting) > len(first.names) else pieces


def _compacted(pieces: Sequence[_ClusterSums]) -> _ClusterSums:
    rows, names, sums = zip(*pieces, strict=True)
    return _ClusterSums.of(sum(rows), np.concatenate(names), np.hstack(sums))


class _Windows(NamedTuple):
    """Bartlett's weights count how many windows of lags + 1 rows hold both rows of a pair. So the meat is the sum of
    squares of the windows' sums, and runs of rows merge by adding the windows that straddle their edge."""

    lags: int
    rows: int
    products: Floats
    head: Floats  # the first and last `lags` scores
    tail: Floats

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "_Windows":
        running = np.cumsum(np.pad(scores, [(0, 0), (1, 0)]), axis=1)
        sums = running[:, lags + 1 :] - running[:, : -lags - 1]
        count = scores.shape[1]
        return cls(lags, count, sums @ sums.T, scores[:, :lags].copy(), scores[:, max(count - lags, 0) :].copy())

    def merge(self, other: "_Windows") -> "_Windows":
        products = self.products + other.products + self.of(np.hstack([self.tail, other.head]), self.lags).products
        head, tail = np.hstack([self.head, other.head]), np.hstack([self.tail, other.tail])
        last = max(tail.shape[1] - self.lags, 0)
        return _Windows(self.lags, self.rows + other.rows, products, head[:, : self.lags], tail[:, last:])


def _block_windows(whiten: Whitener, lags: int, block: Block) -> _Windows:
    return reduce(_Windows.merge, (_Windows.of(chunk.coordinates * chunk.residuals, lags) for chunk in whiten(block)))
