"""The process around a command: its streams, signals, progress and exit status."""

import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import Any, TextIO, cast

from leastwise.command.streams import Guarded, prepare_streams
from leastwise.errors import LeastwiseError
from leastwise.support import progress
from leastwise.support.wording import printable

_PATIENCE_SECONDS = 0.5


@contextmanager
def as_a_process() -> Iterator[None]:
    """Turns every way that a command can end into a message and an exit status."""
    prepare_streams()
    # An orderly exit removes a half-written file.
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        if signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    warnings.showwarning = lambda message, *_, **__: print(f"Note: {printable(message)}", file=sys.stderr)
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except LeastwiseError as error:
        _fail(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except MemoryError:
        _fail("There is not enough memory for this model. Use fewer columns, groups or clusters.")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        _fail(f"The result cannot be written: {error.strerror or printable(error)}.")


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(1)


@contextmanager
def long_work() -> Iterator[None]:
    """Can be interrupted, and shows its progress on a terminal once it has proved slow."""
    # polars' own handler, set when it was imported, would let a read from a pipe sleep through Ctrl-C.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    started, bar = time.monotonic(), list[Any]()

    def listen(activity: str, done: float, total: float | None) -> None:
        if not bar and time.monotonic() - started > _PATIENCE_SECONDS:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
            console = Console(file=sys.__stderr__)  # the bar is drawn with control codes
            display = Progress(*columns, console=console, transient=True, redirect_stdout=False)
            bar.extend([stack.enter_context(display), display.add_task("", total=None)])
            stack.enter_context(redirect_stderr(cast(TextIO, Guarded(sys.stderr))))  # now the display's own
        if bar:
            bar[0].tasks[0].total = total
            bar[0].update(bar[1], description=printable(activity), completed=done)

    with ExitStack() as stack:
        stack.callback(progress.listener.reset, progress.listener.set(listen if sys.stderr.isatty() else None))
        yield
