"""HC0 to HC3 errors for every group, in one more pass. As in inference/sandwich.py, only the meat is summed."""

from functools import partial
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.estimators.degrees import QUARTIC_RANK
from leastwise.inference.sandwich import FULL_LEVERAGE
from leastwise.many import degrees
from leastwise.many.estimates import Estimates
from leastwise.many.group_fits import Batched
from leastwise.many.kernel import LEVERAGE_POWERS
from leastwise.many.labels import Labels
from leastwise.moments.keyed import KeyedSums, factorised
from leastwise.support.arrays import Floats, Mask
from leastwise.support.memory import budget, check_budget

_CANCELLED = 1e-6  # a variance this far below its terms has lost too many digits


def solve_robustly(batched: Batched, labels: Labels, rows: Rows) -> tuple[Estimates, Mask, Floats, Floats | None]:
    """The estimates with their robust errors, the groups that are too hard, the meat, and any fourth moments."""
    design, terms = batched.design, len(batched.design.layout) - 1
    holder = f"The robust errors of {len(labels):,} groups"
    check_budget(16 * len(labels) * terms**2, holder, "Use fewer columns, or fit some groups at a time with --where")
    loadings, meat = np.zeros((2, len(labels), terms, terms))
    estimates, is_hard = batched.solve(loadings)
    kind, is_effective = design.spec.errors.kind, design.spec.df == "effective"
    if is_effective and (terms > QUARTIC_RANK or 32 * len(labels) * degrees.moment_count(terms, kind) > budget()):
        return estimates, estimates.n > 0, meat, None
    found = rows.fold(partial(_squares, batched, labels), add, False)
    assert found
    (groups, sums), (i, j) = found.totals(), np.tril_indices(terms)
    meat[groups[:, None], i, j] = meat[groups[:, None], j, i] = sums[: len(i)].T
    has_residuals, loadings = estimates.sigma > 0, loadings[:, :, design.columns]
    meat[~has_residuals] = 0
    with np.errstate(all="ignore"):  # in hard groups, and in those with no degrees of freedom
        if kind == "hc1":
            meat[has_residuals] *= (estimates.n / estimates.df_resid)[has_residuals, None, None]
        variances = np.einsum("gij,gij->jg", meat @ loadings, loadings)
        largest = np.einsum("gi,gij->jg", np.sqrt(meat.diagonal(axis1=1, axis2=2)), np.abs(loadings)) ** 2
        is_sound = (variances >= _CANCELLED * np.maximum(largest, estimates.stderr**2)) | np.isnan(estimates.coef)
        estimates.stderr = np.where(np.isnan(estimates.stderr), np.nan, np.sqrt(variances))
        fourth = None
        if is_effective:
            fourth = np.zeros((len(labels), len(sums) - len(i)))
            fourth[groups] = sums[len(i) :].T
            every = np.arange(len(labels))
            estimates.df_tests = degrees.degrees_of(fourth, every, loadings.swapaxes(0, 1), kind, estimates.df_resid).T
            is_sound &= ~np.isnan(estimates.df_tests) | np.isnan(estimates.coef)
    return estimates, is_hard | (has_residuals & ~is_sound.all(axis=0)), meat, fourth


def _squares(batched: Batched, labels: Labels, block: Block) -> KeyedSums:
    """NaN for a group with a row of leverage 1."""
    groups, weights = labels.groups_of(block.groupings), 1 if block.weights is None else block.weights
    coordinates, residuals, _ = batched.locate(block, groups)
    spec = batched.design.spec
    power = LEVERAGE_POWERS[spec.errors.kind]
    with np.errstate(all="ignore"):
        leverage = weights * np.einsum("ij,ij->i", coordinates, coordinates)
        squares = np.where(leverage > FULL_LEVERAGE, np.nan, (weights * residuals) ** 2 / (1 - leverage) ** power)
        columns = np.ascontiguousarray(coordinates.T)
        products = [columns[i] * squares * columns[: i + 1] for i in range(len(columns))]
        keys, sums = KeyedSums.of(groups, np.vstack(products)).totals()
        if spec.df == "effective":
            weighted, codes = columns * np.sqrt(weights), factorised(groups)[1]
            sums = np.vstack([sums, degrees.fourth_moments(weighted, leverage, spec.errors.kind, codes, len(keys))])
        return KeyedSums(((keys, sums),))
