"""Bytes to whole lines of UTF-8: compression and the byte-order mark."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import printable

_TAIL_BYTES = 1 << 14  # the last lines of a text are never parted, so that its closing rows are seen together
_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY&SY": bz2, rb"\xfd7zXZ\0": lzma}
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # starts with UTF-16's mark, so it comes first
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Text:
    """Whole lines of UTF-8, with their own line ends. What was read too far can be put back.

    UTF-8 passes through as bytes, to be checked by whoever parses it; decoding it here would double a file's time.
    """

    def __init__(self, binary: io.BufferedReader, origin: str, encoding: str | None) -> None:
        self.origin = printable(origin)
        self.encoding = encoding or "UTF-8"
        with self._explained():
            opener = next((module for mark, module in _COMPRESSIONS.items() if re.match(mark, binary.peek(10))), None)
            self._content = opener.open(binary) if opener else binary
            self.start: bytes = self._content.peek(512)[:512]
        self.encoding = next((name for mark, name in _MARKS.items() if self.start.startswith(mark)), self.encoding)
        self._recoded = None
        if codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig"):
            self._recoded = io.TextIOWrapper(self._content, self.encoding, newline="")
        elif self.start.startswith(codecs.BOM_UTF8):
            self._content.read(len(codecs.BOM_UTF8))
        self._ahead = b""
        self._can_seek = not (opener or self._recoded) and binary.seekable()

    def lines(self, size: int) -> tuple[bytes, bool]:
        """What was put back and about `size` bytes more, and whether the text ends there."""
        if self._can_seek and (whole_lines := self._in_one_read(size)):
            return whole_lines, False
        taken, self._ahead, self._can_seek = [self._ahead], b"", False
        while True:
            more, tail = self._read(size), self._read(_TAIL_BYTES)
            end = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1
            if sum(map(len, taken[1:])) + (more.find(b"\n") + 1 or end or len(more)) > limits.LINE_BYTES:
                raise LeastwiseError(
                    f"{self.origin} has a line longer than the limit of {limits.LINE_BYTES >> 20} MB. "
                    "Check that it is a table with one row a line."
                )
            if len(tail) < _TAIL_BYTES:
                rest = b"".join([*taken, more, tail])
                return rest if rest.endswith(b"\n") or not rest else rest + b"\n", True
            if end:
                self._ahead = more[end:] + tail
                return b"".join([*taken, memoryview(more)[:end]]), False
            taken += [more, tail]

    def _in_one_read(self, size: int) -> bytes:
        """Finds the line's end first, which saves a copy. Nothing, near the end of the file."""
        with self._explained():
            file, start = self._content, self._content.tell()
            file.seek(start + size)
            beyond = file.read(2 * _TAIL_BYTES)
            if len(beyond) < 2 * _TAIL_BYTES or not (more := beyond.find(b"\n", 0, _TAIL_BYTES) + 1):
                file.seek(start)
                return b""
            ahead, self._ahead = len(self._ahead), b""
            file.seek(start - ahead)
            return file.read(ahead + size + more)

    def put_back(self, lines: bytes) -> None:
        self._ahead = lines + self._ahead

    def check_encoding(self, lines: bytes) -> None:
        with self._explained():
            lines.decode()

    def _read(self, size: int) -> bytes:
        """In steps, so that Ctrl-C is heard while a pipe is slow to fill."""
        steps = []
        with self._explained():
            if self._recoded:
                return self._recoded.read(size).encode()
            while size > 0 and (step := self._content.read1(size)):
                steps.append(step)
                size -= len(step)
        return b"".join(steps)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise LeastwiseError(
                f"{self.origin} is not {self.encoding} text. If it is a table in another encoding, name that with "
                "--encoding (encoding= in Python), such as cp1252, gbk or shift_jis, or save it as UTF-8."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
            raise LeastwiseError(
                f"{self.origin} is a damaged or truncated gzip, bzip2 or xz file ({error}). Get it again."
            ) from None
        except OSError as error:
            raise LeastwiseError(f"{self.origin} cannot be read: {error.strerror or error}.") from None
