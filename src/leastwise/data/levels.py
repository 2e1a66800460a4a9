"""The levels of a category. A level has one spelling whatever it was read from: 4, 4.0 and "4" are all "4"."""

import datetime as dt
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]*)(?:\.[0-9]*)?(?:[eE][+-]?[0-9]{1,3})?")  # 007 is a code, not a number
_CODE = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*[1-9]0+|[eE][0-9]+)")
_TIMESTAMP = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9:.]{5,15}")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TRUTHS = {"true": "True", "false": "False"}


def level_of(value: Any) -> str:
    """By value: "2.50" is the level 2.5, and a midnight is its date."""
    if isinstance(value, float | Decimal):
        return str(int(value)) if math.isfinite(value) and value == int(value) else str(float(value))
    if isinstance(value, dt.datetime) and value.time() == dt.time():
        return str(value.date())
    text = unicodedata.normalize("NFC", str(value).rstrip("\0").strip())
    if len(text) < 40 and _NUMBER.fullmatch(text):
        exact = Decimal(text)
        if (exact == exact.to_integral_value() and exact.adjusted() < 40) or exact == Decimal(repr(float(text))):
            return level_of(exact)
    if isinstance(value, str) and _TIMESTAMP.fullmatch(text):
        with suppress(ValueError):
            return level_of(dt.datetime.fromisoformat(text))
    return _TRUTHS.get(text.lower(), text)


def literal_level(value: Any) -> str:
    """As `level_of`, but text such as "3.10" or "1E2" stays itself, since it may be a version or a code."""
    return value.strip() if isinstance(value, str) and _CODE.fullmatch(value.strip()) else level_of(value)


def value_of(level: str) -> Decimal | None:
    text = level.replace(",", ".")
    return Decimal(text) if re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?", text) else None


def in_order(levels: Iterable[str], declared: Sequence[str] = ()) -> list[str]:
    """By code point; or by value for numbers, and by the calendar for months or days. A declared order comes first."""
    ordered = sorted(levels)
    values = {level: value for level in ordered if (value := value_of(level)) is not None}
    if len(values) == len(ordered):
        ordered.sort(key=values.__getitem__)
    elif places := _calendar_places(ordered):
        ordered.sort(key=places.__getitem__)
    rank = {level: k for k, level in enumerate(declared)}
    return sorted(ordered, key=lambda level: rank.get(level, len(rank)))


def _calendar_places(levels: Sequence[str]) -> dict[str, int]:
    """Empty unless each level is the English name of a month, or each of a day, whole or cut short."""
    for names in (_MONTHS, _DAYS) if len(levels) <= 3 * len(_MONTHS) else ():
        words = {level: level.casefold().rstrip(".") for level in levels}
        places = {
            level: k
            for level, word in words.items()
            for k, name in enumerate(names)
            if len(word) > 2 and name.startswith(word)
        }
        if len(places) == len(levels):
            return places
    return {}


def look_alikes(levels: Iterable[str]) -> list[list[str]]:
    """Groups that differ only in letter case, character width, spacing, a closing full stop or closing zeros."""
    groups = defaultdict(list)
    for level in sorted(levels):
        groups[" ".join(unicodedata.normalize("NFKC", level_of(level)).casefold().split()).rstrip(".。")].append(level)
    return [group for group in groups.values() if len(group) > 1]
