"""The rows with the latest times, from which a fit learns where its series stands without another pass."""

from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.profile import time_of
from leastwise.design.sample import bare
from leastwise.design.spec import Spec
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

ROWS = 2048


class TimedRows(NamedTuple):
    block: Block
    times: Floats

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.times)) if self.block.weights is None else self.block.weights

    def units(self, name: str | None) -> Integers:
        return self.block.groupings[name].keys if name else np.zeros(len(self.times), int)

    def take(self, rows: Integers) -> "TimedRows":
        return self if len(rows) == len(self.times) else TimedRows(self.block.take(rows), self.times[rows])


def times_of(block: Block, time: str | None) -> Floats | None:
    """None if there is no such column, or it is a category."""
    origin = block.origin
    return origin.times.parts[0][origin.kept] if origin.times else origin.inputs.get(time or "")


@frozen
class Latest:
    """Holds at least the last `ROWS` rows in time, in whatever order they came, and at most four times as many."""

    pieces: tuple[TimedRows, ...]

    @classmethod
    def of(cls, block: Block, spec: Spec) -> "Latest | None":
        if not len(block) or (times := times_of(block, time_of(spec, block.origin.census.kinds))) is None:
            return None
        rows = latest_rows(times)
        return cls((TimedRows(bare(block, rows), times[rows]),))

    def __add__(self, other: "Latest") -> "Latest":
        pieces = self.pieces + other.pieces
        if (ends := np.cumsum([len(piece.times) for piece in pieces]))[-1] <= 4 * ROWS:
            return Latest(pieces)
        is_kept = np.zeros(ends[-1], bool)
        is_kept[latest_rows(np.concatenate([piece.times for piece in pieces]))] = True
        masks = zip(pieces, np.split(is_kept, ends[:-1]), strict=True)
        return Latest(tuple(piece.take(np.flatnonzero(mask)) for piece, mask in masks if mask.any()))


def latest_rows(times: Floats) -> Integers:
    if len(times) <= ROWS:
        return np.arange(len(times))
    # Some of the times give a floor for the latest, which spares a partition of them all.
    some = times[:: max(len(times) // (8 * ROWS), 1)]
    rows = np.flatnonzero(times >= np.partition(some, -ROWS)[-ROWS])
    return np.sort(rows[np.argpartition(times[rows], -ROWS)[-ROWS:]])
