"""The type II ANOVA table: each term after all the others that do not contain it."""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.estimators.estimate import Estimate
from leastwise.inference.influence import require_least_squares
from leastwise.moments.basis import find_basis, polished
from leastwise.moments.projection import involved_columns, project
from leastwise.moments.system import System
from leastwise.support.arrays import Floats
from leastwise.support.distributions import f_tail

_WELL_CONDITIONED, _ROUNDING = 1e-3, 1e-14  # singular values, of vectors of unit size


@dataclass(frozen=True)
class AnovaRow:
    term: str
    df: int
    sum_sq: float
    f: float = math.nan
    p: float = math.nan


def anova(estimate: Estimate) -> list[AnovaRow]:
    require_least_squares(estimate, "The ANOVA table")
    system = estimate.system
    terms = estimate.design.terms
    crossed = [term for term in terms if len(term.factors) > 1]
    dependencies = _dependencies(system)
    rows = []
    for term in terms:
        containing = [other for other in crossed if term.factors < other.factors]
        if not containing and (own := _own_directions(system, list(term.positions), dependencies)):
            directions, values = own
        else:
            later = [position for other in containing for position in other.positions]
            earlier = np.setdiff1d(system.design.columns, [*term.positions, *later]).tolist()
            groups = [term.positions, later] if estimate.covariance else [term.positions]
            (directions, values), *relatives = added_directions(system, earlier, groups)
        df = len(values)
        sum_sq = estimate.unscaled(float(values @ values), 2) if df else math.nan
        if estimate.covariance and containing:
            directions, values = _uncorrelated(estimate.covariance.matrix, directions, values, *relatives[0])
        f = estimate.wald(directions, values)
        rows.append(AnovaRow(term.label, df, sum_sq, f, f_tail(f, df, joint_degrees(estimate, directions, f))))
    return [*rows, AnovaRow("Residuals", estimate.df_resid, estimate.unscaled(estimate.squares.residual, 2))]


def _dependencies(system: System) -> Floats:
    """A row for each aliased column, with zero for the columns that have no part in it."""
    if not len(system.aliased):
        return np.zeros((0, len(system.moments.keys)))
    is_involved = involved_columns(system.moments, system.dependencies)
    is_involved[np.arange(len(system.aliased)), system.aliased] = True
    return np.where(is_involved, system.dependencies.values, 0)


def _own_directions(system: System, positions: list[int], dependencies: Floats) -> tuple[Floats, Floats] | None:
    """What a term adds to all the others, with no second solve: the combinations of its coefficients that the data
    determines. None where doubles would lose digits."""
    mixes, ties = np.eye(len(positions)), dependencies[:, positions]
    if len(ties := ties[ties.any(axis=1)]):
        _, sizes, axes = np.linalg.svd(ties / np.abs(ties).max(axis=1, keepdims=True))
        if ((sizes > _ROUNDING) & (sizes < _WELL_CONDITIONED)).any():
            return None
        mixes = axes[np.count_nonzero(sizes > _ROUNDING) :].T
    loadings, values = system.loadings[:, positions] @ mixes, -system.fitted.values[0, positions] @ mixes
    lengths = np.linalg.norm(loadings, axis=0)
    directions, sizes, axes = np.linalg.svd(loadings / lengths, full_matrices=False)
    if (sizes < _WELL_CONDITIONED).any():
        return None
    return directions.T, axes @ (values / lengths) / sizes


def joint_degrees(estimate: Estimate, directions: Floats, f: float) -> float:
    """Those of the denominator of a Wald test, if it is defined."""
    return math.nan if math.isnan(f) else estimate.joint_degrees(directions)


def added_directions(system: System, earlier: list[int], groups: list[list[int]]) -> list[tuple[Floats, Floats]]:
    """What each group of columns adds to those before: directions in the fit's coordinates, and the fit along them."""
    basis = polished(find_basis(system.rule, np.array([*earlier, *chain(*groups)], int)), system.moments)
    assert basis.exact
    products = basis.exact[~np.isin(basis.kept, earlier)].inner(system.moments.gram)
    directions = products.inner(system.orthonormal).floats()
    response = system.deviation.copy()
    if response[0] and not _spans_constant(system, earlier):  # its mean is then part of what the groups add
        response[0] = 0
    values = products.inner(Fixed.of(response[None], 200)).floats()[:, 0]
    added = basis.kept[~np.isin(basis.kept, earlier)]
    return [(directions[np.isin(added, group)], values[np.isin(added, group)]) for group in groups]


def _spans_constant(system: System, columns: list[int]) -> bool:
    if not columns or 0 in columns:
        return bool(columns)
    left = project(system.moments, find_basis(system.rule, np.array(columns, int)), np.array([0]))
    return bool(float(left.squares[0]) <= (system.rule.allowance(left.values[0]) + left.noise[0]) ** 2)


def _uncorrelated(
    covariance: Floats, directions: Floats, values: Floats, others: Floats, other_values: Floats
) -> tuple[Floats, Floats]:
    """As in R's car, a term's hypothesis is made independent of those of the terms that contain it."""
    overlap = np.linalg.lstsq(others @ covariance @ others.T, others @ covariance @ directions.T)[0].T
    return directions - overlap @ others, values - overlap @ other_values
