"""What the command writes is exact in a pipe or a file, and has its control characters spelt out on a terminal."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from leastwise.errors import LeastwiseError
from leastwise.support.wording import SPELL_OUT, for_terminal, printable

# C0 but for the line feed, DEL, C1, the line and paragraph separators, and the controls of direction
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


class Guarded:
    """A text stream that passes on no control character."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(_CONTROL.sub(lambda control: printable(control[0]), text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def prepare_streams() -> None:
    os.environ["PYTHON_COLORS"] = "0"  # the colours of Python's own help and tracebacks would be spelt out too
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if stream.encoding == "ascii" else None, errors=SPELL_OUT)
            if stream.isatty():
                setattr(sys, name, Guarded(stream))


def print_expression(expression: str) -> None:
    """Spelling out a character of a name or a level would change what the expression means."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(f"{expression}\n".encode())
    elif _CONTROL.search(expression) or for_terminal(expression) != expression:
        raise LeastwiseError(
            "A name or a level in this expression has a character that the terminal cannot show as it is, so a copy "
            "would mean something else. Send the expression to a file: add > expression.txt to the command."
        )
    else:
        print(expression)


class _ShownRows(io.RawIOBase):
    """Takes whole rows of UTF-8."""

    def __init__(self, terminal: TextIO) -> None:
        self.terminal, self.is_altered = Guarded(terminal), False

    def write(self, rows: Any) -> int:
        text = str(rows, "utf-8")
        self.is_altered |= bool(_CONTROL.search(text))
        self.terminal.write(text)
        return len(rows)


@contextmanager
def rows_to(path: str | None) -> Iterator[str | BinaryIO]:
    """Where to write rows that are meant for this path, or else for standard output."""
    with _terminal_at(path) as terminal:
        if not terminal:
            yield path or sys.stdout.buffer
            return
        yield cast(BinaryIO, shown := _ShownRows(terminal))
    if shown.is_altered:
        print("Note: Control characters are spelt out here. For the exact text, use --output FILE.", file=sys.stderr)


@contextmanager
def _terminal_at(path: str | None) -> Iterator[TextIO | None]:
    """A path may be a terminal too, as /dev/stdout is."""
    if not path:
        yield sys.stdout if sys.stdout.isatty() else None
    elif Path(path).is_char_device():
        with open(path, "w", encoding="utf-8") as device:
            yield device if device.isatty() else None
    else:
        yield None
