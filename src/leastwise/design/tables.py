"""Reads tables through a formula."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import IO, Any

from leastwise.arithmetic.expansion import FAST_DOUBLES, PRECISE_DOUBLES
from leastwise.data.batch import BATCH_CELLS, Batch, Part
from leastwise.data.columns import Kind
from leastwise.data.levels import in_order
from leastwise.data.options import ReadOptions
from leastwise.data.parts import Parts
from leastwise.data.places import Places
from leastwise.data.schema import Schema, Wanted, settle
from leastwise.data.source import Source, source
from leastwise.data.stored import StoredPart, union
from leastwise.data.text.remarks import Remarks
from leastwise.data.typed import Converter, TypedBatch
from leastwise.design import width
from leastwise.design.assembly import Assembler
from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.coding import coded_designs
from leastwise.design.design import Design, Variable
from leastwise.design.filling import OTHER_LEVEL
from leastwise.design.formula.expressions import Name, names_in
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.design.functions.evaluation import Evaluator
from leastwise.design.functions.learning import Learned, learn, to_learn
from leastwise.design.roles import Roles
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.design.suspect_levels import identifiers, misspelt_levels, numbers_among_words
from leastwise.design.time.lags import Lags
from leastwise.design.width import FOR_MOMENTS, Capacity
from leastwise.support.frozen import frozen

_MOST_ENLARGED = 32
_BLOCK_CELLS = 1 << 23


@frozen
class TableReader:
    spec: Spec
    options: ReadOptions
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # as an earlier fit found them
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # likewise
    local_days: frozenset[str] = frozenset()  # likewise
    capacity: Capacity = FOR_MOMENTS
    with_response: bool = True
    lags_given: bool = False
    whole_rows: bool = False
    lenient: bool = False  # leaves out, and counts, new rows that the model cannot take
    until: tuple[str, float] | None = None  # a time, and its last value to fit
    # What `rows` finds out
    schema: Schema = field(default_factory=dict)
    totals: tuple[Places, ...] = ()
    lags: Lags | None = None
    is_one_part: bool = False  # so that its end is the end of the data

    def rows(self, data: Source, schema: Schema | None = None) -> Rows:
        """Settles all that a batch cannot know by itself: the schema, the order in time, filling, and knots."""
        lags = Lags(self.spec, self.roles.lags) if self.roles.lags and not self.lags_given else None
        calls = [] if self.spec.learned else to_learn(self.roles.expressions)
        seeks_totals = schema is None and self.options.get("summary_rows") == "skip"
        learns_filling = (self.spec.fill or self.spec.pool) and not self.spec.filling
        data = source(data, reread=bool(lags or calls or seeks_totals or learns_filling))
        reader = replace(self, schema=settle(data, self.wanted, schema), is_one_part=len(data.parts.items) == 1)
        if seeks_totals:
            reader = replace(reader, totals=reader.converter.knowing_totals(data.parts).totals)
        if lags:
            lags = lags.surveyed(data.parts, reader._batches, reader._kinds.get(self.spec.time or ""))
            reader = replace(reader, lags=lags, spec=lags.spec)
        if learns_filling:
            from leastwise.design.fill_learning import with_filling

            assembler = reader._assembler(FAST_DOUBLES, {}, survey=False)
            reader = replace(reader, spec=with_filling(assembler, data.parts, reader._batches))
        if calls:
            reader = replace(reader, spec=replace(reader.spec, learned=learn(calls, data.parts, reader._chosen, {})))
        return Rows(data.parts, reader, data.repeatable, data.paths)

    @cached_property
    def roles(self) -> Roles:
        return Roles(self.spec, self.with_response, self.lags_given)

    @cached_property
    def wanted(self) -> Wanted:
        return replace(self.roles.wanted, kinds=self.kinds, levels=self.levels, local_days=self.local_days)

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        interpreted = self.schema.keys() - self.wanted.uninterpreted
        kinds = {name: kind for name in self.wanted.names if name in interpreted and (kind := self.schema[name].kind)}
        return kinds | dict.fromkeys(self.roles.lags, "number")

    @cached_property
    def _enlarge(self) -> int:
        """Larger batches for a design so wide that merging their moments costs more than reading them."""
        levels = {name: column.levels_seen for name, column in self.schema.items()}
        census = Census(kinds=self._kinds)
        widths = (
            math.prod([levels.get(f.column or "", 1) if width.is_category(f, census) else f.width for f in term])
            for term in self.roles.formula.terms
        )
        return min(4 * sum(widths) ** 2 // BATCH_CELLS + 1, _MOST_ENLARGED) if self.capacity.is_quadratic else 1

    def check(self, census: Census) -> None:
        width.check_width(self.roles.formula, census, self.capacity)

    def designs(self, census: Census) -> list[Design]:
        formula = self.roles.formula
        for check in (numbers_among_words, identifiers, misspelt_levels):
            if refusal := check(formula, census):
                raise refusal

        def variable(name: str) -> Variable:
            seen = census.levels.get(name, frozenset())
            last = seen & ({MISSING_LEVEL, OTHER_LEVEL} if self.spec.pool else {MISSING_LEVEL})
            levels = [*in_order(seen - last, census.declared.get(name, ())), *sorted(last)]
            kind, profile = census.kinds.get(name, "category"), census.profiles.get(name)
            settled = profile.settled(kind, bool(self.spec.by)) if profile else {}
            return Variable(kind, *census.range_of(name), tuple(levels), storage=census.storage.get(name), **settled)

        variables = {name: variable(name) for name in self.spec.formula.predictors}
        categories = [factor.column for factor in formula.factors if factor.categorical and factor.column]
        read = (*formula.predictors, *categories, *formula.slope_columns, *self.spec.grouping_inputs)
        others = {name: variable(name) for name in read if name not in variables}
        others |= {
            # A response's range is kept only to show how its dates were read.
            name: variable(name) if census.kinds[name] in ("date", "datetime") else Variable(census.kinds[name])
            for name in self.roles.response_columns
            if name not in others
        }
        if self.spec.time and self.spec.time not in variables:
            others[self.spec.time] = variable(self.spec.time)
        for name, recent in census.recent.items():
            role = variables if name in variables else others
            role[name] = role.get(name, Variable(census.kinds[name]))._replace(recent=recent.settled(self.spec.step))
        return coded_designs(self.spec, variables, others, self.capacity)

    def blocks(self, part: Part, precise: bool, survey: bool) -> Iterator[Block]:
        self.check(Census())
        assemble = self._assembler(PRECISE_DOUBLES if precise else FAST_DOUBLES, self.spec.learned, survey)
        # A spline or an interaction can make far more columns than were read.
        dense = sum(math.prod(factor.width for factor in term) for term in self.roles.formula.terms)
        size = max(_BLOCK_CELLS // (dense or 1), 4 * dense)
        batches, following, is_first = (each for batch in self._batches(part) for each in batch.split(size)), None, True
        while batch := following or next(batches, None):
            block, following = assemble.block(batch), None
            refusal = survey and self.is_one_part and is_first and identifiers(self.roles.formula, block.origin.census)
            if refusal and (following := next(batches, None)) is None:
                raise refusal
            is_first = False
            yield block

    @cached_property
    def plain_columns(self) -> list[str]:
        """The column of each term, each response and any weights, if a row needs nothing but those numbers."""
        spec, formula = self.spec, self.roles.formula
        factors = [*(factor for term in formula.terms for factor in term), *self.roles.responses]
        weights = [spec.weighting] if spec.weighting else []
        is_plain = (
            all(len(term) == 1 for term in formula.terms)
            and all(factor.is_stored and not factor.categorical for factor in factors)
            and all(isinstance(each, Name) for each in weights)
            and not (spec.condition or spec.groupings or spec.filling or formula.offsets or self.roles.lags)
            and not (self.until or self.lenient or self.whole_rows or self.options.get("summary_rows") == "skip")
            and not spec.time
        )
        names = [name for each in (*(factor.expression for factor in factors), *weights) for name in names_in(each)]
        are_numbers = all(self._kinds.get(name) == "number" for name in names)
        return names if is_plain and are_numbers and self.with_response and {*names} == {*self.wanted.names} else []

    def can_sweep(self, part: Part | StoredPart) -> bool:
        return isinstance(part, Part) and part.is_long(len(self.wanted.names)) and bool(self.plain_columns)

    def block_of(self, batch: Batch) -> Block:
        """Of some scattered rows, among which no total is sought."""
        typed = self.converter.converted(batch, Remarks(set()), None)
        return self._assembler(FAST_DOUBLES, self.spec.learned, survey=True).block(typed)

    @property
    def converter(self) -> Converter:
        return Converter(self.wanted, self.schema, self.options, self.spec.condition is not None, self.totals)

    def _batches(self, part: Part | StoredPart) -> Iterator[TypedBatch]:
        if isinstance(part, StoredPart):
            batches = part.batches(self.wanted, self.schema)
        else:
            batches = self.converter.batches(part, self.whole_rows, self._enlarge)
        return self.lags.added(batches) if self.lags else batches

    def _chosen(self, learned: Learned, part: Part) -> Iterator[Evaluator]:
        return map(self._assembler(FAST_DOUBLES, learned, survey=False).chosen, self._batches(part))

    def _assembler(self, doubles: int, learned: Learned, survey: bool) -> Assembler:
        known = self.levels if self.lenient else None
        return Assembler(self.roles, self._kinds, learned, self.capacity, doubles, survey, known, self.until)


def read_once(readers: list[TableReader], data: Source, file: IO[bytes]) -> list[Rows]:
    """The rows for each reader, from one reading that is kept in `file`."""
    seeks_totals = data.options.get("summary_rows") == "skip"
    data = source(data, reread=seeks_totals)
    schema = settle(data, wanted := union([reader.wanted for reader in readers]))
    convert = Converter(wanted, schema, data.options, any(reader.spec.condition for reader in readers))
    if seeks_totals:
        convert = convert.knowing_totals(data.parts)
    parts = Parts[Any]([StoredPart.of(convert.batches(part), file) for part in data.parts])
    return [reader.rows(replace(data, parts=parts, repeatable=True), schema) for reader in readers]
