"""Reads tables through a formula."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from leastwise.arithmetic.expansion import FAST_TERMS, PRECISE_TERMS
from leastwise.data.batch import Part, Request
from leastwise.data.columns import Kind, Numbers
from leastwise.data.header import locate
from leastwise.data.levels import in_order
from leastwise.data.options import ReadOptions
from leastwise.data.source import Source
from leastwise.data.typed import Interpreter, TypedBatch, Wanted
from leastwise.design import width
from leastwise.design.block import ONE, RESPONSE, Block
from leastwise.design.census import Census
from leastwise.design.coding import coded_design
from leastwise.design.design import Design, Variable
from leastwise.design.evaluation import Evaluator
from leastwise.design.formula.syntax import Syntax, names_in
from leastwise.design.formula.terms import Formula, expand
from leastwise.design.interactions import term_columns
from leastwise.design.screening import refuse_infinite, usable_rows
from leastwise.design.suspect_levels import identifiers, misspelt_levels, numbers_among_words
from leastwise.errors import LeastwiseError
from leastwise.support import limits

_MOST_ENLARGED = 32


def formula_for(syntax: Syntax, data: Source, reserved: Sequence[str | None]) -> Formula:
    """`reserved` names the columns that serve another purpose, and that '.' therefore leaves out."""
    if not syntax.has_dot:
        return expand(syntax)
    return expand(syntax, data.parts.ask_first(partial(_dot_columns, syntax, [name for name in reserved if name])))


def _dot_columns(syntax: Syntax, reserved: list[str], part: Part) -> list[str]:
    names = list(dict.fromkeys([*syntax.names, *reserved]))
    header = part.header(names)
    as_typed = dict(zip(locate(names, header, ""), names, strict=True))
    taken = {*names_in(syntax.response.expression), *reserved}
    columns = [as_typed.get(position, cell.strip()) for position, cell in enumerate(header)]
    return [name for name in dict.fromkeys(columns) if name and name not in taken]


@dataclass(frozen=True)
class TableReader:
    formula: Formula
    options: ReadOptions
    weights: str | None = None
    cluster: str | None = None
    kinds: dict[str, Kind] = field(default_factory=dict)
    limit: int = limits.COLUMNS
    with_response: bool = True
    whole_rows: bool = False
    alone: bool = False  # the data has one part, so its end is the end
    restartable: bool = False

    @cached_property
    def wanted(self) -> Wanted:
        factors = self.formula.factors
        responses = list(names_in(self.formula.response.expression)) if self.with_response else []
        as_numbers = {name for f in factors if f.column is None for name in names_in(f.expression)}
        as_numbers |= {*responses, *filter(None, [self.weights])}
        as_labels = {f.column for f in factors if f.categorical and f.column}
        names = dict.fromkeys([*responses, *self.formula.predictors, *filter(None, [self.weights, self.cluster])])
        uninterpreted = names.keys() - as_numbers - {f.column for f in factors if not f.categorical}
        return Wanted(tuple(names), frozenset(as_numbers), frozenset(as_labels), frozenset(uninterpreted), self.cluster)

    def check(self, census: Census) -> None:
        width.check_width(self.formula, census, self.limit)

    def design(self, census: Census) -> Design:
        for check in (numbers_among_words, identifiers, misspelt_levels):
            if refusal := check(self.formula, census):
                raise refusal
        variables = {
            name: Variable(
                census.kinds.get(name, "category"),
                *census.range_of(name),
                tuple(in_order(census.levels.get(name, ()), census.declared.get(name, ()))),
            )
            for name in self.formula.predictors
        }
        response_kinds = {name: census.kinds[name] for name in names_in(self.formula.response.expression)}
        return coded_design(self.formula, variables, response_kinds, self.weights, self.limit)

    def blocks(self, part: Part, precise: bool, survey: bool) -> Iterator[Block]:
        self.check(Census())
        request = Request(self.wanted.names, self.whole_rows)
        batches = Interpreter(part, self.wanted, self.options, self.kinds, self.restartable).batches(request)
        following, is_first = None, True
        while batch := following or next(batches, None):
            block, following = self._block(batch, PRECISE_TERMS if precise else FAST_TERMS, survey), None
            refusal = survey and self.alone and is_first and identifiers(self.formula, block.census)
            if refusal and (following := next(batches, None)) is None:
                raise refusal
            if survey and self.limit == limits.COLUMNS and 4 * block.width**2 > len(batch.places) * len(block.keys):
                request.enlarge = min(2 * request.enlarge, _MOST_ENLARGED)
            is_first = False
            yield block

    def _block(self, batch: TypedBatch, terms: int, survey: bool) -> Block:
        # A column's extremes are needed anyway, and show at no further cost whether it is all finite.
        ranges = {name: _extremes(column) for name, column in batch.numbers.items()}
        suspects = [name for name, (low, high) in ranges.items() if not -math.inf < low <= high < math.inf]
        missing = {name: np.isnan(batch.numbers[name].parts[0]) for name in suspects}
        missing |= {name: column.codes < 0 for name, column in batch.labels.items() if name not in missing}
        if self.cluster and batch.clusters:
            missing.setdefault(self.cluster, batch.clusters[1])
        weights = batch.numbers[self.weights].parts[0] if self.weights else None
        kept, census = usable_rows(missing, weights, batch.ignored, batch.places)
        census = replace(census, kinds=dict(self.kinds), notes=batch.notes, written=batch.written)
        if not census.rows:
            nothing = np.empty((1, 0))
            return Block(
                (ONE,), nothing, {}, np.zeros(1), None, None, terms, census, batch.places, kept, whole=batch.whole
            )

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
            levels={name: frozenset(column.levels) for name, column in labels.items()},
            declared={name: order for name in labels if (order := batch.labels[name].declared) is not None},
        )
        if survey:
            self.check(census)

        evaluator = Evaluator(numbers, places, terms)
        dense, scattered = term_columns(self.formula, census, evaluator, labels, self.limit)
        if self.with_response:
            dense[RESPONSE] = evaluator.factor(self.formula.response)[0]
        columns = [Numbers((np.ones(census.rows),), 0.0), *dense.values()]
        return Block(
            keys=(ONE, *dense),
            values=np.array([column.parts[0] for column in columns]),
            tails={row: column.parts[1:] for row, column in enumerate(columns) if len(column.parts) > 1},
            rounding=np.array([column.rounding for column in columns]),
            scattered=scattered,
            weights=numbers[self.weights].parts[0] if self.weights else None,
            terms=terms,
            census=census,
            places=batch.places,
            kept=kept,
            inputs={name: column.parts[0] for name, column in numbers.items()},
            labels=labels,
            clusters=batch.clusters[0][kept] if batch.clusters else None,
            whole=batch.whole,
        )


def _extremes(column: Numbers) -> tuple[float, float]:
    return float(column.parts[0].min(initial=math.inf)), float(column.parts[0].max(initial=-math.inf))


def column_name(value: object, purpose: str) -> str | None:
    if value is not None and not isinstance(value, str):
        raise LeastwiseError(
            f"With a formula, {purpose} is the name of a column, not {type(value).__name__}. Add it to the data."
        )
    return value
