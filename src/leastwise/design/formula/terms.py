"""Multiplies a formula out into its terms, in R's order. A term is the set of its factors' numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from leastwise.design.formula.expressions import Expression, Name, names_in
from leastwise.design.formula.syntax import Combination, Constant, Crossing, Dot, Factor, Syntax, Terms
from leastwise.design.formula.tokens import fault
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted

TermSet = dict[frozenset[int], None]

_WORK = 400_000  # pairs of terms: a fraction of a second


Term = tuple[Factor, ...]


@frozen
class Formula:
    """The columns of a model, by role."""

    text: str
    dot: tuple[str, ...]  # the columns that '.' stood for
    responses: Mapping[Factor, str]  # each with the formula for it alone
    terms: Sequence[Term]  # the regressors
    intercept: bool
    absorbed: tuple[tuple[str, ...], ...] = ()
    instrumented: int = 0  # how many of the last regressors
    instruments: tuple[Term, ...] = ()
    offsets: tuple[Factor, ...] = ()  # terms whose coefficient is 1
    nestings: tuple[Term, ...] = ()  # the factors on both sides of each '/'
    slopes: tuple[tuple[str, ...], ...] = ()  # for each absorbed effect, the columns on which its levels have slopes
    derived_effects: tuple[Factor, ...] = ()  # those of the effects' columns that are worked out, by their labels

    @property
    def response(self) -> Factor:
        (only,) = self.responses
        return only

    @property
    def is_positional(self) -> bool:
        """Whether it stands for the columns of an array, so that new data may come as an array too."""
        return isinstance(self.terms, _PlainTerms)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def factors_and_offsets(self) -> tuple[Factor, ...]:
        return (*self.factors, *self.offsets)

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the regressors and offsets are made from."""
        factors = (*self.factors, *self.offsets)
        return tuple(dict.fromkeys(name for factor in factors for name in names_in(factor.expression)))

    def effect_labels(self, joint: str = "^") -> list[str]:
        """The absorbed effects, with any slopes."""
        slopes = (f"[{', '.join(names)}]" if names else "" for names in self.slopes)
        return [joint.join(effect) + each for effect, each in zip(self.absorbed, slopes, strict=True)]

    @property
    def slope_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self.slopes for name in names))

    @property
    def expressions(self) -> list[Expression]:
        return [factor.expression for factor in (*self.responses, *self.with_instruments().factors, *self.offsets)]

    def with_instruments(self) -> "Formula":
        """With the instruments as further regressors, which is how their columns are made and keyed."""
        return replace(self, terms=(*self.terms, *self.instruments), instruments=()) if self.instruments else self

    def for_response(self, response: Factor) -> "Formula":
        text = self.responses[response]
        return replace(self, text=text, responses={response: text}) if len(self.responses) > 1 else self


@frozen
class _PlainTerms(Sequence[Term]):
    """A term for each column, made on request: a sparse matrix may have millions."""

    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _PlainTerms(self.names[index])
        return (Factor(self.names[index], Name(self.names[index])),)


def plain_formula(responses: Sequence[str], columns: Sequence[str], intercept: bool) -> Formula:
    """The formula that arrays get: each column as it is."""
    shown = [*columns[:4], "…", columns[-1]] if len(columns) > 6 else columns
    right = f"{' + '.join(shown) or '1'}{'' if intercept else ' - 1'}"
    texts = {Factor(name, Name(name)): f"{name} ~ {right}" for name in responses}
    left = responses[0] if len(responses) == 1 else f"cbind({', '.join(responses)})"
    return Formula(f"{left} ~ {right}", (), texts, _PlainTerms(columns), intercept)


def expand(syntax: Syntax, dot: Sequence[str] = ()) -> Formula:
    expander = _Expander(syntax.text, dot)
    terms, instrumented, instruments = map(expander.in_order, (syntax.terms, syntax.instrumented, syntax.instruments))
    offsets = tuple(term[0] for term in terms if len(term) == 1 and term[0].is_offset)
    terms = [term for term in terms if len(term) > 1 or not term[0].is_offset]
    if any(factor.is_offset for term in (*terms, *instrumented, *instruments) for factor in term):
        raise LeastwiseError("An offset is added to the predictors as it is. Do not cross it or instrument it.")
    for response in syntax.responses:
        if (response,) in (*terms, *instrumented, *instruments):
            raise LeastwiseError(f"{quoted(response.label)} is on both sides of '~'. Remove it from the right.")
    for term in [term for term in instrumented if _is_control(term, terms, instrumented, instruments)]:
        instrumented.remove(term)
        terms = sorted(dict.fromkeys([*terms, term]), key=len)
    if syntax.instrumented is not None and not instrumented:
        raise LeastwiseError("The formula has instruments but nothing to instrument. Write 'y ~ x | d ~ z'.")
    if not (terms or instrumented or expander.intercept or syntax.absorbed):
        raise LeastwiseError("The formula leaves nothing to estimate. Add a predictor, or keep the intercept.")
    return Formula(
        syntax.text,
        tuple(dot),
        syntax.responses,
        (*terms, *instrumented),
        expander.intercept and not syntax.absorbed,  # the effects hold the constant
        syntax.absorbed,
        len(instrumented),
        tuple(term for term in instruments if term not in terms),
        offsets,
        tuple(expander.as_terms(expander.nestings)),
        syntax.slopes,
        syntax.derived_effects,
    )


def _is_control(term: Term, regressors: list[Term], instrumented: list[Term], instruments: list[Term]) -> bool:
    """As g is in `d*g ~ z*g`, where only the crossing put it among the instrumented terms."""
    is_crossed = all(any(set(term) < set(other) for other in side) for side in (instrumented, instruments))
    return is_crossed and (term in regressors or term in instruments)


def label_of(term: Term) -> str:
    return ":".join(factor.label for factor in term)


def _joined(terms: TermSet) -> TermSet:
    """The one term that has all their factors."""
    return {frozenset[int]().union(*terms): None} if terms else {}


class _Expander:
    def __init__(self, text: str, dot: Sequence[str]) -> None:
        self.text = text
        self.dot = dot
        self.numbers: dict[Factor, int] = {}
        self.intercept = True
        self.nestings: list[frozenset[int]] = []
        self.work = _WORK + 4 * len(dot)

    def in_order(self, node: Terms | None) -> list[Term]:
        return self.as_terms([] if node is None else sorted(self.terms(node), key=len))

    def as_terms(self, sets: Iterable[frozenset[int]]) -> list[Term]:
        factors = list(self.numbers)
        return [tuple(factors[number] for number in sorted(term)) for term in sets]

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
            if isinstance(operand, Constant) and operands[-1][0] not in ("+", "-"):
                raise fault(self.text, operand.place, "0 and 1 cannot be crossed. Arithmetic goes inside I().")
            others = self.terms(operand, adding != (operator == "-"))
            self.spend(len(others), place)
            if operator == "+":
                terms |= others
            elif operator == "-":
                for term in others:
                    terms.pop(term, None)
            elif operator == "/":
                self.nestings.append(frozenset().union(*terms, *others))
                terms = terms | self.interactions(_joined(terms), others, place)
            elif operator == "%in%":
                terms = self.interactions(terms, _joined(others), place)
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
