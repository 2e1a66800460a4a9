"""CSV and its relatives, a few megabytes at a time.

polars parses a piece whose quoting and field counts are regular. The csv module takes any other piece, and either
reads it or names the line at fault.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from leastwise import limits
from leastwise.arrays import Integers, Mask
from leastwise.errors import LeastwiseError
from leastwise.places import Places
from leastwise.sources.batch import Batch, Request
from leastwise.sources.header import header_position, locate, missing_header, unique_names
from leastwise.sources.records import find_records
from leastwise.sources.text import Text
from leastwise.sources.totals import label_strength

PIECE = 8 << 20
_SEPARATORS = ",;\t|"


class DelimitedTable:
    """A text whose header has been found. Its rows can be read once."""

    def __init__(self, text: Text, origin: str, names: Sequence[str]) -> None:
        self.text = text
        self.origin = origin
        head = _head(text)
        self.separator, position, rows = self._find_header(head, names)
        self.lines_read, self.header = rows[position]
        text.put_back("".join(head[self.lines_read :]))
        # Rows may all end in a separator that the header lacks.
        first = next((row for _, row in rows[position + 1 :] if any(row)), [])
        self.width = max(len(self.header), 0 if any(first[len(self.header) :]) else len(first))

    def _find_header(self, head: list[str], names: Sequence[str]) -> tuple[str, int, list[tuple[int, list[str]]]]:
        readings = {separator: _rows(head, separator) for separator in _SEPARATORS + " "}
        for separators in (_SEPARATORS, " "):
            found = []
            for separator in separators:
                rows = readings[separator]
                if (position := header_position([row for _, row in rows], names)) is not None:
                    line, row = rows[position]
                    found.append(((len(row) == 1, line, -len(row)), separator, position))
            if found:
                _, separator, position = min(found, key=lambda entry: entry[0])
                return separator, position, readings[separator]
        if "\0" in "".join(head):
            raise LeastwiseError(
                f"{self.text.origin} holds binary data, not a table of text. "
                "If it is UTF-16 with no byte-order mark, pass --encoding utf-16-le."
            )
        raise missing_header([row for s in _SEPARATORS for _, row in readings[s]], names, self.origin)

    def batches(self, request: Request) -> Iterator[Batch]:
        positions = dict(zip(request.names, locate(request.names, self.header, self.origin), strict=True))
        label_positions = {0, next((k for k, cell in enumerate(self.header) if cell.strip()), 0)}
        read = list(range(self.width)) if request.whole_rows else sorted({*positions.values(), *label_positions})
        size = PIECE // 8  # a short first piece settles the columns' kinds, and the rest parse faster for it
        first_line = self.text.line()
        self.text.put_back(first_line or "\n")  # a table with no rows still has a batch, to carry its header
        while piece := self.text.lines(size):
            final, size = len(piece) < size, PIECE * request.enlarge
            as_text = {k for name, k in positions.items() if name not in request.plain}
            numeric = set() if request.whole_rows else set(positions.values()) - as_text
            cells, lines, blank, empty, last_row = self._regular(piece, read, numeric) or self._irregular(piece, read)
            # A row of bare separators is a row. An empty line is one only in a table of one column.
            if request.whole_rows and (self.width > 1 or not first_line):
                cells, lines, blank = cells.filter(~empty), lines[~empty], blank[~empty]
            yield Batch(
                pl.DataFrame([cells[str(k)].alias(name) for name, k in positions.items()], height=cells.height),
                Places(self.origin, "line", lines),
                written=True,
                point_first=self.separator == ",",
                blank=blank,
                totals_labels=label_strength([cells[str(k)] for k in label_positions], last_row, blank),
                final=final,
                whole=self._under_header(cells) if request.whole_rows else None,
            )

    def _under_header(self, cells: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(unique_names(self.header), cells, strict=False)))

    def _regular(
        self, piece: str, read: list[int], numeric: set[int]
    ) -> tuple[pl.DataFrame, Integers, Mask, Mask, list[str]] | None:
        data = piece.encode(errors="replace")
        records = None if self.separator == " " else find_records(data, self.separator)
        if records is None or records.fields.max() > self.width:
            return None
        if self.width > len(self.header) and (records.fields > len(self.header)).any():
            last_bytes = np.frombuffer(data, np.uint8)[records.ends[records.fields > len(self.header)] - 1]
            if self.width > len(self.header) + 1 or (last_bytes != ord(self.separator)).any():
                return None
        end = int(records.ends[-1]) + 1
        cells = self._parse(data[:end], read, numeric)
        if cells is None or cells.height != len(records.ends):
            return None
        self.text.put_back(data[end:].decode())

        filler = f'{self.separator}" \t'.encode()
        blank = np.zeros(cells.height, bool)
        begins_blank = np.isin(np.frombuffer(data, np.uint8)[records.starts], list(filler + b"\n"))
        for row in np.flatnonzero(begins_blank & _all_empty(cells) if begins_blank.any() else blank):
            blank[row] = not data[records.starts[row] : records.ends[row]].strip(filler)
        last = data[records.starts[len(blank) - 1 - np.argmin(blank[::-1])] : end].decode().split(self.separator)
        lines = records.lines + self.lines_read + 1
        self.lines_read += records.line_count
        return cells, lines, blank, blank & (records.fields == 1), [cell.strip('"\n') for cell in last]

    def _parse(self, data: bytes, read: list[int], numeric: set[int]) -> pl.DataFrame | None:
        schema = {str(k): pl.Float64 if k in numeric else pl.String for k in range(self.width)}
        try:
            cells = pl.read_csv(
                data, has_header=False, separator=self.separator, schema=schema, columns=read, missing_columns="insert"
            )
        except pl.exceptions.PolarsError:
            return self._parse(data, read, set()) if numeric else None
        # Whole numbers past 2⁵³ were rounded, and their text is needed after all.
        largest = cells.select(pl.col(pl.Float64).abs().max()).row(0) if numeric else ()
        return self._parse(data, read, set()) if any((size or 0) >= 2**53 for size in largest) else cells

    def _irregular(self, piece: str, read: list[int]) -> tuple[pl.DataFrame, Integers, Mask, Mask, list[str]]:
        # A quoted field may run on past the piece.
        source = chain(io.StringIO(piece), iter(self.text.line, ""))
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
        line_count = piece.count("\n")
        rows, lines, blank, empty, last = [], [], [], [], []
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
            surplus = len(row) > self.width + (self.separator == " ") or any(map(str.strip, row[len(self.header) :]))
            if filled and surplus:
                raise LeastwiseError(
                    f"There are {len(row)} fields on line {line} of {self.text.origin}, but the header has "
                    f"{len(self.header)}. Remove the extra field, or put quotes around a value that holds "
                    f"{self.separator!r}."
                )
            rows.append([row[k] or None if k < len(row) else None for k in read])
            lines.append(line)
            blank.append(not filled)
            empty.append(not filled and len(row) < 2)
            last = row if filled else last
        self.lines_read += reader.line_num
        cells = pl.DataFrame(rows, schema={str(k): pl.String for k in read}, orient="row")
        return cells, np.array(lines), np.array(blank), np.array(empty), last


def _head(text: Text) -> list[str]:
    head, size = [], 0
    for line in islice(iter(text.line, ""), limits.HEADER_ROWS):
        head.append(line)
        size += len(line)
        if size > 1 << 18 and len(head) > 4:
            break
    return head


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each row with the number of its last line, as far as they can be read with this separator."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for row in reader:
            rows.append((reader.line_num, row))
    except csv.Error:
        pass
    return rows


def _all_empty(cells: pl.DataFrame) -> Mask:
    empty = [c.is_null() if c.dtype != pl.String else c.str.strip_chars().fill_null("") == "" for c in cells]
    return np.logical_and.reduce([column.to_numpy() for column in empty])
