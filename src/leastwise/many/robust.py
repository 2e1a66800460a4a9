"""HC or clustered errors for every group, in one more pass. As in inference/sandwich.py, only the meat is summed."""

from functools import partial
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.estimators.degrees import QUARTIC_RANK
from leastwise.estimators.estimate import FULL_LEVERAGE
from leastwise.many import degrees
from leastwise.many.batched import Batched
from leastwise.many.clustered import clustered
from leastwise.many.estimates import Estimates
from leastwise.many.kernel import LEVERAGE_POWERS
from leastwise.many.labels import Labels
from leastwise.many.sandwiches import CANCELLED, COPIES, Sandwiches
from leastwise.moments.keyed import KeyedSums, factorised
from leastwise.support.arrays import Mask
from leastwise.support.memory import budget, check_budget


def solve_robustly(batched: Batched, labels: Labels, rows: Rows) -> tuple[Estimates, Mask, Sandwiches | None]:
    """The estimates with their robust errors, the groups that are too hard, and what is kept of the others' errors."""
    design, terms, count = batched.design, len(batched.design.layout) - 1, len(labels)
    holder, errors = f"The robust errors of {count:,} groups", design.spec.errors
    check_budget(16 * count * terms**2, holder, "Use fewer columns, or fit some groups at a time with --where")
    loadings = np.zeros((count, terms, terms))
    estimates, is_hard = batched.solve(loadings)
    is_too_wide = (design.spec.df == "effective" or errors.kind in ("cr2", "cr3")) and (
        terms > QUARTIC_RANK or 8 * COPIES * count * degrees.moment_count(terms, errors) > budget()
    )
    if is_too_wide or not (found := (clustered if errors.clusters else _by_row)(batched, labels, rows, estimates)):
        return estimates, estimates.n > 0, None
    has_residuals, loadings, meat = estimates.sigma > 0, loadings[:, :, design.columns], found.meat
    conventional = found.conventional_degrees(estimates.df_resid)
    if errors.clusters:
        is_hard |= (estimates.df_resid > 0) & ((conventional < 1) | np.isnan(meat).any(axis=(1, 2)))
    meat[~has_residuals] = 0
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
    return estimates, is_hard, found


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
    columns, residuals, leverage = batched.scores(block, groups)
    squares = np.where(leverage > FULL_LEVERAGE, np.nan, residuals**2 / (1 - leverage) ** LEVERAGE_POWERS[kind])
    products = [columns[i] * squares * columns[: i + 1] for i in range(len(columns))]
    keys, sums = KeyedSums.of(groups, np.vstack(products)).totals()
    if batched.design.spec.df == "effective":
        sums = np.vstack([sums, degrees.fourth_moments(columns, leverage, kind, factorised(groups)[1], len(keys))])
    return KeyedSums(((keys, sums),))
