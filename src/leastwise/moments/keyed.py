"""Sums and names by group, for any number of groups, in time that grows with the rows alone."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np

from leastwise.arithmetic.kernel import kernel_name
from leastwise.data.columns import Grouping
from leastwise.data.levels import in_order
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.support.hashing import combined

Run = TypeVar("Run", bound=tuple[Any, ...])

_SPARSEST_TABLE = 4  # places for each key, if small whole numbers are to be their own addresses
_FEW = 1 << 12  # keys, which sort as quickly as they hash


def joint_keys(groupings: Mapping[str, Grouping], names: Sequence[str]) -> Integers:
    """A key for each row's combination of these columns. As with text, that of several is a 64-bit hash."""
    return combined([groupings[name].keys for name in names])


class HashTable:
    """Numbers keys in the order in which they first appear. It needs the compiled code."""

    def __init__(self) -> None:
        self._slots, self._known, self._count = np.zeros(2, np.int32), np.empty(0, np.int64), np.zeros(1, np.int32)

    def __len__(self) -> int:
        return int(self._count[0])

    @property
    def keys(self) -> Integers:
        return self._known[: len(self)]

    def add(self, keys: Integers) -> Integers:
        """The number of each key, new or not."""
        if len(self) + len(keys) > len(self._known):
            known, room = self.keys, 2 * len(self) + len(keys)
            self._slots, self._known = np.zeros(2 << room.bit_length(), np.int32), np.empty(room, np.int64)
            self._count[0] = 0
            self._numbers(known, self._known)
        return self._numbers(keys, self._known)

    def find(self, keys: Integers) -> Integers:
        """The number of each key, or −1."""
        return self._numbers(keys, self.keys)

    def _numbers(self, keys: Integers, known: Integers) -> Integers:
        """A new key is added if `known` has room for it."""
        from leastwise.moments._keyed import number

        codes = np.empty(len(keys), np.int64)
        number(self._slots, known, self._count, np.ascontiguousarray(keys, np.int64), codes)
        return codes


def factorised(keys: Integers) -> tuple[Integers, Integers]:
    """The distinct keys in order, and each row's number among them."""
    if (span := int(keys.max()) - (first := int(keys.min()))) < _SPARSEST_TABLE * len(keys):
        offsets, seen = np.subtract(keys, first, dtype=np.intp), np.zeros(span + 1, bool)
        seen[offsets] = True
        return np.flatnonzero(seen) + first, offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
    if len(keys) < _FEW or kernel_name() == "numpy":
        return np.unique(keys, return_inverse=True)
    codes = (table := HashTable()).add(keys)
    order = np.argsort(table.keys)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return table.keys[order], ranks[codes]


def first_rows(codes: Integers, count: int) -> Integers:
    """A row for each of the codes 0, 1, ... count − 1, all of which occur."""
    rows = np.empty(count, np.intp)
    rows[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return rows


def stable_order(codes: Integers) -> Integers:
    """Of the rows, by codes that count from 0. NumPy sorts 16 bits by radix, in linear time."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    for shift in range(16, int(codes.max(initial=0)).bit_length(), 16):
        order = order[np.argsort((codes >> shift).astype(np.uint16)[order], kind="stable")]
    return order


def group_sums(codes: Integers, values: Floats, count: int = 0) -> Floats:
    return np.bincount(codes, values, count).astype(float, copy=False)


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
        if is_dense and len(keys) and self.first <= int(keys.min()) and int(keys.max()) <= self.last:
            offsets = np.subtract(keys, self.first, dtype=np.int64).astype(np.int32) if self.first else keys
            is_full = self.last - self.first < len(self.keys)
            return offsets.astype(np.int32, copy=False) if is_full else self._by_address[offsets]
        if kernel_name() != "numpy":
            return self._by_hash.find(keys).astype(np.int32)
        places = np.searchsorted(self.keys[:-1], keys).astype(np.int32)
        return np.where(self.keys[places] == keys, places, -1)

    @cached_property
    def _by_address(self) -> Integers:
        table = np.full(self.last - self.first + 1, -1, np.int32)
        table[self.keys - self.first] = np.arange(len(self.keys))
        return table

    @cached_property
    def _by_hash(self) -> HashTable:
        table = HashTable()
        table.add(self.keys)
        return table


@frozen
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
        return self._weeded().runs if len(self.runs) > 1 else self.runs

    def named(self, declared: Sequence[str] = ()) -> dict[int, str]:
        """Each key's level, in the order of levels: any `declared`, then by value if all are numbers, else by text."""
        runs = self.distinct_runs()
        keys = [key for run in runs for key in run.keys.tolist()]
        levels = [level for run in runs for level in run.levels(np.arange(len(run.keys)))]
        rank = {level: k for k, level in enumerate(in_order(levels, declared))}
        return dict(sorted(zip(keys, levels, strict=True), key=lambda entry: rank[entry[1]]))


@frozen
class Keyed(Generic[Run]):
    """A summary for each key. Adding only lists the runs of both, until it is time to merge them."""

    runs: tuple[Run, ...] = ()  # each starts with its keys, in ascending order; a key may be in several

    def __add__(self, other: Self) -> Self:
        both = type(self)(self.runs + other.runs)
        return type(self)((both.totals(),)) if both.is_time_to_merge() else both

    def totals(self) -> Run:
        """One run, with each key once."""
        raise NotImplementedError

    def is_time_to_merge(self) -> bool:
        """Runs that may repeat a key wait until they outweigh the rest, so that the work is linear. Data sorted by
        its keys is never merged."""
        settled, waiting, last = 0, 0, None
        for keys, *_ in self.runs:
            if last is None or (keys[0] >= last and len(keys) > 2):
                settled += len(keys)
            else:
                waiting += len(keys)
            last = keys[-1] if last is None else max(last, keys[-1])
        return waiting > settled

    def numbered(self) -> tuple[Integers, list[Integers]]:
        """The distinct keys in order, and for each run the numbers of its keys among them."""
        keys, codes = factorised(np.concatenate([run[0] for run in self.runs]))
        return keys, np.split(codes, np.cumsum([len(run[0]) for run in self.runs[:-1]], dtype=int))


class KeyedSums(Keyed[tuple[Integers, Floats]]):
    """A run is the keys, and a column of sums for each."""

    @classmethod
    def of(cls, keys: Integers, values: Floats) -> "KeyedSums":
        """Adds up the columns of `values` that share a key."""
        keys, codes = factorised(keys)
        sums = np.zeros((len(values), len(keys)))
        add_by_code(sums, codes, values)
        return cls(((keys, sums),))

    def totals(self) -> tuple[Integers, Floats]:
        if len(self.runs) == 1:
            return self.runs[0]
        keys, numbers = self.numbered()
        sums = np.zeros((len(self.runs[0][1]), len(keys)))
        for (_, values), codes in zip(self.runs, numbers, strict=True):
            add_by_code(sums, codes, values)
        return keys, sums


def add_by_code(sums: Floats, codes: Integers, values: Floats) -> None:
    """Adds each column of `values` to the column of `sums` that its code names."""
    if kernel_name() == "numpy":
        for total, row in zip(sums, values, strict=True):
            np.add.at(total, codes, row)
    else:
        from leastwise.moments._keyed import add

        add(sums, codes.astype(np.int64, copy=False), values)
