"""What an expression's tree says of its values, before any is worked out."""

import math
from collections.abc import Mapping

import numpy as np

from leastwise.design.design import Variable
from leastwise.design.formula import expressions as tree
from leastwise.design.formula.expressions import Call, Chain, Choice, Expression, Name, Number, Shorthand
from leastwise.design.time.cadence import SECONDS
from leastwise.support import limits
from leastwise.support.arrays import Floats

LOGARITHMS = ("log", "log2", "log10", "log1p")

_SECONDS_IN_YEAR = 31_556_952
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_OPERATORS |= {"pmin": np.minimum, "pmax": np.maximum}


def literal(expression: Expression) -> float | None:
    match expression:
        case Number(text):
            return float(text)
        case Call("" | "-" as sign, inside) if (value := literal(inside)) is not None:
            return -value if sign else value
    return None


def is_whole_power(exponent: float | None) -> bool:
    return exponent is not None and abs(exponent) in range(1, limits.POWER + 1)


def is_arithmetic(expression: Expression) -> bool:
    return isinstance(expression, Chain) and expression.rest[0][0] in ("+", "-", "*", "/", "^")


def passed_on(expression: Expression) -> tuple[Expression, ...]:
    """The operands of which it takes one as it is, but for the sign."""
    match expression:
        case Choice(_, options):
            return options
        case Call("" | "-" | "abs") | Shorthand() | Chain(_, (("pmin" | "pmax", _), *_)):
            return tree.operands(expression)
    return ()


def may_be_infinite(expression: Expression) -> bool:
    """predict() makes NaN of a sum, a product or a quotient that is not finite, so only functions and powers are."""
    match expression:
        case Call(function) if function in (*LOGARITHMS, "exp"):
            return True
        case Call("sqrt" | "asinh", inside):
            return may_be_infinite(inside)
        case Chain(_, (*_, ("^", exponent))):
            return not is_whole_power(literal(exponent))
    return any(map(may_be_infinite, passed_on(expression)))


def roundings(expression: Expression) -> int:
    """How many times doubles may round its arithmetic, which predict() rounds once."""
    if not isinstance(expression, Chain) or not is_arithmetic(expression):
        is_signed = isinstance(expression, Call) and expression.function in ("", "-", "abs")
        inside = tree.operands(expression) if is_signed else passed_on(expression)
        return max(map(roundings, inside), default=0)
    count = sum(map(roundings, tree.operands(expression)))
    for k, (operator, operand) in enumerate(expression.rest):
        value = literal(operand)
        if operator == "^":
            count += int(abs(value or 0)) - ((value or 0) > 0) if is_whole_power(value) else 0
        elif not (operator in "*/" and _is_power_of_two(value)):
            count += not (operator == "*" and k == 0 and _is_power_of_two(literal(expression.first)))
    return count


def _is_power_of_two(value: float | None) -> bool:
    return value is not None and abs(math.frexp(value)[0]) == 0.5


def middle_of(expression: Expression, variables: Mapping[str, Variable]) -> float:
    """The middle of its fitted values if they are far from zero, or else zero. A rough one keeps the digits too."""
    with np.errstate(all="ignore"):
        ends = _ends(expression, variables)
        low, high = float(ends.min()), float(ends.max())
    return float(f"{low / 2 + high / 2:.15g}") if min(abs(low), abs(high)) > high - low else 0.0


def _ends(expression: Expression, variables: Mapping[str, Variable]) -> Floats:
    """Its values at the ends of its columns' ranges. NaN where those tell nothing."""
    match expression:
        case Name(name) if name in variables:
            return np.array([variables[name].low, variables[name].high], float)
        case Number(text):
            return np.array([float(text)])
        case Call("year", Name(name) as day):
            years = np.floor(1970 + _ends(day, variables) * SECONDS[variables[name].kind] / _SECONDS_IN_YEAR)
            return np.full(1, np.floor(years.mean()))
        case Call("", inside) | Shorthand(_, inside):
            return _ends(inside, variables)
        case Call(function, inside) if function in (*LOGARITHMS, "exp", "sqrt", "abs", "asinh", "-"):
            name = {"-": "negative", "asinh": "arcsinh"}.get(function, function)
            return np.asarray(getattr(np, name)(_ends(inside, variables)))
        case Choice(_, options):
            return np.concatenate([_ends(option, variables) for option in options])
        case Chain(first, rest) if not tree.is_condition(expression):
            ends = _ends(first, variables)
            for operator, operand in rest:
                corners = _OPERATORS[operator](ends[:, None], _ends(operand, variables))
                ends = np.array([corners.min(), corners.max()])
            return ends
    return np.full(1, np.nan)
