"""Values and differences in the response's units, in words. A difference in a logarithm is a percentage."""

import math
from functools import cached_property
from typing import NamedTuple

from leastwise.design.formula.expressions import Call, Expression, Name
from leastwise.estimators.estimate import Estimate
from leastwise.support.frozen import frozen
from leastwise.support.wording import number, percent

_LOGARITHMS = {"log": 1.0, "log10": math.log(10), "log2": math.log(2)}


class Contrast(NamedTuple):
    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def may_be_zero(self) -> bool:
        return self.low <= 0 <= self.high

    @property
    def doubt(self) -> str:
        """The end of a sentence that states it."""
        return ", so the direction is uncertain" if self.may_be_zero else ""

    def times(self, factor: float) -> "Contrast":
        return Contrast(self.value * factor, *sorted((self.low * factor, self.high * factor)))


def logarithm_in(expression: Expression) -> tuple[str, float] | None:
    """The column whose logarithm it is, and what takes that to a natural one."""
    match expression:
        case Call(function, Name(column)) | Call("", Call(function, Name(column))) if function in _LOGARITHMS:
            return column, _LOGARITHMS[function]
    return None


def figure(value: float, digits: int = 3) -> str:
    if 1000 <= abs(rounded := float(f"{value:.{digits}g}")) < 1e15:
        return f"{rounded:,.{digits}g}" if abs(rounded) < 10**digits else f"{rounded:,.0f}"
    return number(rounded, max(digits, 3))


@frozen
class Units:
    estimate: Estimate

    @cached_property
    def logarithm(self) -> tuple[str, float] | None:
        return logarithm_in(self.estimate.design.formula.response.expression)

    @property
    def response(self) -> str:
        return self.logarithm[0] if self.logarithm else self.estimate.design.response

    @property
    def subject(self) -> str:
        target = self.estimate.target
        return self.response if target == "mean" else f"the {target} of {self.response}"

    @property
    def interval(self) -> str:
        return f"{percent(self.estimate.design.spec.level)} interval"

    def error(self, value: float) -> str:
        """The size of a typical residual."""
        if not self.logarithm:
            return figure(value)
        ratio = self._ratio(value)
        return f"{figure(100 * (ratio - 1))}%" if ratio < 2 else f"a factor of {figure(ratio)}"

    def change(self, value: float) -> str:
        return " ".join(self._parts(value)) if value else "the same"

    def within(self, contrast: Contrast) -> str:
        """The interval in brackets, if there is one."""
        if not contrast.low < contrast.high:
            return ""
        (low, low_word), (high, high_word) = self._parts(contrast.low), self._parts(contrast.high)
        if low_word != high_word:
            return f" ({self.interval} {low} {low_word} to {high} {high_word})"
        if low_word == "lower":
            low, high = high, low
        return f" ({self.interval} {low} to {high} {high_word})"

    def stated(self, contrast: Contrast, place: str = "") -> str:
        return f"{self.change(contrast.value)} {place}".rstrip() + self.within(contrast)

    def _ratio(self, value: float) -> float:
        assert self.logarithm
        return math.exp(min(value * self.logarithm[1], 700))

    def _parts(self, value: float) -> tuple[str, str]:
        direction = "lower" if value < 0 else "higher"
        if not self.logarithm:
            return figure(abs(value)), direction
        if not 0.01 < (ratio := self._ratio(value)) < 3:
            return figure(ratio), "times as high"
        return f"{figure(100 * abs(math.expm1(value * self.logarithm[1])))}%", direction
