"""Rows that dwarf the rest, as a fill value of 1e20 or a weight of 1e30 does.

Such a row is nearly all of a column's norm, so beside the norm the other rows look like rounding. They are not: each
row is rounded relative to its own size. So the moments get more bits, and what counts as rounding is judged on a second
set of moments, in which those rows are scaled down to the size of the others.
"""

import numpy as np

from leastwise.arithmetic.fixed import span
from leastwise.design.block import Columns
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Integers

DOMINANT_BITS = 20  # a value dominates if it is this far above its column's upper quartile
_POWERS = 1 << 13  # more than there are, weights included


def excess_bits(columns: Columns, half: Integers | None) -> Integers | None:
    """How far each row dominates, or None if none does. A row is weighted by 2^half."""
    values, sparse = columns.values, columns.sparse
    entries = [values.ravel("K"), *([sparse.values[0].ravel()] if sparse else [])]
    spread = 0 if half is None else int(half.max() - half.min())
    if all(most < least * 2.0 ** (DOMINANT_BITS - spread) for least, most in map(span, entries)):
        return None
    excess = np.zeros(values.shape[1], np.int32)
    sizes = np.abs(values)
    large = sizes > sizes.max(axis=1, keepdims=True) * 2.0 ** min(spread - DOMINANT_BITS, 1)
    suspects = values[2 * np.count_nonzero(large, axis=1) <= np.count_nonzero(values, axis=1)]
    column, row = np.nonzero(suspects)
    _raise_to_excess(excess, row, column, np.frexp(suspects[column, row])[1], half)
    if sparse:
        used = sparse.values[0] != 0
        _raise_to_excess(excess, sparse.rows[used], sparse.columns[used], np.frexp(sparse.values[0][used])[1], half)
    return excess if excess.any() else None


def _raise_to_excess(excess: Integers, row: Integers, column: Integers, power: Integers, half: Integers | None) -> None:
    keys = column.astype(np.int64) * _POWERS + power + (0 if half is None else half[row])
    counts = np.bincount(column)
    quartiles = np.sort(keys)[np.cumsum(counts) - counts + (counts - 1) * 3 // 4]
    above = keys - quartiles[column]
    np.maximum.at(excess, row[above > DOMINANT_BITS], above[above > DOMINANT_BITS])


def dwarfed() -> LeastwiseError:
    return LeastwiseError(
        "A few values or weights are so much larger than the rest that the other rows are lost beside them. "
        "If they stand for missing values, mark them as missing; otherwise leave those rows out."
    )
