"""Finds the records in a piece of delimited text, so that polars is given only what it cannot misread."""

from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Integers, Mask

_QUOTE, _NEWLINE = b'"\n'


@dataclass(frozen=True)
class Records:
    starts: Integers
    ends: Integers  # of each record's closing line feed
    lines: Integers  # how many lines of the piece come before each record
    fields: Integers
    line_count: int


def find_records(piece: bytes, separator: str) -> Records | None:
    """The whole records at the start of `piece`, or None if a quote stands anywhere but around a field."""
    data = np.frombuffer(piece, np.uint8)
    separators = data == ord(separator)
    ends = np.flatnonzero(data == _NEWLINE)
    closing = np.arange(len(ends))
    if b'"' in piece:
        is_quote = data == _QUOTE
        quotes = np.flatnonzero(is_quote)
        # The piece ends in a line feed, which also serves as what precedes its first byte.
        neighbours = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
        if not np.isin(neighbours, (ord(separator), _NEWLINE, _QUOTE)).all():
            return None
        inside = np.logical_xor.accumulate(is_quote)
        separators &= ~inside
        closing = np.flatnonzero(~inside[ends])
        if not len(closing):
            return None
        ends = ends[closing]
    return Records(
        starts=np.concatenate([[0], ends[:-1] + 1]),
        ends=ends,
        lines=np.concatenate([[0], closing[:-1] + 1]),
        fields=np.diff(_count_before(separators, ends), prepend=0) + 1,
        line_count=int(closing[-1]) + 1,
    )


def _count_before(marks: Mask, positions: Integers) -> Integers:
    """A running count at a few positions, taken on packed bits: an eighth of the work of a cumulative sum."""
    packed = np.packbits(marks, bitorder="little")
    words = np.concatenate([packed, np.zeros(-len(packed) % 8, np.uint8)]).view("<u8")
    running = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    word = positions >> 6
    return running[word] - np.bitwise_count(words[word] >> (positions & 63).astype(np.uint64))
