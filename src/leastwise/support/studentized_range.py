"""The distribution behind Tukey's adjustment: the range of k normal values, over an estimate of their σ.

The tail is integrated directly, never as 1 − cdf, so tiny ones keep their digits. Both integrands are smooth and die
away at each end, where the trapezoidal rule converges geometrically.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from leastwise.support.arrays import Floats

_WIDEST = 52.0  # a range whose tail is about 1e-295
_NODES = 500
_TOGETHER = 1000
_DEGREE = 40


def tail(q: Floats, k: float, df: float | Floats) -> Floats:
    """P(range / s > q). NaN where q is."""
    df = np.broadcast_to(df, len(q))
    runs = (slice(start, start + _TOGETHER) for start in range(0, len(q), _TOGETHER))
    return np.minimum(np.concatenate([q[:0], *(_tail(q[run, None], k, df[run, None]) for run in runs)]), 1)


def criticals(level: float, k: float, df: Floats) -> Floats:
    """Where there are many different df, from a polynomial through a few: log q is smooth in log df."""

    def exactly(some: Floats) -> Floats:
        return np.array([critical(level, k, each) for each in some])

    distinct, places = np.unique(df, return_inverse=True)
    if len(distinct) <= _DEGREE or distinct[-1] < distinct[0] * (1 + 1e-9):
        return exactly(distinct)[places]
    ends = np.log(distinct[[0, -1]])
    curve = np.polynomial.Chebyshev.interpolate(lambda logs: np.log(exactly(np.exp(logs))), _DEGREE, ends)
    return np.exp(curve(np.log(df)))


def critical(level: float, k: float, df: float) -> float:
    from scipy.optimize import brentq

    return math.exp(brentq(lambda log_q: tail(np.exp([log_q]), k, df)[0] - (1 - level), -40, 50))


def _tail(q: Floats, k: float, df: Floats) -> Floats:
    # Over u = log s, around the peak of the integrand.
    width = 1 / np.sqrt(2 * df)
    nodes = np.linspace(-np.maximum(14 * width, 38 / df)[:, 0], np.minimum(14 * width, 5)[:, 0], _NODES, axis=1)
    u = nodes - np.log(np.hypot(1, q * width))
    ranges = q * np.exp(u)
    with np.errstate(all="ignore"):
        inner = np.where(ranges > _WIDEST, -np.inf, _log_range_tail(k)(np.minimum(ranges, _WIDEST)))
        return np.exp(inner + _log_density(u, df)).sum(axis=1) / np.exp(_log_density(nodes, df)).sum(axis=1)


def _log_density(u: Floats, df: Floats) -> Floats:
    return df * (u - np.expm1(2 * u) / 2)


@lru_cache(8)
def _log_range_tail(k: float) -> Any:
    """log P(range > w) = log k∫φ(z)·(Φ(z)ᵏ⁻¹ − (Φ(z) − Φ(z − w))ᵏ⁻¹) dz, as a spline in w."""
    from scipy.interpolate import make_interp_spline
    from scipy.special import ndtr

    w = _WIDEST * np.linspace(0, 1, 600)[:, None] ** 2
    offsets, spacing = np.linspace(-9, 9, 181, retstep=True)
    z = w / 2 + offsets
    with np.errstate(divide="ignore"):
        some_below = -np.expm1((k - 1) * np.log1p(-np.minimum(ndtr(z - w) / ndtr(z), 1)))
    tails = (np.exp(-z * z / 2) * ndtr(z) ** (k - 1) * some_below).sum(axis=1) * k * spacing / math.sqrt(2 * math.pi)
    return make_interp_spline(w[:, 0], np.log(tails), 5)
