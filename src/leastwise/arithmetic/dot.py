"""Σ θⱼ·xⱼ for many rows, rounded once.

The kernel sums in two doubles. Without it, the leading halves of θ and x multiply and add with no rounding, on BLAS,
and doubles are enough for the rest. Either way, a row whose error bound leaves its last bit open is summed again in
three doubles (Ziv's strategy), so the result depends neither on the route nor on the other rows.
"""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.arithmetic import expansion, kernel
from leastwise.arithmetic.expansion import Expansion
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.threads import in_parallel, threads_for

DOUBLES = 3

_CACHED_CELLS = 1 << 16
_CACHED_ROWS = 1 << 13
_CELLS_A_CALL = 1 << 22
_WORK_A_CELL = 4  # as `threads_for` counts it
_SAFE_POWER = 300  # products of such values neither overflow nor underflow


def dot(values: Floats, tails: Mapping[int, Expansion], coefficients: Floats) -> Floats:
    """`values` has a row for each column, with `tails` as in a block. The rows of `coefficients` add up."""
    if kernel.can_read([values]):
        owners = [*range(len(values)), *tails]
        pairs = np.vstack([np.zeros(2), paired(coefficients[:, owners])])
        sums, is_settled = kernel_sums([values, *(tail[0] for tail in tails.values())], pairs)
        if is_settled:
            return sums
    else:
        sums, size = np.empty(values.shape[1]), max(_CACHED_CELLS // len(values), 64)
        for start in range(0, len(sums), size):
            rows = slice(start, start + size)
            sums[rows] = _by_halves(values[:, rows], {j: tail[0][rows] for j, tail in tails.items()}, coefficients)
    unsettled = np.flatnonzero(np.isnan(sums))
    for start in range(0, len(unsettled), _CACHED_ROWS):
        some = unsettled[start : start + _CACHED_ROWS]
        sums[some] = _by_expansions(values, tails, coefficients, some)
    return sums


def paired(coefficients: Floats) -> Floats:
    """A row (high, low) for each, as the kernel takes them."""
    return np.stack([coefficients[0], coefficients[1:].sum(axis=0)], axis=1)


def kernel_sums(columns: Sequence[Array], pairs: Floats, out: Floats | None = None) -> tuple[Floats, bool]:
    """NaN where the error bound leaves the last bit open; and whether there is no such row.

    Each of `columns` is one, or a matrix with a row for each. The first of the `pairs` is a constant to add.
    """
    from leastwise.arithmetic._dot import sums

    name, arrays, rows = kernel.kernel_name(), tuple(columns), columns[0].shape[-1]
    found, size = np.empty(rows) if out is None else out, max(_CELLS_A_CALL // len(pairs), 512)
    if rows <= size:
        return found, sums(name, arrays, pairs, 0, rows, found)
    # Each thread takes the next stretch when it is free, since one may share its processor with a spinning BLAS.
    threads = threads_for(rows, _WORK_A_CELL * len(pairs))
    starts = deque([*range(0, rows, size), *[None] * threads])

    def work(_: int) -> list[bool]:
        return [sums(name, arrays, pairs, at, min(at + size, rows), found) for at in iter(starts.popleft, None)]

    return found, all(map(all, in_parallel(work, range(threads))))


def _by_halves(values: Floats, tails: Mapping[int, Floats], coefficients: Floats) -> Floats | float:
    """NaN where the error bound leaves the last bit open."""
    count, leading = len(values), coefficients[0]
    largest = np.maximum(values.max(axis=1), -values.min(axis=1))
    powers, own_powers, used = np.frexp(largest)[1], np.frexp(leading)[1], (largest != 0) & (leading != 0)
    if not used.any() or np.abs([powers, own_powers]).max() > _SAFE_POWER:
        return np.nan
    # Every product of leading halves is under 2^top, and a multiple of one unit.
    top, bits = int((powers + own_powers)[used].max()), (52 - count.bit_length()) // 2
    halves, own_halves = _rounded(values, powers[:, None] - bits), _rounded(leading, top - powers - bits)
    exact = own_halves @ halves
    rest = ((leading - own_halves) + coefficients[1:].sum(axis=0)) @ halves
    rest += leading @ np.subtract(values, halves, out=halves)
    for j, tail in tails.items():
        rest += leading[j] * tail
    error = count * (2 * count + 8) * 2.0 ** (top - bits - 52)
    low = exact + (rest - error)
    return np.where(low == exact + (rest + error), low, np.nan)


def _rounded(values: Floats, powers: Integers) -> Floats:
    """To multiples of 2^powers."""
    lever = np.ldexp(1.5, powers + 52)
    rounded = values + lever
    rounded -= lever
    return rounded


def _by_expansions(values: Floats, tails: Mapping[int, Expansion], coefficients: Floats, rows: Integers) -> Floats:
    total: Expansion = (np.zeros(len(rows)),)
    for j in np.flatnonzero(coefficients[0]).tolist():
        # A product splits its factors in two, and the leading half of the largest doubles would round to infinity.
        scale = np.where(np.abs(values[j][rows]) > 2.0**1023, 2.0, 1.0)
        value = tuple(part[rows] / scale for part in (values[j], *tails.get(j, ())))
        total = expansion.add(total, expansion.multiply(value, tuple(coefficients[:, [j]] * scale), DOUBLES), DOUBLES)
    return total[0]
