"""Steps on a polars column that avoid its query engine, whose every call costs as much as reading a short column."""

import re
from typing import Any

import numpy as np
import polars as pl

from leastwise.support.arrays import Integers

SHORT = 1 << 11  # cells; Python goes through so many sooner than a few queries start


def without_nulls(cells: pl.Series) -> pl.Series:
    return cells.drop_nulls() if cells.null_count() else cells


def with_nulls_as(cells: pl.Series, value: int) -> pl.Series:
    return cells.fill_null(value) if cells.null_count() else cells


def distinct(cells: pl.Series) -> set[Any]:
    return set((cells if len(cells) <= SHORT else cells.unique()).to_list()) - {None}


def matching(text: pl.Series, pattern: str) -> pl.Series:
    """The cells in which it is found. Python and polars must read the pattern alike."""
    if len(text) <= SHORT and not any(map(re.compile(pattern).search, distinct(text))):
        return text.clear()
    return text.filter(text.str.contains(pattern))


def factorised(cells: pl.Series) -> tuple[list[Any], Integers]:
    """The different values, and each cell's position among them, or −1 for a null."""
    if cells.null_count() == len(cells):
        return [], np.full(len(cells), -1)
    if len(cells) <= SHORT and not cells.dtype.is_temporal():  # Python's times have no nanoseconds
        listed = cells.to_list()
        values = [value for value in dict.fromkeys(listed) if value is not None]
        positions = {value: k for k, value in enumerate(values)} | {None: -1}
        return values, np.fromiter(map(positions.__getitem__, listed), int, len(listed))
    unique = without_nulls(cells).unique()
    codes = cells.replace_strict(unique, np.arange(len(unique)), default=None)
    return unique.to_list(), with_nulls_as(codes, -1).to_numpy()
