"""64-bit hashes by SplitMix64 (Steele, Lea and Flood, 2014). Seeded folds and samples depend on their exact values."""

from collections.abc import Sequence

import numpy as np

from leastwise.support.arrays import Array, Integers


def scrambled(numbers: Array, start: int | np.integer = 0) -> Array:
    """Of unsigned 64-bit numbers. Each `start` gives another sequence."""
    return _finalised(numbers * np.uint64(0x9E3779B97F4A7C15) + np.uint64(start))


def combined(columns: Sequence[Integers]) -> Integers:
    """One key for each combination of keys."""
    keys = columns[0]
    for column in columns[1:]:
        keys = _finalised(keys.astype(np.int64).view(np.uint64)).view(np.int64) + column
    return keys


def _finalised(numbers: Array) -> Array:
    """In place."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers ^= numbers >> np.uint64(shift)
        numbers *= np.uint64(multiplier)
    numbers ^= numbers >> np.uint64(31)
    return numbers
