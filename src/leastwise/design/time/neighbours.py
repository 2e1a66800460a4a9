"""A bounded run of rows that are neighbours in time, with which a fit checks its noise without another pass."""

import numpy as np

from leastwise.design.block import Block
from leastwise.design.sample import WIDEST, bare
from leastwise.design.spec import Spec
from leastwise.design.time.cadence import SECONDS
from leastwise.design.time.latest import times_of
from leastwise.design.time.series import Series
from leastwise.support.arrays import Integers
from leastwise.support.frozen import frozen
from leastwise.support.hashing import scrambled

ROWS = 2048


@frozen
class Neighbours:
    """The first rows by unit and time, with the units in a scrambled order. The data's order makes no difference."""

    blocks: tuple[Block, ...]
    series: Series  # of those rows, in the same order, with no values

    @classmethod
    def of(cls, spec: Spec, block: Block) -> "Neighbours | None":
        """None unless the fit has a time, and leaves its noise to the default."""
        if spec.noise or not len(block) or block.columns.width > WIDEST:
            return None
        if not (time := spec.time or _lone_date(spec, block)) or (times := times_of(block, time)) is None:
            return None
        units = scrambled(block.groupings[spec.unit].keys.astype(np.uint64)).view(np.int64) if spec.unit else None
        series = Series(units, times, np.empty((0, len(block))))
        rows = _first(series)
        return cls((bare(block, rows),), series.take(rows))

    def __add__(self, other: "Neighbours") -> "Neighbours":
        series = Series.joined([self.series, other.series])
        rows, blocks, start = _first(series), [], 0
        for block in (*self.blocks, *other.blocks):
            own = rows[slice(*np.searchsorted(rows, [start, start + len(block)]))] - start
            if len(own):
                blocks.append(block if len(own) == len(block) else block.take(own))
            start += len(block)
        return Neighbours(tuple(blocks), series.take(rows))


def _lone_date(spec: Spec, block: Block) -> str | None:
    names = spec.formula.predictors
    return names[0] if len(names) == 1 and block.origin.census.kinds.get(names[0]) in SECONDS else None


def _first(series: Series) -> Integers:
    """In the order of the data."""
    if len(series) <= ROWS:
        return np.arange(len(series))
    leading = np.asarray(series.times if series.units is None else series.units)
    near = np.flatnonzero(leading <= np.partition(leading, ROWS)[ROWS])  # which spares a sort of them all
    return np.sort(near[series.take(near).order(by_time=True)][:ROWS])
