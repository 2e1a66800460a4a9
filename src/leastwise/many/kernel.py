"""What the batched kernel is given, and what it returns."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic.kernel import kernel_name
from leastwise.design.block import Block, Key
from leastwise.design.design import Design
from leastwise.design.functions.gaps import coverable
from leastwise.design.spec import Spec
from leastwise.estimators.estimator import Estimator
from leastwise.estimators.least_squares import LeastSquares
from leastwise.inference.events.staggered import is_staggered
from leastwise.many.estimates import Estimates
from leastwise.moments.basis import alias_tolerance
from leastwise.moments.kernel import TAIL_ERROR
from leastwise.pipeline import transforms_for
from leastwise.support.arrays import Floats, Mask

SCALARS = 6  # rows of the output before the estimates
LEVERAGE_POWERS = {"hc0": 0, "hc1": 0, "hc2": 1, "hc3": 2}  # a squared residual is divided by (1 − leverage) to this

_SAMPLE = 64


class Precision(NamedTuple):
    """Of a column's values."""

    rounding: float = 0.0
    has_tail: bool = False
    usual: float = math.inf  # the weighted size of a small one, other than zero

    def merge(self, other: "Precision") -> "Precision":
        return Precision(
            max(self.rounding, other.rounding), self.has_tail | other.has_tail, min(self.usual, other.usual)
        )


class Penalties(NamedTuple):
    """As in _penalty.h."""

    alphas: Floats  # each group's
    l1_ratio: float
    signs: Floats  # groups × layout: of each penalised slope; 0 for a free one, and NaN for one that is left out


@cache
def _is_built() -> bool:
    try:
        from leastwise.many import _batched
    except ImportError:
        return False
    return _batched.is_usable()


def is_available() -> bool:
    return _is_built() and kernel_name() != "numpy"


def can_take(spec: Spec) -> bool:
    """Whether the groups' moments hold the whole problem."""
    if coverable([factor.expression for factor in spec.formula.factors_and_offsets]):
        return False  # the kernel's ranges and means of the inputs allow no gaps
    return is_available() and not (spec.smearing or spec.bootstrap or transforms_for(spec) or is_staggered(spec))


def can_solve(spec: Spec, estimator: Estimator, other_errors: tuple[str, ...] = ()) -> bool:
    """By least squares, with classical or HC errors, or any others that the caller works out."""
    is_plain = type(estimator) is LeastSquares and spec.folds is None
    return is_plain and spec.errors.kind in ("classical", *LEVERAGE_POWERS, *other_errors) and can_take(spec)


def precisions(block: Block) -> dict[Key, Precision]:
    columns, sparse = block.columns, block.columns.sparse
    root = 1.0 if block.weights is None else math.sqrt(_usual(block.weights))
    found = {
        key: Precision(columns.rounding[row], row in columns.tails, root * _usual(columns.values[row]))
        for row, key in enumerate(columns.keys)
    }
    if sparse:
        has_tail, usual = len(sparse.values) > 1, root * _usual(sparse.values[0])
        found |= {key: Precision(sparse.rounding[k], has_tail, usual) for k, key in enumerate(sparse.keys)}
    return found


def _usual(values: Floats) -> float:
    sizes = np.abs(values[:: len(values) // _SAMPLE + 1])
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[len(sizes) // 4]) if len(sizes) else math.inf


def coarser(a: dict[Key, Precision], b: dict[Key, Precision]) -> dict[Key, Precision]:
    """For the columns of both, those of `a` first."""
    return a | {key: found.merge(a.get(key, found)) for key, found in b.items()}


def kernel_rows(block: Block, keys: tuple[Key, ...]) -> tuple[Floats, Floats | None, Floats | None]:
    parts = block.columns.dense_parts(keys, block.columns.positions_in(keys), doubles=2)
    values, *tails = map(np.ascontiguousarray, parts)
    return values, tails[0] if tails else None, None if block.weights is None else np.ascontiguousarray(block.weights)


def solver_for(design: Design, known: dict[Key, Precision]) -> tuple[Floats, bool]:
    rounding, has_tail, usual = np.array([known.get(key, Precision()) for key in design.layout], float).T
    is_power, is_category = np.zeros((2, len(design.layout)))
    for position, key in enumerate(design.layout[1:-1], 1):
        is_power[position] = design.powers.get(position, (None, 1))[1] > 1
        is_category[position] = len(key.levels) == len(design.formula.terms[key.term]) or design.has_named_baseline(key)
    columns = [rounding, alias_tolerance(rounding), usual, has_tail * TAIL_ERROR, is_power, is_category]
    return np.column_stack(columns), design.intercept


def unpacked(design: Design, out: Floats) -> tuple[Estimates, Mask]:
    """With the fits that are too hard for the kernel."""
    is_hard, n, df_resid, is_testable, sigma, r2 = out[:SCALARS]
    terms, first = len(design.layout) - 1, not design.intercept
    coef, stderr = (out[start + first : start + terms] for start in (SCALARS, SCALARS + terms))
    counts = n.astype(int), df_resid.astype(int)
    return Estimates(*counts, is_testable > 0, sigma, r2, coef, stderr, df_resid[None]), is_hard > 0
