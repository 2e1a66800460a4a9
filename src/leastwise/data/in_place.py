"""Columns of plain numbers where they lie, for work that reads each value once and needs no copy."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, cast

import numpy as np
import polars as pl

from leastwise.data.batch import Batch, Part, Selection
from leastwise.data.frames import ColumnsPart
from leastwise.data.header import locate
from leastwise.data.options import ReadOptions, missing_codes
from leastwise.data.places import Places
from leastwise.data.quantities import without_codes
from leastwise.support.arrays import Array, Floats, Integers, is_pandas
from leastwise.support.frozen import frozen
from leastwise.support.threads import in_shares

_PLAIN = (pl.Float64, pl.Float32, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_ENLARGE = 4  # a sweep makes no copies of a batch, so it can afford longer ones
_STRETCH = 1 << 17  # rows; a copy of so many stays in the cache
_SHORTEST_CHUNK = 1 << 12  # on average; shorter ones are quicker to copy than to visit


class NumberColumn:
    """Floats or integers. Indexed as an array is, it gives doubles, with NaN for a gap."""

    def __init__(self, cells: Array | pl.Series) -> None:
        if isinstance(cells, pl.Series) and cells.n_chunks() == 1 and not cells.null_count():
            cells = cells.to_numpy()
        self.cells: Any = cells

    @classmethod
    def of(cls, column: Any) -> "NumberColumn | None":
        """None for any other type, and for a container that would have to be converted."""
        if is_pandas(column, "Series"):
            if isinstance(column.dtype, np.dtype):
                column = column.to_numpy()
            elif getattr(column.dtype, "storage", None) == "pyarrow":
                column = column.array.__arrow_array__()
        if type(column).__module__.startswith("pyarrow") and hasattr(column, "type"):
            if str(column.type).rstrip("123468") not in ("double", "float", "int", "uint") or not len(column):
                return None
            column = pl.concat(map(pl.Series, getattr(column, "chunks", [column])), rechunk=False)
        if isinstance(column, pl.Series):
            return cls(column) if column.dtype in _PLAIN else None
        is_array = type(column) in (np.ndarray, np.memmap) and column.ndim == 1
        return cls(column) if is_array and column.dtype.isnative and column.dtype.char in "dfbhilqBHILQ" else None

    def __len__(self) -> int:
        return len(self.cells)

    def stretch(self, start: int, stop: int) -> Array:
        """In its own type, and a view, unless these rows span chunks or have a null, which becomes NaN."""
        cells: Array | pl.Series = self.cells[start:stop]
        return cells.to_numpy() if isinstance(cells, pl.Series) else cells

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stretch(0, 0).dtype

    def beyond(self, left_out: Integers, bound: float, is_above: bool) -> Floats:
        """The values above the bound, or below it, but for the rows that are left out."""

        def share(start: int, stop: int) -> list[Array]:
            found = []
            for first in range(start, stop, _STRETCH):
                values = self.stretch(first, last := min(first + _STRETCH, stop))
                limit = int(bound) if bound.is_integer() else bound  # so that integers are compared as they are
                is_beyond = values > limit if is_above else values < limit
                is_beyond[left_out[slice(*np.searchsorted(left_out, [first, last]))] - first] = False
                found.append(values.compress(is_beyond))
            return found

        return np.concatenate([*chain(*in_shares(share, range(len(self)), 1))], dtype=float)

    def __getitem__(self, rows: Any) -> Floats:
        cells = self.cells[rows]
        return np.asarray(cells.to_numpy() if isinstance(cells, pl.Series) else cells, float)[()]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self[:]


def columns_in_place(part: object, names: Sequence[str]) -> list[NumberColumn] | None:
    """These columns of a frame, an Arrow table or a dict of arrays. None unless all are plain numbers of one length."""
    if not isinstance(part, ColumnsPart) or not names:
        return None
    found = [NumberColumn.of(part.column(k)) for k in locate(names, part.names, part.origin)]
    columns = [column for column in found if column is not None]
    return columns if len(columns) == len(names) and len(set(map(len, columns))) == 1 else None


def stretch_edges(columns: Iterable[NumberColumn]) -> list[int]:
    """From 0 to the number of rows. Between two edges, each column's `stretch` is a view or a short copy."""
    edges, is_copied = {0}, False
    for column in columns:
        edges.add(len(column))
        if isinstance(column.cells, pl.Series):
            is_copied = True
            if len(column) >= _SHORTEST_CHUNK * column.cells.n_chunks():
                edges.update(accumulate(column.cells.chunk_lengths()))
    if not is_copied:
        return sorted(edges)
    return [*(edge for a, b in pairwise(sorted(edges)) for edge in range(a, b, _STRETCH)), max(edges)]


@frozen
class NumberTable:
    """Consecutive rows of a part."""

    columns: dict[str, NumberColumn]
    origin: str
    before: int = 0  # rows of the part
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def places(self, rows: Integers) -> Places:
        return Places(self.origin, "row", rows + self.before + 1)

    def batch(self, rows: Integers) -> Batch:
        cells = {name: pl.Series(column.cells[rows]) for name, column in self.columns.items()}
        return Batch(cells, self.places(rows), notes=self.notes)

    def outline(self) -> Batch:
        """Every row's place, with no cells."""
        return Batch({}, Places(self.origin, "row", cast(Integers, _Counting(self.before + 1, len(self)))))


@frozen
class _Counting:
    """Stands for an array of consecutive numbers, which would take as long to write as a column takes to fit."""

    first: int
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: Any) -> Any:
        return self.first + np.asarray(rows) % self.length

    def __array__(self, dtype: Any = None, copy: Any = None) -> Integers:
        return np.arange(self.first, self.first + self.length)


def number_tables(part: Part, names: tuple[str, ...], options: ReadOptions) -> Iterator[NumberTable | None]:
    """A frame whole if it needs no copy, or else batch by batch. None for a batch with a column of another type."""
    if not missing_codes(options) and (columns := columns_in_place(part, names)):
        assert isinstance(part, ColumnsPart)
        yield NumberTable(dict(zip(names, columns, strict=True)), part.origin)
        return
    for batch in part.batches(Selection(names, enlarge=_ENLARGE, is_swept=True)):
        found = {name: NumberColumn.of(without_codes(batch.column(name), options)) for name in names}
        plain = {name: column for name, column in found.items() if column is not None}
        if len(plain) < len(names) or not len(batch.places):
            yield None
        else:
            yield NumberTable(plain, batch.places.origin, int(batch.places.numbers[0]) - 1, batch.notes)
