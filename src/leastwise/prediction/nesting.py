"""Categories whose levels lie within those of others, found as emmeans finds them: in the formula or in the rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from leastwise.design.formula.syntax import Factor
from leastwise.estimators.estimate import Estimate
from leastwise.prediction.grid import Settings, categories, check_width
from leastwise.prediction.totals import Totals, has_totals

Cell = dict[str, str]  # a level for each of some categories
Shares = dict[str, float]  # of the weight, for each level that has rows


class Nest(NamedTuple):
    outer: tuple[str, ...]
    shares: dict[tuple[str, ...], Shares]  # by the levels of the outer categories


class Nesting:
    def __init__(self, estimate: Estimate, hold: Settings) -> None:
        self.estimate, self.hold, self.levels = estimate, hold, categories(estimate.design)
        design = estimate.design
        check_width(design)
        self.factors = {f.column or "": f for f in design.formula.factors if design.levels_of(f)}
        found = {}
        if len(self.factors) > 1 and has_totals(estimate):
            found = {name: nest for name in self.factors if (nest := self._in_formula(name) or self._in_rows(name))}
        # Two categories that each lie within the other are crossed or confounded.
        self.nests = {name: nest for name, nest in found.items() if name not in _reached([name], found)}

    def with_outer(self, names: Iterable[str]) -> list[str]:
        """Each after those that it lies within, unless they are held."""
        ordered: list[str] = []
        for name in names:
            ordered += [*self.with_outer(self.nests[name].outer if name in self.nests else ()), name]
        return [name for name in dict.fromkeys(ordered) if name not in self.hold]

    def cells(self, names: Sequence[str], cell: Cell) -> Iterator[Cell]:
        """Each way to add levels of these to a cell, but for those that the nesting rules out."""
        if not names:
            yield cell
            return
        for level in self._within(names[0], cell) if names[0] in self.nests else self.levels[names[0]]:
            yield from self.cells(names[1:], cell | {names[0]: level})

    def averaged(self, cell: Cell, weighted: bool) -> list[tuple[Cell, float]]:
        """The cells that a mean averages over, with their shares, as far as nested categories make them."""
        found = [(cell, 1.0)]
        for name in self.with_outer(name for name in self.nests if name not in self.hold):
            if name not in cell:
                found = [
                    (each | {name: level}, share * own)
                    for each, share in found
                    for level, own in self._shares(name, each, weighted).items()
                ]
        return found

    def _within(self, name: str, cell: Cell) -> Shares:
        nest, settings = self.nests[name], {**self.hold, **cell}
        return nest.shares.get(tuple(str(settings[outer]) for outer in nest.outer), {})

    def _shares(self, name: str, cell: Cell, weighted: bool) -> Shares:
        shares = self._within(name, cell) if name in self.nests else self._occupied(name, {})
        if not (weighted and shares):  # with no rows, any level leaves the mean undefined
            shares = dict.fromkeys(shares or self.levels[name], 1.0)
        total = sum(shares.values())
        return {level: share / total for level, share in shares.items()}

    def _choices(self, cell: Cell) -> frozenset[tuple[Factor, str]]:
        return frozenset((self.factors[name], level) for name, level in cell.items())

    def _occupied(self, name: str, cell: Cell) -> Shares:
        shares = {level: self.totals.share(self._choices(cell | {name: level})) for level in self.levels[name]}
        return {level: share for level, share in shares.items() if share}

    @cached_property
    def totals(self) -> Totals:
        return Totals(self.estimate)

    def _in_formula(self, name: str) -> Nest | None:
        """A category lies within those that are in every one of its terms, and have effects without it."""
        own, terms = self.factors[name], list(map(set, self.estimate.design.formula.terms))
        effects = (term for term in terms if own not in term and term <= set(self.factors.values()))
        shared = set().union(*effects).intersection(*(term for term in terms if own in term))
        if not (outer := tuple(other for other, f in self.factors.items() if f in shared)):
            return None
        cells = product(*(self.levels[other] for other in outer))
        shares = {cell: self._occupied(name, dict(zip(outer, cell, strict=True))) for cell in cells}
        return Nest(outer, shares) if any(shares.values()) else None

    def _in_rows(self, name: str) -> Nest | None:
        """It also lies within any that has just one level for each of its own, which always aliases a column."""
        if not np.isnan(self.estimate.coef).any():
            return None
        homes = {other: found for other in self.factors if other != name and (found := self._homes(name, other))}
        shares: dict[tuple[str, ...], Shares] = {}
        for level, share in self._occupied(name, {}).items() if homes else ():
            shares.setdefault(tuple(home[level] for home in homes.values()), {})[level] = share
        return Nest(tuple(homes), shares) if shares else None

    def _homes(self, name: str, other: str) -> dict[str, str]:
        """For each level, the one level of `other` that it occurs with; empty if any has more."""
        homes: dict[str, str] = {}
        if not 1 < len(self.levels[other]) <= len(self.levels[name]):
            return homes
        for level in self.levels[name]:
            own = self._choices({name: level})
            met = [each for each in self.levels[other] if self.totals.share(own, self._choices({other: each}))]
            if len(met) != 1:
                return {}
            homes[level] = met[0]
        return homes


def _reached(names: Iterable[str], nests: Mapping[str, Nest]) -> set[str]:
    """All that these lie within, at any remove."""
    reached: set[str] = set()
    while names := {outer for name in names if name in nests for outer in nests[name].outer} - reached:
        reached.update(names)
    return reached
