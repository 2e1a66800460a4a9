"""Cuts a formula into tokens, and points at a place in it."""

import re
from typing import Literal

from rich.cells import cell_len

from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable, quoted

# Only operators are folded: names stay as typed, so two columns never become one.
_WIDE_OPERATORS = str.maketrans("～〜＋－−：＊＾（），／＝．｜", "~~+--:*^(),/=.|")
_NAME_PART = r"[^\s!-\-/:-@\[-^`{-~\x00-\x1f\x7f\ud800-\udfff]"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?>\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?!{_NAME_PART}))
      | (?P<name>{_NAME_PART}+)
      | `(?P<backticks>(?:[^`\\\ud800-\udfff]|\\[`\\]?)++)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|[=!<>]=|%in%|&&?|\|\|?|[~+\-:*^(),/=<>!\[\]])
      | (?P<stray>\S)
    )""",
    re.VERBOSE,
)


@frozen
class Token:
    kind: Literal["number", "name", "backticks", "text", "symbol", "end"]
    text: str
    place: int

    def is_symbol(self, *symbols: str) -> bool:
        return self.kind == "symbol" and self.text in symbols

    def is_word(self, *words: str) -> bool:
        return self.kind == "name" and self.text in words


def fault(formula: str, place: int, message: str) -> LeastwiseError:
    """An error that shows the formula with a caret under `place`."""
    before = printable(formula[max(place - 50, 0) : place])
    width = cell_len(before)
    return LeastwiseError(f"{message}\n    {before}{printable(formula[place : place + 30])}\n    {' ' * width}^")


def tokenize(formula: str) -> list[Token]:
    if len(formula) > limits.FORMULA_LENGTH:
        raise LeastwiseError(
            f"The formula has {len(formula):,} characters; the limit is {limits.FORMULA_LENGTH:,}. "
            "Write '.' for all the other columns."
        )
    tokens: list[Token] = []
    folded = formula.translate(_WIDE_OPERATORS).rstrip()
    for match in _TOKEN.finditer(folded):
        kind = match.lastgroup or ""
        place, typed = match.start(kind), formula[slice(*match.span(kind))]
        if len(tokens) == limits.FORMULA_TOKENS:
            limit = f"{limits.FORMULA_TOKENS:,} names and signs"
            raise fault(formula, place, f"The formula passes the limit of {limit}. Write '.' for the other columns.")
        if kind == "stray":
            remedy = "Close it." if typed in "`'\"" else "Put a column name that holds it in backticks: `like this`."
            raise fault(formula, place, f"The formula has an unexpected {quoted(typed)}. {remedy}")
        if kind == "symbol" or match[kind] == ".":
            tokens.append(Token("symbol", match[kind].replace("**", "^"), place))
        elif kind == "backticks":
            tokens.append(Token("backticks", re.sub(r"\\([`\\])", r"\1", typed), place - 1))
        elif kind == "text":
            tokens.append(Token("text", typed[1:-1], place))
        else:
            tokens.append(Token("number", match[kind], place) if kind == "number" else Token("name", typed, place))
    return [*tokens, Token("end", "", len(folded))]
