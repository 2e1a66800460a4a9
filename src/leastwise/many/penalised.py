"""Every group's penalised estimates. Doubles choose the penalty or the signs, and the kernel then finds the minimum.

A group is called hard wherever a single fit might choose otherwise.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.folds.assignment import DEFAULT_FOLDS, ByRow
from leastwise.estimators.folds.scheme import kept_whole, scheme_of
from leastwise.estimators.penalised.estimators import ElasticNet, Lasso, Penalised, Ridge
from leastwise.estimators.penalised.free import free_positions
from leastwise.estimators.penalised.stacked import chosen_ridges, signs_of
from leastwise.many import kernel
from leastwise.many.batched import Batched
from leastwise.many.estimates import Estimates
from leastwise.many.records import Records
from leastwise.many.separate import as_rows
from leastwise.moments.keyed import group_sums
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.memory import budget
from leastwise.support.threads import in_shares

_WIDEST = 64
_WORK_A_FIT = 4_000_000  # rows × columns²: the kernel sums so many in the time that a whole fit takes
_BYTES_A_PRODUCT = 64  # in the records, and in the copies of the covariances
_ALPHAS = (1e-9, 1e9)  # beyond these, a single fit's own rounding may show
_CELLS_TOGETHER = 1 << 17
_TIE = 1e-15  # for each slope, in the degrees of freedom
_NEAR_TIE = 1e-13


def penalised_batches(
    block: Block, sizes: Integers, designs: Sequence[Design], estimator: Estimator
) -> list[tuple[Batched, Estimates, Mask]]:
    """For each response, with the groups that are too hard; or nothing. `block` has each group's rows in turn."""
    if not (type(estimator) in (Ridge, Lasso, ElasticNet) and isinstance(estimator, Penalised)):
        return []
    width = len(designs[0].layout) + len(designs)
    if not (_can_take(designs[0], estimator) and _is_quicker(len(block), len(sizes), width)):
        return []
    records, groups = Records(), np.arange(len(sizes))
    records.add_rows(block, groups.repeat(sizes), len(sizes), designs[0].spec.formula.predictors)
    records.settle(groups)
    records.cover(designs)
    return [_solved(Batched(design, records), block, sizes, estimator) for design in designs]


def _can_take(design: Design, estimator: Penalised) -> bool:
    spec, alpha = replace(design.spec, by=()), estimator.alpha
    if estimator.validates(spec):
        is_by_row = (scheme := scheme_of(spec)) == "plain" and not kept_whole(spec, scheme)
        if not is_by_row or isinstance(spec.folds, str) or (spec.folds or 0) > limits.FOLDS:
            return False
        if estimator.l1_ratio or estimator.free:
            return False
    is_usual = alpha is None or _ALPHAS[0] <= alpha <= _ALPHAS[1]
    return is_usual and design.intercept and len(design.names) > 1 and kernel.can_take(spec)


def _is_quicker(rows: int, groups: int, width: int) -> bool:
    has_room = _BYTES_A_PRODUCT * groups * width**2 <= budget()
    return has_room and width <= _WIDEST and rows * width**2 <= _WORK_A_FIT * groups


@np.errstate(all="ignore")  # in groups that are hard or have no rows
def _solved(plain: Batched, block: Block, sizes: Integers, estimator: Penalised) -> tuple[Batched, Estimates, Mask]:
    design, l1_ratio = plain.design, float(estimator.l1_ratio)
    covariances = plain.records.covariances(design.layout)[:, 1:, 1:]
    has_slope = covariances.diagonal(axis1=1, axis2=2)[:, :-1] > 0
    if plain.baselines is not None:
        has_slope &= ~plain.baselines[:, 1:-1]
    is_free = np.isin(np.arange(1, len(design.names)), free_positions(design, estimator.free))
    is_hard = sizes <= has_slope.sum(axis=1) + 1
    if is_free.any():  # a free column that a group lacks is refused
        is_hard |= ~has_slope[:, is_free].all(axis=1)
    alphas, signs, cv_rmse = np.full(len(sizes), float(estimator.alpha or 0)), np.ones(has_slope.shape), None
    if estimator.validates(design.spec):
        alphas, cv_rmse = _validated(plain, block, sizes, has_slope, estimator)
        is_hard |= np.isnan(cv_rmse)
    if l1_ratio:
        signs, is_sure = signs_of(covariances, has_slope, is_free, alphas[0], l1_ratio)
        is_hard |= ~is_sure
    roles = np.pad(np.where(is_free, 0, np.where(signs, signs, np.nan)), [(0, 0), (1, 1)])
    batched = replace(plain, penalties=kernel.Penalties(alphas, l1_ratio, roles))
    estimates, is_imprecise = batched.solve()
    slopes, traces = estimates.coef[1:].T, estimates.stderr[1:].sum(axis=0)
    slopes[has_slope & np.isnan(roles[:, 1:-1])] = 0
    is_hard |= is_imprecise | (np.isnan(slopes) == has_slope).any(axis=1)
    if l1_ratio:
        is_hard |= (has_slope & ~is_free & (np.sign(slopes) != signs)).any(axis=1)

    # A single fit rounds the trace, and its nudge off singularity sends an exact half up.
    width, excess = has_slope.shape[1], np.abs(traces % 1 - 0.5)
    doubt = _NEAR_TIE * width**2 * (1 + 1 / (alphas * (1 - l1_ratio) if l1_ratio < 1 else 1))
    is_hard |= ~((excess > doubt) | ((excess < _TIE) & (has_slope.sum(axis=1) == 1)))
    df_resid = np.maximum(sizes - 1 - np.floor(np.nan_to_num(traces) + 0.5 + _TIE).astype(int), 0)
    figures = replace(
        Estimates.undefined(len(design.names), len(sizes)),
        n=estimates.n,
        df_resid=df_resid,
        sigma=estimates.sigma / np.sqrt(df_resid),
        r2=estimates.r2,
        coef=estimates.coef,
        df_tests=np.tile(df_resid.astype(float), (len(design.names), 1)),
        cv_rmse=None if cv_rmse is None or is_hard.all() else np.where(is_hard, np.nan, cv_rmse),
    )
    return batched, figures, is_hard


def _validated(
    plain: Batched, block: Block, sizes: Integers, has_slope: Mask, estimator: Penalised
) -> tuple[Floats, Floats]:
    """Each group's ridge, and its held-out error: NaN where the choice is in doubt."""
    design, edges, records = plain.design, np.append(0, np.cumsum(sizes)), plain.records
    count, width = int(design.spec.folds or DEFAULT_FOLDS), len(design.layout)
    folds = ByRow(as_rows([], design), count, design.spec.seed or 0).assign("", range(sizes.max()), {})
    values, tails, weights = kernel.kernel_rows(block, design.layout)
    means = records.array["shifts"][:, records.positions(design.layout)].T
    found = np.full((2, len(sizes)), np.nan)

    @np.errstate(all="ignore")
    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step := _CELLS_TOGETHER // (count * width * 16) + 1):
            some = slice(first, min(first + step, stop))
            rows, own = slice(edges[some.start], edges[some.stop]), sizes[some]
            groups = np.arange(len(own)).repeat(own)
            cells = groups * count + folds[np.arange(rows.start, rows.stop) - edges[some][groups]]
            columns = values[:, rows] - means[0, :, some].repeat(own, axis=1)
            if tails is not None:
                columns += tails[:, rows] - means[1, :, some].repeat(own, axis=1)
            weighted = columns if weights is None else columns * weights[rows]
            sums = np.empty((len(own) * count, width, width))
            for i, j in zip(*np.tril_indices(width), strict=True):
                sums[:, i, j] = sums[:, j, i] = group_sums(cells, weighted[i] * columns[j], len(sums))
            moments = sums.reshape(len(own), count, width, width)
            found[:, some] = chosen_ridges(moments, has_slope[some], estimator.alpha, estimator.rule)

    in_shares(fill, range(len(sizes)), 100 * count * width**2)
    return found[0], found[1]
