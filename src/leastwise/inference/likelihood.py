"""The loss and the Gaussian likelihood at the estimate or anywhere else."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.data.matrices import real
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.rounding import half_square
from leastwise.support.wording import listed, quoted


def _scaled_square(estimate: Estimate, coef: Any) -> float:
    if coef is None:
        return estimate.squares.residual
    estimate.require("moments", "The loss at other coefficients")
    if isinstance(coef, Mapping):
        coef = [coef[name] for name in estimate.design.names] if coef.keys() == set(estimate.design.names) else []
    values = real(coef, "coef").astype(float)
    if values.shape != estimate.coef.shape or (np.isnan(values) & ~np.isnan(estimate.coef)).any():
        raise LeastwiseError(f"Give one number for each of {listed([quoted(name) for name in estimate.design.names])}.")
    return float(estimate.system.square(estimate.system.residual_for(values[None])))


def loss(estimate: Estimate, coef: Any) -> float:
    return half_square(_scaled_square(estimate, coef), estimate.squares.power)


def maximum(estimate: Estimate) -> float:
    squares = estimate.squares
    if squares.perfect or not (squares.residual and estimate.df_resid and estimate.offers("likelihood")):
        return math.nan
    log_variance = math.log(squares.residual / estimate.n) + squares.power * math.log(4)
    return (estimate.log_weights - estimate.n * (math.log(2 * math.pi) + 1 + log_variance)) / 2


def log_likelihood(estimate: Estimate, coef: Any, sigma: float | None) -> float:
    if coef is None and sigma is None:
        return maximum(estimate)
    estimate.require("likelihood", "The likelihood")
    if sigma is not None and not 0 < sigma < math.inf:
        raise LeastwiseError(f"sigma must be a positive number, not {quoted(sigma)}.")
    root_mean_square = estimate.unscaled(math.sqrt(_scaled_square(estimate, coef) / estimate.n))
    sigma = sigma or root_mean_square or math.nan
    ratio = root_mean_square / sigma
    return (estimate.log_weights - estimate.n * (math.log(2 * math.pi) + 2 * math.log(sigma) + ratio * ratio)) / 2
