"""How many threads leastwise may use, and running work on them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowance: ContextVar[int | None] = ContextVar("leastwise_threads", default=None)


def thread_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("LEASTWISE_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    asked = _allowance.get() or (int(setting) if setting.isdecimal() else 0) or usable
    return min(asked, usable)


@contextmanager
def thread_allowance(count: int | None) -> Iterator[None]:
    token = _allowance.set(count)
    try:
        yield
    finally:
        _allowance.reset(token)


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """One thread an item. No pool outlives the call, so a fork is safe."""
    if len(items) == 1:
        return [work(items[0])]

    def run(number: int) -> Result:
        _start_apart(number, len(items))
        return work(items[number])

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(run, range(len(items))))


def _start_apart(number: int, count: int) -> None:
    """BLAS's idle threads spin for a while. Their processors then look busy, and Linux would put two of ours on one."""
    if hasattr(os, "sched_setaffinity") and len(usable := sorted(os.sched_getaffinity(0))) == count:
        with suppress(OSError):
            os.sched_setaffinity(0, [usable[number]])
            os.sched_setaffinity(0, usable)
