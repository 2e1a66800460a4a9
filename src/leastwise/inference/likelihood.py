"""The loss and the Gaussian likelihood away from the estimate, and comparing fits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from leastwise.data.matrices import real
from leastwise.errors import LeastwiseError
from leastwise.estimators.descent.history import half_square
from leastwise.model.model import Model
from leastwise.moments.system import System
from leastwise.support.distributions import chi_square_tail, f_tail
from leastwise.support.wording import listed, quoted

_SAME = Fraction(1, 10**22)  # the two fits' moments agree far more closely than this if their rows are the same


def _scaled_square(model: Model, coef: Any) -> float:
    if coef is None:
        return model.estimate.squares.residual
    if model.system is None:
        raise LeastwiseError("Stochastic descent forms no moments, so its loss is known only at its estimate.")
    if isinstance(coef, Mapping):
        coef = [coef[name] for name in model.names] if coef.keys() == set(model.names) else []
    values = real(coef, "coef").astype(float)
    if values.shape != model.coef.shape or (np.isnan(values) & ~np.isnan(model.coef)).any():
        raise LeastwiseError(f"Give one number for each of {listed([quoted(name) for name in model.names])}.")
    return float(model.system.square(model.system.residual_for(values[None])))


def loss(model: Model, coef: Any) -> float:
    return half_square(_scaled_square(model, coef), model.estimate.squares.power)


def log_likelihood(model: Model, coef: Any, sigma: float | None) -> float:
    if coef is None and sigma is None:
        return model.loglik
    if sigma is not None and not 0 < sigma < math.inf:
        raise LeastwiseError(f"sigma must be a positive number, not {quoted(sigma)}.")
    root_mean_square = model.unscaled(math.sqrt(_scaled_square(model, coef) / model.n))
    sigma = sigma or root_mean_square or math.nan
    ratio = root_mean_square / sigma
    return (model.log_weights - model.n * (math.log(2 * math.pi) + 2 * math.log(sigma) + ratio * ratio)) / 2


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


def compare(one: Model, other: Model, nested: bool | None) -> Comparison:
    small, large = sorted((one, other), key=lambda model: model.rank)
    _check_same_rows(small, large)
    df = large.rank - small.rank
    rss_small = math.ldexp(
        small.estimate.squares.residual, 2 * (small.estimate.squares.power - large.estimate.squares.power)
    )
    rss_large = large.estimate.squares.residual
    gain = rss_small - rss_large
    if small.estimate.squares.centred == large.estimate.squares.centred and gain < 1e-3 * rss_small and large.r2 < 0.5:
        # Where little is explained, the explained sums hold the difference to more digits.
        shift = 2 * (small.estimate.squares.power - large.estimate.squares.power)
        gain = large.estimate.squares.explained - math.ldexp(small.estimate.squares.explained, shift)
    nested = (_is_within(small, large) if nested is None else nested) and df > 0 and gain >= -1e-14 * rss_small
    f = lr = math.nan
    if nested and large.is_testable:
        lr = large.n * math.log1p(max(gain, 0) / rss_large)
        f = max(gain, 0) / df / large.scaled_variance
    return Comparison(
        small.formula,
        large.formula,
        nested,
        df,
        f,
        f_tail(f, df, large.df_resid),
        lr,
        chi_square_tail(lr, df),
        large.aic - small.aic,
        large.bic - small.bic,
    )


def _is_within(small: Model, large: Model) -> bool:
    """As far as the names show. A category of a column holds every function of that column."""
    labels = (
        {factor.column for factor in large.design.formula.factors if factor.categorical}
        if large.design.formula
        else set()
    )
    covered = set(large.names) | ({"Intercept"} if large.estimate.squares.centred else set())
    terms = {term.factors for term in large.design.terms} if large.design.formula else set()
    for term in small.design.terms:
        if term.factors in terms or (term.label in labels and large.estimate.squares.centred):
            covered.update(small.design.name_at(position) for position in term.positions)
    return set(small.names) <= covered


def _check_same_rows(a: Model, b: Model) -> None:
    systems = [model.solved_system("Comparing fits") for model in (a, b)]
    remedy = "Fit both to the same response, weights and rows: first drop the rows that either would skip."
    if a.n != b.n:
        raise LeastwiseError(f"The fits were made on different rows ({a.n:,} and {b.n:,}). {remedy}")
    ours, theirs = map(_sums, systems)
    if any(abs(x - y) > _SAME * size for (x, size), (y, _) in zip(ours, theirs, strict=True)):
        raise LeastwiseError(f"The fits were made on different rows, responses or weights. {remedy}")


def _sums(system: System) -> list[tuple[Fraction, Fraction]]:
    """Σw, Σwy and Σwy², each with a size to judge a difference by."""
    moments, two = system.moments, Fraction(2)
    one, y = two ** int(moments.scale[0]), two**system.response_power
    sums = moments.gram[[0, 0, -1], [0, -1, -1]].fractions()
    sizes = [sums[0], Fraction(moments.norms[0] * moments.norms[-1]), sums[2]]
    return [
        (value * unit, size * unit) for value, size, unit in zip(sums, sizes, (one * one, one * y, y * y), strict=True)
    ]
