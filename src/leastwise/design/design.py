"""A design once every level is known: its columns, their names, and where a block's values belong among them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.data.columns import Kind
from leastwise.design.block import ONE, RESPONSE, Block, Key
from leastwise.design.formula.syntax import Call, Chain, Name, Number
from leastwise.design.formula.terms import Formula
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats, Integers
from leastwise.support.wording import quoted, suggestion

_CHUNK_CELLS = 1 << 17


class Variable(NamedTuple):
    """An input column, as the fit saw it."""

    kind: Kind
    low: float | None = None
    high: float | None = None
    levels: tuple[str, ...] = ()  # if it is used as a category


class Term(NamedTuple):
    label: str
    factors: frozenset[object]
    positions: list[int]  # in the layout


class Chunk(NamedTuple):
    rows: slice
    parts: list[Floats]  # layout × rows; the later ones hold what doubles could not


@dataclass(frozen=True)
class Design:
    formula: Formula | None  # None for arrays
    response: str
    intercept: bool
    names: tuple[str, ...]
    layout: tuple[Key, ...]  # ONE, the other columns in order, RESPONSE. ONE is there even with no intercept.
    variables: dict[str, Variable]
    weights: str | None
    response_kinds: dict[str, Kind] = field(default_factory=dict)  # of the columns in the response

    @cached_property
    def columns(self) -> Integers:
        """Where each name stands in the layout."""
        return np.arange(0 if self.intercept else 1, len(self.layout) - 1)

    def name_at(self, position: int | np.integer) -> str:
        return self.names[position - (not self.intercept)]

    @cached_property
    def terms(self) -> list[Term]:
        if self.formula is None:
            return [Term(name, frozenset([k]), [k]) for k, name in enumerate(self.variables, 1)]
        terms = [Term(":".join(f.label for f in term), frozenset(term), []) for term in self.formula.terms]
        for position, key in enumerate(self.layout[1:-1], 1):
            terms[key.term].positions.append(position)
        return terms

    @cached_property
    def powers(self) -> dict[int, tuple[object, int]]:
        """The base and exponent of each column that is a plain power, by position."""
        powers: dict[int, tuple[object, int]] = {}
        for position, key in enumerate(self.layout[1:-1], 1) if self.formula else ():
            assert self.formula
            factor, *others = self.formula.terms[key.term]
            if not others and not key.levels:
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
        """Where keys stand in the layout; −1 for a baseline."""
        if self.formula is None and len(keys) == len(self.layout) - 2 and keys[0] != ONE:
            return np.arange(1, len(keys) + 1)  # a sparse matrix, whose columns may be very many
        return np.array([self._index.get(key, -1) for key in keys], int)

    def check_levels(self, block: Block) -> None:
        for name, labels in block.labels.items():
            known = self.variables[name].levels
            for level in sorted(set(labels.levels) - set(known))[:1]:
                row = np.argmax(labels.codes == labels.levels.index(level))
                raise LeastwiseError(
                    f"Column {quoted(name)} has the level {quoted(level)} on {block.kept_places.name(row)}, which "
                    f"the fit never saw. {suggestion(level, known, 'levels')} Correct it, or fit again with such rows."
                )

    def chunks(self, block: Block) -> Iterator[Chunk]:
        """The block in this layout, a few rows at a time so that a wide design stays small."""
        self.check_levels(block)
        width, scattered = len(self.layout), block.scattered
        dense = self.positions(block.keys)
        depth = max(*map(len, block.tails.values()), len(scattered.values) - 1 if scattered else 0, 0, 0) + 1
        spread = self.positions(scattered.keys)[scattered.columns] if scattered else dense
        size = max(_CHUNK_CELLS // width, 256)
        for start in range(0, len(block), size):
            rows = slice(start, min(start + size, len(block)))
            if block.keys == self.layout and depth == 1:
                yield Chunk(rows, [block.values[:, rows]])
                continue
            parts = np.zeros((depth, width + 1, rows.stop - start))  # the extra row takes the baselines
            parts[0, dense] = block.values[:, rows]
            for row, tail in block.tails.items():
                parts[1 : len(tail) + 1, dense[row]] = [part[rows] for part in tail]
            if scattered:
                starts = scattered.starts[start : rows.stop + 1]
                entries = slice(starts[0], starts[-1])
                owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
                for part, values in zip(parts, scattered.values, strict=False):
                    part[spread[entries], owners] = values[entries]
            yield Chunk(rows, list(parts[:, :width]))


def array_design(variables: dict[str, Variable], response: str, intercept: bool, weighted: bool) -> Design:
    layout = (ONE, *map(Key, range(len(variables))), RESPONSE)
    names = ("Intercept",) * intercept + tuple(variables)
    return Design(None, response, intercept, names, layout, variables, "weights" if weighted else None)
