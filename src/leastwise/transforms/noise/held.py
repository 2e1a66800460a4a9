"""The rows in memory and in order of time, as their coordinates and residuals by least squares."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from leastwise.data.parts import Parts
from leastwise.design.block import Block, Columns, Origin
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import ReaderWrapper, Rows
from leastwise.design.time.latest import times_of
from leastwise.design.time.series import Series
from leastwise.design.time.timeline import repeated_time
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.problem import Problem
from leastwise.moments.coordinates import Scores
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.transforms.noise.gaps import steps_between
from leastwise.transforms.noise.process import Ordered

_COPIES = 4  # of the rows, at the peak


class _Piece(NamedTuple):
    series: Series  # with no time, a skipped row keeps its place and has NaN
    bare: Block | None  # its places and clusters, for robust errors


@frozen
class HeldSeries:
    series: Ordered  # the coordinates, then the residual
    ones: Floats  # the scaled and weighted column of ones, in the same order
    order: Integers  # where each row stood among the fitted rows
    blocks: list[Block]
    time: str | None
    step: str

    @classmethod
    def of(cls, problem: Problem, plain: Estimate) -> "HeldSeries":
        spec, time, scores = problem.design.spec, _time_column(problem.design), plain.scores()
        _check_size(plain)
        pieces = problem.rows.fold(partial(_pieces, scores, time), add, scores.precise, empty_blocks=True) or []
        series = Series.joined([piece.series for piece in pieces]) if time else _numbered(pieces)
        order = np.arange(len(series))[series.order(by_time=True)]
        series = series.take(order)
        assert series.times is not None
        earlier, later = series.times[:-1][series.continues], series.times[1:][series.continues]
        if not len(later):
            raise LeastwiseError("No series has two rows, so serial noise cannot be measured. Check --unit.")
        if (earlier == later).any():
            raise repeated_time(replace(spec, time=time), [])
        gaps = np.full(len(series), np.inf)
        kind = problem.tally.census.kinds.get(time or "", "number")
        gaps[1:][series.continues], step = steps_between(earlier, later, kind)
        ones = np.ldexp(series.values[-1], -int(plain.system.moments.scale[0]))
        blocks = [piece.bare for piece in pieces if piece.bare]
        return cls(Ordered(series.values[:-1], gaps), ones, order, blocks, time, step)

    def rows(self, given: Rows, values: Floats) -> Rows:
        """In the order of the data, with these values in place of their columns."""
        restored = np.empty(values.shape)
        restored[:, self.order] = values
        ends = np.cumsum([len(block) for block in self.blocks], dtype=int)
        blocks = [
            replace(block, columns=replace(block.columns, values=restored[:, end - len(block) : end]))
            for block, end in zip(self.blocks, ends, strict=True)
        ]
        return replace(given, parts=Parts(blocks), reader=_BlockReader(given.reader))


class _BlockReader(ReaderWrapper):
    def blocks(self, part: Block, precise: bool, survey: bool) -> Iterator[Block]:
        yield part


def _time_column(design: Design) -> str | None:
    """--time, or else the model's one date column."""
    dates = [name for name, each in design.variables.items() if each.kind in ("date", "datetime") and not each.levels]
    return design.spec.time or (dates[0] if len(dates) == 1 else None)


def _check_size(plain: Estimate) -> None:
    budget = limits.MEMORY_BYTES * limits.BUDGETS_FOR_ROWS
    if 8 * _COPIES * plain.n * (plain.rank + 4) > budget:
        raise LeastwiseError(
            f"Serial noise holds the rows in memory, and these would take over {budget >> 30} GB. Use fewer rows or "
            "columns, or --errors hac in place of --noise."
        )


def _pieces(scores: Scores, time: str | None, block: Block) -> list[_Piece]:
    spec, origin = scores.design.spec, block.origin
    values, bare = np.empty((len(scores.combine.plain) + 1, 0)), None
    if len(block):
        scored = np.hstack([np.vstack([chunk.coordinates, chunk.residuals]) for chunk in scores(block)])
        values = np.vstack([scored, np.ones(len(block)) if block.weights is None else np.sqrt(block.weights)])
        if spec.errors.kind != "classical":
            bare = Block(
                columns=Columns(keys=(), values=np.empty((0, len(block))), rounding=np.empty(0)),
                origin=Origin(census=Census(), places=block.places, kept=slice(None)),
                groupings=block.groupings,
            )
    rows, times = np.arange(len(origin.places))[origin.kept], None
    if time:
        if not len(block):
            return []
        times = times_of(block, time)
    elif origin.unused is None:  # a group or a window, which does not know why a row between two of its own is absent
        if (np.diff(origin.places.numbers) != 1).any():
            raise LeastwiseError(
                "These rows are not consecutive in the data, so the noise cannot tell which are neighbours in time. "
                "Name the time's column with --time."
            )
    elif len(origin.unused):
        rows = np.append(rows, origin.unused)
        values = np.pad(values, [(0, 0), (0, len(origin.unused))], constant_values=np.nan)[:, np.argsort(rows)]
        rows.sort()
    return [_Piece(Series(origin.groupings[spec.unit].keys[rows] if spec.unit else None, times, values), bare)]


def _numbered(pieces: list[_Piece]) -> Series:
    """The fitted rows, whose times count the rows of their series."""
    series = Series.joined([piece.series for piece in pieces])
    times = np.empty(len(series))
    times[series.order()] = np.arange(len(series))
    return replace(series, times=times).take(np.flatnonzero(~np.isnan(series.values[-1])))
