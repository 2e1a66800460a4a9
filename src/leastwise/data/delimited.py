"""CSV and its relatives: finds the separator and the header, then yields the rows a few megabytes at a time."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice

import polars as pl

from leastwise.data.batch import Batch, Request
from leastwise.data.header import header_position, locate, missing_header, unique_names
from leastwise.data.pieces import PieceParser
from leastwise.data.places import Places
from leastwise.data.text import Text
from leastwise.data.totals import label_positions, label_strength
from leastwise.errors import LeastwiseError
from leastwise.support import limits

PIECE = 12 << 20
_HEAD_BYTES = 1 << 18  # long lines are no titles, so few of them are searched for the header
_SEPARATORS = ",;\t|"


class DelimitedTable:
    """A text whose header has been found. Its rows can be read once."""

    def __init__(self, text: Text, origin: str, names: Sequence[str]) -> None:
        self.text = text
        self.origin = origin
        head = _head(text)
        self.separator, position, rows = self._find_header(head, names)
        self.header_line, self.header = rows[position]
        text.put_back("".join(head[self.header_line :]).encode())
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
        labelling = label_positions(self.header)
        read = list(range(self.width)) if request.whole_rows else sorted({*positions.values(), *labelling})
        parser = PieceParser(self.text, self.separator, len(self.header), self.width, read, self.header_line)
        first_line = self.text.line()
        self.text.put_back(first_line.encode() or b"\n")  # a table with no rows still has a batch, to carry its header
        size = PIECE // 24  # a short first piece settles the columns' kinds, and the rest parse faster for it
        while data := self.text.lines(size):
            as_text = {k for name, k in positions.items() if request.whole_rows or name not in request.plain}
            cells, lines, blank, empty, closing = parser.parse(data, set(positions.values()) - as_text)
            # A row of bare separators is a row. An empty line is one only in a table of one column.
            if request.whole_rows and (self.width > 1 or not first_line):
                cells, lines, blank = cells.filter(~empty), lines[~empty], blank[~empty]
            yield Batch(
                {name: cells[str(k)] for name, k in positions.items()},
                Places(self.origin, "line", lines),
                written=True,
                point_first=self.separator == ",",
                blank=blank,
                totals_labels=label_strength([cells[str(k)] for k in labelling], closing, blank),
                final=self.text.at_end(),
                whole=pl.DataFrame(dict(zip(unique_names(self.header), cells, strict=False)))
                if request.whole_rows
                else None,
            )
            size = PIECE // 2 if request.whole_rows else PIECE * request.enlarge


def _head(text: Text) -> list[str]:
    head, size = [], 0
    for line in islice(iter(text.line, ""), limits.HEADER_ROWS):
        head.append(line)
        size += len(line)
        if size > _HEAD_BYTES and len(head) > 8:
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
