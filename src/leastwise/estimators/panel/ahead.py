"""Reading the next block on another thread, while a pass works on this one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any

from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Reader, Rows
from leastwise.design.spec import Spec
from leastwise.support.threads import thread_count

Transform = Callable[[Block, bool], Iterator[Block]]  # which is told whether the pass is a precise one

_WORTH_A_THREAD = 1 << 18  # values in a block


def read_ahead(rows: Rows, transform: Transform | None = None) -> Rows:
    """A transform counts as part of the reading."""
    return replace(rows, reader=_Ahead(rows.reader, transform))


@dataclass(frozen=True)
class _Ahead:
    reader: Reader
    transform: Transform | None

    @property
    def spec(self) -> Spec:
        return self.reader.spec

    def blocks(self, part: Any, precise: bool, survey: bool) -> Iterator[Block]:
        blocks = self.reader.blocks(part, precise, survey)
        if transform := self.transform:
            blocks = (piece for block in blocks if len(block) for piece in transform(block, precise))
        block = next(blocks, None)
        with ThreadPoolExecutor(1) as pool:  # which starts its thread only when given work
            while block is not None:
                is_large = block.columns.values.size >= _WORTH_A_THREAD and thread_count() > 1
                coming = pool.submit(copy_context().run, lambda: next(blocks, None)) if is_large else None
                yield block
                block = coming.result() if coming else next(blocks, None)

    def check(self, census: Census) -> None:
        self.reader.check(census)

    def designs(self, census: Census) -> list[Design]:
        return self.reader.designs(census)
