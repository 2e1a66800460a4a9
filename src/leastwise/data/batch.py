"""What every kind of data yields. A part is a file, frame or partition; a batch is some of its rows, as read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from leastwise.data.places import Places
from leastwise.support.arrays import Integers, Mask
from leastwise.support.frozen import frozen

BATCH_CELLS = 1 << 21
LARGEST_BATCH = 1 << 20
MANY_CELLS = 1 << 18
_FIRST_SURVEYED = 1 << 11


def batch_rows(width: int) -> int:
    return min(max(BATCH_CELLS // max(width, 1), 256), 1 << 19)


@frozen
class Selection:
    """The columns to read, and hints that a part is free to ignore."""

    names: tuple[str, ...]
    whole_rows: bool = False  # every column too, to be written out again
    numbers: frozenset[str] = frozenset()  # wanted as numbers, even if their values have labels
    plain: frozenset[str] = frozenset()  # text that is expected to be plain numbers, and may be parsed as it is split
    enlarge: int = 1  # batches this many times the usual size
    is_swept: bool = False  # nothing will be copied, so what is read at once need not be cut up
    survey: bool = False  # a look ahead, which may stop early and must not use a stream up
    containing: str = ""  # only cells with one of these characters matter to the survey

    def ranges(self, height: int, width: int) -> Iterator[tuple[int, int]]:
        """The start and length of each batch of a table. An empty table has one."""
        start, size = 0, min(batch_rows(width) * self.enlarge, LARGEST_BATCH)
        while True:
            count = min(_FIRST_SURVEYED if self.survey and not start else size, size, height - start)
            yield start, count
            if (start := start + count) >= height:
                return


class Dialect(NamedTuple):
    """What a table's layout says of its numbers."""

    separator: str = ","  # empty for a workbook
    has_decimal_comma: bool = False  # some cell near the top, in any column, is like 2,5


@frozen
class Page:
    """What surrounds a batch of a text file or a workbook, where a row need not be an observation."""

    header: Sequence[str]
    text_of: Callable[[Integers], pl.DataFrame]  # every cell of these rows, trimmed; empty cells are ""
    after_gap: Mask  # rows that follow an empty line
    comments: Places  # lines that are not among the rows
    final: bool  # the part ends here, and its closing rows are all in this batch


@frozen
class Batch:
    cells: dict[str, pl.Series]  # by the requested names; text is not yet interpreted
    places: Places
    whole: pl.DataFrame | None = None
    page: Page | None = None
    dialect: Dialect = Dialect()
    notes: tuple[str, ...] = ()

    def column(self, name: str) -> pl.Series:
        """With no name, since polars would take one such as ^x$ for a pattern."""
        return self.cells[name].alias("")


class Header(NamedTuple):
    names: list[str]
    row_labels: tuple[str, ...] = ()  # those that are pandas' index, which '.' leaves out
    value_labels: Mapping[str, Mapping[str, float]] = {}  # for a column that stores codes, the code of each level


class Part(ABC):
    """A file, a frame or a stream."""

    @abstractmethod
    def header(self, names: Sequence[str]) -> Header:
        """All the column names. `names` helps to find the row that holds them."""

    @abstractmethod
    def batches(self, selection: Selection) -> Iterator[Batch]:
        """The rows, in order."""

    def is_long(self, width: int) -> bool:
        """Whether it is known to have many cells in so many columns, with types, and can be read again."""
        return False
