"""Derivatives of a formula's arithmetic, by the chain rule. Comparisons, categories and parts of dates are flat."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.design.formula import expressions as tree
from leastwise.design.formula.expressions import Call, Chain, Choice, Expression, Name, Shorthand, settings_of
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions import splines
from leastwise.design.functions.evaluation import Evaluator
from leastwise.support.arrays import Floats

_SLOPES: dict[str, Callable[[Floats], Floats | float]] = {
    "": lambda _: 1.0,
    "-": lambda _: -1.0,
    "log": lambda x: 1 / x,
    "log10": lambda x: 1 / (x * math.log(10)),
    "log2": lambda x: 1 / (x * math.log(2)),
    "log1p": lambda x: 1 / (1 + x),
    "exp": np.exp,
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "asinh": lambda x: 1 / np.hypot(1, x),
}


def smooth_inputs(expression: Expression) -> set[str]:
    """The columns in which it has a slope."""
    is_flat = isinstance(expression, Call) and expression.function in (*tree.CALENDAR, "cut")
    if is_flat or tree.is_condition(expression):
        return set()
    inside = map(smooth_inputs, expression.options if isinstance(expression, Choice) else tree.operands(expression))
    return {expression.name} if isinstance(expression, Name) else set().union(*inside)


def factor_derivatives(rows: Evaluator, factor: Factor, name: str) -> list[Floats]:
    """Of each of the columns that `Evaluator.factor` gives."""
    with np.errstate(all="ignore"):
        match factor.expression:
            case Call("ns" | "bs" as kind, inside, knots) as call if knots:
                slopes = splines.basis(
                    kind, knots.degree, settings_of(call, rows.learned), _value(rows, inside), slopes=True
                )
                return list(slopes * derivative(rows, inside, name))
        slope, base = derivative(rows, factor.expression, name), _value(rows, factor.expression)
        return [slope, *(power * base ** (power - 1) * slope for power in range(2, factor.degree + 1))]


def derivative(rows: Evaluator, expression: Expression, name: str) -> Floats:
    """On a kink, it is the mean of the slopes on the two sides."""
    if name not in smooth_inputs(expression):
        return np.zeros(len(rows.places))
    with np.errstate(all="ignore"):
        match expression:
            case Shorthand(_, meaning):
                return derivative(rows, meaning, name)
            case Choice():
                return _of_choice(replace(rows, strict=False), expression, name)
            case Call("scale", inside):
                return derivative(rows, inside, name) / settings_of(expression, rows.learned)[1]
            case Call(function, inside):
                return _scaled(derivative(rows, inside, name), _SLOPES[function](_value(rows, inside)))
            case Chain(first, rest):
                value, slope = _value(rows, first), derivative(rows, first, name)
                for operator, operand in rest:
                    value, by_left, by_right = _operate(operator, value, _value(rows, operand))
                    slope = _scaled(slope, by_left) + _scaled(derivative(rows, operand, name), by_right)
                return slope
    return np.ones(len(rows.places))


def _of_choice(rows: Evaluator, choice: Choice, name: str) -> Floats:
    slope, *slopes = (derivative(rows, option, name) for option in choice.options)
    if choice.condition is not None:
        return np.where(_value(rows, choice.condition) != 0, slope, slopes[0])
    value, *values = (_value(rows, option) for option in choice.options)
    for other, other_slope in zip(values, slopes, strict=True):
        if choice.function in tree.EXTREMES:
            extreme, share, rest = _operate(choice.function, value, other)
            mixed = np.where(share == 0, 0.0, slope * share) + np.where(rest == 0, 0.0, other_slope * rest)
            has_both = ~np.isnan(value) & ~np.isnan(other)
            value, slope = np.where(has_both, extreme, value), np.where(has_both, mixed, slope)
        gaps = np.isnan(value)
        value, slope = np.where(gaps, other, value), np.where(gaps, other_slope, slope)
    return slope


def _operate(operator: str, a: Floats, b: Floats) -> tuple[Floats, Floats | float, Floats | float]:
    """The result, and its slopes in a and in b."""
    match operator:
        case "+":
            return a + b, 1.0, 1.0
        case "-":
            return a - b, 1.0, -1.0
        case "*":
            return a * b, b, a
        case "/":
            return a / b, 1 / b, -a / b / b
        case "^":
            return a**b, b * a ** (b - 1), a**b * np.log(a)
    share = (1 + np.sign(a - b if operator == "pmax" else b - a)) / 2
    return np.where(share > 0, a, b), share, 1 - share


def _scaled(slope: Floats, factor: Floats | float) -> Floats:
    """What does not move has no effect, even through a factor that is infinite."""
    return np.where(slope == 0, 0.0, slope * factor)


def _value(rows: Evaluator, expression: Expression) -> Floats:
    return rows.value(expression).parts[0]
