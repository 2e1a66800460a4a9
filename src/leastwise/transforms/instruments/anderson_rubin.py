"""The effects β that a test of the instruments on y − βd does not reject (Anderson and Rubin, 1949).

That test keeps its size however weak the instruments are.
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed, number

Piece = tuple[float, float]


@frozen
class ReducedForm:
    """The structural residual e, and then d, regressed on the instruments. y − βd is e − (β − estimate)·d."""

    along: Floats  # 2 × instruments
    products: Floats  # of their residuals
    power: int  # of two, from their units to the coefficient's

    def accepted(self, critical: float, df_resid: int, covariance: Floats | None) -> list[Piece]:
        """The values of β − estimate whose F is at most `critical`, by the covariance of `along` or the classical."""
        limit = critical * self.along.shape[1]
        if covariance is None:
            slack = limit * self.products / df_resid - self.along @ self.along.T
        else:  # aᵀV⁻¹a ≤ c just where cV − aaᵀ has no negative eigenvalue
            slack = limit * covariance - np.outer(self.along, self.along)
        sizes = np.sqrt(self.products.diagonal() + (self.along**2).sum(axis=1))
        scales = sizes.repeat(len(slack) // 2)
        unit = math.ldexp(sizes[0] / sizes[1], self.power)
        return [(unit * low, unit * high) for low, high in _semidefinite(slack / np.outer(scales, scales))]


def _semidefinite(matrix: Floats) -> list[Piece]:
    """Where A − t(B + Bᵀ) + t²C has no negative eigenvalue, for the matrix [A B; Bᵀ C]."""
    from scipy.linalg import eigvals

    size, matrix = len(matrix) // 2, matrix / np.abs(matrix).max()
    a, b, c = matrix[:size, :size], matrix[:size, size:] + matrix[size:, :size], matrix[size:, size:]
    zero, one = np.zeros_like(a), np.eye(size)
    roots = eigvals(np.block([[zero, one], [-a, b]]), np.block([[one, zero], [zero, c]]))
    ends = sorted({float(root.real) for root in roots if np.isfinite(root) and not root.imag})
    pieces: list[Piece] = []
    for low, high in pairwise([-math.inf, *ends, math.inf]):
        t = math.tan((math.atan(low) + math.atan(high)) / 2)  # between them, even if one is infinite
        if np.linalg.eigvalsh(a - t * b + t * t * c)[0] < 0:
            continue
        start = pieces.pop()[0] if pieces and pieces[-1][1] == low else low
        pieces.append((start, high))
    return pieces


class ConfidenceSet(NamedTuple):
    pieces: list[Piece] | None  # None where the test is undefined

    @property
    def shape(self) -> str:
        match self.pieces:
            case None:
                return "undefined"
            case []:
                return "empty"
            case [(low, high)]:
                return "whole line" if math.isinf(low) and math.isinf(high) else "interval"
            case [(low, _), (_, high)] if math.isinf(low) and math.isinf(high):
                return "two rays"
        return "several intervals"

    def record(self) -> dict[str, Any]:
        low, high = (self.pieces[0][0], self.pieces[-1][1]) if self.pieces else (math.nan, math.nan)
        return {"low": low, "high": high, "shape": self.shape, "pieces": [list(each) for each in self.pieces or ()]}

    def __str__(self) -> str:
        if self.shape == "empty":
            return "empty: the instruments disagree at every value"
        if self.shape == "whole line":
            return "the whole line: no value is ruled out"
        if not self.pieces:
            return "undefined"
        spans = listed([_span(*piece) for piece in self.pieces])
        return spans if self.shape == "interval" else f"{self.shape}, {spans}"


def _span(low: float, high: float) -> str:
    if math.isinf(low):
        return f"up to {number(high)}"
    return f"from {number(low)} up" if math.isinf(high) else f"{number(low)} to {number(high)}"
