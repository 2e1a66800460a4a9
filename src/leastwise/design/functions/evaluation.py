"""Works out a factor's arithmetic on a batch. Sums, products, quotients and whole powers are not rounded."""

from collections.abc import Mapping
from dataclasses import field, replace
from itertools import zip_longest

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.expansion import PRECISE_DOUBLES, Expansion
from leastwise.data.columns import DOUBLE_ROUNDING, Numbers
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
    names_in,
    settings_of,
    spelt,
)
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions import conditions, seasons, splines
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.arrays import Array, Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable, quoted

_SMALLEST_EXACT = 2.0**-1022


@frozen(kw_only=True)
class Evaluator(conditions.Values):
    doubles: int
    clocks: Mapping[str, Array] = field(default_factory=dict)
    learned: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    strict: bool = True  # refuses what has no finite value, which otherwise is left NaN or infinite

    def take(self, rows: Integers | slice) -> "Evaluator":
        return replace(
            self,
            columns={name: column.take(rows) for name, column in self.columns.items()},
            labels={name: column.take(rows) for name, column in self.labels.items()},
            clocks={name: column[rows] for name, column in self.clocks.items()},
            places=self.places.take(rows),
        )

    def factor(self, factor: Factor) -> list[Numbers]:
        """One column, or one for each power of poly() or each function of a spline's basis."""
        match factor.expression:
            case Call("ns" | "bs" as kind, inside, knots) as call if knots:
                basis = splines.basis(kind, knots.degree, settings_of(call, self.learned), self.value(inside).parts[0])
                return [Numbers((column,), DOUBLE_ROUNDING) for column in basis]
        powers = [self.value(factor.expression)]
        while len(powers) < factor.degree:
            powers.append(self.product(powers[-1], powers[0], factor.label))
        return powers

    def value(self, expression: Expression) -> Numbers:
        with np.errstate(all="ignore"):
            return self._value(expression)

    def gaps(self, expression: Expression) -> Mask:
        if isinstance(expression, Name) and expression.name not in self.columns:
            return self.labels[expression.name].codes < 0
        return np.isnan(replace(self, strict=False).value(expression).parts[0])

    def sum(self, a: Numbers, b: Numbers) -> Numbers:
        return Numbers(expansion.add(a.parts, b.parts, self.doubles), max(a.rounding, b.rounding))

    def difference(self, a: Numbers, b: Numbers) -> Numbers:
        return self.sum(a, Numbers(expansion.negative(b.parts), b.rounding))

    def product(self, a: Numbers, b: Numbers, label: str) -> Numbers:
        with np.errstate(all="ignore"):
            product = Numbers(expansion.multiply(a.parts, b.parts, self.doubles), max(a.rounding, b.rounding))
        if not self.strict:
            return product
        size = np.abs(product.parts[0])
        largest = size.max(initial=0)
        if not np.isfinite(largest):
            raise self._out_of_range(label, "large", np.argmin(np.isfinite(size)))
        if largest < _SMALLEST_EXACT * 2.0**106 and (nonzero := (a.parts[0] != 0) & (b.parts[0] != 0)).any():
            raise self._out_of_range(label, "small", np.argmax(nonzero))
        return product

    def _out_of_range(self, label: str, way: str, row: np.integer) -> LeastwiseError:
        return LeastwiseError(
            f"{printable(label)} is too {way} for floating point on {self.places.name(row)}. "
            "Rescale its columns, as in I(x/1e100)."
        )

    def _value(self, expression: Expression) -> Numbers:
        match expression:
            case Name(name) if name in self.columns:
                return self.columns[name]
            case Name() | Text():
                raise LeastwiseError(
                    f"{quoted(spelt(expression))} is text, so it can only be compared with text, as in g == 'a'."
                )
            case Number(text):
                value = self._constant(int(text) if text.isdecimal() and float(text) < 2.0**63 else float(text))
            case Shorthand(_, meaning):
                value = replace(self, strict=False)._value(meaning)
            case Choice():
                value = replace(self, strict=False)._chosen(expression)
            case Call(function, argument):
                value = self._call(expression, function, argument)
            case Chain(first, ((operator, second),)) if operator in tree.COMPARISONS:
                value = _exact(conditions.compared(self, first, operator, second))
            case Chain(_, (("and" | "or" as operator, _), *_)):
                within = replace(self, strict=False) if tree.covers_gaps(expression) else self
                truths = (within._value(each).parts[0] for each in tree.operands(expression))
                value = _exact(conditions.joined(operator, truths))
            case Chain(first, rest):
                # A difference cancels its operands' leading digits, so they need all that can be had.
                within = replace(self, doubles=PRECISE_DOUBLES) if rest[0][0] in "+-" else self
                value = within._value(first)
                for operator, operand in rest:
                    value = within._operate(operator, value, operand, spelt(expression) if operator in "*^" else "")
        if self.strict:
            self._check_domain(expression, value)
        return value

    def _constant(self, value: float) -> Numbers:
        one = Numbers.of(np.array([value]))
        return Numbers(tuple(np.full(len(self.places), part[0]) for part in one.parts), one.rounding)

    def _call(self, call: Call, function: str, argument: Expression) -> Numbers:
        name = spelt(argument) if isinstance(argument, Name) else ""
        if function in tree.CALENDAR:
            return _exact(seasons.part_of(function, self.clocks[name]))
        if function == "is.na":
            return _exact(self.labels[name].codes < 0 if name in self.labels else self.gaps(argument))
        value = self._value(argument)
        if function == "scale":
            mean, deviation = settings_of(call, self.learned)
            centred = self.difference(value, self._constant(mean))
            return self.product(centred, self._constant(1 / deviation), spelt(call))
        return _exact(1 - np.abs(np.sign(value.parts[0]))) if function == "not" else _apply(function, value)

    def _chosen(self, choice: Choice) -> Numbers:
        value, *others = map(self._value, choice.options)
        if choice.condition is not None:
            truth = self._value(choice.condition).parts[0]
            return _where(np.isnan(truth), _exact(truth), _where(truth != 0, value, others[0]))
        for other in others:
            keeps = ~np.isnan(value.parts[0])
            if choice.function in tree.EXTREMES:
                keeps &= np.isnan(other.parts[0]) | (self._lead(choice.function, value, other) > 0)
            value = _where(keeps, value, other)
        return value

    def _lead(self, extreme: str, a: Numbers, b: Numbers) -> Floats:
        """1 where a is the more extreme, -1 where b is, and NaN at a gap."""
        x, y = a.parts[0], b.parts[0]
        difference = np.where(np.isinf(x) | np.isinf(y), x - y, self.difference(a, b).parts[0])
        return np.sign(difference) * (1 if extreme == "pmax" else -1)

    def _operate(self, operator: str, a: Numbers, operand: Expression, label: str) -> Numbers:
        b = self._value(operand)
        if operator in ("+", "-"):
            return self.sum(a, b) if operator == "+" else self.difference(a, b)
        if operator == "*":
            return self.product(a, b, label)
        if operator == "^":
            return self._power(a, b, operand, label)
        if operator in tree.EXTREMES:
            return _where(np.isnan(a.parts[0]) | (self._lead(operator, a, b) > 0), a, b)
        return Numbers(expansion.divide(a.parts, b.parts, self.doubles), max(a.rounding, b.rounding))

    def _power(self, base: Numbers, exponent: Numbers, operand: Expression, label: str) -> Numbers:
        first = exponent.parts[0][0] if len(self.places) else 1
        if any(True for _ in names_in(operand)) or abs(first) not in range(1, limits.POWER + 1):
            return Numbers((base.parts[0] ** exponent.parts[0],), max(base.rounding, DOUBLE_ROUNDING))
        value = base
        for bit in f"{int(abs(first)):b}"[1:]:
            value = self.product(value, value, label)
            value = self.product(value, base, label) if bit == "1" else value
        one: Expansion = (np.ones(len(self.places)),)
        return value if first > 0 else Numbers(expansion.divide(one, value.parts, self.doubles), value.rounding)

    def _check_domain(self, expression: Expression, value: Numbers) -> None:
        if not (finite := np.isfinite(value.parts[0])).all():
            row = finite.argmin()
            names = (name for name in names_in(expression) if name in self.columns)
            inputs = (f"{quoted(name)} is {self.columns[name].parts[0][row]:g}" for name in names)
            where = " and ".join(dict.fromkeys(inputs))
            raise LeastwiseError(
                f"{printable(spelt(expression))} has no finite value on {self.places.name(row)}"
                f"{where and ', where column ' + where}. Leave out such rows with --where, or use another transform."
            )


def _exact(values: Array) -> Numbers:
    return Numbers((values.astype(float, copy=False),), 0.0)


def _where(mask: Mask, a: Numbers, b: Numbers) -> Numbers:
    pairs = zip_longest(a.parts, b.parts, fillvalue=0.0)
    return Numbers(tuple(np.where(mask, mine, theirs) for mine, theirs in pairs), max(a.rounding, b.rounding))


def _apply(function: str, argument: Numbers) -> Numbers:
    head = argument.parts[0]
    if function == "":
        return argument
    if function in ("-", "abs"):
        sign = -1.0 if function == "-" else np.sign(head)
        return Numbers(tuple(part * sign for part in argument.parts), argument.rounding)
    value = getattr(np, function)(head)
    if len(argument.parts) > 1 and function in ("sin", "cos", "exp"):  # these magnify what a double leaves out
        slope = value if function == "exp" else np.cos(head) if function == "sin" else -np.sin(head)
        value = value + slope * np.where(np.abs(argument.parts[1]) < 1e-6, argument.parts[1], 0)
    return Numbers((value,), max(argument.rounding, DOUBLE_ROUNDING))
