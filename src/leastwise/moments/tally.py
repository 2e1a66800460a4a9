"""The first pass: moments and census, by whichever route suits each block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from leastwise.arithmetic.kernel import kernel_name
from leastwise.data.columns import type_rounding
from leastwise.data.matrices import Matrices
from leastwise.data.parts import Parts, Summary, merged
from leastwise.design.arrays import ArrayReader
from leastwise.design.block import Block, Columns
from leastwise.design.census import Census
from leastwise.design.rows import Folded, InPlace, Reader, ReaderWrapper, Rows, add_folded
from leastwise.design.sample import WIDEST, Sample
from leastwise.design.spec import Spec
from leastwise.design.time.latest import Latest
from leastwise.design.time.neighbours import Neighbours
from leastwise.design.width import FOR_MOMENTS
from leastwise.moments.kernel import kernel_moments
from leastwise.moments.moments import Moments
from leastwise.moments.precise import precise_moments
from leastwise.support.frozen import frozen

_SMALL = 1 << 13  # cells; the precise route is as quick
_FEW_LEVELS = 16  # indicator columns this few go through the kernel with the rest


Summariser = Callable[[Block], Any]  # the summaries of two blocks add with +


@frozen
class Tally:
    """What the first pass gathers."""

    census: Census = field(default_factory=Census)
    moments: Moments | None = None  # of every column made, baselines included; None if there are no rows
    summaries: Mapping[type, Any] = field(default_factory=dict)  # whatever else stages gather, by its class
    is_rounded: bool = False  # the moments are the wide route's first, with about 14 digits
    sample: Sample | None = None
    neighbours: Neighbours | None = None
    latest: Latest | None = None

    def summary(self, cls: type[Summary]) -> Summary | None:
        return self.summaries.get(cls)


def tally(rows: Rows, precise: bool, summarisers: Sequence[Summariser] = ()) -> Tally:
    precise = precise or kernel_name() == "numpy"
    in_place: InPlace[Tally] | None = None
    if isinstance(rows.reader, ArrayReader) and not (precise or summarisers):
        in_place = partial(tally_in_place, rows.reader)
    elif hasattr(rows.reader, "can_sweep") and not (precise or summarisers):
        in_place = partial(_swept, replace(rows, parts=Parts(())))  # a worker is sent only its own part
    return survey(rows, partial(block_tally, precise=precise, summarisers=summarisers), precise, in_place)


def survey(
    rows: Rows,
    summarise: Callable[[Block], Tally],
    precise: bool,
    in_place: InPlace[Tally] | None = None,
) -> Tally:
    """A first pass, with an estimator's own way to summarise a block, which may have no rows."""
    rows.reader.check(Census())
    if rows.is_sampled or rows.holds_out:
        summarise = partial(_with_sample, summarise, rows.reader.spec, rows.holds_out)
    if rows.holds_out and in_place and rows.reader.spec.formula.is_positional:
        in_place = partial(_with_sample_in_place, in_place, rows.reader)
    if rows.is_sampled:
        summarise = partial(_with_neighbours, summarise, rows.reader.spec)
    if rows.keeps_latest:
        summarise = partial(_with_latest, summarise, rows.reader.spec)
    return rows.fold(summarise, partial(merge_tallies, rows.reader), precise, survey=True, in_place=in_place) or Tally()


def _swept(rows: Any, part: Any) -> Folded[Tally] | None:
    if not rows.reader.can_sweep(part):
        return None
    from leastwise.moments.sweep import sweeps  # which needs polars, as work on arrays does not

    total: Folded[Tally] | None = None
    for swept in sweeps(rows, rows.reader, part):
        if swept is None:
            return None
        found = Tally(swept.census, swept.moments, sample=swept.sample, latest=swept.latest)
        folded = swept.moments.rows, found, swept.ledger
        total = folded if total is None else add_folded(partial(merge_tallies, rows.reader), total, folded)
    return total


def _with_sample(summarise: Callable[[Block], Tally], spec: Spec, any_width: bool, block: Block) -> Tally:
    if not len(block):
        return summarise(block)
    is_kept = any_width or block.columns.width <= WIDEST
    sample = Sample.of(block, spec.formula.slope_columns) if is_kept else Sample((), 0, 0.0)
    return replace(summarise(block), sample=sample)


def _with_sample_in_place(in_place: InPlace[Tally], reader: Reader, part: Matrices) -> tuple[int, Tally] | None:
    if not (found := in_place(part)):
        return None
    while isinstance(reader, ReaderWrapper):  # which labels the folds of a whole part
        reader = reader.reader
    sample = Sample.of_arrays(part, partial(reader.blocks, precise=False, survey=False))
    return found[0], replace(found[1], sample=sample)


def _with_neighbours(summarise: Callable[[Block], Tally], spec: Spec, block: Block) -> Tally:
    return replace(summarise(block), neighbours=Neighbours.of(spec, block))


def _with_latest(summarise: Callable[[Block], Tally], spec: Spec, block: Block) -> Tally:
    return replace(summarise(block), latest=Latest.of(block, spec))


def census_only(rows: Rows) -> Tally:
    """A first pass that forms no moments."""
    return survey(rows, _block_census, False)


def _block_census(block: Block) -> Tally:
    return Tally(block.origin.census)


def block_tally(block: Block, precise: bool, summarisers: Sequence[Summariser] = ()) -> Tally:
    if not len(block):
        return Tally(block.origin.census)
    summaries = {type(summary := summarise(block)): summary for summarise in summarisers}
    return Tally(block.origin.census, block_moments(block, precise), summaries)


def merge_tallies(reader: Reader, a: Tally, b: Tally) -> Tally:
    census = a.census.merge(b.census)
    reader.check(census)
    if a.moments and b.moments:
        FOR_MOMENTS.check_uncoded(len({*a.moments.keys, *b.moments.keys}))
    summaries = {cls: merged([a.summary(cls), b.summary(cls)], add) for cls in {*a.summaries, *b.summaries}}
    sample, latest = merged([a.sample, b.sample], add), merged([a.latest, b.latest], add)
    moments, neighbours = merged([a.moments, b.moments], add), merged([a.neighbours, b.neighbours], add)
    return Tally(census, moments, summaries, sample=sample, neighbours=neighbours, latest=latest)


def tally_in_place(reader: ArrayReader, part: Matrices, exact: bool = True) -> tuple[int, Tally] | None:
    """Clean arrays go to the kernel where they lie."""
    keys = reader.dense_keys(part)
    may_lack_a_group = any(cells.dtype.kind not in "biuSU" for cells in part.groupings.values())
    if part.is_sparse or may_lack_a_group or part.height * len(keys) <= _SMALL:
        return None
    columns = part.dense_columns()
    rounding = np.array([0.0, *(type_rounding(column.dtype) for column in columns)])
    if result := kernel_moments(keys, columns, {}, part.weights, rounding, exact):
        moments, low, high = result
        return part.height, Tally(Census(part.height, ranges=reader.ranges(low, high)), moments, is_rounded=not exact)
    return None


def block_moments(block: Block, precise: bool) -> Moments:
    if block.columns.values.size <= _SMALL:  # a sparse matrix is slow to set up
        return precise_moments(replace(block, columns=_with_few_levels_dense(block.columns)))
    if not precise and kernel_name() != "numpy":
        block = replace(block, columns=(columns := _with_few_levels_dense(block.columns)))
        if not columns.sparse:
            result = kernel_moments(
                columns.keys, list(columns.values[1:]), columns.tails, block.weights, columns.rounding
            )
            if result:
                return result[0]
    return precise_moments(block)


def _with_few_levels_dense(columns: Columns) -> Columns:
    sparse, count = columns.sparse, len(columns.keys)
    if not sparse or len(sparse.values) > 1 or len(sparse.keys) > max(_FEW_LEVELS, count):
        return columns
    return columns.dense(columns.all_keys)
