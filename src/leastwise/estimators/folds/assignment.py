"""Which fold each row is in: by a column, by its cluster or unit, by its time, or at random.

Random folds depend only on the seed and on a row's number among the usable rows. Each run of K rows is dealt to the
K folds in an order of its own, so the folds are of one size and follow no period.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from leastwise.data.columns import Grouping
from leastwise.data.dask import DaskParts
from leastwise.design.block import Block
from leastwise.design.rows import ReaderWrapper, Rows
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.folds.scheme import kept_whole, scheme_of
from leastwise.support import limits
from leastwise.support.arrays import Array, Integers
from leastwise.support.hashing import scrambled
from leastwise.support.wording import counted, quoted

FOLD = "\0fold"  # among a block's groupings, where no column has this name
DEFAULT_FOLDS = 10
_TIME = "\0time"
_ORDERS = 1024  # in which a run of rows can be dealt


class FoldAssignment:
    """Puts every row in one fold. Its subclasses make several."""

    count = 1  # of the folds, or a guess at it

    def assign(self, origin: str, rows: range, keys: Mapping[str, Array]) -> Integers:
        """The folds of some usable rows, given their numbers, and the keys of their groupings with their times.

        On Dask, the numbers start afresh in each part, which `origin` names.
        """
        return np.zeros(len(rows), np.int16)

    def labelled(self, rows: Rows) -> Rows:
        """With each row's fold as the grouping FOLD."""
        first_part = None if isinstance(rows.parts, DaskParts) else rows.parts.items[0]
        return replace(rows, reader=_Labelling(rows.reader, self, first_part))


@dataclass
class _Labelling(ReaderWrapper):
    assignment: FoldAssignment
    first_part: Any  # where each pass starts; None on Dask, whose parts are read in no order
    rows_read: int = 0  # so far in this pass

    def blocks(self, part: Any, precise: bool, survey: bool) -> Iterator[Block]:
        counter = copy(self) if self.first_part is None else self
        if part is self.first_part:
            counter.rows_read = 0
        for block in self.reader.blocks(part, precise, survey):
            numbers = range(counter.rows_read, counter.rows_read + len(block))
            counter.rows_read = numbers.stop
            if numbers:
                folds = self.assignment.assign(block.origin.places.origin, numbers, _keys(block))
                block = replace(block, groupings={**block.groupings, FOLD: Grouping(folds, folds)})
            yield block


class ByColumn(FoldAssignment):
    count = DEFAULT_FOLDS

    def __init__(self, column: str) -> None:
        self.column = column

    def assign(self, origin: str, rows: range, keys: Mapping[str, Array]) -> Integers:
        return keys[self.column]


class ByCluster(FoldAssignment):
    """Lists the clusters in a pass of its own, so that even a few of them are shared out evenly."""

    def __init__(self, rows: Rows, column: str, count: int, seed: int) -> None:
        self.count, self.column, self.clusters = count, column, _distinct(rows, column)
        self.folds = (np.random.default_rng(seed).permutation(len(self.clusters)) % count).astype(np.int16)

    def assign(self, origin: str, rows: range, keys: Mapping[str, Array]) -> Integers:
        return self.folds[np.searchsorted(self.clusters, keys[self.column])]


class ByTime(FoldAssignment):
    """Fold 0 is the earlier half of the times, and is never held out, so that no fold is predicted from few rows."""

    def __init__(self, rows: Rows, count: int, least: int) -> None:
        times = _distinct(rows, _TIME)
        later = min(max(len(times) // 2, least), max(len(times) - 1, 0))
        count = min(count, later)
        self.count, self.starts = count + 1, times[len(times) - later + np.arange(count) * later // max(count, 1)]

    def assign(self, origin: str, rows: range, keys: Mapping[str, Array]) -> Integers:
        return np.searchsorted(self.starts, keys[_TIME], "right").astype(np.int16)


class ByRow(FoldAssignment):
    def __init__(self, rows: Rows, count: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.count, self.salt = count, random.integers(1 << 63, dtype=np.uint64)
        self.orders = random.permuted(np.tile(np.arange(count, dtype=np.int16), (_ORDERS, 1)), axis=1)
        self.starts: dict[str, int] = {}
        if isinstance(rows.parts, DaskParts) and len(rows.parts.items) > 1:  # a task cannot count the rows before it
            heights = rows.fold(_height_of, _added_heights, False) or {}
            self.starts = dict(zip(heights, accumulate(heights.values(), initial=0), strict=False))

    def assign(self, origin: str, rows: range, keys: Mapping[str, Array]) -> Integers:
        run, skipped = divmod(self.starts.get(origin, 0) + rows.start, self.count)
        runs = np.arange(run, run + (skipped + len(rows)) // self.count + 1, dtype=np.uint64)
        return self.orders[scrambled(runs + self.salt) % _ORDERS].ravel()[skipped : skipped + len(rows)]


def assignment_for(rows: Rows) -> FoldAssignment:
    spec = rows.reader.spec
    if isinstance(spec.folds, str):
        return ByColumn(spec.folds)
    check_most_folds(count := spec.folds or DEFAULT_FOLDS)
    if (scheme := scheme_of(spec)) == "forward":
        check_most_folds(count + 1)
        return ByTime(rows, count, spec.folds or 2)
    if column := kept_whole(spec, scheme):
        return ByCluster(rows, column, count, spec.seed or 0)
    return ByRow(rows, count, spec.seed or 0)


def check_most_folds(count: int) -> None:
    if count > limits.FOLDS:
        raise LeastwiseError(
            f"There are {count:,} folds or more; the limit is {limits.FOLDS:,}. Use fewer: --folds 10 with --cluster "
            "COLUMN keeps each of many groups in one fold."
        )


def check_least_folds(spec: Spec, count: int) -> None:
    """Unless their number was asked for, there may be as few folds as there are rows, clusters or times."""
    if isinstance(spec.folds, str):
        if count < 2:
            raise LeastwiseError(
                f"{quoted(spec.folds)} has one value in the rows used, so it makes one fold. Give at least two."
            )
    elif count < (wanted := spec.folds or 2):
        if (scheme := scheme_of(spec)) == "forward":
            found = f"{counted(count, 'time')} after its first"
        else:
            found = counted(count, "unit" if scheme == "units" else "cluster" if spec.errors.clusters else "usable row")
        remedy = "Use fewer folds" if count > 1 else "Cross-validation needs at least two"
        raise LeastwiseError(f"The data has {found}, too few for {wanted:,} folds. {remedy}.")


def _height_of(block: Block) -> dict[str, int]:
    return {block.origin.places.origin: len(block)}


def _added_heights(a: dict[str, int], b: dict[str, int]) -> dict[str, int]:
    return a | {origin: a.get(origin, 0) + height for origin, height in b.items()}


def _keys(block: Block) -> dict[str, Array]:
    keys = {name: grouping.keys for name, grouping in block.groupings.items()}
    return keys | {_TIME: block.origin.times.parts[0][block.origin.kept]} if block.origin.times else keys


def _distinct(rows: Rows, column: str) -> Array:
    """In order, from a pass of its own."""
    found = rows.fold(partial(_distinct_in, column), _joined_distinct, False) or [np.zeros(0, int)]
    return np.unique(np.concatenate(found))


def _distinct_in(column: str, block: Block) -> list[Array]:
    return [np.unique(_keys(block)[column])]


def _joined_distinct(a: list[Array], b: list[Array]) -> list[Array]:
    """Later lists wait until they outweigh the first, which keeps the work linear."""
    both = a + b
    return [np.unique(np.concatenate(both))] if sum(map(len, both)) > 2 * len(both[0]) else both
