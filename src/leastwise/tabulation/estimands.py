"""What each coefficient of a fit measures, whatever its spelling."""

import math
from collections import ChainMap, Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Key
from leastwise.design.design import Design, levels_of
from leastwise.design.formula.expressions import Call, Chain, Expression, Number, spelt
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions.cohorts import REFERENCE_PERIOD
from leastwise.estimators.estimate import Estimate
from leastwise.inference.events.identification import Unidentified, each_alone
from leastwise.inference.events.staggered import Events
from leastwise.output.record import as_rows, term_columns
from leastwise.result import Fit

Levels = tuple[tuple[str, str], ...]  # categories in alphabetical order, each with one of its levels
Numbers = dict[str, float]  # a line of the table of coefficients


class Estimand(NamedTuple):
    powers: tuple[tuple[str, int], ...] = ()  # of the numbers that it multiplies, in alphabetical order
    levels: Levels = ()
    baselines: Levels = ()  # those that the levels are measured from

    @property
    def family(self) -> object:
        """What the levels of one term share."""
        return self.powers, tuple(category for category, _ in self.levels)


class Entry(NamedTuple):
    """One fit's coefficient, in the row of its estimand."""

    estimand: Estimand
    name: str
    term: int | None  # None for the intercept
    numbers: Numbers | str  # or why there are none


REFERENCE = "reference"
_UNIDENTIFIED = "not identified"
_SINCE_START = "sunab()"


def coefficients(fit: Fit, level: float | None) -> Iterator[Entry]:
    estimate, design = fit.estimate, fit.estimate.design
    lines, events = list(_lines(term_columns(fit, level))), estimate.section(Events)
    unidentified = {section.term for section in estimate.sections if isinstance(section, Unidentified)}
    if design.intercept:
        name, numbers = lines[0]
        yield Entry(Estimand(), name, None, numbers or "aliased")
    for number, term in enumerate(design.terms):
        if events and number == events.term:
            yield from _periods(estimate, events, level)
            continue
        baselines = _baselines(estimate, number)
        for position in term.positions:
            key, (name, numbers) = design.layout[position], lines[position - (not design.intercept)]
            levels = _levels(design, key)
            if any(pair in baselines for pair in levels) and math.isnan(_value(estimate, position)):
                absence = REFERENCE
            else:
                absence = _UNIDENTIFIED if number in unidentified else "aliased"
            yield Entry(Estimand(_powers(design, key), levels, baselines), name, number, numbers or absence)


def categories(design: Design, term: int) -> list[Factor]:
    variables = ChainMap(design.variables, design.others)  # a merged copy for each of many columns would be slow
    return [factor for factor in design.formula.terms[term] if levels_of(factor, variables)]


def _lines(columns: dict[str, list[float]]) -> Iterator[tuple[str, Numbers]]:
    """With no numbers where there is no estimate."""
    for numbers in as_rows(columns):
        yield numbers.pop("name"), {} if math.isnan(numbers["estimate"]) else numbers


def _periods(estimate: Estimate, events: Events, level: float | None) -> Iterator[Entry]:
    lines: list[tuple[str, Numbers | str]] = list(_lines(events.columns(estimate, level)))
    earlier = sum(period < REFERENCE_PERIOD for period in events.periods)
    lines.insert(earlier, (f"period {REFERENCE_PERIOD:.15g}", REFERENCE))
    for name, numbers in lines:
        yield Entry(Estimand(levels=((_SINCE_START, name),)), name, events.term, numbers or _UNIDENTIFIED)


def _value(estimate: Estimate, position: int) -> float:
    return float(estimate.coef[position - (not estimate.design.intercept)])


def _levels(design: Design, key: Key) -> Levels:
    return tuple(sorted(zip((each.column or "" for each in categories(design, key.term)), key.levels, strict=True)))


def _baselines(estimate: Estimate, term: int) -> Levels:
    """A baseline has no column, or has one that is aliased, as in treated:C(year) beside effects for units."""
    design, baselines = estimate.design, []
    positions = design.terms[term].positions
    for place, factor in enumerate(categories(design, term)):
        level_at = {position: design.layout[position].levels[place] for position in positions}
        coded = set(level_at.values())
        levels = [level for level in design.levels_of(factor) if level not in coded]
        if not levels:
            estimated = {level_at[k] for k in positions if not math.isnan(_value(estimate, k))}
            aliased = [k for k in positions if level_at[k] not in estimated]
            named = [k for k in aliased if factor.baseline is not None and design.has_named_baseline(design.layout[k])]
            levels = [level_at[k] for k in named or _implied_baseline(estimate, positions, aliased)]
        if levels:
            baselines.append((factor.column or "", levels[0]))
    return tuple(sorted(baselines))


def _implied_baseline(estimate: Estimate, positions: list[int], aliased: list[int]) -> list[int]:
    """The one aliased level, if all the others depend on it; an empty cell is aliased too, but is no baseline."""
    if not estimate.solved or len(aliased) != 1 or len(positions) == 1:
        return []
    return aliased if np.isnan(each_alone(estimate, positions).estimates).all() else []


def _powers(design: Design, key: Key) -> tuple[tuple[str, int], ...]:
    powers, part, coded = Counter[str](), key.part, categories(design, key.term)
    for factor in reversed(design.formula.terms[key.term]):
        if factor in coded:
            continue
        part, column = divmod(part, factor.width)
        if factor.width > 1 and not factor.degree:
            powers[f"{factor.label}[{column + 1}]"] += 1
        else:
            powers += _as_product(factor.expression, column + 1)
    return tuple(sorted(powers.items()))


def _as_product(expression: Expression, power: int) -> Counter[str]:
    """So that I(a*b) is a:b, and I(x^2) is the second column of poly(x, 2)."""
    match expression:
        case Call("", inside):
            return _as_product(inside, power)
        case Chain(base, (("^", Number(exponent)),)) if exponent.isdecimal() and 0 < int(exponent[:9]) < 1000:
            return _as_product(base, power * int(exponent))
        case Chain(first, rest) if all(sign == "*" for sign, _ in rest):
            return sum((_as_product(operand, power) for _, operand in rest), _as_product(first, power))
    return Counter({spelt(expression): power})
