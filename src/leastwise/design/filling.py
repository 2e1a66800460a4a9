"""What `fill` and `pool` learned from the training rows. A design has it as `spec.filling`."""

from dataclasses import field, replace

from leastwise.design.formula.expressions import Call, Name, spelt
from leastwise.design.formula.syntax import MISSING_LEVEL, Factor
from leastwise.design.formula.terms import Formula
from leastwise.support.frozen import frozen

OTHER_LEVEL = "(other)"
MEAN_LEVEL = "(mean effect)"  # has no column: its rows have each level's share of the training rows instead


@frozen
class Filling:
    """All by the name of the input column.

    Terms see the filled values, but for is.na(), which sees the gaps, as the filter does. A comparison such as
    g == 'a' sees a gap as (missing), and a rare level as itself.
    """

    # The value for a gap in each column of numbers, dates or booleans: its mean, by the fit's weights if it has any
    means: dict[str, float] = field(default_factory=dict)
    marked: tuple[str, ...] = ()  # those of them that have a term is.na(x); `Design.markers` has the keys
    with_missing_level: tuple[str, ...] = ()  # the categories and compared text, whose gap is the level (missing)
    levels: dict[str, dict[str, int]] = field(default_factory=dict)  # each category's levels as fitted, with their rows
    pooled: dict[str, int] = field(default_factory=dict)  # how many levels became (other); empty without `pool`
    gaps: dict[str, int] = field(default_factory=dict)  # how many were filled, in each column that had any
    empty: tuple[str, ...] = ()  # the columns that '.' does not stand for, because they have no values

    def level_for(self, name: str, level: str) -> str:
        """The level that stands for this one. One that the model cannot take stays as it is."""
        is_taken = name in self.pooled or (level == MISSING_LEVEL and name in self.with_missing_level)
        if level in self.levels[name] or not is_taken:
            return level
        return OTHER_LEVEL if name in self.pooled and OTHER_LEVEL in self.levels[name] else MEAN_LEVEL

    def shares(self, name: str) -> dict[str, float]:
        """Each level's weight in the mean effect."""
        total = sum(self.levels[name].values())
        return {level: rows / total for level, rows in self.levels[name].items()}

    def with_markers(self, formula: Formula) -> Formula:
        """They follow the other regressors, but for the instrumented ones. One that the formula has is not repeated."""
        present = {term[0].expression for term in formula.terms if len(term) == 1}
        markers = [(factor,) for factor in map(marker, self.marked) if factor.expression not in present]
        end = len(formula.terms) - formula.instrumented
        return replace(formula, terms=(*formula.terms[:end], *markers, *formula.terms[end:]))


def marker(name: str) -> Factor:
    call = Call("is.na", Name(name))
    return Factor(spelt(call), call)
