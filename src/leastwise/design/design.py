"""A design once every level is known: its columns, their names, and where a block's values belong among them."""

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.columns import Kind
from leastwise.data.levels import level_of
from leastwise.data.storage import Storage
from leastwise.design.block import ONE, Block, Key
from leastwise.design.filling import marker
from leastwise.design.formula.expressions import Call, Chain, Name, Number
from leastwise.design.formula.syntax import Factor
from leastwise.design.formula.terms import Formula, label_of
from leastwise.design.spec import Spec
from leastwise.design.time.cadence import Step, zone_offsets
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted, suggestion

_CHUNK_CELLS = 1 << 17


class Variable(NamedTuple):
    """An input column, as the fit saw it."""

    kind: Kind
    low: float | None = None
    high: float | None = None
    levels: tuple[str, ...] = ()  # if it is used as a category
    local_days: bool = False  # midnight in any zone is that day, as in a model saved in format 1
    mean: float | None = None
    step: Step | None = None  # if it is the model's time, and its values keep to one
    utc_offset: float = 0.0  # of its last time, in seconds, if the model reads its clock
    zone: str = ""  # its name, if the column's type has one
    repeats: bool | None = None  # whether rows share a time; None in a model saved before format 3
    recent: tuple[float, ...] = ()  # if it is lagged: its values in the periods up to the last that was fitted
    storage: Storage | None = None  # None for an array, and in a model saved before format 3

    def offsets(self, times: Floats) -> Floats:
        """How many seconds its clock is ahead of UTC at each time."""
        return zone_offsets(self.zone, times) if self.zone else np.full(len(times), self.utc_offset)


def value_text(variable: Variable, value: float) -> str:
    seconds = value * (86_400 if variable.kind == "date" else 1)
    if variable.kind in ("date", "datetime") and -6e10 < seconds < 25e10:
        moment = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=seconds)
        return str(moment.date() if variable.kind == "date" and not value % 1 else moment)
    return f"{value:.15g}"


def levels_of(factor: Factor, variables: Mapping[str, Variable]) -> tuple[str, ...]:
    """None for a numeric factor."""
    variable = variables.get(factor.column or "")
    return variable.levels if variable and (factor.categorical or variable.kind in ("category", "boolean")) else ()


class TermColumns(NamedTuple):
    label: str
    factors: frozenset[object]
    positions: list[int]  # in the layout


class Chunk(NamedTuple):
    """A few rows of a block, with every column dense and in the layout's order."""

    rows: slice
    parts: list[Floats]  # layout × rows; the later ones hold what doubles could not


@frozen
class Design:
    spec: Spec  # with one response
    names: tuple[str, ...]
    layout: tuple[Key, ...]  # ONE, the regressors in order, the response. ONE is there even with no intercept.
    variables: dict[str, Variable]  # the columns that a prediction needs
    others: dict[str, Variable] = field(default_factory=dict)  # the response's, instruments', time and lagged
    instruments: dict[Key, str] = field(default_factory=dict)  # their columns, with their names

    @property
    def formula(self) -> Formula:
        return self.spec.formula

    @property
    def response(self) -> str:
        return self.formula.response.label

    @property
    def intercept(self) -> bool:
        return self.formula.intercept

    @cached_property
    def columns(self) -> Integers:
        """Where each name stands in the layout."""
        return np.arange(0 if self.intercept else 1, len(self.layout) - 1)

    @cached_property
    def widened(self) -> "Design":
        """With any instruments as further regressors."""
        if not self.formula.instrumented:
            return self
        return replace(
            self,
            spec=replace(self.spec, formula=self.formula.with_instruments()),
            names=(*self.names, *self.instruments.values()),
            layout=(*self.layout[:-1], *self.instruments, self.layout[-1]),
            instruments={},
        )

    def name_at(self, position: int | np.integer) -> str:
        return self.names[position - (not self.intercept)]

    @cached_property
    def terms(self) -> list[TermColumns]:
        terms = [TermColumns(label_of(term), frozenset(term), []) for term in self.formula.terms]
        for position, key in enumerate(self.layout[1:-1], 1):
            terms[key.term].positions.append(position)
        return terms

    @cached_property
    def markers(self) -> dict[str, Key]:
        """For each filled column of numbers that had gaps, the column that is 1 in them."""
        if not self.spec.filling:
            return {}
        terms = ((self.formula.terms[key.term], key) for key in self.layout[1:-1])
        alone = {term[0].expression: key for term, key in terms if len(term) == 1}
        return {name: alone[marker(name).expression] for name in self.spec.filling.marked}

    def has_named_baseline(self, key: Key) -> bool:
        """Whether a column is for a level that the formula names as a baseline."""
        categories = (factor for factor in self.formula.terms[key.term] if self.levels_of(factor))
        pairs = zip(categories, key.levels, strict=True)
        return any(factor.baseline is not None and level_of(factor.baseline) == level for factor, level in pairs)

    def levels_of(self, factor: Factor) -> tuple[str, ...]:
        return levels_of(factor, self.others | self.variables)

    @cached_property
    def powers(self) -> dict[int, tuple[object, int]]:
        """The base and exponent of each column that is a plain power, by position."""
        powers: dict[int, tuple[object, int]] = {}
        for position, key in enumerate(() if self.formula.is_positional else self.layout[1:-1], 1):
            factor, *others = self.formula.terms[key.term]
            if not others and not key.levels and (factor.degree or factor.width == 1):
                match factor.expression:
                    case Call("", Chain(Name() as base, (("^", Number(exponent)),))) if exponent.isdecimal():
                        powers[position] = base, int(exponent[:9])
                    case base_expression:
                        powers[position] = base_expression, key.part + 1
        return powers

    @cached_property
    def _index(self) -> dict[Key, int]:
        return {key: position for position, key in enumerate(self.layout)}

    def positions(self, keys: tuple[Key, ...]) -> Integers:
        """Where keys stand in the layout; −1 for a baseline, or any other column that the layout lacks."""
        if (
            self.formula.is_positional and keys[0] != ONE and len(keys) == len(self.layout) - 2
        ):  # a sparse matrix, whose columns may be very many
            return np.arange(1, len(keys) + 1)
        return np.array([self._index.get(key, -1) for key in keys], int)

    def check_levels(self, block: Block) -> None:
        for name, labels in block.origin.labels.items():
            known = (self.variables.get(name) or self.others[name]).levels
            if unseen := set(labels.levels) - self.spec.levels_taken(known):
                level = min(unseen)
                row = np.argmax(labels.codes == labels.levels.index(level))
                raise LeastwiseError(
                    f"Column {quoted(name)} has the level {quoted(level)} on {block.places.name(row)}, which "
                    f"the fit never saw. {suggestion(level, known, 'levels')} Correct it, or fit again with such rows."
                )

    def sparse_matrix(self, block: Block) -> Any:
        """The block's sparse columns in this layout, as a SciPy matrix; None if it has none."""
        if not (sparse := block.columns.sparse):
            return None
        from scipy.sparse import csr_array

        columns, values = self.positions(sparse.keys)[sparse.columns], sparse.values[0]
        if columns.min(initial=0) < 0:  # baselines count for nothing
            columns, values = np.maximum(columns, 0), np.where(columns < 0, 0.0, values)
        return csr_array((values, columns, sparse.starts), shape=(len(block), len(self.layout)))

    def chunks(self, block: Block) -> Iterator[Chunk]:
        """The block in this layout, a few rows at a time so that a wide design stays small."""
        self.check_levels(block)
        columns, size = block.columns, max(_CHUNK_CELLS // len(self.layout), 256)
        positions = self.positions(columns.keys)
        if columns.sparse:
            positions = np.append(positions, self.positions(columns.sparse.keys))
        for start in range(0, len(block), size):
            rows = slice(start, min(start + size, len(block)))
            yield Chunk(rows, list(columns.dense_parts(self.layout, positions, rows)))
