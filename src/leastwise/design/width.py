"""Refuses a design that is too wide, before memory is taken for it."""

import math
from typing import NamedTuple

from leastwise.design.census import Census
from leastwise.design.formula.expressions import adoption_in
from leastwise.design.formula.syntax import Factor
from leastwise.design.formula.terms import Formula
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import printable, quoted


class Capacity(NamedTuple):
    """How wide a design a pass can take."""

    columns: int
    remedy: str = "Use fewer columns"
    is_quadratic: bool = False  # a block's summary grows with columns², so wide designs want long blocks

    def check(self, count: int, culprit: str = "") -> None:
        if count > self.columns:
            raise LeastwiseError(
                f"The model needs {count:,} columns or more{culprit}; the limit is {self.columns:,}. {self.remedy}."
            )

    def check_uncoded(self, count: int) -> None:
        self._replace(columns=2 * self.columns).check(count, " before baselines are dropped")


FOR_MOMENTS = Capacity(
    limits.COLUMNS,
    "Use fewer columns, or stochastic descent: --method sgd, or method=lw.StochasticDescent() in Python",
    is_quadratic=True,
)
FOR_ROWS = Capacity(limits.DESCENT_COLUMNS)


def is_category(factor: Factor, census: Census) -> bool:
    return factor.categorical or census.kinds.get(factor.column or "") in ("category", "boolean")


def check_width(formula: Formula, census: Census, capacity: Capacity) -> None:
    """By the fewest columns that the levels seen so far can be coded as."""

    def width(factor: Factor) -> int:
        if is_category(factor, census):
            return len(census.levels.get(factor.column or "", "?")) - 1
        return factor.width

    count = sum(math.prod(map(width, term)) for term in formula.terms)
    if count > capacity.columns:
        name, levels = max(census.levels.items(), key=lambda item: len(item[1]), default=("", frozenset()))
        culprit = f", because column {quoted(name)} has at least {len(levels):,} levels" if levels else ""
        if any(adoption_in(factor.expression) and factor.column == name for factor in formula.factors):
            culprit = f", because {printable(name)} has one for each cohort in each period"
            remedy = "Count the starts and times in longer periods, or keep fewer times with --where"
            capacity = capacity._replace(remedy=remedy)
        elif 2 * len(levels) > census.rows:
            culprit += " and looks like a column of identifiers, which should be left out"
        if any(factor.is_stored and factor.column == name for factor in formula.factors):
            absorb = f"To allow for each of its levels, absorb it: 'y ~ x | {printable(name)}'"
            capacity = capacity._replace(remedy=f"{capacity.remedy}. {absorb}")
        capacity.check(count, culprit)
