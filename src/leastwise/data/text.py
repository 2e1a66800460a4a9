"""Bytes to lines of text: gzip, the byte-order mark and line ends."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import printable

_LITTLE = 1 << 12
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # starts with UTF-16's mark, so it comes first
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Text:
    """Whole lines of UTF-8, each ending in a line feed. What was read too far can be put back.

    UTF-8 passes through as bytes, to be checked by whoever parses it; decoding it here would double a file's time.
    """

    def __init__(self, binary: io.BufferedReader, origin: str, encoding: str | None) -> None:
        self.origin = printable(origin)
        self.encoding = encoding or "UTF-8"
        with self._explained():
            content = gzip.GzipFile(fileobj=binary) if binary.peek(2).startswith(b"\x1f\x8b") else binary
            start = content.peek(4)
        self.encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), self.encoding)
        self._content = content
        self._recoded = None
        if codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig"):
            self._recoded = io.TextIOWrapper(content, self.encoding)
        elif start.startswith(codecs.BOM_UTF8):
            content.read(len(codecs.BOM_UTF8))
        self._ahead = io.BytesIO()  # whole lines that were read but not yet taken
        self._unfinished = b""  # the start of the line after them

    def line(self) -> str:
        """Empty at the end."""
        if not (line := self._ahead.readline()):
            self.put_back(self.lines(_LITTLE))
            line = self._ahead.readline()
        return self.decoded(line)

    def lines(self, size: int) -> bytes:
        """About `size` bytes. Empty at the end."""
        pieces, unfinished = [self._ahead.read(), self._unfinished], len(self._unfinished)
        self._unfinished = b""
        while more := self._read(size):
            if unfinished + (more.find(b"\n") + 1 or len(more)) > limits.LINE_BYTES:
                raise LeastwiseError(
                    f"{self.origin} has a line longer than the limit of {limits.LINE_BYTES >> 20} MB. "
                    "Check that it is a table with one row a line."
                )
            if end := more.rfind(b"\n") + 1:
                self._unfinished = more[end:]
                return b"".join([*pieces, memoryview(more)[:end]])
            pieces.append(more)
            unfinished += len(more)
        return b"".join([*pieces, b"\n" if unfinished else b""])

    def at_end(self) -> bool:
        self.put_back(rest := self.lines(_LITTLE))
        return not rest.strip()

    def put_back(self, lines: bytes) -> None:
        self._ahead = io.BytesIO(lines + self._ahead.read())

    def decoded(self, lines: bytes) -> str:
        with self._explained():
            return lines.decode()

    def _read(self, size: int) -> bytes:
        with self._explained():
            more = self._recoded.read(size).encode() if self._recoded else self._read_bytes(size)
            if more.endswith(b"\r") and self._content.peek(1).startswith(b"\n"):
                more += self._content.read(1)
        return more.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in more else more

    def _read_bytes(self, size: int) -> bytes:
        """In steps, so that Ctrl-C is heard while a pipe is slow to fill."""
        pieces = []
        while size > 0 and (piece := self._content.read1(size)):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise LeastwiseError(
                f"{self.origin} is not {self.encoding} text. If it is a table in another encoding, name that with "
                "--encoding (encoding= in Python), such as cp1252, gbk or shift_jis, or save it as UTF-8."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise LeastwiseError(
                f"{self.origin} is a damaged or truncated gzip file ({error}). Get it again."
            ) from None
        except OSError as error:
            raise LeastwiseError(f"{self.origin} cannot be read: {error.strerror}.") from None
