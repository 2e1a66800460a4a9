"""The effective degrees of freedom of any combination of the estimates, in a size that does not depend on the rows.

If the errors were independent and alike, a robust variance would be a quadratic form in them, with some matrix Ω.
Satterthwaite's count is (tr Ω)² / tr Ω². For HC2 and CR2 it is the degrees of freedom (Bell and McCaffrey, 2002). For
the other kinds Ω is taken to be diagonal, which makes it the effective number of clusters (Carter, Schnepel and
Steigerwald, 2017), and the degrees of freedom are one fewer. In a combination's coordinates, tr Ω is quadratic and
tr Ω² is quartic.
"""

import math

import numpy as np

from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

QUARTIC_RANK = 12  # the quartic's size grows as the rank to the fourth
UNBIASED = ("hc2", "cr2")

_UNCORRECTED = ("hc0", "hc1", "cluster")
_SINGLE = 1.25  # as a count: one cluster has nine tenths of the variance
_MOSTLY = 0.5
_NEARLY_ALL = 0.9


def pair_indices(rank: int) -> tuple[Integers, Integers, Floats]:
    """The lower triangle, with factors that keep the inner products of symmetric matrices."""
    i, j = np.tril_indices(rank)
    return i, j, np.where(i == j, 1, math.sqrt(2))


def pairs(columns: Floats) -> Floats:
    """Each column's outer product, packed so that pairs(a)·pairs(b) = (a·b)²."""
    i, j, factors = pair_indices(len(columns))
    products = columns[i] * columns[j]
    products *= factors[:, None]
    return products


def packed(matrices: Floats) -> Floats:
    """The quadratic forms on the last two axes, so that packed(M)·pairs(c) = cᵀMc."""
    i, j, factors = pair_indices(matrices.shape[-1])
    return (matrices[..., i, j] + matrices[..., j, i]) * (factors / 2)


def form(matrix: Floats, columns: Floats) -> Floats:
    return ((matrix @ columns) * columns).sum(axis=0)


def degrees_from(kind: str, traces: Floats, squares: Floats, conventional: float | Floats) -> Floats:
    """From tr Ω and tr Ω². NaN for what rests on one cluster, whose residuals the fit has all but cancelled."""
    counts = np.divide(traces**2, squares, out=np.full(traces.shape, np.inf), where=~(squares <= 0))
    if kind in UNBIASED:
        return np.where(np.isinf(counts), conventional, np.maximum(counts, 1))
    return np.where((counts < _SINGLE) & (kind in _UNCORRECTED), np.nan, np.clip(counts - 1, 1, conventional))


@frozen
class Traces:
    """For one way of clustering."""

    trace: Floats  # tr Ω, as a form in the coordinates
    square: Floats  # tr Ω², as a form in their pairs


@frozen
class EffectiveDegrees:
    ways: tuple[Traces, ...] = ()  # up to `QUARTIC_RANK`
    of_terms: Floats | None = None  # beyond it, the degrees of freedom of each estimate that is not aliased
    fitted_exactly: Floats | None = None  # the part of the variance that lies where a cluster has leverage 1, as a form

    def has_rank(self, rank: int) -> bool:
        count = rank * (rank + 1) // 2
        return (
            (bool(self.ways) if self.of_terms is None else self.of_terms.shape == (rank,))
            and all((way.trace.shape, way.square.shape) == ((rank, rank), (count, count)) for way in self.ways)
            and (self.fitted_exactly is None or self.fitted_exactly.shape == (rank, rank))
        )

    def along(self, directions: Floats, kind: str, conventional: float) -> Floats:
        """Of unit columns. With several ways of clustering, the least."""
        products = pairs(directions)
        each_way = [
            degrees_from(kind, form(way.trace, directions), form(way.square, products), conventional)
            for way in self.ways
        ]
        return self.where_seen(np.min(each_way, axis=0), directions)

    def mixed(self, factors: Floats) -> Floats:
        """Of combinations of the standardised estimates: the harmonic mean, by each estimate's share."""
        assert self.of_terms is not None
        shares, is_undefined = unit_columns(factors) ** 2, np.isnan(self.of_terms)
        inverses = (1 / np.where(is_undefined, 1, self.of_terms)) @ shares
        degrees = 1 / np.where(inverses, inverses, 1)
        return np.where(is_undefined @ shares > _NEARLY_ALL, np.nan, degrees)

    def where_seen(self, degrees: Floats, directions: Floats) -> Floats:
        if self.fitted_exactly is None:
            return degrees
        return np.where(form(self.fitted_exactly, directions) > _MOSTLY, np.nan, degrees)


def unit_columns(columns: Floats) -> Floats:
    """A column of zeros stays so."""
    largest = np.abs(columns).max(axis=0)
    scaled = columns / np.where(largest, largest, 1)
    return scaled / np.maximum(np.linalg.norm(scaled, axis=0), 1)
