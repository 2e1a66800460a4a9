"""The first pass of fits by group: the census, the groups, and for the kernel their moments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.columns import Grouping
from leastwise.data.dask import DaskParts
from leastwise.design.block import Block
from leastwise.design.census import Census, check_rows
from leastwise.design.rows import Reader, Rows
from leastwise.design.spec import Spec
from leastwise.many.labels import Labels, joined_cells, joint_keys
from leastwise.many.records import Records
from leastwise.support.arrays import Integers, Mask


class Numbering:
    """Numbers the groups in the order in which they appear, and keeps the cells that name each."""

    def __init__(self) -> None:
        self.count = 0
        self.keys: list[Integers] = []
        self.cells: list[dict[str, pl.Series]] = []
        self._slots = np.zeros((1, 2), np.int64)

    def codes(self, keys: Integers, cells: Mapping[str, pl.Series]) -> Integers:
        if len(self._slots) <= 1.5 * (wanted := self.count + len(keys)):
            self._slots = np.zeros((1 << (2 * wanted).bit_length(), 2), np.int64)
            self._encode(0, np.concatenate([keys[:0], *self.keys]))
        codes, is_new = self._encode(self.count, keys)
        new = np.flatnonzero(is_new)
        self.count += len(new)
        self.keys.append(keys[new])
        self.cells.append({name: column[new] for name, column in cells.items()})
        return codes

    def _encode(self, known: int, keys: Integers) -> tuple[Integers, Mask]:
        from leastwise.many._batched import encode

        codes, is_new = np.empty(len(keys), np.int64), np.empty(len(keys), bool)
        encode(self._slots, known, keys, codes, is_new)
        return codes, is_new

    def all_cells(self) -> dict[str, pl.Series]:
        return {name: joined_cells([piece[name] for piece in self.cells]) for name in self.cells[0]}


@dataclass
class _Gathered:
    census: Census = field(default_factory=Census)
    numbering: Numbering = field(default_factory=Numbering)
    records: Records = field(default_factory=Records)

    def add_block(self, block: Block, spec: Spec) -> None:
        def codes(groupings: Mapping[str, Grouping]) -> tuple[Integers, int]:
            cells = {name: groupings[name].cells for name in spec.by}
            return self.numbering.codes(joint_keys(groupings, spec.by), cells), self.numbering.count

        if len(block):
            self.records.add_rows(block, *codes(block.groupings), spec.formula.predictors)
        rows, is_skipped = unused_rows(block)
        if len(rows):
            unused = {name: block.origin.groupings[name].take(rows) for name in spec.by}
            self.records.add_skipped(*codes(unused), is_skipped)


def unused_rows(block: Block) -> tuple[Integers, Mask]:
    """Those in a group but not in the block, and which of them have a missing value. The others have no weight."""
    rows, weights = block.origin.unused, block.origin.weights
    assert rows is not None
    return rows, np.full(len(rows), True) if weights is None else weights[rows] != 0


def gather_records(rows: Rows) -> tuple[Census, Labels, Records]:
    gather, merge = partial(_of_parts, rows.reader), partial(_merged, rows.reader)
    # The parts that this process reads go into one table, since merging costs as much as there are groups.
    found = rows.parts.fold(gather, merge) if isinstance(rows.parts, DaskParts) else gather(*rows.parts)
    assert found
    check_rows(found.census)
    labels, order = Labels.in_order(found.numbering.all_cells(), found.census.from_text)
    found.records.settle(order)
    return found.census, labels, found.records


def _of_parts(reader: Reader, *parts: Any) -> _Gathered:
    gathered = _Gathered()
    for part in parts:
        for block in reader.blocks(part, False, True):
            gathered.census = gathered.census.merge(block.origin.census)
            reader.check(gathered.census)
            gathered.add_block(block, reader.spec)
    return gathered


def _merged(reader: Reader, *both: _Gathered) -> _Gathered:
    """Leaves both as they are, since Dask may run a merge again."""
    total = _Gathered(both[0].census.merge(both[1].census))
    reader.check(total.census)
    for each in (each for each in both if each.numbering.count):
        codes = total.numbering.codes(np.concatenate(each.numbering.keys), each.numbering.all_cells())
        total.records.add_records(each.records, codes, total.numbering.count)
    return total
