"""Columns that may not be what they seem: text that would make a wrong category, and codes among numbers."""

from collections.abc import Iterator, Mapping

from leastwise.data.columns import Numbers
from leastwise.data.levels import look_alikes, value_of
from leastwise.design.census import Census
from leastwise.design.filling import OTHER_LEVEL
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.design.formula.terms import Formula
from leastwise.design.missing_codes import Tails
from leastwise.errors import LeastwiseError
from leastwise.support.wording import in_formula, listed, quoted

_FEWEST_IDENTIFIERS = 8
_LONGEST_CODE = 2  # a and A, or AA and Aa, differ on purpose


def _bare_categories(formula: Formula, census: Census) -> Iterator[tuple[str, frozenset[str]]]:
    for factor in formula.factors:
        if not factor.categorical and census.kinds.get(factor.column or "") == "category":
            yield factor.label, census.levels.get(factor.label, frozenset()) - {MISSING_LEVEL, OTHER_LEVEL}


def numbers_among_words(formula: Formula, census: Census) -> LeastwiseError | None:
    """Measurements may follow a first batch of "pending", or be outnumbered by "<0.5"."""
    for name, levels in _bare_categories(formula, census):
        words = sorted(level for level in levels if value_of(level) is None)
        if words and name not in census.declared and len(levels) > 3 * len(words):
            return LeastwiseError(
                f"Column {quoted(name)} has {len(levels) - len(words):,} different numbers, and also "
                f"{listed([quoted(word) for word in words], 3)}. Correct those or leave them empty, or write "
                f"C({in_formula(name)}) if the column is a category."
            )
    return None


def identifiers(formula: Formula, census: Census) -> LeastwiseError | None:
    for name, levels in _bare_categories(formula, census):
        if len(levels) >= max(0.95 * census.rows, _FEWEST_IDENTIFIERS):
            return LeastwiseError(
                f"Column {quoted(name)} has {len(levels):,} different values in {census.rows:,} rows, so it looks "
                f"like a column of identifiers. Leave it out (with '.', write '. - {in_formula(name)}'), or write "
                f"C({in_formula(name)}) to keep it."
            )
    return None


def misspelt_levels(formula: Formula, census: Census) -> LeastwiseError | None:
    """In a file that people type into, "Ayr" and "AYR" are more likely one level than two."""
    for name, levels in _bare_categories(formula, census) if census.from_text else ():
        for alike in look_alikes(levels):
            if min(map(len, alike)) > _LONGEST_CODE:
                return LeastwiseError(
                    f"Column {quoted(name)} has {listed([quoted(level) for level in alike])}, which may be one level "
                    f"spelt in different ways. Spell it one way, or write C({in_formula(name)}) if they do differ."
                )
    return None


def suspect_codes(numbers: Mapping[str, Numbers], ranges: Mapping[str, tuple[float, float]]) -> dict[str, Tails]:
    return {name: Tails.of(numbers[name].parts[0], *extremes) for name, extremes in ranges.items()}
