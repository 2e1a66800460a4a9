"""A Kalman filter for white noise, an AR(1) or a random walk, and seasonal effects that drift.

The gains do not depend on the data, so the regressors and any number of responses go through one filter. The products
of their innovations are those of generalised least squares (de Jong, "The diffuse Kalman filter", 1991).
"""

from typing import NamedTuple

import numpy as np

from leastwise.support.arrays import Floats, Integers


class Schedule(NamedTuple):
    """When a series was observed."""

    gaps: Floats  # the steps since the time before; 0 for the first
    noise: Floats  # each time's multiple of the white noise's variance
    seasons: Integers  # times × seasonal terms: which effects each time has
    rates: Floats  # for each seasonal effect, the share of its cycle that passes in a step


class Filtered(NamedTuple):
    """Each has a first axis of models. The states are the serial noise, and then the seasonal effects."""

    states: Floats  # states × (states + columns): their covariance at the last time, beside each column's means
    products: Floats  # regressors × columns, of the standardised innovations
    squares: Floats  # of each column's
    log_variances: Floats  # of the innovations, summed


def filtered(models: Floats, schedule: Schedule, columns: Floats, regressors: int) -> Filtered:
    """A model is a row of ρ and four variances: white, of a serial step, seasonal, and of a cycle's drift.

    `columns` has a row for each time, with the regressors first.
    """
    count, size, width = len(models), 1 + len(schedule.rates), columns.shape[1]
    shapes = (count, size, size + width), (count, regressors, width), (count, width), (count,)
    found, effects = Filtered(*map(np.zeros, shapes)), np.arange(1, size)
    rho, _, serial, seasonal, _ = models.T
    # A random walk may start anywhere, since the constant takes up its first value.
    found.states[:, 0, 0] = serial / np.where(rho == 1, 1, 1 - rho**2)
    found.states[:, effects, effects] = seasonal[:, None]
    try:
        from leastwise.inference.forecasting._kalman import run
    except ImportError:
        run_in_numpy(models, schedule, columns, found)
    else:
        run(*map(np.ascontiguousarray, (models, *schedule, columns)), *found)
    return found


def accumulated(rho: Floats, steps: Floats | Integers) -> Floats:
    """The variance that so many steps add to an AR(1), each with a variance of 1."""
    return np.where(rho == 1, steps, (1 - rho ** (2 * steps)) / np.where(rho == 1, 1, 1 - rho**2))


def run_in_numpy(models: Floats, schedule: Schedule, columns: Floats, found: Filtered) -> None:
    (rho, white, serial, _, drift), (states, products, squares, log_variances) = models.T, found
    size, effects = states.shape[1], np.arange(1, states.shape[1])
    for gap, noise, seasons, observed in zip(schedule.gaps, schedule.noise, schedule.seasons, columns, strict=True):
        decay, seen = rho[:, None] ** gap, [0, *(1 + seasons)]
        states[:, 0] *= decay
        states[:, :, 0] *= decay
        states[:, 0, 0] += serial * accumulated(rho, gap)
        states[:, effects, effects] += np.outer(drift * gap, schedule.rates)
        row = states[:, seen].sum(axis=1)
        row[:, size:] -= observed
        variance = white * noise + row[:, seen].sum(axis=1)
        row /= np.sqrt(variance)[:, None]
        errors = row[:, size:]
        states -= row[:, :size, None] * row[:, None]
        products += errors[:, : products.shape[1], None] * errors[:, None]
        squares += errors**2
        log_variances += np.log(variance)
