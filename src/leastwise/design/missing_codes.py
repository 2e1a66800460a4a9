"""Numbers such as -999 that may stand for a missing value. They are known by their shape, and by standing apart."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from leastwise.support.arrays import Floats

_MOST_CODES = 4  # at one end of a column, as -1, -7, -8 and -9 are in a survey
_HUGE = 1e20
_NINES = re.compile(r"99+[0-9]?0*|9+\.9+|7{3,}|8{3,}|3276[78]|65535|214748364[78]")

Tail = dict[float, int]


class Tails(NamedTuple):
    """A column's outermost values with their counts, from each end as far as the first that could not be a code."""

    low: Tail
    high: Tail

    @classmethod
    def of(cls, values: Floats, low: float, high: float) -> "Tails":
        return cls(_tail(values, low, is_high=False), _tail(values, high, is_high=True))

    def widened(self, low: float, high: float, beyond: Callable[[float, bool], Floats]) -> "Tails":
        """From a sample's, those of its column. `beyond` gives the column's values above a bound, or below it."""
        return Tails(_widened(self.low, low, False, beyond), _widened(self.high, high, True, beyond))

    def merge(self, other: "Tails") -> "Tails":
        return Tails(_merged(self.low, other.low, is_high=False), _merged(self.high, other.high, is_high=True))

    def codes(self) -> Tail:
        """Those that stand apart from the column's other values."""
        return dict([*_apart(self.low, next(iter(self.high))), *_apart(self.high, next(iter(self.low)))])


def code_text(code: float) -> str:
    """With all the digits that --missing needs to match it."""
    return repr(code).removesuffix(".0")


def _looks_made_up(value: float) -> bool:
    digits = f"{abs(value):.0f}" if value.is_integer() else f"{abs(value):.7g}"
    return abs(value) >= _HUGE or bool(_NINES.fullmatch(digits))


def _could_be_code(value: float, is_high: bool) -> bool:
    if is_high:
        return value > 0 and _looks_made_up(value)
    return value < 0 and (value.is_integer() or _looks_made_up(value))


def _tail(values: Floats, outermost: float, is_high: bool) -> Tail:
    """Most columns end in no such number, and cost nothing."""
    tail: Tail = {}
    while len(tail) < _MOST_CODES and _could_be_code(outermost, is_high):
        inner = values[values != outermost]
        tail[outermost] = len(values) - len(inner)
        if not len(inner):
            return tail
        values, outermost = inner, float(inner.max() if is_high else inner.min())
    return tail | {outermost: 0}


def _widened(sampled: Tail, outermost: float, is_high: bool, beyond: Callable[[float, bool], Floats]) -> Tail:
    if not _could_be_code(outermost, is_high):
        return {outermost: 0}
    *_, inner = sampled
    if sampled[inner]:  # the sample has nothing but codes, so it sets no bound
        return _tail(beyond(-np.inf if is_high else np.inf, is_high), outermost, is_high)
    return _tail(np.append(beyond(inner, is_high), inner), outermost, is_high)


def _merged(first: Mapping[float, int], second: Mapping[float, int], is_high: bool) -> Tail:
    tail: Tail = {}
    for value in sorted({*first, *second}, reverse=is_high):
        if len(tail) == _MOST_CODES or not _could_be_code(value, is_high):
            return tail | {value: 0}
        tail[value] = first.get(value, 0) + second.get(value, 0)
    return tail


def _apart(tail: Tail, far_end: float) -> Iterator[tuple[float, int]]:
    values = list(tail)
    for size in reversed(range(1, len(values))):
        codes = {code: tail[code] for code in values[:size]}
        if _stand_apart(codes, values[size], far_end):
            yield from codes.items()
            return


def _stand_apart(codes: Tail, nearest: float, far_end: float) -> bool:
    """From the other values, which run from `nearest` to `far_end`."""
    inner, rows = list(codes)[-1], sum(codes.values())
    gap, spread = abs(nearest - inner), abs(far_end - nearest)
    is_made_up = all(map(_looks_made_up, codes))
    if rows == 1:
        return is_made_up and gap > 5 * spread > 0
    if rows == len(codes):  # the tail of a skewed column is sparse too, but it does not repeat itself
        return False
    if is_made_up and gap >= abs(inner) / 10 and (gap >= spread / 2 > 0 or inner < 0):
        return True
    if inner > 0 or not spread:
        return False
    is_sign_alone = nearest >= 0 and far_end >= (4 if nearest else 20)  # unlike a scale from -2 to 2
    return gap >= 2 * spread or (is_sign_alone and (len(codes) == 1 or gap > 1))
