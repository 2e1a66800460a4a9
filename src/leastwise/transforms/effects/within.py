"""Rows less their effects: the within transformation, for passes after the first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.design.block import Block, Columns, Key
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.moments.keyed import Index, joint_keys
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.transforms.effects.gathering import LevelSums
from leastwise.transforms.effects.loops import subtract
from leastwise.transforms.effects.trends import Trends, weighted

_DENSE_CELLS = 1 << 21


class Stage(NamedTuple):
    """What one solve takes out of each column but the first. A later stage mends what the earlier ones left."""

    centre: Floats
    effects: list[Floats]  # levels × columns; the values of a row's levels add up exactly
    slopes: list[Floats]  # likewise levels × columns


@frozen
class Within:
    layout: tuple[Key, ...]
    effects: Sequence[Sequence[str]]
    levels: Sequence[Index]
    trends: Trends | None = None
    stages: tuple[Stage, ...] = ()
    used: Sequence[Mask] | None = None  # the levels that have rows left, if singletons are to be dropped
    vanished: Sequence[int] | Integers = ()  # the columns of which nothing is left but rounding
    keeps_observed: bool = False  # by moving the effects on the response to its offset

    def over(self, rows: Rows, count: int) -> Rows:
        """`count` is how many rows that leaves."""
        return rows.mapped(self.blocks, count)

    def blocks(self, block: Block, exactly: bool) -> Iterator[Block]:
        for piece in self._dense_pieces(block):
            codes = [self._codes(piece, k) for k in range(len(self.effects))]
            if self.used:
                kept = np.logical_and.reduce([used[levels] for used, levels in zip(self.used, codes, strict=True)])
                piece, codes = piece.take(np.flatnonzero(kept)), [levels[kept] for levels in codes]
            if len(piece):
                yield self._less_effects(piece, codes, exactly, block) if self.stages else piece

    def _dense_pieces(self, block: Block) -> Iterator[Block]:
        """The block with the layout's columns all dense, in as many pieces as keep that small."""
        if self.layout == block.columns.keys and not block.columns.sparse:
            yield block
            return
        size = max(_DENSE_CELLS // len(self.layout), 256)
        for start in range(0, len(block), size):
            piece = block if size >= len(block) else block.take(np.arange(start, min(start + size, len(block))))
            yield replace(piece, columns=piece.columns.dense(self.layout))

    def slope_sums(self, block: Block) -> tuple[LevelSums, ...]:
        """Of rows that were fitted."""
        if not (trends := self.trends):
            return ()
        weights = () if block.weights is None else (block.weights,)
        columns = trends.since(block.origin.inputs, self._codes(block, trends.effect))
        return tuple(LevelSums.of(block, self.effects[trends.effect], weighted(each, weights)) for each in columns)

    def _codes(self, block: Block, effect: int) -> Integers:
        if (codes := self.levels[effect].find(joint_keys(block.groupings, self.effects[effect]))).min() < 0:
            raise LeastwiseError("The data had other levels when it was read again. Give data that does not change.")
        return codes

    def _less_effects(self, piece: Block, codes: list[Integers], exactly: bool, whole: Block) -> Block:
        observed = piece.observed.copy() if self.keeps_observed else None
        if exactly or self.stages[1:]:
            columns = self._exactly(piece, codes)
        else:
            columns = self._in_doubles(piece, codes, is_copy=piece.columns.values is not whole.columns.values)
        left = replace(piece, columns=self._cleared(columns))
        return left if observed is None else replace(left, origin=replace(left.origin, offset=observed - left.response))

    def _cleared(self, columns: Columns) -> Columns:
        columns.values[list(self.vanished)] = 0
        return replace(columns, tails={row: tail for row, tail in columns.tails.items() if row not in self.vanished})

    def _in_doubles(self, block: Block, codes: list[Integers], is_copy: bool) -> Columns:
        (stage,), columns = self.stages, block.columns
        values = np.subtract(columns.values, np.append(0, stage.centre)[:, None], columns.values if is_copy else None)
        subtract(values[1:], stage.effects, codes)
        if self.trends:
            self.trends.subtract(values[1:], stage.slopes, block, codes)
        for row, tail in columns.tails.items():
            values[row] += tail[0]
        return replace(columns, values=values, tails={})

    def _exactly(self, block: Block, codes: list[Integers]) -> Columns:
        columns, levels = block.columns, codes[self.trends.effect if self.trends else 0]
        values, tails = columns.values.copy(), {}
        times = self.trends.since(block.origin.inputs, levels) if self.trends else []
        negated = [subtract(np.zeros_like(values[1:]), stage.effects, codes) for stage in self.stages]
        for row in range(1, len(values)):
            left = (values[row], *columns.tails.get(row, ()))
            for stage, part in zip(self.stages, negated, strict=True):
                taken = expansion.two_sum(part[row - 1], -stage.centre[row - 1 : row])
                left = expansion.add(left, taken, expansion.PRECISE_DOUBLES)
                for slopes, time in zip(stage.slopes, times, strict=True):
                    taken_too = expansion.multiply((-slopes[levels, row - 1],), time, expansion.PRECISE_DOUBLES)
                    left = expansion.add(left, taken_too, expansion.PRECISE_DOUBLES)
            values[row], tails[row] = left[0], left[1:]
        return replace(columns, values=values, tails={row: tail for row, tail in tails.items() if tail})
