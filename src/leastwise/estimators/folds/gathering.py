"""The first pass: each fold's moments or, where those would outweigh them, the rows themselves."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial, reduce
from operator import add, or_
from typing import Any

import numpy as np

from leastwise.arithmetic.kernel import kernel_name
from leastwise.data.columns import type_rounding
from leastwise.data.matrices import Matrices
from leastwise.data.parts import Summary, merged
from leastwise.design.arrays import ArrayReader
from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.estimators.folds.assignment import FOLD, FoldAssignment, check_most_folds
from leastwise.estimators.folds.relearning import FoldCounts
from leastwise.moments.kernel import kernel_moments
from leastwise.moments.keyed import factorised
from leastwise.moments.moments import GRAM_BITS, Moments
from leastwise.moments.tally import Tally, block_moments, merge_tallies, survey
from leastwise.support import limits
from leastwise.support.arrays import Integers
from leastwise.support.frozen import frozen
from leastwise.support.memory import budget, check_budget
from leastwise.support.threads import in_parallel, thread_allowance, thread_count
from leastwise.support.wording import counted

_NARROW = 64  # moments of so few columns cost next to nothing
_FEW_CELLS = 1 << 16
_CELLS_A_THREAD = 1 << 19
_PIECE_CELLS = 1 << 21  # of one fold, copied at a time
_MOMENT_BYTES = 8 * GRAM_BITS // 20  # a double for each 20-bit slice
_HELD_BYTES = 32  # a cell as read, in the layout, in a training set, and centred


@frozen
class Plan:
    folds: int
    precise: bool
    may_hold: bool

    def holds(self, rows: int, width: int) -> bool:
        is_lighter = rows < 2 * self.folds * width or self.folds * width**2 * _MOMENT_BYTES > budget()
        return self.may_hold and (rows <= width or (width > _NARROW and is_lighter))


@frozen
class Gathered:
    """Has moments or holds blocks, never both."""

    plan: Plan
    moments: dict[int, Moments] = field(default_factory=dict)  # by fold
    held: tuple[tuple[Block, Integers], ...] = ()  # with each row's fold
    rows: int = 0
    width: int = 0

    def __add__(self, other: "Gathered") -> "Gathered":
        moments, width = _added(self.moments, other.moments), max(self.width, other.width)
        return Gathered(self.plan, moments, self.held + other.held, self.rows + other.rows, width).settled()

    def settled(self) -> "Gathered":
        if not self.moments and self.plan.holds(self.rows, self.width):
            check_held(self.rows, self.width)
            return self
        found = (_block_moments(block, folds, self.plan.precise) for block, folds in self.held)
        return replace(self, moments=reduce(_added, found, self.moments), held=())


def gather(rows: Rows, precise: bool, assignment: FoldAssignment, may_hold: bool) -> Tally:
    """The summary is a `Gathered`. If that holds the rows, there are no moments."""
    plan, in_place = Plan(assignment.count, precise or kernel_name() == "numpy", may_hold), None
    if isinstance(rows.reader, ArrayReader):
        in_place = partial(_in_place, rows.reader, plan, assignment)
    found = survey(assignment.labelled(rows), partial(_block_tally, plan, rows.reader.spec), plan.precise, in_place)
    gathered = found.summary(Gathered)
    return replace(found, moments=merged(gathered.moments.values(), add)) if gathered else found


def check_held(rows: int, width: int) -> None:
    holder = f"With {width:,} columns the rows must be held in memory, where {rows:,} of them"
    check_budget(rows * width * _HELD_BYTES, holder, "Use fewer columns, rows or folds", limits.BUDGETS_FOR_ROWS)


def _check_moments(folds: int, width: int) -> None:
    check_most_folds(folds)
    holder = f"The cross-products of {width:,} columns in {counted(folds, 'fold')}"
    check_budget(folds * width**2 * _MOMENT_BYTES, holder, "Use fewer columns or folds")


def _added(a: dict[int, Moments], b: dict[int, Moments]) -> dict[int, Moments]:
    _check_moments(len(a | b), max((len(each.keys) for each in (*a.values(), *b.values())), default=0))
    return a | {fold: a[fold] + moments if fold in a else moments for fold, moments in b.items()}


def members(folds: Integers) -> dict[int, Integers]:
    """The rows of each fold."""
    keys, codes = factorised(folds)
    check_most_folds(len(keys))
    order = np.argsort(codes.astype(np.int16), kind="stable")  # a radix sort
    return dict(zip(keys.tolist(), np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=True))


def _by_fold(summarise: Callable[[Integers], Summary], folds: Integers, width: int) -> dict[int, Summary]:
    """Of each fold's rows. Picking them out takes as long as their products, so each thread has folds of its own."""
    parts = members(folds)
    _check_moments(len(parts), width)
    threads = min(thread_count(), len(parts), len(folds) * width // _CELLS_A_THREAD + 1)
    allowance = thread_count() // threads

    def share(first: int) -> dict[int, Summary]:
        with thread_allowance(allowance):
            return {fold: summarise(parts[fold]) for fold in list(parts)[first::threads]}

    return reduce(or_, in_parallel(share, range(threads)))


def _block_moments(block: Block, folds: Integers, precise: bool) -> dict[int, Moments]:
    parts, values = members(folds), block.columns.values
    _check_moments(len(parts), block.columns.width)
    if len(parts) == 1:
        return {fold: block_moments(block, precise) for fold in parts}
    # The dense columns are sorted by fold in one sweep, which reads each from memory once rather than once a fold.
    values, ends = values.take(np.concatenate(list(parts.values())), axis=1), np.cumsum(list(map(len, parts.values())))
    rest, found = replace(block, columns=replace(block.columns, values=values[:0])), {}
    for (fold, rows), dense in zip(parts.items(), np.split(values, ends[:-1], axis=1), strict=True):
        piece = rest.take(rows)
        found[fold] = block_moments(replace(piece, columns=replace(piece.columns, values=dense)), precise)
    return found


def _block_tally(plan: Plan, spec: Spec, block: Block) -> Tally:
    if not len(block):
        return Tally(block.origin.census)
    folds = block.groupings[FOLD].keys
    bare = replace(block, origin=replace(block.origin, inputs={}, labels={}), groupings={})
    gathered = Gathered(plan, held=((bare, folds),), rows=len(block), width=block.columns.width)
    summaries: dict[type, Any] = {Gathered: gathered.settled()}
    if spec.filling and plan.folds > 1 and not spec.formula.absorbed:  # what effects leave has no gaps or levels
        summaries[FoldCounts] = FoldCounts.of(spec, block)
    return Tally(block.origin.census, summaries=summaries)


def _in_place(reader: ArrayReader, plan: Plan, assignment: FoldAssignment, part: Matrices) -> tuple[int, Tally] | None:
    """Clean arrays go to the kernel a fold at a time."""
    keys = reader.dense_keys(part)
    if plan.precise or part.is_sparse or plan.holds(part.height, len(keys)) or part.height * len(keys) < _FEW_CELLS:
        return None
    if any(cells.dtype.kind not in "biu" for cells in part.groupings.values()):
        return None
    groups = {name: cells.astype(np.int64, copy=False) for name, cells in part.groupings.items()}
    folds, total = assignment.assign(part.origin, range(part.height), groups), Tally()
    size = plan.folds * max(_PIECE_CELLS // len(keys), 64 * len(keys)) if plan.folds > 1 else part.height
    for start in range(0, part.height, size):
        found = _by_fold(partial(_piece_tally, reader, part, start), folds[start : start + size], len(keys))
        for fold, piece in found.items():
            if not (piece and piece.moments):
                return None
            total = merge_tallies(
                reader, total, Tally(piece.census, summaries={Gathered: Gathered(plan, {fold: piece.moments})})
            )
    return part.height, total


def _piece_tally(reader: ArrayReader, part: Matrices, start: int, rows: Integers) -> Tally | None:
    if len(rows) < part.height:
        rows = rows + start
        is_by_rows = isinstance(part.X, np.ndarray) and part.X.flags.c_contiguous
        X = (
            part.X.take(rows, axis=0)
            if is_by_rows
            else [column[rows] for column in part.dense_columns()[: len(reader.names)]]
        )
        y, weights = (None if values is None else values[rows] for values in (part.y, part.weights))
        part = Matrices(X, y, weights, {}, len(rows))
    columns = part.dense_columns()
    rounding = np.array([0.0, *(type_rounding(column.dtype) for column in columns)])
    if result := kernel_moments(reader.dense_keys(part), columns, {}, part.weights, rounding):
        return Tally(Census(part.height, ranges=reader.ranges(*result[1:])), result[0])
    return None
