"""The covariance of a quantile fit: τ(1 − τ)·H⁻¹JH⁻¹, where H weighs each row by the noise's density at the fit.

Koenker (2005), "Quantile Regression", section 3.4. The density comes from the gap between the planes of two nearby
quantiles (Hendricks and Koenker; quantreg's "nid"), or where they meet, from a kernel (Powell; quantreg's "ker").
"""

import math
from collections.abc import Callable
from functools import partial
from operator import add
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.estimators.resistant.scores import Inverse
from leastwise.estimators.resistant.space import Points, Space
from leastwise.support.arrays import Floats

Density = Callable[[Points], Floats]  # of each weighted residual

_NORMAL = NormalDist()
_TOUCHING = 1e-9


def bandwidth(quantile: float, n: int) -> float:
    """Hall and Sheather's (1988), halved until it fits between 0 and 1."""
    z = _NORMAL.inv_cdf(quantile)
    width = (_NORMAL.inv_cdf(0.975) ** 2 * 1.5 * _NORMAL.pdf(z) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
    while width >= min(quantile, 1 - quantile):
        width /= 2
    return width


def by_gap(step: Floats, width: float, points: Points) -> Floats:
    """`step` leads from the plane that is `width` below the quantile to the one as far above."""
    gaps = step @ points.coordinates
    return 2 * width / np.where(gaps > _TOUCHING * math.hypot(*step) * points.norms, gaps, np.inf)


def by_kernel(space: Space, plane: Floats, scale: float, points: Points) -> Floats:
    distances = np.minimum(np.abs(space.residuals(points, plane)) * points.root_weights / scale, 40)
    return np.exp(-(distances**2) / 2) / (math.sqrt(2 * math.pi) * scale) * points.root_weights


def kernel_scale(residuals: Floats, quantile: float, width: float) -> float:
    first, third = np.quantile(residuals, [0.25, 0.75])
    spread = min(float(residuals.std(ddof=1)), (third - first) / 1.34)
    return (_NORMAL.inv_cdf(quantile + width) - _NORMAL.inv_cdf(quantile - width)) * spread


class Sandwich(NamedTuple):
    bread: Inverse
    matrix: Floats


def sandwich(space: Space, rows: Rows, quantile: float, widening: float, density: Density) -> Sandwich | None:
    """None if the density leaves some coefficient unmeasured. Every standard error is multiplied by `widening`."""
    sums = rows.fold(partial(_block_sums, space, density), add, space.precise)
    assert sums is not None
    bread = Inverse.of(sums[0] / widening)
    if len(bread.null):
        return None
    return Sandwich(bread, quantile * (1 - quantile) * bread.matrix @ sums[1] @ bread.matrix)


def _block_sums(space: Space, density: Density, block: Block) -> Floats:
    sums = np.zeros((2, space.rank, space.rank))
    for _, points in space.chunks(block):
        weighted = points.coordinates * points.root_weights
        sums += (weighted * density(points)) @ points.coordinates.T, weighted @ weighted.T
    return sums
