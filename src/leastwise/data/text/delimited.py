"""CSV and its relatives, a few megabytes at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from leastwise.arithmetic.expansion import LARGEST_WHOLE
from leastwise.data.batch import Batch, Header, Page, Part, Selection
from leastwise.data.header import locate, unique_names
from leastwise.data.options import ReadOptions
from leastwise.data.places import Places
from leastwise.data.text.decoding import Text
from leastwise.data.text.layout import layout_of
from leastwise.data.text.plain import count, plain_numbers
from leastwise.data.text.remarks import second_table
from leastwise.data.text.splitter import BLANKS, Records, line_ends, split
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.arrays import Integers, Mask
from leastwise.support.wording import quoted

BATCH_BYTES = 12 << 20
_HEAD_BYTES = 1 << 18  # long lines are no titles, so few of them are searched for the header
_LINES_ADVISED = 2000  # faulty lines that are looked for, so that one --skip covers them
_QUOTE_REMEDY = 'Close it, write out what a ditto mark stands for, write a quote inside a field as ""'


class DelimitedTable(Part):
    """A text whose layout has been found. Its rows can be read once."""

    def __init__(self, text: Text, origin: str, names: Sequence[str], options: ReadOptions) -> None:
        self.text, self.origin = text, origin
        data, final = text.lines(_HEAD_BYTES)
        while not final and len(data.splitlines()) < 8 + min(data.count(b"\n#"), limits.COMMENT_LINES):
            text.put_back(data)
            data, final = text.lines(len(data))
        lines = data.splitlines(keepends=True)
        preamble = sum(line.startswith(b"#") for line in lines[: limits.COMMENT_LINES])
        text.check_encoding(head := b"".join(lines[: preamble + limits.HEADER_ROWS + 20]))
        if b"\0" in lines[0] if lines else False:
            raise LeastwiseError(
                f"{text.origin} holds binary data, not a table of text. "
                "If it is UTF-16 with no byte-order mark, pass --encoding utf-16-le."
            )
        self.layout = layout_of(head, names, options, origin, text.skipped)
        text.put_back(data[sum(map(len, lines[: self.layout.lines_above])) :])

    def header(self, names: Sequence[str]) -> Header:
        return Header(self.layout.header)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        layout, line, final = self.layout, self.layout.lines_above + 1, False
        positions = dict(zip(selection.names, locate(selection.names, layout.header, self.origin), strict=True))
        asked = sorted({*positions.values()})
        read = list(range(layout.width)) if selection.whole_rows else asked or [0]
        numbers = frozenset(asked) - {k for name, k in positions.items() if name not in selection.plain}
        full_size = BATCH_BYTES // 2 if selection.whole_rows else BATCH_BYTES * selection.enlarge
        size, is_after_gap = 1 if selection.survey else full_size, False
        while not final:
            (data, final), size = self.text.lines(size), full_size
            if selection.containing and _can_be_passed(data, selection.containing):
                line += count(data, b"\n")
                continue
            records = self._split(data, line, final)
            plain = self._plain_numbers(records, asked) if asked and numbers.issuperset(asked) else None
            if plain is None or selection.whole_rows:
                cells, fields = self._cells(records, line, read, frozenset() if selection.whole_rows else numbers)
            else:
                cells, fields = plain, None
            # An empty line is a row only in a table of one column.
            lines = np.arange(cells.height) if fields is None else records.lines
            is_comment = np.isin(lines, list(records.comments))
            is_row = ~is_comment if fields is None or layout.width == 1 else fields > 0
            rows = np.flatnonzero(is_row)
            gaps = np.concatenate([[is_after_gap], ~is_row & ~is_comment])
            cells, is_after_gap = cells if is_row.all() else cells.filter(is_row), gaps[-1]
            if layout.has_comments and records.comments:
                self._refuse_second_header(records, line, is_comment, is_row)
            comments = self._places(line + lines[is_comment])
            named = zip(unique_names(layout.header), cells, strict=False)
            yield Batch(
                {
                    name: (plain if plain is not None and is_row.all() else cells)[str(k)]
                    for name, k in positions.items()
                },
                self._places(line + lines[rows]),
                pl.DataFrame(dict(named)) if selection.whole_rows else None,
                Page(layout.header, partial(_text_of, records, rows, len(layout.header)), gaps[rows], comments, final),
                layout.dialect,
                (self.text.note_on_skipped(),) if final and self.text.skipped and not selection.survey else (),
            )
            line += len(lines) if fields is None else len(records.line_ends)

    def _places(self, lines: Integers) -> Places:
        return Places(self.origin, "line", self.text.skipped.in_file(lines), self.text.skipped)

    def _place(self, line: int | np.integer) -> str:
        return self._places(np.array([line])).name(0)

    def _refusal(self, fault: str, remedy: str, lines: Iterable[int]) -> LeastwiseError:
        """The first of the `lines` takes the place of {} in the `fault`."""
        places = self._places(np.fromiter(islice(lines, _LINES_ADVISED), np.int64))
        option = self.text.skipped.option((line, line) for line in places.numbers.tolist())
        what = "that line" if len(places) == 1 else "such lines"
        return LeastwiseError(f"{fault.replace('{}', places.name(0), 1)} {remedy}, or leave {what} out with {option}.")

    def _split(self, data: bytes, line: int, final: bool) -> Records:
        separator, width = self.layout.dialect.separator, len(self.layout.header)
        zeros = rb"(?<![^\n])\0|\0{64,}|\0\n\Z" if final else rb"\0{64,}"
        if b"\0" in data and (starts := [match.start() for match in re.finditer(zeros, data)]):
            raise self._refusal(
                "There are NUL bytes on {}, as a crash or an unfinished copy leaves them, so rows may be lost.",
                "Get the file again",
                line + np.unique(np.searchsorted(line_ends(data), starts)),
            )
        records = split(data, separator, self.layout.comment, final or len(data) > 2 * limits.LINE_BYTES + BATCH_BYTES)
        self.text.put_back(records.rest)
        if records.unclosed:
            fault = "The row on {} has a quote that is not closed at the end of its field."
            raise self._refusal(fault, _QUOTE_REMEDY, line + np.unique(records.unclosed))
        doubtful = (
            number
            for number, comment in records.comments.items()
            if re.match(rb" *#[^\s#]", comment) and split(comment + b"\n", separator, None, True).fields[0] == width
        )
        if not self.layout.has_comments and (numbers := list(islice(doubtful, _LINES_ADVISED))):
            shown = quoted(records.comments[numbers[0]].decode(errors="replace"))
            raise self._refusal(
                f"The row on {{}}, {shown}, may be commented out or may be data.",
                "Pass --comments skip or --comments data (comments= in Python)",
                line + np.array(numbers),
            )
        return records

    def _refuse_second_header(self, records: Records, line: int, is_comment: Mask, is_row: Mask) -> None:
        """Rows, an empty line, and then comments of which the last has a word for each column."""
        sorts = np.where(is_row, b"r", np.where(is_comment, b"c", b"e")).tobytes()
        for match in re.finditer(rb"rc*e[ce]*ce*r", sorts):
            number = records.lines[sorts.rindex(b"c", 0, match.end())]
            names = records.comments[number].strip(b"# \t")
            fields = split(names + b"\n", records.separator, None, True).fields[0]
            if fields == len(self.layout.header) > 1 and not re.search(rb"\b[0-9]", names):
                raise second_table(self._place(line + number))

    def _plain_numbers(self, records: Records, read: list[int]) -> pl.DataFrame | None:
        width = len(self.layout.header)
        if len(read) < width and not records.data.isascii():
            self.text.check_encoding(records.data)
        return None if records.comments else plain_numbers(records.data, records.separator, width, read)

    def _cells(
        self, records: Records, line: int, read: list[int], numbers: frozenset[int]
    ) -> tuple[pl.DataFrame, Integers | None]:
        """The cells, and the count of each record's fields unless each line is plainly one full row."""
        # polars counts a row's fields itself, but only when it reads them all.
        is_plain = len(read) == len(self.layout.header) == self.layout.width and b'"' not in records.data
        if not is_plain:
            self._check_fields(records, line)
        try:
            cells = records.cells(self.layout.width, read, numbers, truncate=not is_plain)
        except pl.exceptions.PolarsError:
            self.text.check_encoding(records.data)
            cells, is_plain, numbers = records.cells(self.layout.width, read), False, frozenset()
            self._check_fields(records, line)
        if any(_may_be_rounded(cells[str(k)]) for k in numbers):
            cells = records.cells(self.layout.width, read)
        if is_plain and cells[:, -1].null_count():
            self._check_fields(records, line)
            is_plain = False
        return cells, None if is_plain else records.fields

    def _check_fields(self, records: Records, line: int) -> None:
        fields, named, separator = records.fields, len(self.layout.header), self.layout.dialect.separator
        mark = separator.encode()
        last_bytes = np.frombuffer(records.data, np.uint8).take(
            records.bounds[1:, None] - np.array([2, 3]), mode="clip"
        )
        ends_empty = (last_bytes[:, 0] == mark[0]) | (last_bytes == [13, mark[0]]).all(axis=1)
        is_long = (fields > named) & ~(ends_empty & (fields == named + 1) & (fields == self.layout.width))
        number = re.compile(rb"(?:^|%b) *[-+]?[0-9.]+ *(?:%b|\r?$)" % (re.escape(mark), re.escape(mark)))

        def has_extra_field(row: int) -> bool:
            cells = records.take(np.array([row])).text(fields[row]).row(0)
            return any(cells[named:]) or (any(cells) and fields[row] > self.layout.width)

        def has_number(row: int) -> bool:
            return bool(re.search(rb"(?:^| )[-+]?[0-9.]+\s", records.record(row)))

        def takes_in_rows(row: int) -> bool:
            lines = [text for text in records.record(row).splitlines() if text]
            return all(text.count(mark) == fields[row] - 1 and number.search(text) for text in lines)

        def miscounted(rows: list[int], consequence: str, remedy: str) -> LeastwiseError:
            fault = f"There are {fields[rows[0]]} fields on {{}}, but the header has {named}{consequence}."
            lines = (line + k for row in rows for k in range(records.lines[row], records.last_lines[row] + 1))
            return self._refusal(fault, remedy, lines)

        if rows := _faulty(is_long, has_extra_field):
            raise miscounted(rows, "", f"Remove the extra field, put quotes around a value that holds {separator!r}")
        if separator == BLANKS and (rows := _faulty((fields > 0) & (fields < named), has_number)):
            raise miscounted(rows, ", and spaces do not show which is missing", "Write NA for a missing value")
        if named > 1 and (rows := _faulty(records.last_lines > records.lines, takes_in_rows)):
            fault = "A quote on {} takes in the lines below it, which look like rows."
            raise self._refusal(fault, _QUOTE_REMEDY, line + np.union1d(records.lines[rows], records.last_lines[rows]))


def _faulty(suspects: Mask, has_fault: Callable[[int], bool]) -> list[int]:
    return list(islice(filter(has_fault, np.flatnonzero(suspects).tolist()), _LINES_ADVISED))


def _can_be_passed(data: bytes, marks: str) -> bool:
    """Whether these lines have none of the marks, and end outside quotes."""
    return not any(mark.encode() in data for mark in marks) and not (b'"' in data and count(data, b'"') % 2)


def _text_of(records: Records, kept: Integers, width: int, rows: Integers) -> pl.DataFrame:
    return records.take(kept[rows]).text(width)


def _may_be_rounded(cells: pl.Series) -> bool:
    """Whole numbers this large need more than a double."""
    values = cells.to_numpy()
    return bool(max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) >= LARGEST_WHOLE)
