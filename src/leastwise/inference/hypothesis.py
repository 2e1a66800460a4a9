"""Wald tests of linear hypotheses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.fixed import Fixed
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.bootstrap import joint_p_value
from leastwise.inference.equations import parse_equations
from leastwise.moments.basis import AliasRule, find_basis, polished
from leastwise.moments.moments import PRECISE_RADIUS, Moments
from leastwise.moments.system import System
from leastwise.support.arrays import Floats
from leastwise.support.distributions import f_tail
from leastwise.support.wording import quoted

_PARTS = 3  # doubles that hold each number of an equation


@dataclass(frozen=True)
class HypothesisTest:
    """`estimate` (left side minus right), `stderr` and `t` are NaN unless there is one equation."""

    hypothesis: str
    f: float
    p: float
    df: int
    df_resid: float
    estimate: float
    stderr: float
    t: float
    p_bootstrap: float | None = None  # if the fit was bootstrapped


class _Restriction(NamedTuple):
    """An equation, divided by `size` so that its combination of the estimates has a standard error near σ."""

    row: Floats  # in parts: a factor for each scaled column, and last the gap
    gap: Fraction  # left side minus right at the estimates, in the data's units
    size: Fraction


def wald_test(estimate: Estimate, hypothesis: str | Sequence[str]) -> HypothesisTest:
    estimate.require("errors", "A test")
    system = estimate.system
    statements = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if not isinstance(statements, Sequence) or not statements or not all(isinstance(s, str) for s in statements):
        raise LeastwiseError("A hypothesis is text such as 'a = b', or a list of such texts.")
    text = ", ".join(statements)
    restrictions = list(_restrictions(estimate, system, text))
    exact = Fixed.of_sum(list(np.stack([each.row for each in restrictions], axis=1)), 300)
    along = exact[:, :-1].inner(system.orthonormal)
    mix = _orthonormaliser(along, text)
    directions, values = (mix @ along).floats(), (mix @ exact[:, -1:]).floats()[:, 0]
    f = estimate.wald(directions, values)

    count, df = len(restrictions), estimate.joint_degrees(directions)
    value = stderr = t = math.nan
    if count == 1:
        value = float(restrictions[0].gap)
        t = math.copysign(math.sqrt(f), value)
        if estimate.df_resid:
            stderr = math.sqrt(estimate.variances(along.floats().T)[0])
            stderr = stderr if math.isnan(stderr) else float(Fraction(stderr) * restrictions[0].size)
    p_bootstrap = joint_p_value(estimate, directions, values)
    return HypothesisTest(text, f, f_tail(f, count, df), count, df, value, stderr, t, p_bootstrap)


def _restrictions(estimate: Estimate, system: System, text: str) -> Iterator[_Restriction]:
    columns = estimate.design.columns
    estimates = [sum(map(Fraction, parts)) for parts in np.nan_to_num(estimate.coefficients).T.tolist()]
    loadings = np.linalg.norm(system.loadings, axis=0)
    for equation in parse_equations(estimate, text):
        factors = {
            columns[k]: factor * Fraction(2) ** int(system.units[columns[k]])
            for k, factor in equation.items()
            if k is not None and factor
        }
        if not factors:
            raise LeastwiseError(f"The hypothesis {quoted(text)} has an equation that says nothing about a term.")
        size = max(abs(factor) * Fraction(loadings[position]) for position, factor in factors.items())
        gap = Fraction(sum(factor * (1 if k is None else estimates[k]) for k, factor in equation.items()))
        if abs(gap / size) > 10**60:
            raise LeastwiseError(
                f"The hypothesis {quoted(text)} is out of all scale with the estimates. Check its numbers."
            )
        row = np.zeros((_PARTS, len(loadings) + 1))
        for position, value in (*factors.items(), (-1, gap)):
            row[:, position] = expansion.of_fraction(value / size, _PARTS)
        yield _Restriction(row, gap, size)


def _orthonormaliser(rows: Fixed, text: str) -> Fixed:
    """Equations about the powers of a year are as nearly dependent as those columns, and take the same remedy."""
    gram, count = rows.inner(rows), rows.shape[0]
    moments = Moments.of_products(gram, PRECISE_RADIUS * np.sqrt(gram.floats().diagonal()), count)
    basis = find_basis(AliasRule(moments), np.arange(count))
    if len(basis.kept) < count:
        raise LeastwiseError(f"In {quoted(text)}, one equation repeats or contradicts the others. Remove it.")
    mix = polished(basis, moments).exact
    assert mix
    return mix
