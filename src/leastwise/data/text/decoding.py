"""Bytes to whole lines of UTF-8: compression, the byte-order mark, and lines that are skipped."""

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

import numpy as np

from leastwise.data.skipping import SkippedLines
from leastwise.data.text.splitter import line_ends
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.arrays import Integers
from leastwise.support.wording import printable

_TAIL_BYTES = 1 << 14  # the last lines of a text are never parted, so that its closing rows are seen together
_STEP_BYTES = 1 << 18
START_BYTES = 1 << 16  # by which a format is known, even below its comments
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

    def __init__(self, binary: io.BufferedReader, origin: str, encoding: str | None, skipped: SkippedLines) -> None:
        self.origin, self.skipped = printable(origin), skipped
        self.encoding = encoding or "UTF-8"
        with self._explained():
            opener = next((module for mark, module in _COMPRESSIONS.items() if re.match(mark, binary.peek(10))), None)
            content = opener.open(binary) if opener else binary
            self.start: bytes = content.peek(START_BYTES)[:START_BYTES]
            self.encoding = next((name for mark, name in _MARKS.items() if self.start.startswith(mark)), self.encoding)
            if codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig"):
                self._recoded = io.TextIOWrapper(content, self.encoding, newline="")  # closes the file when dropped
                content = as_file(iter(lambda: self._recoded.read(_STEP_BYTES), ""))
            elif self.start.startswith(codecs.BOM_UTF8):
                content.read(len(codecs.BOM_UTF8))
            if skipped:
                self._height, self._steps = 0, self._numbered(content)
                content = as_file(self._kept())
                self.start = content.peek()
        self._content, self._ahead = content, b""
        self._can_seek = content is binary and binary.seekable()

    def _numbered(self, file: io.BufferedReader) -> Iterator[tuple[bytes, Integers, Integers]]:
        """Runs of bytes, with the number of each line in them, and how many of the bytes it has."""
        line = 1
        while step := file.read1(_STEP_BYTES):
            if step.endswith(b"\r") and file.peek(1).startswith(b"\n"):
                step += file.read(1)
            lengths = np.diff(line_ends(step), prepend=-1, append=len(step) - 1)
            numbers = line + np.arange(len(lengths))
            line = int(numbers[-1])
            self._height = line if lengths[-1] else line - 1
            yield step, numbers, lengths

    def _kept(self) -> Iterator[bytes]:
        for step, numbers, lengths in self._steps:
            is_kept = ~self.skipped.holds(numbers)
            if is_kept.all():
                yield step
            elif kept := np.frombuffer(step, np.uint8)[np.repeat(is_kept, lengths)].tobytes():
                yield kept
            if self.skipped.holds_all_from(numbers[-1]):
                return

    def note_on_skipped(self) -> str:
        """Reads on to the end, to count the lines."""
        with self._explained():
            for _ in self._steps:
                pass
        return self.skipped.note(self._height, "line", self.origin)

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


def as_file(steps: Iterator[bytes | str]) -> io.BufferedReader:
    """Runs of bytes or of text, none of them empty, as a binary file."""
    return io.BufferedReader(_Steps(steps), START_BYTES)


class _Steps(io.RawIOBase):
    def __init__(self, steps: Iterator[bytes | str]) -> None:
        self.steps, self.pending = steps, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self.pending:
            step = next(self.steps, b"")
            self.pending = memoryview(step.encode(errors="replace") if isinstance(step, str) else step)
        count = min(len(buffer), len(self.pending))
        buffer[:count], self.pending = self.pending[:count], self.pending[count:]
        return count
