"""Values held as sums of doubles, so that powers and products are not rounded.

Dekker (1971), "A floating-point technique for extending the available precision".

Invariant: each part is about 2⁻⁵³ of the one before, so each of the `doubles` carries 52 bits.
"""

from fractions import Fraction

import numpy as np

from leastwise.support.arrays import Array, Floats

try:
    from leastwise.arithmetic._expansion import multiply as _multiply_in_c
except ImportError:
    _multiply_in_c = None  # type: ignore[assignment]

Expansion = tuple[Floats, ...]

FAST_DOUBLES = 2
PRECISE_DOUBLES = 4
LARGEST_WHOLE = 2.0**53

_STRETCH = 1 << 13
_FEW = 16  # values of a part, which usually show that it is not all zero


def of(values: Array) -> Expansion:
    """Any real array, exactly. Only 64-bit integers and long doubles can need a second part."""
    high = values.astype(np.float64, copy=False)
    if values.dtype.kind in "iu" and values.itemsize == 8 and np.abs(high).max(initial=0) >= LARGEST_WHOLE:
        return two_sum((values >> 32).astype(np.float64) * 2.0**32, (values & 0xFFFFFFFF).astype(np.float64))
    if values.dtype.kind == "f" and values.itemsize > 8:
        return high, (values - high).astype(np.float64)
    return (high,)


def of_fraction(value: Fraction, doubles: int = PRECISE_DOUBLES) -> list[float]:
    parts: list[float] = []
    for _ in range(doubles):
        parts.append(float(value))
        value -= Fraction(parts[-1])
    return parts


def two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(values: Floats) -> tuple[Floats, Floats]:
    # Rounding the bit pattern cannot overflow as Dekker's multiplication does.
    high = ((values.view(np.int64) + (1 << 26)) & -(1 << 27)).view(np.float64)
    return high, values - high


def two_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def negative(a: Expansion) -> Expansion:
    return tuple(-part for part in a)


def add(a: Expansion, b: Expansion, doubles: int) -> Expansion:
    total = _collect([[*a[k : k + 1], *b[k : k + 1]] for k in range(doubles)])
    for _ in range(len(total) - 2):  # after a cancellation the value may sit in any part
        total = _normalised(list(total))
    return total


def multiply(a: Expansion, b: Expansion, doubles: int) -> Expansion:
    """In C, or a stretch at a time so that the dozens of temporaries stay in the cache."""
    a, b, size = a[:doubles], b[:doubles], len(a[0])
    if a[0].shape != (size,) or b[0].shape != (size,):
        return _multiply(a, b, doubles)
    parts = np.zeros((doubles, size))
    if _multiply_in_c is not None:
        _multiply_in_c((*(np.require(part, float, ("C", "A")) for part in (*a, *b)), *parts), len(a), len(b))
    else:
        for start in range(0, size, _STRETCH):
            rows = slice(start, start + _STRETCH)
            product = _multiply(tuple(part[rows] for part in a), tuple(part[rows] for part in b), doubles)
            parts[: len(product), rows] = product
    return _used(list(parts))


def _multiply(a: Expansion, b: Expansion, doubles: int) -> Expansion:
    levels: list[list[Floats]] = [[] for _ in range(doubles)]
    for i, left in enumerate(a):
        for level, right in enumerate(b[: doubles - i], i):
            if level == doubles - 1:
                levels[level].append(left * right)
            else:
                product, error = two_product(left, right)
                levels[level].append(product)
                levels[level + 1].append(error)
    return _collect(levels)


def divide(a: Expansion, b: Expansion, doubles: int) -> Expansion:
    quotient = [a[0] / b[0]]
    for _ in range(doubles - 1):
        a = add(a, multiply((-quotient[-1],), b, doubles), doubles)
        quotient.append(a[0] / b[0])
    return _normalised(quotient)


def _collect(levels: list[list[Floats]]) -> Expansion:
    """Sums each level of magnitude, handing what it rounds away to the next."""
    parts = []
    for k, level in enumerate(levels):
        if level:
            total = level[0]
            for value in level[1:]:
                if k + 1 < len(levels):
                    total, error = two_sum(total, value)
                    levels[k + 1].append(error)
                else:
                    total = total + value
            parts.append(total)
    return _normalised(parts)


def _normalised(parts: list[Floats]) -> Expansion:
    for k in range(len(parts) - 1, 0, -1):
        parts[k - 1], parts[k] = two_sum(parts[k - 1], parts[k])
    return _used(parts)


def _used(parts: list[Floats]) -> Expansion:
    return (parts[0], *(part for part in parts[1:] if part[:_FEW].any() or part.any()))
