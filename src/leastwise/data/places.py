"""Where rows came from, for messages and for lists of rows."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from leastwise.data.skipping import SkippedLines
from leastwise.support.arrays import Array, Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable

_PLACES_NAMED = 5


@frozen
class Places:
    origin: str  # a file or partition; empty for data in memory
    unit: str  # "line" or "row"
    numbers: Integers  # counted from 1
    skipped: SkippedLines | None = None  # None where --skip does not apply

    @classmethod
    def of_rows(cls, origin: str, before: int, count: int) -> "Places":
        return cls(origin, "row", np.arange(before + 1, before + count + 1))

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Array | slice) -> "Places":
        return replace(self, numbers=self.numbers[rows])

    def find(self, others: "Places") -> list[int]:
        """The positions of those rows that are among these."""
        return np.flatnonzero(np.isin(self.numbers, others.numbers)).tolist() if others.origin == self.origin else []

    def name(self, row: int | np.integer) -> str:
        place = f"{self.unit} {self.numbers[row]}"
        return f"{place} of {printable(self.origin)}" if self.origin else place


@frozen
class LeftOut:
    """Rows of one sort that are not data: how many, and where the first few are."""

    count: int = 0
    first: tuple[tuple[str, str, int], ...] = ()  # the origin, unit and number of each

    @classmethod
    def at(cls, places: Places) -> "LeftOut":
        return cls(len(places), tuple((places.origin, places.unit, n) for n in places.numbers[:_PLACES_NAMED].tolist()))

    def __add__(self, other: "LeftOut") -> "LeftOut":
        return LeftOut(self.count + other.count, (self.first + other.first)[:_PLACES_NAMED])

    def __str__(self) -> str:
        places = []
        for (origin, unit), rows in groupby(self.first, key=lambda place: place[:2]):
            numbers = [str(number) for *_, number in rows]
            of_origin = f" of {printable(origin)}" if origin else ""
            places.append(f"{unit}{'s' * (len(numbers) > 1)} {', '.join(numbers)}{of_origin}")
        return "; ".join(places) + (", and more" if self.count > len(self.first) else "")
