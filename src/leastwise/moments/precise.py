"""The precise route: columns are cut into 20-bit slices, whose products have no rounding at all.

Ozaki, Ogita, Oishi and Rump (2012). The only error is in bits more than 220 places below a column's largest value.
"""

from dataclasses import replace
from itertools import chain

import numpy as np

from leastwise.arithmetic.expansion import PRECISE_DOUBLES
from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Block, SparseColumns
from leastwise.moments.dominance import excess_bits
from leastwise.moments.kernel import TAIL_ERROR
from leastwise.moments.moments import EMPTY_SCALE, GRAM_BITS, PRECISE_RADIUS, Moments, survey_weights
from leastwise.support.arrays import Array, Floats, Integers

_DATA_BITS = 220
_MOST_EXCESS = 300  # bits; squares of much more would leave the range of doubles
_CHUNK_ROWS = 4096


def precise_moments(block: Block) -> Moments:
    # A weight is rest · 4^half. Both sides of a product take 2^half exactly, and one side takes the rest.
    half = None if block.weights is None else (np.frexp(block.weights)[1] - 1) // 2
    rest = None if half is None or block.weights is None else np.ldexp(block.weights, -2 * half)
    if (excess := excess_bits(block.columns, half)) is None:
        return _sliced_moments(block, half, rest, 0)
    equilibrated = _sliced_moments(block, -excess if half is None else half - excess, rest, 0)
    return replace(_sliced_moments(block, half, rest, min(int(excess.max()), _MOST_EXCESS)), equilibrated=equilibrated)


def _sliced_moments(block: Block, half: Integers | None, rest: Floats | None, extra_bits: int) -> Moments:
    data_bits, gram_bits = _DATA_BITS + 2 * extra_bits, GRAM_BITS + 2 * extra_bits
    # Each tail is a column of its own, and is folded into its owner afterwards.
    owners = [row for row, tail in block.columns.tails.items() for _ in tail]
    values = (
        np.vstack([block.columns.values, *chain(*block.columns.tails.values())]) if owners else block.columns.values
    )
    if half is None:
        scale = _powers(np.maximum(values.max(axis=1), -values.min(axis=1)))
    else:
        scale = (_powers(values) + half * (values != 0)).max(axis=1)
    sparse = _SlicedEntries(block.columns.sparse, half, rest, data_bits) if block.columns.sparse else None

    gram = cross = None
    for start in range(0, len(block), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        power = -scale[:, None] if half is None else half[rows] - scale[:, None]
        slices = Fixed.of(np.ldexp(values[:, rows], power, order="C"), data_bits)
        weighted = slices if rest is None else slices * Fixed.of(rest[None, rows], 60)
        gram = _plus(gram, weighted.inner(slices))
        cross = _plus(cross, sparse.times_dense(slices, rows)) if sparse else None
    assert gram is not None

    keys, rounding = block.columns.keys, block.columns.rounding
    if owners:
        shares = np.eye(len(keys), len(values))
        shares[owners, range(len(keys), len(values))] = np.ldexp(1.0, scale[len(keys) :] - scale[owners])
        fold, scale = Fixed.of(shares, gram_bits), scale[: len(keys)]
        gram, cross = fold.inner(gram).inner(fold), cross and cross.inner(fold)
    if sparse and cross:
        gram = Fixed.joined([[gram, cross.T], [cross, sparse.times_itself()]])
        keys, rounding = keys + sparse.entries.keys, np.concatenate([rounding, sparse.entries.rounding])
        scale = np.concatenate([scale, sparse.scale])
    radius = PRECISE_RADIUS * 2.0**-extra_bits
    if owners or (block.columns.sparse and len(block.columns.sparse.values) > 1):  # tails were themselves rounded
        radius = np.sqrt(TAIL_ERROR) if block.columns.doubles < PRECISE_DOUBLES else PRECISE_RADIUS
    return Moments(
        keys,
        gram.rounded(gram_bits),
        scale,
        np.zeros(len(keys)),
        radius * np.sqrt(gram.diagonal().floats()),
        rounding,
        len(block),
        0.0 if block.weights is None else survey_weights(block.weights)[2],
    )


def _powers(values: Floats) -> Integers:
    """The powers of two that bring values under a half, where they fill the first slice."""
    return np.where(values, np.frexp(values)[1] + 1, EMPTY_SCALE)


def _plus(total: Fixed | None, more: Fixed) -> Fixed:
    return more if total is None else total + more


class _SlicedEntries:
    """The same slicing for sparse columns: each slice is a sparse matrix with the one pattern."""

    def __init__(self, entries: SparseColumns, half: Integers | None, rest: Floats | None, bits: int) -> None:
        self.entries = entries
        owners = entries.rows
        raised = 0 if half is None else half[owners] * (entries.values[0] != 0)
        self.scale = np.full(len(entries.keys), EMPTY_SCALE, np.int32)
        np.maximum.at(self.scale, entries.columns, _powers(entries.values[0]) + raised)
        power = raised - self.scale[entries.columns]
        self.plain = Fixed.of_sum([np.ldexp(part, power) for part in entries.values], bits)
        self.weighted = self.plain if rest is None else self.plain * Fixed.of(rest[owners], 60)
        self.matrices = [entries.matrix(limb) for limb in self.weighted.limbs]

    def times_dense(self, slices: Fixed, rows: slice) -> Fixed:
        count, width, height = slices.limbs.shape
        stacked = np.ascontiguousarray(slices.limbs.reshape(count * width, height).T)
        sums = self._sums(count, width)
        for k, matrix in enumerate(self.matrices):
            products = (matrix[rows].T @ stacked).reshape(-1, count, width)
            sums[k : k + count] += products.swapaxes(0, 1).astype(np.int64)
        return Fixed.of_sums(sums, self.weighted.top + slices.top)

    def times_itself(self) -> Fixed:
        """In 64-bit integers, which hold the sums for a whole block."""
        sums = self._sums(len(self.plain.limbs), len(self.entries.keys))
        plain = [self.entries.matrix(limb.astype(np.int64)) for limb in self.plain.limbs]
        for k, matrix in enumerate(self.matrices):
            transposed = matrix.astype(np.int64).T.tocsr()
            for level, other in enumerate(plain, k):
                product = (transposed @ other).tocoo()
                sums[level, product.row, product.col] += product.data
        return Fixed.of_sums(sums, self.weighted.top + self.plain.top)

    def _sums(self, limbs: int, width: int) -> Array:
        return np.zeros((len(self.matrices) + limbs - 1, len(self.entries.keys), width), np.int64)
