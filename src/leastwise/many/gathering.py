"""The first pass of fits by group: the census, the groups, and for the kernel their moments."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import add
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.columns import Grouping
from leastwise.data.dask import DaskParts
from leastwise.data.parts import merged
from leastwise.data.totals import Ledger
from leastwise.design.block import Block
from leastwise.design.census import Census, check_rows
from leastwise.design.rows import Reader, Rows
from leastwise.design.spec import Spec
from leastwise.many.labels import Labels, joined_cells
from leastwise.many.records import Records
from leastwise.many.series import SeriesRows
from leastwise.moments.keyed import HashTable, first_rows, joint_keys
from leastwise.support.arrays import Integers, Mask


@dataclass
class _Gathered:
    census: Census = field(default_factory=Census)
    ledger: Ledger | None = None
    groups: HashTable = field(default_factory=HashTable)
    cells: list[dict[str, pl.Series]] = field(default_factory=list)  # those that name the groups, in pieces
    records: Records = field(default_factory=Records)
    series: SeriesRows = field(default_factory=SeriesRows)

    def add_groups(self, keys: Integers, cells: Mapping[str, pl.Series]) -> Integers:
        """The number of each row's group."""
        known, codes = len(self.groups), self.groups.add(keys)
        new = np.flatnonzero(codes >= known)
        rows = new[first_rows(codes[new] - known, len(self.groups) - known)]
        self.cells.append({name: column[rows] for name, column in cells.items()})
        return codes

    def all_cells(self) -> dict[str, pl.Series]:
        return {name: joined_cells([piece[name] for piece in self.cells]) for name in self.cells[0]}

    def add_block(self, block: Block, spec: Spec) -> None:
        def codes(groupings: Mapping[str, Grouping]) -> tuple[Integers, int]:
            cells = {name: groupings[name].cells for name in spec.by}
            return self.add_groups(joint_keys(groupings, spec.by), cells), len(self.groups)

        self.ledger = merged([self.ledger, block.origin.ledger], add)
        if len(block):
            groups, count = codes(block.groupings)
            self.records.add_rows(block, groups, count, spec.formula.predictors)
            self.series.add(block, groups, spec)
        rows, is_skipped = unused_rows(block)
        if len(rows):
            unused = {name: block.origin.groupings[name].take(rows) for name in spec.by}
            self.records.add_skipped(*codes(unused), is_skipped)


def unused_rows(block: Block) -> tuple[Integers, Mask]:
    """Those in a group but not in the block, and which of them have a missing value. The others have no weight."""
    rows, weights = block.origin.unused, block.origin.weights
    assert rows is not None
    return rows, np.full(len(rows), True) if weights is None else weights[rows] != 0


def gather_records(rows: Rows) -> tuple[Census, Labels, Records, SeriesRows]:
    gather, merge = partial(_of_parts, rows.reader), partial(_merged, rows.reader)
    # The parts that this process reads go into one table, since merging costs as much as there are groups.
    found = rows.parts.fold(gather, merge) if isinstance(rows.parts, DaskParts) else gather(*rows.parts)
    assert found
    if found.ledger and len(rows.parts.items) > 1:  # each part has looked for totals of its own rows
        found.ledger.refuse_total()
    check_rows(found.census)
    labels, order = Labels.in_order(found.all_cells(), found.census.from_text)
    found.records.settle(order)
    series = SeriesRows()
    series.add_others(found.series, np.argsort(order).astype(np.int32))
    return found.census, labels, found.records, series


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
    total = _Gathered(both[0].census.merge(both[1].census), merged([each.ledger for each in both], add))
    reader.check(total.census)
    for each in (each for each in both if len(each.groups)):
        codes = total.add_groups(each.groups.keys, each.all_cells())
        total.records.add_records(each.records, codes, len(total.groups))
        total.series.add_others(each.series, codes)
    return total
