"""Multiplies a formula out into its terms, in R's order. A term is the set of its factors' numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from leastwise.design.formula.syntax import Combination, Constant, Crossing, Dot, Factor, Name, Syntax, Terms, names_in
from leastwise.design.formula.tokens import fault
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import quoted

TermSet = dict[frozenset[int], None]

_WORK = 400_000  # pairs of terms: a fraction of a second


@dataclass(frozen=True)
class Formula:
    text: str
    dot: tuple[str, ...]  # the columns that '.' stood for
    response: Factor
    terms: tuple[tuple[Factor, ...], ...]
    intercept: bool

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in names_in(factor.expression)))


def expand(syntax: Syntax, dot: Sequence[str] = ()) -> Formula:
    expander = _Expander(syntax.text, dot)
    sets = sorted(expander.terms(syntax.terms), key=len)
    factors = list(expander.numbers)
    terms = tuple(tuple(factors[number] for number in sorted(term)) for term in sets)
    if (syntax.response,) in terms:
        raise LeastwiseError(f"{quoted(syntax.response.label)} is on both sides of '~'. Remove it from the right.")
    if not terms and not expander.intercept:
        raise LeastwiseError("The formula leaves nothing to estimate. Add a predictor, or keep the intercept.")
    return Formula(syntax.text, tuple(dot), syntax.response, terms, expander.intercept)


class _Expander:
    def __init__(self, text: str, dot: Sequence[str]) -> None:
        self.text = text
        self.dot = dot
        self.numbers: dict[Factor, int] = {}
        self.intercept = True
        self.work = _WORK + 4 * len(dot)

    def spend(self, amount: int, place: int) -> None:
        self.work -= amount
        if self.work < 0:
            raise self.too_many(place)

    def too_many(self, place: int) -> LeastwiseError:
        limit = f"{limits.FORMULA_TERMS:,} terms, of {limits.TERM_ORDER} factors each"
        return fault(self.text, place, f"The formula expands past the limit of {limit}. Cross fewer terms.")

    def single(self, factors: Iterable[Factor]) -> TermSet:
        return {frozenset([self.numbers.setdefault(factor, len(self.numbers))]): None for factor in factors}

    @cached_property
    def dot_terms(self) -> TermSet:
        return self.single(Factor(name, Name(name)) for name in self.dot)

    def terms(self, node: Terms, adding: bool = True) -> TermSet:
        match node:
            case Factor():
                return self.single([node])
            case Dot():
                return self.dot_terms
            case Constant(present):
                self.intercept = present == adding
                return {}
            case Crossing(base, order, place):
                crossed = plain = self.terms(base, adding)
                if len(plain) == 1 and order > 1:
                    raise fault(self.text, place, "Crossing one term does nothing. For a power, write I(x^2).")
                for _ in range(min(order, len(plain)) - 1):
                    crossed = self.interactions(plain, crossed, place)
                return crossed
            case Combination(operands):
                return self.combination(operands, adding)

    def combination(self, operands: tuple[tuple[str, int, Terms], ...], adding: bool) -> TermSet:
        terms: TermSet = {}
        for operator, place, operand in operands:
            if isinstance(operand, Constant) and operands[-1][0] in "*:":
                raise fault(self.text, operand.place, "0 and 1 cannot be crossed. Arithmetic goes inside I().")
            others = self.terms(operand, adding != (operator == "-"))
            self.spend(len(others), place)
            if operator == "+":
                terms |= others
            elif operator == "-":
                for term in others:
                    terms.pop(term, None)
            else:
                crossed = self.interactions(terms, others, place)
                terms = crossed if operator == ":" else terms | others | crossed
        return terms

    def interactions(self, left: TermSet, right: TermSet, place: int) -> TermSet:
        self.spend(len(left) * len(right) + len(left), place)
        terms = {a | b: None for a in left for b in right}
        if len(terms) > limits.FORMULA_TERMS or max(map(len, terms), default=0) > limits.TERM_ORDER:
            raise self.too_many(place)
        return terms
