"""Every group's clustered errors, as in inference/clusters.py, from the sums of each cluster within each group."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.estimators.degrees import packed, pair_indices, pairs
from leastwise.inference.clusters import corrected_sums, leverage_spectra, repaired_covariance
from leastwise.inference.effective import ALL_ROWS, dominant_share
from leastwise.many import degrees
from leastwise.many.batched import Batched
from leastwise.many.estimates import Estimates
from leastwise.many.labels import Labels
from leastwise.many.sandwiches import COPIES, Clusters, Sandwiches
from leastwise.many.separate import runs_of
from leastwise.moments.keyed import KeyedSums, stable_order
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.hashing import combined
from leastwise.support.memory import budget
from leastwise.support.threads import in_shares

_NEARLY_EXACT = 1 - 1e-4  # a cluster with more leverage loses digits to its correction


class _Cells(NamedTuple):
    """A row for each cluster of each group in turn."""

    edges: Integers  # where each group starts, and where the last ends
    leverages: Floats
    scores: Floats
    products: Floats  # QᵀQ as `pairs`, if it is needed

    @classmethod
    def of(cls, sums: KeyedSums, terms: int) -> "_Cells":
        totals = sums.totals()[1]
        groups = np.rint(totals[1] / totals[0]).astype(int)
        cells, edges = totals[2:].T[stable_order(groups)], np.unique_counts(groups).counts.cumsum()
        return cls(np.append(0, edges), cells[:, 0], cells[:, 1 : terms + 1], cells[:, terms + 1 :])

    def groups(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.edges.tolist())]

    def squares(self, values: Floats) -> Floats:
        """Each group's sum of the outer products of these rows."""
        return np.array([values[own].T @ values[own] for own in self.groups()])


@np.errstate(all="ignore")
def clustered(batched: Batched, labels: Labels, rows: Rows, estimates: Estimates) -> Sandwiches | None:
    """None if the errors are refused for having too many ways."""
    spec, terms, count = batched.design.spec, len(batched.design.layout) - 1, len(labels)
    names, kind, is_effective = spec.errors.clusters, spec.errors.kind, spec.df == "effective"
    if len(names) > (limits.CLUSTER_WAYS if kind == "cluster" else 1):
        return None
    ways = [way for size in range(len(names)) for way in combinations(names, size + 1)]
    meat, counts, shares = np.zeros((count, terms, terms)), np.zeros((count, len(names)), int), np.full(count, np.nan)
    fourth = np.zeros((count, degrees.moment_count(terms, spec.errors))) if is_effective else None
    # A large fit judges its clusters' leverage by a sample of rows, so such a group is left with no clusters.
    wanted = np.flatnonzero((estimates.df_resid > 0) & (estimates.n <= ALL_ROWS))
    for some, found in _in_passes(batched, labels, rows, ways, wanted, estimates.n):
        quartics = []
        for number, (way, sums) in enumerate(zip(ways, found, strict=True)):
            cells = _Cells.of(sums, terms)
            scores, crossed = (cells.scores, 0) if kind == "cluster" else _corrected(cells, kind, is_effective)
            meat[some] += (-1) ** (len(way) + 1) * cells.squares(scores)
            if len(way) == 1:
                counts[some, number] = np.diff(cells.edges)
                own = np.array([dominant_share([cells.leverages[group]]) for group in cells.groups()], float)
                shares[some] = np.where(np.isnan(shares[some]), own, shares[some])
                if is_effective:
                    quartics.append((cells.squares(cells.products) + crossed).reshape(len(some), -1))
        if fourth is not None:
            fourth[some] = np.hstack(quartics)
    if kind == "cluster":
        least = counts.min(axis=1)
        factors = least / np.maximum(least - 1, 1) * (estimates.n - 1) / np.maximum(estimates.df_resid, 1)
        meat *= factors[:, None, None]
    unrepaired = None
    if len(names) > 1:
        meat[~((estimates.sigma > 0) & np.isfinite(meat).all(axis=(1, 2)))] = 0
        unrepaired = meat.copy()
        for each in meat:
            repaired_covariance(each)
    return Sandwiches(meat, fourth, Clusters(counts, shares, unrepaired))


def _in_passes(
    batched: Batched, labels: Labels, rows: Rows, ways: list[tuple[str, ...]], groups: Integers, sizes: Integers
) -> Iterator[tuple[Integers, list[KeyedSums]]]:
    """These groups with their sums: all in one pass, or if the budget has no room for that, some at a time."""

    def summed(some: Integers, merge: Callable[..., list[KeyedSums]]) -> list[KeyedSums]:
        is_wanted = np.isin(np.arange(len(labels)), some)
        return rows.fold(partial(_cell_sums, batched, labels, ways, is_wanted), merge, False) or []

    if not len(groups):
        return
    if found := summed(groups, _added_if_room):
        yield groups, found
        return
    width = len(ways) * len(batched.design.layout) ** 2  # at least that of a row's sums
    for _, some in runs_of(np.cumsum(sizes[groups]) * (8 * COPIES * width) // budget()):
        yield groups[some], summed(groups[some], _added)


def _corrected(cells: _Cells, kind: str, is_effective: bool) -> tuple[Floats, Floats | int]:
    """The scores of CR2 or CR3, NaN for a cluster that is all but fitted exactly; and what lies off the diagonal of
    each group's tr Ω², as in `inference.effective.Corrected`."""
    scores, terms = np.empty_like(cells.scores), cells.scores.shape[1]
    (i, j, factors), matrices = pair_indices(terms), np.empty((len(scores), terms, terms))
    matrices[:, i, j] = matrices[:, j, i] = np.nan_to_num(cells.products / factors, posinf=0, neginf=0)

    def correct(start: int, stop: int) -> None:
        some = slice(start, stop)
        spectra = leverage_spectra(matrices[some])
        is_sound = spectra.leverages[:, -1:] < _NEARLY_EXACT
        scores[some] = np.where(is_sound, corrected_sums(spectra, cells.scores[some], kind.upper()), np.nan)
        matrices[some] = spectra.matrices(spectra.leverages / np.sqrt(spectra.left), None, terms)

    in_shares(correct, range(len(scores)), 10 * terms**3)
    if not (kind == "cr2" and is_effective):
        return scores, 0
    crossed = cells.squares(matrices.reshape(len(scores), -1)).reshape(-1, *[terms] * 4)
    crossed = packed(crossed.swapaxes(2, 3)).reshape(len(crossed), terms**2, -1)
    return scores, crossed.mT @ crossed - cells.squares(packed(matrices @ matrices))


@np.errstate(all="ignore")
def _cell_sums(
    batched: Batched, labels: Labels, ways: list[tuple[str, ...]], is_wanted: Mask, block: Block
) -> list[KeyedSums]:
    """For each way, and each cluster within each group: its rows, its group times those, and then as in `_Cells`."""
    groups, spec = labels.groups_of(block.groupings), batched.design.spec
    if not len(own := np.flatnonzero(is_wanted[groups])):
        return [KeyedSums()] * len(ways)
    if len(own) < len(block):
        block, groups = block.take(own), groups[own]
    columns, residuals, leverage = batched.scores(block, groups)
    products = [pairs(columns)] if spec.df == "effective" or spec.errors.kind != "cluster" else []
    values = np.vstack([np.ones(len(block)), groups, leverage, columns * residuals, *products])
    keys = (combined([*(block.groupings[name].keys for name in way), groups]) for way in ways)
    return [KeyedSums.of(each, values) for each in keys]


def _added(a: list[KeyedSums], b: list[KeyedSums]) -> list[KeyedSums]:
    return list(map(add, a, b))


def _added_if_room(a: list[KeyedSums], b: list[KeyedSums]) -> list[KeyedSums]:
    """Empty from the time that they pass the budget."""
    size = sum(values.nbytes for sums in (*a, *b) for _, values in sums.runs)
    return _added(a, b) if COPIES * size <= budget() else []
