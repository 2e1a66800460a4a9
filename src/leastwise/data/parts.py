"""Data in parts, and the one fold that every pass over it goes through."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Summary = TypeVar("Summary")
Merge = Callable[[Summary, Summary], Summary]


def merged(summaries: Iterable[Summary | None], merge: Merge[Summary]) -> Summary | None:
    """In order. None stands for no rows."""
    total = None
    for summary in summaries:
        if summary is not None:
            total = summary if total is None else merge(total, summary)
    return total


class Parts(Generic[Item]):
    """Parts that this process reads one after another. `DaskParts` hands them to workers instead."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def fold(self, summarise: Callable[[Item], Summary | None], merge: Merge[Summary]) -> Summary | None:
        return merged(map(summarise, self.items), merge)

    def ask_first(self, question: Callable[[Item], Summary]) -> Summary:
        return question(self.items[0])
