"""The first pass: moments and census, by whichever route suits each block."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.data.columns import type_rounding
from leastwise.data.matrices import Matrices
from leastwise.data.parts import merged
from leastwise.design.arrays import ArrayReader
from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.rows import Reader, Rows
from leastwise.design.width import check_columns
from leastwise.moments.kernel import kernel_moments, kernel_name
from leastwise.moments.moments import Moments
from leastwise.moments.precise import precise_moments
from leastwise.support import limits

_SMALL = 1 << 13  # cells; the precise route is as quick
_FEW_LEVELS = 16  # indicator columns this few go through the kernel with the rest


@dataclass(frozen=True)
class Tally:
    moments: Moments | None = None
    census: Census = field(default_factory=Census)


def tally(rows: Rows, precise: bool) -> Tally:
    rows.reader.check(Census())
    precise = precise or kernel_name() == "numpy"
    return rows.parts.fold(partial(_tally_part, rows.reader, precise), partial(merge_tallies, rows.reader)) or Tally()


def merge_tallies(reader: Reader, a: Tally, b: Tally) -> Tally:
    census = a.census.merge(b.census)
    reader.check(census)
    if a.moments is None or b.moments is None:
        return Tally(a.moments or b.moments, census)
    check_columns(len({*a.moments.keys, *b.moments.keys}), 2 * limits.COLUMNS, " before baselines are dropped")
    return Tally(a.moments.merge(b.moments), census)


def _tally_part(reader: Reader, precise: bool, part: Any) -> Tally | None:
    if not precise and isinstance(reader, ArrayReader) and (whole := _in_place(reader, part)):
        return whole
    return merged(_block_tallies(reader, precise, part), partial(merge_tallies, reader))


def _block_tallies(reader: Reader, precise: bool, part: Any) -> Iterator[Tally]:
    for block in reader.blocks(part, precise, True):
        yield Tally(_block_moments(block, precise) if len(block) else None, block.census)


def _in_place(reader: ArrayReader, part: Matrices) -> Tally | None:
    """Clean arrays go to the kernel where they lie."""
    keys = reader.dense_keys(part)
    may_lack_a_cluster = part.clusters is not None and part.clusters.dtype.kind not in "biuSU"
    if part.is_sparse or may_lack_a_cluster or part.height * len(keys) <= _SMALL:
        return None
    columns = part.dense_columns()
    rounding = np.array([0.0, *(type_rounding(column.dtype) for column in columns)])
    if result := kernel_moments(keys, columns, {}, part.weights, rounding):
        moments, low, high = result
        return Tally(moments, Census(part.height, ranges=reader.ranges(low, high)))
    return None


def _block_moments(block: Block, precise: bool) -> Moments:
    if not precise and block.values.size > _SMALL:
        block = _with_few_levels_dense(block)
        if not block.scattered:
            result = kernel_moments(block.keys, list(block.values[1:]), block.tails, block.weights, block.rounding)
            if result:
                return result[0]
    return precise_moments(block)


def _with_few_levels_dense(block: Block) -> Block:
    entries = block.scattered
    if not entries or len(entries.values) > 1 or len(entries.keys) > max(_FEW_LEVELS, len(block.keys)):
        return block
    values = np.zeros((len(block.keys) + len(entries.keys), len(block)))
    values[: len(block.keys)] = block.values
    values[entries.columns + len(block.keys), entries.rows] = entries.values[0]
    rounding = np.concatenate([block.rounding, entries.rounding])
    return replace(block, keys=block.keys + entries.keys, values=values, rounding=rounding, scattered=None)
