"""A fit: a model, with everything that a user can ask of it. Heavy libraries load when their method is called."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.design.new_data import rows_observed, rows_to_predict
from leastwise.errors import LeastwiseError
from leastwise.inference import anova, diagnostics, hypothesis, likelihood, score
from leastwise.model.model import Model
from leastwise.output import record, saving, summary
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.plots.sample import draw_sample
from leastwise.prediction.points import Point, predict_at
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.support.arrays import Floats

if TYPE_CHECKING:
    import polars as pl

    from leastwise.output.scored import Scored

At = Mapping[str, Any] | Point | Sequence[Mapping[str, Any] | Point]


class Diagnosis(diagnostics.Diagnosis):
    def __str__(self) -> str:
        return summary.diagnosis_text(self)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Model):
    """Immutable, and holds no rows: a method that needs them takes the data again."""

    inputs: tuple[str, ...] = ()  # files that it was made from, which it will not write over

    @classmethod
    def of(cls, model: Model, inputs: tuple[str, ...]) -> "Fit":
        return cls(*(getattr(model, field.name) for field in fields(Model)), inputs)  # type: ignore[call-arg]

    # Summaries

    def summary(self, at: At = (), diagnosis: diagnostics.Diagnosis | None = None) -> str:
        """The text that `print(fit)` shows, with any predictions and diagnosis added."""
        return summary.summary_text(self, self._points(at), diagnosis)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return summary.summary_html(self)

    def to_dict(self, at: At = (), diagnosis: diagnostics.Diagnosis | None = None) -> dict[str, Any]:
        """What `--json` prints."""
        return record.to_dict(self, self._points(at), diagnosis)

    def table(self, level: float | None = None) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(record.term_columns(self, level))

    def to_markdown(self, level: float | None = None) -> str:
        return summary.coefficient_table(self, level).markdown()

    def to_latex(self, level: float | None = None) -> str:
        return summary.coefficient_table(self, level).latex()

    def to_html(self, level: float | None = None) -> str:
        return summary.coefficient_table(self, level).html()

    def save(self, path: PathLike) -> None:
        text = saving.to_text(self)
        with replacing(path, self.inputs) as file:
            file.write(text.encode())

    # Prediction

    def predict(self, data: Any, **options: Unpack[ReadOptions]) -> Floats:
        """One value for each row; NaN where an input is missing or aliasing leaves it undetermined."""
        return self._predictions(Predictor(self), data, options)[0]

    def predict_interval(
        self,
        data: Any,
        kind: str = "prediction",
        level: float | None = None,
        *,
        weight: float = 1.0,
        **options: Unpack[ReadOptions],
    ) -> Floats:
        """A row (low, high) for each row: for a new observation of this `weight`, or with "confidence" for the mean."""
        interval = Interval(kind, self.level if level is None else level, weight)
        return self._predictions(Predictor(self, interval), data, options)[1:].T

    def _predictions(self, predict: Predictor, data: Any, options: ReadOptions) -> Floats:
        blocks = rows_to_predict(self.design, data, options).blocks()
        return np.hstack([np.empty((3 if predict.interval else 1, 0)), *map(predict, blocks)])

    def at(self, values: Mapping[str, Any], **options: Unpack[ReadOptions]) -> Point:
        """The prediction at one point, with its interval and a note if it is an extrapolation."""
        return predict_at(self, values, options)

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
    ) -> "Scored":
        """Stream every row and column of `data`, with its prediction, to a CSV or Parquet path or a binary file."""
        from leastwise.output.scored import write_scored

        predict = Predictor(
            self, None if interval is None else Interval(interval, self.level if level is None else level)
        )
        return write_scored(predict, rows_to_predict(self.design, data, options, whole_rows=True), output, self.inputs)

    def score(self, data: Any, **options: Unpack[ReadOptions]) -> score.Score:
        """RMSE, MAE and R² on data that has the response."""
        return score.score(self, rows_observed(self.design, data, options, weighted=False))

    # Inference

    def loss(self, coef: Any = None) -> float:
        """J(θ) = ½‖Xθ − y‖², weighted if the fit was, at the estimate or at `coef`."""
        return likelihood.loss(self, coef)

    def loglik_at(self, coef: Any = None, sigma: float | None = None) -> float:
        """The Gaussian log-likelihood. `coef` defaults to the estimate, and `sigma` to the best one for `coef`."""
        return likelihood.log_likelihood(self, coef, sigma)

    def test(self, statement: str | Sequence[str]) -> hypothesis.HypothesisTest:
        """The F test of linear equations among the coefficients, such as "a = b" or "a = 0, b + c = 1"."""
        return hypothesis.wald_test(self, statement)

    def compare(self, other: "Fit", nested: bool | None = None) -> likelihood.Comparison:
        """F, likelihood ratio, AIC and BIC. Pass `nested=True` for a nesting that the terms' names do not show."""
        if not isinstance(other, Model):
            raise LeastwiseError(f"A fit can be compared only with another fit, not with {type(other).__name__}.")
        return likelihood.compare(self, other, nested)

    def anova(self) -> "pl.DataFrame":
        """The type II table."""
        import polars as pl

        schema = {"term": str, "df": int, "sum_sq": float, "f": float, "p": float}
        return pl.DataFrame([vars(row) for row in anova.anova(self)], schema=schema)

    def diagnose(self, data: Any, **options: Unpack[ReadOptions]) -> Diagnosis:
        """Test the model's assumptions on the data that it was fitted to."""
        return Diagnosis(**vars(diagnostics.diagnose(self, rows_observed(self.design, data, options))))

    def influence(self, data: Any, **options: Unpack[ReadOptions]) -> "pl.DataFrame":
        """Each fitted row's place, fitted value, residual, leverage and Cook's distance."""
        import polars as pl

        return pl.concat(self.influence_batches(data, **options))

    def influence_batches(self, data: Any, **options: Unpack[ReadOptions]) -> Iterator["pl.DataFrame"]:
        """The same a batch at a time, for more rows than memory holds."""
        from leastwise.output.row_table import row_frames

        return row_frames(self, rows_observed(self.design, data, options))

    # Pictures

    def plot(self, data: Any, ax: Any = None, *, at: At = (), seed: int = 0, **options: Unpack[ReadOptions]) -> Any:
        """The line through the points; for several predictors, observed against fitted and the coefficients."""
        from leastwise.output.plots import figures

        sample = draw_sample(self, rows_observed(self.design, data, options), seed)
        return figures.on_axes(figures.fit_panels(self, sample, self._points(at)), ax)

    def plot_diagnostics(self, data: Any, ax: Any = None, *, seed: int = 0, **options: Unpack[ReadOptions]) -> Any:
        """Residuals against fitted, normal Q–Q, the histogram, scale–location and leverage."""
        from leastwise.output.plots import figures

        sample = draw_sample(self, rows_observed(self.design, data, options), seed)
        return figures.on_axes(figures.diagnostic_panels(self, sample), ax)

    def plot_descent(self, ax: Any = None) -> Any:
        """The loss by step and, for two coefficients, the path over the loss contours."""
        from leastwise.output.plots import figures

        return figures.on_axes(figures.descent_panels(self), ax)

    def plot_learning_rates(self, rates: Sequence[float] | None = None, ax: Any = None, *, steps: int = 40) -> Any:
        """The textbook descent at each rate: by default one too small, one right and one that oscillates."""
        from leastwise.output.plots import figures

        return figures.on_axes(figures.rate_panels(self, rates, steps), ax)

    def save_plot(
        self,
        data: Any,
        path: PathLike,
        *,
        at: At = (),
        diagnose: bool = False,
        seed: int = 0,
        **options: Unpack[ReadOptions],
    ) -> None:
        """Write `plot` as PNG, SVG or PDF, with the descent's panels if any, and with `diagnose` those too."""
        from leastwise.output.plots import figures

        image_format, rows = figures.format_of(path), rows_observed(self.design, data, options)
        with replacing(path, (*self.inputs, *rows.paths)) as file:
            sample = draw_sample(self, rows, seed)
            panels = figures.fit_panels(self, sample, self._points(at))
            panels += figures.descent_panels(self) if self.descent else []
            panels += figures.diagnostic_panels(self, sample) if diagnose else []
            figures.write(panels, file, image_format)

    def report(
        self,
        data: Any,
        path: PathLike,
        *,
        at: At = (),
        seed: int = 0,
        command: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> None:
        """Write one HTML file with the equation, its meaning, the tables, the findings and the plots."""
        from leastwise.output.report import check_report_name, command_for, report_html

        check_report_name(path)
        points, rows = self._points(at), rows_observed(self.design, data, options, reread=True)
        data_path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
        with replacing(path, (*self.inputs, *rows.paths)) as file:
            diagnosis = diagnostics.diagnose(self, rows) if self.has_inference else None
            command = command or command_for(self, data_path, os.fspath(path), points, options)
            file.write(report_html(self, draw_sample(self, rows, seed), diagnosis, points, command).encode())
