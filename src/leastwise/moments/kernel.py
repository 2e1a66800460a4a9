"""The fast route: chooses each column's shift and scale, runs the C kernel on threads, and bounds its error."""

import os
import platform
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from leastwise.arithmetic.expansion import LARGEST_WHOLE, Expansion, two_sum
from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Key
from leastwise.errors import LeastwiseError
from leastwise.moments.moments import EMPTY_SCALE, GRAM_BITS, PRECISE_RADIUS, Moments, shifted, survey_weights
from leastwise.support.arrays import Array, Floats
from leastwise.support.threads import in_parallel, thread_count
from leastwise.support.wording import listed, quoted

TAIL_ERROR = 2.0**-97  # of a product of values that were each worked out to two doubles

_SAMPLE = 32
_PAIRS_A_THREAD = 1 << 22  # less work than this does not repay starting a thread
_PAIRS_A_CALL = 1 << 33  # Ctrl-C is heard between calls
_MEMORY_FOR_THREADS = 1 << 30


@cache
def instruction_sets() -> dict[str, int]:
    """The lanes of each kernel that this machine runs, fastest first. Empty if none was compiled."""
    try:
        from leastwise.moments import _kernel
    except ImportError:
        return {}
    return dict(_kernel.instruction_sets())


def kernel_name() -> str:
    """The instruction set in use, or "numpy" for none. LEASTWISE_KERNEL chooses another."""
    known = [*instruction_sets(), "numpy"]
    if asked := os.environ.get("LEASTWISE_KERNEL"):
        if asked not in known:
            raise LeastwiseError(f"LEASTWISE_KERNEL is {quoted(asked)}, but this installation has {listed(known)}.")
        return asked
    # An x86 processor without AVX2 emulates fma, far more slowly than NumPy's route.
    return "numpy" if known[0] == "portable" and platform.machine() in ("x86_64", "AMD64") else known[0]


def kernel_moments(
    keys: tuple[Key, ...],
    columns: Sequence[Array],
    tails: Mapping[int, Expansion],
    weights: Array | None,
    rounding: Floats,
) -> tuple[Moments, Floats, Floats] | None:
    """The moments of [1, *columns] with each column's least and greatest value.

    None if the kernel cannot vouch for them: a value is missing or infinite, an integer needs two doubles, or the
    weights are not all positive and within 90 orders of magnitude.
    """
    inputs = [np.broadcast_to(1.0, len(columns[0])), *columns]
    if not all(_is_native(array) for array in (*inputs, *([] if weights is None else [weights]))):
        return None
    least, most, log_weights = (1.0, 1.0, 0.0) if weights is None else survey_weights(weights)
    if not (2.0**-900 < least <= most < 2.0**900 and least > most * 2.0**-300):
        return None
    weight_power = int(np.frexp(most)[1]) // 2
    with np.errstate(all="ignore"):
        result = _run_shifted_and_scaled(inputs, tails, weights, weight_power)
    if result is None:
        return None
    high, low, shift, power, extremes = result
    is_integer = np.array([array.dtype.kind in "iu" for array in inputs])
    if (np.abs(extremes[is_integer]) >= LARGEST_WHOLE).any():
        return None

    spread = np.sqrt(high.diagonal())
    offsets = np.ldexp(shift, power[0] - power)  # in multiples of the scaled column of ones
    norms = spread + np.abs(offsets) * spread[0]
    grown = np.frexp(norms)[1]
    shrink = np.ldexp(1.0, -grown)
    spread, norms, both = spread * shrink, norms * shrink, np.outer(shrink, shrink)
    bits = 104 - 2 * int(np.frexp(spread)[1].min())
    gram = Fixed.of_sum([high * both, low * both], bits)
    if shift.any():
        gram = shifted(gram, offsets * shrink / shrink[0]).rounded(GRAM_BITS)
    error = _error_bound(len(inputs[0]), weights is not None) + (TAIL_ERROR if tails else 0)
    moments = Moments(
        keys,
        gram,
        np.where(norms > 0, power + grown + weight_power, EMPTY_SCALE),
        shift,
        np.sqrt(error) * spread + 2 * PRECISE_RADIUS * norms,
        rounding,
        len(inputs[0]),
        log_weights,
    )
    return moments, extremes[:, 0], extremes[:, 1]


def _is_native(array: Array) -> bool:
    return array.dtype.isnative and array.dtype.char in "df?bhilqBHILQ"


def _error_bound(rows: int, weighted: bool) -> float:
    """Relative to the product of two columns' norms. docs/accuracy.md derives it."""
    from leastwise.moments._kernel import steps

    lanes, length = instruction_sets()[kernel_name()], steps()
    in_a_block = (lanes + 0.5) * length * (length + 12) * (2.2 if weighted else 1.01)
    return 2.0**-106 * (in_a_block + 4 * rows / (length * lanes) + 64)


def _run_shifted_and_scaled(
    inputs: list[Array], tails: Mapping[int, Expansion], weights: Array | None, weight_power: int
) -> tuple[Floats, Floats, Floats, Array, Floats] | None:
    """Guesses shifts and scales from a sample. If the true extremes show the guess wrong, runs again on those."""
    step = max(len(inputs[0]) // _SAMPLE, 1)
    sample = np.array([array[::step] for array in inputs], float)
    extremes = np.stack([sample.min(axis=1), sample.max(axis=1)], axis=1)
    wide = list(tails)
    extra = [sum(tail[1:], tail[0]) for tail in tails.values()]
    for narrowness in (16, 2):
        if not np.isfinite(extremes).all():
            return None
        middle = extremes[:, 0] / 2 + extremes[:, 1] / 2
        shift = np.where(narrowness * (extremes[:, 1] - extremes[:, 0]) < np.abs(middle), middle, 0.0)
        shift[[0, *wide]] = 0
        power = np.clip(np.frexp(np.abs(extremes).max(axis=1))[1], -1000, 1000)
        frame = np.stack([shift, np.ldexp(1.0, -power)], axis=1)
        weight_frame = np.empty((0, 2)) if weights is None else [[0, 4.0**-weight_power]]
        totals, found = _run([*inputs, *extra], weights, np.concatenate([frame, frame[wide], weight_frame]))
        if totals is None:  # a NaN in the data, or an overflow, which only a value far outside the sample can cause
            if np.abs(found[: len(inputs)] * frame[:, 1:]).max() < 2.0**100:
                return None
            extremes = np.array([(array.min(), array.max()) for array in inputs], float)
            continue
        extremes = found[: len(inputs)]
        ratios, largest = extremes / shift[:, None], np.abs(extremes).max(axis=1)
        shifts_are_exact = ((ratios > 0.5) & (ratios < 2))[shift != 0].all()
        if shifts_are_exact and (np.abs(np.log2(largest) - power)[largest > 0] < 100).all():
            return *_with_tails_folded(*totals, wide), shift, power, extremes
    return None


def _run(inputs: list[Array], weights: Array | None, frame: Floats) -> tuple[tuple[Floats, Floats] | None, Floats]:
    from leastwise.moments._kernel import accumulate

    name, count, rows = kernel_name(), len(inputs), len(inputs[0])
    pairs = count * (count + 8)
    threads = max(min(thread_count(), rows * pairs // _PAIRS_A_THREAD, _MEMORY_FOR_THREADS // (16 * pairs)), 1)
    totals = np.zeros((threads, count, count, 2))
    extremes = np.tile([np.inf, -np.inf], (threads, count, 1))
    arrays = (*inputs, *([] if weights is None else [weights]))

    def share(job: tuple[int, int, int]) -> bool:
        thread, start, stop = job
        return accumulate(name, arrays, weights is not None, start, stop, frame, totals[thread], extremes[thread])

    finite, stretch = True, threads * max(_PAIRS_A_CALL // pairs, 512)
    for start in range(0, rows, stretch):
        edges = [start + min(stretch, rows - start) * k // threads for k in range(threads + 1)]
        if not (finite := all(in_parallel(share, [(k, edges[k], edges[k + 1]) for k in range(threads)]))):
            break
    found = np.stack([extremes[..., 0].min(axis=0), extremes[..., 1].max(axis=0)], axis=1)
    if not finite:
        return None, np.nan_to_num(found, posinf=0, neginf=0)
    high, low = totals[0, ..., 0], totals[0, ..., 1]
    for other in totals[1:]:
        high, lost = two_sum(high, other[..., 0])
        low = low + (lost + other[..., 1])
    upper = ~np.tri(count, k=-1, dtype=bool)
    return (np.where(upper, high, high.T), np.where(upper, low, low.T)), found


def _with_tails_folded(high: Floats, low: Floats, wide: list[int]) -> tuple[Floats, Floats]:
    """A tail is 2⁻⁵³ of its column, so its products belong with the low parts."""
    count = len(high) - len(wide)
    if wide:
        cross = np.zeros((count, count))
        cross[wide] = high[count:, :count]
        low = low[:count, :count] + (cross + cross.T)
    return high[:count, :count], low
