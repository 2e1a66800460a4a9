"""The states of groups that are time series. They are worked out when first needed, so a fit alone pays little."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.data.places import Places
from leastwise.design.block import Block, Origin
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.profile import time_of
from leastwise.design.spec import Spec
from leastwise.design.time.latest import ROWS, TimedRows, times_of
from leastwise.inference.forecasting.fitting import FEWEST_ROWS, History, can_refit, states_of
from leastwise.inference.forecasting.state import (
    REPEATED,
    TOO_SHORT,
    NoSeriesState,
    SeriesState,
    has_regular_time,
    layout_values,
    may_have_state,
)
from leastwise.many.separate import runs_of
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

State = SeriesState | NoSeriesState

_COHORT = 256  # series, so that asking for one does not work out them all
_ENOUGH_TO_TELL = 1 << 15  # rows, whether a column is continuous
_TOO_LARGE = NoSeriesState(
    "this fit by group is too large to keep each series. Fit fewer groups at a time with --where"
)


@dataclass
class SeriesRows:
    """What the first pass keeps of the rows, for as long as they may be time series and are not too many."""

    pieces: list[tuple[TimedRows, Integers]] = field(default_factory=list)  # with each row's group
    rows: int = 0
    is_dropped: bool = False

    def add(self, block: Block, codes: Integers, spec: Spec) -> None:
        time = time_of(spec, block.origin.census.kinds) if may_have_state(spec) else None
        if not time or (times := times_of(block, time)) is None:
            return
        self.is_dropped |= not spec.time and _is_continuous(block.origin.census, time, times)
        origin = Origin(census=Census(), places=Places.of_rows("", 0, 0), kept=slice(None))
        units = {spec.unit: block.groupings[spec.unit]} if spec.unit else {}
        light = Block(columns=replace(block.columns, tails={}), origin=origin, weights=block.weights, groupings=units)
        self._extend([(TimedRows(light, times), codes.astype(np.int32))], len(block))

    def add_others(self, other: "SeriesRows", codes: Integers) -> None:
        self.is_dropped |= other.is_dropped
        self._extend([(piece, codes[own]) for piece, own in other.pieces], other.rows)

    def _extend(self, pieces: list[tuple[TimedRows, Integers]], rows: int) -> None:
        self.rows += rows
        width = max((piece.block.columns.width for piece, _ in pieces), default=0)
        self.is_dropped |= self.rows > min(limits.SERIES_ROWS, limits.SERIES_CELLS // (width + 3))
        self.pieces += pieces
        if self.is_dropped:
            self.pieces.clear()


def _is_continuous(census: Census, name: str, values: Floats) -> bool:
    if census.rows < _ENOUGH_TO_TELL or census.kinds[name] != "number":
        return False
    return not census.profiles[name].settled("number")["step"] and bool((values[:64] % 1).any())


@frozen
class GroupStates:
    """Groups with the same times, predictors and weights form a cohort, which goes through one filter."""

    cohorts: Integers  # each group's
    states: list[SeriesState | None]  # by cohort, if they are worked out
    reasons: list[str | None]  # or why there are none

    def of_cohort(self, cohort: int) -> State:
        return self.states[cohort] or NoSeriesState(self.reasons[cohort] or "")

    @cached_property
    def members(self) -> dict[int, Integers]:
        return dict(runs_of(self.cohorts))


class GroupSeries:
    """One response's states, from the rows that were kept or from a saved model."""

    def __init__(self, source: "GroupStates | PendingStates") -> None:
        self._source = source

    def __reduce__(self) -> tuple[Any, ...]:
        return GroupSeries, (self.settled(),)  # so that no rows leave the process

    def cohort_of(self, group: int) -> tuple[State, Integers]:
        """Its states, and its groups in their order."""
        source = self._source
        known = source if isinstance(source, GroupStates) else source.known
        cohort = int(known.cohorts[group])
        return source.of_cohort(cohort), known.members[cohort]

    def of(self, group: int) -> State:
        state, groups = self.cohort_of(group)
        return state.of_series(int(groups.searchsorted(group))) if isinstance(state, SeriesState) else state

    def settled(self) -> GroupStates:
        """Works out every state, and lets the rows go."""
        if not isinstance(source := self._source, GroupStates):
            for cohort in range(len(source.known.states)):
                source.of_cohort(cohort)
            self._source = source = source.known
        return source


@frozen
class PendingStates:
    design: Design
    rows: SeriesRows
    coef: Floats  # terms × groups
    design_of: Callable[[int], Design]  # with one group's levels

    @cached_property
    def _sorted(self) -> tuple[Floats, Integers]:
        """A table of time, weight, unit and the layout's columns, by group and time; and where each group starts."""
        pieces, count = [piece for piece, _ in self.rows.pieces], self.coef.shape[1]
        groups = np.concatenate([codes for _, codes in self.rows.pieces])
        units = np.concatenate([piece.units(self.design.spec.unit) for piece in pieces])
        places = np.empty(len(groups), int)
        places[np.lexsort([np.concatenate([piece.times for piece in pieces]), groups])] = np.arange(len(groups))
        some_unit = np.zeros(count, units.dtype)
        some_unit[groups] = units
        table, start = np.empty((len(groups), 3 + len(self.design.layout))), 0
        table[places, 2] = units != some_unit[groups]
        for piece in pieces:
            own, start = places[start : start + len(piece.times)], start + len(piece.times)
            table[own, 0], table[own, 1] = piece.times, piece.weights
            table[own, 3:] = layout_values(self.design, piece.block).T
        return table, np.append(0, np.cumsum(np.bincount(groups, minlength=count)))

    def _latest(self, group: int) -> Floats:
        table, edges = self._sorted
        return table[edges[group] : edges[group + 1]][-ROWS:]

    @cached_property
    def known(self) -> GroupStates:
        """The first two cohorts are of the groups that are too short, and of those whose times repeat."""
        cohorts = np.zeros(self.coef.shape[1], int)
        too_large = GroupStates(cohorts.copy(), [None], [_TOO_LARGE.reason])
        if self.rows.is_dropped:
            return too_large
        edges, alike = self._sorted[1], defaultdict(list)
        for group in np.flatnonzero(np.diff(edges) >= FEWEST_ROWS).tolist():
            rows = self._latest(group)
            if (rows[1:, 0] == rows[:-1, 0]).any() and not rows[:, 2].any():
                cohorts[group] = 1
            else:
                is_whole = edges[group + 1] - edges[group] <= ROWS  # a longer one may have had other levels
                alike[hashlib.sha256(rows[:, :-1].tobytes()).digest() if is_whole else group].append(group)
        members = [groups[k : k + _COHORT] for groups in alike.values() for k in range(0, len(groups), _COHORT)]
        if len(members) > limits.SERIES_COHORTS:
            return too_large
        for cohort, groups in enumerate(members, 2):
            cohorts[groups] = cohort
        unknown = [None] * len(members)
        return GroupStates(cohorts, [None, None, *unknown], [TOO_SHORT.reason, REPEATED.reason, *unknown])

    def of_cohort(self, cohort: int) -> State:
        known = self.known
        if not (known.states[cohort] or known.reasons[cohort]):
            if isinstance(state := self._filtered(known.members[cohort]), SeriesState):
                known.states[cohort] = state
            else:
                known.reasons[cohort] = state.reason
        return known.of_cohort(cohort)

    def _filtered(self, groups: Integers) -> State:
        first, edges = int(groups[0]), self._sorted[1]
        design, rows = self.design_of(first), self._latest(first)
        times, weights, units, columns = rows[:, 0], rows[:, 1], rows[:, 2].astype(int), rows[:, 3:]
        responses = np.column_stack([self._latest(group)[:, -1] for group in groups])
        if corrects_fit := not can_refit(design, edges[first + 1] - edges[first]):
            responses -= columns[:, self.design.columns] @ np.nan_to_num(self.coef[:, groups])
        history = History(times, columns.T[self.design.positions(design.layout)], weights, units)
        return states_of(design, history, responses, corrects_fit)


def group_series(
    design: Design, rows: SeriesRows, coef: Floats, design_of: Callable[[int], Design]
) -> GroupSeries | None:
    """None if the groups are no time series."""
    if not (rows.rows and has_regular_time(design)):
        return None
    return GroupSeries(PendingStates(design, rows, coef, design_of))
