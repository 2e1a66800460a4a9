"""Keeps a second core busy while the first uses a result."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from leastwise.support.threads import Item, Result, thread_count


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, but works on the next item while the last result is in use."""
    if thread_count() == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(1) as pool:
        pending = []
        for item in items:
            pending.append(pool.submit(work, item))
            if pending[1:]:
                yield pending.pop(0).result()
        yield from (future.result() for future in pending)


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Makes the next item while the last is in use. None may be None."""
    for item in map_ahead(lambda _: next(items, None), count()):
        if item is None:
            return
        yield item
