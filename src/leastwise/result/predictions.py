"""The methods of a fit that predict."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.design.new_data import rows_observed
from leastwise.errors import LeastwiseError
from leastwise.estimators.held_out import HeldOut
from leastwise.inference.result import Result
from leastwise.output.atomic import PathLike
from leastwise.prediction.back import in_own_units
from leastwise.prediction.equation import Equation
from leastwise.prediction.needs import unused_terms
from leastwise.prediction.points import Point, predict_at
from leastwise.prediction.predictor import Gaps, Interval, Predictor
from leastwise.support.arrays import Floats

if TYPE_CHECKING:
    from leastwise.inference import score
    from leastwise.output.scored import Scored

At = Mapping[str, Any] | Point | Sequence[Mapping[str, Any] | Point]


class Predictions(Result):
    def predict(self, data: Any, *, back: str | None = None, **options: Unpack[ReadOptions]) -> Floats:
        """One value for each row. A warning counts those that are NaN, by cause: a gap, an unseen level and the like.

        A column whose coefficients are all zero is not read. For a response such as log(y), `back` gives y's
        "median" or, if the fit was made with `smearing=True`, its "mean".
        """
        sums = self._equation(data) if self._equation and not options else None
        if sums and sums.incomplete:
            warnings.warn(Gaps.of(sums).sentences(None)[0], stacklevel=2)
        values = sums.values[None] if sums else self._predictions(Predictor(self.estimate), data, options)
        return self._in_units(values, back)[0]

    @cached_property
    def _equation(self) -> Equation | None:
        return Equation.of(self.estimate)

    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float | None = None,
        *,
        weight: Any = None,
        back: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Floats:
        """A row (low, high) for each row: for a new observation, or with "confidence" for the mean.

        After a weighted fit, a new observation's weight comes from `data`, or is `weight`: a number, or one for each
        row. With `back="median"` the ends are in the units of y, for a response such as log(y).
        """
        if back == "mean":
            raise LeastwiseError('A smeared mean has no interval. Use back="median".')
        if weight is not None and kind == "confidence":
            raise LeastwiseError("A confidence interval does not depend on a new observation's weight. Leave it out.")
        if not np.ndim(weight):
            values = self._predictions(Predictor(self.estimate, self._interval(kind, level, weight)), data, options)
        else:
            is_held_out = self.estimate.section(HeldOut) is not None
            start = self._interval(kind, level, 1.0) if is_held_out else self._interval("confidence", level)
            predict = Predictor(self.estimate, start)
            values = predict.widened(self._predictions(predict, data, options), weight)
        return self._in_units(values, back)[1:].T

    def _interval(self, kind: str, level: float | None, weight: float | None = None) -> Interval:
        return Interval(kind, self.level if level is None else level, weight)

    def _predictions(self, predict: Predictor, data: Any, options: ReadOptions) -> Floats:
        return predict.over(predict.rows(data, options))

    def _in_units(self, values: Floats, back: str | None) -> Floats:
        return values if back is None else in_own_units(self.estimate, values, back)

    def at(self, values: Mapping[str, Any], **options: Unpack[ReadOptions]) -> Point:
        """The prediction at one point, with its interval and a note if it is an extrapolation."""
        return predict_at(self.estimate, values, options)

    def _points(self, at: At) -> list[Point]:
        given = at if isinstance(at, Sequence) else [at]
        return [point if isinstance(point, Point) else self.at(point) for point in given]

    def write_predictions(
        self,
        data: Any,
        output: PathLike | BinaryIO,
        interval: str | None = None,
        level: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> Scored:
        """Stream every row of `data`, with its prediction, to a CSV, Parquet or xlsx path, or to a binary file."""
        from leastwise.output.scored import write_scored

        predict = Predictor(self.estimate, None if interval is None else self._interval(interval, level), back=True)
        return write_scored(predict, predict.rows(data, options, whole_rows=True), output, self._inputs)

    def residuals(self, data: Any, **options: Unpack[ReadOptions]) -> Floats:
        """Observed less fitted, for each row of the data that was fitted; NaN for a row that the fit did not use."""
        from leastwise.inference.residuals import residuals

        return residuals(self.estimate, rows_observed(self.estimate.design, data, options))

    def score(self, data: Any, **options: Unpack[ReadOptions]) -> score.Score:
        """RMSE, MAE and R² on data that has the response."""
        from leastwise.inference import score

        rows = rows_observed(self.estimate.design, data, options, fitted=False, unused=unused_terms(self.estimate))
        return score.score(self.estimate, rows)

    def to_sql(self, dialect: str | None = None) -> str:
        """One SQL expression for what `predict` gives: NULL for a missing input or an unseen level.

        It runs in SQLite, DuckDB and PostgreSQL. Name one as `dialect` for a shorter one, and for a zoned clock.
        """
        from leastwise.output.expression import prediction, sql

        language = sql.Sql(self.estimate.design, dialect)
        return language.guarded(prediction.expression_for(self.estimate, language))

    def to_excel_formula(self, cells: Mapping[str, str] | None = None) -> str:
        """The same for a spreadsheet, with #N/A for NULL: for a row of a table, or for `cells` such as {"x": "B2"}."""
        from leastwise.output.expression import excel, prediction

        sheet = excel.Excel(self.estimate.design, cells)
        return sheet.formula(prediction.expression_for(self.estimate, sheet))
