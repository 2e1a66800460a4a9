"""The fast route: chooses each column's shift and scale, runs the C kernel, and bounds its error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from leastwise.arithmetic import kernel
from leastwise.arithmetic.expansion import LARGEST_WHOLE, Expansion
from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Block, Key
from leastwise.moments.moments import EMPTY_SCALE, GRAM_BITS, PRECISE_RADIUS, Moments, shifted, survey_weights
from leastwise.support.arrays import Array, Floats

TAIL_ERROR = 2.0**-97  # of a product of values that were each worked out to two doubles

_CUT_ERROR = 2.0**-96  # of keeping only so many bits of an exact product
_SAMPLE = 32
_LONGEST_BLOCK = 512

Products = tuple[tuple[Floats, Floats] | None, Floats]  # high and low parts, unless they failed; and the extremes
Run = tuple[Floats, Floats, Floats, Array, Floats]  # those parts, the shifts, the scales' powers and the extremes


def kernel_moments(
    keys: tuple[Key, ...],
    columns: Sequence[Array],
    tails: Mapping[int, Expansion],
    weights: Array | None,
    rounding: Floats,
    exact: bool = True,
) -> tuple[Moments, Floats, Floats] | None:
    """The moments of [1, *columns] with each column's least and greatest value. Unless `exact`, each product
    is rounded, which only the wide route can make good.

    None if the kernel cannot vouch for them: a value is missing or infinite, an integer needs two doubles, or the
    weights are not all positive and within 90 orders of magnitude.
    """
    inputs = [np.broadcast_to(1.0, len(columns[0])), *columns]
    if not kernel.can_read([*inputs, *([] if weights is None else [weights])]):
        return None
    least, most, log_weights = (1.0, 1.0, 0.0) if weights is None else survey_weights(weights)
    if not _are_moderate(least, most):
        return None
    weight_power, wide = int(np.frexp(most)[1]) // 2, list(tails)
    extra = [sum(tail[1:], tail[0]) for tail in tails.values()]

    def multiply(frame: Floats) -> Products:
        frames = _with_weights(np.concatenate([frame, frame[wide]]), weights is not None, weight_power)
        totals, found = kernel.cross_products([*inputs, *extra], weights, frames, exact)
        if totals:
            return _with_tails_folded(*totals, wide), found[: len(inputs)]
        # A NaN in the data, or an overflow, which only a value far outside the sample can cause.
        if np.abs(found[: len(inputs)] * frame[:, 1:]).max() < 2.0**100:
            return None, np.full_like(frame, np.nan)
        return None, np.array([(array.min(), array.max()) for array in inputs], float)

    sample = np.array([array[:: max(len(array) // _SAMPLE, 1)] for array in inputs], float)
    rows = len(inputs[0])
    error = kernel.error_bound(rows, weights is not None, exact)
    if tails:
        error += TAIL_ERROR
    if not (result := _bounded(keys, multiply, sample, wide, weight_power, error, exact)):
        return None
    moments, extremes = result
    is_integer = np.array([array.dtype.kind in "iu" for array in inputs])
    if (np.abs(extremes[is_integer]) >= LARGEST_WHOLE).any():
        return None
    return replace(moments, rounding=rounding, rows=rows, log_weights=log_weights), extremes[:, 0], extremes[:, 1]


def surveyed_moments(
    sample: Block, stretch: Callable[[int, int], Sequence[Array]], edges: Sequence[int]
) -> tuple[Moments, kernel.Survey] | None:
    """The moments of rows that are given a stretch at a time, less their gaps, with no rounding stated.

    A stretch has the columns of `sample` but the first, then any weights. Integers must each fit in a double.
    """
    is_weighted, surveys = sample.weights is not None, list[kernel.Survey]()
    weight_power = 0 if sample.weights is None else int(np.frexp(sample.weights.max())[1]) // 2

    if abs(weight_power) > 450:
        return None

    def with_ones(start: int, stop: int) -> list[Array]:
        return [np.broadcast_to(1.0, stop - start), *stretch(start, stop)]

    def multiply(frame: Floats) -> Products:
        frames = _with_weights(frame, is_weighted, weight_power)
        totals, survey = kernel.surveyed_products(with_ones, edges, is_weighted, frames)
        surveys.append(survey)
        is_sound = totals and (not is_weighted or _are_moderate(*survey.extremes[-1]))
        return (totals, survey.extremes[: len(frame)]) if is_sound else (None, np.full_like(frame, np.nan))

    # Each stretch may end in a short block of the kernel's.
    error = kernel.error_bound(edges[-1] + _LONGEST_BLOCK * len(edges), is_weighted)
    if not (result := _bounded(sample.columns.keys, multiply, sample.columns.values, [], weight_power, error, True)):
        return None
    survey = surveys[-1]
    return replace(result[0], rows=edges[-1] - len(survey.gaps), log_weights=survey.log_weights), survey


def _are_moderate(least: float, most: float) -> bool:
    return 2.0**-900 < least <= most < 2.0**900 and least > most * 2.0**-300


def _with_weights(frame: Floats, is_weighted: bool, weight_power: int) -> Floats:
    return np.concatenate([frame, [[0, 4.0**-weight_power]]]) if is_weighted else frame


def _bounded(
    keys: tuple[Key, ...],
    multiply: Callable[[Floats], Products],
    sample: Floats,
    wide: list[int],
    weight_power: int,
    error: float,
    exact: bool,
) -> tuple[Moments, Floats] | None:
    """The moments with the shifts put back, and the extremes. `error` is relative to the shifted columns' norms."""
    if not (result := _run_shifted_and_scaled(multiply, sample, wide, exact)):
        return None
    high, low, shift, power, extremes = result
    spread = np.sqrt(high.diagonal())
    offsets = np.ldexp(shift, power[0] - power)  # in multiples of the scaled column of ones
    norms = spread + np.abs(offsets) * spread[0]
    grown = np.frexp(norms)[1] + 1  # entries under a half fill their first limb
    shrink = np.ldexp(1.0, -grown)
    spread, norms = spread * shrink, norms * shrink
    parts = [part * np.outer(shrink, shrink) for part in ([high, low] if exact else [high])]
    del result, high, low  # for wide data, these hold every thread's totals
    gram = Fixed.of_sum(parts, (98 if exact else 58) - 2 * int(np.frexp(spread)[1].min()))
    if shift.any():
        gram = shifted(gram, offsets * shrink / shrink[0]).rounded(GRAM_BITS)
    scale = np.where(norms > 0, power + grown + weight_power, EMPTY_SCALE)
    radius = np.sqrt(error + _CUT_ERROR) * spread + 2 * PRECISE_RADIUS * norms
    return Moments(keys, gram, scale, shift, radius, np.zeros(len(keys)), 0), extremes


@np.errstate(all="ignore")
def _run_shifted_and_scaled(
    multiply: Callable[[Floats], Products], sample: Floats, wide: list[int], exact: bool
) -> Run | None:
    """Guesses shifts and scales from a sample. If the true extremes show the guess wrong, runs again on those."""
    extremes = np.stack([sample.min(axis=1), sample.max(axis=1)], axis=1)
    for narrowness in (16, 2):
        if not np.isfinite(extremes).all():
            return None
        shift = _narrow_middles(extremes, narrowness) if exact else _rough_means(sample)
        shift[[0, *wide]] = 0
        power = np.clip(np.frexp(np.abs(extremes).max(axis=1))[1], -1000, 1000)
        totals, extremes = multiply(np.stack([shift, np.ldexp(1.0, -power)], axis=1))
        if totals is None:
            continue
        ratios, largest = extremes / shift[:, None], np.abs(extremes).max(axis=1)
        shifts_serve = not exact or ((ratios > 0.5) & (ratios < 2))[shift != 0].all()
        if shifts_serve and (np.abs(np.log2(largest) - power)[largest > 0] < 100).all():
            return *totals, shift, power, extremes
    return None


def _narrow_middles(extremes: Floats, narrowness: int) -> Floats:
    """A subtraction is exact within a factor of two, so only a narrow column can be shifted without loss."""
    middle = extremes[:, 0] / 2 + extremes[:, 1] / 2
    return np.where(narrowness * (extremes[:, 1] - extremes[:, 0]) < np.abs(middle), middle, 0.0)


def _rough_means(sample: Floats) -> Floats:
    """Of the columns that lie well to one side of zero. With few bits, they are quick to put back."""
    means = sample.mean(axis=1)
    spreads = np.abs(sample - means[:, None]).mean(axis=1)
    unit = np.ldexp(1.0, np.frexp(spreads)[1] - 4)
    return np.where(np.abs(means) > spreads, np.rint(means / unit) * unit, 0.0)


def _with_tails_folded(high: Floats, low: Floats, wide: list[int]) -> tuple[Floats, Floats]:
    """A tail is 2⁻⁵³ of its column, so its products belong with the low parts."""
    count = len(high) - len(wide)
    if wide:
        cross = np.zeros((count, count))
        cross[wide] = high[count:, :count]
        low = low[:count, :count] + (cross + cross.T)
    return high[:count, :count], low
