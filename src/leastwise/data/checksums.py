"""Verifies the checksums of a Parquet file's pages, which polars passes over.

The footer and the pages' headers are structures in Thrift's compact protocol, with fields known by number.
"""

import os
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from typing import IO, Any, NamedTuple

from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable, quoted

_MAGIC_BYTES = 4
_ROW_GROUPS = 4  # of the footer
_CHUNKS, _ROWS = 1, 3  # of a row group
_METADATA = 3  # of a column chunk
_PATH, _CHUNK_BYTES, _DATA_START, _DICTIONARY_START = 3, 7, 9, 11  # of a chunk's metadata
_PAGE_BYTES, _CRC = 3, 4  # of a page's header
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_MALFORMED = ValueError, LookupError, TypeError, OverflowError, RecursionError


class _Chunk(NamedTuple):
    first_row: int
    column: str
    start: int
    size: int


class Checksums:
    """Of some columns. Each page is verified once, when the reading reaches its row group."""

    def __init__(self, path: str, columns: Collection[str]) -> None:
        self.path = path
        with open(path, "rb") as file:
            chunks = _chunks(file) if _has_checksums(file) else ()
            self.waiting = deque(chunk for chunk in chunks if chunk.column in columns)

    def verified(self, extent: tuple[int, int]) -> tuple[int, int]:
        """The start and length of some rows, once their pages have passed."""
        while self.waiting and self.waiting[0].first_row < sum(extent):
            chunk = self.waiting.popleft()
            with open(self.path, "rb") as file:
                if not _is_intact(file, chunk.start, chunk.size):
                    raise LeastwiseError(
                        f"{printable(self.path)} is a damaged Parquet file: a page of column {quoted(chunk.column)} "
                        "fails its checksum. Get the file again."
                    )
        return extent


def _has_checksums(file: IO[bytes]) -> bool:
    """A writer gives one to every page or to none, so the first page tells."""
    file.seek(_MAGIC_BYTES)
    try:
        return _CRC in _struct(file)
    except _MALFORMED:
        return True


def _chunks(file: IO[bytes]) -> Iterator[_Chunk]:
    """polars has read the footer already, so it is sound."""
    length_at = file.seek(-4 - _MAGIC_BYTES, os.SEEK_END)
    file.seek(length_at - int.from_bytes(file.read(4), "little"))
    first_row = 0
    for group in _struct(file)[_ROW_GROUPS]:
        for chunk in (each[_METADATA] for each in group[_CHUNKS]):
            start = chunk.get(_DICTIONARY_START) or chunk[_DATA_START]
            yield _Chunk(first_row, chunk[_PATH][0].decode(), start, chunk[_CHUNK_BYTES])
        first_row += group[_ROWS]


def _is_intact(file: IO[bytes], start: int, size: int) -> bool:
    file.seek(start)
    try:
        while file.tell() < start + size:
            header = _struct(file)
            if not 0 <= header[_PAGE_BYTES] <= size:
                return False
            found = zlib.crc32(file.read(header[_PAGE_BYTES]))
            if header.get(_CRC, found) % 2**32 != found:
                return False
    except _MALFORMED:
        return False
    return True


def _struct(file: IO[bytes]) -> dict[int, Any]:
    fields, number = dict[int, Any](), 0
    while byte := file.read(1)[0]:
        step, kind = divmod(byte, 16)
        number = number + step if step else _value(file, _I16)
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(file, kind)
    return fields


def _value(file: IO[bytes], kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        half, is_negative = divmod(_varint(file), 2)
        return ~half if is_negative else half
    if kind in (_TRUE, _FALSE, _BYTE):
        return file.read(1)[0]
    if kind == _DOUBLE:
        return file.read(8)
    if kind == _BINARY:
        return file.read(min(_varint(file), os.fstat(file.fileno()).st_size))
    if kind in (_LIST, _SET):
        count, inner = divmod(file.read(1)[0], 16)
        return [_value(file, inner) for _ in range(_varint(file) if count == 15 else count)]
    if kind == _STRUCT:
        return _struct(file)
    raise ValueError(f"Parquet uses no Thrift type {kind}")


def _varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        more, bits = divmod(file.read(1)[0], 128)
        value |= bits << shift
        if not more:
            return value
    raise ValueError("a number has more than 64 bits")
