"""A formula's factors in another language.

Arithmetic is multiplied out in exact fractions, about the middle of each column's range. What would cancel in doubles,
such as the powers of a year or a timestamp times a rate, cancels here instead.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from itertools import product

import numpy as np

from leastwise.data.levels import level_of
from leastwise.design.design import Design
from leastwise.design.filling import MEAN_LEVEL, OTHER_LEVEL, Filling
from leastwise.design.formula import expressions as tree
from leastwise.design.formula.expressions import (
    Call,
    Chain,
    Choice,
    Expression,
    Name,
    Number,
    Shorthand,
    Text,
    settings_of,
    spelt,
)
from leastwise.design.formula.syntax import MISSING_LEVEL, Factor
from leastwise.design.functions import seasons, splines
from leastwise.design.functions.cohorts import Cohorts
from leastwise.design.functions.conditions import code_of, literal_number
from leastwise.design.functions.derived_levels import interval_names
from leastwise.design.time.cadence import SECONDS
from leastwise.errors import LeastwiseError
from leastwise.output.expression.languages import Language
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.wording import printable

Monomial = tuple[str, ...]  # its factors, as written in the language, in order and repeated for a power
Polynomial = dict[Monomial, Fraction]

ALWAYS = "1 = 1"

_MOST_MONOMIALS = 500
_SUMMED_TOGETHER = 40  # SQLite refuses a tree deeper than 1,000
_SIGNS = {"==": "=", "!=": "<>"}
_FUNCTIONS = {
    "log": ("{0} > 0", "LN({0})"),
    "log10": ("{0} > 0", "LOG10({0})"),
    "log2": ("{0} > 0", f"LN({{0}}) / {math.log(2)!r}e0"),
    "log1p": ("{0} > -1", "LN(1 + {0})"),
    "sqrt": ("{0} >= 0", "SQRT({0})"),
    "exp": ("{0} < 709", "EXP({0})"),
}


def constant(value: Fraction | float) -> Polynomial:
    return {(): Fraction(value)}


def added(*several: Polynomial) -> Polynomial:
    total: Polynomial = defaultdict(Fraction)
    for monomial, coefficient in (item for each in several for item in each.items()):
        total[monomial] += coefficient
    return total


@dataclass(frozen=True)
class Translator:
    design: Design
    language: Language
    filling: Filling
    coverable: frozenset[str]  # the columns in which a row may have a gap and still be predicted

    def checked(self, text: str) -> str:
        if len(text) > self.language.longest:
            raise LeastwiseError(
                f"This model is too long for {self.language.title} ({self.language.longest:,} characters). "
                "Use predict()."
            )
        return text

    def summed(self, addends: list[str]) -> str:
        while len(addends) > _SUMMED_TOGETHER:
            starts = range(0, len(addends), _SUMMED_TOGETHER)
            addends = [self.summed(addends[start : start + _SUMMED_TOGETHER]) for start in starts]
        return self.checked(f"({' + '.join(addends)})" if addends[1:] else addends[0])

    def text(self, polynomial: Polynomial) -> str:
        addends = [
            " * ".join([self.language.number(float(factor))] * (factor != 1 or not monomial) + list(monomial))
            for monomial, factor in polynomial.items()
        ]
        return self.summed(addends) if addends[1:] else self.checked(f"({addends[0]})")

    def times(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if len(a) * len(b) > _MOST_MONOMIALS:
            return {(self.text(a), self.text(b)): Fraction(1)}
        return added(*({tuple(sorted(m + n)): x * y} for (m, x), (n, y) in product(a.items(), b.items())))

    def column(self, factor: Factor, part: int) -> Polynomial:
        if factor.width > 1 and not factor.degree:
            return self.spline(factor, np.eye(factor.width)[part])
        return reduce(self.times, [self.value(factor.expression, centred=True)] * (part + 1))

    def spline(self, factor: Factor, weights: Floats) -> Polynomial:
        """One combination of its basis, as a polynomial on each interval."""
        call, number = factor.expression, self.language.number
        assert isinstance(call, Call) and call.knots
        pieces = splines.pieces(call.function, call.knots.degree, settings_of(call, self.design.spec.learned))
        x, choices = self.plain(call.argument), []
        for k, polynomial in enumerate(np.tensordot(weights, pieces.coefficients, 1).T.tolist()):
            along = f"({x} - {number(float(pieces.origins[k]))}) / {number(pieces.span)}"
            horner = number(polynomial.pop())
            for term in reversed(polynomial):
                horner = f"({number(term)} + {along} * {horner})"
            sign, edge = ("<", pieces.breaks[k]) if k < len(pieces.breaks) else (">=", pieces.breaks[-1])
            choices.append((f"{x} {sign} {number(float(edge))}", horner))
        return self._opaque(self.language.cases(choices))

    def levels(self, factor: Factor) -> dict[str, str]:
        """The condition for each level, to be tried in order: the last may take any value that is left."""
        name, filling = factor.column or "", self.filling
        conditions = {level: self._has_level(factor, level) for level in self.design.levels_of(factor)}
        if name in filling.pooled:
            rest = OTHER_LEVEL if conditions.pop(OTHER_LEVEL, None) else MEAN_LEVEL
            takes_gaps = factor.keeps_missing or name in filling.with_missing_level
            conditions[rest] = ALWAYS if takes_gaps else f"NOT({self._is_empty(name)})"
        elif name in filling.with_missing_level and MISSING_LEVEL not in conditions:
            conditions[MEAN_LEVEL] = self._is_empty(name)
        return conditions

    def _is_empty(self, name: str) -> str:
        return self.language.is_empty(name, self.design.variables[name].kind == "category")

    def _has_level(self, factor: Factor, level: str) -> str:
        expression, number = factor.expression, self.language.number
        if isinstance(expression, Name) and not expression.lag:
            if level == MISSING_LEVEL and self.design.variables[expression.name].kind != "category":
                return self._is_empty(expression.name)
            return self.language.has_level(expression.name, level)
        if call := tree.adoption_in(expression):
            cohorts = Cohorts.from_settings(settings_of(call, self.design.spec.learned))
            return f"{self.plain(cohorts.condition(call, level))} = 1"
        if isinstance(expression, Call) and expression.knots:
            breaks, x = settings_of(expression, self.design.spec.learned), self.plain(expression.argument)
            k = interval_names(breaks, expression.knots).index(level)
            signs = ">=" if level[0] == "[" else ">", "<=" if level[-1] == "]" else "<"
            edges = [(sign, edge) for sign, edge in zip(signs, breaks[k:], strict=False) if math.isfinite(edge)]
            return self.language.both([f"{x} {sign} {number(edge)}" for sign, edge in edges])
        names = seasons.NAMES.get(expression.function, ()) if isinstance(expression, Call) else ()
        value = names.index(level) + 1 if names else {"False": 0, "True": 1}.get(level, level)
        return f"{self.plain(expression)} = {number(float(value))}"

    def plain(self, expression: Expression) -> str:
        return self.text(self.value(expression, centred=False))

    def value(self, expression: Expression, centred: bool) -> Polynomial:
        match expression:
            case Name(name, lag) if not lag:
                return self._input(name, centred)
            case Number(text):
                return constant(int(text) if text.isdecimal() and len(text) < 40 else float(text))
            case Shorthand(_, inside) | Call("", inside):
                return self.value(inside, centred)
            case Choice():
                return self._opaque(self._chosen(expression))
            case Call(function, inside) if function != "not":
                return self._call(expression, function, inside, centred)
            case Chain(first, rest) if not tree.is_condition(expression):
                return reduce(
                    lambda a, step: self._operate(a, step[0], step[1], centred), rest, self.value(first, centred)
                )
            case Chain() | Call():
                return self._opaque(self._truth(expression))
        raise LeastwiseError(
            f"{printable(spelt(expression))} needs other rows, so {self.language.title} for one row cannot express it. "
            "Use predict(), or add that column to the data and fit again."
        )

    def _opaque(self, text: str) -> Polynomial:
        return {(self.checked(text),): Fraction(1)}

    def _input(self, name: str, centred: bool) -> Polynomial:
        kind, low, high = self.design.variables[name][:3]
        low, high = low or 0.0, high or 0.0
        is_far = (centred or abs(low) > 2**53) and min(abs(low), abs(high)) > high - low
        centre = round(low / 2 + high / 2) if is_far else 0
        if kind == "boolean":
            truths = ((self.language.has_level(name, level), str(k)) for k, level in enumerate(("False", "True")))
            return self._opaque(self._filled(name, self.language.cases(truths), 0))
        if codes := kind == "category" and self.design.spec.value_labels.get(name):
            levels = {*codes, *self.design.variables[name].levels} - {MISSING_LEVEL}
            coded = sorted((code_of(name, level, codes), level) for level in levels)
            cases = ((self.language.has_level(name, level), self.language.number(code)) for code, level in coded)
            return self._opaque(self.language.cases(cases))
        unit = 86_400 if kind == "date" else 1
        text = self.language.column(name, centre) if kind == "number" else self.language.seconds(name, centre * unit)
        text = self._filled(name, text if unit == 1 else f"({text} / {unit})", centre)
        return self._opaque(text) | (constant(centre) if centre else {})

    def _filled(self, name: str, value: str, centre: int) -> str:
        if (mean := self.filling.means.get(name)) is None:
            return value
        return self.language.either(self._is_empty(name), self.language.number(float(Fraction(mean) - centre)), value)

    def _season(self, function: str, name: str) -> str:
        language = self.language
        part = language.season("month" if function == "quarter" else function, name)
        if function == "quarter":
            part = language.cases((f"{part} <= {3 * k}", str(k)) for k in (1, 2, 3, 4))
        if (mean := self.filling.means.get(name)) is None:
            return part
        variable = self.design.variables[name]
        times = np.array([mean * SECONDS[variable.kind]])
        (usual,) = seasons.part_of(function, np.floor(times + variable.offsets(times)).astype("M8[s]"))
        return language.either(self._is_empty(name), str(int(usual)), part)

    def _is_gap(self, expression: Expression) -> str:
        """Before any filling."""
        if isinstance(expression, Name) and not expression.lag:
            return self._is_empty(expression.name)
        return self.language.is_undefined(replace(self, filling=Filling()).plain(expression))

    def _chosen(self, choice: Choice) -> str:
        language, (value, *others) = self.language, map(self.plain, choice.options)
        if choice.condition is not None:
            truth = self._truth(choice.condition)
            return language.cases([(f"{truth} = 1", value), (f"{truth} = 0", others[0])])
        for other in others:
            present = language.first_defined(value, other)
            if choice.function in tree.EXTREMES:
                present = language.first_defined(self._extreme(choice.function, value, other), present)
            value = self.checked(present)
        return value

    def _extreme(self, function: str, x: str, y: str) -> str:
        smaller, larger = (x, y) if function == "pmin" else (y, x)
        return self.language.cases([(f"{x} < {y}", smaller), (f"{x} >= {y}", larger)])

    def _call(self, call: Call, function: str, inside: Expression, centred: bool) -> Polynomial:
        if function == "-":
            return self.times(constant(-1), self.value(inside, centred))
        if function == "scale":
            mean, deviation = settings_of(call, self.design.spec.learned)
            return self.times(constant(1 / deviation), added(self.value(inside, centred), constant(-mean)))
        if function in tree.SPLINES:
            return self.spline(Factor("", call), np.ones(1))
        if function in tree.CALENDAR:
            return self._opaque(self._season(function, spelt(inside)))
        if function == "is.na":
            return self._opaque(self.language.either(self._is_gap(inside), "1", "0"))
        x = self.plain(inside)
        if function not in _FUNCTIONS:
            return self._opaque(f"{function.upper()}({x})")
        domain, value = _FUNCTIONS[function]  # outside which some databases would stop with an error
        return self._opaque(self.language.cases([(domain.format(x), value.format(x))]))

    def _operate(self, a: Polynomial, operator: str, operand: Expression, centred: bool) -> Polynomial:
        b, cases = self.value(operand, centred), self.language.cases
        number = b[()] if list(b) == [()] else None
        if operator in "+-":
            return added(a, self.times(constant(-1 if operator == "-" else 1), b))
        if operator == "*" or (operator == "/" and number):
            return self.times(a, constant(1 / number) if operator == "/" and number else b)
        if operator == "^" and number in range(1, limits.POWER + 1):
            return reduce(self.times, [a] * int(number or 0))
        x, y = self.text(a), self.text(b)
        if operator == "/":
            return self._opaque(cases([(f"{y} <> 0", f"{x} / {y}")]))
        if operator == "^":
            domain = "<>" if number is not None and number.denominator == 1 else ">=" if number and number > 0 else ">"
            return self._opaque(cases([(f"{x} {domain} 0", f"POWER({x}, {y})")]))
        return self._opaque(self._extreme(operator, x, y))

    def _truth(self, condition: Expression) -> str:
        """0 or 1."""
        match condition:
            case Shorthand(_, inside) | Call("", inside):
                return self._truth(inside)
            case Call("not", inside):
                return f"(1 - {self._truth(inside)})"
            case Chain(_, (("and" | "or" as word, _), *_)):
                truths = list(map(self._truth, tree.operands(condition)))
                if self.coverable.isdisjoint(tree.names_in(condition)):
                    return self._joined(word, truths)
                # One false part settles "and", and one true part "or", whatever is unknown of the rest.
                decisive, neutral = "01" if word == "and" else "10"
                known = self._joined(word, [self.language.first_defined(truth, neutral) for truth in truths])
                return self.checked(self.language.either(f"{known} = {decisive}", decisive, self._joined(word, truths)))
            case Chain(left, ((sign, right),)) if sign in tree.COMPARISONS:
                return self._comparison(left, sign, right)
        return f"ABS(SIGN({self.plain(condition)}))"

    def _joined(self, word: str, truths: list[str]) -> str:
        return f"({' * '.join(truths)})" if word == "and" else f"SIGN({self.summed(truths)})"

    def _comparison(self, left: Expression, sign: str, right: Expression) -> str:
        words = [
            side.name
            for side in (left, right)
            if isinstance(side, Name) and not side.lag and self.design.variables[side.name].kind == "category"
        ]
        literals = [side.value for side in (left, right) if isinstance(side, Text)]
        if len(words) == 1 and not literals and words[0] in self.design.spec.value_labels:
            words = []
        if words and not literals:
            raise LeastwiseError(
                f"{self.language.title} cannot compare {printable(words[0])} with a column. Use predict()."
            )
        if words:
            is_level = self.language.has_level(words[0], level_of(literals[0]))
            is_known = ALWAYS if words[0] in self.filling.with_missing_level else f"NOT({self._is_empty(words[0])})"
            return self.language.cases([(is_level, str(int(sign == "=="))), (is_known, str(int(sign != "==")))])
        x, y = self._compared(left, right), self._compared(right, left)
        holds = f"{x} {_SIGNS.get(sign, sign)} {y}"
        return self.language.cases([(holds, "1"), (f"NOT({holds})", "0")])

    def _compared(self, side: Expression, other: Expression) -> str:
        if not isinstance(side, Text):
            return self.plain(side)
        kind = self.design.variables[other.name].kind if isinstance(other, Name) else ""
        return self.language.number(float(literal_number(side.value, other, kind)))
