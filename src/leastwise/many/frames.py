"""Tables of many fits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.many.family import Family
from leastwise.many.labels import Labels
from leastwise.support.arrays import Array


def framed(labels: Mapping[str, pl.Series], columns: Mapping[str, Any]) -> pl.DataFrame:
    """A label whose name is among the columns' gets the prefix by_."""
    taken = [*labels, *columns]
    named = {free_name(name, taken, "by_") if name in columns else name: cells for name, cells in labels.items()}
    return pl.DataFrame(named | dict(columns))


def free_name(name: str, taken: Sequence[str], prefix: str) -> str:
    return free_name(prefix + name, taken, prefix) if name in taken else name


def fit_frame(labels: Labels | None, families: Sequence[Family], columns: Sequence[dict[str, Array]]) -> pl.DataFrame:
    """By group, then by response. Each family has its columns, with a value for each group, or terms × groups."""
    shape = np.broadcast_shapes(*(values.shape for values in columns[0].values()))
    groups, terms, responses = shape[-1], shape[0] if shape[1:] else 1, len(families)
    own: dict[str, Any] = {}
    if responses > 1:
        names = pl.Series([family.design.response for family in families])
        own["response"] = names[np.tile(_numbers(responses).repeat(terms), groups)]
    if shape[1:]:
        own["name"] = pl.Series(families[0].design.names)[np.tile(_numbers(terms), groups * responses)]
    for name in list(columns[0]):
        values = np.empty((groups, responses, terms), columns[0][name].dtype)
        for k, each in enumerate(columns):
            values[:, k] = np.atleast_2d(each.pop(name)).T  # which frees it
        own[name] = values.ravel()
    rows = _numbers(groups).repeat(terms * responses)
    return framed({name: cells[rows] for name, cells in labels.columns.items()} if labels else {}, own)


def _numbers(count: int) -> Array:
    """Of the type that polars gathers by."""
    return np.arange(count, dtype=np.uint32)
