"""Recursive descent over the tokens.

formula = (factor | "cbind(" factor {"," factor} ")") "~" sum ["|" effect {"+" effect}] ["|" sum "~" sum]
effect  = column {("^" | ":") column}       arithmetic = product {("+" | "-") product}
sum     = ["+" | "-"] star {("+"|"-") star} product    = signed {("*" | "/") signed}
star    = colon {"*" colon}                 signed     = "-" signed | value ["^" signed]
colon   = power {":" power}                 value      = number | column | call | "(" arithmetic ")"
power   = ("(" sum ")" | "." | "0" | "1" | factor) ["^" number]
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from leastwise.design.formula import syntax as tree
from leastwise.design.formula.tokens import Token, fault, tokenize
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import printable, quoted

_BASELINE_WORDS = ("baseline", "base", "ref", "reference")


def parse(formula: str) -> tree.Syntax:
    if not isinstance(formula, str):
        raise LeastwiseError(
            f"The formula must be text such as 'y ~ x', not {type(formula).__name__}. For arrays, use fit_xy(X, y)."
        )
    return _Parser(formula).formula()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)
        self.position = 0
        self.depth = 0
        self.names: dict[str, None] = {}
        self.has_dot = False

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    def advance(self) -> Token:
        token = self.token
        self.position += token.kind != "end"
        return token

    def take(self, *symbols: str) -> Token | None:
        return self.advance() if self.token.is_symbol(*symbols) else None

    def fault(self, message: str, token: Token | None = None) -> LeastwiseError:
        return fault(self.text, (token or self.token).place, message)

    def expected(self, wanted: str) -> LeastwiseError:
        found = "ends" if self.token.kind == "end" else f"has {quoted(self.token.text)}"
        remedy = ""
        if self.token.is_symbol("/"):
            remedy = " To divide, write I(a/b)."
        elif self.token.kind in ("name", "number", "text"):
            remedy = " Put a column name with spaces or signs in backticks: `like this`."
        return self.fault(f"The formula {found} where it needs {wanted}.{remedy}")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise self.fault(f"The formula nests deeper than the limit of {limits.FORMULA_NESTING}. Simplify it.")
        yield
        self.depth -= 1

    def close(self) -> None:
        if not self.take(")"):
            raise self.expected("')'")

    def formula(self) -> tree.Syntax:
        if self.token.is_symbol("~") or not any(token.is_symbol("~") for token in self.tokens):
            raise self.fault("A formula is the response, then '~', then the predictors: 'y ~ x'.")
        responses = self.responses()
        if not (tilde := self.take("~")):
            raise self.expected("'~' (arithmetic on the response goes inside I(), and several responses in cbind())")
        terms, absorbed, instrumented, instruments = self.sum(), tuple[tuple[str, ...], ...](), None, None
        if self.token.is_symbol("|") and not self.starts_instruments():
            absorbed = self.effects()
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
            self.text, texts, terms, absorbed, instrumented, instruments, tuple(self.names), self.has_dot
        )

    def responses(self) -> dict[tree.Factor, str]:
        """Each with its text."""
        several, responses = self.calls("cbind"), dict[tree.Factor, str]()
        while not responses or (several and self.take(",")):
            start, response = self.token, self.factor()
            if response.degree or response.categorical:
                raise self.fault("The response must be one column of numbers, so it cannot be poly() or C().", start)
            if response in responses:
                raise self.fault("This response is given twice. Remove one.", start)
            responses[response] = self.text[start.place : self.token.place].strip()
        if several:
            self.close()
        return responses

    def starts_instruments(self) -> bool:
        """Whether the section after this '|' has a '~'."""
        ends = (token for token in self.tokens[self.position + 1 :] if token.is_symbol("|", "~"))
        return next(ends, self.token).is_symbol("~")

    def effects(self) -> tuple[tuple[str, ...], ...]:
        effects: dict[frozenset[str], tuple[str, ...]] = {}
        while self.take("+" if effects else "|"):
            columns = [self.column().name]
            while self.take("^", ":"):
                columns.append(self.column().name)
            effects.setdefault(frozenset(columns), tuple(dict.fromkeys(columns)))
        return tuple(effects.values())

    def combination(self, operators: str, operand: Callable[[], tree.Terms], sign: Token | None = None) -> tree.Terms:
        operands = [(sign.text if sign else "+", self.token.place, operand())]
        while operator := self.take(*operators):
            if operator.text == "+" and self.token.is_symbol("-"):
                operator = self.advance()
            operands.append((operator.text, operator.place, operand()))
        return tree.Combination(tuple(operands)) if sign or len(operands) > 1 else operands[0][2]

    def sum(self) -> tree.Terms:
        return self.combination("+-", self.star, self.take("+", "-"))

    def star(self) -> tree.Terms:
        return self.combination("*", self.colon)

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
        return self.factor()

    def whole_number(self, most: int) -> int:
        if self.token.kind != "number" or float(self.token.text) not in range(1, most + 1):
            raise self.fault(f"The formula needs a whole number from 1 to {most} here.")
        return int(float(self.advance().text))

    def calls(self, *functions: str) -> bool:
        """Takes `function(` if that is what comes next."""
        if self.token.kind == "name" and self.token.text in functions and self.tokens[self.position + 1].is_symbol("("):
            self.position += 2
            return True
        return False

    def keyword(self, *words: str) -> bool:
        if self.token.kind == "name" and self.token.text in words and self.tokens[self.position + 1].is_symbol("="):
            self.position += 2
            return True
        return False

    def factor(self) -> tree.Factor:
        start = self.token
        if self.calls("C", "factor", "as.factor"):
            return self.category()
        if self.calls("poly"):
            factor = self.polynomial()
        elif self.calls("I"):
            inside = self.arithmetic()
            self.close()
            is_power = isinstance(inside, tree.Chain) and inside.rest[0][0] == "^"
            label = tree.spelt(inside) if is_power else f"I({tree.spelt(inside)})"
            factor = tree.Factor(label, tree.Call("", inside))
        elif start.kind in ("name", "backticks"):
            expression = self.value()
            factor = tree.Factor(tree.spelt(expression), expression)
        else:
            raise self.expected("a column name")
        if not any(True for _ in tree.names_in(factor.expression)):
            raise self.fault("This term uses no column. Remove it; the intercept is the constant term.", start)
        return factor

    def polynomial(self) -> tree.Factor:
        base = self.arithmetic()
        if not self.take(","):
            raise self.expected("',' and a degree, as in poly(x, 3)")
        self.keyword("degree")
        degree = self.whole_number(limits.POWER)
        if self.take(","):
            if not (self.keyword("raw") and self.token.text in ("TRUE", "True", "T", "true")):
                raise self.fault("poly() gives the plain powers, so its only option is raw=TRUE. Remove this.")
            self.advance()
        self.close()
        return tree.Factor(f"poly({tree.spelt(base)}, {degree})", base, degree=degree)

    def category(self) -> tree.Factor:
        column, baseline = self.column(), None
        if self.take(","):
            wrapped = self.calls("Treatment")
            self.keyword(*_BASELINE_WORDS)
            sign = "-" if self.take("-") else ""
            if self.token.kind in ("symbol", "end"):
                raise self.expected("a level, as in C(g, baseline='b')")
            baseline = sign + self.advance().text
            if wrapped:
                self.close()
        self.close()
        return tree.Factor(f"C({column.name})", column, categorical=True, baseline=baseline)

    def column(self) -> tree.Name:
        if self.token.kind not in ("name", "backticks"):
            raise self.expected("a column name")
        token = self.advance()
        if self.token.is_symbol("("):
            raise self.fault(
                f"{quoted(token.text)} is not a function that can stand here. Terms can use I, C, poly, "
                f"{', '.join(tree.FUNCTIONS)}. Put a column name with brackets in backticks.",
                token,
            )
        self.names[token.text] = None
        return tree.Name(token.text)

    def chain(self, operators: str, operand: Callable[[], tree.Expression]) -> tree.Expression:
        first, rest = operand(), []
        while operator := self.take(*operators):
            rest.append((operator.text, operand()))
        return tree.Chain(first, tuple(rest)) if rest else first

    def arithmetic(self) -> tree.Expression:
        with self.nested():
            return self.chain("+-", lambda: self.chain("*/", self.signed))

    def signed(self) -> tree.Expression:
        if sign := self.take("-", "+"):
            with self.nested():
                return tree.Call("-", self.signed()) if sign.text == "-" else self.signed()
        base = self.value()
        if not self.take("^"):
            return base
        with self.nested():
            return tree.Chain(base, (("^", self.signed()),))

    def value(self) -> tree.Expression:
        token = self.token
        if token.kind == "number":
            return tree.Number(self.advance().text)
        if self.calls("I", *tree.FUNCTIONS) or self.take("("):
            argument = self.arithmetic()
            self.close()
            return tree.Call(token.text if token.text in tree.FUNCTIONS else "", argument)
        return self.column()
