"""The trees of the arithmetic and the conditions inside a factor."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from leastwise.support.frozen import frozen

FUNCTIONS = ("log", "log10", "log2", "log1p", "exp", "sqrt", "abs", "sin", "cos", "asinh", "scale")
SEASONS = ("month", "quarter", "weekday", "hour")
CALENDAR = (*SEASONS, "year")
SPLINES = ("ns", "bs")
EXTREMES = ("pmin", "pmax")
LEARNED = (*SPLINES, "cut", "scale", "sunab")  # these depend on all the rows, so the fit saves what it found
REFERENCE_LEVEL = "reference"  # of sunab(): the controls, and the period before each start
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


class Lag(NamedTuple):
    column: str
    steps: int  # negative for a lead


@frozen
class Name:
    """A column. An earlier value of one is a column too, named as in lag(x, 2), which the reader adds."""

    name: str
    lag: Lag | None = None


@frozen
class Number:
    text: str


@frozen
class Text:
    """A level or a date, in a comparison."""

    value: str


@frozen
class Knots:
    """Where a spline bends, or where `cut` divides."""

    count: int  # inside the range
    given: tuple[float, ...] | None = None  # else they come from the data
    ends: tuple[float, ...] | None = None  # likewise
    degree: int = 3
    closed_right: bool = True
    closed_ends: bool = False
    text: str = ""  # the arguments that said all this


@frozen
class Call:
    function: str  # a name above, "is.na", "not", "-" for negation or "" for brackets
    argument: "Expression"
    knots: Knots | None = None


@frozen
class Chain:
    """Operations of one precedence, left to right. Flat, so that a long sum is not deep."""

    first: "Expression"
    rest: tuple[tuple[str, "Expression"], ...]


@frozen
class Shorthand:
    """What is written one way and worked out another, as diff(x) is x - lag(x)."""

    text: str
    meaning: "Expression"


@frozen
class Choice:
    """Each row takes one of the options, and what the others hold there does not matter."""

    function: str  # "ifelse" or "coalesce"; or "pmin" or "pmax" with na.rm=TRUE
    options: tuple["Expression", ...]
    condition: "Expression | None" = None  # of ifelse(), which takes the first option where it holds


Expression = Name | Number | Text | Call | Chain | Shorthand | Choice


def spelt(expression: Expression) -> str:
    match expression:
        case Name(text) | Number(text) | Shorthand(text):
            return text
        case Text(value):
            return f"'{value}'" if '"' in value else f'"{value}"'
        case Call("-" | "not" as sign, argument):
            return f"{'not ' if sign == 'not' else sign}{spelt(argument)}"
        case Call(function, argument, knots):
            return f"{function}({spelt(argument)}{knots.text if knots else ''})"
        case Chain(first, rest):
            return spelt(first) + "".join(f"{sign if sign in '*/^' else f' {sign} '}{spelt(e)}" for sign, e in rest)
        case Choice(function):
            setting = ", na.rm=TRUE" if function in EXTREMES else ""
            return f"{function}({', '.join(map(spelt, operands(expression)))}{setting})"


def operands(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Name():
            return ()
        case Call(_, inside) | Shorthand(_, inside):
            return (inside,)
        case Chain(first, rest):
            return (first, *(operand for _, operand in rest))
        case Choice(_, options, condition):
            return options if condition is None else (condition, *options)
    return ()


def walk(expression: Expression) -> Iterator[Expression]:
    """Each part before the whole that holds it."""
    for operand in operands(expression):
        yield from walk(operand)
    yield expression


def names_in(expression: Expression) -> Iterator[str]:
    return (part.name for part in walk(expression) if isinstance(part, Name))


def lags_in(expression: Expression) -> dict[str, Lag]:
    return {part.name: part.lag for part in walk(expression) if isinstance(part, Name) and part.lag}


def calls_in(expression: Expression, functions: tuple[str, ...]) -> Iterator[Call]:
    return (part for part in walk(expression) if isinstance(part, Call) and part.function in functions)


def adoption_in(expression: Expression) -> Call | None:
    """The call of sunab(), whose argument is the time less the start."""
    return next(calls_in(expression, ("sunab",)), None)


def settings_of(call: Call, learned: Mapping[str, tuple[float, ...]]) -> tuple[float, ...]:
    """Knots or breaks with their ends, a mean and a standard deviation, or cohorts."""
    if call.knots and call.knots.given is not None and call.knots.ends:
        return (call.knots.ends[0], *call.knots.given, call.knots.ends[1])
    return learned[spelt(call)]


def is_condition(expression: Expression) -> bool:
    match expression:
        case Chain(_, ((operator, _), *_)):
            return operator in (*COMPARISONS, "and", "or")
        case Call("", inside) | Shorthand(_, inside):
            return is_condition(inside)
    return isinstance(expression, Call) and expression.function in ("not", "is.na")


def covers_gaps(expression: Expression) -> bool:
    """Whether it may have a value where one of its columns has none."""
    match expression:
        case Choice() | Call("is.na"):
            return True
    return any(map(covers_gaps, operands(expression)))


def lag_text(inside: str, steps: int) -> str:
    function = "lead" if steps < 0 else "lag"
    return f"{function}({inside})" if abs(steps) == 1 else f"{function}({inside}, {abs(steps)})"


def lagged(expression: Expression, steps: int) -> Expression:
    """The same expression, of each column's value that many steps earlier."""
    match expression:
        case Name(name, lag):
            lag = Lag(lag.column, lag.steps + steps) if lag else Lag(name, steps)
            return Name(lag_text(lag.column, lag.steps), lag) if lag.steps else Name(lag.column)
        case Call(function, argument):
            return Call(function, lagged(argument, steps))
        case Chain(first, rest):
            return Chain(lagged(first, steps), tuple((sign, lagged(operand, steps)) for sign, operand in rest))
        case Shorthand(_, meaning):
            return Call("", lagged(meaning, steps))
        case Choice(function, options, condition):
            earlier = tuple(lagged(option, steps) for option in options)
            return Choice(function, earlier, condition and lagged(condition, steps))
    return expression
