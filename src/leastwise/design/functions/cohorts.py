"""The cells of sunab(start, time). A cohort is the rows that share a start, and a cell is one period of a cohort."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leastwise.data.columns import Labels
from leastwise.design.formula.expressions import REFERENCE_LEVEL, Call, Chain, Expression, Number, operands
from leastwise.support.arrays import Array, Floats, Integers, Mask

if TYPE_CHECKING:
    from leastwise.design.functions.evaluation import Evaluator

REFERENCE_PERIOD = -1
_DECIMALS = 9  # of a period, so that 2.1 − 1.1 is 1


class Cell(NamedTuple):
    period: float  # since the start
    start: float

    @classmethod
    def of(cls, level: str) -> "Cell":
        return cls(*map(float, level.split(":")))

    @property
    def time(self) -> float:
        return round(self.start + self.period, _DECIMALS)

    @property
    def level(self) -> str:
        return f"{self.period:z.15g}:{self.start:z.15g}"


class Cohorts(NamedTuple):
    """Each start, in order, with the first and the last time of its rows."""

    starts: Floats
    firsts: Floats
    lasts: Floats

    @classmethod
    def of(cls, call: Call, rows: "Evaluator") -> "Cohorts":
        times, starts, is_known, _ = _pairs(call, rows)
        return cls(starts[is_known], times[is_known], times[is_known])._reduced()

    @classmethod
    def from_settings(cls, settings: tuple[float, ...]) -> "Cohorts":
        return cls(*np.reshape(settings, (3, -1)))

    @property
    def settings(self) -> tuple[float, ...]:
        return tuple(np.concatenate(self).tolist())

    def merge(self, other: "Cohorts") -> "Cohorts":
        return Cohorts(*map(np.append, self, other))._reduced()

    def _reduced(self) -> "Cohorts":
        starts = np.unique(self.starts)
        codes, firsts, lasts = np.searchsorted(starts, self.starts), *np.outer([np.inf, -np.inf], np.ones(len(starts)))
        np.minimum.at(firsts, codes, self.firsts)
        np.maximum.at(lasts, codes, self.lasts)
        return Cohorts(starts, firsts, lasts)

    def are_controls(self, starts: Floats) -> Mask:
        """A start is outside the data's times, or its cohort is seen only before it."""
        is_outside = (starts < self.firsts.min(initial=np.inf)) | (starts > self.lasts.max(initial=-np.inf))
        return is_outside | np.isin(starts, self.starts[self.lasts < self.starts])

    @property
    def controls(self) -> Floats:
        return self.starts[self.are_controls(self.starts)]

    @property
    def always_treated(self) -> Floats:
        return self.starts[~self.are_controls(self.starts) & (self.firsts >= self.starts)]

    @property
    def adopters(self) -> Floats:
        return self.starts[~self.are_controls(self.starts) & (self.firsts < self.starts)]

    def labels(self, call: Call, rows: "Evaluator") -> Labels:
        """Controls share the level of the reference period. The always treated have none, so they are left out."""
        times, starts, is_known, of_rows = _pairs(call, rows)
        with np.errstate(all="ignore"):
            periods = np.round(times - starts, _DECIMALS)
        is_known &= ~np.isin(starts, self.always_treated)
        has_cell = is_known & ~self.are_controls(starts) & (periods != REFERENCE_PERIOD)
        periods, starts = periods[has_cell], starts[has_cell]
        each_period, each_start = np.unique(periods), np.unique(starts)
        pairs = np.searchsorted(each_period, periods) * len(each_start) + np.searchsorted(each_start, starts)
        found, codes = np.unique(pairs), np.where(is_known, 0, -1)
        codes[has_cell] = np.searchsorted(found, pairs) + 1
        cells = map(Cell, each_period[found // len(each_start)], each_start[found % len(each_start)])
        return Labels(codes[of_rows], (REFERENCE_LEVEL, *(cell.level for cell in cells)))

    def condition(self, call: Call, level: str) -> Expression:
        """That a row has this level, for a language that has no labels."""
        time, start = operands(call.argument)
        if level != REFERENCE_LEVEL:
            cell = Cell.of(level)
            return Chain(_compared(start, "==", cell.start), (("and", _compared(time, "==", cell.time)),))
        controls = [_compared(start, "<", self.firsts.min()), _compared(start, ">", self.lasts.max())]
        controls += [_compared(start, "==", each) for each in self.controls]
        return Chain(_compared(call.argument, "==", REFERENCE_PERIOD), tuple(("or", each) for each in controls))


def _compared(expression: Expression, sign: str, value: float) -> Expression:
    return Chain(expression, ((sign, Number(repr(float(value)))),))


def cell_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """By period and then by start, without the reference."""
    return tuple(sorted(set(levels) - {REFERENCE_LEVEL}, key=Cell.of))


def _pairs(call: Call, rows: "Evaluator") -> tuple[Floats, Floats, Mask, Integers]:
    """The times and starts that occur together, whether both are known, and each row's number among them."""
    (times, of_times), (starts, of_starts) = (_numbered(rows.value(each).parts[0]) for each in operands(call.argument))
    pairs, codes = _numbered(of_times * len(starts) + of_starts)
    times, starts = times[pairs // len(starts)], starts[pairs % len(starts)]
    return times, starts, np.isfinite(times) & np.isfinite(starts), codes


def _numbered(values: Array) -> tuple[Array, Integers]:
    """The distinct values, and each one's number among them. Small whole numbers need no sorting."""
    if len(values) and -len(values) < (least := values.min()) and values.max() < len(values):
        whole = values.astype(np.intp)
        if (whole == values).all():
            whole -= int(least)
            is_seen = np.bincount(whole) > 0
            return np.flatnonzero(is_seen) + least, (np.cumsum(is_seen) - 1).take(whole)
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values)
