"""Sums by group, for any number of groups, in time that grows with the rows alone."""

from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Floats, Integers


def factorised(keys: Integers) -> tuple[Integers, Integers]:
    """The distinct keys in order, and each row's number among them."""
    if int(keys.max()) - (first := int(keys.min())) >= len(keys):
        return np.unique(keys, return_inverse=True)
    offsets = keys.astype(np.intp) - first  # small whole numbers need no sorting
    seen = np.bincount(offsets) > 0
    return np.flatnonzero(seen) + first, offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]


@dataclass(frozen=True)
class KeyedSums:
    runs: tuple[tuple[Integers, Floats], ...] = ()  # keys, and a column of sums for each; a key may be in several

    @classmethod
    def of(cls, keys: Integers, values: Floats) -> "KeyedSums":
        """Adds up the columns of `values` that share a key."""
        keys, codes = factorised(keys)
        sums = np.zeros((len(values), len(keys)))
        for total, row in zip(sums, values, strict=True):
            np.add.at(total, codes, row)
        return cls(((keys, sums),))

    def __add__(self, other: "KeyedSums") -> "KeyedSums":
        """Later runs wait until they outweigh the first, which keeps the work linear."""
        both = KeyedSums(self.runs + other.runs)
        first, *waiting = (len(keys) for keys, _ in both.runs)
        return KeyedSums((both.totals(),)) if sum(waiting) > first else both

    def totals(self) -> tuple[Integers, Floats]:
        keys, sums = zip(*self.runs, strict=True)
        return self.runs[0] if len(keys) == 1 else self.of(np.concatenate(keys), np.hstack(sums)).runs[0]
