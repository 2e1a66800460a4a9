"""Chooses the noise by restricted likelihood (Patterson and Thompson, 1971), and measures the doubt that is left.

The columns are the orthonormal basis of least squares, and last its residual, so doubles are enough.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from leastwise.support.arrays import Floats
from leastwise.transforms.noise.process import Ordered, Process

_WIDEST = 8.0  # atanh ρ
_NEGLIGIBLE = 7.0  # below the greatest log-likelihood
_ZOOMS = 5
_WALK = 0.25  # its chance before the data are seen


class Candidate(NamedTuple):
    """Generalised least squares for one process."""

    process: Process
    log_likelihood: float  # restricted, with σ profiled out, and less a constant
    shift: Floats  # of the coordinates, from those of least squares
    root: Floats  # their covariance is root.T @ root

    @classmethod
    def of(cls, series: Ordered, process: Process) -> "Candidate":
        products, log_determinant = series.products(process)
        factor = np.linalg.cholesky(products)
        df, residual = len(series.gaps) - len(factor) + 1, factor[-1, -1]
        inverse = np.linalg.inv(factor[:-1, :-1])
        log_likelihood = -df * math.log(residual) - log_determinant / 2 - np.log(factor.diagonal()[:-1]).sum()
        return cls(process, log_likelihood, factor[-1, :-1] @ inverse, inverse * (residual / math.sqrt(df)))


class Choice(NamedTuple):
    best: Candidate
    others: list[Candidate]
    chances: Floats  # of those, given the data

    def covariance(self) -> Floats:
        """Of the best estimate, averaged over the processes, and counting how far their estimates are from it."""
        total = np.zeros(self.best.root.shape)
        for each, chance in zip(self.others, self.chances, strict=True):
            distance = each.shift - self.best.shift
            total += chance * (each.root.T @ each.root + np.outer(distance, distance))
        return total

    def degrees(self, directions: Floats, df_resid: int) -> Floats:
        """Satterthwaite's, for each column: the logarithm of a variance on ν degrees of freedom has variance 2/ν."""
        logs = np.log([((each.root @ directions) ** 2).sum(axis=0) for each in self.others])
        spread = self.chances @ (logs - self.chances @ logs) ** 2
        return np.maximum(1 / (1 / df_resid + spread / 2), 1)


def first_order(series: Ordered) -> Choice:
    from scipy.optimize import minimize_scalar

    def at(z: float) -> Candidate:
        return Candidate.of(series, Process(math.tanh(z)))

    # The sign of ρ shows only across a whole, odd number of steps.
    steps = series.gaps[np.isfinite(series.gaps)]
    lowest = 0.0 if (steps % 1).any() or not (steps % 2).any() else -_WIDEST
    grid = _zoomed(at, [(lowest, _WIDEST)], 32)
    centre, step = grid.nodes[int(grid.log_likelihoods.argmax()), 0], grid.cell[0]
    bounds = max(centre - step, lowest), min(centre + step, _WIDEST)
    found = minimize_scalar(lambda z: -at(z).log_likelihood, bounds=bounds, method="bounded", options={"xatol": 1e-10})
    uniform_in_rho = -2 * np.log(np.cosh(grid.nodes[:, 0]))
    return Choice(at(found.x), grid.candidates, _chances(grid.log_likelihoods + uniform_in_rho))


def serial(series: Ordered) -> Choice:
    """The grid is even in the logarithms of the memory, and of the innovations' variance over the white noise's."""

    def stationary(log_memory: float, log_ratio: float) -> Candidate:
        rho = math.exp(-math.exp(-log_memory))
        return Candidate.of(series, Process(rho, 1 / (1 + (1 - rho**2) * math.exp(-log_ratio))))

    def walk(log_ratio: float) -> Candidate:
        return Candidate.of(series, Process(1.0, 1 / (1 + math.exp(-log_ratio) / series.mean_age)))

    log_span = math.log(2 * series.mean_age)
    ratios = (-2 * log_span - 1, 6.0)
    grids = _zoomed(stationary, [(-0.5, log_span + 1), ratios], 8), _zoomed(walk, [ratios], 12)
    candidates = [each for grid in grids for each in grid.candidates]
    priors = (1 - _WALK, _WALK)
    logs = [grid.log_likelihoods + math.log(prior * grid.share) for grid, prior in zip(grids, priors, strict=True)]
    return Choice(max(candidates, key=lambda each: each.log_likelihood), candidates, _chances(np.concatenate(logs)))


class _Grid(NamedTuple):
    nodes: Floats
    candidates: list[Candidate]
    log_likelihoods: Floats
    cell: Floats  # its size along each axis
    share: float  # of the whole range, that is in one cell


def _zoomed(at: Callable[..., Candidate], ranges: list[tuple[float, float]], count: int) -> _Grid:
    """A grid of `count` nodes a side, narrowed to where the likelihood is not negligible."""
    least, greatest = low, high = np.transpose(ranges)
    places = np.array(list(product(np.arange(count) + 0.5, repeat=len(ranges))))
    for _ in range(_ZOOMS):
        cell = (high - low) / count
        nodes = low + places * cell
        candidates = [at(*node) for node in nodes.tolist()]
        logs = np.array([each.log_likelihood for each in candidates])
        likely = nodes[logs > logs.max() - _NEGLIGIBLE]
        low, high = np.maximum(likely.min(axis=0) - cell, least), np.minimum(likely.max(axis=0) + cell, greatest)
        if np.prod((high - low) / (count * cell)) > 0.4:
            break
    return _Grid(nodes, candidates, logs, cell, float(np.prod(cell / (greatest - least))))


def _chances(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()
