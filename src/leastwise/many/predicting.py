"""Predictions by each row's own group, for every response."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.data.levels import level_of
from leastwise.data.options import ReadOptions
from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.many import kernel
from leastwise.many.estimates import for_each_distinct
from leastwise.many.family import Family
from leastwise.many.levels import categories
from leastwise.many.separate import runs_of, some_rows
from leastwise.prediction.points import Point
from leastwise.prediction.predictor import Interval, Predictor, column_names
from leastwise.result import Fit
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.distributions import t_critical
from leastwise.support.wording import printable

if TYPE_CHECKING:
    from leastwise.many.labels import Labels

At = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class GroupPredictor(Predictor):
    """A call gives, for each response in turn, what a `Predictor` gives."""

    def __init__(self, labels: "Labels | None", families: Sequence[Family], interval: Interval | None = None) -> None:
        self.labels, self.families, self.design, self.interval = labels, families, families[0].design, interval
        suffixes = [f"_{family.design.response}" for family in families] if families[1:] else [""]
        self.column_names = tuple(name + suffix for suffix in suffixes for name in column_names(interval))

    def over(self, rows: Rows) -> Floats:
        found = rows.fold(self._as_list, operator.add, True, empty_blocks=True)
        return np.hstack([np.empty((len(self.column_names), 0)), *(found or ())])

    def _as_list(self, block: Block) -> list[Floats]:
        return [self(block)]

    def __call__(self, block: Block) -> Floats:
        result = np.full((len(self.column_names), len(block.origin.places)), np.nan)
        if len(block):
            self.design.check_levels(block)
            groups = self._groups(block)
            if (groups < 0).any():
                _warn_of_unknown(block, int(groups.argmin()), self.design.spec.by)
            with np.errstate(all="ignore"):
                result[:, block.origin.kept] = np.vstack([self._of(family, block, groups) for family in self.families])
        result[np.isinf(result)] = np.nan
        return result

    def outside(self, block: Block) -> dict[str, Mask]:
        """By input column, the rows that lie outside the range of their own group."""
        if not len(block):
            return {}
        groups, inputs = self._groups(block), block.origin.inputs
        return {
            name: (groups >= 0) & ((inputs[name] < low[groups]) | (inputs[name] > high[groups]))
            for name, (low, high) in self._ranges.items()
        }

    @cached_property
    def _ranges(self) -> dict[str, Floats]:
        names = (name for name, variable in self.design.variables.items() if variable.low is not None)
        return {name: self.families[0].ranges(name) for name in names}

    def _groups(self, block: Block) -> Integers:
        return self.labels.groups_of(block.groupings) if self.labels else np.zeros(len(block), int)

    def _of(self, family: Family, block: Block, groups: Integers) -> Floats:
        result, waiting = np.full((3 if self.interval else 1, len(block)), np.nan), groups >= 0
        if family.batched and kernel.is_available():
            coordinates, _, predictions = family.batched.locate(block, groups)
            result[:] = predictions if block.origin.offset is None else predictions + block.origin.offset
            if self.interval:
                result[1:] += np.outer([-1, 1], _margins(family, groups, coordinates, self.interval))
            waiting = np.isin(groups, list(family.separate))
        rows = np.flatnonzero(waiting)
        for group, its_rows in runs_of(groups[rows]):
            fit = family.member(group)
            result[:, rows[its_rows]] = (
                np.nan if isinstance(fit, str) else predict_rows(fit, block, rows[its_rows], self.interval)
            )
        return result


def predict_rows(fit: Fit, block: Block, rows: Integers, interval: Interval | None) -> Floats:
    """Of some rows of a block. NaN for one with a level that this fit never saw."""
    known, is_known = categories(fit.estimate.design), np.ones(len(rows), bool)
    for name, labels in block.origin.labels.items():
        is_known &= np.isin(labels.levels, known[name])[labels.codes[rows]]
    result = np.full((3 if interval else 1, len(rows)), np.nan)
    if is_known.any():
        result[:, is_known] = Predictor(fit.estimate, interval)(some_rows(block, rows[is_known]))
    return result


def points_of(at: At, options: ReadOptions, family: Family, fit: Fit) -> list[Point]:
    """But for those at a level that other groups have and this one lacks."""
    own = categories(fit.estimate.design)
    lacked = {
        (name, level) for name, levels in categories(family.design).items() for level in set(levels) - {*own[name]}
    }
    return [
        fit.at(values, **options)
        for values in ([at] if isinstance(at, Mapping) else at)
        if lacked.isdisjoint((name, level_of(value)) for name, value in values.items())
    ]


def _margins(family: Family, groups: Integers, coordinates: Floats, interval: Interval) -> Floats:
    noise = family.estimates.sigma[groups] ** 2
    if family.meat is None:
        variances = noise * np.einsum("ri,ri->r", coordinates, coordinates)
    else:
        variances = np.einsum("ri,rij,rj->r", coordinates, family.meat[groups], coordinates)
    critical = for_each_distinct(partial(t_critical, interval.level), family.estimates.df_tests[0, groups])
    return critical * np.sqrt(variances + (noise / interval.weight if interval.kind == "prediction" else 0))


def _warn_of_unknown(block: Block, row: int, by: tuple[str, ...]) -> None:
    group = ", ".join(f"{name} = {block.groupings[name].levels(np.array([row]))[0]}" for name in by)
    warnings.warn(
        f"Rows in groups that the fit never saw get no prediction, such as {printable(group)} on "
        f"{block.places.name(row)}.",
        stacklevel=2,
    )
