"""A bounded sample of the rows, spread over them all, with which a fit checks itself without another pass."""

import math
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from leastwise.data.matrices import Matrices
from leastwise.design.block import Block, Origin
from leastwise.design.census import Census
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

ROWS = 2048
WIDEST = 300  # columns; a check costs their square on every row

_GOLDEN = (math.sqrt(5) - 1) / 2


class _Piece(NamedTuple):
    block: Block
    lots: Floats  # one for each row, spread evenly from 0 to 1 over the block that it came from

    def under(self, ceiling: float) -> "_Piece":
        rows = np.flatnonzero(self.lots < ceiling)
        return self if len(rows) == len(self.lots) else _Piece(self.block.take(rows), self.lots[rows])


@frozen
class Sample:
    """Holds the rows whose lots are under the ceiling, so every row has the same chance. A small table is whole."""

    pieces: tuple[_Piece, ...]
    rows: int
    ceiling: float

    @classmethod
    def of(cls, block: Block, inputs: Iterable[str] = ()) -> "Sample":
        places = block.origin.places
        rows, lots = _draw(len(block), places.origin, int(places.numbers[0]))
        return cls((_Piece(bare(block, rows, inputs), lots),), len(rows), len(rows) / len(block))

    @classmethod
    def of_arrays(cls, part: Matrices, read: Callable[[Matrices], Iterable[Block]]) -> "Sample":
        """Only the rows that are drawn are copied."""
        rows, lots = _draw(part.height, part.origin, 1)
        pieces, start = [], 0
        for block in read(part.take(rows)):
            stop = start + len(block.origin.places)
            if len(block):
                pieces.append(_Piece(block, lots[start:stop][block.origin.kept]))
            start = stop
        return cls(tuple(pieces), sum(len(piece.lots) for piece in pieces), len(rows) / part.height)

    @classmethod
    def drawn(cls, count: int, origin: str, first: int, read: Callable[[Integers], Block]) -> tuple[Block, "Sample"]:
        """Of `count` rows, numbered from `first`, with the block that `read` made of those that were drawn."""
        rows, lots = _draw(count, origin, first)
        block = read(rows)
        piece = _Piece(bare(block, np.arange(len(block))), lots[block.origin.kept])
        return block, cls((piece,), len(block), len(rows) / count)

    def __add__(self, other: "Sample") -> "Sample":
        ceiling = min(self.ceiling, other.ceiling)
        first, second = self._under(ceiling), other._under(ceiling)
        both = Sample(first.pieces + second.pieces, first.rows + second.rows, ceiling)
        return both._thinned() if both.rows > 2 * ROWS else both

    def blocks(self) -> list[Block]:
        """In the order of the data, and the same in whatever order the samples were added."""
        return [piece.block for piece in self._thinned().pieces]

    def _thinned(self) -> "Sample":
        if self.rows <= ROWS:
            return self
        lots = np.concatenate([piece.lots for piece in self.pieces])
        return self._under(float(np.partition(lots, ROWS)[ROWS]))

    def _under(self, ceiling: float) -> "Sample":
        if ceiling >= self.ceiling:
            return self
        pieces = tuple(piece.under(ceiling) for piece in self.pieces if piece.lots.min() < ceiling)
        return Sample(pieces, sum(len(piece.lots) for piece in pieces), ceiling)


def _draw(count: int, origin: str, first: int) -> tuple[Integers, Floats]:
    """Rows in order, with their lots."""
    start = zlib.crc32(ascii((origin, first)).encode()) / 2**32
    rows = (np.arange(min(count, ROWS)) * _stride(count) + int(start * count)) % count
    order = np.argsort(rows)
    return rows[order], (order + start) / count


def _stride(count: int) -> int:
    """Steps of this size visit each row once, and any number of them are spread out and follow no period."""
    stride = round(count * _GOLDEN)
    while math.gcd(stride, count) > 1:
        stride += 1
    return stride


def bare(block: Block, rows: Integers, inputs: Iterable[str] = ()) -> Block:
    """Those rows and `inputs`, with nothing that would keep the rest of their batch in memory."""
    kept = block.origin.kept
    places = block.origin.places.take(rows if isinstance(kept, slice) else kept[rows])
    numbers = {name: block.origin.inputs[name][rows] for name in inputs}
    return Block(
        columns=block.columns.take(rows),
        origin=Origin(census=Census(), places=places, kept=slice(None), inputs=numbers),
        weights=None if block.weights is None else block.weights[rows],
        groupings={name: grouping.take(rows) for name, grouping in block.groupings.items()},
    )
