"""How many threads leastwise may use, and running work on them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORK_A_THREAD = 1 << 20  # products; fewer do not repay starting a thread
_WORK_AN_ENTRY = 8  # reading or writing at a scattered place takes as long as so many products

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


def threads_for(count: int, work: int) -> int:
    """Each of the items takes about `work` products."""
    return max(min(thread_count(), count, count * work // _WORK_A_THREAD), 1)


def in_shares(do: Callable[[int, int], Result], items: range, work: int) -> list[Result]:
    """Gives each thread the start and the stop of its share."""
    threads = threads_for(len(items), work)
    edges = [items.start + len(items) * k // threads for k in range(threads + 1)]
    return in_parallel(lambda k: do(edges[k], edges[k + 1]), range(threads))


def on_threads(work: Callable[[Item], Result], items: Sequence[Item], entries: int) -> list[Result]:
    """The work for each item, which touches so many scattered `entries`."""
    shares = in_shares(lambda a, b: list(map(work, items[a:b])), range(len(items)), _WORK_AN_ENTRY * entries)
    return list(chain(*shares))


def _start_apart(number: int, count: int) -> None:
    """BLAS's idle threads spin for a while. Their processors then look busy, and Linux would put two of ours on one."""
    if hasattr(os, "sched_setaffinity") and len(usable := sorted(os.sched_getaffinity(0))) == count:
        with suppress(OSError):
            os.sched_setaffinity(0, [usable[number]])
            os.sched_setaffinity(0, usable)
