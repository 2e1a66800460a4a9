"""An expression's value in another language, as predict() works it out."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import reduce

import numpy as np

from leastwise.design.design import Design
from leastwise.design.filling import Filling
from leastwise.design.formula import expressions as tree
from leastwise.design.formula.expressions import Call, Chain, Choice, Expression, Name, Number, Shorthand, Text
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions import splines
from leastwise.design.functions.conditions import literal_number
from leastwise.errors import LeastwiseError
from leastwise.output.expression import shapes
from leastwise.output.expression.inputs import Inputs
from leastwise.output.expression.languages import Language, storage_of
from leastwise.output.expression.operations import INFINITY, Bounded, Operations, Ordinary, Whole
from leastwise.output.expression.polynomials import Algebra, Polynomial, Ratio, added, alone, constant, scaled
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable

DOUBT = 4e-15  # how far several roundings may move a value, relative to its size

_SIGNS = {"==": "=", "!=": "<>"}
_MIRRORED = str.maketrans("<>", "><")


@frozen
class Translator:
    inputs: Inputs
    coverable: frozenset[str]  # the columns in which a row may have a gap and still be predicted
    is_covered: bool = False  # within a function that may have a value where this has none
    is_gap_tested: bool = False  # within one that asks whether this has a value

    @property
    def design(self) -> Design:
        return self.inputs.design

    @property
    def language(self) -> Language:
        return self.inputs.language

    @property
    def operations(self) -> Operations:
        return self.inputs.operations

    @property
    def algebra(self) -> Algebra:
        return Algebra(self.operations)

    def column(self, factor: Factor, part: int) -> Polynomial:
        if factor.width > 1 and not factor.degree:
            return self.spline(factor, np.eye(factor.width)[part])
        return reduce(self.algebra.times, [self.centred(factor.expression)] * (part + 1))

    def spline(self, factor: Factor, weights: Floats) -> Polynomial:
        """One combination of its basis, as a polynomial on each interval."""
        call, number = factor.expression, self.language.number
        assert isinstance(call, Call) and call.knots
        pieces = splines.pieces(call.function, call.knots.degree, tree.settings_of(call, self.design.spec.learned))
        x, choices = self.plain(call.argument), []
        for k, polynomial in enumerate(np.tensordot(weights, pieces.coefficients, 1).T.tolist()):
            along = f"({x} - {number(float(pieces.origins[k]))}) / {number(pieces.span)}"
            horner = number(polynomial.pop())
            for term in reversed(polynomial):
                horner = f"({number(term)} + {along} * {horner})"
            sign, edge = ("<", pieces.breaks[k]) if k < len(pieces.breaks) else (">=", pieces.breaks[-1])
            choices.append((f"{x} {sign} {number(float(edge))}", horner))
        reach = number(float(pieces.span) * 1e90)  # beyond which a cube would overflow
        near = self.language.cases([(f"ABS({x}) < {reach}", self.language.cases(choices))])
        return alone(Ordinary(self.operations.checked(near)))

    def centred(self, expression: Expression) -> Polynomial:
        """About the middle of each value's range, so that the powers of a year keep their digits."""
        return self.algebra.polynomial(self._ratio(expression, centred=True))

    def plain(self, expression: Expression) -> str:
        """Undefined where it is infinite."""
        return self.algebra.quotient(self._ratio(expression, centred=False))

    def extended(self, expression: Expression) -> str:
        """With INFINITY where it is infinite."""
        if not shapes.may_be_infinite(expression):
            return self.plain(expression)
        return f"({self._opaque(expression, with_infinity=True)})"

    def margin(self, *sides: Expression) -> str | None:
        """How far doubles may be from predict(), which does not round between steps. None if they cannot differ."""
        several = [part for side in sides for part in self._rounded_often(side)]
        ratios = [ratio for part in several if (ratio := self._ratio(part, centred=False)).constant is None]
        polynomials = [polynomial for ratio in ratios for polynomial in ratio]
        factors = {factor for each in polynomials for monomial in each for factor in monomial}
        wholes = [self.operations.is_whole(factor) for factor in sorted(factors) if not isinstance(factor, Whole)]
        are_short = all(value.denominator <= 1024 for each in polynomials for value in each.values())
        if are_short and not wholes:
            return None
        if self.is_gap_tested:
            raise LeastwiseError(
                f"{self.language.title} cannot round {printable(tree.spelt(several[0]))} as predict() does. "
                "Add it to the data as a column, and fit again."
            )
        sizes = self.operations.summed([size for side in sides for size in self._sizes(side)])
        margin = f"{self.language.number(DOUBT)} * ({sizes} + 1e-290)"
        if not are_short:
            return margin
        is_exact = self.language.first_defined(self.language.either(self.language.both(wholes), "1", "0"), "0")
        return self.language.either(f"{is_exact} = 1", "0", margin)

    def is_clear(self, x: str, y: str, margin: str) -> str:
        """That rounding cannot have decided which is the larger."""
        return f"ABS({x} - {y}) >= {margin}"

    def _rounded_often(self, expression: Expression) -> Iterator[Expression]:
        if tree.is_condition(expression):
            return
        if shapes.is_arithmetic(expression) and shapes.roundings(expression) > 1:
            yield expression
        for operand in shapes.passed_on(expression) or tree.operands(expression):
            yield from self._rounded_often(operand)

    def _sizes(self, expression: Expression) -> Iterator[str]:
        if not (operands := shapes.passed_on(expression)):
            yield self.language.first_defined(self.algebra.size(self._ratio(expression, centred=False)), "0")
        for operand in operands:
            yield from self._sizes(operand)

    def _ratio(self, expression: Expression, centred: bool) -> Ratio:
        match expression:
            case Name(name, lag) if not lag:
                return Ratio(self.inputs.column(name, centred))
            case Name() | Text():
                raise LeastwiseError(
                    f"{printable(tree.spelt(expression))} needs other rows, so {self.language.title} for one row "
                    "cannot express it. Use predict(), or add that column to the data and fit again."
                )
            case Number(text):
                return Ratio(constant(int(text) if text.isdecimal() and len(text) < 40 else float(text)))
            case Shorthand(_, inside) | Call("", inside):
                return self._ratio(inside, centred)
            case Call("-", inside):
                above, below = self._ratio(inside, centred)
                return Ratio(scaled(above, -1), below)
            case Call("scale", inside):
                mean, deviation = tree.settings_of(expression, self.design.spec.learned)
                value = added(self.algebra.polynomial(self._ratio(inside, centred)), constant(-mean))
                if not centred:  # so that the mean itself gives zero
                    value = alone(Ordinary(self.algebra.text(value)))
                return Ratio(scaled(value, Fraction(1 / deviation)))
            case Call(function) if function in tree.SPLINES:
                return Ratio(self.spline(Factor("", expression), np.ones(1)))
            case Chain(base, (("^", exponent),)) if shapes.is_whole_power(power := shapes.literal(exponent)):
                operator, value_of_base = "*" if (power or 0) > 0 else "/", self._ratio(base, centred)
                steps = [value_of_base] * int(abs(power or 0))
                return reduce(lambda a, b: self.algebra.operate(a, operator, b), steps, Ratio(constant(1)))
            case Chain(first, rest) if rest[0][0] in ("+", "-", "*", "/"):
                total = self._ratio(first, centred)
                for operator, operand in rest:
                    total = self.algebra.operate(total, operator, self._ratio(operand, centred))
                return total
        text = self._opaque(expression, with_infinity=False)
        self.operations.checked(text)
        if centre := centred and shapes.middle_of(expression, self.design.variables):
            moved = type(text)(f"({text} - {self.language.number(centre)})")
            return Ratio(alone(moved) | constant(centre))
        return Ratio(alone(text))

    def _opaque(self, expression: Expression, with_infinity: bool) -> str:
        """What cannot be multiplied out."""
        operations = self.operations
        match expression:
            case Call("is.na", inside):
                return Whole(operations.double(self.language.either(self._is_gap(inside), "1", "0")))
            case _ if tree.is_condition(expression):
                return Whole(operations.double(self.truth(expression)))
            case Call(function, inside) if function in tree.CALENDAR:
                return Whole(operations.double(self.inputs.season(function, tree.spelt(inside))))
            case Shorthand(_, inside) | Call("", inside):
                return self.extended(inside)
            case Call("-", inside):
                return f"(0 - {self.extended(inside)})"
            case Call(function, inside):
                return self._function(function, inside, with_infinity)
            case Choice():
                value = operations.double(self._chosen(expression))
            case Chain(base, (("^", exponent),)):
                known = self._ratio(exponent, centred=False).constant
                x, y = operations.double(self.plain(base)), self.plain(exponent)
                value = operations.double(operations.power(x, y, None if known is None else float(known)))
            case _:
                assert isinstance(expression, Chain)
                value = self.extended(expression.first)
                for function, operand in expression.rest:
                    value = operations.extreme(function, value, self.extended(operand))
        if shapes.may_be_infinite(expression) and not with_infinity:
            return operations.finite(value)
        return Ordinary(value) if _are_ordinary(expression) else value

    def _function(self, function: str, inside: Expression, with_infinity: bool) -> str:
        takes_infinity = function == "exp" or (with_infinity and function == "abs")
        x = self.extended(inside) if takes_infinity else self.plain(inside)
        if not any(tree.names_in(inside)):
            x = self.operations.double(x)
        value = self.operations.function(function, x, with_infinity)
        if with_infinity and not takes_infinity and shapes.may_be_infinite(inside):
            x, infinity = self.extended(inside), self.language.number(INFINITY)
            value = self.language.either(f"{f'ABS({x})' if function == 'asinh' else x} >= {infinity}", x, value)
        if function in ("log", "log2", "log10", "cos"):
            return Bounded(value)
        return Ordinary(value) if function == "sqrt" or (function != "exp" and _are_ordinary(inside)) else value

    def _is_gap(self, expression: Expression) -> str:
        """Before any filling."""
        if isinstance(expression, Name) and not expression.lag:
            return self.inputs.is_empty(expression.name)
        unfilled = replace(self, inputs=replace(self.inputs, filling=Filling()), is_covered=True, is_gap_tested=True)
        return self.language.is_undefined(unfilled.extended(expression))

    def _chosen(self, choice: Choice) -> str:
        within = replace(self, is_covered=True, is_gap_tested=self.is_gap_tested or choice.condition is None)
        language, (value, *others) = self.language, map(within.extended, choice.options)
        if choice.condition is not None:
            truth = within.truth(choice.condition)
            return language.cases([(f"{truth} = 1", value), (f"{truth} = 0", others[0])])
        for other in others:
            present = language.first_defined(value, other)
            if choice.function in tree.EXTREMES:
                present = language.first_defined(self.operations.extreme(choice.function, value, other), present)
            value = self.operations.checked(present)
        return value

    def truth(self, condition: Expression) -> str:
        """0 or 1."""
        match condition:
            case Shorthand(_, inside) | Call("", inside):
                return self.truth(inside)
            case Call("not", inside):
                return f"(1 - {self.truth(inside)})"
            case Call("is.na"):
                return self.plain(condition)
            case Chain(_, (("and" | "or" as word, _), *_)):
                within = replace(self, is_covered=self.is_covered or tree.covers_gaps(condition))
                truths = list(map(within.truth, tree.operands(condition)))
                if not within.is_covered and self.coverable.isdisjoint(tree.names_in(condition)):
                    return self._joined(word, truths)
                # One false part settles "and", and one true part "or", whatever is unknown of the rest.
                decisive, neutral = "01" if word == "and" else "10"
                known = self._joined(word, [self.language.first_defined(truth, neutral) for truth in truths])
                either = self.language.either(f"{known} = {decisive}", decisive, self._joined(word, truths))
                return self.operations.checked(either)
            case Chain(left, ((sign, right),)) if sign in tree.COMPARISONS:
                return self._comparison(left, sign, right)
        return self._ordered(condition, "!=", Number("0"))

    def _joined(self, word: str, truths: list[str]) -> str:
        return f"({' * '.join(truths)})" if word == "and" else f"SIGN({self.operations.summed(truths)})"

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
            return self.inputs.equals(words[0], literals[0], sign == "==")
        left, right = self._as_number(left, right), self._as_number(right, left)
        for column, other, facing in ((left, right, sign), (right, left, sign.translate(_MIRRORED))):
            if self._is_single(column) and (value := shapes.literal(other)) is not None and abs(value) < 3e38:
                return self._ordered_as_singles(column, facing, float(value))
        return self._ordered(left, sign, right)

    def _is_single(self, side: Expression) -> bool:
        return isinstance(side, Name) and not side.lag and storage_of(self.design, side.name).is_single

    def _ordered_as_singles(self, column: Expression, sign: str, value: float) -> str:
        """0.1 means the nearest 32-bit float, so any double that rounds to that is equal to it."""
        nearest = np.float32(value)
        neighbours = np.nextafter(nearest, np.array([-np.inf, np.inf], np.float32)).tolist()
        low, high = (Number(repr((float(nearest) + neighbour) / 2)) for neighbour in neighbours)
        if sign not in ("==", "!="):
            return self._ordered(column, sign, low if sign in ("<", ">=") else high)
        is_equal = self._joined("and", [self._ordered(column, ">", low), self._ordered(column, "<", high)])
        return is_equal if sign == "==" else f"(1 - {is_equal})"

    def _ordered(self, left: Expression, sign: str, right: Expression) -> str:
        margin, names = self.margin(left, right), (*tree.names_in(left), *tree.names_in(right))
        if any(abs(self.design.variables[name].low or 0) > 2**53 for name in names if name in self.design.variables):
            left, right = Chain(left, (("-", right),)), Number("0")  # a double would round each side
        x, y = self.extended(left), self.extended(right)
        holds = self.operations.holds(x, _SIGNS.get(sign, sign), y)
        truth = self.language.cases([(holds, "1"), (f"NOT({holds})", "0")])
        return self.operations.checked(self.language.cases([(self.is_clear(x, y, margin), truth)]) if margin else truth)

    def _as_number(self, side: Expression, other: Expression) -> Expression:
        if not isinstance(side, Text):
            return side
        kind = self.design.variables[other.name].kind if isinstance(other, Name) else ""
        return Number(repr(float(literal_number(side.value, other, kind))))


def _are_ordinary(expression: Expression) -> bool:
    """Whether its values are no more extreme than its cells."""
    match expression:
        case Call("exp"):
            return False
        case Chain(_, (("*" | "/" | "^", _), *_)):
            return False
    return all(map(_are_ordinary, shapes.passed_on(expression) or tree.operands(expression)))
