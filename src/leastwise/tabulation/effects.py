"""The rows that say which fits have which effects, whether absorbed or among the regressors."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from leastwise.design.design import Design
from leastwise.design.formula.expressions import adoption_in
from leastwise.output.latex import joined
from leastwise.output.side_by_side import Row
from leastwise.tabulation.estimands import Estimand, categories
from leastwise.tabulation.names import Labels
from leastwise.tabulation.terms import Terms


class _Effect(NamedTuple):
    groups: tuple[str, ...]  # the columns whose combinations are its levels
    slope: str  # what each level has a slope on, if anything
    written: str
    term: int | None  # None if it is absorbed

    @property
    def name(self) -> str:
        return "^".join(self.groups)


Holders = list[tuple[int, _Effect]]  # the fits that have one effect, each with its own way to write it


def unseen_effects(terms: Terms, shown: Collection[Estimand]) -> list[Holders]:
    """Those that some fit has, and that its rows of estimates do not show."""
    holders, unseen = defaultdict[object, Holders](list), set[object]()
    for k, (design, column) in enumerate(zip(terms.designs, terms.columns, strict=True)):
        visible = {column[row].term for row in shown if row in column} - {None}
        for effect in _effects(design):
            holders[key := (frozenset(effect.groups), effect.slope)].append((k, effect))
            if effect.term not in visible:
                unseen.add(key)
    return [fits for effect_key, fits in holders.items() if effect_key in unseen]


def effect_names(effects: list[Holders]) -> set[str]:
    every = (effect for holders in effects for _, effect in holders)
    return {name for effect in every for name in (effect.name, effect.written, effect.slope) if name}


def effect_rows(effects: list[Holders], count: int, labels: Labels) -> Iterator[Row]:
    for holders in effects:
        fits, first = {k for k, _ in holders}, holders[0][1]
        names, written = [each.name for _, each in holders], [each.written for _, each in holders]
        if not first.slope:
            pieces = [labels(*names, *written), " effects"]
        elif (label := labels(*written)) != first.written:
            pieces = [label, " effects"]
        else:
            pieces = [labels(*names), " slopes on ", labels(first.slope)]
        yield Row(joined(pieces), "", ["yes" if k in fits else "" for k in range(count)])


def _effects(design: Design) -> Iterator[_Effect]:
    formula, variables = design.formula, design.others | design.variables
    for number, term in enumerate(() if formula.is_positional else formula.terms):
        factors = categories(design, number)
        groups = tuple(factor.column or "" for factor in factors)
        is_truth = all(variables[name].kind == "boolean" for name in groups)
        if not (is_truth or adoption_in(term[0].expression)):
            slope = ":".join(sorted(factor.label for factor in term if factor not in factors))
            yield _Effect(groups, slope, design.terms[number].label, number)
    for groups, slopes, written in zip(formula.absorbed, formula.slopes, formula.effect_labels(), strict=True):
        yield _Effect(groups, "", "^".join(groups), None)
        yield from (_Effect(groups, slope, written, None) for slope in slopes)
