"""The C kernel from Python: which instruction set is in use, and its work, shared out among threads."""

import os
import platform
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Array, Floats, Integers, Mask
from leastwise.support.threads import in_parallel, thread_count
from leastwise.support.wording import listed, quoted

_PAIRS_A_THREAD = 1 << 22  # less work than this does not repay starting a thread
_PAIRS_A_CALL = 1 << 33  # Ctrl-C is heard between calls
_READING = 8  # to read a value takes as long as this many products
_MEMORY_FOR_THREADS = 1 << 30
_RUN, _RUNS = 48, 10  # as in _wide.c: the rows in a sum, and the sums in a block


class Survey(NamedTuple):
    """Of each column and then any weights, over the rows that are not gaps."""

    extremes: Floats
    sums: Floats
    has_fractions: Mask
    log_weights: float
    gaps: Integers  # rows with a value that is not finite, or a weight that is not positive


@cache
def instruction_sets() -> dict[str, int]:
    """The lanes of each kernel that this machine runs, fastest first. Empty if none was compiled."""
    try:
        from leastwise.arithmetic import _kernel
    except ImportError:
        return {}
    return _kernel.instruction_sets()


def kernel_name() -> str:
    """The instruction set in use, or "numpy" for none. LEASTWISE_KERNEL chooses another."""
    known = [*instruction_sets(), "numpy"]
    if asked := os.environ.get("LEASTWISE_KERNEL"):
        if asked not in known:
            raise LeastwiseError(f"LEASTWISE_KERNEL is {quoted(asked)}, but this installation has {listed(known)}.")
        return asked
    # An x86 processor without AVX2 emulates fma, far more slowly than NumPy's route.
    return "numpy" if known[0] == "portable" and platform.machine() in ("x86_64", "AMD64") else known[0]


def can_read(arrays: Sequence[Array]) -> bool:
    """Whether there is a kernel, and these are of types that it takes."""
    types = {array.dtype for array in arrays}
    return kernel_name() != "numpy" and all(dtype.isnative and dtype.char in "df?bhilqBHILQ" for dtype in types)


def error_bound(rows: int, weighted: bool, exact: bool = True) -> float:
    """Of a product of two columns, relative to the product of their norms. docs/accuracy.md derives it."""
    from leastwise.arithmetic._kernel import steps

    if not exact:
        return 2.0**-53 * (_RUN + _RUNS + 6)  # shifts, weights and totals round too
    lanes, length = _lanes(), steps()
    in_a_block = (lanes + 0.5) * length * (length + 12) * (2.2 if weighted else 1.01)
    return 2.0**-106 * (in_a_block + 4 * rows / (length * lanes) + 64)


def residual_error_bound(rows: int) -> float:
    """The same for `residual_products`, apart from the error in the combination itself."""
    return 2.0**-106 * ((_RUN + 4) ** 2 + 4 * rows / _RUN)


def cross_products(
    columns: Sequence[Array], weights: Array | None, frame: Floats, exact: bool
) -> tuple[tuple[Floats, Floats] | None, Floats]:
    """Their high and low parts, or None if a NaN arose; and each column's least and greatest value.

    `frame` has a shift and a scale for each column, and for any weights.
    """
    count = len(columns)
    extremes = np.tile([np.inf, -np.inf], (_threads(len(columns[0]), count, count), count, 1))
    products = (_exact_products if exact else _rounded_products)(columns, weights, frame, extremes)
    found = np.stack([extremes[..., 0].min(axis=0), extremes[..., 1].max(axis=0)], axis=1)
    return products, found if products else np.nan_to_num(found, posinf=0, neginf=0)


def _exact_products(
    columns: Sequence[Array], weights: Array | None, frame: Floats, extremes: Floats
) -> tuple[Floats, Floats] | None:
    from leastwise.arithmetic._kernel import merge, run

    count = len(columns)
    totals = np.zeros((len(extremes), count, count, 2))
    if not _run(partial(run, kernel_name()), count, columns, weights, frame, extremes, totals):
        return None
    merge(totals, count)
    return totals[0, ..., 0], totals[0, ..., 1]


def _rounded_products(
    columns: Sequence[Array], weights: Array | None, frame: Floats, extremes: Floats
) -> tuple[Floats, Floats] | None:
    from leastwise.arithmetic._wide import merge, run

    count, lanes = len(columns), _lanes()
    panels = -(-count // lanes)
    totals, high = np.zeros((len(extremes), panels * (panels + 1) // 2, lanes, 2, lanes)), np.empty((count, count))
    if not _run(partial(run, kernel_name(), False), count, columns, weights, frame, extremes, totals):
        return None
    merge(totals, lanes, count, high)
    return high, np.broadcast_to(0.0, high.shape)


def surveyed_products(
    stretch: Callable[[int, int], Sequence[Array]], edges: Sequence[int], is_weighted: bool, frame: Floats
) -> tuple[tuple[Floats, Floats] | None, Survey]:
    """Exact products with the gaps passed over, or None after an overflow; and a survey, from the same sweep.

    `stretch` gives the columns, then any weights, from one row to another. No stretch crosses one of the `edges`.
    """
    from leastwise.arithmetic._kernel import merge, run

    name, rows, count = kernel_name(), edges[-1], len(frame) - is_weighted
    threads, gaps = _threads(rows, count, count), [np.empty(0, int)]
    totals = np.zeros((threads, count, count, 2))
    surveys = np.tile([np.inf, -np.inf, 0, 0, 0, 0], (threads, len(frame), 1))

    def share(thread: int, start: int, stop: int) -> bool:
        for first, last in pairwise([start, *edges[bisect_right(edges, start) : bisect_right(edges, stop - 1)], stop]):
            inputs, size = tuple(stretch(first, last)), last - first
            found = surveys[thread], totals[thread], (is_gap := np.zeros(size, bool))
            if not run(name, inputs, is_weighted, 0, size, frame, *found):
                return False
            gaps.append(np.flatnonzero(is_gap) + first)
        return True

    finite = _in_shares(share, threads, rows, count * (count + _READING))
    extremes = np.stack([surveys[..., 0].min(axis=0), surveys[..., 1].max(axis=0)], axis=1)
    high, low, fractions, logs = surveys[..., 2:].sum(axis=0).T
    survey = Survey(extremes, high + low, fractions > 0, float(logs[-1]), np.sort(np.concatenate(gaps)))
    merge(totals, count)
    return (totals[0, ..., 0], totals[0, ..., 1]) if finite else None, survey


def residual_products(columns: Sequence[Array], weights: Array | None, frame: Floats, combination: Floats) -> Floats:
    """The product of each column with one combination of them all, which is not rounded on the way; as rows to add."""
    from leastwise.arithmetic._wide import run

    threads, lanes = _threads(len(columns[0]), len(columns), _READING), _lanes()
    totals = np.zeros((threads, -(-len(columns) // lanes), 2, lanes))
    combinations = np.tile(combination, (threads, 1))
    _run(partial(run, kernel_name(), True), _READING, columns, weights, frame, combinations, totals)
    return totals.swapaxes(1, 2).reshape(2 * threads, -1)[:, : len(columns)]


def _lanes() -> int:
    return instruction_sets()[kernel_name()]


def _threads(rows: int, columns: int, products_each: int) -> int:
    pairs = columns * (products_each + _READING)
    return max(min(thread_count(), rows * pairs // _PAIRS_A_THREAD, _MEMORY_FOR_THREADS // (16 * pairs)), 1)


def _run(
    run: Callable[..., bool],
    products_each: int,
    columns: Sequence[Array],
    weights: Array | None,
    frame: Floats,
    extras: Floats,
    outputs: Floats,
) -> bool:
    """On a thread for each output. False if a NaN arose."""
    threads, rows = len(outputs), len(columns[0])
    arrays = tuple(columns) if weights is None else (*columns, weights)

    def share(thread: int, start: int, stop: int) -> bool:
        return run(arrays, weights is not None, start, stop, frame, extras[thread], outputs[thread])

    return _in_shares(share, threads, rows, len(columns) * (products_each + _READING))


def _in_shares(share: Callable[[int, int, int], bool], threads: int, rows: int, pairs: int) -> bool:
    stretch = threads * max(_PAIRS_A_CALL // pairs, 512)
    for start in range(0, rows, stretch):
        edges = [start + min(stretch, rows - start) * k // threads for k in range(threads + 1)]
        if not all(in_parallel(lambda job: share(*job), [(k, edges[k], edges[k + 1]) for k in range(threads)])):
            return False
    return True
