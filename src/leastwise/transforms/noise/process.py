"""White noise plus an AR(1) or a random walk, and the filter that makes it independent.

Invariant: each row less ρ^gap times the one before has a tridiagonal covariance, so the filter is linear in the rows.
A gap is infinite at the first row of a series.
"""

from functools import cached_property

import numpy as np

from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

_FEW_GAPS = 64


@frozen
class Process:
    """Its variance is 1, on average over the rows."""

    rho: float  # 1 for a random walk, which starts one step before its series
    share: float = 1.0  # of the variance, that is not white


@frozen
class Ordered:
    """Columns whose rows are in order of time, one series after another."""

    values: Floats  # a row for each column
    gaps: Floats

    @cached_property
    def starts(self) -> Integers:
        return np.flatnonzero(np.isinf(self.gaps))

    @cached_property
    def steps(self) -> Floats:
        """The gaps, with 1 at the start of each series."""
        return np.where(np.isinf(self.gaps), 1.0, self.gaps)

    @cached_property
    def mean_age(self) -> float:
        """In steps since a random walk started, which is its variance."""
        elapsed = np.cumsum(self.steps)
        before = np.maximum.accumulate(np.where(np.isinf(self.gaps), elapsed - 1, 0))
        return float(np.mean(elapsed - before))

    def whitened(self, process: Process) -> tuple[Floats, float]:
        """With the logarithm of the determinant of the noise's covariance."""
        from scipy.linalg.lapack import dpbtrf, dtbtrs

        carried = process.rho**self.steps
        carried[self.starts] = 0
        innovations = self.steps / self.mean_age if process.rho == 1 else 1 - carried**2
        white = 1 - process.share
        bands = np.zeros((2, len(carried)), order="F")
        bands[0] = process.share * innovations + white * (1 + carried**2)
        bands[1, :-1] = -white * carried[1:]
        differences = self.values.copy()
        differences[:, 1:] -= carried[1:] * self.values[:, :-1]
        factor = dpbtrf(bands, lower=1, overwrite_ab=1)[0]
        return dtbtrs(factor, differences.T, uplo="L", overwrite_b=1)[0].T, 2 * float(np.log(factor[0]).sum())

    def products(self, process: Process) -> tuple[Floats, float]:
        """Those of the whitened columns, with the same logarithm."""
        if process.share == 1 and process.rho < 1 and self._pairs:
            return self._pairs.products(process.rho)
        values, log_determinant = self.whitened(process)
        return values @ values.T, log_determinant

    @cached_property
    def _pairs(self) -> "_PairMoments | None":
        sizes = np.unique(self.gaps)[:-1]
        return _PairMoments(self, sizes) if len(sizes) <= _FEW_GAPS else None


class _PairMoments:
    """For each size of gap, the moments of a row's change with the row before. They serve an AR(1) of any ρ."""

    def __init__(self, series: Ordered, sizes: Floats) -> None:
        first = series.values[:, series.starts]
        self.sizes, self.of_starts = sizes, first @ first.T
        counts, moments = [], []
        for size in sizes:
            rows = np.flatnonzero(series.gaps == size)
            before = series.values[:, rows - 1]
            change = series.values[:, rows] - before  # which keeps its digits where ρ is near 1
            mixed = change @ before.T
            counts.append(len(rows))
            moments.append([change @ change.T, mixed + mixed.T, before @ before.T])
        self.counts, self.moments = np.array(counts), np.array(moments)

    def products(self, rho: float) -> tuple[Floats, float]:
        lost = 1 - rho**self.sizes
        variances = lost * (2 - lost)
        factors = lost[:, None] ** np.arange(3) / variances[:, None]
        return self.of_starts + np.tensordot(factors, self.moments, 2), float(self.counts @ np.log(variances))
