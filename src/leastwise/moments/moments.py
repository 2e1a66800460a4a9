"""The summary from which every fit is made.

Invariant: with uⱼ = √w · xⱼ / 2^scaleⱼ, `gram` holds the products uᵢ·uⱼ. Among the columns less their `shift`,
entry (i, j) is off by at most radiusᵢ · radiusⱼ. Merging is exact, so the order of merges does not matter.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Key
from leastwise.moments.dominance import DOMINANT_BITS
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.frozen import frozen

GRAM_BITS = 240
PRECISE_RADIUS = 2.0**-100  # of a column's norm: what is left when products are exact
EMPTY_SCALE = -5000  # of a column of zeros: below any other, so that any other prevails in a merge

_MOST_BITS = 840


@frozen
class Mixing:
    """Some columns were not summed as they are: y as the residual of a first fit, or the powers of x as those of x − c.

    Their radii are then those of what was summed in their places.
    """

    positions: Integers
    shares: Floats  # a row for each: the column as a combination of what was summed
    own_radius: float = 0.0  # the product of the last one summed with itself may be off by the square of this as well


@frozen
class Moments:
    keys: tuple[Key, ...]  # the column of ones first
    gram: Fixed
    scale: Integers
    shift: Floats  # in the data's units
    radius: Floats
    rounding: Floats  # how finely each column's inputs were stored
    rows: int
    log_weights: float = 0.0
    mixing: Mixing | None = None
    equilibrated: "Moments | None" = None  # the same with dominant rows scaled down, if there are any

    @classmethod
    def of_products(cls, gram: Fixed, radius: Floats, rows: int) -> "Moments":
        """Of numbered columns, with no scale, shift or rounding."""
        zeros = np.zeros(len(radius))
        return cls(tuple(map(Key, range(len(radius)))), gram, zeros.astype(int), zeros, radius, zeros, rows)

    @cached_property
    def floats(self) -> Floats:
        return self.gram.floats()

    @cached_property
    def norms(self) -> Floats:
        return np.sqrt(np.maximum(self.floats.diagonal(), 0))

    @cached_property
    def spreads(self) -> Floats:
        """Norms about the means; for the column of ones, its norm."""
        sums = self.gram[0]
        squares = (self.gram.diagonal() * sums[:1] - sums * sums).floats() / self.floats[0, 0]
        return np.append(self.norms[0], np.sqrt(np.maximum(squares[1:], 0)))

    @cached_property
    def centre(self) -> Floats:
        """The shifts, in multiples of the scaled column of ones."""
        return np.ldexp(self.shift, self.scale[0] - self.scale)

    @cached_property
    def bits(self) -> int:
        """The binary places that the products, and combinations of the columns, are kept to."""
        finest = min(filter(None, self.radius.tolist()), default=1.0)
        return min(max(GRAM_BITS, 36 - 2 * math.frexp(finest)[1]), _MOST_BITS)

    @property
    def rounding_error(self) -> Floats:
        """How far the rounding of its inputs may have moved each column, as a norm."""
        return self.rounding * self.norms

    def with_rounding_error(self, errors: Floats) -> "Moments":
        return replace(self, rounding=np.divide(errors, self.norms, out=np.zeros(len(errors)), where=self.norms > 0))

    @property
    def is_precise(self) -> bool:
        return bool((self.radius <= 1024 * PRECISE_RADIUS * self.norms).all())

    def noise(self, combinations: Floats, against: Floats | None = None) -> Floats:
        """For combinations a and b of the columns, the computed a·b is off by at most noise(a) · noise(b).

        The bound may be tighter if it is known that b is among those `against`.
        """
        if not self.mixing or not (mixed := combinations[..., self.mixing.positions]).any():
            return self._summed_noise(combinations)
        summed, shares = combinations.copy(), self.mixing.shares
        summed[..., self.mixing.positions] = 0
        sum_error = (len(shares) + 8) * 2.0**-53 * np.abs(shares) @ (self.radius + np.abs(self.centre) * self.radius[0])
        noise = self._summed_noise(summed + mixed @ shares) + np.abs(mixed) @ sum_error
        meets_itself = against is None or against[..., -1].any()
        return np.hypot(noise, combinations[..., -1] * self.mixing.own_radius) if meets_itself else noise

    def _summed_noise(self, combinations: Floats) -> Floats:
        sizes = np.abs(combinations)
        if not self.shift.any():
            return sizes @ self.radius
        constant = np.abs(combinations[..., 0] + combinations @ self.centre)
        sum_error = 2.0**-49 * (sizes @ np.abs(self.centre))  # that sum cancels
        return sizes[..., 1:] @ self.radius[1:] + (constant + sum_error) * self.radius[0]

    def _unmixed(self) -> "Moments":
        """With the bound restated for the columns themselves, as a change of rows or columns needs."""
        if not self.mixing:
            return self
        positions, radius = self.mixing.positions, self.radius.copy()
        radius[positions] = self.noise(1.0 * (positions[:, None] == np.arange(len(self.keys))))
        return replace(self, radius=radius, mixing=None)

    def derived(self, **changes: Any) -> "Moments":
        """Of other columns that were worked out from these, with the fields that differ."""
        return replace(self._unmixed(), equilibrated=None, **changes)

    def combine(self, combinations: Fixed) -> "Moments":
        """Of these combinations of the scaled columns, one a row. Each is as uncertain as all that went into it."""
        gram, factors = combinations.inner(self.gram).inner(combinations), combinations.floats()
        radius = np.hypot(self.noise(factors), 2.0 ** (-self.bits / 2))
        combined = Moments.of_products(gram.rounded(self.bits), radius, self.rows)
        return combined.with_rounding_error(np.abs(factors) @ self.rounding_error)

    def select(self, keys: Sequence[Key]) -> "Moments":
        """These columns in this order. One that was never seen is a column of zeros."""
        if keys == self.keys:
            return self
        if self.mixing:
            return self._unmixed().select(keys)
        known = {key: position for position, key in enumerate(self.keys)}
        index = np.array([known.get(key, -1) for key in keys])
        seen = index >= 0
        limbs = self.gram.limbs.take(index, axis=1).take(index, axis=2)
        limbs[:, ~seen] = limbs[:, :, ~seen] = 0
        return replace(
            self,
            keys=tuple(keys),
            gram=Fixed(limbs, self.gram.top),
            scale=np.where(seen, self.scale[index], EMPTY_SCALE),
            shift=self.shift[index] * seen,
            radius=self.radius[index] * seen,
            rounding=self.rounding[index] * seen,
            equilibrated=self.equilibrated and self.equilibrated.select(keys),
        )

    def __sub__(self, other: "Moments") -> "Moments":
        """Without the rows of `other`, which must be among these. The error bounds add, as in a sum."""
        other = other.select(self.keys)
        return self._sum(replace(other, gram=-other.gram, rows=-other.rows, log_weights=-other.log_weights))

    def __add__(self, other: "Moments") -> "Moments":
        """Of both sets of rows."""
        keys = self.keys if self.keys == other.keys else tuple(dict.fromkeys(self.keys + other.keys))
        a, b = self.select(keys), other.select(keys)
        total, (few, many) = a._sum(b), sorted((a.equilibrated or a, b.equilibrated or b), key=lambda part: part.rows)
        # A batch may be too short to show by itself that its rows dominate.
        excess = int((few.scale - many.scale)[many.scale > EMPTY_SCALE].max(initial=0))
        if excess > DOMINANT_BITS and 3 * few.rows <= many.rows:
            few = replace(few, scale=np.where(few.scale > EMPTY_SCALE, few.scale - excess, EMPTY_SCALE))
        elif not (self.equilibrated or other.equilibrated):
            return total
        return replace(total, equilibrated=many._sum(few))

    def _sum(self, other: "Moments") -> "Moments":
        a, b = self._unmixed(), other._unmixed()
        scale, bits = np.maximum(a.scale, b.scale), max(a.bits, b.bits)
        a, b = sorted((a._rescaled(scale, bits), b._rescaled(scale, bits)), key=lambda part: -part.radius[0])
        # b's bound is restated for a's shift; by Cauchy–Schwarz the two then add in quadrature.
        radius = np.hypot(a.radius, b.radius + np.abs(a.centre - b.centre) * b.radius[0])
        gram = (a.gram + b.gram).rounded(bits)
        rounding = np.maximum(a.rounding, b.rounding)
        return Moments(a.keys, gram, scale, a.shift, radius, rounding, a.rows + b.rows, a.log_weights + b.log_weights)

    def _rescaled(self, scale: Integers, bits: int) -> "Moments":
        shrink = np.where(self.scale == EMPTY_SCALE, 1.0, np.ldexp(1.0, self.scale - scale))
        if (shrink == 1).all():
            return replace(self, scale=scale)
        gram = (self.gram * Fixed.of(np.outer(shrink, shrink), bits + 40)).rounded(bits)
        return replace(self, gram=gram, scale=scale, radius=self.radius * shrink)


def shifted(gram: Fixed, offsets: Floats) -> Fixed:
    """The cross-products once each column has had its offset times the first column added to it."""
    offset = Fixed.of(offsets, GRAM_BITS)
    gram = gram + offset[:, None] * gram[:1]
    return gram + gram[:, :1] * offset[None]


def survey_weights(weights: Array) -> tuple[float, float, float]:
    """The least, the greatest and Σ log w, in one pass. The sum means nothing unless the least is positive."""
    found = []
    for start in range(0, len(weights), 1 << 17):
        chunk = weights[start : start + (1 << 17)].astype(float, copy=False)
        least, most = chunk.min(), chunk.max()
        if least > 2.0**-60 and most < 2.0**60 and not len(chunk) % 16:  # one logarithm serves 16 of these
            chunk = chunk.reshape(16, -1).prod(axis=0)
        found.append((least, most, np.log(chunk).sum() if least > 0 else 0.0))
    lows, highs, logs = np.transpose(found)
    return float(lows.min()), float(highs.max()), float(logs.sum())
