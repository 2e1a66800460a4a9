"""The type II ANOVA table: each term after all the others that do not contain it."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.design import TermColumns
from leastwise.estimators.estimate import Estimate
from leastwise.moments.basis import find_basis, polished
from leastwise.moments.projection import involved_columns
from leastwise.moments.system import System
from leastwise.support.distributions import f_tail


@dataclass(frozen=True)
class AnovaRow:
    term: str
    df: int
    sum_sq: float
    f: float
    p: float


def anova(estimate: Estimate) -> list[AnovaRow]:
    estimate.require("diagnostics", "The ANOVA table")
    system = estimate.system
    terms = estimate.design.terms
    crossed = [term for term in terms if len(term.factors) > 1]
    loadings = system.orthonormal.floats()
    entangled = set(system.aliased.tolist())
    if entangled:
        entangled.update(np.flatnonzero(involved_columns(system.moments, system.dependencies).any(axis=0)).tolist())
    rows = []
    for term in terms:
        containing = [other for other in crossed if term.factors < other.factors]
        if len(term.positions) == 1 and not containing:
            # No second solve: a column is tested by its own coefficient, or adds nothing if others can replace it.
            tested = [position for position in term.positions if position not in entangled]
            lengths = np.linalg.norm(loadings[:, tested], axis=0)
            directions, values = (loadings[:, tested] / lengths).T, -system.fitted.values[0, tested] / lengths
        else:
            added = _added_directions(system, term, containing).inner(system.moments.gram)
            directions = added.inner(system.orthonormal).floats()
            values = added.inner(Fixed.of(system.deviation[None], 200)).floats()[:, 0]
        f, df = estimate.wald(directions, values), len(values)
        sum_sq = estimate.unscaled(float(values @ values), 2) if df else math.nan
        rows.append(AnovaRow(term.label, df, sum_sq, f, f_tail(f, df, estimate.df_tests)))
    return rows


def _added_directions(system: System, term: TermColumns, containing: list[TermColumns]) -> Fixed:
    later = [position for other in (term, *containing) for position in other.positions]
    columns = np.array([*np.setdiff1d(system.design.columns, later), *term.positions], int)
    basis = polished(find_basis(system.rule, columns), system.moments)
    assert basis.exact
    return basis.exact[np.isin(basis.kept, term.positions)]
