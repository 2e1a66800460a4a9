"""Arithmetic multiplied out in exact fractions. What would cancel in doubles cancels here instead."""

from collections import defaultdict
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from leastwise.output.expression.operations import Operations, Ordinary, Whole
from leastwise.support.frozen import frozen

Monomial = tuple[str, ...]  # its factors, as written in the language, in order and repeated for a power
Polynomial = dict[Monomial, Fraction]

_MOST_MONOMIALS = 500


def constant(value: Fraction | float) -> Polynomial:
    return {(): Fraction(value)}


def constant_in(polynomial: Polynomial) -> Fraction | None:
    """Its value, if that is the same for every row."""
    return polynomial[()] if list(polynomial) == [()] else None


def alone(text: str) -> Polynomial:
    return {(text,): Fraction(1)}


def added(*several: Polynomial) -> Polynomial:
    total: Polynomial = defaultdict(Fraction)
    for monomial, coefficient in (item for each in several for item in each.items()):
        total[monomial] += coefficient
    return total


def scaled(polynomial: Polynomial, factor: Fraction | int) -> Polynomial:
    return {monomial: factor * coefficient for monomial, coefficient in polynomial.items()}


class Ratio(NamedTuple):
    """With its one division last, arithmetic on whole numbers is rounded once, as predict() rounds it."""

    above: Polynomial
    below: Polynomial = constant(1)

    @property
    def constant(self) -> Fraction | None:
        above, below = constant_in(self.above), constant_in(self.below)
        return above / below if above is not None and below else None


@frozen
class Algebra:
    operations: Operations

    def text(self, polynomial: Polynomial) -> str:
        if list(polynomial.values()) == [1] and len(only := next(iter(polynomial))) == 1:
            return only[0] if isinstance(only[0], Whole) else self.operations.checked(f"({only[0]})")
        addends = [self._addend(monomial, float(factor)) for monomial, factor in polynomial.items()]
        return self.operations.summed(addends) if len(addends) > 1 else self.operations.checked(f"({addends[0]})")

    def times(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if len(a) * len(b) > _MOST_MONOMIALS:
            return {(self.text(a), self.text(b)): Fraction(1)}
        return added(*({tuple(sorted(m + n)): x * y} for (m, x), (n, y) in product(a.items(), b.items())))

    def quotient(self, ratio: Ratio) -> str:
        if ratio.constant is not None:
            return self.operations.threshold(float(ratio.constant))
        above, below, divisor = self.text(ratio.above), self.text(ratio.below), constant_in(ratio.below)
        if divisor == 1:
            return above
        return f"({above} / {below})" if divisor else f"({self.operations.quotient(above, below)})"

    def polynomial(self, ratio: Ratio) -> Polynomial:
        divisor = constant_in(ratio.below)
        return scaled(ratio.above, 1 / divisor) if divisor else alone(self.quotient(ratio))

    def operate(self, a: Ratio, operator: str, b: Ratio) -> Ratio:
        if operator == "*":
            return Ratio(self.times(a.above, b.above), self.times(a.below, b.below))
        if constant_in(b.below) is None and (operator == "/" or constant_in(a.below) is None):
            b = Ratio(self.polynomial(b))  # its zero divisor must not cancel, nor the divisors of a sum pile up
        if operator == "/":
            return self.operate(a, "*", Ratio(b.below, b.above))
        above = scaled(b.above, -1 if operator == "-" else 1)
        if a.below == b.below:
            return Ratio(added(a.above, above), a.below)
        return Ratio(added(self.times(a.above, b.below), self.times(above, a.below)), self.times(a.below, b.below))

    def size(self, ratio: Ratio) -> str:
        """What it would be if nothing cancelled."""
        above: Polynomial = {
            tuple(Ordinary(f"ABS({factor})") for factor in monomial): abs(coefficient)
            for monomial, coefficient in ratio.above.items()
        }
        return f"ABS({self.quotient(Ratio(above, ratio.below))})"

    def _addend(self, monomial: Monomial, factor: float) -> str:
        number = self.operations.language.number(factor)
        if not monomial:
            return number
        value = self.operations.product(monomial, factor)
        return value if factor == 1 else f"{number} * {value}"
