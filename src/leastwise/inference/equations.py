"""Reads linear equations in a model's terms, such as "a = b" or "(a + b)/2 = 1, c = 0"."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

import numpy as np

from leastwise.design.design import Design
from leastwise.design.formula.parser import parse
from leastwise.design.formula.terms import expand
from leastwise.design.formula.tokens import fault
from leastwise.estimators.estimate import Estimate
from leastwise.support import limits
from leastwise.support.wording import quoted, suggestion

Linear = dict[int | None, Fraction]  # by index among the names; None for the constant

_NUMBER = re.compile(r"(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eE][+-]?\d{1,2})?(?![\w.])")
_ENDS = re.compile(r"$|[\s=+\-*/,;)]")


def parse_equations(estimate: Estimate, text: str) -> list[Linear]:
    """Each as its left side minus its right."""
    return list(_Parser(estimate, text).equations())


class _Parser:
    """Names hold brackets, colons and signs, so the longest name that fits at a place is the one meant."""

    def __init__(self, estimate: Estimate, text: str) -> None:
        self.estimate, self.text, self.place = estimate, text, 0
        design = estimate.design
        self.columns = {
            term.factors: [int(p) - (not design.intercept) for p in term.positions] for term in design.terms
        }
        self.known: dict[str, list[Linear]] = {name: [{}] for name in _baselines(design)}
        self.known |= {term.label: _each(self.columns[term.factors]) for term in design.terms}
        self.known |= {name: _each([k]) for k, name in reversed(list(enumerate(design.names)))}
        self.lengths = sorted({len(name) for name in self.known}, reverse=True)
        self.depth = 0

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
        sign, is_first = self.take("+-") or "+", True
        while sign:
            start = self.place
            addends = [_times(each, -1 if sign == "-" else 1) for each in self.product()]
            sign = self.take("+-")
            if len(addends) > 1:
                if sign or not is_first:
                    raise fault(self.text, start, "This term has several columns, so it cannot be part of a sum.")
                return addends
            for key, factor in addends[0].items():
                total[key] += factor
            is_first = False
        return [total]

    def product(self) -> list[Linear]:
        value = self.operand()
        while operator := self.take("*/"):
            self.take("")
            start, other = self.place, self.operand()
            if operator == "*" and _number(other) is None:
                value, other = other, value
            if (factor := _number(other)) is None or (operator == "/" and not factor):
                raise fault(self.text, start, "A term can only be multiplied by a number, or divided by one but zero.")
            value = [_times(each, factor if operator == "*" else 1 / factor) for each in value]
        return value

    def operand(self) -> list[Linear]:
        self.take("")
        rest, start = self.text[self.place :], self.place
        fits = (rest[:n] for n in self.lengths if rest[:n] in self.known and _ENDS.match(rest, n))
        if name := next(fits, None):
            self.place += len(name)
        elif number := _NUMBER.match(rest):
            self.place += number.end()
            return [{None: Fraction(number[0])}]
        elif self.take("("):
            return self.bracketed()
        elif length := _word_length(rest):
            name, self.place = rest[:length], start + length
        else:
            raise fault(self.text, start, "The hypothesis needs a term or a number here, as in 'a = b'.")
        if not (found := self.known.get(name) or self.known.get(name.strip("`")) or self.as_in_the_formula(name)):
            nearest = suggestion(name, self.estimate.design.names, "terms")
            raise fault(self.text, start, f"The model has no term {quoted(name)}. {nearest}")
        if np.isnan(self.estimate.coef[[k for each in found for k in each if k is not None]]).any():
            raise fault(
                self.text, start, f"{quoted(name)} is aliased and has no estimate. Test the terms it depends on."
            )
        return found

    def bracketed(self) -> list[Linear]:
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise fault(self.text, self.place, f"Brackets nest deeper than the limit of {limits.FORMULA_NESTING}.")
        inside, self.depth = self.side(), self.depth - 1
        if not self.take(")"):
            raise fault(self.text, self.place, "The hypothesis needs ')' here.")
        return inside

    def as_in_the_formula(self, text: str) -> list[Linear]:
        """A term such as I(x^2) or C(g, baseline="b"), whose columns' names are spelt otherwise."""
        try:
            (term,) = expand(parse(f"`response of the test` ~ {text}", self.estimate.design.spec.knows_pi)).terms
        except ValueError:
            return []
        return _each(self.columns.get(frozenset(term), []))


def _each(indices: list[int]) -> list[Linear]:
    return [{index: Fraction(1)} for index in indices]


def _times(linear: Linear, factor: Fraction | int) -> Linear:
    return {key: value * factor for key, value in linear.items()}


def _number(value: list[Linear]) -> Fraction | None:
    return value[0][None] if [list(each) for each in value] == [[None]] else None


def _baselines(design: Design) -> Iterator[str]:
    """The names that levels with no column would have. Their coefficients are zero by definition."""
    for factor, *others in () if design.formula.is_positional else design.formula.terms:
        yield from (f"{factor.label}[{level}]" for level in design.levels_of(factor) if not others)


def _word_length(text: str) -> int:
    """Up to the first sign or space that is outside brackets and quotes."""
    depth = 0
    for piece in re.finditer(r"""`[^`]*`|"[^"]*"|'[^']*'|.""", text, re.DOTALL):
        if not depth and _ENDS.match(piece[0]):
            return piece.start()
        depth += (piece[0] in "([") - (piece[0] in ")]")
    return len(text)
