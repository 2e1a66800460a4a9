"""Checks errors that assume one spread for all the rows against robust ones, on a sample of the rows.

A caution needs a gap between the two that matters, and evidence that it is not chance: that the rows which bear most
on the coefficient have residuals of another size than the rest.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.design.block import Block
from leastwise.design.sample import WIDEST
from leastwise.estimators.estimate import FULL_LEVERAGE, Estimate
from leastwise.support.arrays import Floats, Integers
from leastwise.support.wording import Caution, listed, number

_TOO_SMALL = 1.25  # robust over classical; a 95% interval then misses 12% of the time
_TOO_LARGE = 0.5
_CHANCE, _MOST_CHANCE = 0.006, 0.025  # of false evidence, over all the coefficients
_FEWEST_ROWS = 10
_NAMED = 3
_LARGEST_CANCELLATION = 2.0**10  # leaves 13 digits in every row
_FAR = 6  # times Huber's bend: a residual beyond this is no further evidence


def spread_cautions(estimate: Estimate, sample: Sequence[Block]) -> Iterator[Caution]:
    is_huber = estimate.covariance is not None and estimate.covariance.kind == "huber"
    if not (sample and estimate.is_testable and estimate.solved) or (estimate.covariance and not is_huber):
        return
    design, columns = estimate.design, _checked(estimate)
    if not len(columns) or len(design.layout) > WIDEST or estimate.df_resid < _FEWEST_ROWS:
        return
    coordinates, residuals = _scored(estimate, sample)
    if len(residuals) < _FEWEST_ROWS:
        return
    remedy = "hc1" if design.formula.absorbed or design.formula.instrumented else "hc3"
    leverage = np.zeros(len(residuals))
    if remedy == "hc3":
        leverage = np.einsum("ij,ij->j", coordinates, coordinates)
        if (is_exact := leverage > FULL_LEVERAGE).any():
            remedy, leverage = "hc1", np.where(is_exact, 0, leverage)
    directions = estimate.system.loadings[:, design.columns[columns]].T
    directions = directions / np.abs(directions).max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):  # a column may be zero throughout the sample, and then has no ratio
        influence = directions @ coordinates
        if is_huber:
            ratios, residuals = _huber_ratios(estimate, directions, coordinates, residuals, leverage)
        else:
            robust = residuals / (1 - leverage) if remedy == "hc3" else residuals
            variance = np.mean(residuals**2) * (estimate.n / estimate.df_resid if remedy == "hc3" else 1)
            ratios = np.sqrt(influence**2 @ robust**2 / (influence**2).sum(axis=1) / variance)
        if not ((ratios > _TOO_SMALL) | (ratios < _TOO_LARGE)).any():
            return
        sizes, spare = np.abs(residuals) / np.sqrt(1 - leverage), estimate.df_resid / estimate.n
        for gaps, sign in ((ratios / _TOO_SMALL, 1), (_TOO_LARGE / ratios, -1)):
            far = [k for k in np.argsort(-gaps).tolist() if gaps[k] > 1]
            # Chance seldom makes a wide gap, so that needs less further evidence.
            allowed = np.minimum(_CHANCE * gaps**4, _MOST_CHANCE) / len(columns)
            found = [k for k in far if _tail(sign * np.abs(influence[k]), sizes, spare) < allowed[k]]
            if found:
                names = [design.names[columns[k]] for k in found]
                yield _caution("Huber's" if is_huber else "classical", names, float(ratios[found[0]]), remedy)
                return


def _checked(estimate: Estimate) -> Integers:
    """The coefficients with an estimate. The intercept counts only if it is alone, since few read its error."""
    columns = np.flatnonzero(~np.isnan(estimate.coef))
    return columns[1:] if estimate.design.intercept and len(columns) > 1 else columns


def _scored(estimate: Estimate, sample: Sequence[Block]) -> tuple[Floats, Floats]:
    if not estimate.own_scores and (found := _scored_in_doubles(estimate, sample)):
        return found
    scores = estimate.scores()
    chunks = [chunk for block in sample for chunk in scores(block)]
    # With instruments, the residuals are repeated for each coordinate.
    residuals = [np.atleast_2d(chunk.residuals)[0] for chunk in chunks]
    return np.hstack([chunk.coordinates for chunk in chunks]), np.concatenate(residuals)


def _scored_in_doubles(estimate: Estimate, sample: Sequence[Block]) -> tuple[Floats, Floats] | None:
    """None if they would cancel. Exact scores take longer to set up than a small fit takes to solve."""
    system, moments = estimate.system, estimate.system.moments
    combinations = np.vstack([system.loadings, system.residual_for(estimate.coefficients).floats()])
    sizes = np.append(np.ones(len(system.loadings)), math.sqrt(estimate.squares.residual))
    if not (np.abs(combinations) @ moments.norms < _LARGEST_CANCELLATION * sizes).all():
        return None
    combinations, found = np.ldexp(combinations, -np.where(moments.norms > 0, moments.scale, 0)), []
    for block in sample:
        values = np.hstack([combinations @ chunk.parts[0] for chunk in system.design.chunks(block)])
        found.append(values if block.weights is None else values * np.sqrt(block.weights))
    values = np.hstack(found)
    return values[:-1], values[-1]


def _huber_ratios(
    estimate: Estimate, directions: Floats, coordinates: Floats, residuals: Floats, leverage: Floats
) -> tuple[Floats, Floats]:
    """With the residuals as evidence. Only rows within the bend give the loss curvature, so the bread changes too."""
    from leastwise.estimators.huber import Downweighting

    section = estimate.section(Downweighting)
    assert section
    bend = section.k * math.sqrt(estimate.scaled_variance)
    psi, inside = np.clip(residuals, -bend, bend), np.abs(residuals) <= bend
    curvature = (coordinates * inside) @ coordinates.T
    own = directions @ np.linalg.pinv(coordinates @ coordinates.T, hermitian=True) @ coordinates
    robust = directions @ np.linalg.pinv(curvature, 1e-10, hermitian=True) @ coordinates
    variance = np.mean(psi**2) * estimate.n / estimate.df_resid / inside.mean() ** 2
    shares = psi / (1 - leverage * bend / np.maximum(np.abs(residuals), bend))
    ratios = np.sqrt(robust**2 @ shares**2 / (own**2).sum(axis=1) / variance)
    return ratios, np.clip(residuals, -_FAR * bend, _FAR * bend)


def _tail(first: Floats, second: Floats, spare: float) -> float:
    """The chance of so high a correlation if the rows were paired at random. `spare` is the share of them that count.

    Its distribution is taken to be a gamma with the right skewness, by Wilson and Hilferty's cube root.
    """
    a, b = ((values - values.mean()) / values.std() for values in (first, second))
    root = math.sqrt(len(a) * spare)
    z, skewness = np.mean(a * b) * root, max(np.mean(a**3) * np.mean(b**3) / root, 1e-6)
    return math.erfc((6 / skewness * (np.cbrt(1 + skewness * z / 2) - 1) + skewness / 6) / math.sqrt(2)) / 2


def _caution(kind: str, names: list[str], ratio: float, remedy: str) -> Caution:
    return Caution(
        f"The residuals' spread is unequal, so {kind} errors are too {'small' if ratio > 1 else 'large'} for "
        f"{listed(names, _NAMED)}: the robust error of {names[0]} is about {number(ratio, 2)} times as large. "
        f"Use --errors {remedy}."
    )
