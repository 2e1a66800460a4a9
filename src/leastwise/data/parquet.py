"""Parquet files, a slice of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import polars as pl

from leastwise.data.batch import Batch, Header, Part, Selection
from leastwise.data.checksums import Checksums
from leastwise.data.header import locate
from leastwise.data.places import Places
from leastwise.data.series import PandasMetadata, arrow_levels, in_declared_order, slice_of
from leastwise.errors import LeastwiseError
from leastwise.support import progress
from leastwise.support.overlap import map_ahead
from leastwise.support.wording import printable, quoted

_BATCHES_A_SLICE = 2


class ParquetTable(Part):
    def __init__(self, path: str) -> None:
        self.path = path
        with self._explained():
            self.types = dict(self._scan().collect_schema())
            self.height = int(self._scan().select(pl.len()).collect().item())
            self.stored = PandasMetadata(pl.read_parquet_metadata(path).get("pandas"))
        self.ranges = {n: r for n, r in self.stored.ranges.items() if len(r) == self.height and n not in self.types}

    def _scan(self, **options: Any) -> pl.LazyFrame:
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=False, low_memory=True, **options)

    def header(self, names: Sequence[str]) -> Header:
        return Header([*self.types, *self.ranges], (*self.stored.index, *self.ranges))

    def batches(self, selection: Selection) -> Iterator[Batch]:
        header = self.header(()).names
        asked = [header[k] for k in locate(selection.names, header, self.path)]
        read = [name for name in self.types if selection.whole_rows or name in asked]
        with self._explained():
            checksums = Checksums(self.path, read)
            checksums.verified((0, 1))  # the next two lines read the first row
            scan = self._with_wide_times(read).select(pl.nth([header.index(name) for name in read]))
            orders = self._declared_orders(read, asked)
        # A slice that ends inside a row group decodes much of it for nothing, so slices are longer than batches.
        slices = map(checksums.verified, selection.ranges(self.height, -(-len(read) // _BATCHES_A_SLICE)))
        for start, size, rows in (map if selection.survey else map_ahead)(partial(self._slice, scan), slices):
            progress.report(f"Reading {self.path}", start + size, self.height)
            for offset, count in [(0, size)] if selection.is_swept else selection.ranges(size, 2 * len(read)):
                cells = rows.slice(offset, count).to_dict()
                cells |= {name: slice_of(name, index, start + offset, count) for name, index in self.ranges.items()}
                for name, levels in orders.items():
                    if name in asked or levels:
                        ordered = in_declared_order(cells[name].alias(""), levels)
                        cells[name] = ordered if levels else ordered.cast(pl.Categorical)
                yield Batch(
                    {name: cells[own] for name, own in zip(selection.names, asked, strict=True)},
                    Places.of_rows(self.path, start + offset, count),
                    pl.DataFrame(cells) if selection.whole_rows else None,
                )
            del rows, cells  # before the next slice is read

    def _slice(self, scan: pl.LazyFrame, extent: tuple[int, int]) -> tuple[int, int, pl.DataFrame]:
        with self._explained():
            return *extent, scan.slice(*extent).collect()

    def _with_wide_times(self, read: list[str]) -> pl.LazyFrame:
        """Spark's INT96 times reach the year 9999, which nanoseconds do not. polars reads only them as microseconds."""
        types = self.types
        for name in (name for name in read if self.types[name] == pl.Datetime("ns")):
            with suppress(pl.exceptions.SchemaError):
                wider = types | {name: pl.Datetime("us")}
                self._scan(schema=wider).select(pl.nth(list(types).index(name))).head(1).collect()
                types = wider
        return self._scan() if types is self.types else self._scan(schema=types)

    def _declared_orders(self, read: list[str], asked: list[str]) -> dict[str, list[Any]]:
        """The levels of each category. polars forgets their order, which the file's first row group has."""
        orders: dict[str, list[Any]] = {name: [] for name in read if name in self.stored.categories}
        orders = {name: [] for name in orders if self.types[name] != pl.Enum}
        coded = [name for name in read if self.types[name] == pl.Categorical]
        if coded and self.height and find_spec("pyarrow"):
            from pyarrow.parquet import ParquetFile

            with ParquetFile(self.path) as file:
                first = next(file.iter_batches(1, columns=coded))
            return orders | {n: arrow_levels(first[n]) for n in coded if n in orders or first[n].type.ordered}
        if ordered := [name for name in coded if name in asked and self.stored.categories.get(name, {}).get("ordered")]:
            raise LeastwiseError(
                f"Column {quoted(ordered[0])} of {printable(self.path)} is an ordered category, and its order can be "
                "read only with pyarrow. Install it: pip install pyarrow."
            )
        return orders

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = printable(str(error).partition("\n")[0])
            raise LeastwiseError(
                f"{printable(self.path)} is a damaged or truncated Parquet file, or one that polars cannot read "
                f"({cause}). Get it again, or save it with plainer types."
            ) from None
