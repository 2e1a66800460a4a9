"""Adds the columns that lag(), lead() and diff() need, matching rows on unit and time.

A survey finds the step and whether each unit's times rise. If they do, a pass carries only each unit's last few rows
from batch to batch. If not, or for a lead, the lagged columns alone are held in memory and sorted.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.columns import Kind, Numbers
from leastwise.data.parts import Parts
from leastwise.data.places import Places
from leastwise.data.typed import TypedBatch
from leastwise.design.formula.expressions import Lag
from leastwise.design.spec import Spec
from leastwise.design.time.series import Series, earlier
from leastwise.design.time.timeline import RepeatedTimeError, Timeline, repeated_time
from leastwise.design.time.unit_calendars import Gaps
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.hashing import combined
from leastwise.support.wording import printable

Batches = Callable[[Any], Iterator[TypedBatch]]


class _Stretch(NamedTuple):
    """What a survey keeps of some consecutive rows."""

    edges: Series
    rises: bool
    gaps: Gaps
    timeline: Timeline
    rounding: Floats
    has_tails: bool  # some value needs a second double


@frozen
class Lags:
    spec: Spec  # after a survey, with what that settled
    wanted: Mapping[str, Lag]  # by the name of the column to add
    timeline: Timeline = field(default_factory=Timeline)
    rounding: Mapping[str, float] = field(default_factory=dict)  # of each source, over all the rows
    starts: Mapping[str, Series] = field(default_factory=dict)  # for each part, the edges of those before it
    ready: Mapping[str, Floats] | None = None  # for each part, its lagged values, if the rows are not in order
    depth: int = 2  # doubles to a value
    notes: tuple[str, ...] = ()

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(lag.column for lag in self.wanted.values()))

    @property
    def reach(self) -> int:
        return max(abs(lag.steps) for lag in self.wanted.values())

    def surveyed(self, parts: Parts[Any], batches: Batches, kind: Kind | None) -> "Lags":
        if self.spec.unit_spans_groups is None:
            return self._spanning_or_not(parts, batches, kind)
        found = parts.fold(partial(self._survey, batches), add) or []
        if not found:
            return self
        if len(dict(found)) < len(found):
            raise LeastwiseError(
                f"{printable(found[0][0])} is given twice, so its rows have no one order. Give it once."
            )
        edges, whole = {}, found[0][1]
        for origin, stretch in found[1:]:
            edges[origin], whole = whole.edges, self._merged(whole, stretch)
        rounding = dict(zip(self.sources, whole.rounding.tolist(), strict=True))
        lags = replace(self, rounding=rounding, depth=2 if whole.has_tails else 1)
        if not whole.rises or any(lag.steps < 0 for lag in self.wanted.values()):
            return lags._sorted(parts, batches, kind)
        if not whole.has_tails:  # every second row is one
            edges = {origin: replace(each, values=each.values[::2]) for origin, each in edges.items()}
        return replace(lags, starts=edges)._on(whole.timeline, whole.gaps, kind)

    def _spanning_or_not(self, parts: Parts[Any], batches: Batches, kind: Kind | None) -> "Lags":
        """A unit is followed from group to group, unless each group seems to have its own units of the same names."""
        across, within = (replace(self, spec=replace(self.spec, unit_spans_groups=each)) for each in (True, False))
        if not self.spec.time:
            stretches = [stretch for _, stretch in parts.fold(partial(within._survey, batches), add) or []]
            has_series = bool(stretches) and reduce(within._merged, stretches).edges.continues.any()
            return (within if has_series else across).surveyed(parts, batches, kind)
        try:
            return across.surveyed(parts, batches, kind)
        except RepeatedTimeError:
            return within.surveyed(parts, batches, kind)

    def _on(self, timeline: Timeline, gaps: Gaps, kind: Kind | None) -> "Lags":
        unit_step = gaps.usual() if self.spec.unit_step is None else self.spec.unit_step
        timeline = timeline.settled(kind, self.spec.step, unit_step)
        spec = replace(self.spec, step=timeline.step or None, unit_step=timeline.unit_step)
        return replace(self, spec=spec, timeline=timeline, notes=tuple(timeline.notes(spec.time or "", kind)))

    def _sorted(self, parts: Parts[Any], batches: Batches, kind: Kind | None) -> "Lags":
        found = parts.fold(partial(self._gather, batches), add) or []
        together = Series.joined([series for _, series in found])
        ordered = together.take(order := together.order(by_time=True))
        if ordered.times is not None and len(ties := np.flatnonzero(ordered.continues & (np.diff(ordered.times) == 0))):
            starts = np.cumsum([0, *(len(each) for each, _ in found)])
            twins = np.asarray(order)[ties[0] : ties[0] + 2]
            owners = np.searchsorted(starts, twins, "right") - 1
            raise repeated_time(
                self.spec, [found[k][0].name(row - starts[k]) for k, row in zip(owners, twins, strict=True)]
            )
        lags = self._on(Timeline.of(ordered.times, keeps_times=True), _gaps(ordered, ordered.continues), kind)
        counts = Counter[str]()
        for each, _ in found:
            counts[each.origin] += len(each)
        values = np.split(lags._earlier(ordered, order), np.cumsum(list(counts.values()))[:-1], axis=2)
        return replace(lags, ready=dict(zip(counts, values, strict=True)))

    def _gather(self, batches: Batches, part: Any) -> list[tuple[Places, Series]]:
        return [(batch.places.take(rows), series) for batch in batches(part) for rows, series in [self._series(batch)]]

    def added(self, batches: Iterable[TypedBatch]) -> Iterator[TypedBatch]:
        """One part's batches, with the lagged columns."""
        history, done = None, 0
        for batch in batches:
            rows, series = self._series(batch)
            if self.ready is not None:
                values, done = self.ready[batch.places.origin][..., done : done + len(series)], done + len(series)
            else:
                history = history or self.starts.get(batch.places.origin) or series.take(slice(0))
                together = Series.joined([history, series])
                ordered = together.take(order := together.order())
                values, history = self._earlier(ordered, order)[..., len(history) :], ordered.edges(self.reach)
            if len(series) < len(batch.places):
                values, known = np.full((*values.shape[:2], len(batch.places)), np.nan), values
                values[..., rows] = known
            columns = {
                name: Numbers((value[0], *np.nan_to_num(value[1:])), self.rounding.get(lag.column, 0.0))
                for (name, lag), value in zip(self.wanted.items(), values, strict=True)
            }
            yield replace(batch, numbers=batch.numbers | columns, notes=(*batch.notes, *self.notes))

    def _series(self, batch: TypedBatch) -> tuple[Integers | slice, Series]:
        """Of the rows that have a unit and a time."""
        times = batch.numbers[self.spec.time].parts[0] if self.spec.time else None
        groupings = [batch.groupings[name] for name in self.spec.lag_units]
        units = combined([grouping.keys for grouping, _ in groupings]) if groupings else None
        values = np.zeros((len(self.sources), self.depth, len(batch.places)))
        for value, source in zip(values, self.sources, strict=True):
            parts = batch.numbers[source].parts[: self.depth]
            value[: len(parts)] = parts
        absent = reduce(np.logical_or, (gaps for _, gaps in groupings), batch.not_data)
        absent = absent if times is None else absent | ~np.isfinite(times)
        rows = np.flatnonzero(~absent) if absent.any() else slice(None)
        return rows, Series(units, times, values.reshape(len(values) * self.depth, -1)).take(rows)

    def _earlier(self, ordered: Series, order: Integers | slice) -> Floats:
        """Lag × double × row, with the rows back as they were before `order`."""
        positions = ordered.positions(self.timeline.periods_within_units(ordered), self.reach)
        values = dict(zip(self.sources, np.split(ordered.values, len(self.sources)), strict=True))
        found = np.empty((len(self.wanted), self.depth, len(ordered)))
        for row, lag in zip(found, self.wanted.values(), strict=True):
            row[:, order] = earlier(values[lag.column], positions, lag.steps)
        return found

    def _survey(self, batches: Batches, part: Any) -> list[tuple[str, _Stretch]]:
        origin, stretch = "", None
        for batch in batches(part):
            series, columns = self._series(batch)[1], [batch.numbers[source] for source in self.sources]
            ordered = series.take(series.order())
            latest = _Stretch(
                ordered.edges(self.reach),
                bool((ordered.steps() > 0).all()),
                _gaps(ordered, ordered.continues),
                Timeline.of(series.times, keeps_times=series.units is not None),
                np.array([column.rounding for column in columns]),
                any(len(column.parts) > 1 for column in columns),
            )
            origin, stretch = batch.places.origin, self._merged(stretch, latest) if stretch else latest
        return [(origin, stretch)] if stretch else []

    def _merged(self, first: _Stretch, second: _Stretch) -> _Stretch:
        ordered, resumes = first.edges.followed_by(second.edges)
        return _Stretch(
            ordered.edges(self.reach),
            first.rises and second.rises and bool((ordered.steps() > 0).all()),
            first.gaps + _gaps(ordered, resumes) + second.gaps,
            first.timeline + second.timeline,
            np.maximum(first.rounding, second.rounding),
            first.has_tails or second.has_tails,
        )


def _gaps(ordered: Series, pairs: Mask) -> Gaps:
    """A single series has no other calendar than the table's."""
    return Gaps() if ordered.units is None or ordered.times is None else Gaps.of(np.diff(ordered.times)[pairs])
