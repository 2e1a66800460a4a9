"""One sentence for a relation: its verdict, and the comparison that shows it best."""

import math
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leastwise.design.formula.expressions import is_condition, names_in
from leastwise.errors import LeastwiseError
from leastwise.inference.after.linear import Combinations
from leastwise.output.meanings.evidence import Evidence
from leastwise.output.meanings.relations import Predictor, Relation
from leastwise.output.meanings.units import Contrast, Units
from leastwise.output.meanings.verdicts import Verdicts
from leastwise.support import limits
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed, p_value

_LEVELS_NAMED = 4
_MOST_LEGS = 3
_LEAST_LEG = 0.03  # of a curve's height: a smaller turn is not told


class Comparison(NamedTuple):
    words: str  # with no capital or full stop
    is_plain: bool = True  # whether it shows by itself that there is a difference


@frozen
class Findings:
    evidence: Evidence
    verdicts: Verdicts
    units: Units

    def sentence(self, relation: Relation) -> str:
        if self.verdicts.is_left_out(relation):
            return f"The penalty leaves out {relation.label}."
        if self.verdicts.is_aliased(relation):
            return f"The data cannot tell {relation.label} apart from the rest of the model."
        comparison = None
        with suppress(LeastwiseError):
            comparison = self._comparison(relation)
        text = self._verdict(relation)
        if self.verdicts.is_unclear(relation) and self.evidence.above(relation):
            text = f"overall, {text}"
        if comparison:
            is_enough = not relation.is_interaction and not self.verdicts.is_unclear(relation)
            is_enough = is_enough and (comparison.is_plain or math.isnan(self.verdicts.test(relation).p))
            words = comparison.words + self._holding(relation)
            text = words if is_enough else f"{text}: {words}"
        return f"{text[0].upper()}{text[1:]}."

    def _holding(self, relation: Relation) -> str:
        """What a comparison does with the other predictors that it depends on."""
        above = dict.fromkeys(each for other in self.evidence.above(relation) for each in other.predictors)
        partners = [each for each in above if each not in relation.predictors]
        is_over_rows = not relation.is_interaction and self.evidence.has_own_slope(relation.predictors[0])
        averaged = [each for each in partners if is_over_rows or each.kind == "category"]
        inputs = (name for each in partners if each not in averaged for name in names_in(each.factor.expression))
        words = f", on average over {listed([each.name for each in averaged], 3)}" if averaged else ""
        if held := list(dict.fromkeys(inputs)):
            words += f", at the mean of {listed(held, 3)}"
        return words

    def _verdict(self, relation: Relation) -> str:
        subject, p = self.units.subject, self.verdicts.test(relation).p
        test = f" (p = {p_value(p)})" if p >= 0.001 else " (p < 0.001)"
        first, *partners = (each.name for each in relation.predictors)
        if partners and self.evidence.has_margins(relation):
            claim = f"how {subject} goes with {first} depends on {listed(partners)}"
            if math.isnan(p):
                return f"in this fit, {claim}"
            if self.verdicts.is_unclear(relation):
                return f"the data does not show clearly that {claim}{test}"
            return claim + test
        names = f"{relation.names} together" if partners else first
        if math.isnan(p):
            return f"in this fit, {subject} goes with {names}"
        strength = "no clear" if self.verdicts.is_unclear(relation) else "a clear"
        return f"the data shows {strength} association of {subject} with {names}{test}"

    def _comparison(self, relation: Relation) -> Comparison | None:
        if relation.is_interaction:
            terms = self.evidence.design.formula.terms
            is_product = all(len(terms[k]) == len(relation.predictors) == 2 for k in relation.terms)  # not I(a/b)
            return self._interaction(*relation.predictors) if is_product else None
        compare = {"line": self._line, "category": self._levels, "curve": self._curve}
        return compare[relation.predictors[0].kind](relation)

    def _line(self, relation: Relation) -> Comparison | None:
        if not math.isfinite((slope := self.evidence.slope(relation)).value):
            return None
        words = f"where {relation.predictors[0].step.words}, {self.units.subject} is {self.units.stated(slope)}"
        return Comparison(words, not slope.may_be_zero)

    def _levels(self, relation: Relation) -> Comparison | None:
        (predictor,), found, units = relation.predictors, self.evidence.along(relation), self.units
        levels, known = predictor.points, _comparable(found)
        if len(known) < 2:
            return None
        lowest, *rest = known[np.argsort(_rounded(found.values[known]), kind="stable")]
        widest = self.evidence.contrast(found, rest[-1], lowest, len(levels))
        if len(levels) == 2:
            opening = f"where {predictor.at(levels[rest[0]])} rather than {levels[lowest]}"
            words = f"{opening}, {units.subject} is {units.stated(widest)}"
        elif len(known) == len(levels) <= _LEVELS_NAMED:
            changes = [units.stated(widest, f"for {levels[rest[-1]]}")]
            changes += [f"{units.change(found.values[k] - found.values[lowest])} for {levels[k]}" for k in rest[-2::-1]]
            words = f"against rows where {predictor.at(levels[lowest])}, {units.subject} is {listed(changes)}"
        else:
            some = "" if len(known) == len(levels) else " that can be compared"
            words = (
                f"among the {len(known):,} levels of {predictor.name}{some}, {units.subject} is lowest for "
                f"{levels[lowest]} and highest for {levels[rest[-1]]}, where it is {units.stated(widest)}"
            )
        return Comparison(words, not widest.may_be_zero)

    def _curve(self, relation: Relation) -> Comparison | None:
        (predictor,), found, units = relation.predictors, self.evidence.along(relation), self.units
        if len(known := _comparable(found)) < 3:
            return None
        points, heights = predictor.points, _rounded(found.values[known])
        turns = known[_turns(heights)]
        if len(turns) > _MOST_LEGS + 1:
            lowest, highest = known[[heights.argmin(), heights.argmax()]]
            return Comparison(
                f"as {predictor.name} goes up, the fit rises and falls several times; {units.subject} is "
                f"{units.change(found.values[highest] - found.values[lowest])} near {predictor.at(points[highest])}, "
                f"its peak, against its low near {predictor.at(points[lowest])}",
                is_plain=False,
            )
        legs = [self.evidence.contrast(found, b, a) for a, b in pairwise(turns)]
        moves = ", then ".join(map(_move, legs))
        if len(turns) == 2:  # two halves show how its slope changes
            turns = known[[0, len(known) // 2, -1]]
            legs = [self.evidence.contrast(found, b, a) for a, b in pairwise(turns)]
        told = [units.stated(leg, f"at {predictor.at(points[k])}") for leg, k in zip(legs, turns[1:], strict=True)]
        return Comparison(
            f"as {predictor.name} goes up, {units.subject} {moves}; from {predictor.at(points[turns[0]])} it is "
            + ", and from there ".join(told),
            is_plain=not all(leg.may_be_zero for leg in legs),
        )

    def _interaction(self, *pair: Predictor) -> Comparison | None:
        """One comparison in the focus, at settings of its partner. A slope makes the simplest focus."""
        if any(each.kind == "curve" for each in pair):
            return None
        focus, partner = sorted(pair, key=lambda each: each.kind != "line")
        own = focus.step.ends if focus.kind == "line" else _settings(focus)[0]
        settings, places = _settings(partner)
        if not (focus.column and partner.column) or focus.column == partner.column:
            return None
        if own is None or not 4 <= len(own) * len(settings) <= limits.MEANS:
            return None
        cells = {focus.column: np.repeat(own, len(settings)), partner.column: np.tile(settings, len(own))}
        found, index = self.evidence.at(focus, cells), np.arange(len(own) * len(settings)).reshape(len(own), -1)
        if focus.kind == "line":
            base, other, opening = 0, 1, f"where {focus.step.words}"
        else:
            base, other = _most_varying(found, index)
            opening = f"where {focus.at(own[other])} rather than {own[base]}"
        changes = found.less(index[other], index[base])
        if len(known := _comparable(changes)) < 2:
            return None
        order = known[np.argsort(_rounded(changes.values[known]), kind="stable")]
        subject, change = self.units.subject, self.units.change
        if np.isnan(changes.estimates[order]).any():  # as where effects absorb the focus
            base, other = known if len(known) == 2 else order[[0, -1]]
            gap = self.units.stated(self.evidence.contrast(changes, other, base, len(settings)), places[other])
            return Comparison(f"{opening}, {subject} is {gap}, beyond any difference {places[base]}")
        if len(order) > _LEVELS_NAMED:
            low, high = (f"{change(changes.values[k])} {places[k]}" for k in order[[0, -1]])
            return Comparison(f"{opening}, {subject} is between {low} and {high}")
        told = [f"{change(changes.values[k])} {places[k]}" for k in known]
        return Comparison(f"{opening}, {subject} is {listed(told)}")


def _move(leg: Contrast) -> str:
    if not leg.value:
        return "stays level"
    verb = "rise" if leg.value > 0 else "fall"
    return f"may {verb}" if leg.may_be_zero else f"{verb}s"


def _settings(predictor: Predictor) -> tuple[Array, list[str]]:
    """Its levels, or the two ends of its range, each with words for the place."""
    if predictor.kind == "category":
        return predictor.points, [f"when {predictor.at(level)}" for level in predictor.points]
    if is_condition(predictor.factor.expression):
        ends = np.empty(0) if predictor.step.ends is None else predictor.step.ends[::-1]
        return ends, [f"when {predictor.step.words}", "otherwise"]
    ends = predictor.points[[0, -1]] if len(predictor.points) else predictor.points
    return ends, [f"at {predictor.at(end)}" for end in ends]


def _rounded(values: Floats) -> Floats:
    """From the lowest, as shares of their range, so that rounding errors break no tie."""
    return np.round((values - values.min()) / (np.ptp(values) or 1), 9)


def _comparable(found: Combinations) -> Integers:
    """The largest set of them whose differences the data determines."""
    rest, best = np.flatnonzero(np.isfinite(found.values)), np.empty(0, int)
    while len(rest) > len(best):
        joined = ~np.isnan(found.less(rest, np.full(len(rest), rest[0])).estimates)
        best, rest = max(best, rest[joined], key=len), rest[~joined]
    return best


def _most_varying(found: Combinations, index: Integers) -> tuple[int, int]:
    """The two rows of a table of means whose difference varies most from column to column; the lower first."""
    means, is_known = found.values[index], np.isin(index, _comparable(found))
    if (is_known.sum(axis=1) > 1).sum() > 1:  # else effects absorb a margin, and no two means can be compared
        means = np.where(is_known, means, np.nan)
    gaps = means[None] - means[:, None]
    spreads = np.nan_to_num(np.fmax.reduce(gaps, axis=2) - np.fmin.reduce(gaps, axis=2))
    first, second = map(int, np.unravel_index(_rounded(spreads).argmax(), spreads.shape))
    return (first, second) if np.nansum(gaps[first, second]) >= 0 else (second, first)


def _turns(heights: Floats) -> list[int]:
    """The ends of a curve, and each peak or low that it comes back from by more than a little."""
    turns, extreme, direction = [0], 0, 0.0
    for k, height in enumerate(heights):
        move = height - heights[extreme]
        if move * direction > 0:
            extreme = k
        elif abs(move) > _LEAST_LEG:
            if direction:
                turns.append(extreme)
            extreme, direction = k, np.sign(move)
    return [*turns, len(heights) - 1]
