"""Parquet files, a slice of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from leastwise.data.batch import Batch, Request
from leastwise.data.header import locate
from leastwise.data.places import Places
from leastwise.errors import LeastwiseError
from leastwise.support import progress
from leastwise.support.wording import printable

_BATCHES_A_SLICE = 2


class ParquetTable:
    def __init__(self, path: str) -> None:
        self.path = path
        with self._explained():
            self.scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self.header = self.scan.collect_schema().names()
            self.height = int(self.scan.select(pl.len()).collect().item())

    def batches(self, request: Request) -> Iterator[Batch]:
        positions = locate(request.names, self.header, self.path)
        read = list(range(len(self.header))) if request.whole_rows else sorted(set(positions))
        scan = self.scan.select(pl.nth(read))
        # A slice that ends inside a row group decodes much of it for nothing, so slices are longer than batches.
        for start, size in request.ranges(self.height, -(-len(read) // _BATCHES_A_SLICE)):
            with self._explained():
                rows = scan.slice(start, size).collect()
            progress.report(f"Reading {self.path}", start + size, self.height)
            for offset, count in request.ranges(size, 2 * len(read)):
                frame = rows.slice(offset, count)
                cells = {
                    name: frame.get_column(self.header[k]) for name, k in zip(request.names, positions, strict=True)
                }
                places = Places.of_rows(self.path, start + offset, count)
                yield Batch(cells, places, whole=frame if request.whole_rows else None)
            del rows, frame, cells  # before the next slice is read

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = printable(str(error).partition("\n")[0])
            raise LeastwiseError(
                f"{printable(self.path)} is a damaged or truncated Parquet file ({cause}). Get it again."
            ) from None
