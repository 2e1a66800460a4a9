"""Works out a factor's arithmetic on a batch. Sums, products, quotients and whole powers are not rounded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.expansion import PRECISE_DOUBLES, Expansion
from leastwise.data.columns import DOUBLE_ROUNDING, Numbers
from leastwise.data.places import Places
from leastwise.design.formula.syntax import Call, Chain, Expression, Factor, Name, Number, names_in, spelt
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import printable, quoted

_SMALLEST_EXACT = 2.0**-1022


@dataclass(frozen=True)
class Evaluator:
    columns: Mapping[str, Numbers]
    places: Places
    doubles: int

    def factor(self, factor: Factor) -> list[Numbers]:
        """One column, or one for each power of poly()."""
        with np.errstate(all="ignore"):
            powers = [self._value(factor.expression)]
            while len(powers) < factor.degree:
                powers.append(self.product(powers[-1], powers[0], factor.label))
        return powers

    def product(self, a: Numbers, b: Numbers, label: str) -> Numbers:
        with np.errstate(all="ignore"):
            product = Numbers(expansion.multiply(a.parts, b.parts, self.doubles), max(a.rounding, b.rounding))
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
            case Name(name):
                return self.columns[name]
            case Number(text):
                value = Numbers.of(np.full(len(self.places), float(text)))
            case Call(function, argument):
                value = _apply(function, self._value(argument))
            case Chain(first, rest):
                # A difference cancels its operands' leading digits, so they need all that can be had.
                within = replace(self, doubles=PRECISE_DOUBLES) if rest[0][0] in "+-" else self
                value = within._value(first)
                for operator, operand in rest:
                    value = within._operate(operator, value, operand, spelt(expression) if operator in "*^" else "")
        self._check_domain(expression, value)
        return value

    def _operate(self, operator: str, a: Numbers, operand: Expression, label: str) -> Numbers:
        b = self._value(operand)
        if operator == "*":
            return self.product(a, b, label)
        if operator == "^":
            return self._power(a, b, operand, label)
        if operator == "/":
            parts = expansion.divide(a.parts, b.parts, self.doubles)
        else:
            parts = expansion.add(a.parts, b.parts if operator == "+" else expansion.negative(b.parts), self.doubles)
        return Numbers(parts, max(a.rounding, b.rounding))

    def _power(self, base: Numbers, exponent: Numbers, operand: Expression, label: str) -> Numbers:
        first = exponent.parts[0][0]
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
            inputs = (f"{quoted(name)} is {self.columns[name].parts[0][row]:g}" for name in names_in(expression))
            where = " and ".join(dict.fromkeys(inputs))
            raise LeastwiseError(
                f"{printable(spelt(expression))} has no finite value on {self.places.name(row)}"
                f"{where and ', where column ' + where}. Leave out such rows, or use another transform."
            )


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
