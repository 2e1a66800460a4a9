"""A fit that grows batch by batch."""

from dataclasses import replace
from typing import Any, Unpack

from leastwise.data.options import ReadOptions
from leastwise.data.source import source
from leastwise.design.formula.parser import parse
from leastwise.design.formula.terms import expand
from leastwise.design.rows import Rows
from leastwise.design.tables import TableReader, column_name, formula_for
from leastwise.errors import LeastwiseError
from leastwise.estimators import least_squares as normal
from leastwise.estimators.descent.settings import GradientDescent, StochasticDescent, method_for
from leastwise.moments.tally import Tally, merge_tallies, tally
from leastwise.pipeline import check_rows, model_of, system_of
from leastwise.result import Fit
from leastwise.support.distributions import check_level
from leastwise.support.wording import quoted


class Accumulator:
    """Keeps the moments of the batches added so far, and none of their rows. A refused batch changes nothing."""

    def __init__(self, formula: str, *, weights: str | None = None) -> None:
        self._syntax = parse(formula)
        self._weights = column_name(weights, "weights")
        self._reader: TableReader | None = None  # '.' is settled by the first batch
        self._tally = Tally()

    @property
    def n(self) -> int:
        return self._tally.census.rows

    def add(self, batch: Any, **options: Unpack[ReadOptions]) -> "Accumulator":
        """Add anything that `fit` takes as data."""
        opened = source(batch, **options)
        reader = self._reader or TableReader(formula_for(self._syntax, opened, [self._weights]), {}, self._weights)
        reader = replace(reader, options=opened.options, kinds=dict(self._tally.census.kinds))
        return self._include(reader, tally(Rows(opened.parts, reader), precise=True))

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows of another accumulator, which is left as it was."""
        if not isinstance(other, Accumulator):
            raise LeastwiseError(f"Only an Accumulator can be merged, not {type(other).__name__}. Use add() for data.")
        if other._reader is None:
            return self
        theirs = other._reader.formula
        ours = self._reader.formula if self._reader else expand(self._syntax, theirs.dot)
        if self._weights != other._weights or replace(ours, text=theirs.text) != theirs:
            raise LeastwiseError(
                f"The accumulators for {quoted(ours.text)} and {quoted(theirs.text)} differ in their terms, their "
                "order or their weights. Make both with the same formula, on the same columns."
            )
        return self._include(replace(other._reader, formula=ours), other._tally)

    def fit(self, *, method: GradientDescent | str | None = None, level: float = 0.95) -> Fit:
        """The fit to all rows so far. More can be added afterwards."""
        chosen = method_for(method)
        if isinstance(chosen, StochasticDescent):
            raise LeastwiseError("Stochastic descent needs the rows, and an accumulator keeps none. Use fit().")
        check_rows(self._tally.census)
        assert self._reader
        system = system_of(self._reader, self._tally)
        return Fit.of(model_of(system, self._tally.census, normal.solve(system)[0], chosen, check_level(level)), ())

    def _include(self, reader: TableReader, more: Tally) -> "Accumulator":
        self._tally, self._reader = merge_tallies(reader, self._tally, more), reader
        return self
