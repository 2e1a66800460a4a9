"""Comparing two fits to the same rows."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from leastwise.design.formula.expressions import SPLINES, calls_in, spelt
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.anova import added_directions
from leastwise.inference.result import Result
from leastwise.moments.system import System
from leastwise.support.distributions import chi_square_tail, f_tail


@dataclass(frozen=True)
class Comparison:
    """The larger fit against the smaller. Each change is larger minus smaller, so a negative one favours the larger."""

    smaller: str
    larger: str
    nested: bool  # if not, the F and likelihood-ratio tests are undefined
    df: int
    f: float
    f_p: float
    lr: float
    lr_p: float
    aic_change: float
    bic_change: float
    errors: str  # that F uses. With robust ones it is Wald's, and the likelihood-ratio test is undefined


def compare(one: Result, other: Result, nested: bool | None) -> Comparison:
    smaller, larger = sorted((one, other), key=lambda fit: fit.rank)
    small, large = smaller.estimate, larger.estimate
    _check_same_rows(small, large)
    df = large.rank - small.rank
    rss_small = math.ldexp(small.squares.residual, 2 * (small.squares.power - large.squares.power))
    rss_large = large.squares.residual
    gain = rss_small - rss_large
    if small.squares.centred == large.squares.centred and gain < 1e-3 * rss_small and larger.r2 < 0.5:
        # Where little is explained, the explained sums hold the difference to more digits.
        shift = 2 * (small.squares.power - large.squares.power)
        gain = large.squares.explained - math.ldexp(small.squares.explained, shift)
    nested = (_is_within(small, large) if nested is None else nested) and df > 0 and gain >= -1e-14 * rss_small
    f = lr = math.nan
    if nested and large.covariance:  # the likelihood assumes classical errors, so its ratio stays undefined
        f = _robust_f(small, large, df)
    elif nested and large.is_testable:
        lr = large.n * math.log1p(max(gain, 0) / rss_large)
        f = max(gain, 0) / df / large.scaled_variance
    return Comparison(
        smaller.formula,
        larger.formula,
        nested,
        df,
        f,
        f_tail(f, df, large.df_tests),
        lr,
        chi_square_tail(lr, df),
        larger.aic - smaller.aic,
        larger.bic - smaller.bic,
        larger.errors,
    )


def _robust_f(small: Estimate, large: Estimate, df: int) -> float:
    design, names, terms = large.design, set(small.design.names), {term.factors for term in small.design.terms}
    shared = {k for term in design.terms for k in term.positions if term.factors in terms or design.name_at(k) in names}
    shared |= {0} if small.squares.centred else set()
    added = [k for k in design.columns.tolist() if k not in shared]
    ((directions, values),) = added_directions(large.system, sorted(shared), [added])
    if len(values) != df:
        raise LeastwiseError(
            "With robust errors, the larger fit must have the smaller one's terms as they are written. Add them to "
            "its formula, or state the restriction with test()."
        )
    return large.wald(directions, values)


def _is_within(small: Estimate, large: Estimate) -> bool:
    """As far as the names show. A category or a spline of a column holds that column."""
    uncrossed = [term[0] for term in large.design.formula.terms if len(term) == 1]
    labels = {factor.column for factor in uncrossed if factor.categorical}
    labels |= {spelt(call.argument) for factor in uncrossed for call in calls_in(factor.expression, SPLINES)}
    covered = set(large.design.names) | ({"Intercept"} if large.squares.centred else set())
    terms = {term.factors for term in large.design.terms}
    for term in small.design.terms:
        if term.factors in terms or (term.label in labels and large.squares.centred):
            covered.update(small.design.name_at(position) for position in term.positions)
    return set(small.design.names) <= covered


def _check_same_rows(a: Estimate, b: Estimate) -> None:
    for estimate in (a, b):
        estimate.require("diagnostics", "Comparing fits")
    if a.design.spec.errors != b.design.spec.errors:
        raise LeastwiseError("The fits have different kinds of errors. Fit both with those that the test should use.")
    remedy = "Fit both to the same response, weights and rows: first drop the rows that either would skip."
    if a.n != b.n:
        raise LeastwiseError(f"The fits were made on different rows ({a.n:,} and {b.n:,}). {remedy}")
    ours, theirs = _sums(a.system), _sums(b.system)
    if any(abs(x - y) > mine + yours for (x, mine), (y, yours) in zip(ours, theirs, strict=True)):
        raise LeastwiseError(f"The fits were made on different rows, responses or weights. {remedy}")


def _sums(system: System) -> list[tuple[Fraction, Fraction]]:
    """Σw, Σwy and Σwy², each with a generous bound on its error."""
    moments, two = system.moments, Fraction(2)
    one, y = two ** int(moments.scale[0]), two**system.response_power
    sums = moments.gram[[0, 0, -1], [0, -1, -1]].fractions()
    ends = np.zeros((2, len(moments.keys)))
    ends[0, 0] = ends[1, -1] = 1
    first, last = map(Fraction, moments.noise(ends) + 1e-11 * moments.norms[[0, -1]])
    sizes = [first * first, first * last, last * last]
    return [
        (value * unit, size * unit) for value, size, unit in zip(sums, sizes, (one * one, one * y, y * y), strict=True)
    ]
