"""Parses delimited text a piece at a time.

polars takes a piece whose quoting and field counts are regular. The csv module takes any other piece, and either
reads it or names the line at fault.
"""

import csv
import io
from collections import deque
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise.arithmetic.expansion import LARGEST_WHOLE
from leastwise.data.masks import all_of
from leastwise.data.records import Records, find_records
from leastwise.data.text import Text
from leastwise.data.totals import CLOSING_ROWS
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Integers, Mask


class Piece(NamedTuple):
    cells: pl.DataFrame  # columns are named by their position
    lines: Integers  # where each row starts
    blank: Mask  # rows with nothing in any field
    empty: Mask  # blank rows without even a separator
    closing: list[list[str]]  # every field of the last few rows that are not blank


@dataclass
class PieceParser:
    text: Text
    separator: str
    named: int  # fields in the header
    width: int  # fields in a row, which may end in separators that the header lacks
    read: list[int]
    lines_read: int

    def parse(self, data: bytes, numeric: set[int]) -> Piece:
        """Columns at the `numeric` positions come as doubles if they are all plain numbers, and else as text."""
        return (self.separator != " " and self._regular(data, numeric)) or self._irregular(self.text.decoded(data))

    def _regular(self, data: bytes, numeric: set[int]) -> Piece | None:
        records = None
        # polars counts a row's fields only when it reads them all.
        quote = '"' if b'"' in data else None  # with none to look for, polars is a quarter faster
        if quote or not len(self.read) == self.named == self.width:
            records = find_records(data, self.separator)
            if records is None or not self._fields_fit(data, records):
                return None
        end = int(records.ends[-1]) + 1 if records else len(data)
        cells = self._by_polars(data[:end], numeric, quote)
        if cells is None or (records and cells.height != len(records.ends)):
            return None
        if end < len(data):
            self.text.put_back(data[end:])

        lines = self.lines_read + 1 + (records.lines if records else np.arange(cells.height))
        self.lines_read += records.line_count if records else cells.height
        blank = empty = _all_empty(cells)
        filler = f'{self.separator}" \t\n'.encode()
        if blank.any():  # a column that was not read may yet hold something
            records = records or find_records(data, self.separator)
            assert records
            blank &= np.isin(np.frombuffer(data, np.uint8)[records.starts], list(filler))
            for row in np.flatnonzero(blank):
                blank[row] = not data[records.starts[row] : records.ends[row]].strip(filler)
            empty, end = blank & (records.fields == 1), records.ends[len(blank) - 1 - np.argmin(blank[::-1])] + 1
        closing = [line for line in _last_lines(data, end) if line.strip(filler)]
        fields = [line.decode(errors="replace").replace('"', "").split(self.separator) for line in closing]
        return Piece(cells, lines, blank, empty, fields)

    def _fields_fit(self, data: bytes, records: Records) -> bool:
        longer = records.ends[records.fields > self.named]
        ends_in_separator = np.frombuffer(data, np.uint8)[longer - 1] == ord(self.separator)
        return bool(records.fields.max() <= min(self.width, self.named + 1) and ends_in_separator.all())

    def _by_polars(self, data: bytes, numeric: set[int], quote: str | None) -> pl.DataFrame | None:
        schema = {str(k): pl.Float64 if k in numeric else pl.String for k in range(self.width)}
        try:
            cells = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema=schema,
                quote_char=quote,
                columns=self.read if len(self.read) < self.width else None,
                missing_columns="insert",
            ).rechunk()
        except pl.exceptions.PolarsError:
            return self._by_polars(data, set(), quote) if numeric else None
        for values in (cells[str(k)].to_numpy() for k in numeric):
            if np.fmax.reduce(values) >= LARGEST_WHOLE or np.fmin.reduce(values) <= -LARGEST_WHOLE:
                return self._by_polars(data, set(), quote)  # whole numbers that large were rounded
        return cells

    def _irregular(self, piece: str) -> Piece:
        # A quoted field may run on past the piece.
        source = chain(io.StringIO(piece), iter(self.text.line, ""))
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
        line_count = piece.count("\n")
        rows, lines, blank, empty, closing = [], [], [], [], deque[list[str]](maxlen=CLOSING_ROWS)
        while reader.line_num < line_count:
            line = self.lines_read + reader.line_num + 1
            try:
                row = next(reader)
            except csv.Error as error:
                raise LeastwiseError(
                    f"The row that starts on line {line} of {self.text.origin} has a quote that is not closed at the "
                    f'end of its field ({error}). Close it, or write a quote inside a field as "".'
                ) from None
            filled = any(map(str.strip, row))
            surplus = len(row) > self.width + (self.separator == " ") or any(map(str.strip, row[self.named :]))
            if filled and surplus:
                raise LeastwiseError(
                    f"There are {len(row)} fields on line {line} of {self.text.origin}, but the header has "
                    f"{self.named}. Remove the extra field, or put quotes around a value that holds "
                    f"{self.separator!r}."
                )
            rows.append([row[k] or None if k < len(row) else None for k in self.read])
            lines.append(line)
            blank.append(not filled)
            empty.append(not filled and len(row) < 2)
            if filled:
                closing.append(row)
        self.lines_read += reader.line_num
        cells = pl.DataFrame(rows, schema={str(k): pl.String for k in self.read}, orient="row")
        return Piece(cells, np.array(lines), np.array(blank), np.array(empty), list(closing))


def _last_lines(data: bytes, end: int) -> list[bytes]:
    start = end
    for _ in range(CLOSING_ROWS):
        start = data.rfind(b"\n", 0, max(start - 1, 0)) + 1
    return data[start:end].splitlines()


def _all_empty(cells: pl.DataFrame) -> Mask:
    return all_of(
        column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
        for column in sorted(cells, key=lambda column: column.dtype == pl.String)  # numbers are quicker to ask
    )
