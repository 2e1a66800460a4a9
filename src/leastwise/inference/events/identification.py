"""Event studies whose estimates are arbitrary (Borusyak, Jaravel and Spiess, 2024).

If every unit is treated, the period since the start is the time less a constant of the unit. Effects for units and
times then explain it, so any straight line can be added to the periods' estimates with no change in the fit.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise.data.levels import value_of
from leastwise.design.design import Design
from leastwise.estimators.estimate import Estimate, Section
from leastwise.support.arrays import Floats, Integers
from leastwise.support.wording import Caution, in_formula

if TYPE_CHECKING:
    from leastwise.inference.after.linear import Combinations

_EXACT = 1e-8


@dataclass(frozen=True)
class Unidentified(Section):
    kind = "unidentified"

    term: int
    columns: Integers  # the coefficients that depend on which column was aliased; they serve only to predict
    caution: str

    def notes(self, estimate: Estimate) -> Iterator[str]:
        yield Caution(self.caution)


def identified(estimate: Estimate, values: Floats) -> Floats:
    """A value for each coefficient, with NaN for those that are arbitrary."""
    values = values.copy()
    for section in estimate.sections:
        if isinstance(section, Unidentified):
            values[section.columns] = np.nan
    return values


def each_alone(estimate: Estimate, positions: list[int]) -> Combinations:
    from leastwise.inference.after.linear import Combinations

    parts = np.zeros((1, len(estimate.design.layout), len(positions)))
    parts[0, positions, np.arange(len(positions))] = 1
    return Combinations.of(estimate, parts)


def arbitrary_among(alone: Combinations, term: int, caution: str) -> Unidentified:
    design = alone.estimate.design
    positions = np.array(design.terms[term].positions)
    return Unidentified(term, positions[np.isnan(alone.estimates)] - (not design.intercept), caution)


def with_trends_checked(estimate: Estimate) -> Estimate:
    design = estimate.design
    if design.formula.is_positional or not (estimate.solved and np.isnan(estimate.coef).any()):
        return estimate
    for number, term in enumerate(design.terms):
        if not (found := _periods(design, number)):
            continue
        column, periods, reference = found
        alone = each_alone(estimate, term.positions)
        has_estimate = ~np.isnan(estimate.coef[np.array(term.positions) - (not design.intercept)])
        if has_estimate.any() and _is_spanned(periods - reference, alone.gaps.T):
            caution = _caution(term.label, column, periods, reference)
            estimate = estimate.with_section(arbitrary_among(alone, number, caution))
    return estimate


def _periods(design: Design, number: int) -> tuple[str, Floats, float] | None:
    """Of a term whose one category is numbers, with a named baseline or with periods before 0."""
    categories = [factor for factor in design.formula.terms[number] if design.levels_of(factor)]
    keys = [design.layout[position] for position in design.terms[number].positions]
    if len(categories) != 1 or len(keys) < 2 or any(key.part for key in keys):
        return None
    (factor,) = categories
    levels = [factor.baseline or design.levels_of(factor)[0], *(key.levels[0] for key in keys)]
    if None in (values := list(map(value_of, levels))):
        return None
    numbers = np.array(values, float)
    if factor.baseline is None and numbers.min() >= 0:
        return None
    name = factor.column or ""
    return in_formula(name) if factor.is_stored else name, numbers[1:], float(numbers[0])


def _is_spanned(trend: Floats, dependencies: Floats) -> bool:
    left = trend - dependencies @ np.linalg.lstsq(dependencies, trend)[0]
    return bool(np.abs(left).max() <= _EXACT * np.abs(trend).max())


def _caution(label: str, column: str, periods: Floats, reference: float) -> str:
    every = np.unique(np.append(periods, reference))
    floor = every[max(math.ceil(np.count_nonzero(every < reference) / 2), 1)]
    baseline = max(reference, floor)
    return (
        f"The effects of {label} are not identified, so they are left undefined: the rest of the model explains a "
        f"straight line in {column}, as effects for units and times do when every unit is treated. Add units that are "
        f"never treated, or take the earliest periods to have one effect: C(pmax({column}, {floor:.15g}), "
        f"baseline={baseline:.15g})."
    )
