"""Data together with the way to read it. A pass over it is `Rows.fold`; only output that streams uses `blocks`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from leastwise.data.parts import Merge, Parts, Summary, merged
from leastwise.data.totals import Ledger
from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.support.frozen import frozen

Counted = tuple[int, Summary]
Folded = tuple[int, Summary, Ledger | None]
InPlace = Callable[[Any], Counted[Summary] | Folded[Summary] | None]


class Reader(Protocol):
    @property
    def spec(self) -> Spec: ...

    def blocks(self, part: Any, precise: bool, survey: bool) -> Iterator[Block]:
        """With `survey`, each block's census has its ranges too."""

    def check(self, census: Census) -> None:
        """Refuses a design that has grown too wide."""

    def designs(self, census: Census) -> list[Design]:
        """One for each response."""


@frozen
class Rows:
    parts: Parts[Any]
    reader: Reader
    repeatable: bool = True
    paths: tuple[str, ...] = ()  # of the files read, which no output may replace
    expected: int | None = None  # how many usable rows the first pass found
    is_sampled: bool = False  # a first pass also keeps a `Sample`, and any `Neighbours` in time
    holds_out: bool = False  # or a `Sample` alone, however wide, for held-out errors
    keeps_latest: bool = False  # and the `Latest` rows in time

    def blocks(self, precise: bool = True) -> Iterator[Block]:
        for part in self.parts:
            yield from self.reader.blocks(part, precise, False)

    def mapped(self, change: Callable[[Block, bool], Iterator[Block]], expected: int | None) -> "Rows":
        """With each block that has rows replaced by those that `change` makes of it, precisely if it is asked to."""
        return replace(self, reader=_Mapped(self.reader, change), expected=expected)

    def fold(
        self,
        summarise: Callable[[Block], Summary],
        merge: Merge[Summary],
        precise: bool,
        *,
        survey: bool = False,
        empty_blocks: bool = False,
        in_place: InPlace[Summary] | None = None,
    ) -> Summary | None:
        """Summarises each block, and merges the summaries in the order of the rows. None if there are no blocks.

        `precise` works out powers and products to four doubles rather than two. A `survey` is a first pass: it
        takes each block's census in full. It sees blocks with no usable rows, as does a pass that asks for
        `empty_blocks`. `in_place` may summarise a whole part without its being cut into blocks.
        """
        blocks = partial(self.reader.blocks, precise=precise, survey=survey)
        add = partial(add_folded, merge)
        found = self.parts.fold(partial(_fold_part, blocks, summarise, add, survey or empty_blocks, in_place), add)
        count, summary, ledger = found or (0, None, None)
        if ledger and survey and len(self.parts.items) > 1:  # each part has looked for totals of its own rows
            ledger.refuse_total()
        if self.expected not in (None, count):
            raise LeastwiseError("The data had different rows when it was read again. Give data that does not change.")
        return summary


@dataclass
class ReaderWrapper:
    """A subclass overrides what it reads differently."""

    reader: Reader

    @property
    def spec(self) -> Spec:
        return self.reader.spec

    def blocks(self, part: Any, precise: bool, survey: bool) -> Iterator[Block]:
        return self.reader.blocks(part, precise, survey)

    def check(self, census: Census) -> None:
        self.reader.check(census)

    def designs(self, census: Census) -> list[Design]:
        return self.reader.designs(census)


@dataclass
class _Mapped(ReaderWrapper):
    change: Callable[[Block, bool], Iterator[Block]]

    def blocks(self, part: Any, precise: bool, survey: bool) -> Iterator[Block]:
        for block in self.reader.blocks(part, precise, survey):
            if len(block):
                yield from self.change(block, precise)


def add_folded(merge: Merge[Summary], a: Folded[Summary], b: Folded[Summary]) -> Folded[Summary]:
    return a[0] + b[0], merge(a[1], b[1]), merged([a[2], b[2]], Ledger.__add__)


def _fold_part(
    blocks: Callable[[Any], Iterator[Block]],
    summarise: Callable[[Block], Summary],
    add: Merge[Folded[Summary]],
    empty_blocks: bool,
    in_place: InPlace[Summary] | None,
    part: Any,
) -> Folded[Summary] | None:
    if in_place and (whole := in_place(part)):
        return whole if len(whole) == 3 else (*whole, None)
    wanted = (block for block in blocks(part) if len(block) or empty_blocks)
    return merged(((len(block), summarise(block), block.origin.ledger) for block in wanted), add)
