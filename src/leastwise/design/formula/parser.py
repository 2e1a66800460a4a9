"""The grammar of a formula, by recursive descent.

formula = (factor | "cbind(" factor {"," factor} ")") "~" sum ["|" effect {"+" effect}] ["|" sum "~" sum]
effect  = groups ["[" column {"," column} "]"]
groups  = factor {("^" | ":") factor}
sum     = ["+" | "-"] star {("+" | "-") star}
star    = within {("*" | "/") within}
within  = colon {"%in%" colon}
colon   = power {":" power}
power   = ("(" sum ")" | "." | "0" | "1" | range | factor) ["^" number]
range   = ("lag" | "lead" | "diff") "(" condition "," number ":" number ")"
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

from leastwise.design.formula import syntax as tree
from leastwise.design.formula.arithmetic import LAG_FUNCTIONS
from leastwise.design.formula.expressions import Call, Name, names_in, spelt
from leastwise.design.formula.factors import FactorParser
from leastwise.design.formula.tokens import Token
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import printable


def parse(formula: str, knows_pi: bool = True) -> tree.Syntax:
    if not isinstance(formula, str):
        raise LeastwiseError(
            f"The formula must be text such as 'y ~ x', not {type(formula).__name__}. For arrays, use fit_xy(X, y)."
        )
    return _parsed(formula, knows_pi)


@lru_cache(maxsize=16)  # a simulation or a loop over tables fits one formula many times
def _parsed(formula: str, knows_pi: bool) -> tree.Syntax:
    return _Parser(formula, "formula", knows_pi).formula()


def parse_groups(text: str, knows_pi: bool = True) -> tuple[tree.Factor, ...]:
    """Clusters, written as an effect is."""
    parser = _Parser(text, "cluster", knows_pi)
    factors = parser.groups()
    if parser.token.kind != "end":
        raise parser.expected("'^'")
    return factors


class _Parser(FactorParser):
    def __init__(self, text: str, subject: str, knows_pi: bool) -> None:
        super().__init__(text, subject, knows_pi)
        self.has_dot = False
        self.typed: dict[tree.Factor, str] = {}
        self.derived_effects: dict[tree.Factor, None] = {}

    def formula(self) -> tree.Syntax:
        if self.token.is_symbol("~") or not any(token.is_symbol("~") for token in self.tokens):
            raise self.fault("A formula is the response, then '~', then the predictors: 'y ~ x'.")
        responses = self.responses()
        if not (tilde := self.take("~")):
            raise self.expected("'~' (arithmetic on the response goes inside I(), and several responses in cbind())")
        terms, absorbed, instrumented, instruments = self.sum(), dict[tuple[str, ...], tuple[str, ...]](), None, None
        bar = self.token
        if self.token.is_symbol("|") and not self.starts_instruments():
            absorbed = self.effects()
        typed = tree.Typed(self.text[: tilde.place].strip(), self.text_since(bar), self.typed)
        if self.token.is_symbol("|") and self.starts_instruments():
            self.advance()
            instrumented = self.sum()
            if not self.take("~"):
                raise self.expected("'~' and the instruments")
            instruments = self.sum()
        if self.token.kind != "end":
            raise self.expected("an operator such as '+'")
        texts = {factor: f"{text} {self.text[tilde.place :]}" for factor, text in responses.items()}
        return tree.Syntax(
            text=self.text,
            responses=texts,
            terms=terms,
            absorbed=tuple(absorbed),
            slopes=tuple(absorbed.values()),
            derived_effects=tuple(self.derived_effects),
            instrumented=instrumented,
            instruments=instruments,
            names=tuple(self.names),
            typed=typed,
            has_dot=self.has_dot,
            has_pi=self.has_pi,
        )

    def text_since(self, start: Token) -> str:
        return self.text[start.place : self.token.place].strip()

    def responses(self) -> dict[tree.Factor, str]:
        """Each with its text."""
        several, responses = self.calls("cbind"), dict[tree.Factor, str]()
        while not responses or (several and self.take(",")):
            start, response = self.token, self.factor()
            if response.degree or response.width > 1 or response.categorical or response.is_offset:
                raise self.fault("The response must be one column of numbers, not poly(), C() or the like.", start)
            if response in responses:
                raise self.fault("This response is given twice. Remove one.", start)
            responses[response] = self.text_since(start)
        if several:
            self.close()
        return responses

    def starts_instruments(self) -> bool:
        """Whether the section after this '|' has a '~'."""
        ends = (token for token in self.tokens[self.position + 1 :] if token.is_symbol("|", "~"))
        return next(ends, self.token).is_symbol("~")

    def effects(self) -> dict[tuple[str, ...], tuple[str, ...]]:
        """Each with the columns of its slopes. An effect that is named twice is one."""
        as_first_typed: dict[frozenset[str], tuple[str, ...]] = {}
        effects: dict[tuple[str, ...], tuple[str, ...]] = {}
        while self.take("+" if effects else "|"):
            factors = self.groups()
            self.derived_effects |= {factor: None for factor in factors if not factor.is_stored}
            columns = tuple(factor.label for factor in factors)
            effect = as_first_typed.setdefault(frozenset(columns), columns)
            effects[effect] = tuple(dict.fromkeys([*effects.get(effect, ()), *self.slopes()]))
        return effects

    def groups(self) -> tuple[tree.Factor, ...]:
        factors = [self.group()]
        while self.take("^", ":"):
            factors.append(self.group())
        return tuple(dict.fromkeys(factors))

    def group(self) -> tree.Factor:
        """It is a category whatever it holds, so C() changes nothing and is left out of its label."""
        if not self.ahead.is_symbol("("):
            column = self.column()
            return tree.Factor(column.name, column)
        start, factor = self.token, self.factor()
        if factor != tree.Factor(factor.label, factor.expression, categorical=factor.categorical) or factor.width > 1:
            raise self.fault(
                "An effect or a cluster is one value for each row, such as firm, year(date) or I(x > 3), with no "
                "options. Write this among the regressors.",
                start,
            )
        inside = factor.expression
        is_whole = isinstance(inside, Name) or (isinstance(inside, Call) and inside.function.isidentifier())
        return tree.Factor(spelt(inside) if is_whole else factor.label, inside)

    def slopes(self) -> list[str]:
        if not self.take("["):
            return []
        if self.token.is_symbol("["):
            raise self.fault("A slope is absorbed together with its effect. Write single brackets, as in unit[t].")
        names: list[str] = []
        while not names or self.take(","):
            if self.ahead.is_symbol("(", "^", "*"):
                raise self.fault("A slope is on a column as it is. Add this one to the data, as in unit[t, t2].")
            names.append(self.column().name)
        self.close("]")
        return names

    def combination(
        self, operators: Sequence[str], operand: Callable[[], tree.Terms], sign: Token | None = None
    ) -> tree.Terms:
        operands = [(sign.text if sign else "+", self.token.place, operand())]
        while operator := self.take(*operators):
            if operator.text == "+" and self.token.is_symbol("-"):
                operator = self.advance()
            operands.append((operator.text, operator.place, operand()))
        return tree.Combination(tuple(operands)) if sign or len(operands) > 1 else operands[0][2]

    def sum(self) -> tree.Terms:
        return self.combination("+-", self.star, self.take("+", "-"))

    def star(self) -> tree.Terms:
        return self.combination("*/", self.within)

    def within(self) -> tree.Terms:
        return self.combination(["%in%"], self.colon)

    def colon(self) -> tree.Terms:
        return self.combination(":", self.power)

    def power(self) -> tree.Terms:
        base = self.primary()
        if not (caret := self.take("^")):
            return base
        if isinstance(base, tree.Factor):
            power = printable(f"{base.label}^{self.token.text or 2}")
            raise self.fault(f"Outside I(), '^' crosses terms and would be ignored here. Write I({power}).", caret)
        return tree.Crossing(base, self.whole_number(limits.TERM_ORDER), caret.place)

    def primary(self) -> tree.Terms:
        if self.take("("):
            with self.nested():
                terms = self.sum()
            self.close()
            return terms
        if self.take("."):
            self.has_dot = True
            return tree.Dot()
        if self.token.kind == "number":
            number = self.advance()
            if float(number.text) not in (0, 1):
                remedy = "Arithmetic goes inside I(), and a column named by a number in backticks."
                raise self.fault(f"Only 0 and 1 can stand as terms. {remedy}", number)
            return tree.Constant(float(number.text) == 1, number.place)
        if lags := self.lag_range():
            return lags
        start, factor = self.token, self.factor()
        self.typed[factor] = self.text_since(start)
        return factor

    def lag_range(self) -> tree.Terms | None:
        """lag(x, 1:2) is (lag(x) + lag(x, 2)). Anything else is left unread."""
        start, position = self.token, self.position
        values = self.lags(start.text) if self.calls(*LAG_FUNCTIONS) else []
        if len(values) < 2 or not any(names_in(values[0])):
            self.position = position
            return None
        self.close()
        return tree.Combination(tuple(("+", start.place, tree.Factor(spelt(value), value)) for value in values))
