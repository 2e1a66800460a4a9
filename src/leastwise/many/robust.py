"""HC or clustered errors for every group, in one more pass. As in inference/sandwich.py, only the meat is summed."""

from functools import partial
from itertools import combinations, pairwise
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.estimators.degrees import QUARTIC_RANK, pairs
from leastwise.inference.clusters import _repaired
from leastwise.inference.effective import _ALL_ROWS, dominant_share
from leastwise.inference.sandwich import FULL_LEVERAGE
from leastwise.many import degrees
from leastwise.many.batched import Batched
from leastwise.many.estimates import Estimates
from leastwise.many.kernel import LEVERAGE_POWERS
from leastwise.many.labels import Labels
from leastwise.many.sandwiches import CANCELLED, Clusters, Sandwiches
from leastwise.moments.keyed import KeyedSums, factorised, stable_order
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.hashing import combined
from leastwise.support.memory import budget, check_budget

_COPIES = 4  # of what is summed, at the peak


def solve_robustly(batched: Batched, labels: Labels, rows: Rows) -> tuple[Estimates, Mask, Sandwiches | None]:
    """The estimates with their robust errors, the groups that are too hard, and what is kept of the others' errors."""
    design, terms, count = batched.design, len(batched.design.layout) - 1, len(labels)
    holder, errors = f"The robust errors of {count:,} groups", design.spec.errors
    check_budget(16 * count * terms**2, holder, "Use fewer columns, or fit some groups at a time with --where")
    loadings = np.zeros((count, terms, terms))
    estimates, is_hard = batched.solve(loadings)
    is_too_wide = design.spec.df == "effective" and (
        terms > QUARTIC_RANK or 8 * _COPIES * count * degrees.moment_count(terms, errors) > budget()
    )
    if is_too_wide or not (found := (_clustered if errors.clusters else _by_row)(batched, labels, rows, estimates)):
        return estimates, estimates.n > 0, None
    has_residuals, loadings, meat = estimates.sigma > 0, loadings[:, :, design.columns], found.meat
    meat[~has_residuals] = 0
    conventional = found.conventional_degrees(estimates.df_resid)
    with np.errstate(all="ignore"):  # in hard groups, and in those with no degrees of freedom
        variances = np.einsum("gij,gij->jg", meat @ loadings, loadings)
        largest = np.einsum("gi,gij->jg", np.sqrt(meat.diagonal(axis1=1, axis2=2)), np.abs(loadings)) ** 2
        is_sound = variances >= CANCELLED * np.maximum(largest, estimates.stderr**2)
        estimates.stderr = np.where(np.isnan(estimates.stderr), np.nan, np.sqrt(variances))
        estimates.df_tests = conventional[None].astype(float)
        if found.fourth_moments is not None:
            every, along = np.arange(count), loadings.swapaxes(0, 1)
            estimates.df_tests = degrees.degrees_of(found.fourth_moments, every, along, errors.kind, conventional).T
            is_sound &= ~np.isnan(estimates.df_tests)
    is_hard |= has_residuals & ~(is_sound | np.isnan(estimates.coef)).all(axis=0)
    if errors.clusters:  # one cluster is refused, and a large fit judges its clusters' leverage by a sample of rows
        is_hard |= (estimates.df_resid > 0) & ((conventional < 1) | (estimates.n > _ALL_ROWS))
    return estimates, is_hard, found


def _scores(batched: Batched, groups: Integers, block: Block) -> tuple[Floats, Floats, Floats]:
    """The weighted coordinates, a row for each term; the weighted residuals; and the leverages."""
    coordinates, residuals, _ = batched.locate(block, groups)
    roots = 1 if block.weights is None else np.sqrt(block.weights)
    columns = np.multiply(coordinates.T, roots, order="C")
    return columns, residuals * roots, np.einsum("ij,ij->j", columns, columns)


def _by_row(batched: Batched, labels: Labels, rows: Rows, estimates: Estimates) -> Sandwiches:
    found, spec = rows.fold(partial(_row_sums, batched, labels), add, False), batched.design.spec
    assert found
    terms, (groups, sums) = len(batched.design.layout) - 1, found.totals()
    meat, fourth, (i, j) = np.zeros((len(labels), terms, terms)), None, np.tril_indices(terms)
    meat[groups[:, None], i, j] = meat[groups[:, None], j, i] = sums[: len(i)].T
    if spec.errors.kind == "hc1":
        meat *= (estimates.n / np.maximum(estimates.df_resid, 1))[:, None, None]
    if spec.df == "effective":
        fourth = np.zeros((len(labels), len(sums) - len(i)))
        fourth[groups] = sums[len(i) :].T
    return Sandwiches(meat, fourth, None)


@np.errstate(all="ignore")
def _row_sums(batched: Batched, labels: Labels, block: Block) -> KeyedSums:
    """NaN for a group with a row of leverage 1."""
    groups, kind = labels.groups_of(block.groupings), batched.design.spec.errors.kind
    columns, residuals, leverage = _scores(batched, groups, block)
    squares = np.where(leverage > FULL_LEVERAGE, np.nan, residuals**2 / (1 - leverage) ** LEVERAGE_POWERS[kind])
    products = [columns[i] * squares * columns[: i + 1] for i in range(len(columns))]
    keys, sums = KeyedSums.of(groups, np.vstack(products)).totals()
    if batched.design.spec.df == "effective":
        sums = np.vstack([sums, degrees.fourth_moments(columns, leverage, kind, factorised(groups)[1], len(keys))])
    return KeyedSums(((keys, sums),))


@np.errstate(all="ignore")
def _clustered(batched: Batched, labels: Labels, rows: Rows, estimates: Estimates) -> Sandwiches | None:
    """As `inference.clusters.clustered`, for each group. None if there are too many clusters to hold their sums."""
    spec, terms, count = batched.design.spec, len(batched.design.layout) - 1, len(labels)
    names = spec.errors.clusters
    if len(names) > limits.CLUSTER_WAYS:
        return None
    ways = [way for size in range(len(names)) for way in combinations(names, size + 1)]
    if not (found := rows.fold(partial(_cell_sums, batched, labels, ways), _while_they_fit, False)):
        return None
    meat, counts, shares = np.zeros((count, terms, terms)), np.zeros((count, len(names)), int), np.full(count, np.nan)
    fourth = np.zeros((count, degrees.moment_count(terms, spec.errors))) if spec.df == "effective" else None
    for number, (way, sums) in enumerate(zip(ways, found, strict=True)):
        cells, edges = _by_group(sums, count)
        if len(way) == 1:
            counts[:, number] = np.diff(edges)
        for group, (start, stop) in enumerate(pairwise(edges.tolist())):
            own = cells[start:stop]
            scores, products = own[:, 1 : terms + 1], own[:, terms + 1 :]
            meat[group] += (-1) ** (len(way) + 1) * (scores.T @ scores)
            if len(way) == 1 and len(own):
                if fourth is not None:
                    fourth[group].reshape(len(names), -1)[number] = (products.T @ products).ravel()
                if np.isnan(shares[group]):
                    shares[group] = dominant_share([own[:, 0]]) or np.nan
    least = counts.min(axis=1)
    meat *= (least / np.maximum(least - 1, 1) * (estimates.n - 1) / np.maximum(estimates.df_resid, 1))[:, None, None]
    unrepaired = None
    if names[1:]:
        meat[~((estimates.sigma > 0) & np.isfinite(meat).all(axis=(1, 2)))] = 0
        unrepaired = meat.copy()
        for each in meat:
            _repaired(each)
    return Sandwiches(meat, fourth, Clusters(counts, shares, unrepaired))


@np.errstate(all="ignore")
def _cell_sums(batched: Batched, labels: Labels, ways: list[tuple[str, ...]], block: Block) -> list[KeyedSums]:
    """For each way, and each cluster within each group: its rows, its group times those, its leverage, its scores,
    and for effective degrees of freedom the pairs of its coordinates."""
    groups = labels.groups_of(block.groupings)
    columns, residuals, leverage = _scores(batched, groups, block)
    products = [pairs(columns)] if batched.design.spec.df == "effective" else []
    values = np.vstack([np.ones(len(block)), groups, leverage, columns * residuals, *products])
    keys = (combined([*(block.groupings[name].keys for name in way), groups]) for way in ways)
    return [KeyedSums.of(each, values) for each in keys]


def _while_they_fit(a: list[KeyedSums], b: list[KeyedSums]) -> list[KeyedSums]:
    """Empty from the time that they pass the budget."""
    size = sum(values.nbytes for sums in (*a, *b) for _, values in sums.runs)
    return list(map(add, a, b)) if _COPIES * size <= budget() else []


def _by_group(sums: KeyedSums, count: int) -> tuple[Floats, Integers]:
    """A row for each cluster of each group in turn, from its leverage on; and where each group starts."""
    totals = sums.totals()[1]
    groups = np.rint(totals[1] / totals[0]).astype(int)
    return totals[2:].T[stable_order(groups)], np.append(0, np.cumsum(np.bincount(groups, minlength=count)))
