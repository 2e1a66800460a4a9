"""Tests on whole rows, made a column at a time."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from leastwise.support.arrays import Mask


def all_of(conditions: Iterable[pl.Series]) -> Mask:
    """Of one condition or more. Stops as soon as no row is left, which is usually at the first."""
    rows = np.ones(1, bool)
    for condition in conditions:
        if not (rows := rows & condition.to_numpy()).any():
            break
    return rows
