"""Makes a block from a batch: chooses its rows, accounts for the others, and works out the columns."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from leastwise.data.columns import Kind, Labels, Numbers
from leastwise.data.levels import level_of, literal_level
from leastwise.data.totals import extremes
from leastwise.data.typed import TypedBatch
from leastwise.design import width
from leastwise.design.block import ONE, Block, Columns, Origin, response_key
from leastwise.design.census import Census
from leastwise.design.filled import filled, pooled, with_mean_effects
from leastwise.design.formula.expressions import LEARNED, SPLINES, Name, calls_in, names_in
from leastwise.design.functions.conditions import levels_named
from leastwise.design.functions.derived_levels import derived_labels, with_missing_level
from leastwise.design.functions.evaluation import Evaluator
from leastwise.design.functions.gaps import uncovered
from leastwise.design.functions.unfilled import FilledEvaluator
from leastwise.design.groupings import with_derived_groupings
from leastwise.design.interactions import term_columns
from leastwise.design.profile import profiles
from leastwise.design.roles import Roles
from leastwise.design.screening import refuse_infinite, usable_rows
from leastwise.design.suspect_levels import suspect_codes
from leastwise.design.time.recent import Recent
from leastwise.design.width import Capacity
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted

Ranges = dict[str, tuple[float, float]]


@frozen
class Assembler:
    roles: Roles
    kinds: dict[str, Kind]
    learned: Mapping[str, tuple[float, ...]]
    capacity: Capacity
    doubles: int
    survey: bool
    known_levels: Mapping[str, tuple[str, ...]] | None  # if given, rows that the model cannot take are left out
    until: tuple[str, float] | None = None  # a column, and its last value that passes the filter

    def chosen(self, batch: TypedBatch) -> Evaluator:
        """The rows that pass the filter and have some weight, whatever they lack."""
        as_read = self._evaluator(batch)
        truth, weights = self._truth(as_read), self._weights(as_read)
        _, every_row = self._with_gaps_filled(batch, as_read)
        left_out = batch.not_data | (False if truth is None else truth != 1) | (weights == 0)
        return every_row.take(np.flatnonzero(~left_out)) if left_out.any() else every_row

    def usable_once_filled(
        self, batch: TypedBatch, to_fill: Collection[str]
    ) -> tuple[Integers | slice, Census, Floats | None]:
        """The rows that the fit will use if these columns are filled, with their census and their weights."""
        rows = self._evaluator(batch)
        with_a_level = {factor.column for factor in self.roles.formula.factors if factor.keeps_missing}
        missing = {
            name: batch.labels[name].codes < 0 if name in batch.labels else np.isnan(batch.numbers[name].parts[0])
            for name in self.roles.needed
            if name not in to_fill and name not in with_a_level
        }
        known = [each for each in self.roles.needed_values if not any(calls_in(each, LEARNED))]  # knots come later
        missing |= uncovered(rows, known, self.roles.coverable & missing.keys())
        missing |= {name: ungrouped for name, (_, ungrouped) in batch.groupings.items()}
        filtered, unknown = self._filter(batch, rows)
        weights = self._weights(rows)
        kept, census = usable_rows(missing | unknown, weights, batch.not_data | filtered, batch.places)
        census = replace(
            census, kinds=self.kinds, from_text=batch.is_text, filtered=int(filtered.sum()), named=self._named(batch)
        )
        return kept, census, None if weights is None else weights[kept]

    def block(self, read: TypedBatch) -> Block:
        spec, as_read = self.roles.spec, self._evaluator(read)
        batch, every_row = self._with_gaps_filled(with_derived_groupings(spec, read, as_read), as_read)
        # A column's extremes are needed anyway, and show at no further cost whether it is all finite.
        needed = (name for name in self.roles.needed if name in batch.numbers)
        ranges = {name: batch.ranges.get(name) or extremes(batch.numbers[name].parts[0]) for name in needed}
        suspects = [name for name, (low, high) in ranges.items() if not -math.inf < low <= high < math.inf]
        labels = self._labels(every_row)
        filtered, unknown = self._filter(batch, as_read)
        missing, weights = self._missing(batch, every_row, suspects, labels) | unknown, self._weights(as_read)
        unpredictable, reasons = self._unpredictable(every_row, labels, [batch.not_data, filtered, *missing.values()])
        ignored = batch.not_data | filtered | unpredictable
        kept, census = usable_rows(missing, weights if self.roles.with_response else None, ignored, batch.places)
        census = replace(
            census,
            kinds=self.kinds,
            notes=batch.notes,
            from_text=batch.is_text,
            not_data=batch.left_out,
            filtered=int(np.count_nonzero(filtered)),
            named=self._named(batch),
            unpredictable=reasons,
            recent=self._recent(read, kept) if self.survey else {},
            storage=read.storage if self.survey else {},
        )
        unused = ~reduce(np.logical_or, (missing.get(name or "", False) for name in (*spec.by, spec.time)), ignored)
        unused[kept] = False
        origin = Origin(
            census=census,
            places=batch.places,
            kept=kept,
            whole=batch.whole,
            dialect=batch.dialect,
            ledger=batch.ledger,
            groupings={name: grouping for name, (grouping, _) in batch.groupings.items()},
            times=batch.numbers[spec.time] if spec.time else None,
            weights=weights,
            unused=np.flatnonzero(unused),
        )
        if not census.rows:
            return Block.empty(origin)
        rows = replace(every_row.take(kept), strict=self.known_levels is None)  # new rows are never refused
        for name in suspects:
            refuse_infinite(name, rows.columns[name].parts[0], rows.places)
        if weights is not None and spec.weighting and self.roles.with_response and not np.isfinite(weights[kept]).all():
            rows.value(spec.weighting)  # which says why
        if census.rows < len(batch.places):
            ranges = {name: extremes(rows.columns[name].parts[0]) for name in ranges}
        return self._with_columns(origin, rows, ranges, labels, batch.zones)

    def _with_columns(
        self,
        origin: Origin,
        rows: Evaluator,
        ranges: Ranges,
        every_label: Mapping[str, Labels],
        zones: Mapping[str, str],
    ) -> Block:
        formula, kept = self.roles.formula, origin.kept
        present = {name: np.flatnonzero(~rows.gaps(Name(name))) for name in self.roles.coverable}
        labels = {
            name: column.take(kept).take(present.get(name, slice(None))).used() for name, column in every_label.items()
        }
        inputs = {name: rows.columns[name] for name in ranges}
        # Ranges and means are of the values that are there.
        numbers = {name: column.take(present[name]) if name in present else column for name, column in inputs.items()}
        numbers = {name: column for name, column in numbers.items() if len(column.parts[0])}
        clocks = {name: clock[present.get(name, slice(None))] for name, clock in rows.clocks.items()}
        ranges = {name: extremes(numbers[name].parts[0]) if name in present else ranges[name] for name in numbers}
        census = replace(
            origin.census,
            ranges=ranges,
            profiles=profiles(self.roles.spec, numbers, clocks, self.kinds, zones) if self.survey else {},
            codes=suspect_codes(numbers, ranges) if self.survey else {},
            levels={name: frozenset(column.levels) for name, column in labels.items()},
            declared={name: column.declared for name, column in every_label.items() if column.declared is not None},
        )
        if self.survey:
            width.check_width(formula, census, self.capacity)
        dense, sparse = term_columns(formula, census, rows, labels, self.capacity)
        if sparse and (filling := self.roles.spec.filling):
            sparse = with_mean_effects(sparse, formula, census, filling)
        offset = (
            reduce(rows.sum, (rows.value(each.expression) for each in formula.offsets)) if formula.offsets else None
        )
        for response in self.roles.responses:
            value = rows.value(response.expression)
            dense[response_key(response.label)] = value if offset is None else rows.difference(value, offset)
        columns = [Numbers((np.ones(census.rows),), 0.0), *dense.values()]
        categories = {factor.column for factor in formula.factors}
        return Block(
            columns=Columns(
                keys=(ONE, *dense),
                values=np.array([column.parts[0] for column in columns]),
                rounding=np.array([column.rounding for column in columns]),
                tails={row: column.parts[1:] for row, column in enumerate(columns) if len(column.parts) > 1},
                doubles=self.doubles,
                sparse=sparse,
            ),
            origin=replace(
                origin,
                census=census,
                inputs={name: column.parts[0] for name, column in inputs.items()},
                labels={name: column for name, column in labels.items() if name in categories},
                offset=None if offset is None else offset.parts[0],
                evaluator=rows,
            ),
            weights=None if origin.weights is None else origin.weights[kept],
            groupings={name: grouping.take(kept) for name, grouping in origin.groupings.items()},
        )

    def _recent(self, batch: TypedBatch, kept: Integers | slice) -> dict[str, Recent]:
        spec, reaches = self.roles.spec, dict[str, int]()
        for lag in self.roles.lags.values():
            if lag.steps > reaches.get(lag.column, 0) and lag.column in batch.numbers:
                reaches[lag.column] = lag.steps
        if not reaches or spec.units:
            return {}
        times = batch.numbers[spec.time].parts[0] if spec.time else np.zeros(len(batch.places))
        is_fitted, rows = np.zeros(len(times), bool), np.isfinite(times) & ~batch.not_data
        is_fitted[kept] = True
        return {
            name: Recent(reach, times[rows], is_fitted[rows], batch.numbers[name].parts[0][rows]).thinned()
            for name, reach in reaches.items()
        }

    def _evaluator(self, batch: TypedBatch) -> Evaluator:
        return Evaluator(
            columns=batch.numbers,
            labels=batch.labels,
            clocks=batch.clocks,
            places=batch.places,
            kinds=self.kinds,
            learned=self.learned,
            value_labels=self.roles.spec.value_labels,
            doubles=self.doubles,
            strict=False,
        )

    def _with_gaps_filled(self, batch: TypedBatch, as_read: Evaluator) -> tuple[TypedBatch, Evaluator]:
        if not (filling := self.roles.spec.filling):
            return batch, as_read
        batch = filled(batch, filling, self.kinds)
        return batch, FilledEvaluator(**vars(self._evaluator(batch)), unfilled=as_read)

    def _filter(self, batch: TypedBatch, rows: Evaluator) -> tuple[Mask, dict[str, Mask]]:
        """The rows that fail it, and those that a gap leaves undecided."""
        if (truth := self._truth(rows)) is None:
            return np.zeros(len(batch.places), bool), {}
        return (truth == 0) & ~batch.not_data, {"the filter": np.isnan(truth)}

    def _truth(self, rows: Evaluator) -> Floats | None:
        condition = self.roles.spec.condition
        truth = None if condition is None else np.abs(np.sign(rows.value(condition).parts[0]))
        if self.until:
            name, last = self.until
            return np.where(rows.columns[name].parts[0] > last, 0.0, 1.0 if truth is None else truth)
        return truth

    def _weights(self, rows: Evaluator) -> Floats | None:
        weighting = self.roles.spec.weighting
        return None if weighting is None else rows.value(weighting).parts[0]

    def _labels(self, rows: Evaluator) -> dict[str, Labels]:
        """Of the model's categories, and of text that it compares."""
        factors = self.roles.formula.factors
        as_they_are = {factor.column for factor in factors if factor.is_stored}
        labels = {
            name: rows.labels[name]
            for name in self.roles.formula.predictors
            if name in rows.labels and (name in as_they_are or name not in rows.columns)
        }
        for factor in (factor for factor in factors if factor.categorical):
            name = factor.column or ""
            column = labels[name] if factor.is_stored else derived_labels(factor.expression, rows)
            labels[name] = with_missing_level(column) if factor.keeps_missing else column
        if filling := self.roles.spec.filling:
            labels |= {name: pooled(name, labels[name], filling) for name in filling.levels if name in labels}
        return labels

    def _missing(
        self, batch: TypedBatch, rows: Evaluator, suspects: list[str], labels: Mapping[str, Labels]
    ) -> dict[str, Mask]:
        with_a_level = {factor.column for factor in self.roles.formula.factors if factor.keeps_missing}
        missing = {name: np.isnan(batch.numbers[name].parts[0]) for name in suspects if name not in with_a_level}
        read = {name: batch.labels[name] for name in self.roles.needed if name in batch.labels} | dict(labels)
        missing |= {name: read[name].codes < 0 for name in self.roles.needed if name in read and name not in missing}
        missing |= uncovered(rows, self.roles.needed_values, self.roles.coverable & missing.keys())
        for factor in self.roles.formula.factors:  # a row may fall in no interval of cut()
            if factor.categorical and (name := factor.column or "") not in self.roles.needed:
                inputs = (missing.get(each, False) for each in names_in(factor.expression))
                missing[name] = (labels[name].codes < 0) & ~reduce(np.logical_or, inputs, np.zeros(1, bool))
        for name, (_, ungrouped) in batch.groupings.items():  # a gap counts once, under the column that has it
            parts = self.roles.spec.derivations.get(name, ())
            inputs = (missing.get(each, False) for part in parts for each in names_in(part.expression))
            missing.setdefault(name, ungrouped & ~reduce(np.logical_or, inputs, np.zeros(1, bool)))
        return missing

    def _named(self, batch: TypedBatch) -> dict[tuple[str, str], bool]:
        condition = self.roles.spec.condition
        pairs = [pair for pair in (levels_named(condition) if condition else ()) if pair[0] in batch.labels]
        levels = {name: set(batch.labels[name].levels) for name, _ in pairs}
        return {(name, text): bool({literal_level(text), level_of(text)} & levels[name]) for name, text in pairs}

    def _unpredictable(
        self, rows: Evaluator, labels: Mapping[str, Labels], left_out: list[Mask]
    ) -> tuple[Mask, dict[str, int]]:
        """New rows with a level that the fit never saw or a term with no finite value, and their counts by reason."""
        found, reasons = np.zeros(len(rows.places), bool), dict[str, int]()
        if self.known_levels is None:
            return found, reasons
        others, formula = reduce(np.logical_or, left_out), self.roles.formula
        for factor in (*formula.factors_and_offsets, *self.roles.responses):
            if (name := factor.column or "") in labels:
                known, column = self.roles.spec.levels_taken(self.known_levels.get(name, ())), labels[name]
                is_new = np.array([*(level not in known for level in column.levels), False])
                failed = is_new[column.codes] & ~others & ~found if is_new.any() else np.False_
                counts = np.bincount(column.codes[failed].ravel()).tolist()
                reasons |= {f"the unseen {name} {quoted(column.levels[k])}": n for k, n in enumerate(counts) if n}
            else:
                inside = next((call.argument for call in calls_in(factor.expression, SPLINES)), factor.expression)
                value = rows.value(inside).parts[0]
                with np.errstate(over="ignore"):
                    failed = ~np.isfinite(value**factor.degree if factor.degree else value) & ~others & ~found
                reasons |= {f"no finite {factor.label}": int(failed.sum())} if failed.any() else {}
            found |= failed
        return found, reasons
