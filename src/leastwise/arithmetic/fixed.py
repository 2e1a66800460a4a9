"""Exact fixed-point arrays whose products run on BLAS.

Ozaki, Ogita, Oishi and Rump (2012), "Error-free transformations of matrix multiplication".

Invariant: a value is Σ limbs[k] · 2^(20·(top − k)), and every limb is a whole number no larger than
1.02 · 2¹⁹. Products of two limbs can then be summed 30,000 at a time with no rounding at all.
Sums and products are exact; only `of` and `rounded` drop bits, and they are told how many to keep.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from leastwise.arithmetic.limbs import BASE, BITS
from leastwise.support.arrays import Floats, Integers

try:
    from leastwise.arithmetic._limbs import carry, cut, span
except ImportError:
    from leastwise.arithmetic.limbs import carry, cut, span

__all__ = ["LONGEST_EXACT_SUM", "Fixed", "span"]

LONGEST_EXACT_SUM = 30_000
_ONE_CALL = 1 << 18  # entries in a product of all the limbs at once
_FEW_STEPS = 1 << 15  # a product of matrices this small sums the pairs of limbs sooner than a loop does
_LIMBS_IN_RANGE = 50  # of doubles


class Fixed:
    __slots__ = ("limbs", "top")

    def __init__(self, limbs: Floats, top: int) -> None:
        self.limbs = limbs
        self.top = top

    @classmethod
    def of(cls, values: Floats, bits: int) -> "Fixed":
        """Finite values, kept to at least `bits` binary places."""
        return cls.of_sum([values], bits)

    @classmethod
    def near(cls, values: Floats) -> "Fixed":
        """To 60 bits of the largest value in each row."""
        smallest_row = span(np.maximum.reduce(np.abs(values), -1, initial=0.0).ravel())[0]
        return cls.of(values, min(60 - math.frexp(smallest_row)[1], 900))

    @classmethod
    def of_sum(cls, parts: Sequence[Floats], bits: int) -> "Fixed":
        """Each part is kept to at least `bits` binary places."""
        flat = [part.astype(float, copy=False).ravel() for part in parts]
        smallest, largest = zip(*map(span, flat), strict=True)
        top, last = math.frexp(sum(largest))[1] // BITS, max(-bits, math.frexp(min(smallest))[1] - 53) // BITS
        if last > top:
            return cls(np.zeros((1, *parts[0].shape)), 0)
        limbs = np.zeros((top - last + 1, *parts[0].shape))
        for values in flat:
            cut(values, BASE**-top, limbs.reshape(len(limbs), -1))
        return _carried(limbs, top)

    @classmethod
    def of_sums(cls, sums: Integers, top: int) -> "Fixed":
        """From limbs that have grown to any size an int64 holds."""
        limbs = np.zeros((len(sums) + 3, *sums.shape[1:]))
        limbs[3:] = sums & ((1 << BITS) - 1)
        limbs[2:-1] += sums >> BITS
        return _carried(limbs, top + 3)

    @classmethod
    def joined(cls, grid: Sequence[Sequence["Fixed"]]) -> "Fixed":
        """One matrix from rows of blocks."""
        top = max(part.top for row in grid for part in row)
        count = max(top - part.top + len(part.limbs) for row in grid for part in row)
        limbs = np.zeros((count, sum(row[0].shape[0] for row in grid), sum(part.shape[1] for part in grid[0])))
        down = 0
        for row in grid:
            across = 0
            for part in row:
                (depth, height, width), first = part.limbs.shape, top - part.top
                limbs[first : first + depth, down : down + height, across : across + width] = part.limbs
                across += width
            down += height
        return cls(limbs, top)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.limbs.shape[1:]

    @property
    def T(self) -> "Fixed":
        return Fixed(self.limbs.swapaxes(-1, -2), self.top)

    def __getitem__(self, index: Any) -> "Fixed":
        return Fixed(self.limbs[(slice(None), *(index if isinstance(index, tuple) else (index,)))], self.top)

    def diagonal(self) -> "Fixed":
        return Fixed(self.limbs.diagonal(axis1=1, axis2=2), self.top)

    def __neg__(self) -> "Fixed":
        return Fixed(-self.limbs, self.top)

    def __add__(self, other: "Fixed") -> "Fixed":
        return self.plus_rows(slice(None), other)

    def plus_rows(self, rows: Any, other: "Fixed") -> "Fixed":
        top = max(self.top, other.top) + 1
        mine, theirs = top - self.top, top - other.top
        limbs = np.zeros((max(mine + len(self.limbs), theirs + len(other.limbs)), *self.shape))
        limbs[mine : mine + len(self.limbs)] = self.limbs
        limbs[theirs : theirs + len(other.limbs), rows] += other.limbs
        return _carried(limbs, top)

    def with_last_row_and_column(self, edge: "Fixed") -> "Fixed":
        """A copy of a symmetric matrix, with this row in both places."""
        top = max(self.top, edge.top)
        mine, theirs = top - self.top, top - edge.top
        limbs = np.zeros((max(mine + len(self.limbs), theirs + len(edge.limbs)), *self.shape))
        limbs[mine : mine + len(self.limbs), :-1, :-1] = self.limbs[:, :-1, :-1]
        taken = limbs[theirs : theirs + len(edge.limbs)]
        taken[:, -1] = taken[:, :, -1] = edge.limbs[:, 0]
        return Fixed(limbs, top)

    def __sub__(self, other: "Fixed") -> "Fixed":
        return self + -other

    def __mul__(self, other: "Fixed") -> "Fixed":
        """Element by element; both must have the same number of axes."""
        short, long = sorted((self.limbs, other.limbs), key=len)
        limbs = np.zeros((len(short) + len(long) + 1, *np.broadcast_shapes(self.shape, other.shape)))
        for k, limb in enumerate(short, 2):
            limbs[k : k + len(long)] += limb * long
        return _carried(limbs, self.top + other.top + 2)

    def inner(self, other: "Fixed") -> "Fixed":
        """self @ other.T, for rows of up to LONGEST_EXACT_SUM entries."""
        (my_count, my_height, length), (count, height, _) = self.limbs.shape, other.limbs.shape
        mine = self.limbs.reshape(my_count * my_height, length)
        products: Iterable[Floats] = ((mine @ limb.T).reshape(my_count, my_height, height) for limb in other.limbs)
        carry_every = LONGEST_EXACT_SUM // max(length, 1)
        if (size := len(mine) * count * height) <= _ONE_CALL:  # and for a matrix with itself, BLAS does half the work
            theirs = mine if other is self else other.limbs.reshape(count * height, length)
            products = pairs = (mine @ theirs.T).reshape(my_count, my_height, count, height).transpose(2, 0, 1, 3)
            if 0 < size * (count + my_count) <= _FEW_STEPS and count <= carry_every:
                sums = _places(count, my_count).dot(pairs.reshape(count * my_count, my_height * height))
                return _carried(sums.reshape(len(sums), my_height, height), self.top + other.top + 2)
        limbs = np.zeros((my_count + count + 1, my_height, height))
        for k, product in enumerate(products, 1):
            limbs[k + 1 : k + 1 + my_count] += product
            if k % carry_every == 0:
                carry(limbs, len(limbs))
        return _carried(limbs, self.top + other.top + 2)

    def __matmul__(self, other: "Fixed") -> "Fixed":
        return self.inner(other.T)

    def masked(self, keep: Any) -> "Fixed":
        return Fixed(self.limbs * keep, self.top)

    def rounded(self, bits: int) -> "Fixed":
        """Kept to at least `bits` binary places."""
        count = self.top + -(-bits // BITS) + 1
        return Fixed(self.limbs[:count], self.top) if count > 0 else Fixed(np.zeros((1, *self.shape)), 0)

    def floats(self) -> Floats:
        """Within two units in the last place."""
        limbs = self.limbs[:_LIMBS_IN_RANGE]
        return (_units(self.top, len(limbs)) @ limbs.reshape(len(limbs), -1)).reshape(self.shape)

    def integers(self) -> tuple[list[int], int]:
        """The entries in row order as whole numbers, and the power of two that they count."""
        entries = []
        for limbs in self.limbs.reshape(len(self.limbs), -1).T.astype(np.int64).tolist():
            whole = 0
            for limb in limbs:
                whole = (whole << BITS) + limb
            entries.append(whole)
        return entries, BITS * (self.top - len(self.limbs) + 1)

    def fractions(self) -> list[Fraction]:
        entries, power = self.integers()
        return [Fraction(whole << max(power, 0), 1 << max(-power, 0)) for whole in entries]

    def expansion(self, doubles: int) -> Floats:
        """A vector as so many rows of doubles, which add up to it. The first is correctly rounded."""
        entries = (self.limbs.T * _units(self.top, len(self.limbs))).tolist()
        for terms in entries:
            for _ in range(doubles):
                terms.append(-math.fsum(terms))
        return 0.0 - np.array([terms[-doubles:] for terms in entries]).reshape(-1, doubles).T


@lru_cache(maxsize=256)
def _units(top: int, count: int) -> Floats:
    """What each limb counts."""
    return np.array([BASE ** (top - k) for k in range(count)])


@lru_cache(maxsize=64)
def _places(count: int, other_count: int) -> Floats:
    """For each limb of a product, 1 for the pairs of limbs that it sums. The first two are left for carries."""
    places = np.add.outer(np.arange(count), np.arange(other_count)).ravel() + 2
    return 1.0 * (np.arange(count + other_count + 1)[:, None] == places)


def _carried(limbs: Floats, top: int) -> Fixed:
    """The first limb must have room for what is carried into it."""
    first, last = carry(limbs, len(limbs))
    return Fixed(limbs[first:last], top - first) if first < last else Fixed(limbs[:1], 0)
