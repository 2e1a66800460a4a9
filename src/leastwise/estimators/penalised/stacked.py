"""The choices of many small fits at once, in doubles. The first axis is that of the fits, and each has an intercept."""

import numpy as np

from leastwise.estimators.penalised.selection import DEPTHS, HEAVIEST_RIDGE, PENALTIES, STILL_FALLING
from leastwise.support.arrays import Floats, Mask

_SWEEPS = (2, 4, 16, 64, 256)  # of coordinate descent, between checks
_CLEAR = 1e-9  # of the terms of a gradient: a column nearer than this to entering is in doubt
_SOUND = 1e-4  # the least share of its terms that a variance or an error may be, so that it keeps 12 digits
_TIE = 1e-12  # of the terms of a held-out error
_FIRMEST = 1e-6  # the least curvature along which doubles can place a minimum well enough


def _standardised(covariances: Floats, has_slope: Mask) -> tuple[Floats, Floats, Floats]:
    """G, c, and the columns' deviations. One with no slope counts as infinitely wide, so it has no pull."""
    deviations = np.where(has_slope, np.sqrt(np.einsum("...ii->...i", covariances)[..., :-1]), np.inf)
    gram = covariances[..., :-1, :-1] / deviations[..., None] / deviations[..., None, :]
    np.einsum("...ii->...i", gram)[:] = 1
    gram[~np.isfinite(gram)] = 0
    return gram, covariances[..., -1, :-1] / deviations, deviations


def signs_of(covariances: Floats, has_slope: Mask, is_free: Mask, alpha: float, l1_ratio: float) -> tuple[Floats, Mask]:
    """Of the slopes at the minimum, with the fits for which they are sure. The last column is the response.

    Coordinate descent proposes them, and the conditions of Karush, Kuhn and Tucker confirm them.
    """
    gram, products, _ = _standardised(covariances, has_slope)
    l1, identity = alpha * l1_ratio * ~is_free, np.eye(len(is_free))
    gram += identity * alpha * (1 - l1_ratio) * ~is_free
    slopes, signs, is_sure = np.zeros(products.shape), np.zeros(products.shape), np.zeros(len(gram), bool)
    waiting = np.flatnonzero(np.linalg.eigvalsh(gram)[:, 0] > _FIRMEST)
    for sweeps in _SWEEPS:
        matrix, pulls, own = gram[waiting], products[waiting], slopes[waiting]
        for j in np.tile(np.arange(len(l1)), sweeps):
            pull = pulls[:, j] - np.einsum("gi,gi->g", matrix[:, j], own) + matrix[:, j, j] * own[:, j]
            own[:, j] = (pull - pull.clip(-l1[j], l1[j])) / matrix[:, j, j]
        is_active, guess = (own != 0) | is_free, np.sign(own)
        block = np.where(is_active[:, None] & is_active[..., None], matrix, identity)
        exact = np.linalg.solve(block, ((pulls - l1 * guess) * is_active)[..., None])[..., 0]
        gradient = pulls - np.einsum("gij,gj->gi", matrix, exact)
        margin = _CLEAR * (np.sqrt(covariances[waiting, -1, -1]) + np.abs(exact).sum(axis=1))[:, None]
        holds = np.where(is_active, is_free | (exact * guess > margin), np.abs(gradient) + margin < l1).all(axis=1)
        slopes[waiting], signs[waiting], is_sure[waiting] = own, guess, holds
        if not len(waiting := waiting[~holds]):
            break
    return signs, is_sure


def chosen_ridges(moments: Floats, has_slope: Mask, given: float | None, rule: str) -> tuple[Floats, Floats]:
    """As `validated_penalties` and `Curve.choice`: each fit's penalty, and its held-out error or NaN if in doubt.

    `moments` are fits × folds × layout × layout, of columns that are nearly centred.
    """
    whole = moments.sum(axis=1, keepdims=True)
    training = (whole - moments) / (whole - moments)[..., :1, :1]
    centre, shares = training[..., 0, 1:], (moments[..., 0, 0] / whole[..., 0, 0])[..., None]
    covariances = training[..., 1:, 1:] - centre[..., None] * centre[..., None, :]
    gram, products, deviations = _standardised(covariances, has_slope[:, None])
    sizes, axes = np.linalg.eigh(gram)
    if given is None:
        alphas = np.geomspace(HEAVIEST_RIDGE * np.maximum(has_slope.sum(axis=1), 1), DEPTHS[0], PENALTIES, axis=1)
    else:
        alphas = np.full((len(moments), 1), float(given))

    along = (axes.mT @ products[..., None]) / (sizes[..., None] + alphas[:, None, None])
    slopes = (axes / deviations[..., None]) @ along
    # Each residual, as a combination of the layout's columns: fits × folds × layout × penalties.
    residuals = np.ones((*moments.shape[:3], alphas.shape[1]))
    residuals[:, :, :1] = centre[..., None, :-1] @ slopes - centre[..., None, -1:]
    np.negative(slopes, out=residuals[:, :, 1:-1])
    each = np.einsum("gfia,gfia->gfa", (moments / moments[..., :1, :1]) @ residuals, residuals)
    squares = (shares * each).sum(axis=1)

    every, chosen = np.arange(len(moments)), squares.argmin(axis=1)
    spreads = np.sqrt(np.einsum("gfii->gfi", whole / whole[..., :1, :1]))
    terms, least = ((np.abs(residuals[..., -1]) * spreads).sum(axis=2) ** 2).max(axis=1), squares[every, chosen]
    is_sure = (least > _SOUND * terms) & (sizes[..., 0].min(axis=1) + alphas[:, -1] > _FIRMEST)
    is_sure &= ((deviations**2 > _SOUND * spreads[..., 1:-1] ** 2) | ~has_slope[:, None]).all(axis=(1, 2))
    is_sure &= (shares < 1 - _SOUND).all(axis=(1, 2))
    if given is None:
        doubt = _TIE * terms[:, None]
        is_sure &= (squares <= least[:, None] + doubt).sum(axis=1) == 1
        is_sure &= squares[:, -1] > STILL_FALLING * squares[:, :-1].min(axis=1) + doubt[:, 0]
    if rule == "1se":
        variance = (shares[..., 0] * (each[every, :, chosen] - least[:, None]) ** 2).sum(axis=1)
        excess = squares - (least + np.sqrt(variance / (moments.shape[1] - 1)))[:, None]
        chosen = (excess <= 0).argmax(axis=1)
        is_sure &= (np.abs(excess) > _TIE * terms[:, None]).all(axis=1)
    return alphas[every, chosen], np.where(is_sure, np.sqrt(squares[every, chosen]), np.nan)
