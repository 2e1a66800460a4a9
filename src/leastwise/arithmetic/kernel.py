"""The C kernel from Python: which instruction set is in use, and its tasks, shared out among threads."""

import os
import platform
from collections.abc import Sequence
from enum import IntEnum
from functools import cache

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Array, Floats
from leastwise.support.threads import in_parallel, thread_count
from leastwise.support.wording import listed, quoted

_PAIRS_A_THREAD = 1 << 22  # less work than this does not repay starting a thread
_PAIRS_A_CALL = 1 << 33  # Ctrl-C is heard between calls
_READING = 8  # to read a value takes as long as this many products
_MEMORY_FOR_THREADS = 1 << 30


class Task(IntEnum):
    """_kernel.pyi describes each."""

    EXACT_PRODUCTS = 0
    ROUNDED_PRODUCTS = 1
    RESIDUAL_PRODUCTS = 2


@cache
def instruction_sets() -> dict[str, int]:
    """The lanes of each kernel that this machine runs, fastest first. Empty if none was compiled."""
    try:
        from leastwise.arithmetic import _kernel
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


def can_read(arrays: Sequence[Array]) -> bool:
    """Whether there is a kernel, and these are of types that it takes."""
    types = {array.dtype for array in arrays}
    return kernel_name() != "numpy" and all(dtype.isnative and dtype.char in "df?bhilqBHILQ" for dtype in types)


def error_bound(rows: int, weighted: bool, exact: bool = True) -> float:
    """Of a product of two columns, relative to the product of their norms. docs/accuracy.md derives it."""
    from leastwise.arithmetic._kernel import steps

    lanes, length = instruction_sets()[kernel_name()], steps()
    if not exact:
        return 2.0**-53 * (length + 8)
    in_a_block = (lanes + 0.5) * length * (length + 12) * (2.2 if weighted else 1.01)
    return 2.0**-106 * (in_a_block + 4 * rows / (length * lanes) + 64)


def cross_products(
    columns: Sequence[Array], weights: Array | None, frame: Floats, exact: bool
) -> tuple[tuple[Floats, Floats] | None, Floats]:
    """Their high and low parts, or None if a NaN arose; and each column's least and greatest value.

    `frame` has a shift and a scale for each column, and for any weights.
    """
    count = len(columns)
    threads = _threads(columns, count)
    totals, extremes = np.zeros((threads, count, count, 2)), np.tile([np.inf, -np.inf], (threads, count, 1))
    finite = _run(Task.EXACT_PRODUCTS if exact else Task.ROUNDED_PRODUCTS, columns, weights, frame, extremes, totals)
    found = np.stack([extremes[..., 0].min(axis=0), extremes[..., 1].max(axis=0)], axis=1)
    if not finite:
        return None, np.nan_to_num(found, posinf=0, neginf=0)
    return _merged(totals), found


def residual_products(
    columns: Sequence[Array], weights: Array | None, frame: Floats, combination: Floats
) -> tuple[Floats, Floats]:
    """The product of each column with one combination of them all, which is not rounded on the way; as one row."""
    threads = _threads(columns, _READING)
    totals, pairs = np.zeros((threads, 1, len(columns), 2)), np.stack([combination, np.zeros(len(combination))], axis=1)
    _run(Task.RESIDUAL_PRODUCTS, columns, weights, frame, [pairs] * threads, totals)
    return _merged(totals)


def _threads(columns: Sequence[Array], products_each: int) -> int:
    pairs = len(columns) * (products_each + _READING)
    return max(min(thread_count(), len(columns[0]) * pairs // _PAIRS_A_THREAD, _MEMORY_FOR_THREADS // (16 * pairs)), 1)


def _run(
    task: Task,
    columns: Sequence[Array],
    weights: Array | None,
    frame: Floats,
    extras: Floats | list[Floats],
    outputs: Floats,
) -> bool:
    """On a thread for each output. False if a NaN arose."""
    from leastwise.arithmetic._kernel import run

    name, threads, rows = kernel_name(), len(outputs), len(columns[0])
    arrays = (*columns, *([] if weights is None else [weights]))

    def share(job: tuple[int, int, int]) -> bool:
        thread, start, stop = job
        return run(name, task, arrays, weights is not None, start, stop, frame, extras[thread], outputs[thread])

    products_each = len(columns) if task <= Task.ROUNDED_PRODUCTS else _READING
    stretch = threads * max(_PAIRS_A_CALL // (len(columns) * (products_each + _READING)), 512)
    for start in range(0, rows, stretch):
        edges = [start + min(stretch, rows - start) * k // threads for k in range(threads + 1)]
        if not all(in_parallel(share, [(k, edges[k], edges[k + 1]) for k in range(threads)])):
            return False
    return True


def _merged(totals: Floats) -> tuple[Floats, Floats]:
    from leastwise.arithmetic._kernel import merge

    merge(totals, *totals.shape[1:3])
    return totals[0, ..., 0], totals[0, ..., 1]
