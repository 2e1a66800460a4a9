"""The methods of a fit that read an answer off it. Their modules load when they are called."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from leastwise.data.options import ReadOptions
from leastwise.design.new_data import rows_observed
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.output.answers import answer_frame, warn_of
from leastwise.output.record import Coefficient
from leastwise.support.checks import check_level

if TYPE_CHECKING:
    import polars as pl

Hold = Mapping[str, Any] | None
Names = str | Sequence[str] | None


class Inverse(NamedTuple):
    """The predictor's value for one reading. An end that the data cannot bound is infinite."""

    reading: float
    replicates: int
    estimate: float
    low: float
    high: float
    bounded: bool | None


class Questions:
    """`hold` fixes other predictors by name, and `level` is that of the intervals, by default the fit's."""

    estimate: Estimate

    def means(
        self, term: Names, by: Names = None, *, hold: Hold = None, level: float | None = None, weighted: bool = False
    ) -> "pl.DataFrame":
        """The marginal mean of each level of a category or of "a:b", within each level of `by`.

        Other categories weigh equally, and numbers are at their means. With `weighted`, both are averaged over the
        fitted rows with their weights.
        """
        from leastwise.inference.after.means import Means

        means = Means(self.estimate, term, by, self._held(hold), self._level(level), weighted)
        return answer_frame(warn_of(means.means()))

    def contrasts(
        self,
        term: Names,
        by: Names = None,
        *,
        adjust: str = "tukey",
        hold: Hold = None,
        level: float | None = None,
        weighted: bool = False,
    ) -> "pl.DataFrame":
        """Each of the `means` less each later one. `adjust` is "tukey", "holm" or "none", within each level of `by`."""
        from leastwise.inference.after.means import Means

        means = Means(self.estimate, term, by, self._held(hold), self._level(level), weighted)
        return answer_frame(warn_of(means.contrasts(adjust)))

    def slopes(
        self, data: Any, *, level: float | None = None, weighted: bool = False, **options: Unpack[ReadOptions]
    ) -> "pl.DataFrame":
        """For each numeric column, the slope of the fitted value in it, averaged over the rows of `data`.

        The rows count equally unless `weighted`. Those that the fit left out, such as singletons, do not count.
        """
        from leastwise.inference.after.slopes import slopes

        rows = rows_observed(self.estimate.design, data, options)
        return answer_frame(warn_of(slopes(self.estimate, rows, self._level(level), weighted)))

    def combine(self, expression: str, *, level: float | None = None) -> Coefficient:
        """Arithmetic on the coefficients, such as "-x / (2*I(x^2))", with its error by the delta method."""
        from leastwise.inference.after.nonlinear import functions

        answer = warn_of(functions(self.estimate, [expression], self._level(level)))
        return Coefficient(*(column[0] for column in answer.columns.values()))

    def invert(
        self,
        readings: Any,
        *,
        replicates: int = 1,
        sample: str | None = None,
        weight: float | None = None,
        hold: Hold = None,
        level: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> Any:
        """Where the fit, and each edge of its prediction interval, reaches a reading of the response.

        One number gives an `Inverse`; a list, a table or a file gives a frame. Each reading is the mean of so many
        `replicates`, and a table's rows are averaged by its column `sample`. A weighted fit needs their `weight`,
        unless the table or the weights' expression gives it.
        """
        import numpy as np

        from leastwise.inference.after.inverse import invert
        from leastwise.inference.after.readings import from_numbers, from_table, is_table

        settings = self._held(hold, weighted=True)
        if is_table(readings):
            given = from_table(self.estimate.design, readings, sample, settings, options)
        elif sample is None:
            given = from_numbers(readings)
        else:
            raise LeastwiseError("sample names a column of a table of readings. For a mean, give replicates= instead.")
        answer = warn_of(invert(self.estimate, given, settings, self._level(level), replicates, weight))
        if is_table(readings) or np.ndim(readings):
            return answer_frame(answer)
        return Inverse(*(column[0] for column in answer.columns.values()))

    def forecast(
        self, steps: Any, *, hold: Hold = None, level: float | None = None, **options: Unpack[ReadOptions]
    ) -> "pl.DataFrame":
        """Predictions and their intervals for so many next times, or for a table of future rows.

        The rows give the other predictors and, unless they are the next steps in order, the time.
        """
        from leastwise.inference.after.forecast import forecast

        answer = forecast(self.estimate, steps, self._held(hold, weighted=True), self._level(level), options)
        return answer_frame(warn_of(answer))

    def plot_effect(
        self, name: str, by: str | None = None, ax: Any = None, *, hold: Hold = None, level: float | None = None
    ) -> Any:
        """The fitted value against one predictor, with its band and the others held as `means` holds them.

        There is a line for each level of `by`, which by default is a predictor that it interacts with.
        """
        from leastwise.output.plots import effect, figures

        return figures.on_axes(effect.effect_panels(self.estimate, name, by, self._held(hold), self._level(level)), ax)

    def _held(self, hold: Hold, weighted: bool = False) -> dict[str, Any]:
        from leastwise.prediction.settings import held

        return held(self.estimate.design, hold, {}, weighted)

    def _level(self, level: float | None) -> float:
        return self.estimate.design.spec.level if level is None else check_level(level)
