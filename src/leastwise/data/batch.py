"""What every kind of source yields, and what it is asked."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from leastwise.data.places import Places
from leastwise.support.arrays import Array, Mask
from leastwise.support.wording import quoted

BATCH_CELLS = 1 << 21
LARGEST_BATCH = 1 << 20


def batch_rows(width: int) -> int:
    return min(max(BATCH_CELLS // max(width, 1), 256), 1 << 19)


@dataclass
class Request:
    """The last two fields are hints that the reader updates between batches."""

    names: tuple[str, ...]
    whole_rows: bool = False  # every row and every column, to be written out again
    # Columns known by now to hold plain numbers, which a text file may then parse in one step.
    plain: set[str] = field(default_factory=set)
    # Batches this many times the usual size, for a design so wide that merging costs more than reading.
    enlarge: int = 1

    def ranges(self, height: int, width: int) -> Iterator[tuple[int, int]]:
        """The start and length of each batch of a table. An empty table has one."""
        start = 0
        while True:
            count = min(batch_rows(width) * self.enlarge, LARGEST_BATCH, height - start)
            yield start, count
            if (start := start + count) >= height:
                return


@dataclass(frozen=True)
class Batch:
    cells: dict[str, pl.Series]  # by the requested names; text is not yet interpreted
    places: Places
    written: bool = False  # from a text file or workbook, where NA means missing
    point_first: bool = True  # "1,234" and "1.234" are read with a decimal point
    blank: Mask | None = None
    totals_labels: Array | None = None  # see totals.label_strength
    final: bool = False
    whole: pl.DataFrame | None = None
    notes: tuple[str, ...] = ()

    def column(self, name: str) -> pl.Series:
        """Named as messages quote it. Under its bare name, polars would take a column such as ^x$ for a pattern."""
        return self.cells[name].alias(quoted(name))


class Part(ABC):
    """A file, a frame or a stream."""

    repeatable = True

    @abstractmethod
    def header(self, names: Sequence[str]) -> list[str]:
        """All the column names. `names` helps to find the row that holds them."""

    @abstractmethod
    def batches(self, request: Request) -> Iterator[Batch]: ...

    def look_ahead(self, name: str) -> Iterator[pl.Series]:
        """A column from the start, as far as it can be read without being used up."""
        if self.repeatable:
            for batch in self.batches(Request((name,))):
                yield batch.column(name)
