"""From a transformed response, such as log(price), back to the column's own units.

A monotone transform keeps quantiles, so what comes back is a median, and an interval keeps its coverage. The mean
needs the residuals as well (Duan, 1983, "Smearing estimate").
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.places import Places
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.formula.expressions import Call, Chain, Expression, Name, names_in, spelt
from leastwise.design.functions.evaluation import Evaluator
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable, quoted

_RATES = {"log": 1.0, "log1p": 1.0, "asinh": 1.0, "log10": math.log(10), "log2": math.log(2)}
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log10": partial(np.power, 10.0),
    "log2": np.exp2,
    "asinh": np.sinh,
    "exp": np.log,
}


class Step(NamedTuple):
    """Undoes "+", "*" or "^" by `constant`, or a function."""

    operation: str
    constant: float = 0.0

    def undo(self, values: Floats) -> Floats:
        """The first row is the estimate. An interval that reaches a pole has no end there."""
        if self.operation in "+*":
            return values - self.constant if self.operation == "+" else values / self.constant
        if self.operation != "^":
            return _INVERSES[self.operation](values)
        signs = np.sign(values) if self.constant % 2 == 1 else values > 0
        if self.constant < 0:
            signs = np.where((signs == signs[0]) & (signs != 0), signs, np.nan)
        return signs * np.abs(values) ** (1 / self.constant)


@frozen
class BackTransform:
    column: str
    steps: tuple[Step, ...]  # the outermost first

    @classmethod
    def of(cls, spec: Spec) -> "BackTransform | None":
        """None unless the response is an invertible transform of one column."""
        expression = spec.formula.response.expression
        if isinstance(expression, Name) or len(names := list(names_in(expression))) != 1:
            return None
        steps = list(_steps(expression, spec))
        return None if None in steps or not steps else cls(names[0], tuple(filter(None, steps)))

    @classmethod
    def required(cls, spec: Spec) -> "BackTransform":
        if (found := cls.of(spec)) is None:
            label = printable(spec.formula.response.label)
            raise LeastwiseError(f"{label} is not an invertible transform of one column, so there is no way back.")
        return found

    def __call__(self, values: Floats) -> Floats:
        """From a row of estimates, or from those and the low and high ends."""
        with np.errstate(all="ignore"):
            for step in self.steps:
                values = step.undo(values)
        values = np.where(np.isinf(values), np.nan, values)
        return values[[0, 2, 1]] if len(values) == 3 and self.is_falling else values

    def column_names(self, estimate: Estimate) -> list[str]:
        """For a fitted value that has come back, the ends of its interval, and the smeared mean."""
        centre = "median" if estimate.target in ("mean", "median") else "quantile"
        return [f"{self.column}_{statistic}" for statistic in (centre, "low", "high", "mean")]

    @property
    def is_falling(self) -> bool:
        return sum(step.operation in "*^" and step.constant < 0 for step in self.steps) % 2 == 1

    def mean(self, estimates: Floats, errors: tuple[float, ...]) -> Floats:
        if self.curve and self.curve[0].operation == "^":  # a square counts on both sides of zero
            *outer, _ = self.steps[: self.steps.index(self.curve[0]) + 1]
            linear, inner = BackTransform("", tuple(outer)), BackTransform("", self.steps[len(outer) + 1 :])
            return inner(np.mean([linear(estimates[None] + error) ** 2 for error in errors], axis=0))[0]
        return np.mean([self(estimates[None] + error)[0] for error in errors], axis=0)

    @property
    def curve(self) -> list[Step]:
        return [step for step in self.steps if step.operation not in "+*"]

    @property
    def rate(self) -> float:
        """a, where the way back is made of exp(±a·y); 0 if it is a line or a parabola; NaN if it is neither."""
        if not self.curve or self.curve == [Step("^", 0.5)]:
            return 0.0
        outer = self.steps[: self.steps.index(self.curve[0])]
        scale = math.prod(step.constant for step in outer if step.operation == "*")
        return math.nan if len(self.curve) > 1 else _RATES.get(self.curve[0].operation, math.nan) / scale


@frozen
class OwnUnits:
    """The response as it was measured. With no way `back`, as the model has it."""

    name: str
    back: BackTransform | None = None

    @classmethod
    def of(cls, design: Design) -> "OwnUnits":
        back = BackTransform.of(design.spec)
        return cls(back.column if back else design.response, back)

    def __call__(self, values: Any) -> Floats:
        """From some values, or from a row of estimates and the rows of their low and high ends."""
        given = np.asarray(values, float)
        return self.back(np.atleast_2d(given)).reshape(given.shape) if self.back else given

    @property
    def is_logged(self) -> bool:
        return self.back is not None and any(step.operation in ("log", "log2", "log10") for step in self.back.curve)

    def centre(self, estimate: Estimate) -> str:
        """What a fitted value is: a mean comes back as a median."""
        if self.back and self.back.is_falling and estimate.target.endswith("quantile"):
            return "quantile"  # not the one that was fitted, but its mirror image
        return "median" if self.back and self.back.curve and estimate.target == "mean" else estimate.target


def _steps(expression: Expression, spec: Spec) -> Iterator[Step | None]:
    """None for a step that cannot be undone."""
    match expression:
        case Name():
            return
        case Call("scale", inside):
            mean, deviation = spec.learned[spelt(expression)]
            yield from (Step("*", 1 / deviation), Step("+", -mean))
        case Call("-" | "sqrt" as function, inside):
            yield Step("*", -1.0) if function == "-" else Step("^", 0.5)
        case Call(function, inside):
            if function:  # brackets are a call with no name
                yield Step(function) if function in _INVERSES else None
        case Chain(first, ((operator, second),)) if operator in "+-*/^":
            is_first = any(names_in(first))
            inside, constant = (first, _value(second)) if is_first else (second, _value(first))
            yield from _undoing(operator, constant, is_first)
        case Chain(first, rest) if len(rest) > 1:
            inside = Chain(Chain(first, rest[:-1]), rest[-1:])
        case _:
            yield None
            return
    yield from _steps(inside, spec)


def _undoing(operator: str, constant: float, column_is_first: bool) -> list[Step | None]:
    if operator in "+-":
        sign = -1.0 if operator == "-" else 1.0
        return [Step("+", sign * constant)] if column_is_first else [Step("+", constant), Step("*", sign)]
    if not constant or (operator == "^" and (not column_is_first or constant % 2 == 0)):
        return [None]
    if operator == "/":
        return [Step("*", 1 / constant)] if column_is_first else [Step("*", constant), Step("^", -1.0)]
    return [Step(operator, constant)]


def _value(constant: Expression) -> float:
    return float(Evaluator(columns={}, places=Places.of_rows("", 0, 1), doubles=2).value(constant).parts[0][0])


def in_own_units(estimate: Estimate, values: Floats, statistic: str) -> Floats:
    transform = BackTransform.required(estimate.design.spec)
    if statistic not in ("median", "mean"):
        raise LeastwiseError(f"back is 'median' or 'mean', not {quoted(statistic)}.")
    if statistic == "mean" and not estimate.smearing:
        raise LeastwiseError("The mean needs the residuals. Fit again with --smearing (smearing=True in Python).")
    return transform(values) if statistic == "median" else transform.mean(values[0], estimate.smearing)[None]


def smearing_errors(estimate: Estimate, rows: Rows) -> tuple[float, float]:
    """Two errors over which the way back has the same average as over all the residuals."""
    if math.isnan(rate := BackTransform.required(estimate.design.spec).rate) or estimate.design.spec.weights:
        raise LeastwiseError("Smearing needs an unweighted fit of a logarithm, a square root or asinh. Leave it out.")
    sums = rows.fold(partial(_residual_sums, estimate, rate), add, True)
    assert sums is not None
    first, second = sums[1:] / sums[0]
    if not rate:
        centre, spread = first, math.sqrt(max(second - first**2, 0))
    else:
        centre, spread = math.log(first / second) / (2 * rate), math.acosh(max(math.sqrt(first * second), 1)) / rate
    return float(centre - spread), float(centre + spread)


def _residual_sums(estimate: Estimate, rate: float, block: Block) -> Floats:
    residuals = block.response - estimate.predict(block)
    residuals = residuals[~np.isnan(residuals)]
    terms = (np.exp(rate * residuals), np.exp(-rate * residuals)) if rate else (residuals, residuals**2)
    return np.array([len(residuals), *map(np.sum, terms)])
