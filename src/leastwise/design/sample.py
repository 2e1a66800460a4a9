"""A bounded sample of the rows, spread over them all, with which a fit checks itself without another pass."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block, Origin
from leastwise.design.census import Census
from leastwise.support.arrays import Floats, Integers

ROWS = 2048
WIDEST = 300  # columns; a check costs their square on every row

_GOLDEN = (math.sqrt(5) - 1) / 2


class _Piece(NamedTuple):
    block: Block
    lots: Floats  # one for each row, spread evenly from 0 to 1 over the block that it came from

    def under(self, ceiling: float) -> "_Piece":
        rows = np.flatnonzero(self.lots < ceiling)
        return self if len(rows) == len(self.lots) else _Piece(self.block.take(rows), self.lots[rows])


@dataclass(frozen=True)
class Sample:
    """Holds the rows whose lots are under the ceiling, so every row has the same chance. A small table is whole."""

    pieces: tuple[_Piece, ...]
    rows: int
    ceiling: float

    @classmethod
    def of(cls, block: Block, inputs: Iterable[str] = ()) -> "Sample":
        if block.columns.width > WIDEST:
            return cls((), 0, 0.0)
        count, places = len(block), block.origin.places
        start = zlib.crc32(ascii((places.origin, int(places.numbers[0]))).encode()) / 2**32
        turns = np.arange(min(count, ROWS))
        rows = (turns * _stride(count) + int(start * count)) % count
        order = np.argsort(rows)
        piece = _Piece(bare(block, rows[order], inputs), (order + start) / count)
        return cls((piece,), len(rows), len(rows) / count)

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
