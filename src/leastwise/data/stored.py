"""Converted batches kept in a temporary file, so that several models need one reading of the data."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO

from leastwise.data.schema import Schema, Wanted
from leastwise.data.typed import TypedBatch
from leastwise.support.frozen import frozen


def union(several: Sequence[Wanted]) -> Wanted:
    names = tuple(dict.fromkeys(name for each in several for name in each.names))
    return Wanted(
        names,
        as_numbers=frozenset().union(*(each.as_numbers for each in several)),
        as_labels=frozenset().union(*(each.as_labels for each in several)),
        as_clocks=frozenset().union(*(each.as_clocks for each in several)),
        uninterpreted=frozenset(names).difference(*(set(each.names) - each.uninterpreted for each in several)),
        groupings=tuple(dict.fromkeys(name for each in several for name in each.groupings)),
    )


@frozen
class StoredPart:
    file: IO[bytes]  # which has no name, so only this process writes what it unpickles
    starts: tuple[int, ...]

    @classmethod
    def of(cls, batches: Iterable[TypedBatch], file: IO[bytes]) -> "StoredPart":
        starts = []
        for batch in batches:
            starts.append(file.seek(0, os.SEEK_END))
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)
        return cls(file, tuple(starts))

    def batches(self, wanted: Wanted, schema: Schema) -> Iterator[TypedBatch]:
        """As if only these columns had been read."""
        words = {name for name, column in schema.items() if column.kind in ("category", "boolean")}
        for start in self.starts:
            self.file.seek(start)
            batch: TypedBatch = pickle.load(self.file)
            labels = {name: column for name, column in batch.labels.items() if name in words | wanted.as_labels}
            numbers = {name: column for name, column in batch.numbers.items() if name not in wanted.uninterpreted}
            groupings = {name: batch.groupings[name] for name in wanted.groupings}
            yield replace(batch, numbers=numbers, labels=labels, groupings=groupings)
