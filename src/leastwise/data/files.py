"""Paths, globs, folders and standard input as parts. A file's first bytes tell its format."""

import glob
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl

from leastwise.data.batch import Batch, Part, Request
from leastwise.data.delimited import DelimitedTable
from leastwise.data.options import ReadOptions
from leastwise.data.parquet import ParquetTable
from leastwise.data.text import Text
from leastwise.data.workbook import WorkbookTable
from leastwise.errors import LeastwiseError
from leastwise.support import progress
from leastwise.support.wording import printable, suggestion

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".gz", ".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET, _WORKBOOK = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NEIGHBOURS = 16  # files either side that may settle a spelling


def file_parts(names: Sequence[str], options: ReadOptions) -> list[Part]:
    if list(names) == ["-"]:
        return [StreamPart(open(sys.stdin.fileno(), "rb", closefd=False), "standard input", options)]
    paths = [path for name in names for path in find_files(name)]
    if len(paths) == 1 and not os.path.isfile(paths[0]):  # a pipe
        return [StreamPart(_open(paths[0]), paths[0], options)]
    return [
        FilePart(path, options, paths[k + 1 : k + _NEIGHBOURS] + paths[max(k - _NEIGHBOURS, 0) : k])
        for k, path in enumerate(paths)
    ]


def find_files(name: str) -> list[str]:
    if os.path.isdir(name):
        return _folder_files(name)
    if os.path.exists(name):
        return [name]
    if re.match(r"\w\w+://", name):
        raise LeastwiseError(f"{printable(name)} is a URL, and leastwise reads only local files. Download it first.")
    if name != (at_home := os.path.expanduser(name)):
        return find_files(at_home)
    if "\0" not in name and (matches := sorted(glob.glob(name, recursive=True), key=_natural_order)):
        files = [path for path in matches if os.path.isfile(path) and not _is_bookkeeping(os.path.basename(path))]
        return files or [file for path in matches for file in find_files(path)]
    folder, base = os.path.split(name)
    nearby = os.listdir(folder or ".") if os.access(folder or ".", os.R_OK) and os.path.isdir(folder or ".") else []
    advice = suggestion(base, nearby[:2000], "files")
    raise LeastwiseError(f"No file matches {printable(name)}. {advice if advice[0] == 'D' else 'Check the path.'}")


def _is_bookkeeping(name: str) -> bool:
    return name.startswith((".", "_", "~$"))


def _folder_files(folder: str) -> list[str]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_bookkeeping(name)]
        found += [os.path.join(parent, name) for name in names if not _is_bookkeeping(name)]
    # Beside real tables a .txt file is a read-me; alone, it is the table.
    for suffixes in (_TABLE_SUFFIXES, ".txt"):
        if tables := [path for path in found if path.lower().endswith(suffixes)]:
            return sorted(tables, key=_natural_order)
    raise LeastwiseError(f"The folder {printable(folder)} holds no CSV, Parquet or Excel file. Name the files instead.")


def _natural_order(path: str) -> list[tuple[int, str]]:
    """part-2 before part-10, since lags and predictions follow the order of rows."""
    return [(len(run) if run.isdecimal() else 0, run) for run in re.split(r"(\d+)", path)]


def _open(path: str) -> io.BufferedReader:
    try:
        return open(path, "rb")
    except OSError as error:
        raise LeastwiseError(f"{printable(path)} cannot be read: {error.strerror}. Check the path.") from None


class FilePart(Part):
    def __init__(self, path: str, options: ReadOptions, neighbours: Sequence[str] = ()) -> None:
        self.name = path
        self.path = os.path.abspath(path)  # a worker may run in another folder
        self.options = options
        self.neighbours = [os.path.abspath(neighbour) for neighbour in neighbours]
        self.stamp = self._stamp()

    def _stamp(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def _check_unchanged(self) -> None:
        if self._stamp() != self.stamp:
            raise LeastwiseError(f"{printable(self.name)} changed while it was read. Try again when it is complete.")

    @contextmanager
    def _table(
        self, names: Sequence[str]
    ) -> Iterator[tuple[DelimitedTable | ParquetTable | WorkbookTable, io.BufferedReader]]:
        path = self.name if os.path.abspath(self.name) == self.path else self.path
        with _open(path) as file:
            self._check_unchanged()
            start, sheet = file.peek(8), self.options.get("sheet")
            if start.startswith(_WORKBOOK):
                yield WorkbookTable(path, sheet, names), file
            elif sheet is not None:
                raise LeastwiseError(f"{printable(path)} is not a workbook, so it has no sheets. Drop --sheet.")
            elif start.startswith(_PARQUET) and not start[4:5].isalnum() and start[4:5] not in b",;\t|_ ":
                yield ParquetTable(path), file
            else:
                yield DelimitedTable(Text(file, path, self.options.get("encoding")), path, names), file

    def header(self, names: Sequence[str]) -> list[str]:
        with self._table(names) as (table, _):
            return table.header

    def batches(self, request: Request) -> Iterator[Batch]:
        with self._table(request.names) as (table, file):
            for batch in table.batches(request):
                self._check_unchanged()
                if isinstance(table, DelimitedTable) and self.stamp:
                    progress.report(f"Reading {self.name}", file.tell(), self.stamp[0])
                yield batch

    def look_ahead(self, name: str) -> Iterator[pl.Series]:
        yield from super().look_ahead(name)
        for path in self.neighbours:
            yield from FilePart(path, self.options).look_ahead(name)


class StreamPart(Part):
    repeatable = False

    def __init__(self, stream: io.BufferedReader, origin: str, options: ReadOptions) -> None:
        self.stream = stream
        self.origin = origin
        self.options = options
        self.table: DelimitedTable | None = None

    @classmethod
    def of_file_object(cls, file: Any, options: ReadOptions) -> "StreamPart":
        if isinstance(file.read(0), str):
            options = options | ReadOptions(encoding="utf-8")
        return cls(io.BufferedReader(_Borrowed(file)), str(getattr(file, "name", "the stream")), options)

    def _table(self, names: Sequence[str]) -> DelimitedTable:
        if self.table is None:
            if self.stream.peek(5).startswith((_PARQUET + b"\x15", *_WORKBOOK)):
                raise LeastwiseError(f"Parquet and workbooks cannot be read from {self.origin}. Give the file's path.")
            self.table = DelimitedTable(
                Text(self.stream, self.origin, self.options.get("encoding")), self.origin, names
            )
        return self.table

    def header(self, names: Sequence[str]) -> list[str]:
        return self._table(names).header

    def batches(self, request: Request) -> Iterator[Batch]:
        rows = 0
        for batch in self._table(request.names).batches(request):
            rows += len(batch.places)
            progress.report(f"Reading {self.origin}: {rows:,} rows", rows, None)
            yield batch


class _Borrowed(io.RawIOBase):
    """A user's open file, text or binary, as bytes. Closing this leaves theirs open."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self.pending or self.file.read(len(buffer))
        content = content.encode(errors="replace") if isinstance(content, str) else content
        count = min(len(buffer), len(content))
        buffer[:count], self.pending = content[:count], content[count:]
        return count


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)
