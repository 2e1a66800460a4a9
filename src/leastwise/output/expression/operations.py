"""Operations on doubles, as text. Each is undefined outside its domain, where a database would stop the query."""

import math
from collections import Counter
from collections.abc import Sequence

from leastwise.errors import LeastwiseError
from leastwise.output.expression.languages import Language
from leastwise.support.frozen import frozen

INFINITY = 9e307  # stands for it, since neither SQLite nor a sheet has one to write

_LOG_LARGEST, _LOG_SMALLEST = 708.0, -700.0  # with room for a sum above, and for a bounded factor below
_SUMMED_TOGETHER = 40  # SQLite refuses a tree deeper than 1,000


class Ordinary(str):
    """A value that a coefficient can multiply as it is: a cell, or one no more extreme."""


class Bounded(Ordinary):
    """A value that is zero or far from both ends of the doubles, such as a logarithm."""


class Whole(Bounded):
    """A truth, or a part of a date."""


@frozen
class Operations:
    """As a database needs them."""

    language: Language

    def checked(self, text: str) -> str:
        if len(text) > self.language.longest:
            raise LeastwiseError(
                f"This model is too long for {self.language.title} ({self.language.longest:,} characters). "
                "Use predict(), or add its longest terms to the data as columns and fit again."
            )
        return text

    def double(self, value: str) -> str:
        """Integers would overflow and divide without a remainder, and PostgreSQL's literals are decimals."""
        return f"CAST({value} AS DOUBLE PRECISION)"

    def is_whole(self, value: str) -> str:
        return f"{value} = FLOOR({value})"

    def holds(self, x: str, sign: str, y: str) -> str:
        return f"{x} {sign} {y}"

    def threshold(self, value: float) -> str:
        return self.language.number(value)

    def summed(self, addends: list[str]) -> str:
        while len(addends) > _SUMMED_TOGETHER:
            starts = range(0, len(addends), _SUMMED_TOGETHER)
            addends = [self.summed(addends[start : start + _SUMMED_TOGETHER]) for start in starts]
        return self.checked(f"({' + '.join(addends)})" if len(addends) > 1 else addends[0])

    def product(self, factors: Sequence[str], coefficient: float) -> str:
        """Of the factors alone, such that the coefficient can multiply it."""
        wide = sorted(factor for factor in factors if not isinstance(factor, Bounded))
        if not wide or (len(wide) == 1 and isinstance(wide[0], Ordinary)):
            return " * ".join(factors)
        logs = [f"{power} * {self._log_size(factor)}" for factor, power in Counter(wide).items()]
        partial = [" + ".join(logs[: k + 1]) for k in range(len(logs))]
        if len(logs) > 1 and wide[0] != wide[1]:  # nothing has been multiplied yet
            del partial[0]
        bounded = [factor for factor in factors if isinstance(factor, Bounded)]
        room = math.log(abs(coefficient) or 1)
        low, high = _LOG_SMALLEST - min(room, 0), _LOG_LARGEST - max(room, 0) - 8 * len(bounded)
        return self._within(partial, " * ".join(wide + bounded), low, high)

    def quotient(self, x: str, y: str) -> str:
        value = self._within([f"{self._log_size(x)} - {self._log_size(y)}"], f"{x} / {y}")
        return self.language.cases([(f"{y} <> 0", value)])

    def power(self, x: str, y: str, exponent: float | None) -> str:
        """`exponent` is y, if that is a constant."""
        number, cases, size = self.language.number, self.language.cases, f"{y} * LN(ABS({x}))"
        infinity, power = number(INFINITY), f"POWER({x}, {y})"
        value = cases([(f"ABS({size}) < 708", power), (f"{size} < 0", "0"), (f"{size} > 0", infinity)])
        if exponent is None:
            at_zero = cases([(f"{y} > 0", "0"), (f"{y} = 0", "1"), (f"{y} < 0", infinity)])
            return cases([(f"{x} = 0", at_zero), (f"{x} > 0", value), (self.is_whole(y), value)])
        at_zero = "0" if exponent > 0 else infinity if exponent else "1"
        return cases([(f"{x} = 0", at_zero), (f"{x} {'>' if exponent % 1 else '<>'} 0", value)])

    def function(self, name: str, x: str, with_infinity: bool) -> str:
        number = self.language.number
        match name:
            case "exp":
                choices = [(f"{x} < -708", "0"), (f"{x} < 709", f"EXP({x})")]
                infinite = f"{x} >= 709", number(INFINITY)
            case "log1p":  # the series keeps the digits that 1 + x would lose
                series = f"{x} / (1 + {x} / 2)"
                choices = [(f"ABS({x}) < 1e-17", x), (f"ABS({x}) < 1e-5", series), (f"{x} > -1", f"LN(1 + {x})")]
                infinite = f"{x} = -1", number(-INFINITY)
            case "log" | "log2" | "log10":
                value = {"log": f"LN({x})", "log2": self._log2(x), "log10": f"LOG10({x})"}[name]
                choices, infinite = [(f"{x} > 0", value)], (f"{x} = 0", number(-INFINITY))
            case "sqrt":
                return self.language.cases([(f"{x} >= 0", f"SQRT({x})")])
            case _:
                return f"{name.upper()}({x})"
        return self.language.cases([*choices, infinite] if with_infinity else choices)

    def finite(self, value: str) -> str:
        return self.language.cases([(f"ABS({value}) < {self.language.number(INFINITY)}", value)])

    def extreme(self, function: str, x: str, y: str) -> str:
        smaller, larger = (x, y) if function == "pmin" else (y, x)
        return self.checked(self.language.cases([(f"{x} < {y}", smaller), (f"{x} >= {y}", larger)]))

    def _log2(self, x: str) -> str:
        return f"LN({x}) / {self.language.number(math.log(2))}"

    def _log_size(self, value: str) -> str:
        return f"LN(ABS({value}) + 1e-307)"

    def _within(self, logs: list[str], value: str, low: float = _LOG_SMALLEST, high: float = _LOG_LARGEST) -> str:
        """Zero if a step would underflow, and undefined if one would overflow. `logs` are the steps' sizes."""
        middle, reach, both = round(low / 2 + high / 2), math.floor(high / 2 - low / 2), self.language.both
        fits = both([f"ABS({log} - ({middle})) < {reach}" for log in logs])
        is_small = both([f"{log} < {middle + reach}" for log in logs])
        return self.checked(self.language.cases([(fits, value), (is_small, "0")]))


@frozen
class SheetOperations(Operations):
    """A sheet has only doubles, and an overflow spoils one cell. But it reads and compares just 15 digits."""

    def double(self, value: str) -> str:
        return f"({value})"

    def is_whole(self, value: str) -> str:
        return self.holds(value, "=", f"INT({value})")

    def holds(self, x: str, sign: str, y: str) -> str:
        """Taking most of one side from both is exact where they are close, and brings up their last digits."""
        if isinstance(x, Whole) or y == self.language.number(0.0):
            return f"{x} {sign} {y}"
        most = f"0.999 * {min(y, x, key=len)}"
        return f"({x} - {most}) {sign} ({y} - {most})"

    def threshold(self, value: float) -> str:
        number, short = self.language.number, float(f"{value:.15g}")
        return number(value) if short == value else f"({number(short)} + {number(value - short)})"

    def _log2(self, x: str) -> str:
        return f"LOG({x}, 2)"

    def _within(self, logs: list[str], value: str, low: float = _LOG_SMALLEST, high: float = _LOG_LARGEST) -> str:
        return self.checked(value)
