"""Rows less their effects: the within transformation, for passes after the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.design.block import Block, Columns, Key
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.moments.keyed import Index, joint_keys
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.transforms.effects.gathering import dense_pieces
from leastwise.transforms.effects.loops import subtract


class Stage(NamedTuple):
    """What one solve takes out of each column but the first. A later stage mends what the earlier ones left."""

    centre: Floats
    effects: list[Floats]  # levels × columns; the values of a row's levels add up exactly


@dataclass(frozen=True)
class Within:
    layout: tuple[Key, ...]
    effects: Sequence[Sequence[str]]
    levels: Sequence[Index]
    stages: tuple[Stage, ...] = ()
    used: Sequence[Mask] | None = None  # the levels that have rows left, if singletons are to be dropped
    vanished: Sequence[int] | Integers = ()  # the columns of which nothing is left but rounding
    keeps_observed: bool = False  # by moving the effects on the response to its offset

    def over(self, rows: Rows, count: int) -> Rows:
        """`count` is how many rows that leaves."""
        return rows.mapped(self.blocks, count)

    def blocks(self, block: Block, exactly: bool) -> Iterator[Block]:
        for piece in dense_pieces(block, self.layout):
            codes = [
                index.find(joint_keys(piece.groupings, names))
                for index, names in zip(self.levels, self.effects, strict=True)
            ]
            if min(levels.min() for levels in codes) < 0:
                raise LeastwiseError(
                    "The data had other levels when it was read again. Give data that does not change."
                )
            if self.used:
                kept = np.logical_and.reduce([used[levels] for used, levels in zip(self.used, codes, strict=True)])
                piece, codes = piece.take(np.flatnonzero(kept)), [levels[kept] for levels in codes]
            if len(piece):
                yield self._less_effects(piece, codes, exactly) if self.stages else piece

    def _less_effects(self, block: Block, codes: list[Integers], exactly: bool) -> Block:
        remove = self._exactly if exactly or self.stages[1:] else self._in_doubles
        left = replace(block, columns=self._cleared(remove(block.columns, codes)))
        if self.keeps_observed:
            return replace(left, origin=replace(left.origin, offset=block.observed - left.response))
        return left

    def _cleared(self, columns: Columns) -> Columns:
        columns.values[list(self.vanished)] = 0
        return replace(columns, tails={row: tail for row, tail in columns.tails.items() if row not in self.vanished})

    def _in_doubles(self, columns: Columns, codes: list[Integers]) -> Columns:
        (stage,) = self.stages
        values = columns.values - np.append(0, stage.centre)[:, None]
        subtract(values[1:], stage.effects, codes)
        for row, tail in columns.tails.items():
            values[row] += tail[0]
        return replace(columns, values=values, tails={})

    def _exactly(self, columns: Columns, codes: list[Integers]) -> Columns:
        values, tails = columns.values.copy(), {}
        negated = [subtract(np.zeros_like(values[1:]), stage.effects, codes) for stage in self.stages]
        for row in range(1, len(values)):
            left = (values[row], *columns.tails.get(row, ()))
            for stage, part in zip(self.stages, negated, strict=True):
                taken = expansion.two_sum(part[row - 1], -stage.centre[row - 1 : row])
                left = expansion.add(left, taken, expansion.PRECISE_DOUBLES)
            values[row], tails[row] = left[0], left[1:]
        return replace(columns, values=values, tails={row: tail for row, tail in tails.items() if tail})
