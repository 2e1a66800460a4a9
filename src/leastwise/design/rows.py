"""Data together with the way to read it. Every pass is `Rows.fold`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from leastwise.data.parts import Merge, Parts, Summary, merged
from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.design import Design


class Reader(Protocol):
    def blocks(self, part: Any, precise: bool, survey: bool) -> Iterator[Block]:
        """With `survey`, each block's census has its ranges too."""

    def check(self, census: Census) -> None:
        """Refuses a design that has grown too wide."""

    def design(self, census: Census) -> Design: ...


@dataclass(frozen=True)
class Rows:
    parts: Parts[Any]
    reader: Reader
    repeatable: bool = True
    paths: tuple[str, ...] = ()  # of the files read, which no output may replace

    def blocks(self, precise: bool = True) -> Iterator[Block]:
        for part in self.parts:
            yield from self.reader.blocks(part, precise, False)

    def fold(self, summarise: Callable[[Block], Summary], merge: Merge[Summary], precise: bool) -> Summary | None:
        """Summarises each block that has rows, and merges the summaries in the order of the rows."""
        return self.parts.fold(partial(_fold_part, self.reader, summarise, merge, precise), merge)

    def census(self) -> Census:
        return self.parts.fold(partial(_survey_part, self.reader), Census.merge) or Census()


def _fold_part(
    reader: Reader, summarise: Callable[[Block], Summary], merge: Merge[Summary], precise: bool, part: Any
) -> Summary | None:
    return merged((summarise(block) for block in reader.blocks(part, precise, False) if len(block)), merge)


def _survey_part(reader: Reader, part: Any) -> Census | None:
    return merged((block.census for block in reader.blocks(part, False, True)), Census.merge)
