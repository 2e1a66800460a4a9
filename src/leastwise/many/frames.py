"""Tables of many fits."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.many.estimates import Estimates
from leastwise.many.group_fits import GroupFits
from leastwise.many.labels import Labels
from leastwise.support.arrays import Array
from leastwise.support.threads import in_shares

_CACHED_CELLS = 1 << 16
_WORK_A_ROW = 50  # a p-value takes as long as so many products


def framed(labels: Mapping[str, pl.Series], columns: Mapping[str, Any]) -> pl.DataFrame:
    """A label whose name is among the columns' gets the prefix by_."""
    taken = [*labels, *columns]
    named = {free_name(name, taken, "by_") if name in columns else name: cells for name, cells in labels.items()}
    return pl.DataFrame(named | dict(columns))


def free_name(name: str, taken: Sequence[str], prefix: str) -> str:
    return free_name(prefix + name, taken, prefix) if name in taken else name


def fit_frame(
    labels: Labels | None,
    responses: Sequence[GroupFits],
    columns: Callable[[Estimates], dict[str, Array]],
    by_term: bool,
) -> pl.DataFrame:
    """By group, then by response, then `by_term`. Each of `columns` has a value for each fit, or terms × fits."""
    names, first = responses[0].design.names, responses[0].estimates
    groups, n_responses, terms = shape = len(first.n), len(responses), len(names) if by_term else 1
    numbers = {name: np.empty(shape, values.dtype) for name, values in columns(first.take(slice(0))).items()}

    def fill(start: int, stop: int) -> None:
        for k, grouped in enumerate(responses):
            for begin in range(start, stop, step := _CACHED_CELLS // terms + 1):
                fits = slice(begin, min(begin + step, stop))
                for name, values in columns(grouped.estimates.take(fits)).items():
                    numbers[name][fits, k] = np.atleast_2d(values).T

    in_shares(fill, range(groups), _WORK_A_ROW * terms)
    own: dict[str, Any] = {}
    if n_responses > 1:
        own["response"] = pl.Series([f.design.response for f in responses])[
            np.tile(_numbers(n_responses).repeat(terms), groups)
        ]
    if by_term:
        own["name"] = pl.Series(names)[np.tile(_numbers(terms), groups * n_responses)]
    rows, own = (
        _numbers(groups).repeat(terms * n_responses),
        own | {name: each.ravel() for name, each in numbers.items()},
    )
    return framed({name: cells[rows] for name, cells in labels.columns.items()} if labels else {}, own)


def _numbers(count: int) -> Array:
    """Of the type that polars gathers by."""
    return np.arange(count, dtype=np.uint32)
