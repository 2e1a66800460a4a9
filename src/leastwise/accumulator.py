"""A fit that grows batch by batch."""

from dataclasses import replace
from typing import Any, Unpack

from leastwise.data.options import ReadOptions
from leastwise.data.parts import Parts
from leastwise.data.source import source
from leastwise.design.census import check_rows
from leastwise.design.formula.parser import parse
from leastwise.design.formula.terms import expand
from leastwise.design.functions.learning import to_learn
from leastwise.design.roles import spec_for
from leastwise.design.rows import Rows
from leastwise.design.spec import column_name
from leastwise.design.tables import TableReader
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimator import Estimator, estimator_for
from leastwise.moments.tally import Tally, merge_tallies, tally
from leastwise.pipeline import pose, solve
from leastwise.result import Fit
from leastwise.support.wording import quoted


class Accumulator:
    """Keeps the moments of the batches added so far, and none of their rows. A refused batch changes nothing."""

    def __init__(self, formula: str, *, weights: str | None = None) -> None:
        self._syntax = parse(formula)
        if self._syntax.absorbed or len(self._syntax.responses) > 1:
            raise LeastwiseError("An accumulator takes one response and no absorbed effects. Give fit() the batches.")
        self._weights = column_name(weights, "weights")
        self._reader: TableReader | None = None  # '.' is settled by the first batch
        self._tally = Tally()

    @property
    def n(self) -> int:
        """The number of rows used so far."""
        return self._tally.census.rows

    def add(self, batch: Any, **options: Unpack[ReadOptions]) -> "Accumulator":
        """Add anything that `fit` takes as data."""
        opened = source(batch, **options)
        spec = self._reader.spec if self._reader else spec_for(self._syntax, opened, weights=self._weights)
        reader = TableReader(spec, opened.options, kinds=self._tally.census.kinds)
        if reader.roles.lags or to_learn(reader.roles.expressions):
            raise LeastwiseError(
                "Lags, scale() and knots from the data need all the rows, and an accumulator keeps none. Give fit() "
                "the batches, or state a spline's knots and boundary."
            )
        return self._include(reader, tally(reader.rows(opened), precise=True))

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add the rows of another accumulator, which is left as it was."""
        if not isinstance(other, Accumulator):
            raise LeastwiseError(f"Only an Accumulator can be merged, not {type(other).__name__}. Use add() for data.")
        if other._reader is None:
            return self
        theirs = other._reader.spec.formula
        ours = self._reader.spec.formula if self._reader else expand(self._syntax, theirs.dot)
        if (
            self._weights != other._weights
            or replace(ours, text=theirs.text, responses=theirs.responses) != theirs
            or ours.response != theirs.response
        ):
            raise LeastwiseError(
                f"The accumulators for {quoted(ours.text)} and {quoted(theirs.text)} differ in their terms, their "
                "order or their weights. Make both with the same formula, on the same columns."
            )
        return self._include(replace(other._reader, spec=replace(other._reader.spec, formula=ours)), other._tally)

    def fit(self, *, method: Estimator | str | None = None, level: float = 0.95) -> Fit:
        """The fit to all rows so far. More can be added afterwards."""
        check_rows(self._tally.census)
        assert self._reader
        reader = replace(self._reader, spec=replace(self._reader.spec, level=level))
        estimator = estimator_for(method, reader.spec, {})
        if estimator.rereads:
            raise LeastwiseError(f"{estimator.title} needs the rows, and an accumulator keeps none. Use fit().")
        (problem,) = pose(Rows(Parts([]), reader, repeatable=False), estimator, self._tally)
        return solve(problem, estimator)

    def _include(self, reader: TableReader, more: Tally) -> "Accumulator":
        self._tally, self._reader = merge_tallies(reader, self._tally, more), reader
        return self
