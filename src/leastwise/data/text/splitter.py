"""The one splitter of delimited text. Lines are first made regular, so that polars gets only what it cannot misread."""

import re
from dataclasses import field
from functools import cached_property

import numpy as np
import polars as pl

from leastwise.support.arrays import Array, Integers, Mask
from leastwise.support.frozen import frozen

BLANKS = " "  # as a separator: any run of spaces and tabs
_QUOTE, _NEWLINE, _RETURN, _SPACE, _TAB = b'"\n\r \t'
_NEVER = "(?!)"


@frozen
class Records:
    """Regular text: quotes stand only around fields, and each record ends in a line feed."""

    data: bytes
    separator: str
    rest: bytes = b""  # what follows the last whole record
    comments: dict[int, bytes] = field(default_factory=dict)  # by line, from 0; an empty line stands in for each
    unclosed: tuple[int, ...] = ()  # lines where a field starts with a quote that nothing closes

    @cached_property
    def _bytes(self) -> Integers:
        return np.frombuffer(self.data, np.uint8)

    @cached_property
    def _quoted(self) -> Array | None:
        """A packed bit for each byte: whether an odd number of quotes lie at or before it."""
        if b'"' not in self.data:
            return None
        words = _packed(self._bytes == _QUOTE)
        for shift in (1, 2, 4, 8, 16, 32):
            words ^= words << shift
        odd = words >> 63
        return words ^ -(np.bitwise_xor.accumulate(odd) ^ odd)

    @cached_property
    def line_ends(self) -> Integers:
        return line_ends(self.data) if b'"' in self.data else np.flatnonzero(self._bytes == _NEWLINE)

    @cached_property
    def last_lines(self) -> Integers:
        """The line on which each record ends, from 0."""
        if self._quoted is None:
            return np.arange(len(self.line_ends))
        return np.flatnonzero(_bits_from(self._quoted, self.line_ends) & 1 == 0)

    @cached_property
    def lines(self) -> Integers:
        """The line on which each record starts."""
        return np.concatenate([[0], self.last_lines + 1])[:-1]

    @cached_property
    def bounds(self) -> Integers:
        """Where each record starts, and where the last one stops."""
        return np.concatenate([[0], self.line_ends[self.last_lines] + 1])

    @cached_property
    def fields(self) -> Integers:
        """How many each record has; none for an empty line."""
        separators = _packed(self._bytes == ord(self.separator))
        if self._quoted is not None:
            separators &= ~self._quoted
        running = np.cumsum(np.bitwise_count(separators), dtype=np.int64)
        counts = np.diff(running[self.bounds >> 6] - np.bitwise_count(_bits_from(separators, self.bounds)))
        return counts + (counts > 0) + (counts == 0) * (np.diff(self.bounds) > 1 + self._starts_with(_RETURN))

    def _starts_with(self, byte: int) -> Mask:
        return self._bytes[self.bounds[:-1]] == byte

    def record(self, row: int | np.integer) -> bytes:
        return self.data[self.bounds[row] : self.bounds[row + 1]]

    def take(self, rows: Integers) -> "Records":
        """These records, which must be in order."""
        if 20 * len(rows) < len(self.lines):
            return Records(b"".join(map(self.record, rows)), self.separator)
        chosen = np.isin(np.arange(len(self.lines)), rows)
        return Records(self._bytes[np.repeat(chosen, np.diff(self.bounds))].tobytes(), self.separator)

    def cells(
        self, width: int, read: list[int] | None = None, numbers: frozenset[int] = frozenset(), truncate: bool = True
    ) -> pl.DataFrame:
        """A row for each record. Columns are named by position, and are text unless they are in `numbers`."""
        schema = {str(k): pl.Float64 if k in numbers else pl.String for k in range(width)}
        # polars takes the width from the first line, and some first bytes for the mark of a compressed file.
        first = self.data[: self.data.find(b"\n")]
        is_safe = re.fullmatch(rb'[-0-9A-Za-w][^"]*', first) and first.count(self.separator.encode()) == width - 1
        return pl.read_csv(
            self.data if is_safe else f"{self.separator.join(schema)}\n".encode() + self.data,
            has_header=not is_safe,
            separator=self.separator,
            schema=schema,
            quote_char='"' if b'"' in self.data else None,  # with none to look for, polars is a quarter faster
            columns=read if read and len(read) < width else None,
            truncate_ragged_lines=truncate,
        ).rechunk()

    def text(self, width: int) -> pl.DataFrame:
        """Every cell, trimmed."""
        return self.cells(width).select(pl.all().str.strip_chars().fill_null(""))


def line_ends(data: bytes) -> Integers:
    """The last byte of each line: a line feed, or a carriage return that has none after it."""
    values = np.frombuffer(data, np.uint8)
    feeds, returns = np.flatnonzero(values == _NEWLINE), _lone_returns(data)
    return np.union1d(feeds, returns) if len(returns) else feeds


def _lone_returns(data: bytes) -> Integers:
    values = np.frombuffer(data, np.uint8)
    returns = np.flatnonzero(values == _RETURN) if b"\r" in data else np.arange(0)
    return returns[values.take(returns + 1, mode="clip") != _NEWLINE]


def split(data: bytes, separator: str, comment: str | None, final: bool) -> Records:
    """The whole records at the start of some lines. `comment` is a pattern for what a comment line starts with."""
    marks = " \t" if separator == BLANKS else separator
    has_comments = comment and b"#" in data and (b"\n#" in data or b" #" in data or data.startswith(b"#"))
    end = None if has_comments or len(_lone_returns(data)) else _end_if_regular(data, marks, final)
    found = Records(data[:end], separator, data[end:]) if end else _rewritten(data, marks, comment or _NEVER, final)
    if separator != BLANKS:
        return found
    return Records(_single_spaced(found), separator, found.rest, found.comments, found.unclosed)


def _end_if_regular(data: bytes, marks: str, final: bool) -> int | None:
    if b'"' not in data:
        return len(data)
    values = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(values == _QUOTE)
    # The data ends in a line feed, which also serves as what precedes its first byte.
    neighbours = np.concatenate([values[quotes[::2] - 1], values[quotes[1::2] + 1]])
    if neighbours.tobytes().translate(None, f'{marks}"\r\n'.encode()) or (final and len(quotes) % 2):
        return None
    end = len(data)
    while np.searchsorted(quotes, end) % 2:  # inside a quoted field
        end = data.rfind(b"\n", 0, quotes[np.searchsorted(quotes, end) - 1]) + 1
    return end


def _rewritten(data: bytes, marks: str, comment: str, final: bool) -> Records:
    """Mends what polars would misread: comments, lone carriage returns, padded quotes, and quotes as in 7" nail."""
    end, pad, inside = rf"{re.escape(marks)}\r\n", "" if " " in marks else " *+", '"(?:[^"]++|"")*+'
    irregular = re.compile(
        rf"(?<![^\r\n])(?P<comment>[ ]*+{comment}[^\r\n]*+)|(?P<lone>\r(?!\n))|(?<![^{end}])(?:"
        rf'{pad}(?P<quoted>{inside}"){pad}(?=[{end}])|(?P<open>{_NEVER if final else ""}{pad}{inside}\Z)'
        rf'|(?P<bare>[^{end}"]*+"[^{end}]*+))'.encode()
    )
    output, comments, unclosed, done, line = [], dict[int, bytes](), list[int](), 0, 0
    whole = 0, 0  # the lengths of the output and of the data, after the last whole record
    for match in irregular.finditer(data):
        between, kind = data[done : match.start()], match.lastgroup or ""
        if stop := between.rfind(b"\n") + 1:
            output.append(between[:stop])
            whole, line = (len(output), done + stop), line + between.count(b"\n")
        text, done = match[kind], match.end()
        if kind == "open":
            return Records(b"".join(output[: whole[0]]), marks[0], data[whole[1] :], comments, tuple(unclosed))
        if kind == "comment":
            comments[line], text = text, b""
        elif kind == "bare":
            unclosed += [line] if text.lstrip().startswith(b'"') and text.count(b'"') % 2 else []
            text = b'"%b"' % text.replace(b'"', b'""')
        output += [between[stop:], b"\n" if kind == "lone" else text]
        whole = (len(output), done) if kind == "lone" else whole
        line += text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
    return Records(b"".join([*output, data[done:]]), marks[0], b"", comments, tuple(unclosed))


def _single_spaced(records: Records) -> bytes:
    values = np.frombuffer(records.data, np.uint8)
    blank = (values == _SPACE) | (values == _TAB) | (values == _RETURN)
    if b'"' in records.data:
        blank &= ~np.logical_xor.accumulate(values == _QUOTE)
    kept = ~(blank & np.roll(blank | (values == _NEWLINE), -1))  # the last blank of a run, unless it ends its line
    values, blank = np.where(blank, np.uint8(_SPACE), values)[kept], blank[kept]
    return values[~(blank & np.roll(values == _NEWLINE, 1))].tobytes()


def _packed(marks: Mask) -> Array:
    """64 to a word, so that running counts take a small share of the work."""
    packed = np.packbits(marks, bitorder="little")
    return np.concatenate([packed, np.zeros(8 - len(packed) % 8, np.uint8)]).view("<u8")


def _bits_from(words: Array, positions: Integers) -> Array:
    """The bit at each position, and the later ones of its word."""
    return words[positions >> 6] >> (positions & 63).astype(np.uint64)
