"""Predictions by each row's own group, for every response."""

from collections import Counter
from functools import cached_property, partial
from operator import add, attrgetter
from typing import Any

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.design.arrays import ArrayReader
from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.held_out import HeldOut
from leastwise.many.degrees import degrees_of
from leastwise.many.group_fits import GroupFits
from leastwise.many.levels import has_known_levels
from leastwise.many.members import Members
from leastwise.many.sandwiches import CANCELLED
from leastwise.many.separate import as_rows, runs_of, some_rows
from leastwise.prediction.predictor import Gaps, Interval, Predictor
from leastwise.result import Fit
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.distributions import t_criticals
from leastwise.support.wording import quoted


class GroupPredictor(Predictor):
    """A call gives, for each response in turn, what a `Predictor` gives."""

    def __init__(self, members: Members, interval: Interval | None, back: bool = False) -> None:
        responses = members.responses
        # One fit of each response speaks for the rest: they have the same estimator and the same transform.
        self.examples = [Predictor(grouped.example.estimate, interval, back) for grouped in responses]
        super().__init__(self.examples[0].estimate, interval)
        self.members, self.responses, self.design = members, responses, responses[0].design
        suffixes = [f"_{grouped.design.response}" for grouped in responses] if len(responses) > 1 else [""]
        pairs = zip(self.examples, suffixes, strict=True)
        self.column_names = tuple(name + suffix for example, suffix in pairs for name in example.column_names)

    @property
    def lacking(self) -> str | None:
        """Each group has held-out errors of its own, and some may have too few."""
        if not (self.held_out and self.interval):
            return super().lacking
        fits = (fit for grouped in self.responses for fit in grouped.without_rows.separate.values())
        sections = (fit.estimate.section(HeldOut) for fit in fits if isinstance(fit, Fit))
        fewest = min(filter(None, sections), key=attrgetter("count"), default=self.held_out)
        reason = fewest.shortfall(self.interval.level)
        return reason and f"{reason} That is the smallest group; those with enough rows have intervals."

    def over(self, rows: Rows) -> Floats:
        is_arrays = isinstance(rows.reader, ArrayReader)  # which each fit reads where they lie
        return np.vstack([each.over(rows) for each in self.examples]) if is_arrays else super().over(rows)

    def __call__(self, block: Block) -> Floats:
        result = np.full((len(self.column_names), len(block.origin.places)), np.nan)
        if len(block):
            groups, pairs = self.members.groups_of(block), zip(self.responses, self.examples, strict=True)
            with np.errstate(all="ignore"):
                result[:, block.origin.kept] = np.vstack([self._of(*pair, block, groups) for pair in pairs])
        result[np.isinf(result)] = np.nan
        return result

    @cached_property
    def unused(self) -> Mask | None:
        return None if self.whiten else np.logical_and.reduce([grouped.unused_terms for grouped in self.responses])

    def _is_empty(self, values: Floats) -> Mask:
        return np.isnan(sum(each[0] for each in np.split(values, len(self.responses))))

    def _unseen(self, block: Block) -> Counter[str]:
        by, unknown = self.design.spec.by, np.flatnonzero(self.members.groups_of(block) < 0)
        levels = zip(*(block.groupings[name].levels(unknown) for name in by), strict=True)
        return Counter(f"the unseen {', '.join(by)} {quoted(', '.join(each))}" for each in levels)

    def notes(self, gaps: Gaps) -> list[str]:
        return gaps.sentences(self.design.spec.weights) if len(self.responses) > 1 else self.examples[0].notes(gaps)

    def outside(self, block: Block) -> dict[str, Mask]:
        """By input column, the rows that lie outside the range of their own group."""
        if not len(block):
            return {}
        groups, inputs = self.members.groups_of(block), block.origin.inputs
        return {
            name: (groups >= 0) & ((inputs[name] < low[groups]) | (inputs[name] > high[groups]))
            for name, (low, high) in self._ranges.items()
            if name in inputs
        }

    @cached_property
    def _ranges(self) -> dict[str, Floats]:
        names = (name for name, variable in self.design.variables.items() if variable.low is not None)
        return {name: self.responses[0].ranges(name) for name in names}

    def _of(self, grouped: GroupFits, example: Predictor, block: Block, groups: Integers) -> Floats:
        result, waiting = np.full((len(example.column_names), len(block)), np.nan), groups >= 0
        if (batched := grouped.locating) and not (batched.penalties and self.interval):
            coordinates, _, values = batched.locate(block, groups)
            waiting = np.isin(groups, list(grouped.separate))
            if batched.penalties:  # the kernel would predict for a level that the group lacks
                waiting |= (groups >= 0) & grouped.estimates.is_incomplete[groups]
            values = (values if block.origin.offset is None else values + block.origin.offset)[None]
            if self.interval:
                margins, is_unsure = self._margins(grouped, block, groups, coordinates)
                waiting |= is_unsure
                values = np.vstack([values, values - margins, values + margins])
            result[:] = np.vstack([values, example.back(values)]) if example.back else values
        rows = np.flatnonzero(waiting)
        for group, among in runs_of(groups[rows]):
            result[:, rows[among]] = np.nan
            if isinstance(fit := grouped.member(group), Fit):
                predict = Predictor(fit.estimate, self.interval, bool(example.back))
                result[:, rows[among]] = predict_rows(predict, block, rows[among])
        return result

    def _margins(self, grouped: GroupFits, block: Block, groups: Integers, coordinates: Floats) -> tuple[Floats, Mask]:
        """With the rows whose variance may be only rounding, which their own fits must judge."""
        assert self.interval
        level, df, noise = self.interval.level, grouped.estimates.df_resid, grouped.estimates.sigma[groups] ** 2
        variances = classical = noise * np.einsum("ri,ri->r", coordinates, coordinates)
        if sandwiches := grouped.sandwiches:
            variances = np.einsum("ri,rij,rj->r", coordinates, sandwiches.meat[groups], coordinates)
            df = sandwiches.conventional_degrees(df)
        critical, is_unsure = t_criticals(level, df[groups].astype(float)), variances < CANCELLED * classical
        if sandwiches and sandwiches.fourth_moments is not None:
            kind = grouped.design.spec.errors.kind
            effective = degrees_of(sandwiches.fourth_moments, groups, coordinates.T[:, :, None], kind, df)[:, 0]
            variances *= (t_criticals(level, effective) / critical) ** 2
        own = noise / self._weights(block) if self.interval.kind == "prediction" else 0
        return critical * np.sqrt(variances + own), is_unsure


def residuals_of(members: Members, data: Any, options: ReadOptions) -> Floats:
    """For every row read, a column for each response; NaN for a row that was not fitted."""
    each, is_missing = [], np.False_
    for grouped, rows in members.observed(data, options):
        pieces = rows.fold(partial(_residuals, members, grouped), add, True, empty_blocks=True) or [np.zeros((2, 0))]
        residuals, is_usable = np.hstack(pieces)
        each.append(residuals)
        is_missing = is_missing | (is_usable == 0)
    found = np.column_stack(each)
    found[is_missing] = np.nan  # a row that lacks one response was left out of all
    for grouped, count in zip(members.responses, np.count_nonzero(~np.isnan(found), axis=0), strict=True):
        if count != (fitted := grouped.estimates.n[grouped.has_fit].sum()):
            raise LeastwiseError(
                f"This is not the data that was fitted: it has {count:,} usable rows, and the fits had {fitted:,}. "
                "Give the same data; for new rows, subtract predict() from the response."
            )
    return found


def _residuals(members: Members, grouped: GroupFits, block: Block) -> list[Floats]:
    """For every row read, its residual; and below that, 1 if it is usable."""
    result = np.tile([[np.nan], [0]], len(block.origin.places))
    if not len(block):
        return [result]
    groups = members.groups_of(block)
    residuals, waiting = np.full(len(block), np.nan), groups >= 0
    if batched := grouped.locating:
        residuals, waiting = batched.locate(block, groups)[1], np.isin(groups, list(grouped.separate))
    rows = np.flatnonzero(waiting)
    for group, among in runs_of(groups[rows]):
        own = rows[among]
        residuals[own] = np.nan
        if isinstance(fit := grouped.member(group), Fit):
            own = own[fit.estimate.was_fitted(block.take(own))]
            if len(own):
                (some,) = as_rows([some_rows(block, own)], fit.estimate.design).blocks()
                fit.estimate.design.check_levels(some)
                residuals[own] = fit.estimate.residuals(some)
    result[:, block.origin.kept] = residuals, np.ones(len(block))
    return [result]


def predict_rows(predict: Predictor, block: Block, rows: Integers) -> Floats:
    """Of some rows of a block. NaN for one with a level that this fit never saw."""
    is_known = has_known_levels(predict.design, block.take(rows))
    result = np.full((len(predict.column_names), len(rows)), np.nan)
    if is_known.any():
        result[:, is_known] = predict(some_rows(block, rows[is_known]))
    return result
