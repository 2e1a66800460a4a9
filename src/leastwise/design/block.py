"""A block: the usable rows of one batch, as columns of the design.

A column is known by its key, not its position. A category has a column for every level seen, baseline included,
because the levels are not all known until the last row; coding later selects among them.
"""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.arithmetic.expansion import PRECISE_DOUBLES, Expansion
from leastwise.data.columns import Grouping, Labels, Numbers
from leastwise.data.places import Places
from leastwise.data.totals import Ledger
from leastwise.design.census import Census
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.frozen import frozen


class Key(NamedTuple):
    term: int
    part: int = 0  # which of the term's numeric columns, as for poly()
    levels: tuple[str, ...] = ()


ONE = Key(-1)


def response_key(label: str) -> Key:
    return Key(-2, 0, (label,))


@frozen
class SparseColumns:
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

    def take(self, rows: Integers) -> "SparseColumns":
        counts = np.diff(self.starts)[rows]
        starts = np.append(0, np.cumsum(counts))
        entries = np.repeat(self.starts[rows] - starts[:-1], counts) + np.arange(starts[-1])
        values = tuple(part[entries] for part in self.values)
        return replace(self, starts=starts, columns=self.columns[entries], values=values)


@frozen(kw_only=True)
class Columns:
    keys: tuple[Key, ...]  # of the dense columns: ONE first, responses last
    values: Floats  # a row for each key
    rounding: Floats  # how finely each one's inputs were stored
    tails: Mapping[int, Expansion] = field(default_factory=dict)  # what a double could not hold, by row of `values`
    doubles: int = PRECISE_DOUBLES  # how many doubles the tails were worked out to
    sparse: SparseColumns | None = None

    @property
    def width(self) -> int:
        return len(self.keys) + (len(self.sparse.keys) if self.sparse else 0)

    @property
    def all_keys(self) -> tuple[Key, ...]:
        return self.keys + (self.sparse.keys if self.sparse else ())

    def __getitem__(self, key: Key) -> Floats:
        return self.values[self.keys.index(key)]

    def take(self, rows: Integers) -> "Columns":
        tails = {row: tuple(part[rows] for part in tail) for row, tail in self.tails.items()}
        # NumPy's take would first copy the whole of an array in the other order.
        values = self.values.take(rows, axis=1) if self.values.flags.c_contiguous else self.values[:, rows]
        return replace(self, values=values, tails=tails, sparse=self.sparse and self.sparse.take(rows))

    def positions_in(self, layout: tuple[Key, ...]) -> Integers:
        """Where each of `all_keys` stands; −1 for a baseline, or any other column that the layout lacks."""
        known = {key: position for position, key in enumerate(layout)}
        return np.array([known.get(key, -1) for key in self.all_keys])

    def dense_parts(
        self, layout: tuple[Key, ...], positions: Integers, rows: slice = slice(None), doubles: int = PRECISE_DOUBLES
    ) -> Floats:
        """Up to so many doubles × layout × rows. A column that these lack is zero."""
        values, sparse = self.values[:, rows], self.sparse
        depths = [len(sparse.values) if sparse else 1, *(len(tail) + 1 for tail in self.tails.values())]
        depth = min(max(depths), doubles)
        if self.keys == layout and depth == 1:
            return values[None]
        parts = np.zeros((depth, len(layout) + 1, values.shape[1]))  # the extra row takes the baselines
        parts[0, positions[: len(self.keys)]] = values
        for row, tail in self.tails.items():
            for part, further in zip(parts[1:], tail, strict=False):
                part[positions[row]] = further[rows]
        if sparse:
            starts = np.append(sparse.starts[:-1][rows], sparse.starts[rows.stop or -1])
            entries, owners = slice(starts[0], starts[-1]), np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            spread = positions[len(self.keys) :][sparse.columns[entries]]
            for part, stored in zip(parts, sparse.values, strict=False):
                part[spread, owners] = stored[entries]
        return parts[:, :-1]

    def dense(self, layout: tuple[Key, ...]) -> "Columns":
        """With the layout's columns and no others, none of them sparse."""
        if self.keys == layout:
            return replace(self, sparse=None)
        positions, rounding = self.positions_in(layout), np.zeros(len(layout) + 1)
        rounding[positions] = np.append(self.rounding, self.sparse.rounding if self.sparse else ())
        parts = replace(self, tails={}).dense_parts(layout, positions)
        tails = {int(positions[row]): tail for row, tail in self.tails.items() if positions[row] >= 0}
        tails |= {int(row): tuple(parts[1:, row]) for row in np.flatnonzero(parts[1:].any(axis=(0, 2)))}
        return replace(self, keys=layout, values=parts[0], rounding=rounding[:-1], tails=tails, sparse=None)


@frozen(kw_only=True)
class Origin:
    """The batch that a block was made from."""

    census: Census
    places: Places  # of every row read
    kept: Integers | slice  # which of those are in the block
    inputs: Mapping[str, Floats] = field(default_factory=dict)  # the kept rows' numbers, before any transform
    labels: Mapping[str, Labels] = field(default_factory=dict)  # and their levels
    whole: Any = None  # every column of every row read, as a polars frame, if asked for
    offset: Floats | None = None  # the kept rows'; the response's column is net of it
    evaluator: Any = None  # the `Evaluator` of the kept rows, if they are a table's and none has been taken out
    # Of every row read, for work in which a row keeps its place though it cannot be fitted:
    groupings: Mapping[str, Grouping] = field(default_factory=dict)
    times: Numbers | None = None
    weights: Floats | None = None
    unused: Integers | None = None  # rows that have a group and a time and pass the filter, but are not kept
    dialect: Any = None  # of the delimited text that `whole` is from, if it is
    ledger: Ledger | None = None  # of the rows that are data, to find a total whose rows are in several parts

    def take(self, rows: Integers) -> "Origin":
        return replace(
            self,
            kept=rows if isinstance(self.kept, slice) else self.kept[rows],
            inputs={name: values[rows] for name, values in self.inputs.items()},
            labels={name: labels.take(rows).used() for name, labels in self.labels.items()},
            offset=None if self.offset is None else self.offset[rows],
            evaluator=None,
        )


@frozen(kw_only=True)
class Block:
    columns: Columns
    origin: Origin
    weights: Floats | None = None
    groupings: Mapping[str, Grouping] = field(default_factory=dict)  # clusters, absorbed effects, groups and folds

    @classmethod
    def empty(cls, origin: Origin) -> "Block":
        return cls(columns=Columns(keys=(ONE,), values=np.empty((1, 0)), rounding=np.zeros(1)), origin=origin)

    def __len__(self) -> int:
        return self.columns.values.shape[1]

    @property
    def response(self) -> Floats:
        """Of a block read for one response."""
        return self.columns.values[-1]

    @property
    def observed(self) -> Floats:
        """The response with its offset."""
        return self.response if self.origin.offset is None else self.response + self.origin.offset

    @property
    def places(self) -> Places:
        return self.origin.places.take(self.origin.kept)

    def take(self, rows: Integers) -> "Block":
        """Some of the rows, by number. The census stays that of the whole batch."""
        return Block(
            columns=self.columns.take(rows),
            origin=self.origin.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            groupings={name: grouping.take(rows) for name, grouping in self.groupings.items()},
        )
