"""The sampling error of the coefficients, from their coordinates along the orthonormal basis."""

import math

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.estimators.estimate import Estimate
from leastwise.support.arrays import Floats


def _loadings(estimate: Estimate) -> Floats:
    """Each estimate's coordinates, as a column; NaN if it is aliased."""
    loadings = estimate.system.loadings[:, estimate.design.columns]
    return np.where(np.isnan(estimate.coef), np.nan, loadings if len(loadings) else [[np.nan]])


def standard_errors(estimate: Estimate) -> Floats:
    if not (estimate.offers("errors") and estimate.rank):
        return np.full(len(estimate.coef), np.nan)
    with np.errstate(over="ignore"):
        return np.ldexp(
            np.sqrt(estimate.variances(_loadings(estimate))), estimate.system.units[estimate.design.columns]
        )


def degrees_of_freedom(estimate: Estimate, stderr: Floats) -> Floats:
    """NaN where the standard error is."""
    degrees = np.full(len(estimate.coef), float(estimate.df_tests))
    if estimate.effective:
        degrees[~np.isnan(estimate.coef)] = estimate.term_degrees()
    return np.where(np.isnan(stderr), np.nan, degrees)


def covariance_matrix(estimate: Estimate) -> Floats:
    estimate.require("errors", "The covariance matrix")
    loadings, units = _loadings(estimate), estimate.system.units[estimate.design.columns]
    robust = estimate.covariance
    scaled = loadings.T @ (robust.matrix @ loadings if robust else estimate.scaled_variance * loadings)
    with np.errstate(over="ignore"):
        return np.ldexp((scaled + scaled.T) / 2, units[:, None] + units)


def overall_f(estimate: Estimate) -> float:
    squares = estimate.squares
    if not (estimate.is_testable and estimate.df_model and squares.total):
        return math.nan
    if not estimate.covariance and estimate.offers("diagnostics"):
        return squares.explained / estimate.df_model / estimate.scaled_variance
    return estimate.wald(*_slopes(estimate))


def overall_degrees(estimate: Estimate) -> float:
    """Those of the denominator of `overall_f`."""
    return estimate.joint_degrees(_slopes(estimate)[0]) if estimate.effective else estimate.df_tests


def _slopes(estimate: Estimate) -> tuple[Floats, Floats]:
    """Every direction but the constant's, and Xθ less the mean of y along them."""
    system = estimate.system
    fitted = Fixed.of(system.deviation[None], 200) - system.residual_for(estimate.coefficients)
    combinations = Fixed.joined([[Fixed.of(np.eye(1, len(system.deviation)), 0)], [fitted]])
    constant, values = combinations.inner(system.moments.gram).inner(system.orthonormal).floats()
    tested = np.linalg.qr(constant[:, None], "complete")[0].T[estimate.rank - estimate.df_model :]
    return tested, tested @ values
