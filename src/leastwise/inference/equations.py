"""Reads linear equations in a model's terms, such as "a = b" or "2*a + b = 1, c = 0"."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

import numpy as np

from leastwise.design.formula.tokens import fault
from leastwise.estimators.estimate import Estimate
from leastwise.support.wording import quoted, suggestion

Linear = dict[int | None, Fraction]  # by index among the names; None for the constant

_NUMBER = re.compile(r"(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eE][+-]?\d{1,2})?(?![\w.])")
_WORD = re.compile(r"`([^`]*)`|[^\s=+\-*/,;]+")


def parse_equations(estimate: Estimate, text: str) -> list[Linear]:
    """Each as its left side minus its right."""
    return list(_Parser(estimate, text).equations())


class _Parser:
    """Names hold brackets, colons and signs, so the longest name that fits at a place is the one meant."""

    def __init__(self, estimate: Estimate, text: str) -> None:
        self.estimate, self.text, self.place = estimate, text, 0
        self.known = {
            term.label: [int(p) - (not estimate.design.intercept) for p in term.positions]
            for term in estimate.design.terms
        }
        self.known |= {name: [k] for k, name in reversed(list(enumerate(estimate.design.names)))}
        self.lengths = sorted({len(name) for name in self.known}, reverse=True)

    def take(self, symbols: str) -> str:
        while self.text[self.place : self.place + 1].isspace():
            self.place += 1
        if (symbol := self.text[self.place : self.place + 1]) and symbol in symbols:
            self.place += 1
            return symbol
        return ""

    def equations(self) -> Iterator[Linear]:
        while True:
            sides = [self.side()]
            while self.take("="):
                self.take("=")
                sides.append(self.side())
            for left, right in pairwise(sides + [[{}]] * (len(sides) == 1)):
                if len(left) != len(right) and 1 not in (len(left), len(right)):
                    raise fault(
                        self.text, self.place, "These terms have different numbers of columns. Name the columns."
                    )
                for k in range(max(len(left), len(right))):
                    a, b = left[k % len(left)], right[k % len(right)]
                    yield {key: a.get(key, Fraction(0)) - b.get(key, Fraction(0)) for key in a | b}
            if not self.take(",;"):
                break
        if self.place < len(self.text):
            raise fault(self.text, self.place, "A hypothesis is linear in the terms, like '2*a + b = 1'. This is not.")

    def side(self) -> list[Linear]:
        """One sum; or for a term of several columns, such as a category, one for each."""
        total: Linear = defaultdict(Fraction)
        sign = self.take("+-") or "+"
        while sign:
            start = self.place
            factor, indices = self.product()
            factor = -factor if sign == "-" else factor
            sign = self.take("+-")
            if len(indices) > 1:
                if total or sign:
                    raise fault(self.text, start, "This term has several columns, so it cannot be part of a sum.")
                return [{index: factor} for index in indices]
            total[indices[0] if indices else None] += factor
        return [total]

    def product(self) -> tuple[Fraction, list[int]]:
        factor, indices, operator = Fraction(1), list[int](), "*"
        while operator:
            self.take("")
            start, operand = self.place, self.operand()
            if isinstance(operand, Fraction) and (operand or operator == "*"):
                factor = factor * operand if operator == "*" else factor / operand
            elif isinstance(operand, Fraction) or indices or operator == "/":
                raise fault(self.text, start, "A term can only be multiplied by a number, or divided by one but zero.")
            else:
                indices = operand
            operator = self.take("*/")
        return factor, indices

    def operand(self) -> Fraction | list[int]:
        rest, start = self.text[self.place :], self.place
        fits = (
            rest[:n] for n in self.lengths if rest[:n] in self.known and re.match(r"$|[\s=+\-*/,;]", rest[n : n + 1])
        )
        if name := next(fits, None):
            self.place += len(name)
        elif number := _NUMBER.match(rest):
            self.place += number.end()
            return Fraction(number[0])
        elif word := _WORD.match(rest):
            name, self.place = word[1] or word[0], start + word.end()
        else:
            raise fault(self.text, start, "The hypothesis needs a term or a number here, as in 'a = b'.")
        if not self.known.get(name):
            raise fault(
                self.text,
                start,
                f"The model has no term {quoted(name)}. {suggestion(name, self.estimate.design.names, 'terms')}",
            )
        if np.isnan(self.estimate.coef[self.known[name]]).any():
            raise fault(
                self.text, start, f"{quoted(name)} is aliased and has no estimate. Test the terms it depends on."
            )
        return self.known[name]
