"""Rows held in memory, in the order of their groups and times: for windows, and for fits that are made one by one."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.data import columns
from leastwise.data.columns import Grouping
from leastwise.data.places import Places
from leastwise.design.block import Block, Columns, Origin
from leastwise.design.census import Census, check_rows
from leastwise.design.rows import Reader, Rows
from leastwise.many.gathering import unused_rows
from leastwise.many.labels import Labels, joined_cells
from leastwise.many.separate import standalone
from leastwise.moments.keyed import factorised, first_rows, joint_keys, stable_order
from leastwise.support import limits
from leastwise.support.arrays import Array, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.memory import check_budget

Choice = Callable[[Mapping[str, Grouping]], Mask]  # picks some rows by their groupings

_DOUBLES_A_ROW = 6  # for its line, group, time and place in the order


@frozen
class GroupRows:
    """Every row that belongs to a group, whether or not it can be used."""

    is_used: Mask
    is_skipped: Mask  # for a missing value
    lines: Integers
    sources: Integers  # among those of `HeldRows`
    groupings: dict[str, Grouping]  # the columns that name its group
    times: tuple[Array, ...]  # as a sum of doubles; empty if there is no time column

    def take(self, rows: Array | slice) -> "GroupRows":
        groupings = {name: grouping.take(rows) for name, grouping in self.groupings.items()}
        times = tuple(part[rows] for part in self.times)
        return GroupRows(
            self.is_used[rows], self.is_skipped[rows], self.lines[rows], self.sources[rows], groupings, times
        )


@frozen
class HeldRows:
    census: Census  # of all the data
    block: Block  # the roster's usable rows
    roster: GroupRows
    sources: list[str]
    labels: Labels | None
    edges: Integers  # where each group starts in the roster, and where the last ends


@frozen
class _Pieces:
    census: Census
    blocks: tuple[Block, ...]
    rosters: tuple[GroupRows, ...]


def hold(rows: Rows, wanted: Choice | None = None) -> HeldRows:
    """One pass."""
    spec, piece = rows.reader.spec, partial(_piece, rows.reader.spec.by, wanted)
    pieces = rows.fold(piece, partial(_merged, rows.reader), True, survey=True) or _Pieces(Census(), (), ())
    check_rows(pieces.census)
    sources = list(dict.fromkeys(block.origin.places.origin for block in pieces.blocks))
    roster = _joined_rosters(pieces.rosters, [sources.index(block.origin.places.origin) for block in pieces.blocks])
    block = _joined_blocks([block for block in pieces.blocks if len(block)], pieces.census, roster, sources)
    census = pieces.census
    del pieces  # sorting makes another copy
    labels, groups = _grouped(roster, spec.by, census.from_text)
    if not _is_sorted(groups, roster.times):
        order = np.lexsort([*reversed(roster.times), groups]) if roster.times else stable_order(groups)
        block = standalone(block.take((np.cumsum(roster.is_used) - 1)[order[roster.is_used[order]]]))
        roster = roster.take(order)
    return HeldRows(census, block, roster, sources, labels, np.append(0, np.cumsum(np.bincount(groups))))


def _piece(by: tuple[str, ...], wanted: Choice | None, block: Block) -> _Pieces:
    origin, (unused, lack_a_value) = block.origin, unused_rows(block)
    is_used, is_skipped, belongs = np.zeros((3, len(origin.places)), bool)
    is_used[origin.kept] = belongs[origin.kept] = belongs[unused] = True
    is_skipped[unused] = lack_a_value
    if wanted:
        belongs &= (picked := wanted(origin.groupings))
        block = block.take(np.flatnonzero(picked[origin.kept]))
    groupings, times = {name: origin.groupings[name] for name in by}, origin.times.parts if origin.times else ()
    roster = GroupRows(is_used, is_skipped, origin.places.numbers, np.zeros(len(is_used), np.int32), groupings, times)
    roster = roster if belongs.all() else roster.take(np.flatnonzero(belongs))
    return _Pieces(origin.census, (standalone(block),), (roster,))


def _merged(reader: Reader, a: _Pieces, b: _Pieces) -> _Pieces:
    both = _Pieces(a.census.merge(b.census), a.blocks + b.blocks, a.rosters + b.rosters)
    reader.check(both.census)
    _check_size(both.blocks, max(block.columns.width for block in both.blocks))
    return both


def _check_size(blocks: Sequence[Block], width: int) -> None:
    """While the rows are joined, and while they are sorted, they are held twice."""
    rows, last = sum(map(len, blocks)), blocks[-1]
    doubles = width + len(last.origin.inputs) + sum(map(len, last.columns.tails.values())) + _DOUBLES_A_ROW
    holder = f"These fits need their rows in memory, and {rows:,} rows of {width:,} columns"
    check_budget(
        2 * 8 * rows * doubles,
        holder,
        "Use fewer columns, or fit some of the rows at a time with --where",
        limits.BUDGETS_FOR_ROWS,
    )


def _joined_groupings(pieces: Sequence[Mapping[str, Grouping]]) -> dict[str, Grouping]:
    return {
        name: Grouping(
            np.concatenate([piece[name].keys for piece in pieces]),
            joined_cells([piece[name].cells for piece in pieces]),
        )
        for name in pieces[0]
    }


def _joined_rosters(rosters: Sequence[GroupRows], sources: list[int]) -> GroupRows:
    def joined(name: str) -> Array:
        return np.concatenate([getattr(roster, name) for roster in rosters])

    times = (
        np.concatenate([r.times[k] if k < len(r.times) else np.zeros(len(r.lines)) for r in rosters])
        for k in range(max(len(roster.times) for roster in rosters))
    )
    return GroupRows(
        joined("is_used"),
        joined("is_skipped"),
        joined("lines"),
        np.repeat(np.array(sources, np.int32), [len(roster.lines) for roster in rosters]),
        _joined_groupings([roster.groupings for roster in rosters]),
        tuple(times),
    )


def _joined_blocks(blocks: list[Block], census: Census, roster: GroupRows, sources: list[str]) -> Block:
    origins, used = [block.origin for block in blocks], slice(None) if roster.is_used.all() else roster.is_used
    origin = Origin(
        census=census,
        places=Places("" if len(sources) > 1 else sources[0], origins[0].places.unit, roster.lines[used]),
        kept=slice(None),
        inputs={name: np.concatenate([origin.inputs[name] for origin in origins]) for name in origins[0].inputs},
        labels={name: _joined_labels([origin.labels[name] for origin in origins]) for name in origins[0].labels},
        offset=_joined_if_any([origin.offset for origin in origins]),
        times=columns.Numbers(roster.times, 0.0).take(used) if roster.times else None,
    )
    weights, groupings = _joined_if_any([b.weights for b in blocks]), _joined_groupings([b.groupings for b in blocks])
    return Block(columns=_joined_columns(blocks), origin=origin, weights=weights, groupings=groupings)


def _joined_if_any(pieces: list[Any]) -> Array | None:
    return None if pieces[0] is None else np.concatenate(pieces)


def _joined_labels(pieces: list[columns.Labels]) -> columns.Labels:
    known = {level: k for k, level in enumerate(dict.fromkeys(chain(*(piece.levels for piece in pieces))))}
    codes = [np.array([known[level] for level in piece.levels])[piece.codes] for piece in pieces]
    return columns.Labels(np.concatenate(codes), tuple(known))


def _joined_columns(blocks: list[Block]) -> Columns:
    found = dict.fromkeys(chain(*(block.columns.all_keys for block in blocks)))
    keys = tuple(sorted(found, key=lambda key: (key.term < -1, max(key.term, -1))))  # responses last
    _check_size(blocks, len(keys))
    pieces = [block.columns.dense(keys) for block in blocks]

    def tail(row: int) -> tuple[Array, ...]:
        tails = [(piece.tails.get(row, ()), piece.values.shape[1]) for piece in pieces]
        depths = range(max(len(parts) for parts, _ in tails))
        return tuple(np.concatenate([p[k] if k < len(p) else np.zeros(count) for p, count in tails]) for k in depths)

    values = np.empty((len(keys), sum(map(len, blocks))))  # in C order, which the kernel needs
    return Columns(
        keys=keys,
        values=np.concatenate([piece.values for piece in pieces], axis=1, out=values),
        rounding=np.max([piece.rounding for piece in pieces], axis=0),
        tails={row: tail(row) for row in sorted({row for piece in pieces for row in piece.tails})},
    )


def _grouped(roster: GroupRows, by: tuple[str, ...], from_text: bool) -> tuple[Labels | None, Integers]:
    """The groups, and each row's."""
    if not by:
        return None, np.zeros(len(roster.lines), np.int8)
    keys, codes = factorised(joint_keys(roster.groupings, by))
    rows = first_rows(codes, len(keys))
    cells: dict[str, pl.Series] = {name: roster.groupings[name].cells[rows] for name in by}
    labels, order = Labels.in_order(cells, from_text)
    return labels, np.argsort(order).astype(np.min_scalar_type(len(keys)))[codes]


def _is_sorted(groups: Integers, times: tuple[Array, ...]) -> bool:
    later = groups[1:] > groups[:-1]
    in_time = times[0][1:] > times[0][:-1] if times else True
    return bool((later | ((groups[1:] == groups[:-1]) & in_time)).all())
