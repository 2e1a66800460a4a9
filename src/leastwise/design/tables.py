"""Reads tables through a formula."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from leastwise.arithmetic.expansion import FAST_DOUBLES, PRECISE_DOUBLES
from leastwise.data.batch import BATCH_CELLS, Part
from leastwise.data.columns import Kind, Numbers
from leastwise.data.header import locate
from leastwise.data.levels import in_order
from leastwise.data.options import ReadOptions
from leastwise.data.schema import Schema, Wanted, settle
from leastwise.data.source import Source
from leastwise.data.typed import Converter, TypedBatch
from leastwise.design import width
from leastwise.design.block import ONE, Block, Columns, Origin, response_key
from leastwise.design.census import Census
from leastwise.design.coding import coded_designs
from leastwise.design.design import Design, Variable
from leastwise.design.evaluation import Evaluator
from leastwise.design.formula.syntax import Syntax, names_in
from leastwise.design.formula.terms import Formula, expand
from leastwise.design.interactions import term_columns
from leastwise.design.screening import refuse_infinite, usable_rows
from leastwise.design.spec import Spec
from leastwise.design.suspect_levels import identifiers, misspelt_levels, numbers_among_words, suspect_codes
from leastwise.design.width import FOR_MOMENTS, Capacity

_MOST_ENLARGED = 32


def formula_for(syntax: Syntax, data: Source, reserved: Sequence[str | None]) -> Formula:
    """`reserved` names the columns that serve another purpose, and that '.' therefore leaves out."""
    if not syntax.has_dot:
        return expand(syntax)
    return expand(syntax, data.parts.ask_first(partial(_dot_columns, syntax, [name for name in reserved if name])))


def _dot_columns(syntax: Syntax, reserved: list[str], part: Part) -> list[str]:
    names = list(dict.fromkeys([*syntax.names, *reserved]))
    header, index = part.header(names)
    as_typed = dict(zip(locate(names, header, ""), names, strict=True))
    taken = {*(name for response in syntax.responses for name in names_in(response.expression)), *reserved}
    taken |= {name for effect in syntax.absorbed for name in effect}
    taken |= set(index) - set(names)
    if syntax.instrumented is not None:
        taken |= set(syntax.names)
    columns = [as_typed.get(position, cell.strip()) for position, cell in enumerate(header)]
    return [name for name in dict.fromkeys(columns) if name and name not in taken]


@dataclass(frozen=True)
class TableReader:
    spec: Spec
    options: ReadOptions
    schema: Schema = field(default_factory=dict)  # see `settled`
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # as an earlier fit found them
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # likewise
    capacity: Capacity = FOR_MOMENTS
    with_response: bool = True  # and with the instruments; a prediction needs neither
    whole_rows: bool = False
    is_one_part: bool = False  # so that its end is the end of the data

    def settled(self, data: Source) -> "TableReader":
        """Ready to read `data`. Columns that are in its schema already are not looked at again."""
        return replace(self, schema=settle(data, self.wanted, self.schema))

    @cached_property
    def formula(self) -> Formula:
        """Its terms are those to make columns for."""
        return self.spec.formula.with_instruments() if self.with_response else self.spec.formula

    @cached_property
    def response_columns(self) -> list[str]:
        responses = self.formula.responses if self.with_response else ()
        return [name for response in responses for name in names_in(response.expression)]

    @cached_property
    def wanted(self) -> Wanted:
        factors, weights, groupings = self.formula.factors, list(filter(None, [self.spec.weights])), self.spec.groupings
        as_numbers = {name for f in factors if f.column is None for name in names_in(f.expression)}
        as_numbers |= {*self.response_columns, *weights}
        as_labels = {f.column for f in factors if f.categorical and f.column}
        names = dict.fromkeys([*self.response_columns, *self.formula.predictors, *weights, *groupings])
        uninterpreted = names.keys() - as_numbers - {f.column for f in factors if not f.categorical}
        return Wanted(
            tuple(names),
            as_numbers=frozenset(as_numbers),
            as_labels=frozenset(as_labels),
            uninterpreted=frozenset(uninterpreted),
            groupings=groupings,
            kinds=self.kinds,
            levels=self.levels,
            to_predict=not self.with_response,
        )

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        interpreted = self.schema.keys() - self.wanted.uninterpreted
        return {name: kind for name in self.wanted.names if name in interpreted and (kind := self.schema[name].kind)}

    @cached_property
    def _enlarge(self) -> int:
        """Larger batches for a design so wide that merging their moments costs more than reading them."""
        levels = {name: column.levels_seen for name, column in self.schema.items()}
        census = Census(kinds=self._kinds)
        widths = (
            math.prod([levels[f.column] if f.column and width.is_category(f, census) else f.degree or 1 for f in term])
            for term in self.formula.terms
        )
        return min(4 * sum(widths) ** 2 // BATCH_CELLS + 1, _MOST_ENLARGED) if self.capacity.is_quadratic else 1

    def check(self, census: Census) -> None:
        width.check_width(self.formula, census, self.capacity)

    def designs(self, census: Census) -> list[Design]:
        for check in (numbers_among_words, identifiers, misspelt_levels):
            if refusal := check(self.formula, census):
                raise refusal

        def variable(name: str) -> Variable:
            levels = in_order(census.levels.get(name, ()), census.declared.get(name, ()))
            return Variable(census.kinds.get(name, "category"), *census.range_of(name), tuple(levels))

        variables = {name: variable(name) for name in self.spec.formula.predictors}
        others = {name: variable(name) for name in self.formula.predictors if name not in variables}
        others |= {
            # A response's range is kept only to show how its dates were read.
            name: variable(name) if census.kinds[name] in ("date", "datetime") else Variable(census.kinds[name])
            for name in self.response_columns
            if name not in others
        }
        return coded_designs(self.spec, variables, others, self.capacity)

    def blocks(self, part: Part, precise: bool, survey: bool) -> Iterator[Block]:
        self.check(Census())
        batches = Converter(self.wanted, self.schema, self.options).batches(part, self.whole_rows, self._enlarge)
        following, is_first = None, True
        while batch := following or next(batches, None):
            block, following = self._block(batch, PRECISE_DOUBLES if precise else FAST_DOUBLES, survey), None
            refusal = survey and self.is_one_part and is_first and identifiers(self.formula, block.origin.census)
            if refusal and (following := next(batches, None)) is None:
                raise refusal
            is_first = False
            yield block

    def _block(self, batch: TypedBatch, doubles: int, survey: bool) -> Block:
        # A column's extremes are needed anyway, and show at no further cost whether it is all finite.
        ranges = {name: _extremes(column) for name, column in batch.numbers.items()}
        suspects = [name for name, (low, high) in ranges.items() if not -math.inf < low <= high < math.inf]
        missing = {name: np.isnan(batch.numbers[name].parts[0]) for name in suspects}
        missing |= {name: column.codes < 0 for name, column in batch.labels.items() if name not in missing}
        missing |= {name: ungrouped for name, (_, ungrouped) in batch.groupings.items() if name not in missing}
        weights = batch.numbers[self.spec.weights].parts[0] if self.spec.weights else None
        kept, census = usable_rows(missing, weights, batch.not_data, batch.places)
        census = replace(census, kinds=self._kinds, notes=batch.notes, from_text=batch.is_text, not_data=batch.left_out)
        origin = Origin(census=census, places=batch.places, kept=kept, whole=batch.whole, dialect=batch.dialect)
        if not census.rows:
            return Block.empty(origin)

        places = batch.places.take(kept)
        numbers = {name: column.take(kept) for name, column in batch.numbers.items()}
        for name in suspects:
            refuse_infinite(name, numbers[name].parts[0], places)
        if census.rows < len(batch.places):
            ranges = {name: _extremes(column) for name, column in numbers.items()}
        categories = {f.column for f in self.formula.factors if width.is_category(f, census)}
        labels = {name: column.take(kept).used() for name, column in batch.labels.items() if name in categories}
        census = replace(
            census,
            ranges=ranges,
            codes=suspect_codes(numbers, ranges) if survey else {},
            levels={name: frozenset(column.levels) for name, column in labels.items()},
            declared={name: order for name in labels if (order := batch.labels[name].declared) is not None},
        )
        if survey:
            self.check(census)

        evaluator = Evaluator(numbers, places, doubles)
        dense, sparse = term_columns(self.formula, census, evaluator, labels, self.capacity)
        for response in self.formula.responses if self.with_response else ():
            dense[response_key(response.label)] = evaluator.factor(response)[0]
        columns = [Numbers((np.ones(census.rows),), 0.0), *dense.values()]
        return Block(
            columns=Columns(
                keys=(ONE, *dense),
                values=np.array([column.parts[0] for column in columns]),
                rounding=np.array([column.rounding for column in columns]),
                tails={row: column.parts[1:] for row, column in enumerate(columns) if len(column.parts) > 1},
                doubles=doubles,
                sparse=sparse,
            ),
            origin=replace(
                origin,
                census=census,
                inputs={name: column.parts[0] for name, column in numbers.items()},
                labels=labels,
            ),
            weights=None if weights is None else weights[kept],
            groupings={name: grouping.take(kept) for name, (grouping, _) in batch.groupings.items()},
        )


def _extremes(column: Numbers) -> tuple[float, float]:
    return float(column.parts[0].min(initial=math.inf)), float(column.parts[0].max(initial=-math.inf))
