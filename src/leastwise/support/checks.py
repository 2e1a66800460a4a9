"""Checks of the numbers that a user sets."""

import math
import numbers
from collections.abc import Collection, Iterable

from leastwise.errors import LeastwiseError
from leastwise.support.wording import quoted, suggestion


def check_level(level: object) -> float:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise LeastwiseError(f"The level must be between 0 and 1, such as 0.95 for 95%, not {quoted(level)}.")
    return float(level)


def check_whole(name: str, value: object, least: int) -> None:
    if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= least):
        raise LeastwiseError(f"The {name} must be a whole number, {least} or more, not {quoted(value)}.")


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise LeastwiseError(f"The {name} must be a positive number, not {quoted(value)}.")


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(f"Unknown option {quoted(name)}. {suggestion(name, known, 'options')}")
