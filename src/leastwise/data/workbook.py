"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from leastwise.data.batch import Batch, Request, batch_rows
from leastwise.data.header import folded, header_position, locate, missing_header, unique_names
from leastwise.data.objects import from_objects
from leastwise.data.places import Places
from leastwise.data.totals import CLOSING_ROWS, label_positions, label_strength
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import listed, printable, quoted, suggestion

_CELL_WITH_VALUE = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


class WorkbookTable:
    """The sheet that was asked for, or else the first that holds the names. Its rows can be read once."""

    def __init__(self, path: str, sheet: str | int | None, names: Sequence[str]) -> None:
        try:
            _check_size(path)
            with open(path, "rb") as file:  # by content: a name's extension may be in capitals, or wrong
                book = CalamineWorkbook.from_filelike(file)
            sheets = [entry.name for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
            self._find(book, path, sheets if sheet is None else [_chosen(sheet, sheets, path)], names)
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError) as error:
            raise LeastwiseError(
                f"{printable(path)} is not a readable workbook ({printable(error)}). If it is damaged, truncated or "
                "locked, save it again; if it is an archive, unpack it."
            ) from None

    def _find(self, book: CalamineWorkbook, path: str, sheets: list[str], names: Sequence[str]) -> None:
        seen: list[list[str]] = []
        for name in sheets:
            sheet = book.get_sheet_by_name(name)
            rows = sheet.iter_rows() if sheet.height else iter([])
            head = list(islice(rows, limits.HEADER_ROWS))
            spelt = [[_spelt(cell) or "" for cell in row] for row in head]
            if (position := header_position(spelt, names)) is not None:
                self.origin = f"{path}, sheet {name}"
                self.header = spelt[position]
                self.rows_read = position + 1
                self.rows = (row for rows_left in (head[position + 1 :], rows) for row in rows_left)
                self.sheet = name if len(sheets) > 1 else None
                return
            seen += spelt
        where = f"{path} (sheets {listed(sheets)})" if len(sheets) > 1 else path
        raise missing_header(seen, names, where)

    def batches(self, request: Request) -> Iterator[Batch]:
        positions = locate(request.names, self.header, self.origin)
        size = batch_rows(4 * len(self.header))
        while rows := list(islice(self.rows, size)):
            places = Places.of_rows(self.origin, self.rows_read, len(rows))
            self.rows_read += len(rows)
            blank = np.array([all(isinstance(cell, str) and not cell.strip() for cell in row) for row in rows])
            labels = [
                pl.Series([_spelt(row[k]) for row in rows], dtype=pl.String) for k in label_positions(self.header)
            ]
            closing = [list(map(str, rows[k])) for k in np.flatnonzero(~blank)[-CLOSING_ROWS:]]
            cells = [from_objects([None if row[k] == "" else row[k] for row in rows]) for k in positions]
            yield Batch(
                dict(zip(request.names, cells, strict=True)),
                places,
                written=True,
                point_first=False,
                blank=blank,
                totals_labels=label_strength(labels, closing, blank),
                final=len(rows) < size,
                whole=self._as_text(rows) if request.whole_rows else None,
                notes=(f"The rows come from sheet {quoted(self.sheet)}; --sheet picks another.",) if self.sheet else (),
            )

    def _as_text(self, rows: list[list[Any]]) -> pl.DataFrame:
        schema = dict.fromkeys(unique_names(self.header), pl.String)
        return pl.DataFrame([[_spelt(cell) for cell in row] for row in rows], schema=schema, orient="row")


def _spelt(cell: Any) -> str | None:
    return (str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)) or None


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
