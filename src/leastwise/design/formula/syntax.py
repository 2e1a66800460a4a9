"""The trees that the parser builds: arithmetic inside a factor, and the algebra of terms around it."""

from collections.abc import Iterator
from dataclasses import dataclass

FUNCTIONS = ("log", "log10", "log2", "log1p", "exp", "sqrt", "abs", "sin", "cos")


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Number:
    text: str


@dataclass(frozen=True)
class Call:
    function: str  # one of FUNCTIONS, "-" for negation or "" for brackets
    argument: "Expression"


@dataclass(frozen=True)
class Chain:
    """Operations of one precedence, left to right. Flat, so that a long sum is not deep."""

    first: "Expression"
    rest: tuple[tuple[str, "Expression"], ...]


Expression = Name | Number | Call | Chain


def spelt(expression: Expression) -> str:
    match expression:
        case Name(text) | Number(text):
            return text
        case Call("-", argument):
            return f"-{spelt(argument)}"
        case Call(function, argument):
            return f"{function}({spelt(argument)})"
        case Chain(first, rest):
            return spelt(first) + "".join(f"{f' {sign} ' if sign in '+-' else sign}{spelt(e)}" for sign, e in rest)


def names_in(expression: Expression) -> Iterator[str]:
    match expression:
        case Name(name):
            yield name
        case Call(_, argument):
            yield from names_in(argument)
        case Chain(first, rest):
            for operand in (first, *(operand for _, operand in rest)):
                yield from names_in(operand)


@dataclass(frozen=True)
class Factor:
    """What a term multiplies: a column, a transform, `poly()` or `C()`."""

    label: str
    expression: Expression
    degree: int = 0  # of poly()
    categorical: bool = False  # by C(); a bare column of text is a category too
    baseline: str | None = None

    @property
    def column(self) -> str | None:
        """The column, if the factor takes it as it is."""
        return self.expression.name if isinstance(self.expression, Name) and not self.degree else None


@dataclass(frozen=True)
class Constant:
    present: bool
    place: int


@dataclass(frozen=True)
class Dot:
    pass


@dataclass(frozen=True)
class Combination:
    """Operands joined by `+` and `-`, by `*` or by `:`. Each comes with its operator and that operator's place."""

    operands: tuple[tuple[str, int, "Terms"], ...]


@dataclass(frozen=True)
class Crossing:
    base: "Terms"
    order: int
    place: int


Terms = Factor | Constant | Dot | Combination | Crossing


@dataclass(frozen=True)
class Syntax:
    """response ~ terms | absorbed | instrumented ~ instruments"""

    text: str
    responses: dict[Factor, str]  # each with the formula for it alone
    terms: Terms
    absorbed: tuple[tuple[str, ...], ...]  # for each effect, the columns whose combinations are its levels
    instrumented: Terms | None
    instruments: Terms | None
    names: tuple[str, ...]  # every column named, in order
    has_dot: bool
