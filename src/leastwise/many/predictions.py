"""The methods of many fits that take rows and give a number for each."""

from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.errors import LeastwiseError
from leastwise.many.predictor import GroupPredictor, residuals_of
from leastwise.many.results import GroupResults
from leastwise.output.atomic import PathLike
from leastwise.prediction.back import BackTransform
from leastwise.prediction.predictor import Interval
from leastwise.support.arrays import Floats
from leastwise.support.wording import quoted

if TYPE_CHECKING:
    from leastwise.output.scored import Scored


class GroupPredictions(GroupResults):
    def predict(self, data: Any, *, back: str | None = None, **options: Unpack[ReadOptions]) -> Floats:
        """As `Fit.predict`, by each row's own group; with several responses, a column for each."""
        return self._predictions(None, back, data, options)[..., 0]

    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float | None = None,
        *,
        weight: float | None = None,
        back: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Floats:
        """As `predict`, with a last axis of (low, high). The arguments are those of `Fit.predict_interval`."""
        if weight is not None and (np.ndim(weight) or kind == "confidence"):
            raise LeastwiseError("weight= is one number, for prediction intervals. Give each row's own in the data.")
        return self._predictions(self._interval(kind, level, weight), back, data, options)[..., 1:]

    def residuals(self, data: Any, **options: Unpack[ReadOptions]) -> Floats:
        """As `Fit.residuals`, by each row's own group; with several responses, a column for each."""
        found = residuals_of(self._members, data, options)
        return found if len(self._responses) > 1 else found[:, 0]

    def _interval(self, kind: str, level: float | None, weight: float | None = None) -> Interval:
        return Interval(kind, self.level if level is None else level, weight)

    def _predictions(self, interval: Interval | None, back: str | None, data: Any, options: ReadOptions) -> Floats:
        if back not in (None, "median"):
            raise LeastwiseError(
                f"Here back is 'median', not {quoted(back)}. For the mean, use one fit or write_predictions."
            )
        predict = GroupPredictor(self._members, interval)
        each = np.split(predict.over(predict.rows(data, options)), len(self._responses))
        if back:
            each = [
                BackTransform.required(f.design.spec)(values) for f, values in zip(self._responses, each, strict=True)
            ]
        return np.stack([values.T for values in each], axis=1) if len(each) > 1 else each[0].T

    def write_predictions(
        self,
        data: Any,
        output: PathLike | BinaryIO,
        interval: str | None = None,
        level: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> "Scored":
        """Stream every row of `data`, with its predictions, to a CSV, Parquet or xlsx path, or to a binary file."""
        from leastwise.output.scored import write_scored

        wanted = None if interval is None else self._interval(interval, level)
        predict = GroupPredictor(self._members, wanted, back=True)
        return write_scored(predict, predict.rows(data, options, whole_rows=True), output, self._inputs)
