"""Bytes to lines of text: gzip, the byte-order mark and line ends."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.wording import printable

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # starts with UTF-16's mark, so it comes first
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Text:
    """Whole lines, each ending in a line feed. What was read too far can be put back."""

    def __init__(self, binary: io.BufferedReader, origin: str, encoding: str | None) -> None:
        self.origin = printable(origin)
        self.encoding = encoding or "UTF-8"
        self._put_back = io.StringIO()
        with self._explained():
            content = gzip.GzipFile(fileobj=binary) if binary.peek(2).startswith(b"\x1f\x8b") else binary
            start = content.peek(4)
            self.encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), self.encoding)
        self._stream = io.TextIOWrapper(content, self.encoding)

    def line(self) -> str:
        """Empty at the end."""
        if line := self._put_back.readline():
            return line
        with self._explained():
            line = self._stream.readline(limits.LINE_BYTES)
        if len(line) == limits.LINE_BYTES:
            raise LeastwiseError(
                f"{self.origin} has a line longer than the limit of {limits.LINE_BYTES >> 20} MB. "
                "Check that it is a table with one row a line."
            )
        return line if line.endswith("\n") or not line else line + "\n"

    def lines(self, size: int) -> str:
        """At least `size` characters, unless the text ends first."""
        start = self._put_back.read()
        with self._explained():
            middle = self._stream.read(size)
        end = "" if not middle or middle.endswith("\n") else self.line() or "\n"
        return "".join((start, middle, end))

    def put_back(self, lines: str) -> None:
        self._put_back = io.StringIO(lines + self._put_back.read())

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
