"""Comparisons, and their logic. A truth is 1 or 0, and NaN where a missing value leaves it unknown."""

import datetime as dt
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field

import numpy as np

from leastwise.data.columns import Kind, Labels, Numbers
from leastwise.data.levels import level_of, literal_level, value_of
from leastwise.data.places import Places
from leastwise.design.formula.expressions import Call, Chain, Expression, Name, Text, spelt, walk
from leastwise.design.functions import seasons
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import in_formula, printable, quoted

_TESTS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SECONDS = {"date": 86_400, "datetime": 1}


@frozen(kw_only=True)
class Values(ABC):
    """Some rows' columns, with the arithmetic that a comparison needs."""

    columns: Mapping[str, Numbers]
    places: Places
    labels: Mapping[str, Labels] = field(default_factory=dict)
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @abstractmethod
    def value(self, expression: Expression) -> Numbers: ...

    @abstractmethod
    def difference(self, a: Numbers, b: Numbers) -> Numbers: ...


def joined(word: str, truths: Iterable[Floats]) -> Floats:
    """One true part settles "or" and one false part "and", whatever is unknown of the rest."""
    decisive, settled, unknown = word == "or", np.zeros(1, bool), np.zeros(1, bool)
    for truth in truths:
        gaps = np.isnan(truth)
        settled, unknown = settled | ((truth != 0) == decisive) & ~gaps, unknown | gaps
    return np.where(settled, decisive, np.where(unknown, np.nan, not decisive))


def compared(rows: Values, left: Expression, sign: str, right: Expression) -> Floats:
    ours, theirs = _side(rows, left, right), _side(rows, right, left)
    if isinstance(ours, Numbers) and isinstance(theirs, Numbers):
        a, b = ours.parts[0], theirs.parts[0]
        if max(ours.rounding, theirs.rounding) == 2.0**-24:  # 0.1 in the formula means the nearest single
            a, b = a.astype(np.float32), b.astype(np.float32)
        elif not (ours.rounding or theirs.rounding) and len(ours.parts + theirs.parts) > 2:  # long whole numbers
            a, b = rows.difference(ours, theirs).parts[0], np.zeros(())
        return np.where(np.isnan(a) | np.isnan(b), np.nan, _TESTS[sign](a, b))
    if isinstance(ours, Numbers) or isinstance(theirs, Numbers) or sign not in ("==", "!="):
        words = spelt(right if isinstance(ours, Numbers) else left)
        raise LeastwiseError(
            f"In {printable(f'{spelt(left)} {sign} {spelt(right)}')}, {printable(words)} is text, which can only be "
            "equal or unequal to other text. Put a level in quotes, as in g == 'a' or g in ('a', 'b')."
        )
    positions = {level: k for k, level in enumerate(ours.levels)}
    translated = np.array([*(positions.get(level, -2) for level in theirs.levels), -1])[theirs.codes]
    return np.where((ours.codes < 0) | (theirs.codes < 0), np.nan, _TESTS[sign](ours.codes, translated))


def _side(rows: Values, side: Expression, other: Expression) -> Numbers | Labels:
    """Text in quotes is read as whatever it is compared with."""
    name, other_name = (each.name if isinstance(each, Name) else "" for each in (side, other))
    if rows.kinds.get(other_name) in _SECONDS and not isinstance(side, Text) and rows.kinds.get(name) not in _SECONDS:
        raise LeastwiseError(
            f"Column {quoted(other_name)} holds dates. Compare it with one in quotes, such as '2020-01-31', or "
            f"use year({in_formula(other_name)})."
        )
    if not isinstance(side, Text):
        is_other_text = isinstance(other, Text) or rows.kinds.get(other_name) == "category"
        if name in rows.value_labels and rows.kinds.get(name) == "category" and not is_other_text:
            return _codes(name, rows.labels[name], rows.value_labels[name])
        is_text = name in rows.labels and (name not in rows.columns or rows.kinds.get(name) == "category")
        return rows.labels[name] if is_text or (name in rows.labels and isinstance(other, Text)) else rows.value(side)
    if other_name in rows.labels:
        literal, levels = literal_level(side.value), rows.labels[other_name].levels
        return Labels(np.zeros(len(rows.places), int), (literal if literal in levels else level_of(side.value),))
    try:
        return Numbers.of(np.full(len(rows.places), literal_number(side.value, other, rows.kinds.get(other_name, ""))))
    except ValueError:
        wanted = "a date such as '2020-01-31'" if rows.kinds.get(other_name) in _SECONDS else "a number"
        raise LeastwiseError(f"Compare {printable(spelt(other))} with {wanted}, not {quoted(side.value)}.") from None


def _codes(name: str, column: Labels, codes: Mapping[str, float]) -> Numbers:
    values = [code_of(name, level, codes) for level in column.levels]
    return Numbers.of(np.array([*values, np.nan])[column.codes])


def code_of(name: str, level: str, codes: Mapping[str, float]) -> float:
    """A code that has no label is its own level."""
    if (code := codes.get(level, value_of(level))) is None:
        raise LeastwiseError(
            f"Column {quoted(name)} is compared by its codes, but no code is known for {quoted(level)}. Correct it, "
            "or compare the column with labels in quotes."
        )
    return float(code)


def literal_number(text: str, other: Expression, kind: str) -> float:
    if kind in _SECONDS:
        moment = dt.datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() / _SECONDS[kind]
    names = seasons.NAMES.get(other.function, ()) if isinstance(other, Call) else ()
    return names.index(text[:3].title()) + 1 if text[:3].title() in names else float(text)


def compared_by_value(expression: Expression) -> Iterator[str]:
    """Each column that is compared with anything but text in quotes."""
    for part in walk(expression):
        match part:
            case Chain(left, ((sign, right),)) if sign in _TESTS and Text not in (type(left), type(right)):
                yield from (side.name for side in (left, right) if isinstance(side, Name))


def levels_named(condition: Expression) -> list[tuple[str, str]]:
    """Each column that is compared with text in quotes, and that text."""
    found = []
    for part in walk(condition):
        match part:
            case Chain(Name(name), ((_, Text(level)),)) | Chain(Text(level), ((_, Name(name)),)):
                found.append((name, level))
    return found
