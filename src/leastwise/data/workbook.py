"""Excel and OpenDocument workbooks."""

import datetime as dt
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import compress, islice
from typing import Any

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from leastwise.data.batch import Batch, Dialect, Header, Page, Part, Selection
from leastwise.data.header import folded, header_position, locate, missing_header, unique_names
from leastwise.data.objects import from_objects
from leastwise.data.options import ReadOptions, given_names
from leastwise.data.places import Places
from leastwise.data.skipping import SkippedLines
from leastwise.data.two_levels import with_levels_joined
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.arrays import Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed, printable, quoted, suggestion

_CELL_WITH_VALUE = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_ERRORS = CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError
_DAY_ZERO = dt.datetime(1899, 12, 31)
_CLOSING_ROWS = 100  # never parted from the last batch


class Workbook:
    """Keeps the last sheet that it loaded."""

    def __init__(self, path: str, options: ReadOptions, skipped: SkippedLines) -> None:
        self.path, self.names, self.skipped = path, given_names(options), skipped
        with self._explained():
            _check_size(path)
            with open(path, "rb") as file:  # by content: a name's extension may be in capitals, or wrong
                self.book = CalamineWorkbook.from_filelike(file)
        sheets = [entry for entry in self.book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
        self.sheets = [entry.name for entry in sheets if entry.visible == SheetVisibleEnum.Visible]
        self.hidden = [entry.name for entry in sheets if entry.name not in self.sheets]
        if (asked := options.get("sheet")) is not None:
            self.sheets, self.hidden = [_chosen(asked, [entry.name for entry in sheets], path)], []
        self._sheet = lru_cache(1)(self._load)

    def _load(self, name: str) -> CalamineSheet:
        try:
            return self.book.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:  # as in an OpenDocument file
            return self.book.get_sheet_by_name(name, load_merged_cells=False)

    def table(self, names: Sequence[str]) -> "Sheet":
        """The first visible sheet that holds the names."""
        seen: list[list[str]] = []
        for name in self.sheets:
            with self._explained():
                sheet = self._sheet(name)
            origin = f"{self.path}, sheet {name}"
            notes = []
            if len(self.sheets) > 1:
                notes.append(f"The rows come from sheet {quoted(name)}; --sheet picks another.")
            is_kept = ~self.skipped.holds(np.arange(1, sheet.end[0] + 2 if sheet.end else 0))
            if self.skipped:
                notes.append(self.skipped.note(len(is_kept), "row", origin))
            if self.names and sheet.height:
                if len(self.names) != sheet.width:
                    raise LeastwiseError(
                        f"--names gives {len(self.names)} names, but {printable(origin)} has {sheet.width} columns."
                    )
                is_kept[: sheet.start[0] if sheet.start else 0] = False
                return Sheet(sheet, origin, self.names, is_kept, tuple(notes), self.skipped)
            top = islice(compress(enumerate(_rows(sheet, merged=False), 1), is_kept), limits.HEADER_ROWS)
            rows = with_levels_joined([(k, list(map(_spelt, row))) for k, row in top], names, has_merged_cells=True)
            head = [cells for _, cells in rows]
            if (position := header_position(head, names)) is not None:
                is_kept[: rows[position][0]] = False
                return Sheet(sheet, origin, head[position], is_kept, tuple(notes), self.skipped)
            seen += head
        sheets = listed([*self.sheets, *(f"{name}, which is hidden and needs --sheet" for name in self.hidden)])
        raise missing_header(
            seen, names, f"{self.path} (sheets {sheets})" if len(self.sheets) > 1 or self.hidden else self.path
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except _ERRORS as error:
            raise LeastwiseError(
                f"{printable(self.path)} is not a readable workbook ({printable(error)}). If it is damaged, truncated "
                "or locked, save it again; if it is a zip archive, unpack it."
            ) from None


@frozen
class Sheet(Part):
    sheet: CalamineSheet
    origin: str
    names: list[str]
    is_read: Mask  # for each row of the sheet: below the header, and not skipped
    notes: tuple[str, ...]
    skipped: SkippedLines

    def header(self, names: Sequence[str]) -> Header:
        return Header(self.names)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        positions = dict(zip(selection.names, locate(selection.names, self.names, self.origin), strict=True))
        unread, numbers = compress(_rows(self.sheet, merged=True), self.is_read), np.flatnonzero(self.is_read) + 1
        for start, size in selection.ranges(len(numbers), 4 * len(self.names)):
            final = start + size + _CLOSING_ROWS >= len(numbers)
            rows = list(islice(unread, None if final else size))
            places = Places(self.origin, "row", numbers[start : start + len(rows)], self.skipped)
            columns = list(zip(*rows, strict=True)) or [()] * len(self.names)
            whole = zip(unique_names(self.names), map(_as_shown, columns), strict=True)
            yield Batch(
                {name: _typed(columns[k]) for name, k in positions.items()},
                places,
                pl.DataFrame(dict(whole)) if selection.whole_rows else None,
                Page(self.names, partial(_text_of, columns), np.zeros(len(rows), bool), places.take(slice(0)), final),
                Dialect(separator=""),
                self.notes,
            )
            if final:
                return


def _merged_ranges(sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:
        return []


def _rows(sheet: CalamineSheet, merged: bool) -> Iterator[list[Any]]:
    """From the sheet's first row. A cell that is `merged` down a column gives its value to each of its rows."""
    left = sheet.start[1] if sheet.start else 0
    spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, column), (bottom, _) in _merged_ranges(sheet) if merged else ():
        spans[top].append((column - left, bottom))
    running: list[tuple[int, int, Any]] = []
    for number, row in enumerate(sheet.iter_rows() if sheet.height else ()):
        running = [span for span in running if span[1] >= number]
        if running and any(cell != "" for cell in row):
            for column, _, value in running:
                row[column] = value
        running += [(column, bottom, row[column]) for column, bottom in spans.get(number, ()) if 0 <= column < len(row)]
        yield row


def _spelt(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _text_of(columns: list[tuple[Any, ...]], rows: Integers) -> pl.DataFrame:
    chosen = rows.tolist()
    cells = ([_spelt(column[row]).strip() for row in chosen] for column in columns)
    return pl.DataFrame([pl.Series(str(k), column, pl.String) for k, column in enumerate(cells)])


def _typed(cells: Sequence[Any]) -> pl.Series:
    types = set(map(type, cells))
    if dt.time in types and len(types - {str}) > 1:
        cells = list(map(_as_duration, cells))
    return from_objects([None if cell == "" else cell for cell in cells])


def _as_duration(cell: Any) -> Any:
    """In a column of durations, one under a day may come as a time, and a longer one as a date early in 1900."""
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(_DAY_ZERO, cell)
    if isinstance(cell, dt.date) and cell.year <= 1900:
        return dt.datetime.fromisoformat(cell.isoformat()) - _DAY_ZERO
    return cell


def _as_shown(cells: Sequence[Any]) -> pl.Series:
    """With its own type if it has just one, and else as text."""
    typed = _typed(cells)
    if typed.dtype == pl.Float64 and ((whole := typed.cast(pl.Int64, strict=False)).eq_missing(typed)).all():
        return whole
    return pl.Series([_spelt(cell) or None for cell in cells], dtype=pl.String) if typed.dtype == pl.String else typed


def _chosen(sheet: str | int, sheets: list[str], path: str) -> str:
    wanted = str(sheet)
    by_number = {str(number): name for number, name in enumerate(sheets, 1)}
    by_name = {} if isinstance(sheet, int) else {folded(name): name for name in sheets}
    if name := by_name.get(folded(wanted)) or by_number.get(wanted):
        return name
    raise LeastwiseError(f"{printable(path)} has no sheet {quoted(wanted)}. {suggestion(wanted, sheets, 'sheets')}")


def _check_size(path: str) -> None:
    """calamine holds a sheet as one full rectangle, so a far-off cell costs as much as filling the gap."""
    if not zipfile.is_zipfile(path):
        return
    remedy = "Save the table as CSV or Parquet, which have no limit."
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_BYTES:
            limit = f"{limits.WORKBOOK_BYTES >> 30} GB"
            raise LeastwiseError(f"{printable(path)} unpacks to more than the limit of {limit}. {remedy}")
        for member in archive.infolist():
            if "worksheets/" in member.filename and not member.flag_bits & 1:
                height, width = _extent(archive, member)
                if height * width > limits.WORKBOOK_CELLS:
                    raise LeastwiseError(
                        f"A sheet of {printable(path)} spans {height:,} rows by {width:,} columns; the limit is "
                        f"{limits.WORKBOOK_CELLS:,} cells. Delete any stray far-off cell. {remedy}"
                    )


def _extent(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[int, int]:
    height, letters, overlap = 0, {b"A"}, b""
    with archive.open(member) as xml:
        while chunk := xml.read(1 << 20):
            if cells := _CELL_WITH_VALUE.findall(overlap + chunk):
                columns, rows = zip(*cells, strict=True)
                letters.update(columns)
                height = max(height, *(int(row[:12]) for row in set(rows)))
            overlap = chunk[-200:]
    return height, max(sum((c - 64) * 26**k for k, c in enumerate(reversed(column[:6]))) for column in letters)
