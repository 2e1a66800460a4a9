"""A group or window that lacks some of a category's levels is coded as a fresh fit of its rows would be."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from leastwise.data.levels import level_of
from leastwise.design.block import Block, Key
from leastwise.design.census import Census
from leastwise.design.coding import coded_designs
from leastwise.design.design import Design, Variable
from leastwise.design.formula.syntax import Factor
from leastwise.design.width import FOR_ROWS
from leastwise.support.arrays import Mask

Presence = Mapping[str, Mask]  # for each category, levels × fits


def categories(design: Design) -> dict[str, tuple[str, ...]]:
    """The levels of each. Text that the formula only compares, as in I(kind == "a"), is not one."""
    factors = () if design.formula.is_positional else design.formula.with_instruments().factors
    return {factor.column or "": levels for factor in factors if (levels := design.levels_of(factor))}


def has_known_levels(design: Design, block: Block) -> Mask:
    known, is_known = categories(design), np.ones(len(block), bool)
    for name, labels in block.origin.labels.items():
        is_known &= np.isin(labels.levels, known[name])[labels.codes]
    return is_known


def cells_of(design: Design, key: Key) -> Iterator[tuple[Factor, str]]:
    """The categories that a column is for, each with its level."""
    if key.term >= 0:
        yield from zip(filter(design.levels_of, design.formula.terms[key.term]), key.levels, strict=True)


def narrowed(design: Design, census: Census) -> Design:
    """For only the rows that `census` describes. A baseline that the formula names stays the baseline."""
    factors = design.formula.with_instruments().factors
    named = {(factor.column, level_of(factor.baseline)) for factor in factors if factor.baseline is not None}

    def seen(name: str, variable: Variable) -> Variable:
        present = census.levels.get(name, frozenset(variable.levels))
        levels = (level for level in variable.levels if level in present or (name, level) in named)
        low, high = census.range_of(name) if variable.low is not None else (None, None)
        mean = census.profiles[name].mean if name in census.profiles and variable.mean is not None else None
        return variable._replace(low=low, high=high, levels=tuple(levels), mean=mean)

    variables, others = (
        {name: seen(name, v) for name, v in role.items()} for role in (design.variables, design.others)
    )
    return coded_designs(replace(design.spec, by=()), variables, others, FOR_ROWS)[0]


def stand_in_baselines(design: Design, presence: Presence) -> Mask | None:
    """Fits × layout: the columns for a level that takes the place of an absent baseline. None if there are none."""
    firsts = {name: present.argmax(axis=0) for name, present in presence.items() if not present[0].all()}
    if not firsts:
        return None
    cells = [list(cells_of(design, key)) for key in design.layout]
    coded = {(key.term, *cell) for key, its_cells in zip(design.layout, cells, strict=True) for cell in its_cells}
    baselines = np.zeros((len(next(iter(firsts.values()))), len(design.layout)), bool)
    for position, key in enumerate(design.layout):
        for factor, level in cells[position]:
            levels = design.levels_of(factor)
            if factor.column in firsts and factor.baseline is None and (key.term, factor, levels[0]) not in coded:
                baselines[:, position] |= firsts[factor.column] == levels.index(level)
    return baselines


def count_rebased(baselines: Mask | None) -> int:
    return 0 if baselines is None else int(baselines.any(axis=1).sum())
