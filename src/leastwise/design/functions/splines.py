"""The bases of R's bs() and ns(), as a polynomial on each interval between knots (de Boor, 1978).

Beyond the boundary a B-spline carries its last polynomial on, and a natural spline a straight line.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from leastwise.support.arrays import Floats

_CHUNK = 1 << 14


class Pieces(NamedTuple):
    breaks: Floats  # piece k starts at breaks[k - 1]; the first and last lie beyond the boundary
    origins: Floats  # each polynomial is in (x - origin) / span
    span: float
    coefficients: Floats  # column × power × piece


def basis(kind: str, degree: int, knots: tuple[float, ...], x: Floats, slopes: bool = False) -> Floats:
    """A row for each column, or for its derivative. `knots` has the boundary at its ends."""
    breaks, origins, span, coefficients = pieces(kind, degree, knots)
    if slopes:
        coefficients = coefficients[:, 1:] * np.arange(1, degree + 1)[:, None] / span
    values = np.empty((len(coefficients), len(x)))
    for rows in (slice(start, start + _CHUNK) for start in range(0, len(x), _CHUNK)):
        piece = np.searchsorted(breaks, x[rows], "right")
        along = (x[rows] - origins.take(piece)) / span
        for value, polynomials in zip(values[:, rows], coefficients, strict=True):
            polynomials[-1].take(piece, out=value, mode="clip")
            for coefficient in polynomials[-2::-1]:
                value *= along
                value += coefficient.take(piece, mode="clip")
    return values


@lru_cache(64)
def pieces(kind: str, degree: int, knots: tuple[float, ...]) -> Pieces:
    breaks, span = np.unique(knots), knots[-1] - knots[0]
    padded = np.array([knots[0]] * degree + list(knots) + [knots[-1]] * degree)
    # The first function is left out, since the intercept makes up for it.
    inside = _b_splines(padded, degree, np.append(breaks[:-1], breaks[-2]), breaks, span)[1:]
    coefficients = np.concatenate([inside[:, :, :1], inside], axis=2)
    if kind == "ns":  # the combinations with no curvature at either end
        straight = np.linalg.qr(coefficients[:, 2, [0, -1]], "complete")[0][:, 2:]
        coefficients = np.einsum("fc,fpk->cpk", straight, coefficients)
        coefficients[:, 2:, [0, -1]] = 0
    return Pieces(breaks, np.append(breaks[0], breaks), span, np.ascontiguousarray(coefficients))


def _b_splines(knots: Floats, degree: int, intervals: Floats, origins: Floats, span: float) -> Floats:
    """Cox and de Boor's recurrence on polynomials: function × power × interval, each interval given by its start."""
    splines = np.zeros((len(knots) - 1, degree + 1, len(intervals)))
    splines[:, 0] = (knots[:-1, None] <= intervals) & (intervals < knots[1:, None])
    for order in range(1, degree + 1):
        widths = (knots[order:] - knots[:-order])[:, None, None]
        splines = np.divide(splines, widths, out=np.zeros_like(splines), where=widths > 0)
        raised = span * np.roll(splines, 1, axis=1)
        rising = raised[:-1] + (origins - knots[: -order - 1, None])[:, None] * splines[:-1]
        splines = rising - raised[1:] + (knots[order + 1 :, None] - origins)[:, None] * splines[1:]
    return splines
