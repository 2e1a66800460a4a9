"""A column once its cells are understood: numbers, or labels."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.expansion import Expansion
from leastwise.data.levels import literal_level
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.frozen import frozen

# "date" counts days and "datetime" seconds since 1970. "boolean" is a category that can also serve as 0 and 1.
Kind = Literal["number", "date", "datetime", "boolean", "category"]

DOUBLE_ROUNDING = 2.0**-53


@frozen
class Numbers:
    parts: Expansion  # NaN where missing
    rounding: float  # how finely the values were stored, relative to their size; 0 for whole numbers

    @classmethod
    def of(cls, values: Array) -> "Numbers":
        parts = expansion.of(values)
        return cls(parts, stored_rounding(parts[0], values.dtype))

    def take(self, rows: Array | slice) -> "Numbers":
        return Numbers(tuple(part[rows] for part in self.parts), self.rounding)


def type_rounding(dtype: np.dtype[np.generic]) -> float:
    return {2: 2.0**-11, 4: 2.0**-24}.get(dtype.itemsize, DOUBLE_ROUNDING) if dtype.kind == "f" else 0.0


def stored_rounding(values: Floats, dtype: np.dtype[np.generic]) -> float:
    """Whole numbers are exact, up to the size at which their type would start to round them."""
    rounding = type_rounding(dtype)
    if not rounding or any(value % 1 > 0 for value in values[:4].tolist()):
        return rounding
    with np.errstate(invalid="ignore"):
        return rounding if ((np.abs(values - np.rint(values)) > 0) | (np.abs(values) >= 0.5 / rounding)).any() else 0.0


@frozen
class Labels:
    codes: Integers  # −1 where missing
    levels: tuple[str, ...]
    declared: tuple[str, ...] | None = None  # for a column typed as a category, the order that it states, if any

    def take(self, rows: Array | slice) -> "Labels":
        return replace(self, codes=self.codes[rows])

    def used(self) -> "Labels":
        """Without the levels that no row has. No code may be missing."""
        seen = np.bincount(self.codes, minlength=len(self.levels)) > 0
        levels = tuple(level for level, is_seen in zip(self.levels, seen.tolist(), strict=True) if is_seen)
        return Labels((np.cumsum(seen) - 1)[self.codes], levels)


@frozen
class Grouping:
    """Which group each row is in. There may be millions, so no list of them is kept: a group has the same key in every
    batch, which is the number itself for a whole number, and a 64-bit hash of anything else."""

    keys: Integers
    cells: Any  # the rows' values, as an array or a series, for naming the groups

    def take(self, rows: Array | slice) -> "Grouping":
        return Grouping(self.keys[rows], self.cells[rows])

    def levels(self, rows: Integers) -> list[str]:
        return [literal_level(cell) for cell in self.cells[rows]]
