"""Errors that allow for any correlation within a cluster (Liang and Zeger, 1986)."""

from functools import partial
from itertools import islice
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.moments.coordinates import Whitener
from leastwise.moments.keyed import KeyedSums
from leastwise.support.wording import quoted

_CHUNKS_TOGETHER = 16


def clustered(estimate: Estimate, rows: Rows, clusters: tuple[str, ...]) -> Covariance:
    if len(clusters) > 1:
        raise LeastwiseError("Errors can be clustered by one column. Choose one.")
    (name,), scores = clusters, estimate.scores()
    found = rows.fold(partial(_cluster_sums, scores, name), add, scores.precise)
    assert found
    _, sums = found.totals()
    if (count := sums.shape[1]) < 2:
        raise LeastwiseError(
            f"Every row is in the same cluster of {quoted(name)}, and clustered errors need two or more. "
            "Cluster by another column, or use --errors hc1."
        )
    factor = count / (count - 1) * (estimate.n - 1) / estimate.df_resid
    description = f"clustered by {name} ({count:,} clusters)"
    return Covariance(kind="cluster", description=description, df=count - 1, matrix=factor * sums @ sums.T)


def _cluster_sums(whiten: Whitener, name: str, block: Block) -> KeyedSums:
    total, chunks = KeyedSums(), whiten(block)
    while several := list(islice(chunks, _CHUNKS_TOGETHER)):
        start = several[0].rows.start
        keys = block.groupings[name].keys[start : several[-1].rows.stop]
        scores = np.empty((len(several[0].coordinates), len(keys)))
        for chunk in several:
            np.multiply(
                chunk.coordinates, chunk.residuals, scores[:, chunk.rows.start - start : chunk.rows.stop - start]
            )
        total += KeyedSums.of(keys, scores)
    return total
