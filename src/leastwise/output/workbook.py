"""Writes workbooks. Numbers are numbers, and text is never a formula."""

import datetime as dt
import io
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import quoted

_FIRST_DAY = dt.date(1900, 3, 1)  # spreadsheets disagree on the days before
_DIGITS = 15  # that a spreadsheet keeps of a whole number, such as an account's
_NARROWEST, _WIDEST = 19, 90  # columns, in characters; longer text wraps
_LINE_POINTS, _TALLEST = 16, 409  # a line of text, and the tallest row that a sheet takes
_ROWS_MEASURED = 100
_FORMATS = {dt.datetime: "yyyy-mm-dd hh:mm:ss", dt.date: "yyyy-mm-dd", dt.time: "hh:mm:ss", dt.timedelta: "[h]:mm:ss"}


class Formatted(NamedTuple):
    """A number, shown in a spreadsheet's format such as "(0.000)"."""

    value: float
    format: str


def write_workbook(sheets: Mapping[str, Iterable[Sequence[Any]]], file: BinaryIO) -> None:
    """Each sheet's first row is its header. Rows go to disk as they come."""
    packed = io.BytesIO()  # XlsxWriter leaves its archive open after a failed write, and that fails again when dropped
    with tempfile.TemporaryDirectory(prefix="leastwise-") as folder:
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        style = cache(lambda **properties: book.add_format(properties))
        try:
            for name, rows in sheets.items():
                _write_sheet(book.add_worksheet(name), iter(rows), style)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the system's own, such as a full disk
        finally:
            for sheet in book.worksheets():
                sheet.row_data_fh.close()
    file.write(packed.getbuffer())


def _write_sheet(sheet: Any, rows: Iterator[Sequence[Any]], style: Any) -> None:
    first = list(islice(rows, _ROWS_MEASURED))
    check_size(1, len(first[0]))
    sheet.freeze_panes(1, 0)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    widths = _widths(first)
    wrapping = [column for column, width in enumerate(widths) if width > _WIDEST]
    for column, width in enumerate(widths):
        wrapped = style(text_wrap=True, valign="top") if wrapping else None
        sheet.set_column(column, column, min(width, _WIDEST), wrapped)
    for column, heading in enumerate(first[0]):
        is_text = all(isinstance(cell, str | None) for cells in first[1:] for cell in cells[column : column + 1])
        _write_cell(sheet, 0, column, heading, style, style(bold=True, align="left" if is_text else "right"))
    for row, cells in enumerate(chain(first[1:], rows), 1):
        check_size(row + 1, len(cells))
        if wrapping:  # a spreadsheet may not fit a row to its text when it opens the file
            longest = max((len(str(cells[column])) for column in wrapping if column < len(cells)), default=0)
            sheet.set_row(row, min(_LINE_POINTS * (longest // _WIDEST + 1), _TALLEST))
        for column, cell in enumerate(cells):
            _write_cell(sheet, row, column, cell, style)


def _widths(rows: list[Sequence[Any]]) -> list[int]:
    """A row that is shorter than the header, such as a note, may run across the columns."""
    columns = zip(*(cells for cells in rows if len(cells) == len(rows[0])), strict=True)
    return [max([_NARROWEST, *(len(cell) + 2 for cell in cells if isinstance(cell, str))]) for cells in columns]


def check_size(rows: int, columns: int) -> None:
    if rows > limits.SHEET_ROWS or columns > limits.SHEET_COLUMNS:
        raise LeastwiseError(
            f"A sheet holds {limits.SHEET_ROWS:,} rows, header included, and {limits.SHEET_COLUMNS:,} columns; this "
            f"table has more {'rows' if rows > limits.SHEET_ROWS else 'columns'}. Write .csv or .parquet."
        )


def _write_cell(sheet: Any, row: int, column: int, cell: Any, style: Any, look: Any = None) -> None:
    if cell is None or cell != cell:
        return
    if isinstance(cell, Formatted):
        sheet.write_number(row, column, cell.value, style(num_format=cell.format))
    elif isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif _is_number(cell):
        sheet.write_number(row, column, cell)
    elif _is_time(cell):
        sheet.write_datetime(row, column, cell, style(num_format=_FORMATS[type(cell)]))
    elif len(text := str(cell)) > limits.SHEET_CELL_LENGTH:
        raise LeastwiseError(
            f"Row {row + 1} has {quoted(text)}, which is longer than a sheet's cell holds "
            f"({limits.SHEET_CELL_LENGTH:,} characters). Write .csv or .parquet."
        )
    elif text.startswith("<r>"):  # XlsxWriter would take it for its own markup, and not escape it
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], *filter(None, [look]))
    else:
        sheet.write_string(row, column, text, look)


def _is_number(cell: Any) -> bool:
    """One that a sheet would cut short goes as text."""
    if isinstance(cell, int | Decimal):
        return len(Decimal(cell).as_tuple().digits) <= _DIGITS or Decimal(f"{cell:.{_DIGITS - 1}e}") == cell
    return isinstance(cell, float) and math.isfinite(cell)


def _is_time(cell: Any) -> bool:
    """A sheet has no zones, so a time with one goes as text."""
    if isinstance(cell, dt.date):
        return getattr(cell, "tzinfo", None) is None and cell.toordinal() >= _FIRST_DAY.toordinal()
    return isinstance(cell, dt.time) or (isinstance(cell, dt.timedelta) and cell.days >= 0)
