"""A block: some complete rows of [1 X y].

A column is known by its key, not its position. A category has a column for every level seen, baseline included,
because the levels are not all known until the last row; coding later selects among them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leastwise.arithmetic.expansion import Expansion
from leastwise.data.columns import Labels
from leastwise.data.places import Places
from leastwise.design.census import Census
from leastwise.support.arrays import Array, Floats, Integers


class Key(NamedTuple):
    term: int
    part: int = 0  # which of the term's numeric columns, as for poly()
    levels: tuple[str, ...] = ()


ONE = Key(-1)
RESPONSE = Key(-2)


def response_key(number: int) -> Key:
    return Key(RESPONSE.term, number)


@dataclass(frozen=True)
class Scattered:
    """Columns that are mostly zero, in compressed sparse rows."""

    keys: tuple[Key, ...]
    starts: Integers
    columns: Integers
    values: Expansion
    rounding: Floats

    @property
    def rows(self) -> Integers:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def matrix(self, values: Array) -> Any:
        """This pattern, holding `values`."""
        from scipy.sparse import csr_array

        return csr_array((values, self.columns, self.starts), shape=(len(self.starts) - 1, len(self.keys)))


@dataclass(frozen=True)
class Block:
    keys: tuple[Key, ...]  # ONE first, responses last
    values: Floats  # a row for each key
    tails: dict[int, Expansion]  # what doubles could not hold, by row of `values`
    rounding: Floats
    scattered: Scattered | None
    weights: Floats | None
    terms: int  # how many doubles the tails were worked out to
    census: Census
    places: Places  # of every row read
    kept: Integers | slice  # which of those are in the block
    inputs: Mapping[str, Floats] = field(default_factory=dict)
    labels: Mapping[str, Labels] = field(default_factory=dict)
    clusters: Array | None = None  # anything that sorts
    whole: Any = None  # every column of every row read, as a polars frame, if asked for

    def __len__(self) -> int:
        return self.values.shape[1]

    @property
    def width(self) -> int:
        return len(self.keys) + (len(self.scattered.keys) if self.scattered else 0)

    @property
    def kept_places(self) -> Places:
        return self.places.take(self.kept)
