"""Long jobs say how far they are. The command listens and draws; a library user sees nothing."""

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[str, float, float | None], None]

listener: ContextVar[Listener | None] = ContextVar("leastwise_progress", default=None)


def report(activity: str, done: float, total: float | None) -> None:
    if listen := listener.get():
        listen(activity, done, total)
