"""Comparing two fits to the same rows."""

import math
from collections.abc import Iterable, Set
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from leastwise.design.formula.expressions import SPLINES, calls_in, spelt
from leastwise.design.formula.syntax import Factor
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.anova import added_directions, joint_degrees
from leastwise.inference.influence import require_least_squares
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
    smaller, larger = sorted((one, other), key=lambda fit: _parameters(fit.estimate))
    small, large = smaller.estimate, larger.estimate
    _check_same_rows(small, large)
    df = _parameters(large) - _parameters(small)
    rss_small = math.ldexp(small.squares.residual, 2 * (small.squares.power - large.squares.power))
    rss_large = large.squares.residual
    gain = rss_small - rss_large
    if small.squares.centred == large.squares.centred and gain < 1e-3 * rss_small and larger.r2 < 0.5:
        # Where little is explained, the explained sums hold the difference to more digits.
        shift = 2 * (small.squares.power - large.squares.power)
        gain = large.squares.explained - math.ldexp(small.squares.explained, shift)
    nested = (_is_within(small, large) if nested is None else nested) and df > 0 and gain >= -1e-14 * rss_small
    f = lr = math.nan
    denominator: float = large.df_resid
    if nested and large.covariance:  # the likelihood assumes classical errors, so its ratio stays undefined
        f, denominator = _robust_f(small, large, df)
    elif nested and large.is_testable:
        lr = large.n * math.log1p(max(gain, 0) / rss_large)
        f = max(gain, 0) / df / large.scaled_variance
    return Comparison(
        smaller.formula,
        larger.formula,
        nested,
        df,
        f,
        f_tail(f, df, denominator),
        lr,
        chi_square_tail(lr, df),
        larger.aic - smaller.aic,
        larger.bic - smaller.bic,
        larger.errors,
    )


def _parameters(estimate: Estimate) -> int:
    return estimate.rank + estimate.df_absorbed


def _robust_f(small: Estimate, large: Estimate, df: int) -> tuple[float, float]:
    """With the degrees of freedom of its denominator."""
    design, names, terms = large.design, set(small.design.names), {term.factors for term in small.design.terms}
    shared = {k for term in design.terms for k in term.positions if term.factors in terms or design.name_at(k) in names}
    shared |= {0} if small.squares.centred else set()
    added = [k for k in design.columns.tolist() if k not in shared]
    ((directions, values),) = added_directions(large.system, sorted(shared), [added])
    if len(values) != df and large.df_absorbed > small.df_absorbed:
        raise LeastwiseError(
            "With robust errors, a test of effects needs their errors, which absorbing does not give. Absorb the same "
            "effects in both fits, and write C(name) among the regressors for those to be tested."
        )
    if len(values) != df:
        raise LeastwiseError(
            "With robust errors, the larger fit must have the smaller one's terms as they are written. Add them to "
            "its formula, or state the restriction with test()."
        )
    f = large.wald(directions, values)
    return f, joint_degrees(large, directions, f)


def _is_within(small: Estimate, large: Estimate) -> bool:
    """As far as the names show. A category or a spline of a column holds that column, as does its effect."""
    uncrossed = [term[0] for term in large.design.formula.terms if len(term) == 1]
    labels = {factor.column for factor in uncrossed if factor.categorical}
    labels |= {spelt(call.argument) for factor in uncrossed for call in calls_in(factor.expression, SPLINES)}
    covered = set(large.design.names) | ({"Intercept"} if large.squares.centred else set())
    terms = {term.factors for term in large.design.terms}
    effects: list[Set[str | None]] = [set(effect) for effect in large.design.formula.absorbed]
    terms |= {frozenset(term) for term in small.design.formula.terms if _is_among(_columns(term), effects)}
    for term in small.design.terms:
        if term.factors in terms or (term.label in labels and large.squares.centred):
            covered.update(small.design.name_at(position) for position in term.positions)
    effects += [_columns(term) for term in large.design.formula.terms if all(factor.categorical for factor in term)]
    has_effects = all(_is_among(set(effect), effects) for effect in small.design.formula.absorbed)
    return has_effects and _has_slopes_of(small, large) and set(small.design.names) <= covered


def _has_slopes_of(small: Estimate, large: Estimate) -> bool:
    """Whether each absorbed slope of the small fit is in the large one, for the same levels or finer ones."""
    wanted, held = (
        [(set(effect), name) for effect, names in zip(formula.absorbed, formula.slopes, strict=False) for name in names]
        for formula in (small.design.formula, large.design.formula)
    )
    return all(any(name == other and effect <= finer for finer, other in held) for effect, name in wanted)


def _columns(term: Iterable[Factor]) -> Set[str | None]:
    return {factor.column for factor in term}


def _is_among(columns: Set[str | None], effects: Iterable[Set[str | None]]) -> bool:
    return any(columns <= effect for effect in effects)


def _check_same_rows(a: Estimate, b: Estimate) -> None:
    for estimate in (a, b):
        require_least_squares(estimate, "Comparing fits")
    if a.design.spec.errors != b.design.spec.errors:
        raise LeastwiseError("The fits have different kinds of errors. Fit both with those that the test should use.")
    absorbs = a.df_absorbed or b.df_absorbed
    dropped = "skip, or leave out as singletons" if absorbs else "skip"
    remedy = f"Fit both to the same response, weights and rows: first drop the rows that either would {dropped}."
    if a.n != b.n:
        raise LeastwiseError(f"The fits were made on different rows ({a.n:,} and {b.n:,}). {remedy}")
    if not (_have_same_spread(a, b) if absorbs else _have_same_sums(a, b)):
        raise LeastwiseError(f"The fits were made on different rows, responses or weights. {remedy}")


def _have_same_sums(a: Estimate, b: Estimate) -> bool:
    pairs = zip(_sums(a.system), _sums(b.system), strict=True)
    return all(abs(x - y) <= mine + yours for (x, mine), (y, yours) in pairs)


def _have_same_spread(a: Estimate, b: Estimate) -> bool:
    """Absorbed moments have lost the response's sums, so this goes by its squares about the mean."""
    ours, theirs = _centred_total(a), _centred_total(b)
    same_weights = math.isclose(a.log_weights, b.log_weights, rel_tol=1e-9, abs_tol=1e-9 * a.n)
    return same_weights and abs(ours - theirs) <= max(ours, theirs) / 10**9


def _centred_total(estimate: Estimate) -> Fraction:
    if estimate.squares.centred:
        return Fraction(estimate.squares.total) * Fraction(4) ** estimate.squares.power
    (weight, _), (total, _), (square, _) = _sums(estimate.system)
    return square - total**2 / weight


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
