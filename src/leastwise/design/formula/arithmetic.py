"""The grammar inside a factor, a filter or a weight. Nothing in it runs code.

condition  = all {"or" all}                           arithmetic = product {("+" | "-") product}
all        = negation {"and" negation}                product    = signed {("*" | "/") signed}
negation   = "not" negation | comparison              signed     = "-" signed | value ["^" signed]
comparison = side {sign side} | side ["not"] "in" list   value   = number | column | call | "(" condition ")"
"""

import math
from collections.abc import Callable

from leastwise.design.formula import expressions as tree
from leastwise.design.formula.cursor import TRUTHS, Cursor
from leastwise.design.formula.expressions import Call, Chain, Choice, Expression, Name, Number, Shorthand, Text, spelt
from leastwise.support import limits
from leastwise.support.wording import quoted

LAG_FUNCTIONS = ("lag", "lead", "diff")
_SIGNS = {"and": ("&", "&&"), "or": ("|", "||"), "not": ("!",), "in": ("%in%",)}  # R's, beside the words
_OTHER_FUNCTIONS = ("I", "C", "poly", *tree.SPLINES, "cut", "sunab", "offset", *LAG_FUNCTIONS, *tree.EXTREMES)
_FOR_GAPS = ("is.na", "ifelse", "coalesce")


def parse_expression(text: str, subject: str, knows_pi: bool = True) -> Expression:
    """`subject` is "filter" or "weight"."""
    parser = ExpressionParser(text, subject, knows_pi)
    expression = parser.condition()
    if parser.token.kind != "end":
        raise parser.expected("an operator")
    if not parser.names:
        raise parser.fault(f"The {subject} uses no column. Name one.", parser.tokens[0])
    return expression


class ExpressionParser(Cursor):
    def __init__(self, text: str, subject: str, knows_pi: bool) -> None:
        super().__init__(text, subject)
        self.names: dict[str, None] = {}
        self.knows_pi, self.has_pi = knows_pi, False
        self.steps_in_ranges = 0

    def word(self, word: str) -> bool:
        if is_next := self.token.is_symbol(*_SIGNS[word]) or self.token.is_word(word):
            self.advance()
        return is_next

    def joined(self, word: str, operand: Callable[[], Expression]) -> Expression:
        first, rest = operand(), []
        while self.word(word):
            rest.append((word, operand()))
        return Chain(first, tuple(rest)) if rest else first

    def condition(self) -> Expression:
        with self.nested():
            return self.joined("or", lambda: self.joined("and", self.negation))

    def negation(self) -> Expression:
        names_a_column = self.token.kind != "end" and self.ahead.kind in ("symbol", "end") and self.ahead.text != "("
        if (self.token.is_symbol("!") or not names_a_column) and self.word("not"):
            with self.nested():
                return Call("not", self.negation())
        return self.comparison()

    def comparison(self) -> Expression:
        start, left, links = self.token, self.side(), list[Expression]()
        is_negated = self.token.is_word("not") and self.ahead.is_word("in") and self.word("not")
        if self.word("in"):
            return self.membership(left, is_negated)
        signs = (*tree.COMPARISONS, "=") if self.subject == "filter" else tree.COMPARISONS
        while sign := self.take(*signs):
            right = self.side()
            if isinstance(left, Text) and isinstance(right, Text):
                raise self.fault("This compares text with text. A column's name has backticks, not quotes.", start)
            links.append(Chain(left, (("==" if sign.text == "=" else sign.text, right),)))
            left = right
        if not links and isinstance(left, Text):
            raise self.fault("Text in quotes can only be compared. A column's name has backticks, not quotes.", start)
        return _linked("and", links) if links else left

    def membership(self, subject: Expression, is_negated: bool) -> Expression:
        if not (bracket := self.starts_list() or (self.take("(") and ")")):
            raise self.expected("a list such as ('a', 'b')")
        options = [self.side()]
        while self.take(","):
            options.append(self.side())
        self.close(bracket)
        if not isinstance(subject, Name | Call) or len(list(tree.walk(subject))) > 2:
            raise self.fault("'in' follows a column, or one function of it. Write the comparisons out.")
        any_of = _linked("or", [Chain(subject, (("==", option),)) for option in options])
        text = f"{spelt(subject)} {'not in' if is_negated else 'in'} ({', '.join(map(spelt, options))})"
        return Shorthand(text, Call("not", any_of) if is_negated else any_of)

    def side(self) -> Expression:
        if self.token.kind == "text":
            return Text(self.advance().text)
        follows_a_sign = self.tokens[self.position - 1].is_symbol("==", "!=", "=")
        if follows_a_sign and self.token.is_word(*TRUTHS) and len(self.token.text) > 1:
            return Shorthand(self.token.text, Number(str(int(self.truth()))))
        return self.arithmetic()

    def chain(self, operators: str, operand: Callable[[], Expression]) -> Expression:
        first, rest = operand(), []
        while operator := self.take(*operators):
            rest.append((operator.text, operand()))
        return Chain(first, tuple(rest)) if rest else first

    def arithmetic(self) -> Expression:
        return self.chain("+-", lambda: self.chain("*/", self.signed))

    def signed(self) -> Expression:
        if sign := self.take("-", "+"):
            with self.nested():
                return Call("-", self.signed()) if sign.text == "-" else self.signed()
        if self.token.is_symbol("!"):  # as in R, it takes the rest of the comparison
            return self.negation()
        base = self.value()
        if not self.take("^"):
            return base
        with self.nested():
            return Chain(base, (("^", self.signed()),))

    def value(self) -> Expression:
        function = self.token.text
        if self.token.kind == "number":
            return Number(self.advance().text)
        if self.knows_pi and self.token.is_word("pi"):
            self.has_pi = True
            return Shorthand(self.advance().text, Number(repr(math.pi)))
        if self.calls("I") or self.take("("):
            value: Expression = Call("", self.condition())
        elif self.calls("is.na", *(name for name in tree.FUNCTIONS if name != "scale" or self.subject == "formula")):
            value = Call(function, self.condition())
        elif self.calls(*tree.CALENDAR):
            value = Call(function, self.column())
        elif self.calls(*tree.EXTREMES):
            value = self.extreme(function)
        elif self.calls("ifelse"):
            value = self.branches()
        elif self.calls("coalesce"):
            value = self.first_present()
        elif self.calls(*LAG_FUNCTIONS):
            start, (value, *others) = self.token, self.lags(function)
            if others:
                raise self.fault("A range makes several columns, so it can only be a term. Give one step.", start)
        else:
            return self.column()
        self.close()
        return value

    def extreme(self, function: str) -> Expression:
        operands, skips_gaps = list[Expression](), False
        while True:
            if self.keyword("na.rm"):
                skips_gaps = self.truth()
            else:
                operands.append(self.option())
            if not self.take(","):
                break
        if len(operands) < 2:
            raise self.expected(f"',' and another value, as in {function}(x, 0)")
        if skips_gaps:
            return Choice(function, tuple(operands))
        return Shorthand(f"{function}({', '.join(map(spelt, operands))})", _linked(function, operands))

    def branches(self) -> Choice:
        self.keyword("test")
        condition, options = self.condition(), []
        for name in ("yes", "no"):
            if not self.take(","):
                raise self.expected("',' and another value, as in ifelse(x > 0, x, 0)")
            self.keyword(name)
            options.append(self.option())
        return Choice("ifelse", tuple(options), condition)

    def first_present(self) -> Choice:
        options = [self.option()]
        while self.take(","):
            options.append(self.option())
        if len(options) < 2:
            raise self.expected("',' and another value, as in coalesce(x, 0)")
        return Choice("coalesce", tuple(options))

    def option(self) -> Expression:
        if self.ahead.is_symbol(",", ")"):
            if self.token.kind == "text":
                raise self.fault(
                    "This chooses among numbers, not text. To keep a category's gaps, write C(g, missing=TRUE)."
                )
            if self.token.is_word("TRUE", "FALSE"):
                return Shorthand(self.token.text, Number(str(int(self.truth()))))
        return self.condition()

    def lags(self, function: str) -> list[Expression]:
        start, inside, steps = self.token, self.condition(), range(1, 2)
        if self.take(","):
            self.keyword("k", "n", "lag")
            steps = self.steps(1 if function == "diff" else -limits.LAGS)
        # These would take a row that has no earlier one for a gap, and fill it.
        fillers = [part for part in tree.walk(inside) if isinstance(part, Choice) and part.function != "ifelse"]
        if fillers:
            raise self.fault(
                f"{function}() cannot hold a filled value. Fill the lag, as in coalesce(lag(x), 0).", start
            )
        if call := next(tree.calls_in(inside, (*tree.LEARNED, *tree.CALENDAR, "is.na")), None):
            raise self.fault(f"{function}() cannot hold {call.function}(). Lag a column or its arithmetic.", start)
        if len(list(tree.walk(inside))) > limits.LAGGED_PARTS:
            raise self.fault(
                f"{function}() holds more than the limit of {limits.LAGGED_PARTS} parts. Simplify it.", start
            )
        return [_shifted(function, inside, each) for each in steps]

    def steps(self, least: int) -> range:
        """One number, or a range such as 0:3."""
        start, first = self.token, self.whole_number(limits.LAGS, least)
        last = self.whole_number(limits.LAGS, least) if self.take(":") else first
        self.steps_in_ranges += abs(last - first)
        if self.steps_in_ranges > limits.LAGS:
            raise self.fault(f"The ranges pass the limit of {limits.LAGS:,} lags. Use fewer.", start)
        return range(first, last + 1) if first <= last else range(first, last - 1, -1)

    def column(self) -> Name:
        if self.token.kind not in ("name", "backticks"):
            raise self.expected("a column name")
        token = self.advance()
        if self.token.is_symbol("("):
            functions = ", ".join([*_OTHER_FUNCTIONS, *_FOR_GAPS, *tree.FUNCTIONS, *tree.CALENDAR])
            raise self.fault(
                f"{quoted(token.text)} is not a function that can stand here. Terms can use {functions}. "
                "Put a column name with brackets in backticks.",
                token,
            )
        self.names[token.text] = None
        return Name(token.text)


def _shifted(function: str, inside: Expression, steps: int) -> Expression:
    steps = -steps if function == "lead" else steps
    earlier = tree.lagged(inside, steps)
    if function == "diff":
        text = f"diff({spelt(inside)}, {steps})" if steps > 1 else f"diff({spelt(inside)})"
        return Shorthand(text, Chain(Call("", inside), (("-", Call("", earlier)),)))
    return earlier if isinstance(earlier, Name) else Shorthand(tree.lag_text(spelt(inside), steps), earlier)


def _linked(operator: str, operands: list[Expression]) -> Expression:
    first, *others = operands
    return Chain(first, tuple((operator, each) for each in others)) if others else first
