"""Averages a grid of models of the noise by their restricted likelihood (Harville, 1974).

Every model's forecast is linear in its coefficients, its seasonal effects and its serial noise. So the mean and the
covariance of those over the whole grid give the averaged forecast, with the models' disagreement in its variance.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from leastwise.inference.forecasting.kalman import Schedule, filtered
from leastwise.support.arrays import Floats

_RHOS = (0.6, 0.9, 1.0)
_SERIAL_SHARES = (0.003, 0.03, 0.2, 0.6, 0.99)
# The variance of the seasonal effects, and of their drift in a cycle. The last is for a pattern that dwarfs the noise.
_SEASONAL = (*product((0.02, 0.3, 10.0), (0.0, 0.1)), (1e4, 0.0))
_SERIES_AT_ONCE = 128  # so that their states stay in the cache


class Posterior(NamedTuple):
    """Each has a first axis of series. The unknowns are the coefficients, the effects, and the noise for each ρ."""

    means: Floats
    covariances: Floats
    variances: Floats  # of what is yet to come: white noise, a cycle's drift, and a serial step for each ρ


@cache
def serial_models(has_seasons: bool) -> Floats:
    grid = product(_RHOS, _SERIAL_SHARES, _SEASONAL if has_seasons else [(0.0, 0.0)])
    return np.array([(rho, 1 - share, share, *seasonal) for rho, share, seasonal in grid])


def ar1_model(rho: float) -> Floats:
    return np.array([[rho, 0.0, 1.0, 0.0, 0.0]])


def rhos_of(models: Floats) -> Floats:
    return np.array(sorted(set(models[:, 0].tolist())))


def averaged(models: Floats, schedule: Schedule, regressors: Floats, responses: Floats) -> Posterior:
    """Both have a row for each time. The regressors are orthonormal."""
    starts = range(0, responses.shape[1], _SERIES_AT_ONCE)
    pieces = [_averaged(models, schedule, regressors, responses[:, k : k + _SERIES_AT_ONCE]) for k in starts]
    return Posterior(*map(np.concatenate, zip(*pieces, strict=True)))


def _averaged(models: Floats, schedule: Schedule, regressors: Floats, responses: Floats) -> Posterior:
    (times, rank), size = regressors.shape, 1 + len(schedule.rates)
    ordinary = regressors.T @ responses  # taken out first, so that a steep trend costs no digits
    found = filtered(models, schedule, np.hstack([regressors, responses - regressors @ ordinary]), rank)
    gram, products = found.products[:, :, :rank], found.products[:, :, rank:]
    inverse = np.linalg.inv(gram)
    coefficients = inverse @ products
    squares = found.squares[:, rank:] - (coefficients * products).sum(axis=1)
    squares = np.maximum(squares, np.finfo(float).tiny)
    deviances = (found.log_variances + np.linalg.slogdet(gram)[1])[:, None] + (times - rank) * np.log(squares)
    weights = np.exp((deviances.min(axis=0) - deviances) / 2)
    weights /= weights.sum(axis=0)

    # Each model's own unknowns are the coefficients, and then its states.
    loadings = np.zeros((len(models), rank + size, rank))
    loadings[:, :rank], loadings[:, rank:] = np.eye(rank), -found.states[:, :, size : size + rank]
    own_means = loadings @ coefficients
    own_means[:, rank:] += found.states[:, :, size + rank :]

    # Among the unknowns of the whole grid, the effects follow the coefficients, and each ρ has a place for its noise.
    rhos, first_noise = rhos_of(models), rank + size - 1
    has_rho, scales = models[:, :1] == rhos, (weights * squares / (times - rank)).T
    means = np.zeros((len(models), first_noise + len(rhos), responses.shape[1]))
    means[:, :rank], means[:, rank:first_noise] = own_means[:, :rank], own_means[:, rank + 1 :]
    means[:, first_noise:] = has_rho[:, :, None] * own_means[:, None, rank]
    mean = np.einsum("ms,mus->su", weights, means)
    apart = np.ascontiguousarray(((means - mean.T) * np.sqrt(weights)[:, None]).transpose(2, 1, 0))
    covariances = apart @ apart.swapaxes(1, 2)
    for noise, alike in enumerate(has_rho.T, first_noise):
        within = loadings[alike] @ (inverse[alike] @ loadings[alike].swapaxes(1, 2))
        within[:, rank:, rank:] += found.states[alike, :, :size]
        places = np.array([*range(rank), noise, *range(rank, first_noise)])
        covariances[:, places[:, None], places] += np.tensordot(scales[:, alike], within, 1)
    mean[:, :rank] += ordinary.T
    return Posterior(mean, covariances, scales @ np.column_stack([models[:, [1, 4]], has_rho * models[:, 2:3]]))
