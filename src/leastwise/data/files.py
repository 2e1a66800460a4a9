"""Files, open files and standard input as parts."""

import io
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import polars as pl

from leastwise.data.batch import MANY_CELLS, Batch, Header, Part, Selection
from leastwise.data.folders import find_files
from leastwise.data.formats import format_of, refuse_other_formats
from leastwise.data.header import EmptyPart, folded
from leastwise.data.options import ReadOptions
from leastwise.data.parquet import ParquetTable
from leastwise.data.skipping import SkippedLines
from leastwise.data.spool import Spool
from leastwise.data.text.decoding import START_BYTES, Text, as_file
from leastwise.data.text.delimited import BATCH_BYTES, DelimitedTable
from leastwise.errors import LeastwiseError
from leastwise.support import limits, progress
from leastwise.support.overlap import ahead
from leastwise.support.wording import counted, listed, printable

_PREDICTION = re.compile(r"\bprediction(?:_high)?(?:_[0-9]+)?$")


def file_parts(names: Sequence[str], options: ReadOptions) -> list[Part]:
    if list(names) == ["-"]:
        return [TextStream(open(sys.stdin.fileno(), "rb", closefd=False), "standard input", options)]
    found = [file for name in names for file in find_files(name)]
    if len(found) == 1 and os.path.exists(found[0].path) and not os.path.isfile(found[0].path):  # a pipe
        return [TextStream(_open(found[0].path), found[0].path, options)]
    files = [file for file in found if file.is_part]
    files = [file for file in files if not os.path.isfile(file.path) or os.path.getsize(file.path)] or files[:1]
    keys: dict[str, str | None] = dict.fromkeys(key for file in files for key in file.keys)
    parts = [FilePart(file.path, options, keys | file.keys, len(files) > 1) for file in files]
    if others := sorted({file.path for file in found} - {file.path for file in files}):
        parts[0].notes = (f"Passed over {counted(len(others), 'file')}, as empty or no table: {listed(others, 3)}.",)
    parts[0].keeps_sheet = True
    if len(found) > len(names):
        _refuse_own_predictions(parts)
    return list(parts)


def _refuse_own_predictions(parts: list["FilePart"]) -> None:
    """Predictions saved beside their data would bring every row in twice."""
    scored = [part for part in parts if part.ends_in_predictions()]
    if 0 < len(scored) < len(parts):
        raise LeastwiseError(
            f"{printable(scored[0].name)} has a column of predictions that other parts lack, so it seems to be an "
            "earlier output, and its rows would count twice. Move it, or name the files to read."
        )


def _open(path: str) -> io.BufferedReader:
    try:
        return io.BufferedReader(io.FileIO(path), START_BYTES)
    except OSError as error:
        raise LeastwiseError(f"{printable(path)} cannot be read: {error.strerror}. Check the path.") from None


def _text(file: io.BufferedReader, origin: str, options: ReadOptions, skipped: SkippedLines) -> Text:
    text = Text(file, origin, options.get("encoding"), skipped)
    refuse_other_formats(text.start, origin)
    if options.get("sheet") is not None:
        raise LeastwiseError(f"{printable(origin)} is not a workbook, so it has no sheets. Drop --sheet.")
    return text


class FilePart(Part):
    """`keys` are columns of one value, from the names of the file's folders."""

    def __init__(self, path: str, options: ReadOptions, keys: Mapping[str, str | None], is_one_of_many: bool) -> None:
        self.name, self.options, self.keys, self.is_one_of_many = path, options, keys, is_one_of_many
        self.path = os.path.abspath(path)  # a worker may run in another folder
        self.stamp = self._stamp()
        self.skipped = SkippedLines.parse(options.get("skip"), is_one_of_many)
        self.notes: tuple[str, ...] = ()
        self.keeps_sheet = False  # a workbook is slow to load, and the first part is read at least twice
        self._workbook: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_workbook": None}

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
    def _table(self, names: Sequence[str]) -> Iterator[tuple[Part, io.BufferedReader]]:
        path = self.name if os.path.abspath(self.name) == self.path else self.path
        names = [name for name in names if folded(name) not in map(folded, self.keys)]
        with _open(path) as file:
            self._check_unchanged()
            match format_of(file.peek(64)):
                case "text":
                    yield DelimitedTable(_text(file, path, self.options, self.skipped), path, names, self.options), file
                case "workbook":
                    from leastwise.data.workbook import Workbook

                    workbook = self._workbook or Workbook(path, self.options, self.skipped)
                    self._workbook = workbook if self.keeps_sheet else None
                    yield workbook.table(names), file
                case kind if self.options.get("sheet") is not None or self.options.get("names"):
                    raise LeastwiseError(f"{printable(path)} is a {kind} file, which takes no --sheet or --names.")
                case kind if self.skipped:
                    raise LeastwiseError(
                        f"{printable(path)} is a {kind} file, which has no lines for --skip. Choose rows with --where."
                    )
                case "Parquet":
                    yield ParquetTable(path), file
                case kind:
                    from leastwise.data.packages import PackageTable

                    yield PackageTable(path, kind, self.options), file

    def is_long(self, width: int) -> bool:
        if self.keys or not self.stamp or self.stamp[0] < 8 * MANY_CELLS:
            return False
        with _open(self.path) as file:
            return format_of(file.peek(64)) == "Parquet"

    def ends_in_predictions(self) -> bool:
        with suppress(LeastwiseError), _open(self.path) as file:
            if format_of(file.peek(64)) != "text":
                return any(map(_PREDICTION.fullmatch, self.header(()).names))
            return bool(_PREDICTION.search(file.readline(limits.LINE_BYTES).decode(errors="replace").rstrip()))
        return False

    def header(self, names: Sequence[str]) -> Header:
        with self._table(names) as (table, _):
            own = table.header(names)
            return own._replace(names=[*own.names, *self._added(own)])

    def _added(self, own: Header) -> dict[str, str | None]:
        return {key: value for key, value in self.keys.items() if folded(key) not in map(folded, own.names)}

    def batches(self, selection: Selection) -> Iterator[Batch]:
        passed_over = [EmptyPart] if self.is_one_of_many else []
        with suppress(*passed_over), self._table(selection.names) as (table, file):
            added = self._added(table.header(selection.names))
            asked = {name: key for name in selection.names for key in added if folded(key) == folded(name)}
            batches = table.batches(replace(selection, names=tuple(n for n in selection.names if n not in asked)))
            is_long_text = isinstance(table, DelimitedTable) and self.stamp and self.stamp[0] > BATCH_BYTES
            for batch in ahead(batches) if is_long_text and not (selection.survey or selection.whole_rows) else batches:
                self._check_unchanged()
                if isinstance(table, DelimitedTable) and self.stamp:
                    progress.report(f"Reading {self.name}", file.tell(), self.stamp[0])
                size = len(batch.places)
                keys = {k: pl.repeat(value, size, dtype=pl.String, eager=True).alias(k) for k, value in added.items()}
                yield replace(
                    batch,
                    cells=batch.cells | {name: keys[key] for name, key in asked.items()},
                    whole=None if batch.whole is None else batch.whole.hstack(list(keys.values())),
                    notes=batch.notes + self.notes,
                )


class TextStream(Part):
    """Standard input, a pipe, or a user's open file, which may be text or binary and is left open."""

    def __init__(self, file: Any, origin: str, options: ReadOptions) -> None:
        self.origin = origin
        self.options = options | ReadOptions(encoding="utf-8") if isinstance(file.read(0), str) else options
        read = getattr(file, "read1", file.read)  # in steps, so that Ctrl-C is heard while a pipe is slow to fill
        self.spool = Spool(iter(lambda: read(1 << 20) or None, None))

    def _table(self, names: Sequence[str], survey: bool) -> DelimitedTable:
        skipped = SkippedLines.parse(self.options.get("skip"))
        text = _text(as_file(self.spool.replay(survey)), self.origin, self.options, skipped)
        return DelimitedTable(text, self.origin, names, self.options)

    def header(self, names: Sequence[str]) -> Header:
        return self._table(names, True).header(names)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        rows = 0
        for batch in self._table(selection.names, selection.survey).batches(selection):
            rows += len(batch.places)
            progress.report(f"Reading {self.origin}: {rows:,} rows", rows, None)
            yield batch
