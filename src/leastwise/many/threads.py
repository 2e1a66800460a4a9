"""Shares many rows or fits among threads."""

from collections.abc import Callable

from leastwise.support.threads import Result, in_parallel, thread_count

_WORK_A_THREAD = 1 << 20  # products; fewer do not repay starting a thread


def threads_for(count: int, work: int) -> int:
    """Each of the items takes about `work` products."""
    return max(min(thread_count(), count * work // _WORK_A_THREAD), 1)


def in_shares(do: Callable[[int, int], Result], items: range, work: int) -> list[Result]:
    """Gives each thread the start and the stop of its share."""
    threads = threads_for(len(items), work)
    edges = [items.start + len(items) * k // threads for k in range(threads + 1)]
    return in_parallel(lambda k: do(edges[k], edges[k + 1]), range(threads))
