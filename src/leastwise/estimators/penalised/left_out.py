"""Each row's error when it is left out of a penalised fit.

The leverage on the columns that were kept gives it exactly for a ridge, and for a lasso as long as the same columns
are kept (Rahnama Rad and Maleki, 2020).
"""

from collections.abc import Sequence

import numpy as np

from leastwise.design.block import Block
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.held_out import own_pull, root_weights, scaled_residuals
from leastwise.estimators.penalised.estimate import Penalty
from leastwise.estimators.penalised.free import Partialled
from leastwise.estimators.penalised.paths import path_of
from leastwise.estimators.penalised.quadratic import Convention, Curvature, Frame
from leastwise.estimators.penalised.samples import InMemory
from leastwise.estimators.penalised.validation import Folds
from leastwise.estimators.problem import Problem
from leastwise.support.arrays import Floats, Integers

_CROWDED = 0.5  # slopes kept for each row; with more, leaving a row out changes which are kept
_FOLDS = 10


def left_out_errors(penalty: Penalty, estimate: Estimate, problem: Problem, free: tuple[int, ...]) -> Floats:
    design, blocks, whole = estimate.design, problem.sample(), Folds(problem).whole
    has_constant = design.intercept or bool((~np.isnan(estimate.coef) & (penalty.deviations == 0)).any())
    convention, is_whole = Convention(has_constant, free=free), sum(map(len, blocks)) == whole.rows
    if penalty.l1_ratio and is_whole and penalty.nonzero(estimate) > _CROWDED * whole.rows > 1:
        return _by_refitting(penalty, InMemory.of(design, blocks), convention) * root_weights(blocks)
    quadratic = whole.quadratic(convention)
    frame, ridge = quadratic.frame, penalty.alpha * (1 - penalty.l1_ratio)
    is_kept = np.nan_to_num(estimate.coef[frame.columns - (not design.intercept)]) != 0
    active = np.flatnonzero(is_kept | frame.is_free)
    roots = np.ldexp(root_weights(blocks), -whole.weight[1]) / np.sqrt(whole.weight[0])
    rows = _standardised(estimate, blocks, frame, active) * roots
    free_leverage = has_constant * roots**2
    if frame.is_free.any():
        parts, free_rows = Partialled(quadratic), rows[frame.is_free[active]]
        free_leverage += np.square(parts.inverse_root.T @ free_rows).sum(axis=0)
        rows, quadratic, active = rows[~frame.is_free[active]], parts.left, np.flatnonzero(is_kept[~frame.is_free])
        rows -= parts.shares[:, active].T @ free_rows
    if is_whole and ridge and len(active) > whole.rows:  # by Woodbury's identity
        leverage = 1 - ridge * Curvature(rows.T @ rows, ridge).inverse.diagonal()
    else:
        leverage = np.einsum("ij,ij->j", Curvature(quadratic.block(active, active), ridge).inverse @ rows, rows)
    return scaled_residuals(estimate, blocks) * (1 + own_pull(leverage + free_leverage))


def _standardised(estimate: Estimate, blocks: Sequence[Block], frame: Frame, active: Integers) -> Floats:
    columns = frame.columns[active]
    values = np.hstack([chunk.parts[0][columns] for block in blocks for chunk in estimate.design.chunks(block)])
    centred = np.ldexp(values, -frame.powers[columns, None]) - frame.centre[0, columns, None]
    return centred / frame.divisors[active, None]


def _by_refitting(penalty: Penalty, rows: InMemory, convention: Convention) -> Floats:
    folds, errors = np.arange(rows.rows) % _FOLDS, np.empty(rows.rows)
    alphas = penalty.path.alphas[: penalty.chosen + 1]
    for fold in np.unique(folds):
        is_out = folds == fold
        quadratic = rows.take(~is_out).quadratic(convention)
        residual = quadratic.frame.residuals(path_of(quadratic, alphas, penalty.l1_ratio)[-1:])[0]
        errors[is_out] = residual @ rows.take(is_out).less(quadratic.frame.centre)
    return np.ldexp(errors, rows.powers[-1])
