"""Minimum-norm estimates for data too wide for moments, in doubles: by LSQR if sparse, else by the SVD."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.width import FOR_ROWS
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import INFERENCE, Ability, Estimate, Section
from leastwise.estimators.estimator import WITHOUT_MOMENTS, Estimator
from leastwise.estimators.problem import Problem
from leastwise.estimators.rounding import Squares
from leastwise.moments.tally import Tally, census_only
from leastwise.support.arrays import Floats, is_sparse

_TOLERANCE = 1e-14
_ITERATION_LIMIT = 7  # LSQR's code for it


@dataclass(frozen=True)
class MinimumNorm(Estimator):
    """Least squares for data too wide for the exact method, with the smallest slopes among those that fit best.

    It holds the rows in memory and works in plain doubles, so it guarantees no digits and gives no standard errors.
    """

    name = "minimum-norm"
    title = "The minimum-norm method"
    refuses = WITHOUT_MOMENTS
    capacity = FOR_ROWS
    rereads = True

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return census_only(rows)

    def estimate(self, problem: Problem) -> Estimate:
        from scipy.sparse import vstack

        design = problem.design
        matrices, responses, weightings = zip(*problem.rows.fold(partial(_held, design), add, False) or (), strict=True)
        X = vstack(matrices, "csr") if is_sparse(matrices[0]) else np.vstack(matrices)
        y, weights = np.concatenate(responses), np.concatenate(weightings)
        (coef,), rank, _ = wide_estimates(X, y, weights, design.intercept, False)
        power = int(np.frexp(np.abs(y).max())[1])
        residuals = y - X @ coef[design.intercept :] - coef[0] * design.intercept
        deviations = y - np.average(y, weights=weights) * design.intercept
        residual, total = (float(weights @ np.ldexp(values, -power) ** 2) for values in (residuals, deviations))
        return Estimate(
            design=design,
            coefficients=coef[None],
            digits=None,
            squares=Squares(residual, total - residual, total, power, design.intercept, residual <= 1e-24 * total),
            n=len(y),
            df_resid=0 if rank is None else len(y) - rank - design.intercept,
            log_weights=float(np.log(weights).sum()),
            sections=(SmallestSlopes(),),
        )


@dataclass(frozen=True)
class SmallestSlopes(Section):
    kind = "minimum-norm"

    def lacks(self, estimate: Estimate) -> Mapping[Ability, str]:
        reason = "the moments, which the minimum-norm method does not form. Use the exact method."
        return dict.fromkeys(("moments", "likelihood", *INFERENCE), reason)

    def notes(self, estimate: Estimate) -> Iterator[str]:
        yield (
            "The minimum-norm method gives no standard errors or likelihood and guarantees no digits. Columns that "
            "depend on each other share their effect, and with sparse columns the rank, and so σ, is unknown."
        )


def _held(design: Design, block: Block) -> list[tuple[Any, Floats, Floats]]:
    """The regressors, the response and the weights."""
    from scipy.sparse import csr_array

    positions = design.positions(block.columns.keys)
    placing = csr_array(
        (positions >= 0, (range(len(positions)), positions.clip(0))), (len(positions), len(design.layout)), float
    )
    if (sparse := design.sparse_matrix(block)) is None:
        matrix = block.columns.values.T @ placing
    else:
        matrix = sparse + csr_array(block.columns.values.T) @ placing
    return [
        (
            matrix[:, 1:-1],
            block.columns[design.layout[-1]],
            np.ones(len(block)) if block.weights is None else block.weights,
        )
    ]


def wide_estimates(
    X: Any, y: Any, weights: Any, intercept: bool, positive: bool
) -> tuple[list[Floats], int | None, Any]:
    """A vector for each target, then the rank and singular values where they are found on the way."""
    from scipy.optimize import nnls

    weights = np.ones(len(y)) if weights is None else weights.astype(float)
    if not weights.any():
        raise LeastwiseError("No rows are left to fit: every weight is zero.")
    X, targets, roots = X.astype(float, copy=False), y.reshape(len(y), -1).astype(float), np.sqrt(weights)
    shares = weights / weights.sum() * intercept
    means, target_means = X.T @ shares, shares @ targets
    targets = (targets - target_means) * roots[:, None]
    rank = singular = None
    if is_sparse(X):
        slopes = [_sparse_slopes(X, means, roots, target) for target in targets.T]
    else:
        centred = X - means
        centred -= shares @ centred  # what rounding left of the means would pass for one more direction
        centred *= roots[:, None]
        if positive:
            slopes = [nnls(centred, target)[0] for target in targets.T]
        else:
            slopes, rank, singular = _dense_slopes(centred, targets)
    return (
        [np.append([mean - means @ b] * intercept, b) for mean, b in zip(target_means, slopes, strict=True)],
        rank,
        singular,
    )


def _dense_slopes(centred: Floats, targets: Floats) -> tuple[list[Floats], int, Floats]:
    """The rank is judged on scaled columns, so that one in small units is not cut."""
    norms = np.linalg.norm(centred, axis=0)
    norms[norms == 0] = 1
    left, sizes, right = np.linalg.svd(centred / norms, full_matrices=False)
    rank = int((sizes > sizes[0] * max(centred.shape) * np.finfo(float).eps).sum())
    # The solutions are the b with right @ (norms · b) = wanted. Largest rows first keeps the QR accurate.
    wanted, order = left[:, :rank].T @ targets / sizes[:rank, None], np.argsort(-norms)
    orthogonal, triangle = np.linalg.qr((right[:rank] * norms).T[order])
    slopes = (orthogonal @ np.linalg.solve(triangle.T, wanted))[np.argsort(order)]
    singular = np.linalg.svd(triangle * sizes[:rank], compute_uv=False) if rank else np.zeros(0)
    return list(slopes.T), rank, np.append(singular, np.zeros(len(sizes) - rank))


def _sparse_slopes(X: Any, means: Floats, roots: Floats, target: Floats) -> Floats:
    """Scaled columns converge whatever their units, but only unscaled ones give the minimum norm. So both are run,
    and the unscaled answer is taken if it fits as well."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    def solve(stretch: Any, limit: int) -> tuple[Floats, float, int, int]:
        operator = LinearOperator(
            X.shape,
            matvec=lambda b: (X @ (b * stretch) - means @ (b * stretch)) * roots,
            rmatvec=lambda r: (X.T @ (r * roots) - means * (r @ roots)) * stretch,
            dtype=float,
        )
        solution, ending, steps = lsqr(operator, target, atol=_TOLERANCE, btol=_TOLERANCE, conlim=0, iter_lim=limit)[:3]
        return solution * stretch, float(np.linalg.norm(operator @ solution - target)), ending, steps

    squares = X.multiply(X).T @ roots**2
    spreads = np.sqrt(np.maximum(squares - means**2 * (roots @ roots), 1e-14 * squares))
    scaled, least, ending, steps = solve(
        np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0), 20 * min(X.shape) + 1000
    )
    if ending == _ITERATION_LIMIT:
        raise LeastwiseError("These sparse columns are too nearly dependent for an iterative solver. Remove some.")
    plain, residual, ending, _ = solve(1.0, 50 * steps + 1000)
    fits_as_well = residual <= least * (1 + 1e-12) + 1e-11 * np.linalg.norm(target)
    return plain if fits_as_well and ending != _ITERATION_LIMIT else scaled
