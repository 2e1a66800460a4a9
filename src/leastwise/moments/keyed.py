"""Sums and names by group, for any number of groups, in time that grows with the rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arithmetic.kernel import kernel_name
from leastwise.data.columns import Grouping
from leastwise.data.levels import in_order
from leastwise.support.arrays import Floats, Integers

_SPARSEST_TABLE = 4  # places for each key, if small whole numbers are to be their own addresses
_FEW = 1 << 12  # keys, which sort as quickly as they hash


class _HashTable:
    """Numbers keys as they first appear, until it has `room` of them. After that a new one gets −1."""

    def __init__(self, room: int) -> None:
        self.slots = np.zeros(2 << room.bit_length(), np.int32)
        self.known, self.count = np.empty(room, np.int64), np.zeros(1, np.int32)

    def numbers(self, keys: Integers) -> Integers:
        from leastwise.moments._keyed import number

        codes = np.empty(len(keys), np.int64)
        number(self.slots, self.known, self.count, np.ascontiguousarray(keys, np.int64), codes)
        return codes


def factorised(keys: Integers) -> tuple[Integers, Integers]:
    """The distinct keys in order, and each row's number among them."""
    if (span := int(keys.max()) - (first := int(keys.min()))) < _SPARSEST_TABLE * len(keys):
        offsets, seen = np.subtract(keys, first, dtype=np.intp), np.zeros(span + 1, bool)
        seen[offsets] = True
        return np.flatnonzero(seen) + first, offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
    if len(keys) < _FEW or kernel_name() == "numpy":
        return np.unique(keys, return_inverse=True)
    codes = (table := _HashTable(len(keys))).numbers(keys)
    order = np.argsort(table.known[: table.count[0]])
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return table.known[order], ranks[codes]


def first_rows(codes: Integers, count: int) -> Integers:
    """A row for each of the codes 0, 1, ... count − 1, all of which occur."""
    rows = np.empty(count, np.intp)
    rows[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return rows


def group_sums(codes: Integers, values: Floats, count: int = 0) -> Floats:
    return np.bincount(codes, values, count).astype(float, copy=False)


def is_time_to_merge(runs: Sequence[Integers]) -> bool:
    """For runs of ascending keys. Those that may repeat a key wait until they outweigh the rest, so that the work
    is linear. Data sorted by its keys is never merged."""
    settled, waiting, last = 0, 0, None
    for keys in runs:
        if last is None or (keys[0] >= last and len(keys) > 2):
            settled += len(keys)
        else:
            waiting += len(keys)
        last = keys[-1] if last is None else max(last, keys[-1])
    return waiting > settled


class Index:
    """Finds keys among some distinct ones, which are in ascending order."""

    def __init__(self, keys: Integers) -> None:
        self.keys, self.first, self.last = keys, int(keys[0]), int(keys[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        """The tables are quickly made again, and a worker may have no compiled code."""
        return Index, (self.keys,)

    def find(self, keys: Integers) -> Integers:
        """The number of each key, or −1."""
        is_dense = self.last - self.first < _SPARSEST_TABLE * len(self.keys)
        if is_dense and self.first <= int(keys.min()) and int(keys.max()) <= self.last:
            offsets = np.subtract(keys, self.first, dtype=np.int64).astype(np.int32) if self.first else keys
            is_full = self.last - self.first < len(self.keys)
            return offsets.astype(np.int32, copy=False) if is_full else self._by_address[offsets]
        if kernel_name() != "numpy":
            return self._by_hash.numbers(keys).astype(np.int32)
        places = np.searchsorted(self.keys[:-1], keys).astype(np.int32)
        return np.where(self.keys[places] == keys, places, -1)

    @cached_property
    def _by_address(self) -> Integers:
        table = np.full(self.last - self.first + 1, -1, np.int32)
        table[self.keys - self.first] = np.arange(len(self.keys))
        return table

    @cached_property
    def _by_hash(self) -> _HashTable:
        table = _HashTable(len(self.keys))
        table.numbers(self.keys)
        return table


@dataclass(frozen=True)
class Codebook:
    """The levels of a grouping, by key. Those of several blocks add. Nothing is spelt out until `named` is called."""

    runs: tuple[Grouping, ...] = ()  # each has one row for each of its keys; a key may be in several
    distinct: int = 0  # there are at least so many keys

    @classmethod
    def of(cls, grouping: Grouping) -> tuple["Codebook", Integers, Integers]:
        """With the distinct keys in ascending order, and each row's number among them."""
        keys, codes = factorised(grouping.keys)
        return cls((grouping.take(first_rows(codes, len(keys))),), len(keys)), keys, codes

    def __add__(self, other: "Codebook") -> "Codebook":
        """Repeated keys are weeded out whenever the entries have doubled, which keeps the work linear."""
        both = Codebook(self.runs + other.runs, max(self.distinct, other.distinct))
        return both._weeded() if sum(len(run.keys) for run in both.runs) > 2 * both.distinct else both

    def _weeded(self) -> "Codebook":
        keys, codes = factorised(np.concatenate([run.keys for run in self.runs]))
        is_first = np.zeros(len(codes), bool)
        is_first[first_rows(codes, len(keys))] = True
        masks = np.split(is_first, np.cumsum([len(run.keys) for run in self.runs[:-1]]))
        runs = (run.take(np.flatnonzero(mask)) for run, mask in zip(self.runs, masks, strict=True) if mask.any())
        return Codebook(tuple(runs), len(keys))

    def distinct_runs(self) -> tuple[Grouping, ...]:
        """With each key once."""
        return self._weeded().runs if self.runs[1:] else self.runs

    def named(self, declared: Sequence[str] = ()) -> dict[int, str]:
        """Each key's level, in the order of levels: any `declared`, then by value if all are numbers, else by text."""
        runs = self.distinct_runs()
        keys = [key for run in runs for key in run.keys.tolist()]
        levels = [level for run in runs for level in run.levels(np.arange(len(run.keys)))]
        rank = {level: k for k, level in enumerate(in_order(levels, declared))}
        return dict(sorted(zip(keys, levels, strict=True), key=lambda entry: rank[entry[1]]))


@dataclass(frozen=True)
class KeyedSums:
    runs: tuple[tuple[Integers, Floats], ...] = ()  # keys, and a column of sums for each; a key may be in several

    @classmethod
    def of(cls, keys: Integers, values: Floats) -> "KeyedSums":
        """Adds up the columns of `values` that share a key."""
        keys, codes = factorised(keys)
        sums = np.zeros((len(values), len(keys)))
        if kernel_name() == "numpy":
            for total, row in zip(sums, values, strict=True):
                np.add.at(total, codes, row)
        else:
            from leastwise.moments._keyed import add

            add(sums, codes.astype(np.int64, copy=False), values)
        return cls(((keys, sums),))

    def __add__(self, other: "KeyedSums") -> "KeyedSums":
        both = KeyedSums(self.runs + other.runs)
        return KeyedSums((both.totals(),)) if is_time_to_merge([keys for keys, _ in both.runs]) else both

    def totals(self) -> tuple[Integers, Floats]:
        keys, sums = zip(*self.runs, strict=True)
        return self.runs[0] if len(keys) == 1 else self.of(np.concatenate(keys), np.hstack(sums)).runs[0]
