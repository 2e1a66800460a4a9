"""A formula as its reader sees it: predictors, and a relation for each of them and for each of their interactions."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from leastwise.design.design import Design, Variable, value_text
from leastwise.design.formula import syntax
from leastwise.design.formula.expressions import Call, Name, Shorthand, adoption_in, is_condition, names_in
from leastwise.design.formula.parser import parse
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions.derivatives import smooth_inputs
from leastwise.design.time.cadence import SECONDS
from leastwise.output.meanings.units import figure, logarithm_in
from leastwise.prediction.grid import evaluator
from leastwise.support.arrays import Array, Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed

_PERIODS = {"a year": 365.25 * 86_400, "a day": 86_400, "an hour": 3600, "a minute": 60, "a second": 1}
_POINTS = 201


class Step(NamedTuple):
    """The comparison that a sentence makes in a predictor with one slope."""

    words: str  # after "where"
    size: float  # in the factor
    ends: Floats | None = None  # two values of the input that are so far apart


@frozen(eq=False)
class Predictor:
    design: Design
    name: str
    kind: Literal["category", "line", "curve"]
    factor: Factor  # the first, of a curve's several
    column: str | None  # what to set in a grid; None if it is made of several

    @cached_property
    def points(self) -> Array:
        """Its levels, in an order that no baseline changes, or round values across its range."""
        if self.kind == "category":
            return np.array(sorted(self.design.levels_of(self.factor)), object)
        return _across(self.design.variables[self.column]) if self.column else np.empty(0)

    def at(self, point: str | float) -> str:
        if isinstance(point, str):
            return f"{self.name} is {point}"
        assert self.column
        return f"{self.column} = {value_text(self.design.variables[self.column], point)}"

    @cached_property
    def step(self) -> Step:
        expression = self.factor.expression
        if is_condition(expression):
            return Step(_condition(self.factor), 1.0, self._switching())
        if self.name != self.column:
            return Step(f"{self.name} is one unit higher", 1.0)
        variable = self.design.variables[self.name]
        middle = ((variable.low or 0) + (variable.high or 0)) / 2
        if logarithm := logarithm_in(expression):
            return Step(f"{self.name} is 1% higher", math.log(1.01) / logarithm[1], middle * np.array([1, 1.01]))
        words, size = seen_step(variable)
        ends = np.array([middle, middle + size])
        if not isinstance(expression, Name):
            size = float(np.diff(_values(self.design, self.factor, self.name, ends))[0])
        return Step(f"{self.name} is {words}", size, ends)

    def _switching(self) -> Floats | None:
        """A value where the condition fails, and one where it holds."""
        if not (self.column and len(self.points)):
            return None
        holds = _values(self.design, self.factor, self.column, self.points) == 1
        return self.points[[holds.argmin(), holds.argmax()]] if holds.any() and not holds.all() else None


@frozen(eq=False)
class Relation:
    """One predictor with all the terms of its curve, or the interaction of several."""

    predictors: tuple[Predictor, ...]
    terms: list[int] = field(default_factory=list)

    @property
    def names(self) -> str:
        return listed([each.name for each in self.predictors])

    @property
    def label(self) -> str:
        return f"the interaction of {self.names}" if self.is_interaction else self.names

    @property
    def is_interaction(self) -> bool:
        return len(self.predictors) > 1

    def lies_in(self, other: "Relation") -> bool:
        return set(self.predictors) < set(other.predictors)


def relations_of(design: Design) -> list[Relation]:
    """In the formula's order, but first the one that is instrumented, or else the one that was written first."""
    formula, made_of = design.formula, _predictors(design)
    found: dict[frozenset[Predictor], Relation] = {}
    for index, term in enumerate(formula.terms):
        if not any(adoption_in(factor.expression) for factor in term):
            predictors = tuple(dict.fromkeys(each for factor in term for each in made_of[factor]))
            found.setdefault(frozenset(predictors), Relation(predictors)).terms.append(index)
    relations = list(found.values())
    if formula.instrumented:
        return sorted(relations, key=lambda relation: relation.terms[-1] < len(formula.terms) - formula.instrumented)
    written = () if formula.is_positional else _written(parse(formula.text).terms, formula.dot)
    first = next((made_of[factor][0] for factor in written if factor in made_of), None)
    if leading := next((relation for relation in relations if first in relation.predictors), None):
        relations.remove(leading)
        return [leading, *relations]
    return relations


def _written(node: syntax.Terms | None, dot: tuple[str, ...]) -> Iterator[Factor]:
    match node:
        case Factor():
            yield node
        case syntax.Dot():
            yield from (Factor(name, Name(name)) for name in dot)
        case syntax.Crossing(base):
            yield from _written(base, dot)
        case syntax.Combination(operands):
            for *_, operand in operands:
                yield from _written(operand, dot)


def _predictors(design: Design) -> dict[Factor, list[Predictor]]:
    """Factors that vary smoothly with the same column belong to that column. Any other stands for itself."""
    factors, users = design.formula.factors, defaultdict[str, list[Factor]](list)
    for factor in factors:
        if not (design.levels_of(factor) or isinstance(factor.expression, Shorthand)):
            for name in _inputs(factor):
                users[name].append(factor)
    found = defaultdict[Factor, list[Predictor]](list)
    for name, shared in users.items():
        inputs = _inputs(shared[0])
        if len(set(names_in(shared[0].expression))) > 1 and all(len(users[each]) == 1 for each in inputs):
            continue
        own = [factor for factor in shared if len(_inputs(factor)) == 1] or shared
        is_line = len(own) == 1 and _has_one_slope(design, own[0], name)
        predictor = Predictor(design, name, "line" if is_line else "curve", own[0], name)
        for factor in shared:
            found[factor].append(predictor)
    for factor in (each for each in factors if each not in found):
        name, *more = dict.fromkeys(names_in(factor.expression))
        if design.levels_of(factor):
            found[factor].append(Predictor(design, factor.column or "", "category", factor, factor.column))
        else:
            label = f"whether {_condition(factor)}" if is_condition(factor.expression) else factor.label
            kind: Literal["line", "curve"] = "line" if factor.width == 1 else "curve"
            found[factor].append(Predictor(design, label, kind, factor, None if more else name))
    return dict(found)


def _inputs(factor: Factor) -> list[str]:
    smooth = smooth_inputs(factor.expression)
    return [name for name in dict.fromkeys(names_in(factor.expression)) if name in smooth]


def _has_one_slope(design: Design, factor: Factor, name: str) -> bool:
    """In the column, or in its logarithm."""
    if factor.width > 1 or set(names_in(factor.expression)) != {name}:
        return False
    if isinstance(factor.expression, Name) or logarithm_in(factor.expression):
        return True
    if len(points := _across(design.variables[name])) < 3:
        return False
    slopes = np.diff(_values(design, factor, name, points)) / np.diff(points)
    return bool(np.allclose(slopes, slopes[0], rtol=1e-6, atol=0))


def _values(design: Design, factor: Factor, name: str, points: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return evaluator(design, {name: points}).value(factor.expression).parts[0]


def _condition(factor: Factor) -> str:
    match factor.expression:
        case Call("is.na", Name(name)):
            return f"{name} is missing"
    return factor.label[2:-1] if factor.label.startswith("I(") else factor.label


def _span(variable: Variable) -> float:
    """Rounded, so that a shift of the column cannot take it across a power of ten."""
    return float(f"{(variable.high or 0) - (variable.low or 0):.6g}")


def _across(variable: Variable) -> Floats:
    if variable.low is None or variable.high is None or not 1e-290 < (span := _span(variable)) < 1e290:
        return np.empty(0)
    unit = 1.0 if variable.kind in SECONDS else 10.0 ** (math.floor(math.log10(span)) - 2)
    first, last = math.ceil(variable.low / unit - 1e-6), math.floor(variable.high / unit + 1e-6)
    return np.unique((float(first) + np.linspace(0, last - first, _POINTS).round()) * unit)


def seen_step(variable: Variable) -> tuple[str, float]:
    """A change of a size that the data has seen, in words and in the column's units."""
    span = _span(variable)
    if unit := SECONDS.get(variable.kind):
        seen = (name for name, seconds in _PERIODS.items() if span * unit >= 2 * seconds >= 2 * unit)
        name = next(seen, "a day" if unit > 1 else "a second")
        return f"{name} later", _PERIODS[name] / unit
    if not 0 < span < math.inf or 1 <= span < 1000:
        return "one unit higher", 1.0
    size = 10.0 ** (math.floor(math.log10(span)) - (span > 1))
    return f"{figure(size)} higher", size
