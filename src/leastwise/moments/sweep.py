"""The first pass over a long table whose terms are plain columns of numbers, in one sweep of the kernel.

The sweep gives the moments and each column's range and sum, and lists the rows that cannot be fitted. The rest of the
census comes from a sample of rows, which is read as any batch is. Whatever else the sweep meets, such as an infinity
or a total among the rows, leaves the part to the pass by blocks, which explains it.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arithmetic.expansion import LARGEST_WHOLE
from leastwise.arithmetic.kernel import Survey
from leastwise.data.batch import Part, batch_rows
from leastwise.data.columns import type_rounding
from leastwise.data.in_place import NumberTable, number_tables, stretch_edges
from leastwise.data.summaries import Summaries
from leastwise.data.totals import Ledger, sums_of
from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.profile import time_of
from leastwise.design.rows import Rows
from leastwise.design.sample import WIDEST, Sample
from leastwise.design.screening import usable_rows
from leastwise.design.tables import TableReader
from leastwise.design.time.latest import Latest, latest_rows
from leastwise.errors import LeastwiseError
from leastwise.moments.kernel import surveyed_moments
from leastwise.moments.moments import Moments
from leastwise.support.arrays import Floats, Integers


class Swept(NamedTuple):
    """What one sweep finds."""

    census: Census
    moments: Moments
    sample: Sample | None
    latest: Latest | None
    ledger: Ledger | None


class _Gaps(NamedTuple):
    """The rows that the sweep passed over."""

    census: Census
    sums: Floats  # the count and the sum of each column's values
    peaks: Floats  # the greatest size of each


def sweeps(rows: Rows, reader: TableReader, part: Part) -> Iterator[Swept | None]:
    """None for rows that need the pass by blocks. `rows` says what the pass is to keep."""
    summaries = reader.converter.summaries(part, set())
    for table in number_tables(part, reader.wanted.names, reader.options):
        yield None if table is None else _swept_table(rows, reader, summaries, table)


@np.errstate(all="ignore")
def _swept_table(rows: Rows, reader: TableReader, summaries: Summaries | None, table: NumberTable) -> Swept | None:
    try:
        drawn, sample = Sample.drawn(len(table), table.origin, table.before + 1, partial(_block, reader, table))
    except LeastwiseError:  # an earlier row than the one drawn may be at fault too
        return None
    if not len(drawn) or drawn.columns.tails:
        return None
    inputs = [table.columns[name] for name in reader.plain_columns]
    found = surveyed_moments(drawn, lambda *ends: [each.stretch(*ends) for each in inputs], stretch_edges(inputs))
    if not found or not (gaps := _gaps(reader, table, found[1].gaps)):
        return None
    moments, survey = found
    sizes, types = np.abs(survey.extremes[1:]).max(axis=1), np.array([type_rounding(each.dtype) for each in inputs])
    if (sizes[types == 0] >= LARGEST_WHOLE).any():
        return None
    rounding = types * (survey.has_fractions[1:] | (sizes * types >= 0.5))  # as `stored_rounding` judges it
    moments = replace(moments, rounding=np.append(0.0, rounding[: len(moments.keys) - 1]))

    position = {name: reader.plain_columns.index(name) + 1 for name in table.columns}
    census, ledger, latest = _census(drawn.origin.census, table, survey, position, moments.rows), None, None
    if summaries:
        if not (ledger := _ledger(summaries, table, survey, list(position.values()), gaps)):
            return None
        census = replace(census, notes=(*census.notes, *summaries.notes))
    if time := time_of(reader.spec, census.kinds):
        kept = np.delete(np.arange(len(table)), survey.gaps) if len(survey.gaps) else slice(None)
        times = table.columns[time][:][kept]
        census.profiles[time] = census.profiles[time].with_latest(times)
        if rows.keeps_latest:
            last = latest_rows(times)
            latest = Latest.of(_block(reader, table, last if isinstance(kept, slice) else kept[last]), reader.spec)
    if not rows.holds_out and drawn.columns.width > WIDEST:
        sample = Sample((), 0, 0.0)
    wants_sample = rows.is_sampled or rows.holds_out
    return Swept(census.merge(gaps.census), moments, sample if wants_sample else None, latest, ledger)


def _block(reader: TableReader, table: NumberTable, rows: Integers) -> Block:
    return reader.block_of(table.batch(rows))


def _ledger(summaries: Summaries, table: NumberTable, survey: Survey, order: list[int], gaps: _Gaps) -> Ledger | None:
    """Of every row, gaps included. None if one of them is a total."""
    sums = gaps.sums + np.array([np.full(len(order), len(table) - len(survey.gaps)), survey.sums[order]])
    ranges = [(-peak, peak) for peak in np.fmax(np.abs(survey.extremes[order]).max(axis=1), gaps.peaks).tolist()]
    columns = list[Any](table.columns.values())
    totals, ledger = summaries.find(table.outline(), columns, ranges, np.zeros(len(table), bool), sums)
    return None if len(totals) or summaries.sections else ledger


def _census(sampled: Census, table: NumberTable, survey: Survey, position: dict[str, int], rows: int) -> Census:
    """Of the rows that are kept."""
    ranges = {name: (low, high) for name in sampled.ranges for low, high in [survey.extremes[position[name]].tolist()]}
    profiles = {
        name: profile._replace(rows=rows, mean=float(survey.sums[position[name]]) / rows)
        for name, profile in sampled.profiles.items()
    }
    codes = {
        name: tails.widened(*ranges[name], partial(table.columns[name].beyond, survey.gaps))
        for name, tails in sampled.codes.items()
    }
    return replace(
        sampled, rows=rows, skipped=0, weightless=0, missing={}, ranges=ranges, profiles=profiles, codes=codes
    )


def _gaps(reader: TableReader, table: NumberTable, rows: Integers) -> _Gaps | None:
    """None if one is no gap, but has an infinity or a negative weight."""
    names, size = list(table.columns), batch_rows(len(table.columns))
    census, sums, peaks = Census(), np.zeros((2, len(names))), np.zeros(len(names))
    for some in (rows[start : start + size] for start in range(0, len(rows), size)):
        values = {name: column[some] for name, column in table.columns.items()}
        weights = values[reader.plain_columns[-1]] if reader.spec.weighting else None
        missing, cells = {name: np.isnan(column) for name, column in values.items()}, np.array(list(values.values()))
        if np.isinf(cells).any() or (weights is not None and (weights < 0).any()):
            return None
        census = census.merge(usable_rows(missing, weights, np.zeros(len(some), bool), table.places(some))[1])
        sums, peaks = sums + sums_of(cells.T), np.fmax(peaks, np.fmax.reduce(np.abs(cells), axis=1))
    return _Gaps(census, sums, peaks)
