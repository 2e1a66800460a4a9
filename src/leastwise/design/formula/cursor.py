"""A place among a formula's tokens, with the steps that every rule of the grammar takes."""

from collections.abc import Iterator
from contextlib import contextmanager

from leastwise.design.formula.expressions import COMPARISONS
from leastwise.design.formula.tokens import Token, fault, tokenize
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import quoted

TRUTHS = {word: word[0] in "Tt" for word in ("TRUE", "True", "true", "T", "FALSE", "False", "false", "F")}


class Cursor:
    def __init__(self, text: str, subject: str) -> None:
        self.text, self.subject = text, subject
        self.tokens = tokenize(text)
        self.position = 0
        self.depth = 0

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    @property
    def ahead(self) -> Token:
        return self.tokens[min(self.position + 1, len(self.tokens) - 1)]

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
        elif self.token.is_symbol(*COMPARISONS) and self.subject == "formula":
            remedy = " A comparison goes inside I(), as in I(x > 3)."
        elif self.token.kind in ("name", "number", "text"):
            remedy = " Put a column name with spaces or signs in backticks: `like this`."
        return self.fault(f"The {self.subject} {found} where it needs {wanted}.{remedy}")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        if self.depth > limits.FORMULA_NESTING:
            raise self.fault(f"The formula nests deeper than the limit of {limits.FORMULA_NESTING}. Simplify it.")
        yield
        self.depth -= 1

    def close(self, bracket: str = ")") -> None:
        if not self.take(bracket):
            raise self.expected(f"'{bracket}'")

    def whole_number(self, most: int, least: int = 1) -> int:
        sign = -1 if least < 0 and self.take("-") else 1
        if self.token.kind != "number" or sign * float(self.token.text) not in range(least, most + 1):
            raise self.fault(f"The formula needs a whole number from {least} to {most} here.")
        return sign * int(float(self.advance().text))

    def calls(self, *functions: str) -> bool:
        """Takes `function(` if that is what comes next."""
        if self.token.is_word(*functions) and self.ahead.is_symbol("("):
            self.position += 2
            return True
        return False

    def keyword(self, *words: str) -> bool:
        if self.token.is_word(*words) and self.ahead.is_symbol("="):
            self.position += 2
            return True
        return False

    def truth(self) -> bool:
        if not self.token.is_word(*TRUTHS):
            raise self.expected("TRUE or FALSE")
        return TRUTHS[self.advance().text]

    def starts_list(self) -> str | None:
        """Takes `c(` or `[`, and returns what will close it."""
        return ")" if self.calls("c") else "]" if self.take("[") else None
